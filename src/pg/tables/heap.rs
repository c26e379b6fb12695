//! Writes and searches tables of our own without the executor.
//!
//! Nothing here checks privileges or constraints, or fires triggers. Under SERIALIZABLE, only a
//! search of the statement's snapshot takes predicate locks, and so only that can add a conflict.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid, ScanDirection};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::value::Value;
use crate::pg::{scan, snapshot, version};

server_functions! {
    fn simple_heap_insert(table: pg_sys::Relation, row: pg_sys::HeapTuple);
    fn simple_heap_delete(table: pg_sys::Relation, place: *mut pg_sys::ItemPointerData);
    fn index_insert(
        index: pg_sys::Relation,
        values: *mut Datum,
        nulls: *mut bool,
        place: *mut pg_sys::ItemPointerData,
        table: pg_sys::Relation,
        check: pg_sys::IndexUniqueCheck::Type,
        is_unchanged: bool,
        info: *mut pg_sys::IndexInfo,
    ) -> bool;
}

/// Where a row version is stored: its `ctid`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    block: u32,
    offset: u16,
}

impl Place {
    #[inline]
    pub fn of(row: Row) -> Self {
        // SAFETY: the slot is live.
        Self::from(unsafe { (*row.as_raw()).tts_tid })
    }

    /// A small number that no other place has.
    #[inline]
    pub fn number(self) -> u64 {
        // A row takes a header of 24 bytes and a pointer of 4.
        u64::from(self.block) * u64::from(pg_sys::BLCKSZ / 28 + 1) + u64::from(self.offset)
    }
}

impl From<pg_sys::ItemPointerData> for Place {
    #[inline]
    fn from(pointer: pg_sys::ItemPointerData) -> Self {
        let block = u32::from(pointer.ip_blkid.bi_hi) << 16 | u32::from(pointer.ip_blkid.bi_lo);
        Self { block, offset: pointer.ip_posid }
    }
}

/// `tid`.
impl crate::pg::call::Argument<'_> for Place {
    #[inline]
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type.
        Self::from(unsafe { *datum.cast_mut_ptr::<pg_sys::ItemPointerData>() })
    }
}

/// Which command made a stored row version.
pub enum Origin {
    OtherTransaction,
    Command(pg_sys::CommandId),
    /// This transaction wrote it frozen, or one did whose id has come round again.
    Frozen,
}

impl Origin {
    /// `row` must come straight from a heap.
    pub fn of(row: Row) -> Self {
        // SAFETY: the header has a valid command id if this transaction inserted the row.
        unsafe {
            let header = header(row);
            let frozen = pg_sys::HEAP_XMIN_FROZEN as u16;
            if !pg_sys::TransactionIdIsCurrentTransactionId((*header).t_choice.t_heap.t_xmin) {
                Self::OtherTransaction
            } else if (*header).t_infomask & frozen == frozen {
                Self::Frozen
            } else {
                Self::Command(pg_sys::HeapTupleHeaderGetCmin(header))
            }
        }
    }
}

/// The command that updated or deleted `row`.
///
/// # Safety
/// This transaction must have done so.
pub(in crate::pg) unsafe fn ending_command(row: Row) -> pg_sys::CommandId {
    // SAFETY: the caller vouches that the command id is this transaction's.
    unsafe { pg_sys::HeapTupleHeaderGetCmax(header(row)) }
}

fn header(row: Row) -> pg_sys::HeapTupleHeader {
    // SAFETY: the slot is checked to be of the kind that holds a heap's tuple.
    unsafe {
        assert_eq!((*row.as_raw()).tts_ops, &raw const pg_sys::TTSOpsBufferHeapTuple);
        (*(*row.as_raw().cast::<pg_sys::HeapTupleTableSlot>()).tuple).t_data
    }
}

/// The datum for a column of type `of`, from a value of that type or of a domain over it.
#[inline]
fn datum_for(value: Value, of: Oid) -> Datum {
    assert!(value.type_oid() == of || crate::pg::catalog::base_type(value.type_oid()) == of);
    value.datum(value.type_oid())
}

/// A heap that is open for writing, with its indexes.
pub struct Writer {
    table: Relation,
    indexes: Vec<Relation>,
}

impl Writer {
    pub fn open(table: Oid) -> Self {
        let table = Relation::open(table, TableLock::Write);
        assert!(table.is_ordinary_table() && table.is_heap());
        let indexes = table.indexes().into_iter().map(|oid| Relation::open(oid, TableLock::Write));
        let indexes: Vec<_> = indexes.collect();
        if let Some(index) = indexes.iter().find(|index| index.plain_btree_columns().is_none()) {
            let message = format!("index \"{}\" is not a B-tree of plain columns", index.name());
            Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
                .detail(format!("pg_tally writes to \"{}\" itself.", table.name()))
                .hint("Drop the index.")
                .raise();
        }
        Self { table, indexes }
    }

    pub fn table(&self) -> &Relation {
        &self.table
    }

