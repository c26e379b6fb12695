//! What a cube is: its source, dimensions, measures and options.
//!
//! A definition is kept as a view, which PostgreSQL dumps, renames and guards like any other:
//!
//! ```sql
//! SELECT dimensions, measures FROM source GROUP BY dimensions
//! HAVING tally.is_cube('{"version": 1, ...}', count(segment_column))
//! ```
//!
//! Anyone can write such a view, so a definition is checked whenever it is read. In its expressions
//! the source is table 1.

mod facts;
mod fingerprint;
mod request;
mod segments;
mod view;

use pgrx::pg_sys::{self, Oid};
use serde::{Deserialize, Serialize};
use tally_core::cube::rules::Rules;
use tally_core::tagging::{Mask, members};

pub use facts::{Fact, Fold, Measure};
pub use request::{Request, list_cuboids};
pub use segments::{SegmentKey, Segmenting};

use crate::pg::error::{Report, SqlState};
use crate::pg::tree::{Expr, Shape};

/// One bit of a [`Mask`] stays free, for a segment column that is not declared as a dimension.
pub const MAX_DIMENSIONS: usize = 63;
pub const MAX_MEASURES: usize = 100;
/// The most cuboids that rules may give a cube.
pub const MAX_CUBOIDS: usize = 4096;
const OPTIONS_VERSION: u32 = 1;

/// All that the view's query does not say. Dimensions go by number, so that renames do no harm.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    version: u32,
    pub bucket: Option<String>,
    pub time_zone: Option<String>,
    pub rules: Option<Rules>,
    pub sort_by: Vec<usize>,
    pub storage_budget: f64,
}

pub struct Definition {
    /// Invalid for a cube that is only being estimated.
    pub view: Oid,
    pub owner: Oid,
    pub source: Oid,
    /// Those that were declared, and then the segment column if segments are its values.
    pub dimensions: Vec<Expr>,
    pub declared: usize,
    pub measures: Vec<Expr>,
    /// What each cell stores. The first is its number of rows.
    pub facts: Vec<Fact>,
    pub segment_column: Option<Expr>,
    pub segmenting: Segmenting,
    /// The dimension whose values are the segments, which every cuboid has for free.
    pub segment_dimension: Option<usize>,
    pub options: Options,
    /// Changes with the view, the users' functions that it calls, and the row types that it measures.
    pub fingerprint: u64,
}

impl Definition {
    fn new(
        (source, owner): (Oid, Oid),
        mut dimensions: Vec<Expr>,
        measures: Vec<Expr>,
        segment_column: Option<Expr>,
        options: Options,
    ) -> Result<Self, Report> {
        let declared = dimensions.len();
        check_count("dimensions", declared, 1..=MAX_DIMENSIONS)?;
        check_count("measures", measures.len(), 1..=MAX_MEASURES)?;
        for (index, &dimension) in dimensions.iter().enumerate() {
            check_row_expression(dimension, source)?;
            if dimensions[..index].contains(&dimension) {
                let message = format!("dimension {} is given twice", dimension.show(source));
                return Err(Report::new(SqlState::ERRCODE_DUPLICATE_COLUMN, message));
            }
        }
        segment_column.map(|column| check_row_expression(column, source)).transpose()?;
        let facts = facts::of(&measures, source)?;
        let segmenting = Segmenting::new(segment_column, &options)?;
        let by_value = segment_column.filter(|_| matches!(segmenting, Segmenting::ByValue(..)));
        let segment_dimension = by_value.map(|column| {
            dimensions.iter().position(|&it| it == column).unwrap_or_else(|| {
                dimensions.push(column);
                declared
            })
        });
        Ok(Self {
            view: Oid::INVALID,
            owner,
            source,
            dimensions,
            declared,
            measures,
            facts,
            segment_column,
            segmenting,
            segment_dimension,
            options,
            fingerprint: 0,
        })
    }

    /// The dimensions that are stored for a cuboid.
    pub fn stored(&self, cuboid: Mask) -> Mask {
        cuboid | self.segment_dimension.map_or(0, |dimension| 1 << dimension)
    }

    pub fn dimension_names(&self, cuboid: Mask) -> Vec<String> {
        members(cuboid).map(|dimension| self.dimensions[dimension].show(self.source)).collect()
    }

    pub fn name(&self) -> String {
        crate::pg::names::show_relation(self.view)
    }
}

fn check_count(
    what: &str,
    count: usize,
    allowed: std::ops::RangeInclusive<usize>,
) -> Result<(), Report> {
    let (least, most) = allowed.clone().into_inner();
    let state = match count {
        _ if allowed.contains(&count) => return Ok(()),
        0 => SqlState::ERRCODE_INVALID_PARAMETER_VALUE,
        _ => SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
    };
    Err(Report::new(state, format!("a cube has from {least} to {most} {what}, not {count}")))
}

/// A dimension, and what a measure folds, must depend on one row's columns and nothing else.
fn check_row_expression(expression: Expr, source: Oid) -> Result<(), Report> {
    use pg_sys::NodeTag::{T_Aggref, T_GroupingFunc, T_Param, T_SubLink, T_Var, T_WindowFunc};
    let is_foreign = |node: Expr, _| match node.shape() {
        Shape::Column(column) => column.varattno <= 0,
        _ => {
            [T_Aggref, T_GroupingFunc, T_Param, T_SubLink, T_WindowFunc].contains(&node.tag())
                || node.returns_set()
        }
    };
    let (fault, hint) = if expression.any(is_foreign) {
        (
            "is not an expression over one row's columns",
            "Leave out aggregates, subqueries, sets and system columns.",
        )
    } else if uses_virtual_column(expression, source) {
        ("uses a virtual column", "Its values can change unnoticed. Write out its expression.")
    } else if !expression.contains(T_Var) {
        ("uses no column", "Write a column's name without single quotes around it.")
    } else if expression.is_mutable() {
        (
            "is not immutable",
            "For a time with a zone, name the zone, as in (ts AT TIME ZONE 'UTC')::date.",
        )
    } else if crate::pg::catalog::is_pseudo_type(expression.type_oid()) {
        (
            "has no type that can be stored",
            "Give each field by itself, or cast the row to a named type.",
        )
    } else {
        return Ok(());
    };
    let message = format!("{} {fault}", expression.show(source));
    Err(Report::new(SqlState::ERRCODE_INVALID_OBJECT_DEFINITION, message).hint(hint))
}

fn uses_virtual_column(expression: Expr, source: Oid) -> bool {
    expression.any(|node, _| {
        node.column_number().is_some_and(|it| crate::pg::catalog::is_virtual(source, it))
    })
}
