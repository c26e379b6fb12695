//! Subtransactions, and locks that last until the transaction ends.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary::server_functions;
use crate::pg::error::{Caught, SqlState};

server_functions! {
    fn LockAcquire(
        tag: *const pg_sys::LOCKTAG,
        mode: pg_sys::LOCKMODE,
        for_session: bool,
        never_wait: bool,
    ) -> pg_sys::LockAcquireResult::Type;
}

pub fn is_read_only() -> bool {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::XactReadOnly }
}

/// Raises an error in a read-only transaction, and so on a standby.
pub fn require_writable(command: &CStr) {
    // SAFETY: the function only reads the name.
    unsafe { pg_sys::PreventCommandIfReadOnly(command.as_ptr()) }
}

/// Whether all statements share one snapshot: REPEATABLE READ or SERIALIZABLE.
pub fn has_fixed_snapshot() -> bool {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

pub fn is_serializable() -> bool {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::XactIsoLevel == pg_sys::XACT_SERIALIZABLE as i32 }
}

/// Writes this transaction's log to disk, so that its commit has little left to wait for.
pub fn flush_log() {
    // SAFETY: the position is the end of a record that this process wrote, or zero.
    unsafe { pg_sys::XLogFlush(pg_sys::XactLastRecEnd) }
}

/// Runs `work` in a subtransaction. If it fails with `tolerated`, undoes it and returns `None`.
/// Any other error goes on unchanged.
pub fn attempt<T>(tolerated: SqlState, work: impl FnOnce() -> T) -> Option<T> {
    match catch(work) {
        Err(error) if !error.is(tolerated) => error.raise(),
        outcome => outcome.ok(),
    }
}

/// As [`attempt`], for any error that a function raises about its arguments. In a parallel query,
/// which can have no subtransaction, this gives `None` untried.
pub fn if_data_allows<T>(work: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: this reads the transaction's state.
    if unsafe { pg_sys::IsInParallelMode() } {
        return None;
    }
    let classes = [SqlState::ERRCODE_DATA_EXCEPTION, SqlState::ERRCODE_FEATURE_NOT_SUPPORTED];
    match catch(work) {
        Err(error) if !classes.into_iter().any(|class| error.is_of_class(class)) => error.raise(),
        outcome => outcome.ok(),
    }
}

/// Runs `work` in a subtransaction. If it fails, undoes it and releases the locks that it took.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    // SAFETY: this is how PL/pgSQL runs a block with an EXCEPTION clause. The subtransaction ends
    // on both paths.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let outcome = Caught::from(work);
        match outcome {
            Ok(_) => pg_sys::ReleaseCurrentSubTransaction(),
            Err(_) => pg_sys::RollbackAndReleaseCurrentSubTransaction(),
        }
        pg_sys::CurrentMemoryContext = memory;
        pg_sys::CurrentResourceOwner = owner;
        outcome
    }
}

/// The number of the running command within its transaction.
pub fn command() -> pg_sys::CommandId {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::GetCurrentCommandId(false) }
}

/// A moment in a transaction that writes. A rollback to a savepoint may undo it.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark(pg_sys::TransactionId);

impl Mark {
    pub fn now() -> Self {
        // SAFETY: a transaction is running.
        Self(unsafe { pg_sys::GetCurrentTransactionId() })
    }

    /// Whether what was done at that moment still stands, in a transaction that has not ended.
    pub fn stands(self) -> bool {
        // SAFETY: the function accepts any id.
        unsafe { pg_sys::TransactionIdIsCurrentTransactionId(self.0) }
    }
}

/// Work at the end of each transaction: see [`watch_endings`].
pub trait Ending {
    /// Deferred triggers have run. This may write, and may fail the transaction.
    fn before_commit();
    fn before_prepare();
    /// The transaction is over, in whichever way. This must not call the server.
    fn forget();
}

pub fn watch_endings<E: Ending>() {
    use pg_sys::XactEvent::*;

    extern "C-unwind" fn on_event<E: Ending>(event: Type, _: *mut std::ffi::c_void) {
        crate::pg::boundary::enter_unless_exiting(|| match event {
            XACT_EVENT_PRE_COMMIT => E::before_commit(),
            XACT_EVENT_PRE_PREPARE => E::before_prepare(),
            XACT_EVENT_COMMIT | XACT_EVENT_ABORT | XACT_EVENT_PREPARE => E::forget(),
            _ => {}
        });
    }
    // SAFETY: the library is never unloaded, so the callback stays valid.
    unsafe { pg_sys::RegisterXactCallback(Some(on_event::<E>), std::ptr::null_mut()) }
}

/// An exclusive lock on an activity in this database. `pg_locks` lists it as an advisory lock.
#[derive(Clone, Copy)]
pub enum Lock {
    AddingDictionaryKeys,
    NumberingVersion(Oid),
    RefreshingCube(Oid),
    /// A cube, and the hash of one of its marks.
    RelyingOnMark(Oid, u32),
}

impl Lock {
    /// The `objsubid` of our locks. Those that SQL functions take have 1 or 2, so none can collide.
    const CLASS: u16 = u16::from_be_bytes(*b"ta");
    const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as pg_sys::LOCKMODE;
    const SHARED: pg_sys::LOCKMODE = pg_sys::ShareLock as pg_sys::LOCKMODE;

    /// Waits for the lock, and tells whether the transaction was without it until now.
    pub fn acquire(self) -> bool {
        self.request(Self::MODE, false) == pg_sys::LockAcquireResult::LOCKACQUIRE_OK
    }

    /// Takes the lock if that needs no wait, and tells whether it did.
    pub fn try_acquire(self) -> bool {
        self.request(Self::MODE, true) != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    /// The same for a share of the lock, which keeps out only those who want it whole.
    pub fn try_share(self) -> bool {
        self.request(Self::SHARED, true) != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    fn request(self, mode: pg_sys::LOCKMODE, never_wait: bool) -> pg_sys::LockAcquireResult::Type {
        // SAFETY: the server copies the tag.
        unsafe { LockAcquire(&self.tag(), mode, false, never_wait) }
    }

    /// Undoes one `acquire` of this subtransaction.
    pub fn release(self) {
        // SAFETY: the server only warns about a lock that is not held.
        unsafe { pg_sys::LockRelease(&self.tag(), Self::MODE, false) };
    }

    pub fn release_share(self) {
        // SAFETY: as in `release`.
        unsafe { pg_sys::LockRelease(&self.tag(), Self::SHARED, false) };
    }

    fn tag(self) -> pg_sys::LOCKTAG {
        let (activity, table) = match self {
            Self::AddingDictionaryKeys => (1, Oid::INVALID),
            Self::NumberingVersion(table) => (2, table),
            Self::RefreshingCube(cube) => (3, cube),
            Self::RelyingOnMark(cube, hash) => (hash | 1 << 31, cube),
        };
        pg_sys::LOCKTAG {
            // SAFETY: this reads a variable on the server's one thread.
            locktag_field1: unsafe { pg_sys::MyDatabaseId }.into(),
            locktag_field2: table.into(),
            locktag_field3: activity,
            locktag_field4: Self::CLASS,
            locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
        }
    }
}
