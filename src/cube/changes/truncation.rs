//! Notices the one TRUNCATE that leaves no trace.
//!
//! TRUNCATE gives a table new storage, unless the transaction has itself made the storage that it
//! has. A segment can record such storage only if the same transaction built it. This library is
//! loaded then, so a hook is enough.

use std::cell::RefCell;
use std::sync::Once;

use pgrx::pg_sys::Oid;

use super::marks::Mark;
use crate::cube::definition::SegmentKey;
use crate::pg::object_access::{self, Access};
use crate::pg::version;

static HOOK: Once = Once::new();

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
    HOOK.call_once(|| object_access::watch(on_access));
}

fn on_access(access: Access) {
    let Access::TableTruncated(table) = access else { return };
    let (transaction, built) = BUILT.with_borrow(Clone::clone);
    if transaction == version::local_transaction_id() {
        for (cube, leaf) in built.into_iter().filter(|&(_, leaf)| leaf == table) {
            Mark { leaf: leaf.to_u32(), key: SegmentKey::All }.write(cube);
        }
    }
}
