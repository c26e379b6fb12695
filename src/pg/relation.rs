//! Open tables and indexes: their names, columns, locks and privileges.

use pgrx::pg_sys::{self, Oid};

use super::boundary::server_functions;
use super::error::{Report, SqlState};
use super::names;
use super::nodes::oids;
use super::tree::Expr;
use super::value::{Column, ColumnType};
use super::version;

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

#[derive(Clone, Copy)]
pub enum Privilege {
    Select = pg_sys::ACL_SELECT as isize,
    Insert = pg_sys::ACL_INSERT as isize,
    Update = pg_sys::ACL_UPDATE as isize,
    Usage = pg_sys::ACL_USAGE as isize,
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
        super::locks::release(oid, TableLock::Read);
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
    pub(super) fn class(&self) -> pg_sys::FormData_pg_class {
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
    pub(super) fn layout(&self) -> pg_sys::TupleDesc {
        // SAFETY: the relation is open.
        unsafe { pg_sys::CreateTupleDescCopy((*self.0).rd_att) }
    }

    /// The table that this is a partition of.
    pub fn parent(&self) -> Option<Oid> {
        // SAFETY: a locked partition has a parent.
        self.class().relispartition.then(|| unsafe { get_partition_parent(self.oid(), true) })
    }

    /// The indexes that an INSERT would add to, by OID.
    pub fn indexes(&self) -> Vec<Oid> {
        // SAFETY: the relation is open, the list is a copy, and an open index has its definition.
        unsafe {
            let all = oids(pg_sys::RelationGetIndexList(self.0));
            let is_ready =
                |&oid: &Oid| (*(*Self::open(oid, TableLock::Read).0).rd_index).indisready;
            all.filter(is_ready).collect()
        }
    }

    /// The places in its table of an index's columns, if it is a btree of all rows on plain columns.
    #[inline]
    pub fn plain_btree_columns(&self) -> Option<impl Iterator<Item = usize> + use<'_>> {
        // SAFETY: an open index has its definition, with a number for each column.
        unsafe {
            let definition = (*self.0).rd_index.as_ref()?;
            let numbers = definition.indkey.values.as_slice(definition.indnatts as usize);
            let predicate = pg_sys::Anum_pg_index_indpred as i32;
            let is_plain = (*(*self.0).rd_rel).relam == pg_sys::BTREE_AM_OID
                && numbers.iter().all(|&number| number > 0)
                && pg_sys::heap_attisnull((*self.0).rd_indextuple, predicate, std::ptr::null_mut());
            is_plain.then(|| numbers.iter().map(|&number| number as usize - 1))
        }
    }

