//! Reads all the rows of a plan node, and those of a plain table scan faster than the executor does.
//!
//! The scan itself finds each page, pins it and decides which rows are visible, in whatever order
//! and with whichever workers. Once it has given a row, the rest of that page is taken from it,
//! [read together](Page), and put through its filter and projection here.

use std::ops::Range;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, NodeTag, PlanState, ScanState, TargetEntry};
use tally_core::Vec;

use crate::pg::boundary::check_cancel;
use crate::pg::executor::{self, Fields};
use crate::pg::memory::Context;
use crate::pg::nodes::items;
use crate::pg::page::{self, Page};
use crate::pg::scratch::Scratch;
use crate::pg::time_memo::{OverTime, TimeMemo};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{fixed_operands, version};

pub struct PlanReader {
    node: *mut PlanState,
    /// The node's columns that are used.
    wanted: Vec<usize, Context>,
    /// How many of its columns reach up to the last of those.
    columns: usize,
    is_scanning: bool,
    /// Where the scans' filters are made anew, unless they turned out to have no [`fixed_operands`].
    filter_memory: Option<Context>,
    /// The node that gave the last row: `node`, or one that it appends.
    source: *mut PlanState,
    output: Output,
    /// Whether the last row came from the executor, which is then partway through a page.
    is_in_page: bool,
    page: Page,
    unread: Range<usize>,
    /// For [`Output::Picked`]: the table's column for each of `wanted`, and room for a row.
    picks: Vec<usize, Context>,
    /// The places in `wanted` of those that are computed from a time, each with its place in `memos`.
    times: Vec<(usize, usize), Context>,
    /// By place in `wanted`. Partitions share them.
    memos: Vec<(usize, TimeMemo), Context>,
    values: Vec<Datum, Context>,
    nulls: Vec<bool, Context>,
}

/// How the source's rows come from the table's.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    /// In some way that only the executor knows.
    Other,
    Stored,
    /// Columns, and what a [`TimeMemo`] makes of one.
    Picked,
    Computed,
}

impl PlanReader {
    /// It lives in the current memory context.
    pub fn new(node: *mut PlanState, wanted: &[usize]) -> Self {
        let (context, columns) =
            (Context::current(), wanted.iter().max().map_or(0, |last| last + 1));
        let mut reader = Self {
            node,
            wanted: Vec::new_in(context),
            columns,
            is_scanning: false,
            filter_memory: Some(context.child()),
            source: null_mut(),
            output: Output::Other,
            is_in_page: false,
            page: Page::new(context),
            unread: 0..0,
            picks: Vec::new_in(context),
            times: Vec::new_in(context),
            memos: Vec::new_in(context),
            values: Vec::new_in(context),
            nulls: Vec::new_in(context),
        };
        reader.wanted.extend(wanted);
        reader.values.resize(columns, Datum::null());
        reader.nulls.resize(columns, true);
        reader
    }

    /// The wanted columns of the next row. They last until the next call.
    ///
    /// # Safety
    /// The node must be running and have those columns, and nothing else may use it until this has
    /// given `None`. This raises errors with `longjmp`, so it must be called under `protect`.
    #[inline(always)]
    pub unsafe fn next(&mut self) -> Option<Fields> {
        // SAFETY: the caller vouches for the node. Its scan keeps the page pinned until called again.
        unsafe {
            loop {
                if let Some(row) = self.unread.next() {
                    let (row, scan) = (self.page.row(row), &mut *self.source.cast::<ScanState>());
                    let row = if scan.ps.qual.is_null() && self.output != Output::Computed {
                        row
                    } else {
                        let Some(row) = self.evaluate(scan, row) else { continue };
                        row
                    };
                    return Some(if self.output == Output::Picked { self.pick(row) } else { row });
                }
                if !std::mem::take(&mut self.is_in_page) {
                    if !self.is_scanning {
                        self.start_scan();
                    }
                    let row = executor::next_row_unprotected(self.node, self.columns as i32);
                    (self.is_scanning, self.is_in_page) = (row.is_some(), row.is_some());
                    return row;
                }
                self.take_rest_of_page();
            }
        }
    }

