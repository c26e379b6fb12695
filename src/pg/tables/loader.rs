//! Checks rows against a table's rules, and writes them frozen into a table that is new.
//!
//! A frozen row is visible to every snapshot, and VACUUM has no work to do on it. That is sound only
//! because nobody else can see the table until this transaction commits, and a rollback drops it.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, EState, ResultRelInfo, TupleTableSlot};

use crate::pg::boundary::server_functions;
use crate::pg::memory::Context;
use crate::pg::relation::Relation;
use crate::pg::row::Row;

type Slot = *mut TupleTableSlot;

server_functions! {
    fn ExecComputeStoredGenerated(table: *mut ResultRelInfo, state: *mut EState, row: Slot, command: pg_sys::CmdType::Type);
    fn ExecConstraints(table: *mut ResultRelInfo, row: Slot, state: *mut EState);
    fn ExecPartitionCheck(table: *mut ResultRelInfo, row: Slot, state: *mut EState, raise: bool) -> bool;
    fn heap_multi_insert(
        table: pg_sys::Relation,
        rows: *mut Slot,
        count: i32,
        command: pg_sys::CommandId,
        options: i32,
        bulk: pg_sys::BulkInsertState,
    );
}

/// The executor's view of a table that rows are meant for.
pub struct Rules {
    table: Relation,
    info: *mut ResultRelInfo,
    state: *mut EState,
}

impl Rules {
    pub fn of(table: Relation) -> Self {
        let info = Context::current().keep(ResultRelInfo::default());
        // SAFETY: the table stays open for as long as `info` is used.
        unsafe {
            info.type_ = pg_sys::NodeTag::T_ResultRelInfo;
            pg_sys::InitResultRelInfo(info, table.as_raw(), 0, null_mut(), 0);
            Self { table, info, state: pg_sys::CreateExecutorState() }
        }
    }

    /// Computes the row's generated columns in place, and checks NOT NULL and CHECK constraints.
    #[inline]
    pub fn complete_and_check(&mut self, row: Row) {
        // SAFETY: the row has the table's layout. Computed values are copied into its slot.
        unsafe {
            let layout = (*self.table.as_raw()).rd_att;
            let Some(constraints) = (*layout).constr.as_ref() else { return };
            row.require_layout(layout);
            if constraints.has_generated_stored {
                let insert = pg_sys::CmdType::CMD_INSERT;
                ExecComputeStoredGenerated(self.info, self.state, row.as_raw(), insert);
            }
            ExecConstraints(self.info, row.as_raw(), self.state);
        }
        self.free_row_memory();
    }

    /// If the table is a partition, checks that the row belongs in it.
    #[inline]
    pub fn check_bound(&mut self, row: Row) {
        // SAFETY: the row has the table's layout.
        unsafe {
            if (*(*self.table.as_raw()).rd_rel).relispartition {
                row.require_layout((*self.table.as_raw()).rd_att);
                ExecPartitionCheck(self.info, row.as_raw(), self.state, true);
                self.free_row_memory();
            }
        }
    }

    fn free_row_memory(&mut self) {
        // SAFETY: this is ResetPerTupleExprContext.
        unsafe {
            if let Some(context) = (*self.state).es_per_tuple_exprcontext.as_ref()
                && !(*context.ecxt_per_tuple_memory).isReset
            {
                pg_sys::MemoryContextReset(context.ecxt_per_tuple_memory);
            }
        }
    }
}

impl Drop for Rules {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the state is live, and not used again.
            unsafe { pg_sys::FreeExecutorState(self.state) }
        }
    }
}

/// Fills a new heap, several pages at a time. It lives in the memory context that it was made in.
pub struct Loader {
    table: Relation,
    layout: pg_sys::TupleDesc,
    home: Context,
    bulk: pg_sys::BulkInsertState,
    slots: Vec<Slot>,
    waiting: usize,
    waiting_bytes: usize,
    count: u64,
}

impl Loader {
    /// COPY's limit. A load may have a thousand loaders at once.
    const BATCH_BYTES: usize = 64 * 1024;
    const BATCH_ROWS: usize = 400;

    /// `table` must have been created in this subtransaction, and have no indexes.
    pub fn new(table: Relation) -> Self {
        // SAFETY: the table is open.
        let bulk = unsafe {
            assert_eq!((*table.as_raw()).rd_createSubid, pg_sys::GetCurrentSubTransactionId());
            pg_sys::GetBulkInsertState()
        };
        assert!(table.is_heap() && table.indexes().is_empty());
        let (layout, home, slots) = (table.layout(), Context::current(), Vec::new());
        Self { table, layout, home, bulk, slots, waiting: 0, waiting_bytes: 0, count: 0 }
    }

    /// Adds a row of the table's layout. This may allocate in the current memory context.
    #[inline]
    pub fn push(&mut self, row: Row) {
        // SAFETY: the row has the table's layout, and is copied into a slot for heap tuples.
        unsafe {
            row.require_layout(self.layout);
            if self.waiting == self.slots.len() {
                let kind = &raw const pg_sys::TTSOpsHeapTuple;
                self.slots
                    .push(self.home.run(|| pg_sys::MakeSingleTupleTableSlot(self.layout, kind)));
            }
            let (slot, row) = (self.slots[self.waiting], row.as_raw());
            let copy = (*(*slot).tts_ops).copyslot.expect("every slot can be copied to");
            crate::pg::boundary::protect(|| copy(slot, row));
            self.waiting_bytes +=
                (*(*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple).t_len as usize;
        }
        self.waiting += 1;
        if self.waiting == Self::BATCH_ROWS || self.waiting_bytes >= Self::BATCH_BYTES {
            self.flush();
        }
    }

    /// Writes the last rows, and returns how many there were in all.
    pub fn finish(mut self) -> u64 {
        crate::pg::scratch::Scratch::with(|scratch| scratch.run(|| self.flush()));
        // SAFETY: neither the slots nor the bulk state are used again.
        unsafe {
            self.slots.iter().for_each(|&slot| pg_sys::ExecDropSingleTupleTableSlot(slot));
            pg_sys::FreeBulkInsertState(self.bulk);
        }
        self.count
    }

    fn flush(&mut self) {
        let options = (pg_sys::TABLE_INSERT_FROZEN | pg_sys::TABLE_INSERT_SKIP_FSM) as i32;
        let (table, rows, count) = (self.table.as_raw(), self.slots.as_mut_ptr(), self.waiting);
        // SAFETY: the first `count` slots hold rows of the table's layout.
        unsafe {
            let command = pg_sys::GetCurrentCommandId(true);
            heap_multi_insert(table, rows, count as i32, command, options, self.bulk);
            for &slot in &self.slots[..count] {
                (*(*slot).tts_ops).clear.expect("every slot can be cleared")(slot);
            }
        }
        self.count += count as u64;
        (self.waiting, self.waiting_bytes) = (0, 0);
    }
}
