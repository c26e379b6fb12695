//! One execution of the node.

use std::collections::BTreeMap;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid, TupleTableSlot};
use tally_core::cube::Extent;
use tally_core::cube::idsets::Counter;

use super::cells::{Cells, Slot};
use super::filter::{Filter, Selection, columns_in};
use super::live::{self, Live};
use super::merge::SetReader;
use super::{Bounds, Output, Request};
use crate::cube::build::{Builder, Chunk};
use crate::cube::changes::{Stale, Survey};
use crate::cube::definition::Definition;
use crate::cube::refresh;
use crate::cube::storage::{Manifest, Part, Segment, Store};
use crate::pg::evaluate::{self, Evaluator};
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;
use crate::pg::time_chain::TimeColumn;
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, executor, settings, snapshot, transaction};
use crate::sketch;

/// What EXPLAIN ANALYZE shows, summed over all executions.
#[derive(Default)]
pub struct Usage {
    pub stored_segments: usize,
    pub live_segments: usize,
    pub live_rows: u64,
    pub cells: u64,
}

/// It lives in `context`, and does not move.
pub struct Scan {
    pub request: Request,
    pub definition: Definition,
    pub usage: Usage,
    /// The node's scan slot.
    row: *mut TupleTableSlot,
    evaluator: Evaluator,
    snapshot: pg_sys::Snapshot,
    time_expressions: Vec<Expr>,
    times: Vec<TimeColumn>,
    conditions: Vec<Expr>,
    filters: Vec<Filter>,
    /// The columns that the plan above reads.
    needed: Vec<usize>,
    slots: Vec<Slot>,
    store: Store,
    context: Context,
    supply: Option<Supply>,
    position: Position,
    /// Holds the current part.
    part_memory: Context,
}

/// The cells of one set of parameters.
struct Supply {
    cuboid: usize,
    stored: Vec<Segment>,
    live: Vec<Extent>,
}

#[derive(Default)]
struct Position {
    /// Counts the stored segments, and then the live parts.
    next_source: usize,
    waiting: Vec<(Part, Option<(i64, i64)>)>,
    current: Option<(Cells<'static>, Selection, std::ops::Range<usize>)>,
}

impl Scan {
    /// # Safety
    /// `node` must be ours and being started, and outlive the result. So must the current context.
    pub unsafe fn new(node: *mut pg_sys::ScanState) -> Self {
        let context = Context::current();
        // SAFETY: the plan is one that `create_plan` made.
        let (evaluator, plan, row) = unsafe {
            (
                Evaluator::of_node(node.cast()),
                &*(*node).ps.plan.cast::<pg_sys::CustomScan>(),
                (*node).ss_ScanTupleSlot,
            )
        };
        // SAFETY: as above.
        let ([time_expressions, conditions], request, columns) = unsafe {
            let lists = Expr::all(plan.custom_exprs);
            (
                [0, 1].map(|at| Expr::all(lists[at].raw())),
                Expr::all(plan.custom_private)[0],
                Expr::all(plan.custom_scan_tlist),
            )
        };
        let request = Request::from_constant(request);
        let definition =
            Definition::load(request.cube.into()).unwrap_or_else(|report| report.raise());
        let slot = |(&output, column): (&Output, &Expr)| {
            // The table's plan would have checked the right to call these functions here.
            source_expression(&definition, output)
                .present()
                .into_iter()
                .flat_map(Expr::functions)
                .for_each(crate::pg::catalog::require_execute);
            // SAFETY: the list is of target entries.
            let of = unsafe { Expr::new((*column.raw::<pg_sys::TargetEntry>()).expr) }.type_oid();
            Slot { output, layout: Layout::of(of), reader: std::ptr::null_mut(), room: [0; 4] }
        };
        // SAFETY: the plan's lists are whole.
        let above = unsafe {
            Expr::new(crate::pg::nodes::list_of([plan.scan.plan.targetlist, plan.scan.plan.qual]))
        };
        Self {
            usage: Usage::default(),
            row,
            evaluator,
            // SAFETY: a node that is being started has its query's state.
            snapshot: unsafe { (*(*node).ps.state).es_snapshot },
            times: time_expressions.iter().map(|&it| TimeColumn::new(it, evaluator)).collect(),
            filters: conditions.iter().map(|&it| Filter::new(it, evaluator)).collect(),
            time_expressions,
            conditions,
            needed: columns_in(above),
            slots: request.outputs.iter().zip(&columns).map(slot).collect(),
            store: Store::new(definition.view, settings::hash_memory() / 2, context),
            context,
            supply: None,
            position: Position::default(),
            part_memory: context.child(),
            request,
            definition,
        }
    }

