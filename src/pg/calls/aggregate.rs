//! The `internal` state of an aggregate, kept where the server accounts for it.

use pgrx::pg_sys::{self, Datum};

use crate::pg::call::{Argument, Call, Outcome};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;

/// One group's state. Its destructor never runs, so it holds only memory from its context.
pub struct State<'call, T>(pub &'call mut T);

impl<'call, T> State<'call, T> {
    /// Starts a group's state in the aggregate's context, which hash aggregation measures.
    pub fn start(call: Call<'call>, create: impl FnOnce(Context) -> T) -> Self {
        let context = context(call);
        Self(context.keep(create(context)))
    }
}

/// The context that lasts as long as the current group.
pub fn context(call: Call) -> Context {
    unsafe extern "C" {
        // Called for every group. It only reads fields, so it needs no error guard.
        fn AggCheckCallContext(
            info: pg_sys::FunctionCallInfo,
            context: *mut pg_sys::MemoryContext,
        ) -> i32;
    }
    let mut context = std::ptr::null_mut();
    // SAFETY: the call is live, and the server keeps the context for as long as the group's state.
    unsafe {
        if AggCheckCallContext(call.as_raw(), &mut context) == 0 {
            let message = "aggregate support function called outside an aggregate";
            Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise()
        }
        Context::from_raw(context)
    }
}

/// The type and collation of the aggregate's first argument, for a function that is not passed it.
pub fn input_type(call: Call) -> (pg_sys::Oid, pg_sys::Oid) {
    // SAFETY: the call is live, and the node, if there is one, outlives it.
    unsafe {
        let aggregate = pg_sys::AggGetAggref(call.as_raw()).as_ref();
        let aggregate = aggregate.expect("only an aggregate combines states");
        (pg_sys::list_nth_oid(aggregate.aggargtypes, 0), aggregate.inputcollid)
    }
}

/// Whether a deserial function's bytes may be anyone's. Citus lets every user call one, and unlike
/// the server's own plan nodes it describes no call.
pub fn is_state_from_outside(call: Call) -> bool {
    call.argument_expressions().is_none()
}

/// A serialized state on its way from the deserial function to the combine function, which reads it
/// in place.
pub type Serialized<'call> = State<'call, &'call [u8]>;

/// The deserial function of an aggregate that combines [`Serialized`] states.
pub fn pass_on(call: Call) -> Serialized {
    State(Context::current().keep(call.arg(0)))
}

impl<'call, T> Argument<'call> for State<'call, T> {
    #[inline(always)]
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches that the aggregate's other functions made this from a `T`.
        Self(unsafe { &mut *datum.cast_mut_ptr() })
    }
}

impl<T> Outcome for State<'_, T> {
    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        Some(Datum::from(std::ptr::from_mut(self.0)))
    }
}
