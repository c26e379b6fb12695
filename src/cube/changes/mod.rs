//! Knows which segments are stale.
//!
//! Row [`triggers`] leave [`marks`] in the writer's transaction. What fires no trigger changes a
//! partition's stamp instead: its storage, or the triggers themselves. A [`Survey`] reads both under
//! a query's snapshot.

pub mod marks;
pub mod noting;
mod survey;
pub mod triggers;
pub mod truncation;

pub use survey::{Stale, Survey, leaves_of};
