//! Evaluates expressions, inside a plan node or on their own.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, ExprContext, ExprState, PlanState};

use crate::pg::boundary::{protect, server_functions};
use crate::pg::memory::Context;
use crate::pg::nodes::make;
use crate::pg::tree::Expr;

server_functions! {
    fn ExecInitExpr(expression: *mut pg_sys::Expr, node: *mut PlanState) -> *mut ExprState;
    fn estimate_expression_value(root: *mut pg_sys::PlannerInfo, node: *mut pg_sys::Node) -> *mut pg_sys::Node;
}

/// Where columns and parameters come from.
#[derive(Clone, Copy)]
pub struct Evaluator {
    node: *mut PlanState,
    inputs: *mut ExprContext,
}

impl Evaluator {
    /// For expressions without columns, parameters or subqueries. It lives in the current context.
    pub fn standalone() -> Self {
        // SAFETY: the function only allocates.
        Self { node: null_mut(), inputs: unsafe { pg_sys::CreateStandaloneExprContext() } }
    }

    /// # Safety
    /// `node` must have an expression context, and outlive the result and its programs.
    pub unsafe fn of_node(node: *mut PlanState) -> Self {
        // SAFETY: the caller vouches for the node.
        Self { node, inputs: unsafe { (*node).ps_ExprContext } }
    }

    /// Checks the user's right to its functions. The program lives in the current context.
    pub fn compile(self, planned: Expr) -> Program {
        // SAFETY: the expression is whole, and the node live or null.
        Program { state: unsafe { ExecInitExpr(planned.raw(), self.node) }, inputs: self.inputs }
    }
}

#[derive(Clone, Copy)]
pub struct Program {
    state: *mut ExprState,
    inputs: *mut ExprContext,
}

impl Program {
    /// The result, which may be in the current context.
    #[inline]
    pub fn run(self) -> Option<Datum> {
        let mut is_null = false;
        // SAFETY: this is ExecEvalExpr. The closure owns nothing.
        let value = unsafe {
            let function = (*self.state).evalfunc.expect("it is compiled");
            protect(|| function(self.state, self.inputs, &mut is_null))
        };
        (!is_null).then_some(value)
    }

    /// As [`Self::run`], with `value` for the expression's [placeholder](crate::pg::build::placeholder).
    ///
    /// # Safety
    /// `value` must be of the placeholder's type.
    pub unsafe fn run_with(self, value: Option<Datum>) -> Option<Datum> {
        // SAFETY: the context is live.
        let inputs = unsafe { &mut *self.inputs };
        inputs.domainValue_datum = value.unwrap_or(Datum::null());
        inputs.domainValue_isNull = value.is_none();
        self.run()
    }
}

/// `expression` with `parameters` filled in and stable functions called, so only good for now.
///
/// # Safety
/// `parameters` must be null or live.
pub unsafe fn as_of_now(expression: Expr, parameters: pg_sys::ParamListInfo) -> Expr {
    let global = make::<pg_sys::PlannerGlobal>(|global| global.boundParams = parameters);
    let root = make::<pg_sys::PlannerInfo>(|root| {
        (root.glob, root.planner_cxt) = (global, Context::current().as_raw());
    });
    // SAFETY: the function uses the planner only for its parameters, and to note dependencies.
    unsafe {
        let folded = estimate_expression_value(root, expression.raw());
        pg_sys::fix_opfuncids(folded);
        Expr::new(folded)
    }
}

/// A function of the server, ready to call while the current memory context lasts.
#[derive(Clone, Copy)]
pub struct Function(pg_sys::FmgrInfo);

impl Function {
    pub fn new(function: impl Into<pg_sys::Oid>) -> Self {
        let mut info = pg_sys::FmgrInfo::default();
        // SAFETY: the server fills in the struct, or raises an error.
        unsafe { pg_sys::fmgr_info(function.into(), &mut info) };
        Self(info)
    }

    /// # Safety
    /// The function must take these one or two arguments, and never return NULL for them.
    #[inline]
    pub unsafe fn call(&mut self, collation: pg_sys::Oid, arguments: &[Datum]) -> Datum {
        server_functions! {
            fn FunctionCall1Coll(function: *mut pg_sys::FmgrInfo, collation: pg_sys::Oid, a: Datum) -> Datum;
            fn FunctionCall2Coll(function: *mut pg_sys::FmgrInfo, collation: pg_sys::Oid, a: Datum, b: Datum) -> Datum;
        }
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            match *arguments {
                [only] => FunctionCall1Coll(&mut self.0, collation, only),
                [first, second] => FunctionCall2Coll(&mut self.0, collation, first, second),
                _ => unreachable!("it takes one or two arguments"),
            }
        }
    }
}

/// The order of an operator such as `<`, with NULL last.
pub struct Order(pg_sys::SortSupportData);

impl Order {
    /// It lives in the current memory context.
    pub fn new(operator: pg_sys::Oid, collation: pg_sys::Oid) -> Self {
        let mut support = pg_sys::SortSupportData {
            ssup_cxt: Context::current().as_raw(),
            ssup_collation: collation,
            ..Default::default()
        };
        // SAFETY: the server fills in the struct, or raises an error.
        unsafe { pg_sys::PrepareSortSupportFromOrderingOp(operator, &mut support) };
        Self(support)
    }

    /// # Safety
    /// Both must be of the operator's type.
    pub unsafe fn compare(&mut self, a: Option<Datum>, b: Option<Datum>) -> std::cmp::Ordering {
        crate::pg::boundary::check_cancel();
        let (Some(a), Some(b)) = (a, b) else { return a.is_none().cmp(&b.is_none()) };
        let compare = self.0.comparator.expect("it is prepared");
        // SAFETY: the caller vouches for the values, and the closure owns nothing.
        let order = unsafe { protect(|| compare(a, b, &mut self.0)) }.cmp(&0);
        if self.0.ssup_reverse { order.reverse() } else { order }
    }
}
