//! `sum` and `avg` of `numeric`, in scaled integers for as long as the values fit.
//!
//! The server's own aggregate takes those that do not, so the result is the same to the last zero.

use pgrx::pg_sys::{self, Aggref, Datum};
use tally_core::decimal::{self, Decimal};
use tally_core::{Append, Vec};

use super::aggregate::{Aggregate, State, VARIABLE};
use super::columns::passes;
use crate::pg::evaluate::Function;
use crate::pg::executor::Fields;
use crate::pg::memory::Context;
use crate::pg::varlena;
use crate::tagging::definition::require_execute;
use crate::tagging::formula::{self, Cast, Operator, Step};

pub struct NumericSum {
    steps: Vec<Step, Context>,
    operands: Vec<usize, Context>,
    filter: Option<usize>,
    /// The server's `sum`, of column 0.
    general: Aggregate,
    /// One for each [`Operator`].
    operators: [Function; 3],
    divide: Function,
    home: Context,
}

/// What a [`State`] points to, from its first value on.
struct Total {
    count: i64,
    sum: Decimal,
    /// Of the general aggregate.
    rest: State,
}

impl NumericSum {
    /// # Safety
    /// As for [`Aggregate::new`], with the operands of the call's `steps` in place of its arguments.
    pub unsafe fn new(
        (call, steps): (&Aggref, &[Step]),
        operands: Vec<usize, Context>,
        filter: Option<usize>,
        node: *mut pg_sys::AggState,
        home: Context,
    ) -> Self {
        for step in steps {
            let function = match step {
                Step::Apply(operator) => operator.function(),
                Step::Integer { cast, .. } => cast.function(),
                _ => continue,
            };
            // SAFETY: this reads a variable on the server's one thread.
            let user = unsafe { pg_sys::GetUserId() };
            require_execute(function.into(), user, pg_sys::ObjectType::OBJECT_FUNCTION);
        }
        let sum = Aggref { aggfnoid: pg_sys::F_SUM_NUMERIC.into(), ..*call };
        Self {
            steps: super::in_context(steps.iter().copied()),
            operands,
            filter,
            // SAFETY: `sum` and `avg` take the same argument, and have the same type of state.
            general: unsafe { Aggregate::new(&sum, super::in_context([0]), None, node, home) },
            operators: Operator::ALL.map(|operator| Function::new(operator.function())),
            divide: Function::new(pg_sys::F_NUMERIC_DIV),
            home,
        }
    }

    pub fn initial(&self) -> State {
        State::Unset
    }

