//! Runs SQL as the current user, and streams its rows to Rust.
//!
//! pgrx's `Spi` is not used: it guesses whether a statement may write, and rebuilds errors.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary::{self, server_functions};
use crate::pg::column::{Column, ColumnType};
use crate::pg::nodes::only;
use crate::pg::row::Row;
use crate::pg::spool::Spool;
use crate::pg::text;
use crate::pg::value::Value;

server_functions! {
    fn SPI_plan_get_cached_plan(plan: pg_sys::SPIPlanPtr) -> *mut pg_sys::CachedPlan;
    fn SPI_prepare_cursor(sql: *const c_char, count: i32, types: *const Oid, options: i32) -> pg_sys::SPIPlanPtr;
    fn SPI_execute_plan_extended(plan: pg_sys::SPIPlanPtr, options: *const pg_sys::SPIExecuteOptions) -> i32;
}

/// What a statement may do, and so what it sees.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It only reads, with the active snapshot; [`snapshot`](crate::pg::snapshot) can set another.
    Read,
    /// It may write, and sees what a new statement of the transaction would.
    Write,
}

/// A connection to the server's executor.
pub struct Spi(PhantomData<*mut ()>);

impl Spi {
    /// Runs `work` in a memory context of its own, which ends with it.
    pub fn connect<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: the calls are paired. After an error the server disconnects by itself.
        unsafe {
            check(pg_sys::SPI_connect());
            let result = work(&Self(PhantomData));
            check(pg_sys::SPI_finish());
            result
        }
    }

    /// Lets the statements of this connection read `spool` as a table.
    pub fn register<'spi>(&'spi self, name: &'static CStr, spool: &'spi Spool) {
        // SAFETY: the description is in the connection's memory, and `spool` outlives its use.
        unsafe {
            let table = crate::pg::memory::Context::current().keep(spool.as_relation(name));
            check(pg_sys::SPI_register_relation(table));
        }
    }

    /// Parses `sql`, whose parameters `$1`, `$2`, ... have the given types.
    pub fn prepare(&self, sql: &str, types: &[Oid]) -> Statement {
        self.prepare_with(sql, types, pg_sys::CURSOR_OPT_PARALLEL_OK as i32)
    }

    /// Parses `sql`, which has no parameters, for a plan without parallel workers.
    pub fn prepare_serial(&self, sql: &str) -> Statement {
        self.prepare_with(sql, &[], 0)
    }

    fn prepare_with(&self, sql: &str, types: &[Oid], options: i32) -> Statement {
        let sql = text::to_server(sql).as_ptr();
        // SAFETY: we are connected. The server copies its inputs, and keeps the plan until the drop.
        unsafe {
            let plan = SPI_prepare_cursor(sql, types.len() as i32, types.as_ptr(), options);
            check(pg_sys::SPI_keepplan(plan));
            Statement { plan, types: types.to_vec() }
        }
    }

    /// Runs a command that has no parameters and whose rows, if any, are of no interest.
    pub fn execute(&self, sql: &str) -> u64 {
        self.run(&self.prepare(sql, &[]), Access::Write, &[], |_| {})
    }

    /// Shows `visit` each row of the result, and returns how many rows were returned or changed.
    /// What `visit` allocates in the current memory context stays until the statement ends.
    pub fn run<F: FnMut(Row)>(
        &self,
        statement: &Statement,
        access: Access,
        arguments: &[Value],
        visit: F,
    ) -> u64 {
        assert_eq!(arguments.len(), statement.types.len());
        let mut receiver = Receiver::new(visit);
        // SAFETY: we are connected, the list has room for the arguments, and each has the type that
        // the plan expects. The receiver outlives the call.
        unsafe {
            let params = pg_sys::makeParamList(arguments.len() as i32);
            for (index, (value, &ptype)) in arguments.iter().zip(&statement.types).enumerate() {
                let (value, pflags) = (value.datum(ptype), pg_sys::PARAM_FLAG_CONST as u16);
                let param = pg_sys::ParamExternData { value, isnull: false, pflags, ptype };
                (*params).params.as_mut_ptr().add(index).write(param);
            }
            let options = pg_sys::SPIExecuteOptions {
                // Given even an empty list, the server would plan the statement again.
                params: if arguments.is_empty() { null_mut() } else { params },
                read_only: access == Access::Read,
                dest: (&raw mut receiver).cast(),
                ..Default::default()
            };
            check(SPI_execute_plan_extended(statement.plan, &options));
            pg_sys::SPI_processed
        }
    }
}

