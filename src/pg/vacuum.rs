//! Vacuums a table of our own from within a transaction.

use pgrx::pg_sys::{self, Oid, VacOptValue};

use super::boundary::server_functions;
use super::locks;
use super::relation::{Relation, TableLock};

server_functions! {
    fn heap_vacuum_rel(table: pg_sys::Relation, options: *mut pg_sys::VacuumParams, ring: pg_sys::BufferAccessStrategy);
}

/// Makes the room of dead rows in a heap reusable, unless somebody is already at it. The table is
/// not shortened, which would have to lock readers out.
pub fn if_idle(table: Oid) {
    // SAFETY: the function accepts any OID.
    if !unsafe { pg_sys::ConditionalLockRelationOid(table, TableLock::Maintain as _) } {
        return;
    }
    let relation = Relation::open(table, TableLock::Read);
    assert!(relation.is_heap());
    let mut options = pg_sys::VacuumParams {
        options: pg_sys::VACOPT_VACUUM,
        freeze_min_age: -1,
        freeze_table_age: -1,
        multixact_freeze_min_age: -1,
        multixact_freeze_table_age: -1,
        log_min_duration: -1,
        index_cleanup: VacOptValue::VACOPTVALUE_ENABLED,
        truncate: VacOptValue::VACOPTVALUE_DISABLED,
        nworkers: -1,
        ..Default::default()
    };
    // SAFETY: the heap is open and locked as for VACUUM. Unlike that command, this process does not
    // tell others to disregard its snapshot, so all that any transaction can see stays.
    unsafe { heap_vacuum_rel(relation.as_raw(), &mut options, std::ptr::null_mut()) };
    locks::release(table, TableLock::Maintain);
}
