//! Locks on tables, taken without opening them and with a limit on the wait.

use std::time::Duration;

use pgrx::pg_sys::{self, LOCKMODE, Oid};

use crate::pg::boundary::{check_cancel, server_functions};
use crate::pg::relation::TableLock;
use crate::pg::settings;

server_functions! {
    fn LockRelationOid(relation: Oid, mode: LOCKMODE);
    fn WaitForLockers(tag: pg_sys::LOCKTAG, mode: LOCKMODE, progress: bool);
}

/// Takes `lock`, or raises `lock_not_available` after `limit`. Others queue behind the request.
pub fn take(relation: Oid, lock: TableLock, limit: Duration) {
    // SAFETY: both functions accept any OID.
    unsafe {
        if !pg_sys::ConditionalLockRelationOid(relation, lock as LOCKMODE) {
            with_timeout(limit, || LockRelationOid(relation, lock as LOCKMODE));
        }
    }
}

/// Undoes one taking of `lock`.
pub fn release(relation: Oid, lock: TableLock) {
    // SAFETY: the server only warns about a lock that is not held.
    unsafe { pg_sys::UnlockRelationOid(relation, lock as LOCKMODE) }
}

/// As [`release`], for a lock that was taken in a subtransaction that has ended since.
pub fn release_inherited(relation: Oid, lock: TableLock) {
    // SAFETY: such a lock passes to the transaction's owner, not the statement's. Both are live.
    unsafe {
        let current = &raw mut pg_sys::CurrentResourceOwner;
        let statement = current.replace(pg_sys::CurTransactionResourceOwner);
        release(relation, lock);
        current.write(statement);
    }
}

/// Waits for the end of the transactions that now stand in the way of `lock`, for at most `limit`
/// each. Nobody queues behind this wait.
pub fn outwait_holders(relation: Oid, lock: TableLock, limit: Duration) {
    let tag = pg_sys::LOCKTAG {
        // SAFETY: this reads a variable on the server's one thread.
        locktag_field1: unsafe { pg_sys::MyDatabaseId }.into(),
        locktag_field2: relation.into(),
        locktag_type: pg_sys::LockTagType::LOCKTAG_RELATION as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    };
    // SAFETY: the tag is that of a relation.
    with_timeout(limit, || unsafe { WaitForLockers(tag, lock as LOCKMODE, false) });
}

/// The modes, as `pg_locks` names them, that stand in the way of `lock`.
pub fn conflicting_modes(lock: TableLock) -> Vec<Option<String>> {
    let modes = pg_sys::AccessShareLock as LOCKMODE..=pg_sys::AccessExclusiveLock as LOCKMODE;
    let method = pg_sys::DEFAULT_LOCKMETHOD as pg_sys::LOCKMETHODID;
    // SAFETY: all the modes are valid, and their names are static.
    unsafe {
        modes
            .filter(|&mode| pg_sys::DoLockModesConflict(mode, lock as LOCKMODE))
            .map(|mode| Some(crate::pg::names::read(pg_sys::GetLockmodeName(method, mode))))
            .collect()
    }
}

/// Runs `work`, in which a wait of `limit` for any lock raises `lock_not_available`.
pub fn with_timeout<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    let milliseconds = limit.as_millis().clamp(1, i32::MAX as u128).to_string();
    let result = settings::with(&[(c"lock_timeout", &milliseconds)], work);
    // A timeout that passed just as its lock was granted is still pending.
    check_cancel();
    result
}

/// The session's `lock_timeout`, if it has one.
pub fn session_timeout() -> Option<Duration> {
    // SAFETY: this reads a variable on the server's one thread.
    let milliseconds = unsafe { pg_sys::LockTimeout };
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds as u64))
}

/// How long a wait lasts before the server looks for a deadlock.
pub fn deadlock_timeout() -> Duration {
    // SAFETY: this reads a variable on the server's one thread.
    Duration::from_millis(unsafe { pg_sys::DeadlockTimeout } as u64)
}
