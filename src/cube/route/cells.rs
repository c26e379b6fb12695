//! Turns the expressions of a level from ones over a table's rows into ones over a cube's cells.

use pgrx::pg_sys::{self, NodeTag, Oid, ParamListInfo, RTEKind};

use super::joins::Position;
use super::query::Query;
use super::refusal::{Refusal, Routed};
use crate::cube::definition::{Definition, Fact, Fold, SegmentKey, Span, TimeType};
use crate::cube::scan::{Output, Request};
use crate::cube::storage::Manifest;
use crate::cube::time::{Chain, TimeColumn};
use crate::pg::evaluate::{self, Evaluator};
use crate::pg::nodes::{self, list_of, make};
use crate::pg::tree::{self, Expr, FunctionCall, Shape};
use crate::pg::version::NullingJoins;
use crate::pg::{build, calendar, catalog};

type ColumnType = (Oid, i32, Oid);
type Columns = Vec<(String, ColumnType)>;

pub struct Rewriter<'level> {
    pub definition: &'level Definition,
    manifest: Option<&'level Manifest>,
    query: Query,
    /// The numbers of the table's entry, and of the one that the cells will get.
    table: i32,
    cells: i32,
    pub position: &'level Position,
    parameters: ParamListInfo,
    pub request: Request,
    times: Vec<Expr>,
    /// What the query requires not to be NULL, which leaves only some rows of each cell.
    pub required: Option<Expr>,
    /// The last expression over the time column that turned out too fine.
    too_fine: Option<Expr>,
}

impl<'level> Rewriter<'level> {
    pub fn new(
        definition: &'level Definition,
        manifest: Option<&'level Manifest>,
        (query, table): (Query, i32),
        position: &'level Position,
        parameters: ParamListInfo,
    ) -> Self {
        let request = Request {
            cube: definition.view.to_u32(),
            outputs: vec![Output::Fact(0)],
            ..Request::default()
        };
        let cells = query.entry_count() + 1;
        Self {
            definition,
            manifest,
            query,
            table,
            cells,
            position,
            parameters,
            request,
            times: Vec::new(),
            required: None,
            too_fine: None,
        }
    }

    /// The conditions that use the table alone, in the definition's terms.
    pub fn conditions_on_source(&self) -> Vec<Expr> {
        self.position
            .conditions
            .iter()
            .filter_map(|&it| self.in_own_terms(it, 0))
            .map(|it| it.0)
            .collect()
    }

    pub fn rewrite_query(&mut self) -> Routed<()> {
        let (mut query, table, cells) = (self.query, self.table, self.cells);
        self.rewrite_required()?;
        self.rewrite_keys()?;
        let mut outcome = Ok(());
        tree::rewrite_in(&mut query, |node, depth| match node.get::<pg_sys::RangeTblRef>() {
            Some(reference) if depth == 0 && reference.rtindex == table => {
                // SAFETY: the node is whole.
                Some(unsafe { Expr::new(make::<pg_sys::RangeTblRef>(|it| it.rtindex = cells)) })
            }
            _ => self.replace_or_note(node, depth, &mut outcome),
        });
        super::wrappers::anchor_constant_keys(&mut query, || {
            self.column(Output::Fact(0), 0, self.position.nulling)
        });
        outcome
    }

    /// The request, its expressions over the time column, and the name and type of each output.
    pub fn finish(self) -> Routed<(Request, Vec<Expr>, Columns)> {
        let has_ends = self
            .request
            .outputs
            .iter()
            .any(|it| [Output::FirstTime, Output::LastTime].contains(it));
        if has_ends && self.request.dimensions() != 0 {
            let column = self.show(self.definition.segment_column.unwrap_or(Expr::NONE));
            return Err(Refusal::new(format!(
                "Only whole segments know their first and last {column}."
            ))
            .remedy(format!("Add min({column}) and max({column}) to measures.")));
        }
        let columns = self
            .request
            .outputs
            .iter()
            .map(|&it| (it.name(self.definition), self.type_of(it)))
            .collect();
        Ok((self.request, self.times, columns))
    }

