//! The stored form of a table's history. Every later release must read it.
//!
//! `tally.version_stores` gives each versioned table a number `N` and a format. Format 1 is these
//! objects in `tally_history`, which belong to the table's owner:
//! - `versions_N`, the [log](super::log), where each version names its batch.
//! - `batches_N`, a sequence that gives each writing transaction a batch. Only one that awaits a dump's
//!   data is untouched.
//! - `rows_N`, the entries: a batch, a step, a [`Kind`], and then the table's columns in order, with
//!   domains taken off. A committed batch has one entry for each key that it changed.
//! - `earlier_N` and `as_of_N`, a view and a function that hold no data and can be made again.
//!
//! Both tables have a check, `own_entries`, that keeps other writers out. We write without the
//! executor, which skips it.
//!
//! Nothing stored is an OID, a column's number or a transaction id, so a dump carries it unchanged.

use pgrx::pg_sys::Oid;

use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::{Place, Writer};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::value::Value;
use crate::pg::{catalog, names, scan, snapshot, trigger};

pub const FORMAT: i64 = 1;
pub const SCHEMA: &str = "tally_history";
pub const TRIGGER_PREFIX: &str = "tally_versions_";

/// The entries' own columns, in order. The spaces keep them apart from a table's.
pub const BATCH: &str = "\"tally batch\"";
pub const STEP: &str = "\"tally step\"";
pub const KIND: &str = "\"tally kind\"";
pub const OWN_COLUMNS: usize = 3;

/// What a transaction did to a key. An insert's entry has only the key, the others the old row.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Insert = b'i' as isize,
    Update = b'u' as isize,
    Delete = b'd' as isize,
}

/// An entry's own columns.
#[derive(Clone, Copy)]
pub struct Entry {
    pub batch: i64,
    /// Until the commit a key may have several entries in a batch. The first has the least step.
    pub step: i64,
    pub kind: Kind,
}

impl Entry {
    #[inline]
    pub fn of(row: Row) -> Self {
        let cell = |index| row.get(index).expect("the column is not null");
        let kind = match cell(2).letter() {
            b'i' => Kind::Insert,
            b'u' => Kind::Update,
            _ => Kind::Delete,
        };
        Self { batch: cell(0).integer(), step: cell(1).integer(), kind }
    }

    /// What sorts the entries of one key and batch.
    pub fn order(row: Row) -> (i64, Place) {
        (Self::of(row).step, Place::of(row))
    }

    #[inline]
    pub fn write<'value>(self, to: &Writer, columns: impl Iterator<Item = (usize, Value<'value>)>) {
        let own = [self.batch.into(), self.step.into(), Value::of_letter(self.kind as u8)];
        to.insert(own.into_iter().enumerate().chain(columns));
    }
}

/// The objects that hold one table's history.
#[derive(Clone, Copy)]
pub struct Store {
    pub number: i32,
    pub rows: Oid,
    /// On the key and then the batch.
    pub rows_by_key: Oid,
    pub rows_by_batch: Oid,
    pub log: Oid,
    pub log_by_version: Oid,
    pub log_by_batch: Oid,
    pub log_by_time: Oid,
    pub batches: Oid,
}

impl Store {
    pub fn open(number: i32) -> Self {
        Self::find(number).unwrap_or_else(|name| damaged(&format!("{SCHEMA}.{name} is missing.")))
    }

    /// The error is the name of an object that is missing.
    pub fn find(number: i32) -> Result<Self, String> {
        let schema = names::schema(SCHEMA);
        let find = |stem: &str| {
            let name = format!("{stem}_{number}");
            names::find_relation(schema, &name).ok_or(name)
        };
        // While the tables are locked, REINDEX CONCURRENTLY drops no index that is found here.
        let lock = |table| Relation::open(table, TableLock::Read).oid();
        let (rows, log) = (lock(find("rows")?), lock(find("versions")?));
        Ok(Self {
            number,
            rows,
            rows_by_key: find("rows_by_key")?,
            rows_by_batch: find("rows_by_batch")?,
            log,
            log_by_version: find("versions_by_version")?,
            log_by_batch: find("versions_by_batch")?,
            log_by_time: find("versions_by_time")?,
            batches: find("batches")?,
        })
    }

    /// The SQL that names one of the objects.
    pub fn name(&self, stem: &str) -> String {
        format!("{SCHEMA}.{stem}_{}", self.number)
    }

    /// The entries' copies of the table's columns.
    pub fn columns(&self) -> Vec<Column> {
        Relation::open(self.rows, TableLock::Read).columns().split_off(OWN_COLUMNS)
    }

    /// Those of [`Self::columns`] that make up the key.
    pub fn key(&self) -> Vec<Column> {
        let (columns, index) = (self.columns(), Relation::open(self.rows_by_key, TableLock::Read));
        let column = |place| columns.iter().find(|column| column.index == place).cloned();
        index.plain_btree_columns().into_iter().flatten().filter_map(column).collect()
    }

    /// Each column of a table or partition, with the entries' copy of it.
    pub fn pair_columns(&self, table: &Relation) -> Vec<(Column, Column)> {
        let (own, mut copies) = (table.columns(), self.columns());
        let differ = || -> ! {
            damaged(&format!(
                "\"{}\" and {} have different columns.",
                table.name(),
                self.name("rows")
            ))
        };
        if own.len() != copies.len() {
            differ();
        }
        let pair = |column: Column| {
            let of = column.of.without_domain();
            let at = copies.iter().position(|copy| copy.name == column.name && copy.of == of);
            (column, copies.swap_remove(at.unwrap_or_else(|| differ())))
        };
        own.into_iter().map(pair).collect()
    }
}

