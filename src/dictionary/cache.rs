//! Remembers the ids of keys within a statement.
//!
//! Keys are compared by their bytes. That is right under any equality: two spellings of one key are
//! just two entries with the same id. When entries stop being valid is for the caller to know.

use std::hint::black_box;

use hashbrown::HashTable;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};
use tally_core::{Append, Vec};
use xxhash_rust::xxh3::xxh3_64;

use super::table::Dictionary;
use crate::pg::column::ColumnType;
use crate::pg::memory::Context;
use crate::pg::value::Value;

static LIMIT_KB: GucSetting<i32> = GucSetting::<i32>::new(256 * 1024);

pub fn define_setting() {
    GucRegistry::define_int_guc(
        c"tally.dictionary_cache_size",
        c"Sets the memory in which one call in a query remembers the ids of dictionary keys.",
        c"Keys that do not fit are looked up in the dictionary's index.",
        &LIMIT_KB,
        64,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_KB,
    );
}

/// The setting, in bytes.
pub fn limit() -> usize {
    LIMIT_KB.get() as usize * 1024
}

/// Reading a block of the table into the cache costs about as much as this many index look-ups.
const LOOKUPS_PER_BLOCK: u64 = 8;
/// Fewer look-ups than this never lead to reading the table.
const FEW_LOOKUPS: u64 = 64;
const BLOCK_BYTES: usize = pgrx::pg_sys::BLCKSZ as usize;

/// The most keys that `prefetch` takes at once.
pub const PREFETCH_KEYS: usize = 64;

/// Keys of up to this length, such as UUIDs and numbers, are held in the entry itself.
const SHORT_KEY_BYTES: usize = 16;
/// The `length` of a longer key, whose `words` are its place in `long_keys` and its hash.
const LONG: u8 = u8::MAX;

#[derive(Clone, Copy)]
struct Entry {
    words: [u64; 2],
    /// The id, shifted left to make room for the key's length.
    id_and_length: i64,
}

impl Entry {
    /// What `key` looks like in the table, with no id and no place yet.
    #[inline(always)]
    fn probe(key: &[u8]) -> Self {
        if key.len() > SHORT_KEY_BYTES {
            return Self { words: [0, xxh3_64(key)], id_and_length: LONG.into() };
        }
        // Two reads that overlap cover a key of any length, and cost less than a copy.
        let words = match (key.first_chunk(), key.last_chunk()) {
            (Some(&first), Some(&last)) => [u64::from_ne_bytes(first), u64::from_ne_bytes(last)],
            _ => [key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0],
        };
        Self { words, id_and_length: key.len() as i64 }
    }

    #[inline(always)]
    fn length(&self) -> u8 {
        self.id_and_length as u8
    }

    #[inline(always)]
    fn hash(&self) -> u64 {
        if self.length() == LONG { self.words[1] } else { xxh3_64(bytemuck::bytes_of(&self.words)) }
    }
}

/// The ids of some keys of one dictionary. All its memory belongs to a context.
pub struct Cache {
    key_type: ColumnType,
    entries: HashTable<Entry, Context>,
    /// Each long key's length, as a `u32`, and bytes.
    long_keys: Vec<u8, Context>,
    misses: u64,
    /// The number of misses at which to think about reading the whole table.
    next_review: u64,
}

impl Cache {
    pub fn new(key_type: ColumnType, memory: Context) -> Self {
        Self {
            key_type,
            entries: HashTable::new_in(memory),
            long_keys: Vec::new_in(memory),
            misses: 0,
            next_review: FEW_LOOKUPS,
        }
    }

    #[inline]
    pub fn get(&self, key: Value) -> Option<i64> {
        self.key_type.with_bytes(key, |key| self.find(key))
    }

    /// Brings the entries of `keys` into the processor's cache. In a loop this short, the waits for
    /// memory overlap; between one row and the next they cannot.
    pub fn prefetch(&self, keys: &[Value]) {
        let mut hashes = [0; PREFETCH_KEYS];
        for (hash, &key) in hashes.iter_mut().zip(keys) {
            *hash = self.key_type.with_bytes(key, |key| Entry::probe(key).hash());
        }
        // The first round reads only the table's control bytes, so the second need not wait for them.
        let first_match = |&hash: &u64| self.entries.iter_hash(hash).next();
        black_box(hashes.iter().filter_map(first_match).count());
        black_box(
            hashes
                .iter()
                .filter_map(first_match)
                .fold(0, |all, entry| all ^ entry.words[0] ^ entry.id_and_length as u64),
        );
    }

