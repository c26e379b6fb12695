//! Answers the planner's questions about a function that names a `SUPPORT` function.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid, RTEKind};

use crate::pg::call::Call;
use crate::pg::nodes::{downcast, items, list_of, make};
use crate::pg::tree::Expr;
use crate::pg::{build, names, text};

/// Has the planner call another function with the same arguments and result, if `choose` finds one
/// for the type of the first argument.
pub fn substitute(call: Call, choose: impl FnOnce(Oid) -> Option<Oid>) -> Datum {
    // SAFETY: a support function is given a node. The call in it has its arguments in order, and the
    // query that is being planned is the planner's own copy.
    let replacement = || unsafe {
        let node = call.arg::<Datum>(0).cast_mut_ptr::<pg_sys::Node>();
        let request = downcast::<pg_sys::SupportRequestSimplify>(node)?;
        let (original, mut arguments) = (*request.fcall, Expr::all((*request.fcall).args));
        let funcid = choose(arguments.first()?.type_oid())?;
        if let Some(root) = request.root.as_mut() {
            for argument in &mut arguments {
                *argument = hoist(root, *argument).unwrap_or(*argument);
            }
        }
        Some(make(|new| {
            *new = pg_sys::FuncExpr { funcid, args: Expr::list(arguments), ..original }
        }))
    };
    replacement().map_or(Datum::null(), Datum::from)
}

/// The planner inlines no function with a subquery among its arguments. This turns `FROM f(argument)`
/// into `FROM (SELECT argument) AS s (value), LATERAL f(value)`, and returns `value`.
///
/// # Safety
/// The planner must be simplifying `argument` under `root`.
unsafe fn hoist(root: &mut pg_sys::PlannerInfo, argument: Expr) -> Option<Expr> {
    // Simplifying copies an expression but not its subqueries, so they tell whose argument this is.
    let mut subquery = Expr::NONE;
    argument.any(|node, _| {
        subquery = node;
        node.tag() == NodeTag::T_Query
    });
    if subquery.tag() != NodeTag::T_Query || argument.is_volatile() {
        return None;
    }
    // SAFETY: the query is null or whole. Functions in FROM are simplified before joins are planned,
    // in loops that let the range table grow.
    unsafe {
        let query = root.parse.as_mut()?;
        let entries = items::<pg_sys::RangeTblEntry>(query.rtable);
        let is_caller = |&entry: &*mut pg_sys::RangeTblEntry| {
            (*entry).rtekind == RTEKind::RTE_FUNCTION
                && Expr::new((*entry).functions).any(|node, _| node.raw::<()>() == subquery.raw())
        };
        let at = entries.iter().position(is_caller)?;
        let (caller, number) = (&mut *entries[at], entries.len() as i32 + 1);
        let place = place_of(at as i32 + 1, (&raw mut query.jointree).cast())?;

        let value = argument.copy();
        pg_sys::IncrementVarSublevelsUp(value.raw(), 1, 0);
        let select = make::<pg_sys::Query>(|select| {
            (select.commandType, select.hasSubLinks) = (pg_sys::CmdType::CMD_SELECT, true);
            select.targetList = build::target_list(&[value]);
            select.jointree = pg_sys::makeFromExpr(null_mut(), null_mut());
        });
        let column = pg_sys::makeString(pg_sys::pstrdup(c"value".as_ptr()));
        let entry = make::<pg_sys::RangeTblEntry>(|entry| {
            (entry.rtekind, entry.subquery) = (RTEKind::RTE_SUBQUERY, select);
            (entry.lateral, entry.inFromCl) = (caller.lateral, true);
            entry.eref = pg_sys::makeAlias(c"argument".as_ptr(), list_of([column]));
        });
        query.rtable = pg_sys::lappend(query.rtable, entry.cast());
        (caller.lateral, root.hasLateralRTEs) = (true, true);
        let reference = make::<pg_sys::RangeTblRef>(|reference| reference.rtindex = number);
        *place = pg_sys::makeFromExpr(list_of([reference.cast(), *place]), null_mut()).cast();
        Some(build::column(number, 1, build::type_of(argument)))
    }
}

/// The pointer, at or below `place` in a join tree, to the mention of an entry of the range table.
///
/// # Safety
/// `place` must point to a pointer to a join tree.
unsafe fn place_of(entry: i32, place: *mut *mut pg_sys::Node) -> Option<*mut *mut pg_sys::Node> {
    // SAFETY: each tag gives its node's type, and a list has as many cells as its length.
    unsafe {
        pg_sys::check_stack_depth();
        match (**place).type_ {
            NodeTag::T_FromExpr => {
                let members = (*(*place).cast::<pg_sys::FromExpr>()).fromlist.as_ref()?;
                (0..members.length as usize)
                    .find_map(|at| place_of(entry, members.elements.add(at).cast()))
            }
            NodeTag::T_JoinExpr => {
                let join = (*place).cast::<pg_sys::JoinExpr>();
                place_of(entry, &raw mut (*join).larg)
                    .or_else(|| place_of(entry, &raw mut (*join).rarg))
            }
            _ => (downcast::<pg_sys::RangeTblRef>(*place)?.rtindex == entry).then_some(place),
        }
    }
}

/// Tells the planner what share of the rows pass a boolean function.
pub fn estimate(call: Call, share: f64) -> Datum {
    let request = call.arg::<Datum>(0);
    // SAFETY: a support function is given a node, whose tag gives its type.
    unsafe {
        if (*request.cast_mut_ptr::<pg_sys::Node>()).type_
            != pg_sys::NodeTag::T_SupportRequestSelectivity
        {
            return Datum::null();
        }
        (*request.cast_mut_ptr::<pg_sys::SupportRequestSelectivity>()).selectivity = share;
    }
    request
}

/// The function of this name and these arguments, if it returns a set of `result` and has this body.
pub fn set_function(
    schema: Oid,
    name: &str,
    arguments: &[Oid],
    result: Oid,
    body: &str,
) -> Option<Oid> {
    let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32;
    // SAFETY: the keys are those of the cache. Its row is of `pg_proc`, where the body is never null.
    unsafe {
        let types = pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as i32);
        let name = text::to_server(name).as_ptr();
        let row =
            pg_sys::SearchSysCache3(cache, name.into(), types.into(), schema.into()).as_mut()?;
        let source =
            pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_proc_prosrc as i16, &mut false);
        let source = names::read(pg_sys::text_to_cstring(source.cast_mut_ptr()));
        let function = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
        let is_same = function.proretset && function.prorettype == result && source == body;
        let found = is_same.then_some(function.oid);
        pg_sys::ReleaseSysCache(row);
        found
    }
}
