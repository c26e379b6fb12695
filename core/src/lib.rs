//! The algorithms and byte formats of pg_tally.
//!
//! Nothing here knows PostgreSQL. Memory and cancellation come from a [`Host`], so the same code
//! runs inside the server, under `cargo test` and under a fuzzer.

/// Compiles a function once per level of vector instructions, and picks one at run time.
macro_rules! vectorized {
    ($($function:tt)*) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512bw+avx512vl+avx512vbmi2+avx512vpopcntdq+bmi1+bmi2+lzcnt+popcnt",
            "x86_64+avx2+bmi1+bmi2+lzcnt+popcnt",
        ))]
        $($function)*
    };
}

mod append;
pub mod bitmap;
pub mod cube;
pub mod decimal;
mod host;
pub mod periods;
pub mod properties;
pub mod sets;
pub mod sketch;
mod sort;
pub mod tagging;

pub use append::Append;
pub use host::{Box, Host, Limit, Standalone, Vec};

/// Starts bringing `value` into the cache.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, which cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
