//! Where cubes keep their cells, and in which form.
//!
//! All cubes share two tables that only this module reads and writes. Their rows are only ever
//! inserted and deleted, so a query sees a cube as it was in its snapshot, with no lock on it.
//!
//! - `tally.cube_pages` holds blobs: one for each segment, and one for each run of a dictionary.
//! - `tally.cube_state` holds each cube's [`Manifest`], which names its blobs, and its marks.
//!
//! A segment's blob has, for each cuboid, the columns of its [parts](Part) and then the list of those
//! parts. It ends in a directory of these lists. Everything here can be made again from the source,
//! so a manifest of another version is treated as absent.

mod column;
mod manifest;
mod pages;
mod store;
mod table;

pub use column::{Column, Decimals, Sets, Values};
pub use manifest::{ColumnId, Cuboid, Encoding, Entry, Leaf, Manifest, Part, Segment, Stamp};
pub use store::Store;
pub use table::{Table, cubes_with_storage};
