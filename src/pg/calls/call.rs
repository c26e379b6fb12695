//! Exports Rust functions to SQL, and converts their arguments and results.
//!
//! `#[pg_extern]` is not used: it cannot export both widths of one generic function, and its guard
//! cannot carry the errors of [`boundary`](crate::pg::boundary).

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::error::Report;
use crate::pg::memory::Context;
use crate::pg::value::Value;
use crate::pg::{text, varlena};

/// One call from the server. Borrowed arguments live for `'call`.
#[derive(Clone, Copy)]
pub struct Call<'call> {
    info: pg_sys::FunctionCallInfo,
    arguments: PhantomData<&'call ()>,
}

impl<'call> Call<'call> {
    /// # Safety
    /// `info` must be the server's, for a function declared with the types that its body reads.
    #[inline(always)]
    pub unsafe fn new(info: pg_sys::FunctionCallInfo) -> Self {
        Self { info, arguments: PhantomData }
    }

    #[inline(always)]
    pub fn as_raw(self) -> pg_sys::FunctionCallInfo {
        self.info
    }

    #[inline(always)]
    pub fn argument_count(self) -> usize {
        // SAFETY: `info` is live for the call.
        unsafe { (*self.info).nargs as usize }
    }

    /// Argument `index`, or `None` for NULL.
    #[inline(always)]
    pub fn nullable<T: Argument<'call>>(self, index: usize) -> Option<T> {
        assert!(index < self.argument_count());
        // SAFETY: the index was checked, and by the contract of `new` the datum is a `T`.
        unsafe {
            let argument = *(*self.info).args.as_ptr().add(index);
            (!argument.isnull).then(|| T::from_datum(argument.value))
        }
    }

    /// Argument `index` of a strict function.
    #[inline(always)]
    pub fn arg<T: Argument<'call>>(self, index: usize) -> T {
        self.nullable(index).expect("the function is declared STRICT")
    }

    /// Argument `index`. NULL is an error that calls it `name`.
    #[inline]
    pub fn required<T: Argument<'call>>(self, index: usize, name: &str) -> T {
        self.nullable(index).unwrap_or_else(|| Report::null_argument(name).raise())
    }

    /// A polymorphic argument, or `None` for NULL.
    pub fn value(self, index: usize) -> Option<Value<'call>> {
        // SAFETY: the datum is of the type that the caller passed.
        self.nullable(index).map(|datum| unsafe { Value::new(datum, self.argument_type(index)) })
    }

    /// The type that the caller passed for a polymorphic argument.
    pub fn argument_type(self, index: usize) -> Oid {
        // SAFETY: the function accepts any `flinfo`, and answers InvalidOid where it cannot tell.
        unsafe { pg_sys::get_fn_expr_argtype((*self.info).flinfo, index as i32) }
    }

    /// The collation of the arguments, if they have one and agree on it.
    pub fn collation(self) -> Oid {
        // SAFETY: `info` is live for the call.
        unsafe { (*self.info).fncollation }
    }

    /// The arguments as the query wrote them. `None` for a call from a sort, an index or the like.
    pub fn argument_expressions(self) -> Option<&'call [*mut pg_sys::Node]> {
        // SAFETY: `fn_expr` is null or a node that outlives the call, and its tag gives its type.
        unsafe {
            let expression = (*self.info).flinfo.as_ref()?.fn_expr;
            let arguments = match expression.as_ref()?.type_ {
                pg_sys::NodeTag::T_FuncExpr => (*expression.cast::<pg_sys::FuncExpr>()).args,
                pg_sys::NodeTag::T_OpExpr => (*expression.cast::<pg_sys::OpExpr>()).args,
                _ => return None,
            };
            let list = arguments.as_ref()?;
            Some(std::slice::from_raw_parts(list.elements.cast(), list.length as usize))
        }
    }

    /// Whether the argument is the same on every call from this place in the query.
    pub fn is_constant(self, index: usize) -> bool {
        // SAFETY: the list holds live nodes.
        let is_const =
            |node: &*mut pg_sys::Node| unsafe { (**node).type_ == pg_sys::NodeTag::T_Const };
        self.argument_expressions().and_then(|all| all.get(index)).is_some_and(is_const)
    }

    /// State that lasts from row to row at this place in the query, made on first use.
    ///
    /// # Safety
    /// A function must always ask for the same `T`, and hold one reference to it at a time. The
    /// state's destructor never runs.
    #[inline]
    pub unsafe fn site_state<T>(self, create: impl FnOnce(Context) -> T) -> &'call mut T {
        // SAFETY: SQL calls have an `flinfo`, whose `fn_extra` is ours and lives in `fn_mcxt`.
        unsafe {
            let site = (*self.info).flinfo;
            if (*site).fn_extra.is_null() {
                let context = Context::from_raw((*site).fn_mcxt);
                (*site).fn_extra = std::ptr::from_mut(context.keep(create(context))).cast();
            }
            &mut *(*site).fn_extra.cast()
        }
    }

    /// Hands `result` back to the server.
    #[inline(always)]
    pub fn finish(self, result: impl Outcome) -> Datum {
        let datum = result.into_datum();
        // SAFETY: `info` is live for the call.
        unsafe { (*self.info).isnull = datum.is_none() };
        datum.unwrap_or(Datum::null())
    }
}

