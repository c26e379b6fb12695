//! Checks foreign keys for rows that come or go without their triggers firing.
//!
//! A role may refer to a table that it cannot read, and be referred to by one. So each check takes
//! the distinct keys from our side, and looks them up as the other table's owner, as PostgreSQL does.

use pgrx::pg_sys::Oid;

use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::spi::{Access, Spi};
use crate::pg::spool::Spool;
use crate::pg::sql::{self, Record};
use crate::pg::{names, role, snapshot};

pub struct ForeignKey {
    /// As the user declared it. The server makes up the names of its entries for partitions.
    name: String,
    pub referencing: Oid,
    pub referenced: Oid,
    /// The referencing column, the referenced one, and the operator between them.
    columns: Vec<[u32; 3]>,
    must_match_fully: bool,
    /// Whether deleting a referenced row deletes or changes the rows that refer to it.
    cascades: bool,
    /// Whether it is declared with PERIOD, which only its own triggers can check.
    pub is_temporal: bool,
}

impl ForeignKey {
    /// The keys by which `table` refers to others.
    pub fn leaving(table: Oid) -> Vec<Self> {
        // A key to a partitioned table has a further entry for each partition of that.
        Self::select(&format!(
            "conrelid = {} AND NOT EXISTS (SELECT FROM pg_constraint AS whole
                                           WHERE whole.oid = part.conparentid
                                             AND whole.conrelid = part.conrelid)",
            table.to_u32()
        ))
    }

    /// The keys by which tables refer to `table`. Only their triggers can be found by an index.
    pub fn reaching(table: Oid) -> Vec<Self> {
        Self::select(&format!(
            "confrelid = {0} AND oid IN (SELECT tgconstraint FROM pg_trigger WHERE tgrelid = {0})",
            table.to_u32()
        ))
    }

    /// A key without triggers is not enforced.
    fn select(condition: &str) -> Vec<Self> {
        let rows = sql::select(&format!(
            "SELECT (WITH RECURSIVE line (name, above) AS (
                         SELECT part.conname, part.conparentid
                         UNION ALL
                         SELECT conname, conparentid FROM pg_constraint JOIN line ON oid = above)
                     SELECT name FROM line WHERE above = 0),
                    conrelid, confrelid, conkey::text[], confkey::text[], conpfeqop::text[],
                    confmatchtype = 'f', confdeltype NOT IN ('a', 'r'),
                    pg_get_constraintdef(oid) LIKE '%, PERIOD %'
             FROM pg_constraint AS part
             WHERE contype = 'f' AND {condition}
               AND EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = part.oid)
             ORDER BY conname"
        ));
        let read = |row: &Record| {
            let number = |list, at: usize| row.texts(list)[at].as_ref()?.parse().ok();
            let column = |at| [3, 4, 5].map(|list| number(list, at).expect("a list of numbers"));
            Self {
                name: row.text(0).to_owned(),
                referencing: row.oid(1),
                referenced: row.oid(2),
                columns: (0..row.texts(3).len()).map(column).collect(),
                must_match_fully: row.flag(6),
                cascades: row.flag(7),
                is_temporal: row.flag(8),
            }
        };
        rows.iter().map(read).collect()
    }

    /// Raises an error unless every row of `shadow` finds its key. The rows that they refer to are
    /// locked, so they stay until the new rows are there to be seen.
    pub fn check(&self, shadow: &str, target_name: &str) {
        let (ours, theirs) = (self.side(0), self.side(1));
        let keys = distinct_keys(shadow, &ours, self.must_match_fully);
        let query = format!(
            "SELECT concat_ws(', ', {}) FROM keys
             LEFT JOIN LATERAL (SELECT true FROM {} AS other WHERE {} FOR KEY SHARE) AS match (found)
               ON true
             WHERE found IS NULL LIMIT 1",
            quoted(&ours, |name| format!("coalesce(keys.{name}::text, 'null')")),
            rows_of(self.referenced),
            self.condition("keys", &ours, "other", &theirs)
        );
        if let Some(key) = probe(self.referenced, &keys, &query, Access::Write) {
            let message = format!(
                "new rows for \"{target_name}\" violate foreign key constraint \"{}\"",
                self.name
            );
            let columns: Vec<_> = ours.iter().map(|column| column.name.as_str()).collect();
            let (columns, table) = (columns.join(", "), name_of(self.referenced));
            Report::new(SqlState::ERRCODE_FOREIGN_KEY_VIOLATION, message)
                .detail(format!("Key ({columns})=({key}) is not present in table \"{table}\"."))
                .raise();
        }
    }

    /// Raises an error if deleting the rows of the referenced table would delete or change others.
    pub fn refuse_cascade(&self) {
        if !self.cascades {
            return;
        }
        let (theirs, ours) = (self.side(0), self.side(1));
        let keys = distinct_keys(&rows_of(self.referenced), &ours, false);
        let query = format!(
            "SELECT true FROM {} AS other JOIN keys ON {} LIMIT 1",
            rows_of(self.referencing),
            self.condition("other", &theirs, "keys", &ours)
        );
        if snapshot::with_latest(|| probe(self.referencing, &keys, &query, Access::Read)).is_some()
        {
            let (ours, theirs) = (name_of(self.referenced), name_of(self.referencing));
            let message =
                format!("cannot replace the rows of \"{ours}\" while others refer to them");
            Report::new(SqlState::ERRCODE_FOREIGN_KEY_VIOLATION, message)
                .detail(format!(
                    "Constraint \"{}\" would delete or change rows of \"{theirs}\".",
                    self.name
                ))
                .hint("Remove those rows first, or make the constraint ON DELETE NO ACTION.")
                .raise();
        }
    }

    /// The referencing columns for 0, and the referenced ones for 1.
    fn side(&self, side: usize) -> Vec<Column> {
        let table = [self.referencing, self.referenced][side];
        let all = Relation::open(table, TableLock::Read).columns();
        let numbered = |number: u32| all.iter().find(|it| it.index + 1 == number as usize).cloned();
        self.columns.iter().filter_map(|column| numbered(column[side])).collect()
    }

    fn condition(
        &self,
        from: &str,
        referencing: &[Column],
        to: &str,
        referenced: &[Column],
    ) -> String {
        let equal = |((column, a), b): ((&[u32; 3], &Column), &Column)| {
            let left = format!("{to}.{}", names::quote(&b.name));
            let right = format!("{from}.{}", names::quote(&a.name));
            let operator = column[2].into();
            names::mixed_operator_clause((&left, b.of.oid), operator, (&right, a.of.oid))
                + &names::with_system_path(|| names::collate_clause(b.of.collation))
        };
        let pairs = self.columns.iter().zip(referencing).zip(referenced);
        pairs.map(equal).collect::<Vec<_>>().join(" AND ")
    }
}

