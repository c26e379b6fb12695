//! Estimates how many cells a cuboid has, from the rows of a few segments.

use super::cells::{Cells, Codes, for_each_cuboid};
use crate::sort::sort;
use crate::tagging::Mask;
use crate::{Host, Vec};

/// All the rows of one segment, or an even draw from them.
pub struct Sample<H: Host> {
    /// Each column's code for each row, and how many codes it has. The dimensions come first.
    pub columns: std::vec::Vec<(Vec<u32, H>, usize)>,
    pub rows: usize,
    pub segment_rows: u64,
    /// How many segments of that size it stands for.
    pub weight: f64,
    pub host: H,
}

impl<H: Host> Sample<H> {
    pub fn codes(&self, column: usize) -> Codes<'_> {
        Codes { of_row: &self.columns[column].0, cardinality: self.columns[column].1 }
    }

    /// All its rows as one cell.
    pub fn whole(&self) -> Cells<H> {
        Cells::single(self.rows, self.host)
    }

    /// Shows `visit` each of `cuboids`, which use the first `dimensions` columns.
    pub fn for_each_cuboid(
        &self,
        cuboids: &[Mask],
        dimensions: usize,
        visit: impl FnMut(usize, &Cells<H>),
    ) {
        let mut columns: std::vec::Vec<_> =
            (0..dimensions).map(|at| (at, self.codes(at))).collect();
        // Splitting few cells many ways is cheaper than the reverse.
        columns.sort_by_key(|(_, codes)| codes.cardinality);
        for_each_cuboid(cuboids, &columns, self.whole(), visit);
    }

    /// How many cells the whole segment has, if the sample has these.
    ///
    /// Cells that were seen once or twice tell how many were missed. Chao's estimate of that is a
    /// lower bound, and growth by a power of the rows an upper one; this takes their geometric mean.
    pub fn extrapolate(&self, cells: &Cells<H>) -> f64 {
        let (seen, rows, all_rows) =
            (cells.count as f64, self.rows as f64, self.segment_rows as f64);
        if all_rows <= rows {
            return seen;
        }
        let sizes = cells.sizes();
        let with_size = |size| sizes.iter().filter(|&&rows| rows == size).count() as f64;
        let (once, twice) = (with_size(1), with_size(2));
        let unseen = once * once / (2.0 * twice + 2.0) + f64::EPSILON;
        let stays_unseen = (-(all_rows - rows) * once / (rows * unseen + once)).exp();
        let low = seen + unseen * (1.0 - stays_unseen);
        let high = seen * (all_rows / rows).powf(once / seen);
        (low * high).sqrt().min(all_rows)
    }
}

/// Numbers the different `hashes` from 0, and tells how many they are.
pub fn into_codes<H: Host>(mut hashes: Vec<u32, H>) -> (Vec<u32, H>, usize) {
    let host = *hashes.allocator();
    let mut pairs = Vec::with_capacity_in(hashes.len(), host);
    pairs.extend((0..).zip(&hashes).map(|(row, &hash): (u64, _)| u64::from(hash) << 32 | row));
    sort(&mut pairs, host);
    let mut count = 0;
    for same in pairs.chunk_by(|a, b| a >> 32 == b >> 32) {
        same.iter().for_each(|&pair| hashes[pair as u32 as usize] = count);
        count += 1;
    }
    (hashes, count as usize)
}

/// The cells of each cuboid in the whole table.
pub fn count_cells<H: Host>(
    samples: &[Sample<H>],
    cuboids: &[Mask],
    dimensions: usize,
) -> std::vec::Vec<f64> {
    let mut totals = vec![0.0; cuboids.len()];
    for sample in samples {
        let add = |index: usize, cells: &Cells<H>| {
            totals[index] += sample.weight * sample.extrapolate(cells);
        };
        sample.for_each_cuboid(cuboids, dimensions, add);
    }
    totals
}
