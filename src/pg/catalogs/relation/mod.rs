//! Open tables and indexes: their names, columns and locks.

mod indexes;
mod privileges;

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary::server_functions;
use crate::pg::column::{Column, ColumnType};
use crate::pg::error::{Report, SqlState};
use crate::pg::names;
use crate::pg::nodes::oids;
use crate::pg::tree::Expr;
use crate::pg::version;
pub use indexes::Ordering;
pub use privileges::{Privilege, require_owner};

server_functions! {
    fn find_inheritance_children(parent: Oid, lock: pg_sys::LOCKMODE) -> *mut pg_sys::List;
    fn find_inheritance_children_extended(
        parent: Oid,
        omit_detached: bool,
        lock: pg_sys::LOCKMODE,
        any_detached: *mut bool,
        detached_by: *mut pg_sys::TransactionId,
    ) -> *mut pg_sys::List;
    fn get_partition_parent(partition: Oid, even_if_detached: bool) -> Oid;
    fn try_relation_open(oid: Oid, lock: pg_sys::LOCKMODE) -> pg_sys::Relation;
}

/// The table locks that we take, by what they are for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TableLock {
    Read = pg_sys::AccessShareLock as isize,
    Write = pg_sys::RowExclusiveLock as isize,
    /// Keeps out DDL, VACUUM and others who hold this lock, but no reader or writer.
    Maintain = pg_sys::ShareUpdateExclusiveLock as isize,
    BlockWriters = pg_sys::ShareRowExclusiveLock as isize,
    /// Keeps out writers and those who lock rows, as a check of a foreign key does.
    BlockRowLockers = pg_sys::ExclusiveLock as isize,
    Exclusive = pg_sys::AccessExclusiveLock as isize,
}

/// An open table, index or sequence. Its lock stays until the transaction ends.
pub struct Relation(pg_sys::Relation);

impl Relation {
    pub fn open(oid: Oid, lock: TableLock) -> Self {
        // SAFETY: the function accepts any OID.
        let relation = unsafe { try_relation_open(oid, lock as pg_sys::LOCKMODE) };
        if relation.is_null() {
            let message = format!("relation with OID {} does not exist", oid.to_u32());
            Report::new(SqlState::ERRCODE_UNDEFINED_TABLE, message).raise();
        }
        Self(relation)
    }

    /// Opens a relation that this transaction has locked already, without taking a further lock.
    pub fn locked(oid: Oid) -> Self {
        let relation = Self::open(oid, TableLock::Read);
        crate::pg::locks::release(oid, TableLock::Read);
        assert!(relation.is_locked(TableLock::Read));
        relation
    }

    pub fn as_raw(&self) -> pg_sys::Relation {
        self.0
    }

    pub fn oid(&self) -> Oid {
        // SAFETY: the relation is open.
        unsafe { (*self.0).rd_id }
    }

    /// A copy, since the server may replace the original whenever it takes a lock.
    pub(in crate::pg) fn class(&self) -> pg_sys::FormData_pg_class {
        // SAFETY: the relation is open.
        unsafe { *(*self.0).rd_rel }
    }

    pub fn name(&self) -> String {
        // SAFETY: a name is terminated.
        unsafe { names::read(self.class().relname.data.as_ptr()) }
    }

    /// The SQL that names this relation under any `search_path`.
    pub fn qualified_name(&self) -> String {
        self.qualify(&self.name())
    }

    /// The SQL for `name` in this relation's schema.
    pub fn qualify(&self, name: &str) -> String {
        // SAFETY: the schema of a locked relation exists.
        let schema = unsafe { names::read(pg_sys::get_namespace_name(self.schema())) };
        format!("{}.{}", names::quote(&schema), names::quote(name))
    }

    pub fn schema(&self) -> Oid {
        self.class().relnamespace
    }

    pub fn owner(&self) -> Oid {
        self.class().relowner
    }

    pub fn row_type(&self) -> Oid {
        self.class().reltype
    }

    pub fn enables_row_security(&self) -> bool {
        self.class().relrowsecurity
    }

    pub fn columns(&self) -> Vec<Column> {
        // SAFETY: the relation is open.
        unsafe { Column::all_of((*self.0).rd_att) }
    }

    /// A copy of the row layout, without constraints or defaults, in the current memory context.
    pub(in crate::pg) fn layout(&self) -> pg_sys::TupleDesc {
        // SAFETY: the relation is open.
        unsafe { pg_sys::CreateTupleDescCopy((*self.0).rd_att) }
    }

    /// The table that this is a partition of.
    pub fn parent(&self) -> Option<Oid> {
        // SAFETY: a locked partition has a parent.
        self.class().relispartition.then(|| unsafe { get_partition_parent(self.oid(), true) })
    }

