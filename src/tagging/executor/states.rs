//! The states of all ordinary aggregates, in the kernel's numbered slots.

use std::mem::discriminant;

use pgrx::pg_sys::{self, Aggref, Datum};
use tally_core::tagging::States;
use tally_core::{Append, Box, Vec};

use super::aggregate::{Aggregate, State};
use super::arguments::Arguments;
use super::function::Function;
use super::meter::{Meter, Metered, allocated};
use super::sum::NumericSum;
use crate::pg::executor::{self, Fields};
use crate::pg::memory::Context;
use crate::pg::nodes;
use crate::tagging::formula::Step;

/// One aggregate call. Those with one transition number, as `sum(x)` and `avg(x)`, share a state.
struct Call {
    transition_number: i32,
    aggregate: usize,
    /// Of a general aggregate.
    final_function: Option<Function>,
    is_average: bool,
}

/// What keeps one state of each slot.
enum Keeper {
    General(Aggregate),
    Sum(Box<NumericSum, Context>),
}

/// Calls a method that both kinds have.
macro_rules! either {
    ($keeper:expr, $($call:tt)*) => {
        match $keeper {
            Keeper::General(aggregate) => aggregate.$($call)*,
            Keeper::Sum(sum) => sum.$($call)*,
        }
    };
}

pub struct Aggregates {
    calls: Vec<Call, Context>,
    /// One for each state of a slot.
    aggregates: Vec<Keeper, Context>,
    arguments: Arguments,
    /// Stands in for an Agg node, which support functions ask for their memory context. Each
    /// aggregate has a copy that also names its call.
    node: Option<*mut pg_sys::AggState>,
    /// The states of one slot, then those of the next.
    states: Vec<State, Metered>,
    serialized: Vec<u8, Context>,
    scratch: Context,
    /// Since the states were last rebuilt: the merges, and their size then.
    merges: usize,
    rebuilt_bytes: usize,
}

impl Aggregates {
    /// `scratch` is emptied whenever states are serialized or merged.
    pub fn new(meter: &'static Meter, scratch: Context) -> Self {
        let (aggregates, serialized) =
            (Vec::new_in(Context::current()), Vec::new_in(Context::current()));
        Self {
            calls: Vec::new_in(Context::current()),
            aggregates,
            arguments: Arguments::new(),
            node: None,
            states: Vec::new_in(Metered(meter)),
            serialized,
            scratch,
            merges: 0,
            rebuilt_bytes: 0,
        }
    }

    /// Returns the call's number.
    ///
    /// # Safety
    /// The arguments, or the operands of the formula, and the filter must be the call's, each as the
    /// child's column and its expression. `query` must be the running query.
    pub unsafe fn add(
        &mut self,
        (call, formula): (&Aggref, Option<&[Step]>),
        arguments: &[(usize, *mut pg_sys::Node)],
        filter: Option<(usize, *mut pg_sys::Node)>,
        query: *mut pg_sys::EState,
    ) -> usize {
        // SAFETY: the query frees the expression contexts at its end, after running their callbacks.
        let new = unsafe {
            let meter = self.states.allocator().0;
            let node = *self.node.get_or_insert_with(|| {
                nodes::make::<pg_sys::AggState>(|node| {
                    node.ss.ps.state = query;
                    node.curaggcontext = pg_sys::CreateWorkExprContext(query);
                    node.tmpcontext = pg_sys::CreateExprContext(query);
                    meter.adopt((*node.curaggcontext).ecxt_per_tuple_memory);
                })
            });
            let home = Context::from_raw((*(*node).curaggcontext).ecxt_per_tuple_memory);
            let mut keep = |(column, expression)| self.arguments.add_column(column, expression);
            let mut columns = Vec::new_in(Context::current());
            columns.extend(arguments.iter().copied().map(&mut keep));
            let filter = filter.map(keep);
            let own_node = Context::current().keep(node.read());
            // Being shared tells a final function to leave the state as it is.
            own_node.curpertrans = Context::current().keep(pg_sys::AggStatePerTransData {
                aggref: std::ptr::from_ref(call).cast_mut(),
                aggshared: true,
                ..Default::default()
            });
            match formula {
                Some(steps) => {
                    let sum = NumericSum::new((call, steps), columns, filter, own_node, home);
                    Keeper::Sum(Box::new_in(sum, Context::current()))
                }
                None => Keeper::General(Aggregate::new(call, columns, filter, own_node, home)),
            }
        };
        let final_function = if let Keeper::General(it) = &new { it.final_function } else { None };
        let twin = self.calls.iter().find(|other| {
            other.transition_number == call.aggtransno
                && discriminant(&self.aggregates[other.aggregate]) == discriminant(&new)
        });
        let aggregate = twin.map_or(self.aggregates.len(), |twin| twin.aggregate);
        if twin.is_none() {
            self.aggregates.push(new);
        }
        let is_average = call.aggfnoid.to_u32() == pg_sys::F_AVG_NUMERIC;
        self.calls.push(Call {
            transition_number: call.aggtransno,
            aggregate,
            final_function,
            is_average,
        });
        self.calls.len() - 1
    }

