//! Builds cells for the rows that a query reads from the table, as a refresh would but storing nothing.

use pgrx::pg_sys::Oid;
use tally_core::Vec;
use tally_core::cube::{Extent, Lifetime};
use tally_core::tagging::{Key, Mask};

use super::Request;
use crate::cube::build::{Builder, Chunk, Coded, Recipe, Rows, Source, TIMES};
use crate::cube::changes::Stale;
use crate::cube::storage::Part;
use crate::pg::calendar::Span;
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;
use crate::pg::time_chain::TimeColumn;
use crate::pg::tree::Expr;

/// What was read live.
#[derive(Default)]
pub struct Live {
    /// Where the list of each part is.
    pub parts: std::vec::Vec<Extent>,
    pub segments: usize,
    pub rows: u64,
}

pub fn read(
    mut builder: Builder,
    request: &Request,
    times: &[TimeColumn],
    conditions: &[Expr],
    stale: &[(Oid, Stale)],
) -> Live {
    let (definition, mut live) = (builder.definition, Live::default());
    let mut recipe = Recipe::of_rows(definition, request.dimensions(), &request.facts());
    let mut source = Source::new(definition, &recipe);
    let has_times = definition.segmenting.bucket().is_some();
    if has_times {
        recipe.dimensions.push((TIMES, recipe.inputs.len()));
    }
    Scratch::with(|scratch| {
        let (context, budget) = (scratch.context(), builder.budget);
        let mut open = None;
        let mut flush = |(mut chunk, moments): (Chunk, Vec<Option<i64>, Context>)| {
            scratch.run(|| {
                live.rows += chunk.rows as u64;
                chunk.columns.push(Rows::Coded(spans_of(moments, times)));
                builder.write(
                    &recipe,
                    chunk,
                    &[(Mask::MAX, Lifetime::Segment)],
                    |_, part, store| {
                        live.parts.push(Part::write_all(&[part], Lifetime::Segment, store));
                    },
                );
            });
        };
        for (leaf, stale) in stale {
            let found = source.read(*leaf, stale, conditions, |row| {
                let (chunk, moments) = open.get_or_insert_with(|| {
                    (Chunk::new(&recipe, budget, context), Vec::new_in(context))
                });
                moments.push(row.time);
                row.for_each_input(|input, key| chunk.push(input, key));
                if chunk.end_row() {
                    open.take().map(&mut flush);
                }
            });
            live.segments +=
                if let Stale::Segments(keys) = stale { keys.len() } else { found.max(1) };
        }
        open.map(flush);
    });
    live
}

/// Gives each time the longest span of the others in which `columns` are all constant.
fn spans_of(moments: Vec<Option<i64>, Context>, columns: &[TimeColumn]) -> Coded {
    let context = *moments.allocator();
    let mut sorted = Vec::with_capacity_in(moments.len(), context);
    sorted.extend(moments.iter().flatten().copied());
    if columns.is_empty() {
        let ends = [sorted.iter().copied().min(), sorted.iter().copied().max()];
        sorted.clear();
        sorted.extend(ends.into_iter().flatten());
    }
    sorted.sort_unstable();

    let (mut spans, mut rest): (Vec<Span, _>, _) = (Vec::new_in(context), sorted.as_slice());
    Scratch::with(|scratch| {
        while let Some(&first) = rest.first() {
            crate::pg::boundary::check_cancel();
            scratch.run(|| {
                let is_constant =
                    |last| columns.iter().all(|column| column.is_constant((first, last)));
                // Only a span that has itself been tested counts, so the search need not be exact.
                let (mut good, mut bad, mut step) = (0, rest.len(), 1);
                if is_constant(rest[bad - 1]) {
                    good = bad - 1;
                }
                while good + 1 < bad {
                    let probe = (good + step).min(usize::midpoint(good, bad));
                    if is_constant(rest[probe]) {
                        (good, step) = (probe, 2 * step)
                    } else {
                        bad = probe
                    }
                }
                spans.push((first, rest[good]));
                rest = &rest[rest.partition_point(|&time| time <= rest[good])..];
            });
        }
    });

    let (mut coded, mut last) = (Coded::new(context), None);
    for moment in moments {
        let span = moment.map(|time| match last {
            Some((Some((first, end)), _)) if (first..=end).contains(&time) => (first, end),
            _ => spans[spans.partition_point(|span| span.1 < time)],
        });
        match last {
            Some((same, code)) if same == span => coded.of_row.push(code),
            _ => {
                let bytes = span.map(|(first, end)| [first, end]);
                coded.push(
                    bytes.as_ref().map_or(Key::NULL, |it| Key::bytes(bytemuck::bytes_of(it))),
                );
                last = Some((span, coded.of_row[coded.of_row.len() - 1]));
            }
        }
    }
    coded
}
