//! Rows and bytes that move to temporary files when memory is full.

pub mod sort;
pub mod spool;
pub mod temp_file;
