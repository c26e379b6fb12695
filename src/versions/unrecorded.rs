//! Keeps history from being read between a row's change and its entry.
//!
//! The recording trigger fires at the end of a statement, so another trigger or a volatile function
//! can see changed rows that have no entries yet. The trigger's WHEN clause runs as each row changes,
//! and counts them here.

use std::cell::RefCell;

use pgrx::pg_sys::CommandId;

use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::transaction::Mark;
use crate::pg::{snapshot, trigger};

/// The rows that one statement has changed in one table, and that still lack entries.
struct Owed {
    store: i32,
    command: CommandId,
    mark: Mark,
    rows: u64,
}

thread_local! {
    /// Outer statements come first.
    static OWED: RefCell<Vec<Owed>> = const { RefCell::new(Vec::new()) };
}

/// Counts a row that the running statement has just changed.
pub fn add(store: i32) {
    let (command, mark) = (snapshot::command(), Mark::now());
    OWED.with_borrow_mut(|all| {
        let is_it = |it: &&mut Owed| (it.store, it.command, it.mark) == (store, command, mark);
        match all.iter_mut().rfind(is_it) {
            Some(owed) => owed.rows += 1,
            None => {
                drop_rolled_back(all);
                all.push(Owed { store, command, mark, rows: 1 });
            }
        }
    });
}

/// Counts a row as recorded. Inner statements end first, so it is the innermost one's.
pub fn remove(store: i32) {
    OWED.with_borrow_mut(|all| {
        drop_rolled_back(all);
        if let Some(at) = all.iter().rposition(|it| it.store == store) {
            all[at].rows -= 1;
            if all[at].rows == 0 {
                all.remove(at);
            }
        }
    });
}

fn drop_rolled_back(all: &mut Vec<Owed>) {
    while all.pop_if(|it| !it.mark.stands()).is_some() {}
}

pub fn forget() {
    OWED.take();
}

/// Raises an error if the statement's snapshot sees a change that has no entry yet.
pub fn refuse_reading(table: &Relation, store: i32) {
    let is_seen =
        |it: &Owed| it.store == store && it.command < snapshot::command() && it.mark.stands();
    // A row that moves between partitions may be counted once more than it is recorded.
    let are_triggers_due =
        || super::access::lock_tree(table, TableLock::Read).into_iter().any(trigger::is_any_due);
    if OWED.with_borrow(|all| all.iter().any(is_seen)) && are_triggers_due() {
        let message =
            format!("cannot read the history of \"{}\" while a statement changes it", table.name());
        Report::new(SqlState::ERRCODE_OBJECT_IN_USE, message)
            .detail("Its changes are recorded when it ends.")
            .hint("Declare the function that reads STABLE, or use a trigger AFTER each STATEMENT.")
            .raise();
    }
}
