//! Computes the bounds in a table scan's filter once for each scan, as an index scan does.
//!
//! BI tools write them as `to_timestamp('...', '...')` or `now() - interval '7 days'`, which take many
//! times longer than the comparison. One that fails does so before the first row, as it mostly has
//! already in the planner's estimate.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, ExprState, NodeTag, PlanState};

use crate::pg::boundary::server_functions;
use crate::pg::evaluate::as_of_now;
use crate::pg::tree::{Expr, Shape};

server_functions! {
    fn ExecInitQual(conditions: *mut pg_sys::List, node: *mut PlanState) -> *mut ExprState;
}

/// Gives new filters to `node` or the scans that it appends, and tells whether any needed one.
///
/// # Safety
/// `node` must be about to start a scan. The current context must last until this is called again.
pub unsafe fn compute(node: *mut PlanState) -> bool {
    // SAFETY: the tag gives the node's type, and a running node has a plan and a query.
    unsafe {
        match (*node).type_ {
            NodeTag::T_AppendState => {
                let append = &*node.cast::<pg_sys::AppendState>();
                let children = (0..append.as_nplans as usize).map(|at| *append.appendplans.add(at));
                children.fold(false, |is_any, child| compute(child) | is_any)
            }
            NodeTag::T_SeqScanState => {
                let (list, parameters) =
                    ((*(*node).plan).qual, (*(*node).state).es_param_list_info);
                let (filter, fixed) = (Expr::new(list), fixed_operands(&Expr::all(list)));
                if fixed.is_empty() || filter.contains(NodeTag::T_SubPlan) || filter.is_volatile() {
                    return false;
                }
                let is_fixed = |it: Expr| fixed.iter().any(|one| one.raw::<()>() == it.raw());
                let folded =
                    filter.rewrite(|it, _| is_fixed(it).then(|| as_of_now(it, parameters)));
                // Without a subquery it needs no node, and is then not compiled to machine code again.
                (*node).qual = ExecInitQual(folded.raw(), null_mut());
                true
            }
            _ => false,
        }
    }
}

/// What the `conditions` compare a column with, where that is stable but not yet a constant.
fn fixed_operands(conditions: &[Expr]) -> Vec<Expr> {
    let varies = |node: Expr, _| {
        let is_set_by_plan = |it: &pg_sys::Param| it.paramkind != pg_sys::ParamKind::PARAM_EXTERN;
        // The planner's folding would skip a domain's checks.
        matches!(node.tag(), NodeTag::T_Var | NodeTag::T_CoerceToDomain)
            || node.get().is_some_and(is_set_by_plan)
    };
    let operands = |condition: &Expr| match condition.shape() {
        Shape::Call(call) if call.operator.is_some() => call.arguments,
        _ => Vec::new(),
    };
    conditions.iter().flat_map(operands).filter(|it| !it.any(varies) && it.is_mutable()).collect()
}
