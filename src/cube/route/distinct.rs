//! Aggregates over `SELECT DISTINCT dimensions, id`, without listing the ids.
//!
//! To count its rows, the subquery is grouped by its other columns instead, and says how many ids
//! each group has. Aggregates that ignore repeated rows can do without the DISTINCT altogether.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag, Oid, SortGroupClause};

use super::aggregates::{ignores_repeats, total};
use super::level::{Answer, Level};
use super::query::Query;
use super::refusal::Routed;
use crate::key::KeyType;
use crate::pg::memory::Context;
use crate::pg::nodes::{items, list_of};
use crate::pg::tree::{self, Expr, Shape};
use crate::pg::{build, text, version};

/// As [`Level::attempt`], but `None` wherever this does not apply.
pub fn attempt(level: Level) -> Option<(Oid, Routed<Answer>)> {
    let numbers = level.query.tables();
    let (table, answer) = numbers.iter().find_map(|&number| {
        let (inner, _) = level.query.behind(number, level.around)?;
        if !only_removes_repeats(inner)
            || level.query.entry(number).security_barrier
            || level.query.tree().is_volatile()
        {
            return None;
        }
        let counted = if numbers.len() == 1 {
            by_counting(level, number, keys_of(inner).len())
        } else {
            None
        };
        counted.or_else(|| with_repeats(level, number))
    })?;
    Some((table, Ok(answer)))
}

/// Whether the query has either DISTINCT or GROUP BY, and selects only its keys and constants.
fn only_removes_repeats(query: Query) -> bool {
    let others = [query.groupingSets.cast(), query.havingQual, query.setOperations];
    let keys = keys_of(query);
    let is_key_or_constant = |target: &mut pg_sys::TargetEntry| {
        // SAFETY: each clause is live.
        keys.iter().any(|&key| unsafe { *key }.tleSortGroupRef == target.ressortgroupref)
            || query.output(target.resno).is_some_and(|it| it.tag() == NodeTag::T_Const)
    };
    others.iter().all(|it| it.is_null())
        && !(query.hasAggs || query.hasWindowFuncs || query.hasTargetSRFs || query.hasDistinctOn)
        && !query.is_limited()
        && query.groupClause.is_null() != query.distinctClause.is_null()
        && query.targets().all(is_key_or_constant)
}

fn keys_of(query: Query) -> Vec<*mut SortGroupClause> {
    // SAFETY: both lists are of such clauses.
    [query.groupClause, query.distinctClause]
        .iter()
        .flat_map(|&it| unsafe { items(it) })
        .copied()
        .collect()
}

/// Answers the level with the subquery's repeated rows left in, if it cannot tell.
fn with_repeats(level: Level, number: i32) -> Option<(Oid, Answer)> {
    let outer = level.query.copy();
    let mut inner = outer.copy_behind(number, level.around)?;
    version::remove_grouping_entry(&mut inner);
    let counts_rows = |node: Expr, depth| matches!(node.shape(), Shape::Aggregate(call) if call.levels_up == depth && !ignores_repeats(&call));
    // Of 1.0 and 1.00 the subquery gives only one, and the level could tell them apart.
    let is_bitwise = |value: Expr| {
        KeyType::resolve(value.type_oid(), value.collation(), Context::current())
            .is_some_and(|it| it.is_bitwise())
    };
    if tree::any_in(&outer, counts_rows)
        || !inner.targets().filter_map(|it| inner.output(it.resno)).all(is_bitwise)
    {
        return None;
    }
    // A subquery that a cube answers by itself gives the level fewer rows.
    let around = [level.around, &[outer]].concat();
    Level { query: inner, around: &around, ..level }.attempt()?.1.err()?;
    (inner.groupClause, inner.distinctClause) = (null_mut(), null_mut());
    outer.put_behind(number, inner);
    let (table, answer) = Level { query: outer, ..level }.attempt()?;
    Some((table, answer.ok()?))
}

/// Answers the level from counts of whichever key it needs no more of than that.
fn by_counting(level: Level, number: i32, keys: usize) -> Option<(Oid, Answer)> {
    (0..keys).find_map(|key| {
        let mut outer = level.query.copy();
        let mut inner = outer.copy_behind(number, level.around)?;
        version::remove_grouping_entry(&mut inner);
        push_down_null_tests(&mut outer, number, &mut inner);
        let (id, counts) = count_by_others(&mut inner, key)?;
        count_the_counts(&mut outer, (number, id), counts, keys == 1)?;
        let around = [level.around, &[outer]].concat();
        let (table, answer) = Level { query: inner, around: &around, ..level }.attempt()?;
        let mut answer = answer.ok()?;
        outer.put_behind(number, answer.query);
        let entry = outer.entry(number);
        // SAFETY: the entry has a name for each column of its subquery, which are the first entries.
        unsafe {
            let names = answer
                .query
                .targets()
                .map(|_| pg_sys::makeString(text::to_server("count").as_ptr().cast_mut()));
            let known = items::<()>((*entry.eref).colnames).len();
            (*entry.eref).colnames =
                pg_sys::list_concat((*entry.eref).colnames, list_of(names.skip(known)));
        }
        answer.query = outer;
        Some((table, answer))
    })
}