    #[inline(always)]
    fn range(&self, slot: usize) -> std::ops::Range<usize> {
        slot * self.aggregates.len()..(slot + 1) * self.aggregates.len()
    }

    /// Keeps a row's arguments for [`Self::advance`], and returns whether there is room for more.
    ///
    /// # Safety
    /// `row` must be the child's current row, and the current context last until `advance`.
    #[inline(always)]
    pub unsafe fn copy_arguments(&mut self, row: Fields) -> bool {
        // SAFETY: the caller vouches for both.
        self.is_unused() || unsafe { self.arguments.copy(row) }
    }

    /// Adds each row that was copied to the states of its slot.
    pub fn advance(&mut self, slots: &[u32]) {
        self.scratch.run(|| {
            for (index, keeper) in self.aggregates.iter().enumerate() {
                for (row, &slot) in slots.iter().enumerate() {
                    let state = &mut self.states[slot as usize * self.aggregates.len() + index];
                    // SAFETY: the state is this aggregate's, and the row has its columns.
                    unsafe { either!(keeper, advance(state, self.arguments.row(row))) }
                }
            }
        });
        self.arguments.clear();
    }

    /// The result of one call, in the current context or in its state.
    pub fn finish(&self, slot: usize, call: usize) -> Option<Datum> {
        let Call { aggregate, final_function, is_average, .. } = self.calls[call];
        let state = self.states[self.range(slot)][aggregate];
        // SAFETY: the state is this aggregate's, and the planner found that the call can share it.
        unsafe {
            match &self.aggregates[aggregate] {
                Keeper::General(aggregate) => aggregate.finish(state, final_function),
                Keeper::Sum(sum) => sum.finish(state, is_average),
            }
        }
    }

    /// Merges the states at the front of `serialized` into `slot`.
    fn merge_from(&mut self, slot: usize, serialized: &mut &[u8]) {
        let range = self.range(slot);
        self.fresh_scratch().run(|| {
            for (aggregate, state) in self.aggregates.iter_mut().zip(&mut self.states[range]) {
                // SAFETY: states were serialized in this same order of aggregates.
                unsafe { either!(aggregate, merge(state, serialized)) }
            }
        });
    }

    /// Moves all states to fresh memory.
    #[cold]
    fn rebuild(&mut self) {
        let slots = self.states.len() / self.aggregates.len();
        let mut all = Vec::new_in(*self.states.allocator());
        (0..slots).for_each(|slot| all.append_slice(self.serialize(slot)));
        self.clear();
        self.grow_to(slots);
        let mut unread = all.as_slice();
        (0..slots).for_each(|slot| self.merge_from(slot, &mut unread));
        self.rebuilt_bytes = self.bytes();
    }

    fn fresh_scratch(&self) -> Context {
        // SAFETY: nothing that was left there is used again.
        unsafe { executor::reset(self.scratch.as_raw()) };
        self.scratch
    }
}

impl States for Aggregates {
    #[inline(always)]
    fn is_unused(&self) -> bool {
        self.node.is_none()
    }

    fn grow_to(&mut self, slots: usize) {
        let missing = (slots * self.aggregates.len()).saturating_sub(self.states.len());
        self.states.reserve(missing);
        self.states
            .extend(self.aggregates.iter().cycle().take(missing).map(|it| either!(it, initial())));
    }

    fn clear(&mut self) {
        self.arguments.clear();
        (self.merges, self.rebuilt_bytes) = (0, 0);
        if let Some(node) = self.node.filter(|_| self.states.capacity() > 0) {
            self.states.allocator().0.note_peak();
            self.states = Vec::new_in(*self.states.allocator());
            // SAFETY: no state is left that points into the context.
            unsafe { pg_sys::ReScanExprContext((*node).curaggcontext) }
        }
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.node.map_or(0, |node| {
            // SAFETY: the context lasts as long as the query.
            let home = unsafe { Context::from_raw((*(*node).curaggcontext).ecxt_per_tuple_memory) };
            allocated(home) + self.states.capacity() * size_of::<State>()
        })
    }

    fn serialize(&mut self, slot: usize) -> &[u8] {
        self.serialized.clear();
        let range = self.range(slot);
        self.fresh_scratch().run(|| {
            for (aggregate, &state) in self.aggregates.iter().zip(&self.states[range]) {
                // SAFETY: the state is this aggregate's.
                unsafe { either!(aggregate, serialize(state, &mut self.serialized)) }
            }
        });
        &self.serialized
    }

    fn merge_serialized(&mut self, slot: usize, mut serialized: &[u8]) {
        self.merge_from(slot, &mut serialized);
        // Some combine functions, such as numeric's, leave garbage beside the state on each call.
        self.merges += 1;
        if self.merges.is_multiple_of(64)
            && self.merges > 4 * self.states.len()
            && self.bytes() > 2 * self.rebuilt_bytes.max(8 << 10)
        {
            self.rebuild();
        }
    }

    fn merge(&mut self, from: usize, to: usize) {
        self.serialize(from);
        let empty = Vec::new_in(*self.serialized.allocator());
        let serialized = std::mem::replace(&mut self.serialized, empty);
        self.merge_serialized(to, &serialized);
        self.serialized = serialized;
    }
}
