//! Sorts rows within `work_mem`, by a string of bytes and then by some of their columns.

use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, Datum, Oid, TupleTableSlot, Tuplesortstate};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::call::Outcome;
use crate::pg::column::ColumnType;
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::varlena::Varlena;
use crate::pg::version;

server_functions! {
    fn tuplesort_puttupleslot(sort: *mut Tuplesortstate, slot: *mut TupleTableSlot);
    fn tuplesort_performsort(sort: *mut Tuplesortstate);
    fn tuplesort_gettupleslot(sort: *mut Tuplesortstate, forward: bool, copy: bool, slot: *mut TupleTableSlot, abbreviation: *mut Datum) -> bool;
}

/// Lives in the current memory context. After an error the server frees its memory and files.
pub struct RowSorter {
    sort: *mut Tuplesortstate,
    /// The rows' columns, and then the bytes.
    shape: pg_sys::TupleDesc,
    input: *mut TupleTableSlot,
    columns: usize,
}

impl RowSorter {
    /// The columns in `tie_breakers` go by their types' default order, with NULL last.
    pub fn new(columns: &[ColumnType], tie_breakers: impl Iterator<Item = usize>) -> Self {
        let number = |index: usize| index as pg_sys::AttrNumber + 1;
        let mut keys = vec![number(columns.len())];
        let mut operators = vec![Oid::from(pg_sys::ByteaLessOperator)];
        let mut collations = vec![Oid::INVALID];
        // SAFETY: every column is described before use. The sort copies its equally long arrays,
        // and raises an error for a type with no order.
        unsafe {
            for index in tie_breakers {
                let ColumnType { oid, collation, .. } = columns[index];
                let entry = pg_sys::lookup_type_cache(oid, pg_sys::TYPECACHE_LT_OPR as i32);
                keys.push(number(index));
                operators.push((*entry).lt_opr);
                collations.push(collation);
            }
            let shape = pg_sys::CreateTemplateTupleDesc(columns.len() as i32 + 1);
            let types = columns.iter().map(|column| (column.oid, column.modifier));
            for (index, (oid, modifier)) in types.chain([(pg_sys::BYTEAOID, -1)]).enumerate() {
                pg_sys::TupleDescInitEntry(shape, number(index), null(), oid, modifier, 0);
            }
            let sort = pg_sys::tuplesort_begin_heap(
                shape,
                keys.len() as i32,
                keys.as_mut_ptr(),
                operators.as_mut_ptr(),
                collations.as_mut_ptr(),
                vec![false; keys.len()].as_mut_ptr(),
                pg_sys::work_mem,
                null_mut(),
                pg_sys::TUPLESORT_NONE as i32,
            );
            let input = pg_sys::MakeSingleTupleTableSlot(shape, &raw const pg_sys::TTSOpsVirtual);
            Self { sort, shape, input, columns: columns.len() }
        }
    }

    pub fn push(&mut self, bytes: Varlena, row: Row) {
        // SAFETY: the slot has room for each column, whose type is checked. The sort copies it.
        unsafe {
            let set = |index: usize, datum: Option<Datum>| {
                *(*self.input).tts_values.add(index) = datum.unwrap_or(Datum::null());
                *(*self.input).tts_isnull.add(index) = datum.is_none();
            };
            pg_sys::ExecClearTuple(self.input);
            for index in 0..self.columns {
                let expected = version::attribute(self.shape, index).atttypid;
                set(index, row.get(index).map(|value| value.datum(expected)));
            }
            set(self.columns, bytes.into_datum());
            tuplesort_puttupleslot(self.sort, pg_sys::ExecStoreVirtualTuple(self.input));
        }
    }

    /// Shows `visit` the rows in order, and frees what it allocates after each.
    pub fn for_each(self, scratch: &mut Scratch, mut visit: impl FnMut(Row)) {
        // SAFETY: the slot is of the kind that a sort fills, and holds its row until the next.
        unsafe {
            let kind = &raw const pg_sys::TTSOpsMinimalTuple;
            let output = pg_sys::MakeSingleTupleTableSlot(self.shape, kind);
            tuplesort_performsort(self.sort);
            while tuplesort_gettupleslot(self.sort, true, false, output, null_mut()) {
                check_cancel();
                scratch.run(|| visit(Row::new(output)));
            }
            pg_sys::tuplesort_end(self.sort);
        }
    }
}
