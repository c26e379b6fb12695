//! Maps keys of any type to ids, in bounded memory.
//!
//! The entries lie in a few runs, each sorted by the keys' hashes and cut into blocks of one page.
//! A batch of keys is sorted likewise, so it reads each block at most once. Its new keys become a
//! run, and runs of similar size are merged, which keeps their number logarithmic.
//!
//! A block is a count, then that many hashes, ids and ends of keys (all `u32`), then the keys. A
//! run's fences are the first hash, the offset and the length of each block.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Extent, Lifetime, NO_ID, Storage, read_array};
use crate::sort::sort;
use crate::tagging::{bytes_of, filled};
use crate::{Append, Host, Vec};

/// Compares two keys of a type whose equal values can differ in their bytes. Such a key starts with
/// eight bytes that equal values share.
pub type Same<'same> = Option<&'same mut dyn FnMut(&[u8], &[u8]) -> bool>;

/// The key of each row, or NULL.
pub struct Keys<H: Host> {
    bytes: Vec<u8, H>,
    /// Twice the place where each key ends, plus one for NULL.
    ends: Vec<u32, H>,
}

impl<H: Host> Keys<H> {
    pub fn new(host: H) -> Self {
        Self { bytes: Vec::new_in(host), ends: Vec::new_in(host) }
    }

    #[inline]
    pub fn push(&mut self, key: Option<&[u8]>) {
        self.bytes.append_slice(key.unwrap_or_default());
        let end = u32::try_from(2 * self.bytes.len()).expect("a chunk has under 2 GB of keys");
        self.ends.push(end + u32::from(key.is_none()));
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        let (start, end) = (row.checked_sub(1).map_or(0, |row| self.ends[row]), self.ends[row]);
        (end % 2 == 0).then(|| &self.bytes[start as usize / 2..end as usize / 2])
    }

