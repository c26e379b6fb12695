//! Arrays of integers, each in as few whole bytes as their range needs.
//!
//! The layout is the count (4 bytes), the width (1), the least value (8), each value less that, and
//! padding that lets the last one be loaded as a word. All are little-endian.

use crate::{Append, Host, Vec};

const HEADER: usize = 13;
const PADDING: usize = 8;

/// The bytes that `value` needs.
#[inline]
pub fn width_of(value: u64) -> usize {
    8 - value.leading_zeros() as usize / 8
}

pub fn write<T: Copy + Into<u64>, H: Host>(values: &[T], out: &mut Vec<u8, H>) {
    let all = || values.iter().map(|&value| value.into());
    let least = all().min().unwrap_or(0);
    let width = width_of(all().max().unwrap_or(0) - least);
    out.append_slice(&(values.len() as u32).to_le_bytes());
    out.push(width as u8);
    out.append_slice(&least.to_le_bytes());
    let start = out.len();
    out.resize(start + width * values.len() + PADDING, 0);
    if width > 0 {
        let room = &mut out[start..];
        for (index, value) in all().enumerate() {
            room[index * width..][..8].copy_from_slice(&(value - least).to_le_bytes());
        }
    }
}

/// A view of what [`write`] wrote.
#[derive(Clone, Copy, Default)]
pub struct Packed<'bytes> {
    bytes: &'bytes [u8],
    least: u64,
    mask: u64,
    width: usize,
    count: usize,
}

impl<'bytes> Packed<'bytes> {
    /// Takes an array off the front of `input`.
    pub fn take(input: &mut &'bytes [u8]) -> Self {
        let (header, rest) = input.split_first_chunk::<HEADER>().expect("an array has a header");
        let [a, b, c, d, width, least @ ..] = *header;
        let (count, width) = (u32::from_le_bytes([a, b, c, d]) as usize, usize::from(width));
        let bytes;
        (bytes, *input) = rest.split_at(count * width + PADDING);
        let mask = u64::MAX.checked_shr(64 - 8 * width as u32).unwrap_or(0);
        Self { bytes, least: u64::from_le_bytes(least), mask, width, count }
    }

    /// Zero at every index.
    pub fn zeros() -> Self {
        Self { bytes: &[0; PADDING], ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        let word = self.bytes[index * self.width..].first_chunk().expect("the array is padded");
        self.least + (u64::from_le_bytes(*word) & self.mask)
    }
}
