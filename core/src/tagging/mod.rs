//! Exact distinct counts for many grouping sets at once, without copying rows for each set.
//!
//! 1. A [`Collector`] numbers each combination of dimension values that occurs, and keeps of a row
//!    only (id, combination), partitioned by a hash of the id.
//! 2. A [`Solver`] numbers the cells of every grouping set, making a [`Cube`] to report from and a
//!    [`Job`] that says which cells each combination falls in.
//! 3. [`Job::count`] takes a partition at a time, brings each id's pairs together, and stamps the
//!    id on its cells.
//!
//! Several processes can share steps 1 and 3. All three keep to a memory budget: pairs go to a
//! [`Store`], a partition that is too large is partitioned again, and cells that do not fit are
//! divided among several cubes.

mod batch;
mod collector;
mod combinations;
mod cube;
mod division;
mod interner;
mod job;
mod key;
mod pairs;
mod partition;
mod rows;
mod solver;
mod stamps;
mod store;
mod tuples;

pub use collector::Collector;
pub use cube::Cube;
pub use interner::Interner;
pub use job::{Counts, Job, PublishedJob};
pub use key::Key;
pub use rows::Rows;
pub use solver::Solver;
pub use store::{Chain, Location, Store};

/// A set of dimensions, or of measures: bit `i` stands for number `i`.
pub type Mask = u64;

/// The most dimensions, and the most measures, that a query may have.
pub const COLUMNS_MAX: usize = Mask::BITS as usize;

/// The numbers in a set, ascending.
pub fn members(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let member = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        member
    })
}

pub fn has(mask: Mask, member: usize) -> bool {
    mask >> member & 1 != 0
}

/// What is being counted. Every process of a query must have the same.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub dimensions: usize,
    /// Dimensions that no set groups by. A cell reports their values in one of its rows.
    pub carried: Mask,
    /// Dimensions whose values can be equal without being the same bytes.
    pub loose_dimensions: Mask,
    /// How many kinds of id are counted.
    pub measures: usize,
    /// Measures whose ids are [opaque](Key::opaque).
    pub opaque_measures: Mask,
    /// Bytes that one process may use.
    pub budget: usize,
    pub expected_rows: u64,
}

impl Shape {
    /// The part of the budget for blocks that a [`Store`] keeps in memory.
    pub fn store_budget(&self) -> usize {
        self.budget / 4
    }

    /// The part for write buffers, or for the partition that is being counted.
    fn work_budget(&self) -> usize {
        self.budget / 4
    }

    /// The part for combinations and cells.
    fn cell_budget(&self) -> usize {
        // Cells are numbered in 32 bits, and an array of them is stored as one block.
        (self.budget / 2).min(4 << 30)
    }

    /// What a table of combinations may use before it must stop, as growing would double it.
    fn growing_cell_budget(&self) -> usize {
        self.cell_budget() / 2
    }

    /// Roughly how many cells fit in memory at once.
    pub fn cell_capacity(&self) -> usize {
        self.growing_cell_budget() / (48 + 4 * self.dimensions)
    }
}

/// The types' own idea of equality, where bytes cannot tell.
pub trait Equality {
    /// A key that equal values of a loose dimension share, given one that is not NULL.
    fn class_key<'a>(&'a mut self, dimension: usize, value: Key<'a>) -> Key<'a>;

    /// Whether two class keys of a dimension, with the same hash and different bytes, are equal.
    fn same_class(&mut self, dimension: usize, left: &[u8], right: &[u8]) -> bool;

    /// The same for two ids of a measure.
    fn same_id(&mut self, measure: usize, left: &[u8], right: &[u8]) -> bool;
}

/// The states of the query's ordinary aggregates, in numbered slots.
pub trait States {
    /// Whether there are no such aggregates, so that the other methods have nothing to do.
    fn is_unused(&self) -> bool;

    /// Adds slots that have seen no rows, until there are `slots`.
    fn grow_to(&mut self, slots: usize);

    fn clear(&mut self);

    fn bytes(&self) -> usize;

    fn serialize(&mut self, slot: usize) -> &[u8];

    fn merge_serialized(&mut self, slot: usize, serialized: &[u8]);

    /// Merges slot `from` into slot `to`, leaving `from` as it was.
    fn merge(&mut self, from: usize, to: usize);
}

/// Everything that the steps work with, lent for one call.
pub struct Resources<'a, H> {
    pub host: H,
    pub shape: &'a Shape,
    pub store: &'a mut dyn Store,
    pub equality: &'a mut dyn Equality,
    pub states: &'a mut dyn States,
}

pub(crate) fn bytes_of<T, H: crate::Host>(vector: &crate::Vec<T, H>) -> usize {
    vector.capacity() * size_of::<T>()
}

pub(crate) fn filled<T: Clone, H: crate::Host>(
    value: T,
    length: usize,
    host: H,
) -> crate::Vec<T, H> {
    let mut vector = crate::Vec::with_capacity_in(length, host);
    vector.resize(length, value);
    vector
}