    /// Keys of eight bytes, as numbers.
    pub fn words(&self) -> impl Iterator<Item = Option<u64>> + Clone {
        let word = |key: &[u8]| u64::from_le_bytes(key.try_into().expect("the key is a word"));
        (0..self.count()).map(move |row| self.get(row).map(word))
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn host(&self) -> H {
        *self.ends.allocator()
    }

    pub fn memory(&self) -> usize {
        bytes_of(&self.bytes) + bytes_of(&self.ends)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Run {
    fences: Extent,
    keys: u64,
    is_stored: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Fence {
    first_hash: u32,
    length: u32,
    offset: u64,
}

impl Run {
    fn fences<H: Host>(self, storage: &mut impl Storage, host: H) -> Vec<Fence, H> {
        read_array(self.fences, storage, host)
    }

    fn block(self, fence: Fence) -> Extent {
        Extent { blob: self.fences.blob, offset: fence.offset, length: fence.length.into() }
    }
}

/// From the largest run to the smallest, with the stored ones first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dictionary(std::vec::Vec<Run>);

impl Dictionary {
    /// Gives an id to each row that has a key and no id yet. `new_id` supplies those for new keys.
    pub fn assign<H: Host>(
        &mut self,
        keys: &Keys<H>,
        ids: &mut [u32],
        mut same: Same,
        storage: &mut impl Storage,
        mut new_id: impl FnMut() -> u32,
    ) {
        let (host, is_opaque) = (keys.host(), same.is_some());
        let mut is_same = |a: &[u8], b: &[u8]| a == b || same.as_mut().is_some_and(|it| it(a, b));
        let key_of = |entry: u64| keys.get(entry as u32 as usize).expect("it is not NULL");
        // Each entry is a hash above a row.
        let mut entries = Vec::with_capacity_in(ids.len(), host);
        entries.extend((0..ids.len()).filter(|&row| ids[row] == NO_ID).filter_map(|row| {
            Some(u64::from(hash_of(keys.get(row)?, is_opaque)) << 32 | row as u64)
        }));
        sort(&mut entries, host);

        // A row that repeats a key takes the id of the first row with it.
        let (mut repeats, mut kept, mut group) = (Vec::new_in(host), 0, 0);
        for index in 0..entries.len() {
            let entry = entries[index];
            if entries[group] >> 32 != entry >> 32 {
                group = kept;
            }
            match entries[group..kept].iter().find(|&&it| is_same(key_of(it), key_of(entry))) {
                Some(&first) => repeats.push((entry as u32, first as u32)),
                None => (entries[kept], kept) = (entry, kept + 1),
            }
        }
        entries.truncate(kept);

        for &run in &self.0 {
            let fences = run.fences(storage, host);
            let mut rest = entries.as_slice();
            while let Some(&first) = rest.first() {
                host.check_cancel();
                let after = fences.partition_point(|it| it.first_hash <= (first >> 32) as u32);
                let end = fences.get(after).map_or(1 << 32, |next| u64::from(next.first_hash));
                let count = rest.iter().take_while(|&&entry| entry >> 32 < end).count();
                let wanted = rest.split_off(..count).unwrap_or_default();
                let Some(index) = after.checked_sub(1) else { continue };
                let (block, mut at) = (Block::new(storage.read(run.block(fences[index]))), 0);
                for &entry in wanted {
                    let hash = (entry >> 32) as u32;
                    at += block.hashes[at..].iter().take_while(|&&it| word(it) < hash).count();
                    let alike = (at..block.hashes.len()).take_while(|&it| block.hash(it) == hash);
                    if let Some(found) = { alike }.find(|&it| is_same(block.key(it), key_of(entry)))
                    {
                        ids[entry as u32 as usize] = word(block.ids[found]);
                    }
                }
            }
            entries.retain(|&entry| ids[entry as u32 as usize] == NO_ID);
        }

        if !entries.is_empty() {
            // Ids go by row, so that keys which come together stay together in a bitmap.
            let mut is_new = filled(false, ids.len(), host);
            entries.iter().for_each(|&entry| is_new[entry as u32 as usize] = true);
            ids.iter_mut()
                .zip(is_new)
                .filter(|(_, is_new)| *is_new)
                .for_each(|it| *it.0 = new_id());
            let mut run = RunWriter::new(Lifetime::Statement, host);
            for &entry in &entries {
                run.push((entry >> 32) as u32, ids[entry as u32 as usize], key_of(entry), storage);
            }
            self.0.push(run.finish(storage));
            let first = self.first_to_merge(self.0.len() - 1).max(self.stored().count());
            if first + 1 < self.0.len() {
                self.merge_from(first, Lifetime::Statement, storage, host);
            }
        }
        repeats.iter().for_each(|&(row, first)| ids[row as usize] = ids[first as usize]);
    }

    /// Takes in the keys that `copies` of this dictionary have gained, each of higher hashes than the
    /// one before. They make one run as they lie.
    pub(super) fn join(
        &mut self,
        copies: impl IntoIterator<Item = Self>,
        storage: &mut impl Storage,
        host: impl Host,
    ) {
        let first_new = self.0.len();
        assert_eq!(self.stored().count(), first_new, "a copy may merge runs that are not stored");
        let (mut fences, mut keys) = (Vec::new_in(host), 0);
        for mut copy in copies.into_iter().filter(|copy| copy.0.len() > first_new) {
            if copy.0.len() > first_new + 1 {
                copy.merge_from(first_new, Lifetime::Statement, storage, host);
            }
            fences.append_slice(storage.read(copy.0[first_new].fences));
            keys += copy.0[first_new].keys;
        }
        if keys > 0 {
            let fences = storage.append(Lifetime::Statement, &fences);
            self.0.push(Run { fences, keys, is_stored: false });
        }
    }

    /// Writes the keys that are not yet stored to the open stored blob. That may replace some runs.
    pub fn store(&mut self, storage: &mut impl Storage, host: impl Host) {
        let first_new = self.stored().count();
        if first_new < self.0.len() {
            self.merge_from(self.first_to_merge(first_new), Lifetime::Stored, storage, host);
        }
    }

    /// The blob of each stored run, and its size.
    pub fn stored(&self) -> impl Iterator<Item = (u64, u64)> {
        let fences = self.0.iter().filter(|run| run.is_stored).map(|run| run.fences);
        fences.map(|fences| (fences.blob, fences.offset + fences.length))
    }

    /// Takes in earlier runs for as long as they are not much larger than all that follow.
    fn first_to_merge(&self, mut first: usize) -> usize {
        let keys = |runs: &[Run]| runs.iter().map(|run| run.keys).sum::<u64>();
        while first > 0 && self.0[first - 1].keys <= 2 * keys(&self.0[first..]) {
            first -= 1;
        }
        first
    }

    fn merge_from<H: Host>(
        &mut self,
        first: usize,
        lifetime: Lifetime,
        storage: &mut impl Storage,
        host: H,
    ) {
        let reader = |run| RunReader::new(run, storage, host);
        let mut readers: std::vec::Vec<_> = self.0.drain(first..).map(reader).collect();
        let mut merged = RunWriter::new(lifetime, host);
        while let Some(index) = (0..readers.len()).min_by_key(|&index| readers[index].hash) {
            let reader = &mut readers[index];
            let block = Block::new(&reader.block);
            merged.push(reader.hash, word(block.ids[reader.at]), block.key(reader.at), storage);
            if !reader.advance(storage) {
                readers.swap_remove(index);
            }
        }
        self.0.push(merged.finish(storage));
    }
}

/// `is_opaque` tells whether the key is compared by a [`Same`].
#[inline]
pub(super) fn hash_of(key: &[u8], is_opaque: bool) -> u32 {
    xxh3_64(if is_opaque { &key[..8] } else { key }) as u32
}

#[inline(always)]
fn word(bytes: [u8; 4]) -> u32 {
    u32::from_le_bytes(bytes)
}

struct Block<'bytes> {
    hashes: &'bytes [[u8; 4]],
    ids: &'bytes [[u8; 4]],
    ends: &'bytes [[u8; 4]],
    keys: &'bytes [u8],
}

impl<'bytes> Block<'bytes> {
    #[inline]
    fn new(bytes: &'bytes [u8]) -> Self {
        let words = bytes.as_chunks().0;
        let count = word(words[0]) as usize;
        let array = |index: usize| &words[1 + index * count..][..count];
        Self { hashes: array(0), ids: array(1), ends: array(2), keys: &bytes[4 + 12 * count..] }
    }

    #[inline]
    fn hash(&self, index: usize) -> u32 {
        word(self.hashes[index])
    }

    #[inline]
    fn key(&self, index: usize) -> &'bytes [u8] {
        let start = index.checked_sub(1).map_or(0, |before| word(self.ends[before]));
        &self.keys[start as usize..word(self.ends[index]) as usize]
    }
}

struct RunWriter<H: Host> {
    lifetime: Lifetime,
    /// The open block's hashes, ids and ends.
    arrays: [Vec<[u8; 4], H>; 3],
    keys: Vec<u8, H>,
    fences: Vec<Fence, H>,
    count: u64,
}

impl<H: Host> RunWriter<H> {
    fn new(lifetime: Lifetime, host: H) -> Self {
        let arrays = std::array::from_fn(|_| Vec::new_in(host));
        Self { lifetime, arrays, keys: Vec::new_in(host), fences: Vec::new_in(host), count: 0 }
    }

    #[inline]
    fn push<S: Storage>(&mut self, hash: u32, id: u32, key: &[u8], storage: &mut S) {
        let size = 4 + 12 * (self.arrays[0].len() + 1) + self.keys.len() + key.len();
        // Keys with one hash stay in one block, however long that makes it.
        if size > S::PAGE && self.arrays[0].last().is_some_and(|&last| word(last) != hash) {
            self.close_block(storage);
        }
        self.keys.append_slice(key);
        for (array, value) in self.arrays.iter_mut().zip([hash, id, self.keys.len() as u32]) {
            array.push(value.to_le_bytes());
        }
        self.count += 1;
    }

    fn close_block(&mut self, storage: &mut impl Storage) {
        self.keys.allocator().check_cancel();
        storage.start_page(self.lifetime);
        let (first_hash, count) = (word(self.arrays[0][0]), self.arrays[0].len() as u32);
        let offset = storage.append(self.lifetime, &count.to_le_bytes()).offset;
        for array in &mut self.arrays {
            storage.append(self.lifetime, array.as_flattened());
            array.clear();
        }
        storage.append(self.lifetime, &self.keys);
        self.fences.push(Fence {
            first_hash,
            length: 4 + 12 * count + self.keys.len() as u32,
            offset,
        });
        self.keys.clear();
    }

    fn finish(mut self, storage: &mut impl Storage) -> Run {
        self.close_block(storage);
        let fences = storage.append(self.lifetime, bytemuck::cast_slice(&self.fences));
        Run { fences, keys: self.count, is_stored: self.lifetime == Lifetime::Stored }
    }
}

/// Stands on one entry of a run.
struct RunReader<H: Host> {
    run: Run,
    fences: allocator_api2::vec::IntoIter<Fence, H>,
    block: Vec<u8, H>,
    at: usize,
    hash: u32,
}

impl<H: Host> RunReader<H> {
    fn new(run: Run, storage: &mut impl Storage, host: H) -> Self {
        let fences = run.fences(storage, host).into_iter();
        let mut reader = Self { run, fences, block: filled(0, 4, host), at: 0, hash: 0 };
        assert!(reader.advance(storage), "no run is empty");
        reader
    }

    #[inline]
    fn advance(&mut self, storage: &mut impl Storage) -> bool {
        self.at += 1;
        if self.at >= Block::new(&self.block).hashes.len() {
            let Some(fence) = self.fences.next() else { return false };
            self.block.clear();
            self.block.append_slice(storage.read(self.run.block(fence)));
            self.at = 0;
        }
        self.hash = Block::new(&self.block).hash(self.at);
        true
    }
}
