//! Recognizes a dictionary by its structure, and remembers that until the table is altered.
//!
//! A dictionary has one integer column that a sequence fills, the id, and a unique btree on one
//! other column, the key. Names and column order do not matter, so it survives renames and dumps,
//! and a Hologres mapping table is one too.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Instant;

use pgrx::pg_sys::{self, Oid};

use crate::pg::error::{Report, SqlState};
use crate::pg::invalidation::{self, Watcher};
use crate::pg::relation::{Ordering, Relation, TableLock};
use crate::pg::scan::Position;
use crate::pg::spi::{Access, Spi, Statement};
use crate::pg::value::Value;
use crate::pg::{citus, names, snapshot};

/// One row for each way to read table `$1` as a dictionary, that of the primary key first.
const CANDIDATES: &str = "
    WITH unique_columns AS (
        SELECT DISTINCT ON (a.attnum) a.attnum, i.indexrelid, i.indisprimary
        FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = $1 AND i.indnkeyatts = 1 AND i.indpred IS NULL
          AND i.indisunique AND i.indimmediate AND i.indisvalid
          AND i.indcollation[0] = a.attcollation
        ORDER BY a.attnum, i.indisprimary DESC, i.indexrelid
    ), sequences AS (
        SELECT refobjsubid AS attnum, objid AS sequence
        FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = $1
          AND classid = 'pg_class'::regclass AND deptype = 'i'
        UNION ALL
        SELECT adnum, refobjid
        FROM pg_attrdef JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = oid
        WHERE adrelid = $1 AND refclassid = 'pg_class'::regclass
    )
    SELECT key.attnum, key.indexrelid, key.indisprimary, id.attnum, s.sequence,
           (SELECT indexrelid FROM unique_columns WHERE attnum = id.attnum)
    FROM sequences s
    JOIN pg_attribute id ON id.attrelid = $1 AND id.attnum = s.attnum
    JOIN unique_columns key ON key.attnum <> id.attnum
    WHERE id.atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
      AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = s.sequence AND seqincrement > 0 AND NOT seqcycle)
    ORDER BY key.indisprimary DESC";

/// Where a table keeps its keys and ids. Columns are counted from 0.
pub struct Shape {
    pub key_column: usize,
    pub key_order: Ordering,
    pub id_column: usize,
    pub id_order: Option<Ordering>,
    pub sequence: Oid,
    /// Statements on the table, each prepared when it is first needed.
    pub select: OnceCell<Statement>,
    pub insert: OnceCell<Statement>,
    pub ids_read: Cell<Option<IdsRead>>,
    is_stale: Cell<bool>,
}

/// What reading a table without an index on its ids has shown.
#[derive(Clone, Copy)]
pub struct IdsRead {
    pub highest: Option<i64>,
    pub end: Position,
    /// When to start from the beginning again.
    pub expires: Instant,
}

thread_local! {
    /// Never dropped: when the process exits, the server is past freeing statements.
    static KNOWN: ManuallyDrop<RefCell<BTreeMap<u32, Rc<Shape>>>> =
        const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
}

pub fn watch_tables() {
    invalidation::watch_definitions::<Shape>();
}

impl Watcher for Shape {
    fn changed(table: Option<Oid>) {
        let mark = |shape: &Rc<Self>| shape.is_stale.set(true);
        KNOWN.with(|known| match table {
            Some(table) => known.borrow().get(&table.to_u32()).into_iter().for_each(mark),
            None => known.borrow().values().for_each(mark),
        });
    }
}

impl Shape {
    /// Raises an error unless `table` is a dictionary.
    pub fn of(table: &Relation) -> Rc<Self> {
        let oid = table.oid().to_u32();
        let known = KNOWN.with(|known| known.borrow().get(&oid).cloned());
        known.filter(|shape| !shape.is_stale.get()).unwrap_or_else(|| {
            let shape = Rc::new(Self::read(table));
            KNOWN.with(|known| {
                let mut known = known.borrow_mut();
                known.retain(|_, shape| !shape.is_stale.get());
                known.insert(oid, Rc::clone(&shape));
            });
            shape
        })
    }

    fn read(table: &Relation) -> Self {
        if !table.is_ordinary_table() {
            refuse(table, "It is not an ordinary table.");
        }
        citus::refuse_distributed(
            table.oid(),
            "keep a dictionary in",
            "Use an ordinary table on the coordinator, which queries can join to distributed ones.",
        );
        let mut candidates = Self::candidates(table).into_iter();
        let Some((shape, is_primary)) = candidates.next() else {
            refuse(
                table,
                "A dictionary has a serial or identity column, and another column that is its \
                 primary key or unique. The sequence must count up, and not cycle.",
            );
        };
        if candidates.any(|(other, _)| !is_primary || other.id_column != shape.id_column) {
            refuse(table, "More than one of its columns could be the key or the id.");
        }
        shape
    }

    /// Each with whether its key is the primary key.
    fn candidates(table: &Relation) -> Vec<(Self, bool)> {
        let order = |index: Value| table.ordering(&Relation::open(index.oid(), TableLock::Read));
        let mut candidates = Vec::new();
        let read = |spi: &Spi| {
            let query = spi.prepare(CANDIDATES, &[pg_sys::OIDOID]);
            spi.run(&query, Access::Read, &[table.oid().into()], |row| {
                let field = |index| row.get(index).expect("only the last column can be NULL");
                let shape = Self {
                    key_column: field(0).integer() as usize - 1,
                    key_order: order(field(1)),
                    id_column: field(3).integer() as usize - 1,
                    id_order: row.get(5).map(order),
                    sequence: field(4).oid(),
                    select: OnceCell::new(),
                    insert: OnceCell::new(),
                    ids_read: Cell::default(),
                    is_stale: Cell::new(false),
                };
                candidates.push((shape, field(2).boolean()));
            })
        };
        names::with_system_path(|| snapshot::with_latest(|| Spi::connect(read)));
        candidates
    }
}

fn refuse(table: &Relation, reason: &str) -> ! {
    let message = format!("\"{}\" is not a dictionary", table.name());
    Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message)
        .detail(reason)
        .hint("Make one with tally.create_dictionary.")
        .raise()
}
