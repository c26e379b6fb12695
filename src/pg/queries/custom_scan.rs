//! The executor's state for a plan node of our own, extended by a value of ours.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomScanState, Node};

use crate::pg::boundary::enter;
use crate::pg::memory::Context;
use crate::pg::nodes::Methods;

#[repr(C)]
struct State<T> {
    custom: CustomScanState,
    own: *mut T,
}

/// What a kind of node keeps while it runs.
pub trait CustomScan: Sized {
    const METHODS: &'static Methods<pg_sys::CustomExecMethods>;

    /// The node's `CreateCustomScanState`.
    extern "C-unwind" fn create_state(_: *mut pg_sys::CustomScan) -> *mut Node {
        enter(|| {
            let mut custom = CustomScanState { methods: &Self::METHODS.0, ..Default::default() };
            custom.ss.ps.type_ = pg_sys::NodeTag::T_CustomScanState;
            let state = Context::current().keep(State::<Self> { custom, own: null_mut() });
            std::ptr::from_mut(state).cast()
        })
    }

    /// # Safety
    /// `node` must come from [`Self::create_state`], and `self` last as long as it.
    unsafe fn attach_to(&mut self, node: *mut CustomScanState) {
        // SAFETY: the caller vouches for the node.
        unsafe { (*node.cast::<State<Self>>()).own = self }
    }

    /// Runs a callback's body on our part of the node.
    ///
    /// # Safety
    /// A value must have been [attached](Self::attach_to) to `node`.
    #[inline(always)]
    unsafe fn with<R>(node: *mut CustomScanState, work: impl FnOnce(&mut Self) -> R) -> R {
        // SAFETY: the executor never calls a node from within one of its own callbacks.
        enter(|| work(unsafe { &mut *(*node.cast::<State<Self>>()).own }))
    }
}
