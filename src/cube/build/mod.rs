//! Turns rows into cells, for a refresh and for a query's live rows alike.
//!
//! A [`Recipe`] says which values to take from each row. They gather in a [`Chunk`] that fits in
//! memory, of which a [`Builder`] makes one part for each cuboid. A refresh first sorts the rows into
//! a [`SegmentSpool`] by segment, and merges the parts of a segment that took several chunks.

mod chunk;
mod folds;
mod merge;
mod parts;
mod recipe;
mod sets;
mod source;
mod spool;

pub use chunk::{Chunk, Coded, Rows};
pub use parts::{Builder, TIMES};
pub use recipe::{Form, Input, Recipe};
pub use source::Source;
pub use spool::{SegmentSpool, Spooled};
