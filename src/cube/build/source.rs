//! Reads the stale rows of a partition.

use std::collections::{BTreeMap, BTreeSet};

use pgrx::pg_sys::{Datum, Oid};
use tally_core::tagging::Key;

use super::recipe::{Extractor, Recipe};
use crate::cube::changes::Stale;
use crate::cube::definition::{Definition, SegmentKey, Segmenting};
use crate::pg::calendar::{Span, TimeType};
use crate::pg::executor::Fields;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::relation::Relation;
use crate::pg::scratch::Scratch;
use crate::pg::table_query::{self, TableQuery};
use crate::pg::tree::Expr;
use crate::pg::{build, settings};

/// With more segments than this, a condition for each would cost more than it saves.
const MAX_CONDITIONS: usize = 64;

/// A reader for one recipe. It lives in the memory context that it was made in.
pub struct Source<'cube> {
    definition: &'cube Definition,
    /// The inputs, and then the segment column.
    values: Vec<Expr>,
    extractors: Vec<Extractor>,
    segmenting: Segmenting,
}

/// One row, and where it belongs.
pub struct SourceRow<'row> {
    /// Segments are numbered from 0 as they first come up.
    pub segment: usize,
    pub key: &'row SegmentKey,
    pub time: Option<i64>,
    columns: Fields,
    extractors: &'row mut [Extractor],
}

impl SourceRow<'_> {
    /// Shows `take` the place and the value of each input.
    #[inline(always)]
    pub fn for_each_input(self, mut take: impl FnMut(usize, Key)) {
        for (index, extractor) in self.extractors.iter_mut().enumerate() {
            // SAFETY: the query gives the inputs in order.
            unsafe { extractor.with_key(self.columns.get(index), |key| take(index, key)) };
        }
    }
}

impl<'cube> Source<'cube> {
    pub fn new(definition: &'cube Definition, recipe: &Recipe) -> Self {
        let inputs = recipe.inputs.iter();
        Self {
            definition,
            values: inputs
                .clone()
                .map(|input| input.expression)
                .chain(definition.segment_column)
                .collect(),
            extractors: inputs
                .map(|input| Extractor::new(input, definition, Context::current()))
                .collect(),
            segmenting: definition.segmenting.clone(),
        }
    }

    /// Shows `visit` the rows of `leaf` that are `stale` and meet the `conditions`, as of the active
    /// snapshot, and frees what it allocates each time. Returns how many segments they were in.
    pub fn read(
        &mut self,
        leaf: Oid,
        stale: &Stale,
        conditions: &[Expr],
        mut visit: impl FnMut(SourceRow),
    ) -> usize {
        let plans = self.plans(leaf, stale, conditions);
        let (inputs, bucket) = (self.extractors.len(), self.segmenting.bucket());
        let has_column = self.values.len() > inputs;
        let mut numbers = BTreeMap::<SegmentKey, usize>::new();
        let (mut last, mut count): (Option<(SegmentKey, Option<usize>)>, _) = (None, 0);
        Scratch::with(|scratch| {
            let mut take = |row: crate::pg::row::Row| {
                // SAFETY: the query ends in the segment column, if there is one.
                scratch.run(|| unsafe {
                    let columns = row.take_apart();
                    let value = if has_column { columns.get(inputs) } else { None };
                    if !last.as_ref().is_some_and(|(key, _)| self.segmenting.is_in(value, key)) {
                        let key = self.segmenting.key_of(value);
                        let number = stale.includes(&key).then(|| {
                            numbers.get(&key).copied().unwrap_or_else(|| {
                                // A build ends at these limits. A live read only counts the keys.
                                if super::segments::past_limit(&key, count).is_none() {
                                    numbers.insert(key.clone(), count);
                                }
                                count += 1;
                                count - 1
                            })
                        });
                        last = Some((key, number));
                    }
                    if let Some((key, Some(segment))) = &last {
                        let time = bucket.zip(value).map(|(bucket, time)| bucket.of.number(time));
                        visit(SourceRow {
                            segment: *segment,
                            key,
                            time,
                            columns,
                            extractors: &mut self.extractors,
                        });
                    }
                });
            };
            plans.iter().for_each(|plan| plan.run(&mut take));
        });
        count
    }

