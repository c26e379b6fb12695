//! Sorts of values or rows that spill to disk, past `maintenance_work_mem` unless they say otherwise.
//!
//! After an error the server frees their memory and files, so the destructors then do nothing.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum};

use super::spool::{Slot, layout_of, read_rows};
use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::call::Outcome;
use crate::pg::column::{Column, ColumnType, Equality};
use crate::pg::relation::{Ordering, Relation};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::value::Value;
use crate::pg::varlena::Varlena;
use crate::pg::{executor, memory, version};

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
    fn tuplesort_performsort(sort: *mut pg_sys::Tuplesortstate);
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
        Self::of_layout(table.layout(), &keys.collect::<Vec<_>>(), memory::maintenance_bytes())
    }

    /// Sorts rows of the `named` columns by those at these places, with NULL as the least value.
    pub fn with_columns(named: &[(String, ColumnType)], keys: &[(usize, bool)]) -> Self {
        let keys = keys.iter().map(|&(index, descends)| (index, descends, !descends));
        Self::of_layout(layout_of(named), &keys.collect::<Vec<_>>(), memory::maintenance_bytes())
    }

    /// Each key is a place, whether it descends, and whether NULL comes first.
    fn of_layout(columns: pg_sys::TupleDesc, keys: &[(usize, bool, bool)], bytes: usize) -> Self {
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
                (bytes / 1024) as i32,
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

/// Sorts rows within `work_mem`, by a string of bytes and then by some of their columns.
pub struct KeyedSorter {
    /// Its rows end in the bytes.
    sorter: TableSorter,
    input: Slot,
    columns: usize,
}

impl KeyedSorter {
    /// The columns in `tie_breakers` go by their types' default order, with NULL last.
    pub fn new(columns: &[ColumnType], tie_breakers: impl Iterator<Item = usize>) -> Self {
        let types = columns.iter().copied().chain([ColumnType::plain(pg_sys::BYTEAOID)]);
        let layout = layout_of(&types.map(|of| (String::new(), of)).collect::<Vec<_>>());
        let keys = std::iter::once(columns.len()).chain(tie_breakers).map(|at| (at, false, false));
        // SAFETY: this reads a setting on the server's one thread, and the layout is whole.
        let (bytes, input) = unsafe {
            (
                pg_sys::work_mem as usize * 1024,
                pg_sys::MakeSingleTupleTableSlot(layout, &raw const pg_sys::TTSOpsVirtual),
            )
        };
        Self {
            sorter: TableSorter::of_layout(layout, &keys.collect::<Vec<_>>(), bytes),
            input,
            columns: columns.len(),
        }
    }

    pub fn push(&mut self, bytes: Varlena, row: Row) {
        // SAFETY: the slot has room for each column, whose type is checked. The sort copies it.
        unsafe {
            executor::clear(self.input);
            for index in 0..self.columns {
                let expected = version::attribute(self.sorter.columns, index).atttypid;
                executor::set(self.input, index, row.get(index).map(|value| value.datum(expected)));
            }
            executor::set(self.input, self.columns, bytes.into_datum());
            executor::store_virtual(self.input);
            tuplesort_puttupleslot(self.sorter.sort, self.input);
        }
    }

    /// As [`TableSorter::drain`].
    pub fn drain(self, visit: impl FnMut(Row)) {
        self.sorter.drain(visit);
    }
}
