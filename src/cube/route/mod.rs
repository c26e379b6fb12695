//! Answers plain SQL from cubes, by rewriting it before it is planned.
//!
//! Each level of a statement that aggregates is tried by itself, on a copy:
//! 1. `wrappers` pulls up the subqueries, views and CTEs that lie between it and a table with a cube.
//! 2. `cells` turns each use of the table's columns into one of a cell's, with `times` for the time
//!    column, and `aggregates` each aggregate into its merge. A use that has no such form is a
//!    [`Refusal`].
//! 3. `cost` compares the result with reading the table.
//!
//! The table stays in the range table, so its privileges are checked as before. Joins, grouping and
//! all that follows are left to PostgreSQL.

mod aggregates;
mod cells;
mod conversions;
mod cost;
mod distinct;
mod hook;
mod joins;
mod level;
mod query;
mod refusal;
mod series;
mod times;
mod wrappers;

use std::cell::{Cell, RefCell};

use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};
use pgrx::pg_sys::{self, Oid};

use crate::pg::error::{Report, SqlState};
use crate::pg::spi::{Access, Spi};
use refusal::Refusal;

#[derive(Clone, Copy, PartialEq, PostgresGucEnum)]
enum Mode {
    #[name = c"off"]
    Off,
    #[name = c"on"]
    On,
    #[name = c"require"]
    Require,
    #[hidden = true]
    #[name = c"false"]
    False,
    #[hidden = true]
    #[name = c"true"]
    True,
}

static USE_CUBES: GucSetting<Mode> = GucSetting::<Mode>::new(Mode::On);

thread_local! {
    /// A cube and the place of a cuboid, which queries read whatever the setting and the costs say.
    static FORCED: Cell<Option<(Oid, usize)>> = const { Cell::new(None) };
    /// What was decided for each table, while `tally.explain` plans.
    static DECISIONS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub fn init() {
    extern "C-unwind" fn on_change(mode: i32, _: *mut std::ffi::c_void) {
        if mode != USE_CUBES.get() as i32 {
            // SAFETY: the function only marks cached plans as invalid.
            unsafe { pg_sys::ResetPlanCache() };
        }
    }
    // SAFETY: the hook raises no error.
    unsafe {
        GucRegistry::define_enum_guc_with_hooks(
            c"tally.use_cubes",
            c"Lets the planner answer queries from cubes.",
            c"With require, a query fails if it aggregates over a table that has a cube, and no cube can answer it.",
            &USE_CUBES,
            GucContext::Userset,
            GucFlags::EXPLAIN,
            None,
            Some(on_change),
            None,
        );
    }
    hook::install();
}

/// The setting, as far as a statement that is being planned is concerned.
fn mode() -> Mode {
    match USE_CUBES.get() {
        _ if FORCED.get().is_some() => Mode::On,
        Mode::Off | Mode::False if !is_explaining() => Mode::Off,
        Mode::Require => Mode::Require,
        _ => Mode::On,
    }
}

fn is_explaining() -> bool {
    DECISIONS.with_borrow(Option::is_some)
}

/// Reports what became of a level's table. Under `require`, a refusal is an error.
fn decide(table: Oid, outcome: Result<&dyn Fn() -> String, &Refusal>) {
    if is_explaining() {
        let decision =
            outcome.map_or_else(|refusal| refusal.describe(table), |describe| describe());
        DECISIONS.with_borrow_mut(|all| all.as_mut().map(|all| all.push(decision)));
    } else if let (Err(refusal), Mode::Require) = (outcome, mode()) {
        refusal.report(table).raise();
    }
}

struct Reset<F: Fn()>(F);

impl<F: Fn()> Drop for Reset<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `plan` with queries on `cube` reading its cuboid at this place, wherever they can.
pub fn through_cuboid<T>(cube: Oid, cuboid: usize, plan: impl FnOnce() -> T) -> T {
    FORCED.set(Some((cube, cuboid)));
    let _reset = Reset(|| FORCED.set(None));
    plan()
}

/// `tally.explain`: a line for each aggregation over a table that has a cube.
pub fn explain(query: &str) -> String {
    let mut decisions = Spi::connect(|spi| {
        if spi.prepare(query, &[]).query_columns().is_none() {
            Report::new(
                SqlState::ERRCODE_INVALID_PARAMETER_VALUE,
                "the query must be a single SELECT",
            )
            .raise();
        }
        DECISIONS.set(Some(Vec::new()));
        let _reset = Reset(|| DECISIONS.set(None));
        // EXPLAIN plans the query, and checks the right to run it.
        spi.run(
            &spi.prepare(&format!("EXPLAIN (COSTS false) {query}"), &[]),
            Access::Write,
            &[],
            |_| {},
        );
        DECISIONS.take().unwrap_or_default()
    });
    if decisions.is_empty() {
        decisions.push("The query aggregates over no table that has a cube.".into());
    } else if mode() == Mode::Off {
        decisions.push("But tally.use_cubes is off, so the table is read.".into());
    }
    decisions.join("\n")
}
