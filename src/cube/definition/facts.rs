//! Which aggregates a cube can have, and what its cells store for them.

use pgrx::pg_sys::{self, Oid};

use super::check_row_expression;
use crate::key::{KeyType, Reach};
use crate::pg::catalog;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::tree::{Aggregate, Expr, Shape};

/// How a cell's values are folded into what it stores.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    /// The values that are not NULL, or without an argument the rows.
    Count,
    Sum,
    /// The first value in the order of this operator: `min` or `max`.
    Extreme(Oid),
    Distinct,
    Estimate,
}

/// One thing that each cell stores.
#[derive(Clone, Copy, PartialEq)]
pub struct Fact {
    pub fold: Fold,
    pub argument: Expr,
    /// Invalid where it makes no difference.
    pub collation: Oid,
}

impl Fact {
    pub const ROWS: Self = Self::count_of(Expr::NONE);

    pub const fn count_of(argument: Expr) -> Self {
        Self { fold: Fold::Count, argument, collation: Oid::INVALID }
    }

    /// The same fold of another value. A count is the same whatever type its values are read as.
    pub fn over(self, value: Expr) -> Self {
        Self {
            argument: if self.fold == Fold::Count { value.unlabelled() } else { value.bare() },
            ..self
        }
    }

    /// The type of what a scan gives for it, unless that is a set.
    pub fn value_type(self) -> Oid {
        match (self.fold, self.argument.present().map(catalog::base_type_of)) {
            (Fold::Sum, Some(of @ (pg_sys::INTERVALOID | pg_sys::MONEYOID))) => of,
            (Fold::Sum, _) => pg_sys::NUMERICOID,
            (Fold::Extreme(_), _) => self.argument.type_oid(),
            _ => pg_sys::INT8OID,
        }
    }
}

/// A call of an aggregate that cells can be merged for.
pub struct Measure {
    /// For an average, its sum.
    pub fact: Fact,
    pub is_average: bool,
    /// The precision of an estimate, if it is given.
    pub bits: Option<Expr>,
}

impl Measure {
    /// `None` for any other aggregate, and for sums of floats. A filter is the caller's business.
    pub fn of(call: &Aggregate) -> Option<Self> {
        let argument = call.arguments.first().map_or(Expr::NONE, |first| first.bare());
        let name = catalog::function_name(call.function);
        let is_built_in = catalog::is_built_in(call.function);
        let is_ours = || crate::pg::names::own_function_name(call.function).is_some();
        let is_exact = || {
            use pg_sys::{INT2OID, INT4OID, INT8OID, INTERVALOID, MONEYOID, NUMERICOID};
            let exact = [INT2OID, INT4OID, INT8OID, NUMERICOID, INTERVALOID, MONEYOID];
            exact.contains(&catalog::base_type_of(argument))
        };
        let fold = match name.as_str() {
            _ if call.is_ordered => return None,
            "count" if is_built_in && call.is_distinct => Fold::Distinct,
            "count" if is_built_in => Fold::Count,
            "sum" | "avg" if is_built_in && !call.is_distinct && is_exact() => Fold::Sum,
            "uniq" if call.arguments.len() == 1 && is_ours() => Fold::Distinct,
            "approx_count_distinct" if is_ours() => Fold::Estimate,
            _ => Fold::Extreme(catalog::aggregate_order(call.function)?),
        };
        let collation = match fold {
            Fold::Count | Fold::Sum => Oid::INVALID,
            // All deterministic collations tell the same values apart.
            Fold::Distinct | Fold::Estimate if catalog::is_deterministic(call.input_collation) => {
                pg_sys::DEFAULT_COLLATION_OID
            }
            _ => call.input_collation,
        };
        let bits = call.arguments.get(1).copied();
        Some(Self {
            fact: Fact { fold, argument, collation }.over(argument),
            is_average: name == "avg",
            bits,
        })
    }
}

/// What the cells store: their rows, and for each measure its fold and how many values that had.
pub fn of(measures: &[Expr], source: Oid) -> Result<Vec<Fact>, Report> {
    let mut facts = vec![Fact::ROWS];
    for &measure in measures {
        let fact = check(measure, source)?;
        for fact in [Fact::ROWS.over(fact.argument), fact] {
            if !facts.contains(&fact) {
                facts.push(fact);
            }
        }
    }
    Ok(facts)
}

fn check(measure: Expr, source: Oid) -> Result<Fact, Report> {
    let refuse = |detail: &str, hint: &str| {
        let message = format!("{} cannot be a measure", measure.show(source));
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).detail(detail).hint(hint)
    };
    let kinds = "Use count(DISTINCT ...), approx_count_distinct, count, sum, min, max or avg.";
    let Shape::Aggregate(call) = measure.shape() else {
        return Err(refuse("It is not a single call of an aggregate.", kinds));
    };
    if call.filter.is_some() {
        let hint = "Make the condition a dimension. Queries can then use it in any FILTER.";
        return Err(refuse("It has a FILTER.", hint));
    }
    let Some(Measure { fact, bits, .. }) = Measure::of(&call) else {
        let is_float = |&it: &Expr| [pg_sys::FLOAT4OID, pg_sys::FLOAT8OID].contains(&it.type_oid());
        let is_sum = ["sum", "avg"].contains(&catalog::function_name(call.function).as_str());
        return Err(match call.arguments.iter().any(is_float) && is_sum {
            true => refuse(
                "Sums of floating-point numbers do not merge exactly.",
                "Use numeric for the column, or cast it as in sum(price::numeric).",
            ),
            false => refuse("Its results cannot be merged.", kinds),
        });
    };
    if bits.is_some_and(|bits| !matches!(bits.shape(), Shape::Constant(Some(_)))) {
        return Err(refuse("Its precision is not a plain number.", "Give one from 4 to 20."));
    }
    let is_row_count =
        fact.fold == Fold::Count && matches!(fact.argument.shape(), Shape::Constant(Some(_)));
    if fact == Fact::ROWS || is_row_count {
        return Ok(Fact::ROWS);
    }
    check_row_expression(fact.argument, source)?;
    Ok(fact)
}

impl Fact {
    /// How to tell the values of a distinct count or an estimate apart.
    pub fn key_type(self, context: Context) -> KeyType {
        // An estimate must hash as approx_count_distinct does, to give the same number.
        let reach = if self.fold == Fold::Estimate { Reach::Cluster } else { Reach::Query };
        KeyType::require(reach, self.argument.type_oid(), self.collation, context)
    }
}
