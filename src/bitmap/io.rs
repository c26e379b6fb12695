//! Text and binary input and output. All bytes from outside are validated here.

use std::ffi::CStr;

use tally_core::Vec;
use tally_core::bitmap::{Element, Encoded, FormatError, ListError, parse_list, validate};

use super::arguments::{Reads, with_bitmap};
use super::output_format;
use crate::pg::call::{CString, Call, Message, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::{Context, MAX_VALUE_BYTES};
use crate::pg::varlena::{self, PlainCopy, Varlena};
use crate::pg::{bytea, text};

both_widths! {
    "in" => |call: Call| from_text::<E>(call.arg(0)),
    "out" => to_text::<E>,
    "recv" => receive::<E>,
    "from_bytea" => |call: Call| from_bytes::<E>(call.arg(0)),
}

sql_functions! {
    // The stored bytes are already the portable form, with runs wherever they save space.
    "rb_copy" => |call: Call| call.arg::<PlainCopy>(0).0,
    "rb_to_text" => to_hex_text,
    "rb_from_text" => |call: Call| from_text::<u32>(text::terminated(call.arg(0))),
}

fn type_name<E: Element>() -> &'static str {
    if E::WIDE { "roaringbitmap64" } else { "roaringbitmap" }
}

pub fn from_bytes<E: Element>(bytes: &[u8]) -> Encoded<E, Context> {
    validate(bytes, Context::current()).unwrap_or_else(|error| {
        // The first code is an odd choice, but pg_roaringbitmap's clients expect it.
        let state = match error {
            FormatError::Structure { .. } => SqlState::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            FormatError::Content { .. } => SqlState::ERRCODE_INVALID_TEXT_REPRESENTATION,
        };
        let bits = 8 * size_of::<E>();
        Report::new(state, format!("bytes are not a valid {}", type_name::<E>()))
            .detail(error.to_string())
            .hint(format!("Write the portable format of a {bits}-bit Roaring bitmap."))
            .raise()
    })
}

fn receive<E: Element>(call: Call) -> Encoded<E, Context> {
    let Message(bytes) = call.arg(0);
    if bytes.is_empty() {
        let message = format!("binary {} has no bytes", type_name::<E>());
        Report::new(SqlState::ERRCODE_INVALID_BINARY_REPRESENTATION, message)
            .hint("Send NULL, or the eight bytes of the empty set.")
            .raise()
    }
    from_bytes(bytes)
}

fn from_text<E: Element>(input: &CStr) -> Encoded<E, Context> {
    if input.to_bytes().starts_with(b"\\x") {
        return from_bytes(bytea::parse(input).unwrap_or_default());
    }
    parse_list(input.to_bytes(), Context::current()).unwrap_or_else(|error| {
        // pg_roaringbitmap prints this form under bytea_output = 'escape'.
        let escaped =
            bytea::parse(input).and_then(|bytes| validate(bytes, Context::current()).ok());
        escaped.unwrap_or_else(|| list_error::<E>(input.to_bytes(), error).raise())
    })
}

fn list_error<E: Element>(input: &[u8], error: ListError) -> Report {
    let element = if E::WIDE { "bigint" } else { "integer" };
    let (state, position, cause) = match error {
        ListError::Punctuation(position) => {
            (SqlState::ERRCODE_INVALID_PARAMETER_VALUE, position, "Unexpected input".to_owned())
        }
        ListError::NotANumber(position) => (
            SqlState::ERRCODE_INVALID_TEXT_REPRESENTATION,
            position,
            "Expected a number".to_owned(),
        ),
        ListError::OutOfRange(position) => {
            let cause = format!("A number is out of range for type {element}");
            (SqlState::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, position, cause)
        }
    };
    let place = match &input[position..] {
        [] => "the end".to_owned(),
        rest => format!("\"{}\"", text::excerpt(rest)),
    };
    Report::new(state, format!("malformed {} literal", type_name::<E>()))
        .detail(format!("{cause} at {place}."))
        .hint(format!("Write {element}s in braces, as in {{1,2,-3}}, or \\x and the bytes in hex."))
}

fn to_text<E: Element>(call: Call) -> CString {
    let mut out = Vec::new_in(Context::current());
    with_bitmap::<E, _>(call, 0, Reads::All, |bitmap| {
        if !output_format::is_array() {
            return bytea::append_hex(bitmap.as_bytes(), &mut out);
        }
        out.reserve(bitmap.serialized_size());
        out.push(b'{');
        if !bitmap.append_text(b",", &mut out, MAX_VALUE_BYTES - 8) {
            varlena::too_large()
        }
        out.push(b'}');
    });
    CString(out)
}

fn to_hex_text(call: Call) -> Varlena {
    let mut out = Varlena::with_capacity(0);
    bytea::append_hex(call.arg(0), &mut out.0);
    out
}
