//! Analyzed expressions, to read and to rewrite without touching a pointer.
//!
//! An [`Expr`] lives in the memory context that it was made in, which must outlast it. Nothing
//! here changes one: a rewrite makes a copy.

use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, List, Node, NodeTag, Oid};

use crate::pg::boundary::{enter, protect, server_functions};
use crate::pg::nodes::{self, Tagged, downcast, items};
use crate::pg::{names, version};

server_functions! {
    fn copyObjectImpl(node: *const c_void) -> *mut c_void;
    fn equal(a: *const c_void, b: *const c_void) -> bool;
}

/// An expression, a list of them, or nothing.
#[derive(Clone, Copy)]
pub struct Expr(*mut Node);

/// What is at the top of an expression.
pub enum Shape<'expr> {
    Column(&'expr pg_sys::Var),
    Constant(Option<Datum>),
    Call(FunctionCall),
    /// A cast that needs no conversion.
    Relabel(Expr),
    /// Also under NOT.
    NullTest {
        argument: Expr,
        is_null: bool,
    },
    /// The results of a CASE, with that of ELSE last.
    Case(Vec<Expr>),
    Coalesce(Vec<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Aggregate(Aggregate),
    Other,
}

pub struct FunctionCall {
    pub function: Oid,
    pub operator: Option<Oid>,
    pub arguments: Vec<Expr>,
}

pub struct Aggregate {
    pub function: Oid,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub is_distinct: bool,
    pub is_ordered: bool,
    pub input_collation: Oid,
    pub levels_up: u32,
}

impl Expr {
    pub const NONE: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// `node` must be null or a whole tree that outlives the result.
    #[inline]
    pub unsafe fn new(node: *const impl Sized) -> Self {
        Self(node.cast_mut().cast())
    }

    /// # Safety
    /// As for [`Self::new`], for each member of `list`.
    pub unsafe fn all(list: *const List) -> Vec<Self> {
        // SAFETY: the caller vouches for the list.
        unsafe { items::<Node>(list) }.iter().map(|&node| Self(node)).collect()
    }

    #[inline]
    pub fn raw<T>(self) -> *mut T {
        self.0.cast()
    }

    pub fn list(members: impl IntoIterator<Item = Self>) -> *mut List {
        nodes::list_of(members.into_iter().map(|member| member.0))
    }

    pub fn present(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    pub fn tag(self) -> NodeTag {
        // SAFETY: here and below, the tree is live by the contract of `new`.
        unsafe { self.0.as_ref() }.map_or(NodeTag::T_Invalid, |node| node.type_)
    }

    pub fn get<T: Tagged>(&self) -> Option<&T> {
        // SAFETY: as in `tag`.
        unsafe { downcast(self.0) }
    }

    pub fn shape(&self) -> Shape<'_> {
        use pg_sys::{BoolExprType, NullTestType};
        // SAFETY: as in `tag`. Each node is read as the type that its tag gives.
        unsafe {
            let call = |function, operator, arguments| {
                Shape::Call(FunctionCall { function, operator, arguments: Self::all(arguments) })
            };
            match self.tag() {
                NodeTag::T_Var => Shape::Column(&*self.raw()),
                NodeTag::T_Const => {
                    let constant = &*self.raw::<pg_sys::Const>();
                    Shape::Constant((!constant.constisnull).then_some(constant.constvalue))
                }
                NodeTag::T_FuncExpr => {
                    let node = &*self.raw::<pg_sys::FuncExpr>();
                    call(node.funcid, None, node.args)
                }
                NodeTag::T_OpExpr => {
                    let node = &*self.raw::<pg_sys::OpExpr>();
                    call(pg_sys::get_opcode(node.opno), Some(node.opno), node.args)
                }
                NodeTag::T_RelabelType => {
                    Shape::Relabel(Self::new((*self.raw::<pg_sys::RelabelType>()).arg))
                }
                NodeTag::T_NullTest if !(*self.raw::<pg_sys::NullTest>()).argisrow => {
                    let test = &*self.raw::<pg_sys::NullTest>();
                    let is_null = test.nulltesttype == NullTestType::IS_NULL;
                    Shape::NullTest { argument: Self::new(test.arg), is_null }
                }
                NodeTag::T_CaseExpr => {
                    let case = &*self.raw::<pg_sys::CaseExpr>();
                    let results =
                        items::<pg_sys::CaseWhen>(case.args).iter().map(|&it| (*it).result);
                    Shape::Case(results.chain([case.defresult]).map(|it| Self::new(it)).collect())
                }
                NodeTag::T_CoalesceExpr => {
                    Shape::Coalesce(Self::all((*self.raw::<pg_sys::CoalesceExpr>()).args))
                }
                NodeTag::T_BoolExpr => match *self.raw::<pg_sys::BoolExpr>() {
                    pg_sys::BoolExpr { boolop: BoolExprType::AND_EXPR, args, .. } => {
                        Shape::And(Self::all(args))
                    }
                    pg_sys::BoolExpr { boolop: BoolExprType::OR_EXPR, args, .. } => {
                        Shape::Or(Self::all(args))
                    }
                    pg_sys::BoolExpr { args, .. } => match Self::all(args)[0].shape() {
                        Shape::NullTest { argument, is_null } => {
                            Shape::NullTest { argument, is_null: !is_null }
                        }
                        _ => Shape::Other,
                    },
                },
                NodeTag::T_Aggref => {
                    let node = &*self.raw::<pg_sys::Aggref>();
                    let entries = items::<pg_sys::TargetEntry>(node.args).iter();
                    Shape::Aggregate(Aggregate {
                        function: node.aggfnoid,
                        arguments: entries.map(|&entry| Self::new((*entry).expr)).collect(),
                        filter: Self::new(node.aggfilter).present(),
                        is_distinct: !node.aggdistinct.is_null(),
                        is_ordered: !node.aggorder.is_null() || !node.aggdirectargs.is_null(),
                        input_collation: node.inputcollid,
                        levels_up: node.agglevelsup,
                    })
                }
                _ => Shape::Other,
            }
        }
    }

    pub fn type_oid(self) -> Oid {
        // SAFETY: as in `tag`.
        unsafe { pg_sys::exprType(self.0) }
    }

    pub fn modifier(self) -> i32 {
        // SAFETY: as in `tag`.
        unsafe { pg_sys::exprTypmod(self.0) }
    }

    pub fn collation(self) -> Oid {
        // SAFETY: as in `tag`.
        unsafe { pg_sys::exprCollation(self.0) }
    }

    pub fn is_null_constant(self) -> bool {
        matches!(self.unlabelled().shape(), Shape::Constant(None))
    }

    pub fn is_true_constant(self) -> bool {
        matches!(self.shape(), Shape::Constant(Some(truth)) if truth.value() != 0)
    }

    /// The value of a constant of type `text`.
    pub fn text(self) -> Option<String> {
        let Shape::Constant(Some(text)) = self.shape() else { return None };
        // SAFETY: the type is checked.
        (self.type_oid() == pg_sys::TEXTOID)
            .then(|| unsafe { crate::pg::call::Argument::from_datum(text) })
    }

    /// The value of a constant of type `integer`.
    pub fn integer(self) -> Option<i32> {
        let Shape::Constant(Some(number)) = self.shape() else { return None };
        (self.type_oid() == pg_sys::INT4OID).then_some(number.value() as i32)
    }

    /// The number of the column that this is, unless that is a system column or the whole row.
    pub fn column_number(self) -> Option<i16> {
        self.get::<pg_sys::Var>().map(|column| column.varattno).filter(|&number| number > 0)
    }

    /// Whether this very node gives a set.
    pub fn returns_set(self) -> bool {
        self.get::<pg_sys::FuncExpr>().is_some_and(|call| call.funcretset)
            || self.get::<pg_sys::OpExpr>().is_some_and(|call| call.opretset)
    }

    /// Whether any function in it is more than immutable.
    pub fn is_mutable(self) -> bool {
        // SAFETY: as in `tag`.
        unsafe { pg_sys::contain_mutable_functions(self.0) }
    }

    pub fn is_volatile(self) -> bool {
        // SAFETY: as in `tag`.
        unsafe { pg_sys::contain_volatile_functions(self.0) }
    }

    /// Whether nothing but its result can tell of the values of its columns.
    pub fn is_leakproof(self) -> bool {
        // SAFETY: as in `tag`.
        !unsafe { pg_sys::contain_leaked_vars(self.0) }
    }

    /// Whether it is NULL as soon as one of its columns is.
    pub fn is_strict(self) -> bool {
        // SAFETY: as in `tag`.
        !unsafe { pg_sys::contain_nonstrict_functions(self.0) }
    }

    /// Without the casts at its top that need no conversion.
    pub fn unlabelled(self) -> Self {
        if let Shape::Relabel(inner) = self.shape() { inner.unlabelled() } else { self }
    }

    /// As [`Self::unlabelled`], but with those casts that change which values are equal, as one
    /// from `citext` to `text` does.
    pub fn bare(self) -> Self {
        let equality_type = |value| match crate::pg::catalog::base_type_of(value) {
            pg_sys::VARCHAROID => pg_sys::TEXTOID,
            other => other,
        };
        match self.shape() {
            Shape::Relabel(inner) if equality_type(inner) == equality_type(self) => inner.bare(),
            _ => self,
        }
    }

    /// The conditions that are joined by AND.
    pub fn conjuncts(self) -> Vec<Self> {
        match self.shape() {
            Shape::And(parts) => parts.into_iter().flat_map(Self::conjuncts).collect(),
            _ => self.present().into_iter().collect(),
        }
    }

    pub fn copy(self) -> Self {
        // SAFETY: as in `tag`.
        Self(unsafe { copyObjectImpl(self.0.cast()) }.cast())
    }

    /// Whether `holds` for any node, given how many subqueries deep it lies.
    pub fn any(self, mut holds: impl FnMut(Self, u32) -> bool) -> bool {
        let mut walk = Walk { holds: &mut holds, depth: 0 };
        // SAFETY: as in `tag`, and the walk outlives the call.
        unsafe { protect(|| Walk::step(self.0, (&raw mut walk).cast())) }
    }

    pub fn contains(self, tag: NodeTag) -> bool {
        self.any(|node, _| node.tag() == tag)
    }

    /// A copy with what `replace` gives in place of a node, from the top down. It is told how many
    /// subqueries deep the node lies.
    pub fn rewrite(self, mut replace: impl FnMut(Self, u32) -> Option<Self>) -> Self {
        let mut rewrite = Rewrite { replace: &mut replace, depth: 0 };
        // SAFETY: as in `any`.
        Self(unsafe { protect(|| Rewrite::step(self.0, (&raw mut rewrite).cast())) })
    }

    /// The SQL for an expression whose columns are all of `table`, which is number 1.
    pub fn show(self, table: Oid) -> String {
        // SAFETY: as in `tag`. The functions raise an error if the table is gone.
        unsafe {
            let names = pg_sys::deparse_context_for(pg_sys::get_rel_name(table), table);
            names::read(pg_sys::deparse_expression(self.0, names, false, false))
        }
    }

    /// The functions that it calls.
    pub fn functions(self) -> Vec<Oid> {
        unsafe extern "C-unwind" fn note(function: Oid, found: *mut c_void) -> bool {
            // SAFETY: the server passes back the list.
            unsafe { (*found.cast::<Vec<Oid>>()).push(function) };
            false
        }
        let mut found = Vec::new();
        // SAFETY: as in `tag`, and the list outlives the call.
        self.any(|node, _| unsafe {
            pg_sys::check_functions_in_node(node.0, Some(note), (&raw mut found).cast())
        });
        found
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: both are whole trees.
        self.tag() == other.tag() && unsafe { equal(self.0.cast(), other.0.cast()) }
    }
}

/// [`Expr::any`] on all the expressions of a query, which itself is at depth 0.
pub fn any_in(query: &pg_sys::Query, mut holds: impl FnMut(Expr, u32) -> bool) -> bool {
    let mut walk = Walk { holds: &mut holds, depth: 0 };
    // SAFETY: a query is a whole tree, which the walk does not change.
    unsafe {
        version::walk_query(
            std::ptr::from_ref(query).cast_mut(),
            Walk::step,
            (&raw mut walk).cast(),
            0,
        )
    }
}

/// [`Expr::rewrite`] on all the expressions of a query, in place. Its range table is new afterwards.
pub fn rewrite_in(query: &mut pg_sys::Query, mut replace: impl FnMut(Expr, u32) -> Option<Expr>) {
    let mut rewrite = Rewrite { replace: &mut replace, depth: 0 };
    let in_place = pg_sys::QTW_DONT_COPY_QUERY as i32;
    // SAFETY: a query is a whole tree.
    unsafe { version::mutate_query(query, Rewrite::step, (&raw mut rewrite).cast(), in_place) };
}

struct Walk<'holds> {
    holds: &'holds mut dyn FnMut(Expr, u32) -> bool,
    depth: u32,
}

