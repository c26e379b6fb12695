//! Sequences of values or rows that spill to disk past `maintenance_work_mem`.
//!
//! After an error the server frees their memory and files, so the destructors then do nothing.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::column::ColumnType;
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::value::Value;
use crate::pg::version;

pub(super) type Slot = *mut pg_sys::TupleTableSlot;

server_functions! {
    fn tuplestore_puttupleslot(store: *mut pg_sys::Tuplestorestate, row: Slot);
    fn tuplestore_gettupleslot(store: *mut pg_sys::Tuplestorestate, forward: bool, copy: bool, row: Slot) -> bool;
    fn tuplestore_putvalues(store: *mut pg_sys::Tuplestorestate, columns: pg_sys::TupleDesc, values: *const Datum, nulls: *const bool);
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

/// # Safety
/// `next` must store a minimal tuple of layout `columns` in the slot whenever it returns true.
pub(super) unsafe fn read_rows(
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
