//! Applies a batch with one MERGE, as the caller.
//!
//! Unlike ON CONFLICT, MERGE needs no value for the columns that an update leaves alone, and does
//! not lock a row that it leaves unchanged. It fails if another transaction inserts one of its keys
//! first, so then it starts again.

use std::cell::Cell;

use super::batch::{Batch, IS_DELETE, NUMBER};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::spi::Access;
use crate::pg::value::Value;
use crate::pg::{names, snapshot, transaction};
use crate::versions::queries::run_by_index;
use crate::versions::store::{list, same_key};

/// Each failed attempt means that another transaction has committed some of the batch's keys.
const MOST_ATTEMPTS: usize = 1000;

pub struct Counts {
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
    /// Rows that were older than the stored ones.
    pub older: i64,
}

/// How many rows took each of the four clauses, and the last row with the clause that it took.
#[derive(Clone, Copy, Default)]
struct Tally {
    counts: [i64; 4],
    last: Option<(i64, usize)>,
}

thread_local! {
    static TALLY: Cell<Tally> = Cell::default();
}

/// Notes whether a row of the batch takes a clause. MERGE asks again after waiting for another
/// transaction, and then only the last answer counts.
pub fn count(row: i64, clause: i32, applies: bool) -> bool {
    let (mut tally, clause) = (TALLY.get(), clause as usize % 4);
    if let Some((_, earlier)) = tally.last.take().filter(|&(last, _)| last == row) {
        tally.counts[earlier] -= 1;
    }
    if applies {
        tally.counts[clause] += 1;
        tally.last = Some((row, clause));
    }
    TALLY.set(tally);
    applies
}

pub fn apply(table: &Relation, batch: &Batch) -> Counts {
    let (statement, mut seen) = (merge_sql(table, batch), Vec::new());
    loop {
        // A trigger may run an upsert of its own.
        let outer = TALLY.take();
        let outcome = transaction::catch(|| run(batch, &statement, Access::Write));
        let [inserted, updated, deleted, older] = TALLY.replace(outer).counts;
        let error = match outcome {
            Ok(_) => return Counts { inserted, updated, deleted, older },
            Err(error) if error.is(SqlState::ERRCODE_UNIQUE_VIOLATION) => error,
            Err(error) => error.raise(),
        };
        let latest = snapshot::with_latest(|| fingerprint(table, batch));
        if transaction::has_fixed_snapshot() {
            if latest == snapshot::with_new(|| fingerprint(table, batch)) {
                error.raise();
            }
            let message = "could not serialize access due to concurrent update";
            Report::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message).raise();
        }
        // If nobody else has touched the batch's keys, the violation is the batch's own.
        if seen.ends_with(&[latest.clone(), latest.clone()]) || seen.len() == MOST_ATTEMPTS {
            error.raise();
        }
        seen.push(latest);
    }
}

/// Runs a statement that visits the batch in order, and returns the first value of its result.
fn run(batch: &Batch, statement: &str, access: Access) -> Option<String> {
    let mut result = None;
    let visit = |row: Row| result = row.get(0).map(Value::show);
    run_by_index((c"tally_batch", &batch.rows), statement, access, visit);
    result
}

/// A value that changes when another transaction writes any of the batch's keys.
fn fingerprint(table: &Relation, batch: &Batch) -> Option<String> {
    let query = format!(
        "SELECT sum(hashtext(t.xmin::text || t.ctid::text)) FROM tally_batch AS b JOIN {} AS t ON {}",
        table.qualified_name(),
        same_key("t.", "b.", &batch.key)
    );
    names::with_system_path(|| run(batch, &query, Access::Read))
}

fn merge_sql(table: &Relation, batch: &Batch) -> String {
    let when = |clause: usize, condition: &str| {
        format!("tally.count_upserted(b.\"{NUMBER}\", {clause}, {condition})")
    };
    let written: Vec<&Column> =
        batch.columns.iter().filter(|column| !column.is_generated).collect();
    let updated = || written.iter().copied().filter(|column| !batch.key.contains(column));
    let mut sql = format!(
        "MERGE INTO {} AS t USING tally_batch AS b ON {}",
        table.qualified_name(),
        same_key("t.", "b.", &batch.key)
    );
    if let Some(column) = &batch.latest_by {
        let (less, _) = column.of.operators().expect("it has an order");
        let (new, stored) = (list("b.", [column]), list("t.", [column]));
        let is_less = names::operator_clause(&new, less, &stored, column.of.oid);
        let is_older = when(3, &format!("coalesce({is_less}, {stored} IS NOT NULL)"));
        sql += &format!(" WHEN MATCHED AND {is_older} THEN DO NOTHING");
    }
    if batch.has_deletes {
        sql += &format!(" WHEN MATCHED AND {} THEN DELETE", when(2, &format!("b.\"{IS_DELETE}\"")));
    }
    if updated().next().is_some() {
        let (stored, new) = (list("t.", updated()), list("b.", updated()));
        // Not every type has `=`, and 1.0 is not stored as 1.00 is.
        let differs = when(1, &format!("pg_catalog.record_image_ne(ROW({stored}), ROW({new}))"));
        sql += &format!(
            " WHEN MATCHED AND {differs} THEN UPDATE SET ({}) = ROW({new})",
            list("", updated())
        );
    }
    sql + &format!(
        " WHEN NOT MATCHED AND {} THEN INSERT ({}) OVERRIDING SYSTEM VALUE VALUES ({})",
        when(0, &format!("NOT b.\"{IS_DELETE}\"")),
        list("", written.iter().copied()),
        list("b.", written.iter().copied())
    )
}
