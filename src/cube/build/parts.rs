//! Makes a part for each of some cuboids from one chunk.

use std::collections::BTreeMap;

use tally_core::Vec;
use tally_core::cube::cells::{self, Cells};
use tally_core::cube::idsets::SortedIds;
use tally_core::cube::{IdSpace, Lifetime, Storage};
use tally_core::sketch::Precision;
use tally_core::tagging::{Mask, has};

use super::chunk::{Chunk, Rows};
use super::folds::{self, Folding};
use super::recipe::{Form, Recipe};
use super::sets::Gathering;
use crate::cube::definition::{Definition, Fold};
use crate::cube::storage::{ColumnId, Encoding, Part, Store, Values};
use crate::pg::memory::Context;

/// The number under which a recipe lists [`ColumnId::Times`] as a dimension. A cube that has
/// buckets has no dimension of this number.
pub const TIMES: usize = Mask::BITS as usize - 1;

pub struct Builder<'cube> {
    pub definition: &'cube Definition,
    pub store: &'cube mut Store,
    pub id_spaces: &'cube mut BTreeMap<usize, IdSpace>,
    pub precision: Precision,
    /// About how many rows the source has.
    pub table_rows: u64,
    /// The memory for one chunk, from [`Chunk::budget_of`].
    pub budget: usize,
}

enum Prepared<'chunk> {
    Folding(Folding<'chunk>),
    Gathering(Gathering<'chunk>),
}

impl Builder<'_> {
    /// Shows `take` the place of each of `cuboids` and its part, as soon as that is written. The
    /// current memory context must be the chunk's.
    pub fn write(
        &mut self,
        recipe: &Recipe,
        mut chunk: Chunk,
        cuboids: &[(Mask, Lifetime)],
        mut take: impl FnMut(usize, Part, &mut Store),
    ) {
        let context = chunk.context;
        // Keys are the largest columns, so they make room as soon as they have become ids.
        let mut prepared: std::vec::Vec<_> = recipe.facts.iter().map(|_| None).collect();
        for (slot, &(number, input)) in prepared.iter_mut().zip(&recipe.facts) {
            if let Some(input) = input.filter(|_| self.definition.facts[number].fold == Fold::Count)
                && recipe.inputs[input].form != Form::Partial
            {
                *slot = Some(Prepared::Folding(Folding::count(&chunk.columns[input], context)));
            }
        }
        for (slot, &(number, input)) in prepared.iter_mut().zip(&recipe.facts) {
            if let Some(input) =
                input.filter(|_| self.definition.facts[number].fold == Fold::Distinct)
                && recipe.inputs[input].form != Form::Partial
            {
                let emptied = Rows::Ids(Vec::new_in(context));
                let ids = match std::mem::replace(&mut chunk.columns[input], emptied) {
                    Rows::Ids(ids) => ids,
                    keys => self.assign_ids(number, keys.keys()),
                };
                *slot = Some(Prepared::Gathering(Gathering::Ids(SortedIds::new(&ids, context))));
            }
        }
        let rest = |(slot, &fact): (Option<_>, _)| {
            slot.unwrap_or_else(|| self.prepare(recipe, &chunk, fact))
        };
        let prepared: std::vec::Vec<_> =
            prepared.into_iter().zip(&recipe.facts).map(rest).collect();

        let coded = |input: usize| chunk.columns[input].coded();
        let dimensions =
            recipe.dimensions.iter().map(|&(number, input)| (number, coded(input).codes()));
        let dimensions: std::vec::Vec<_> = dimensions.collect();
        let mut out = Vec::new_in(context);
        cells::for_each_cuboid(
            &cuboids.iter().map(|cuboid| cuboid.0).collect::<std::vec::Vec<_>>(),
            &dimensions,
            Cells::single(chunk.rows, context),
            |index, cells| {
                let (cuboid, lifetime) = cuboids[index];
                let mut part = Part { cells: cells.count as u32, columns: std::vec::Vec::new() };
                let mut finish = |id, encoding, out: &mut Vec<u8, Context>, store: &mut Store| {
                    part.columns.push((id, encoding, store.append(lifetime, out)));
                    out.clear();
                };
                let facts =
                    || recipe.facts.iter().map(|fact| ColumnId::Fact(fact.0)).zip(&prepared);
                for (id, prepared) in facts() {
                    if let Prepared::Gathering(gathering) = prepared {
                        finish(
                            id,
                            gathering.write(cells, lifetime, self.store, &mut out),
                            &mut out,
                            self.store,
                        );
                    }
                }
                let sizes = cells.sizes();
                for (id, prepared) in facts() {
                    if let Prepared::Folding(folding) = prepared {
                        finish(id, folding.write(cells, &sizes, &mut out), &mut out, self.store);
                    }
                }
                let (examples, mut codes) = (cells.examples(), sizes);
                for &(number, input) in recipe.dimensions.iter().filter(|it| has(cuboid, it.0)) {
                    let rows = coded(input);
                    codes
                        .iter_mut()
                        .zip(&examples)
                        .for_each(|(code, &row)| *code = rows.of_row[row as usize]);
                    Values::write(
                        &mut codes,
                        rows.values.len(),
                        |code, out| folds::append_value(rows, code, out),
                        &mut out,
                    );
                    let is_times = number == TIMES && self.definition.segmenting.bucket().is_some();
                    let id = if is_times { ColumnId::Times } else { ColumnId::Dimension(number) };
                    finish(id, Encoding::Values, &mut out, self.store);
                }
                take(index, part, self.store);
            },
        );
    }

    fn prepare<'chunk>(
        &self,
        recipe: &Recipe,
        chunk: &'chunk Chunk,
        (number, input): (usize, Option<usize>),
    ) -> Prepared<'chunk> {
        let Some(input) = input else { return Prepared::Folding(Folding::Rows) };
        let (fact, rows, of) =
            (self.definition.facts[number], &chunk.columns[input], recipe.inputs[input].base_type);
        match fact.fold {
            Fold::Count => Prepared::Folding(Folding::totals(rows, chunk.context)),
            Fold::Sum => Prepared::Folding(Folding::sum(rows.coded(), of)),
            Fold::Extreme(order) => {
                Prepared::Folding(Folding::extreme(rows.coded(), of, (order, fact.collation)))
            }
            Fold::Distinct => {
                Prepared::Gathering(Gathering::IdSets(rows.keys(), self.id_spaces[&number].limit()))
            }
            Fold::Estimate if recipe.inputs[input].form == Form::Partial => {
                Prepared::Gathering(Gathering::Sketches(rows.keys(), self.precision))
            }
            Fold::Estimate => Prepared::Gathering(Gathering::Hashes(rows.keys(), self.precision)),
        }
    }
}