    /// The manifest in the query's snapshot, and the place of the cuboid to read, if they will do.
    pub fn stored(&self) -> Option<(Manifest, usize)> {
        // A cached plan may run in any transaction. Only the table can give predicate locks.
        if transaction::is_serializable() || refresh::is_ahead_of_snapshot() {
            return None;
        }
        // SAFETY: the snapshot is the running query's.
        let manifest =
            unsafe { snapshot::with_given(self.snapshot, || Manifest::load(&self.definition)) }?;
        let covering = manifest.covering(&self.definition, self.request.dimensions())?;
        let covers = |&at: &usize| {
            manifest.cuboids.get(at).is_some_and(|it| {
                self.request.dimensions() & !self.definition.stored(it.dimensions) == 0
            })
        };
        let cuboid = self.request.cuboid.filter(covers).unwrap_or(covering);
        self.precision().is_none_or(|bits| bits <= manifest.precision).then_some((manifest, cuboid))
    }

    /// The finest that the query's estimates ask for.
    fn precision(&self) -> Option<i32> {
        self.request
            .precisions
            .iter()
            .map(|bits| bits.unwrap_or(sketch::default_precision().bits() as i32))
            .max()
    }

    fn find_supply(&mut self) -> Supply {
        let (manifest, cuboid) = self.stored().unzip();
        let leaves: Vec<Oid> = self.request.leaves.iter().map(|&leaf| leaf.into()).collect();
        let (mut stored, mut stale) = (Vec::new(), Vec::new());
        let bounds = self.bounds();
        for survey in Survey::all(&self.definition, manifest.as_ref(), &leaves) {
            let wanted = bounds.select(survey);
            stored.extend(wanted.stored);
            stale.extend((!wanted.live.is_empty()).then_some((wanted.leaf, wanted.live)));
        }
        drop(bounds);
        let table_rows = manifest.as_ref().map_or(self.request.cells as u64, Manifest::rows);
        let mut id_spaces = manifest.map(|it| it.id_spaces).unwrap_or_default();
        let live = self.read_live(&stale, &mut id_spaces, table_rows);
        for slot in &mut self.slots {
            if let Output::Fact(number) = slot.output {
                let counter =
                    Counter::new(id_spaces.get(&number).map_or(0, |it| it.limit()), self.context);
                let reader = SetReader { store: &raw mut self.store, counter };
                // SAFETY: the pointer is null, or to an earlier execution's reader, whose handles are gone.
                match unsafe { slot.reader.as_mut() } {
                    Some(earlier) => *earlier = reader,
                    None => slot.reader = self.context.keep(reader),
                }
            }
        }
        self.usage.stored_segments += stored.len();
        self.usage.live_segments += live.segments;
        self.usage.live_rows += live.rows;
        Supply { cuboid: cuboid.unwrap_or(0), stored, live: live.parts }
    }

    fn bounds(&self) -> Bounds<'_> {
        let time_of = |&column: &usize| match self.request.outputs[column] {
            Output::Time(at) => Some(Some(at)),
            Output::Dimension(number) if Some(number) == self.definition.segment_dimension => {
                Some(None)
            }
            _ => None,
        };
        let mut bounds = Bounds { times: &self.times, conditions: Vec::new() };
        // Others could fail on a value that no row has, or that an earlier condition rules out.
        for &condition in self.conditions.iter().filter(|condition| condition.is_leakproof()) {
            let columns = columns_in(condition);
            let Some(times) = columns.iter().map(time_of).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let (used, program) =
                (times.iter().flatten().copied().collect(), self.evaluator.compile(condition));
            let holds = move |value: Option<Datum>| {
                for (&column, time) in columns.iter().zip(&times) {
                    // SAFETY: the value is of the segment column. The slot has a place for each column.
                    unsafe {
                        executor::set(
                            self.row,
                            column,
                            time.map_or(value, |at| self.times[at].at(value)),
                        )
                    };
                }
                program.run().is_some_and(|it| it.value() != 0)
            };
            bounds.conditions.push((used, Box::new(holds)));
        }
        bounds
    }

    fn read_live(
        &mut self,
        stale: &[(Oid, Stale)],
        id_spaces: &mut BTreeMap<usize, tally_core::cube::IdSpace>,
        table_rows: u64,
    ) -> Live {
        if stale.is_empty() {
            return Live::default();
        }
        let conditions: Vec<_> =
            self.conditions.iter().filter_map(|&it| self.over_source(it)).collect();
        let precision = self
            .precision()
            .map_or_else(sketch::default_precision, |it| sketch::precision_from(Some(it)));
        let (definition, store, budget) =
            (&self.definition, &mut self.store, Chunk::budget_of(settings::hash_memory()));
        live::read(
            Builder { definition, store, id_spaces, precision, table_rows, budget },
            &self.request,
            &self.times,
            &conditions,
            stale,
        )
    }

