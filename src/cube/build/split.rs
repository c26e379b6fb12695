//! Builds and stores a segment, splitting its rows until they fit in memory.

use tally_core::cube::splitting::{self, SLOTS, Split, Spread};
use tally_core::cube::{Extent, Lifetime, Storage};
use tally_core::sketch::hash_word;
use tally_core::tagging::{Key, Mask};
use tally_core::{Append, Vec};

use super::chunk::Chunk;
use super::parts::Builder;
use super::recipe::Recipe;
use super::spool::{Pile, PileRows, RowSpool};
use crate::cube::storage::{Entry, Part, Store};
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;

impl Builder<'_> {
    /// Stores `cuboids` for one segment in the open blob. Returns the directory, and where it is.
    /// Each dimension must be the recipe's input of the same number.
    pub fn store_segment(
        &mut self,
        (spool, pile): (&mut RowSpool, &Pile),
        recipe: &Recipe,
        cuboids: &[Mask],
    ) -> (std::vec::Vec<Entry>, Extent) {
        let directory: std::vec::Vec<_> = Scratch::once(|| {
            let list = || Vec::new_in(Context::current());
            let built = cuboids.iter().map(|_| Built { parts: list(), pieces: list(), bytes: 0 });
            let mut segment = Segment { builder: self, recipe, cuboids, built: built.collect() };
            let whole = (0..cuboids.len()).collect();
            segment.build((spool, pile), Wanted { whole, pieces: std::vec::Vec::new() });
            (0..cuboids.len()).map(|cuboid| segment.finish(cuboid)).collect()
        });
        self.store.end_segment();
        let place = self.store.append(Lifetime::Stored, bytemuck::cast_slice(&directory));
        (directory, place)
    }
}

struct Segment<'build, 'cube> {
    builder: &'build mut Builder<'cube>,
    recipe: &'build Recipe,
    cuboids: &'build [Mask],
    built: std::vec::Vec<Built>,
}

/// Where the descriptions of one cuboid's parts wait.
struct Built {
    /// Those that are stored, and what they take.
    parts: Vec<Extent, Context>,
    bytes: u64,
    /// Those that are yet to be merged.
    pieces: Vec<Extent, Context>,
}

/// The cuboids to build from a pile.
struct Wanted {
    /// No other pile has rows for their cells in this one.
    whole: std::vec::Vec<usize>,
    pieces: std::vec::Vec<usize>,
}

impl Segment<'_, '_> {
    fn build(&mut self, (spool, pile): (&mut RowSpool, &Pile), mut wanted: Wanted) {
        let Some(capacity) = Scratch::once(|| {
            let chunk = self.load(&mut spool.rows_of(pile));
            if chunk.rows as u64 == pile.rows {
                self.write(chunk, &wanted);
                return None;
            }
            Some(chunk.rows as u64)
        }) else {
            return;
        };
        // Values that share a slot here are likely to part when a pile is split again.
        let factor = hash_word(pile.rows) | 1;
        let slot_of = |key: Key| (key.hash().wrapping_mul(factor) >> (64 - SLOTS.ilog2())) as usize;
        let spreads = self.spreads(spool.rows_of(pile), slot_of);
        let splits = splitting::plan(self.cuboids, &mut wanted.whole, &spreads, capacity);
        wanted.pieces.append(&mut wanted.whole);
        if splits.is_empty() {
            let mut rows = spool.rows_of(pile);
            while !rows.is_done() {
                Scratch::once(|| self.write(self.load(&mut rows), &wanted));
            }
        }
        for split in splits {
            Scratch::once(|| {
                let (mut spool, piles) = self.deal(spool.rows_of(pile), &split, slot_of);
                for pile in &piles {
                    let (whole, pieces) = (split.cuboids.clone(), wanted.pieces.clone());
                    self.build((&mut spool, pile), Wanted { whole, pieces });
                }
                spool.close();
            });
            // Each split has all the rows, so the first one has given all the pieces.
            wanted.pieces.clear();
        }
    }

    /// As many rows as fit.
    fn load(&self, rows: &mut PileRows) -> Chunk {
        let mut chunk = Chunk::new(self.recipe, self.builder.budget, Context::current());
        while rows.next(|input, key| chunk.push(input, key)) && !chunk.end_row() {}
        chunk
    }

    fn spreads(&self, mut rows: PileRows, slot_of: impl Fn(Key) -> usize) -> std::vec::Vec<Spread> {
        let mut spreads = vec![[0; SLOTS]; self.recipe.dimensions.len()];
        while rows.next(|input, key| {
            if let Some(spread) = spreads.get_mut(input) {
                spread[slot_of(key)] += 1;
            }
        }) {}
        spreads
    }

    fn deal(
        &self,
        mut rows: PileRows,
        split: &Split,
        slot_of: impl Fn(Key) -> usize,
    ) -> (RowSpool, std::vec::Vec<Pile>) {
        let context = Context::current();
        let mut spool =
            RowSpool::new(self.recipe.inputs.len(), (0, self.builder.budget / 2), context);
        let mut piles: std::vec::Vec<_> = (0..split.piles).map(|_| spool.new_pile()).collect();
        let (mut row, mut slot) = (Vec::new_in(context), 0);
        while rows.next(|input, key| {
            key.write(&mut row);
            if input == split.dimension {
                slot = slot_of(key);
            }
        }) {
            spool.push(&mut piles, split.pile_of_slot[slot].into(), |out| out.append_slice(&row));
            row.clear();
        }
        spool.flush_all(&mut piles);
        (spool, piles)
    }

    fn write(&mut self, chunk: Chunk, Wanted { whole, pieces }: &Wanted) {
        let cuboids: std::vec::Vec<_> =
            (whole.iter().map(|&it| (self.cuboids[it], Lifetime::Stored)))
                .chain(pieces.iter().map(|&it| (self.cuboids[it], Lifetime::Segment)))
                .collect();
        let mut start = stored_bytes(self.builder.store);
        self.builder.write(self.recipe, chunk, &cuboids, |index, part, store| {
            let description = Part::write_all(&[part], Lifetime::Segment, store);
            if let Some(piece) = index.checked_sub(whole.len()) {
                return self.built[pieces[piece]].pieces.push(description);
            }
            let (built, end) = (&mut self.built[whole[index]], stored_bytes(store));
            built.parts.push(description);
            built.bytes += end - std::mem::replace(&mut start, end);
        });
    }

    fn finish(&mut self, cuboid: usize) -> Entry {
        let (built, start) = (&self.built[cuboid], stored_bytes(self.builder.store));
        let order: std::vec::Vec<_> = self.recipe.dimensions.iter().map(|it| it.0).collect();
        let mut parts = match built.pieces.as_slice() {
            [] => std::vec::Vec::new(),
            pieces => self.builder.merge(pieces, self.cuboids[cuboid], &order),
        };
        let store = &mut *self.builder.store;
        parts.extend(built.parts.iter().flat_map(|&it| Part::read_all(it, store)));
        Entry::write(&parts, built.bytes + stored_bytes(store) - start, store)
    }
}

fn stored_bytes(store: &mut Store) -> u64 {
    store.append(Lifetime::Stored, &[]).offset
}
