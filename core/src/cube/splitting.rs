//! Plans how to build cuboids from more rows than fit in memory.
//!
//! Rows that are split by the values of one dimension give whole cells for each cuboid that has it.
//! Each split costs a pass over the rows. It is not worth that for a cuboid of few cells, which is
//! built from any pieces and then merged.

use crate::tagging::{Mask, has, members};

/// A dimension's values are hashed into this many slots.
pub const SLOTS: usize = 1024;
/// A split makes up to twice this many piles, each of which needs a buffer.
const MAX_PILES: u64 = 32;
/// Merging a cell takes about as long as this many rows take to pass.
const ROWS_PER_CELL: u64 = 64;

/// The rows in each slot of one dimension.
pub type Spread = [u64; SLOTS];

pub struct Split {
    pub dimension: usize,
    pub pile_of_slot: [u8; SLOTS],
    pub piles: usize,
    /// The cuboids to build from these piles.
    pub cuboids: Vec<usize>,
}

/// Moves some of the `wanted` places in `cuboids` to splits, and leaves those to be merged. `spreads`
/// has each dimension, and `capacity` rows fit in memory.
pub fn plan(
    cuboids: &[Mask],
    wanted: &mut Vec<usize>,
    spreads: &[Spread],
    capacity: u64,
) -> Vec<Split> {
    let values: Vec<_> =
        spreads.iter().map(|it| it.iter().filter(|&&rows| rows > 0).count()).collect();
    let has_many_cells = |cuboid: Mask| {
        let cells = members(cuboid).map(|dimension| values[dimension] as u64);
        cells.fold(ROWS_PER_CELL, u64::saturating_mul) > capacity
    };
    let progress: Vec<_> = spreads.iter().map(|spread| progress(spread, capacity)).collect();
    let mut splits = Vec::new();
    loop {
        let large: Vec<_> =
            wanted.iter().map(|&it| cuboids[it]).filter(|&it| has_many_cells(it)).collect();
        let gain = |dimension: usize| {
            let served = large.iter().filter(|&&cuboid| has(cuboid, dimension)).count();
            (dimension, progress[dimension] * served as f64)
        };
        let best = (0..spreads.len()).map(gain).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((dimension, _)) = best.filter(|best| best.1 > 0.0) else { return splits };
        let served = wanted.extract_if(.., |it| has(cuboids[*it], dimension)).collect();
        splits.push(Split::new(dimension, &spreads[dimension], capacity, served));
    }
}

/// How many times a split halves the largest pile on its way to `capacity`. Next to none counts as
/// none, which bounds how often piles are split again.
fn progress(spread: &Spread, capacity: u64) -> f64 {
    let (rows, largest) = (spread.iter().sum::<u64>(), spread.iter().copied().fold(0, u64::max));
    if largest > rows / 8 * 7 { 0.0 } else { (rows as f64 / largest.max(capacity) as f64).log2() }
}

impl Split {
    fn new(dimension: usize, spread: &Spread, capacity: u64, cuboids: Vec<usize>) -> Self {
        // Other rows may take more memory than those that showed the capacity.
        let room = (capacity / 8 * 7).max(spread.iter().sum::<u64>().div_ceil(MAX_PILES));
        let (mut pile, mut filled) = (0, 0);
        let pile_of_slot = spread.map(|rows| {
            if rows > 0 && filled > 0 && filled + rows > room {
                (pile, filled) = (pile + 1, 0);
            }
            filled += rows;
            pile
        });
        Self { dimension, pile_of_slot, piles: usize::from(pile) + 1, cuboids }
    }
}
