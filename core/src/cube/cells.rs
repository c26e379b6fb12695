//! Groups rows into cells, for many cuboids at a time.
//!
//! A cuboid's cells are those of a coarser one, split by one more dimension. Cuboids are visited in
//! an order that lets each start from the one that shares most leading dimensions with it.

use crate::tagging::{Mask, filled, has};
use crate::{Host, Vec};

/// One dimension of some rows: for each row a number below `cardinality`.
#[derive(Clone, Copy)]
pub struct Codes<'rows> {
    pub of_row: &'rows [u32],
    pub cardinality: usize,
}

/// The cell of each row. Cells are numbered in the order of their codes.
pub struct Cells<H: Host> {
    pub of_row: Vec<u32, H>,
    pub count: usize,
}

impl<H: Host> Cells<H> {
    pub fn single(rows: usize, host: H) -> Self {
        Self { of_row: filled(0, rows, host), count: rows.min(1) }
    }

    pub fn host(&self) -> H {
        *self.of_row.allocator()
    }

    pub fn split(&self, by: Codes) -> Self {
        self.host().check_cancel();
        let combinations = self.count * by.cardinality;
        if combinations <= 4 * self.of_row.len() {
            self.split_by_table(by, combinations)
        } else {
            self.split_by_sorting(by)
        }
    }

    fn split_by_table(&self, by: Codes, combinations: usize) -> Self {
        let mut table = filled(0u32, combinations, self.host());
        let mut of_row = filled(0u32, self.of_row.len(), self.host());
        let (table, width) = (table.as_mut_slice(), by.cardinality as u32);
        for ((place, &cell), &code) in of_row.iter_mut().zip(&self.of_row).zip(by.of_row) {
            *place = cell * width + code;
            table[*place as usize] = 1;
        }
        let count = into_starts(table) as usize;
        of_row.iter_mut().for_each(|place| *place = table[*place as usize]);
        Self { of_row, count }
    }

    /// Orders the rows by code. A cell's rows then bring its codes in ascending order.
    fn split_by_sorting(&self, by: Codes) -> Self {
        let (host, rows) = (self.host(), self.of_row.len());
        let by_code = Groups::new(by, host);
        // For each cell, the last code that it saw and how many different ones that makes.
        let mut seen = filled([u32::MAX, 0], self.count, host);
        let mut of_row = filled(0u32, rows, host);
        for (code, rows) in (0..).zip(by_code.iter()) {
            for &row in rows {
                let [last, parts] = &mut seen[self.of_row[row as usize] as usize];
                *parts += u32::from(std::mem::replace(last, code) != code);
                of_row[row as usize] = *parts - 1;
            }
        }
        let mut count = 0;
        seen.iter_mut().for_each(|[_, parts]| count += std::mem::replace(parts, count));
        for (part, &cell) in of_row.iter_mut().zip(&self.of_row) {
            *part += seen[cell as usize][1];
        }
        Self { of_row, count: count as usize }
    }

    /// Folds each row's value into its cell's.
    #[inline]
    pub fn fold<T: Copy, V: Copy>(
        &self,
        values: impl IntoIterator<Item = V>,
        start: T,
        step: impl Fn(T, V) -> T,
    ) -> Vec<T, H> {
        let mut folded = filled(start, self.count, self.host());
        let cells = folded.as_mut_slice();
        for (&cell, value) in self.of_row.iter().zip(values) {
            cells[cell as usize] = step(cells[cell as usize], value);
        }
        folded
    }

    pub fn sizes(&self) -> Vec<u32, H> {
        self.fold(std::iter::repeat(()), 0, |rows, ()| rows + 1)
    }

    pub fn groups(&self) -> Groups<H> {
        Groups::new(Codes { of_row: &self.of_row, cardinality: self.count }, self.host())
    }

    /// A row of each cell.
    pub fn examples(&self) -> Vec<u32, H> {
        self.fold(0.., 0, |_, row| row)
    }
}

/// The rows of each code or cell.
pub struct Groups<H: Host> {
    rows: Vec<u32, H>,
    ends: Vec<u32, H>,
}

impl<H: Host> Groups<H> {
    fn new(by: Codes, host: H) -> Self {
        let (mut rows, mut ends) =
            (filled(0, by.of_row.len(), host), filled(0, by.cardinality, host));
        by.of_row.iter().for_each(|&code| ends[code as usize] += 1);
        into_starts(&mut ends);
        for (row, &code) in (0..).zip(by.of_row) {
            rows[ends[code as usize] as usize] = row;
            ends[code as usize] += 1;
        }
        Self { rows, ends }
    }

    pub fn rows_of(&self, group: usize) -> &[u32] {
        let start = group.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.rows[start as usize..self.ends[group] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.ends.len()).map(|group| self.rows_of(group))
    }
}

/// Replaces each count by the sum of those before it, and returns the total.
pub(super) fn into_starts(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total))
}

/// Shows `visit` the place of each cuboid in `cuboids`, and its cells. `dimensions` are the
/// numbers and the codes of all that occur, in the order that cells are to be sorted by.
pub fn for_each_cuboid<H: Host>(
    cuboids: &[Mask],
    dimensions: &[(usize, Codes)],
    all: Cells<H>,
    mut visit: impl FnMut(usize, &Cells<H>),
) {
    let steps = |cuboid: usize| {
        let splits = |&step: &usize| {
            let (number, codes) = dimensions[step];
            has(cuboids[cuboid], number) && codes.cardinality > 1
        };
        ((0..dimensions.len()).filter(splits).collect(), cuboid)
    };
    let mut paths: std::vec::Vec<(std::vec::Vec<usize>, usize)> =
        (0..cuboids.len()).map(steps).collect();
    paths.sort_unstable();
    // The cells after some of the first steps, with how many those are.
    let mut known = vec![(0, all)];
    for (index, (path, cuboid)) in paths.iter().enumerate() {
        let shared = |other: Option<&(std::vec::Vec<usize>, usize)>| {
            other.map_or(0, |(other, _)| path.iter().zip(other).take_while(|(a, b)| a == b).count())
        };
        let from_previous = shared(paths[..index].last());
        known.retain(|&(depth, _)| depth <= from_previous);
        while let Some((depth, cells)) = known.last().filter(|(depth, _)| *depth < path.len()) {
            let finer = (depth + 1, cells.split(dimensions[path[*depth]].1));
            if known.len() > KEPT_STEPS {
                known.pop();
            }
            known.push(finer);
        }
        visit(*cuboid, &known.last().expect("the first entry stays").1);
    }
}

/// How many groupings of the rows are in memory at a time, beyond the first.
pub const KEPT_STEPS: usize = 5;
