//! Tells other sessions, and hears from them, that a relation has changed.

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary::enter_unless_exiting;

/// Has all sessions plan their statements on a relation again, once this transaction commits.
pub fn invalidate_plans(relation: Oid) {
    // SAFETY: the function raises an error if there is no such relation.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation) }
}

/// Takes in what other sessions have changed and committed, as taking a lock on a table does.
pub fn hear_changes() {
    // SAFETY: the server may do this between any two of its calls.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

/// Has the server call `W::changed` whenever the definition of a relation may have changed.
pub fn watch_definitions<W: Watcher>() {
    extern "C-unwind" fn on_relation<W: Watcher>(_: pg_sys::Datum, relation: Oid) {
        enter_unless_exiting(|| W::changed((relation != Oid::INVALID).then_some(relation)));
    }
    extern "C-unwind" fn on_schema<W: Watcher>(_: pg_sys::Datum, _: i32, _: u32) {
        enter_unless_exiting(|| W::changed(None));
    }
    let (schemas, nothing) =
        (pg_sys::SysCacheIdentifier::NAMESPACEOID as i32, pg_sys::Datum::null());
    // SAFETY: the library is never unloaded, so the callbacks stay valid.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation::<W>), nothing);
        pg_sys::CacheRegisterSyscacheCallback(schemas, Some(on_schema::<W>), nothing);
    }
}

pub trait Watcher {
    /// `None` stands for any relation. This can run inside any server call, and must make none.
    fn changed(relation: Option<Oid>);
}