    /// Adds a row, given the place of each column that is not NULL and its value.
    pub fn insert<'value>(&self, columns: impl IntoIterator<Item = (usize, Value<'value>)>) {
        const MOST_KEYS: usize = pg_sys::INDEX_MAX_KEYS as usize;
        let table = self.table.as_raw();
        // SAFETY: each datum is of its column's type, and an index has at most `MOST_KEYS` columns.
        // A btree makes no use of an `IndexInfo`.
        unsafe {
            let layout = (*table).rd_att;
            let count = (*layout).natts as usize;
            let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
            for (index, value) in columns {
                values[index] = datum_for(value, version::attribute(layout, index).atttypid);
                nulls[index] = false;
            }
            let row = pg_sys::heap_form_tuple(layout, values.as_mut_ptr(), nulls.as_mut_ptr());
            simple_heap_insert(table, row);
            for index in &self.indexes {
                let (mut keys, mut no_keys) = ([Datum::null(); MOST_KEYS], [true; MOST_KEYS]);
                for (at, column) in index.plain_btree_columns().into_iter().flatten().enumerate() {
                    (keys[at], no_keys[at]) = (values[column], nulls[column]);
                }
                let check = match (*(*index.as_raw()).rd_index).indisunique {
                    true => pg_sys::IndexUniqueCheck::UNIQUE_CHECK_YES,
                    false => pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO,
                };
                let (keys, no_keys) = (keys.as_mut_ptr(), no_keys.as_mut_ptr());
                let (index, place) = (index.as_raw(), &raw mut (*row).t_self);
                index_insert(index, keys, no_keys, place, table, check, false, null_mut());
            }
            pg_sys::heap_freetuple(row);
        }
    }

    /// Deletes the row that a scan of this table stands on. An earlier command must have made it,
    /// and nobody else may be changing it.
    pub fn delete(&self, row: Row) {
        // SAFETY: the row is checked to be this table's.
        unsafe {
            assert_eq!((*row.as_raw()).tts_tableOid, self.table.oid());
            let mut place = (*row.as_raw()).tts_tid;
            simple_heap_delete(self.table.as_raw(), &mut place);
        }
    }
}

/// Which rows a [`Search`] finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// Those in the snapshot of the running statement.
    Statement,
    /// Those committed so far, and this transaction's own up to this instant.
    Latest,
}

/// How the leading columns of an index must compare with some values.
#[derive(Clone, Copy)]
pub enum Bound {
    AtMost = pg_sys::BTLessEqualStrategyNumber as isize,
    Equal = pg_sys::BTEqualStrategyNumber as isize,
    Above = pg_sys::BTGreaterStrategyNumber as isize,
}

/// Searches of one btree. Its columns must all be ascending.
pub struct Search<'table> {
    table: &'table Relation,
    index: Relation,
    sight: Sight,
}

impl<'table> Search<'table> {
    pub fn new(table: &'table Relation, index: Oid, sight: Sight) -> Self {
        let index = Relation::open(index, TableLock::Read);
        assert!(table.is_ordinary_table() && index.plain_btree_columns().is_some());
        // SAFETY: it is an open index.
        assert_eq!(unsafe { (*(*index.as_raw()).rd_index).indrelid }, table.oid());
        Self { table, index, sight }
    }

    /// Shows `visit` the rows within the bound in ascending order, for as long as it returns true.
    pub fn each(&self, bound: Bound, values: &[Value], visit: impl FnMut(Row) -> bool) {
        self.run(ScanDirection::ForwardScanDirection, bound, values, visit);
    }

    pub fn first<T>(&self, bound: Bound, values: &[Value], read: impl Fn(Row) -> T) -> Option<T> {
        self.one(ScanDirection::ForwardScanDirection, bound, values, read)
    }

    pub fn last<T>(&self, bound: Bound, values: &[Value], read: impl Fn(Row) -> T) -> Option<T> {
        self.one(ScanDirection::BackwardScanDirection, bound, values, read)
    }

    fn one<T>(
        &self,
        direction: ScanDirection::Type,
        bound: Bound,
        values: &[Value],
        read: impl Fn(Row) -> T,
    ) -> Option<T> {
        let mut found = None;
        self.run(direction, bound, values, |row| {
            found = Some(read(row));
            false
        });
        found
    }

    fn run(
        &self,
        direction: ScanDirection::Type,
        bound: Bound,
        values: &[Value],
        mut visit: impl FnMut(Row) -> bool,
    ) {
        let mut keys: Vec<_> = values.iter().enumerate().map(|it| self.key(bound, it)).collect();
        let (table, count) = (self.table.as_raw(), keys.len() as i32);
        let snapshot = match self.sight {
            Sight::Statement => snapshot::active(),
            Sight::Latest => &raw mut pg_sys::SnapshotSelfData,
        };
        // SAFETY: both relations are open, the keys fit the index, and a row is read only after the
        // scan has returned it. After an error the server releases what the scan holds.
        unsafe {
            let slot = pg_sys::table_slot_create(table, null_mut());
            let scan = version::begin_index_scan(table, self.index.as_raw(), snapshot, count);
            pg_sys::index_rescan(scan, keys.as_mut_ptr(), count, null_mut(), 0);
            while scan::index_getnext_slot(scan, direction, slot) && visit(Row::new(slot)) {
                check_cancel();
            }
            pg_sys::index_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }

    fn key(&self, bound: Bound, (at, &value): (usize, &Value)) -> pg_sys::ScanKeyData {
        let column = self.index.plain_btree_columns().and_then(|mut all| all.nth(at));
        let datum = datum_for(value, self.table.column_type(column.expect("it is indexed")).oid);
        let (mut key, strategy) = (pg_sys::ScanKeyData::default(), bound as u16);
        // SAFETY: `at` is checked to be a key column, and the datum is of its type.
        unsafe {
            let index = &*self.index.as_raw();
            assert!(at < (*index.rd_index).indnkeyatts as usize);
            let (family, input) = (*index.rd_opfamily.add(at), *index.rd_opcintype.add(at));
            let operator = pg_sys::get_opfamily_member(family, input, input, strategy as i16);
            let (function, collation) =
                (pg_sys::get_opcode(operator), *index.rd_indcollation.add(at));
            let (number, same_type) = (at as i16 + 1, Oid::INVALID);
            pg_sys::ScanKeyEntryInitialize(
                &mut key, 0, number, strategy, same_type, collation, function, datum,
            );
        }
        key
    }
}
