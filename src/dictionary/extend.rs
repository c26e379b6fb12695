//! Adds the new keys of a query in bulk.
//!
//! The query runs to its end before anything is locked. A cache drops repeated and known keys as
//! they stream by, and the rest are sorted, so that both indexes are visited in order.

use pgrx::pg_sys::Oid;

use super::cache::{self, Cache};
use super::table::Dictionary;
use crate::pg::cast::ExactCast;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::scratch::{Batch, Scratch};
use crate::pg::snapshot;
use crate::pg::sort::Sorter;
use crate::pg::spi::{Access, Spi, Statement};
use crate::pg::value::Value;

/// Adds the keys that `query` returns and the dictionary lacks. NULLs are skipped.
pub fn extend(dictionary: Oid, query: &str) {
    let dictionary = Dictionary::open(dictionary);
    // A procedure that is called from a DO block or another procedure has that one's old snapshot.
    snapshot::with_new(|| {
        let mut keys = Sorter::new(dictionary.key_order());
        Spi::connect(|spi| collect(spi, &dictionary, query, &mut keys));
        dictionary.add_all(&mut keys);
    });
}

/// Passes every new key of `query` to `keys`, along with some that are repeated or known.
fn collect(spi: &Spi, dictionary: &Dictionary, query: &str, keys: &mut Sorter) {
    let query = spi.prepare(query, &[]);
    let mut cast = ExactCast::new(result_type(&query), dictionary.key_type());
    let (mut seen, limit) = (Cache::new(dictionary.key_type(), Context::current()), cache::limit());
    let mut sift = |batch: &[Value]| {
        seen.prefetch(batch);
        for &key in batch {
            if seen.get(key).is_none() {
                seen.fill_if_worthwhile(dictionary, limit);
                seen.remember(key, 0, limit);
                keys.push(key);
            }
        }
    };
    Scratch::with(|scratch| {
        let mut batch = Batch::new(scratch, dictionary.key_type());
        spi.run(&query, Access::Write, &[], |row| {
            if let Some(value) = row.get(0)
                && batch.push(|| cast.apply(value)) == cache::PREFETCH_KEYS
            {
                batch.drain(&mut sift);
            }
        });
        batch.drain(sift);
    });
}

fn result_type(query: &Statement) -> Oid {
    let problem = match query.query_columns().as_deref() {
        Some([key]) => return key.oid,
        Some(columns) => format!("query must return one column, not {}", columns.len()),
        None => "query must be a single SELECT that changes no table".to_owned(),
    };
    Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, problem)
        .hint("Select just the keys, as in 'SELECT device_id FROM events'.")
        .raise()
}