fn check(code: i32) {
    assert!(code >= 0, "SPI failed with code {code}");
}

/// Parsed SQL. It outlasts its connection and transaction, and is planned again when need be.
pub struct Statement {
    plan: pg_sys::SPIPlanPtr,
    types: Vec<Oid>,
}

impl Statement {
    /// Plans a single query without parameters now, instead of when it first runs.
    pub fn plan(&self, _connected: &Spi) {
        // SAFETY: we are connected. The statement keeps the plan, so our reference can go at once.
        unsafe {
            let plan = SPI_plan_get_cached_plan(self.plan);
            assert!(!plan.is_null(), "the statement is a single query");
            pg_sys::ReleaseCachedPlan(plan, pg_sys::CurrentResourceOwner);
        }
    }

    /// Whether it calls a function that is not built in.
    pub fn calls_user_functions(&self) -> bool {
        // SAFETY: a plan is a list of sources. Each lists the functions and domains that it uses,
        // except those that are built in.
        unsafe {
            let sources = pg_sys::SPI_plan_get_plan_sources(self.plan);
            let sources = crate::pg::nodes::items::<pg_sys::CachedPlanSource>(sources);
            sources.iter().any(|&source| !(*source).invalItems.is_null())
        }
    }

    /// The columns of the result, if this is a single query that changes no table itself.
    pub fn query_columns(&self) -> Option<Vec<ColumnType>> {
        Some(self.named_columns()?.into_iter().map(|column| column.of).collect())
    }

    /// As [`Self::query_columns`], with their names.
    pub fn named_columns(&self) -> Option<Vec<Column>> {
        // SAFETY: a plan is a list of sources, each with its analyzed queries. A SELECT has columns.
        unsafe {
            let sources = pg_sys::SPI_plan_get_plan_sources(self.plan);
            let source = &*only::<pg_sys::CachedPlanSource>(sources)?;
            let query = &*only::<pg_sys::Query>(source.query_list)?;
            let columns = source.resultDesc;
            let is_query = query.commandType == pg_sys::CmdType::CMD_SELECT
                && !query.hasModifyingCTE
                && !columns.is_null();
            is_query.then(|| Column::all_of(columns))
        }
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        // SAFETY: the plan is ours, and nothing is running it.
        unsafe { pg_sys::SPI_freeplan(self.plan) };
    }
}

/// The executor's `DestReceiver`, extended by a closure.
#[repr(C)]
pub(in crate::pg) struct Receiver<F> {
    methods: pg_sys::DestReceiver,
    visit: F,
}

impl<F: FnMut(Row)> Receiver<F> {
    pub(in crate::pg) fn new(visit: F) -> Self {
        extern "C-unwind" fn start(_: *mut pg_sys::DestReceiver, _: i32, _: pg_sys::TupleDesc) {}
        extern "C-unwind" fn end(_: *mut pg_sys::DestReceiver) {}
        let methods = pg_sys::DestReceiver {
            receiveSlot: Some(Self::receive),
            rStartup: Some(start),
            rShutdown: Some(end),
            rDestroy: Some(end),
            // The server treats some kinds of destination specially, but not this one.
            mydest: pg_sys::CommandDest::DestTuplestore,
        };
        Self { methods, visit }
    }

    unsafe extern "C-unwind" fn receive(
        slot: *mut pg_sys::TupleTableSlot,
        this: *mut pg_sys::DestReceiver,
    ) -> bool {
        // SAFETY: the executor passes back our own struct, and a slot that holds a row.
        boundary::enter(|| unsafe { ((*this.cast::<Self>()).visit)(Row::new(slot)) });
        true
    }
}