    /// `WHERE id IS NOT NULL` keeps the cells that have an id.
    fn rewrite_required(&mut self) -> Routed<()> {
        for &condition in &self.position.conditions {
            let Shape::NullTest { argument, is_null: false } = condition.shape() else { continue };
            if let Some(own) =
                self.counted_only(argument).filter(|&own| self.required.is_none_or(|it| it == own))
            {
                let nulling = self.in_own_terms(argument, 0).map_or(NullingJoins::NONE, |it| it.1);
                let count =
                    self.column(Output::Fact(self.fact_number(Fact::count_of(own))?), 0, nulling);
                let test = build::operator(count, c">", build::bigint(0));
                let is_it = |node: Expr, _| (node.raw::<()>() == condition.raw()).then_some(test);
                self.query.jointree = self.query.join_tree().rewrite(is_it).raw();
                self.required = Some(own);
                break;
            }
        }
        Ok(())
    }

    /// An expression that contains a key must keep containing it, to be NULL where that is.
    fn rewrite_keys(&mut self) -> Routed<()> {
        let mut keys = Vec::new();
        // SAFETY: the list is of clauses that each refer to a target entry.
        for key in unsafe {
            Expr::all(pg_sys::get_sortgrouplist_exprs(
                self.query.groupClause,
                self.query.targetList,
            ))
        } {
            keys.push((key, self.per_cell(key)?));
        }
        let mut replace = |node: Expr, depth| match node.tag() {
            _ if depth > 0 => Some(node),
            NodeTag::T_Aggref => Some(node),
            _ => keys.iter().find(|key| key.0 == node).map(|key| key.1.copy()),
        };
        // SAFETY: both are whole, or null.
        unsafe {
            self.query.targetList = Expr::new(self.query.targetList).rewrite(&mut replace).raw();
            self.query.havingQual = Expr::new(self.query.havingQual).rewrite(&mut replace).raw();
        }
        Ok(())
    }

    /// An expression that is the same for all the rows of a cell, as one over the cell.
    pub fn per_cell(&mut self, expression: Expr) -> Routed<Expr> {
        self.per_cell_below(expression, Expr::NONE)
    }

    /// As [`Self::per_cell`], with `top` itself left as it is.
    pub fn per_cell_below(&mut self, expression: Expr, top: Expr) -> Routed<Expr> {
        self.tentatively(|this| {
            let mut outcome = Ok(());
            let rewritten = expression.rewrite(|node, depth| {
                (node.raw::<()>() != top.raw())
                    .then(|| this.replace_or_note(node, depth, &mut outcome))?
            });
            outcome.map(|()| rewritten)
        })
    }

