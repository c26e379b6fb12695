//! Counts the rows of `SELECT DISTINCT dimensions, id` without listing the ids.
//!
//! The subquery is grouped by its other columns instead, and says how many ids each group has.

use pgrx::pg_sys::{self, Oid, RTEKind, SortGroupClause};

use super::aggregates::{ignores_repeats, total};
use super::level::{Answer, Level};
use super::query::Query;
use super::refusal::Routed;
use crate::pg::nodes::{items, list_of};
use crate::pg::tree::{self, Expr, Shape};
use crate::pg::{build, text, version};

/// As [`Level::attempt`], but `None` wherever this does not apply.
pub fn attempt(level: Level) -> Option<(Oid, Routed<Answer>)> {
    let &[number] = &level.query.tables()[..] else { return None };
    let (inner, _) = level.query.behind(number, level.around)?;
    let is_grouped = !inner.groupClause.is_null();
    let lists = [
        inner.groupingSets.cast(),
        inner.havingQual,
        inner.limitCount,
        inner.limitOffset,
        inner.setOperations,
    ];
    let is_plain = lists.iter().all(|it| it.is_null())
        && !(inner.hasAggs || inner.hasWindowFuncs || inner.hasTargetSRFs || inner.hasDistinctOn);
    if !is_plain
        || is_grouped != inner.distinctClause.is_null()
        || level.query.entry(number).security_barrier
        || level.query.tree().is_volatile()
    {
        return None;
    }
    let clauses = if is_grouped { inner.groupClause } else { inner.distinctClause };
    // SAFETY: the list is of such clauses.
    let keys = unsafe { items::<SortGroupClause>(clauses) }.len();
    (0..keys).find_map(|key| {
        let mut outer = level.query.copy();
        let mut inner = outer.copy_behind(number, level.around)?;
        let (id, counts) = count_by_others(&mut inner, key);
        count_the_counts(&mut outer, (number, id), counts, keys == 1)?;
        let around = [level.around, &[outer]].concat();
        let (table, answer) = Level { query: inner, around: &around, ..level }.attempt()?;
        let mut answer = answer.ok()?;
        let entry = outer.entry(number);
        (entry.rtekind, entry.ctelevelsup, entry.subquery) =
            (RTEKind::RTE_SUBQUERY, 0, answer.query.tree().raw());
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
        Some((table, Ok(answer)))
    })
}

/// Takes one key out of the grouping. Returns its column, and the first of two new ones: how many
/// values it has, without NULL and with it.
fn count_by_others(inner: &mut Query, key: usize) -> (i16, i16) {
    version::remove_grouping_entry(inner);
    // SAFETY: the query is our copy, and each of its clauses refers to one of its target entries.
    unsafe {
        let mut clauses = [inner.groupClause, inner.distinctClause]
            .iter()
            .flat_map(|&it| items::<SortGroupClause>(it))
            .copied()
            .collect::<Vec<_>>();
        let clause = clauses.remove(key);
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
            let entry = pg_sys::makeTargetEntry(value.raw(), number, std::ptr::null_mut(), false);
            inner.targetList = pg_sys::lappend(inner.targetList, entry.cast());
        }
        (inner.groupClause, inner.distinctClause, inner.sortClause) =
            (list_of(clauses), std::ptr::null_mut(), std::ptr::null_mut());
        // Without keys there would be a group even for no rows.
        (inner.hasAggs, inner.havingQual) =
            (true, build::operator(rows(None), c">", build::bigint(0)).raw());
        (target.resno, first)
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
        let column = match call.arguments[..] {
            _ if call.levels_up != depth => return None,
            [] if is_count => counts + 1,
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
        Some(total(build::column(table, column, (pg_sys::INT8OID, -1, Oid::INVALID)), call.filter))
    });
    (is_possible && !tree::any_in(outer, is_id)).then_some(())
}
