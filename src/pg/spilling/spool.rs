//! Sequences of values or rows that spill to disk past `maintenance_work_mem`.
//!
//! After an error the server frees their memory and files, so the destructors then do nothing.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::column::{Column, ColumnType, Equality};
use crate::pg::relation::{Ordering, Relation};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::value::Value;
use crate::pg::version;

type Slot = *mut pg_sys::TupleTableSlot;

server_functions! {
    fn tuplesort_putdatum(sort: *mut pg_sys::Tuplesortstate, value: Datum, is_null: bool);
    fn tuplesort_puttupleslot(sort: *mut pg_sys::Tuplesortstate, row: Slot);
    fn tuplesort_gettupleslot(
        sort: *mut pg_sys::Tuplesortstate,
        forward: bool,
        copy: bool,
        row: Slot,
        abbreviation: *mut Datum,
    ) -> bool;
    fn tuplestore_puttupleslot(store: *mut pg_sys::Tuplestorestate, row: Slot);
    fn tuplestore_gettupleslot(store: *mut pg_sys::Tuplestorestate, forward: bool, copy: bool, row: Slot) -> bool;
    fn tuplestore_putvalues(store: *mut pg_sys::Tuplestorestate, columns: pg_sys::TupleDesc, values: *const Datum, nulls: *const bool);
    fn tuplesort_performsort(sort: *mut pg_sys::Tuplesortstate);
}

/// A temporary table that SQL can read: see `Spi::register`.
pub struct Spool {
    store: *mut pg_sys::Tuplestorestate,
    columns: pg_sys::TupleDesc,
}

impl Spool {
    /// A spool of one column, `value`.
    pub fn new(of: ColumnType) -> Self {
        Self::with_columns(&[("value".into(), of)])
    }

    pub fn with_columns(named: &[(String, ColumnType)]) -> Self {
        Self::of_layout(layout_of(named))
    }

    /// A spool of rows that are laid out as those of `table`.
    pub fn like(table: &Relation) -> Self {
        Self::of_layout(table.layout())
    }

    fn of_layout(columns: pg_sys::TupleDesc) -> Self {
        // SAFETY: the function takes any positive amount of memory.
        let store =
            unsafe { pg_sys::tuplestore_begin_heap(false, false, pg_sys::maintenance_work_mem) };
        Self { store, columns }
    }

    /// Adds a row to a spool of one column.
    pub fn push(&mut self, value: Value) {
        // SAFETY: the value is of the only column's type, and is copied.
        unsafe {
            assert_eq!((*self.columns).natts, 1);
            let (mut value, mut is_null) =
                (value.datum(version::attribute(self.columns, 0).atttypid), false);
            pg_sys::tuplestore_putvalues(
                self.store,
                self.columns,
                &raw mut value,
                &raw mut is_null,
            );
        }
    }

    /// Adds a row, given the place of each column that is not NULL and its value.
    pub fn push_columns<'value>(&mut self, row: impl Iterator<Item = (usize, Value<'value>)>) {
        // SAFETY: the store is for rows of this layout.
        unsafe { put_columns(self.store, self.columns, row) }
    }

    /// Adds a row of the spool's layout. Large values stay in the table that they came from.
    #[inline]
    pub fn push_row(&mut self, row: Row) {
        // SAFETY: the row has the layout that it will be read with, and is copied.
        unsafe {
            row.require_layout(self.columns);
            tuplestore_puttupleslot(self.store, row.as_raw());
        }
    }

    /// Shows `visit` the rows in the order that they came in, and frees what it allocates each time.
    pub fn drain(self, visit: impl FnMut(Row)) {
        // SAFETY: the store holds rows of this layout.
        unsafe {
            read_rows(
                self.columns,
                |row| tuplestore_gettupleslot(self.store, true, false, row),
                visit,
            );
        }
    }

    pub fn count(&self) -> i64 {
        // SAFETY: the store is live.
        unsafe { pg_sys::tuplestore_tuple_count(self.store) }
    }

    pub(in crate::pg) fn as_relation(
        &self,
        name: &'static CStr,
    ) -> pg_sys::EphemeralNamedRelationData {
        let md = pg_sys::EphemeralNamedRelationMetadataData {
            name: name.as_ptr().cast_mut(),
            reliddesc: Oid::INVALID,
            tupdesc: self.columns,
            enrtype: pg_sys::EphemeralNameRelationType::ENR_NAMED_TUPLESTORE,
            enrtuples: self.count() as f64,
        };
        pg_sys::EphemeralNamedRelationData { md, reldata: self.store.cast() }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the store is live, and not used again.
            unsafe { pg_sys::tuplestore_end(self.store) }
        }
    }
}

