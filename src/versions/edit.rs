//! The procedures that cut history: compact and erase.

use pgrx::pg_sys::Oid;

use super::access::{self, History};
use super::store::{self, BATCH, Store, list, same_key};
use super::{commit, define, queries, tell, unrecorded};
use crate::pg::blame::Blame;
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::parser::{Clause, Select};
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::spi::{Access, Spi};
use crate::pg::spool::Spool;
use crate::pg::{names, role, snapshot, sql, transaction};

/// Drops the versions before the one that was current when the retention began.
pub fn compact(table: Oid) {
    transaction::require_writable(c"tally.compact");
    relation::require_owner(table);
    let table = Relation::open(table, TableLock::Read);
    let store = Store::open(access::require_store(&table));
    let (rows, versions) = (store.name("rows"), store.name("versions"));
    // This keeps out another compaction and an erasure, but no reader or writer.
    Relation::open(store.log, TableLock::Maintain);
    let statement = format!(
        "WITH start AS (
             SELECT version FROM {versions}
             WHERE committed_at <= (SELECT clock_timestamp() - retention FROM tally.version_stores
                                    WHERE store = {} AND target = {}::oid AND format = {})
             ORDER BY committed_at DESC, version DESC LIMIT 1),
         entries AS (
             DELETE FROM {rows} AS e USING {versions} AS v
             WHERE e.{BATCH} = v.batch AND v.version <= (TABLE start))
         DELETE FROM {versions} WHERE version < (TABLE start)",
        store.number,
        table.oid().to_u32(),
        store::FORMAT
    );
    role::restricted(table.owner(), || sql::execute(&statement));
}

pub fn erase(table: Oid, condition: &str) {
    let (table, _) = define::claim(table, TableLock::BlockWriters);
    snapshot::with_new(|| {
        let history = History::of(table.oid());
        history.require_newest();
        unrecorded::refuse_reading(&table, history.store.number);
        let (store, key) = (&history.store, history.store.key());
        Relation::open(store.log, TableLock::Maintain);
        let keys = matching_keys(&history, &key, condition);
        let delete = |from: &str| {
            let is_same = same_key("t.", "k.", &key);
            let statement =
                format!("DELETE FROM {from} AS t USING tally_keys AS k WHERE {is_same}");
            run_with_keys(&keys, &statement)
        };
        let deleted = delete(&table.qualified_name());
        let remaining = format!(
            "SELECT FROM {} AS t JOIN tally_keys AS k ON {} LIMIT 1",
            table.qualified_name(),
            same_key("t.", "k.", &key)
        );
        if run_with_keys(&keys, &remaining) > 0 {
            let message = format!("could not erase all matching rows of \"{}\"", table.name());
            Report::new(SqlState::ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION, message)
                .detail("A trigger or a rule kept some of them.")
                .raise();
        }
        role::restricted(table.owner(), || delete(&store.name("rows")));
        commit::note_erased(store, deleted as i64);
        let (name, past) = (table.name(), keys.count() - deleted as i64);
        tell(format!(
            "erased keys from \"{name}\" and its history: {deleted} current, {past} past"
        ));
    });
}

fn run_with_keys(keys: &Spool, statement: &str) -> u64 {
    queries::run_by_index((c"tally_keys", keys), statement, Access::Write, |_| {})
}

/// The keys whose row meets `condition` now, or did in any kept version.
fn matching_keys(history: &History, key: &[Column], condition: &str) -> Spool {
    let (table, store) = (&history.table, &history.store);
    let (name, columns) = (table.qualified_name(), list("", &table.columns()));
    let base = format!(
        "SELECT DISTINCT {} FROM (SELECT {columns} FROM {name} UNION ALL SELECT {columns} FROM {}) AS {}",
        list("", key),
        store.name("earlier"),
        names::quote(&table.name())
    );
    let start = format!("{base} WHERE ");
    let (query, declared) =
        (format!("{start}{condition}"), store::require_key(table, "erase from"));
    let blame = Blame::new("tally.erase", "condition").pointing_into(&start, condition);
    blame.during(|| {
        let whole = Select::parse(&query).zip(Select::parse(&base));
        if !whole.is_some_and(|(whole, base)| whole.is_made_of(&base, Clause::Where, &whole)) {
            Report::new(SqlState::ERRCODE_SYNTAX_ERROR, "the condition must be one expression")
                .hint("Write what would follow WHERE.")
                .raise();
        }
    });
    let named: Vec<_> = declared.into_iter().map(|column| (column.name, column.of)).collect();
    let mut keys = Spool::with_columns(&named);
    Spi::connect(|spi| {
        let query = blame.during(|| spi.prepare(&query, &[]));
        spi.run(&query, Access::Write, &[], |row| keys.push_row(row))
    });
    keys
}
