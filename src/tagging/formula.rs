//! The argument of a `sum` or `avg` of `numeric`, as steps that can be done on scaled integers.

use pgrx::pg_sys::{self, Aggref, Node};
use serde::{Deserialize, Serialize};
use tally_core::decimal::Decimal;

use crate::pg::tree::{Expr, Shape};
use crate::pg::varlena;

/// What lies deeper in an expression is an operand, which the server computes.
const MAX_DEPTH: usize = 7;

/// In postfix order.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    Constant(Decimal),
    Numeric { operand: usize },
    Integer { operand: usize, cast: Cast },
    Apply(Operator),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Cast {
    Smallint,
    Integer,
    Bigint,
}

impl Operator {
    pub const ALL: [Self; 3] = [Self::Add, Self::Subtract, Self::Multiply];

    pub fn function(self) -> u32 {
        [pg_sys::F_NUMERIC_ADD, pg_sys::F_NUMERIC_SUB, pg_sys::F_NUMERIC_MUL][self as usize]
    }
}

impl Cast {
    const ALL: [Self; 3] = [Self::Smallint, Self::Integer, Self::Bigint];

    pub fn function(self) -> u32 {
        [pg_sys::F_NUMERIC_INT2, pg_sys::F_NUMERIC_INT4, pg_sys::F_NUMERIC_INT8][self as usize]
    }
}

/// The steps for a call's argument and the expressions of their operands, if it is such a call.
///
/// # Safety
/// `arguments` must be the call's.
pub unsafe fn of(call: &Aggref, arguments: &[*mut Node]) -> Option<(Vec<Step>, Vec<*mut Node>)> {
    [pg_sys::F_SUM_NUMERIC, pg_sys::F_AVG_NUMERIC].contains(&call.aggfnoid.to_u32()).then(|| {
        let (mut steps, mut operands) = (Vec::new(), Vec::new());
        // SAFETY: the argument is a whole tree.
        take_apart(unsafe { Expr::new(arguments[0]) }, MAX_DEPTH, &mut steps, &mut operands);
        (steps, operands.into_iter().map(Expr::raw).collect())
    })
}

fn take_apart(expression: Expr, depth: usize, steps: &mut Vec<Step>, operands: &mut Vec<Expr>) {
    let operand = operands.len();
    match expression.shape() {
        Shape::Call(call) => {
            let function = call.function.to_u32();
            if let Some(operator) = Operator::ALL.into_iter().find(|it| it.function() == function)
                && depth > 0
            {
                call.arguments.iter().for_each(|&it| take_apart(it, depth - 1, steps, operands));
                return steps.push(Step::Apply(operator));
            }
            if let Some(cast) = Cast::ALL.into_iter().find(|it| it.function() == function) {
                operands.push(call.arguments[0]);
                return steps.push(Step::Integer { operand, cast });
            }
        }
        Shape::Constant(Some(value)) => {
            // SAFETY: the constant is a `numeric`.
            if let Some(constant) = Decimal::from_numeric(unsafe { varlena::bytes(value) }) {
                return steps.push(Step::Constant(constant));
            }
        }
        _ => {}
    }
    operands.push(expression);
    steps.push(Step::Numeric { operand });
}

/// The result, unless `value` has none for a step that is no operator, or `apply` for one that is.
#[inline(always)]
pub fn evaluate<T: Copy>(
    steps: &[Step],
    mut value: impl FnMut(Step) -> Option<T>,
    mut apply: impl FnMut(Operator, T, T) -> Option<T>,
) -> Option<T> {
    let mut top = value(steps[0])?;
    let (mut below, mut depth) = ([top; MAX_DEPTH], 0);
    for &step in &steps[1..] {
        if let Step::Apply(operator) = step {
            depth -= 1;
            top = apply(operator, below[depth], top)?;
        } else {
            below[depth] = std::mem::replace(&mut top, value(step)?);
            depth += 1;
        }
    }
    Some(top)
}
