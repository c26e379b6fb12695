//! The ids of each cell: a roaring bitmap, or a plain list where they are too scattered for one.

use super::cells::{Cells, into_starts};
use super::packed::width_of;
use super::{Extent, NO_ID, Storage};
use crate::bitmap::{Accumulator, Bitmap, Flat, from_values};
use crate::sort::sort;
use crate::tagging::filled;
use crate::{Append, Host, Vec};

/// A container's header and the branches to read it pay off from this many ids in it.
const IDS_PER_CONTAINER: usize = 12;

/// The rows that have an id, in ascending order of it.
pub struct SortedIds<H: Host>(Vec<u64, H>);

impl<H: Host> SortedIds<H> {
    pub fn new(id_of_row: &[u32], host: H) -> Self {
        let mut pairs = Vec::with_capacity_in(id_of_row.len(), host);
        let rows = (0..).zip(id_of_row).filter(|&(_, &id)| id != NO_ID);
        pairs.extend(rows.map(|(row, &id): (u64, _)| u64::from(id) << 32 | row));
        sort(&mut pairs, host);
        Self(pairs)
    }

    /// The bytes of an id in a list.
    pub fn width(&self) -> usize {
        width_of(self.0.last().map_or(0, |pair| pair >> 32)).max(1)
    }

    /// Shows `visit` the distinct ids of each cell in turn, ascending.
    pub fn for_each_cell(&self, cells: &Cells<H>, mut visit: impl FnMut(&[u32])) {
        let (host, spare) = (cells.host(), cells.count as u32);
        // Repeats go to a spare cell at the end, which saves a branch that cannot be predicted.
        let (mut last_id, mut next) =
            (filled(NO_ID, cells.count, host), filled(0u32, cells.count + 1, host));
        let mut owners = filled(0u32, self.0.len(), host);
        let (last_id, next) = (last_id.as_mut_slice(), next.as_mut_slice());
        for (owner, &pair) in owners.iter_mut().zip(&self.0) {
            let (cell, id) = (cells.of_row[pair as u32 as usize], (pair >> 32) as u32);
            let is_repeat = std::mem::replace(&mut last_id[cell as usize], id) == id;
            *owner = std::hint::select_unpredictable(is_repeat, spare, cell);
            next[*owner as usize] += 1;
        }
        into_starts(next);
        let mut ids = filled(0u32, self.0.len(), host);
        let ids = ids.as_mut_slice();
        for (&owner, &pair) in owners.iter().zip(&self.0) {
            ids[next[owner as usize] as usize] = (pair >> 32) as u32;
            next[owner as usize] += 1;
        }
        let mut start = 0;
        for &end in &next[..cells.count] {
            visit(&ids[std::mem::replace(&mut start, end as usize)..end as usize]);
        }
    }
}

/// Appends ascending `ids`. A list takes `width` bytes for each, and a bitmap less than that.
#[inline]
pub fn write<H: Host>(ids: &[u32], width: usize, out: &mut Vec<u8, H>) {
    if let [first, .., last] = *ids
        && is_dense((first, last), ids.len())
    {
        let bitmap = from_values(ids, *out.allocator());
        if bitmap.view().serialized_size() < width * ids.len() {
            return out.append_slice(bitmap.view().as_bytes());
        }
    }
    write_list(ids.iter().copied(), width, out);
}

#[inline]
fn is_dense((first, last): (u32, u32), count: usize) -> bool {
    count >= IDS_PER_CONTAINER * (1 + (last >> 16) - (first >> 16)) as usize
}

#[inline]
fn write_list<H: Host>(ids: impl Iterator<Item = u32>, width: usize, out: &mut Vec<u8, H>) {
    for id in ids {
        let end = out.len() + width;
        out.append_slice(&id.to_le_bytes());
        out.truncate(end);
    }
}

/// Appends the union of `sets` as [`write`] would, and returns how many ids it has.
pub fn write_union<H: Host>(
    sets: impl Iterator<Item = SetPlace>,
    width: usize,
    storage: &mut impl Storage,
    out: &mut Vec<u8, H>,
) -> u32 {
    let host = *out.allocator();
    let mut union = Accumulator::<u32, H>::new(host);
    for set in sets {
        host.check_cancel();
        let bytes = storage.read(set.extent());
        match set.list_width() {
            Some(width) => for_each_listed(bytes, width, |id| union.insert(id)),
            None => union.fold(Bitmap::new(bytes, host)),
        }
    }
    union.with_result(|bitmap| {
        let count = bitmap.cardinality() as usize;
        let span = bitmap.min().zip(bitmap.max());
        if span.is_some_and(|span| is_dense(span, count))
            && bitmap.serialized_size() < width * count
        {
            out.append_slice(bitmap.as_bytes());
        } else {
            write_list(bitmap.values(), width, out);
        }
        count as u32
    })
}

