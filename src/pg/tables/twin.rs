//! Makes a table whose storage can stand in for another's, with the same indexes and statistics.
//!
//! SQL cannot: `LIKE` leaves dropped columns out, and stored rows still have a place for them.
//! Nothing here checks privileges.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, SysCacheIdentifier};

use crate::pg::boundary::server_functions;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{error, text, version};

const PG_CONSTRAINT: Oid = Oid::from_u32(2606);

server_functions! {
    fn NewHeapCreateToastTable(table: Oid, options: Datum, lock: pg_sys::LOCKMODE, old_toast: Oid);
    fn generateClonedIndexStmt(
        table: *mut pg_sys::RangeVar,
        index: pg_sys::Relation,
        columns: *const pg_sys::AttrMap,
        constraint: *mut Oid,
    ) -> *mut pg_sys::IndexStmt;
}

/// Creates an empty heap with the row layout, owner, tablespace and options of `table`, and nothing
/// else: no constraints, and no privileges for others. The twin of a temporary table is temporary,
/// and beside it. Logical decoding ignores the rows that are added before [`seal`].
pub fn create(table: &Relation, schema: Oid, name: &str, is_unlogged: bool) -> Oid {
    let (class, layout) = (table.class(), table.layout());
    let (schema, persistence) = match table.is_temporary() {
        false if is_unlogged => (schema, pg_sys::RELPERSISTENCE_UNLOGGED as _),
        false => (schema, class.relpersistence),
        true => (table.schema(), class.relpersistence),
    };
    // SAFETY: these are the steps of `make_new_heap` in the server's cluster.c.
    unsafe {
        version::make_columns_local(layout);
        let twin = pg_sys::heap_create_with_catalog(
            text::to_server(name).as_ptr(),
            schema,
            class.reltablespace,
            Oid::INVALID,
            Oid::INVALID,
            Oid::INVALID,
            class.relowner,
            pg_sys::HEAP_TABLE_AM_OID,
            layout,
            null_mut(),
            pg_sys::RELKIND_RELATION as _,
            persistence,
            false,
            false,
            pg_sys::OnCommitAction::ONCOMMIT_NOOP,
            options_of(table.oid()),
            false,
            false,
            true,
            table.oid(),
            null_mut(),
        );
        pg_sys::CommandCounterIncrement();
        let toast = class.reltoastrelid;
        NewHeapCreateToastTable(twin, options_of(toast), TableLock::Exclusive as _, toast);
        copy_column_settings(table, twin);
        twin
    }
}

/// Makes a loaded twin an ordinary table.
pub fn seal(twin: Oid) {
    let toast = crate::pg::relation::toast_of(twin);
    // SAFETY: both relations exist, and are this transaction's alone.
    unsafe {
        std::iter::once(twin).chain(toast).for_each(|oid| pg_sys::ResetRelRewrite(oid));
        pg_sys::CommandCounterIncrement();
    }
}

/// Builds on `twin` an index like `index`. It checks uniqueness and exclusion at once, and its
/// errors name the original.
pub fn copy_index(index: Oid, twin: Oid, name: &str) -> Oid {
    let index = Relation::open(index, TableLock::Read);
    let layout = Relation::open(twin, TableLock::Exclusive).layout();
    // SAFETY: the twin has the columns of the index's table, in the same places.
    let build = || unsafe {
        let same_places = pg_sys::make_attrmap((*layout).natts);
        for number in 1..=(*layout).natts as i16 {
            *(*same_places).attnums.add(number as usize - 1) = number;
        }
        let copy =
            &mut *generateClonedIndexStmt(null_mut(), index.as_raw(), same_places, null_mut());
        copy.idxname = text::to_server(name).as_ptr().cast_mut();
        (copy.primary, copy.deferrable, copy.initdeferred) = (false, false, false);
        copy.isconstraint &= !copy.excludeOpNames.is_null();
        copy.reset_default_tblspc = true;
        let copy = version::define_index(twin, copy);
        pg_sys::CommandCounterIncrement();
        copy
    };
    error::renaming(name, &index.name(), build)
}

/// Runs ANALYZE on the twin of `table`, with any numbers of distinct values that were set by hand.
pub fn analyze(twin: Oid, table: Oid) {
    let name = Relation::locked(twin).qualified_name();
    let overrides = crate::pg::sql::select(&format!(
        "SELECT format('ALTER %I SET (n_distinct = %L)', attname, option_value)
         FROM pg_attribute, pg_options_to_table(attoptions)
         WHERE attrelid = {} AND NOT attisdropped AND option_name = 'n_distinct'",
        table.to_u32()
    ));
    for change in overrides {
        crate::pg::sql::execute(&format!("ALTER TABLE {name} {}", change.text(0)));
    }
    // Its indexes may rely on the caller's `search_path`.
    crate::pg::spi::Spi::connect(|spi| spi.execute(&format!("ANALYZE {name}")));
}