    /// A condition on cells as one on rows, with the values that its parameters have now.
    fn over_source(&self, condition: Expr) -> Option<Expr> {
        let mut is_possible = true;
        let expanded = condition.rewrite(|node, _| {
            let Shape::Column(column) = node.shape() else { return None };
            Some(match self.request.outputs[column.varattno as usize - 1] {
                Output::Dimension(number) => self.definition.dimensions[number].copy(),
                Output::Time(at) => self.time_expressions[at].rewrite(|node, _| {
                    self.definition
                        .segment_column
                        .filter(|_| node.tag() == NodeTag::T_CoerceToDomainValue)
                }),
                _ => {
                    is_possible = false;
                    node
                }
            })
        });
        if !is_possible || expanded.contains(NodeTag::T_SubPlan) {
            return None;
        }
        let known = expanded.rewrite(|node, _| {
            let value =
                (node.tag() == NodeTag::T_Param).then(|| self.evaluator.compile(node).run())?;
            // SAFETY: the value is the parameter's, which lasts as long as this execution.
            Some(unsafe { build::constant(value, node.type_oid(), node.collation()) })
        });
        // SAFETY: no parameter is left.
        Some(unsafe { evaluate::as_of_now(known, std::ptr::null_mut()) })
    }

    /// Puts the next cell that passes the filters in the scan slot, if there is one.
    #[inline]
    pub fn next_cell(&mut self) -> bool {
        loop {
            if let Some((cells, selected, unread)) = &mut self.position.current
                && let Some(index) = unread.next()
            {
                let cell = selected.as_ref().map_or(index, |selected| selected[index] as usize);
                // SAFETY: the slot is the node's.
                self.needed
                    .iter()
                    .for_each(|&column| unsafe { cells.fill(self.row, column, cell) });
                return true;
            }
            if !self.next_part() {
                return false;
            }
        }
    }

    #[inline(never)]
    fn next_part(&mut self) -> bool {
        crate::pg::boundary::check_cancel();
        if self.supply.is_none() {
            let snapshot = self.snapshot;
            let find = || Scratch::once(|| self.find_supply());
            // SAFETY: the snapshot is the running query's.
            self.supply = Some(unsafe { snapshot::with_given(snapshot, find) });
        }
        let (supply, position) =
            (self.supply.as_ref().expect("it was just found"), &mut self.position);
        position.current = None;
        // SAFETY: the last part is gone, and the plan above is done with its values.
        unsafe { executor::reset(self.part_memory.as_raw()) };
        while position.waiting.is_empty() {
            let (parts, times) = match supply.stored.get(position.next_source) {
                Some(segment) => (segment.parts(supply.cuboid, &mut self.store), segment.times),
                None => match supply.live.get(position.next_source - supply.stored.len()) {
                    Some(&list) => (Part::read_all(list, &mut self.store), None),
                    None => return false,
                },
            };
            position.waiting.extend(parts.into_iter().rev().map(|part| (part, times)));
            position.next_source += 1;
        }
        let part = position.waiting.pop().expect("there is one");
        self.usage.cells += u64::from(part.0.cells);
        // SAFETY: the scan does not move, and drops the cells before any of what they point to.
        unsafe {
            let times = &*std::ptr::from_ref(self.times.as_slice());
            let mut cells = Cells::new(
                part,
                times,
                self.slots.as_mut_slice(),
                &raw mut self.store,
                self.part_memory,
            );
            let selected = self
                .filters
                .iter()
                .fold(None, |selected, it| it.apply(&mut cells, self.row, selected));
            let count =
                selected.as_ref().map_or(cells.part.cells as usize, |selected| selected.len());
            position.current = Some((cells, selected, 0..count));
        }
        true
    }

    /// Starts again. With the same parameters, the sets that were handed out stay valid.
    pub fn rewind(&mut self, has_new_parameters: bool) {
        self.position = Position::default();
        if has_new_parameters {
            self.supply = None;
            self.store.close();
        }
    }

    pub fn time_expressions(&self) -> &[Expr] {
        &self.time_expressions
    }

    pub fn conditions(&self) -> &[Expr] {
        &self.conditions
    }
}

impl Drop for Scan {
    /// After an error the part's context is gone first, so nothing in it may be freed.
    fn drop(&mut self) {
        if let Some((cells, selected, _)) = self.position.current.take() {
            std::mem::forget(selected);
            cells.abandon();
        }
    }
}

/// What the table's plan would have computed from each row for an output.
fn source_expression(definition: &Definition, output: Output) -> Expr {
    match output {
        Output::Dimension(number) => definition.dimensions[number],
        Output::Fact(number) => definition.facts[number].argument,
        _ => Expr::NONE,
    }
}
