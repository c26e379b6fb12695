//! One execution of the node: collect the child's rows, count, then report a cell per call.

use std::ops::Range;

use pgrx::pg_sys::{self, Aggref, Datum, Node, TargetEntry, TupleTableSlot};
use tally_core::Vec;
use tally_core::tagging::{
    Chain, Collector, Counts, Cube, Job, Mask, Resources, Rows, Shape, Solver, States,
};

use super::columns::Columns;
use super::in_context;
use super::meter::{Meter, Metered, Usage};
use super::states::Aggregates;
use super::store::Blocks;
use super::team::Team;
use crate::pg::boundary::{check_cancel, enter, protect};
use crate::pg::executor;
use crate::pg::memory::Context;
use crate::pg::nodes::{downcast, items};
use crate::pg::plan_reader::PlanReader;
use crate::tagging::budget;
use crate::tagging::definition::require_execute;
use crate::tagging::description::{self, Description};

enum Output {
    DistinctCount(usize),
    Aggregate(usize),
    Grouping(Vec<usize, Context>),
}

/// A counted cube, and how far its cells have been returned.
struct Report {
    solver: Solver<Metered>,
    cube: Cube<Metered>,
    counts: Counts<Metered>,
    cubes_so_far: u64,
    next_set: usize,
    set: Mask,
    cells: Range<usize>,
}

/// What the kernel works with.
struct Kit {
    host: Metered,
    shape: Shape,
    store: Blocks,
    columns: Columns,
    aggregates: Aggregates,
}

impl Kit {
    fn resources(&mut self) -> Resources<'_, Metered> {
        let Self { host, shape, store, columns, aggregates } = self;
        Resources { host: *host, shape, store, equality: columns, states: aggregates }
    }
}

pub struct Tally {
    pub team: Option<Team>,
    kit: Kit,
    child: PlanReader,
    /// Emptied after each group of rows from the child, and by whoever else uses it.
    scratch: Context,
    sets: Vec<Mask, Context>,
    outputs: Vec<Output, Context>,
    has_started: bool,
    report: Option<Report>,
}

impl Tally {
    /// # Safety
    /// `node` must be one of ours, with its child begun, this description and these input columns.
    pub unsafe fn new(
        description: &Description,
        columns: &[usize],
        node: &pg_sys::PlanState,
    ) -> Self {
        // SAFETY: the planner made the lists that are read here to match the description.
        unsafe {
            let (query, child) = (node.state, node.lefttree);
            let plan = &*node.plan.cast::<pg_sys::CustomScan>();
            // It holds a cell's values only after all other work for that call is done.
            let scratch = Context::from_raw((*node.ps_ExprContext).ecxt_per_tuple_memory);
            let expression =
                |list, index: usize| (*items::<TargetEntry>(list)[index]).expr.cast::<Node>();
            let computed = (*(*child).plan).targetlist;
            let inputs =
                in_context(columns.iter().map(|&column| (column, expression(computed, column))));
            let keys = Columns::new(description, &inputs, scratch);
            let shape = Shape {
                dimensions: description.dimensions.len(),
                carried: description.carried,
                loose_dimensions: keys.loose_dimensions(),
                measures: description.measures.len(),
                opaque_measures: keys.opaque_measures(),
                budget: budget(),
                expected_rows: description.expected_rows,
            };
            let host = Metered(Meter::new());
            let mut aggregates = Aggregates::new(host.0, scratch);

            let outputs = in_context((shape.dimensions..).zip(&description.outputs).map(
                |(index, output)| {
                    let call = downcast::<Aggref>(expression(plan.custom_scan_tlist, index));
                    if let Some(call) = call {
                        require_execute(
                            call.aggfnoid,
                            pg_sys::GetUserId(),
                            pg_sys::ObjectType::OBJECT_AGGREGATE,
                        );
                    }
                    match output {
                        description::Output::DistinctCount { measure } => {
                            Output::DistinctCount(*measure)
                        }
                        description::Output::Grouping { dimensions } => {
                            Output::Grouping(in_context(dimensions.iter().copied()))
                        }
                        description::Output::Aggregate { arguments, filter, formula } => {
                            let arguments =
                                in_context(arguments.iter().map(|&input| inputs[input]));
                            let (call, filter) = (
                                call.expect("it is an aggregate"),
                                filter.map(|input| inputs[input]),
                            );
                            Output::Aggregate(aggregates.add(
                                (call, formula.as_deref()),
                                &arguments,
                                filter,
                                query,
                            ))
                        }
                    }
                },
            ));
            Self {
                team: None,
                kit: Kit {
                    host,
                    shape,
                    store: Blocks::new(0, None, host),
                    columns: keys,
                    aggregates,
                },
                child: PlanReader::new(child, columns),
                scratch,
                sets: in_context(description.sets.iter().copied()),
                outputs,
                has_started: false,
                report: None,
            }
        }
    }

