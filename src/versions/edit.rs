//! The procedures that use or cut history: restore, compact and erase.

use pgrx::pg_sys::Oid;

use super::access::{self, History};
use super::store::{self, BATCH, Store, list, same_key};
use super::{commit, define, queries};
use crate::pg::blame::Blame;
use crate::pg::error::{Report, SqlState};
use crate::pg::parser::{Clause, Select};
use crate::pg::relation::{self, Privilege, Relation, TableLock};
use crate::pg::spi::{Access, Spi};
use crate::pg::spool::Spool;
use crate::pg::value::{Column, ColumnType};
use crate::pg::{names, role, settings, snapshot, sql, transaction};

fn tell(message: String) {
    Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).notify();
}

pub fn restore(table: Oid, version: i64) {
    transaction::require_writable(c"tally.restore");
    // Others must not even get to queue for the lock, which LOCK TABLE gives to those who may update.
    let history = snapshot::with_new(|| History::of(table));
    let columns: Vec<_> = history.table.columns().iter().map(|column| column.index).collect();
    history.table.require(Privilege::Update, &columns);
    access::lock_tree(&Relation::open(table, TableLock::BlockWriters), TableLock::BlockWriters);
    snapshot::with_new(|| {
        let history = History::of(table);
        history.require_newest();
        let row_type = ColumnType::plain(history.table.row_type());
        let named = [
            ("operation", ColumnType::plain(pgrx::pg_sys::TEXTOID)),
            ("old", row_type),
            ("new", row_type),
        ];
        let mut differences = Spool::with_columns(&named.map(|(name, of)| (name.to_owned(), of)));
        let mut counts = [0; 3];
        queries::each_difference(&history, history.require(version), None, |row| {
            let operation = queries::operation(row);
            counts[["delete", "update", "insert"]
                .iter()
                .position(|it| *it == operation)
                .expect("it is one")] += 1;
            differences.push_columns(row.present(0));
        });
        if counts != [0; 3] {
            undo(&history, &differences, counts);
        }
        let [inserted, updated, deleted] = counts;
        tell(format!(
            "restored \"{}\" to version {version}: {inserted} inserted, {updated} updated, {deleted} deleted",
            history.table.name()
        ));
    });
}

/// Reverses the differences as the caller, so that privileges, constraints and triggers all apply.
fn undo(history: &History, differences: &Spool, [to_insert, to_update, to_delete]: [i64; 3]) {
    let (table, key) = (&history.table, store::require_key(&history.table, "restore"));
    let (name, mut columns) = (table.qualified_name(), table.columns());
    columns.retain(|column| !column.is_generated);
    let fixed = sql::select(&format!(
        "SELECT attname FROM pg_attribute WHERE attrelid = {} AND attidentity = 'a'",
        table.oid().to_u32()
    ));
    let (fixed, free): (Vec<&Column>, Vec<_>) =
        columns.iter().partition(|column| fixed.iter().any(|it| it.text(0) == column.name));
    let is = |operation: &str| format!("d.operation OPERATOR(pg_catalog.=) '{operation}'");
    // UPDATE cannot set an identity that is always generated, so such a row is replaced instead.
    let is_in_place = format!(
        "pg_catalog.record_image_eq(ROW({}), ROW({}))",
        list("(d.old).", fixed.iter().copied()),
        list("(d.new).", fixed.iter().copied())
    );
    let is_replaced = format!("CASE WHEN {} THEN NOT {is_in_place} END", is("update"));
    let is_found = same_key("t.", "(d.new).", &key);
    let update = match free.is_empty() {
        true => "SELECT WHERE false".to_owned(),
        false => format!(
            "UPDATE {name} AS t SET ({}) = ROW({}) FROM tally_differences AS d
             WHERE (SELECT pg_catalog.count(*) FROM deleted) IS NOT NULL
               AND {is_found} AND {} AND {is_in_place} RETURNING 1",
            list("", free.iter().copied()),
            list("(d.old).", free.iter().copied()),
            is("update")
        ),
    };
    // In one statement, foreign keys are checked when all rows are back. Deleting first frees
    // unique values for the other two.
    let statement = format!(
        "WITH deleted AS (DELETE FROM {name} AS t USING tally_differences AS d
                          WHERE {is_found} AND ({} OR {is_replaced}) RETURNING 1),
              updated AS ({update}),
              inserted AS (INSERT INTO {name} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM tally_differences AS d
                           WHERE (SELECT pg_catalog.count(*) FROM deleted) IS NOT NULL
                             AND (SELECT pg_catalog.count(*) FROM updated) IS NOT NULL
                             AND ({} OR {is_replaced}) RETURNING 1)
         SELECT (SELECT pg_catalog.count(*) FROM inserted), (SELECT pg_catalog.count(*) FROM updated),
                (SELECT pg_catalog.count(*) FROM deleted)",
        is("insert"),
        list("", &columns),
        list("(d.old).", &columns),
        is("delete"),
    );
    let mut done = [0; 3];
    Spi::connect(|spi| {
        spi.register(c"tally_differences", differences);
        let statement = spi.prepare_serial(&statement);
        settings::with(&queries::BY_INDEX, || statement.plan(spi));
        spi.run(&statement, Access::Write, &[], |row| {
            row.present(0).for_each(|(at, count)| done[at] = count.integer());
        });
    });
    let replaced = to_update - done[1];
    if (done[0], done[2]) != (to_insert + replaced, to_delete + replaced) {
        let message = format!("could not restore all rows of \"{}\"", table.name());
        Report::new(SqlState::ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION, message)
            .detail("A trigger skipped some of them.")
            .raise();
    }
}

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
    Spi::connect(|spi| {
        spi.register(c"tally_keys", keys);
        let statement = spi.prepare_serial(statement);
        settings::with(&queries::BY_INDEX, || statement.plan(spi));
        spi.run(&statement, Access::Write, &[], |_| {})
    })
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
