//! The columns of a part: how each is laid out, written and read.

use pgrx::pg_sys::Datum;
use tally_core::cube::idsets::SetPlace;
use tally_core::cube::packed::{self, Packed};
use tally_core::cube::{Extent, Storage};
use tally_core::decimal::{self, Decimal};
use tally_core::{Append, Vec};

use super::{ColumnId, Encoding, Part, Store};
use crate::pg::memory::Context;

type Buffer = Vec<u8, Context>;

#[derive(Clone, Copy)]
pub enum Column<'bytes> {
    Values(Values<'bytes>),
    Numbers(Packed<'bytes>),
    Decimals(Decimals<'bytes>),
    Sets(Sets<'bytes>),
}

impl<'bytes> Column<'bytes> {
    /// Copies a column of `part` into `context`, which must last for `'bytes`.
    pub fn load(part: &Part, id: ColumnId, store: &mut Store, context: Context) -> Option<Self> {
        let &(_, encoding, extent) = part.columns.iter().find(|column| column.0 == id)?;
        let mut copy = Vec::with_capacity_in(extent.length as usize, context);
        copy.append_slice(store.read(extent));
        let mut bytes: &[u8] = copy.leak();
        let first = Packed::take(&mut bytes);
        Some(match encoding {
            Encoding::Numbers => Self::Numbers(first),
            Encoding::Values => {
                Self::Values(Values { codes: first, ends: Packed::take(&mut bytes), bytes })
            }
            Encoding::Decimals { scale } => {
                Self::Decimals(Decimals { scale, units: first, scales: Packed::take(&mut bytes) })
            }
            Encoding::Sets { blob, offset, width } => Self::Sets(Sets {
                blob,
                offset,
                width,
                counts: first,
                ends: Packed::take(&mut bytes),
            }),
        })
    }

    /// Shows `read` the bytes of a cell's value: the image of a datum, or the place of a set.
    pub fn with_bytes<T>(&self, cell: usize, read: impl FnOnce(Option<&[u8]>) -> T) -> T {
        match self {
            Self::Values(values) => read(values.value(values.code(cell))),
            Self::Numbers(numbers) => read(Some(&numbers.get(cell).to_le_bytes())),
            Self::Decimals(sums) => read(sums.write_numeric(cell, &mut [0; decimal::MAX_BYTES])),
            Self::Sets(sets) => read(sets.place(cell).as_ref().map(bytemuck::bytes_of)),
        }
    }
}

/// Values of any type: a code for each cell, where each code's bytes end, and those bytes. An end
/// is doubled, with one added for NULL.
#[derive(Clone, Copy)]
pub struct Values<'bytes> {
    pub codes: Packed<'bytes>,
    ends: Packed<'bytes>,
    bytes: &'bytes [u8],
}

impl<'bytes> Values<'bytes> {
    /// `append_value` adds the bytes that a code stands for, and says whether there are any.
    pub fn write(
        codes: &mut [u32],
        cardinality: usize,
        mut append_value: impl FnMut(u32, &mut Buffer) -> bool,
        out: &mut Buffer,
    ) {
        let context = *out.allocator();
        let (mut renumbered, mut ends, mut bytes) =
            (Vec::new_in(context), Vec::new_in(context), Vec::new_in(context));
        renumbered.resize(cardinality, u32::MAX);
        for code in codes.iter_mut() {
            let new = &mut renumbered[*code as usize];
            if *new == u32::MAX {
                *new = ends.len() as u32;
                let is_null = !append_value(*code, &mut bytes);
                ends.push(2 * bytes.len() as u64 + u64::from(is_null));
            }
            *code = *new;
        }
        packed::write(codes, out);
        packed::write(&ends, out);
        out.append_slice(&bytes);
    }

    pub fn cardinality(&self) -> usize {
        self.ends.count()
    }

    #[inline(always)]
    pub fn code(&self, cell: usize) -> usize {
        self.codes.get(cell) as usize
    }

    #[inline]
    pub fn value(&self, code: usize) -> Option<&'bytes [u8]> {
        let (start, end) =
            (code.checked_sub(1).map_or(0, |it| self.ends.get(it)), self.ends.get(code));
        (end % 2 == 0).then(|| &self.bytes[start as usize / 2..end as usize / 2])
    }
}

/// Sums as integers of one scale, and for each the scale that it is shown with plus one, or zero
/// for NULL.
#[derive(Clone, Copy)]
pub struct Decimals<'bytes> {
    scale: u32,
    units: Packed<'bytes>,
    scales: Packed<'bytes>,
}

impl Decimals<'_> {
    /// Added to units, this keeps their order as unsigned numbers.
    pub const ZERO: u64 = 1 << 63;

    pub fn write(units: &[u64], scales: &[u8], out: &mut Buffer) {
        packed::write(units, out);
        packed::write(scales, out);
    }

    #[inline]
    fn write_numeric<'out>(
        &self,
        cell: usize,
        out: &'out mut [u8; decimal::MAX_BYTES],
    ) -> Option<&'out [u8]> {
        let shown = (self.scales.get(cell) as u32).checked_sub(1)?;
        let sum = Decimal { units: (self.units.get(cell) ^ Self::ZERO) as i64, scale: self.scale };
        let length = sum.shortened_to(shown).write_numeric(out);
        Some(&out[..length])
    }

    /// A cell's sum as a `numeric` in `room`.
    #[inline]
    pub fn datum(&self, cell: usize, room: &mut [u64; 4]) -> Option<Datum> {
        let (header, body) = bytemuck::bytes_of_mut(room).split_at_mut(crate::pg::varlena::HEADER);
        let length =
            self.write_numeric(cell, body.first_chunk_mut().expect("there is room"))?.len();
        // SAFETY: the room is aligned, and starts with the header.
        unsafe { pgrx::set_varsize_4b(header.as_mut_ptr().cast(), (header.len() + length) as i32) };
        Some(Datum::from(room.as_mut_ptr()))
    }
}

/// Sets of ids or sketches, which lie one after another from `offset`: how many members each has,
/// and where it ends.
#[derive(Clone, Copy)]
pub struct Sets<'bytes> {
    blob: u64,
    offset: u64,
    width: u8,
    counts: Packed<'bytes>,
    ends: Packed<'bytes>,
}

impl Sets<'_> {
    pub fn write(counts: &[u32], ends: &[u64], out: &mut Buffer) {
        packed::write(counts, out);
        packed::write(ends, out);
    }

    /// `None` for an empty set.
    #[inline]
    pub fn place(&self, cell: usize) -> Option<SetPlace> {
        let count = Some(self.counts.get(cell) as u32).filter(|&count| count > 0)?;
        let (start, end) =
            (cell.checked_sub(1).map_or(0, |it| self.ends.get(it)), self.ends.get(cell));
        let extent = Extent { blob: self.blob, offset: self.offset + start, length: end - start };
        Some(SetPlace::new(extent, count, self.width))
    }
}
