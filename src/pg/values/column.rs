//! Columns, and how their types store and compare values.

use pgrx::pg_sys::{self, Oid};

use crate::pg::call::Argument;
use crate::pg::evaluate::Function;
use crate::pg::value::{Value, datumCopy};
use crate::pg::{varlena, version};

/// The declared type of a column.
#[derive(Clone, Copy, PartialEq)]
pub struct ColumnType {
    pub oid: Oid,
    /// The `10` of `varchar(10)`, encoded; -1 for none.
    pub modifier: i32,
    pub collation: Oid,
    length: i16,
    by_value: bool,
}

impl ColumnType {
    /// # Safety
    /// `columns` must be live.
    pub unsafe fn of(columns: pg_sys::TupleDesc, index: usize) -> Self {
        // SAFETY: the caller vouches for the descriptor.
        let column = unsafe { version::attribute(columns, index) };
        Self {
            oid: column.atttypid,
            modifier: column.atttypmod,
            collation: column.attcollation,
            length: column.attlen,
            by_value: column.attbyval,
        }
    }

    /// A type without a modifier, under its own collation.
    pub fn plain(oid: Oid) -> Self {
        let (mut length, mut by_value) = (0, false);
        // SAFETY: both functions accept any OID, and the first raises an error unless it is a type's.
        let collation = unsafe {
            pg_sys::get_typlenbyval(oid, &mut length, &mut by_value);
            pg_sys::get_typcollation(oid)
        };
        Self { oid, modifier: -1, collation, length, by_value }
    }

    /// The type itself, or the one under a domain.
    pub fn without_domain(mut self) -> Self {
        // SAFETY: the type exists, and a domain is stored as the type under it is.
        self.oid = unsafe { pg_sys::getBaseTypeAndTypmod(self.oid, &mut self.modifier) };
        self
    }

    /// The type's default `<` and `=`, if it has an order.
    pub fn operators(self) -> Option<(Oid, Oid)> {
        let wanted = (pg_sys::TYPECACHE_LT_OPR | pg_sys::TYPECACHE_EQ_OPR) as i32;
        // SAFETY: a type cache entry is never freed.
        let entry = unsafe { &*pg_sys::lookup_type_cache(self.oid, wanted) };
        (entry.lt_opr != Oid::INVALID).then_some((entry.lt_opr, entry.eq_opr))
    }

    /// Whether both are NULL, or have the same bytes.
    #[inline]
    pub fn is_identical(self, a: Option<Value>, b: Option<Value>) -> bool {
        match a.zip(b) {
            Some((a, b)) => self.with_bytes(a, |a| self.with_bytes(b, |b| a == b)),
            None => a.is_none() == b.is_none(),
        }
    }

    pub fn is_by_value(self) -> bool {
        self.by_value
    }

    /// Copies `value` into the current memory context.
    ///
    /// # Safety
    /// That context must last for `'copy`.
    #[inline]
    pub unsafe fn copy<'copy>(self, value: Value) -> Value<'copy> {
        let datum = value.datum(self.oid);
        // SAFETY: the datum is stored as `by_value` and `length` say.
        unsafe { Value::new(datumCopy(datum, self.by_value, self.length.into()), self.oid) }
    }

    /// Shows `read` the bytes of `value`. Values with the same bytes are equal, whatever the type;
    /// equal values may still differ in their bytes.
    #[inline(always)]
    pub fn with_bytes<T>(self, value: Value, read: impl FnOnce(&[u8]) -> T) -> T {
        let datum = value.datum(self.oid);
        let word = datum.value().to_ne_bytes();
        // SAFETY: the datum is of this type, so it is stored as `by_value` and `length` say.
        read(unsafe {
            match usize::try_from(self.length) {
                _ if self.by_value => &word,
                Ok(length) => std::slice::from_raw_parts(datum.cast_mut_ptr(), length),
                Err(_) if self.length == -1 => varlena::bytes(datum),
                Err(_) => <&std::ffi::CStr>::from_datum(datum).to_bytes(),
            }
        })
    }
}

/// A column that has not been dropped, of a table or of a query's result.
#[derive(Clone, PartialEq)]
pub struct Column {
    pub name: String,
    /// Its place in a row, counted from 0. Dropped columns keep theirs.
    pub index: usize,
    pub of: ColumnType,
    pub is_generated: bool,
    pub is_identity: bool,
}

impl Column {
    /// # Safety
    /// `columns` must be live.
    pub(in crate::pg) unsafe fn all_of(columns: pg_sys::TupleDesc) -> Vec<Self> {
        // SAFETY: the caller vouches for the descriptor, and a name is terminated.
        unsafe {
            let read = |index: usize| {
                let column = version::attribute(columns, index);
                (!column.attisdropped).then(|| Self {
                    name: crate::pg::names::read(column.attname.data.as_ptr()),
                    index,
                    of: ColumnType::of(columns, index),
                    is_generated: column.attgenerated != 0,
                    is_identity: column.attidentity != 0,
                })
            };
            (0..(*columns).natts as usize).filter_map(read).collect()
        }
    }
}

/// An equality operator, ready to call while the current memory context lasts.
pub struct Equality {
    function: Function,
    type_oid: Oid,
    collation: Oid,
}

impl Equality {
    /// The type's default `=`, if it has one.
    pub fn of_type(type_oid: Oid) -> Option<Self> {
        // SAFETY: a type cache entry is never freed, and its operator takes that type.
        unsafe {
            let entry = pg_sys::lookup_type_cache(type_oid, pg_sys::TYPECACHE_EQ_OPR as i32);
            let (operator, collation) = ((*entry).eq_opr, (*entry).typcollation);
            (operator != Oid::INVALID).then(|| Self::new(operator, type_oid, collation))
        }
    }

    /// The `=` of a column's default order, under its collation.
    pub fn of_column(of: ColumnType) -> Option<Self> {
        // SAFETY: the operator is the type's own.
        of.operators().map(|(_, equal)| unsafe { Self::new(equal, of.oid, of.collation) })
    }

    /// # Safety
    /// `operator` must take two values of type `type_oid`, and return a boolean.
    pub unsafe fn new(operator: Oid, type_oid: Oid, collation: Oid) -> Self {
        // SAFETY: the function accepts any OID.
        let function = Function::new(unsafe { pg_sys::get_opcode(operator) });
        Self { function, type_oid, collation }
    }

    pub fn holds(&mut self, a: Value, b: Value) -> bool {
        let (a, b) = (a.datum(self.type_oid), b.datum(self.type_oid));
        // SAFETY: both values are of the operator's type.
        unsafe { self.function.call(self.collation, &[a, b]).value() != 0 }
    }
}
