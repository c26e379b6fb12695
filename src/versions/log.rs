//! The list of a table's versions, `versions_N`.
//!
//! Its oldest row is where the history starts: that version can be read, but has no entries.

use super::store::{self, Store};
use crate::pg::heap::{Bound, Search, Sight, Writer};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::value::{Time, Value};

pub const COLUMNS: &str = "version bigint NOT NULL, committed_at timestamptz NOT NULL, role text NOT NULL,
    inserted bigint NOT NULL, updated bigint NOT NULL, deleted bigint NOT NULL, batch bigint NOT NULL";
/// `tally.history` shows this many of the columns.
pub const SHOWN_COLUMNS: usize = 6;

/// Keys inserted, updated and deleted.
pub type Counts = [i64; 3];

#[derive(Clone, Copy)]
pub struct Version {
    pub number: i64,
    pub time: Time,
    pub counts: Counts,
    pub batch: i64,
}

impl Version {
    fn of(row: Row) -> Self {
        let cell = |index| row.get(index).expect("the column is not null");
        let (counts, batch) = ([3, 4, 5].map(|index| cell(index).integer()), cell(6).integer());
        Self { number: cell(0).integer(), time: cell(1).time(), counts, batch }
    }

    pub fn write(self, log: &Writer, role: &str) {
        let [inserted, updated, deleted] = self.counts.map(Value::from);
        let (number, time, batch) = (self.number.into(), self.time.into(), self.batch.into());
        let row = [number, time, Value::text(role), inserted, updated, deleted, batch];
        log.insert(row.into_iter().enumerate());
    }
}

pub struct Log {
    store: Store,
    table: Relation,
    sight: Sight,
}

impl Log {
    pub fn open(store: &Store, sight: Sight) -> Self {
        Self { store: *store, table: Relation::open(store.log, TableLock::Read), sight }
    }

    fn by_version(&self) -> Search<'_> {
        Search::new(&self.table, self.store.log_by_version, self.sight)
    }

    pub fn oldest(&self) -> Version {
        self.by_version().first(Bound::Equal, &[], Version::of).unwrap_or_else(|| self.is_empty())
    }

    pub fn newest(&self) -> Version {
        self.by_version().last(Bound::Equal, &[], Version::of).unwrap_or_else(|| self.is_empty())
    }

    fn is_empty(&self) -> ! {
        store::damaged(&format!("{} is empty.", self.store.name("versions")))
    }

    /// Shows `visit` the versions after `number` in order, for as long as it returns true.
    pub fn each_after(&self, number: i64, mut visit: impl FnMut(Version) -> bool) {
        self.by_version().each(Bound::Above, &[number.into()], |row| visit(Version::of(row)));
    }

    pub fn each_row(&self, mut visit: impl FnMut(Row)) {
        self.by_version().each(Bound::Equal, &[], |row| {
            visit(row);
            true
        });
    }

    pub fn of_batch(&self, batch: i64) -> Option<Version> {
        let search = Search::new(&self.table, self.store.log_by_batch, self.sight);
        search.first(Bound::Equal, &[batch.into()], Version::of)
    }

    pub fn highest_batch(&self) -> i64 {
        let search = Search::new(&self.table, self.store.log_by_batch, self.sight);
        search.last(Bound::Equal, &[], Version::of).unwrap_or_else(|| self.is_empty()).batch
    }

    pub fn at(&self, time: Time) -> Option<Version> {
        let search = Search::new(&self.table, self.store.log_by_time, self.sight);
        search.last(Bound::AtMost, &[time.into()], Version::of)
    }
}
