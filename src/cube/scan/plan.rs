//! Has the planner scan a call of `tally.cube_cells` with our node.
//!
//! The call's arguments are a placeholder, the request, and the expressions over the time column.
//! As arguments, those have their parameters and subqueries planned like any other. No statement
//! can contain the placeholder, so users cannot make such a call themselves.

use std::sync::OnceLock;

use pgrx::pg_sys::{self, List, NodeTag, Oid, PlannerInfo, RangeTblEntry, RelOptInfo};

use super::{NODE_NAME, Request};
use crate::pg::boundary::{enter, protect};
use crate::pg::custom_scan::CustomScan as _;
use crate::pg::nodes::{self, Methods, items, list_of, make};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, catalog, text};

static PREVIOUS_HOOK: OnceLock<pg_sys::set_rel_pathlist_hook_type> = OnceLock::new();

static PATH_METHODS: Methods<pg_sys::CustomPathMethods> = Methods(pg_sys::CustomPathMethods {
    CustomName: NODE_NAME.as_ptr(),
    PlanCustomPath: Some(create_plan),
    ReparameterizeCustomPathByChild: None,
});

static SCAN_METHODS: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: NODE_NAME.as_ptr(),
    CreateCustomScanState: Some(super::run::Scan::create_state),
});

pub fn install() {
    // SAFETY: libraries are loaded on the server's one thread, and never unloaded.
    unsafe {
        PREVIOUS_HOOK
            .get_or_init(|| (&raw mut pg_sys::set_rel_pathlist_hook).replace(Some(on_paths)));
        pg_sys::RegisterCustomScanMethods(&SCAN_METHODS.0);
    }
}

/// An entry for a range table that has a column of the given name and type for each output.
pub fn cells_entry(
    alias: *mut std::ffi::c_char,
    request: &Request,
    times: &[Expr],
    columns: &[(String, (Oid, i32, Oid))],
) -> *mut RangeTblEntry {
    let function = catalog::our_function("cube_cells").expect("it is installed");
    let arguments =
        [&[build::placeholder(pg_sys::BOOLOID), build::text(&request.to_json())], times].concat();
    let call = build::call_returning(function, pg_sys::RECORDOID, Oid::INVALID, &arguments);
    // SAFETY: the call is a new function expression, and the four lists describe each column.
    unsafe {
        (*call.raw::<pg_sys::FuncExpr>()).funcretset = true;
        let names = || {
            list_of(
                columns
                    .iter()
                    .map(|it| pg_sys::makeString(text::to_server(&it.0).as_ptr().cast_mut())),
            )
        };
        let source = make::<pg_sys::RangeTblFunction>(|source| {
            (source.funcexpr, source.funccolcount, source.funccolnames) =
                (call.raw(), columns.len() as i32, names());
            for &(_, (of, modifier, collation)) in columns {
                source.funccoltypes = pg_sys::lappend_oid(source.funccoltypes, of);
                source.funccoltypmods = pg_sys::lappend_int(source.funccoltypmods, modifier);
                source.funccolcollations = pg_sys::lappend_oid(source.funccolcollations, collation);
            }
        });
        make::<RangeTblEntry>(|entry| {
            (entry.rtekind, entry.functions, entry.inFromCl) =
                (pg_sys::RTEKind::RTE_FUNCTION, list_of([source]), true);
            entry.eref = pg_sys::makeAlias(alias, names());
        })
    }
}

/// The arguments after the placeholder, if the entry is one of [`cells_entry`].
unsafe fn arguments_of(entry: &RangeTblEntry) -> Option<Vec<Expr>> {
    // SAFETY: the list is empty, or lists the entry's functions.
    let call = unsafe {
        Expr::new((**items::<pg_sys::RangeTblFunction>(entry.functions).first()?).funcexpr)
    };
    let Shape::Call(call) = call.shape() else { return None };
    let (first, rest) = call.arguments.split_first()?;
    (first.tag() == NodeTag::T_CoerceToDomainValue).then(|| rest.to_vec())
}

unsafe extern "C-unwind" fn on_paths(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    number: pg_sys::Index,
    entry: *mut RangeTblEntry,
) {
    // SAFETY: the planner passes live structures, and our path is made in its memory context.
    enter(|| unsafe {
        if let Some(&Some(previous)) = PREVIOUS_HOOK.get() {
            protect(|| previous(root, relation, number, entry));
        }
        let Some(arguments) = arguments_of(&*entry).filter(|_| !pg_sys::is_dummy_rel(relation))
        else {
            return;
        };
        let (request, relation) = (Request::from_constant(arguments[0]), &mut *relation);
        // Sets that were handed out must outlive every rescan but one for the whole aggregation.
        assert!(relation.lateral_relids.is_null(), "cells depend on no other table");
        (relation.tuples, relation.rows) =
            (request.cells.max(1.0), pg_sys::clamp_row_est(request.rows));
        let rows = relation.rows;
        let path = make::<pg_sys::CustomPath>(|custom| {
            let path = &mut custom.path;
            (path.pathtype, path.parent, path.pathtarget) =
                (NodeTag::T_CustomScan, &raw mut *relation, relation.reltarget);
            (path.rows, path.total_cost) = (rows, request.cost);
            custom.methods = &PATH_METHODS.0;
        });
        relation.pathlist = list_of([path]);
    });
}

/// The plan's expressions are a list of those over the time column, and one of the conditions that
/// the node applies by column. Its private list is the request.
unsafe extern "C-unwind" fn create_plan(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    _: *mut pg_sys::CustomPath,
    target_list: *mut List,
    clauses: *mut List,
    _: *mut List,
) -> *mut pg_sys::Plan {
    // SAFETY: the relation is one that `on_paths` gave our path, so its entry is of `cells_entry`.
    enter(|| unsafe {
        let number = (*relation).relid as i32;
        let entry = *(*root).simple_rte_array.add(number as usize);
        let arguments = arguments_of(&*entry).expect("it has our path");
        let source = &*items::<pg_sys::RangeTblFunction>((*entry).functions)[0];
        let column = |at: i32| {
            let of = pg_sys::list_nth_oid(source.funccoltypes, at);
            let modifier = pg_sys::list_nth_int(source.funccoltypmods, at);
            build::column(
                number,
                at as i16 + 1,
                (of, modifier, pg_sys::list_nth_oid(source.funccolcollations, at)),
            )
        };
        let columns: Vec<_> = (0..source.funccolcount).map(column).collect();
        let conditions = Expr::all(pg_sys::extract_actual_clauses(clauses, false));
        let (theirs, ours): (Vec<_>, _) =
            conditions.into_iter().partition(|it| pg_sys::contain_subplans(it.raw()));
        let plan = nodes::make::<pg_sys::CustomScan>(|custom| {
            (custom.scan.plan.targetlist, custom.scan.plan.qual) =
                (target_list, Expr::list(theirs));
            custom.custom_scan_tlist = build::target_list(&columns);
            custom.custom_exprs =
                list_of([Expr::list(arguments[1..].iter().copied()), Expr::list(ours)]);
            custom.custom_private = Expr::list([arguments[0]]);
            custom.methods = &SCAN_METHODS.0;
        });
        plan.cast()
    })
}
