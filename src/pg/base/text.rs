//! Converts between Rust's strings and the database's encoding.
//!
//! SQL_ASCII and MULE_INTERNAL have no conversion to Unicode. There each byte is read as the
//! character of that number, so that text at least returns to the server as it came.

use std::ffi::{CStr, c_char};

use pgrx::pg_sys;

const UTF8: i32 = pg_sys::pg_enc::PG_UTF8 as i32;

/// Reads text that is in the database's encoding.
pub fn from_server(text: &[u8]) -> String {
    if !converts_to_unicode() {
        return text.iter().copied().map(char::from).collect();
    }
    to_utf8(text).to_string_lossy().into_owned()
}

/// Converts text in a database that [`converts_to_unicode`], in the current memory context.
pub fn to_utf8<'context>(text: &[u8]) -> &'context CStr {
    // SAFETY: the copy is terminated, and the conversion returns either it or another C string.
    unsafe { CStr::from_ptr(convert(text, pg_sys::pg_server_to_any)) }
}

/// Writes text in the database's encoding, in the current memory context.
pub fn to_server<'context>(text: &str) -> &'context CStr {
    if !converts_to_unicode() {
        let bytes = text.chars().map(|character| u8::try_from(character).unwrap_or(b'?'));
        return terminated(&bytes.collect::<Vec<_>>());
    }
    // SAFETY: as in `to_utf8`.
    unsafe { CStr::from_ptr(convert(text.as_bytes(), pg_sys::pg_any_to_server)) }
}

/// The start of some text in the database's encoding, to quote in a message.
pub fn excerpt(text: &[u8]) -> String {
    const BYTES: i32 = 40;
    // SAFETY: the function reads at most the given length.
    let length = unsafe { pg_sys::pg_mbcliplen(text.as_ptr().cast(), text.len() as i32, BYTES) };
    from_server(&text[..length as usize]) + if (length as usize) < text.len() { "..." } else { "" }
}

/// A C string of the same bytes, in the current memory context.
pub fn terminated<'context>(text: &[u8]) -> &'context CStr {
    // SAFETY: `pnstrdup` reads at most `len` bytes, and terminates its copy.
    unsafe { CStr::from_ptr(pg_sys::pnstrdup(text.as_ptr().cast(), text.len())) }
}

pub fn converts_to_unicode() -> bool {
    // SAFETY: this only reads a variable.
    let encoding = unsafe { pg_sys::GetDatabaseEncoding() } as pg_sys::pg_enc::Type;
    !matches!(encoding, pg_sys::pg_enc::PG_SQL_ASCII | pg_sys::pg_enc::PG_MULE_INTERNAL)
}

fn convert(text: &[u8], with: unsafe fn(*const c_char, i32, i32) -> *mut c_char) -> *mut c_char {
    let copy = terminated(text);
    // SAFETY: the conversion reads only the copy.
    unsafe { with(copy.as_ptr(), copy.count_bytes() as i32, UTF8) }
}
