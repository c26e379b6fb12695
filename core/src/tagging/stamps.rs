//! Counts each id once in each cell that it falls in.
//!
//! Only the root's cells are counted directly. A derived cell starts from the sum of the cells that
//! it merges, and loses one whenever an id reaches it a second time. An id that is down to one cell
//! can never do so again and is dropped, so most ids never visit the coarser sets at all.

use super::cube::Tree;
use super::{Shape, filled};
use crate::{Append, Host, Vec, prefetch};

/// An id, by its number in the partition, in a cell, by its number in the set.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub id: u32,
    pub cell: u32,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The last id that was here.
    stamp: u32,
    /// Wraps while it holds only the losses.
    count: u32,
}

pub(super) struct Stamps<'tree, H: Host> {
    tree: &'tree Tree<H>,
    tallies: Vec<Tally, H>,
    /// The derived nodes in depth-first order, each with its depth and whether it has children.
    walk: Vec<(u32, usize, bool), H>,
    /// The entries that are left at each depth.
    levels: Vec<Vec<Entry, H>, H>,
    moved: Vec<Entry, H>,
    /// How many entries go down the tree together.
    stride: usize,
    last_stamp: u32,
    ids: u32,
}

impl<'tree, H: Host> Stamps<'tree, H> {
    pub fn new(tree: &'tree Tree<H>, shape: &Shape) -> Self {
        let host = *tree.nodes.allocator();
        let (mut walk, mut levels) = (Vec::new_in(host), Vec::new_in(host));
        list_descendants(tree, 0, 1, &mut walk);
        let depth = walk.iter().map(|&(_, depth, _)| depth + 1).max().unwrap_or(0);
        levels.resize_with(depth, || Vec::new_in(host));
        let stride = (shape.work_budget() / 8 / size_of::<Entry>() / depth.max(1)).clamp(64, 512);
        let tallies = filled(Tally::default(), tree.cells(), host);
        Self {
            tree,
            tallies,
            walk,
            levels,
            moved: Vec::new_in(host),
            stride,
            last_stamp: 0,
            ids: 0,
        }
    }

    /// What to add to the numbers of `ids` ids to get stamps that no cell has.
    fn fresh_stamps(&mut self, ids: usize) -> u32 {
        if self.last_stamp.checked_add(ids as u32 + 1).is_none() {
            self.tallies.iter_mut().for_each(|tally| tally.stamp = 0);
            self.last_stamp = 0;
        }
        let first = self.last_stamp + 1;
        self.last_stamp += ids as u32;
        first
    }

    fn note_ids(&mut self, ids: usize) {
        self.ids = self.tallies.allocator().add_ids(self.ids, ids as u32);
    }

    /// Adds ids when the root has just one cell.
    pub fn add_to_only_cell(&mut self, ids: usize) {
        self.note_ids(ids);
        self.tallies[0].count += ids as u32;
    }

    /// Moves the different `entries`, which are in order of id, to the front, and counts them.
    pub fn drop_repeats(&mut self, entries: &mut [Entry], ids: usize) -> usize {
        let first_stamp = self.fresh_stamps(ids);
        stamp_root(entries, first_stamp, 0, &mut self.tallies)
    }

    /// Adds the entries, in order of id, of `ids` ids that have not been added before.
    pub fn add(&mut self, entries: &mut [Entry], ids: usize) {
        self.note_ids(ids);
        let first_stamp = self.fresh_stamps(ids);
        let kept = stamp_root(entries, first_stamp, 1, &mut self.tallies);
        let mut rest = if self.walk.is_empty() { &[] } else { &entries[..kept] };
        while let Some(last) = rest.get(self.stride).or(rest.last()) {
            self.tallies.allocator().check_cancel();
            let together;
            (together, rest) = rest.split_at(rest.partition_point(|entry| entry.id <= last.id));
            self.descend(together, first_stamp);
        }
    }

