//! Plans and runs `SELECT values FROM table WHERE condition`, given as analyzed expressions.
//!
//! No privilege is checked and no policy applied, so the caller must.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid, PlannedStmt, QueryDesc};

use crate::pg::boundary::server_functions;
use crate::pg::nodes::{items, list_of, make};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::spi::Receiver;
use crate::pg::tree::Expr;
use crate::pg::{build, version};

server_functions! {
    fn planner(query: *mut pg_sys::Query, text: *const std::ffi::c_char, options: i32, parameters: pg_sys::ParamListInfo) -> *mut PlannedStmt;
    fn map_partition_varattnos(expressions: *mut pg_sys::List, table: i32, to: pg_sys::Relation, from: pg_sys::Relation) -> *mut pg_sys::List;
    fn ExecutorStart(query: *mut QueryDesc, flags: i32);
    fn ExecutorFinish(query: *mut QueryDesc);
    fn ExecutorEnd(query: *mut QueryDesc);
}

/// A plan, in the current memory context.
pub struct TableQuery(*mut PlannedStmt);

impl TableQuery {
    /// The expressions' columns are those of `table`, as entry 1.
    ///
    /// # Safety
    /// `parameters` must be null or live, and hold all that the expressions use if the plan is run.
    pub unsafe fn plan(
        table: &Relation,
        values: &[Expr],
        condition: Expr,
        parameters: pg_sys::ParamListInfo,
        is_parallel: bool,
    ) -> Self {
        let entry = table_entry(table.oid());
        let reference = make::<pg_sys::RangeTblRef>(|reference| reference.rtindex = 1);
        let values: Vec<_> = values.iter().map(|value| value.copy()).collect();
        // SAFETY: the query is whole, and a copy that the planner may change.
        unsafe {
            (*entry).inh = table.is_partitioned();
            let query = make::<pg_sys::Query>(|query| {
                (query.commandType, query.canSetTag) = (pg_sys::CmdType::CMD_SELECT, true);
                (query.rtable, query.targetList) = (list_of([entry]), build::target_list(&values));
                query.jointree = pg_sys::makeFromExpr(list_of([reference]), condition.copy().raw());
                version::require_no_privileges(query, entry);
            });
            Self(planner(
                query,
                c"".as_ptr(),
                if is_parallel { pg_sys::CURSOR_OPT_PARALLEL_OK as i32 } else { 0 },
                parameters,
            ))
        }
    }

    /// The planner's estimates of the cost and of the rows.
    pub fn estimate(&self) -> (f64, f64) {
        // SAFETY: a planned statement has a plan.
        unsafe { ((*(*self.0).planTree).total_cost, (*(*self.0).planTree).plan_rows) }
    }

    /// The table and those of its partitions, at every level, that were not pruned. They are locked.
    pub fn tables(&self) -> Vec<Oid> {
        self.entries().map(|entry| entry.relid).collect()
    }

    /// Those of [`Self::tables`] that have rows of their own.
    pub fn leaves(&self) -> Vec<Oid> {
        let has_rows = |kind| kind as u8 != pg_sys::RELKIND_PARTITIONED_TABLE;
        self.entries().filter(|entry| has_rows(entry.relkind)).map(|entry| entry.relid).collect()
    }

    fn entries(&self) -> impl Iterator<Item = &pg_sys::RangeTblEntry> {
        // SAFETY: a range table lists its entries.
        unsafe { items::<pg_sys::RangeTblEntry>((*self.0).rtable).iter().map(|&it| &*it) }
    }

    /// Shows `visit` the rows that the active snapshot sees. What it allocates in the current
    /// context stays until the end.
    pub fn run(&self, visit: impl FnMut(Row)) {
        let mut receiver = Receiver::new(visit);
        // SAFETY: these are the executor's steps in their order, and the receiver outlives them.
        unsafe {
            let query = pg_sys::CreateQueryDesc(
                self.0,
                c"<pg_tally reading a table>".as_ptr(),
                crate::pg::snapshot::active(),
                null_mut(),
                (&raw mut receiver).cast(),
                null_mut(),
                null_mut(),
                0,
            );
            ExecutorStart(query, 0);
            version::run_executor(query);
            ExecutorFinish(query);
            ExecutorEnd(query);
            pg_sys::FreeQueryDesc(query);
        }
    }
}

/// An entry for a range table, which has a cached plan lock the relation and depend on it.
pub fn table_entry(table: Oid) -> *mut pg_sys::RangeTblEntry {
    // SAFETY: the look-ups accept any OID, and the alias keeps a copy of the name.
    make::<pg_sys::RangeTblEntry>(|entry| unsafe {
        (entry.rtekind, entry.relid) = (pg_sys::RTEKind::RTE_RELATION, table);
        (entry.relkind, entry.rellockmode) = (pg_sys::get_rel_relkind(table), TableLock::Read as _);
        entry.eref = pg_sys::makeAlias(pg_sys::get_rel_name(table), null_mut());
    })
}

/// Expressions over `table`, in terms of a partition of it, whose columns may lie in other places.
pub fn for_partition(expressions: &[Expr], table: &Relation, partition: &Relation) -> Vec<Expr> {
    let list = Expr::list(expressions.iter().copied());
    // SAFETY: both relations are open. Columns are matched by name, with an error if one is missing.
    unsafe { Expr::all(map_partition_varattnos(list, 1, partition.as_raw(), table.as_raw())) }
}
