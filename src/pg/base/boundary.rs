//! Carries errors between the server's `longjmp` and Rust's unwinding.
//!
//! pgrx does this for the functions it binds, but rebuilds the error on the way, which loses its
//! context, position and constraint name, and any SQLSTATE that users define. Calls that can run
//! users' code or SQL are declared with [`server_functions!`] instead: their error stays on the
//! server's error stack while Rust unwinds, and is thrown again untouched.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys;

/// The unwinding payload of an error that waits on the server's error stack.
struct PendingError;

/// Whether an unwinding payload stands for an error on the server's error stack.
pub fn is_pending_error(payload: &(dyn Any + Send)) -> bool {
    payload.is::<PendingError>()
}

/// Keeps `RUST_BACKTRACE` from adding a backtrace to ordinary errors that pass through pgrx.
pub fn trace_only_panics() {
    let trace = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload().is::<pg_sys::panic::CaughtError>() {
            trace(panic);
        }
    }));
}

/// Runs Rust code for the server. Every callback's body goes through here, never `#[pg_guard]`.
#[inline(always)]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| throw(payload))
}

#[cold]
fn throw(payload: Box<dyn Any + Send>) -> ! {
    unsafe extern "C-unwind" {
        fn pg_re_throw() -> !;
    }
    if is_pending_error(&*payload) {
        drop(payload);
        // SAFETY: `protect` left the error on the stack, and no Rust frame above owns anything.
        unsafe { pg_re_throw() }
    }
    // SAFETY: the guard turns a panic or a pgrx error into a server error; nothing here is owned.
    unsafe { pg_sys::panic::pgrx_extern_c_guard(|| resume_unwind(payload)) }
}

/// Runs C code that may raise an error, and unwinds if it does.
///
/// # Safety
/// An error jumps out of `call`, so it must own nothing with a destructor, and must not panic.
#[inline]
pub unsafe fn protect<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: this is PG_TRY and PG_CATCH. The saved pointers are restored on both paths, and the
    // jump buffer is withdrawn before its frame ends.
    unsafe {
        let memory = pg_sys::CurrentMemoryContext;
        let handler = pg_sys::PG_exception_stack;
        let context = pg_sys::error_context_stack;
        let mut result = None;
        cee_scape::call_with_sigsetjmp(false, |jump_buffer| {
            pg_sys::PG_exception_stack = std::ptr::from_ref(jump_buffer).cast_mut().cast();
            result = Some(call());
            0
        });
        pg_sys::PG_exception_stack = handler;
        result.unwrap_or_else(|| {
            pg_sys::error_context_stack = context;
            pg_sys::CurrentMemoryContext = memory;
            resume_unwind(Box::new(PendingError))
        })
    }
}

/// Declares C functions of the server whose errors must reach the user unchanged.
macro_rules! server_functions {
    ($($vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        $vis unsafe fn $name($($arg: $type),*) $(-> $result)? {
            unsafe extern "C-unwind" {
                fn $name($($arg: $type),*) $(-> $result)?;
            }
            // SAFETY: the closure holds only plain arguments; the caller answers for their values.
            unsafe { $crate::pg::boundary::protect(|| $name($($arg),*)) }
        }
    )*};
}
pub(crate) use server_functions;

/// [`enter`] for a callback that only keeps our own state current. A fatal error leaves without
/// unwinding, so that state may be borrowed then, and a panic would keep the server from cleaning up.
pub fn enter_unless_exiting(work: impl FnOnce()) {
    // SAFETY: this reads a variable on the server's one thread.
    if !unsafe { pg_sys::proc_exit_inprogress } {
        enter(work);
    }
}

/// Unwinds if the user has cancelled or a timeout has passed.
#[inline(always)]
pub fn check_cancel() {
    server_functions! {
        fn ProcessInterrupts();
    }
    // SAFETY: this is CHECK_FOR_INTERRUPTS. A signal handler sets the flag, hence the volatile read.
    unsafe {
        if (&raw const pg_sys::InterruptPending).read_volatile() != 0 {
            std::hint::cold_path();
            ProcessInterrupts();
        }
    }
}
