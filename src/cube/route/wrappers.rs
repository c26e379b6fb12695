//! Pulls subqueries, views and CTEs up into the level that aggregates over them.
//!
//! The planner does the same later, but a cube must be chosen before. Columns that nothing uses
//! fall away.

use pgrx::pg_sys::{self, NodeTag, Oid, RTEKind};

use super::joins::Position;
use super::query::{Query, is_same_name};
use super::refusal::{Refusal, Routed};
use crate::pg::nodes::make;
use crate::pg::tree::{self, Expr, Shape};
use crate::pg::version::{self, NullingJoins};
use crate::pg::{build, catalog, text};

/// A column that no row has NULL in. No statement can name it for a subquery, and there it stands
/// for that of the table inside.
const WITNESS: i16 = pg_sys::TableOidAttributeNumber as i16;

/// Pulls up each entry of `path` but the last, and returns the number that the last has then.
pub fn pull_up(query: &mut Query, path: &[i32], around: &[Query]) -> Routed<i32> {
    let mut number = path[0];
    for &next in &path[1..] {
        flatten_joins(query)?;
        number = pull_up_one(query, (number, next), around)?;
    }
    flatten_joins(query)?;
    Ok(number)
}

/// Has columns name the tables that they come from, and never a join.
fn flatten_joins(query: &mut Query) -> Routed<()> {
    for number in (1..=query.entry_count()).rev() {
        if query.entry(number).rtekind == RTEKind::RTE_JOIN
            && !query.entry(number).joinaliasvars.is_null()
        {
            let columns = std::mem::take(&mut query.entry(number).joinaliasvars);
            // SAFETY: the list has an expression for each of the join's columns.
            let columns = unsafe { Expr::all(columns) };
            substitute(query, number, |column| Ok(columns[column as usize - 1]))?;
        }
    }
    Ok(())
}

/// Pulls up entry `number`, and returns the number that its own entry `next` has then.
fn pull_up_one(query: &mut Query, (number, next): (i32, i32), around: &[Query]) -> Routed<i32> {
    let inner = query.copy_behind(number, around).expect("the path leads through it");
    check_wrapper(query.entry(number), inner)?;
    rename_ctes(inner, *query);

    let (offset, is_nullable) = (query.entry_count(), Position::of(*query, number).is_nullable);
    // SAFETY: the copy is ours. Its references are renumbered for the level that it joins.
    unsafe {
        pg_sys::OffsetVarNodes(inner.tree().raw(), offset, 0);
        pg_sys::IncrementVarSublevelsUp(inner.tree().raw(), -1, 1);
    }
    let witness = || {
        Refusal::when(
            Position::of(inner, offset + next).is_nullable,
            "An outer join uses a computed column of a subquery that has an outer join itself.",
        )?;
        Ok(build::column(offset + next, WITNESS, (pg_sys::OIDOID, -1, Oid::INVALID)))
    };
    let has_sets = !query.groupingSets.is_null();
    substitute(query, number, |column| {
        let Some(output) = inner.output(column) else { return witness() };
        Refusal::when(
            output.any(|node, depth| depth == 0 && node.tag() == NodeTag::T_WindowFunc),
            "A window function runs over single rows.",
        )?;
        let is_first_use = (1..column).all(|earlier| inner.output(earlier) != Some(output));
        let has_column = output.any(|node, depth| {
            matches!(node.shape(), Shape::Column(it) if it.varlevelsup == depth && it.varno > offset)
        });
        let goes_null = has_column && output.is_strict();
        let output =
            if is_nullable && !goes_null { null_without(witness()?, output) } else { output };
        Ok(if has_sets && !(output.tag() == NodeTag::T_Var && is_first_use) {
            keep_apart(output, (number, column))
        } else {
            output
        })
    })?;
    let replace = |node: Expr, depth| {
        node.get::<pg_sys::RangeTblRef>()
            .filter(|it| depth == 0 && it.rtindex == number)
            .map(|_| inner.join_tree())
    };
    query.jointree = query.join_tree().rewrite(replace).raw();

    // The entry stays, emptied. From 16, a view's privileges are checked through it.
    let empty = make::<pg_sys::Query>(|empty| {
        (empty.commandType, empty.jointree) =
            (pg_sys::CmdType::CMD_SELECT, make::<pg_sys::FromExpr>(|_| {}));
    });
    // SAFETY: all three are whole queries, and the inner one is not used again.
    unsafe {
        query.put_behind(number, Query::new(empty));
        version::append_range_table(query, &inner);
        query.cteList = pg_sys::list_concat(query.cteList, inner.cteList);
    }
    query.hasSubLinks |= inner.hasSubLinks;
    query.hasRecursive |= inner.hasRecursive;
    query.hasRowSecurity |= inner.hasRowSecurity;
    Ok(offset + next)
}