    /// Nothing is kept from the last scan, which may have run under other settings.
    ///
    /// # Safety
    /// The node must not be partway through a scan.
    #[cold]
    unsafe fn start_scan(&mut self) {
        self.memos.iter_mut().for_each(|(_, memo)| memo.forget());
        // SAFETY: each filter that was in the memory is replaced before it is used again.
        self.filter_memory = self.filter_memory.filter(|memory| unsafe {
            executor::reset(memory.as_raw());
            memory.run(|| fixed_operands::compute(self.node))
        });
    }

    /// # Safety
    /// `row` must be one of the page's.
    #[inline(always)]
    unsafe fn pick(&mut self, row: Fields) -> Fields {
        let (values, nulls) = (self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
        for (&to, &from) in self.wanted.iter().zip(&self.picks) {
            // SAFETY: the page has read each of the picks, and there is room for all that is wanted.
            unsafe {
                (*values.add(to), *nulls.add(to)) = (*row.values.add(from), *row.nulls.add(from))
            };
        }
        for &(at, memo) in &self.times {
            // SAFETY: as above, and the memo was made for that column's type.
            unsafe {
                let (to, value) = (self.wanted[at], self.memos[memo].1.at(row.get(self.picks[at])));
                (*values.add(to), *nulls.add(to)) =
                    (value.unwrap_or(Datum::null()), value.is_none());
            }
        }
        Fields { values, nulls }
    }

    /// Runs the scan's filter, and its projection if that computes anything.
    ///
    /// # Safety
    /// As [`Self::next`]. `scan` must be the source, and `row` one of the page's.
    #[inline(always)]
    unsafe fn evaluate(&self, scan: &mut ScanState, row: Fields) -> Option<Fields> {
        check_cancel();
        // SAFETY: the expressions read only columns that the page has, and so leave the slot's own row
        // alone. It gets its arrays back, unless an error ends the query.
        unsafe {
            let (slot, context) = (scan.ss_ScanTupleSlot, scan.ps.ps_ExprContext);
            let own = ((*slot).tts_values, (*slot).tts_isnull, (*slot).tts_nvalid);
            ((*slot).tts_values, (*slot).tts_isnull) =
                (row.values.cast_mut(), row.nulls.cast_mut());
            (*slot).tts_nvalid = self.page.columns() as i16;
            executor::reset((*context).ecxt_per_tuple_memory);
            let passes = scan.ps.qual.is_null()
                || executor::evaluate_unprotected(scan.ps.qual, context).value() != 0;
            let row = passes.then(|| match self.output {
                Output::Computed => {
                    let projection = &raw mut (*scan.ps.ps_ProjInfo).pi_state;
                    executor::evaluate_unprotected(projection, context);
                    let result = (*projection).resultslot;
                    Fields { values: (*result).tts_values, nulls: (*result).tts_isnull }
                }
                _ => row,
            });
            ((*slot).tts_values, (*slot).tts_isnull, (*slot).tts_nvalid) = own;
            if !passes {
                self.count_for_explain(-1.0, 1.0);
            }
            row
        }
    }

    /// # Safety
    /// The node must have just given a row.
    #[inline]
    unsafe fn take_rest_of_page(&mut self) {
        // SAFETY: the tags give the nodes' types. A scan that has given a row has its page pinned, and
        // in page mode lists the visible rows there. It goes on after the one at `rs_cindex`.
        unsafe {
            let mut source = self.node;
            if (*source).type_ == NodeTag::T_AppendState {
                let append = &*source.cast::<pg_sys::AppendState>();
                if append.as_nasyncplans > 0 {
                    return;
                }
                source = *append.appendplans.add(append.as_whichplan as usize);
            }
            if source != self.source {
                (self.source, self.output) = (source, Scratch::once(|| self.study(source)));
            }
            if self.output == Output::Other {
                return;
            }
            let state = &*source.cast::<ScanState>();
            let scan = &mut *state.ss_currentScanDesc.cast::<pg_sys::HeapScanDescData>();
            let lines = &scan.rs_vistuples[..scan.rs_ntuples as usize];
            let count = self.page.read(
                pg_sys::BufferGetPage(scan.rs_cbuf).cast(),
                &lines[scan.rs_cindex as usize + 1..],
            );
            scan.rs_cindex = (scan.rs_cindex as usize + count) as _;
            version::count_scanned_rows(state.ss_currentRelation, count as i64);
            self.unread = 0..count;
            self.count_for_explain(count as f64, 0.0);
        }
    }

    /// Adds to the rows that the nodes have given, and to those that the scan's filter has removed.
    #[inline(always)]
    fn count_for_explain(&self, given: f64, removed: f64) {
        // SAFETY: the source is set only while the node runs. Either both count or neither does.
        unsafe {
            if let Some(counts) = (*self.source).instrument.as_mut() {
                counts.tuplecount += given;
                counts.nfiltered1 += removed;
                if self.node != self.source {
                    (*(*self.node).instrument).tuplecount += given;
                }
            }
        }
    }

    /// Finds out what the source does, and has the page read the columns that this takes.
    ///
    /// # Safety
    /// `source` must have just given a row.
    #[cold]
    unsafe fn study(&mut self, source: *mut PlanState) -> Output {
        // SAFETY: the tag gives the node's type, and a scan that has given a row has a descriptor.
        unsafe {
            if (*source).type_ != NodeTag::T_SeqScanState {
                return Output::Other;
            }
            let (state, plan) = (&*source.cast::<ScanState>(), &*(*source).plan);
            let table = &*state.ss_currentRelation;
            let is_plain = table.rd_tableam == pg_sys::GetHeapamTableAmRoutine()
                && (*state.ps.state).es_epq_active.is_null()
                && (*state.ss_currentScanDesc).rs_flags & pg_sys::ScanOptions::SO_ALLOW_PAGEMODE
                    != 0;

            let entries = items::<TargetEntry>(plan.targetlist);
            let pick = |&entry: &*mut TargetEntry| {
                let expression = Expr::new((*entry).expr);
                if let Some(column) = expression.get::<pg_sys::Var>() {
                    return Some((column.varattno, None));
                }
                let time = OverTime::of(expression)?;
                Some((time.column.get::<pg_sys::Var>()?.varattno, Some(time)))
            };
            let is_worth_picking = || {
                let picks = entries.iter().map(pick).collect::<Option<std::vec::Vec<_>>>();
                picks.is_some_and(|picks| {
                    let mut times = picks.iter().filter_map(|pick| pick.1).peekable();
                    times.peek().is_none() || times.any(|time| time.is_costly)
                })
            };
            let mut numbers = column_numbers(plan.qual);
            self.picks.clear();
            self.times.clear();
            let is_stored = state.ps.ps_ProjInfo.is_null();
            let output = if is_stored || is_worth_picking() {
                for at in 0..self.wanted.len() {
                    let Some((number, time)) = pick(&entries[self.wanted[at]]) else {
                        return Output::Other;
                    };
                    numbers.push(number);
                    self.picks.push((number - 1) as usize);
                    if let Some(time) = time {
                        let memo = self.memo_for(at, time);
                        self.times.push((at, memo));
                    }
                }
                if is_stored { Output::Stored } else { Output::Picked }
            } else {
                numbers.extend(column_numbers(plan.targetlist));
                Output::Computed
            };
            // System columns and the whole row have numbers under 1.
            if !is_plain
                || !numbers.iter().all(|number| (1..=page::MAX_COLUMNS as i16).contains(number))
            {
                return Output::Other;
            }
            let wanted = numbers.iter().fold(0, |all, number| all | 1 << (number - 1));
            if self.page.choose(table.rd_att, wanted) { output } else { Output::Other }
        }
    }

    fn memo_for(&mut self, at: usize, time: OverTime) -> usize {
        let known = self.memos.iter().position(|(place, memo)| *place == at && memo.is_of(time));
        known.unwrap_or_else(|| {
            let memo = self.memos.allocator().run(|| TimeMemo::new(time));
            self.memos.push((at, memo));
            self.memos.len() - 1
        })
    }
}

/// # Safety
/// `expressions` must be null or a whole tree.
unsafe fn column_numbers(expressions: *mut pg_sys::List) -> std::vec::Vec<i16> {
    let mut numbers = std::vec::Vec::new();
    // SAFETY: the caller vouches for the tree.
    unsafe { Expr::new(expressions) }.any(|node, _| {
        if let Shape::Column(column) = node.shape() {
            numbers.push(column.varattno);
        }
        false
    });
    numbers
}
