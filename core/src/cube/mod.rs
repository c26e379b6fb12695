//! The algorithms and byte formats of precomputed cubes.
//!
//! [`rules`] and [`choice`] say which cuboids a cube has, the latter from a [`sample`]. To build
//! them, a [`Numbering`] gives the counted keys dense ids in an [`IdSpace`], [`splitting`] makes the
//! rows fit in memory, [`cells`] groups them, and [`packed`] and [`idsets`] turn each cell's
//! measures into bytes.

pub mod cells;
pub mod choice;
mod dictionary;
mod id_space;
pub mod idsets;
mod numbering;
pub mod packed;
pub mod rules;
pub mod sample;
pub mod splitting;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use crate::tagging::filled;
use crate::{Host, Vec};

pub use dictionary::{Keys, Same};
pub use id_space::{IdSpace, NO_ID};
pub use numbering::Numbering;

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

fn read_array<T: Pod, H: Host>(extent: Extent, storage: &mut impl Storage, host: H) -> Vec<T, H> {
    let mut array = filled(T::zeroed(), extent.length as usize / size_of::<T>(), host);
    bytemuck::cast_slice_mut(&mut array).copy_from_slice(storage.read(extent));
    array
}