fn check_wrapper(entry: &pg_sys::RangeTblEntry, inner: Query) -> Routed<()> {
    Refusal::when(entry.security_barrier, "The table is behind a security barrier.")?;
    Refusal::when(entry.lateral, "The table is in a LATERAL subquery.")?;
    Refusal::when(!inner.setOperations.is_null(), "The table is in a UNION, INTERSECT or EXCEPT.")?;
    Refusal::when(inner.is_limited(), "The table is in a subquery with LIMIT or OFFSET.")?;
    Refusal::when(
        inner.hasTargetSRFs,
        "The table is in a subquery that selects a set-returning function.",
    )?;
    Refusal::when(
        !inner.rowMarks.is_null() || inner.commandType != pg_sys::CmdType::CMD_SELECT,
        "The query locks rows.",
    )?;
    Refusal::when(
        inner.tree().is_volatile(),
        "The query calls a volatile function, which must run for each row.",
    )
}

/// CTEs are found by name, and those of `inner` are about to join those of `outer`.
fn rename_ctes(inner: Query, outer: Query) {
    for cte in
        inner.ctes().filter(|cte| outer.ctes().any(|it| is_same_name(it.ctename, cte.ctename)))
    {
        let name = (1..)
            .map(|count| text::to_server(&format!("cte_{count}")).as_ptr().cast_mut())
            .find(|&name| {
                !outer.ctes().chain(inner.ctes()).any(|it| is_same_name(it.ctename, name))
            })
            .expect("one is free");
        inner.uses_of(cte, 0).into_iter().for_each(|entry| entry.ctename = name);
        cte.ctename = name;
    }
}

/// `value`, but NULL where an outer join has put NULL in place of `witness`.
fn null_without(witness: Expr, value: Expr) -> Expr {
    let null = build::null(value.type_oid(), value.collation());
    build::relabel(
        build::choose(build::null_test(witness, false), value, null),
        build::type_of(value),
    )
}

/// Puts what `column` gives in place of each column of entry `number`, at any depth.
fn substitute(query: &mut Query, number: i32, column: impl Fn(i16) -> Routed<Expr>) -> Routed<()> {
    let mut outcome = Ok(());
    tree::rewrite_in(query, |node, depth| {
        let Shape::Column(used) = node.shape() else { return None };
        if (used.varno, used.varlevelsup) != (number, depth) {
            return None;
        }
        let replacement = Refusal::when(used.varattno == 0, "The query uses whole rows.")
            .and_then(|()| column(used.varattno))
            .and_then(|it| {
                Refusal::when(
                    depth > 0 && it.contains(NodeTag::T_SubLink),
                    "A subquery uses the result of another one.",
                )?;
                Ok(moved(it, depth, NullingJoins::of(used)))
            });
        Some(replacement.unwrap_or_else(|refusal| {
            outcome = Err(refusal);
            node
        }))
    });
    outcome
}

/// A copy of `expression` for a place that lies `depth` subqueries deep, above some outer joins.
fn moved(expression: Expr, depth: u32, nulling: NullingJoins) -> Expr {
    let copy = expression.copy();
    // SAFETY: the copy is ours, and a column's tag gives its type.
    unsafe {
        copy.any(|node, inner_depth| {
            if matches!(node.shape(), Shape::Column(it) if it.varlevelsup == inner_depth) {
                nulling.add_to(&mut *node.raw());
            }
            false
        });
        pg_sys::IncrementVarSublevelsUp(copy.raw(), depth as i32, 0);
    }
    copy
}

/// Grouping sets find their keys by their expressions, so a subquery's column must not come to look
/// like another key, or be simplified into what surrounds it.
fn keep_apart(value: Expr, (number, column): (i32, i16)) -> Expr {
    with_identity(value, build::bigint(i64::from(number) << 16 | i64::from(column)))
}

/// PostgreSQL 18 loses track of a key that uses no column, so a subquery's constant is given `count`.
pub fn anchor_constant_keys(query: &mut Query, mut count: impl FnMut() -> Expr) {
    for key in version::grouping_keys(query) {
        // SAFETY: it is one of the query's expressions.
        let value = unsafe { Expr::new(*key) };
        if !value.contains(NodeTag::T_Var) && plain(value) != value {
            *key = with_identity(value, build::coalesce(&[count(), build::bigint(0)])).raw();
        }
    }
}

fn with_identity(value: Expr, identity: Expr) -> Expr {
    let function = catalog::our_function("kept_apart").expect("it is installed");
    let call =
        build::call_returning(function, value.type_oid(), value.collation(), &[value, identity]);
    build::relabel(call, build::type_of(value))
}

/// `expression` without what [`keep_apart`] put in, which only keys need.
pub fn plain(expression: Expr) -> Expr {
    expression.rewrite(|node, _| match node.unlabelled().shape() {
        Shape::Call(call)
            if !catalog::is_built_in(call.function)
                && Some(call.function) == catalog::our_function("kept_apart") =>
        {
            Some(build::relabel(plain(call.arguments[0]), build::type_of(node)))
        }
        _ => None,
    })
}
