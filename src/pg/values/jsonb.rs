//! Builds the jsonb objects that `jsonb_build_object` would, several times faster for plain types.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::JsonbIteratorToken::{
    self, WJB_BEGIN_OBJECT, WJB_END_OBJECT, WJB_KEY, WJB_VALUE,
};
use pgrx::pg_sys::{self, Datum, JsonbValue, Oid, jbvType};

use crate::pg::boundary::server_functions;
use crate::pg::column::ColumnType;
use crate::pg::memory::Context;
use crate::pg::nodes::list_of;
use crate::pg::plain::{Plain, PlainType};
use crate::pg::text;
use crate::pg::value::Value;

server_functions! {
    fn FunctionCall1Coll(function: *mut pg_sys::FmgrInfo, collation: Oid, argument: Datum) -> Datum;
}

/// A key, and the type of its values. It lasts as long as the current memory context.
pub struct Field {
    key: &'static CStr,
    type_oid: Oid,
    plain: Option<PlainType>,
    to_jsonb: *mut pg_sys::FmgrInfo,
}

impl Field {
    pub fn new(key: &str, of: ColumnType) -> Self {
        let to_jsonb = Context::current().keep(pg_sys::FmgrInfo::default());
        // SAFETY: `to_jsonb` takes any type, and learns which from the call's expression.
        unsafe {
            let function = Oid::from(pg_sys::F_TO_JSONB);
            pg_sys::fmgr_info(function, to_jsonb);
            let arguments = list_of([pg_sys::makeNullConst(of.oid, of.modifier, of.collation)]);
            let (none, format) = (Oid::INVALID, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
            let call =
                pg_sys::makeFuncExpr(function, pg_sys::JSONBOID, arguments, none, none, format);
            to_jsonb.fn_expr = call.cast();
        }
        Self { key: text::to_server(key), type_oid: of.oid, plain: PlainType::of(of), to_jsonb }
    }

    #[inline]
    fn convert(&self, value: Option<Value>) -> JsonbValue {
        let mut json = JsonbValue { type_: jbvType::jbvNull, ..Default::default() };
        let Some(value) = value else { return json };
        let datum = value.datum(self.type_oid);
        // SAFETY: each function gets a value of the type that it is told, or that it takes.
        unsafe {
            let Some(plain) = self.plain else {
                let converted = FunctionCall1Coll(self.to_jsonb, Oid::INVALID, datum);
                let converted = pg_sys::pg_detoast_datum(converted.cast_mut_ptr());
                pg_sys::JsonbToJsonbValue(converted.cast(), &mut json);
                return json;
            };
            match plain.read(value) {
                Plain::Boolean(truth) => (json.type_, json.val.boolean) = (jbvType::jbvBool, truth),
                Plain::Integer(number) => {
                    json.type_ = jbvType::jbvNumeric;
                    json.val.numeric = pg_sys::int64_to_numeric(number);
                }
                Plain::Moment(_) => {
                    let shown = pg_sys::JsonEncodeDateTime(null_mut(), datum, plain.base(), null());
                    json = string(CStr::from_ptr(shown).to_bytes());
                }
                Plain::Text(bytes) => json = string(bytes),
            }
        }
        json
    }
}

fn string(bytes: &[u8]) -> JsonbValue {
    let mut json = JsonbValue { type_: jbvType::jbvString, ..Default::default() };
    json.val.string.val = bytes.as_ptr().cast_mut().cast();
    json.val.string.len = bytes.len() as i32;
    json
}

/// An object in the current memory context, which must outlast the result. NULL becomes JSON null.
pub fn object<'value>(
    pairs: impl Iterator<Item = (&'value Field, Option<Value<'value>>)>,
) -> Value<'value> {
    let mut state = null_mut();
    // SAFETY: the tokens make a whole object, whose strings live until it is flattened.
    unsafe {
        let mut push = |token: JsonbIteratorToken::Type, json: *mut JsonbValue| {
            pg_sys::pushJsonbValue(&mut state, token, json)
        };
        push(WJB_BEGIN_OBJECT, null_mut());
        for (field, value) in pairs {
            push(WJB_KEY, &mut string(field.key.to_bytes()));
            push(WJB_VALUE, &mut field.convert(value));
        }
        let flat = pg_sys::JsonbValueToJsonb(push(WJB_END_OBJECT, null_mut()));
        Value::new(Datum::from(flat), pg_sys::JSONBOID)
    }
}
