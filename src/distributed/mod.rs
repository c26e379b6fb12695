//! Makes the polymorphic aggregates work on tables that Citus distributes.
//!
//! Citus splits an aggregate between its workers and the coordinator, but tells neither half the
//! argument's type, and sends no settings along. So before Citus plans a query, this hook swaps
//! each such aggregate for one of the [`companions`]. They give the same result anywhere.
//!
//! A second hook, in [`hand_over`], keeps Citus from taking a table that we watch.

mod companions;
mod hand_over;

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use pgrx::pg_sys::{self, Aggref, Node, PlannedStmt, Query, TargetEntry, WindowFunc};

use crate::pg::boundary::{enter, protect};
use crate::pg::nodes::{self, downcast, items, list_of};
use crate::pg::{citus, names, tree};
use companions::{Invocation, Use};

type Planner = unsafe extern "C-unwind" fn(
    *mut Query,
    *const c_char,
    c_int,
    pg_sys::ParamListInfo,
) -> *mut PlannedStmt;

static NEXT_PLANNER: OnceLock<Planner> = OnceLock::new();

/// Citus insists on being the first library, so a server that lacks it now never needs the hooks.
pub fn init() {
    if !citus::is_loaded() {
        return;
    }
    hand_over::init();
    // SAFETY: libraries are loaded on the server's one thread, and never unloaded.
    unsafe {
        if let Some(next) = pg_sys::planner_hook {
            NEXT_PLANNER.get_or_init(|| next);
            pg_sys::planner_hook = Some(plan);
        }
    }
}

unsafe extern "C-unwind" fn plan(
    query: *mut Query,
    text: *const c_char,
    options: c_int,
    parameters: pg_sys::ParamListInfo,
) -> *mut PlannedStmt {
    // SAFETY: the server passes a live query, which a planner may change.
    enter(|| unsafe {
        let (mut calls, mut windowed) = (Vec::new(), Vec::new());
        let mut note = |node: *mut Node| {
            if downcast::<Aggref>(node).is_some() || downcast::<WindowFunc>(node).is_some() {
                calls.push(node);
            } else if downcast::<Query>(node).is_some_and(|it| it.hasAggs && it.hasWindowFuncs) {
                windowed.push(node);
            }
            false
        };
        note(query.cast());
        tree::any_in(&*query, |node, _| note(node.raw()));
        if !calls.is_empty() && citus::is_used_by(&*query) {
            calls.into_iter().for_each(|call| match downcast::<Aggref>(call) {
                Some(_) => substitute_aggregate(&mut *call.cast()),
                None => substitute_window(&mut *call.cast()),
            });
            windowed.into_iter().for_each(|level| reveal_unsplit_aggregate(&mut *level.cast()));
        }
        let next = *NEXT_PLANNER.get().expect("the hook is installed after this is set");
        protect(|| next(query, text, options, parameters))
    })
}

unsafe fn substitute_aggregate(call: &mut Aggref) {
    // SAFETY: an aggregate's arguments are target entries, and new nodes are the planner's to keep.
    unsafe {
        let given = items::<TargetEntry>(call.args).iter().filter(|&&entry| !(*entry).resjunk);
        let arguments = given.map(|&entry| (*entry).expr.cast()).collect();
        let original = Invocation { function: call.aggfnoid, arguments };
        let Some(Invocation { function, arguments }) =
            companions::of(original, call.inputcollid, Use::Grouped)
        else {
            return;
        };
        let entry = |(&argument, place): (&*mut Node, i16)| {
            pg_sys::makeTargetEntry(argument.cast(), place, std::ptr::null_mut(), false)
        };
        call.aggfnoid = function;
        call.args = list_of(arguments.iter().zip(1..).map(entry));
        call.aggargtypes = arguments.iter().fold(std::ptr::null_mut(), |types, &argument| {
            pg_sys::lappend_oid(types, pg_sys::exprType(argument))
        });
        // Neither changes a distinct count, and either would make Citus fetch the rows.
        (call.aggdistinct, call.aggorder) = (std::ptr::null_mut(), std::ptr::null_mut());
    }
}

unsafe fn substitute_window(call: &mut WindowFunc) {
    // SAFETY: a window function's arguments are expressions.
    unsafe {
        let original = Invocation { function: call.winfnoid, arguments: items(call.args).to_vec() };
        if let Some(companion) = companions::of(original, call.inputcollid, Use::Windowed) {
            (call.winfnoid, call.args) = (companion.function, list_of(companion.arguments));
        }
    }
}

/// Citus overlooks an aggregate that it cannot split if it lies inside a window function, as in
/// `sum(uniq(x)) OVER ()`, and then crashes. A hidden copy among the columns makes it fetch the rows.
unsafe fn reveal_unsplit_aggregate(query: &mut Query) {
    let is_unsplit = |call: &Aggref| {
        names::own_function_name(call.aggfnoid).is_some_and(|name| {
            name == companions::OF_ROWS
                || !(call.aggorder.is_null() && call.aggdistinct.is_null())
                || !citus::splits_internal_states()
        })
    };
    let mut found = None;
    // SAFETY: the target list is live, and ours to extend. Hidden columns come last.
    unsafe {
        nodes::walk(query.targetList.cast(), &mut |node| {
            if downcast::<Aggref>(node).is_some_and(|it| it.agglevelsup == 0 && is_unsplit(it)) {
                found = Some(node);
            }
            found.is_none()
        });
        if let Some(call) = found {
            let (copy, place) =
                (pg_sys::copyObjectImpl(call.cast()), items::<Node>(query.targetList).len() + 1);
            let column =
                pg_sys::makeTargetEntry(copy.cast(), place as i16, std::ptr::null_mut(), true);
            query.targetList = pg_sys::lappend(query.targetList, column.cast());
        }
    }
}
