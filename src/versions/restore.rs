//! Returns a table to an earlier version, by ordinary writes of the rows that differ.

use pgrx::pg_sys::Oid;

use super::access::{self, History};
use super::store::{self, any_of, list, same_key};
use super::{queries, tell};
use crate::pg::column::{Column, ColumnType};
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Privilege, Relation, TableLock};
use crate::pg::spi::Access;
use crate::pg::spool::Spool;
use crate::pg::{snapshot, sql, transaction};

pub fn restore(table: Oid, version: i64) {
    transaction::require_writable(c"tally.restore");
    // Others must not even get to queue for the lock, which LOCK TABLE gives to those who may update.
    let history = snapshot::with_new(|| History::of(table));
    let columns: Vec<_> = history.table.columns().iter().map(|column| column.index).collect();
    history.table.require(Privilege::Update, &columns);
    let lock = TableLock::BlockWriters;
    let tree = access::lock_tree(&Relation::open(table, lock), lock);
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
            undo_somehow(&tree, |updates| undo(&history, &differences, counts, updates));
        }
        let [inserted, updated, deleted] = counts;
        tell(format!(
            "restored \"{}\" to version {version}: {inserted} inserted, {updated} updated, {deleted} deleted",
            history.table.name()
        ));
    });
}

/// How a row that has other values now gets its old ones back.
#[derive(Clone, Copy, PartialEq)]
enum Updates {
    InPlace,
    /// By a delete and an insert.
    Replacing,
}

/// An UPDATE checks uniqueness row by row, so it fails where rows must trade or pass on values.
/// Those are replaced instead, unless deleting them could set off anything else.
fn undo_somehow(tree: &[Oid], undo: impl Fn(Updates)) {
    let Err(error) = transaction::catch(|| undo(Updates::InPlace)) else { return };
    if !error.is(SqlState::ERRCODE_UNIQUE_VIOLATION)
        && !error.is(SqlState::ERRCODE_EXCLUSION_VIOLATION)
    {
        error.raise();
    }
    const ON_DELETE: i16 = 8;
    let reactions = sql::select(&format!(
        "SELECT FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
         WHERE tgrelid = {} AND tgtype & {ON_DELETE} <> 0 AND tgenabled <> 'D'
           AND pronamespace <> 'tally'::regnamespace AND tgfoid <> '\"RI_FKey_noaction_del\"'::regproc",
        any_of(tree)
    ));
    if !reactions.is_empty() {
        let hint = "If rows must trade values, change one of them first or make the constraint DEFERRABLE. \
                    Replacing them would fire the table's ON DELETE actions or triggers.";
        error.with_hint(hint).raise();
    }
    undo(Updates::Replacing);
}

/// Reverses the differences as the caller, so that privileges, constraints and triggers all apply.
fn undo(history: &History, differences: &Spool, counts: [i64; 3], updates: Updates) {
    let [to_insert, to_update, to_delete] = counts;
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
        "({} AND pg_catalog.record_image_eq(ROW({}), ROW({})))",
        updates == Updates::InPlace,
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
    queries::run_by_index((c"tally_differences", differences), &statement, Access::Write, |row| {
        row.present(0).for_each(|(at, count)| done[at] = count.integer());
    });
    let replaced = to_update - done[1];
    if (done[0], done[2]) != (to_insert + replaced, to_delete + replaced) {
        let message = format!("could not restore all rows of \"{}\"", table.name());
        Report::new(SqlState::ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION, message)
            .detail("A trigger skipped some of them.")
            .raise();
    }
}