    /// Fills `slot` with the next cell, if there is one.
    ///
    /// # Safety
    /// `slot` must have a column for each dimension and output. The values last until the next
    /// call, provided that `row_memory` does.
    #[inline]
    pub unsafe fn next_cell(&mut self, slot: *mut TupleTableSlot, row_memory: Context) -> bool {
        loop {
            check_cancel();
            let Some(report) = &mut self.report else {
                if std::mem::replace(&mut self.has_started, true) {
                    return false;
                }
                self.report = self.start();
                self.share_usage();
                continue;
            };
            if let Some(cell) = report.cells.next() {
                // SAFETY: the caller vouches for the slot.
                row_memory
                    .run(|| unsafe { fill(slot, report, cell, &self.outputs, &mut self.kit) });
                return true;
            }
            match report.cube.sets().get(report.next_set) {
                Some((set, cells)) => {
                    (report.set, report.cells) = (*set, cells.clone());
                    report.next_set += 1;
                }
                None => self.next_cube(),
            }
        }
    }

    /// Collects all rows and counts the first cube. `None` for a member that reports no cells.
    #[cold]
    fn start(&mut self) -> Option<Report> {
        let (host, team) = (self.kit.host, self.team);
        self.kit.store = Blocks::new(self.kit.shape.store_budget(), team, host);
        let Some(team) = team else {
            let batches = self.collect();
            return self.count_alone(Solver::new(&self.sets, &[batches], host), 1);
        };

        team.start_collecting().then_some(())?;
        let batches = self.collect();
        let kit = &mut self.kit;
        kit.store.seal();
        let Some(batches) = team.hand_in_batches(batches) else {
            let job = Job::read(team.share_job(None), &mut kit.store, host);
            let counts =
                job.count(&mut kit.resources(), || team.claim_unit()).publish(&mut kit.store);
            kit.store.seal();
            team.note(host.0.usage.take());
            team.hand_in_counts(counts);
            return None;
        };
        let mut solver =
            Solver::new(&self.sets, &host.0.execution.run(|| in_context(batches)), host);
        let (cube, job) =
            solver.next(&mut kit.resources()).unwrap_or_else(|| unreachable!("a query has a cube"));
        let published = job.publish(&mut kit.store);
        kit.store.seal();
        team.share_job(Some(published));
        let mut counts = job.count(&mut kit.resources(), || team.claim_unit());
        team.collect_counts().for_each(|theirs| counts.add_published(theirs, &mut kit.store));
        Some(Report { solver, cube, counts, cubes_so_far: 1, next_set: 0, set: 0, cells: 0..0 })
    }

    fn count_alone(&mut self, mut solver: Solver<Metered>, cubes_so_far: u64) -> Option<Report> {
        let (cube, job) = solver.next(&mut self.kit.resources())?;
        let mut units = 0..;
        let counts = job.count(&mut self.kit.resources(), || units.next().expect("it is endless"));
        Some(Report { solver, cube, counts, cubes_so_far, next_set: 0, set: 0, cells: 0..0 })
    }

    #[cold]
    fn next_cube(&mut self) {
        if let Some(Report { solver, cubes_so_far, cube, counts, .. }) = self.report.take() {
            drop((cube, counts));
            self.report = self.count_alone(solver, cubes_so_far + 1);
            self.share_usage();
            if self.report.is_none() {
                self.release();
            }
        }
    }

