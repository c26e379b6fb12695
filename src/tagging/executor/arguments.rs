//! Holds the ordinary aggregates' arguments until their rows' combinations are known.

use std::mem::MaybeUninit;

use pgrx::pg_sys::{self, Datum, Node};
use tally_core::Vec;

use crate::pg::executor::Fields;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::value::datumCopy;

/// Room for values that are passed by reference, in aligned words.
const ARENA_WORDS: usize = 512;

pub struct Arguments {
    columns: Vec<(usize, Layout), Context>,
    /// One row after another.
    values: Vec<Datum, Context>,
    nulls: Vec<bool, Context>,
    /// Never grows past its first capacity, so that values stay where they are.
    arena: Vec<MaybeUninit<u64>, Context>,
}

impl Arguments {
    pub fn new() -> Self {
        let context = Context::current();
        let (columns, values) = (Vec::new_in(context), Vec::new_in(context));
        Self { columns, values, nulls: Vec::new_in(context), arena: Vec::new_in(context) }
    }

    /// Keeps one of the child's columns from now on, and returns its number in [`Self::row`].
    ///
    /// # Safety
    /// `expression` must be what the child computes in that column.
    pub unsafe fn add_column(&mut self, column: usize, expression: *mut Node) -> usize {
        self.columns.iter().position(|&(kept, _)| kept == column).unwrap_or_else(|| {
            // SAFETY: the expression is live.
            let layout = Layout::of(unsafe { pg_sys::exprType(expression) });
            if !layout.by_value {
                self.arena.reserve_exact(ARENA_WORDS);
            }
            self.columns.push((column, layout));
            self.columns.len() - 1
        })
    }

    /// Adds a row, and returns whether there is room for more.
    ///
    /// # Safety
    /// `row` must be the child's current row. Large values are copied to the current context, which
    /// must last until [`Self::clear`].
    #[inline]
    pub unsafe fn copy(&mut self, row: Fields) -> bool {
        let mut has_room = true;
        for &(column, layout) in &self.columns {
            // SAFETY: the column has this layout, which gives the size of what its datum points to.
            let value = unsafe {
                row.get(column).map(|datum| {
                    if layout.by_value {
                        return datum;
                    }
                    let room = self.arena.spare_capacity_mut();
                    let Some(size) =
                        layout.plain_size(datum).filter(|&size| size <= 8 * room.len())
                    else {
                        has_room = false;
                        return datumCopy(datum, false, layout.length.into());
                    };
                    let copy = room.as_mut_ptr().cast::<u8>();
                    copy.copy_from_nonoverlapping(datum.cast_mut_ptr(), size);
                    self.arena.set_len(self.arena.len() + size.div_ceil(8));
                    Datum::from(copy)
                })
            };
            self.values.push(value.unwrap_or(Datum::null()));
            self.nulls.push(value.is_none());
        }
        has_room
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Fields {
        let start = row * self.columns.len();
        Fields { values: self.values[start..].as_ptr(), nulls: self.nulls[start..].as_ptr() }
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.nulls.clear();
        self.arena.clear();
    }
}
