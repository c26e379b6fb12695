//! Merges the cells of a cuboid that was built in pieces.

use tally_core::cube::{Extent, Lifetime};
use tally_core::tagging::{Key, Mask};

use super::chunk::Chunk;
use super::parts::Builder;
use super::recipe::Recipe;
use crate::cube::storage::{Column, ColumnId, Part};
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;

impl Builder<'_> {
    /// Takes the cells of `pieces` as rows, as many pieces at a time as fit.
    pub(super) fn merge(
        &mut self,
        mut pieces: &[Extent],
        cuboid: Mask,
        order: &[usize],
    ) -> Vec<Part> {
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
                    self.write(&recipe, chunk, &[(cuboid, Lifetime::Stored)], |_, part, _| {
                        merged.push(part)
                    });
                });
            }
        });
        merged
    }
}
