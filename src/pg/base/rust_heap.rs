//! Makes a failed allocation on the Rust heap end one session, and not the server.
//!
//! Rust would abort, which the server takes for a crash: it ends every session and recovers. An
//! allocator may not unwind, so an ordinary error is ruled out. A fatal one exits in good order.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_int};
use std::ptr::null;

use pgrx::pg_sys;

use super::error::SqlState;

#[global_allocator]
static HEAP: ExitingWhenFull = ExitingWhenFull;

struct ExitingWhenFull;

// SAFETY: each call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for ExitingWhenFull {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` asks for.
        or_exit(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[inline]
fn or_exit(memory: *mut u8) -> *mut u8 {
    // Without pgrx's guards, which allocate.
    unsafe extern "C" {
        fn errstart(level: c_int, domain: *const c_char) -> bool;
        fn errcode(state: c_int) -> c_int;
        fn errmsg_internal(format: *const c_char, ...) -> c_int;
        fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
    }
    if memory.is_null() {
        // SAFETY: this is ereport(FATAL), which has memory set aside, and exits without a jump.
        unsafe {
            errstart(pg_sys::FATAL as c_int, null());
            errcode(SqlState::ERRCODE_OUT_OF_MEMORY as c_int);
            errmsg_internal(c"out of memory".as_ptr());
            errfinish(c"rust_heap.rs".as_ptr(), line!() as c_int, c"pg_tally".as_ptr());
        }
    }
    memory
}
