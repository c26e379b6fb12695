//! Turns an aggregate over rows into one that merges cells.
//!
//! Its argument is taken apart at each CASE. A branch is then either a measure, for which a cell has
//! a partial result, or the same for all the cell's rows, and counts as many times as there are, or
//! one of the [`conversions`](super::conversions) of either.

use pgrx::pg_sys::{self, Oid};
use tally_core::sketch::Precision;

use super::cells::Rewriter;
use super::refusal::{Refusal, Routed};
use super::wrappers;
use crate::cube::definition::{Fact, Fold, Measure};
use crate::cube::scan::Output;
use crate::pg::tree::{Aggregate, Expr, Shape};
use crate::pg::{build, catalog, version};

const TWO_VALUES: &str = "A cell does not know which of its rows have both of two values.";

/// Which rows of a cell an aggregate is over. The expressions are in the definition's terms.
#[derive(Clone, Copy)]
enum Rows {
    All,
    With(Expr),
    Without(Expr),
}

/// One aggregate on its way to being merged.
#[derive(Clone, Copy)]
pub struct Merge {
    /// Its argument is in the query's terms.
    pub fact: Fact,
    rows: Rows,
    /// The aggregate as the query has it.
    original: Expr,
}

impl Merge {
    pub fn folding(self, fold: Fold) -> Self {
        Self { fact: Fact { fold, ..self.fact }, ..self }
    }
}

/// Whether the result is the same however often a row is repeated.
pub fn ignores_repeats(call: &Aggregate) -> bool {
    let is_bitwise = || {
        catalog::is_built_in(call.function)
            && ["bit_and", "bit_or"].contains(&catalog::function_name(call.function).as_str())
    };
    let fold = Measure::of(call).map(|measure| measure.fact.fold);
    call.is_distinct
        || matches!(fold, Some(Fold::Extreme(_) | Fold::Distinct | Fold::Estimate))
        || is_bitwise()
}

/// `tally.total`: a sum of counts, which is zero for none.
pub fn total(counts: Expr, filter: Option<Expr>) -> Expr {
    build::aggregate(ours("total"), pg_sys::INT8OID, &[counts], filter)
}

fn ours(name: &str) -> Oid {
    catalog::our_function(name).expect("it is installed")
}

