//! Which values of a row some cuboids are made from, and in which form.

use pgrx::pg_sys::{Datum, Oid};
use tally_core::tagging::{Key, Mask, members};
use tally_core::{Append, Vec};

use crate::cube::definition::{Definition, Fold};
use crate::key::{KeyType, Kind};
use crate::pg::catalog;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::tree::Expr;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The exact bytes.
    Value,
    /// Only whether it is NULL.
    Presence,
    /// What equal values share, for this distinct count.
    Key(usize),
    /// The id that such a key was given.
    Id,
    /// The hash of such a key, for this estimate.
    Hash(usize),
    /// A count, or the place of a set, from a cell that is being merged.
    Partial,
}

pub struct Input {
    pub expression: Expr,
    pub base_type: Oid,
    pub form: Form,
}

#[derive(Default)]
pub struct Recipe {
    pub inputs: std::vec::Vec<Input>,
    /// Each dimension and its input, in the order that cells are sorted by.
    pub dimensions: std::vec::Vec<(usize, usize)>,
    /// Each fact and its input.
    pub facts: std::vec::Vec<(usize, Option<usize>)>,
}

impl Recipe {
    /// For the rows of the source.
    pub fn of_rows(definition: &Definition, dimensions: Mask, facts: &[usize]) -> Self {
        let mut recipe = Self::default();
        for dimension in members(dimensions).filter(|&it| it < definition.dimensions.len()) {
            let input = recipe.input(definition.dimensions[dimension], Form::Value);
            recipe.dimensions.push((dimension, input));
        }
        // Counts come last, since any form of a value tells whether it is NULL.
        let is_count = |&&number: &&usize| definition.facts[number].fold == Fold::Count;
        for &number in facts.iter().filter(|it| !is_count(it)).chain(facts.iter().filter(is_count))
        {
            let fact = definition.facts[number];
            let input = fact.argument.present().map(|argument| match fact.fold {
                Fold::Sum | Fold::Extreme(_) => recipe.input(argument, Form::Value),
                Fold::Distinct => recipe.input(argument, Form::Key(number)),
                Fold::Estimate => recipe.input(argument, Form::Hash(number)),
                Fold::Count => {
                    (recipe.inputs.iter().position(|input| input.expression == argument))
                        .unwrap_or_else(|| recipe.input(argument, Form::Presence))
                }
            });
            recipe.facts.push((number, input));
        }
        recipe
    }

    /// For all that a cube stores. Each dimension is the input of the same number.
    pub fn of_cube(definition: &Definition) -> Self {
        let facts: std::vec::Vec<_> = (0..definition.facts.len()).collect();
        Self::of_rows(definition, Mask::MAX, &facts)
    }

    /// Puts the dimensions in an order that lists them all.
    pub fn sort_by(&mut self, order: &[usize]) {
        self.dimensions.sort_by_key(|dimension| order.iter().position(|&it| it == dimension.0));
    }

    /// For merging the cells of a cuboid: an input for each dimension, and then for each fact.
    pub fn of_cells(definition: &Definition, dimensions: Mask) -> Self {
        let mut recipe = Self::of_rows(definition, dimensions, &[]);
        for (number, fact) in definition.facts.iter().enumerate() {
            let is_value = matches!(fact.fold, Fold::Sum | Fold::Extreme(_));
            let form = if is_value { Form::Value } else { Form::Partial };
            let base_type = crate::pg::catalog::base_type(fact.value_type());
            recipe.facts.push((number, Some(recipe.inputs.len())));
            recipe.inputs.push(Input { expression: Expr::NONE, base_type, form });
        }
        recipe
    }

    fn input(&mut self, expression: Expr, form: Form) -> usize {
        let known =
            self.inputs.iter().position(|it| it.form == form && it.expression == expression);
        known.unwrap_or_else(|| {
            self.inputs.push(Input {
                expression,
                base_type: catalog::base_type_of(expression),
                form,
            });
            self.inputs.len() - 1
        })
    }
}

/// Gives the values of one input their form.
pub enum Extractor {
    Value(Layout),
    Presence,
    Key(KeyType, Vec<u8, Context>),
    Hash(KeyType),
}

impl Extractor {
    pub fn new(input: &Input, definition: &Definition, context: Context) -> Self {
        match input.form {
            Form::Value => Self::Value(Layout::of(input.base_type)),
            Form::Presence | Form::Id | Form::Partial => Self::Presence,
            Form::Key(fact) => {
                Self::Key(definition.facts[fact].key_type(context), Vec::new_in(context))
            }
            Form::Hash(fact) => Self::Hash(definition.facts[fact].key_type(context)),
        }
    }

    /// # Safety
    /// `value` must be of the input's type.
    #[inline(always)]
    pub unsafe fn with_key(&mut self, value: Option<Datum>, take: impl FnOnce(Key)) {
        let Some(value) = value else { return take(Key::NULL) };
        // SAFETY: the caller vouches for the value.
        unsafe {
            let word;
            let bytes: &[u8] = match self {
                Self::Value(layout) => {
                    return layout.image(value).with_bytes(|it| take(Key::bytes(it)));
                }
                Self::Presence => &[],
                Self::Key(key, _) if key.kind() == Kind::Word => {
                    word = key.word(value).to_le_bytes();
                    &word
                }
                Self::Key(key, _) if key.kind() == Kind::Bytes => key.bytes(value),
                Self::Key(key, buffer) => {
                    buffer.clear();
                    buffer.append_slice(&key.hash(value).to_le_bytes());
                    key.layout().image(value).with_bytes(|image| buffer.append_slice(image));
                    buffer
                }
                Self::Hash(key) => {
                    word = key.hash(value).to_le_bytes();
                    &word
                }
            };
            take(Key::bytes(bytes));
        }
    }
}
