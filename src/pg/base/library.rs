//! How this library is being loaded, and which others the server has.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pgrx::pg_sys;

/// Whether `_PG_init` runs for a list of libraries to preload, or for pg_upgrade's check of them all.
pub fn is_loading_for_every_database() -> bool {
    // SAFETY: this reads variables on the server's one thread.
    unsafe {
        pg_sys::process_shared_preload_libraries_in_progress
            || pg_sys::Mode == pg_sys::ProcessingMode::InitProcessing
            || pg_sys::IsBinaryUpgrade
    }
}

/// Whether `$libdir/name` is there to be loaded.
pub fn is_installed(name: &str) -> bool {
    // SAFETY: the server writes this C string once, as it starts.
    let directory = unsafe { CStr::from_ptr((&raw const pg_sys::pkglib_path).cast()) };
    Path::new(OsStr::from_bytes(directory.to_bytes())).join(format!("{name}.so")).exists()
}
