//! The planner hook, and the way through a statement's levels.

use std::ffi::c_char;
use std::sync::OnceLock;

use pgrx::pg_sys::{self, ParamListInfo, PlannedStmt};

use super::level::Level;
use super::query::Query;
use super::{Mode, decide, distinct, mode};
use crate::pg::boundary::{enter, protect};
use crate::pg::snapshot;

static PREVIOUS_HOOK: OnceLock<pg_sys::planner_hook_type> = OnceLock::new();

pub fn install() {
    // SAFETY: libraries are loaded on the server's one thread, and never unloaded.
    PREVIOUS_HOOK.get_or_init(|| unsafe { (&raw mut pg_sys::planner_hook).replace(Some(plan)) });
}

unsafe extern "C-unwind" fn plan(
    query: *mut pg_sys::Query,
    text: *const c_char,
    options: i32,
    parameters: ParamListInfo,
) -> *mut PlannedStmt {
    unsafe extern "C-unwind" {
        fn standard_planner(
            query: *mut pg_sys::Query,
            text: *const c_char,
            options: i32,
            parameters: ParamListInfo,
        ) -> *mut PlannedStmt;
    }
    // SAFETY: the planner may change its query. The closure owns nothing.
    enter(|| unsafe {
        let statement = Query::new(query);
        if (statement.is_aggregating() || statement.is_nested())
            && mode() != Mode::Off
            && snapshot::is_set()
            // Citus turns a query back into SQL, which a scan of cells cannot be.
            && !(crate::pg::citus::is_loaded() && crate::pg::citus::is_used_by(&*query))
        {
            route(Level { query: statement, around: &[], parameters });
        }
        let next = PREVIOUS_HOOK.get().copied().flatten().unwrap_or(standard_planner);
        protect(|| next(query, text, options, parameters))
    })
}

/// Routes a level and then those inside it. Tells whether any was changed.
fn route(level: Level) -> bool {
    // SAFETY: the function only reads the stack pointer.
    unsafe { pg_sys::check_stack_depth() };
    let (mut query, mut is_changed) = (level.query, false);
    if query.is_aggregating() {
        match level.attempt().or_else(|| distinct::attempt(level)) {
            Some((table, Ok(answer))) => {
                decide(table, Ok(&|| answer.describe()));
                (*query, is_changed) = (*answer.query, true);
            }
            Some((table, Err(refusal))) => decide(table, Err(&refusal)),
            None => {}
        }
    }
    if query.is_nested() {
        let around = [level.around, &[query]].concat();
        let route_inner = |inner| route(Level { query: inner, around: &around, ..level });
        for inner in query.subqueries() {
            is_changed |= route_inner(inner);
        }
        // A CTE comes after all that can use it, since those may have taken in a copy instead.
        for cte in query.ctes().collect::<Vec<_>>().into_iter().rev() {
            if is_changed {
                query.recount(cte);
            }
            is_changed |= Query::run_by(cte).is_some_and(route_inner);
        }
    }
    is_changed
}