    /// # Safety
    /// Here and below, `state` must be one of this aggregate's.
    #[inline(always)]
    unsafe fn total<'state>(&self, state: &'state mut State) -> &'state mut Total {
        if let State::Value(total) = *state {
            // SAFETY: it was made below, and only this state points to it.
            return unsafe { &mut *total.cast_mut_ptr() };
        }
        let total = Total { count: 0, sum: Decimal::whole(0), rest: self.general.initial() };
        let total = std::ptr::from_mut(self.home.keep(total));
        *state = State::Value(total.into());
        // SAFETY: it has just been made.
        unsafe { &mut *total }
    }

    /// # Safety
    /// `row` must have the operands' columns.
    #[inline(always)]
    pub unsafe fn advance(&self, state: &mut State, row: Fields) {
        // SAFETY: each operand is of the type that its step says.
        unsafe {
            if !passes(row, self.filter) {
                return;
            }
            let small = formula::evaluate(
                &self.steps,
                #[inline(always)]
                |step| match step {
                    Step::Numeric { operand } => {
                        Decimal::from_numeric(varlena::bytes(row.get(self.operands[operand])?))
                    }
                    _ => self.small_value(step, row),
                },
                |operator, left, right| match operator {
                    Operator::Add => left.checked_add(right),
                    Operator::Subtract => left.checked_sub(right),
                    Operator::Multiply => left.checked_mul(right),
                },
            );
            match small {
                Some(value) => self.add(self.total(state), value, 1),
                None => self.advance_in_general(state, row),
            }
        }
    }

    #[inline(always)]
    unsafe fn small_value(&self, step: Step, row: Fields) -> Option<Decimal> {
        match step {
            Step::Constant(constant) => Some(constant),
            Step::Integer { operand, cast } => {
                // SAFETY: the caller vouches for the row.
                let word = unsafe { row.get(self.operands[operand]) }?.value();
                Some(Decimal::whole(match cast {
                    Cast::Smallint => (word as i16).into(),
                    Cast::Integer => (word as i32).into(),
                    Cast::Bigint => word as i64,
                }))
            }
            _ => unreachable!("the step is a constant or an integer"),
        }
    }

    /// For a row with a NULL, or with a number that does not fit.
    unsafe fn advance_in_general(&self, state: &mut State, row: Fields) {
        // SAFETY: as in `advance`. The operators take two `numeric`s.
        unsafe {
            if self.operands.iter().any(|&column| row.get(column).is_none()) {
                return;
            }
            let mut operators = self.operators;
            let value = |step| match step {
                Step::Numeric { operand } => row.get(self.operands[operand]),
                _ => self.small_value(step, row).map(datum_of),
            };
            let apply = |operator: Operator, left, right| {
                Some(operators[operator as usize].call(pg_sys::InvalidOid, &[left, right]))
            };
            let value = formula::evaluate(&self.steps, value, apply).expect("none is NULL");
            let total = self.total(state);
            total.count += 1;
            self.add_to_rest(total, value);
        }
    }

    #[inline(always)]
    fn add(&self, total: &mut Total, sum: Decimal, count: i64) {
        total.count += count;
        match total.sum.checked_add(sum) {
            Some(both) => total.sum = both,
            None => {
                std::hint::cold_path();
                let so_far = datum_of(std::mem::replace(&mut total.sum, sum));
                // SAFETY: it is a `numeric`.
                unsafe { self.add_to_rest(total, so_far) }
            }
        }
    }

    /// # Safety
    /// `value` must be a `numeric`.
    unsafe fn add_to_rest(&self, total: &mut Total, value: Datum) {
        // SAFETY: the row has the general aggregate's one column.
        unsafe { self.general.advance(&mut total.rest, Fields { values: &value, nulls: &false }) }
    }

    pub unsafe fn serialize(&self, mut state: State, out: &mut Vec<u8, Context>) {
        let State::Value(_) = state else { return out.push(0) };
        // SAFETY: the caller vouches for the state.
        let total = unsafe { self.total(&mut state) };
        let has_rest = matches!(total.rest, State::Value(_));
        out.push(1 + u8::from(has_rest));
        out.append_slice(bytemuck::bytes_of(&[total.count, total.sum.units]));
        out.push(total.sum.scale as u8);
        if has_rest {
            // SAFETY: the rest is the general aggregate's.
            unsafe { self.general.serialize(total.rest, out) }
        }
    }

    /// Merges a state off the front of `serialized` into `state`.
    pub unsafe fn merge(&mut self, state: &mut State, serialized: &mut &[u8]) {
        let mut take = |length: usize| serialized.split_off(..length).expect("the state is whole");
        let parts = take(1)[0];
        if parts == 0 {
            return;
        }
        let [count, units]: [i64; 2] = bytemuck::pod_read_unaligned(take(16));
        let sum = Decimal { units, scale: take(1)[0].into() };
        // SAFETY: the caller vouches for both states, and the rest is the general aggregate's.
        unsafe {
            let total = self.total(state);
            self.add(total, sum, count);
            if parts == 2 {
                self.general.merge(&mut total.rest, serialized);
            }
        }
    }

    /// The sum or the average, in the current context.
    pub unsafe fn finish(&self, mut state: State, is_average: bool) -> Option<Datum> {
        let State::Value(_) = state else { return None };
        // SAFETY: the caller vouches for the state. Both functions take two `numeric`s.
        unsafe {
            let (total, none) = (self.total(&mut state), pg_sys::InvalidOid);
            let (mut add, mut divide) = (self.operators[Operator::Add as usize], self.divide);
            let mut result = datum_of(total.sum);
            if let State::Value(_) = total.rest {
                let rest = self.general.finish(total.rest, self.general.final_function)?;
                result = add.call(none, &[result, rest]);
            }
            if is_average {
                result = divide.call(none, &[result, datum_of(Decimal::whole(total.count))]);
            }
            Some(result)
        }
    }
}

fn datum_of(value: Decimal) -> Datum {
    let mut bytes = [0; decimal::MAX_BYTES];
    let length = value.write_numeric(&mut bytes);
    VARIABLE.copy_of_bytes(&bytes[..length], Context::current())
}
