//! Turns rows into cells, for a refresh and for a query's live rows alike.
//!
//! A [`Recipe`] says which values to take from each row. They gather in a [`Chunk`] that fits in
//! memory, of which a [`Builder`] makes one part for each cuboid. A refresh first sorts the rows into
//! a [`RowSpool`] by segment and gives their keys ids. A segment that takes several chunks is split
//! by some of its dimensions, and the cuboids that have none of those are merged from pieces.

mod chunk;
mod folds;
mod ids;
mod merge;
mod parts;
mod recipe;
mod segments;
mod sets;
mod source;
mod split;
mod spool;

pub use chunk::{Chunk, Coded, Rows};
pub use parts::{Builder, TIMES};
pub use recipe::{Form, Input, Recipe};
pub use segments::Spooled;
pub use source::Source;
pub use spool::RowSpool;
