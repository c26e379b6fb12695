//! Reads and builds variable-length values.

use pgrx::pg_sys::{self, Datum};
use tally_core::{Append, Vec};

use crate::pg::call::{Argument, Outcome};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::{Context, MAX_VALUE_BYTES};

/// The bytes of a variable-length value, fetched and decompressed if need be.
///
/// # Safety
/// `datum` must be such a value. It and the current memory context must outlive `'value`.
#[inline(always)]
pub unsafe fn bytes<'value>(datum: Datum) -> &'value [u8] {
    let start = datum.cast_mut_ptr::<u8>();
    // SAFETY: the caller vouches for the value, whose size includes its header.
    unsafe {
        match short_size(*start) {
            Some(size) => std::slice::from_raw_parts(start.add(1), size - 1),
            None => bytes_behind_long_header(datum),
        }
    }
}

/// The bytes that a variable-length value takes in its row.
///
/// # Safety
/// Such a value must start there.
#[inline(always)]
pub unsafe fn stored_size(start: *const u8) -> usize {
    // SAFETY: the caller vouches for the header.
    unsafe { short_size(*start).unwrap_or_else(|| pgrx::varsize_any(start.cast())) }
}

/// An odd first byte other than 1 is a whole header, with the size in its other bits.
#[inline(always)]
fn short_size(first: u8) -> Option<usize> {
    (cfg!(target_endian = "little") && first & 1 == 1 && first != 1)
        .then_some(usize::from(first >> 1))
}

unsafe fn bytes_behind_long_header<'value>(datum: Datum) -> &'value [u8] {
    let mut value = datum.cast_mut_ptr::<pg_sys::varlena>();
    // SAFETY: the header says how the value is stored, and a detoasted value is in line.
    unsafe {
        if pgrx::varatt_is_1b_e(value) || pgrx::varatt_is_4b_c(value) {
            value = pg_sys::detoast_attr(value);
        }
        pgrx::varlena_to_byte_slice(value)
    }
}

/// The size of the length word that starts a variable-length value.
pub const HEADER: usize = pg_sys::VARHDRSZ;

/// A variable-length result in the making: room for the length word, then the contents.
pub struct Varlena(pub Vec<u8, Context>);

impl Varlena {
    /// Refuses a capacity that no value can have.
    pub fn with_capacity(capacity: usize) -> Self {
        check_size(HEADER + capacity);
        let mut buffer = Vec::with_capacity_in(HEADER + capacity, Context::current());
        buffer.append_slice(&[0; HEADER]);
        Self(buffer)
    }
}

/// An argument, as a value of its own that is neither compressed, out of line nor short.
pub struct PlainCopy(pub Datum);

impl Argument<'_> for PlainCopy {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for a variable-length value.
        Self(unsafe { pg_sys::pg_detoast_datum_copy(datum.cast_mut_ptr()) }.into())
    }
}

impl Outcome for Varlena {
    #[inline]
    fn into_datum(self) -> Option<Datum> {
        let value = self.0.leak();
        check_size(value.len());
        assert!(value.len() >= HEADER);
        // SAFETY: the buffer is a chunk of its own, so aligned, and has room for the length word.
        unsafe { pgrx::set_varsize_4b(value.as_mut_ptr().cast(), value.len() as i32) };
        Some(Datum::from(value.as_mut_ptr()))
    }
}

#[inline]
pub fn check_size(bytes: usize) {
    if bytes > MAX_VALUE_BYTES {
        too_large()
    }
}

#[cold]
pub fn too_large() -> ! {
    Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "result would be larger than 1 GB")
        .hint("PostgreSQL cannot hold a larger value. Ask for a part at a time.")
        .raise()
}
