//! Turns a transaction's entries into a version, just before it commits.
//!
//! The number is drawn under a lock that the server releases only once the commit is visible, so
//! every snapshot sees an unbroken run of versions. Nothing here takes a predicate lock or reads
//! through the transaction's snapshot, so it adds no serialization failure.

use std::cell::{Cell, RefCell};

use pgrx::pg_sys::Oid;

use super::log::{Counts, Log, Version};
use super::store::{self, Entry, Kind, Registration, Store};
use super::{access, record, unrecorded};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::{Bound, Search, Sight, Writer};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::transaction::{self, Ending, Lock, Mark};
use crate::pg::value::{Time, Value};
use crate::pg::{relation, role, sequence, snapshot};

/// What this transaction has done to one table. Savepoints do not roll it back: the entries, and
/// each [`Mark`], show what still stands.
struct Pending {
    store: Store,
    batch: i64,
    role: Oid,
    has_inserts: bool,
    /// Rows may have arrived without a new origin, so later entries must have at least this step.
    least_step: i64,
    abrupt_changes: Vec<Mark>,
    erased_rows: Vec<(Mark, i64)>,
}

thread_local! {
    static PENDING: RefCell<Vec<Pending>> = const { RefCell::new(Vec::new()) };
    static IS_NUMBERED: Cell<bool> = const { Cell::new(false) };
}

#[inline]
fn with_pending<T>(store: &Store, work: impl FnOnce(&mut Pending) -> T) -> T {
    PENDING.with_borrow_mut(|all| {
        let at = all.iter().position(|it| it.store.rows == store.rows).unwrap_or_else(|| {
            if IS_NUMBERED.get() {
                let message = "cannot change a versioned table this late in a commit";
                Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise();
            }
            all.push(Pending {
                store: *store,
                batch: draw_batch(store),
                role: role::current(),
                has_inserts: false,
                least_step: 0,
                abrupt_changes: Vec::new(),
                erased_rows: Vec::new(),
            });
            all.len() - 1
        });
        work(&mut all[at])
    })
}

/// The data of another history's dump may have set the sequence back.
#[cold]
fn draw_batch(store: &Store) -> i64 {
    let highest = Log::open(store, Sight::Latest).highest_batch();
    loop {
        crate::pg::boundary::check_cancel();
        let batch = sequence::draw(store.batches);
        if batch > highest {
            return batch;
        }
    }
}

/// The batch for a new entry, and the least step that it may have.
#[inline]
pub fn batch_for(store: &Store, kind: Kind) -> (i64, i64) {
    with_pending(store, |pending| {
        pending.has_inserts |= kind == Kind::Insert;
        (pending.batch, pending.least_step)
    })
}

pub fn own_batch(number: i32) -> Option<i64> {
    PENDING.with_borrow(|all| all.iter().rfind(|it| it.store.number == number).map(|it| it.batch))
}

/// Notes a change that snapshots do not hide, such as TRUNCATE. Older ones must not read the history.
pub fn note_abrupt_change(store: &Store) {
    with_pending(store, |pending| {
        pending.least_step = record::step_of(transaction::command());
        pending.abrupt_changes.push(Mark::now());
    });
}

/// Counts rows as deleted although they have no entries.
pub fn note_erased(store: &Store, rows: i64) {
    with_pending(store, |pending| pending.erased_rows.push((Mark::now(), rows)));
}

pub struct Numbering;

impl Ending for Numbering {
    fn before_commit() {
        with_changes(|changes| {
            // Every other lock is taken first, so whoever holds one of these waits only for another.
            let logs: Vec<_> =
                changes.iter().map(|it| Writer::open(it.pending.store.log)).collect();
            for (change, log) in changes.iter().zip(&logs) {
                Lock::NumberingVersion(change.table).acquire();
                change.number(log);
            }
        });
    }

    fn before_prepare() {
        with_changes(|changes| {
            let name = crate::pg::names::show_relation(changes[0].table);
            let message =
                format!("cannot PREPARE a transaction that has changed versioned table {name}");
            Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
                .detail("A version gets its number as it commits.")
                .hint("Use a plain COMMIT.")
                .raise()
        });
    }

    fn forget() {
        PENDING.take();
        IS_NUMBERED.set(false);
        unrecorded::forget();
        access::forget();
    }
}

/// Settles what is pending. If any of it stands, shows it to `work` in the order of the tables' OIDs.
fn with_changes(work: impl FnOnce(&[Change])) {
    // Another extension's work at commit may come after ours.
    IS_NUMBERED.set(true);
    let pending = PENDING.take();
    if pending.is_empty() {
        return;
    }
    snapshot::with_latest(|| {
        let mut changes: Vec<_> = pending.into_iter().filter_map(Change::of).collect();
        changes.sort_by_key(|change| change.table.to_u32());
        if !changes.is_empty() {
            work(&changes);
        }
    });
}