/// Where a cell's ids are, and how many.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct SetPlace {
    blob: u64,
    /// The offset, above the width of an id in a list.
    offset_and_width: u64,
    length: u32,
    pub count: u32,
}

impl SetPlace {
    #[inline]
    pub fn new(Extent { blob, offset, length }: Extent, count: u32, width: u8) -> Self {
        Self {
            blob,
            offset_and_width: offset << 8 | u64::from(width),
            length: length as u32,
            count,
        }
    }

    #[inline]
    pub fn extent(self) -> Extent {
        Extent { blob: self.blob, offset: self.offset_and_width >> 8, length: self.length.into() }
    }

    /// The bytes of an id, if the set is a list.
    #[inline]
    fn list_width(self) -> Option<usize> {
        let width = self.offset_and_width as u8 as usize;
        (self.length as usize == width * self.count as usize).then_some(width)
    }

    fn append_ids<H: Host>(self, storage: &mut impl Storage, out: &mut Vec<u32, H>) {
        let bytes = storage.read(self.extent());
        match self.list_width() {
            Some(width) => for_each_listed(bytes, width, |id| out.push(id)),
            None => Bitmap::new(bytes, *out.allocator()).append_values(out),
        }
    }

    #[inline]
    pub fn add_to<H: Host>(self, storage: &mut impl Storage, union: &mut Flat<H>, host: H) {
        let bytes = storage.read(self.extent());
        match self.list_width() {
            Some(width) => {
                let bits = union.bytes();
                for_each_listed(bytes, width, |id| bits[id as usize / 8] |= 1 << (id % 8));
            }
            None => union.add(Bitmap::new(bytes, host)),
        }
    }
}

#[inline(always)]
fn for_each_listed(bytes: &[u8], width: usize, mut visit: impl FnMut(u32)) {
    match width {
        1 => bytes.iter().for_each(|&id| visit(id.into())),
        2 => bytes.as_chunks().0.iter().for_each(|&id| visit(u16::from_le_bytes(id).into())),
        3 => {
            let ids = bytes.as_chunks().0.iter();
            ids.for_each(|&[a, b, c]| visit(u32::from_le_bytes([a, b, c, 0])));
        }
        _ => bytes.as_chunks().0.iter().for_each(|&id| visit(u32::from_le_bytes(id))),
    }
}

/// Counts the ids in one group of cells after another, in memory that stays in the cache.
pub struct Counter<H: Host> {
    /// Empty between calls, and made on first use.
    union: Option<Flat<H>>,
    ids: Vec<u32, H>,
    limit: u64,
}

impl<H: Host> Counter<H> {
    /// All ids must be below `limit`.
    pub fn new(limit: u64, host: H) -> Self {
        Self { union: None, ids: Vec::new_in(host), limit }
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn count(&mut self, sets: &[SetPlace], storage: &mut impl Storage) -> u64 {
        let (host, total) =
            (*self.ids.allocator(), sets.iter().map(|set| u64::from(set.count)).sum());
        if sets.len() <= 1 {
            return total;
        }
        let union = self.union.get_or_insert_with(|| Flat::new(self.limit, host));
        if total > self.limit / 512 {
            for set in sets {
                host.check_cancel();
                set.add_to(storage, union, host);
            }
            let count = union.count();
            union.clear();
            return count;
        }
        // Counting and clearing all the bits would take longer than the ids do.
        self.ids.clear();
        sets.iter().for_each(|set| set.append_ids(storage, &mut self.ids));
        let (bits, mut count) = (union.bytes(), 0);
        for &id in &self.ids {
            count += u64::from(!bits[id as usize / 8] >> (id % 8) & 1);
            bits[id as usize / 8] |= 1 << (id % 8);
        }
        self.ids.iter().for_each(|&id| bits[id as usize / 8] = 0);
        count
    }
}
