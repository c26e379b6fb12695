//! A dimension value or an id, in the form that is fastest to hash, compare and copy.

use xxhash_rust::xxh3::xxh3_64;

use crate::{Append, Host, Vec};

/// Keys up to this long are held in two words, which covers numbers, UUIDs and most labels.
pub(super) const SHORT: usize = 16;
const NULL_LENGTH: i32 = -1;
/// A serialized key starts with a mark: its length plus one, or this if the real length follows.
const LONG_MARK: u8 = SHORT as u8 + 2;
const MARK_BITS: u32 = 5;

#[derive(Clone, Copy)]
pub struct Key<'a> {
    /// A short key's bytes, padded with zeros. For a long one, its hash and then nothing.
    pub(super) words: [u64; 2],
    pub(super) length: i32,
    /// A long key's bytes.
    pub(super) long: &'a [u8],
}

/// A key in an array. A long one has its hash, and its place among the long keys' bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct StoredKey {
    pub words: [u64; 2],
    pub length: i32,
}

impl StoredKey {
    #[inline(always)]
    pub fn load(self, long_keys: &[u8]) -> Key<'_> {
        let Self { words, length } = self;
        if length <= SHORT as i32 {
            return Key { words, length, long: &[] };
        }
        Key {
            words: [words[0], 0],
            length,
            long: &long_keys[words[1] as usize..][..length as usize],
        }
    }

    /// The hash of the key that this stands for.
    #[inline(always)]
    pub fn hash(self) -> u64 {
        let Self { words: [low, high], length } = self;
        // Equal opaque keys may differ in length.
        let (high, length) = if length > SHORT as i32 { (0, 0) } else { (high, length) };
        mix(mix(low, high), length as u64)
    }

    /// Whether both are the same short key.
    #[inline(always)]
    pub fn is_same_short(self, other: Self) -> bool {
        let (ours, theirs) = (self.words, other.words);
        let difference =
            (ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1]) | (self.length ^ other.length) as u64;
        (difference == 0) & (self.length <= SHORT as i32)
    }
}

#[inline(always)]
pub(super) fn mix(left: u64, right: u64) -> u64 {
    let product =
        u128::from(left ^ 0x243F_6A88_85A3_08D3) * u128::from(right ^ 0x9E37_79B9_7F4A_7C15);
    (product >> 64) as u64 ^ product as u64
}

impl<'a> Key<'a> {
    /// How many bytes must follow a written key for it to be read.
    pub const PADDING: usize = SHORT;

    pub const NULL: Self = Self { words: [0; 2], length: NULL_LENGTH, long: &[] };

    /// What precedes the value in the bytes of an [opaque](Self::opaque) key: its hash, and enough
    /// zeros to make the key long.
    pub const OPAQUE_PREFIX: usize = 24;

    /// Small numbers make short keys.
    #[inline(always)]
    pub fn word(word: u64) -> Self {
        Self { words: [word, 0], length: 8 - word.leading_zeros() as i32 / 8, long: &[] }
    }

    #[inline(always)]
    pub fn bytes(bytes: &'a [u8]) -> Self {
        if bytes.len() > SHORT {
            return Self::long(xxh3_64(bytes), bytes);
        }
        Self::short(load_start(bytes), bytes.len() as i32)
    }

    /// A value that only its type can compare, after a prefix that starts with the type's hash of it.
    pub fn opaque(bytes: &'a [u8]) -> Self {
        Self::long(u64::from_le_bytes(*bytes.first_chunk().expect("it has the prefix")), bytes)
    }

    #[inline(always)]
    fn long(hash: u64, bytes: &'a [u8]) -> Self {
        Self { words: [hash, 0], length: bytes.len() as i32, long: bytes }
    }

    /// The first `length` of `bytes`, or NULL.
    #[inline(always)]
    fn short(bytes: [u8; SHORT], length: i32) -> Self {
        const MASKS: [[u64; 2]; 32] = {
            let (mut masks, mut length) = ([[0; 2]; 32], 1);
            while length <= SHORT {
                let mask = u128::MAX >> (128 - 8 * length);
                masks[length] = [mask as u64, (mask >> 64) as u64];
                length += 1;
            }
            masks
        };
        let (value, mask) = (u128::from_le_bytes(bytes), MASKS[length as usize % 32]);
        Self { words: [value as u64 & mask[0], (value >> 64) as u64 & mask[1]], length, long: &[] }
    }

    #[inline(always)]
    pub fn is_null(&self) -> bool {
        self.length == NULL_LENGTH
    }

