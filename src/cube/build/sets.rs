//! Gathers the ids or the hashes of a chunk's rows into a set or a sketch for each cell.

use tally_core::Vec;
use tally_core::cube::cells::Cells;
use tally_core::cube::idsets::{self, SetPlace, SortedIds};
use tally_core::cube::packed::width_of;
use tally_core::cube::{Keys, Lifetime, Storage};
use tally_core::sketch::{Precision, Sketch};

use crate::cube::storage::{Encoding, Sets, Store};
use crate::pg::memory::Context;
use crate::sketch;

pub enum Gathering<'chunk> {
    Ids(SortedIds<Context>),
    Hashes(&'chunk Keys<Context>, Precision),
    /// The places of sets to unite, whose ids are below the number.
    IdSets(&'chunk Keys<Context>, u64),
    Sketches(&'chunk Keys<Context>, Precision),
}

impl Gathering<'_> {
    /// Stores the sets, and appends the column that says where they are.
    pub fn write(
        &self,
        cells: &Cells<Context>,
        lifetime: Lifetime,
        store: &mut Store,
        out: &mut Vec<u8, Context>,
    ) -> Encoding {
        let context = cells.host();
        let start = store.append(lifetime, &[]);
        let mut writer = SetWriter {
            lifetime,
            waiting: Vec::new_in(context),
            stored: 0,
            counts: Vec::with_capacity_in(cells.count, context),
            ends: Vec::with_capacity_in(cells.count, context),
        };
        let mut width = 0;
        match *self {
            Self::Ids(ref sorted) => {
                width = sorted.width();
                sorted.for_each_cell(cells, |ids| {
                    idsets::write(ids, width, &mut writer.waiting);
                    writer.end_set(ids.len() as u32, store);
                });
            }
            Self::IdSets(places, limit) => {
                width = width_of(limit).max(1);
                for rows in cells.groups().iter() {
                    let sets = places_in(rows, places);
                    let count = idsets::write_union(sets, width, store, &mut writer.waiting);
                    writer.end_set(count, store);
                }
            }
            Self::Hashes(keys, precision) | Self::Sketches(keys, precision) => {
                for rows in cells.groups().iter() {
                    let mut union = Sketch::new(precision, context);
                    if matches!(self, Self::Sketches(..)) {
                        places_in(rows, keys)
                            .for_each(|set| union.merge(sketch::view(store.read(set.extent()))));
                    } else {
                        let hashes = rows.iter().filter_map(|&row| keys.get(row as usize));
                        hashes.for_each(|hash| {
                            union.insert(bytemuck::pod_read_unaligned::<u64>(hash).to_le())
                        });
                    }
                    if !union.is_empty() {
                        union.write(&mut writer.waiting);
                    }
                    writer.end_set(u32::from(!union.is_empty()), store);
                }
            }
        }
        store.append(lifetime, &writer.waiting);
        Sets::write(&writer.counts, &writer.ends, out);
        Encoding::Sets { blob: start.blob, offset: start.offset, width: width as u8 }
    }
}

fn places_in(rows: &[u32], places: &Keys<Context>) -> impl Iterator<Item = SetPlace> {
    rows.iter().filter_map(|&row| places.get(row as usize)).map(bytemuck::pod_read_unaligned)
}

struct SetWriter {
    lifetime: Lifetime,
    waiting: Vec<u8, Context>,
    stored: u64,
    counts: Vec<u32, Context>,
    ends: Vec<u64, Context>,
}

impl SetWriter {
    #[inline]
    fn end_set(&mut self, count: u32, store: &mut Store) {
        self.counts.push(count);
        self.ends.push(self.stored + self.waiting.len() as u64);
        if self.waiting.len() >= 1 << 16 {
            crate::pg::boundary::check_cancel();
            self.stored += store.append(self.lifetime, &self.waiting).length;
            self.waiting.clear();
        }
    }
}
