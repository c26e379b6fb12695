//! Values whose SQL type is known only at run time.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::boundary::server_functions;
use crate::pg::call::Argument;
use crate::pg::varlena;

server_functions! {
    pub fn datumCopy(value: Datum, by_value: bool, length: i32) -> Datum;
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
            crate::pg::text::from_server(<&std::ffi::CStr>::from_datum(shown).to_bytes())
        }
    }

    /// `text` as a value in the current memory context.
    pub fn text(text: &str) -> Self {
        // SAFETY: the function copies a C string into a new value of type text.
        unsafe {
            let datum = pg_sys::cstring_to_text(crate::pg::text::to_server(text).as_ptr());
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
        use crate::pg::call::Outcome;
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
        Self(crate::pg::calendar::now())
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
