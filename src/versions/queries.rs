//! The functions that read history, and the SQL behind them.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

use super::access::History;
use super::log::{self, Log};
use super::store::{self, BATCH, KIND, STEP, Store, list, same_key};
use crate::pg::call::Call;
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::Sight;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::rows::Table;
use crate::pg::spi::{Access, Spi};
use crate::pg::spool::Spool;
use crate::pg::value::Value;
use crate::pg::{names, role, settings, support};

/// The column of the view `earlier_N` that says where an entry is stored.
pub const ENTRY: &str = "\"tally entry\"";

/// These make each key a look-up in an index, however stale the statistics are.
const BY_INDEX: [(&CStr, &str); 7] = [
    (c"enable_seqscan", "off"),
    (c"enable_bitmapscan", "off"),
    (c"enable_hashjoin", "off"),
    (c"enable_mergejoin", "off"),
    (c"enable_memoize", "off"),
    (c"enable_indexscan", "on"),
    (c"jit", "off"),
];

/// Runs a statement that visits the rows of a named spool in order, and counts the rows that it gave
/// or changed.
pub fn run_by_index(
    (name, rows): (&'static CStr, &Spool),
    statement: &str,
    access: Access,
    visit: impl FnMut(Row),
) -> u64 {
    Spi::connect(|spi| {
        spi.register(name, rows);
        let statement = spi.prepare_serial(statement);
        // Only the planning, so that the table's triggers run under the caller's settings.
        settings::with(&BY_INDEX, || statement.plan(spi));
        spi.run(&statement, access, &[], visit)
    })
}

pub fn history(call: Call) {
    let (history, mut result) = (History::of(call.required(0, "target")), Table::returned_by(call));
    Log::open(&history.store, Sight::Statement)
        .each_row(|row| result.push_columns(row.present(0).take(log::SHOWN_COLUMNS)));
}

pub fn version_at(call: Call) -> i64 {
    let history = History::of(call.required(0, "target"));
    let time = call.value(1).unwrap_or_else(|| Report::null_argument("at").raise());
    let found = Log::open(&history.store, Sight::Statement).at(time.time());
    found.unwrap_or_else(|| history.refuse(&format!("version at {}", time.show()))).number
}

/// The history of the table whose row type the first argument has.
fn history_by_type(call: Call) -> History {
    let row_type = call.argument_type(0);
    History::of(relation::with_row_type(row_type).unwrap_or_else(|| {
        let message = format!("{} is not the row type of a table", names::show_type(row_type, -1));
        Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message)
            .hint("Name the table as a type, as in NULL::users.")
            .raise()
    }))
}

/// A query for the table as of `version`, which is an expression. The filter stands outside the
/// union so that the planner can treat the table as it would alone. The version is checked once more
/// before the entries, in case no row gets as far as the filter.
pub fn as_of_sql(table: &Relation, store: &Store, version: &str) -> String {
    let (number, columns) = (store.number, list("", &table.columns()));
    let version = format!("(SELECT tally.readable_version({number}, {version}))");
    format!(
        "SELECT {columns} FROM (SELECT {columns}, NULL::pg_catalog.tid AS {ENTRY} FROM {} \
         UNION ALL SELECT {columns}, {ENTRY} FROM {} WHERE {version} IS NOT NULL) AS as_of \
         WHERE tally.is_as_of({number}, {version}, (SELECT tally.own_batch({number})), {ENTRY}, {})",
        table.qualified_name(),
        store.name("earlier"),
        list("", &store.key())
    )
}

/// The function `as_of_N` for a row type, which the planner can inline, if it is up to date.
pub fn function_for(row_type: Oid) -> Option<Oid> {
    let table = Relation::open(relation::with_row_type(row_type)?, TableLock::Read);
    let store = Store::open(store::number_of(&table).filter(|_| table.parent().is_none())?);
    store.pair_columns(&table);
    let (name, body) = (format!("as_of_{}", store.number), as_of_sql(&table, &store, "$2"));
    let (schema, any) = (names::schema(store::SCHEMA), pg_sys::ANYELEMENTOID);
    support::set_function(schema, &name, &[any, pg_sys::INT8OID], any, &body)
}

