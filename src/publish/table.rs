//! The table that a call names: whether the caller may publish to it, and the claim on it.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;

use super::patience::{self, Need};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::{citus, locks, transaction};

/// A plain table, a partition or a partitioned table that the current user may own.
pub struct Table {
    pub oid: Oid,
    pub name: String,
    pub columns: Vec<Column>,
    pub is_partitioned: bool,
}

impl Table {
    /// Locks the table against being altered, and takes the locks that `needs` asks for. It is asked
    /// again until it has them all, since what it saw may have changed before they were granted.
    /// While this waits it holds none of them, so claims cannot deadlock each other.
    pub fn claim(oid: Oid, needs: impl FnMut(&Self) -> Vec<Need>) -> Self {
        Self::claim_yielding(oid, || {}, needs)
    }

    /// Adds to a claim that held only the table itself. If that means waiting, DDL may get in first.
    pub fn extend_claim(self, needs: impl FnMut(&Self) -> Vec<Need>) -> Self {
        let step_aside = || locks::release_inherited(self.oid, TableLock::Read);
        let table = Self::claim_yielding(self.oid, step_aside, needs);
        if table.columns != self.columns {
            let message = format!("the columns of \"{}\" changed during the load", table.name);
            Report::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message)
                .hint("Nothing was changed. Try again.")
                .raise();
        }
        table
    }

    fn claim_yielding(
        oid: Oid,
        step_aside: impl FnOnce(),
        mut needs: impl FnMut(&Self) -> Vec<Need>,
    ) -> Self {
        transaction::require_writable(c"a change of tables or partitions");
        // Others must not even get to queue for a lock.
        relation::require_owner(oid);
        patience::patiently_yielding(step_aside, |locker| {
            locker.take([(oid, TableLock::Read)]);
            let (table, mut held) = (Self::open(oid), HashSet::new());
            loop {
                let mut wanted = needs(&table);
                wanted.retain(|&need| held.insert(need));
                if wanted.is_empty() {
                    return table;
                }
                locker.take(wanted);
            }
        })
    }

    fn open(oid: Oid) -> Self {
        let table = Relation::locked(oid);
        if !table.is_partitioned() {
            require_replaceable(&table);
        }
        relation::require_owner(oid);
        let (name, columns) = (table.name(), table.columns());
        Self { oid, name, columns, is_partitioned: table.is_partitioned() }
    }

    pub fn relation(&self) -> Relation {
        Relation::locked(self.oid)
    }

    /// Refuses a partition value for a table that has no partitions.
    pub fn refuse_value(&self) -> ! {
        let message = format!("table \"{}\" is not partitioned", self.name);
        Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message)
            .hint("To replace all of its rows, pass NULL for the value.")
            .raise()
    }
}

/// The locks that reserve a table for one publication, and keep VACUUM off its storage.
pub fn reserve(table: Oid) -> Vec<Need> {
    relation::require_owner(table);
    let both = std::iter::once(table).chain(relation::toast_of(table));
    both.map(|oid| (oid, TableLock::Maintain)).collect()
}

/// The locks under which a table's storage may change. Indexes can be locked without their table.
pub fn exclusively(table: Oid) -> Vec<Need> {
    let relation = Relation::locked(table);
    let all = std::iter::once(table).chain(relation::toast_of(table)).chain(relation.indexes());
    all.map(|oid| (oid, TableLock::Exclusive)).collect()
}

/// Raises an error if Citus keeps the rows of `table`.
pub fn require_local(table: Oid) {
    let alternative = "Replace rows with DELETE and INSERT in one transaction, and manage \
        partitions with Citus's create_time_partitions and drop_old_time_partitions.";
    citus::refuse_distributed(table, "swap rows or partitions of", alternative);
}

/// Raises an error unless `table` is an ordinary table that holds all of its rows itself.
pub fn require_replaceable(table: &Relation) {
    require_local(table.oid());
    let (problem, hint) = if table.is_partitioned() {
        ("is itself partitioned", "Name it as the parent, and replace its partitions.")
    } else if !table.is_ordinary_table() {
        ("is not an ordinary table", "Name a table, a partition or a partitioned table.")
    } else if table.is_system_table() {
        ("is a system catalog", "Name a table of your own.")
    } else if table.has_heirs() {
        ("has tables that inherit from it", "Name each of those, or use declarative partitioning.")
    } else {
        return table.require_storage();
    };
    let message = format!("\"{}\" {problem}", table.name());
    Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message).hint(hint).raise()
}
