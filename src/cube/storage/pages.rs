//! Reads the pages of stored blobs where they lie in shared buffers.
//!
//! No row is checked for visibility. A blob's number is never used twice, and its rows come and go
//! with the manifest that names it, so they stay for as long as a snapshot sees that.

use std::ptr::null_mut;

use hashbrown::HashMap;
use pgrx::pg_sys::{self, Buffer, ItemPointerData, Oid};

use super::table::{BLOB, BYTES, NUMBER, Table};
use crate::pg::boundary::{protect, server_functions};
use crate::pg::memory::Context;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{varlena, version};

/// How many rows one search of the index finds.
const GROUP: usize = 16;

server_functions! {
    fn index_getnext_tid(scan: pg_sys::IndexScanDesc, direction: pg_sys::ScanDirection::Type) -> pg_sys::ItemPointer;
}

/// It must be [closed](Self::close), except after an error.
pub struct Pages {
    cube: Oid,
    relations: std::mem::ManuallyDrop<(Relation, Relation)>,
    scan: pg_sys::IndexScanDesc,
    places: HashMap<(u64, u32), [ItemPointerData; GROUP], hashbrown::DefaultHashBuilder, Context>,
    /// The page that was read last: which it is, its pin and its bytes.
    current: Option<((u64, u32), Buffer, *const [u8])>,
}

impl Pages {
    pub fn open(cube: Oid, context: Context) -> Self {
        let open = |oid| Relation::open(oid, TableLock::Read);
        let (table, index) = (open(Table::Pages.oid()), open(Table::Pages.index()));
        // SAFETY: both relations stay open until the scan ends, and the snapshot is static.
        let scan = context.run(|| unsafe {
            version::begin_index_scan(
                table.as_raw(),
                index.as_raw(),
                &raw mut pg_sys::SnapshotAnyData,
                4,
            )
        });
        let relations = std::mem::ManuallyDrop::new((table, index));
        Self { cube, relations, scan, places: HashMap::new_in(context), current: None }
    }

    #[inline]
    pub fn read(&mut self, blob: u64, page: u32) -> &[u8] {
        let bytes = match self.current {
            Some((which, _, bytes)) if which == (blob, page) => bytes,
            _ => self.pin(blob, page),
        };
        // SAFETY: nothing moves a row while its page is pinned, which it is until the next call.
        unsafe { &*bytes }
    }

    fn pin(&mut self, blob: u64, page: u32) -> *const [u8] {
        unsafe extern "C-unwind" {
            fn heap_fetch(
                table: pg_sys::Relation,
                snapshot: pg_sys::Snapshot,
                row: pg_sys::HeapTuple,
                buffer: *mut Buffer,
                keep: bool,
            ) -> bool;
            fn heap_deform_tuple(
                row: pg_sys::HeapTuple,
                layout: pg_sys::TupleDesc,
                values: *mut pg_sys::Datum,
                nulls: *mut bool,
            );
            fn ReleaseBuffer(buffer: Buffer);
        }
        let group = (blob, page / GROUP as u32);
        if !self.places.contains_key(&group) {
            let places = self.find(group);
            self.places.insert(group, places);
        }
        let t_self = self.places[&group][page as usize % GROUP];
        let (mut row, mut buffer) = (pg_sys::HeapTupleData { t_self, ..Default::default() }, 0);
        let (mut values, mut nulls) = ([pg_sys::Datum::null(); BYTES + 1], [false; BYTES + 1]);
        let (table, previous) = (self.relations.0.as_raw(), self.current.take());
        // SAFETY: the table is open and has these four columns. The closure owns nothing.
        let is_found = t_self.ip_posid != 0
            && unsafe {
                protect(|| {
                    if let Some((_, buffer, _)) = previous {
                        ReleaseBuffer(buffer);
                    }
                    let is_found = heap_fetch(
                        table,
                        &raw mut pg_sys::SnapshotAnyData,
                        &mut row,
                        &mut buffer,
                        false,
                    );
                    if is_found {
                        heap_deform_tuple(
                            &mut row,
                            (*table).rd_att,
                            values.as_mut_ptr(),
                            nulls.as_mut_ptr(),
                        );
                    }
                    is_found
                })
            };
        let found = (values[BLOB].value() as u64, values[NUMBER].value() as u32);
        assert!(is_found && found == (blob, page), "a page of the cube is missing");
        // SAFETY: the column is a bytea that is stored in the row.
        let bytes = std::ptr::from_ref(unsafe { varlena::bytes(values[BYTES]) });
        self.current = Some(((blob, page), buffer, bytes));
        bytes
    }

    /// Where the rows of a group are. A blob's pages are numbered without gaps.
    fn find(&mut self, (blob, group): (u64, u32)) -> [ItemPointerData; GROUP] {
        use pg_sys::{
            BTEqualStrategyNumber as EQUAL, BTGreaterEqualStrategyNumber as FROM,
            BTLessStrategyNumber as BELOW,
        };
        let first = group as i32 * GROUP as i32;
        let bounds: [(i16, u32, u32, pg_sys::Datum); 4] = [
            (1, EQUAL, pg_sys::F_OIDEQ, self.cube.into()),
            (2, EQUAL, pg_sys::F_INT8EQ, blob.into()),
            (3, FROM, pg_sys::F_INT4GE, first.into()),
            (3, BELOW, pg_sys::F_INT4LT, (first + GROUP as i32).into()),
        ];
        let mut places = [ItemPointerData::default(); GROUP];
        // SAFETY: the keys fit the index's columns, and the scan was begun for four.
        self.places.allocator().run(|| unsafe {
            let mut keys = bounds.map(|(column, strategy, function, value)| {
                let mut key = pg_sys::ScanKeyData::default();
                pg_sys::ScanKeyInit(&mut key, column, strategy as u16, function.into(), value);
                key
            });
            pg_sys::index_rescan(self.scan, keys.as_mut_ptr(), 4, null_mut(), 0);
            let next = || {
                index_getnext_tid(self.scan, pg_sys::ScanDirection::ForwardScanDirection)
                    .as_ref()
                    .copied()
            };
            // To the end: until then the scan keeps a pin, for which any vacuum would wait.
            std::iter::from_fn(next).enumerate().for_each(|(at, found)| places[at] = found);
        });
        places
    }

    pub fn close(mut self) {
        // SAFETY: the pin, the scan and the relations are ours, and not used again.
        unsafe {
            if let Some((_, buffer, _)) = self.current {
                pg_sys::ReleaseBuffer(buffer);
            }
            pg_sys::index_endscan(self.scan);
            std::mem::ManuallyDrop::drop(&mut self.relations);
        }
    }
}
