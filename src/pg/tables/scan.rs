//! Reads a table without the executor, for look-ups that must cost about a microsecond.
//!
//! These reads check no privileges or policies, so the caller must. They wait for no row and take
//! no predicate locks. They see every write of their own transaction, even of the running command.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, ScanDirection};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::memory::Context;
use crate::pg::relation::{Ordering, Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::value::Value;
use crate::pg::{snapshot, version};

server_functions! {
    pub(in crate::pg) fn index_getnext_slot(
        scan: pg_sys::IndexScanDesc,
        direction: ScanDirection::Type,
        slot: *mut pg_sys::TupleTableSlot,
    ) -> bool;
}

/// The row version that a scan stands on.
///
/// Scans ask for every version and judge each here, since one with an MVCC snapshot would take
/// predicate locks.
struct Cursor<'table> {
    table: &'table Relation,
    slot: *mut pg_sys::TupleTableSlot,
}

impl<'table> Cursor<'table> {
    fn new(table: &'table Relation) -> Self {
        assert!(
            table.is_ordinary_table() || table.class().relkind as u8 == pg_sys::RELKIND_SEQUENCE
        );
        // SAFETY: the table is open.
        Self { table, slot: unsafe { pg_sys::table_slot_create(table.as_raw(), null_mut()) } }
    }

    /// # Safety
    /// The slot must hold a row.
    unsafe fn is_in_snapshot(&self) -> bool {
        // SAFETY: the copy shares the arrays of the active snapshot, which outlives it.
        unsafe {
            let mut snapshot = pg_sys::SnapshotData { curcid: u32::MAX, ..*snapshot::active() };
            pg_sys::table_tuple_satisfies_snapshot(self.table.as_raw(), self.slot, &mut snapshot)
        }
    }

    /// # Safety
    /// The slot must hold a row.
    unsafe fn is_latest(&self) -> bool {
        // SAFETY: the caller vouches for the slot.
        is_latest(self.table, unsafe { Row::new(self.slot) })
    }
}

impl Drop for Cursor<'_> {
    fn drop(&mut self) {
        // After an error the server releases what scans hold.
        if !std::thread::panicking() {
            // SAFETY: the slot is live, and not used again.
            unsafe { pg_sys::ExecDropSingleTupleTableSlot(self.slot) }
        }
    }
}

/// Shows `visit` the rows of the statement's snapshot for as long as it returns true, and frees
/// what it allocates each time.
pub fn each_row(table: &Relation, mut visit: impl FnMut(Row) -> bool) {
    let (cursor, forward) = (Cursor::new(table), ScanDirection::ForwardScanDirection);
    // SAFETY: the table is open, and a row is read only after the scan has returned it.
    Scratch::with(|scratch| unsafe {
        let any = &raw mut pg_sys::SnapshotAnyData;
        let scan = pg_sys::table_beginscan_strat(table.as_raw(), any, 0, null_mut(), true, false);
        let mut wants_more = true;
        while wants_more && pg_sys::table_scan_getnextslot(scan, forward, cursor.slot) {
            check_cancel();
            if cursor.is_in_snapshot() {
                scratch.run(|| wants_more = visit(Row::new(cursor.slot)));
            }
        }
        pg_sys::table_endscan(scan);
    });
}

/// As [`each_row`], to the end.
pub fn all_rows(table: &Relation, mut visit: impl FnMut(Row)) {
    each_row(table, |row| {
        visit(row);
        true
    });
}

/// Whether a row that [`each_row`] shows of `table` is still there as of the latest commit.
pub fn is_latest(table: &Relation, row: Row) -> bool {
    let latest = &raw mut pg_sys::SnapshotSelfData;
    // SAFETY: the slot is checked to hold a row of this table.
    unsafe {
        assert_eq!((*row.as_raw()).tts_tableOid, table.oid());
        pg_sys::table_tuple_satisfies_snapshot(table.as_raw(), row.as_raw(), latest)
    }
}

/// A place in a table's storage. The default lies before the first row.
#[derive(Clone, Copy, Default)]
pub struct Position(pg_sys::ItemPointerData);