pub fn damaged(detail: &str) -> ! {
    Report::new(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "the table's history is incomplete")
        .detail(detail)
        .hint("CALL tally.stop_versions on the table to drop its history, and tally.keep_versions to start anew.")
        .raise()
}

/// The trigger on each row, which partitions get from their parent.
pub fn row_trigger(number: i32) -> String {
    format!("{TRIGGER_PREFIX}{number}")
}

/// What follows WHEN in the row trigger, as the server shows it.
pub fn row_condition(number: i32) -> String {
    format!("tally.count_change({number})")
}

/// The trigger that each table with storage has for TRUNCATE.
pub fn truncate_trigger(number: i32) -> String {
    format!("{TRIGGER_PREFIX}{number}_truncate")
}

/// The store that a trigger of this name writes to.
pub fn number_in(trigger: &str) -> Option<i32> {
    trigger.strip_prefix(TRIGGER_PREFIX)?.trim_end_matches("_truncate").parse().ok()
}

/// The store that the triggers of a table or partition write to.
pub fn number_of(table: &Relation) -> Option<i32> {
    let is_for_rows = |name: &String| number_in(name).filter(|&it| *name == row_trigger(it));
    trigger::names_on(table).iter().find_map(is_for_rows)
}

/// A row of `tally.version_stores`. It is read without SQL, which could add serialization failures.
pub struct Registration {
    pub table: Oid,
    pub is_recording: bool,
    /// False if the row has been [renewed](Self::renew) since the snapshot.
    pub is_latest: bool,
}

impl Registration {
    fn registry() -> Oid {
        catalog::our_relation("version_stores")
    }

    fn is_for(row: Row, number: i32) -> bool {
        row.get(0).is_some_and(|it| it.integer() == i64::from(number))
    }

    /// As of the statement's snapshot.
    pub fn find(number: i32) -> Option<Self> {
        let (registry, mut found) = (Relation::open(Self::registry(), TableLock::Read), None);
        scan::each_row(&registry, |row| {
            if Self::is_for(row, number) {
                let cell = |index| row.get(index).expect("the column is not null");
                require_format(cell(2).integer());
                let table = Oid::from(cell(1).datum(pgrx::pg_sys::REGCLASSOID).value() as u32);
                let is_latest = scan::is_latest(&registry, row);
                found = Some(Self { table, is_recording: cell(3).boolean(), is_latest });
            }
            found.is_none()
        });
        found
    }

    /// Whether there is one as of the latest commit.
    pub fn exists(number: i32) -> bool {
        let (registry, mut exists) = (Relation::open(Self::registry(), TableLock::Read), false);
        scan::each_row_after(&registry, Default::default(), |row| {
            exists |= Self::is_for(row, number)
        });
        exists
    }

    /// Writes the row again, which tells older snapshots that they cannot read the history.
    /// The caller must hold the lock under which the table's versions are numbered.
    pub fn renew(number: i32) {
        let registry = Writer::open(Self::registry());
        snapshot::with_latest(|| {
            scan::each_row(registry.table(), |row| {
                let is_it = Self::is_for(row, number);
                if is_it {
                    registry.delete(row);
                    registry.insert(row.present(0));
                }
                !is_it
            });
        });
    }
}

fn require_format(format: i64) {
    if format != FORMAT {
        let message =
            format!("the table's history has format {format}, which this release cannot use");
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .hint("Upgrade pg_tally.")
            .raise();
    }
}

/// The columns' names for SQL, each after `prefix`, with commas between them.
pub fn list<'a>(prefix: &str, columns: impl IntoIterator<Item = &'a Column>) -> String {
    let name = |column: &Column| format!("{prefix}{}", names::quote(&column.name));
    columns.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// What follows `=` in the SQL that tells whether an OID is one of these.
pub fn any_of(oids: &[Oid]) -> String {
    let oids: Vec<_> = oids.iter().map(|oid| oid.to_u32().to_string()).collect();
    format!("ANY ('{{{}}}'::oid[])", oids.join(","))
}

/// The SQL that tells whether the key after one prefix equals that after another.
pub fn same_key(left: &str, right: &str, key: &[Column]) -> String {
    let equal = |column: &Column| {
        let (_, operator) = column.of.operators().expect("a key has an order");
        let side = |prefix| list(prefix, [column]);
        names::operator_clause(&side(left), operator, &side(right), column.of.oid)
    };
    key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
}

/// A table's primary key. `action` completes "cannot ... "name"" in the error if it has none.
pub fn require_key(table: &Relation, action: &str) -> Vec<Column> {
    let refuse = |detail: &str, hint: &str| -> ! {
        let message = format!("cannot {action} \"{}\"", table.name());
        let report = Report::new(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message);
        report.detail(detail).hint(hint).raise()
    };
    if !table.is_ordinary_table() && !table.is_partitioned() {
        refuse("It is not a table.", "Name a plain or a partitioned table.");
    }
    table.primary_key().unwrap_or_else(|| {
        refuse("It has no primary key.", "Add one that is neither DEFERRABLE nor WITHOUT OVERLAPS.")
    })
}
