//! Builds and stores a segment, merging its parts where its rows did not fit in memory together.

use tally_core::cube::{Extent, Lifetime, Storage};
use tally_core::tagging::{Key, Mask};

use super::chunk::Chunk;
use super::parts::Builder;
use super::recipe::Recipe;
use super::spool::{SegmentSpool, Spooled};
use crate::cube::storage::{Column, ColumnId, Entry, Part, Store};
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;

impl Builder<'_> {
    /// Stores `cuboids` for one segment in the open blob. Returns the directory, and where it is.
    pub fn store_segment(
        &mut self,
        (spool, segment): (&mut SegmentSpool, &Spooled),
        recipe: &Recipe,
        cuboids: &[Mask],
    ) -> (Vec<Entry>, Extent) {
        let mut directory = vec![bytemuck::Zeroable::zeroed(); cuboids.len()];
        let mut start = 0;
        let mut finish = |index: usize, parts: &[Part], store: &mut Store| {
            directory[index] = Entry::write(parts, start, store);
            start += directory[index].bytes;
        };
        let mut pieces: Vec<Vec<Extent>> = vec![Vec::new(); cuboids.len()];
        let mut rows = spool.rows_of(segment);
        Scratch::with(|scratch| {
            while !rows.is_done() {
                scratch.run(|| {
                    let mut chunk = Chunk::new(recipe, self.budget, Context::current());
                    while rows.next(|input, key| chunk.push(input, key)) && !chunk.end_row() {}
                    if chunk.rows as u64 == segment.rows {
                        self.write(
                            recipe,
                            chunk,
                            cuboids,
                            Lifetime::Stored,
                            |index, part, store| finish(index, &[part], store),
                        );
                    } else {
                        self.write(
                            recipe,
                            chunk,
                            cuboids,
                            Lifetime::Segment,
                            |index, part, store| {
                                pieces[index].push(Part::write_all(
                                    &[part],
                                    Lifetime::Segment,
                                    store,
                                ));
                            },
                        );
                    }
                });
            }
        });
        let order: Vec<usize> = recipe.dimensions.iter().map(|dimension| dimension.0).collect();
        for (index, pieces) in pieces.iter().enumerate().filter(|(_, pieces)| !pieces.is_empty()) {
            let parts = self.merge(pieces, cuboids[index], &order);
            finish(index, &parts, self.store);
        }
        self.store.end_segment();
        let place = self.store.append(Lifetime::Stored, bytemuck::cast_slice(&directory));
        (directory, place)
    }

    /// Takes the cells of `pieces` as rows, as many pieces at a time as fit.
    fn merge(&mut self, mut pieces: &[Extent], cuboid: Mask, order: &[usize]) -> Vec<Part> {
        let mut recipe = Recipe::of_cells(self.definition, cuboid);
        let dimensions = recipe.dimensions.iter().map(|it| ColumnId::Dimension(it.0));
        let ids: Vec<_> =
            dimensions.chain(recipe.facts.iter().map(|it| ColumnId::Fact(it.0))).collect();
        recipe.sort_by(order);
        let mut merged = Vec::new();
        Scratch::with(|scratch| {
            let (mut part, mut cell) = (None, 0);
            while !pieces.is_empty() {
                scratch.run(|| {
                    let (mut chunk, mut is_full) =
                        (Chunk::new(&recipe, self.budget, Context::current()), false);
                    while !is_full && let Some(&piece) = pieces.first() {
                        let current: &Part =
                            part.get_or_insert_with(|| Part::read_all(piece, self.store).remove(0));
                        Scratch::once(|| {
                            let load =
                                |&id| Column::load(current, id, self.store, Context::current());
                            let columns: Vec<_> = ids
                                .iter()
                                .map(load)
                                .map(|it| it.expect("it was written"))
                                .collect();
                            while !is_full && cell < current.cells as usize {
                                for (input, column) in columns.iter().enumerate() {
                                    column.with_bytes(cell, |bytes| {
                                        chunk.push(input, bytes.map_or(Key::NULL, Key::bytes))
                                    });
                                }
                                (cell, is_full) = (cell + 1, chunk.end_row());
                            }
                        });
                        if cell == current.cells as usize {
                            (part, cell, pieces) = (None, 0, &pieces[1..]);
                        }
                    }
                    self.write(&recipe, chunk, &[cuboid], Lifetime::Stored, |_, part, _| {
                        merged.push(part)
                    });
                });
            }
        });
        merged
    }
}