impl Walk<'_> {
    unsafe extern "C-unwind" fn step(node: *mut Node, this: *mut c_void) -> bool {
        let walk = this.cast::<Self>();
        // SAFETY: the server passes back the walk, and a node of the tree or null.
        enter(|| unsafe {
            if node.is_null() || ((*walk).holds)(Expr(node), (*walk).depth) {
                return !node.is_null();
            }
            if (*node).type_ != NodeTag::T_Query {
                return version::walk_children(node, Self::step, this);
            }
            (*walk).depth += 1;
            let is_found = version::walk_query(node.cast(), Self::step, this, 0);
            (*walk).depth -= 1;
            is_found
        })
    }
}

struct Rewrite<'replace> {
    replace: &'replace mut dyn FnMut(Expr, u32) -> Option<Expr>,
    depth: u32,
}

impl Rewrite<'_> {
    unsafe extern "C-unwind" fn step(node: *mut Node, this: *mut c_void) -> *mut Node {
        let rewrite = this.cast::<Self>();
        // SAFETY: the server passes back the rewrite, and a node of the tree or null.
        enter(|| unsafe {
            if node.is_null() {
                return node;
            }
            if let Some(replacement) = ((*rewrite).replace)(Expr(node), (*rewrite).depth) {
                return replacement.0;
            }
            if (*node).type_ != NodeTag::T_Query {
                return version::mutate_children(node, Self::step, this);
            }
            (*rewrite).depth += 1;
            let copy = version::mutate_query(node.cast(), Self::step, this, 0);
            (*rewrite).depth -= 1;
            copy.cast()
        })
    }
}
