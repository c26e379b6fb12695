//! A row in an executor's slot, read by column.

use std::marker::PhantomData;

use pgrx::pg_sys;

use crate::pg::boundary::server_functions;
use crate::pg::value::Value;
use crate::pg::version;

server_functions! {
    fn slot_getsomeattrs_int(slot: *mut pg_sys::TupleTableSlot, columns: i32);
}

/// One row of a table or of a query's result.
#[derive(Clone, Copy)]
pub struct Row<'row> {
    slot: *mut pg_sys::TupleTableSlot,
    memory: PhantomData<&'row ()>,
}

impl<'row> Row<'row> {
    /// # Safety
    /// `slot` must hold the same row for `'row`.
    #[inline(always)]
    pub unsafe fn new(slot: *mut pg_sys::TupleTableSlot) -> Self {
        Self { slot, memory: PhantomData }
    }

    pub(in crate::pg) fn as_raw(self) -> *mut pg_sys::TupleTableSlot {
        self.slot
    }

    /// Panics unless the row has the same types in the same places as `columns`.
    ///
    /// # Safety
    /// `columns` must be live.
    #[inline]
    pub(in crate::pg) unsafe fn require_layout(self, columns: pg_sys::TupleDesc) {
        // SAFETY: both descriptors are live, and `attribute` checks the index.
        unsafe {
            let own = (*self.slot).tts_tupleDescriptor;
            let is_same = |index| {
                version::attribute(own, index).atttypid
                    == version::attribute(columns, index).atttypid
            };
            assert!((*own).natts == (*columns).natts && (0..self.column_count()).all(is_same));
        }
    }

    /// All the columns, for a loop that knows their types.
    #[inline(always)]
    pub fn take_apart(self) -> crate::pg::executor::Fields {
        // SAFETY: the slot holds a row, and its arrays are filled up to `tts_nvalid`.
        unsafe {
            if ((*self.slot).tts_nvalid as usize) < self.column_count() {
                slot_getsomeattrs_int(self.slot, self.column_count() as i32);
            }
            crate::pg::executor::Fields {
                values: (*self.slot).tts_values,
                nulls: (*self.slot).tts_isnull,
            }
        }
    }

    pub fn column_count(self) -> usize {
        // SAFETY: a slot that holds a row has a descriptor.
        unsafe { (*(*self.slot).tts_tupleDescriptor).natts as usize }
    }

    /// The place and the value of each column from `first` on that is not NULL.
    pub fn present(self, first: usize) -> impl Iterator<Item = (usize, Value<'row>)> {
        (first..self.column_count()).filter_map(move |index| Some((index, self.get(index)?)))
    }

    /// Column `index`, counted from 0, or `None` for NULL.
    #[inline]
    pub fn get(self, index: usize) -> Option<Value<'row>> {
        // SAFETY: `attribute` checks the index, and the slot's arrays are filled up to `tts_nvalid`.
        unsafe {
            let type_oid = version::attribute((*self.slot).tts_tupleDescriptor, index).atttypid;
            if index >= (*self.slot).tts_nvalid as usize {
                slot_getsomeattrs_int(self.slot, index as i32 + 1);
            }
            let is_null = *(*self.slot).tts_isnull.add(index);
            (!is_null).then(|| Value::new(*(*self.slot).tts_values.add(index), type_oid))
        }
    }
}
