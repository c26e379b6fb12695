//! The rows of the two storage tables: `(cube, page, blob, bytes)`, indexed by cube, blob and page.

use std::collections::BTreeSet;

use pgrx::pg_sys::Oid;

use crate::pg::heap::{Bound, Origin, Search, Sight, Writer};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::value::Value;
use crate::pg::{catalog, scan};

/// The bytes in a row, which then fills a page of the default size.
pub const PAGE: usize = 8000;
/// The places of the columns.
pub(super) const CUBE: usize = 0;
pub(super) const NUMBER: usize = 1;
pub(super) const BLOB: usize = 2;
pub(super) const BYTES: usize = 3;

#[derive(Clone, Copy)]
pub enum Table {
    Pages,
    State,
}

impl Table {
    pub fn oid(self) -> Oid {
        catalog::our_relation(["cube_pages", "cube_state"][self as usize])
    }

    pub(super) fn index(self) -> Oid {
        catalog::our_relation(["cube_pages_key", "cube_state_key"][self as usize])
    }

    /// Shows `visit` the number and the bytes of each row of a cube, or of one of its blobs, in
    /// order and as of the active snapshot.
    pub fn read(self, cube: Oid, blob: Option<u64>, mut visit: impl FnMut(u64, &[u8])) {
        let table = Relation::open(self.oid(), TableLock::Read);
        self.search(&table, (cube, blob), Sight::Statement, |row| {
            visit(blob_of(row), bytes_of(row));
            true
        });
    }

    /// Whether a blob has a row with these bytes that another transaction has committed by now.
    pub fn has_committed(self, cube: Oid, blob: u64, bytes: &[u8]) -> bool {
        let (table, mut is_found) = (Relation::open(self.oid(), TableLock::Read), false);
        self.search(&table, (cube, Some(blob)), Sight::Latest, |row| {
            is_found =
                bytes_of(row) == bytes && matches!(Origin::of(row), Origin::OtherTransaction);
            !is_found
        });
        is_found
    }

    /// Adds a blob of any length.
    pub fn write(self, cube: Oid, blob: u64, bytes: &[u8]) {
        let writer = Writer::open(self.oid());
        (0..)
            .zip(bytes.chunks(PAGE))
            .for_each(|(page, bytes)| insert(&writer, (cube, blob, page), bytes));
    }

    /// Deletes the rows of a cube, or of one of its blobs, whose blob `is_wanted`. The caller must
    /// hold the lock for refreshing the cube.
    pub fn delete(self, cube: Oid, blob: Option<u64>, is_wanted: impl Fn(u64) -> bool) {
        let writer = Writer::open(self.oid());
        self.search(writer.table(), (cube, blob), Sight::Statement, |row| {
            if is_wanted(blob_of(row)) {
                writer.delete(row);
            }
            true
        });
    }

    fn search(
        self,
        table: &Relation,
        (cube, blob): (Oid, Option<u64>),
        sight: Sight,
        visit: impl FnMut(Row) -> bool,
    ) {
        let key = [cube.into(), (blob.unwrap_or(0) as i64).into()];
        let key = &key[..1 + usize::from(blob.is_some())];
        Search::new(table, self.index(), sight).each(Bound::Equal, key, visit);
    }
}

fn bytes_of(row: Row<'_>) -> &[u8] {
    row.get(BYTES).expect("it is NOT NULL").bytes()
}

fn blob_of(row: Row) -> u64 {
    row.get(BLOB).expect("it is NOT NULL").integer() as u64
}

pub(super) fn insert(writer: &Writer, (cube, blob, page): (Oid, u64, u32), bytes: &[u8]) {
    Scratch::once(|| {
        let (page, blob) = (Value::of_i32(page as i32), (blob as i64).into());
        writer.insert([
            (CUBE, cube.into()),
            (NUMBER, page),
            (BLOB, blob),
            (BYTES, Value::bytea(bytes)),
        ]);
    });
}

/// The cubes that have a manifest or a mark, whether or not they still exist.
pub fn cubes_with_storage() -> BTreeSet<u32> {
    let mut cubes = BTreeSet::new();
    scan::all_rows(&Relation::open(Table::State.oid(), TableLock::Read), |row| {
        cubes.insert(row.get(CUBE).expect("it is NOT NULL").oid().to_u32());
    });
    cubes
}
