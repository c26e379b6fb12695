//! The node's callbacks, and its lines in EXPLAIN.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, CustomScanState, TupleTableSlot};

use super::run::Scan;
use super::{NODE_NAME, Output};
use crate::pg::boundary::enter;
use crate::pg::custom_scan::CustomScan;
use crate::pg::memory::Context;
use crate::pg::nodes::Methods;
use crate::pg::tree::Expr;
use crate::pg::{build, executor, names, text, version};

static EXEC_METHODS: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NODE_NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(next_row),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    MarkPosCustomScan: None,
    RestrPosCustomScan: None,
    EstimateDSMCustomScan: None,
    InitializeDSMCustomScan: None,
    ReInitializeDSMCustomScan: None,
    InitializeWorkerCustomScan: None,
    ShutdownCustomScan: None,
    ExplainCustomScan: Some(explain),
});

impl CustomScan for Scan {
    const METHODS: &Methods<pg_sys::CustomExecMethods> = &EXEC_METHODS;
}

unsafe extern "C-unwind" fn begin(node: *mut CustomScanState, _: *mut pg_sys::EState, _: i32) {
    // SAFETY: the node is being started in the query's context. Its scan slot is virtual.
    enter(|| unsafe {
        let row = (*node).ss.ss_ScanTupleSlot;
        (0..(*(*row).tts_tupleDescriptor).natts as usize)
            .for_each(|column| executor::set(row, column, None));
        Context::current().keep_until_reset(Scan::new(&raw mut (*node).ss)).attach_to(node);
    });
}

unsafe extern "C-unwind" fn next_row(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the node is running, and its scan slot is virtual with a column for each output.
    unsafe {
        Scan::with(node, |scan| {
            let state = &mut (*node).ss;
            let (row, inputs) = (state.ss_ScanTupleSlot, state.ps.ps_ExprContext);
            (*inputs).ecxt_scantuple = row;
            loop {
                crate::pg::boundary::check_cancel();
                executor::reset((*inputs).ecxt_per_tuple_memory);
                // The filters read the slot while the next part is loaded.
                executor::clear(row);
                executor::store_virtual(row);
                if !scan.next_cell() {
                    return null_mut();
                }
                if let Some(row) = executor::filter_and_project(state) {
                    return row;
                }
            }
        })
    }
}

unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe { Scan::with(node, |scan| scan.rewind(!(*node).ss.ps.chgParam.is_null())) }
}

unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe { Scan::with(node, |scan| scan.rewind(true)) }
}

unsafe extern "C-unwind" fn explain(
    node: *mut CustomScanState,
    ancestors: *mut pg_sys::List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node has begun, and the other arguments are EXPLAIN's own.
    unsafe {
        Scan::with(node, |scan| {
            let line = |label: &CStr, value: &str| {
                pg_sys::ExplainPropertyText(label.as_ptr(), text::to_server(value).as_ptr(), output)
            };
            let definition = &scan.definition;
            line(c"Cube", &definition.name());
            let cuboid = scan
                .stored()
                .map(|(manifest, at)| definition.dimension_names(manifest.cuboids[at].dimensions));
            line(
                c"Cuboid",
                &cuboid.map_or("none is stored".into(), |names| format!("({})", names.join(", "))),
            );

            let scope = pg_sys::set_deparse_context_plan(
                (*output).deparse_cxt,
                (*node).ss.ps.plan,
                ancestors,
            );
            let show = |it: Expr| {
                names::read(pg_sys::deparse_expression(
                    it.raw(),
                    scope,
                    version::qualifies_columns(&*output),
                    false,
                ))
            };
            let column =
                definition.segment_column.map(|it| it.show(definition.source)).unwrap_or_default();
            let time = |at: usize| {
                let name = Output::Time(at).name(definition);
                format!("{name} = {}", show(scan.time_expressions()[at]).replace("VALUE", &column))
            };
            if !scan.time_expressions().is_empty() {
                line(
                    c"Times",
                    &(0..scan.time_expressions().len()).map(time).collect::<Vec<_>>().join(", "),
                );
            }
            if !scan.conditions().is_empty() {
                line(c"Cell Filter", &show(build::and(scan.conditions().to_vec())));
            }
            let usage = &scan.usage;
            let counts = [
                (c"Stored Segments", usage.stored_segments as u64),
                (c"Live Segments", usage.live_segments as u64),
                (c"Live Rows", usage.live_rows),
                (c"Cells", usage.cells),
            ];
            for (label, count) in counts.into_iter().filter(|_| (*output).analyze) {
                pg_sys::ExplainPropertyInteger(label.as_ptr(), null(), count as i64, output);
            }
        });
    }
}
