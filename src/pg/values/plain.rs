//! Reads values of the commonest types without calling the server.

use pgrx::pg_sys::{self, Oid};

use crate::pg::column::ColumnType;
use crate::pg::value::Value;
use crate::pg::varlena;

pub enum Plain<'value> {
    Boolean(bool),
    Integer(i64),
    /// A date or timestamp, as the number that orders it.
    Moment(i64),
    /// `text` or `varchar`, in the database's encoding.
    Text(&'value [u8]),
}

/// One of those types, or a domain over one.
#[derive(Clone, Copy)]
pub struct PlainType {
    declared: Oid,
    base: Oid,
}

impl PlainType {
    /// `None` for any other type, and for text that is not equal exactly when its bytes are.
    pub fn of(column: ColumnType) -> Option<Self> {
        // SAFETY: both functions look up any OID, and raise an error if there is no such object.
        unsafe {
            let base = pg_sys::getBaseType(column.oid);
            let is_plain = match base {
                pg_sys::BOOLOID | pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => true,
                pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => true,
                pg_sys::TEXTOID | pg_sys::VARCHAROID => {
                    column.collation != Oid::INVALID
                        && pg_sys::get_collation_isdeterministic(column.collation)
                }
                _ => false,
            };
            is_plain.then_some(Self { declared: column.oid, base })
        }
    }

    pub fn base(self) -> Oid {
        self.base
    }

    /// Text may be a copy in the current memory context, and must be used before that is reset.
    #[inline]
    pub fn read<'value>(self, value: Value<'value>) -> Plain<'value> {
        let datum = value.datum(self.declared);
        let word = datum.value();
        match self.base {
            pg_sys::BOOLOID => Plain::Boolean(word != 0),
            pg_sys::INT2OID => Plain::Integer((word as i16).into()),
            pg_sys::INT4OID => Plain::Integer((word as i32).into()),
            pg_sys::INT8OID => Plain::Integer(word as i64),
            pg_sys::DATEOID => Plain::Moment((word as i32).into()),
            pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Plain::Moment(word as i64),
            // SAFETY: the other types that `of` accepts are text.
            _ => Plain::Text(unsafe { varlena::bytes(datum) }),
        }
    }
}
