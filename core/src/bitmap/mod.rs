//! Roaring bitmaps, worked on in their portable serialized form.
//!
//! A [`Bitmap`] is a view of stored bytes: nothing is decoded until an operation needs it, and
//! results are written straight to bytes. Those bytes are always canonical, so equal sets have
//! equal bytes. Bytes from outside become canonical, or an error, in [`validate`].
//!
//! Both widths are one sequence of containers with ascending keys, where a key is an element
//! without its low 16 bits. Only the reader and the writer know about the 64-bit form's buckets.

mod accumulator;
mod algebra;
mod container;
mod element;
mod flat;
mod format;
mod order;
mod range;
mod reader;
mod shift;
mod text;
mod validate;
mod values;
mod writer;

pub use accumulator::Accumulator;
pub use container::Operation;
pub use element::Element;
pub use flat::Flat;
pub use order::BucketIndex;
pub use range::Window;
pub use reader::{Bitmap, Bytes, Fetch};
pub use text::{ListError, parse_list};
pub use validate::{FormatError, validate};
pub use values::{Values, from_values};
pub use writer::Encoded;
