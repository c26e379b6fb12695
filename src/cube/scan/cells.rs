//! The cells of one part, as the values of the node's columns.

use pgrx::pg_sys::{Datum, TupleTableSlot};
use tally_core::Vec;
use tally_core::cube::packed::Packed;

use super::Output;
use super::merge::{Handle, SetReader};
use crate::cube::storage::{Column, ColumnId, Decimals, Part, Sets, Store, Values};
use crate::pg::calendar::Span;
use crate::pg::executor;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::time_chain::TimeColumn;

/// What stays the same about one of the node's columns from part to part.
pub struct Slot {
    pub output: Output,
    pub layout: Layout,
    /// For a distinct count or an estimate.
    pub reader: *mut SetReader,
    /// Holds the current cell's value, if that is made for it.
    pub room: [u64; 4],
}

/// A column of a part. Its memory lasts as long as the part's context.
enum Loaded {
    /// Each code's value is made on first use. A stored part has no codes for its one span of times.
    Coded {
        codes: Option<Values<'static>>,
        made: Vec<Option<Option<Datum>>, Context>,
    },
    Numbers(Packed<'static>),
    Decimals(Decimals<'static>),
    Sets(Sets<'static>),
}

pub struct Cells<'scan> {
    pub part: Part,
    /// The times of a stored part.
    times: Option<Span>,
    time_columns: &'scan [TimeColumn],
    slots: *mut [Slot],
    store: *mut Store,
    loaded: Vec<Option<Loaded>, Context>,
    pub context: Context,
}

impl<'scan> Cells<'scan> {
    /// # Safety
    /// `slots`, `store` and `context` must outlive the result, and not be in use during its calls.
    pub unsafe fn new(
        (part, times): (Part, Option<Span>),
        time_columns: &'scan [TimeColumn],
        slots: *mut [Slot],
        store: *mut Store,
        context: Context,
    ) -> Self {
        let mut loaded = Vec::new_in(context);
        loaded.resize_with(slots.len(), || None);
        Self { part, times, time_columns, slots, store, loaded, context }
    }

    /// Frees only what is not in the part's context.
    pub fn abandon(self) {
        std::mem::forget(self.loaded);
    }

    #[inline(always)]
    fn slot(&mut self, column: usize) -> &'scan mut Slot {
        // SAFETY: by the contract of `new`. No reference outlives the method that takes it.
        unsafe { &mut (*self.slots)[column] }
    }

    #[inline(always)]
    fn column(&mut self, column: usize) -> &mut Loaded {
        if self.loaded[column].is_none() {
            self.loaded[column] = Some(self.load(column));
        }
        self.loaded[column].as_mut().expect("it was just loaded")
    }

    #[inline(never)]
    fn load(&mut self, column: usize) -> Loaded {
        let id = match self.slot(column).output {
            Output::Dimension(number) => ColumnId::Dimension(number),
            Output::Fact(number) => ColumnId::Fact(number),
            _ => ColumnId::Times,
        };
        let coded = |codes: Option<Values<'static>>| {
            let mut made = Vec::new_in(self.context);
            made.resize(codes.map_or(1, |it| it.cardinality()), None);
            Loaded::Coded { codes, made }
        };
        // SAFETY: by the contract of `new`.
        match Column::load(&self.part, id, unsafe { &mut *self.store }, self.context) {
            Some(Column::Values(values)) => coded(Some(values)),
            Some(Column::Numbers(numbers)) => Loaded::Numbers(numbers),
            Some(Column::Decimals(sums)) => Loaded::Decimals(sums),
            Some(Column::Sets(sets)) => Loaded::Sets(sets),
            None if id == ColumnId::Times => coded(None),
            None => unreachable!("the cuboid covers the query"),
        }
    }

    /// The codes of a column that has them, and how many different ones there can be.
    pub fn codes(&mut self, column: usize) -> Option<(Packed<'static>, usize)> {
        let Loaded::Coded { codes, made } = self.column(column) else { return None };
        Some((codes.map_or_else(Packed::zeros, |it| it.codes), made.len()))
    }

    /// Puts one value of a cell in its place in `row`.
    ///
    /// # Safety
    /// `row` must be the node's scan slot.
    #[inline(always)]
    pub unsafe fn fill(&mut self, row: *mut TupleTableSlot, column: usize, cell: usize) {
        let slot = self.slot(column);
        let value = match self.column(column) {
            Loaded::Coded { codes, made } => {
                let (values, code) = (*codes, codes.as_ref().map_or(0, |it| it.code(cell)));
                made[code].unwrap_or_else(|| self.make(column, values, code))
            }
            Loaded::Numbers(numbers) => Some(numbers.get(cell).into()),
            Loaded::Decimals(sums) => sums.datum(cell, &mut slot.room),
            Loaded::Sets(sets) => {
                sets.place(cell).map(|place| Handle::write(slot.reader, place, &mut slot.room))
            }
        };
        // SAFETY: the slot is virtual, with a place for each column.
        unsafe { executor::set(row, column, value) }
    }

    #[inline(never)]
    fn make(&mut self, column: usize, values: Option<Values>, code: usize) -> Option<Datum> {
        let (slot, bytes) = (self.slot(column), values.map(|values| values.value(code)));
        let span = || {
            bytes.map_or(self.times, |it| {
                it.map(|it| bytemuck::pod_read_unaligned::<[i64; 2]>(it).into())
            })
        };
        let value = match slot.output {
            // SAFETY: a time is passed as its number.
            Output::Time(at) => self
                .context
                .run(|| unsafe { self.time_columns[at].at(span().map(|span| span.0.into())) }),
            Output::FirstTime => span().map(|span| span.0.into()),
            Output::LastTime => span().map(|span| span.1.into()),
            _ => bytes.flatten().map(|bytes| slot.layout.copy_of_bytes(bytes, self.context)),
        };
        if let Loaded::Coded { made, .. } = self.column(column) {
            made[code] = Some(value);
        }
        value
    }
}
