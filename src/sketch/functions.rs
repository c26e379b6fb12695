//! Input, output and the functions of stored sketches. All bytes from outside are validated here.

use tally_core::sketch::{FormatError, Sketch, View};
use tally_core::{Append, Vec};

use crate::pg::call::{CString, Call, Message, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::varlena::{PlainCopy, Varlena};
use crate::pg::{bytea, text};

sql_functions! {
    "sketch_in" => from_text,
    "sketch_out" => to_text,
    "sketch_recv" => |call: Call| from_binary(call.arg::<Message>(0).0),
    "sketch_send" => |call: Call| call.arg::<PlainCopy>(0).0,
    "sketch_from_bytea" => |call: Call| from_binary(call.arg(0)),
    "sketch_or" => union,
    "sketch_cardinality" => |call: Call| count(view(call.arg(0)).estimate()),
    "sketch_error" => |call: Call| view(call.arg(0)).precision().standard_error(),
    "sketch_precision" => |call: Call| view(call.arg(0)).precision().bits() as i32,
}

/// Reads a value of type `tally.sketch`.
#[inline]
pub fn view(bytes: &[u8]) -> View<'_> {
    View::new(bytes).unwrap_or_else(|error| invalid(SqlState::ERRCODE_DATA_CORRUPTED, error))
}

pub fn stored(sketch: &mut Sketch<Context>) -> Varlena {
    let mut out = Varlena::with_capacity(0);
    sketch.write(&mut out.0);
    out
}

/// An estimate as a `bigint`, or the largest one.
pub fn count(estimate: f64) -> i64 {
    estimate.round() as i64
}

/// NULL is the sketch of no values, so merging it into a stored sketch must not erase that.
fn union(call: Call) -> Option<Varlena> {
    let given = [0, 1].map(|index| call.nullable(index).map(view)).into_iter().flatten();
    let mut sketch = Sketch::new(given.clone().map(View::precision).min()?, Context::current());
    given.for_each(|other| sketch.merge(other));
    Some(stored(&mut sketch))
}

fn from_text(call: Call) -> Varlena {
    let state = SqlState::ERRCODE_INVALID_TEXT_REPRESENTATION;
    let input = call.arg::<&std::ffi::CStr>(0).to_bytes().trim_ascii();
    let bytes = input.starts_with(b"\\x").then(|| bytea::parse(text::terminated(input)));
    let Some(bytes) = bytes.flatten() else {
        let message = format!("invalid input syntax for type sketch: \"{}\"", text::excerpt(input));
        Report::new(state, message).hint("Write \\x and the sketch's bytes in hex.").raise()
    };
    validated(bytes, state)
}

pub fn from_binary(bytes: &[u8]) -> Varlena {
    validated(bytes, SqlState::ERRCODE_INVALID_BINARY_REPRESENTATION)
}

fn validated(bytes: &[u8], state: SqlState) -> Varlena {
    if let Err(error) = View::validate(bytes) {
        invalid(state, error)
    }
    let mut out = Varlena::with_capacity(bytes.len());
    out.0.append_slice(bytes);
    out
}

#[cold]
fn invalid(state: SqlState, error: FormatError) -> ! {
    Report::new(state, "bytes are not a valid sketch")
        .detail(error.to_string())
        .hint("Build sketches with tally.sketch_build_agg. Those of other extensions cannot be converted.")
        .raise()
}

fn to_text(call: Call) -> CString {
    let mut out = Vec::new_in(Context::current());
    bytea::append_hex(call.arg(0), &mut out);
    CString(out)
}
