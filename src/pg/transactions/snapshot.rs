//! Chooses which rows a read sees, and tells when that may have changed.

use std::cell::Cell;

use pgrx::pg_sys::{self, CommandId, Oid};

use crate::pg::version;

// These are called for every row, so they skip the error guard: each only reads a variable.
unsafe extern "C" {
    fn GetActiveSnapshot() -> pg_sys::Snapshot;
    fn ActiveSnapshotSet() -> bool;
    fn GetCurrentCommandId(will_write: bool) -> CommandId;
    fn GetCurrentSubTransactionId() -> pg_sys::SubTransactionId;
    fn GetUserId() -> Oid;
}

/// Runs `work` with the snapshot that a new statement would get at this isolation level.
pub fn with_new<T>(work: impl FnOnce() -> T) -> T {
    with(pg_sys::GetTransactionSnapshot, work)
}

/// Runs `work` with a snapshot of all that has been committed, at any isolation level.
pub fn with_latest<T>(work: impl FnOnce() -> T) -> T {
    with(pg_sys::GetLatestSnapshot, work)
}

fn with<T>(take: unsafe fn() -> pg_sys::Snapshot, work: impl FnOnce() -> T) -> T {
    // SAFETY: pushing copies the snapshot. After an error the server pops it.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::PushActiveSnapshot(take());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Runs `work` with the snapshot of a query that may be older than the active one.
///
/// # Safety
/// `snapshot` must be registered.
pub unsafe fn with_given<T>(snapshot: pg_sys::Snapshot, work: impl FnOnce() -> T) -> T {
    // SAFETY: the caller vouches for the snapshot. After an error the server pops it.
    unsafe {
        pg_sys::PushActiveSnapshot(snapshot);
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Whether a statement is running.
pub fn is_set() -> bool {
    // SAFETY: the function reads a variable.
    unsafe { ActiveSnapshotSet() }
}

/// The snapshot of the running statement.
pub(in crate::pg) fn active() -> pg_sys::Snapshot {
    // SAFETY: there is a snapshot to get, or we stop.
    unsafe {
        assert!(ActiveSnapshotSet(), "no statement is running");
        GetActiveSnapshot()
    }
}

/// The running statement sees what this transaction's commands before this one have written.
#[inline]
pub fn command() -> CommandId {
    // SAFETY: the active snapshot is live.
    unsafe { (*active()).curcid }
}

thread_local! {
    /// How many command ids went to [`only_inserting`], modulo 2^32.
    static INSERTING_COMMANDS: Cell<CommandId> = const { Cell::new(0) };
}

/// While this stays equal, a row that the caller has read is still there for it, unchanged.
///
/// State at a call site needs it: PL/pgSQL and cursors keep such state across statements,
/// subtransactions and changes of role.
#[derive(Clone, Copy, PartialEq)]
pub struct Epoch {
    transaction: (pg_sys::LocalTransactionId, pg_sys::SubTransactionId),
    /// With the same `xmax`, the running transactions can only become fewer.
    snapshot: (pg_sys::TransactionId, u32, i32, CommandId),
    writes: CommandId,
    user: Oid,
}

impl Epoch {
    #[inline]
    pub fn now() -> Self {
        // SAFETY: a statement is running, so there is a transaction, and its snapshot is live.
        unsafe {
            let snapshot = &*active();
            Self {
                transaction: (version::local_transaction_id(), GetCurrentSubTransactionId()),
                snapshot: (snapshot.xmax, snapshot.xcnt, snapshot.subxcnt, snapshot.curcid),
                writes: GetCurrentCommandId(false).wrapping_sub(INSERTING_COMMANDS.get()),
                user: GetUserId(),
            }
        }
    }
}

/// Runs one INSERT without starting a new [`Epoch`], unless it sets off other writes.
pub fn only_inserting<T>(insert: impl FnOnce() -> T) -> T {
    // SAFETY: a transaction is running.
    let command = || unsafe { GetCurrentCommandId(false) };
    let outer = command();
    // SAFETY: the statement that called us has its own copy of its command id.
    unsafe { pg_sys::CommandCounterIncrement() };
    let own = command();
    let result = insert();
    if command() == own + 1 {
        INSERTING_COMMANDS.set(INSERTING_COMMANDS.get().wrapping_add(command() - outer));
    }
    result
}
