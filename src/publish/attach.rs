//! Creates partitions, and moves their rows out of the default partition.
//!
//! A new partition starts as an empty table that nobody else can see. It is attached last, while
//! it is still empty, so that PostgreSQL has nothing to scan in it.

use pgrx::pg_sys::Oid;
use tally_core::periods::KeyKind;

use super::by_rows;
use super::foreign_keys::ForeignKey;
use super::layout::{self, BoundText, Layout, Place};
use super::patience::{Locker, Need};
use super::shadow::{Filling, Shadow};
use super::table::{self, Table};
use crate::pg::memory::Context;
use crate::pg::partitions::Bound;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{names, role, scan, snapshot, sql};

/// A default partition of this size is rewritten under the exclusive lock. Letting readers in for
/// that time would gain little, and could deadlock one who goes on to write.
const FEW_BLOCKS: u32 = 128;

/// A table that is to become a partition.
pub struct NewPartition {
    pub oid: Oid,
    pub bound: BoundText,
    clause: String,
    /// Whether it gets other rows once it is attached.
    pub is_replaced: bool,
}

impl NewPartition {
    /// Creates the table for `bound`, under `name` if that is given and free.
    pub fn create(layout: &Layout, bound: &Bound, name: Option<&str>) -> Self {
        let (parent, text) = (layout.partitions.table(), layout::bound_text(bound));
        let literal =
            |key: &Option<String>, or: &str| key.as_deref().map_or(or.into(), names::literal);
        let clause = if layout.partitions.is_list() {
            let values: Vec<_> = text.iter().map(|key| literal(key, "NULL")).collect();
            format!("FOR VALUES IN ({})", values.join(", "))
        } else {
            let (lower, upper) = (literal(&text[0], "MINVALUE"), literal(&text[1], "MAXVALUE"));
            format!("FOR VALUES FROM ({lower}) TO ({upper})")
        };
        let name = name.filter(|name| names::find_relation(parent.schema(), name).is_none());
        let name = name.map_or_else(
            || names::unused(parent.schema(), &parent.name(), &suffix(layout, bound)),
            str::to_owned,
        );
        Self { oid: create_like(parent, &name), bound: text, clause, is_replaced: false }
    }

    pub fn create_default(parent: &Relation) -> Self {
        let oid = create_like(parent, &names::unused(parent.schema(), &parent.name(), "default"));
        Self { oid, bound: Vec::new(), clause: "DEFAULT".into(), is_replaced: false }
    }
}

/// Attaches `new`, which all belong to `parent`, and takes the `further` locks along with its own.
/// Returns how many rows each got from the default partition.
pub fn attach(
    parent: &Table,
    new: &[NewPartition],
    locker: &Locker,
    further: Vec<Need>,
) -> Vec<u64> {
    if new.is_empty() {
        locker.take(further);
        return Vec::new();
    }
    let default = Layout::of(parent).partitions.default();
    let mut needs = Vec::new();
    // A query that planned with the old list of partitions would miss the new ones. That is a whole
    // old state only if nothing else changes, and a writer would find the default partition closed.
    if default.is_some() || !further.is_empty() {
        needs.push((parent.oid, TableLock::Exclusive));
    }
    needs.extend(default.into_iter().flat_map(table::exclusively).chain(further));
    let referenced = ForeignKey::leaving(parent.oid).into_iter().map(|key| key.referenced);
    let referencing = ForeignKey::reaching(parent.oid).into_iter().map(|key| key.referencing);
    needs.extend(referenced.chain(referencing).map(|table| (table, TableLock::BlockWriters)));

    let split = default.and_then(|default| {
        let table = Relation::locked(default);
        // ATTACH checks any other kind of default partition itself.
        if !table.is_ordinary_table() {
            return None;
        } else if table.blocks() <= FEW_BLOCKS {
            locker.take(needs.iter().copied());
        } else {
            // A writer that waited at the default partition would hold a lock on the parent.
            locker.take([parent.oid, default].map(|table| (table, TableLock::BlockWriters)));
        }
        snapshot::with_latest(|| Split::of(parent, default, new))
    });
    locker.take(needs);
    split.iter().for_each(Split::empty_default);
    let parent = parent.relation().qualified_name();
    for partition in new {
        let name = Relation::locked(partition.oid).qualified_name();
        sql::execute(&format!("ALTER TABLE {parent} ATTACH PARTITION {name} {}", partition.clause));
    }
    split.map_or(vec![0; new.len()], Split::fill_partitions)
}

/// The rows of a default partition, rewritten as those that stay and those of each new partition.
/// Both sides are frozen, so that an older snapshot finds each row exactly once.
struct Split {
    staying: Shadow,
    moving: Vec<Option<Shadow>>,
    key: String,
    is_replicated: bool,
}

