//! Tries to answer one aggregating level of a statement from a cube.

use pgrx::pg_sys::{self, Oid, ParamListInfo, RTEKind};

use super::cells::Rewriter;
use super::cost::{self, Estimate};
use super::joins::Position;
use super::query::Query;
use super::refusal::{Refusal, Routed};
use super::{FORCED, Mode, is_explaining, mode, wrappers};
use crate::cube::changes::triggers;
use crate::cube::definition::Definition;
use crate::cube::scan::{self, Request};
use crate::cube::storage::Manifest;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{citus, names, table_query, transaction};

#[derive(Clone, Copy)]
pub struct Level<'around> {
    pub query: Query,
    /// The levels that it lies in, outermost first.
    pub around: &'around [Query],
    pub parameters: ParamListInfo,
}

/// A level that reads cells.
pub struct Answer {
    pub query: Query,
    definition: Definition,
    cuboid: Option<crate::cube::storage::Cuboid>,
    cost: f64,
}

/// A table that has cubes, and the entry of each level on the way down to it.
struct Source {
    table: Oid,
    path: Vec<i32>,
    cubes: Vec<Oid>,
}

impl Level<'_> {
    /// The cheapest answer and its table, or the first refusal. `None` if no table has a cube.
    pub fn attempt(self) -> Option<(Oid, Routed<Answer>)> {
        let mut outcomes = Vec::new();
        for source in sources(self.query, self.around) {
            let definitions =
                source.cubes.iter().filter(|&&cube| FORCED.get().is_none_or(|it| it.0 == cube));
            let definitions = definitions.filter_map(|&cube| Definition::load(cube).ok());
            for definition in definitions.filter(|definition| definition.source == source.table) {
                outcomes.push((source.table, self.answer(&source.path, definition)));
            }
        }
        let cost =
            |outcome: &(Oid, Routed<Answer>)| outcome.1.as_ref().map_or(f64::MAX, |it| it.cost);
        outcomes.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    fn answer(self, path: &[i32], definition: Definition) -> Routed<Answer> {
        Refusal::when(transaction::is_serializable(), "The transaction is SERIALIZABLE.")?;
        let mut query = self.query.copy();
        let number = wrappers::pull_up(&mut query, path, self.around)?;
        check_table(query, number)?;
        check_level(query)?;

        let manifest = Manifest::load(&definition);
        let position = Position::of(query, number);
        let mut rewriter = Rewriter::new(
            &definition,
            manifest.as_ref(),
            (query, number),
            &position,
            self.parameters,
        );
        let conditions = rewriter.conditions_on_source();
        rewriter.rewrite_query()?;
        let (request, times, columns) = rewriter.finish()?;
        let cuboid = choose_cuboid(&definition, manifest.as_ref(), &request)?;

        let estimate = Estimate::new(
            &definition,
            manifest.as_ref().zip(cuboid),
            &request,
            &conditions,
            self.parameters,
        );
        if may_choose()
            && (estimate.table <= estimate.cube
                || cost::is_tiny(&Relation::locked(definition.source)))
        {
            return Err(match estimate.is_mostly_live {
                true => Refusal::new(
                    "Most of its rows are in segments that are stale, or that its bounds cut.",
                )
                .remedy("Refresh the cube, or let the bounds fall between buckets."),
                false => Refusal::new("That is cheaper than the cube."),
            });
        }
        let request = Request {
            leaves: estimate.leaves.iter().map(|leaf| leaf.to_u32()).collect(),
            cuboid: FORCED.get().map(|forced| forced.1),
            cost: estimate.cube,
            cells: estimate.cells,
            rows: estimate.rows,
            ..request
        };
        // SAFETY: every entry has its reference name.
        let alias = unsafe { (*query.entry(number).eref).aliasname };
        query.add_entry(scan::cells_entry(alias, &request, &times, &columns));
        let others = estimate.tables.into_iter().filter(|&table| table != definition.source);
        others
            .chain([definition.view])
            .for_each(|relation| query.add_entry(table_query::table_entry(relation)));
        let cuboid = manifest.zip(cuboid).map(|(manifest, at)| manifest.cuboids[at]);
        Ok(Answer { query, definition, cuboid, cost: estimate.cube })
    }
}

