//! Turns a value of any type into a key that respects the type's default equality, the one that
//! `count(DISTINCT)` and `GROUP BY` use.
//!
//! Common types have a canonical form, a word or some bytes, that is the same exactly when the
//! values are equal. The rest are opaque: they give a hash, and only their own `=` can compare them.
//! All lasting memory is in the context given to [`KeyType::resolve`]; temporary memory comes from
//! the current one.

mod encode;
mod json;
mod labels;
mod range;
mod refusal;
mod scalar;
mod shape;

use pgrx::pg_sys::{self, Datum, Oid};
use tally_core::sketch::{hash_bytes, hash_word};
use tally_core::{Box, Vec};

use crate::pg::call::Call;
use crate::pg::column::Equality;
use crate::pg::layout::{DatumBuffer, Layout};
use crate::pg::memory::Context;
use crate::pg::value::Value;
use crate::pg::varlena;
use scalar::Word;
use shape::Shape;

/// Which of [`KeyType`]'s methods give a type's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// [`KeyType::word`].
    Word,
    /// [`KeyType::bytes`].
    Bytes,
    /// [`KeyType::hash`] and [`KeyType::equal`].
    Opaque,
}

/// How far a key may travel and still stand for the same value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// To the other processes of one query.
    Query,
    /// To another server of the same kind, as an aggregate's state does. Enums go by their labels.
    Cluster,
    /// Through a restore or an upgrade. Text is in UTF-8, and no type's own hash function is used.
    Stored,
}

/// How to make keys from the values of one type under one collation.
pub struct KeyType {
    kind: Kind,
    word: Word,
    is_plain_varlena: bool,
    shape: Shape,
    layout: Layout,
    buffer: Vec<u8, Context>,
    type_oid: Oid,
    /// Of an opaque type: its `=`, and room for the two operands.
    equality: Option<Box<(Equality, [DatumBuffer; 2]), Context>>,
}

impl KeyType {
    /// `None` if the type is neither canonical nor hashable, or needs a collation and has none.
    pub fn resolve(type_oid: Oid, collation: Oid, context: Context) -> Option<Self> {
        Self::reaching(Reach::Query, type_oid, collation, context)
    }

    /// Raises an error that names the cause where [`resolve`](Self::resolve) would give `None`.
    pub fn require(reach: Reach, type_oid: Oid, collation: Oid, context: Context) -> Self {
        Self::reaching(reach, type_oid, collation, context)
            .unwrap_or_else(|| refusal::report(type_oid, collation, reach).raise())
    }

    /// The same for a polymorphic argument.
    #[cold]
    pub fn of_argument(call: Call, index: usize, reach: Reach, context: Context) -> Self {
        Self::require(reach, call.argument_type(index), call.collation(), context)
    }

    fn reaching(reach: Reach, type_oid: Oid, collation: Oid, context: Context) -> Option<Self> {
        let shape = Shape::resolve(type_oid, collation, reach, context)?;
        let (kind, word) = match shape {
            Shape::Word(word) => (Kind::Word, word),
            Shape::Enum => (Kind::Word, Word::ENUM),
            _ if shape.is_canonical() => (Kind::Bytes, Word::Float8),
            _ => (Kind::Opaque, Word::Float8),
        };
        // SAFETY: this is the type's own `=`, which it was seen to have.
        let equality = (kind == Kind::Opaque).then(|| unsafe {
            let entry = pg_sys::lookup_type_cache(type_oid, pg_sys::TYPECACHE_EQ_OPR as i32);
            let equality = context.run(|| Equality::new((*entry).eq_opr, type_oid, collation));
            Box::new_in((equality, [DatumBuffer::new(context), DatumBuffer::new(context)]), context)
        });
        let is_plain_varlena = matches!(shape, Shape::Text | Shape::Varlena);
        let (layout, buffer) = (Layout::of(type_oid), Vec::new_in(context));
        Some(Self { kind, word, is_plain_varlena, shape, layout, buffer, type_oid, equality })
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Whether two values are equal exactly when their [`Image`]s are.
    pub fn is_bitwise(&self) -> bool {
        matches!(
            self.shape,
            Shape::Word(Word::Integer { .. })
                | Shape::Enum
                | Shape::Text
                | Shape::Varlena
                | Shape::Fixed(_)
                | Shape::Native(_)
        )
    }

    /// The key of a [`Kind::Word`] value. Integers of all widths agree.
    ///
    /// # Safety
    /// `datum` must be a value of this type.
    #[inline(always)]
    pub unsafe fn word(&self, datum: Datum) -> u64 {
        self.word.read(datum)
    }

    /// The key of a [`Kind::Bytes`] value.
    ///
    /// # Safety
    /// `datum` must be a value of this type. It and the current context must outlive the result.
    #[inline(always)]
    pub unsafe fn bytes(&mut self, datum: Datum) -> &[u8] {
        // SAFETY: the caller vouches for the datum, and the shape says how it is stored.
        unsafe {
            if self.is_plain_varlena {
                varlena::bytes(datum)
            } else if let Shape::Fixed(length) = self.shape {
                std::slice::from_raw_parts(datum.cast_mut_ptr(), length)
            } else {
                self.shape.encode(datum, &mut self.buffer)
            }
        }
    }

    /// A well-mixed hash that equal values share, of whatever kind they are.
    ///
    /// # Safety
    /// `datum` must be a value of this type.
    #[inline(always)]
    pub unsafe fn hash(&mut self, datum: Datum) -> u64 {
        // SAFETY: the caller vouches for the datum.
        unsafe {
            match self.kind {
                Kind::Word => hash_word(self.word(datum)),
                Kind::Bytes | Kind::Opaque => hash_bytes(self.bytes(datum)),
            }
        }
    }

    /// Whether two [`Kind::Opaque`] values are equal, given their images as bytes.
    ///
    /// # Safety
    /// Both must be images of values of this type.
    pub unsafe fn equal(&mut self, left: &[u8], right: &[u8]) -> bool {
        let (equality, [first, second]) = self.equality.as_deref_mut().expect("the type is opaque");
        let left = self.layout.datum_of_bytes(left, first);
        let right = self.layout.datum_of_bytes(right, second);
        // SAFETY: the caller vouches for both.
        unsafe { equality.holds(Value::new(left, self.type_oid), Value::new(right, self.type_oid)) }
    }
}
