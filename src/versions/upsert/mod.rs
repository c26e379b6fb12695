//! Merges the rows of a query into a table by its primary key.
//!
//! The query runs once, into a [`batch`] that has one row for each key, in the order of the keys.
//! One [`merge`] then applies it in that order, so two upserts cannot deadlock on their rows.

mod batch;
mod merge;

pub use merge::count;

use pgrx::pg_sys::Oid;

use super::store;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Privilege, Relation, TableLock};
use crate::pg::{citus, snapshot, transaction};

const ACTION: &str = "upsert into";

pub struct Upsert {
    pub table: Oid,
    pub query: String,
    pub latest_by: Option<String>,
    pub deleted_when: Option<String>,
}

impl Upsert {
    pub fn run(&self) {
        transaction::require_writable(c"tally.upsert");
        let table = Relation::open(self.table, TableLock::Read);
        let key = store::require_key(&table, ACTION);
        table
            .require(Privilege::Insert, &key.iter().map(|column| column.index).collect::<Vec<_>>());
        citus::refuse_distributed(self.table, ACTION, "Use INSERT ... ON CONFLICT.");
        // The batch points to large values in other tables, which this snapshot keeps alive.
        snapshot::with_new(|| {
            let batch = batch::Batch::read(self, &table, key);
            let merge::Counts { inserted, updated, deleted, older } = merge::apply(&table, &batch);
            let unchanged = batch.rows.count() - inserted - updated - deleted - older;
            let message = format!(
                "upsert into \"{}\": {inserted} inserted, {updated} updated, {deleted} deleted, {unchanged} unchanged; \
                 skipped {} duplicate, {older} older, {} with a NULL key",
                table.name(),
                batch.duplicates,
                batch.null_keys
            );
            let mut notice = Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message);
            if !batch.ignored.is_empty() {
                let ignored = batch.ignored.join(", ");
                notice = notice.detail(format!("Ignored columns that the table lacks: {ignored}."));
            }
            notice.notify();
        });
    }
}
