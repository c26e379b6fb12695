//! Writes an entry for each row that changes.
//!
//! Triggers do not always fire in the order of the changes: one that runs before ours may change a
//! row again. So an entry's step comes from the command that made the row version which it is about.

use pgrx::pg_sys::{CommandId, Datum, Oid};
use tally_core::Vec;

use super::store::{self, Entry, Kind, Store};
use super::{commit, strays, unrecorded};
use crate::pg::call::Call;
use crate::pg::column::ColumnType;
use crate::pg::heap::{Origin, Writer};
use crate::pg::memory::Context;
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::trigger::{Event, Firing};
use crate::pg::{scan, snapshot, transaction};

/// A column of the table, and its place in an entry.
struct Copied {
    from: usize,
    to: usize,
    of: ColumnType,
    is_key: bool,
}

/// Records the changes of one table or partition. It holds only context memory.
pub struct Recorder {
    store: Store,
    columns: Vec<Copied, Context>,
}

pub fn on_trigger(call: Call) -> Datum {
    let firing = Firing::of(call);
    let create = |context| {
        let number = store::number_in(&firing.name()).unwrap_or_else(|| {
            store::damaged(&format!("No history belongs to trigger \"{}\".", firing.name()))
        });
        let recorder = strays::is_recorded(firing.table(), number)
            .then(|| Recorder::new(Store::open(number), firing.table(), context));
        if recorder.is_none() && !strays::is_being_restored(number) {
            strays::warn(firing.table());
        }
        (number, recorder)
    };
    // SAFETY: the state is always of this type, and recording fires no trigger.
    let (number, recorder) = unsafe { call.site_state(create) };
    if !matches!(firing.event(), Event::AboutToTruncate) {
        unrecorded::remove(*number);
    }
    let Some(recorder) = &*recorder else { return Datum::null() };
    let entries = || Writer::open(recorder.store.rows);
    let record =
        |entries: &Writer, kind, row| recorder.record(entries, kind, row, firing.command());
    match firing.event() {
        Event::Inserted(row) => record(&entries(), Kind::Insert, row),
        Event::Deleted(row) => record(&entries(), Kind::Delete, row),
        Event::AboutToTruncate => recorder.record_all(Kind::Delete, firing.table()),
        Event::Updated { old, new } => {
            let differs = |it: &Copied| !it.of.is_identical(old.get(it.from), new.get(it.from));
            if recorder.columns.iter().any(|column| column.is_key && differs(column)) {
                let entries = entries();
                record(&entries, Kind::Delete, old);
                record(&entries, Kind::Insert, new);
            // A nested update that changes nothing still gives the row a later origin than the
            // outer statement's, which would put the steps out of order.
            } else if recorder.columns.iter().any(differs) || firing.is_nested() {
                record(&entries(), Kind::Update, old);
            }
        }
    }
    Datum::null()
}

impl Recorder {
    pub fn new(store: Store, table: Oid, context: Context) -> Self {
        let (table, key, mut columns) =
            (Relation::locked(table), store.key(), Vec::new_in(context));
        if !table.is_heap() {
            store::damaged(&format!("\"{}\" does not use the heap access method.", table.name()));
        }
        columns.extend(store.pair_columns(&table).into_iter().map(|(own, copy)| Copied {
            from: own.index,
            to: copy.index,
            of: own.of,
            is_key: key.contains(&copy),
        }));
        Self { store, columns }
    }

    /// Records that all rows of a table, which is closed to writers, arrive or leave without DML.
    pub fn record_all(&self, kind: Kind, table: Oid) {
        let (entries, table) = (Writer::open(self.store.rows), Relation::locked(table));
        snapshot::with_latest(|| {
            let command = transaction::command();
            scan::all_rows(&table, |row| self.record(&entries, kind, row, command));
        });
        // A table without pages had no rows in any snapshot.
        if table.blocks() > 0 {
            commit::note_abrupt_change(&self.store);
        }
    }

    #[inline]
    fn record(&self, entries: &Writer, kind: Kind, row: Row, command: CommandId) {
        let (batch, least_step) = commit::batch_for(&self.store, kind);
        let step = match (kind, Origin::of(row)) {
            (Kind::Insert, _) => step_of(command) - 1,
            (_, Origin::OtherTransaction) => least_step,
            (_, Origin::Command(origin)) => step_of(origin).max(least_step),
            (_, Origin::Frozen) => (step_of(command) - 2).max(least_step),
        };
        let wanted = self.columns.iter().filter(|column| column.is_key || kind != Kind::Insert);
        let values = wanted.filter_map(|column| Some((column.to, row.get(column.from)?)));
        Entry { batch, step, kind }.write(entries, values);
    }
}

/// The step for ending a row version that `command` made. Inserting it is the step before.
pub fn step_of(command: CommandId) -> i64 {
    2 * i64::from(command) + 2
}
