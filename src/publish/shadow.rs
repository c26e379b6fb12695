//! The table in which a partition's next rows are made ready, and its last rows are then kept.

use pgrx::pg_sys::Oid;

use super::log;
use crate::pg::column::Column;
use crate::pg::loader::{Loader, Rules};
use crate::pg::projection::Projection;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::{names, role, sequence, sql, storage, twin};

pub struct Shadow {
    /// The number of its entry in the log, which also makes its name unique.
    pub number: i64,
    pub oid: Oid,
    pub target: Oid,
    pub rows: u64,
    /// Each of the target's indexes, and its copy here.
    indexes: Vec<(Oid, Oid)>,
}

/// A shadow that is being loaded. It lives in the memory context that it was made in.
pub struct Filling {
    shadow: Shadow,
    loader: Loader,
    /// Absent where the rows are the target's own.
    admission: Option<(Projection, Rules)>,
}

impl Filling {
    /// Takes rows with these `columns`, and holds them to the target's rules.
    pub fn checked(target: Oid, columns: &[Column]) -> Self {
        let relation = Relation::locked(target);
        let admission = (Projection::by_name(&relation, columns), Rules::of(relation));
        Self { admission: Some(admission), ..Self::copying(target, false) }
    }

    /// Takes the target's own rows as they are.
    pub fn copying(target: Oid, is_unlogged: bool) -> Self {
        let (relation, number) = (Relation::locked(target), log::next_number());
        let name = numbered(&relation, number);
        let oid = twin::create(&relation, names::schema(log::KEPT_SCHEMA), &name, is_unlogged);
        let loader = Loader::new(Relation::open(oid, TableLock::Exclusive));
        let shadow = Shadow { number, oid, target, rows: 0, indexes: Vec::new() };
        Self { shadow, loader, admission: None }
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        let Some((projection, rules)) = &mut self.admission else { return self.loader.push(row) };
        let row = projection.apply(row);
        rules.complete_and_check(row);
        self.loader.push(row);
    }

    pub fn finish(self) -> Shadow {
        let rows = self.loader.finish();
        twin::seal(self.shadow.oid);
        Shadow { rows, ..self.shadow }
    }
}

impl Shadow {
    pub fn qualified_name(&self) -> String {
        Relation::locked(self.oid).qualified_name()
    }

    /// Builds the target's indexes here, which checks its unique and exclusion constraints.
    pub fn build_indexes(&mut self) {
        for (index, count) in Relation::locked(self.target).indexes().into_iter().zip(1..) {
            let name = format!("index {count} of {}", self.number);
            self.indexes.push((index, twin::copy_index(index, self.oid, &name)));
        }
    }

    /// Gives the target the statistics of these rows. Others see them at the commit.
    pub fn analyze(&self) {
        twin::analyze(self.oid, self.target);
        for &(to, from) in [(self.target, self.oid)].iter().chain(&self.indexes) {
            twin::move_statistics(from, to);
        }
    }

    /// Moves the sequences of `table`, and of those that it is a partition of, past the identity
    /// values here, so that INSERT cannot repeat one. Another owner's sequence is left alone.
    pub fn skip_identity_values(&self, table: Oid) {
        let identities = sql::select(&format!(
            "SELECT objid, attname
             FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
             WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
               AND refobjid = ANY ({0}::oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors({0})))
               AND deptype = 'i' AND attidentity <> ''",
            table.to_u32()
        ));
        for identity in identities {
            let numbers = Relation::open(identity.oid(0), TableLock::Read);
            if !role::may_act_as(numbers.owner()) {
                continue;
            }
            let found = sql::select(&format!(
                "SELECT highest FROM pg_sequence, (SELECT max({}) AS highest FROM {}) AS loaded
                 WHERE seqrelid = {} AND seqincrement > 0 AND highest BETWEEN seqmin AND seqmax",
                names::quote(identity.text(1)),
                self.qualified_name(),
                numbers.oid().to_u32()
            ));
            for highest in found.iter().map(|row| row.number(0)) {
                if sequence::is_behind(&numbers, highest) {
                    sequence::set(&numbers, highest);
                }
            }
        }
    }

    /// Gives the target these rows. The shadow is left with the target's, and without indexes.
    pub fn exchange(&self) {
        storage::exchange(self.target, self.oid, &self.indexes, self.rows);
        self.indexes.iter().for_each(|&(_, copy)| twin::discard(copy));
    }

    /// Without policies, this keeps out roles that may read every table but not bypass row security.
    pub fn inherit_row_security(&self) {
        if relation::is_under_row_security(self.target) {
            sql::execute_as_extension(&format!(
                "ALTER TABLE {} ENABLE ROW LEVEL SECURITY",
                self.qualified_name()
            ));
        }
    }

    pub fn discard(&self) {
        twin::discard(self.oid);
    }
}

fn numbered(relation: &Relation, number: i64) -> String {
    names::compose(&relation.name(), None, Some(&format!("kept{number}")))
}