impl Rewriter<'_> {
    pub fn merge(&mut self, original: Expr) -> Routed<Expr> {
        let original = wrappers::plain(original);
        let Shape::Aggregate(call) = original.shape() else { unreachable!("it is an aggregate") };
        let name = catalog::function_name(call.function);
        if !version::may_execute(call.function, crate::pg::role::current()) {
            return Err(Refusal::new(format!("The role may not call {name}.")));
        }
        let merged = match Measure::of(&call) {
            Some(measure) => self.tentatively(|this| this.merge_measure(original, &call, &measure)),
            None => Err(Refusal::new(format!(
                "The results of {name} over these values cannot be merged exactly."
            ))),
        };
        merged.or_else(|refusal| match ignores_repeats(&call) {
            true => self
                .per_cell_below(original, original)
                .map_err(|other| if Measure::of(&call).is_some() { refusal } else { other }),
            false => Err(refusal),
        })
    }

    fn merge_measure(
        &mut self,
        original: Expr,
        call: &Aggregate,
        measure: &Measure,
    ) -> Routed<Expr> {
        let argument = call.arguments.first().map_or(Expr::NONE, |&it| self.with_null_tests(it));
        let merge = Merge { fact: Fact { argument, ..measure.fact }, rows: Rows::All, original };
        if merge.fact.fold == Fold::Estimate {
            let bits =
                measure.bits.map(|bits| bits.integer().filter(|&it| Precision::new(it).is_some()));
            Refusal::when(
                bits == Some(None),
                "The precision of an estimate is not a plain number.",
            )?;
            self.request.precisions.push(bits.flatten());
        }
        let merged = self.split_by_null(merge, call.filter)?;
        if !measure.is_average {
            return Ok(if merge.fact.fold == Fold::Sum {
                build::cast(merged, original.type_oid())
            } else {
                merged
            });
        }
        let count =
            self.split_by_null(Merge { fact: Fact::count_of(argument), ..merge }, call.filter)?;
        // These are the divisions that avg itself ends with, so the scale is the same.
        let divisor = if merged.type_oid() == pg_sys::INTERVALOID {
            pg_sys::FLOAT8OID
        } else {
            pg_sys::NUMERICOID
        };
        Ok(build::operator(merged, c"/", build::cast(count, divisor)))
    }

    /// With a CASE for each `COALESCE(measure, other)`.
    fn with_null_tests(&self, argument: Expr) -> Expr {
        argument.rewrite(|node, depth| match node.shape() {
            Shape::Coalesce(values) if depth == 0 && values.len() == 2 => {
                self.first_present(values[0], values[1])
            }
            _ => None,
        })
    }

    /// `COALESCE(value, other)` as a CASE, if `value` is a measure or a CASE that can give one.
    fn first_present(&self, value: Expr, other: Expr) -> Option<Expr> {
        if self.counted_only(value).is_some() {
            return Some(build::choose(build::null_test(value, true), other.copy(), value));
        }
        let Shape::Case(results) = value.shape() else { return None };
        let replaced: Vec<_> = results.iter().map(|&it| self.first_present(it, other)).collect();
        let is_worthwhile = replaced.iter().any(Option::is_some);
        // The new CASE would take the collation of its last result.
        (is_worthwhile && value.collation() == Oid::INVALID).then(|| {
            let or_plain = |(replaced, result): (Option<Expr>, Expr)| {
                replaced.unwrap_or_else(|| build::coalesce(&[result, other.copy()]))
            };
            build::with_results(
                value,
                &replaced.into_iter().zip(results).map(or_plain).collect::<Vec<_>>(),
            )
        })
    }

    /// Where the aggregate asks whether a measure is NULL, merges the two kinds of rows apart.
    fn split_by_null(&mut self, merge: Merge, filter: Option<Expr>) -> Routed<Expr> {
        let (argument, mut tested) = (merge.fact.argument, None);
        let test_of = |this: &Self, node: Expr, depth| match node.shape() {
            Shape::NullTest { argument, is_null } if depth == 0 => {
                Some((this.counted_only(argument)?, is_null))
            }
            _ => None,
        };
        for part in [argument, filter.unwrap_or(Expr::NONE)] {
            part.any(|node, depth| {
                tested = tested.or_else(|| test_of(self, node, depth).map(|test| test.0));
                false
            });
        }
        let Some(tested) = tested else { return self.merge_rows(merge, filter) };
        let mut half = |rows, are_null: bool| {
            let settle = |part: Expr| {
                part.rewrite(|node, depth| {
                    test_of(self, node, depth)
                        .filter(|test| test.0 == tested)
                        .map(|test| build::boolean(test.1 == are_null))
                })
            };
            let (argument, filter) = (settle(argument), filter.map(settle));
            self.merge_rows(Merge { fact: Fact { argument, ..merge.fact }, rows, ..merge }, filter)
        };
        let (with, without) =
            (half(Rows::With(tested), false)?, half(Rows::Without(tested), true)?);
        Ok(match merge.fact.fold {
            Fold::Count => build::operator(with, c"+", without),
            Fold::Sum => build::coalesce(&[
                build::operator(with, c"+", without),
                with.copy(),
                without.copy(),
            ]),
            Fold::Extreme(order) => {
                Refusal::when(
                    !catalog::is_built_in(order),
                    "An aggregate of its own order tests a measure for NULL.",
                )?;
                build::extreme(catalog::operator_name(order) == ">", &[with, without])
            }
            Fold::Distinct | Fold::Estimate => with,
        })
    }

    fn merge_rows(&mut self, merge: Merge, filter: Option<Expr>) -> Routed<Expr> {
        let mut conditions = Vec::new();
        if !matches!(merge.rows, Rows::All) {
            conditions.push(build::operator(self.weight(merge.rows)?, c">", build::bigint(0)));
        }
        conditions.extend(filter.map(|filter| self.per_cell(filter)).transpose()?);
        let filter = (!conditions.is_empty()).then(|| build::and(conditions));
        let partial = self.partial(merge, merge.fact.argument, &mut None)?;
        let (of, Shape::Aggregate(call)) = (partial.type_oid(), merge.original.shape()) else {
            unreachable!("it is an aggregate")
        };
        Ok(match merge.fact.fold {
            Fold::Count => total(partial, filter),
            Fold::Sum => {
                let sum = match of {
                    pg_sys::INTERVALOID => pg_sys::F_SUM_INTERVAL,
                    pg_sys::MONEYOID => pg_sys::F_SUM_MONEY,
                    _ => pg_sys::F_SUM_NUMERIC,
                };
                build::aggregate(sum.into(), of, &[partial], filter)
            }
            Fold::Extreme(_) => {
                build::aggregate(call.function, merge.original.type_oid(), &[partial], filter)
            }
            Fold::Distinct => {
                build::aggregate(ours("merge_distinct"), pg_sys::INT8OID, &[partial], filter)
            }
            Fold::Estimate => {
                let bits = call
                    .arguments
                    .get(1)
                    .copied()
                    .unwrap_or_else(|| build::null(pg_sys::INT4OID, Oid::INVALID));
                build::aggregate(ours("merge_estimate"), pg_sys::INT8OID, &[partial, bits], filter)
            }
        })
    }

    /// What a cell contributes for `value`. `sets` is the one measure whose sets are being united.
    pub fn partial(&mut self, merge: Merge, value: Expr, sets: &mut Option<usize>) -> Routed<Expr> {
        if value.present().is_none() {
            return self.weight(merge.rows);
        }
        let (bare, fold) = (merge.fact.over(value).argument, merge.fact.fold);
        let stored = self.as_stored(bare, 0).map(|(own, _)| Fact { argument: own, ..merge.fact });
        let partial = match (stored.map(|fact| (fact, self.fact_number(fact))), bare.shape()) {
            (Some((fact, Ok(number))), _)
                if self.is_whole(merge.rows, fact.argument.unlabelled()) =>
            {
                let is_set = matches!(fold, Fold::Distinct | Fold::Estimate);
                Refusal::when(
                    is_set && *sets.get_or_insert(number) != number,
                    "A distinct count mixes two measures.",
                )?;
                self.column(Output::Fact(number), 0, self.position.nulling)
            }
            (Some((fact, Ok(_))), _) if matches!(merge.rows, Rows::Without(it) if it == fact.argument.unlabelled()) => {
                self.nothing(merge, bare)
            }
            _ if bare.is_null_constant() => self.nothing(merge, bare),
            (_, Shape::Case(results)) => {
                let results = results
                    .iter()
                    .map(|&result| self.partial(merge, result, sets))
                    .collect::<Routed<Vec<_>>>()?;
                self.per_cell(build::with_results(bare, &results))?
            }
            (missing, _) => self
                .tentatively(|this| this.repeated(merge, bare))
                .or_else(|refusal| self.converted(merge, bare, sets).ok_or(refusal))
                .map_err(|refusal| match missing {
                    Some((_, Err(no_measure))) => no_measure,
                    Some(_) => Refusal::new(TWO_VALUES),
                    None => refusal,
                })?,
        };
        Ok(if matches!(fold, Fold::Extreme(_)) {
            build::relabel(partial, build::type_of(value))
        } else {
            partial
        })
    }

    /// Whether the rows include all those in which `measured` is not NULL.
    fn is_whole(&self, rows: Rows, measured: Expr) -> bool {
        self.required.is_none_or(|required| required == measured)
            && match rows {
                Rows::All => true,
                Rows::With(tested) => tested == measured,
                Rows::Without(_) => false,
            }
    }

    /// The partial result of no values.
    fn nothing(&self, merge: Merge, value: Expr) -> Expr {
        match merge.fact.fold {
            Fold::Distinct | Fold::Estimate => {
                build::null(catalog::our_type("cell_set"), Oid::INVALID)
            }
            _ => build::null(
                Fact { argument: value, ..merge.fact }.value_type(),
                if matches!(merge.fact.fold, Fold::Extreme(_)) {
                    value.collation()
                } else {
                    Oid::INVALID
                },
            ),
        }
    }

    /// The partial result of a value that all the rows of a cell share.
    fn repeated(&mut self, merge: Merge, value: Expr) -> Routed<Expr> {
        match merge.fact.fold {
            Fold::Count => {
                let is_present = self.per_cell(build::null_test(value, false))?;
                Ok(build::choose(is_present, self.weight(merge.rows)?, build::bigint(0)))
            }
            Fold::Sum
                if (Fact { argument: value, ..merge.fact }).value_type() == pg_sys::NUMERICOID =>
            {
                let [value, weight] = [self.per_cell(value)?, self.weight(merge.rows)?]
                    .map(|it| build::cast(it, pg_sys::NUMERICOID));
                Ok(build::operator(value, c"*", weight))
            }
            Fold::Extreme(order) => match (self.time_column(value, 0), merge.rows, self.required) {
                (Some(nulling), Rows::All, None) if catalog::is_built_in(order) => {
                    let end = if catalog::operator_name(order) == ">" {
                        Output::LastTime
                    } else {
                        Output::FirstTime
                    };
                    Ok(self.column(end, 0, nulling))
                }
                _ => self.per_cell(value),
            },
            _ => {
                self.per_cell(value)?;
                Err(Refusal::new("An aggregate mixes a measure with other values."))
            }
        }
    }

    /// How many of a cell's rows these are.
    fn weight(&mut self, rows: Rows) -> Routed<Expr> {
        let required = self.required;
        let mut count = |argument: Option<Expr>, if_unmatched| {
            let number = self.fact_number(Fact::count_of(argument.unwrap_or(Expr::NONE)))?;
            let count = self.column(Output::Fact(number), 0, self.position.nulling);
            // An outer join makes one row of NULLs where it finds no cell.
            Ok(if self.position.is_nullable {
                build::coalesce(&[count, build::bigint(if_unmatched)])
            } else {
                count
            })
        };
        match rows {
            Rows::All => count(required, 1),
            Rows::With(tested) | Rows::Without(tested)
                if required.is_some_and(|it| it != tested) =>
            {
                Err(Refusal::new(TWO_VALUES))
            }
            Rows::With(tested) => count(Some(tested), 0),
            Rows::Without(tested) => {
                Ok(build::operator(count(required, 1)?, c"-", count(Some(tested), 0)?))
            }
        }
    }
}