    /// If `attempt` fails, the columns that it asked for are not read.
    pub fn tentatively<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Routed<T>) -> Routed<T> {
        let before = (self.request.clone(), self.times.len());
        attempt(self).inspect_err(|_| {
            self.request = before.0;
            self.times.truncate(before.1);
        })
    }

    fn replace_or_note(
        &mut self,
        node: Expr,
        depth: u32,
        outcome: &mut Routed<()>,
    ) -> Option<Expr> {
        if outcome.is_err() {
            return Some(node);
        }
        self.replace(node, depth).unwrap_or_else(|refusal| {
            *outcome = Err(refusal);
            Some(node)
        })
    }

    /// `None` leaves it to the node's children.
    fn replace(&mut self, node: Expr, depth: u32) -> Routed<Option<Expr>> {
        if let Shape::Aggregate(call) = node.shape()
            && call.levels_up == depth
        {
            Refusal::when(depth > 0, "An aggregate over the table is inside a subquery.")?;
            return self.merge(node).map(Some);
        }
        if let Some((number, nulling)) = self.dimension(node, depth) {
            return Ok(Some(self.column(Output::Dimension(number), depth, nulling)));
        }
        if let Some(rewritten) = self.over_time(node, depth) {
            return Ok(Some(rewritten));
        }
        match node.shape() {
            Shape::Column(column) if (column.varno, column.varlevelsup) == (self.table, depth) => {
                Err(self.not_a_dimension(node, depth))
            }
            _ => Ok(None),
        }
    }

    fn not_a_dimension(&self, column: Expr, depth: u32) -> Refusal {
        let own = self.in_own_terms(column, depth).map_or(column, |it| it.0);
        if own.column_number().is_none() {
            return Refusal::new("The query uses whole rows or system columns.");
        }
        let (name, cube, options) =
            (self.show(own), self.definition.name(), &self.definition.options);
        match &options.bucket {
            Some(bucket) if Some(own) == self.definition.segment_column => {
                let shown = self
                    .too_fine
                    .filter(|it| !it.any(|node, _| is_unshowable(node)))
                    .map_or(name.clone(), |it| self.show(it).replace("VALUE", &name));
                let zone =
                    options.time_zone.as_ref().map_or(String::new(), |zone| format!(" in {zone}"));
                Refusal::new(format!("{shown} is not the same throughout a bucket of {cube}, which is one {bucket}{zone}."))
                    .remedy("Use a shorter bucket, or the time zone that the queries use.")
            }
            _ => Refusal::new(format!("{name} is not a dimension of {cube}."))
                .remedy(format!("Add {name} to dimensions.")),
        }
    }

    pub fn show(&self, own: Expr) -> String {
        own.show(self.definition.source)
    }

    /// An expression over the table alone, as a definition would have it, and what can make it NULL.
    pub fn in_own_terms(&self, expression: Expr, depth: u32) -> Option<(Expr, NullingJoins)> {
        let mut nulling = None;
        let is_foreign = expression.any(|node, _| match node.shape() {
            Shape::Column(column) => {
                nulling = Some(NullingJoins::of(column));
                (column.varno, column.varlevelsup) != (self.table, depth) || column.varattno <= 0
            }
            _ => node.tag() == NodeTag::T_SubLink || is_above_rows(node),
        });
        let nulling = nulling.filter(|_| !is_foreign)?;
        let own = expression.rewrite(|node, _| {
            let Shape::Column(column) = node.shape() else { return None };
            Some(build::column(1, column.varattno, build::type_of(node)))
        });
        Some((own, nulling))
    }

    /// As [`Self::in_own_terms`], if a column of the cells could stand for it.
    pub fn as_stored(&self, expression: Expr, depth: u32) -> Option<(Expr, NullingJoins)> {
        // Where a join has put NULLs in place of the table, such a column is NULL too.
        self.in_own_terms(expression, depth)
            .filter(|it| !self.position.is_nullable || it.0.is_strict())
    }

    fn dimension(&self, node: Expr, depth: u32) -> Option<(usize, NullingJoins)> {
        let dimensions = &self.definition.dimensions;
        dimensions.iter().find(|dimension| dimension.tag() == node.tag())?;
        let (own, nulling) = self.as_stored(node, depth)?;
        Some((dimensions.iter().position(|&dimension| dimension == own)?, nulling))
    }

    /// In the definition's terms, if cells know how often it is NULL but not in which rows.
    pub fn counted_only(&self, expression: Expr) -> Option<Expr> {
        let own = self.as_stored(expression.unlabelled(), 0)?.0;
        (self.definition.facts.contains(&Fact::count_of(own))
            && !self.definition.dimensions.contains(&own))
        .then_some(own)
    }

    /// `fact` is in the definition's terms.
    pub fn fact_number(&self, fact: Fact) -> Routed<usize> {
        self.definition.facts.iter().position(|&known| known == fact).ok_or_else(|| {
            let argument = self.show(fact.argument);
            let measure = match fact.fold {
                Fold::Count => format!("count({argument})"),
                Fold::Sum => format!("sum({argument})"),
                Fold::Extreme(order) if catalog::operator_name(order) == ">" => {
                    format!("max({argument})")
                }
                Fold::Extreme(_) => format!("min({argument})"),
                Fold::Distinct => format!("count(DISTINCT {argument})"),
                Fold::Estimate => format!("approx_count_distinct({argument})"),
            };
            Refusal::new(format!("{measure} is not a measure of {}.", self.definition.name()))
                .remedy(format!("Add {measure} to measures."))
        })
    }

    /// A reference to an output of the cells.
    pub fn column(&mut self, output: Output, depth: u32, nulling: NullingJoins) -> Expr {
        let outputs = &mut self.request.outputs;
        let place = outputs.iter().position(|&it| it == output).unwrap_or_else(|| {
            outputs.push(output);
            outputs.len() - 1
        });
        let column = build::column(self.cells, place as i16 + 1, self.type_of(output));
        // SAFETY: it is a new column.
        let fields = unsafe { &mut *column.raw::<pg_sys::Var>() };
        fields.varlevelsup = depth;
        nulling.assign_to(fields);
        column
    }

    fn type_of(&self, output: Output) -> ColumnType {
        match output {
            Output::Dimension(number) => build::type_of(self.definition.dimensions[number]),
            Output::Fact(number) => match self.definition.facts[number] {
                Fact { fold: Fold::Extreme(_), argument, .. } => build::type_of(argument),
                Fact { fold: Fold::Distinct | Fold::Estimate, .. } => {
                    (catalog::our_type("cell_set"), -1, Oid::INVALID)
                }
                fact => (fact.value_type(), -1, Oid::INVALID),
            },
            Output::Time(at) => build::type_of(self.times[at]),
            Output::FirstTime | Output::LastTime => {
                build::type_of(self.definition.segment_column.expect("it has buckets"))
            }
        }
    }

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

    /// An output for an expression over the time column, if few buckets are cut by it.
    fn over_time(&mut self, node: Expr, depth: u32) -> Option<Expr> {
        let is_test = node.tag() == NodeTag::T_NullTest;
        let mut nulling = None;
        let may_be_chain =
            matches!(node.shape(), Shape::Call(_)) || is_test && !self.position.is_nullable;
        if !may_be_chain
            || !node.any(|part, deeper| {
                deeper == 0 && {
                    nulling = self.time_column(part, depth);
                    nulling.is_some()
                }
            })
        {
            return None;
        }
        let nulling = nulling?;
        let is_time = |part: Expr| self.time_column(part, depth).is_some();
        let Some(chain) = Chain::of(node, &is_time, &|operand| is_fixed(operand, depth)) else {
            let Shape::Call(call) = node.shape() else { return None };
            return self.against_series(node, &call, nulling).filter(|_| depth == 0);
        };
        let value = node.rewrite(|part, deeper| {
            (deeper == 0 && is_time(part)).then(|| build::placeholder(part.type_oid()))
        });
        if !chain.is_bound() && !self.fits_buckets(value) {
            self.too_fine =
                self.too_fine.filter(|outer| outer.any(|part, _| part == value)).or(Some(value));
            return None;
        }
        Some(self.time_output(value, depth, nulling))
    }

    fn time_output(&mut self, value: Expr, depth: u32, nulling: NullingJoins) -> Expr {
        let at = self.times.iter().position(|&known| known == value).unwrap_or_else(|| {
            self.times.push(value);
            self.times.len() - 1
        });
        self.column(Output::Time(at), depth, nulling)
    }

    /// Whether `value` is constant in most of a few buckets. The scan tests each one again.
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
        [0, spans.len() / 2, spans.len() - 1]
            .into_iter()
            .filter(|&at| column.is_constant(spans[at]))
            .count()
            >= 2
    }

    /// A comparison of the time with a column of a series of dates, such as `ts >= days.day`. The
    /// scan is given all the series' values, and reads live where one of them cuts a bucket.
    fn against_series(
        &mut self,
        node: Expr,
        call: &FunctionCall,
        nulling: NullingJoins,
    ) -> Option<Expr> {
        let operator =
            call.operator.filter(|&it| catalog::is_built_in(it)).map(catalog::operator_name)?;
        let place =
            call.arguments.iter().position(|it| self.time_column(it.unlabelled(), 0).is_some())?;
        let (time, other) = (call.arguments[place], *call.arguments.get(1 - place)?);
        let is_later = match (operator.as_str(), place) {
            (">=" | "<", 0) | ("<=" | ">", 1) => true,
            (">=" | "<" | "<=" | ">", _) => false,
            _ => return None,
        };
        // The comparison must convert the other operand, and not the time.
        let (own, others) = (TimeType::of(time.type_oid())?, TimeType::of(other.type_oid())?);
        let cuts = self.all_values(other, own.oid()).filter(|_| others as u8 <= own as u8)?;
        let arguments = [build::placeholder(own.oid()), cuts, build::boolean(is_later)];
        let value = build::call_returning(
            catalog::our_function("cut_at")?,
            own.oid(),
            Oid::INVALID,
            &arguments,
        );
        let column = self.time_output(value, 0, nulling);
        self.query.hasSubLinks = true;
        Some(node.rewrite(|part, _| (part.raw::<()>() == time.raw()).then_some(column)))
    }

    /// `ARRAY(SELECT value::type FROM entry)`, for a value over one entry that gives the same rows
    /// each time it is read.
    fn all_values(&self, value: Expr, of: Oid) -> Option<Expr> {
        let mut number = None;
        let is_mixed = value.any(|node, _| match node.shape() {
            Shape::Column(column) => {
                column.varlevelsup > 0 || *number.get_or_insert(column.varno) != column.varno
            }
            _ => node.tag() == NodeTag::T_SubLink || is_above_rows(node),
        });
        let number = number
            .filter(|&it| it != self.table && it != self.cells && !is_mixed && value.is_strict())?;
        let entry = self.query.entry(number);
        let may_vary = |node: Expr, _| {
            node.get::<pg_sys::Query>().is_some_and(|it| {
                !(it.limitCount.is_null() && it.limitOffset.is_null())
                    || it.hasDistinctOn
                    || it.hasWindowFuncs
            })
        };
        let is_plain =
            entry.securityQuals.is_null() && entry.tablesample.is_null() && !entry.lateral;
        // SAFETY: the entry is whole, and is copied for a level one deeper.
        unsafe {
            if !is_plain
                || entry.rtekind == RTEKind::RTE_SUBQUERY && Expr::new(entry.subquery).any(may_vary)
            {
                return None;
            }
            let copy = Expr::new(entry).copy().raw::<pg_sys::RangeTblEntry>();
            let own = value.rewrite(|node, _| {
                let Shape::Column(column) = node.shape() else { return None };
                Some(build::column(1, column.varattno, build::type_of(node)))
            });
            let series = make::<pg_sys::Query>(|series| {
                (series.commandType, series.rtable) =
                    (pg_sys::CmdType::CMD_SELECT, list_of([copy]));
                series.targetList = build::target_list(&[build::cast(own, of)]);
                series.jointree = pg_sys::makeFromExpr(
                    list_of([make::<pg_sys::RangeTblRef>(|it| it.rtindex = 1)]),
                    std::ptr::null_mut(),
                );
                series.hasSubLinks = true;
                crate::pg::version::require_no_privileges(series, copy);
            });
            pg_sys::IncrementVarSublevelsUp_rtable((*series).rtable, 1, 0);
            Some(Expr::new(nodes::make::<pg_sys::SubLink>(|link| {
                (link.subLinkType, link.subselect, link.location) =
                    (pg_sys::SubLinkType::ARRAY_SUBLINK, series.cast(), -1);
            })))
        }
    }
}

