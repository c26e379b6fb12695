//! What the planner tells the executor.
//!
//! A plan is copied, and sent to workers as text, so this travels as JSON in a string node.
//! Expressions stay in the plan itself: the child computes the *inputs*, and the node's scan target
//! list has the dimensions and then one entry for each [`Output`].

use std::ffi::{CStr, CString};

use pgrx::pg_sys;
use serde::{Deserialize, Serialize};
use tally_core::tagging::Mask;

use super::formula::Step;

/// The number of an expression among those that the child computes.
pub type Input = usize;

#[derive(Default, Serialize, Deserialize)]
pub struct Description {
    pub dimensions: Vec<Input>,
    /// Dimensions that are shown but not grouped by, as they depend on a grouped primary key.
    pub carried: Mask,
    pub sets: Vec<Mask>,
    pub measures: Vec<Measure>,
    pub outputs: Vec<Output>,
    pub expected_rows: u64,
}

/// What one or more `count(DISTINCT)` count.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum Measure {
    /// NULL in the rows that a FILTER rejects.
    Value(Input),
    /// A row constructor, taken apart so that no row value is ever formed.
    Row { fields: Vec<Input>, filter: Option<Input> },
}

#[derive(Serialize, Deserialize)]
pub enum Output {
    DistinctCount {
        measure: usize,
    },
    /// With a formula, the arguments are its operands.
    Aggregate {
        arguments: Vec<Input>,
        filter: Option<Input>,
        formula: Option<Vec<Step>>,
    },
    Grouping {
        dimensions: Vec<usize>,
    },
}

impl Description {
    pub fn to_node(&self) -> *mut pg_sys::Node {
        let json = CString::new(serde_json::to_vec(self).expect("it is plain data"));
        // SAFETY: the node keeps the copy, which is in the plan's memory context.
        unsafe {
            pg_sys::makeString(pg_sys::pstrdup(json.expect("JSON has no zeros").as_ptr())).cast()
        }
    }

    /// # Safety
    /// `node` must have come from [`Self::to_node`].
    pub unsafe fn from_node(node: *mut pg_sys::Node) -> Self {
        // SAFETY: it is a string node.
        let json = unsafe { CStr::from_ptr((*node.cast::<pg_sys::String>()).sval) };
        serde_json::from_slice(json.to_bytes()).expect("the planner wrote it")
    }
}
