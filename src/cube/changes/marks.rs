//! Marks: rows which say that a segment has changed since it was built.
//!
//! A writer adds a mark, and a refresh deletes those that its snapshot sees, so neither waits for
//! the other. To spare each of many small transactions a mark of its own, a writer may rely on one
//! that is there. It then holds a shared lock on that mark, and a refresh leaves locked marks alone.
//! While a refresh runs, no writer starts to rely on a mark.

use std::collections::BTreeSet;

use pgrx::pg_sys::Oid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::cube::definition::SegmentKey;
use crate::cube::storage::{Manifest, Table};
use crate::pg::invalidation;
use crate::pg::snapshot;
use crate::pg::transaction::Lock;

/// A mark of another version stands for the whole cube.
const VERSION: u8 = 1;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark {
    pub leaf: u32,
    pub key: SegmentKey,
}

impl Mark {
    fn bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("it is plain data")
    }

    pub fn write(&self, cube: Oid) {
        let bytes = self.bytes();
        Table::State.write(cube, Self::blob(&bytes), &bytes);
    }

    /// Whether another transaction has committed such a mark.
    pub fn is_committed(&self, cube: Oid) -> bool {
        let bytes = self.bytes();
        Table::State.has_committed(cube, Self::blob(&bytes), &bytes)
    }

    /// The lock that keeps a refresh from deleting such marks.
    pub fn lock(&self, cube: Oid) -> Lock {
        Lock::RelyingOnMark(cube, Self::blob(&self.bytes()) as u32)
    }

    /// The blob that marks with these bytes are stored in.
    fn blob(bytes: &[u8]) -> u64 {
        xxh3_64(bytes) >> 1 | (Manifest::BLOB + 1)
    }
}

/// Shows `visit` the blob of each different mark in the active snapshot, and the mark if it can be
/// read.
pub fn each(cube: Oid, mut visit: impl FnMut(u64, Option<Mark>)) {
    let mut previous = Vec::new();
    Table::State.read(cube, None, |blob, bytes| {
        if blob != Manifest::BLOB && previous != bytes {
            previous = bytes.to_vec();
            visit(
                blob,
                bytes.strip_prefix(&[VERSION]).and_then(|it| postcard::from_bytes(it).ok()),
            );
        }
    });
}

/// The marks that a refresh may not delete, since writers rely on them.
pub struct Relied(BTreeSet<u64>);

impl Relied {
    /// The caller must hold the lock for refreshing, and take its snapshot afterwards.
    pub fn find(cube: Oid) -> Self {
        let mut relied = BTreeSet::new();
        snapshot::with_latest(|| {
            each(cube, |blob, _| {
                let lock = Lock::RelyingOnMark(cube, blob as u32);
                if lock.try_acquire() { lock.release() } else { _ = relied.insert(blob) }
            });
        });
        Self(relied)
    }

    pub fn includes(&self, mark: &Mark) -> bool {
        self.0.contains(&Mark::blob(&mark.bytes()))
    }

    /// Deletes the other marks of the active snapshot.
    pub fn delete_others(&self, cube: Oid) {
        Table::State.delete(cube, None, |blob| blob != Manifest::BLOB && !self.0.contains(&blob));
        // Writers remember marks until they hear this.
        invalidation::invalidate_plans(cube);
        super::noting::forget_marks();
    }
}
