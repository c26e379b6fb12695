//! Values whose SQL type is known only at run time.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use super::boundary::server_functions;
use super::call::Argument;
use super::{varlena, version};

server_functions! {
    pub fn datumCopy(value: Datum, by_value: bool, length: i32) -> Datum;
    fn FunctionCall2Coll(function: *mut pg_sys::FmgrInfo, collation: Oid, a: Datum, b: Datum) -> Datum;
    fn slot_getsomeattrs_int(slot: *mut pg_sys::TupleTableSlot, columns: i32);
}

/// A value that is not NULL, and its type.
#[derive(Clone, Copy)]
pub struct Value<'value> {
    datum: Datum,
    type_oid: Oid,
    memory: PhantomData<&'value ()>,
}

impl Value<'_> {
    /// # Safety
    /// `datum` must be of type `type_oid`, and live as long as the result.
    #[inline(always)]
    pub unsafe fn new(datum: Datum, type_oid: Oid) -> Self {
        Self { datum, type_oid, memory: PhantomData }
    }

    #[inline(always)]
    pub fn type_oid(self) -> Oid {
        self.type_oid
    }

    /// The datum, for code that relies on its being of type `expected`.
    #[inline(always)]
    pub fn datum(self, expected: Oid) -> Datum {
        assert_eq!(self.type_oid, expected, "the value has another type");
        self.datum
    }

    /// A `smallint`, `integer` or `bigint`.
    #[inline]
    pub fn integer(self) -> i64 {
        match self.type_oid {
            pg_sys::INT2OID => (self.datum.value() as i16).into(),
            pg_sys::INT4OID => (self.datum.value() as i32).into(),
            _ => self.datum(pg_sys::INT8OID).value() as i64,
        }
    }

    pub fn oid(self) -> Oid {
        Oid::from(self.datum(pg_sys::OIDOID).value() as u32)
    }

    pub fn boolean(self) -> bool {
        self.datum(pg_sys::BOOLOID).value() != 0
    }

    /// The value as its type prints it.
    pub fn show(self) -> String {
        let (mut output, mut is_varlena) = (Oid::INVALID, false);
        // SAFETY: the datum goes to its own type's output function, which returns a C string.
        unsafe {
            pg_sys::getTypeOutputInfo(self.type_oid, &mut output, &mut is_varlena);
            let shown = Datum::from(pg_sys::OidOutputFunctionCall(output, self.datum));
            super::text::from_server(<&std::ffi::CStr>::from_datum(shown).to_bytes())
        }
    }
}

impl Value<'_> {
    /// `text` as a value in the current memory context.
    pub fn text(text: &str) -> Self {
        // SAFETY: the function copies a C string into a new value of type text.
        unsafe {
            let datum = pg_sys::cstring_to_text(super::text::to_server(text).as_ptr());
            Self::new(datum.into(), pg_sys::TEXTOID)
        }
    }

    /// The elements of a `text[]`.
    pub fn texts(self) -> Vec<Option<String>> {
        // SAFETY: the type is checked.
        unsafe { Vec::from_datum(self.datum(pg_sys::TEXTARRAYOID)) }
    }
}

impl From<Oid> for Value<'static> {
    fn from(oid: Oid) -> Self {
        Self { datum: oid.into(), type_oid: pg_sys::OIDOID, memory: PhantomData }
    }
}

impl<'value> Value<'value> {
    /// A copy of `bytes` in the current memory context.
    pub fn bytea(bytes: &[u8]) -> Self {
        use super::call::Outcome;
        use tally_core::Append;
        let mut value = varlena::Varlena::with_capacity(bytes.len());
        value.0.append_slice(bytes);
        Self {
            datum: value.into_datum().expect("it is not NULL"),
            type_oid: pg_sys::BYTEAOID,
            memory: PhantomData,
        }
    }

    /// The contents of a `bytea`.
    pub fn bytes(self) -> &'value [u8] {
        // SAFETY: the type is checked.
        unsafe { varlena::bytes(self.datum(pg_sys::BYTEAOID)) }
    }
}

/// The elements of an array of any dimensions.
///
/// # Safety
/// `array` must be an array of that type.
pub unsafe fn elements(array: Datum, of: Oid) -> Vec<Option<Datum>> {
    let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    // SAFETY: the caller vouches for the type. The server gives `count` values and flags.
    unsafe {
        pg_sys::get_typlenbyvalalign(of, &mut length, &mut by_value, &mut alignment);
        let array = pg_sys::pg_detoast_datum(array.cast_mut_ptr()).cast();
        pg_sys::deconstruct_array(
            array,
            of,
            length.into(),
            by_value,
            alignment,
            &mut values,
            &mut nulls,
            &mut count,
        );
        (0..count as usize).map(|at| (!*nulls.add(at)).then(|| *values.add(at))).collect()
    }
}

impl Value<'_> {
    /// An `integer`. A plain number converts to a `bigint`.
    pub fn of_i32(number: i32) -> Self {
        Self { datum: number.into(), type_oid: pg_sys::INT4OID, memory: PhantomData }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self { datum: number.into(), type_oid: pg_sys::INT8OID, memory: PhantomData }
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self { datum: flag.into(), type_oid: pg_sys::BOOLOID, memory: PhantomData }
    }
}

