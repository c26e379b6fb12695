//! What the system catalogs say of tables, functions and roles.

pub mod catalog;
pub mod citus;
pub mod names;
pub mod partitions;
pub mod relation;
pub mod role;
pub mod sequence;