/// Moves each `column IS NOT NULL` from the outer WHERE to that of `inner`, which is entry `number`.
fn push_down_null_tests(outer: &mut Query, number: i32, inner: &mut Query) {
    let (mut kept, mut moved) = (Vec::new(), inner.conditions());
    for condition in outer.conditions() {
        if let Shape::NullTest { argument, is_null: false } = condition.shape()
            && let Shape::Column(column) = argument.shape()
            && (column.varno, column.varlevelsup) == (number, 0)
            && let Some(output) = inner.output(column.varattno)
        {
            moved.push(build::null_test(output.copy(), false));
        } else {
            kept.push(condition);
        }
    }
    outer.set_conditions(kept);
    inner.set_conditions(moved);
}

/// Takes one key out of the grouping. Returns its column, and the first of two new ones: how many
/// values it has, without NULL and with it.
fn count_by_others(inner: &mut Query, key: usize) -> Option<(i16, i16)> {
    // SAFETY: the query is our copy, and each of its clauses refers to one of its target entries.
    unsafe {
        let mut clauses = keys_of(*inner);
        // count(DISTINCT) takes only what can be sorted.
        let clause = Some(clauses.remove(key)).filter(|&it| (*it).sortop != Oid::INVALID)?;
        let target = &mut *pg_sys::get_sortgroupclause_tle(clause, inner.targetList);
        let id = Expr::new(target.expr);
        (target.expr, target.ressortgroupref) =
            (build::null(id.type_oid(), id.collation()).raw(), 0);

        let distinct = build::aggregate(pg_sys::F_COUNT_ANY.into(), pg_sys::INT8OID, &[id], None);
        let call = &mut *distinct.raw::<pg_sys::Aggref>();
        ((*items::<pg_sys::TargetEntry>(call.args)[0]).ressortgroupref, call.aggdistinct) =
            ((*clause).tleSortGroupRef, list_of([clause]));
        let rows = |filter| build::aggregate(pg_sys::F_COUNT_.into(), pg_sys::INT8OID, &[], filter);
        let has_null = build::extreme(
            false,
            &[rows(Some(build::null_test(id.copy(), true))), build::bigint(1)],
        );

        let first = inner.targets().count() as i16 + 1;
        inner.targets().for_each(|target| target.resjunk = false);
        for (number, value) in
            (first..).zip([distinct, build::operator(distinct.copy(), c"+", has_null)])
        {
            let entry = pg_sys::makeTargetEntry(value.raw(), number, null_mut(), false);
            inner.targetList = pg_sys::lappend(inner.targetList, entry.cast());
        }
        (inner.groupClause, inner.distinctClause, inner.sortClause) =
            (list_of(clauses), null_mut(), null_mut());
        // Without keys there would be a group even for no rows.
        (inner.hasAggs, inner.havingQual) =
            (true, build::operator(rows(None), c">", build::bigint(0)).raw());
        Some((target.resno, first))
    }
}

/// `None` if the outer level needs more of the ids than their number.
fn count_the_counts(
    outer: &mut Query,
    (table, id): (i32, i16),
    counts: i16,
    is_only_key: bool,
) -> Option<()> {
    let is_id = |node: Expr, depth| matches!(node.shape(), Shape::Column(it) if (it.varno, it.varlevelsup) == (table, depth) && [id, 0].contains(&it.varattno));
    let mut is_possible = outer.hasAggs;
    tree::rewrite_in(outer, |node, depth| {
        let Shape::Aggregate(call) = node.shape() else { return None };
        let is_count =
            [pg_sys::F_COUNT_, pg_sys::F_COUNT_ANY].contains(&call.function.to_u32()) && depth == 0;
        let counted = |column| build::column(table, column, (pg_sys::INT8OID, -1, Oid::INVALID));
        let column = match call.arguments[..] {
            _ if call.levels_up != depth => return None,
            [] if is_count => counts + 1,
            [only]
                if call.function == pg_sys::F_SUM_INT4.into()
                    && depth == 0
                    && !call.is_distinct
                    && only.integer() == Some(1) =>
            {
                let (sum, rows) = (pg_sys::F_SUM_INT8.into(), [counted(counts + 1)]);
                let sum = build::aggregate(sum, pg_sys::NUMERICOID, &rows, call.filter);
                return Some(build::cast(sum, pg_sys::INT8OID));
            }
            [only]
                if is_count
                    && !call.is_distinct
                    && matches!(only.shape(), Shape::Constant(Some(_))) =>
            {
                counts + 1
            }
            [only]
                if is_count
                    && (is_only_key || !call.is_distinct)
                    && is_id(only, 0)
                    && only.column_number().is_some() =>
            {
                counts
            }
            _ => {
                is_possible &= ignores_repeats(&call);
                return None;
            }
        };
        Some(total(counted(column), call.filter))
    });
    (is_possible && !tree::any_in(outer, is_id)).then_some(())
}