/// Gives the columns of table or index `to` the statistics of `from`. The caller must hold a lock
/// that keeps ANALYZE out.
pub fn move_statistics(from: Oid, to: Oid) {
    let columns = Relation::open(from, TableLock::Read).columns();
    let cache = SysCacheIdentifier::STATRELATTINH as i32;
    // SAFETY: the copies are rows of `pg_statistic`, whose first column is fixed in size.
    unsafe {
        pg_sys::RemoveStatistics(to, 0);
        let catalog = Catalog::open(pg_sys::StatisticRelationId);
        for column in columns {
            let (number, unused) = (Datum::from(column.index as i16 + 1), Datum::null());
            let row = pg_sys::SearchSysCacheCopy(cache, from.into(), number, false.into(), unused);
            if !row.is_null() {
                (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_statistic>(row)).starelid =
                    to;
                catalog.update(row);
                pg_sys::heap_freetuple(row);
            }
        }
        pg_sys::CommandCounterIncrement();
    }
}

/// Makes dropping `table` or the extension drop `twin` too.
pub fn drop_along_with(twin: Oid, table: Oid) {
    // SAFETY: the three objects exist.
    unsafe {
        let extension = pg_sys::get_extension_oid(c"pg_tally".as_ptr(), false);
        let extension =
            pg_sys::ObjectAddress { classId: pg_sys::ExtensionRelationId, ..address(extension) };
        for owner in [address(table), extension] {
            let automatic = pg_sys::DependencyType::DEPENDENCY_AUTO;
            pg_sys::recordDependencyOn(&address(twin), &owner, automatic);
        }
        pg_sys::CommandCounterIncrement();
    }
}

/// Drops a twin, or an index of one.
pub fn discard(relation: Oid) {
    // SAFETY: the server locks what it drops, and raises an error if it is in use.
    unsafe {
        let object = match pg_sys::get_index_constraint(relation) {
            Oid::INVALID => address(relation),
            constraint => pg_sys::ObjectAddress { classId: PG_CONSTRAINT, ..address(constraint) },
        };
        let (restrict, internal) =
            (pg_sys::DropBehavior::DROP_RESTRICT, pg_sys::PERFORM_DELETION_INTERNAL as i32);
        pg_sys::performDeletion(&object, restrict, internal);
        pg_sys::CommandCounterIncrement();
    }
}

pub(in crate::pg) fn address(relation: Oid) -> pg_sys::ObjectAddress {
    pg_sys::ObjectAddress {
        classId: pg_sys::RelationRelationId,
        objectId: relation,
        objectSubId: 0,
    }
}

/// The relation's storage parameters, or a null pointer.
fn options_of(relation: Oid) -> Datum {
    let (cache, unused) = (SysCacheIdentifier::RELOID as i32, Datum::null());
    let (column, mut is_null) = (pg_sys::Anum_pg_class_reloptions as i16, true);
    // SAFETY: the value points into a copy of the row, which is never freed.
    unsafe {
        let row = pg_sys::SearchSysCacheCopy(cache, relation.into(), unused, unused, unused);
        let options =
            row.as_mut().map(|row| pg_sys::SysCacheGetAttr(cache, row, column, &mut is_null));
        options.filter(|_| !is_null).unwrap_or(unused)
    }
}

/// Copies statistics targets, and the values of columns that were added after a row was stored.
/// The twin needs those once it holds the table's old rows. It must keep its own `attoptions`, where
/// recent minor releases store the version of each column of its row type.
fn copy_column_settings(table: &Relation, twin: Oid) {
    let mut fields = [
        pg_sys::Anum_pg_attribute_atthasmissing,
        pg_sys::Anum_pg_attribute_attmissingval,
        pg_sys::Anum_pg_attribute_attstattarget,
    ]
    .map(|field| field as i32);
    let cache = SysCacheIdentifier::ATTNUM as i32;
    // SAFETY: both tables have each column, and the values go into the fields that they came from.
    unsafe {
        let catalog = Catalog::open(pg_sys::AttributeRelationId);
        for column in table.columns() {
            let [original, row] = [table.oid(), twin]
                .map(|of| pg_sys::SearchSysCacheCopyAttNum(of, column.index as i16 + 1));
            let mut nulls = [false; 3];
            let mut values: [Datum; 3] = std::array::from_fn(|at| {
                pg_sys::SysCacheGetAttr(cache, original, fields[at] as i16, &mut nulls[at])
            });
            let (fields, values, nulls) =
                (fields.as_mut_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr());
            let layout = (*catalog.0).rd_att;
            catalog
                .update(pg_sys::heap_modify_tuple_by_cols(row, layout, 3, fields, values, nulls));
        }
        pg_sys::CommandCounterIncrement();
    }
}

/// A system catalog that is open for writing.
pub(in crate::pg) struct Catalog(pg_sys::Relation);

impl Catalog {
    const LOCK: pg_sys::LOCKMODE = pg_sys::RowExclusiveLock as pg_sys::LOCKMODE;

    pub(in crate::pg) fn open(catalog: Oid) -> Self {
        // SAFETY: the function raises an error unless there is such a table.
        Self(unsafe { pg_sys::table_open(catalog, Self::LOCK) })
    }

    /// # Safety
    /// `row` must be a changed copy of one of this catalog's rows.
    pub(in crate::pg) unsafe fn update(&self, row: HeapTuple) {
        // SAFETY: the caller vouches for the row.
        unsafe { pg_sys::CatalogTupleUpdate(self.0, &raw mut (*row).t_self, row) }
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the catalog is open, and not used again.
            unsafe { pg_sys::table_close(self.0, Self::LOCK) }
        }
    }
}