/// A `timestamptz`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pg_sys::TimestampTz);

impl Time {
    /// What the clock says, not when the transaction began.
    pub fn now() -> Self {
        // SAFETY: the function only reads the clock.
        Self(unsafe { pg_sys::GetCurrentTimestamp() })
    }
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        Self { datum: time.0.into(), type_oid: pg_sys::TIMESTAMPTZOID, memory: PhantomData }
    }
}

impl Value<'_> {
    pub fn time(self) -> Time {
        Time(self.datum(pg_sys::TIMESTAMPTZOID).value() as i64)
    }

    /// A `"char"`.
    #[inline]
    pub fn letter(self) -> u8 {
        self.datum(pg_sys::CHAROID).value() as u8
    }

    #[inline]
    pub fn of_letter(letter: u8) -> Self {
        Self { datum: letter.into(), type_oid: pg_sys::CHAROID, memory: PhantomData }
    }
}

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

/// An equality operator, ready to call while the current memory context lasts.
pub struct Equality {
    function: pg_sys::FmgrInfo,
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
        let mut function = pg_sys::FmgrInfo::default();
        // SAFETY: the server fills in the struct, or raises an error.
        unsafe { pg_sys::fmgr_info(pg_sys::get_opcode(operator), &mut function) };
        Self { function, type_oid, collation }
    }

    pub fn holds(&mut self, a: Value, b: Value) -> bool {
        let (a, b) = (a.datum(self.type_oid), b.datum(self.type_oid));
        // SAFETY: both values are of the operator's type.
        unsafe { FunctionCall2Coll(&mut self.function, self.collation, a, b).value() != 0 }
    }
}

/// One row of a table or of a query's result.
#[derive(Clone, Copy)]
pub struct Row<'row> {
    slot: *mut pg_sys::TupleTableSlot,
    memory: PhantomData<&'row ()>,
}

impl<'row> Row<'row> {
    /// # Safety
    /// `slot` must hold the same row for `'row`.
    #[inline(always)]
    pub unsafe fn new(slot: *mut pg_sys::TupleTableSlot) -> Self {
        Self { slot, memory: PhantomData }
    }

    pub(super) fn as_raw(self) -> *mut pg_sys::TupleTableSlot {
        self.slot
    }

    /// Panics unless the row has the same types in the same places as `columns`.
    ///
    /// # Safety
    /// `columns` must be live.
    #[inline]
    pub(super) unsafe fn require_layout(self, columns: pg_sys::TupleDesc) {
        // SAFETY: both descriptors are live, and `attribute` checks the index.
        unsafe {
            let own = (*self.slot).tts_tupleDescriptor;
            let is_same = |index| {
                version::attribute(own, index).atttypid
                    == version::attribute(columns, index).atttypid
            };
            assert!((*own).natts == (*columns).natts && (0..self.column_count()).all(is_same));
        }
    }

    /// All the columns, for a loop that knows their types.
    #[inline(always)]
    pub fn take_apart(self) -> super::executor::Fields {
        // SAFETY: the slot holds a row, and its arrays are filled up to `tts_nvalid`.
        unsafe {
            if ((*self.slot).tts_nvalid as usize) < self.column_count() {
                slot_getsomeattrs_int(self.slot, self.column_count() as i32);
            }
            super::executor::Fields {
                values: (*self.slot).tts_values,
                nulls: (*self.slot).tts_isnull,
            }
        }
    }

    pub fn column_count(self) -> usize {
        // SAFETY: a slot that holds a row has a descriptor.
        unsafe { (*(*self.slot).tts_tupleDescriptor).natts as usize }
    }

    /// The place and the value of each column from `first` on that is not NULL.
    pub fn present(self, first: usize) -> impl Iterator<Item = (usize, Value<'row>)> {
        (first..self.column_count()).filter_map(move |index| Some((index, self.get(index)?)))
    }

    /// Column `index`, counted from 0, or `None` for NULL.
    #[inline]
    pub fn get(self, index: usize) -> Option<Value<'row>> {
        // SAFETY: `attribute` checks the index, and the slot's arrays are filled up to `tts_nvalid`.
        unsafe {
            let type_oid = version::attribute((*self.slot).tts_tupleDescriptor, index).atttypid;
            if index >= (*self.slot).tts_nvalid as usize {
                slot_getsomeattrs_int(self.slot, index as i32 + 1);
            }
            let is_null = *(*self.slot).tts_isnull.add(index);
            (!is_null).then(|| Value::new(*(*self.slot).tts_values.add(index), type_oid))
        }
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
    pub(super) unsafe fn all_of(columns: pg_sys::TupleDesc) -> Vec<Self> {
        // SAFETY: the caller vouches for the descriptor, and a name is terminated.
        unsafe {
            let read = |index: usize| {
                let column = version::attribute(columns, index);
                (!column.attisdropped).then(|| Self {
                    name: super::names::read(column.attname.data.as_ptr()),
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
