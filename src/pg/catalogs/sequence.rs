//! Reads and moves rising sequences, with the current user's rights.

use pgrx::{IntoDatum, direct_function_call, pg_sys};

use crate::pg::error::SqlState;
use crate::pg::relation::{Privilege, Relation, TableLock};
use crate::pg::spi::{Access, Spi};
use crate::pg::{scan, transaction};

/// Whether the sequence has yet to reach `number`. False if the user has no way to tell.
pub fn is_behind(sequence: &Relation, number: i64) -> bool {
    let may_select = sequence.allows(Privilege::Select);
    if !may_select && !sequence.allows(Privilege::Usage) {
        return false;
    }
    // SAFETY: both functions below take a sequence's OID and return a bigint.
    let call =
        |function| unsafe { direct_function_call::<i64>(function, &[sequence.oid().into_datum()]) };
    if let Some(last) = call(pg_sys::pg_sequence_last_value) {
        return last < number;
    }
    // It is new or restarted. Without SELECT, only drawing a number shows where it stands.
    let next = if may_select { first_number(sequence) } else { call(pg_sys::nextval_oid) };
    next.is_some_and(|next| next <= number)
}

fn first_number(sequence: &Relation) -> Option<i64> {
    let (sql, mut first) = (format!("SELECT last_value FROM {}", sequence.qualified_name()), None);
    Spi::connect(|spi| {
        let query = spi.prepare(&sql, &[]);
        spi.run(&query, Access::Read, &[], |row| first = row.get(0).map(|value| value.integer()))
    });
    first
}

/// The number that this session drew last, if it has drawn any.
pub fn last_drawn(sequence: pg_sys::Oid) -> Option<i64> {
    // SAFETY: this is currval(regclass).
    let ask = || unsafe { direct_function_call(pg_sys::currval_oid, &[sequence.into_datum()]) };
    transaction::attempt(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, ask)?
}

/// Makes the sequence continue after `last`.
pub fn set(sequence: &Relation, last: i64) {
    let arguments = [sequence.oid().into_datum(), last.into_datum()];
    // SAFETY: this is setval(regclass, bigint).
    unsafe { direct_function_call::<i64>(pg_sys::setval_oid, &arguments) };
}

/// The sequence's next number, whatever the user's rights.
pub fn draw(sequence: pg_sys::Oid) -> i64 {
    crate::pg::boundary::server_functions! {
        fn nextval_internal(sequence: pg_sys::Oid, check_rights: bool) -> i64;
    }
    // SAFETY: the function raises an error unless this is a sequence.
    unsafe { nextval_internal(sequence, false) }
}

/// Whether a sequence is as a bare `CREATE SEQUENCE` leaves it, whatever the user's rights.
pub fn is_untouched(sequence: pg_sys::Oid) -> bool {
    let mut is_untouched = false;
    scan::each_row_after(&Relation::open(sequence, TableLock::Read), Default::default(), |row| {
        let cell = |index| row.get(index).expect("the column is not null");
        is_untouched = cell(0).integer() == 1 && !cell(2).boolean();
    });
    is_untouched
}
