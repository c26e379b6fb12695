//! Turns the child's columns into the kernel's keys, and dimension keys back into values.

use pgrx::pg_sys::{self, Datum, Node};
use tally_core::tagging::{Equality, Key, Mask, Rows};
use tally_core::{Append, Vec};

use super::meter::Metered;
use crate::key::{KeyType, Kind};
use crate::pg::executor::Fields;
use crate::pg::layout::{DatumBuffer, Image, Layout};
use crate::pg::memory::Context;
use crate::tagging::description::{self, Description};

/// A column of the child's rows.
pub struct Column {
    index: usize,
    layout: Layout,
    /// `None` for a carried dimension, whose type need not have an equality.
    key_type: Option<KeyType>,
    buffer: DatumBuffer,
    opaque_key: Vec<u8, Context>,
}

#[inline(always)]
fn key_of(image: Image) -> Key {
    match image {
        Image::Word(word) => Key::word(word),
        Image::Bytes(bytes) => Key::bytes(bytes),
    }
}

impl Column {
    /// # Safety
    /// `expression` must be what the child computes in column `index`.
    unsafe fn new(index: usize, expression: *mut Node, is_compared: bool) -> Self {
        let context = Context::current();
        // SAFETY: the expression is live.
        let (type_oid, collation) =
            unsafe { (pg_sys::exprType(expression), pg_sys::exprCollation(expression)) };
        let key_type = is_compared
            .then(|| KeyType::resolve(type_oid, collation, context).expect("the planner checked"));
        let layout = key_type.as_ref().map_or_else(|| Layout::of(type_oid), KeyType::layout);
        let buffer = DatumBuffer::new(context);
        Self { index, layout, key_type, buffer, opaque_key: Vec::new_in(context) }
    }

    fn is_loose(&self) -> bool {
        self.key_type.as_ref().is_some_and(|key_type| !key_type.is_bitwise())
    }

    fn is_opaque(&self) -> bool {
        self.key_type.as_ref().is_some_and(|key_type| key_type.kind() == Kind::Opaque)
    }

    /// The value's own bytes.
    ///
    /// # Safety
    /// `row` must be the child's current row, and outlive the key, as must the current context.
    #[inline(always)]
    unsafe fn image<'row>(&self, row: Fields) -> Key<'row> {
        // SAFETY: the column has this layout.
        unsafe { row.get(self.index).map_or(Key::NULL, |datum| key_of(self.layout.image(datum))) }
    }

    /// The value that [`Self::image`] was taken from. It lasts until the next call.
    #[inline]
    pub fn value(&mut self, image: Key) -> Option<Datum> {
        let (layout, buffer) = (self.layout, &mut self.buffer);
        (!image.is_null()).then(|| match layout.by_value {
            true => layout.datum(Image::Word(image.as_word()), buffer),
            false => image.with_bytes(|bytes| layout.datum(Image::Bytes(bytes), buffer)),
        })
    }

    /// A key that equal values share.
    ///
    /// # Safety
    /// `datum` must be a value of this column. It and the current context must outlive the key.
    #[inline(always)]
    unsafe fn key(&mut self, datum: Datum) -> Key<'_> {
        let key_type = self.key_type.as_mut().expect("the column is compared");
        // SAFETY: the caller vouches for the datum.
        unsafe {
            match key_type.kind() {
                Kind::Word => Key::word(key_type.word(datum)),
                Kind::Bytes => Key::bytes(key_type.bytes(datum)),
                Kind::Opaque => {
                    let key = &mut self.opaque_key;
                    key.clear();
                    key.append_slice(&key_type.hash(datum).to_le_bytes());
                    key.resize(Key::OPAQUE_PREFIX, 0);
                    self.layout.image(datum).with_bytes(|image| key.append_slice(image));
                    Key::opaque(key)
                }
            }
        }
    }

    /// Whether two keys with different bytes are of equal values.
    fn same(&mut self, keys: [&[u8]; 2]) -> bool {
        let Some(key_type) = self.key_type.as_mut().filter(|key| key.kind() == Kind::Opaque) else {
            return false;
        };
        let [left, right] = keys.map(|key| &key[Key::OPAQUE_PREFIX..]);
        // SAFETY: an opaque key ends in the image of one of this column's values.
        unsafe { key_type.equal(left, right) }
    }
}

enum Measure {
    Value(Column),
    Row { fields: Vec<Column, Context>, filter: Option<usize>, key: Vec<u8, Context> },
}

