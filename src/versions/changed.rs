//! The keys that have changed since a version, and the first entry of each, held in memory.
//!
//! This never takes more than `maintenance_work_mem`, plus a bit for each stored entry. Where the
//! keys do not fit, it keeps only their hashes, which still rule out most of a table's rows.

use std::cell::Cell;

use hashbrown::HashTable;
use tally_core::sketch::hash_bytes;
use tally_core::{Append, Vec};

use super::filter::Point;
use super::log::Log;
use crate::key::{KeyType, Kind};
use crate::pg::column::Column;
use crate::pg::heap::{Bound, Place, Search, Sight};
use crate::pg::memory::{self, Context};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::snapshot::Epoch;
use crate::pg::value::Value;

/// A set of small numbers, which grows to hold them.
struct Bits(Vec<u64, Context>);

impl Bits {
    #[inline(always)]
    fn has(&self, number: u64) -> bool {
        self.0.get((number / 64) as usize).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Tells whether the number is new.
    #[inline]
    fn add(&mut self, number: u64) -> bool {
        let (at, is_new) = ((number / 64) as usize, !self.has(number));
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        self.0[at] |= 1 << (number % 64);
        is_new
    }
}

enum Keys {
    /// Integers that lie close together, as their distance from the lowest.
    Dense {
        lowest: i64,
        bits: Bits,
    },
    Hashed(Hashed),
    /// Judging entries takes no keys.
    Unread,
}

struct Hashed {
    types: Vec<KeyType, Context>,
    /// The canonical bytes of the key at hand.
    bytes: Vec<u8, Context>,
    hashes: Bits,
    mask: u64,
    exact: Option<Exact>,
}

/// The canonical bytes of all the keys, end to end, and the hash and the span of each.
struct Exact {
    bytes: Vec<u8, Context>,
    spans: HashTable<(u64, u32, u32), Context>,
    room: usize,
}

pub struct Changed {
    keys: Keys,
    first_entries: Bits,
}

/// What a version's scan of the table leaves for its scan of the entries, which comes next.
struct Handover {
    point: (Epoch, i32, i64, i64),
    first_entries: Box<[u64]>,
}

thread_local! {
    static HANDOVER: Cell<Option<Handover>> = const { Cell::new(None) };
}

impl Handover {
    fn point(point: &Point) -> (Epoch, i32, i64, i64) {
        (Epoch::now(), point.store.number, point.version, point.own_batch)
    }
}

impl Changed {
    pub fn hand_over(&self, point: &Point) {
        if !matches!(self.keys, Keys::Hashed(Hashed { exact: None, .. })) {
            let (point, first_entries) = (Handover::point(point), self.first_entries.0[..].into());
            HANDOVER.set(Some(Handover { point, first_entries }));
        }
    }

    pub fn take_over(point: &Point, context: Context) -> Option<Self> {
        let handover = HANDOVER.take().filter(|it| it.point == Handover::point(point))?;
        let mut first_entries = Bits(Vec::new_in(context));
        first_entries.0.append_slice(&handover.first_entries);
        Some(Self { keys: Keys::Unread, first_entries })
    }

    /// Reads about `count` entries. `None` if the key's type has no hash.
    pub fn read(point: &Point, count: i64, context: Context) -> Option<Self> {
        let (store, key) = (&point.store, point.store.key());
        let entries = Relation::open(store.rows, TableLock::Read);
        let keys = dense(point, &entries, &key, count, context)
            .or_else(|| Hashed::new(&key, count as usize, context).map(Keys::Hashed))?;
        let mut changed = Self { keys, first_entries: Bits(Vec::new_in(context)) };
        let in_batch = Search::new(&entries, store.rows_by_batch, Sight::Statement);
        Scratch::with(|scratch| {
            let mut read_batch = |batch: i64| {
                in_batch.each(Bound::Equal, &[batch.into()], |row| {
                    scratch.run(|| {
                        let part = |at: usize| row.get(key[at].index).expect("a key is not null");
                        if !changed.add(part) {
                            return;
                        }
                        let mut first = Some(Place::of(row));
                        // Only a batch that is not committed can have several entries for a key.
                        if batch == point.own_batch {
                            let key: std::vec::Vec<_> = (0..key.len()).map(part).collect();
                            (first, _) = point.first_entry(&key);
                        }
                        if let Some(first) = first {
                            changed.first_entries.add(first.number());
                        }
                    });
                    true
                });
                true
            };
            Log::open(store, Sight::Statement).each_after(point.version, |it| read_batch(it.batch));
            read_batch(point.own_batch);
        });
        Some(changed)
    }

    /// Tells whether the key is new, as long as the keys are held exactly.
    #[inline]
    fn add<'key>(&mut self, part: impl Fn(usize) -> Value<'key>) -> bool {
        match &mut self.keys {
            Keys::Dense { lowest, bits } => bits.add(distance(part(0), *lowest)),
            Keys::Hashed(hashed) => hashed.add(part),
            Keys::Unread => unreachable!("keys are added only while they are read"),
        }
    }

