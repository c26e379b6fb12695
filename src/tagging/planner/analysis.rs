//! Decides whether the node can answer an aggregation exactly, and describes how.
//!
//! Every `None` here leaves the query to PostgreSQL.

use pgrx::pg_sys::{self, Aggref, Expr, GroupingFunc, Node, Oid, SortGroupClause};
use tally_core::tagging::{COLUMNS_MAX, Mask};

use crate::key::{KeyType, Kind};
use crate::pg::memory::Context;
use crate::pg::nodes::{self, downcast, items, list_of};
use crate::pg::version;
use crate::tagging::definition::Definition;
use crate::tagging::description::{Description, Input, Measure, Output};
use crate::tagging::formula;

/// An aggregation in the node's terms. The expressions belong to the query being planned.
#[derive(Default)]
pub struct Analysis {
    pub description: Description,
    /// What the child has to compute.
    pub inputs: Vec<*mut Node>,
    /// What the node makes for each cell: the dimensions, then the outputs.
    pub scanned: Vec<*mut Node>,
    pub having: *mut pg_sys::List,
}

/// # Safety
/// The arguments must be the planner's, at the grouping stage.
pub unsafe fn analyze(
    root: &pg_sys::PlannerInfo,
    target: *mut pg_sys::PathTarget,
    having: *mut Node,
) -> Option<Analysis> {
    // SAFETY: all pointers come from the planner's live query tree, with the types it gives them.
    unsafe {
        let query = &*root.parse;
        if !query.hasAggs || query.hasTargetSRFs || root.numOrderedAggs == 0 {
            return None;
        }
        let mut analysis = Analysis { having: having.cast(), ..Analysis::default() };
        let clauses = items::<SortGroupClause>(version::group_clause(root));
        let has_sets = !query.groupingSets.is_null();
        for &clause in clauses {
            let key = pg_sys::get_sortgroupclause_expr(clause, root.processed_tlist);
            // References to a key are found by its expression, and never for a constant, so these
            // could not be made NULL in the sets that leave them out.
            let is_ambiguous = downcast::<pg_sys::Const>(key).is_some()
                || position(&analysis.scanned, key).is_some();
            if has_sets && is_ambiguous {
                return None;
            }
            key_type(key, Some((*clause).eqop))?;
            analysis.add_dimension(key)?;
        }
        let dimension_of = |reference: i32| {
            clauses.iter().position(|&clause| (*clause).tleSortGroupRef == reference as u32)
        };
        analysis.description.sets = if has_sets {
            let mask = |set| {
                nodes::integers(set)
                    .try_fold(0, |mask: Mask, key| Some(mask | 1 << dimension_of(key)?))
            };
            items(query.groupingSets).iter().map(|&set| mask(set)).collect::<Option<_>>()?
        } else {
            vec![(0..clauses.len()).map(|dimension| 1 << dimension).sum()]
        };

        let (carried, computed) = references([(*target).exprs.cast(), having], &analysis.scanned);
        if has_sets && !carried.is_empty() {
            return None;
        }
        for column in carried {
            analysis.description.carried |= 1 << analysis.add_dimension(column)?;
        }
        for node in computed {
            let output = match downcast::<GroupingFunc>(node) {
                Some(grouping) => {
                    let dimensions = nodes::integers(grouping.refs).map(dimension_of);
                    Output::Grouping { dimensions: dimensions.collect::<Option<_>>()? }
                }
                None => analysis.aggregate(downcast(node)?)?,
            };
            analysis.description.outputs.push(output);
            analysis.scanned.push(node);
        }
        for input in &mut analysis.inputs {
            *input = version::before_grouping(root, *input);
        }
        // Each input is computed once, wherever the query has it.
        let is_volatile = |&input: &*mut Node| pg_sys::contain_volatile_functions(input);
        let measures = analysis.description.measures.len();
        ((1..=COLUMNS_MAX).contains(&measures) && !analysis.inputs.iter().any(is_volatile))
            .then_some(analysis)
    }
}

/// The ungrouped columns, and the aggregates and GROUPING calls, that `expressions` use.
unsafe fn references(
    expressions: [*mut Node; 2],
    keys: &[*mut Node],
) -> (Vec<*mut Node>, Vec<*mut Node>) {
    let (mut columns, mut computed) = (Vec::new(), Vec::new());
    let mut visit = |node: *mut Node| {
        use pg_sys::NodeTag::{T_Aggref, T_GroupingFunc, T_PlaceHolderVar, T_Var};
        // SAFETY: the walker gives live nodes.
        unsafe {
            if position(keys, node).is_some() {
                return false;
            }
            let found = match (*node).type_ {
                T_Var | T_PlaceHolderVar => &mut columns,
                T_Aggref | T_GroupingFunc => &mut computed,
                _ => return true,
            };
            if position(found, node).is_none() {
                found.push(node);
            }
            false
        }
    };
    // SAFETY: the caller passes expressions.
    expressions.into_iter().for_each(|expression| unsafe { nodes::walk(expression, &mut visit) });
    (columns, computed)
}

pub unsafe fn position(expressions: &[*mut Node], wanted: *mut Node) -> Option<usize> {
    // SAFETY: the caller passes live nodes.
    expressions.iter().position(|&other| unsafe {
        (*other).type_ == (*wanted).type_ && pg_sys::equal(other.cast(), wanted.cast())
    })
}

