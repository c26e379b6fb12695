//! Turns the chosen path into a plan.

use pgrx::pg_sys::{self, List, Node, Plan, PlannerInfo, TargetEntry};

use super::analysis::position;
use crate::pg::boundary::enter;
use crate::pg::custom_scan::CustomScan as _;
use crate::pg::nodes::{self, downcast, integer_list, items, list_of};
use crate::tagging::executor::Tally;
use crate::tagging::{Methods, NODE_NAME};

pub static PATH_METHODS: Methods<pg_sys::CustomPathMethods> = Methods(pg_sys::CustomPathMethods {
    CustomName: NODE_NAME.as_ptr(),
    PlanCustomPath: Some(create_plan),
    ReparameterizeCustomPathByChild: None,
});

pub static SCAN_METHODS: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: NODE_NAME.as_ptr(),
    CreateCustomScanState: Some(Tally::create_state),
});

/// The plan's private list is the description, and the child's column for each input.
unsafe extern "C-unwind" fn create_plan(
    root: *mut PlannerInfo,
    _: *mut pg_sys::RelOptInfo,
    path: *mut pg_sys::CustomPath,
    target_list: *mut List,
    _: *mut List,
    children: *mut List,
) -> *mut Plan {
    // SAFETY: the path is one of ours, with its one child and its four private entries.
    enter(|| unsafe {
        let &[description, inputs, scanned, having] = items::<Node>((*path).custom_private) else {
            unreachable!("the path was made with four entries")
        };
        let (child, inputs) = (items::<Plan>(children)[0], items::<Node>(inputs.cast()));
        skip_projection(root, child, inputs);
        let computed = expressions((*child).targetlist);
        let column = |&input| position(&computed, input).expect("the child computes it") as i32;
        let entry = |(number, &expression): (i16, &*mut Node)| {
            pg_sys::makeTargetEntry(expression.cast(), number, std::ptr::null_mut(), false)
        };
        let plan = nodes::make::<pg_sys::CustomScan>(|custom| {
            let plan = &mut custom.scan.plan;
            (plan.targetlist, plan.qual, plan.lefttree) =
                (target_list, cheapest_first(root, having.cast()), child);
            custom.custom_scan_tlist = list_of((1..).zip(items(scanned.cast())).map(entry));
            custom.custom_private =
                list_of([description, integer_list(inputs.iter().map(column)).cast()]);
            custom.methods = &SCAN_METHODS.0;
        });
        plan.cast()
    })
}

unsafe fn expressions(target_list: *mut List) -> Vec<*mut Node> {
    // SAFETY: the caller passes a list of target entries.
    unsafe { items::<TargetEntry>(target_list).iter().map(|&entry| (*entry).expr.cast()).collect() }
}

/// Lets a table scan hand over its rows as they are stored, if those have all the inputs.
unsafe fn skip_projection(root: *mut PlannerInfo, child: *mut Plan, inputs: &[*mut Node]) {
    // SAFETY: the caller passes a live plan, whose scan is of one of the planner's relations.
    unsafe {
        let Some(scan) = downcast::<pg_sys::SeqScan>(child) else { return };
        let table = pg_sys::find_base_rel(root, scan.scan.scanrelid as i32);
        let stored = pg_sys::build_physical_tlist(root, table);
        let columns = expressions(stored);
        if !stored.is_null() && inputs.iter().all(|&input| position(&columns, input).is_some()) {
            (*child).targetlist = stored;
        }
    }
}

/// Orders conditions as PostgreSQL does, so that a cheap one spares a costly one the same errors.
unsafe fn cheapest_first(root: *mut PlannerInfo, conditions: *mut List) -> *mut List {
    // SAFETY: the caller passes a list of expressions.
    unsafe {
        let cost = |&condition: &*mut Node| {
            let mut cost = pg_sys::QualCost::default();
            pg_sys::cost_qual_eval_node(&mut cost, condition, root);
            (cost.per_tuple, condition)
        };
        let mut costed: Vec<_> = items(conditions).iter().map(cost).collect();
        costed.sort_by(|a, b| a.0.total_cmp(&b.0));
        list_of(costed.into_iter().map(|(_, condition)| condition))
    }
}
