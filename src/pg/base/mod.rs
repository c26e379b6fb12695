//! What every other module stands on: errors, memory, settings and version differences.

pub mod blame;
pub mod boundary;
pub mod error;
pub mod library;
pub mod memory;
mod rust_heap;
pub mod scratch;
pub mod settings;
pub mod text;
pub mod version;
