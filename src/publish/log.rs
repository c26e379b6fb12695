//! Records publications, and keeps the rows that they replaced until their time is up.
//!
//! An entry is never changed. It names its partition by the parent and the bound, and its kept rows
//! by a name that is never used again, so it stays true through renames, dumps and restores.

use pgrx::pg_sys::Oid;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use super::attach::NewPartition;
use super::layout::{self, BoundText};
use super::patience;
use super::shadow::Shadow;
use super::table::Table;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::sql::{self, Record};
use crate::pg::{names, partitions, role, twin};

pub const KEPT_SCHEMA: &str = "tally_kept";

static UNDO_SECONDS: GucSetting<i32> = GucSetting::<i32>::new(86_400);

pub fn define_setting() {
    GucRegistry::define_int_guc(
        c"tally.undo_retention",
        c"Sets how long the rows that a swap, an overwrite or retention replaces are kept.",
        c"tally.maintain() drops them after that. With 0 they are not kept.",
        &UNDO_SECONDS,
        0,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_S,
    );
}

#[derive(Clone, Copy)]
pub enum Action {
    Create,
    Swap,
    Overwrite,
    Undo,
    Retire,
}

/// The partition, or the whole table, that an entry is about.
#[derive(Clone)]
pub struct Subject {
    pub parent: Oid,
    /// Empty if `parent` is itself the table that holds the rows.
    pub bound: BoundText,
    name: String,
    columns: Vec<Option<String>>,
}

impl Subject {
    /// A partition counts as its parent's, also when it is named directly.
    pub fn of(table: Oid) -> Self {
        let relation = Relation::open(table, TableLock::Read);
        let (parent, bound) = match relation.parent().zip(partitions::bound_of(table)) {
            Some((parent, bound)) => (parent, layout::bound_text(&bound)),
            None => (table, Vec::new()),
        };
        Self { parent, bound, name: relation.name(), columns: column_names(parent) }
    }

    pub fn of_new(parent: &Table, partition: &NewPartition) -> Self {
        let (bound, name) = (partition.bound.clone(), Relation::locked(partition.oid).name());
        Self { parent: parent.oid, bound, name, columns: column_names(parent.oid) }
    }
}

pub fn column_names(table: Oid) -> Vec<Option<String>> {
    let columns = Relation::open(table, TableLock::Read).columns();
    columns.into_iter().map(|column| Some(column.name)).collect()
}

/// The values of one row of the log.
pub struct Entry(String);

impl Entry {
    pub fn creation(subject: &Subject, moved_rows: u64) -> Self {
        Self::new("DEFAULT", subject, Action::Create, moved_rows, "NULL, NULL, NULL, NULL")
    }

    /// Keeps or drops `replaced`, as the setting says.
    pub fn replacement(
        subject: &Subject,
        action: Action,
        rows: u64,
        replaced: &Shadow,
        is_by_rows: bool,
    ) -> Self {
        let (kept, seconds) = (Relation::locked(replaced.oid), UNDO_SECONDS.get());
        let keeping = if seconds == 0 || kept.is_temporary() {
            drop(kept);
            replaced.discard();
            "NULL, NULL, NULL".to_owned()
        } else {
            twin::drop_along_with(replaced.oid, subject.parent);
            let (name, has_pages) = (names::literal(&kept.name()), kept.blocks() > 0);
            drop(kept);
            replaced.inherit_row_security();
            format!("{name}, clock_timestamp() + make_interval(secs => {seconds}), {has_pages}")
        };
        let method = if is_by_rows { "delete and insert" } else { "exchange" };
        Self::new(
            &replaced.number.to_string(),
            subject,
            action,
            rows,
            &format!("'{method}', {keeping}"),
        )
    }

