//! What sessions see of each other: snapshots, locks and invalidations.

pub mod invalidation;
pub mod locks;
pub mod snapshot;
pub mod transaction;
