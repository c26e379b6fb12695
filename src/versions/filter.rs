//! Decides which rows of a table and of its entries make up a version.
//!
//! A query that asks about few keys gets each answer from the indexes. Once it has asked about so
//! many that it is cheaper, all the [`Changed`] keys are read into memory.

use tally_core::Vec;

use super::access;
use super::changed::Changed;
use super::log::Log;
use super::store::{Entry, Store};
use crate::pg::call::Call;
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::{Bound, Place, Search, Sight};
use crate::pg::memory::Context;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::value::Value;

/// The arguments are a store, a version, the transaction's own batch, an entry and then the key.
const FIRST_KEY_ARGUMENT: usize = 4;
/// About this many entries can be read in the time of one look-up.
const ENTRIES_PER_LOOKUP: i64 = 20;
/// A query that has asked about many keys is likely to ask about this many times more.
const SPECULATION: i64 = 16;
const FIRST_REVIEW: i64 = 32;

/// A version of a table, as the statement's snapshot sees it.
#[derive(Clone, Copy)]
pub struct Point {
    pub store: Store,
    pub version: i64,
    /// What this transaction has changed comes after every version.
    pub own_batch: i64,
}

impl Point {
    /// The first entry for `key` after the version, and how many entries the key has.
    pub fn first_entry(&self, key: &[Value]) -> (Option<Place>, i64) {
        let entries = Relation::open(self.store.rows, TableLock::Read);
        let (mut log, mut first, mut count) = (None, None, 0);
        Search::new(&entries, self.store.rows_by_key, Sight::Statement).each(
            Bound::Equal,
            key,
            |row| {
                let (log, batch) = (
                    log.get_or_insert_with(|| Log::open(&self.store, Sight::Statement)),
                    Entry::of(row).batch,
                );
                let version = log.of_batch(batch).map_or(i64::MAX, |version| version.number);
                let order = (version, Entry::order(row));
                if version > self.version && first.is_none_or(|first| order < first) {
                    first = Some(order);
                }
                count += 1;
                true
            },
        );
        (first.map(|(_, (_, place))| place), count)
    }

    /// How many entries come after the version, if that is at most `limit`.
    fn later_entries(&self, limit: i64) -> Option<i64> {
        let mut count = 0;
        Log::open(&self.store, Sight::Statement).each_after(self.version, |version| {
            count += version.counts.iter().sum::<i64>() + ENTRIES_PER_LOOKUP;
            count <= limit
        });
        (count <= limit).then_some(count)
    }
}

/// The state of one call in a query. It holds only context memory.
struct Filter {
    point: Point,
    types: Vec<pgrx::pg_sys::Oid, Context>,
    lookups: i64,
    changed: Option<Changed>,
}

impl Filter {
    #[cold]
    fn new(call: Call, context: Context) -> Self {
        let number = call.required(0, "store");
        access::open_table(number);
        let (store, mut types) = (Store::open(number), Vec::new_in(context));
        types.extend((FIRST_KEY_ARGUMENT..call.argument_count()).map(|at| call.argument_type(at)));
        let given = types.iter().map(|&of| crate::pg::catalog::base_type(of));
        if !given.eq(store.key().iter().map(|column| column.of.oid)) {
            let message = "the key is not of the table's types";
            Report::new(SqlState::ERRCODE_DATATYPE_MISMATCH, message)
                .hint("Use tally.as_of.")
                .raise();
        }
        // No version has this number, so the first call sets the point.
        Self { point: Point { store, version: -1, own_batch: 0 }, types, lookups: 0, changed: None }
    }

    #[cold]
    fn look_up(&mut self, key: &[Value], entry: Option<Place>) -> bool {
        let ((first, entries), before) = (self.point.first_entry(key), self.lookups);
        // Each entry takes a look-up in the log.
        self.lookups += entries.max(1);
        let context = *self.types.allocator();
        // Reviewing at each doubling keeps the whole cost within a few times that of the better way.
        if self.changed.is_none()
            && self.lookups >= FIRST_REVIEW
            && before.leading_zeros() != self.lookups.leading_zeros()
        {
            let read = || {
                let limit = self.lookups * ENTRIES_PER_LOOKUP * SPECULATION;
                Changed::read(&self.point, self.point.later_entries(limit)?, context)
            };
            self.changed = match entry {
                None => read().inspect(|changed| changed.hand_over(&self.point)),
                Some(_) => Changed::take_over(&self.point, context).or_else(read),
            };
        }
        first == entry
    }
}

#[inline(always)]
pub fn is_as_of(call: Call) -> bool {
    // SAFETY: the state is always a `Filter`, and nothing that it does calls this again.
    let filter = unsafe { call.site_state(|context| Filter::new(call, context)) };
    let (version, own_batch) = (call.required(1, "version"), call.required(2, "own_batch"));
    if (version, own_batch) != (filter.point.version, filter.point.own_batch) {
        filter.point = Point { version, own_batch, ..filter.point };
        (filter.lookups, filter.changed) = (0, None);
    }
    let (entry, types) = (call.nullable(3), &filter.types);
    // SAFETY: the types are those of the arguments.
    let part =
        |at: usize| unsafe { Value::new(call.required(FIRST_KEY_ARGUMENT + at, "key"), types[at]) };
    if let Some(answer) = filter.changed.as_mut().and_then(|changed| changed.judge(part, entry)) {
        return answer;
    }
    let key: std::vec::Vec<_> = (0..types.len()).map(part).collect();
    filter.look_up(&key, entry)
}