    fn new(number: &str, subject: &Subject, action: Action, rows: u64, rest: &str) -> Self {
        let action = match action {
            Action::Create => "create",
            Action::Swap => "swap",
            Action::Overwrite => "overwrite",
            Action::Undo => "undo",
            Action::Retire => "retire",
        };
        Self(format!(
            "({number}, {}::oid, {}, {}, {}, '{action}', {rows}, {}, {rest})",
            subject.parent.to_u32(),
            names::literal(&subject.name),
            names::array_literal(&subject.bound),
            names::array_literal(&subject.columns),
            names::literal(&role::name(role::current()))
        ))
    }
}

pub fn record(entries: &[Entry]) {
    let rows: Vec<_> = entries.iter().map(|entry| entry.0.as_str()).collect();
    if !rows.is_empty() {
        write(&format!(
            "INSERT INTO tally.publications (id, parent, partition, bound, columns, action, row_count,
                 published_by, method, kept_table, kept_until, kept_any)
             VALUES {}",
            rows.join(", ")
        ));
    }
}

pub fn next_number() -> i64 {
    write("SELECT nextval('tally.publications_id_seq')")[0].number(0)
}

/// Changes the extension's own tables, as their owner. The caller answers for the user's right to it.
pub fn write(statement: &str) -> Vec<Record> {
    sql::execute_as_extension(statement)
}

/// An entry for rows that were replaced.
pub struct Replacement {
    pub partition: String,
    pub bound: BoundText,
    pub columns: Vec<Option<String>>,
    /// Absent if the rows were not kept, or have been dropped.
    pub kept: Option<Oid>,
    pub kept_any: bool,
}

/// The newest replacement for each bound of `parent`, or for just `bound`. The newest comes first.
pub fn replacements(parent: Oid, bound: Option<&BoundText>) -> Vec<Replacement> {
    let rows = sql::select(&format!(
        "SELECT partition, bound, columns, kept_table, kept_any
         FROM (SELECT DISTINCT ON (bound) * FROM tally.publications
               WHERE parent = {}::oid AND action <> 'create' AND bound = {}
               ORDER BY bound, id DESC) AS newest
         ORDER BY id DESC",
        parent.to_u32(),
        bound.map_or("bound".into(), |bound| names::array_literal(bound))
    ));
    let read = |row: &Record| Replacement {
        partition: row.text(0).to_owned(),
        bound: row.texts(1).to_vec(),
        columns: row.texts(2).to_vec(),
        kept: row
            .optional(3)
            .and_then(|name| names::find_relation(names::schema(KEPT_SCHEMA), name)),
        kept_any: row.flag(4),
    };
    rows.iter().map(read).collect()
}

/// The bounds of `parent` that were created or loaded after `time`.
pub fn loaded_since(parent: Oid, time: &str) -> Vec<BoundText> {
    let rows = sql::select(&format!(
        "SELECT DISTINCT bound FROM tally.publications
         WHERE parent = {}::oid AND action <> 'retire' AND published_at > {}",
        parent.to_u32(),
        names::literal(time)
    ));
    rows.iter().map(|row| row.texts(0).to_vec()).collect()
}

/// Drops a table of kept rows whose time is up.
pub fn drop_kept_rows(table: Oid) {
    patience::patiently(|locker| {
        locker.take([(table, TableLock::Exclusive)]);
        // An undo, or another run of upkeep, may have come first.
        if relation::owner_of(table).is_some() {
            twin::discard(table);
        }
    });
}

/// Removes what the extension's tables say about tables that no longer exist, before another can
/// get the same OID.
pub fn forget_dropped_tables() {
    let is_dropped = "NOT EXISTS (SELECT FROM pg_class WHERE oid = parent)";
    let has_no_rows = format!("to_regclass('{KEPT_SCHEMA}.' || quote_ident(kept_table)) IS NULL");
    write(&format!(
        "DELETE FROM tally.managed_tables WHERE {is_dropped};
         DELETE FROM tally.recorded_properties WHERE {is_dropped};
         DELETE FROM tally.publications WHERE {is_dropped} AND {has_no_rows}"
    ));
}
