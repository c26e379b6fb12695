//! Says which of a function's arguments an error came from, and where in it.

use std::ffi::{CStr, c_char, c_void};

use pgrx::pg_sys;

use crate::pg::text;

/// Names an argument in the errors that arise from it.
pub struct Blame<'text> {
    /// What the error's context says.
    context: &'text CStr,
    /// The argument, and how many characters precede it in the SQL being parsed.
    position: Option<(&'text CStr, i32)>,
}

impl Blame<'_> {
    pub fn new(function: &str, argument: &str) -> Self {
        let context = text::to_server(&format!("argument \"{argument}\" of {function}"));
        Self { context, position: None }
    }

    /// Also points at the place in `typed`, for SQL that is `before` followed by `typed`.
    pub fn pointing_into(self, before: &str, typed: &str) -> Self {
        // SAFETY: the string is terminated, and valid in the database's encoding.
        let offset = unsafe { pg_sys::pg_mbstrlen(text::to_server(before).as_ptr()) };
        Self { position: Some((text::to_server(typed), offset)), ..self }
    }

    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(*mut pg_sys::ErrorContextCallback);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: this was the top of the stack, and its owner is further up ours.
                unsafe { pg_sys::error_context_stack = self.0 }
            }
        }
        // SAFETY: the entry leaves the stack before it or `self` ends, after an error too.
        unsafe {
            let mut entry = pg_sys::ErrorContextCallback {
                previous: pg_sys::error_context_stack,
                callback: Some(Self::annotate),
                arg: std::ptr::from_ref(self).cast_mut().cast(),
            };
            let _restore = Restore(entry.previous);
            pg_sys::error_context_stack = &raw mut entry;
            work()
        }
    }

    unsafe extern "C-unwind" fn annotate(this: *mut c_void) {
        // An error is being built, so these run without the error guard.
        unsafe extern "C-unwind" {
            fn geterrposition() -> i32;
            fn errposition(position: i32) -> i32;
            fn internalerrposition(position: i32) -> i32;
            fn internalerrquery(query: *const c_char) -> i32;
            fn set_errcontext_domain(domain: *const c_char) -> i32;
            fn errcontext_msg(format: *const c_char, ...) -> i32;
        }
        // SAFETY: the server passes back what `during` gave it, and copies the strings.
        unsafe {
            let this = &*this.cast::<Self>();
            // The client would take a plain position for one in its own statement.
            let position = geterrposition();
            errposition(0);
            if let Some((typed, offset)) = this.position.filter(|(_, offset)| position > *offset) {
                internalerrposition(position - offset);
                internalerrquery(typed.as_ptr());
            }
            set_errcontext_domain(std::ptr::null());
            errcontext_msg(c"%s".as_ptr(), this.context.as_ptr());
        }
    }
}