/// A Rust type that an SQL value can be read as.
pub trait Argument<'call> {
    /// # Safety
    /// `datum` must be a value of the matching SQL type that lives for `'call`.
    unsafe fn from_datum(datum: Datum) -> Self;
}

/// A Rust value that can be returned to SQL. `None` is NULL.
pub trait Outcome {
    fn into_datum(self) -> Option<Datum>;
}

macro_rules! passed_by_value {
    ($($type:ty: $read:expr, $write:expr;)*) => {$(
        impl Argument<'_> for $type {
            #[inline(always)]
            unsafe fn from_datum(datum: Datum) -> Self {
                $read(datum)
            }
        }

        impl Outcome for $type {
            #[inline(always)]
            fn into_datum(self) -> Option<Datum> {
                Some($write(self))
            }
        }
    )*};
}

passed_by_value! {
    Datum: |datum| datum, |datum| datum;
    bool: |datum: Datum| datum.value() != 0, Datum::from;
    i32: |datum: Datum| datum.value() as i32, Datum::from;
    i64: |datum: Datum| datum.value() as i64, Datum::from;
    // Bitmap elements: the bits of an `integer` and of a `bigint`.
    u32: |datum: Datum| datum.value() as u32, |x: u32| Datum::from(x as i32);
    u64: |datum: Datum| datum.value() as u64, Datum::from;
    f64: |datum: Datum| f64::from_bits(datum.value() as u64), |x: f64| Datum::from(x.to_bits());
    Oid: |datum: Datum| Oid::from(datum.value() as u32), Datum::from;
}

/// `bytea`, or `text` left in the database's encoding.
impl<'call> Argument<'call> for &'call [u8] {
    #[inline]
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type, and the current context outlives the call.
        unsafe { varlena::bytes(datum) }
    }
}

/// `text`.
impl Argument<'_> for String {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type.
        text::from_server(unsafe { varlena::bytes(datum) })
    }
}

/// `text[]`, of any dimensions.
impl Argument<'_> for Vec<Option<String>> {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type.
        unsafe {
            let elements = crate::pg::value::elements(datum, pg_sys::TEXTOID).into_iter();
            elements.map(|element| element.map(|text| String::from_datum(text))).collect()
        }
    }
}

impl Outcome for String {
    fn into_datum(self) -> Option<Datum> {
        Some(Value::text(&self).datum(pg_sys::TEXTOID))
    }
}

/// `cstring` and `name`.
impl<'call> Argument<'call> for &'call CStr {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type, and both types are terminated.
        unsafe { CStr::from_ptr(datum.cast_mut_ptr()) }
    }
}

/// `cstring`.
pub struct CString(pub tally_core::Vec<u8, Context>);

impl Outcome for CString {
    fn into_datum(mut self) -> Option<Datum> {
        self.0.push(0);
        Some(Datum::from(self.0.leak().as_mut_ptr()))
    }
}

/// What is left of the message that a type's receive function is given.
pub struct Message<'call>(pub &'call [u8]);

impl<'call> Argument<'call> for Message<'call> {
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for a `StringInfo`, whose cursor lies within its data.
        unsafe {
            let buffer = &mut *datum.cast_mut_ptr::<pg_sys::StringInfoData>();
            let unread = std::mem::replace(&mut buffer.cursor, buffer.len) as usize;
            Self(&std::slice::from_raw_parts(buffer.data.cast(), buffer.len as usize)[unread..])
        }
    }
}

/// `void`, and what a procedure returns.
impl Outcome for () {
    fn into_datum(self) -> Option<Datum> {
        Some(Datum::from(0))
    }
}

impl<T: Outcome> Outcome for Option<T> {
    #[inline(always)]
    fn into_datum(self) -> Option<Datum> {
        self.and_then(T::into_datum)
    }
}

/// Exports each `fn(Call) -> impl Outcome` under the symbol `tally_<name>`.
///
/// The prefix keeps our symbols apart from pg_roaringbitmap's, as all libraries share one namespace.
macro_rules! sql_functions {
    ($($name:expr => $body:expr),* $(,)?) => {$(
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            #[unsafe(export_name = concat!("pg_finfo_tally_", $name))]
            extern "C" fn calling_convention() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("tally_", $name))]
            unsafe extern "C-unwind" fn entry(info: FunctionCallInfo) -> Datum {
                // SAFETY: the server calls this as `sql/` declares it.
                let call = unsafe { $crate::pg::call::Call::new(info) };
                $crate::pg::boundary::enter(|| call.finish($body(call)))
            }
        };
    )*};
}
pub(crate) use sql_functions;
