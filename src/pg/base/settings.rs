//! Reads and overrides settings that the server or other libraries define.

use std::ffi::CStr;

use pgrx::pg_sys;

/// Whether the setting has a definition. Setting an unknown name only makes a placeholder.
pub fn is_defined(name: &CStr) -> bool {
    // SAFETY: both functions only read the name, and are told that it may be missing.
    unsafe {
        !pg_sys::GetConfigOption(name.as_ptr(), true, false).is_null()
            && pg_sys::GetConfigOptionFlags(name.as_ptr(), true) as u32
                & pg_sys::GUC_CUSTOM_PLACEHOLDER
                == 0
    }
}

/// The value of a setting or of its placeholder, if it has one.
pub fn show(name: &CStr) -> Option<String> {
    // SAFETY: the function is told that the setting may be missing, and its result is copied at once.
    let value =
        unsafe { CStr::from_ptr(pg_sys::GetConfigOption(name.as_ptr(), true, false).as_ref()?) };
    Some(crate::pg::text::from_server(value.to_bytes()))
}

/// Runs `work` with these values, whoever may set them, and undoes what it sets itself.
pub fn with<T>(values: &[(&CStr, &str)], work: impl FnOnce() -> T) -> T {
    // SAFETY: this is what a function's SET clause does. An error undoes the level by itself.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in values {
            pg_sys::set_config_option(
                name.as_ptr(),
                crate::pg::text::to_server(value).as_ptr(),
                pg_sys::GucContext::PGC_SUSET,
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        result
    }
}

/// The bytes that a plan node may use in each process: `work_mem * hash_mem_multiplier`.
pub fn hash_memory() -> usize {
    // SAFETY: this reads two settings on the server's one thread.
    unsafe { (f64::from(pg_sys::work_mem) * pg_sys::hash_mem_multiplier * 1024.0) as usize }
}

/// Whether the session has the setting that every script of pg_dump starts with, and little else uses.
pub fn is_restoring() -> bool {
    // SAFETY: this reads a variable on the server's one thread.
    !unsafe { pg_sys::check_function_bodies }
}