    /// One plan for all the stale rows, or one for each run of segments if those are cheaper in all.
    fn plans(&self, leaf: Oid, stale: &Stale, conditions: &[Expr]) -> Vec<TableQuery> {
        let (Stale::Segments(keys), Some(column)) = (stale, self.definition.segment_column) else {
            return vec![self.plan(leaf, conditions.to_vec())];
        };
        let (runs, plan) =
            (self.covering(keys, column), |it| self.plan(leaf, [conditions, &[it]].concat()));
        let whole = plan(build::or(runs.clone()));
        let apart: Vec<_> =
            if runs.len() > 1 { runs.into_iter().map(plan).collect() } else { Vec::new() };
        let cost = apart.iter().map(|plan| plan.estimate().0).reduce(|a, b| a + b);
        // The planner takes bounds that overlap for independent, which favours the whole.
        if cost.is_some_and(|cost| cost < 1.5 * whole.estimate().0) { apart } else { vec![whole] }
    }

    fn plan(&self, leaf: Oid, conditions: Vec<Expr>) -> TableQuery {
        // Workers pay off only by leaving rows out.
        let is_parallel = !conditions.is_empty();
        let all = [&self.values[..], &[build::and(conditions)]].concat();
        let (source, leaf) = (Relation::locked(self.definition.source), Relation::locked(leaf));
        let mut values = table_query::for_partition(&all, &source, &leaf);
        let condition = values.pop().expect("it was added last");
        // A partition's bound can then rule it out. Compiling would take longer than it saves.
        settings::with(&[(c"constraint_exclusion", "on"), (c"jit", "off")], || {
            // SAFETY: the expressions have no parameters.
            unsafe {
                TableQuery::plan(&leaf, &values, condition, std::ptr::null_mut(), is_parallel)
            }
        })
    }

    /// Conditions that no row meets two of. Each row with these keys meets one, and few others do.
    fn covering(&self, keys: &BTreeSet<SegmentKey>, column: Expr) -> Vec<Expr> {
        let (mut spans, mut values, mut alternatives): (Vec<Span>, _, _) =
            (Vec::new(), Vec::new(), Vec::new());
        for key in keys {
            match (key, spans.last_mut()) {
                (SegmentKey::All, _) => return vec![build::boolean(true)],
                (SegmentKey::Null, _) => alternatives.push(build::null_test(column, true)),
                (&SegmentKey::Span((first, last)), Some(open)) if open.1 + 1 == first => {
                    open.1 = last
                }
                (&SegmentKey::Span(span), _) => spans.push(span),
                (SegmentKey::Value(of, bytes), _) => {
                    let value = Layout::of((*of).into()).copy_of_bytes(bytes, Context::current());
                    // SAFETY: a survey passes on only values of the column's base type.
                    values.push(unsafe {
                        build::constant(Some(value), (*of).into(), column.collation())
                    });
                }
            }
        }
        if spans.len() > MAX_CONDITIONS {
            spans = vec![(spans[0].0, spans[spans.len() - 1].1)];
        }
        if let Some(bucket) = self.segmenting.bucket() {
            alternatives.extend(spans.into_iter().map(|span| within(column, bucket.of, span)));
        }
        if values.len() > MAX_CONDITIONS {
            alternatives.push(build::null_test(column, false));
        } else if !values.is_empty() {
            alternatives.push(build::is_among(column, &values));
        }
        alternatives
    }
}

fn within(column: Expr, of: TimeType, (first, last): Span) -> Expr {
    let compare = |operator, time: i64| {
        // SAFETY: the number is how this type stores a time.
        build::operator(column, operator, unsafe {
            build::constant(Some(Datum::from(time)), of.oid(), Oid::INVALID)
        })
    };
    build::and(vec![compare(c">=", first), compare(c"<=", last)])
}
