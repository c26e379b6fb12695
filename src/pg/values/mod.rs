//! Values of SQL types, and the columns and rows that hold them.

pub mod bytea;
pub mod calendar;
pub mod cast;
pub mod column;
pub mod integer_array;
pub mod jsonb;
pub mod layout;
pub mod plain;
pub mod row;
pub mod toast;
pub mod value;
pub mod varlena;
