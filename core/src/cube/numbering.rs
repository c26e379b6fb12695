//! Gives ids to more keys than fit in memory, in time that grows only as their number does.
//!
//! The keys of any batch of rows lie all over the dictionary, so each batch would read all of it.
//! They are therefore dealt into shares by their hashes first, and a share reads only its own range.

use super::dictionary::hash_of;
use super::{Extent, IdSpace, Keys, Lifetime, NO_ID, Same, Storage, read_array};
use crate::tagging::filled;
use crate::{Append, Host, Vec};

/// What a share gathers before it writes, and later reads at a time.
const BLOCK_BYTES: usize = 8 << 10;
/// What the dictionary takes for each row of a batch, beyond its key.
const WORKING_BYTES: usize = 32;
/// Stands for the share of a row that needs no dictionary.
const NO_SHARE: u16 = u16::MAX;

/// It writes with [`Lifetime::Segment`].
pub struct Numbering<H: Host> {
    shares: Vec<Share<H>, H>,
    /// For each batch, the ids that were known at once, and the share of each row.
    batches: Vec<[Extent; 2], H>,
    is_opaque: bool,
    memory: usize,
}

/// The keys of one range of hashes, in the order of their rows. Each follows its length.
struct Share<H: Host> {
    blocks: Vec<Extent, H>,
    waiting: Vec<u8, H>,
}

/// The ids of a share's keys.
struct Answers<H: Host> {
    blocks: allocator_api2::vec::IntoIter<Extent, H>,
    unread: allocator_api2::vec::IntoIter<u32, H>,
}

impl<H: Host> Numbering<H> {
    /// For that many rows, whose keys take that many bytes. `is_opaque` tells whether they will be
    /// compared by a [`Same`].
    pub fn new((rows, bytes): (u64, u64), is_opaque: bool, memory: usize, host: H) -> Self {
        // A share should be one batch, whose vectors may be twice as large as their contents.
        let needed = rows as usize * (WORKING_BYTES + 16) + bytes as usize * 5 / 2;
        let count =
            (needed / memory + 1).min((memory / (16 * BLOCK_BYTES)).clamp(1, NO_SHARE.into()));
        let mut shares = Vec::new_in(host);
        shares
            .resize_with(count, || Share { blocks: Vec::new_in(host), waiting: Vec::new_in(host) });
        Self { shares, batches: Vec::new_in(host), is_opaque, memory }
    }

    /// Takes the next rows. `table_rows` is about how many the whole table has.
    pub fn add(
        &mut self,
        keys: &Keys<H>,
        space: &mut IdSpace,
        table_rows: u64,
        storage: &mut impl Storage,
    ) {
        let ids = space.ids_in_blocks(keys, table_rows);
        let mut share_of_row = filled(NO_SHARE, ids.len(), keys.host());
        for row in (0..ids.len()).filter(|&row| ids[row] == NO_ID) {
            let Some(key) = keys.get(row) else { continue };
            let number = (hash_of(key, self.is_opaque) as usize * self.shares.len()) >> 32;
            share_of_row[row] = number as u16;
            self.shares[number].push(key, storage);
        }
        let arrays = [bytemuck::cast_slice(&ids), bytemuck::cast_slice(&share_of_row)];
        self.batches.push(arrays.map(|bytes| storage.append(Lifetime::Segment, bytes)));
    }

    /// Shows `take` the ids of each batch. All of the space's dictionary must be stored.
    pub fn finish(
        self,
        space: &mut IdSpace,
        mut same: Same,
        storage: &mut impl Storage,
        mut take: impl FnMut(&[u32]),
    ) {
        let (host, count, first_id) = (*self.shares.allocator(), self.shares.len(), space.limit());
        let (mut answers, mut dictionaries) = (Vec::new_in(host), std::vec::Vec::new());
        for (number, mut share) in (0..).zip(self.shares) {
            share.flush(storage);
            // Shares meet new keys at the same pace, so taking turns at the ids keeps together the
            // keys that came together.
            let mut new_ids = (first_id + number..).step_by(count);
            let (mut dictionary, mut blocks) = (space.dictionary.clone(), Vec::new_in(host));
            let mut unread = share.blocks.as_slice();
            while !unread.is_empty() {
                let keys = read_keys(&mut unread, self.memory, storage, host);
                let mut ids = filled(NO_ID, keys.count(), host);
                let same: Same = if let Some(same) = &mut same { Some(same) } else { None };
                dictionary.assign(&keys, &mut ids, same, storage, || {
                    space.claim(new_ids.next().expect("they are endless"), host)
                });
                let ids = bytemuck::cast_slice(&ids).chunks(BLOCK_BYTES);
                blocks.extend(ids.map(|bytes| storage.append(Lifetime::Segment, bytes)));
            }
            answers.push(Answers {
                blocks: blocks.into_iter(),
                unread: Vec::new_in(host).into_iter(),
            });
            dictionaries.push(dictionary);
        }
        space.dictionary.join(dictionaries, storage, host);

        for [ids, shares] in self.batches {
            host.check_cancel();
            let mut ids: Vec<u32, H> = read_array(ids, storage, host);
            for (id, share) in ids.iter_mut().zip(read_array::<u16, H>(shares, storage, host)) {
                if share != NO_SHARE {
                    *id = answers[usize::from(share)].next(storage, host);
                }
            }
            take(&ids);
        }
    }
}

impl<H: Host> Share<H> {
    #[inline]
    fn push(&mut self, key: &[u8], storage: &mut impl Storage) {
        if self.waiting.len() + 4 + key.len() > BLOCK_BYTES {
            self.flush(storage);
        }
        self.waiting.append_slice(&(key.len() as u32).to_le_bytes());
        self.waiting.append_slice(key);
        if self.waiting.len() > BLOCK_BYTES {
            // A long key must not leave each share with a buffer of its size.
            self.flush(storage);
            self.waiting.shrink_to_fit();
        }
    }

    fn flush(&mut self, storage: &mut impl Storage) {
        if !self.waiting.is_empty() {
            self.blocks.push(storage.append(Lifetime::Segment, &self.waiting));
            self.waiting.clear();
        }
    }
}

impl<H: Host> Answers<H> {
    #[inline]
    fn next(&mut self, storage: &mut impl Storage, host: H) -> u32 {
        if self.unread.len() == 0 {
            let block = self.blocks.next().expect("each key has an id");
            self.unread = read_array(block, storage, host).into_iter();
        }
        self.unread.next().expect("no block is empty")
    }
}

/// Takes as many `blocks` as fit in `memory`, and at least one.
fn read_keys<H: Host>(
    blocks: &mut &[Extent],
    memory: usize,
    storage: &mut impl Storage,
    host: H,
) -> Keys<H> {
    let mut keys = Keys::new(host);
    while keys.memory() + WORKING_BYTES * keys.count() < memory
        && let Some(&block) = blocks.split_off_first()
    {
        let mut bytes = storage.read(block);
        while let Some((&length, rest)) = bytes.split_first_chunk() {
            let key;
            (key, bytes) = rest.split_at(u32::from_le_bytes(length) as usize);
            keys.push(Some(key));
        }
    }
    keys
}
