//! One level of a statement, as routing reads and changes it.

use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CommonTableExpr, NodeTag, RTEKind, RangeTblEntry};

use crate::pg::build;
use crate::pg::nodes::items;
use crate::pg::tree::{self, Expr, Shape};

/// A query tree in the planner's memory context. Its lists are whole, and hold what they should.
#[derive(Clone, Copy)]
pub struct Query(*mut pg_sys::Query);

impl Deref for Query {
    type Target = pg_sys::Query;

    fn deref(&self) -> &Self::Target {
        // SAFETY: by the contract of `new`.
        unsafe { &*self.0 }
    }
}

impl DerefMut for Query {
    fn deref_mut(&mut self) -> &mut Self::Target {
        // SAFETY: by the contract of `new`.
        unsafe { &mut *self.0 }
    }
}

impl Query {
    /// # Safety
    /// `query` must be a whole tree that is the planner's to change.
    pub unsafe fn new(query: *mut pg_sys::Query) -> Self {
        Self(query)
    }

    pub fn tree(self) -> Expr {
        // SAFETY: here and below, by the contract of `new`.
        unsafe { Expr::new(self.0) }
    }

    pub fn copy(self) -> Self {
        Self(self.tree().copy().raw())
    }

    pub fn is_aggregating(self) -> bool {
        let lists = [self.groupClause, self.groupingSets, self.distinctClause];
        self.commandType == pg_sys::CmdType::CMD_SELECT
            && (self.hasAggs
                || !self.havingQual.is_null()
                || lists.iter().any(|list| !list.is_null()))
    }

    /// Whether it has other levels inside it.
    pub fn is_nested(self) -> bool {
        let is_subquery = |number| self.entry(number).rtekind == RTEKind::RTE_SUBQUERY;
        self.hasSubLinks || !self.cteList.is_null() || (1..=self.entry_count()).any(is_subquery)
    }

    pub fn entry_count(self) -> i32 {
        // SAFETY: as in `tree`.
        unsafe { items::<RangeTblEntry>(self.rtable) }.len() as i32
    }