    /// Reads all of the child's rows.
    fn collect(&mut self) -> Chain {
        let Kit { shape, host, .. } = self.kit;
        let (mut collector, mut rows) = (Collector::new(&shape, host), Rows::new(&shape, host));
        let mut has_more = true;
        while has_more {
            // SAFETY: an error in the child jumps over `read_rows`, which owns nothing. Errors and
            // panics in our own code unwind to `enter`, and jump from there.
            has_more = unsafe { protect(|| enter(|| self.read_rows(&mut rows))) };
            let slots = collector.add(&mut rows, &mut self.kit.resources());
            self.kit.aggregates.advance(slots);
            // SAFETY: the rows that used the scratch have been added.
            unsafe { executor::reset(self.scratch.as_raw()) };
            collector.keep_to_budget(&mut self.kit.resources());
        }
        collector.finish(&mut self.kit.resources())
    }

    /// Fills `rows`, and returns whether the child may have more.
    ///
    /// # Safety
    /// It must be called under `protect`.
    #[inline(never)]
    unsafe fn read_rows(&mut self, rows: &mut Rows<Metered>) -> bool {
        let Kit { columns, aggregates, .. } = &mut self.kit;
        // SAFETY: each row is copied from before the next is asked for.
        unsafe {
            while let Some(row) = self.child.next() {
                let has_room = self.scratch.run(|| {
                    columns.copy_keys(row, rows);
                    rows.end_row() & aggregates.copy_arguments(row)
                });
                if !has_room {
                    return true;
                }
            }
        }
        false
    }

    /// Frees what an execution holds.
    fn release(&mut self) {
        self.report = None;
        self.kit.aggregates.clear();
        self.kit.store.close();
        self.kit.store = Blocks::new(0, None, self.kit.host);
        // SAFETY: everything that pointed into the context has just been dropped.
        unsafe { executor::reset(self.kit.host.0.execution.as_raw()) };
    }

    pub fn restart(&mut self) {
        self.release();
        self.has_started = false;
    }

    /// Moves this process's figures to the team's before it returns rows, as the leader may stop
    /// reading at any of them.
    fn share_usage(&self) {
        let meter = self.kit.host.0;
        meter.note_peak();
        if let Some(report) = &self.report {
            meter.note(Usage { cubes: report.cubes_so_far, ..Usage::default() });
        }
        if let Some(team) = self.team {
            team.note(meter.usage.take());
        }
    }

    pub fn leave_team(&mut self) {
        if let Some(team) = self.team.take() {
            self.release();
            self.kit.host.0.note(team.usage());
        }
    }

    pub fn usage(&self) -> Usage {
        self.kit.host.0.usage.get()
    }
}

#[inline(always)]
unsafe fn fill(
    slot: *mut TupleTableSlot,
    report: &Report,
    cell: usize,
    outputs: &[Output],
    kit: &mut Kit,
) {
    let mut column = 0;
    let mut put = |value: Option<Datum>| {
        // SAFETY: the caller passes a slot with a column for each dimension and output.
        unsafe {
            *(*slot).tts_values.add(column) = value.unwrap_or(Datum::null());
            *(*slot).tts_isnull.add(column) = value.is_none();
        }
        column += 1;
    };
    let is_shown = |dimension: usize| (report.set | kit.shape.carried) >> dimension & 1 != 0;
    for (index, dimension) in kit.columns.dimensions.iter_mut().enumerate() {
        put(is_shown(index).then(|| dimension.value(report.cube.value(cell, index))).flatten());
    }
    for output in outputs {
        put(match output {
            Output::DistinctCount(measure) => {
                Some(i64::from(report.counts.get(*measure, cell)).into())
            }
            Output::Aggregate(aggregate) => kit.aggregates.finish(cell, *aggregate),
            Output::Grouping(dimensions) => {
                let bits =
                    dimensions.iter().fold(0, |bits, &each| bits << 1 | i32::from(!is_shown(each)));
                Some(bits.into())
            }
        });
    }
}
