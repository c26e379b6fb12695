//! Exchanges the storage of a table and its [twin](crate::pg::twin), as CLUSTER does at its end.
//!
//! Only catalog rows change, so the time does not depend on the table's size and a rollback undoes
//! it. The table and its indexes keep their OIDs, and so all that refers to them.

use pgrx::pg_sys::{self, Datum, FormData_pg_class, Oid};

use crate::pg::boundary::server_functions;
use crate::pg::relation::{Relation, TableLock, toast_of};
use crate::pg::twin::{Catalog, address};
use crate::pg::{text, version};

server_functions! {
    fn CheckTableForSerializableConflictIn(table: pg_sys::Relation);
    fn TransferPredicateLocksToHeapRelation(relation: pg_sys::Relation);
    fn toast_get_valid_index(toast: Oid, lock: pg_sys::LOCKMODE) -> Oid;
}

/// Gives `table` the storage of `twin`, which holds `rows` frozen rows, and the twin the table's.
/// `indexes` pairs each index of the table with its copy.
pub fn exchange(table: Oid, twin: Oid, indexes: &[(Oid, Oid)], rows: u64) {
    let open = |oid| Relation::open(oid, TableLock::Exclusive);
    let (table, twin) = (open(table), open(twin));
    // An index left with entries for the old storage would return wrong rows.
    assert!(table.indexes().iter().eq(indexes.iter().map(|(index, _)| index)));
    assert!(table.is_heap() && table.class().relpersistence == twin.class().relpersistence);
    let toasts = (toast_of(table.oid()), toast_of(twin.oid()));
    // SAFETY: the relations are open and exclusively locked. As for TRUNCATE, no query of this
    // session may be reading the table, and serializable readers conflict with the change.
    unsafe {
        pg_sys::CheckTableNotInUse(table.as_raw(), c"replace the rows of".as_ptr());
        CheckTableForSerializableConflictIn(table.as_raw());
        exchange_files(&table, &twin);
        for &(index, copy) in indexes {
            exchange_files(&open(index), &open(copy));
        }
        hand_over_toasts([(toasts.0, twin.oid()), (toasts.1, table.oid())]);
        // Autovacuum goes by these counts. The twin's rows were never its own.
        pg_sys::pgstat_count_truncate(table.as_raw());
        pg_sys::pgstat_count_heap_insert(table.as_raw(), rows as i64);
        pg_sys::pgstat_count_truncate(twin.as_raw());
    }
}

/// # Safety
/// Both must be exclusively locked, and able to read each other's storage.
unsafe fn exchange_files(relation: &Relation, donor: &Relation) {
    let (cache, unused) = (pg_sys::SysCacheIdentifier::RELOID as i32, Datum::null());
    // SAFETY: the copies are two rows of `pg_class`, in which only fixed fields change.
    unsafe {
        // Predicate locks name pages and rows of the storage that is leaving.
        TransferPredicateLocksToHeapRelation(relation.as_raw());
        let rows = [relation, donor]
            .map(|it| pg_sys::SearchSysCacheCopy(cache, it.oid().into(), unused, unused, unused));
        let [a, b] = rows.map(|row| &mut *pg_sys::heap_tuple_get_struct::<FormData_pg_class>(row));
        version::swap_storage_fields(a, b);
        version::hand_over_storage(relation.as_raw(), donor.as_raw());
        let catalog = Catalog::open(pg_sys::RelationRelationId);
        rows.into_iter().for_each(|row| catalog.update(row));
        pg_sys::CommandCounterIncrement();
    }
}

/// Makes each TOAST table depend on its new owner, and bear its name. Stored values point to a
/// TOAST table by OID, so it goes along with them whole.
///
/// # Safety
/// `pg_class` must already link each owner to its TOAST table.
unsafe fn hand_over_toasts(moves: [(Option<Oid>, Oid); 2]) {
    // SAFETY: the server locks what it renames, and a TOAST table has no other dependency.
    unsafe {
        let rename = |toast: Oid, name: String| {
            let index = toast_get_valid_index(toast, TableLock::Exclusive as _);
            let index_name = text::to_server(&format!("{name}_index")).as_ptr();
            pg_sys::RenameRelationInternal(toast, text::to_server(&name).as_ptr(), true, false);
            pg_sys::RenameRelationInternal(index, index_name, true, true);
            pg_sys::CommandCounterIncrement();
        };
        if let (Some(toast), _) = moves[1] {
            rename(toast, format!("pg_toast_{}_new", toast.to_u32()));
        }
        for (toast, owner) in moves {
            let Some(toast) = toast else { continue };
            pg_sys::deleteDependencyRecordsFor(pg_sys::RelationRelationId, toast, false);
            let internal = pg_sys::DependencyType::DEPENDENCY_INTERNAL;
            pg_sys::recordDependencyOn(&address(toast), &address(owner), internal);
            rename(toast, format!("pg_toast_{}", owner.to_u32()));
        }
    }
}
