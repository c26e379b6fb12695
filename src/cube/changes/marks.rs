//! Marks: rows which say that a segment has changed since it was built.
//!
//! A writer adds a mark, and a refresh deletes those that its snapshot sees, so neither waits for
//! the other. To spare each of many small transactions a mark of its own, a writer may rely on one
//! that is there. It then holds a shared lock on that mark, and a refresh leaves locked marks alone.
//! While a refresh runs, no writer starts to rely on a mark.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use pgrx::pg_sys::{Datum, Oid};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::cube::definition::{SegmentKey, Segmenting};
use crate::cube::storage::{Manifest, Table};
use crate::pg::call::Call;
use crate::pg::heap::Sight;
use crate::pg::relation::{self, TableLock};
use crate::pg::transaction::{self, Lock};
use crate::pg::{partitions, snapshot, version};

/// A mark of another version stands for the whole cube.
const VERSION: u8 = 1;
/// Each takes a place in the server's table of locks.
const MAX_RELIED_ON: usize = 8;
/// A transaction that touches more segments than this marks whole partitions.
const MAX_MARKS: usize = 20_000;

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

    /// The blob that marks with these bytes are stored in.
    fn blob(bytes: &[u8]) -> u64 {
        xxh3_64(bytes) >> 1 | (Manifest::BLOB + 1)
    }
}

/// Shows `visit` the blob of each different mark in the active snapshot, and the mark if it can be
/// read.
pub fn each(cube: Oid, mut visit: impl FnMut(u64, Option<Mark>)) {
    let mut previous = Vec::new();
    Table::State.read(cube, None, Sight::Statement, |blob, bytes| {
        if blob != Manifest::BLOB && previous != bytes {
            previous = bytes.to_vec();
            visit(
                blob,
                bytes.strip_prefix(&[VERSION]).and_then(|it| postcard::from_bytes(it).ok()),
            );
        }
        true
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
        CLEARINGS.set(CLEARINGS.get() + 1);
    }
}

thread_local! {
    /// How often this process has deleted marks, which may be its own transaction's.
    static CLEARINGS: Cell<u64> = const { Cell::new(0) };
    static NOTED: RefCell<Noted> = RefCell::default();
}

/// The marks that the transaction has made or relies on, and since when.
#[derive(Default)]
struct Noted {
    as_of: (u32, u64),
    marks: HashMap<(Oid, Mark), transaction::Mark>,
}

/// What one trigger remembers from row to row of a statement.
struct Site {
    segmenting: Segmenting,
    /// The last row's partition and segment, and [`CLEARINGS`] at that time.
    last: Option<(Oid, SegmentKey, u64)>,
}

/// `tally.note_change(cube, partition, value, rule)`, the condition of the triggers. Marking here
/// rather than in a trigger's function spares each row a queued event and a second fetch.
#[inline]
pub fn note_change(call: Call) -> bool {
    let (Some(cube), Some(leaf)) = (call.nullable::<Oid>(0), call.nullable::<Oid>(1)) else {
        return false;
    };
    let value = call.nullable::<Datum>(2);
    // SAFETY: this function keeps nothing else there. The value is of the type that the site is for.
    unsafe {
        let site: &mut &mut Site = call.site_state(|context| {
            let of = partitions::base_type(call.argument_type(2));
            let by_rule = |rule: String| Segmenting::of_type(of, &rule).ok();
            let segmenting = call.nullable(3).and_then(by_rule).unwrap_or(Segmenting::None);
            context.keep_until_reset(Site { segmenting, last: None })
        });
        let is_same = |(last, key, clearings): &(Oid, SegmentKey, u64)| {
            (*last, *clearings) == (leaf, CLEARINGS.get()) && site.segmenting.is_in(value, key)
        };
        if !site.last.as_ref().is_some_and(is_same) {
            let key = note(cube, leaf, site.segmenting.key_of(value));
            site.last = key.map(|key| (leaf, key, CLEARINGS.get()));
        }
    }
    false
}

/// Returns the key that is now marked.
#[inline(never)]
fn note(cube: Oid, leaf: Oid, key: SegmentKey) -> Option<SegmentKey> {
    NOTED.with_borrow_mut(|noted| {
        let now = (version::local_transaction_id(), CLEARINGS.get());
        if noted.as_of != now {
            *noted = Noted { as_of: now, marks: HashMap::new() };
        }
        let is_long =
            matches!(&key, SegmentKey::Value(_, bytes) if bytes.len() > SegmentKey::MAX_BYTES);
        let key = if is_long || noted.marks.len() >= MAX_MARKS { SegmentKey::All } else { key };
        let entry = (cube, Mark { leaf: leaf.to_u32(), key });
        if !noted.marks.get(&entry).is_some_and(|since| since.stands()) {
            // Anyone can call the function, but only a writer of the table has this lock.
            if !relation::is_locked(leaf, TableLock::Write) {
                return None;
            }
            if noted.marks.len() >= MAX_RELIED_ON || !rely_on(cube, &entry.1.bytes()) {
                entry.1.write(cube);
            }
            noted.marks.insert(entry.clone(), transaction::Mark::now());
        }
        Some(entry.1.key)
    })
}

/// Whether such a mark is there, and now stays until this transaction ends.
fn rely_on(cube: Oid, bytes: &[u8]) -> bool {
    let (refresh, blob, mut is_there) = (Lock::RefreshingCube(cube), Mark::blob(bytes), false);
    if !refresh.try_share() {
        return false;
    }
    Table::State.read(cube, Some(blob), Sight::Latest, |_, stored| {
        is_there = stored == bytes;
        !is_there
    });
    let is_held = is_there && Lock::RelyingOnMark(cube, blob as u32).try_share();
    refresh.release_share();
    is_held
}