impl Split {
    /// `None` if no row has to move.
    fn of(parent: &Table, default: Oid, new: &[NewPartition]) -> Option<Self> {
        let mut layout = Layout::of(parent);
        for partition in new {
            layout.plan(layout.read_bound(&partition.bound));
        }
        let (table, home) = (Relation::locked(default), Context::current());
        let (columns, key) = (table.columns(), layout.key_column_of(&table));
        let mut has_any = false;
        scan::each_row(&table, |row| {
            has_any = layout.place(row.get(key)).is_some();
            !has_any
        });
        if !has_any {
            return None;
        }
        let mut staying = Filling::copying(default, false);
        let mut moving: Vec<Option<Filling>> = new.iter().map(|_| None).collect();
        scan::all_rows(&table, |row| match layout.place(row.get(key)) {
            Some(Place::Planned(at)) => moving[at]
                .get_or_insert_with(|| home.run(|| Filling::checked(new[at].oid, &columns)))
                .push(row),
            _ => staying.push(row),
        });
        let prepare = |rows: Filling, needs_statistics: bool| {
            let mut shadow = rows.finish();
            shadow.build_indexes();
            if needs_statistics {
                shadow.analyze();
            }
            shadow
        };
        let moving = moving.into_iter().zip(new);
        Some(Self {
            staying: prepare(staying, true),
            moving: moving.map(|(rows, to)| Some(prepare(rows?, !to.is_replaced))).collect(),
            key: table.quoted_column(key),
            is_replicated: by_rows::is_replicated(&[parent.oid, default]),
        })
    }

    fn empty_default(&self) {
        for moved in self.moving.iter().flatten().filter(|_| self.is_replicated) {
            by_rows::announce_departure(self.staying.target, moved, &self.key);
        }
        crate::versions::note_frozen_move(self.staying.target);
        self.staying.exchange();
        self.staying.discard();
    }

    fn fill_partitions(self) -> Vec<u64> {
        let fill = |moved: &Shadow| {
            if self.is_replicated {
                by_rows::announce_arrival(moved);
            }
            moved.exchange();
            moved.discard();
            moved.rows
        };
        self.moving.iter().map(|moved| moved.as_ref().map_or(0, fill)).collect()
    }
}

/// Creates what `PARTITION OF` would, but with the parent's owner and without its strong lock.
fn create_like(parent: &Relation, name: &str) -> Oid {
    let traits = sql::select_one(&format!(
        "SELECT (SELECT spcname FROM pg_tablespace WHERE oid = reltablespace), relrowsecurity,
                EXISTS (SELECT FROM pg_class WHERE relreplident = 'f' AND oid = ANY (
                    {0}::oid || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = {0})))
         FROM pg_class WHERE oid = {0}",
        parent.oid().to_u32()
    ));
    let table = parent.qualify(name);
    let tablespace = traits.optional(0).map(|name| format!("TABLESPACE {}", names::quote(name)));
    let mut statements = format!(
        "CREATE TABLE {table} (LIKE {} INCLUDING ALL
                               EXCLUDING COMMENTS EXCLUDING IDENTITY EXCLUDING STATISTICS) {}",
        parent.qualified_name(),
        tablespace.unwrap_or_default()
    );
    let changes = [
        // Otherwise default privileges could open to a role the rows that policies hide from it.
        (traits.flag(1), "ENABLE ROW LEVEL SECURITY".to_owned()),
        (traits.flag(2), "REPLICA IDENTITY FULL".to_owned()),
        (
            parent.owner() != role::current(),
            format!("OWNER TO {}", names::quote(&role::name(parent.owner()))),
        ),
    ];
    for (_, change) in changes.iter().filter(|(applies, _)| *applies) {
        statements += &format!("; ALTER TABLE {table} {change}");
    }
    sql::execute(&statements);
    names::find_relation(parent.schema(), name).expect("the table was just created")
}

/// What tells a partition's name from its siblings': `20260301` for a day, or else the value.
fn suffix(layout: &Layout, bound: &Bound) -> String {
    let Some(start) = bound[0].map(|key| layout.show(key)) else {
        return if layout.partitions.is_list() { "null" } else { "first" }.into();
    };
    let digits: String = start.chars().filter(char::is_ascii_digit).take(14).collect();
    match layout.kind {
        KeyKind::Date | KeyKind::Timestamp | KeyKind::TimestampWithZone if digits.len() >= 8 => {
            digits.strip_suffix("000000").filter(|day| day.len() == 8).unwrap_or(&digits).into()
        }
        KeyKind::Integer(_) => start.replace('-', "minus"),
        _ => start
            .replace('-', "")
            .replace(|it: char| !it.is_alphanumeric(), "_")
            .to_ascii_lowercase(),
    }
}
