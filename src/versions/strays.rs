//! Triggers and stores that a restore has brought without their history.
//!
//! A dump of one table has its triggers, and a dump of the schema has an empty store too. Neither has
//! the row in `tally.version_stores`, and the number may be another table's by now. Such a table
//! keeps no versions and takes writes like any other.
//!
//! The data of a dump can follow its schema. Sequences are set last, so until then the table's rows
//! are the dump's and not a change, and the store takes the dump's entries.

use std::cell::RefCell;

use pgrx::pg_sys::Oid;

use super::define;
use super::store::{self, Registration, SCHEMA, Store};
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::{names, role, scan, sequence, settings, snapshot};

thread_local! {
    static WARNED_ABOUT: RefCell<Vec<Oid>> = const { RefCell::new(Vec::new()) };
}

/// Whether triggers with this number record a table or partition. It is an error if that cannot be
/// told, since a history that missed a change would be wrong once its restore is completed.
pub fn is_recorded(table: Oid, number: i32) -> bool {
    if is_being_restored(number) {
        return false;
    }
    match snapshot::with_latest(|| Registration::find(number)) {
        Some(registration) if registration.table == relation::root_of(table) => {
            require_restored(number);
            true
        }
        Some(_) => false,
        None if has_versions(number) => {
            store::damaged(&format!("tally.version_stores has no row for store {number}."))
        }
        None => false,
    }
}

/// Whether a store came from a dump's schema, and the dump's data has not all followed.
fn awaits_data(number: i32) -> bool {
    let batches = names::find_relation(names::schema(SCHEMA), &format!("batches_{number}"));
    batches.is_some_and(sequence::is_untouched)
}

/// Whether this session is running the rest of that dump.
pub fn is_being_restored(number: i32) -> bool {
    settings::is_restoring() && awaits_data(number)
}

pub fn require_restored(number: i32) {
    if awaits_data(number) {
        store::damaged("Its sequence was restarted, or a restore has not yet set it.");
    }
}

/// Raises an error unless plain SQL may add entries. Those of another history would be taken for its own.
pub fn admit_entries(number: i32) {
    if !is_being_restored(number) && has_versions(number) {
        Report::new(
            SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot add rows to a history that is being kept",
        )
        .hint("To load data without its history, leave out the schemas tally and tally_history.")
        .raise();
    }
}

fn log_of(number: i32) -> Option<Oid> {
    names::find_relation(names::schema(SCHEMA), &format!("versions_{number}"))
}

fn has_versions(number: i32) -> bool {
    let mut has_any = false;
    if let Some(log) = log_of(number) {
        let log = Relation::open(log, TableLock::Read);
        scan::each_row_after(&log, Default::default(), |_| has_any = true);
    }
    has_any
}

/// Whether objects of a store have this number, registered or not.
pub fn is_taken(number: i32) -> bool {
    log_of(number).is_some()
}

/// Says once a session that a table's changes go unrecorded.
pub fn warn(table: Oid) {
    let table = relation::root_of(table);
    if !WARNED_ABOUT.with_borrow(|all| all.contains(&table)) {
        WARNED_ABOUT.with_borrow_mut(|all| all.push(table));
        let message = format!("{} no longer keeps versions", names::show_relation(table));
        Report::new(SqlState::ERRCODE_WARNING, message)
            .detail("It was restored or copied without its history.")
            .hint("CALL tally.keep_versions to start anew, or tally.stop_versions.")
            .notify();
    }
}

/// Drops the triggers of a locked table that is not registered, and the store that came with them.
pub fn drop_from(table: Oid, tree: &[Oid]) {
    let number = store::number_of(&Relation::locked(table));
    define::drop_triggers(tree);
    let is_own = |&number: &i32| {
        let owner = Store::find(number).ok().and_then(|store| relation::owner_of(store.rows));
        !Registration::exists(number) && owner.is_some_and(role::may_act_as)
    };
    number.filter(is_own).into_iter().for_each(define::drop_store);
}
