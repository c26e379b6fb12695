//! Reading, writing and exchanging tables' storage without the executor.

pub mod heap;
pub mod loader;
pub mod page;
pub mod scan;
pub mod storage;
pub mod twin;
pub mod vacuum;
