//! Runs plain `count(DISTINCT ...)` on the tagging kernel, as a plan node named Tally.
//!
//! `planner` offers the node for the queries that it can answer exactly, and leaves a `description`
//! in the plan. `executor` feeds `tally_core::tagging` from it. The node takes the place of the
//! whole aggregation: grouping sets, ordinary aggregates and HAVING included.

mod definition;
mod description;
mod executor;
mod formula;
mod planner;

use std::cell::Cell;

use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::nodes::Methods;
use crate::pg::settings::hash_memory as budget;

const NODE_NAME: &std::ffi::CStr = c"Tally";

static ACCELERATE: GucSetting<bool> = GucSetting::<bool>::new(true);

thread_local! {
    static IS_FORCED: Cell<bool> = const { Cell::new(false) };
}

pub fn init() {
    GucRegistry::define_bool_guc(
        c"tally.accelerate",
        c"Lets the planner run count(DISTINCT) on the Tally node.",
        c"",
        &ACCELERATE,
        GucContext::Userset,
        GucFlags::EXPLAIN,
    );
    planner::install();
}

/// Runs `plan` with the node used wherever it can be, whatever the setting and the costs say.
pub fn forced<T>(plan: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_FORCED.set(self.0);
        }
    }

    let _restore = Restore(IS_FORCED.replace(true));
    plan()
}
