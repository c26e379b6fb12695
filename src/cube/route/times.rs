//! Turns expressions over the time column into outputs of the scan.
//!
//! What is decided here only keeps hopeless queries away from the cube. The scan proves for each
//! segment that an output is [constant](crate::cube::time) in it, and otherwise reads it live.

use std::ffi::CStr;

use pgrx::pg_sys::{NodeTag, Oid, ParamListInfo};

use super::cells::{Rewriter, is_above_rows};
use super::refusal::Refusal;
use super::series;
use crate::cube::definition::SegmentKey;
use crate::cube::scan::Output;
use crate::pg::calendar::{Span, TimeType};
use crate::pg::evaluate::{self, Evaluator};
use crate::pg::time_chain::{Chain, TimeColumn};
use crate::pg::tree::{self, Expr, Shape};
use crate::pg::version::NullingJoins;
use crate::pg::{build, calendar, catalog, transaction};

/// Each comparison, and the one that it is with its operands exchanged.
const COMPARISONS: [(&CStr, &CStr); 6] =
    [(c"<", c">"), (c"<=", c">="), (c">", c"<"), (c">=", c"<="), (c"=", c"="), (c"<>", c"<>")];

impl Rewriter<'_> {
    /// The column with the buckets, at `depth`. If that is also a dimension, it is used as one.
    pub fn time_column(&self, node: Expr, depth: u32) -> Option<NullingJoins> {
        let time = self
            .definition
            .segment_column
            .filter(|_| self.definition.segmenting.bucket().is_some())?;
        let Shape::Column(column) = node.shape() else { return None };
        let is_it = (column.varno, column.varlevelsup, Some(column.varattno))
            == (self.table, depth, time.column_number());
        (is_it && !self.definition.dimensions.contains(&time)).then(|| NullingJoins::of(column))
    }

    /// An expression over the time column as one over outputs, if few buckets are cut by it.
    pub fn over_time(&mut self, node: Expr, depth: u32) -> Option<Expr> {
        if !matches!(node.shape(), Shape::Call(_) | Shape::NullTest { .. }) {
            return None;
        }
        let mut nulling = None;
        node.any(|part, deeper| {
            nulling = self.time_column(part, depth).filter(|_| deeper == 0);
            nulling.is_some()
        });
        let nulling = nulling?;
        let Some((chain, value)) = self.chain(node, depth) else {
            return self.comparison(node, depth, nulling);
        };
        if !self.is_safe_for_all_rows(node, &chain, value) {
            return None;
        }
        if !chain.is_bound() && !self.fits_buckets(value) {
            self.too_fine =
                self.too_fine.filter(|outer| outer.any(|part, _| part == value)).or(Some(value));
            return None;
        }
        let output = self.time_output(value, depth, nulling);
        Some(match node.shape() {
            // The output is NULL where an outer join found no cell.
            Shape::NullTest { is_null, .. } if self.position.is_nullable => {
                build::coalesce(&[output, build::boolean(is_null)])
            }
            _ => output,
        })
    }

    /// Why `own`, in the definition's terms, was left over, if it is the time column.
    pub fn too_fine_refusal(&self, own: Expr) -> Option<Refusal> {
        let (name, cube, options) =
            (self.show(own), self.definition.name(), &self.definition.options);
        let bucket =
            options.bucket.as_ref().filter(|_| Some(own) == self.definition.segment_column)?;
        let shown = self
            .too_fine
            .filter(|it| !it.any(|node, _| is_unknown(node)))
            .map_or(name.clone(), |it| self.show(it).replace("VALUE", &name));
        let zone = options.time_zone.as_ref().map_or(String::new(), |zone| format!(" in {zone}"));
        let reason = format!(
            "{shown} is not the same throughout a bucket of {cube}, which is one {bucket}{zone}."
        );
        Some(
            Refusal::new(reason)
                .remedy("Use a shorter bucket, or the time zone that the queries use."),
        )
    }

    /// The steps from the time column to `node`, and `node` with a placeholder for that column.
    fn chain(&self, node: Expr, depth: u32) -> Option<(Chain, Expr)> {
        let is_time = |part: Expr| self.time_column(part, depth).is_some();
        let chain = Chain::of(node, &is_time, &|operand| is_fixed(operand, depth))?;
        let value = node.rewrite(|part, deeper| {
            (deeper == 0 && is_time(part)).then(|| build::placeholder(part.type_oid()))
        });
        Some((chain, value))
    }

    fn time_output(&mut self, value: Expr, depth: u32, nulling: NullingJoins) -> Expr {
        let at = self.times.iter().position(|&known| known == value).unwrap_or_else(|| {
            self.times.push(value);
            self.times.len() - 1
        });
        self.column(Output::Time(at), depth, nulling)
    }

    /// The scan works out its outputs for every time, even one that a CASE or WHERE would have left
    /// out. So a step that could fail then must stay in the query.
    fn is_safe_for_all_rows(&self, node: Expr, chain: &Chain, value: Expr) -> bool {
        if chain.fails_for_some_times() {
            return self.position.conditions == [node];
        }
        let guards =
            |part: Expr, _| part.tag() == NodeTag::T_CaseExpr && part.any(|it, _| it == node);
        if !chain.has_options() || !tree::any_in(&self.query, guards) {
            return true;
        }
        let works = || {
            // SAFETY: zero is a time of each of the three types.
            time_column_now(value, self.parameters).map(|it| unsafe { it.at(Some(0.into())) })
        };
        transaction::if_data_allows(works).flatten().is_some()
    }

    /// Whether `value` is constant in most of a few buckets.
    fn fits_buckets(&self, value: Expr) -> bool {
        let Some(column) = time_column_now(value, self.parameters) else { return true };
        let bucket = self.definition.segmenting.bucket().expect("there is a time column");
        let keys = self
            .manifest
            .into_iter()
            .flat_map(|it| it.leaves.values())
            .flat_map(|leaf| leaf.segments.keys());
        let (all, tick) =
            (bucket.of.all(), if bucket.of == TimeType::Date { calendar::DAY } else { 1 });
        let is_finite = |span: &Span| span.0 != all.0 && span.1 != all.1;
        let mut spans: Vec<Span> = keys
            .filter_map(|key| if let SegmentKey::Span(span) = *key { Some(span) } else { None })
            .filter(is_finite)
            .collect();
        if spans.is_empty() {
            spans.push(bucket.around(calendar::now() / tick));
        }
        // Not the ends: a query leaves out a time such as 9999-12-31, and may fail on it.
        let tried = [1, 2, 3, 4, 5].map(|sixths| spans[(spans.len() - 1) * sixths / 6]);
        tried.into_iter().filter(|&span| column.is_constant(span)).count() > tried.len() / 2
    }

    /// A comparison of a time that varies within buckets, which is no chain but cuts only a few.
    fn comparison(&mut self, node: Expr, depth: u32, nulling: NullingJoins) -> Option<Expr> {
        let Shape::Call(call) = node.shape() else { return None };
        let name = catalog::operator_name(call.operator.filter(|&it| catalog::is_built_in(it))?);
        let &(written, exchanged) =
            COMPARISONS.iter().find(|it| it.0.to_bytes() == name.as_bytes())?;
        let &[left, right] = &call.arguments[..] else { return None };
        let (time, value, operator, other) =
            [(left, written, right), (right, exchanged, left)].into_iter().find_map(
                |(time, operator, other)| Some((time, self.chain(time, depth)?.1, operator, other)),
            )?;
        let types = (TimeType::of(time.type_oid())?, TimeType::of(other.type_oid())?);
        if self.fits_buckets(value) {
            return None;
        }
        let is_repeatable = is_fixed(other, depth) && !series::may_vary(other);
        let mut bound =
            |operator| self.over_time(build::operator(time, operator, other.copy()), depth);
        match operator.to_bytes() {
            b"=" if is_repeatable => Some(build::and(vec![bound(c">=")?, bound(c"<=")?])),
            b"<>" if is_repeatable => Some(build::or(vec![bound(c"<")?, bound(c">")?])),
            b"=" | b"<>" => None,
            _ if depth > 0 => None,
            _ => self.against_series((value, operator, other), types, nulling),
        }
    }

    /// A comparison with a column of a series of dates, such as `ts >= days.day`. The scan is given
    /// all the series' values, and reads live where one of them cuts a bucket.
    fn against_series(
        &mut self,
        (value, operator, other): (Expr, &CStr, Expr),
        (own, others): (TimeType, TimeType),
        nulling: NullingJoins,
    ) -> Option<Expr> {
        // The comparison converts to the later of the two types.
        let common = if own as u8 >= others as u8 { own } else { others }.oid();
        let cuts = series::all_values(self.query, other, common, self.table)?;
        let is_later = [c">=", c"<"].contains(&operator);
        let arguments = [build::cast(value, common), cuts, build::boolean(is_later)];
        let value = build::call_returning(
            catalog::our_function("cut_at")?,
            common,
            Oid::INVALID,
            &arguments,
        );
        self.query.hasSubLinks = true;
        Some(build::operator(self.time_output(value, 0, nulling), operator, other.copy()))
    }
}

