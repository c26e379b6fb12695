//! Reads and writes a dictionary's table under the rules for concurrent loads.
//!
//! A key is looked up without any lock that a load holds: first in the statement's snapshot, then
//! among the rows committed since. Only a key that is still missing takes the adders' lock, and is
//! looked up once more under it, so a known key neither waits nor draws an id. There is one such
//! lock in a database, because one for each dictionary would deadlock loads that add to two in
//! opposite orders.
//!
//! Rows are written by plain INSERT, so privileges, policies, constraints and triggers all apply.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Instant;

use pgrx::pg_sys::Oid;

use super::shape::{IdsRead, Shape};
use crate::pg::column::ColumnType;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Ordering, Privilege, Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::scan::{self, Lookup};
use crate::pg::sort::Sorter;
use crate::pg::spi::{Access, Spi, Statement};
use crate::pg::spool::Spool;
use crate::pg::transaction::{self, Lock};
use crate::pg::value::Value;
use crate::pg::{names, sequence, snapshot};

/// How many times as long as a whole read of a table took, to wait before the next.
const PAUSES_PER_READ: u32 = 20;

/// Whether the caller has made ready to add keys to a dictionary. That lasts for its `Epoch`.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Reader,
    Adder,
}

/// An open dictionary that the current user may read.
pub struct Dictionary {
    table: Relation,
    shape: Rc<Shape>,
    has_row_security: bool,
}

impl Dictionary {
    pub fn open(oid: Oid) -> Self {
        let table = Relation::open(oid, TableLock::Read);
        let shape = Shape::of(&table);
        table.require(Privilege::Select, &[shape.key_column, shape.id_column]);
        table.require_storage();
        Self { has_row_security: table.has_row_security(), table, shape }
    }

    pub fn key_order(&self) -> Ordering {
        self.shape.key_order
    }

    pub fn key_type(&self) -> ColumnType {
        self.shape.key_order.column_type()
    }

    /// Whether policies decide what the user sees. They can depend on anything, so the answer for
    /// one row says nothing about the next.
    pub fn has_row_security(&self) -> bool {
        self.has_row_security
    }

    pub fn blocks(&self) -> u32 {
        self.table.blocks()
    }

    /// Shows `visit` the keys and their ids for as long as it returns true.
    pub fn each_entry(&self, mut visit: impl FnMut(Value, i64) -> bool) {
        assert!(!self.has_row_security);
        scan::each_row(&self.table, |row| {
            let entry = row.get(self.shape.id_column).zip(row.get(self.shape.key_column));
            entry.is_none_or(|(id, key)| visit(key, id.integer()))
        });
    }

    /// The id of `key`, which is added if it is new.
    pub fn encode(&self, key: Value, role: &mut Role) -> i64 {
        let id = self.finder().find_or_lock(key, role);
        id.unwrap_or_else(|| self.insert(key))
    }

    /// Adds those of `keys` that are new.
    pub fn add_all(&self, keys: &mut Sorter) {
        let mut role = Role::Reader;
        // ON CONFLICT makes each row half as dear again, and is needed only if a plain INSERT,
        // which knows nothing of our lock, adds one of the keys meanwhile.
        for may_conflict in [false, true] {
            let (mut finder, mut missing) = (self.finder(), Spool::new(self.key_type()));
            keys.for_each_distinct(|key| {
                if finder.find_or_lock(key, &mut role).is_none() {
                    missing.push(key);
                }
            });
            drop(finder);
            if missing.count() == 0 {
                return;
            }
            let sql = self.insert_sql("SELECT value FROM new_keys", may_conflict);
            let insert = || {
                Spi::connect(|spi| {
                    spi.register(c"new_keys", &missing);
                    spi.execute(&sql)
                })
            };
            if may_conflict {
                insert();
            } else if transaction::attempt(SqlState::ERRCODE_UNIQUE_VIOLATION, insert).is_some() {
                return;
            }
        }
    }