/// A layout of these columns, in the current memory context.
pub(in crate::pg) fn layout_of(named: &[(String, ColumnType)]) -> pg_sys::TupleDesc {
    // SAFETY: each of the descriptor's columns is filled in before use.
    unsafe {
        let columns = pg_sys::CreateTemplateTupleDesc(named.len() as i32);
        for ((name, of), number) in named.iter().zip(1..) {
            let name = crate::pg::text::to_server(name).as_ptr();
            pg_sys::TupleDescInitEntry(columns, number, name, of.oid, of.modifier, 0);
            pg_sys::TupleDescInitEntryCollation(columns, number, of.collation);
        }
        columns
    }
}

/// # Safety
/// `store` must be live, and hold rows of layout `columns`.
pub(in crate::pg) unsafe fn put_columns<'value>(
    store: *mut pg_sys::Tuplestorestate,
    columns: pg_sys::TupleDesc,
    row: impl Iterator<Item = (usize, Value<'value>)>,
) {
    // SAFETY: the places and the types of the values are checked, and the store copies them.
    unsafe {
        let count = (*columns).natts as usize;
        let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
        for (index, value) in row {
            values[index] = value.datum(version::attribute(columns, index).atttypid);
            nulls[index] = false;
        }
        tuplestore_putvalues(store, columns, values.as_ptr(), nulls.as_ptr());
    }
}

/// Takes values in any order, and gives the distinct ones back in about an index's order.
pub struct Sorter {
    sort: *mut pg_sys::Tuplesortstate,
    order: Ordering,
    is_sorted: bool,
}

impl Sorter {
    pub fn new(order: Ordering) -> Self {
        // SAFETY: an `Ordering` holds operators that fit its type, and text has a collation.
        let sort = unsafe {
            // Text sorts several times faster by its bytes. Where equal strings have equal bytes,
            // that still brings them together, and visits the index in a few ascending streams.
            let mut collation = order.column_type().collation;
            if order.less().to_u32() == pg_sys::TextLessOperator
                && pg_sys::get_collation_isdeterministic(collation)
            {
                collation = pg_sys::C_COLLATION_OID;
            }
            pg_sys::tuplesort_begin_datum(
                order.column_type().oid,
                order.less(),
                collation,
                false,
                pg_sys::maintenance_work_mem,
                null_mut(),
                pg_sys::TUPLESORT_RANDOMACCESS as i32,
            )
        };
        Self { sort, order, is_sorted: false }
    }

    pub fn push(&mut self, value: Value) {
        assert!(!self.is_sorted);
        // SAFETY: the value is of the sort's type, and is copied.
        unsafe { tuplesort_putdatum(self.sort, value.datum(self.order.column_type().oid), false) }
    }

    /// Shows `visit` each distinct value, from the start, and frees what it allocates each time.
    pub fn for_each_distinct(&mut self, mut visit: impl FnMut(Value)) {
        let of = self.order.column_type();
        // SAFETY: the sort is finished before it is read. Each value that it returns is a copy of
        // our own, which is freed once the next has been compared with it.
        Scratch::with(|scratch| unsafe {
            if std::mem::replace(&mut self.is_sorted, true) {
                pg_sys::tuplesort_rescan(self.sort);
            } else {
                tuplesort_performsort(self.sort);
            }
            let mut equality = Equality::new(self.order.equal(), of.oid, of.collation);
            let mut previous = None;
            while let Some(datum) = version::next_sorted_datum(self.sort) {
                check_cancel();
                let value = Value::new(datum, of.oid);
                scratch.run(|| {
                    if previous.is_none_or(|previous| !equality.holds(previous, value)) {
                        visit(value);
                    }
                });
                if let Some(done) = previous.replace(value).filter(|_| !of.is_by_value()) {
                    pg_sys::pfree(done.datum(of.oid).cast_mut_ptr());
                }
            }
        });
    }
}

impl Drop for Sorter {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the sort is live, and not used again.
            unsafe { pg_sys::tuplesort_end(self.sort) }
        }
    }
}

