//! What a cube has stored, and where. All of it is written with postcard, after a version.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use pgrx::pg_sys::Oid;
use serde::{Deserialize, Serialize};
use tally_core::cube::{Extent, IdSpace, Lifetime, Storage};
use tally_core::tagging::Mask;

use super::{Store, Table};
use crate::cube::definition::{Definition, SegmentKey};
use crate::pg::calendar::Span;
use crate::pg::catalog::RowVersion;

/// Covers the manifest and every blob that it names. Marks have their own.
const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// That of the definition that it was built for.
    pub fingerprint: u64,
    pub cuboids: Vec<Cuboid>,
    /// The dimensions, in the order that cells are sorted by.
    pub order: Vec<usize>,
    /// By the number of each distinct count among the facts.
    pub id_spaces: BTreeMap<usize, IdSpace>,
    /// The precision of its sketches.
    pub precision: i32,
    /// By the OID of each table that has rows of its own.
    pub leaves: BTreeMap<u32, Leaf>,
    /// The rows that the source had when the cuboids were chosen.
    pub planned_rows: u64,
    /// How much was deleted since the storage was last vacuumed for this cube's sake.
    pub dead_bytes: u64,
    pub refreshed_at: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cuboid {
    pub dimensions: Mask,
    pub cells: u64,
    pub bytes: u64,
}

/// Whatever could change a table's rows without firing its triggers changes this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The tablespace and the file.
    pub storage: (u32, u32),
    /// The OID and the version of each of the cube's triggers.
    pub triggers: Vec<(u32, RowVersion)>,
}

#[derive(Serialize, Deserialize)]
pub struct Leaf {
    pub stamp: Stamp,
    pub segments: BTreeMap<SegmentKey, Segment>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Segment {
    pub rows: u64,
    /// The first and the last time that its rows have, if it is a bucket.
    pub times: Option<Span>,
    /// An [`Entry`] for each cuboid, which ends the segment's blob.
    pub directory: Extent,
    pub built_at: i64,
}

/// One cuboid of one segment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// Where the list of its parts is.
    offset: u64,
    length: u64,
    pub cells: u64,
    pub bytes: u64,
}

/// Some cells, by column. A cuboid has several parts in a segment only if its rows did not fit
/// in memory together, and then the same combination of values may be in more than one.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub cells: u32,
    pub columns: Vec<(ColumnId, Encoding, Extent)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ColumnId {
    Dimension(usize),
    Fact(usize),
    /// In a part that a query made of live rows: a [`Span`] of times that it cannot tell apart.
    Times,
}

/// See [`Column`](super::Column).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Encoding {
    Values,
    Numbers,
    Decimals { scale: u32 },
    Sets { blob: u64, offset: u64, width: u8 },
}

impl Manifest {
    /// The blob of `tally.cube_state` that holds it. All others there are marks.
    pub const BLOB: u64 = 0;

    /// The manifest in the active snapshot, if it is for this definition.
    pub fn load(definition: &Definition) -> Option<Self> {
        let mut stored = Vec::new();
        Table::State
            .read(definition.view, Some(Self::BLOB), |_, bytes| stored.extend_from_slice(bytes));
        let manifest: Self = postcard::from_bytes(stored.strip_prefix(&[VERSION])?).ok()?;
        (manifest.fingerprint == definition.fingerprint).then_some(manifest)
    }

    /// Returns how many bytes that took.
    pub fn save(&self, cube: Oid) -> u64 {
        let bytes = postcard::to_extend(self, vec![VERSION]).expect("it is plain data");
        Table::State.delete(cube, Some(Self::BLOB), |_| true);
        Table::State.write(cube, Self::BLOB, &bytes);
        bytes.len() as u64
    }

    /// The place of the smallest cuboid that has these dimensions.
    pub fn covering(&self, definition: &Definition, dimensions: Mask) -> Option<usize> {
        let covers =
            |(_, cuboid): &(_, &Cuboid)| dimensions & !definition.stored(cuboid.dimensions) == 0;
        let size = |(_, cuboid): &(_, &Cuboid)| (cuboid.cells, cuboid.dimensions.count_ones());
        Some(self.cuboids.iter().enumerate().filter(covers).min_by_key(size)?.0)
    }

    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.leaves.values().flat_map(|leaf| leaf.segments.values())
    }

    pub fn rows(&self) -> u64 {
        self.segments().map(|segment| segment.rows).sum()
    }

    /// The blob of each run of the dictionaries, and its size.
    pub fn dictionary_blobs(&self) -> impl Iterator<Item = (u64, u64)> {
        self.id_spaces.values().flat_map(|space| space.dictionary.stored())
    }

    pub fn bytes(&self) -> u64 {
        self.segments().map(Segment::bytes).chain(self.dictionary_blobs().map(|blob| blob.1)).sum()
    }
}

impl Segment {
    pub fn bytes(&self) -> u64 {
        self.directory.offset + self.directory.length
    }

    pub fn entry(&self, cuboid: usize, store: &mut Store) -> Entry {
        let length = size_of::<Entry>() as u64;
        let offset = self.directory.offset + cuboid as u64 * length;
        bytemuck::pod_read_unaligned(store.read(Extent { offset, length, ..self.directory }))
    }

    pub fn parts(&self, cuboid: usize, store: &mut Store) -> Vec<Part> {
        let Entry { offset, length, .. } = self.entry(cuboid, store);
        Part::read_all(Extent { offset, length, ..self.directory }, store)
    }
}

impl Entry {
    /// Ends a cuboid whose parts took that many `bytes`.
    pub fn write(parts: &[Part], bytes: u64, store: &mut Store) -> Self {
        let Extent { offset, length, .. } = Part::write_all(parts, Lifetime::Stored, store);
        let cells = parts.iter().map(|part| u64::from(part.cells)).sum();
        Self { offset, length, cells, bytes: bytes + length }
    }
}

impl Part {
    pub fn write_all(parts: &[Self], lifetime: Lifetime, store: &mut Store) -> Extent {
        store.append(lifetime, &postcard::to_stdvec(parts).expect("it is plain data"))
    }

    pub fn read_all(list: Extent, store: &mut Store) -> Vec<Self> {
        postcard::from_bytes(store.read(list)).expect("a refresh wrote it")
    }
}
