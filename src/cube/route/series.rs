//! Lists the values of a joined series of dates, for the scan to cut the time at.

use pgrx::pg_sys::{self, NodeTag, Oid, RTEKind};

use super::cells::{is_above_rows, over_first_entry};
use super::joins::Position;
use super::query::Query;
use crate::pg::nodes::{list_of, make};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, version};

/// `ARRAY(SELECT value::type FROM entry)`, for a value over one entry of `query`, other than `table`,
/// that gives the same rows each time it is read.
pub fn all_values(query: Query, value: Expr, of: Oid, table: i32) -> Option<Expr> {
    let mut number = None;
    let is_mixed = value.any(|node, _| match node.shape() {
        Shape::Column(column) => {
            column.varlevelsup > 0 || *number.get_or_insert(column.varno) != column.varno
        }
        _ => node.tag() == NodeTag::T_SubLink || is_above_rows(node),
    });
    let number = number.filter(|it| *it != table && !is_mixed && query.tables().contains(it))?;
    // The NULLs of an outer join must not turn into a value that the entry does not have.
    if !value.is_strict() && Position::of(query, number).is_nullable {
        return None;
    }
    let entry = query.entry(number);
    let is_plain = entry.securityQuals.is_null() && entry.tablesample.is_null() && !entry.lateral;
    // SAFETY: the entry is whole, and is copied for a level one deeper.
    unsafe {
        if !is_plain
            || entry.rtekind == RTEKind::RTE_SUBQUERY && may_vary(Expr::new(entry.subquery))
        {
            return None;
        }
        let copy = Expr::new(entry).copy().raw::<pg_sys::RangeTblEntry>();
        let series = make::<pg_sys::Query>(|series| {
            (series.commandType, series.rtable) = (pg_sys::CmdType::CMD_SELECT, list_of([copy]));
            series.targetList = build::target_list(&[build::cast(over_first_entry(value), of)]);
            series.jointree = pg_sys::makeFromExpr(
                list_of([make::<pg_sys::RangeTblRef>(|it| it.rtindex = 1)]),
                std::ptr::null_mut(),
            );
            series.hasSubLinks = true;
            version::require_no_privileges(series, copy);
        });
        pg_sys::IncrementVarSublevelsUp_rtable((*series).rtable, 1, 0);
        Some(Expr::new(make::<pg_sys::SubLink>(|link| {
            (link.subLinkType, link.subselect, link.location) =
                (pg_sys::SubLinkType::ARRAY_SUBLINK, series.cast(), -1);
        })))
    }
}

/// Whether a subquery in `tree` can give other rows when it runs again, by taking ties in another order.
pub fn may_vary(tree: Expr) -> bool {
    tree.any(|node, _| {
        node.get::<pg_sys::Query>().is_some_and(|it| {
            !(it.limitCount.is_null() && it.limitOffset.is_null())
                || it.hasDistinctOn
                || it.hasWindowFuncs
        })
    })
}
