//! The executor's inline functions, for plan nodes of our own.
//!
//! pgrx has shims for these, but they rebuild errors, and a child node can raise any error at all.

use pgrx::pg_sys::{self, Datum, TupleTableSlot};

use crate::pg::boundary::{protect, server_functions};

server_functions! {
    pub fn ExecInitNode(plan: *mut pg_sys::Plan, state: *mut pg_sys::EState, flags: i32) -> *mut pg_sys::PlanState;
    pub fn ExecReScan(node: *mut pg_sys::PlanState);
    pub fn ExecEndNode(node: *mut pg_sys::PlanState);
}

/// The next row of `node`, with at least its first `columns` taken apart.
///
/// # Safety
/// `node` must be running, and have that many columns. This raises errors with `longjmp`, so it
/// must be called under [`protect`].
#[inline(always)]
pub unsafe fn next_row_unprotected(node: *mut pg_sys::PlanState, columns: i32) -> Option<Fields> {
    unsafe extern "C-unwind" {
        fn ExecReScan(node: *mut pg_sys::PlanState);
        fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, columns: i32);
    }
    // SAFETY: these are ExecProcNode, TupIsNull and slot_getsomeattrs.
    unsafe {
        if !(*node).chgParam.is_null() {
            ExecReScan(node);
        }
        let slot = (*node).ExecProcNode.unwrap_unchecked()(node);
        if slot.is_null() || (*slot).tts_flags & pg_sys::TTS_FLAG_EMPTY as u16 != 0 {
            return None;
        }
        if i32::from((*slot).tts_nvalid) < columns {
            slot_getsomeattrs_int(slot, columns);
        }
        Some(Fields { values: (*slot).tts_values, nulls: (*slot).tts_isnull })
    }
}

/// The columns of a row. They last until the node that gave it is called again.
#[derive(Clone, Copy)]
pub struct Fields {
    pub values: *const Datum,
    pub nulls: *const bool,
}

impl Fields {
    /// # Safety
    /// The row must still be current, and `column` one that was taken apart.
    #[inline(always)]
    pub unsafe fn get(self, column: usize) -> Option<Datum> {
        // SAFETY: the caller vouches for the index.
        unsafe { (!*self.nulls.add(column)).then(|| *self.values.add(column)) }
    }
}

/// Frees a context's memory, at next to no cost when it has none.
///
/// # Safety
/// Nothing allocated in `context` may be used again.
#[inline(always)]
pub unsafe fn reset(context: pg_sys::MemoryContext) {
    // SAFETY: the caller vouches for the context.
    unsafe {
        // An expanded value is a child context, and moving it here does not clear `isReset`.
        if !(*context).isReset || !(*context).firstchild.is_null() {
            pg_sys::MemoryContextReset(context);
        }
    }
}

/// Makes a virtual slot hold the values that are in its arrays.
///
/// # Safety
/// `slot` must be virtual, with all its values set.
#[inline]
pub unsafe fn store_virtual(slot: *mut TupleTableSlot) {
    // SAFETY: this is ExecStoreVirtualTuple.
    unsafe {
        (*slot).tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
        (*slot).tts_nvalid = (*(*slot).tts_tupleDescriptor).natts as i16;
    }
}

/// # Safety
/// `slot` must be virtual, and have that column.
#[inline(always)]
pub unsafe fn set(slot: *mut TupleTableSlot, column: usize, value: Option<Datum>) {
    // SAFETY: the caller vouches for the place.
    unsafe {
        *(*slot).tts_values.add(column) = value.unwrap_or(Datum::null());
        *(*slot).tts_isnull.add(column) = value.is_none();
    }
}

/// # Safety
/// `slot` must be live.
#[inline]
pub unsafe fn clear(slot: *mut TupleTableSlot) {
    // SAFETY: this is ExecClearTuple, which raises no error.
    unsafe { (*(*slot).tts_ops).clear.unwrap_unchecked()(slot) }
}

/// Runs an expression in its context's memory for one row.
///
/// # Safety
/// Both must be live, and the context have the rows that the expression reads. This raises errors with
/// `longjmp`, so it must be called under [`protect`].
#[inline(always)]
pub unsafe fn evaluate_unprotected(
    expression: *mut pg_sys::ExprState,
    context: *mut pg_sys::ExprContext,
) -> Datum {
    // SAFETY: this is ExecEvalExprSwitchContext.
    unsafe {
        let memory = crate::pg::memory::Context::from_raw((*context).ecxt_per_tuple_memory);
        memory.run(|| (*expression).evalfunc.unwrap_unchecked()(expression, context, &mut false))
    }
}

/// Applies a scan's filter and projection to the row in its scan slot.
///
/// # Safety
/// `scan` must be running, with a row in its scan slot.
#[inline]
pub unsafe fn filter_and_project(scan: &mut pg_sys::ScanState) -> Option<*mut TupleTableSlot> {
    let context = scan.ps.ps_ExprContext;
    // SAFETY: these are ExecQual and ExecProject. The closure owns nothing.
    unsafe {
        (*context).ecxt_scantuple = scan.ss_ScanTupleSlot;
        let evaluate = |expression| protect(|| evaluate_unprotected(expression, context));
        if !scan.ps.qual.is_null() && evaluate(scan.ps.qual).value() == 0 {
            if let Some(instrument) = scan.ps.instrument.as_mut() {
                instrument.nfiltered1 += 1.0;
            }
            return None;
        }
        let Some(projection) = scan.ps.ps_ProjInfo.as_mut() else {
            return Some(scan.ss_ScanTupleSlot);
        };
        let result = projection.pi_state.resultslot;
        clear(result);
        evaluate(&raw mut projection.pi_state);
        store_virtual(result);
        Some(result)
    }
}
