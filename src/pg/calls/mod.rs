//! The ways in which the server calls us: functions, aggregates, triggers and hooks.

pub mod aggregate;
pub mod call;
pub mod ddl;
pub mod object_access;
pub mod rows;
pub mod support;
pub mod trigger;