/// The values of `columns` in `rows`. One with any NULL is left out, unless `keeps_partial` and it
/// also has a part that is not.
fn distinct_keys(rows: &str, columns: &[Column], keeps_partial: bool) -> Spool {
    let named: Vec<_> = columns.iter().map(|column| (column.name.clone(), column.of)).collect();
    let (mut keys, list) = (Spool::with_columns(&named), quoted(columns, |name| name));
    let nulls = if keeps_partial { columns.len() } else { 1 };
    let query = format!("SELECT DISTINCT {list} FROM {rows} WHERE num_nulls({list}) < {nulls}");
    role::seeing_all_rows(|| sql::stream(&query, |row| keys.push_row(row)));
    keys
}

/// Runs `query` over `keys` as the owner of `table`, and returns its only value.
fn probe(table: Oid, keys: &Spool, query: &str, access: Access) -> Option<String> {
    let (owner, mut found) = (Relation::open(table, TableLock::Read).owner(), None);
    let run = |spi: &Spi| {
        spi.register(c"keys", keys);
        spi.run(&spi.prepare(query, &[]), access, &[], |row| found = row.get(0).map(|it| it.show()))
    };
    role::restricted(owner, || role::seeing_all_rows(|| Spi::connect(run)));
    found
}

fn quoted(columns: &[Column], wrap: impl Fn(String) -> String) -> String {
    columns.iter().map(|column| wrap(names::quote(&column.name))).collect::<Vec<_>>().join(", ")
}

/// A foreign key covers partitions, but not tables that inherit.
fn rows_of(table: Oid) -> String {
    let table = Relation::open(table, TableLock::Read);
    format!("{}{}", if table.is_partitioned() { "" } else { "ONLY " }, table.qualified_name())
}

fn name_of(table: Oid) -> String {
    Relation::open(table, TableLock::Read).name()
}