    #[inline(always)]
    pub(super) fn is_long(&self) -> bool {
        self.length > SHORT as i32
    }

    /// The number that [`Self::word`] was given.
    #[inline]
    pub fn as_word(&self) -> u64 {
        self.words[0]
    }

    /// Lends out the bytes that the key was made from.
    #[inline(always)]
    pub fn with_bytes<T>(&self, work: impl FnOnce(&[u8]) -> T) -> T {
        let short = self.short_bytes();
        work(if self.is_long() { self.long } else { &short[..self.length as usize] })
    }

    #[inline(always)]
    fn short_bytes(&self) -> [u8; SHORT] {
        (u128::from(self.words[1]) << 64 | u128::from(self.words[0])).to_le_bytes()
    }

    #[inline(always)]
    pub fn hash(&self) -> u64 {
        StoredKey { words: self.words, length: self.length }.hash()
    }

    #[inline(always)]
    pub(super) fn store<H: Host>(&self, long_keys: &mut Vec<u8, H>) -> StoredKey {
        let mut words = self.words;
        if self.is_long() {
            words[1] = long_keys.len() as u64;
            long_keys.append_slice(self.long);
        }
        StoredKey { words, length: self.length }
    }

    /// Appends the key so that a sequence of keys is the same only if each of them is.
    #[inline(always)]
    pub fn write<H: Host>(&self, out: &mut Vec<u8, H>) {
        self.write_tagged(0, out);
    }

    /// Also keeps a number below 8 in the spare bits of the key's first byte.
    #[inline(always)]
    pub(super) fn write_tagged<H: Host>(&self, tag: u8, out: &mut Vec<u8, H>) {
        if self.is_long() {
            out.push(LONG_MARK | tag << MARK_BITS);
            out.append_slice(&self.length.to_le_bytes());
            return out.append_slice(self.long);
        }
        let mark = (self.length + 1) as u8 | tag << MARK_BITS;
        let end = out.len() + 1 + self.length.max(0) as usize;
        out.reserve(1 + SHORT);
        let room = &mut out.spare_capacity_mut()[..1 + SHORT];
        room[0].write(mark);
        room[1..9].write_copy_of_slice(&self.words[0].to_le_bytes());
        room[9..].write_copy_of_slice(&self.words[1].to_le_bytes());
        // SAFETY: a short key ends within the bytes that were just written.
        unsafe { out.set_len(end) }
    }

    /// Takes what [`Self::write`] wrote off `input`, which must go on for [`Self::PADDING`] bytes.
    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Self {
        Self::read(input, false).0
    }

    /// Takes what [`Self::write_tagged`] wrote off `input`, which must go on for [`SHORT`] bytes
    /// after it.
    #[inline(always)]
    pub(super) fn read(input: &mut &'a [u8], opaque: bool) -> (Self, u8) {
        let &[first, bytes @ ..] = input.first_chunk::<{ 1 + SHORT }>().expect("blocks are padded");
        let (mark, tag) = (first % (1 << MARK_BITS), first >> MARK_BITS);
        if mark != LONG_MARK {
            *input = &input[usize::from(mark.max(1))..];
            return (Self::short(bytes, i32::from(mark) - 1), tag);
        }
        let length = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) as usize;
        let bytes;
        (bytes, *input) = input[5..].split_at(length);
        (if opaque { Self::opaque(bytes) } else { Self::long(xxh3_64(bytes), bytes) }, tag)
    }
}

/// Up to [`SHORT`] `bytes`, followed by bytes of no meaning.
///
/// Labels of mixed lengths make a copy of the exact length mispredict, once for each column of
/// each row. So this reads past the end where that cannot fault.
#[inline(always)]
fn load_start(bytes: &[u8]) -> [u8; SHORT] {
    #[cfg(target_arch = "x86_64")]
    if !bytes.is_empty() && bytes.as_ptr().addr() % 4096 <= 4096 - SHORT {
        let (low, high): (u64, u64);
        // SAFETY: the read stays within the page of the slice's first byte, which is mapped. Being
        // assembly, it may see bytes outside the slice; the caller masks them off.
        unsafe {
            std::arch::asm!(
                "mov {low}, [{start}]",
                "mov {high}, [{start} + 8]",
                start = in(reg) bytes.as_ptr(), low = out(reg) low, high = lateout(reg) high,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        return (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
    }
    let mut padded = [0; SHORT];
    padded[..bytes.len()].copy_from_slice(bytes);
    padded
}
