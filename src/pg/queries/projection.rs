//! Rearranges and converts rows to the layout of a table, as an INSERT would.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CoercionContext, Expr, Oid};

use crate::pg::boundary::{protect, server_functions};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::nodes::list_of;
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::{executor, names};

server_functions! {
    fn ExecBuildProjectionInfo(
        targets: *mut pg_sys::List,
        input: *mut pg_sys::ExprContext,
        output: *mut pg_sys::TupleTableSlot,
        parent: *mut pg_sys::PlanState,
        input_layout: pg_sys::TupleDesc,
    ) -> *mut pg_sys::ProjectionInfo;
}

/// A compiled conversion. It lives in the memory context that it was made in.
pub struct Projection(*mut pg_sys::ProjectionInfo);

impl Projection {
    /// Fills each column of `table` from the input column that `source` gives for it. Without one,
    /// an identity column gets its next number and any other is NULL.
    pub fn new<'input>(
        table: &Relation,
        source: impl Fn(&Column) -> Option<&'input Column>,
    ) -> Self {
        let (layout, columns) = (table.layout(), table.columns());
        // SAFETY: a column's conversion and its default are both of its type.
        unsafe {
            Self::compile(layout, |index| {
                let column = columns.iter().find(|column| column.index == index)?;
                match source(column) {
                    Some(source) => Some(convert(source, column)),
                    None => column.is_identity.then(|| {
                        pg_sys::build_column_default(table.as_raw(), index as i32 + 1).cast()
                    }),
                }
            })
        }
    }

    /// Makes rows of just these columns, each from its input column or else NULL.
    pub fn into_columns(columns: &[(&Column, Option<&Column>)]) -> Self {
        let named: Vec<_> = columns.iter().map(|(to, _)| (to.name.clone(), to.of)).collect();
        let value = |index: usize| columns[index].1.map(|from| convert(from, columns[index].0));
        // SAFETY: a column's conversion is of its type.
        unsafe { Self::compile(crate::pg::spool::layout_of(&named), value) }
    }

    /// # Safety
    /// `value` must give an expression of the type at that place in `layout`, or `None` for NULL.
    unsafe fn compile(
        layout: pg_sys::TupleDesc,
        value: impl Fn(usize) -> Option<*mut Expr>,
    ) -> Self {
        // SAFETY: there is one expression for each place in the layout. The server checks the types
        // of the input when it sees the first row.
        unsafe {
            let targets = list_of((0..(*layout).natts as usize).map(|index| {
                let null = || pg_sys::makeNullConst(pg_sys::INT4OID, -1, Oid::INVALID).cast();
                let value = pg_sys::expression_planner(value(index).unwrap_or_else(null));
                pg_sys::makeTargetEntry(value, index as i16 + 1, null_mut(), false)
            }));
            let output = pg_sys::MakeSingleTupleTableSlot(layout, &raw const pg_sys::TTSOpsVirtual);
            let input = pg_sys::CreateStandaloneExprContext();
            Self(ExecBuildProjectionInfo(targets, input, output, null_mut(), null_mut()))
        }
    }

    /// Takes each column of `table` from the one of the same name among `input`.
    pub fn by_name(table: &Relation, input: &[Column]) -> Self {
        Self::new(table, |column| input.iter().find(|it| it.name == column.name))
    }

    /// The result points into `row`, and into the current memory context.
    #[inline]
    pub fn apply<'row>(&'row mut self, row: Row<'row>) -> Row<'row> {
        // SAFETY: this is ExecProject. Clearing a virtual slot only frees memory.
        unsafe {
            let (program, input) = (&raw mut (*self.0).pi_state, (*self.0).pi_exprContext);
            let (output, run) = ((*program).resultslot, (*program).evalfunc.expect("compiled"));
            executor::clear(output);
            (*input).ecxt_scantuple = row.as_raw();
            protect(|| run(program, input, &mut false));
            executor::store_virtual(output);
            Row::new(output)
        }
    }
}

/// An assignment cast. Text may also be read as a literal, since a SELECT turns those into text.
fn convert(from: &Column, to: &Column) -> *mut Expr {
    let cast = |value: *mut pg_sys::Node, target: Oid, modifier: i32, context| {
        let form = pg_sys::CoercionForm::COERCE_IMPLICIT_CAST;
        // SAFETY: the value is an expression, or null, which is passed on.
        unsafe {
            let of = pg_sys::exprType(value.as_ref()?);
            let state = null_mut();
            pg_sys::coerce_to_target_type(state, value, of, target, modifier, context, form, -1)
                .as_mut()
                .map(std::ptr::from_mut)
        }
    };
    let assign =
        |value| cast(value, to.of.oid, to.of.modifier, CoercionContext::COERCION_ASSIGNMENT);
    let (number, of) = (from.index as i16 + 1, from.of);
    // SAFETY: the function only fills in a node.
    let input = unsafe { pg_sys::makeVar(1, number, of.oid, of.modifier, of.collation, 0) }.cast();
    let read_as_literal = || {
        let base = crate::pg::catalog::base_type(to.of.oid);
        let is_text = of.oid == pg_sys::TEXTOID;
        assign(cast(is_text.then_some(input)?, base, -1, CoercionContext::COERCION_EXPLICIT)?)
    };
    let converted = assign(input).or_else(read_as_literal).unwrap_or_else(|| {
        let (wanted, given) =
            (names::show_type(to.of.oid, to.of.modifier), names::show_type(of.oid, of.modifier));
        let message =
            format!("column \"{}\" is of type {wanted} but the query gives {given}", to.name);
        Report::new(SqlState::ERRCODE_DATATYPE_MISMATCH, message)
            .hint("Check the order of the query's columns, or cast the value.")
            .raise()
    });
    // SAFETY: the expression is complete but for its collations.
    unsafe { pg_sys::assign_expr_collations(null_mut(), converted) };
    converted.cast()
}
