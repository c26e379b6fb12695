//! Remembers what an expression such as `date_trunc('day', ts)` gives, for each day or hour.
//!
//! The server takes a time apart into its fields and joins them again for each row, which costs more
//! than all else that is done with the row.

use pgrx::pg_sys::Datum;
use tally_core::Vec;

use crate::pg::calendar::{DAY, HOUR, Span, TimeType};
use crate::pg::error::{Caught, SqlState};
use crate::pg::evaluate::Evaluator;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::time_chain::{Chain, TimeColumn, is_finite};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, catalog, executor, settings};

const FIRST_SLOTS: usize = 64;
/// Enough for the hours of almost two years.
const MAX_SLOTS: usize = 1 << 14;
/// What studying a span costs, and what each row that it serves saves. Any other row allows 1, so
/// that times which never come again take a quarter longer to compute.
const PRICE: u32 = 64;
const SAVING: u32 = 4;

/// A [`Chain`] of one column and constants.
#[derive(Clone, Copy)]
pub struct OverTime {
    pub column: Expr,
    pub is_costly: bool,
    /// With a placeholder for the column.
    general: Expr,
}

impl OverTime {
    pub fn of(expression: Expr) -> Option<Self> {
        let is_time = |node: Expr| {
            matches!(node.shape(), Shape::Column(_))
                && TimeType::of(catalog::base_type_of(node)).is_some()
        };
        let is_fixed = |node: Expr| matches!(node.unlabelled().shape(), Shape::Constant(_));
        let is_costly = Chain::of(expression, &is_time, &is_fixed)?.is_costly();
        let mut column = Expr::NONE;
        let general = expression.rewrite(|node, _| {
            is_time(node).then(|| {
                column = node;
                build::placeholder_like(node)
            })
        });
        Some(Self { column, is_costly, general })
    }
}

#[derive(Clone, Copy)]
struct Slot {
    /// Of the day or the hour.
    number: i32,
    holds: Holds,
    room: [u64; 3],
}

#[derive(Clone, Copy)]
enum Holds {
    /// The span has several values, or one that is too long or NULL.
    Nothing,
    Value,
    /// What a value that is passed by reference points to.
    Bytes,
}

const EMPTY: Slot = Slot { number: i32::MIN, holds: Holds::Nothing, room: [0; 3] };

/// The spans of one length. Each has one place.
struct Table {
    slots: Vec<Slot, Context>,
    stored: usize,
}

impl Table {
    #[inline(always)]
    fn slot(&mut self, number: i64) -> &mut Slot {
        let last = self.slots.len() - 1;
        &mut self.slots[number as usize & last]
    }

    fn store(&mut self, slot: Slot) {
        self.stored += 1;
        let most = MAX_SLOTS.min(settings::hash_memory() / 32 / size_of::<Slot>());
        if self.stored > self.slots.len() && self.slots.len() < most {
            // Each span is then in its new place, and in one where it is never looked for.
            self.slots.extend_from_within(..);
        }
        *self.slot(slot.number.into()) = slot;
    }
}

/// It lives in the memory context that it was made in.
pub struct TimeMemo {
    general: Expr,
    column: &'static TimeColumn,
    of: TimeType,
    layout: Layout,
    /// For days, and for hours.
    tables: [Table; 2],
    savings: u32,
    scratch: Context,
}

impl TimeMemo {
    pub fn new(time: OverTime) -> Self {
        let (context, general) = (Context::current(), time.general.copy());
        let mut memo = Self {
            general,
            column: context.keep_until_reset(TimeColumn::new(general, Evaluator::standalone())),
            of: TimeType::of(catalog::base_type_of(time.column)).expect("it is a time"),
            layout: Layout::of(general.type_oid()),
            tables: [(); 2].map(|()| Table { slots: Vec::new_in(context), stored: 0 }),
            savings: 0,
            scratch: context.child(),
        };
        memo.forget();
        memo
    }

    pub fn is_of(&self, time: OverTime) -> bool {
        self.general == time.general
    }

    /// For a new scan, which may run under other settings.
    pub fn forget(&mut self) {
        for table in &mut self.tables {
            table.slots.clear();
            table.slots.resize(FIRST_SLOTS, EMPTY);
            table.stored = 0;
        }
        self.savings = 0;
    }

    /// The value, which lasts until the next call.
    ///
    /// # Safety
    /// `time` must be of the column's type.
    #[inline(always)]
    pub unsafe fn at(&mut self, time: Option<Datum>) -> Option<Datum> {
        let known = match time.map(|time| self.of.number(time)) {
            Some(date) if self.of == TimeType::Date => self.look_up(0, date, 1),
            Some(time) => self.look_up(0, time, DAY).or_else(|| self.look_up(1, time, HOUR)),
            None => None,
        };
        self.savings = self.savings.saturating_add(if known.is_some() { SAVING } else { 1 });
        // SAFETY: the caller vouches for the time.
        known.or_else(|| self.fresh_scratch().run(|| unsafe { self.column.at(time) }))
    }

    #[inline(always)]
    fn look_up(&mut self, table: usize, time: i64, length: i64) -> Option<Datum> {
        let number = time.div_euclid(length);
        if i64::from(self.tables[table].slot(number).number) != number {
            // A date is its own span, which needs no proof.
            self.savings = self.savings.checked_sub(if length == 1 { 0 } else { PRICE })?;
            let first = number.saturating_mul(length);
            let slot = self.study((first, first.saturating_add(length - 1)))?;
            self.tables[table].store(Slot { number: number as i32, ..slot });
        }
        let slot = self.tables[table].slot(number);
        match slot.holds {
            Holds::Nothing => None,
            Holds::Value => Some(slot.room[0].into()),
            Holds::Bytes => Some(slot.room.as_ptr().into()),
        }
    }

    /// `None` for a span that is too far away to be given a slot.
    #[inline(never)]
    fn study(&self, (first, last): Span) -> Option<Slot> {
        is_finite(Some(self.of), [first, last]).then_some(())?;
        // SAFETY: a time is passed as its number. The steps of a chain hold no resource when they
        // refuse one. The value has this layout, and fits where it goes.
        self.fresh_scratch().run(|| unsafe {
            let constant = || {
                self.column.is_constant((first, last)).then(|| self.column.at(Some(first.into())))
            };
            let mut slot = EMPTY;
            match Caught::from(constant).map(Option::flatten) {
                Ok(Some(value)) if self.layout.by_value => {
                    (slot.holds, slot.room[0]) = (Holds::Value, value.value() as u64);
                }
                Ok(Some(value)) => {
                    let size = self.layout.plain_size(value);
                    if let Some(size) = size.filter(|&size| size <= size_of_val(&slot.room)) {
                        slot.room.as_mut_ptr().cast::<u8>().copy_from(value.cast_mut_ptr(), size);
                        slot.holds = Holds::Bytes;
                    }
                }
                // No row need have the times at the span's ends, so their errors are not the query's.
                Err(error) if !error.is_of_class(SqlState::ERRCODE_DATA_EXCEPTION) => error.raise(),
                _ => {}
            }
            Some(slot)
        })
    }

    fn fresh_scratch(&self) -> Context {
        // SAFETY: the last value was only needed until this call.
        unsafe { executor::reset(self.scratch.as_raw()) };
        self.scratch
    }
}
