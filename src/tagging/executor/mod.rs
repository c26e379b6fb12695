//! The Tally node's callbacks. `run` does the work of one execution.

mod aggregate;
mod arguments;
mod columns;
mod explain;
mod function;
mod meter;
mod run;
mod states;
mod store;
mod sum;
mod team;

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CustomScanState, Node, ParallelContext, TupleTableSlot};

use super::description::Description;
use super::{Methods, NODE_NAME};
use crate::pg::boundary::enter;
use crate::pg::custom_scan::CustomScan;
use crate::pg::executor;
use crate::pg::memory::Context;
use crate::pg::nodes::{integers, items};
pub use run::Tally;
use team::Team;

static EXEC_METHODS: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NODE_NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(next_row),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    MarkPosCustomScan: None,
    RestrPosCustomScan: None,
    EstimateDSMCustomScan: Some(shared_size),
    InitializeDSMCustomScan: Some(found_team),
    ReInitializeDSMCustomScan: Some(reset_team),
    InitializeWorkerCustomScan: Some(join_team),
    ShutdownCustomScan: Some(leave_team),
    ExplainCustomScan: Some(explain),
});

fn in_context<T>(items: impl IntoIterator<Item = T>) -> tally_core::Vec<T, Context> {
    let mut vector = tally_core::Vec::new_in(Context::current());
    vector.extend(items);
    vector
}

impl CustomScan for Tally {
    const METHODS: &Methods<pg_sys::CustomExecMethods> = &EXEC_METHODS;
}

unsafe extern "C-unwind" fn begin(
    node: *mut CustomScanState,
    query: *mut pg_sys::EState,
    flags: i32,
) {
    // SAFETY: the plan is one of ours, with its child and its two private entries.
    enter(|| unsafe {
        let plan = &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>();
        // The child is read once from start to end, whatever is asked of this node.
        let movement =
            pg_sys::EXEC_FLAG_REWIND | pg_sys::EXEC_FLAG_BACKWARD | pg_sys::EXEC_FLAG_MARK;
        let child =
            executor::ExecInitNode(plan.scan.plan.lefttree, query, flags & !movement as i32);
        (*node).ss.ps.lefttree = child;
        let private = items::<Node>(plan.custom_private);
        let columns: Vec<usize> =
            integers(private[1].cast()).map(|column| column as usize).collect();
        let tally = Tally::new(&Description::from_node(private[0]), &columns, &(*node).ss.ps);
        Context::current().keep(tally).attach_to(node);
    });
}

unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the node is running, and its scan slot is virtual with a column for each output.
    unsafe {
        Tally::with(node, |tally| {
            let scan = &mut (*node).ss;
            let row_memory = (*scan.ps.ps_ExprContext).ecxt_per_tuple_memory;
            loop {
                executor::clear(scan.ss_ScanTupleSlot);
                executor::reset(row_memory);
                if !tally.next_cell(scan.ss_ScanTupleSlot, Context::from_raw(row_memory)) {
                    return null_mut();
                }
                executor::store_virtual(scan.ss_ScanTupleSlot);
                if let Some(row) = executor::filter_and_project(scan) {
                    return row;
                }
            }
        })
    }
}

unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun. A child whose parameters changed rescans itself when next called.
    unsafe {
        Tally::with(node, |tally| {
            tally.restart();
            let child = (*node).ss.ps.lefttree;
            if (*child).chgParam.is_null() {
                executor::ExecReScan(child);
            }
        });
    }
}

unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe {
        Tally::with(node, |tally| {
            tally.restart();
            executor::ExecEndNode((*node).ss.ps.lefttree);
        });
    }
}

unsafe extern "C-unwind" fn shared_size(
    _: *mut CustomScanState,
    parallel: *mut ParallelContext,
) -> usize {
    // SAFETY: the parallel context is live.
    Team::shared_size(unsafe { (*parallel).nworkers })
}

unsafe extern "C-unwind" fn found_team(
    node: *mut CustomScanState,
    parallel: *mut ParallelContext,
    shared: *mut c_void,
) {
    // SAFETY: `shared` has the size that `shared_size` asked for.
    unsafe {
        Tally::with(node, |tally| tally.team = Team::found(shared, &*parallel, (*node).ss.ps.state))
    }
}

unsafe extern "C-unwind" fn reset_team(
    node: *mut CustomScanState,
    _: *mut ParallelContext,
    _: *mut c_void,
) {
    // SAFETY: the node has begun, and the workers of its last execution have ended.
    unsafe {
        Tally::with(node, |tally| {
            tally.restart();
            if let Some(team) = tally.team {
                team.reset();
            }
        });
    }
}

unsafe extern "C-unwind" fn join_team(
    node: *mut CustomScanState,
    _: *mut pg_sys::shm_toc,
    shared: *mut c_void,
) {
    // SAFETY: the leader has founded a team in `shared`.
    unsafe { Tally::with(node, |tally| tally.team = Some(Team::join(shared, (*node).ss.ps.state))) }
}

/// Also called after each FETCH from a cursor, which never has a team and must carry on.
unsafe extern "C-unwind" fn leave_team(node: *mut CustomScanState) {
    // SAFETY: the node has begun, and the shared memory is still there.
    unsafe { Tally::with(node, Tally::leave_team) }
}

unsafe extern "C-unwind" fn explain(
    node: *mut CustomScanState,
    ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node has begun, and the other arguments are EXPLAIN's own.
    unsafe {
        Tally::with(node, |tally| explain::describe(&*node, tally.usage(), ancestors, output))
    }
}