impl Answer {
    pub fn describe(&self) -> String {
        let (table, cube) = (names::show_relation(self.definition.source), self.definition.name());
        match self.cuboid {
            Some(cuboid) => {
                let names = self.definition.dimension_names(cuboid.dimensions).join(", ");
                format!(
                    "{table} is answered from cube {cube}, cuboid ({names}), of {} cells.",
                    cuboid.cells
                )
            }
            None => {
                format!("{table} is answered through cube {cube}, which has stored nothing yet.")
            }
        }
    }
}

/// Whether the table may be read where that is cheaper.
fn may_choose() -> bool {
    mode() != Mode::Require && FORCED.get().is_none()
}

fn sources(query: Query, around: &[Query]) -> Vec<Source> {
    let mut found = Vec::new();
    for number in query.tables() {
        let entry = query.entry(number);
        if entry.rtekind == RTEKind::RTE_RELATION {
            let table = Relation::open(entry.relid, TableLock::Read);
            let mut cubes = triggers::cubes_on(&table);
            if !cubes.is_empty() && may_choose() && !is_explaining() && cost::is_tiny(&table) {
                cubes.clear();
            }
            found.extend((!cubes.is_empty()).then(|| Source {
                table: entry.relid,
                path: vec![number],
                cubes,
            }));
        } else if let Some((inner, around)) =
            query.behind(number, around).filter(|it| !it.0.is_aggregating())
        {
            // SAFETY: the function only reads the stack pointer.
            unsafe { pg_sys::check_stack_depth() };
            found.extend(
                sources(inner, &around).into_iter().map(|source| Source {
                    path: [&[number], &source.path[..]].concat(),
                    ..source
                }),
            );
        }
    }
    found
}

fn check_table(query: Query, number: i32) -> Routed<()> {
    let entry = query.entry(number);
    let table = Relation::open(entry.relid, TableLock::Read);
    Refusal::when(!entry.securityQuals.is_null(), "Row security applies to the table.")?;
    Refusal::when(!entry.tablesample.is_null(), "The query has TABLESAMPLE.")?;
    Refusal::when(!entry.inh, "The query has ONLY.")?;
    Refusal::when(entry.rellockmode != TableLock::Read as i32, "The query locks rows.")?;
    Refusal::when(table.has_heirs(), "Other tables inherit from the table.")?;
    Refusal::when(citus::is_distributed(entry.relid), "The table is distributed by Citus.")
}

fn check_level(query: Query) -> Routed<()> {
    Refusal::when(!query.rowMarks.is_null(), "The query locks rows.")?;
    let is_grouped = query.hasAggs
        || !(query.groupClause.is_null()
            && query.groupingSets.is_null()
            && query.havingQual.is_null());
    Refusal::when(query.hasWindowFuncs && !is_grouped, "A window function runs over single rows.")?;
    // What is computed after the grouping runs as often as before, but is seldom volatile.
    Refusal::when(
        query.tree().is_volatile(),
        "The query calls a volatile function, which must run for each row.",
    )
}

/// The place of the cuboid to read, unless nothing is stored.
fn choose_cuboid(
    definition: &Definition,
    manifest: Option<&Manifest>,
    request: &Request,
) -> Routed<Option<usize>> {
    let Some(manifest) = manifest else { return Ok(None) };
    let is_too_fine = |bits: &Option<i32>| {
        bits.unwrap_or(crate::sketch::default_precision().bits() as i32) > manifest.precision
    };
    if request.precisions.iter().any(is_too_fine) {
        return Err(Refusal::new(format!(
            "The cube's sketches have a precision of only {}.",
            manifest.precision
        ))
        .remedy("Give the measure a higher precision as its second argument."));
    }
    manifest.covering(definition, request.dimensions()).map(Some).ok_or_else(|| {
        let names =
            definition.dimension_names(request.dimensions() & !definition.stored(0)).join(", ");
        Refusal::new(format!("No cuboid of {} has all of {names}.", definition.name()))
            .remedy("Name them in aggregation_groups, or raise storage_budget.")
    })
}
