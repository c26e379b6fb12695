//! `approx_count_distinct`, and the type `tally.sketch` with its functions and aggregates.
//!
//! `tally_core::sketch` does the work. These files read arguments and settings, and raise errors.

mod aggregates;
mod functions;
mod precision;

pub use precision::{define_settings, precision_for_plan};