    /// The columns of the primary key, unless there is none or it is deferrable or temporal.
    pub fn primary_key(&self) -> Option<Vec<Column>> {
        // SAFETY: the relation is open.
        let index = unsafe { version::primary_key_index(self.0) };
        let index = (index != Oid::INVALID).then(|| Self::open(index, TableLock::Read))?;
        // SAFETY: an open index has its definition.
        let count = unsafe { (*(*index.0).rd_index).indnkeyatts } as usize;
        let columns = self.columns();
        let column = |place| columns.iter().find(|column| column.index == place).cloned();
        index.plain_btree_columns()?.take(count).map(column).collect()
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

    /// Whether policies limit the rows that the current user may see.
    pub fn has_row_security(&self) -> bool {
        // SAFETY: the function accepts any OID.
        let state = unsafe { pg_sys::check_enable_rls(self.oid(), Oid::INVALID, false) };
        state == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
    }

    /// Whether the current user has `privilege` on the whole relation.
    pub fn allows(&self, privilege: Privilege) -> bool {
        // SAFETY: the relation exists.
        let result =
            unsafe { pg_sys::pg_class_aclcheck(self.oid(), pg_sys::GetUserId(), privilege as _) };
        result == pg_sys::AclResult::ACLCHECK_OK
    }

    /// Whether the current user has `privilege` on the relation, or on each of these columns.
    pub fn allows_columns(&self, privilege: Privilege, columns: &[usize]) -> bool {
        // SAFETY: the check accepts any column number.
        let allows_column = |&index: &usize| unsafe {
            let (number, user) = (index as i16 + 1, pg_sys::GetUserId());
            pg_sys::pg_attribute_aclcheck(self.oid(), number, user, privilege as _)
                == pg_sys::AclResult::ACLCHECK_OK
        };
        self.allows(privilege) || columns.iter().all(allows_column)
    }

    /// Raises the error that SQL would, unless it could use these columns of the table so.
    pub fn require(&self, privilege: Privilege, columns: &[usize]) {
        let class = self.class();
        // SAFETY: the relation and its schema exist.
        unsafe {
            if !self.is_temporary() {
                pg_sys::LookupExplicitNamespace(
                    pg_sys::get_namespace_name(class.relnamespace),
                    false,
                );
            }
            if !self.allows_columns(privilege, columns) {
                let (denied, table) =
                    (pg_sys::AclResult::ACLCHECK_NO_PRIV, pg_sys::ObjectType::OBJECT_TABLE);
                pg_sys::aclcheck_error(denied, table, class.relname.data.as_ptr());
            }
        }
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

    /// How a btree `index` of this table compares its first column.
    pub fn ordering(&self, index: &Self) -> Ordering {
        assert_eq!(index.class().relam, pg_sys::BTREE_AM_OID);
        // SAFETY: a btree has at least one column, and each has an operator family.
        unsafe {
            let definition = &*(*index.0).rd_index;
            assert_eq!(definition.indrelid, self.oid());
            let column = (*definition.indkey.values.as_ptr() as usize).wrapping_sub(1);
            let (family, input) = (*(*index.0).rd_opfamily, *(*index.0).rd_opcintype);
            let operator =
                |strategy: u32| pg_sys::get_opfamily_member(family, input, input, strategy as i16);
            let equal = operator(pg_sys::BTEqualStrategyNumber);
            let mut column_type = self.column_type(column);
            column_type.collation = *(*index.0).rd_indcollation;
            Ordering {
                index: index.oid(),
                column_type,
                less: operator(pg_sys::BTLessStrategyNumber),
                equal,
                equal_function: pg_sys::get_opcode(equal),
            }
        }
    }
}

/// The owner of a relation, or `None` if there is no such relation. This takes no lock.
pub fn owner_of(relation: Oid) -> Option<Oid> {
    class_of(relation).map(|class| class.relowner)
}

/// The topmost table that `table` is a partition of, or else itself. This takes no lock.
pub fn root_of(mut table: Oid) -> Oid {
    while class_of(table).is_some_and(|class| class.relispartition) {
        // SAFETY: a partition has a parent.
        table = unsafe { get_partition_parent(table, true) };
    }
    table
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

/// Raises the error that ALTER TABLE would, unless the current user may act as the owner.
pub fn require_owner(relation: Oid) {
    if owner_of(relation).is_some_and(|owner| !super::role::may_act_as(owner)) {
        let (denied, table) =
            (pg_sys::AclResult::ACLCHECK_NOT_OWNER, pg_sys::ObjectType::OBJECT_TABLE);
        // SAFETY: the name is a C string, or null if the table has just been dropped.
        unsafe { pg_sys::aclcheck_error(denied, table, pg_sys::get_rel_name(relation)) }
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

/// A btree's first column, and the operators that compare it.
#[derive(Clone, Copy)]
pub struct Ordering {
    index: Oid,
    column_type: ColumnType,
    less: Oid,
    equal: Oid,
    equal_function: Oid,
}

impl Ordering {
    pub fn index(self) -> Oid {
        self.index
    }

    #[inline(always)]
    pub fn column_type(self) -> ColumnType {
        self.column_type
    }

    pub fn less(self) -> Oid {
        self.less
    }

    pub fn equal(self) -> Oid {
        self.equal
    }

    pub(super) fn equal_function(self) -> Oid {
        self.equal_function
    }
}