    /// Locks this table's partitions at every level, and lists it and them, parents first.
    /// `None` while one of them is being detached concurrently.
    pub fn lock_tree(&self, lock: TableLock) -> Option<Vec<Oid>> {
        let (mut tree, mut any_detached, mut next) = (vec![self.oid()], false, 0);
        while let Some(&parent) = tree.get(next) {
            let (mode, no_id) = (lock as pg_sys::LOCKMODE, std::ptr::null_mut());
            // SAFETY: the function accepts any OID, and returns a list of them.
            tree.extend(unsafe {
                let found = find_inheritance_children_extended(
                    parent,
                    true,
                    mode,
                    &mut any_detached,
                    no_id,
                );
                oids(found).collect::<Vec<_>>()
            });
            next += 1;
        }
        (!any_detached).then_some(tree)
    }

    /// Whether a column's default, or its type's, may differ from row to row.
    pub fn has_volatile_default(&self, column: &Column) -> bool {
        // SAFETY: the relation is open, and the default is an expression or null.
        column.is_identity
            || unsafe {
                let default = pg_sys::build_column_default(self.0, column.index as i32 + 1);
                !default.is_null()
                    && pg_sys::contain_volatile_functions_after_planning(default.cast())
            }
    }

    pub fn is_partitioned(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE
    }

    /// Whether this is an ordinary table that other tables inherit from.
    pub fn has_heirs(&self) -> bool {
        let no_lock = pg_sys::NoLock as pg_sys::LOCKMODE;
        // SAFETY: the function accepts any OID.
        self.is_ordinary_table()
            && !unsafe { find_inheritance_children(self.oid(), no_lock) }.is_null()
    }

    pub fn is_system_table(&self) -> bool {
        // SAFETY: the relation is open.
        unsafe { pg_sys::IsSystemRelation(self.0) }
    }

    /// Whether the rows are stored by PostgreSQL's own access method.
    pub fn is_heap(&self) -> bool {
        self.class().relam == pg_sys::HEAP_TABLE_AM_OID
    }

    /// Whether a publication sends changes of this table, or of one that it is a partition of.
    pub fn is_published(&self) -> bool {
        let mut publications = pg_sys::PublicationDesc::default();
        // SAFETY: the relation is open, and the server fills in the struct.
        unsafe { pg_sys::RelationBuildPublicationDesc(self.0, &mut publications) };
        let sends = publications.pubactions;
        sends.pubinsert || sends.pubupdate || sends.pubdelete || sends.pubtruncate
    }

    /// The SQL that names column `index`, counted from 0.
    pub fn quoted_column(&self, index: usize) -> String {
        // SAFETY: the relation is open, and a name is terminated.
        names::quote(&unsafe {
            names::read(version::attribute((*self.0).rd_att, index).attname.data.as_ptr())
        })
    }

    /// The name of the column with this number, which may be a system column's.
    pub fn column_name(&self, number: pg_sys::AttrNumber) -> String {
        names::column(self.oid(), number)
    }

    pub fn column_type(&self, index: usize) -> ColumnType {
        // SAFETY: the relation is open.
        unsafe { ColumnType::of((*self.0).rd_att, index) }
    }

    pub fn is_ordinary_table(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_RELATION
    }

    /// Whether it is neither unlogged nor temporary.
    pub fn is_permanent(&self) -> bool {
        self.class().relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT
    }

    /// The tablespace and the number of the file that holds its rows.
    pub fn storage(&self) -> (u32, u32) {
        (self.class().reltablespace.into(), self.class().relfilenode.into())
    }

    /// The size of its rows on disk, with their large values.
    pub fn stored_bytes(&self) -> u64 {
        let toast =
            toast_of(self.oid()).map_or(0, |toast| Self::open(toast, TableLock::Read).blocks());
        let own = if self.is_ordinary_table() { self.blocks() } else { 0 };
        (u64::from(own) + u64::from(toast)) * u64::from(pg_sys::BLCKSZ)
    }

    /// A copy of the query, if this is a view.
    pub fn view_query(&self) -> Option<Expr> {
        // SAFETY: the relation is open, and a view has a query.
        (self.class().relkind as u8 == pg_sys::RELKIND_VIEW)
            .then(|| unsafe { Expr::new(pg_sys::get_view_query(self.0)) }.copy())
    }

