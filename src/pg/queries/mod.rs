//! Running statements, and being a node in their plans.

pub mod custom_scan;
pub mod executor;
pub mod fixed_operands;
pub mod plan_reader;
pub mod projection;
pub mod spi;
pub mod sql;
pub mod table_query;
