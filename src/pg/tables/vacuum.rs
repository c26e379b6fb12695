//! Vacuums a table of our own from within a transaction.

use pgrx::pg_sys::{self, Oid, VacOptValue};

use crate::pg::boundary::server_functions;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{locks, settings};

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
    if could_meet_a_cursor(&relation) {
        return locks::release(table, TableLock::Maintain);
    }
    let mut options = pg_sys::VacuumParams {
        options: pg_sys::VACOPT_VACUUM,
        freeze_min_age: -1,
        freeze_table_age: i32::MAX,
        multixact_freeze_min_age: -1,
        multixact_freeze_table_age: i32::MAX,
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

/// A vacuum fails on a page that this session pins. From 95% of the age at which autovacuum steps
/// in, it also waits for those that other sessions pin.
fn could_meet_a_cursor(table: &Relation) -> bool {
    let limit = settings::show(c"autovacuum_freeze_max_age").and_then(|it| it.parse::<u32>().ok());
    // SAFETY: the table is open.
    let (now, table, entry) = unsafe {
        (pg_sys::ReadNextFullTransactionId(), &*table.as_raw(), &*(*table.as_raw()).rd_rel)
    };
    let age = (now.value as u32).wrapping_sub(entry.relfrozenxid.into());
    table.rd_refcnt > 1 || age > limit.expect("it is a number") / 10 * 9
}