    /// The WHEN conditions of the `wanted` triggers, if any trigger fires after a row is inserted.
    pub fn trigger_conditions(
        &self,
        mut wanted: impl FnMut(&pg_sys::Trigger) -> bool,
    ) -> Vec<Expr> {
        // SAFETY: the relation is open. Its triggers are copied before anything can rebuild them.
        unsafe {
            let Some(all) = (*self.0)
                .trigdesc
                .as_mut()
                .filter(|it| it.trig_insert_after_row)
                .and_then(|it| pg_sys::CopyTriggerDesc(it).as_ref())
            else {
                return Vec::new();
            };
            let all = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize).iter();
            all.filter(|it| !it.tgqual.is_null() && wanted(it))
                .map(|it| Expr::new(pg_sys::stringToNode(it.tgqual)))
                .collect()
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.class().relpersistence as u8 == pg_sys::RELPERSISTENCE_TEMP
    }

    /// Whether a row may be stored otherwise than an INSERT gave it.
    pub fn may_rewrite_rows(&self) -> bool {
        self.class().relhastriggers || self.class().relhasrules
    }

    pub fn blocks(&self) -> u32 {
        // SAFETY: the relation is open.
        unsafe { pg_sys::RelationGetNumberOfBlocksInFork(self.0, pg_sys::ForkNumber::MAIN_FORKNUM) }
    }

    /// Whether this transaction holds `lock`, or a stronger one.
    pub fn is_locked(&self, lock: TableLock) -> bool {
        // SAFETY: the relation is open.
        unsafe { pg_sys::CheckRelationLockedByMe(self.0, lock as pg_sys::LOCKMODE, true) }
    }

    /// Raises an error if this server or connection has no access to the relation's storage.
    pub fn require_storage(&self) {
        // SAFETY: the relation is open.
        let (is_standby, is_ours) =
            unsafe { (pg_sys::RecoveryInProgress(), (*self.0).rd_islocaltemp) };
        let message = match self.class().relpersistence as u8 {
            pg_sys::RELPERSISTENCE_PERMANENT => return,
            _ if is_standby => "cannot access temporary or unlogged relations during recovery",
            pg_sys::RELPERSISTENCE_TEMP if !is_ours => {
                "cannot access temporary tables of other sessions"
            }
            _ => return,
        };
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise()
    }
}

/// The owner of a relation, or `None` if there is no such relation. This takes no lock.
pub fn owner_of(relation: Oid) -> Option<Oid> {
    class_of(relation).map(|class| class.relowner)
}

/// A table, and then each that it is a partition of. This takes no lock.
fn lineage(table: Oid) -> impl Iterator<Item = Oid> {
    std::iter::successors(Some(table), |&table| {
        // SAFETY: a partition has a parent.
        class_of(table)?.relispartition.then(|| unsafe { get_partition_parent(table, true) })
    })
}

/// The topmost table that `table` is a partition of, or else itself. This takes no lock.
pub fn root_of(table: Oid) -> Oid {
    lineage(table).last().expect("it starts with the table")
}

/// Whether a table, or one that it is a partition of, has row security on. This takes no lock.
pub fn is_under_row_security(table: Oid) -> bool {
    lineage(table).filter_map(class_of).any(|class| class.relrowsecurity)
}

/// The relation whose rows are of this type.
pub fn with_row_type(row_type: Oid) -> Option<Oid> {
    // SAFETY: the function accepts any OID.
    Some(unsafe { pg_sys::get_typ_typrelid(row_type) }).filter(|&oid| oid != Oid::INVALID)
}

/// Whether this transaction holds `lock` on a relation, or a stronger one. This takes no lock.
pub fn is_locked(relation: Oid, lock: TableLock) -> bool {
    // SAFETY: the function accepts any OID.
    relation != Oid::INVALID
        && unsafe { pg_sys::CheckRelationOidLockedByMe(relation, lock as pg_sys::LOCKMODE, true) }
}

/// The table that holds the large values of `table`. This takes no lock.
pub fn toast_of(table: Oid) -> Option<Oid> {
    class_of(table).map(|class| class.reltoastrelid).filter(|&toast| toast != Oid::INVALID)
}

fn class_of(relation: Oid) -> Option<pg_sys::FormData_pg_class> {
    let cache = pg_sys::SysCacheIdentifier::RELOID as i32;
    // SAFETY: the tuple is a row of `pg_class`. Its fixed part is copied before it is released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(cache, relation.into()).as_mut()?;
        let class = *pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(tuple);
        pg_sys::ReleaseSysCache(tuple);
        Some(class)
    }
}

impl Drop for Relation {
    fn drop(&mut self) {
        // After an error the server closes it.
        if !std::thread::panicking() {
            // SAFETY: the relation is open, and not used again.
            unsafe { pg_sys::relation_close(self.0, pg_sys::NoLock as pg_sys::LOCKMODE) }
        }
    }
}
