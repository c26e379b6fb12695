//! Notices the one TRUNCATE that leaves no trace.
//!
//! TRUNCATE gives a table new storage, unless the transaction has itself made the storage that it
//! has. A segment can record such storage only if the same transaction built it. This library is
//! loaded then, so a hook is enough.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::OnceLock;

use pgrx::pg_sys::{self, ObjectAccessType, Oid};

use super::marks::Mark;
use crate::cube::definition::SegmentKey;
use crate::pg::boundary::{enter, protect};
use crate::pg::version;

static PREVIOUS_HOOK: OnceLock<pg_sys::object_access_hook_type> = OnceLock::new();

thread_local! {
    /// A transaction, and the cubes and partitions that it has built.
    static BUILT: RefCell<(u32, Vec<(Oid, Oid)>)> = const { RefCell::new((0, Vec::new())) };
}

pub fn watch(cube: Oid, leaves: impl Iterator<Item = Oid>) {
    BUILT.with_borrow_mut(|(transaction, built)| {
        if std::mem::replace(transaction, version::local_transaction_id()) != *transaction {
            built.clear();
        }
        built.extend(leaves.map(|leaf| (cube, leaf)));
        built.sort_unstable_by_key(|(cube, leaf)| (cube.to_u32(), leaf.to_u32()));
        built.dedup();
    });
    // SAFETY: this runs on the server's one thread, and the library is never unloaded.
    PREVIOUS_HOOK
        .get_or_init(|| unsafe { (&raw mut pg_sys::object_access_hook).replace(Some(on_access)) });
}

unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: i32,
    detail: *mut c_void,
) {
    enter(|| {
        if let Some(&Some(previous)) = PREVIOUS_HOOK.get() {
            // SAFETY: the arguments are the server's, and the closure owns nothing.
            unsafe { protect(|| previous(access, class, object, part, detail)) };
        }
        if access == ObjectAccessType::OAT_TRUNCATE {
            let (transaction, built) = BUILT.with_borrow(Clone::clone);
            let is_ours = |&(_, leaf): &(Oid, Oid)| {
                leaf == object && transaction == version::local_transaction_id()
            };
            for (cube, leaf) in built.into_iter().filter(is_ours) {
                Mark { leaf: leaf.to_u32(), key: SegmentKey::All }.write(cube);
            }
        }
    });
}
