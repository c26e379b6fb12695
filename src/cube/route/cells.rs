//! Turns the expressions of a level from ones over a table's rows into ones over a cube's cells.

use pgrx::pg_sys::{self, NodeTag, Oid, ParamListInfo};

use super::conversions::narrowest;
use super::joins::Position;
use super::query::Query;
use super::refusal::{Refusal, Routed};
use crate::cube::definition::{Definition, Fact, Fold};
use crate::cube::scan::{Output, Request};
use crate::cube::storage::Manifest;
use crate::pg::nodes::make;
use crate::pg::tree::{self, Expr, Shape};
use crate::pg::version::NullingJoins;
use crate::pg::{build, catalog};

type ColumnType = (Oid, i32, Oid);
type Columns = Vec<(String, ColumnType)>;

pub struct Rewriter<'level> {
    pub definition: &'level Definition,
    pub manifest: Option<&'level Manifest>,
    pub query: Query,
    /// The numbers of the table's entry, and of the one that the cells will get.
    pub table: i32,
    cells: i32,
    pub position: &'level Position,
    pub parameters: ParamListInfo,
    pub request: Request,
    pub times: Vec<Expr>,
    /// What the query requires not to be NULL, which leaves only some rows of each cell.
    pub required: Option<Expr>,
    /// The last expression over the time column that turned out too fine.
    pub too_fine: Option<Expr>,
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
        let is_own = |it: &pg_sys::Var| (it.varno, it.varlevelsup) == (self.table, depth);
        match node.shape() {
            Shape::Column(column) if is_own(column) => Err(self.not_a_dimension(node, depth)),
            // A system column or the whole row is NULL only where an outer join found no row.
            Shape::NullTest { argument, is_null }
                if let Shape::Column(column) = argument.shape()
                    && is_own(column)
                    && column.varattno <= 0 =>
            {
                let rows = self.column(Output::Fact(0), depth, NullingJoins::of(column));
                Ok(Some(build::null_test(rows, is_null)))
            }
            _ => Ok(None),
        }
    }

    fn not_a_dimension(&self, column: Expr, depth: u32) -> Refusal {
        let own = self.in_own_terms(column, depth).map_or(column, |it| it.0);
        if own.column_number().is_none() {
            return Refusal::new("The query uses whole rows or system columns.");
        }
        let name = self.show(own);
        self.too_fine_refusal(own).unwrap_or_else(|| {
            Refusal::new(format!("{name} is not a dimension of {}.", self.definition.name()))
                .remedy(format!("Add {name} to dimensions."))
        })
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
        Some((over_first_entry(expression), nulling))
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
        let own = self.as_stored(narrowest(expression), 0)?.0;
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
}

/// An expression over one entry, for a query in which that is the only one.
pub fn over_first_entry(expression: Expr) -> Expr {
    expression.rewrite(|node, _| {
        let Shape::Column(column) = node.shape() else { return None };
        Some(build::column(1, column.varattno, build::type_of(node)))
    })
}

/// Whether a node takes its value from something that a row alone does not give.
pub fn is_above_rows(node: Expr) -> bool {
    [NodeTag::T_Aggref, NodeTag::T_GroupingFunc, NodeTag::T_WindowFunc].contains(&node.tag())
        || node
            .get::<pg_sys::Param>()
            .is_some_and(|it| it.paramkind != pg_sys::ParamKind::PARAM_EXTERN)
        || node.returns_set()
}