impl Measure {
    /// The row's id, unless it has none.
    ///
    /// # Safety
    /// `row` must be the child's current row, and outlive the key, as must the current context.
    #[inline(always)]
    unsafe fn id(&mut self, row: Fields) -> Option<Key<'_>> {
        // SAFETY: the columns are the row's.
        unsafe {
            match self {
                Self::Value(column) => row.get(column.index).map(|datum| column.key(datum)),
                Self::Row { fields, filter, key } => passes(row, *filter).then(|| {
                    key.clear();
                    for field in fields {
                        row.get(field.index).map_or(Key::NULL, |datum| field.key(datum)).write(key);
                    }
                    Key::bytes(key)
                }),
            }
        }
    }
}

/// Whether a FILTER, if there is one, is true.
///
/// # Safety
/// `row` must be current, and `filter` a boolean column of it.
#[inline(always)]
pub unsafe fn passes(row: Fields, filter: Option<usize>) -> bool {
    // SAFETY: the caller vouches for the column.
    filter.is_none_or(|column| unsafe { row.get(column) }.is_some_and(|value| value.value() != 0))
}

pub struct Columns {
    pub dimensions: Vec<Column, Context>,
    measures: Vec<Measure, Context>,
    /// Where the types' own functions may allocate. It is emptied before each use.
    scratch: Context,
}

impl Columns {
    /// # Safety
    /// `inputs` must give, for each input of the description, its column and its expression.
    pub unsafe fn new(
        description: &Description,
        inputs: &[(usize, *mut Node)],
        scratch: Context,
    ) -> Self {
        let context = Context::current();
        // SAFETY: the caller vouches for the inputs.
        let column = |input: usize, is_compared| unsafe {
            Column::new(inputs[input].0, inputs[input].1, is_compared)
        };
        let (mut dimensions, mut measures) = (Vec::new_in(context), Vec::new_in(context));
        let numbered = description.dimensions.iter().enumerate();
        dimensions
            .extend(numbered.map(|(at, &input)| column(input, description.carried >> at & 1 == 0)));
        measures.extend(description.measures.iter().map(|measure| match measure {
            description::Measure::Value(input) => Measure::Value(column(*input, true)),
            description::Measure::Row { fields: inputs_of_fields, filter } => {
                let mut fields = Vec::new_in(context);
                fields.extend(inputs_of_fields.iter().map(|&input| column(input, true)));
                Measure::Row {
                    fields,
                    filter: filter.map(|input| inputs[input].0),
                    key: Vec::new_in(context),
                }
            }
        }));
        Self { dimensions, measures, scratch }
    }

    /// Sets the keys of the row that `rows` is adding.
    ///
    /// # Safety
    /// `row` must be the child's current row.
    #[inline(always)]
    pub unsafe fn copy_keys(&mut self, row: Fields, rows: &mut Rows<Metered>) {
        // SAFETY: each key is copied at once.
        unsafe {
            for (index, dimension) in self.dimensions.iter().enumerate() {
                rows.set(index, dimension.image(row));
            }
            for (index, measure) in (self.dimensions.len()..).zip(&mut self.measures) {
                rows.set(index, measure.id(row).unwrap_or(Key::NULL));
            }
        }
    }

    pub fn loose_dimensions(&self) -> Mask {
        mask(self.dimensions.iter().map(Column::is_loose))
    }

    pub fn opaque_measures(&self) -> Mask {
        mask(
            self.measures
                .iter()
                .map(|measure| matches!(measure, Measure::Value(id) if id.is_opaque())),
        )
    }

    fn fresh_scratch(&self) -> Context {
        // SAFETY: what the last call left there was only needed until this one.
        unsafe { crate::pg::executor::reset(self.scratch.as_raw()) };
        self.scratch
    }
}

fn mask(members: impl Iterator<Item = bool>) -> Mask {
    members.enumerate().map(|(index, is_member)| Mask::from(is_member) << index).sum()
}

impl Equality for Columns {
    fn class_key<'a>(&'a mut self, dimension: usize, value: Key<'a>) -> Key<'a> {
        let scratch = self.fresh_scratch();
        let column = &mut self.dimensions[dimension];
        let datum = column.value(value).expect("it is not NULL");
        // SAFETY: the datum is in the column's buffer, and the scratch lasts until the next call.
        scratch.run(|| unsafe { column.key(datum) })
    }

    fn same_class(&mut self, dimension: usize, left: &[u8], right: &[u8]) -> bool {
        self.fresh_scratch().run(|| self.dimensions[dimension].same([left, right]))
    }

    fn same_id(&mut self, measure: usize, left: &[u8], right: &[u8]) -> bool {
        let scratch = self.fresh_scratch();
        let Measure::Value(column) = &mut self.measures[measure] else { return false };
        scratch.run(|| column.same([left, right]))
    }
}