/// Takes rows that are laid out as a table's, and gives them back in order.
pub struct TableSorter {
    sort: *mut pg_sys::Tuplesortstate,
    columns: pg_sys::TupleDesc,
}

impl TableSorter {
    /// Sorts as `ORDER BY` would by these columns of `table`, descending where the flag says so.
    pub fn new(table: &Relation, keys: &[(Column, bool)]) -> Self {
        let keys = keys.iter().map(|(column, descends)| (column.index, *descends, *descends));
        Self::of_layout(table.layout(), &keys.collect::<Vec<_>>())
    }

    /// Sorts rows of the `named` columns by those at these places, with NULL as the least value.
    pub fn with_columns(named: &[(String, ColumnType)], keys: &[(usize, bool)]) -> Self {
        let keys = keys.iter().map(|&(index, descends)| (index, descends, !descends));
        Self::of_layout(layout_of(named), &keys.collect::<Vec<_>>())
    }

    fn of_layout(columns: pg_sys::TupleDesc, keys: &[(usize, bool, bool)]) -> Self {
        assert!(!keys.is_empty());
        let wanted = (pg_sys::TYPECACHE_LT_OPR | pg_sys::TYPECACHE_GT_OPR) as i32;
        let (mut numbers, mut operators, mut collations, mut nulls_first) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // SAFETY: a type cache entry is never freed. Each array has an entry for each key, and the
        // server raises an error for a type without an order.
        unsafe {
            for &(index, is_descending, has_nulls_first) in keys {
                let of = ColumnType::of(columns, index);
                let order = &*pg_sys::lookup_type_cache(of.oid, wanted);
                numbers.push(index as i16 + 1);
                operators.push(if is_descending { order.gt_opr } else { order.lt_opr });
                collations.push(of.collation);
                nulls_first.push(has_nulls_first);
            }
            let sort = pg_sys::tuplesort_begin_heap(
                columns,
                keys.len() as i32,
                numbers.as_mut_ptr(),
                operators.as_mut_ptr(),
                collations.as_mut_ptr(),
                nulls_first.as_mut_ptr(),
                pg_sys::maintenance_work_mem,
                null_mut(),
                pg_sys::TUPLESORT_NONE as i32,
            );
            Self { sort, columns }
        }
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        // SAFETY: the row has the sort's layout, and is copied.
        unsafe {
            row.require_layout(self.columns);
            tuplesort_puttupleslot(self.sort, row.as_raw());
        }
    }

    /// Shows `visit` the rows in order, and frees what it allocates each time.
    pub fn drain(self, visit: impl FnMut(Row)) {
        // SAFETY: the sort is finished before it is read, and holds rows of this layout.
        unsafe {
            tuplesort_performsort(self.sort);
            let next = |row| tuplesort_gettupleslot(self.sort, true, false, row, null_mut());
            read_rows(self.columns, next, visit);
        }
    }

    /// As [`Self::drain`], and also shows the row before each.
    pub fn drain_pairs(self, mut visit: impl FnMut(Option<Row>, Row)) {
        // SAFETY: the slot is read only once it holds a copy of a row, in memory of its own.
        unsafe {
            let kind = &raw const pg_sys::TTSOpsMinimalTuple;
            let (slot, mut previous) = (pg_sys::MakeSingleTupleTableSlot(self.columns, kind), None);
            let copy = (*kind).copyslot.expect("every slot can be copied to");
            self.drain(|row| {
                visit(previous, row);
                crate::pg::boundary::protect(|| copy(slot, row.as_raw()));
                previous = Some(Row::new(slot));
            });
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }
}

impl Drop for TableSorter {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the sort is live, and not used again.
            unsafe { pg_sys::tuplesort_end(self.sort) }
        }
    }
}

/// # Safety
/// `next` must store a minimal tuple of layout `columns` in the slot whenever it returns true.
unsafe fn read_rows(
    columns: pg_sys::TupleDesc,
    next: impl Fn(Slot) -> bool,
    mut visit: impl FnMut(Row),
) {
    // SAFETY: the slot is read only while it holds a row.
    unsafe {
        let slot = pg_sys::MakeSingleTupleTableSlot(columns, &raw const pg_sys::TTSOpsMinimalTuple);
        Scratch::with(|scratch| {
            while next(slot) {
                check_cancel();
                scratch.run(|| visit(Row::new(slot)));
            }
        });
        pg_sys::ExecDropSingleTupleTableSlot(slot);
    }
}
