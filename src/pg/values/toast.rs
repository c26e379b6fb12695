//! Reads large stored values with as little fetching as their use allows.
//!
//! A value that is stored out of line can be read in [`Parts`], and one that a query passes row
//! after row is fetched once and kept in a [`Memo`]. Every fetched copy is freed when its owner is
//! dropped, which sorts and index scans rely on.

use std::cell::RefCell;
use std::ptr::NonNull;

use pgrx::pg_sys::{self, Datum, varlena};
use tally_core::Vec;
use tally_core::bitmap::Fetch;

use crate::pg::call::Argument;
use crate::pg::memory::Context;
use crate::pg::varlena::HEADER;

/// The bytes in one row of a TOAST table, with the default page size.
const CHUNK: usize = 1996;
/// Starting a fetch costs about as much as reading this many more bytes.
const FETCH_COST: usize = 4 * CHUNK;
/// How many parts a reader works from at a time.
const RECENT: usize = 4;

/// A variable-length argument as the server passed it.
#[derive(Clone, Copy)]
pub enum Stored<'call> {
    InMemory(&'call [u8]),
    Packed(Packed<'call>),
}

impl<'call> Argument<'call> for Stored<'call> {
    #[inline(always)]
    unsafe fn from_datum(datum: Datum) -> Self {
        let value = datum.cast_mut_ptr::<varlena>();
        // SAFETY: the caller vouches that this is a variable-length value, whose header says the rest.
        unsafe {
            if pgrx::varatt_is_1b_e(value) || pgrx::varatt_is_4b_c(value) {
                Self::Packed(Packed(&*value))
            } else {
                Self::InMemory(pgrx::varlena_to_byte_slice(value))
            }
        }
    }
}

/// A value that is compressed, out of line, or both.
#[derive(Clone, Copy)]
pub struct Packed<'call>(&'call varlena);

/// Names a value in a TOAST table. No other value has the same name while a query runs.
#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Address {
    size_with_header: u32,
    stored_size: u32,
    value: u32,
    table: u32,
}

impl Packed<'_> {
    fn as_ptr(self) -> *mut varlena {
        std::ptr::from_ref(self.0).cast_mut()
    }

    fn address(self) -> Option<Address> {
        let value = self.as_ptr();
        // SAFETY: a pointer with this tag is followed by an unaligned `varatt_external`.
        unsafe {
            let on_disk = pgrx::varatt_is_1b_e(value)
                && u32::from(pgrx::vartag_1b_e(value)) == pg_sys::vartag_external::VARTAG_ONDISK;
            on_disk.then(|| pgrx::vardata_1b_e(value).cast::<Address>().read_unaligned())
        }
    }

    /// The whole value, in the current context.
    pub fn fetch(self) -> Fetched {
        // SAFETY: the value is packed, so the result is a new chunk.
        Fetched::new(0, unsafe { pg_sys::detoast_attr(self.as_ptr()) })
    }
}

/// Bytes of a value, from `start` on, in a chunk of their own.
pub struct Fetched {
    start: usize,
    chunk: NonNull<varlena>,
}

impl Fetched {
    fn new(start: usize, chunk: *mut varlena) -> Self {
        Self { start, chunk: NonNull::new(chunk).expect("fetching raises rather than fail") }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the chunk is a plain value that lives until this is dropped.
        unsafe { pgrx::varlena_to_byte_slice(self.chunk.as_ptr()) }
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: the chunk is ours alone.
        unsafe { pg_sys::pfree(self.chunk.as_ptr().cast()) }
    }
}

/// An uncompressed value in a TOAST table, fetched as it is read.
pub struct Parts<'call> {
    value: Packed<'call>,
    pub length: usize,
    fetched: RefCell<Vec<Fetched, Context>>,
    expected_fetches: usize,
}

impl<'call> Parts<'call> {
    /// `None` if the value cannot be fetched in parts.
    pub fn new(value: Packed<'call>, expected_fetches: usize) -> Option<Self> {
        let address = value.address()?;
        let length = address.size_with_header as usize - HEADER;
        (address.stored_size as usize == length).then(|| Self {
            value,
            length,
            fetched: RefCell::new(Vec::new_in(Context::current())),
            expected_fetches,
        })
    }

    fn fetch_part(&self, start: usize, length: usize) -> Fetched {
        let first = start / CHUNK * CHUNK;
        // A short read is of a count, and what it counts follows.
        let end = (start + length.max(CHUNK / 2)).next_multiple_of(CHUNK).min(self.length);
        let length = end - first;
        // A reader that turns out to want everything loses little by having started with parts.
        let fetches = self.fetched.borrow().len();
        if self.length < self.expected_fetches * FETCH_COST
            || fetches >= RECENT + self.length / 8 / FETCH_COST
        {
            return self.value.fetch();
        }
        // SAFETY: the range lies within the value, and the result is a new chunk.
        Fetched::new(first, unsafe {
            pg_sys::detoast_attr_slice(self.value.as_ptr(), first as i32, length as i32)
        })
    }
}

impl Fetch for Parts<'_> {
    fn fetch(&self, start: usize, length: usize) -> &[u8] {
        let wanted = |part: &Fetched| {
            let bytes = part.bytes().get(start.checked_sub(part.start)?..)?.get(..length)?;
            Some(std::ptr::from_ref(bytes))
        };
        let known = self.fetched.borrow().iter().rev().take(RECENT).find_map(wanted);
        let bytes = known.unwrap_or_else(|| {
            let part = self.fetch_part(start, length);
            let bytes = wanted(&part).expect("the stored value has its stated length");
            self.fetched.borrow_mut().push(part);
            bytes
        });
        // SAFETY: the bytes lie in a chunk that neither moves nor is freed until `self` is dropped.
        unsafe { &*bytes }
    }
}

/// Keeps the stored value that one argument of a query keeps having.
pub struct Memo {
    pub home: Context,
    address: Option<Address>,
    value: Option<Fetched>,
}

impl Memo {
    pub fn new(home: Context) -> Self {
        Self { home, address: None, value: None }
    }

    #[inline]
    pub fn holds(&self, value: Packed) -> bool {
        self.value.is_some() && self.address == value.address()
    }

    /// The value's bytes, if the last call had the same value.
    #[inline]
    pub fn recall(&mut self, value: Packed) -> Option<&[u8]> {
        let address = value.address()?;
        if self.address.replace(address) != Some(address) {
            self.value = None;
            return None;
        }
        Some(self.value.get_or_insert_with(|| self.home.run(|| value.fetch())).bytes())
    }
}
