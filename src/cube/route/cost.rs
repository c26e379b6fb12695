//! What a level costs from the table and from a cube, in the planner's units.

use pgrx::pg_sys::{self, NodeTag, Oid, ParamListInfo};

use super::times::time_column_now;
use crate::cube::changes::{Stale, Survey};
use crate::cube::definition::{Definition, Fold};
use crate::cube::scan::{Bounds, Request};
use crate::cube::storage::Manifest;
use crate::pg::build;
use crate::pg::relation::{Privilege, Relation, TableLock};
use crate::pg::table_query::TableQuery;
use crate::pg::time_chain::Chain;
use crate::pg::tree::{Expr, Shape};

/// Operators' worth of work, as measured against the planner's cost of a scan.
const TO_START: f64 = 12_000.0;
const PER_SEGMENT: f64 = 800.0;
const PER_CELL_TESTED: f64 = 0.5;
const PER_CELL_MERGED: f64 = 10.0;
const PER_ID: f64 = 0.15;
const PER_ROW_AGGREGATED: f64 = 6.0;
const PER_LIVE_ROW: f64 = 12.0;
/// For a partition that nothing is stored of.
const ROW_BYTES: f64 = 100.0;

/// Whether reading a table takes less time than finding out if a cube could answer.
pub fn is_tiny(table: &Relation) -> bool {
    table.is_ordinary_table() && table.blocks() <= 16
}

pub struct Estimate {
    pub table: f64,
    pub cube: f64,
    pub is_mostly_live: bool,
    pub cells: f64,
    /// The cells that pass the conditions.
    pub rows: f64,
    /// The partitions that the conditions leave, which are now locked.
    pub leaves: Vec<Oid>,
    /// Those and all the tables above them, which must each invalidate a plan when they gain one.
    pub tables: Vec<Oid>,
}

impl Estimate {
    /// `stored` has the place of the cuboid. The conditions are in the definition's terms.
    pub fn new(
        definition: &Definition,
        stored: Option<(&Manifest, usize)>,
        request: &Request,
        conditions: &[Expr],
        parameters: ParamListInfo,
    ) -> Self {
        let source = Relation::open(definition.source, TableLock::Read);
        // SAFETY: the parameters are the planner's, and the plan is never run.
        let scan = unsafe {
            TableQuery::plan(&source, &[], build::and(conditions.to_vec()), parameters, false)
        };
        let ((scan_cost, passing), leaves) = (scan.estimate(), scan.leaves());

        // Privileges are checked after planning, and a condition could show what it is given.
        let column = definition.segment_column.and_then(Expr::column_number);
        let may_read = column
            .filter(|_| definition.segmenting.bucket().is_some())
            .is_some_and(|number| source.allows_columns(Privilege::Select, &[number as usize - 1]));
        // It could also fail on a segment's value that another condition rules out.
        let is_harmless = |over_time: Expr| {
            conditions.len() == 1
                || Chain::over_placeholder(over_time).is_some_and(|it| !it.fails_for_some_times())
        };
        let on_segments = conditions.iter().filter_map(|&condition| {
            let over_time = over_segment_column(definition, condition)?;
            (condition.is_leakproof() || may_read && is_harmless(over_time))
                .then(|| time_column_now(over_time, parameters))?
        });
        let times: Vec<_> = on_segments.collect();
        let mut bounds = Bounds { times: &times, conditions: Vec::new() };
        for (at, condition) in times.iter().enumerate() {
            // SAFETY: the value is of the segment column.
            let holds =
                move |value| unsafe { condition.at(value) }.is_some_and(|it| it.value() != 0);
            bounds.conditions.push((vec![at], Box::new(holds)));
        }
        let manifest = stored.map(|stored| stored.0);
        let all_rows = manifest.map_or(0, Manifest::rows).max(1) as f64;
        let usual_segment = all_rows / manifest.map_or(0, |it| it.segments().count()).max(1) as f64;
        let (mut segments, mut stored_rows, mut live_rows) = (0.0, 0.0, 0.0);
        for survey in Survey::all(definition, manifest, &leaves) {
            let known = survey.stored;
            let wanted = bounds.select(survey);
            segments += wanted.stored.len() as f64;
            stored_rows += wanted.stored.iter().map(|segment| segment.rows as f64).sum::<f64>();
            live_rows += match &wanted.live {
                Stale::All => {
                    Relation::open(wanted.leaf, TableLock::Read).stored_bytes() as f64 / ROW_BYTES
                }
                Stale::Segments(keys) => {
                    let new = keys
                        .iter()
                        .filter(|key| known.is_none_or(|it| !it.segments.contains_key(key)));
                    wanted.live_rows as f64 + new.count() as f64 * usual_segment / 2.0
                }
            };
        }

        let in_range = (stored_rows + live_rows).max(1.0);
        let (selectivity, live_share) = ((passing / in_range).min(1.0), live_rows / in_range);
        let cells_per_row =
            stored.map_or(1.0, |(manifest, at)| manifest.cuboids[at].cells as f64 / all_rows);
        let is_set =
            |&fact: &usize| matches!(definition.facts[fact].fold, Fold::Distinct | Fold::Estimate);
        let ids =
            stored_rows * selectivity * request.facts().into_iter().filter(is_set).count() as f64;
        let merging =
            cells_per_row * stored_rows * (PER_CELL_TESTED + selectivity * PER_CELL_MERGED);
        // SAFETY: this reads a setting on the server's one thread.
        let operator = unsafe { pg_sys::cpu_operator_cost };
        let live = live_share * (scan_cost + operator * passing * PER_LIVE_ROW);
        let cells = cells_per_row * in_range;
        Self {
            table: scan_cost + operator * passing * PER_ROW_AGGREGATED,
            cube: operator * (TO_START + segments * PER_SEGMENT + merging + ids * PER_ID) + live,
            is_mostly_live: live_share > 0.5,
            cells,
            rows: cells * selectivity,
            leaves,
            tables: scan.tables(),
        }
    }
}

/// A condition over the segment column alone, with a placeholder for that.
fn over_segment_column(definition: &Definition, condition: Expr) -> Option<Expr> {
    let column = definition.segment_column?;
    let rewritten = condition.rewrite(|node, _| {
        (matches!(node.shape(), Shape::Column(_)) && node == column)
            .then(|| build::placeholder_like(column))
    });
    (!rewritten.contains(NodeTag::T_Var)).then_some(rewritten)
}
