//! The text forms of `bytea`.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum};
use pgrx::{PgTryBuilder, direct_function_call_as_datum};
use tally_core::{Append, Vec};

use crate::pg::error::SqlState;
use crate::pg::memory::Context;
use crate::pg::varlena;

/// Appends `\x` and the bytes in hex, whatever `bytea_output` says. This is several times faster
/// than the server's encoder.
pub fn append_hex(bytes: &[u8], out: &mut Vec<u8, Context>) {
    let start = out.len() + 2;
    varlena::check_size(start + 2 * bytes.len() + 1);
    out.reserve_exact(2 * bytes.len() + 3);
    out.append_slice(b"\\x");
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice(bytes, &mut out[start..]).expect("the length is right");
}

/// Reads either text form. Malformed hex raises the server's error; other malformed text is `None`.
pub fn parse<'context>(text: &CStr) -> Option<&'context [u8]> {
    if let Some(digits) = text.to_bytes().strip_prefix(b"\\x") {
        let mut bytes = Vec::new_in(Context::current());
        bytes.resize(digits.len() / 2, 0);
        if const_hex::decode_to_slice(digits, &mut bytes).is_ok() {
            return Some(bytes.leak());
        }
    }
    let argument = [Some(Datum::from(text.as_ptr()))];
    // SAFETY: `byteain` takes a C string and gives a value in the current context. It holds no
    // resource when it raises, so its error may be caught without a subtransaction.
    PgTryBuilder::new(|| unsafe {
        direct_function_call_as_datum(pg_sys::byteain, &argument).map(|value| varlena::bytes(value))
    })
    .catch_when(SqlState::ERRCODE_INVALID_TEXT_REPRESENTATION, |_| None)
    .execute()
}