    fn finder(&self) -> Finder<'_> {
        let index = (!self.has_row_security).then(|| Lookup::new(&self.table, self.key_order()));
        Finder { dictionary: self, index }
    }

    fn insert(&self, key: Value) -> i64 {
        let sql = || {
            let id = self.table.quoted_column(self.shape.id_column);
            format!("{} RETURNING {id}", self.insert_sql("VALUES ($1)", true))
        };
        let id = snapshot::only_inserting(|| self.run(&self.shape.insert, sql, Access::Write, key));
        // A trigger may have stored another key or id, and a plain INSERT may have come first.
        let id = id.filter(|_| !self.table.may_rewrite_rows());
        id.or_else(|| self.finder().find(key)).unwrap_or_else(|| {
            self.report(
                SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                "did not keep a new key",
            )
            .detail("A trigger changed or skipped its row, or a row security policy hides it.")
            .raise()
        })
    }

    fn insert_sql(&self, rows: &str, may_conflict: bool) -> String {
        let key = self.table.quoted_column(self.shape.key_column);
        let insert = format!("INSERT INTO {} ({key}) {rows}", self.table.qualified_name());
        if may_conflict { format!("{insert} ON CONFLICT ({key}) DO NOTHING") } else { insert }
    }

    /// Looks `key` up by SQL, which applies the policies.
    fn select(&self, key: Value) -> Option<i64> {
        let sql = || {
            let column = self.table.quoted_column(self.shape.key_column);
            format!(
                "SELECT {} FROM ONLY {} WHERE {}",
                self.table.quoted_column(self.shape.id_column),
                self.table.qualified_name(),
                names::operator_clause(&column, self.key_order().equal(), "$1", key.type_oid())
            )
        };
        let select = || self.run(&self.shape.select, sql, Access::Read, key);
        snapshot::with_new(select).or_else(|| snapshot::with_latest(select))
    }

    /// Runs a statement that takes a key and returns at most one id.
    fn run(
        &self,
        prepared: &OnceCell<Statement>,
        sql: impl FnOnce() -> String,
        access: Access,
        key: Value,
    ) -> Option<i64> {
        let mut id = None;
        Spi::connect(|spi| {
            let statement = prepared.get_or_init(|| spi.prepare(&sql(), &[key.type_oid()]));
            spi.run(statement, access, &[key], |row| id = Some(self.read_id(row, 0)));
        });
        id
    }

    fn read_id(&self, row: Row, column: usize) -> i64 {
        row.get(column).map(Value::integer).unwrap_or_else(|| {
            self.report(SqlState::ERRCODE_NULL_VALUE_NOT_ALLOWED, "has a key whose id is null")
                .raise()
        })
    }

    /// Waits until no other transaction has keys to commit. Returns whether one may have had any.
    fn lock_out_adders(&self) -> bool {
        // Whoever cannot add a key must not wait for those who can, nor hold them up.
        if transaction::is_read_only() && !self.table.is_temporary() {
            let problem = "cannot take a new key in a read-only transaction";
            self.report(SqlState::ERRCODE_READ_ONLY_SQL_TRANSACTION, problem)
                .hint("To look keys up without adding them, join the dictionary's table.")
                .raise();
        }
        self.table.require(Privilege::Insert, &[self.shape.key_column]);
        // A table that this transaction created or truncated is its alone. Waiting would gain
        // nothing, and could be for an adder who waits for the table.
        let is_private = self.table.is_temporary() || self.table.is_locked(TableLock::Exclusive);
        !is_private && Lock::AddingDictionaryKeys.acquire()
    }

    /// Moves the sequence past ids that came with their rows, as from another system.
    fn skip_imported_ids(&self) {
        if self.has_row_security {
            return;
        }
        let ids = Relation::open(self.shape.sequence, TableLock::Read);
        let is_unreached = |&id: &i64| sequence::is_behind(&ids, id);
        let Some(seen) = self.highest_id().filter(is_unreached) else { return };
        // Its row may have been deleted since it was read.
        self.shape.ids_read.take();
        let Some(highest) = self.highest_id().filter(|id| *id >= seen || is_unreached(id)) else {
            return;
        };
        if !ids.allows(Privilege::Update) {
            let problem = "holds ids that its sequence has yet to give out";
            self.report(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, problem)
                .detail("A new key could get the id of another.")
                .hint(format!("Have the owner set sequence \"{}\" to {highest}.", ids.name()))
                .raise();
        }
        sequence::set(&ids, highest);
    }

    /// Without an index on the ids, a row can lie anywhere. So the table is read whole as often as
    /// takes a small share of the time, and in between only its new end.
    fn highest_id(&self) -> Option<i64> {
        let read = |row: Row| row.get(self.shape.id_column).map(Value::integer);
        if let Some(order) = self.shape.id_order {
            return scan::highest_row(&self.table, order, read).flatten();
        }
        let now = Instant::now();
        let known = self.shape.ids_read.get().filter(|it| now < it.expires);
        let (start, mut highest) = known.map(|it| (it.end, it.highest)).unwrap_or_default();
        let end = scan::each_row_after(&self.table, start, |row| highest = highest.max(read(row)));
        let expires = known.map_or_else(|| now + PAUSES_PER_READ * now.elapsed(), |it| it.expires);
        self.shape.ids_read.set(Some(IdsRead { highest, end, expires }));
        highest
    }

    fn report(&self, state: SqlState, problem: &str) -> Report {
        Report::new(state, format!("dictionary \"{}\" {problem}", self.table.name()))
    }
}

/// Looks up one key after another.
struct Finder<'dictionary> {
    dictionary: &'dictionary Dictionary,
    /// Absent under row security.
    index: Option<Lookup<'dictionary>>,
}

impl Finder<'_> {
    fn find(&mut self, key: Value) -> Option<i64> {
        let dictionary = self.dictionary;
        match &mut self.index {
            Some(index) => {
                index.find(key, |row| dictionary.read_id(row, dictionary.shape.id_column))
            }
            None => dictionary.select(key),
        }
    }

    /// `None` means that `key` is new, and is this transaction's to add.
    fn find_or_lock(&mut self, key: Value, role: &mut Role) -> Option<i64> {
        let id = self.find(key);
        if id.is_some() || *role == Role::Adder {
            return id;
        }
        if self.dictionary.lock_out_adders()
            && let Some(id) = self.find(key)
        {
            Lock::AddingDictionaryKeys.release();
            return Some(id);
        }
        self.dictionary.skip_imported_ids();
        *role = Role::Adder;
        None
    }
}
