//! As many rows as fit in memory, by column.

use tally_core::Vec;
use tally_core::cube::Keys;
use tally_core::cube::cells::{Codes, KEPT_STEPS};
use tally_core::tagging::{Interner, Key};

use super::recipe::{Form, Recipe};
use crate::pg::memory::Context;

/// Keeps every offset within a chunk in 31 bits.
const MAX_BYTES: usize = 1 << 30;
/// Fewer rows would make parts that are mostly overhead, whatever the memory setting says.
const MIN_BYTES: usize = 1 << 20;
/// What an id takes once it is sorted, and while it is gathered into its cell.
const SORTED_ID_BYTES: usize = 20;

pub enum Rows {
    Coded(Coded),
    Keys(Keys<Context>),
    Ids(Vec<u32, Context>),
}

/// Each different value once, and its number for each row.
pub struct Coded {
    pub values: Interner<Context>,
    pub of_row: Vec<u32, Context>,
}

impl Coded {
    pub fn new(context: Context) -> Self {
        Self { values: Interner::new(context), of_row: Vec::new_in(context) }
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key) {
        self.of_row.push(self.values.intern(key));
    }

    pub fn codes(&self) -> Codes<'_> {
        Codes { of_row: &self.of_row, cardinality: self.values.len() }
    }

    /// What `convert` makes of each different value. NULL stays `None`.
    pub fn map<T>(&self, mut convert: impl FnMut(&[u8]) -> T) -> Vec<Option<T>, Context> {
        let mut mapped = Vec::with_capacity_in(self.values.len(), *self.of_row.allocator());
        let keys = (0..self.values.len() as u32).map(|code| self.values.get(code));
        mapped.extend(keys.map(|key| (!key.is_null()).then(|| key.with_bytes(&mut convert))));
        mapped
    }

    /// For each row, the entry of its value in `by_code`.
    pub fn expand<T: Copy>(&self, by_code: impl Fn(usize) -> T) -> Vec<T, Context> {
        let mut expanded = Vec::with_capacity_in(self.of_row.len(), *self.of_row.allocator());
        expanded.extend(self.of_row.iter().map(|&code| by_code(code as usize)));
        expanded
    }
}

pub struct Chunk {
    /// One for each input of the recipe.
    pub columns: std::vec::Vec<Rows>,
    pub rows: usize,
    pub context: Context,
    budget: usize,
    /// What building takes for each row, beyond the columns.
    working_bytes: usize,
}

impl Chunk {
    pub fn budget_of(memory: usize) -> usize {
        memory.clamp(MIN_BYTES, MAX_BYTES)
    }

    pub fn new(recipe: &Recipe, budget: usize, context: Context) -> Self {
        let column = |form| match form {
            Form::Value | Form::Presence => Rows::Coded(Coded::new(context)),
            Form::Key(_) | Form::Hash(_) | Form::Partial => Rows::Keys(Keys::new(context)),
            Form::Id => Rows::Ids(Vec::new_in(context)),
        };
        Self {
            columns: recipe.inputs.iter().map(|input| column(input.form)).collect(),
            rows: 0,
            context,
            budget,
            working_bytes: 4 * recipe.dimensions.len().min(KEPT_STEPS) + 4 * recipe.facts.len(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, input: usize, key: Key) {
        self.columns[input].push(key);
    }

    /// Tells whether the chunk is full.
    #[inline]
    pub fn end_row(&mut self) -> bool {
        self.rows += 1;
        self.rows.is_multiple_of(16) && self.memory() > self.budget
    }

    fn memory(&self) -> usize {
        let bytes = |column: &Rows| match column {
            Rows::Coded(coded) => coded.values.bytes() + 4 * self.rows,
            Rows::Keys(keys) => keys.memory(),
            Rows::Ids(_) => SORTED_ID_BYTES * self.rows,
        };
        self.columns.iter().map(bytes).sum::<usize>() + self.rows * self.working_bytes
    }
}

impl Rows {
    #[inline(always)]
    pub fn push(&mut self, key: Key) {
        match self {
            Self::Coded(coded) => coded.push(key),
            Self::Keys(keys) if key.is_null() => keys.push(None),
            Self::Keys(keys) => key.with_bytes(|bytes| keys.push(Some(bytes))),
            Self::Ids(ids) => ids.push(key.as_word() as u32),
        }
    }

    pub fn coded(&self) -> &Coded {
        let Self::Coded(coded) = self else { unreachable!("the input's form is coded") };
        coded
    }

    pub fn keys(&self) -> &Keys<Context> {
        let Self::Keys(keys) = self else { unreachable!("the input's form has keys") };
        keys
    }
}