/// The kind of key that tells the expression's values apart as `equality` does, or else as its
/// type's own `=` does.
unsafe fn key_type(expression: *mut Node, equality: Option<Oid>) -> Option<Kind> {
    // SAFETY: the caller passes a live expression, whose type exists.
    unsafe {
        let type_oid = pg_sys::exprType(expression);
        let wanted = pg_sys::TYPECACHE_EQ_OPR | pg_sys::TYPECACHE_LT_OPR;
        let entry = pg_sys::lookup_type_cache(type_oid, wanted as i32);
        // PostgreSQL finds only as it sorts that a record's field has no order, and raises an error.
        if equality.is_some_and(|equality| equality != (*entry).eq_opr)
            || (*entry).lt_opr == Oid::INVALID
        {
            return None;
        }
        // Whether an anonymous record can be hashed is known only from its constructor.
        if [pg_sys::RECORDOID, pg_sys::RECORDARRAYOID].contains(&type_oid) {
            let fields = items::<Node>(downcast::<pg_sys::RowExpr>(expression)?.args);
            fields.iter().try_for_each(|&field| key_type(field, None).map(drop))?;
        }
        KeyType::resolve(type_oid, pg_sys::exprCollation(expression), Context::current())
            .map(|key| key.kind())
    }
}

impl Analysis {
    unsafe fn input(&mut self, expression: *mut Node) -> Input {
        // SAFETY: the caller passes a live expression.
        unsafe { position(&self.inputs, expression) }.unwrap_or_else(|| {
            self.inputs.push(expression);
            self.inputs.len() - 1
        })
    }

    /// An argument, which must not be evaluated in the rows that `filter` rejects.
    unsafe fn filtered_input(&mut self, argument: *mut Node, filter: *mut Expr) -> Input {
        // SAFETY: the caller passes live expressions, or a null filter.
        unsafe {
            self.input(if filter.is_null() { argument } else { only_where(filter, argument) })
        }
    }

    /// The inputs for a call's arguments and for its filter, if the node applies the filter itself.
    unsafe fn arguments_and_filter(
        &mut self,
        arguments: &[*mut Node],
        filter: *mut Expr,
    ) -> Option<(Vec<Input>, Option<Input>)> {
        // SAFETY: the caller passes live expressions, or a null filter.
        unsafe {
            let input = |&argument: &*mut Node| match (*argument).type_ {
                pg_sys::NodeTag::T_Var | pg_sys::NodeTag::T_Const => Some(self.input(argument)),
                // The filter is evaluated again, and a subquery may be slow or hide a volatile call.
                _ if pg_sys::contain_subplans(filter.cast()) => None,
                _ => Some(self.filtered_input(argument, filter)),
            };
            let inputs = arguments.iter().map(input).collect::<Option<_>>()?;
            Some((inputs, (!filter.is_null()).then(|| self.input(filter.cast()))))
        }
    }

    unsafe fn add_dimension(&mut self, expression: *mut Node) -> Option<usize> {
        let dimension = Some(self.scanned.len()).filter(|&dimension| dimension < COLUMNS_MAX)?;
        // SAFETY: the caller passes a live expression.
        let input = unsafe { self.input(expression) };
        self.description.dimensions.push(input);
        self.scanned.push(expression);
        Some(dimension)
    }

    unsafe fn aggregate(&mut self, call: &Aggref) -> Option<Output> {
        // SAFETY: an `Aggref` lists target entries, and a clause for each DISTINCT argument.
        unsafe {
            let entries = items::<pg_sys::TargetEntry>(call.args).iter();
            let arguments: Vec<*mut Node> = entries.map(|&entry| (*entry).expr.cast()).collect();
            let &[distinct] = items::<SortGroupClause>(call.aggdistinct) else {
                if !call.aggdistinct.is_null() || !Definition::of(call).can_merge(call) {
                    return None;
                }
                let (formula, operands) = formula::of(call, &arguments).unzip();
                let (arguments, filter) =
                    self.arguments_and_filter(&operands.unwrap_or(arguments), call.aggfilter)?;
                return Some(Output::Aggregate { arguments, filter, formula });
            };
            if call.aggfnoid != Oid::from(pg_sys::F_COUNT_ANY) {
                return None;
            }
            key_type(arguments[0], Some((*distinct).eqop))?;
            let fields = downcast::<pg_sys::RowExpr>(arguments[0])
                .filter(|row| row.row_typeid == pg_sys::RECORDOID)
                .map(|row| items::<Node>(row.args))
                .filter(|fields| {
                    fields.iter().all(|&field| key_type(field, None) != Some(Kind::Opaque))
                });
            let measure = match fields {
                Some(fields) => {
                    let (fields, filter) = self.arguments_and_filter(fields, call.aggfilter)?;
                    Measure::Row { fields, filter }
                }
                None => Measure::Value(self.filtered_input(arguments[0], call.aggfilter)),
            };
            let measures = &mut self.description.measures;
            let index =
                measures.iter().position(|other| *other == measure).unwrap_or(measures.len());
            if index == measures.len() {
                measures.push(measure);
            }
            Some(Output::DistinctCount { measure: index })
        }
    }
}

/// `CASE WHEN filter THEN value END`.
unsafe fn only_where(filter: *mut Expr, value: *mut Node) -> *mut Node {
    // SAFETY: the caller passes live expressions.
    unsafe {
        let (type_oid, collation) = (pg_sys::exprType(value), pg_sys::exprCollation(value));
        let when = nodes::make::<pg_sys::CaseWhen>(|when| {
            (when.expr, when.result, when.location) = (filter, value.cast(), -1);
        });
        let case = nodes::make::<pg_sys::CaseExpr>(|case| {
            (case.casetype, case.casecollid, case.location) = (type_oid, collation, -1);
            case.args = list_of([when]);
            case.defresult =
                pg_sys::makeNullConst(type_oid, pg_sys::exprTypmod(value), collation).cast();
        });
        case.cast()
    }
}
