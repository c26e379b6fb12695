//! One-off SQL of our own, on catalogs and in DDL, where plain code matters more than speed.
//!
//! It runs with only the system's objects on the `search_path`. Names and values go into it through
//! [`names`], and results come back as text.

use std::fmt::Debug;
use std::str::FromStr;

use pgrx::pg_sys::{self, Oid};

use crate::pg::row::Row;
use crate::pg::spi::{Access, Spi};
use crate::pg::{catalog, names, relation, role, settings, snapshot};

/// Shows `visit` the rows of a query on all that has been committed, as the server reads its catalogs.
pub fn stream(sql: &str, visit: impl FnMut(Row)) {
    snapshot::with_latest(|| run(sql, Access::Read, visit));
}

/// The rows that [`stream`] would show.
pub fn select(sql: &str) -> Vec<Record> {
    let mut records = Vec::new();
    stream(sql, |row| records.push(Record::new(row)));
    records
}

/// Runs a query that returns exactly one row.
pub fn select_one(sql: &str) -> Record {
    select(sql).pop().expect("the query returns a row")
}

/// Runs statements that may write.
pub fn execute(sql: &str) -> Vec<Record> {
    let mut records = Vec::new();
    run(sql, Access::Write, |row| records.push(Record::new(row)));
    records
}

/// Runs statements as the owner of the extension's tables. The caller answers for the user's right
/// to them, and they must run no code of the user's.
pub fn execute_as_extension(sql: &str) -> Vec<Record> {
    let owner = relation::owner_of(catalog::our_relation("publications"));
    role::restricted(owner.expect("the table exists"), || execute(sql))
}

fn run(sql: &str, access: Access, visit: impl FnMut(Row)) {
    // The planner's guesses about catalog functions can make a tiny query seem worth compiling.
    settings::with(&[(c"jit", "off")], || {
        names::with_system_path(|| {
            Spi::connect(|spi| spi.run(&spi.prepare_serial(sql), access, &[], visit))
        })
    });
}

/// A row of a result. Columns are counted from 0, and asking for the wrong type is a bug.
pub struct Record(Vec<Vec<Option<String>>>);

impl Record {
    fn new(row: Row) -> Self {
        let cell = |index| match row.get(index) {
            Some(value) if value.type_oid() == pg_sys::TEXTARRAYOID => value.texts(),
            Some(value) => vec![Some(value.show())],
            None => Vec::new(),
        };
        Self((0..row.column_count()).map(cell).collect())
    }

    pub fn optional(&self, index: usize) -> Option<&str> {
        self.0[index].first()?.as_deref()
    }

    pub fn text(&self, index: usize) -> &str {
        self.optional(index).expect("the column is not null")
    }

    /// The elements of a `text[]`; none for NULL.
    pub fn texts(&self, index: usize) -> &[Option<String>] {
        &self.0[index]
    }

    pub fn number<T: FromStr<Err: Debug>>(&self, index: usize) -> T {
        self.text(index).parse().expect("the column is a number")
    }

    pub fn oid(&self, index: usize) -> Oid {
        self.number::<u32>(index).into()
    }

    pub fn flag(&self, index: usize) -> bool {
        self.optional(index) == Some("t")
    }
}