    /// Whether a row of the table, or else an entry, is part of the version. `None` if in doubt.
    #[inline(always)]
    pub fn judge<'key>(
        &mut self,
        part: impl Fn(usize) -> Value<'key>,
        entry: Option<Place>,
    ) -> Option<bool> {
        match (&mut self.keys, entry) {
            (Keys::Dense { lowest, bits }, None) => Some(!bits.has(distance(part(0), *lowest))),
            (Keys::Hashed(hashed), None) => hashed.has(part).map(|is_changed| !is_changed),
            (Keys::Hashed(Hashed { exact: None, .. }), Some(_)) | (Keys::Unread, None) => None,
            (_, Some(place)) => Some(self.first_entries.has(place.number())),
        }
    }
}

#[inline(always)]
fn distance(key: Value, lowest: i64) -> u64 {
    key.integer().wrapping_sub(lowest) as u64
}

fn dense(
    point: &Point,
    entries: &Relation,
    key: &[Column],
    count: i64,
    context: Context,
) -> Option<Keys> {
    use pgrx::pg_sys::{INT2OID, INT4OID, INT8OID};
    let [column] = key else { return None };
    let table = super::access::open_table(point.store.number);
    let is_plain = |of| [INT2OID, INT4OID, INT8OID].contains(&of);
    table.primary_key().filter(|declared| is_plain(declared[0].of.oid))?;
    let by_key = Search::new(entries, point.store.rows_by_key, Sight::Statement);
    let read = |row: Row| row.get(column.index).map(Value::integer);
    let lowest = by_key.first(Bound::Equal, &[], read).flatten().unwrap_or(0);
    let highest = by_key.last(Bound::Equal, &[], read).flatten().unwrap_or(0);
    // Clearing this much memory for each entry costs less than hashing it.
    let most_bytes = (count as usize * 512).max(1 << 20).min(memory::maintenance_bytes() / 2);
    (highest.abs_diff(lowest) / 8 < most_bytes as u64)
        .then(|| Keys::Dense { lowest, bits: Bits(Vec::new_in(context)) })
}

impl Hashed {
    fn new(key: &[Column], count: usize, context: Context) -> Option<Self> {
        let mut types = Vec::new_in(context);
        for column in key {
            types.push(KeyType::resolve(column.of.oid, column.of.collation, context)?);
        }
        let limit = memory::maintenance_bytes().min(u32::MAX as usize);
        let bits = (count * 16).max(1 << 16).next_power_of_two().min(1 << limit.ilog2());
        let exact = types.iter().all(|of| of.kind() != Kind::Opaque).then(|| Exact {
            bytes: Vec::new_in(context),
            spans: HashTable::new_in(context),
            room: limit - bits / 8,
        });
        let (bytes, hashes) = (Vec::new_in(context), Bits(Vec::new_in(context)));
        Some(Self { types, bytes, hashes, mask: bits as u64 - 1, exact })
    }

    #[inline]
    fn encode<'key>(&mut self, part: impl Fn(usize) -> Value<'key>) -> u64 {
        self.bytes.clear();
        let last = self.types.len() - 1;
        for (at, of) in self.types.iter_mut().enumerate() {
            let datum = part(at).datum(part(at).type_oid());
            // SAFETY: the value is of this type, or of a domain over it.
            unsafe {
                if of.kind() == Kind::Word {
                    self.bytes.append_slice(&of.word(datum).to_ne_bytes());
                    continue;
                }
                let bytes = of.bytes(datum);
                if at < last {
                    self.bytes.append_slice(&(bytes.len() as u32).to_ne_bytes());
                }
                self.bytes.append_slice(bytes);
            }
        }
        hash_bytes(&self.bytes)
    }

    #[inline]
    fn has<'key>(&mut self, part: impl Fn(usize) -> Value<'key>) -> Option<bool> {
        let hash = self.encode(part);
        match self.hashes.has(hash >> 16 & self.mask) {
            true => self.exact.as_ref().map(|exact| exact.has(hash, &self.bytes)),
            false => Some(false),
        }
    }

    fn add<'key>(&mut self, part: impl Fn(usize) -> Value<'key>) -> bool {
        let hash = self.encode(part);
        let is_surely_new = self.hashes.add(hash >> 16 & self.mask);
        let Some(exact) = &mut self.exact else { return false };
        if !is_surely_new && exact.has(hash, &self.bytes) {
            return false;
        }
        let span = (hash, exact.bytes.len() as u32, self.bytes.len() as u32);
        exact.bytes.append_slice(&self.bytes);
        exact.spans.insert_unique(hash, span, |span| span.0);
        if exact.bytes.len() + exact.spans.allocation_size() > exact.room {
            self.exact = None;
        }
        true
    }
}

impl Exact {
    #[inline]
    fn has(&self, hash: u64, key: &[u8]) -> bool {
        let is_it = |&(own, start, length): &(u64, u32, u32)| {
            own == hash && self.bytes[start as usize..][..length as usize] == *key
        };
        self.spans.find(hash, is_it).is_some()
    }
}