/// An expression over the placeholder for the time, ready to run, if all its operands are known now.
pub fn time_column_now(value: Expr, parameters: ParamListInfo) -> Option<TimeColumn> {
    if value.contains(NodeTag::T_SubLink) {
        return None;
    }
    // SAFETY: the parameters are the planner's.
    let known = unsafe { evaluate::as_of_now(value, parameters) };
    (!known.any(|node, _| is_unshowable(node)))
        .then(|| TimeColumn::new(known, Evaluator::standalone()))
}

fn is_unshowable(node: Expr) -> bool {
    [NodeTag::T_Var, NodeTag::T_Param, NodeTag::T_SubLink].contains(&node.tag())
}

/// Whether a node takes its value from something that a row alone does not give.
fn is_above_rows(node: Expr) -> bool {
    [NodeTag::T_Aggref, NodeTag::T_GroupingFunc, NodeTag::T_WindowFunc].contains(&node.tag())
        || node
            .get::<pg_sys::Param>()
            .is_some_and(|it| it.paramkind != pg_sys::ParamKind::PARAM_EXTERN)
        || node.returns_set()
}

/// Whether an operand at `depth` can be worked out before the table is read.
fn is_fixed(operand: Expr, depth: u32) -> bool {
    let is_free_test = operand.tag() == NodeTag::T_CaseTestExpr;
    !is_free_test
        && !operand.any(|node, deeper| match node.shape() {
            Shape::Column(column) => depth > 0 || column.varlevelsup == deeper,
            Shape::Aggregate(call) => call.levels_up >= deeper,
            _ if node.tag() == NodeTag::T_SubLink => depth > 0,
            _ => deeper == 0 && is_above_rows(node),
        })
}