/// An expression over the placeholder for the time, ready to run, if all its operands are known now.
pub fn time_column_now(value: Expr, parameters: ParamListInfo) -> Option<TimeColumn> {
    if value.contains(NodeTag::T_SubLink) {
        return None;
    }
    // SAFETY: the parameters are the planner's.
    let known = unsafe { evaluate::as_of_now(value, parameters) };
    (!known.any(|node, _| is_unknown(node)))
        .then(|| TimeColumn::new(known, Evaluator::standalone()))
}

/// Whether a node has a value only when the query runs.
fn is_unknown(node: Expr) -> bool {
    [NodeTag::T_Var, NodeTag::T_Param, NodeTag::T_SubLink].contains(&node.tag())
}

/// Whether an operand at `depth` can be worked out before the table is read.
fn is_fixed(operand: Expr, depth: u32) -> bool {
    !is_case_test(operand)
        && !operand.any(|node, deeper| match node.shape() {
            Shape::Column(column) => depth > 0 || column.varlevelsup == deeper,
            Shape::Aggregate(call) => call.levels_up >= deeper,
            _ if node.tag() == NodeTag::T_SubLink => depth > 0,
            _ => deeper == 0 && is_above_rows(node),
        })
}

/// Whether it is the `x` that `CASE x WHEN` compares, which has a value only inside the CASE.
fn is_case_test(operand: Expr) -> bool {
    match operand.unlabelled().shape() {
        Shape::Call(cast) => cast.arguments.into_iter().any(is_case_test),
        _ => operand.unlabelled().tag() == NodeTag::T_CaseTestExpr,
    }
}
