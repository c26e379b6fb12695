//! Replaces rows by DELETE and INSERT, for tables where an exchange of storage would go unnoticed.

use pgrx::pg_sys::Oid;

use super::foreign_keys::ForeignKey;
use super::shadow::{Filling, Shadow};
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::Relation;
use crate::pg::spi::Spi;
use crate::pg::{names, role, scan, settings, snapshot, sql};
use crate::versions;

/// Why a table has to be changed row by row.
#[derive(Clone, Copy)]
pub enum Reason {
    Versioned,
    Replicated,
    Referenced,
    TemporalKey,
    OtherAccessMethod,
}

impl Reason {
    /// The first reason that applies to any of the claimed `tables`.
    pub fn find(tables: &[Oid]) -> Option<Self> {
        let has_other_method = |&oid: &Oid| {
            let table = Relation::locked(oid);
            table.is_ordinary_table() && !table.is_heap()
        };
        if tables.iter().any(|&table| versions::is_versioned(table)) {
            Some(Self::Versioned)
        } else if is_replicated(tables) {
            Some(Self::Replicated)
        } else if tables.iter().any(|&table| !ForeignKey::reaching(table).is_empty()) {
            Some(Self::Referenced)
        } else if tables.iter().flat_map(|&it| ForeignKey::leaving(it)).any(|key| key.is_temporal) {
            Some(Self::TemporalKey)
        } else {
            tables.iter().any(has_other_method).then_some(Self::OtherAccessMethod)
        }
    }

    pub fn announce(self, table: &str) {
        let detail = match self {
            Self::Versioned => "The table keeps versions.",
            Self::Replicated => "Logical replication would not see an exchange of storage.",
            Self::Referenced => "A foreign key refers to the table.",
            Self::TemporalKey => "The table has a foreign key with a PERIOD.",
            Self::OtherAccessMethod => "The table does not use the heap access method.",
        };
        let message = format!("replacing rows of \"{table}\" by DELETE and INSERT");
        Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).detail(detail).notify();
    }
}

/// Whether a publication covers any of `tables`, or a decoder that needs none reads this database.
/// A claim keeps neither from appearing.
pub fn is_replicated(tables: &[Oid]) -> bool {
    let decoders = "SELECT FROM pg_get_replication_slots()
                    WHERE plugin <> 'pgoutput'
                      AND datoid = (SELECT oid FROM pg_database WHERE datname = current_database())";
    tables.iter().any(|&table| Relation::locked(table).is_published())
        || settings::show(c"wal_level").as_deref() == Some("logical")
            && !sql::select(decoders).is_empty()
}

/// Gives the target of `new` its rows, and returns a copy of those that it had. The caller must
/// keep out writers, and those who would add a reference.
pub fn replace(new: &Shadow) -> Shadow {
    ForeignKey::reaching(new.target).iter().for_each(ForeignKey::refuse_cascade);
    let old = copy_rows(new.target);
    let target = Relation::locked(new.target).qualified_name();
    // In one statement, a foreign key is checked only when the rows that it refers to are back.
    let deleted = run_as_typed(&format!(
        "WITH deleted AS (DELETE FROM ONLY {target} RETURNING 1),
              total AS (SELECT pg_catalog.count(*) FROM deleted),
              inserted AS ({} WHERE (TABLE total) IS NOT NULL)
         SELECT FROM deleted",
        insert_sql(new)
    ));
    let count = format!("SELECT count(*) FROM ONLY {target}");
    let stored: u64 = role::seeing_all_rows(|| sql::select_one(&count)).number(0);
    require_whole(new.target, (deleted, stored) == (old.rows, new.rows));
    old
}

/// Deletes from `default` the rows that `moved` holds, for replication to see. No trigger fires,
/// since the rows stay in the partitioned table.
pub fn announce_departure(default: Oid, moved: &Shadow, key: &str) {
    let (table, shadow) = (Relation::locked(default).qualified_name(), moved.qualified_name());
    let deleted = without_triggers(&format!(
        "DELETE FROM ONLY {table}
         WHERE {key} IN (SELECT {key} FROM {shadow})
            OR {key} IS NULL AND EXISTS (SELECT FROM {shadow} WHERE {key} IS NULL)"
    ));
    require_whole(default, deleted == moved.rows);
}

/// Inserts the rows of `moved` into its target, for replication to see.
pub fn announce_arrival(moved: &Shadow) {
    without_triggers(&insert_sql(moved));
}

fn copy_rows(target: Oid) -> Shadow {
    // A subscriber of all tables would expect to have this one too, unless it is unlogged.
    let is_unlogged = !sql::select("SELECT FROM pg_publication WHERE puballtables").is_empty();
    let mut copy = Filling::copying(target, is_unlogged);
    snapshot::with_latest(|| scan::all_rows(&Relation::locked(target), |row| copy.push(row)));
    copy.finish()
}

fn insert_sql(rows: &Shadow) -> String {
    let target = Relation::locked(rows.target);
    let stored = target.columns().into_iter().filter(|column| !column.is_generated);
    let list = stored.map(|column| names::quote(&column.name)).collect::<Vec<_>>().join(", ");
    let (target, shadow) = (target.qualified_name(), rows.qualified_name());
    format!("INSERT INTO {target} ({list}) OVERRIDING SYSTEM VALUE SELECT {list} FROM {shadow}")
}

/// Runs DML under the caller's `search_path`, which the table's triggers may rely on.
fn run_as_typed(statement: &str) -> u64 {
    role::seeing_all_rows(|| Spi::connect(|spi| spi.execute(statement)))
}

fn without_triggers(statement: &str) -> u64 {
    let run = || names::with_system_path(|| run_as_typed(statement));
    settings::with(&[(c"session_replication_role", "replica")], run)
}

fn require_whole(table: Oid, is_whole: bool) {
    if is_whole {
        return;
    }
    let message = format!("could not replace all rows of \"{}\"", Relation::locked(table).name());
    let report = match crate::pg::transaction::has_fixed_snapshot() {
        true => Report::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message)
            .detail("It has rows that this transaction's snapshot does not see.")
            .hint("Try again, or use READ COMMITTED."),
        false => Report::new(SqlState::ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION, message)
            .detail("A trigger or a cascading foreign key skipped, added or removed rows."),
    };
    report.raise()
}
