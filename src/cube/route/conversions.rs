//! Casts and arithmetic inside an aggregate that can as well be done after a cell's rows are folded.
//!
//! Each is exact and cannot fail, so `sum(items::bigint)` and `sum(amount * 100)` need no measure of
//! their own. Arithmetic on integers is left out, since it can overflow in a single row.

use pgrx::pg_sys::{self, Oid};

use super::aggregates::Merge;
use super::cells::Rewriter;
use super::refusal::Routed;
use crate::cube::definition::Fold;
use crate::pg::tree::{Expr, Shape};
use crate::pg::{build, catalog};

impl Rewriter<'_> {
    /// As [`Self::partial`], from that of what `value` is a conversion of.
    pub fn converted(
        &mut self,
        merge: Merge,
        value: Expr,
        sets: &mut Option<usize>,
    ) -> Option<Expr> {
        let fold = merge.fact.fold;
        if let Some(integer) = widened(value) {
            return match fold {
                Fold::Count | Fold::Sum | Fold::Distinct => self.partial(merge, integer, sets).ok(),
                Fold::Extreme(order) => {
                    let merge = merge.folding(Fold::Extreme(same_order(order, integer)?));
                    Some(build::cast(self.partial(merge, integer, sets).ok()?, value.type_oid()))
                }
                // A sketch depends on the type that is hashed.
                Fold::Estimate => None,
            };
        }
        if let (Fold::Count | Fold::Distinct, Some(id)) = (fold, printed(value)) {
            return self.partial(merge, id, sets).ok();
        }
        let (Fold::Count | Fold::Sum, Shape::Call(call)) = (fold, value.shape()) else {
            return None;
        };
        let mut scaled = |measured, factor| {
            let is_exact = is_finite(factor, self.definition.source);
            is_exact.then(|| self.tentatively(|this| this.scaled(merge, measured, factor)).ok())?
        };
        match (call.function.to_u32(), &call.arguments[..]) {
            (pg_sys::F_NUMERIC_UMINUS, &[only]) => {
                scaled(only, build::cast(build::bigint(-1), pg_sys::NUMERICOID))
            }
            (pg_sys::F_NUMERIC_MUL, &[left, right]) => {
                scaled(left, right).or_else(|| scaled(right, left))
            }
            _ => None,
        }
    }

    /// The count or the sum of `measured * factor`, where the rows of a cell share the factor.
    fn scaled(&mut self, merge: Merge, measured: Expr, factor: Expr) -> Routed<Expr> {
        let (partial, factor) = (self.partial(merge, measured, &mut None)?, self.per_cell(factor)?);
        Ok(match merge.fact.fold {
            Fold::Sum => build::operator(partial, c"*", factor),
            _ => build::choose(build::null_test(factor, false), partial, build::bigint(0)),
        })
    }
}

/// Without the casts at its top that keep every value, and so also whether it is NULL.
pub fn narrowest(value: Expr) -> Expr {
    let value = value.unlabelled();
    widened(value).map_or(value, narrowest)
}

/// The integer that `value` casts to a wider type.
fn widened(value: Expr) -> Option<Expr> {
    use pg_sys::{
        F_INT4_INT2, F_INT8_INT2, F_INT8_INT4, F_NUMERIC_INT2, F_NUMERIC_INT4, F_NUMERIC_INT8,
    };
    let casts =
        [F_INT4_INT2, F_INT8_INT2, F_INT8_INT4, F_NUMERIC_INT2, F_NUMERIC_INT4, F_NUMERIC_INT8];
    let Shape::Call(call) = value.shape() else { return None };
    casts.contains(&call.function.to_u32()).then(|| call.arguments[0])
}

/// The id that `value` casts to text, if different ids give different texts and equal ones the same.
fn printed(value: Expr) -> Option<Expr> {
    use pg_sys::{INT2OID, INT4OID, INT8OID, TEXTOID, UUIDOID, VARCHAROID};
    // SAFETY: the argument of a whole tree is whole.
    let id = unsafe { Expr::new(value.get::<pg_sys::CoerceViaIO>()?.arg) };
    let is_id = [INT2OID, INT4OID, INT8OID, UUIDOID].contains(&catalog::base_type_of(id));
    (is_id && [TEXTOID, VARCHAROID].contains(&value.type_oid())).then_some(id)
}

/// The operator that orders `integer` as `order` does a wider type.
fn same_order(order: Oid, integer: Expr) -> Option<Oid> {
    let name = if catalog::operator_name(order) == ">" { c">" } else { c"<" };
    let comparison = build::operator(integer, name, integer);
    Some(comparison.get::<pg_sys::OpExpr>()?.opno).filter(|_| catalog::is_built_in(order))
}

/// Infinity times a sum is not the sum of the products. A numeric with a precision cannot hold it.
fn is_finite(factor: Expr, table: Oid) -> bool {
    match factor.shape() {
        Shape::Constant(_) => !factor.show(table).contains("Infinity"),
        Shape::Case(results) => results.into_iter().all(|it| is_finite(it, table)),
        _ => widened(factor).is_some() || factor.modifier() >= 0,
    }
}
