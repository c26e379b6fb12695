//! Errors and notices for users: a SQLSTATE, the cause, the facts and the next step.

use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use pgrx::pg_sys;

use crate::pg::boundary::{self, server_functions};
use crate::pg::{names, text};

pub use pgrx::PgSqlErrorCode as SqlState;

server_functions! {
    fn ThrowErrorData(error: *mut pg_sys::ErrorData);
    fn ReThrowError(error: *mut pg_sys::ErrorData);
}

/// A message on its way to the user.
#[must_use = "nothing is reported until it is raised"]
pub struct Report {
    state: SqlState,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
}

impl Report {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), detail: None, hint: None }
    }

    pub fn null_argument(name: &str) -> Self {
        Self::new(SqlState::ERRCODE_NULL_VALUE_NOT_ALLOWED, format!("{name} must not be null"))
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Ends the statement with this error.
    #[cold]
    #[track_caller]
    pub fn raise(self) -> ! {
        self.send(pg_sys::PGERROR);
        unreachable!("the server returned from an error")
    }

    /// Shows this as a notice and carries on.
    #[track_caller]
    pub fn notify(self) {
        self.send(pg_sys::NOTICE);
    }

    #[track_caller]
    fn send(self, level: u32) {
        let optional = |part: Option<String>| {
            part.map_or(std::ptr::null_mut(), |part| text::to_server(&part).as_ptr().cast_mut())
        };
        let caller = Location::caller();
        let mut error = pg_sys::ErrorData {
            elevel: level as i32,
            sqlerrcode: self.state as i32,
            message: optional(Some(self.message)),
            detail: optional(self.detail),
            hint: optional(self.hint),
            filename: caller.file_as_c_str().as_ptr(),
            lineno: caller.line() as i32,
            funcname: c"pg_tally".as_ptr(),
            ..Default::default()
        };
        // SAFETY: the server copies the message strings, and the location strings are static.
        unsafe { ThrowErrorData(&mut error) }
    }
}

/// An error that was stopped on its way to the user. It lives in the catcher's memory context.
pub struct Caught(*mut pg_sys::ErrorData);

impl Caught {
    /// Runs `work`, and takes the error that it raises off the server's error stack.
    ///
    /// # Safety
    /// Nothing has been cleaned up after an error: roll a subtransaction back, or raise it again.
    pub(in crate::pg) unsafe fn from<T>(work: impl FnOnce() -> T) -> Result<T, Self> {
        // SAFETY: this is PG_CATCH. The error is copied out before it is forgotten.
        unsafe {
            let memory = pg_sys::CurrentMemoryContext;
            // Passing through `enter` turns panics and pgrx's errors into the server's own.
            let guarded = || boundary::protect(|| boundary::enter(work));
            catch_unwind(AssertUnwindSafe(guarded)).map_err(|payload| {
                if !boundary::is_pending_error(&*payload) {
                    resume_unwind(payload);
                }
                pg_sys::CurrentMemoryContext = memory;
                let error = Self(pg_sys::CopyErrorData());
                pg_sys::FlushErrorState();
                error
            })
        }
    }

    pub fn is(&self, state: SqlState) -> bool {
        // SAFETY: the copy is live.
        unsafe { (*self.0).sqlerrcode == state as i32 }
    }

    /// Whether its SQLSTATE starts with the same two characters, which are the low twelve bits.
    pub fn is_of_class(&self, class: SqlState) -> bool {
        // SAFETY: the copy is live.
        unsafe { (*self.0).sqlerrcode & 0xFFF == class as i32 }
    }

    pub fn with_hint(self, hint: &str) -> Self {
        // SAFETY: the copy is live and ours to change.
        unsafe { (*self.0).hint = text::to_server(hint).as_ptr().cast_mut() };
        self
    }

    /// Lets the error go on, unchanged.
    pub fn raise(self) -> ! {
        // SAFETY: the copy is live, and is of an error.
        unsafe { ReThrowError(self.0) };
        unreachable!("the server returned from an error")
    }

    /// Shows the error as a warning whose message starts with `preface`, and carries on.
    pub fn warn(self, preface: &str) {
        // SAFETY: the copy is live and ours to change, and an error has a message.
        unsafe {
            let message = format!("{preface}: {}", names::read((*self.0).message));
            (*self.0).message = text::to_server(&message).as_ptr().cast_mut();
            (*self.0).elevel = pg_sys::WARNING as i32;
            (*self.0).context = std::ptr::null_mut();
            ThrowErrorData(self.0);
        }
    }
}

/// Runs `work`. If it fails, its error says `real` wherever it said `stand_in`.
pub fn renaming<T>(stand_in: &str, real: &str, work: impl FnOnce() -> T) -> T {
    // SAFETY: the error is raised again. Until then the copy is live and ours to change.
    unsafe {
        Caught::from(work).unwrap_or_else(|error| {
            for field in [&mut (*error.0).message, &mut (*error.0).constraint_name] {
                if !field.is_null() {
                    let renamed = names::read(*field).replace(stand_in, real);
                    *field = text::to_server(&renamed).as_ptr().cast_mut();
                }
            }
            error.raise()
        })
    }
}
