//! Applies a query's conditions to the cells of a part, once for each different value.

use pgrx::pg_sys::TupleTableSlot;
use tally_core::Vec;

use super::cells::Cells;
use crate::pg::boundary::check_cancel;
use crate::pg::evaluate::{Evaluator, Program};
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;
use crate::pg::tree::{Expr, Shape};

/// The cells that are still in, ascending. `None` is all of them.
pub type Selection = Option<Vec<u32, Context>>;

pub enum Filter {
    All(std::vec::Vec<Self>),
    Any(std::vec::Vec<Self>),
    Test { columns: std::vec::Vec<usize>, program: Program },
}

/// The node's columns that an expression uses, counted from 0.
pub fn columns_in(expression: Expr) -> std::vec::Vec<usize> {
    let mut columns = std::vec::Vec::new();
    expression.any(|node, _| {
        if let Shape::Column(column) = node.shape() {
            columns.push(column.varattno as usize - 1);
        }
        false
    });
    columns.sort_unstable();
    columns.dedup();
    columns
}

impl Filter {
    pub fn new(condition: Expr, evaluator: Evaluator) -> Self {
        let columns = columns_in(condition);
        let parts = |parts: std::vec::Vec<Expr>| {
            parts.into_iter().map(|it| Self::new(it, evaluator)).collect()
        };
        match condition.shape() {
            Shape::And(all) if columns.len() > 1 => Self::All(parts(all)),
            Shape::Or(any) if columns.len() > 1 => Self::Any(parts(any)),
            _ => Self::Test { columns, program: evaluator.compile(condition) },
        }
    }

    /// Those of the `selected` cells for which the condition is true.
    ///
    /// # Safety
    /// `row` must be the node's scan slot, and that of the programs.
    pub unsafe fn apply(
        &self,
        cells: &mut Cells,
        row: *mut TupleTableSlot,
        selected: Selection,
    ) -> Selection {
        let (count, context) = (cells.part.cells, cells.context);
        if selected.as_ref().is_some_and(|selected| selected.is_empty()) {
            return selected;
        }
        // SAFETY: the caller vouches for the slot.
        unsafe {
            match self {
                Self::All(parts) => {
                    parts.iter().fold(selected, |selected, it| it.apply(cells, row, selected))
                }
                Self::Any(parts) => {
                    let (mut passed, mut undecided) = (Vec::new_in(context), selected.clone());
                    passed.resize(count as usize, false);
                    for part in parts {
                        let Some(passing) = part.apply(cells, row, undecided.clone()) else {
                            return selected;
                        };
                        passing.iter().for_each(|&cell| passed[cell as usize] = true);
                        undecided = keep(undecided, count, context, |cell| !passed[cell]);
                    }
                    keep(selected, count, context, |cell| passed[cell])
                }
                Self::Test { columns, program } => Scratch::with(|scratch| {
                    let codes = if let [only] = columns[..] { cells.codes(only) } else { None };
                    let mut test = |cell: usize| {
                        check_cancel();
                        let mut is_true = false;
                        columns.iter().for_each(|&column| cells.fill(row, column, cell));
                        scratch.run(|| is_true = program.run().is_some_and(|it| it.value() != 0));
                        is_true
                    };
                    match codes {
                        Some((_, 1)) if test(0) => selected,
                        Some((_, 1)) => Some(Vec::new_in(context)),
                        Some((codes, cardinality)) => {
                            let mut known = Vec::new_in(context);
                            known.resize(cardinality, None);
                            keep(selected, count, context, |cell| {
                                *known[codes.get(cell) as usize].get_or_insert_with(|| test(cell))
                            })
                        }
                        None => keep(selected, count, context, test),
                    }
                }),
            }
        }
    }
}

#[inline(always)]
fn keep(
    selected: Selection,
    count: u32,
    context: Context,
    mut passes: impl FnMut(usize) -> bool,
) -> Selection {
    let mut cells = selected.unwrap_or_else(|| {
        let mut all = Vec::new_in(context);
        all.resize(count as usize, 0);
        all.iter_mut().zip(0..).for_each(|(cell, number)| *cell = number);
        all
    });
    // Every cell is written, which spares a branch that cannot be predicted.
    let (room, mut kept) = (cells.as_mut_slice(), 0);
    for index in 0..room.len() {
        room[kept] = room[index];
        kept += usize::from(passes(room[index] as usize));
    }
    cells.truncate(kept);
    Some(cells)
}
