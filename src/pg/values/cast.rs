//! Converts users' values to a column's type, without ever turning one value into another.
//!
//! Strings are read as literals of the type would be, since an untyped literal reaches a
//! polymorphic function as `text`. Other types need an assignment cast. Where that cast or the
//! column's modifier would round or truncate, the value is refused. So is a type whose text is not
//! one to one with its values, where the column holds strings.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CoercionContext, CoercionForm, Oid};

use crate::pg::column::{ColumnType, Equality};
use crate::pg::error::{Report, SqlState};
use crate::pg::evaluate::{Evaluator, Program};
use crate::pg::memory::Context;
use crate::pg::tree::Expr;
use crate::pg::value::Value;
use crate::pg::{build, catalog, names};

/// A conversion from one type to a column's. It lives in the memory context that it was made in.
pub struct ExactCast {
    from: Oid,
    to: ColumnType,
    steps: [Option<Step>; 3],
}

impl ExactCast {
    /// Raises an error if values of type `from` cannot be converted, or not checked.
    pub fn new(from: Oid, to: ColumnType) -> Self {
        let mut modifier = to.modifier;
        // SAFETY: both functions look a type up, and raise an error if there is none.
        let (source, base) = unsafe {
            (pg_sys::getBaseType(from), pg_sys::getBaseTypeAndTypmod(to.oid, &mut modifier))
        };
        // 1.0 and 1.00 are equal, and the text of a date or a float changes with settings.
        let has_one_spelling = matches!(
            source,
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::OIDOID | pg_sys::UUIDOID
        );
        if is_string(base) && !is_string(source) && !has_one_spelling {
            mismatch(source, to);
        }
        // Reading a string as a date would drop a time of day unseen.
        let parsed = match (is_string(source), base) {
            (true, pg_sys::DATEOID) => pg_sys::TIMESTAMPOID,
            (true, _) => base,
            (false, _) => source,
        };
        let step = |from: Oid, target: Oid, modifier: i32, may_lose: bool| {
            Step::new(from, target, modifier, may_lose).unwrap_or_else(|| mismatch(source, to))
        };
        let convert = |from: Oid, target: Oid| {
            let truncates = matches!(target, pg_sys::NAMEOID | pg_sys::CHAROID);
            let may_lose = truncates || !(is_string(from) || is_string(target));
            (from != target).then(|| step(from, target, -1, may_lose))
        };
        let is_constrained = to.oid != base || modifier != -1;
        let steps = [
            convert(from, parsed),
            convert(parsed, base),
            is_constrained.then(|| step(base, to.oid, to.modifier, modifier != -1)),
        ];
        Self { from, to, steps }
    }

    pub fn converts(&self, from: Oid, to: ColumnType) -> bool {
        self.from == from && self.to == to
    }

    /// The result is `value` itself, or lives in the current memory context.
    #[inline]
    pub fn apply<'value>(&mut self, value: Value<'value>) -> Value<'value> {
        let mut result = value;
        for step in self.steps.iter_mut().flatten() {
            result = step.apply(result).unwrap_or_else(|| inexact(value, self.to));
        }
        result
    }
}

/// One cast, and the means to tell whether it changed the value.
struct Step {
    there: Cast,
    back: Option<(Cast, Equality)>,
}

impl Step {
    fn new(from: Oid, to: Oid, modifier: i32, may_lose: bool) -> Option<Self> {
        // An explicit cast cuts a string to length where an assignment says that it is too long.
        let context = if is_string(from) && !is_string(to) && modifier == -1 {
            CoercionContext::COERCION_EXPLICIT
        } else {
            CoercionContext::COERCION_ASSIGNMENT
        };
        let there = Cast::new(from, to, modifier, context)?;
        let back = if may_lose {
            let back = Cast::new(to, from, -1, CoercionContext::COERCION_EXPLICIT)?;
            Some((back, Equality::of_type(from)?))
        } else {
            None
        };
        Some(Self { there, back })
    }

    fn apply<'value>(&mut self, value: Value<'value>) -> Option<Value<'value>> {
        let result = self.there.apply(value)?;
        let is_exact = self.back.as_mut().is_none_or(|(back, equality)| {
            back.apply(result).is_some_and(|returned| equality.holds(value, returned))
        });
        is_exact.then_some(result)
    }
}

/// One of the server's casts, compiled.
struct Cast {
    from: Oid,
    to: Oid,
    program: Program,
}

impl Cast {
    fn new(from: Oid, to: Oid, modifier: i32, context: CoercionContext::Type) -> Option<Self> {
        let (value, form) = (build::placeholder(from).raw(), CoercionForm::COERCE_IMPLICIT_CAST);
        // SAFETY: the placeholder is an expression, and so is the result unless it is null.
        unsafe {
            let cast = pg_sys::coerce_to_target_type(
                null_mut(),
                value,
                from,
                to,
                modifier,
                context,
                form,
                -1,
            );
            let planned = Expr::new(pg_sys::expression_planner(Expr::new(cast).present()?.raw()));
            Some(Self { from, to, program: Evaluator::standalone().compile(planned) })
        }
    }

    fn apply<'value>(&mut self, value: Value<'value>) -> Option<Value<'value>> {
        // SAFETY: the value is of the placeholder's type, and the result of the cast's.
        unsafe { Some(Value::new(self.program.run_with(Some(value.datum(self.from)))?, self.to)) }
    }
}

/// A domain's constraints. It lives in the memory context that it was made in.
pub struct DomainCheck {
    domain: Oid,
    cache: *mut std::ffi::c_void,
    context: Context,
}

impl DomainCheck {
    pub fn new(domain: Oid) -> Self {
        Self { domain, cache: null_mut(), context: Context::current() }
    }

    /// Raises the error that a cast would, unless `value` meets them.
    pub fn require(&mut self, value: Option<Value>) {
        let datum = value.map_or(pg_sys::Datum::null(), |value| {
            assert_eq!(catalog::base_type(value.type_oid()), catalog::base_type(self.domain));
            value.datum(value.type_oid())
        });
        // SAFETY: the value is of the domain's base type, and the cache lives in the context.
        unsafe {
            pg_sys::domain_check(
                datum,
                value.is_none(),
                self.domain,
                &mut self.cache,
                self.context.as_raw(),
            )
        }
    }
}

fn is_string(type_oid: Oid) -> bool {
    // SAFETY: the function looks a type up, and raises an error if there is none.
    unsafe { pg_sys::TypeCategory(type_oid) as u8 == pg_sys::TYPCATEGORY_STRING }
}

fn mismatch(from: Oid, to: ColumnType) -> ! {
    let (from, to) = (names::show_type(from, -1), names::show_type(to.oid, to.modifier));
    let message = format!("cannot use a value of type {from} as {to}");
    Report::new(SqlState::ERRCODE_DATATYPE_MISMATCH, message)
        .hint(format!("Cast the value to {to}."))
        .raise()
}

#[cold]
fn inexact(value: Value, to: ColumnType) -> ! {
    let to = names::show_type(to.oid, to.modifier);
    let message = format!("value \"{}\" does not fit type {to} exactly", value.show());
    Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
        .detail("Rounding or truncating it would make it another value.")
        .hint(format!("If that is what you want, cast it to {to}."))
        .raise()
}
