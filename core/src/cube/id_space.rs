//! Gives the keys that one measure counts small, dense ids.
//!
//! Integers keep their low 16 bits, and each value of the other bits gets a block of ids. That costs
//! no look-up and no storage. Once the integers prove too scattered for it no more blocks are given
//! out, and the rest go through a dictionary, as keys of other types do from the start.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dictionary::Dictionary;
use super::{Keys, Same, Storage};
use crate::tagging::filled;
use crate::{Host, Vec};

/// Stands for NULL.
pub const NO_ID: u32 = u32::MAX;

#[derive(Clone, Serialize, Deserialize)]
pub struct IdSpace {
    /// The first id for each value of the high bits.
    blocks: BTreeMap<u64, u32>,
    gives_blocks: bool,
    /// All ids are below this.
    limit: u32,
    pub dictionary: Dictionary,
}

impl IdSpace {
    /// With `is_integer`, every key is a number of eight bytes.
    pub fn new(is_integer: bool) -> Self {
        let (blocks, dictionary) = Default::default();
        Self { blocks, gives_blocks: is_integer, limit: 0, dictionary }
    }

    pub fn limit(&self) -> u64 {
        self.limit.into()
    }

    /// The id of each row. `table_rows` is about how many rows the whole table has.
    pub fn assign<H: Host>(
        &mut self,
        keys: &Keys<H>,
        table_rows: u64,
        same: Same,
        storage: &mut impl Storage,
    ) -> Vec<u32, H> {
        let mut ids = self.ids_in_blocks(keys, table_rows);
        if !self.gives_blocks {
            let mut dictionary = std::mem::take(&mut self.dictionary);
            dictionary
                .assign(keys, &mut ids, same, storage, || self.claim(self.limit(), keys.host()));
            self.dictionary = dictionary;
        }
        ids
    }

    /// The id of each row whose key needs no dictionary.
    pub(super) fn ids_in_blocks<H: Host>(
        &mut self,
        keys: &Keys<H>,
        table_rows: u64,
    ) -> Vec<u32, H> {
        let mut ids = filled(NO_ID, keys.count(), keys.host());
        if self.gives_blocks {
            self.give_blocks(keys, table_rows);
        }
        if !self.blocks.is_empty() {
            let mut recent = Recent::new();
            for (id, key) in ids.iter_mut().zip(keys.words()) {
                let Some(key) = key else { continue };
                let first = recent.get(key >> 16, |high| self.blocks.get(&high).copied());
                *id = first.map_or(NO_ID, |first| first | u32::from(key as u16));
            }
        }
        ids
    }

    /// Gives out an id that no key has yet.
    #[inline]
    pub(super) fn claim(&mut self, id: u64, host: impl Host) -> u32 {
        let end = host.add_ids(u32::try_from(id).unwrap_or(u32::MAX), 1);
        self.limit = self.limit.max(end);
        end - 1
    }

    fn give_blocks<H: Host>(&mut self, keys: &Keys<H>, table_rows: u64) {
        // A union takes a bit for each id, so allow four bits for each row of the table.
        let allowed = (64 + table_rows as usize / 16_384).min(1 << 14);
        let (mut wanted, mut recent) = (std::collections::BTreeSet::new(), Recent::new());
        for key in keys.words().flatten() {
            recent.get(key >> 16, |high| !self.blocks.contains_key(&high) && wanted.insert(high));
            if !wanted.is_empty() && self.blocks.len() + wanted.len() > allowed {
                self.gives_blocks = false;
                return;
            }
        }
        for high in wanted {
            self.blocks.insert(high, self.limit);
            self.limit += 1 << 16;
        }
    }
}

/// Remembers what a slower look-up gave for the high bits of recent keys.
struct Recent<T>([(u64, T); 1024]);

impl<T: Copy + Default> Recent<T> {
    fn new() -> Self {
        Self([(u64::MAX, T::default()); 1024])
    }

    #[inline]
    fn get(&mut self, high: u64, look_up: impl FnOnce(u64) -> T) -> T {
        let slot = &mut self.0[high as usize % 1024];
        if slot.0 != high {
            *slot = (high, look_up(high));
        }
        slot.1
    }
}
