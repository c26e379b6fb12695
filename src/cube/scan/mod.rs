//! The plan node that supplies cells, named "Tally Cube", and the aggregates that merge them.
//!
//! A rewritten query reads from a call of `tally.cube_cells`, whose arguments hold a [`Request`].
//! `plan` puts the node in place of that call. When it runs, `supply` decides which segments are
//! read from storage and has `live` build cells for the others; `cells` then goes through them.

mod cells;
mod executor;
mod filter;
mod live;
mod merge;
mod plan;
mod run;
mod supply;

use serde::{Deserialize, Serialize};
use tally_core::tagging::Mask;

use super::definition::{Definition, Fold};
use crate::pg::names;
use crate::pg::tree::Expr;

pub use plan::cells_entry;
pub use supply::Bounds;

const NODE_NAME: &std::ffi::CStr = c"Tally Cube";

/// What a query needs of a cube.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub cube: u32,
    pub outputs: Vec<Output>,
    /// The partitions that the query can have rows in. The plan keeps them locked.
    pub leaves: Vec<u32>,
    /// The precision of each estimate, where `None` is that of the setting.
    pub precisions: Vec<Option<i32>>,
    /// The place of the cuboid to read, if it is not to be the smallest that will do.
    pub cuboid: Option<usize>,
    pub cost: f64,
    pub cells: f64,
    /// How many of the cells pass the query's conditions.
    pub rows: f64,
}

/// A column of the node.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Dimension(usize),
    Fact(usize),
    /// One of the expressions over the time column that come with the request.
    Time(usize),
    /// The first and the last time in a cell that has no dimensions.
    FirstTime,
    LastTime,
}

impl Request {
    pub fn dimensions(&self) -> Mask {
        let bit =
            |output: &Output| if let Output::Dimension(number) = output { 1 << number } else { 0 };
        self.outputs.iter().map(bit).sum()
    }

    pub fn facts(&self) -> Vec<usize> {
        let number =
            |output: &Output| if let Output::Fact(number) = *output { Some(number) } else { None };
        self.outputs.iter().filter_map(number).collect()
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it is plain data")
    }

    fn from_constant(constant: Expr) -> Self {
        serde_json::from_str(&constant.text().expect("it is a text")).expect("the planner wrote it")
    }
}

pub fn init() {
    plan::install();
}

impl Output {
    /// For EXPLAIN.
    pub fn name(self, definition: &Definition) -> String {
        let short = |expression: Expr| {
            expression.column_number().map(|it| names::column(definition.source, it))
        };
        let time = || definition.segment_column.and_then(short).unwrap_or_default();
        match self {
            Self::Dimension(number) => {
                short(definition.dimensions[number]).unwrap_or(format!("dimension_{}", number + 1))
            }
            Self::Fact(0) => "row_count".into(),
            Self::Fact(number) => {
                let fact = definition.facts[number];
                let fold = match fact.fold {
                    Fold::Count => "count",
                    Fold::Sum => "sum",
                    Fold::Extreme(_) => "extreme",
                    Fold::Distinct => "set",
                    Fold::Estimate => "sketch",
                };
                format!("{}_{fold}", short(fact.argument).unwrap_or(format!("measure_{number}")))
            }
            Self::Time(at) => format!("{}_{}", time(), at + 1),
            Self::FirstTime => format!("{}_first", time()),
            Self::LastTime => format!("{}_last", time()),
        }
    }
}
