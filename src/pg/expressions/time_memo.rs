//! Remembers what an expression such as `date_trunc('day', ts)` gives, for each hour or date.
//!
//! The server takes a time apart into its fields and joins them again for each row, which costs more
//! than all else that is done with the row.

use pgrx::pg_sys::Datum;
use tally_core::Vec;

use crate::pg::calendar::{HOUR, TimeType};
use crate::pg::evaluate::Evaluator;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::time_chain::{Chain, TimeColumn, is_finite};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, catalog, executor, settings};

const FIRST_SLOTS: usize = 64;
/// Enough for the hours of almost two years.
const MAX_SLOTS: usize = 1 << 14;
/// Studying an hour is paid for by other rows: this much for it, and this much from each row that it
/// serves. A row that none serves gives 1, so that times which never come again cost a quarter more.
const PRICE: u32 = 64;
const SAVING: u32 = 4;

#[derive(Clone, Copy)]
struct Slot {
    /// The number of the hour or the date.
    span: i32,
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

/// It lives in the memory context that it was made in.
pub struct TimeMemo {
    /// Over a placeholder.
    expression: Expr,
    column: &'static TimeColumn,
    of: TimeType,
    layout: Layout,
    /// Each span has one place. Those of finite times are far from the empty slots'.
    slots: Vec<Slot, Context>,
    studied: usize,
    savings: u32,
    scratch: Context,
}

const EMPTY: Slot = Slot { span: i32::MIN, holds: Holds::Nothing, room: [0; 3] };

/// If `expression` is a [`Chain`] of a column and constants: that column, and the expression over a
/// placeholder for it.
pub fn take_apart(expression: Expr) -> Option<(Expr, Expr)> {
    let is_time = |node: Expr| {
        matches!(node.shape(), Shape::Column(_))
            && TimeType::of(catalog::base_type_of(node)).is_some()
    };
    let is_fixed = |node: Expr| matches!(node.unlabelled().shape(), Shape::Constant(_));
    // The ends of a span are tried too, and no row may have those.
    Chain::of(expression, &is_time, &is_fixed).filter(|chain| !chain.fails_for_some_times())?;
    let mut column = Expr::NONE;
    let general = expression.rewrite(|node, _| {
        is_time(node).then(|| {
            column = node;
            build::placeholder_like(node)
        })
    });
    Some((column, general))
}

impl TimeMemo {
    /// For what [`take_apart`] gave.
    pub fn new((column, expression): (Expr, Expr)) -> Self {
        let (context, expression) = (Context::current(), expression.copy());
        let mut memo = Self {
            expression,
            column: context.keep_until_reset(TimeColumn::new(expression, Evaluator::standalone())),
            of: TimeType::of(catalog::base_type_of(column)).expect("it is a time"),
            layout: Layout::of(expression.type_oid()),
            slots: Vec::new_in(context),
            studied: 0,
            savings: 0,
            scratch: context.child(),
        };
        memo.forget();
        memo
    }

    pub fn is_of(&self, expression: Expr) -> bool {
        self.expression == expression
    }

    /// For a new scan, which may run under other settings.
    pub fn forget(&mut self) {
        self.slots.clear();
        self.slots.resize(FIRST_SLOTS, EMPTY);
        (self.studied, self.savings) = (0, 0);
    }

    /// The value, which lasts until the next call.
    ///
    /// # Safety
    /// `time` must be of the column's type.
    #[inline(always)]
    pub unsafe fn at(&mut self, time: Option<Datum>) -> Option<Datum> {
        if let Some(time) = time {
            let number = self.of.number(time);
            let span = if self.of == TimeType::Date { number } else { number.div_euclid(HOUR) };
            if i64::from(self.slot(span).span) != span {
                self.study(span);
            }
            let slot = self.slot(span);
            let value = match slot.holds {
                _ if i64::from(slot.span) != span => None,
                Holds::Nothing => None,
                Holds::Value => Some(slot.room[0].into()),
                Holds::Bytes => Some(slot.room.as_ptr().into()),
            };
            if value.is_some() {
                self.savings = self.savings.saturating_add(SAVING);
                return value;
            }
        }
        // SAFETY: the caller vouches for the time.
        self.fresh_scratch().run(|| unsafe { self.column.at(time) })
    }

    #[inline(always)]
    fn slot(&mut self, span: i64) -> &mut Slot {
        let last = self.slots.len() - 1;
        &mut self.slots[span as usize & last]
    }

    /// Gives `span` its slot, if that is worth it.
    #[inline(never)]
    fn study(&mut self, span: i64) {
        let (ticks, price) = if self.of == TimeType::Date { (1, 0) } else { (HOUR, PRICE) };
        let first = span.saturating_mul(ticks);
        let last = first.saturating_add(ticks - 1);
        if self.savings < price || !is_finite(Some(self.of), [first, last]) {
            self.savings = self.savings.saturating_add(1);
            return;
        }
        self.savings -= price;
        self.studied += 1;
        let most = MAX_SLOTS.min(settings::hash_memory() / 32 / size_of::<Slot>());
        if self.studied > self.slots.len() && self.slots.len() < most {
            // Each span is then in its new place, and in one where it is never looked for.
            self.slots.extend_from_within(..);
        }
        let mut slot = Slot { span: span as i32, ..EMPTY };
        // SAFETY: a time is passed as its number. The value has this layout, and fits where it goes.
        self.fresh_scratch().run(|| unsafe {
            if self.column.is_constant((first, last))
                && let Some(value) = self.column.at(Some(first.into()))
            {
                if self.layout.by_value {
                    (slot.holds, slot.room[0]) = (Holds::Value, value.value() as u64);
                } else if let Some(size) =
                    self.layout.plain_size(value).filter(|&size| size <= size_of_val(&slot.room))
                {
                    slot.room.as_mut_ptr().cast::<u8>().copy_from(value.cast_mut_ptr(), size);
                    slot.holds = Holds::Bytes;
                }
            }
        });
        *self.slot(span) = slot;
    }

    fn fresh_scratch(&self) -> Context {
        // SAFETY: the last value was only needed until this call.
        unsafe { executor::reset(self.scratch.as_raw()) };
        self.scratch
    }
}