/// What stands of a transaction's work on one table.
struct Change {
    pending: Pending,
    table: Oid,
    counts: Counts,
    is_abrupt: bool,
}

impl Change {
    fn of(mut pending: Pending) -> Option<Self> {
        // The history may have been dropped since, or its creation rolled back.
        relation::owner_of(pending.store.rows)?;
        let table = Registration::find(pending.store.number)?.table;
        // DDL may have rebuilt its indexes.
        pending.store = Store::open(pending.store.number);
        let mut counts = settle(&pending);
        let erased = pending.erased_rows.iter().filter(|(mark, _)| mark.stands());
        counts[2] += erased.map(|(_, rows)| rows).sum::<i64>();
        let is_abrupt = pending.abrupt_changes.iter().any(|mark| mark.stands());
        (is_abrupt || counts != [0; 3]).then_some(Self { pending, table, counts, is_abrupt })
    }

    fn number(&self, log: &Writer) {
        let Pending { store, batch, role, .. } = self.pending;
        if self.counts != [0; 3] {
            let last = Log::open(&store, Sight::Latest).newest();
            // The clock may be set back.
            let (number, time) = (last.number + 1, Time::now().max(last.time));
            Version { number, time, counts: self.counts, batch }.write(log, &role::name(role));
        }
        if self.is_abrupt {
            Registration::renew(store.number);
        }
    }
}

/// Leaves the batch with one entry for each key, and counts them.
fn settle(pending: &Pending) -> Counts {
    let (store, batch) = (&pending.store, Value::from(pending.batch));
    let entries = Writer::open(store.rows);
    let in_batch = Search::new(entries.table(), store.rows_by_batch, Sight::Latest);
    let count = |each: &mut dyn FnMut(Row, Entry)| {
        let mut counts = [0; 3];
        in_batch.each(Bound::Equal, &[batch], |row| {
            let entry = Entry::of(row);
            counts[match entry.kind {
                Kind::Insert => 0,
                Kind::Update => 1,
                Kind::Delete => 2,
            }] += 1;
            each(row, entry);
            true
        });
        counts
    };
    let (mut key, mut has_merged) = (None, false);
    let counts = Scratch::with(|scratch| {
        count(&mut |row, entry| {
            // A key changes twice only if a row made here is ended, or a deleted one comes back.
            if entry.kind != Kind::Insert && entry.step > 0
                || entry.kind == Kind::Delete && pending.has_inserts
            {
                let key = key.get_or_insert_with(|| store.key());
                scratch.run(|| has_merged |= merge(store, &entries, key, row));
            }
        })
    });
    if has_merged { count(&mut |_, _| {}) } else { counts }
}

/// Replaces the entries that have the key and batch of `row` by their net effect, if there are several.
fn merge(store: &Store, entries: &Writer, key: &[Column], row: Row) -> bool {
    let mut sought: Vec<_> = key.iter().filter_map(|column| row.get(column.index)).collect();
    sought.push(Entry::of(row).batch.into());
    let siblings = Search::new(entries.table(), store.rows_by_key, Sight::Latest);
    let (mut first, mut count, mut gained) = ((Entry::order(row), Entry::of(row).kind), 0, 0);
    siblings.each(Bound::Equal, &sought, |sibling| {
        let kind = Entry::of(sibling).kind;
        if Entry::order(sibling) < first.0 {
            first = (Entry::order(sibling), kind);
        }
        gained += i32::from(kind == Kind::Insert) - i32::from(kind == Kind::Delete);
        count += 1;
        true
    });
    if count == 1 {
        return false;
    }
    let net = match (first.1, gained) {
        (Kind::Insert, 1..) => Some(Kind::Insert),
        (Kind::Insert, _) => None,
        (_, 0..) => Some(Kind::Update),
        _ => Some(Kind::Delete),
    };
    siblings.each(Bound::Equal, &sought, |sibling| {
        if net.is_none() || Entry::order(sibling) != first.0 {
            entries.delete(sibling);
        }
        true
    });
    if let Some(kind) = net.filter(|&kind| kind != first.1) {
        siblings.first(Bound::Equal, &sought, |kept| {
            Entry { kind, ..Entry::of(kept) }.write(entries, kept.present(store::OWN_COLUMNS));
            entries.delete(kept);
        });
    }
    true
}
