//! What the algorithms need from the program that runs them.

use allocator_api2::alloc::Allocator;

/// The host outside a server: the Rust heap, and nobody to cancel.
pub use allocator_api2::alloc::Global as Standalone;
pub use allocator_api2::boxed::Box;
pub use allocator_api2::vec::Vec;

/// A source of memory, and a way to give up.
///
/// Allocation may unwind, as the server raises an error when memory runs out. Anything whose size
/// depends on the input must be allocated here, never on the Rust heap, where a failed allocation
/// ends the process and no limit sees it.
pub trait Host: Allocator + Copy {
    /// Unwinds if the work should stop. Cheap enough to call every few nanoseconds.
    fn check_cancel(self);

    /// Unwinds because the work would pass a stated limit.
    fn refuse(self, limit: Limit) -> !;

    /// The sum of two numbers of distinct values, which must fit an id.
    #[inline]
    fn add_ids(self, some: u32, more: u32) -> u32 {
        some.checked_add(more).unwrap_or_else(|| self.refuse(Limit::DistinctIds))
    }
}

/// The limits that the algorithms enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("more than 4,294,967,295 distinct values to count")]
    DistinctIds,
    #[error("bitmap would be larger than 1 GB")]
    BitmapSize,
    #[error("bitmap aggregate would need more than 4 GB for one group")]
    BitmapAggregateSize,
    #[error("uniq would hold more than 800 MB of distinct values for one group")]
    UniqSize,
}

impl Host for Standalone {
    fn check_cancel(self) {}

    fn refuse(self, limit: Limit) -> ! {
        panic!("{limit}")
    }
}
