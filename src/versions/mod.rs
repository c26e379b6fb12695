//! Versioned tables, and the upsert that feeds them.
//!
//! A versioned table stays as it is. Beside it, a [`store`] holds how each changed key looked before
//! each transaction, and which version each transaction became:
//! 1. Triggers [`record`] the earlier state of every row that changes.
//! 2. At [`commit`], a transaction's entries are cut to one a key, and get the next number.
//! 3. Version `n` of a key is its first entry after `n`, or else its row in the table. That is the
//!    [`filter`] behind the [`queries`], which first pass the checks of [`access`].
//!
//! Event triggers [`follow`] DDL, and have the store [`mirror`] the table's columns.

mod access;
mod changed;
mod commit;
mod define;
mod domains;
mod edit;
mod filter;
mod follow;
mod log;
mod mirror;
mod queries;
mod record;
mod restore;
mod store;
mod strays;
mod unrecorded;
mod upsert;

pub use define::forget_dropped_tables;
pub use edit::compact;

use pgrx::pg_sys::Oid;

use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::Relation;
use crate::pg::{settings, support, transaction};
use access::History;
use store::Store;

sql_functions! {
    "upsert" => |call: Call| {
        let (table, query) = (call.required(0, "target"), call.required(1, "query"));
        let (latest_by, deleted_when) = (call.nullable(2), call.nullable(3));
        upsert::Upsert { table, query, latest_by, deleted_when }.run();
    },
    "count_upserted" => |call: Call| upsert::count(call.arg(0), call.arg(1), call.arg(2)),
    "keep_versions" => |call: Call| {
        let retention = call.value(1).unwrap_or_else(|| Report::null_argument("retention").raise());
        let retention = settings::with(&[(c"IntervalStyle", "iso_8601")], || retention.show());
        define::keep(call.required(0, "target"), &retention);
    },
    "stop_versions" => |call: Call| define::stop(call.required(0, "target")),
    "history" => queries::history,
    "version_at" => queries::version_at,
    "as_of" => queries::as_of,
    "plan_as_of" => |call| support::substitute(call, queries::function_for),
    "changes" => queries::changes,
    "restore" => |call: Call| restore::restore(call.required(0, "target"), call.required(1, "version")),
    "compact" => |call: Call| edit::compact(call.required(0, "target")),
    "erase" => |call: Call| {
        edit::erase(call.required(0, "target"), &call.required::<String>(1, "condition"));
    },
    "record_change" => record::on_trigger,
    "count_change" => |call: Call| {
        unrecorded::add(call.arg(0));
        true
    },
    "admits_entries" => |call: Call| {
        // SAFETY: the state is always of this type. It makes a statement's first row stand for all.
        unsafe { call.site_state(|_| strays::admit_entries(call.arg(0))) };
        true
    },
    "follow_ddl" => |_| follow::after_commands(),
    "follow_drops" => |call: Call| follow::after_drops(&call.arg::<String>(0)),
    "may_read_history" => |call: Call| {
        access::open_table(call.arg(0));
        true
    },
    "readable_version" => |call: Call| {
        History::numbered(call.required(0, "store")).require(call.required(1, "version"))
    },
    "own_batch" => |call: Call| commit::own_batch(call.arg(0)).unwrap_or(0),
    "is_as_of" => filter::is_as_of,
    "plan_is_as_of" => |call| support::estimate(call, 0.99),
}

/// Has each commit number the versions that its transaction made.
pub fn init() {
    transaction::watch_endings::<commit::Numbering>();
}

fn tell(message: String) {
    Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).notify();
}

/// The store that records a locked table or partition.
fn store_of(table: Oid) -> Option<i32> {
    store::number_of(&Relation::locked(table)).filter(|&number| strays::is_recorded(table, number))
}

/// Whether changes of this locked table or partition are recorded.
pub fn is_versioned(table: Oid) -> bool {
    store_of(table).is_some()
}

/// To be called when rows of a locked table move in a way that shows them to older snapshots.
pub fn note_frozen_move(table: Oid) {
    if let Some(number) = store_of(table) {
        commit::note_abrupt_change(&Store::open(number));
    }
}
