//! The safe face of the server.
//!
//! The folders group its modules by subject. The parts name them without the folder, as `pg::spi`.
//! `docs/architecture.md` lists what all unsafe code in the crate assumes.

mod base;
mod calls;
mod catalogs;
mod expressions;
mod queries;
mod spilling;
mod tables;
mod transactions;
mod values;

pub use base::*;
pub use calls::*;
pub use catalogs::*;
pub use expressions::*;
pub use queries::*;
pub use spilling::*;
pub use tables::*;
pub use transactions::*;
pub use values::*;