/// Runs only where [`function_for`] found nothing.
pub fn as_of(call: Call) {
    let history = history_by_type(call);
    let version = history.require(call.required(1, "version")).to_string();
    let (sql, columns) =
        (as_of_sql(&history.table, &history.store, &version), history.table.columns());
    let mut result = Table::returned_by(call);
    Spi::connect(|spi| {
        spi.run(&spi.prepare(&sql, &[]), Access::Read, &[], |row| {
            result.push_columns(row.present(0).map(|(at, value)| (columns[at].index, value)));
        })
    });
}

pub fn changes(call: Call) {
    let history = history_by_type(call);
    let since = history.require(call.required(1, "since"));
    let until = history.require(call.nullable(2).unwrap_or(history.newest.number));
    if until < since {
        let message = format!("until ({until}) is before since ({since})");
        Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message).raise();
    }
    let mut result = Table::returned_by(call);
    each_difference(&history, since, Some(until), |row| result.push_columns(row.present(0)));
}

/// Shows `visit` the operation, the old row and the new row of each key that differs, in the order
/// of the keys. Without `until`, the new rows are the table's, with this transaction's changes.
pub fn each_difference(history: &History, since: i64, until: Option<i64>, visit: impl FnMut(Row)) {
    let (table, store) = (&history.table, &history.store);
    let (name, columns, key) = (table.qualified_name(), table.columns(), store.key());
    let mut batches = format!(
        "SELECT version, batch FROM {} WHERE version > {since} AND version <= {}",
        store.name("versions"),
        until.unwrap_or(i64::MAX)
    );
    if let Some(own) = super::commit::own_batch(store.number).filter(|_| until.is_none()) {
        batches += &format!(" UNION ALL SELECT NULL, {own}");
    }
    let is_current = |&until: &i64| {
        until == history.newest.number && super::commit::own_batch(store.number).is_none()
    };
    let later = match until.filter(|until| !is_current(until)) {
        Some(until) => format!("({})", as_of_sql(table, store, &until.to_string())),
        None => name.clone(),
    };
    let sql = format!(
        "SELECT CASE WHEN NOT existed THEN 'insert' WHEN remains THEN 'update' ELSE 'delete' END, old, new
         FROM (SELECT e.{KIND} <> 'i' AS existed, n.remains,
                      CASE WHEN e.{KIND} <> 'i' THEN ROW({old})::{name} END AS old, n.new
               FROM (SELECT DISTINCT ON ({key}) e.*
                     FROM ({batches}) AS b,
                          LATERAL (SELECT * FROM {rows} WHERE {BATCH} = b.batch OFFSET 0) AS e
                     ORDER BY {key}, b.version, e.{STEP}) AS e
               LEFT JOIN LATERAL (SELECT true AS remains, ROW({new})::{name} AS new
                                  FROM {later} AS n WHERE {is_same} OFFSET 0) AS n ON true
               OFFSET 0) AS pairs
         WHERE CASE WHEN existed AND remains THEN NOT record_image_eq(old, new) ELSE existed OR remains END",
        old = list("e.", &columns),
        new = list("n.", &columns),
        rows = store.name("rows"),
        is_same = same_key("n.", "e.", &key),
        key = list("e.", &key),
    );
    // Only the owner may read the entries. `History` has checked the caller's right to them.
    let run = || Spi::connect(|spi| spi.run(&spi.prepare_serial(&sql), Access::Read, &[], visit));
    role::restricted(table.owner(), || role::seeing_all_rows(|| settings::with(&BY_INDEX, run)));
}

/// The text of a row's first column.
pub fn operation(row: Row) -> String {
    row.get(0).map(Value::show).expect("every difference has an operation")
}