    fn descend(&mut self, entries: &[Entry], first_stamp: u32) {
        let mut lengths = [0; super::COLUMNS_MAX + 1];
        let stamped = |entry: Entry| (Entry { id: entry.id + first_stamp, ..entry }, true);
        lengths[0] = keep_shared(entries, room(&mut self.levels[0], entries.len()), stamped);
        for &(index, depth, has_children) in &self.walk {
            let node = &self.tree.nodes[index as usize];
            let (above, below) = self.levels.split_at_mut(depth);
            let entries = &above[depth - 1][..lengths[depth - 1]];
            let (moves, tallies) =
                (self.tree.moves_into(node), &mut self.tallies[node.cell_range()]);
            if !has_children && moves.len() == tallies.len() {
                continue;
            }
            // Looking all cells up first lets the cache misses in both tables overlap.
            self.moved.clear();
            self.moved.append_mapped(entries, |Entry { id, cell }| {
                let cell = moves[cell as usize];
                prefetch(tallies.as_ptr().wrapping_add(cell as usize));
                Entry { id, cell }
            });
            let entries = self.moved.as_slice();
            let mut stamp = |Entry { id, cell }| {
                let tally = &mut tallies[cell as usize];
                let is_repeat = tally.stamp == id;
                *tally = Tally { stamp: id, count: tally.count.wrapping_sub(is_repeat.into()) };
                (Entry { id, cell }, !is_repeat)
            };
            if has_children {
                lengths[depth] = keep_shared(entries, room(&mut below[0], entries.len()), stamp);
            } else {
                entries.iter().for_each(|&entry| _ = stamp(entry));
            }
        }
    }

    /// Writes each cell's count, and starts again from none.
    pub fn take_counts(&mut self, counts: &mut [u32]) {
        for (count, tally) in counts.iter_mut().zip(&mut self.tallies) {
            *count = std::mem::take(&mut tally.count);
        }
        self.tree.for_each_move(|from, to| counts[to] = counts[to].wrapping_add(counts[from]));
        self.ids = 0;
    }
}

fn list_descendants<H: Host>(
    tree: &Tree<H>,
    parent: u32,
    depth: usize,
    walk: &mut Vec<(u32, usize, bool), H>,
) {
    for index in parent + 1..tree.nodes.len() as u32 {
        if tree.nodes[index as usize].parent == parent {
            let position = walk.len();
            walk.push((index, depth, false));
            list_descendants(tree, index, depth + 1, walk);
            walk[position].2 = walk.len() > position + 1;
        }
    }
}

fn room<H: Host>(level: &mut Vec<Entry, H>, entries: usize) -> &mut [Entry] {
    if level.len() <= entries {
        level.reserve_exact(entries + 1 - level.len());
        level.resize(entries + 1, Entry::default());
    }
    level
}

/// Adds `weight` to a root cell for each different entry, and moves those to the front.
fn stamp_root(
    entries: &mut [Entry],
    first_stamp: u32,
    weight: u32,
    tallies: &mut [Tally],
) -> usize {
    let mut kept = 0;
    for index in 0..entries.len() {
        if let Some(ahead) = entries.get(index + 24) {
            prefetch(tallies.as_ptr().wrapping_add(ahead.cell as usize));
        }
        let entry = entries[index];
        let (tally, stamp) = (&mut tallies[entry.cell as usize], first_stamp + entry.id);
        let is_new = tally.stamp != stamp;
        *tally = Tally { stamp, count: tally.count + weight * u32::from(is_new) };
        entries[kept] = entry;
        kept += usize::from(is_new);
    }
    kept
}

/// Writes the entries that `step` makes and keeps, except those of ids that are left with only one.
/// Which those are is unpredictable, so nothing here branches on it.
#[inline(always)]
fn keep_shared(
    entries: &[Entry],
    out: &mut [Entry],
    mut step: impl FnMut(Entry) -> (Entry, bool),
) -> usize {
    // `start` is where the current id's entries start in `out`.
    let (mut length, mut start, mut current) = (0, 0, 0);
    for &entry in entries {
        let (entry, keep) = step(entry);
        let is_next_id = entry.id != current;
        length -= usize::from(is_next_id & (length == start + 1));
        start = std::hint::select_unpredictable(is_next_id, length, start);
        current = entry.id;
        out[length] = entry;
        length += usize::from(keep);
    }
    length - usize::from(length == start + 1)
}
