//! Takes a value out of its datum as plain bits or bytes, and puts it back.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};
use tally_core::{Append, Vec};

use crate::pg::memory::Context;
use crate::pg::varlena;

/// A value as it is stored. Values with the same image are equal; equal values may differ in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image<'value> {
    /// The bits of a type that is passed by value, and zeros past its width.
    Word(u64),
    /// Any other value, detoasted and without its length word or terminator.
    Bytes(&'value [u8]),
}

impl Image<'_> {
    /// Shows `work` the image as bytes, which [`Layout::datum_of_bytes`] reads.
    #[inline(always)]
    pub fn with_bytes<T>(self, work: impl FnOnce(&[u8]) -> T) -> T {
        match self {
            Self::Word(word) => work(&word.to_le_bytes()),
            Self::Bytes(bytes) => work(bytes),
        }
    }
}

/// How the values of a type are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// `typlen`: -1 for a variable-length value, and -2 for a C string.
    pub length: i16,
    pub by_value: bool,
}

/// Holds the datum that was last made from an image.
pub struct DatumBuffer(Vec<u8, Context>);

impl DatumBuffer {
    pub fn new(context: Context) -> Self {
        Self(Vec::new_in(context))
    }
}

impl Layout {
    pub fn of(type_oid: Oid) -> Self {
        let mut layout = Self { length: 0, by_value: false };
        // SAFETY: the function looks a type up, and raises an error if there is none.
        unsafe { pg_sys::get_typlenbyval(type_oid, &mut layout.length, &mut layout.by_value) };
        layout
    }

    #[inline(always)]
    fn unused_bits(self) -> u32 {
        64 - 8 * self.length as u32
    }

    /// # Safety
    /// `datum` must have this layout. It and the current context must outlive `'value`.
    #[inline(always)]
    pub unsafe fn image<'value>(self, datum: Datum) -> Image<'value> {
        if self.by_value {
            return Image::Word(datum.value() as u64 & u64::MAX >> self.unused_bits());
        }
        // SAFETY: the caller vouches for the datum.
        Image::Bytes(unsafe {
            match self.length {
                -1 => varlena::bytes(datum),
                -2 => CStr::from_ptr(datum.cast_mut_ptr()).to_bytes(),
                length => std::slice::from_raw_parts(datum.cast_mut_ptr(), length as usize),
            }
        })
    }

    /// The size of a value that is passed by reference, if it can be copied as bytes. A pointer to
    /// another value cannot.
    ///
    /// # Safety
    /// `datum` must have this layout.
    #[inline(always)]
    pub unsafe fn plain_size(self, datum: Datum) -> Option<usize> {
        let value = datum.cast_mut_ptr();
        // SAFETY: the caller vouches for the datum.
        unsafe {
            match self.length {
                -1 => (!pgrx::varatt_is_1b_e(value)).then(|| pgrx::varsize_any(value)),
                length => usize::try_from(length).ok(),
            }
        }
    }

    /// The value that `image` was taken from. It lasts until `buffer` is used again.
    #[inline]
    pub fn datum(self, image: Image, buffer: &mut DatumBuffer) -> Datum {
        let bytes = match image {
            Image::Word(word) => {
                return Datum::from((word << self.unused_bits()) as i64 >> self.unused_bits());
            }
            Image::Bytes(bytes) => bytes,
        };
        let buffer = &mut buffer.0;
        let header = if self.length == -1 { varlena::HEADER } else { 0 };
        buffer.clear();
        buffer.reserve(header + bytes.len() + 1);
        buffer.resize(header, 0);
        buffer.append_slice(bytes);
        buffer.push(0);
        if self.length == -1 {
            let size = (header + bytes.len()) as i32;
            // SAFETY: the buffer is a chunk of its own, so aligned, and starts with the header.
            unsafe { pgrx::set_varsize_4b(buffer.as_mut_ptr().cast(), size) };
        }
        Datum::from(buffer.as_mut_ptr())
    }

    /// The value of an image as bytes, in memory of its own.
    #[inline]
    pub fn copy_of_bytes(self, bytes: &[u8], context: Context) -> Datum {
        self.datum_of_bytes(bytes, &mut std::mem::ManuallyDrop::new(DatumBuffer::new(context)))
    }

    /// The same for an image [as bytes](Image::with_bytes).
    #[inline]
    pub fn datum_of_bytes(self, bytes: &[u8], buffer: &mut DatumBuffer) -> Datum {
        let word = || u64::from_le_bytes(bytes.try_into().expect("it is one word"));
        self.datum(if self.by_value { Image::Word(word()) } else { Image::Bytes(bytes) }, buffer)
    }
}
