//! The writer's side of [marks](super::marks), which runs for every row of every statement.
//!
//! A row in the last row's segment costs a comparison. A statement's first row costs a look-up in
//! what its transaction has noted, and a transaction's first row two locks.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use pgrx::pg_sys::{Datum, Oid};

use super::marks::Mark;
use crate::cube::definition::{SegmentKey, Segmenting};
use crate::pg::call::Call;
use crate::pg::invalidation::{self, Watcher};
use crate::pg::relation::{self, TableLock};
use crate::pg::transaction::{self, Lock};
use crate::pg::{text, version};

/// Each takes a place in the server's table of locks.
const MAX_RELIED_ON: usize = 8;
/// A transaction that touches more segments than this marks whole partitions.
const MAX_MARKS: usize = 20_000;
/// A process forgets what it knows of rules or of committed marks when it has this many.
const MAX_REMEMBERED: usize = 1000;

type SharedSegmenting = Rc<RefCell<Segmenting>>;

thread_local! {
    /// How often this process has deleted marks, which may be its own transaction's.
    static CLEARINGS: Cell<u64> = const { Cell::new(0) };
    static NOTED: RefCell<Noted> = RefCell::default();
    /// Marks that were committed, and that no refresh has been heard of since.
    static COMMITTED: RefCell<HashSet<(Oid, Mark)>> = RefCell::default();
    /// By the column's type and the trigger's rule.
    static SEGMENTINGS: RefCell<HashMap<(Oid, Vec<u8>), SharedSegmenting>> = RefCell::default();
}

/// What the transaction has done.
#[derive(Default)]
struct Noted {
    transaction: u32,
    /// The marks that it has made or relies on, and since when.
    marks: HashMap<(Oid, Mark), transaction::Mark>,
}

/// What one trigger remembers from row to row of a statement.
struct Site {
    segmenting: SharedSegmenting,
    /// The last row's partition and segment, and [`CLEARINGS`] at that time.
    last: Option<(Oid, SegmentKey, u64)>,
}

pub fn init() {
    invalidation::watch_definitions::<Noted>();
}

impl Watcher for Noted {
    fn changed(relation: Option<Oid>) {
        COMMITTED
            .with_borrow_mut(|known| known.retain(|it| relation.is_some_and(|cube| cube != it.0)));
    }
}

/// For a refresh to call when it has deleted marks.
pub fn forget_marks() {
    CLEARINGS.set(CLEARINGS.get() + 1);
    NOTED.with_borrow_mut(|noted| noted.marks.clear());
    Noted::changed(None);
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
            context.keep_until_reset(Site { segmenting: segmenting_for(call), last: None })
        });
        let is_same = |(last, key, clearings): &(Oid, SegmentKey, u64)| {
            (*last, *clearings) == (leaf, CLEARINGS.get())
                && site.segmenting.borrow().is_in(value, key)
        };
        if !site.last.as_ref().is_some_and(is_same) {
            let key = site.segmenting.borrow_mut().key_of(value);
            site.last = note(cube, leaf, key).map(|key| (leaf, key, CLEARINGS.get()));
        }
    }
    false
}

fn segmenting_for(call: Call) -> SharedSegmenting {
    let Some(rule) = call.nullable::<&[u8]>(3) else { return Rc::new(Segmenting::None.into()) };
    let key = (call.argument_type(2), rule.to_vec());
    SEGMENTINGS.with_borrow_mut(|known| {
        if known.len() > MAX_REMEMBERED {
            known.clear();
        }
        let by_rule = |(of, rule): &(Oid, Vec<u8>)| {
            let segmenting =
                Segmenting::of_type(crate::pg::catalog::base_type(*of), &text::from_server(rule));
            Rc::new(segmenting.unwrap_or(Segmenting::None).into())
        };
        known.entry(key).or_insert_with_key(by_rule).clone()
    })
}

/// Returns the key that is now marked.
#[inline(never)]
fn note(cube: Oid, leaf: Oid, key: SegmentKey) -> Option<SegmentKey> {
    NOTED.with_borrow_mut(|noted| {
        if noted.transaction != version::local_transaction_id() {
            *noted = Noted { transaction: version::local_transaction_id(), marks: HashMap::new() };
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
            if noted.marks.len() >= MAX_RELIED_ON || !rely_on(&entry) {
                entry.1.write(cube);
            }
            noted.marks.insert(entry.clone(), transaction::Mark::now());
        }
        Some(entry.1.key)
    })
}

/// Whether such a mark is committed, and now stays until this transaction ends.
fn rely_on(entry: &(Oid, Mark)) -> bool {
    let (&(cube, ref mark), refresh) = (entry, Lock::RefreshingCube(entry.0));
    if !refresh.try_share() {
        return false;
    }
    // A refresh tells of itself before it lets go of its lock.
    invalidation::hear_changes();
    let is_known = COMMITTED.with_borrow(|known| known.contains(entry));
    let is_there = is_known || mark.is_committed(cube);
    if is_there && !is_known {
        COMMITTED.with_borrow_mut(|known| {
            if known.len() > MAX_REMEMBERED {
                known.clear();
            }
            known.insert(entry.clone());
        });
    }
    let is_held = is_there && mark.lock(cube).try_share();
    refresh.release_share();
    is_held
}
