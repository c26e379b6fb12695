//! One bit for each id below a limit: the fastest way to unite sets of dense ids.

use bytemuck::Zeroable;

use super::container::bitset::{self, Bitset};
use super::format::SPAN;
use super::reader::{Containers, END};
use super::{Bitmap, Operation};
use crate::tagging::filled;
use crate::{Host, Vec};

pub struct Flat<H: Host>(Vec<Bitset, H>);

impl<H: Host> Flat<H> {
    /// An empty set with room for the ids below `limit`.
    pub fn new(limit: u64, host: H) -> Self {
        Self(filled(Bitset::zeroed(), (limit as usize).div_ceil(SPAN), host))
    }

    /// Bit `id % 8` of byte `id / 8` stands for `id`.
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    pub fn add(&mut self, bitmap: Bitmap<u32, H>) {
        let mut cursor = bitmap.cursor();
        while cursor.key() != END {
            bitset::apply(&mut self.0[cursor.key() as usize], Operation::Or, cursor.container());
            cursor.advance();
        }
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|bits| bitset::count_common(bits, bits) as u64).sum()
    }

    pub fn clear(&mut self) {
        self.bytes().fill(0);
    }
}
