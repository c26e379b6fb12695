//! `integer[]` and `bigint[]` as slices, without a call or a copy for each element.

use bytemuck::Pod;
use pgrx::pg_sys::{self, Datum};
use tally_core::{Append, Vec};

use crate::pg::call::{Argument, Outcome};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::{Context, MAX_VALUE_BYTES};

/// The fixed header, and then the length and lower bound of one dimension.
const HEADER_FIELDS: usize = 6;
const HEADER: usize = 4 * HEADER_FIELDS;

/// The elements of an array of any dimensions, or `None` if one is NULL.
pub struct Integers<'call, T>(pub Option<&'call [T]>);

impl<'call, T: Pod> Argument<'call> for Integers<'call, T> {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for an array of `T`. Without NULLs, its elements fill the
        // value from the data offset to the end.
        unsafe {
            let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let start = match (*array).dataoffset as usize {
                0 => size_of::<pg_sys::ArrayType>() + 8 * (*array).ndim as usize,
                _ if pg_sys::array_contains_nulls(array) => return Self(None),
                past_null_flags => past_null_flags,
            };
            let whole = std::slice::from_raw_parts(array.cast::<u8>(), pgrx::varsize(array.cast()));
            Self(Some(bytemuck::cast_slice(&whole[start..])))
        }
    }
}

/// A one-dimensional result in the making. Elements are appended after the room for its header.
pub struct IntegerArray<T>(pub Vec<T, Context>);

impl<T: Pod> IntegerArray<T> {
    /// Refuses more elements than an array holds.
    pub fn with_capacity(elements: u64) -> Self {
        let most = (MAX_VALUE_BYTES - HEADER) / size_of::<Datum>();
        if elements > most as u64 {
            Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "too many elements for an array")
                .detail(format!("There are {elements}, and an array holds at most {most}."))
                .hint("Return them as rows, or take a part at a time.")
                .raise()
        }
        let header: &[T] = bytemuck::cast_slice(&[0u64; HEADER / 8]);
        let capacity = header.len() + elements as usize;
        let mut buffer = Vec::with_capacity_in(capacity, Context::current());
        buffer.append_slice(header);
        Self(buffer)
    }
}

impl<T: Pod> Outcome for IntegerArray<T> {
    fn into_datum(self) -> Option<Datum> {
        let fields: &mut [u32] = bytemuck::cast_slice_mut(self.0.leak());
        let elements = (4 * fields.len() - HEADER) / size_of::<T>();
        let element_type = if size_of::<T>() == 8 { pg_sys::INT8OID } else { pg_sys::INT4OID };
        let dimensions = u32::from(elements > 0);
        fields[1..HEADER_FIELDS].copy_from_slice(&[
            dimensions,
            0,
            element_type.to_u32(),
            elements as u32,
            1,
        ]);
        let size = if elements > 0 { 4 * fields.len() } else { size_of::<pg_sys::ArrayType>() };
        // SAFETY: the buffer is a chunk of its own that starts with room for the length word.
        unsafe { pgrx::set_varsize_4b(fields.as_mut_ptr().cast(), size as i32) };
        Some(Datum::from(fields.as_mut_ptr()))
    }
}