    /// An entry of the range table, until the query is next rewritten.
    pub fn entry(self, number: i32) -> &'static mut RangeTblEntry {
        // SAFETY: as in `tree`.
        unsafe { &mut *items::<RangeTblEntry>(self.rtable)[number as usize - 1] }
    }

    pub fn add_entry(&mut self, entry: *mut RangeTblEntry) {
        // SAFETY: appending does not read through the pointer.
        self.rtable = unsafe { pg_sys::lappend(self.rtable, entry.cast()) };
    }

    pub fn targets(self) -> impl Iterator<Item = &'static mut pg_sys::TargetEntry> {
        // SAFETY: as in `tree`.
        unsafe { items::<pg_sys::TargetEntry>(self.targetList).iter().map(|&entry| &mut *entry) }
    }

    /// What column `number` of its result is.
    pub fn output(self, number: i16) -> Option<Expr> {
        // SAFETY: as in `tree`.
        self.targets()
            .find(|entry| entry.resno == number)
            .map(|entry| unsafe { Expr::new(entry.expr) })
    }

    pub fn join_tree(self) -> Expr {
        // SAFETY: as in `tree`.
        unsafe { Expr::new(self.jointree) }
    }

    /// The parts of WHERE that are joined by AND.
    pub fn conditions(self) -> Vec<Expr> {
        // SAFETY: as in `tree`.
        unsafe { Expr::new((*self.jointree).quals) }.conjuncts()
    }

    pub fn set_conditions(&mut self, conditions: Vec<Expr>) {
        // SAFETY: as in `tree`.
        unsafe { (*self.jointree).quals = build::and(conditions).raw() };
    }

    /// The numbers of the entries in FROM, or of those that a set operation combines.
    pub fn tables(self) -> Vec<i32> {
        let mut numbers = Vec::new();
        // SAFETY: as in `tree`.
        let combined = unsafe { Expr::new(self.setOperations) }.present();
        combined.unwrap_or(self.join_tree()).any(|node, depth| {
            numbers.extend(
                node.get::<pg_sys::RangeTblRef>().filter(|_| depth == 0).map(|it| it.rtindex),
            );
            false
        });
        numbers
    }

    /// The levels directly inside it.
    fn inner_levels(self) -> Vec<Self> {
        let mut levels = Vec::new();
        tree::any_in(&self, |node, depth| {
            levels.extend((depth == 0 && node.tag() == NodeTag::T_Query).then(|| Self(node.raw())));
            false
        });
        levels
    }

    /// Those of them that are not its CTEs.
    pub fn subqueries(self) -> impl Iterator<Item = Self> {
        let is_cte = move |inner: &Self| self.ctes().any(|cte| cte.ctequery.cast() == inner.0);
        self.inner_levels().into_iter().filter(move |inner| !is_cte(inner))
    }

    /// The query of a CTE, unless it only reads and nothing uses it.
    pub fn run_by(cte: &CommonTableExpr) -> Option<Self> {
        let query = Self(cte.ctequery.cast());
        (cte.cterefcount > 0 || query.commandType != pg_sys::CmdType::CMD_SELECT).then_some(query)
    }

    pub fn ctes(self) -> impl Iterator<Item = &'static mut CommonTableExpr> {
        // SAFETY: as in `tree`.
        unsafe { items::<CommonTableExpr>(self.cteList).iter().map(|&cte| &mut *cte) }
    }

    /// The query behind a subquery or a CTE in the range table, and the levels around that.
    /// `around` are those around this one, outermost first.
    pub fn behind(self, number: i32, around: &[Self]) -> Option<(Self, Vec<Self>)> {
        let (entry, mut levels) = (self.entry(number), [around, &[self]].concat());
        match entry.rtekind {
            RTEKind::RTE_SUBQUERY => Some((Self(entry.subquery), levels)),
            RTEKind::RTE_CTE if !entry.self_reference => {
                levels.truncate(levels.len().checked_sub(entry.ctelevelsup as usize)?);
                let cte =
                    levels.last()?.ctes().find(|cte| is_same_name(cte.ctename, entry.ctename))?;
                (!cte.cterecursive).then_some((Self(cte.ctequery.cast()), levels))
            }
            _ => None,
        }
    }

    /// A copy of [`Self::behind`], fit to be a subquery of this level.
    pub fn copy_behind(self, number: i32, around: &[Self]) -> Option<Self> {
        let copy = self.behind(number, around)?.0.copy();
        // SAFETY: as in `tree`. The field is zero for a subquery.
        unsafe {
            pg_sys::IncrementVarSublevelsUp(
                copy.tree().raw(),
                self.entry(number).ctelevelsup as i32,
                1,
            )
        };
        Some(copy)
    }

    /// Makes `inner`, which must be fit for that, the subquery of a subquery's or a CTE's entry.
    pub fn put_behind(self, number: i32, inner: Self) {
        let entry = self.entry(number);
        (entry.rtekind, entry.ctelevelsup, entry.subquery) = (RTEKind::RTE_SUBQUERY, 0, inner.0);
        (entry.coltypes, entry.coltypmods, entry.colcollations) =
            (null_mut(), null_mut(), null_mut());
    }

    /// The entries that read `cte`, which belongs to the level `depth` above this one.
    pub fn uses_of(self, cte: &CommonTableExpr, depth: u32) -> Vec<&'static mut RangeTblEntry> {
        let is_use = |entry: &&mut RangeTblEntry| {
            entry.rtekind == RTEKind::RTE_CTE
                && entry.ctelevelsup == depth
                && is_same_name(entry.ctename, cte.ctename)
        };
        let own = (1..=self.entry_count()).map(|number| self.entry(number)).filter(is_use);
        own.chain(self.inner_levels().into_iter().flat_map(|it| it.uses_of(cte, depth + 1)))
            .collect()
    }

    /// Counts the uses of one of its CTEs again, by which the planner inlines it. One that is not
    /// run any more is taken out, so that it does not count as a use of others.
    pub fn recount(&mut self, cte: &mut CommonTableExpr) {
        if !cte.cterecursive {
            cte.cterefcount = self.uses_of(cte, 0).len() as i32;
        }
        if Self::run_by(cte).is_none() {
            // SAFETY: the list is of pointers, and this query's own.
            self.cteList =
                unsafe { pg_sys::list_delete_ptr(self.cteList, std::ptr::from_mut(cte).cast()) };
        }
    }

    /// Whether a LIMIT or an OFFSET can leave rows out.
    pub fn is_limited(self) -> bool {
        // SAFETY: as in `tree`.
        let [count, offset] =
            [self.limitCount, self.limitOffset].map(|it| unsafe { Expr::new(it) });
        // A number is cast to bigint.
        let is_zero = matches!(offset.shape(), Shape::Call(cast)
            if cast.function == pg_sys::F_INT8_INT4.into() && cast.arguments[0].integer() == Some(0));
        count.present().is_some_and(|it| !it.is_null_constant())
            || offset.present().is_some() && !is_zero
    }
}

pub fn is_same_name(a: *const std::ffi::c_char, b: *const std::ffi::c_char) -> bool {
    // SAFETY: the callers pass the names of CTEs.
    unsafe { std::ffi::CStr::from_ptr(a) == std::ffi::CStr::from_ptr(b) }
}