    #[inline(always)]
    fn find(&self, key: &[u8]) -> Option<i64> {
        let probe = Entry::probe(key);
        let found = self.entries.find(probe.hash(), |entry| {
            entry.length() == probe.length()
                && entry.words[1] == probe.words[1]
                && match entry.length() {
                    LONG => self.long_key(entry.words[0] as usize) == key,
                    _ => entry.words[0] == probe.words[0],
                }
        });
        found.map(|entry| entry.id_and_length >> 8)
    }

    fn long_key(&self, place: usize) -> &[u8] {
        let (length, rest) = self.long_keys[place..].split_first_chunk().expect("a key is there");
        &rest[..u32::from_ne_bytes(*length) as usize]
    }

    /// Notes the id of a key. A cache that has reached `limit` bytes starts anew,
    /// since the keys of the next rows are more likely recent ones than old ones.
    pub fn remember(&mut self, key: Value, id: i64, limit: usize) {
        self.key_type.with_bytes(key, |key| {
            if self.find(key).is_none() && !self.try_add(key, id, limit) {
                self.entries.clear();
                self.long_keys.clear();
                self.try_add(key, id, limit);
            }
        });
    }

    /// Counts a miss, and reads the whole dictionary once misses have cost as much as that will.
    /// Returns whether it did.
    pub fn fill_if_worthwhile(&mut self, dictionary: &Dictionary, limit: usize) -> bool {
        self.misses += 1;
        if self.misses < self.next_review || dictionary.has_row_security() {
            return false;
        }
        let blocks = dictionary.blocks();
        self.next_review = u64::from(blocks) * LOOKUPS_PER_BLOCK;
        if self.misses < self.next_review {
            return false;
        }
        self.next_review = u64::MAX;
        // Keys take about as much room here as in the table.
        if blocks as usize * BLOCK_BYTES > limit {
            return false;
        }
        let key_type = self.key_type;
        dictionary.each_entry(|key, id| {
            key_type.with_bytes(key, |key| self.find(key).is_some() || self.try_add(key, id, limit))
        });
        true
    }

    /// Returns false if there is no room for `key`.
    #[inline]
    fn try_add(&mut self, key: &[u8], id: i64, limit: usize) -> bool {
        if id << 8 >> 8 != id {
            // Such an id is looked up each time, so that no entry need be wider.
            return true;
        }
        let mut entry = Entry::probe(key);
        entry.id_and_length |= id << 8;
        let long_bytes = if entry.length() == LONG { size_of::<u32>() + key.len() } else { 0 };
        let is_full = self.entries.len() == self.entries.capacity()
            || self.long_keys.len() + long_bytes > self.long_keys.capacity();
        if is_full && !self.grow(long_bytes, limit) {
            return false;
        }
        if long_bytes > 0 {
            entry.words[0] = self.long_keys.len() as u64;
            self.long_keys.append_slice(&(key.len() as u32).to_ne_bytes());
            self.long_keys.append_slice(key);
        }
        self.entries.insert_unique(entry.hash(), entry, Entry::hash);
        true
    }

    /// Makes room for one more entry and `long_bytes`, unless that would pass `limit`.
    #[cold]
    fn grow(&mut self, long_bytes: usize, limit: usize) -> bool {
        let table_is_full = self.entries.len() == self.entries.capacity();
        let table_bytes = self.entries.allocation_size() * if table_is_full { 2 } else { 1 };
        let room = limit.saturating_sub(table_bytes);
        let needed = self.long_keys.len() + long_bytes;
        if table_bytes + needed.max(self.long_keys.capacity()) > limit {
            return false;
        }
        if needed > self.long_keys.capacity() {
            // Growing by half leaves the table room to double.
            let capacity = (needed + needed / 2).min(room);
            self.long_keys.reserve_exact(capacity - self.long_keys.len());
        }
        self.entries.reserve(1, Entry::hash);
        true
    }
}
