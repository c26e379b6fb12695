//! `approx_count_distinct`, and the type `tally.sketch` with its functions and aggregates.
//!
//! `tally_core::sketch` does the work. These files read arguments and settings, and raise errors.

mod aggregates;
mod functions;
mod precision;

pub use functions::view;
pub use precision::{
    by_default as default_precision, define_settings, from_argument as precision_from,
    precision_for_plan,
};
