//! The safe face of the server: calls, errors, memory and version differences.
//!
//! All unsafe code in the crate shares these assumptions:
//! - The server calls us on its one thread, and only through [`boundary::enter`].
//! - A function's declaration in `sql/` gives the argument types that its Rust body reads.
//! - A memory context outlives the values allocated in it, and frees them without running their
//!   destructors. State that the server owns therefore holds nothing but context memory.

pub mod aggregate;
pub mod blame;
pub mod boundary;
pub mod build;
pub mod bytea;
pub mod calendar;
pub mod call;
pub mod cast;
pub mod catalog;
pub mod citus;
pub mod ddl;
pub mod error;
pub mod evaluate;
pub mod executor;
pub mod heap;
pub mod integer_array;
pub mod jsonb;
pub mod library;
pub mod loader;
pub mod locks;
pub mod memory;
pub mod names;
pub mod nodes;
pub mod parser;
pub mod partitions;
pub mod plain;
pub mod projection;
pub mod reads;
pub mod relation;
pub mod role;
pub mod row_sort;
pub mod rows;
pub mod scan;
pub mod scratch;
pub mod sequence;
pub mod settings;
pub mod snapshot;
pub mod spi;
pub mod spool;
pub mod sql;
pub mod storage;
pub mod support;
pub mod table_query;
pub mod temp_file;
pub mod text;
pub mod toast;
pub mod tokens;
pub mod transaction;
pub mod tree;
pub mod trigger;
pub mod twin;
pub mod vacuum;
pub mod value;
pub mod varlena;
pub mod version;
