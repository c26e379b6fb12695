//! The macros of the server's node trees and lists, which pgrx does not bind.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, List, Node, NodeTag};

use crate::pg::memory::Context;

/// A node type whose zeroed form, with its tag, is what `makeNode` gives.
pub trait Tagged: Default {
    const TAG: NodeTag;
}

macro_rules! tagged {
    ($($type:ident = $tag:ident),* $(,)?) => {$(
        impl Tagged for pg_sys::$type {
            const TAG: NodeTag = NodeTag::$tag;
        }
    )*};
}

tagged! {
    AggState = T_AggState,
    Aggref = T_Aggref,
    CaseExpr = T_CaseExpr,
    CaseWhen = T_CaseWhen,
    CoalesceExpr = T_CoalesceExpr,
    CoerceToDomainValue = T_CoerceToDomainValue,
    CoerceViaIO = T_CoerceViaIO,
    ColumnRef = T_ColumnRef,
    Const = T_Const,
    CustomPath = T_CustomPath,
    CustomScan = T_CustomScan,
    FromExpr = T_FromExpr,
    FuncExpr = T_FuncExpr,
    GroupingFunc = T_GroupingFunc,
    JoinExpr = T_JoinExpr,
    MinMaxExpr = T_MinMaxExpr,
    NullTest = T_NullTest,
    OpExpr = T_OpExpr,
    Param = T_Param,
    PlaceHolderVar = T_PlaceHolderVar,
    PlannerGlobal = T_PlannerGlobal,
    PlannerInfo = T_PlannerInfo,
    Query = T_Query,
    RangeTblEntry = T_RangeTblEntry,
    RangeTblFunction = T_RangeTblFunction,
    RangeTblRef = T_RangeTblRef,
    ResTarget = T_ResTarget,
    RowExpr = T_RowExpr,
    SelectStmt = T_SelectStmt,
    SeqScan = T_SeqScan,
    SortGroupClause = T_SortGroupClause,
    String = T_String,
    SubLink = T_SubLink,
    SupportRequestSimplify = T_SupportRequestSimplify,
    TypeCast = T_TypeCast,
    Var = T_Var,
    WindowFunc = T_WindowFunc,
}

/// A new node in the current memory context, filled in by `fill`.
pub fn make<T: Tagged>(fill: impl FnOnce(&mut T)) -> *mut T {
    let node = Context::current().keep(T::default());
    // SAFETY: every node starts with its tag.
    unsafe { (*std::ptr::from_mut(node).cast::<Node>()).type_ = T::TAG };
    fill(node);
    node
}

/// The node, if it is a `T`.
///
/// # Safety
/// `node` must be null, or a node that lives for `'node`.
#[inline]
pub unsafe fn downcast<'node, T: Tagged>(node: *const impl Sized) -> Option<&'node T> {
    // SAFETY: every node starts with its tag, which gives its type.
    unsafe { (node.cast::<Node>().as_ref()?.type_ == T::TAG).then(|| &*node.cast()) }
}

/// # Safety
/// `list` must be null or a live list that is not changed during `'list`.
unsafe fn cells<'list>(list: *const List) -> &'list [pg_sys::ListCell] {
    // SAFETY: a list has `length` cells.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

/// # Safety
/// `list` must be null or a live list of pointers to `T`, not changed during `'list`.
#[inline]
pub unsafe fn items<'list, T>(list: *const List) -> &'list [*mut T] {
    // SAFETY: a cell is the size of a pointer, and these hold pointers.
    unsafe {
        let cells = cells(list);
        std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len())
    }
}

/// # Safety
/// `list` must be null or a live list of integers, not changed while the iterator is used.
pub unsafe fn integers(list: *const List) -> impl Iterator<Item = i32> {
    // SAFETY: the caller vouches for the list, and so for the union's variant.
    unsafe { cells(list).iter().map(|cell| cell.int_value) }
}

/// # Safety
/// `list` must be null or a live list of OIDs, not changed while the iterator is used.
pub unsafe fn oids(list: *const List) -> impl Iterator<Item = pg_sys::Oid> {
    // SAFETY: the caller vouches for the list, and so for the union's variant.
    unsafe { cells(list).iter().map(|cell| cell.oid_value) }
}

/// The item of a list that has exactly one.
///
/// # Safety
/// As for [`items`].
pub unsafe fn only<T>(list: *const List) -> Option<*mut T> {
    // SAFETY: the caller vouches for the list.
    if let &[item] = unsafe { items(list) } { Some(item) } else { None }
}

/// A list of pointers in the current memory context.
pub fn list_of<T>(items: impl IntoIterator<Item = *mut T>) -> *mut List {
    // SAFETY: appending never reads through the pointers.
    items.into_iter().fold(null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// A list of integers in the current memory context.
pub fn integer_list(items: impl IntoIterator<Item = i32>) -> *mut List {
    // SAFETY: the list is null or a list of integers.
    items.into_iter().fold(null_mut(), |list, item| unsafe { pg_sys::lappend_int(list, item) })
}

/// Calls `visit` on `node` and, wherever it returns true, on what lies below.
///
/// # Safety
/// `node` must be null, an expression or a list of them.
pub unsafe fn walk<F: FnMut(*mut Node) -> bool>(node: *mut Node, visit: &mut F) {
    unsafe extern "C-unwind" fn step<F: FnMut(*mut Node) -> bool>(
        node: *mut Node,
        visit: *mut std::ffi::c_void,
    ) -> bool {
        // SAFETY: the walker passes back the closure that it was given, and a child node.
        crate::pg::boundary::enter(|| unsafe { walk(node, &mut *visit.cast::<F>()) });
        false
    }
    if !node.is_null() && visit(node) {
        // SAFETY: the caller vouches for the node, and the closure outlives the walk.
        unsafe {
            crate::pg::version::walk_children(node, step::<F>, std::ptr::from_mut(visit).cast())
        };
    }
}

/// A table of callbacks, as a static.
pub struct Methods<T>(pub T);

// SAFETY: a table holds only functions and a constant string, and is never changed.
unsafe impl<T> Sync for Methods<T> {}
