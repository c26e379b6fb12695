//! Keeps every version readable where a column is of a domain.
//!
//! Entries hold the base type, and are cast to the domain as they are read. So each must meet all of
//! its constraints, even one that is NOT VALID, and so must the table's rows, which become entries.

use pgrx::pg_sys::Oid;

use super::store::{Entry, Kind, Store};
use super::{access, mirror};
use crate::pg::cast::DomainCheck;
use crate::pg::column::Column;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{scan, snapshot, sql};

/// Checks the `chosen` columns. Constraints run as the current user, as when the server checks them.
pub fn require_fit(table: Oid, store: &Store, chosen: impl Fn(&Column) -> bool) {
    let is_checked = |column: &Column| column.of != column.of.without_domain() && chosen(column);
    let checked: Vec<_> =
        Relation::locked(table).columns().into_iter().filter(is_checked).collect();
    if checked.is_empty() {
        return;
    }
    let table = Relation::open(table, TableLock::BlockWriters);
    let mut holders = vec![store.rows];
    let any_not_valid =
        "SELECT FROM pg_constraint WHERE contypid <> 0 AND NOT convalidated LIMIT 1";
    if !sql::select(any_not_valid).is_empty() {
        holders.extend(access::lock_tree(&table, TableLock::BlockWriters));
    }
    let holders = holders.into_iter().map(|oid| Relation::open(oid, TableLock::Read));
    for holder in holders.filter(Relation::is_ordinary_table) {
        let own = holder.columns();
        let check = |column: &Column| {
            let place = own.iter().find(|it| it.name == column.name).expect("it has each column");
            (place.index, DomainCheck::new(column.of.oid))
        };
        let mut checks: Vec<_> = checked.iter().map(check).collect();
        let check_all = || {
            scan::all_rows(&holder, |row| {
                if holder.oid() != store.rows || Entry::of(row).kind != Kind::Insert {
                    checks.iter_mut().for_each(|(index, check)| check.require(row.get(*index)));
                }
            });
        };
        mirror::on_history(&table, || snapshot::with_latest(check_all));
    }
}