/// Shows `visit` the rows that are stored after `start`, as of the latest commit, and returns
/// where they end.
pub fn each_row_after(table: &Relation, start: Position, mut visit: impl FnMut(Row)) -> Position {
    let (cursor, forward) = (Cursor::new(table), ScanDirection::ForwardScanDirection);
    let (mut first, mut last, mut end) = (start.0, start.0, start);
    first.ip_posid += 1;
    pgrx::itemptr::item_pointer_set_all(&mut last, u32::MAX, u16::MAX);
    // SAFETY: the table is open, and a row is read only after the scan has returned it.
    unsafe {
        let latest = &raw mut pg_sys::SnapshotSelfData;
        let scan = pg_sys::table_beginscan_tidrange(table.as_raw(), latest, &mut first, &mut last);
        while pg_sys::table_scan_getnextslot_tidrange(scan, forward, cursor.slot) {
            check_cancel();
            visit(Row::new(cursor.slot));
            end = Position((*cursor.slot).tts_tid);
        }
        pg_sys::table_endscan(scan);
    }
    end
}

/// Reads the row with the highest key in an index, as of the latest commit.
pub fn highest_row<T>(table: &Relation, order: Ordering, read: impl FnOnce(Row) -> T) -> Option<T> {
    let mut lookup = Lookup::begin(table, order, &raw mut pg_sys::SnapshotSelfData);
    let is_not_null = pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNOTNULL;
    lookup.start(is_not_null, 0, pg_sys::Oid::INVALID, 0.into());
    lookup.next(ScanDirection::BackwardScanDirection).map(read)
}

/// Looks rows up in a unique btree of one column.
pub struct Lookup<'table> {
    cursor: Cursor<'table>,
    scan: pg_sys::IndexScanDesc,
    order: Ordering,
    /// A btree scan allocates as it goes, and that must last as long as it does.
    memory: Context,
    _index: Relation,
}

impl<'table> Lookup<'table> {
    /// `order` must come from `table`, as it is defined now.
    pub fn new(table: &'table Relation, order: Ordering) -> Self {
        Self::begin(table, order, &raw mut pg_sys::SnapshotAnyData)
    }

    fn begin(table: &'table Relation, order: Ordering, snapshot: pg_sys::Snapshot) -> Self {
        let (cursor, index) = (Cursor::new(table), Relation::open(order.index(), TableLock::Read));
        // SAFETY: both relations stay open until the scan ends, and the snapshot is static.
        let scan = unsafe {
            assert_eq!((*(*index.as_raw()).rd_index).indrelid, table.oid());
            version::begin_index_scan(table.as_raw(), index.as_raw(), snapshot, 1)
        };
        Self { cursor, scan, order, memory: Context::current(), _index: index }
    }

    /// Reads the row that has `key` in the statement's snapshot, or else one committed since.
    /// After `None` no page stays pinned, so the caller may wait without holding up VACUUM.
    pub fn find<T>(&mut self, key: Value, read: impl Fn(Row) -> T) -> Option<T> {
        let key = key.datum(self.order.column_type().oid);
        self.start(0, pg_sys::BTEqualStrategyNumber, self.order.equal_function(), key);
        let mut newer = None;
        // SAFETY: the slot is live, and is judged only after the scan has put a row in it.
        unsafe {
            while self.next(ScanDirection::ForwardScanDirection).is_some() {
                if self.cursor.is_in_snapshot() {
                    return Some(read(Row::new(self.cursor.slot)));
                } else if self.cursor.is_latest() {
                    newer = Some(read(Row::new(self.cursor.slot)));
                }
            }
            pg_sys::ExecClearTuple(self.cursor.slot);
        }
        newer
    }

    fn start(&mut self, flags: u32, strategy: u32, function: pg_sys::Oid, with: pg_sys::Datum) {
        let mut key = pg_sys::ScanKeyData::default();
        let (same_type, collation) = (pg_sys::Oid::INVALID, self.order.column_type().collation);
        let (flags, strategy) = (flags as i32, strategy as u16);
        // SAFETY: the scan was begun for one key, and copies it.
        unsafe {
            pg_sys::ScanKeyEntryInitialize(
                &mut key, flags, 1, strategy, same_type, collation, function, with,
            );
            self.memory.run(|| pg_sys::index_rescan(self.scan, &mut key, 1, null_mut(), 0));
        }
    }

    fn next(&mut self, direction: ScanDirection::Type) -> Option<Row<'_>> {
        let slot = self.cursor.slot;
        // SAFETY: the scan has been started, and the slot keeps its row until the next step.
        unsafe {
            let is_found = self.memory.run(|| index_getnext_slot(self.scan, direction, slot));
            is_found.then(|| Row::new(slot))
        }
    }
}

impl Drop for Lookup<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the scan is live, and not used again.
            unsafe { pg_sys::index_endscan(self.scan) }
        }
    }
}
