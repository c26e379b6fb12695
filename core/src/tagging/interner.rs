//! Numbers different keys from 0, in order of first appearance.
//!
//! This runs several times for every row. Unlike a general hash table, it finds a short key with
//! two loads and no call, and keeps the keys that came first, usually the commonest, close together.

use super::key::{Key, StoredKey};
use super::{bytes_of, filled};
use crate::{Host, Vec, prefetch};

const VACANT: u32 = u32::MAX;
const FIRST_SLOTS: usize = 32;

pub struct Interner<H: Host> {
    /// Open addressing, with numbers of entries.
    slots: Vec<u32, H>,
    entries: Vec<StoredKey, H>,
    long_keys: Vec<u8, H>,
}

impl<H: Host> Interner<H> {
    pub fn new(host: H) -> Self {
        let slots = filled(VACANT, FIRST_SLOTS, host);
        Self { slots, entries: Vec::new_in(host), long_keys: Vec::new_in(host) }
    }

    #[inline(always)]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        bytes_of(&self.slots) + bytes_of(&self.entries) + bytes_of(&self.long_keys)
    }

    /// Forgets the keys but keeps the memory.
    pub fn clear(&mut self) {
        self.slots.fill(VACANT);
        self.entries.clear();
        self.long_keys.clear();
    }

    /// Frees what only [`Self::intern`] needs.
    pub fn close(&mut self) {
        self.slots = Vec::new_in(*self.slots.allocator());
    }

    #[inline]
    pub fn get(&self, number: u32) -> Key<'_> {
        self.entries[number as usize].load(&self.long_keys)
    }

    #[inline(always)]
    pub fn intern(&mut self, key: Key) -> u32 {
        self.intern_by(key, |_, _| false)
    }

    /// `same` decides between long keys that have the same hash and different bytes.
    #[inline(always)]
    pub fn intern_by(&mut self, key: Key, mut same: impl FnMut(&[u8], &[u8]) -> bool) -> u32 {
        let mask = self.slots.len() - 1;
        let mut slot = key.hash() as usize & mask;
        loop {
            let number = self.slots[slot];
            let Some(&entry) = self.entries.get(number as usize) else {
                return self.insert(slot, key);
            };
            let found = if key.is_long() {
                let stored = entry.load(&self.long_keys);
                stored.words == key.words
                    && stored.is_long()
                    && (stored.long == key.long || same(stored.long, key.long))
            } else {
                entry.is_same_short(StoredKey { words: key.words, length: key.length })
            };
            if found {
                return number;
            }
            slot = (slot + 1) & mask;
        }
    }

    /// Interns many keys, whose cache misses then overlap.
    #[inline(never)]
    pub(super) fn intern_all(&mut self, keys: &[StoredKey], long_keys: &[u8], numbers: &mut [u32]) {
        let (slots, entries) = (self.slots.as_slice(), self.entries.as_slice());
        for (number, key) in numbers.iter_mut().zip(keys) {
            *number = slots[key.hash() as usize & (slots.len() - 1)];
            prefetch(entries.as_ptr().wrapping_add(*number as usize));
        }
        for (number, &key) in numbers.iter_mut().zip(keys) {
            if !self.entries.get(*number as usize).is_some_and(|entry| entry.is_same_short(key)) {
                *number = self.intern(key.load(long_keys));
            }
        }
    }

    #[inline(always)]
    fn insert(&mut self, slot: usize, key: Key) -> u32 {
        let number = self.entries.len() as u32;
        self.slots[slot] = number;
        self.entries.push(key.store(&mut self.long_keys));
        // A second probe is a mispredicted branch, so tables that fit the cache are kept emptier.
        let spread = if self.slots.len() < 1 << 12 {
            8
        } else if self.slots.len() < 1 << 16 {
            4
        } else {
            2
        };
        if self.entries.len() * spread > self.slots.len() {
            self.grow();
        }
        number
    }

    #[cold]
    fn grow(&mut self) {
        let (host, size) = (*self.slots.allocator(), 2 * self.slots.len());
        self.close();
        let mut slots = filled(VACANT, size, host);
        for number in 0..self.entries.len() as u32 {
            host.check_cancel();
            let mut slot = self.entries[number as usize].hash() as usize & (size - 1);
            while slots[slot] != VACANT {
                slot = (slot + 1) & (size - 1);
            }
            slots[slot] = number;
        }
        self.slots = slots;
    }
}
