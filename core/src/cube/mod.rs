//! The algorithms and byte formats of precomputed cubes.
//!
//! [`rules`] and [`choice`] say which cuboids a cube has, the latter from a [`sample`]. To build
//! them, an [`IdSpace`] gives the counted keys dense ids, [`cells`] groups rows, and [`packed`],
//! [`decimal`] and [`idsets`] turn each cell's measures into bytes.

pub mod cells;
pub mod choice;
pub mod decimal;
mod dictionary;
mod id_space;
pub mod idsets;
pub mod packed;
pub mod rules;
pub mod sample;

use serde::{Deserialize, Serialize};

pub use dictionary::{Keys, Same};
pub use id_space::{IdSpace, NO_ID};

/// Some bytes in a [`Storage`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub blob: u64,
    pub offset: u64,
    pub length: u64,
}

/// How long written bytes are needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// Until the segment that is being built is done.
    Segment,
    /// Until the statement ends.
    Statement,
    /// For good.
    Stored,
}

/// Bytes that are written once. Each [`Lifetime`] has one blob that is being appended to.
pub trait Storage {
    /// A read within one page needs no copy.
    const PAGE: usize;

    fn read(&mut self, extent: Extent) -> &[u8];

    fn append(&mut self, lifetime: Lifetime, bytes: &[u8]) -> Extent;

    /// Makes the next append start a page.
    fn start_page(&mut self, lifetime: Lifetime);
}
