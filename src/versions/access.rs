//! What must hold before history is read: the right to it, and a snapshot that sees it whole.
//!
//! These checks run no SQL, so that they can be part of a parallel query.

use std::cell::RefCell;

use pgrx::pg_sys::Oid;

use super::log::{Log, Version};
use super::store::{self, Registration, Store};
use super::{commit, strays, unrecorded};
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::Sight;
use crate::pg::relation::{self, Privilege, Relation, TableLock};
use crate::pg::value::Value;
use crate::pg::{names, scan, transaction};

/// A table's history, which the current user may read in the statement's snapshot.
pub struct History {
    pub table: Relation,
    pub store: Store,
    pub oldest: Version,
    pub newest: Version,
}

thread_local! {
    /// Stores that this transaction has started, whose version 0 its one snapshot may be too old for.
    static UNPROVEN: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) };
}

pub fn note_start(number: i32) {
    if transaction::has_fixed_snapshot() {
        UNPROVEN.with_borrow_mut(|all| all.push(number));
    }
}

pub fn forget() {
    UNPROVEN.take();
}

/// Whether the snapshot has the very rows that a locked table or partition has now.
fn is_seen_whole(table: Oid) -> bool {
    let (table, mut is_current, mut unseen) = (Relation::locked(table), true, 0_i64);
    if table.is_ordinary_table() {
        scan::each_row_after(&table, Default::default(), |_| unseen += 1);
        scan::each_row(&table, |row| {
            (is_current, unseen) = (scan::is_latest(&table, row), unseen - 1);
            is_current
        });
    }
    is_current && unseen == 0
}

/// The table of a store, if the current user may read all of its rows and columns.
pub fn open_table(number: i32) -> Relation {
    let table = Relation::open(registration(number).table, TableLock::Read);
    let columns: Vec<_> = table.columns().iter().map(|column| column.index).collect();
    table.require(Privilege::Select, &columns);
    if table.has_row_security() {
        let message = format!("permission denied for the history of \"{}\"", table.name());
        Report::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
            .detail("Row-level security applies to this role, and policies do not cover history.")
            .raise();
    }
    table
}

fn registration(number: i32) -> Registration {
    Registration::find(number).unwrap_or_else(|| match Registration::exists(number) {
        true => too_old("Its history began after this snapshot was taken."),
        false => store::damaged(&format!("tally.version_stores has no row for store {number}.")),
    })
}

fn too_old(detail: &str) -> ! {
    let message = "could not serialize access to the table's history";
    Report::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message)
        .detail(detail)
        .hint("Try again in a new transaction.")
        .raise()
}

/// The store of a table that must keep versions.
pub fn require_store(table: &Relation) -> i32 {
    let root = relation::root_of(table.oid());
    let hint = match store::number_of(table) {
        Some(number) if root == table.oid() => return number,
        Some(_) => format!("It is a partition: name {}.", names::show_relation(root)),
        None => "CALL tally.keep_versions to start.".into(),
    };
    let message = format!("\"{}\" does not keep versions", table.name());
    Report::new(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(hint).raise()
}

pub fn require_recording(table: &Relation, number: i32, is_recording: bool) {
    if !is_recording || store::number_of(table) != Some(number) {
        store::damaged("A trigger that recorded it was dropped.");
    }
    strays::require_restored(number);
}

/// Locks the partitions of a table that is locked already, and lists it and them.
pub fn lock_tree(table: &Relation, lock: TableLock) -> Vec<Oid> {
    table.lock_tree(lock).unwrap_or_else(|| {
        let message = format!("a partition of \"{}\" is being detached", table.name());
        Report::new(SqlState::ERRCODE_OBJECT_IN_USE, message)
            .hint("Try again when that has ended, or end it with DETACH PARTITION ... FINALIZE.")
            .raise()
    })
}

impl History {
    pub fn of(table: Oid) -> Self {
        let history = Self::numbered(require_store(&Relation::open(table, TableLock::Read)));
        if history.table.oid() != table {
            store::damaged("Its triggers are copies of another table's.");
        }
        history
    }

    pub fn numbered(number: i32) -> Self {
        let table = open_table(number);
        // With these locks, nothing abrupt can commit after the check for it.
        let tree = lock_tree(&table, TableLock::Read);
        if UNPROVEN.with_borrow(|all| all.contains(&number)) {
            if !tree.into_iter().all(is_seen_whole) {
                too_old("The table changed between this snapshot and the start of its history.");
            }
            UNPROVEN.with_borrow_mut(|all| all.retain(|&it| it != number));
        }
        let Registration { is_recording, is_latest, .. } = registration(number);
        if !is_latest {
            too_old("TRUNCATE or DDL has changed the table since this snapshot was taken.");
        }
        require_recording(&table, number, is_recording);
        let store = Store::open(number);
        let log = Log::open(&store, Sight::Statement);
        let history = Self { table, store, oldest: log.oldest(), newest: log.newest() };
        // The entries of this transaction may show rows as versions that it cannot see left them.
        if commit::own_batch(number).is_some() {
            history.require_newest();
        }
        history
    }

    /// Fails a transaction whose one snapshot lacks some versions.
    pub fn require_newest(&self) {
        if transaction::has_fixed_snapshot()
            && Log::open(&self.store, Sight::Latest).newest().number != self.newest.number
        {
            too_old("This transaction writes to the table, which has changed since its snapshot.");
        }
    }

    /// `version`, if it can be read.
    pub fn require(&self, version: i64) -> i64 {
        unrecorded::refuse_reading(&self.table, self.store.number);
        if !(self.oldest.number..=self.newest.number).contains(&version) {
            self.refuse(&format!("version {version}"));
        }
        version
    }

    pub fn refuse(&self, point: &str) -> ! {
        let (oldest, newest) = (self.oldest, self.newest);
        let message = format!(
            "\"{}\" has no {point}: its versions are {} to {}",
            self.table.name(),
            oldest.number,
            newest.number
        );
        let hint = match oldest.number {
            0 => "tally.history lists them.",
            _ => "Older versions were past the retention. tally.history lists the rest.",
        };
        Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
            .detail(format!("The history starts at {}.", Value::from(oldest.time).show()))
            .hint(hint)
            .raise()
    }
}
