//! Every difference between PostgreSQL 15, 16, 17 and 18. No other file tests the version.

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary::{protect, server_functions};

/// Column `index` of a row type, counted from 0.
///
/// # Safety
/// `columns` must be live for `'columns`.
#[inline(always)]
pub unsafe fn attribute<'columns>(
    columns: pg_sys::TupleDesc,
    index: usize,
) -> &'columns pg_sys::FormData_pg_attribute {
    // SAFETY: the caller vouches for the descriptor.
    unsafe { &(*attributes(columns))[index] }
}

#[inline(always)]
unsafe fn attributes(columns: pg_sys::TupleDesc) -> *mut [pg_sys::FormData_pg_attribute] {
    // SAFETY: the descriptor ends in `natts` attributes. From 18, as many compact ones come first.
    unsafe {
        let count = (*columns).natts as usize;
        let first = cfg_select! {
            feature = "pg18" => (*columns).compact_attrs.as_mut_ptr().add(count).cast(),
            _ => (*columns).attrs.as_mut_ptr(),
        };
        std::ptr::slice_from_raw_parts_mut(first, count)
    }
}

/// Adds to `seq_tup_read`.
///
/// # Safety
/// `table` must be open, and a scan of it must have given a row.
#[inline]
pub unsafe fn count_scanned_rows(table: pg_sys::Relation, rows: i64) {
    // SAFETY: that row has made the table's entry, if statistics are on.
    if let Some(entry) = unsafe { (*table).pgstat_info.as_mut() } {
        cfg_select! {
            feature = "pg15" => { entry.t_counts.t_tuples_returned += rows }
            _ => { entry.counts.tuples_returned += rows }
        }
    }
}

/// The number of the running transaction within this process.
#[inline(always)]
pub fn local_transaction_id() -> pg_sys::LocalTransactionId {
    // SAFETY: a process that runs SQL has its `PGPROC`, and only it writes this field.
    unsafe {
        cfg_select! {
            any(feature = "pg15", feature = "pg16") => (*pg_sys::MyProc).lxid,
            _ => (*pg_sys::MyProc).vxid.lxid,
        }
    }
}

/// # Safety
/// As `index_beginscan`.
pub unsafe fn begin_index_scan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: i32,
) -> pg_sys::IndexScanDesc {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        cfg_select! {
            feature = "pg18" => pg_sys::index_beginscan(table, index, snapshot, null_mut(), keys, 0),
            _ => pg_sys::index_beginscan(table, index, snapshot, keys, 0),
        }
    }
}

/// The next value of a sort, copied into the current memory context.
///
/// # Safety
/// `sort` must be a finished sort of datums, none of them NULL.
pub unsafe fn next_sorted_datum(sort: *mut pg_sys::Tuplesortstate) -> Option<pg_sys::Datum> {
    unsafe extern "C-unwind" {
        fn tuplesort_getdatum(
            sort: *mut pg_sys::Tuplesortstate,
            forward: bool,
            #[cfg(not(feature = "pg15"))] copy: bool,
            value: *mut pg_sys::Datum,
            is_null: *mut bool,
            abbreviation: *mut pg_sys::Datum,
        ) -> bool;
    }
    let (mut value, mut is_null) = (pg_sys::Datum::null(), false);
    // SAFETY: the caller vouches for the sort, and the closure owns nothing.
    let is_found = unsafe {
        protect(|| {
            cfg_select! {
                feature = "pg15" => tuplesort_getdatum(sort, true, &mut value, &mut is_null, null_mut()),
                _ => tuplesort_getdatum(sort, true, true, &mut value, &mut is_null, null_mut()),
            }
        })
    };
    is_found.then_some(value)
}

type Walker = unsafe extern "C-unwind" fn(*mut pg_sys::Node, *mut c_void) -> bool;

type Mutator = unsafe extern "C-unwind" fn(*mut pg_sys::Node, *mut c_void) -> *mut pg_sys::Node;

/// Declares walks of trees, whose names end in `_impl` from 16.
macro_rules! tree_functions {
    ($($name:ident = $symbol:literal($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        /// # Safety
        /// As for the server's function.
        pub unsafe fn $name($($arg: $type),*) -> $result {
            unsafe extern "C-unwind" {
                #[cfg_attr(feature = "pg15", link_name = $symbol)]
                #[cfg_attr(not(feature = "pg15"), link_name = concat!($symbol, "_impl"))]
                fn $name($($arg: $type),*) -> $result;
            }
            // SAFETY: the caller vouches for the arguments, and the closure owns nothing.
            unsafe { protect(|| $name($($arg),*)) }
        }
    )*};
}

tree_functions! {
    walk_children = "expression_tree_walker"(node: *mut pg_sys::Node, visit: Walker, context: *mut c_void) -> bool;
    walk_query = "query_tree_walker"(query: *mut pg_sys::Query, visit: Walker, context: *mut c_void, flags: i32) -> bool;
    mutate_children = "expression_tree_mutator"(node: *mut pg_sys::Node, replace: Mutator, context: *mut c_void) -> *mut pg_sys::Node;
    mutate_query = "query_tree_mutator"(query: *mut pg_sys::Query, replace: Mutator, context: *mut c_void, flags: i32) -> *mut pg_sys::Query;
}

/// The outer joins that can make a column NULL. Before 16, columns do not say.
#[derive(Clone, Copy)]
pub struct NullingJoins(#[cfg_attr(feature = "pg15", expect(dead_code))] *mut pg_sys::Bitmapset);

#[cfg_attr(feature = "pg15", expect(unused_variables))]
impl NullingJoins {
    pub const NONE: Self = Self(null_mut());

    pub fn of(column: &pg_sys::Var) -> Self {
        cfg_select! {
            feature = "pg15" => Self::NONE,
            _ => Self(column.varnullingrels),
        }
    }

    /// These and the join with this number in the range table.
    pub fn and(self, join: i32) -> Self {
        cfg_select! {
            feature = "pg15" => self,
            // SAFETY: the set is live or null, and a copy is changed.
            _ => Self(unsafe { pg_sys::bms_add_member(pg_sys::bms_copy(self.0), join) }),
        }
    }

    /// Makes them the only ones of `column`.
    pub fn assign_to(self, column: &mut pg_sys::Var) {
        #[cfg(not(feature = "pg15"))]
        // SAFETY: the set is live or null.
        (column.varnullingrels = unsafe { pg_sys::bms_copy(self.0) });
    }

    pub fn add_to(self, column: &mut pg_sys::Var) {
        #[cfg(not(feature = "pg15"))]
        // SAFETY: both sets are live or null.
        (column.varnullingrels = unsafe { pg_sys::bms_union(column.varnullingrels, self.0) });
    }
}

/// Adds the range table of `inner` to that of `outer`, with the privileges that it requires.
///
/// # Safety
/// Both must be whole queries, and `inner` is not to be used again.
pub unsafe fn append_range_table(outer: &mut pg_sys::Query, inner: &pg_sys::Query) {
    // SAFETY: the lists are live, and entries refer to their privileges by place in the list.
    unsafe {
        #[cfg(not(feature = "pg15"))]
        {
            let offset = crate::pg::nodes::items::<()>(outer.rteperminfos).len() as u32;
            for &entry in crate::pg::nodes::items::<pg_sys::RangeTblEntry>(inner.rtable) {
                (*entry).perminfoindex += if (*entry).perminfoindex == 0 { 0 } else { offset };
            }
            outer.rteperminfos = pg_sys::list_concat(outer.rteperminfos, inner.rteperminfos);
        }
        outer.rtable = pg_sys::list_concat(outer.rtable, inner.rtable);
    }
}

/// Has `query` read the table of `entry` unchecked. From 16, the planner expects that in writing.
///
/// # Safety
/// `entry` must be in the query's range table.
#[cfg_attr(feature = "pg15", expect(unused_variables))]
pub unsafe fn require_no_privileges(query: &mut pg_sys::Query, entry: *mut pg_sys::RangeTblEntry) {
    #[cfg(not(feature = "pg15"))]
    // SAFETY: the caller vouches for the entry, which a copy may have left with another's place.
    unsafe {
        (*entry).perminfoindex = 0;
        if (*entry).relid != Oid::INVALID {
            pg_sys::addRTEPermissionInfo(&mut query.rteperminfos, entry);
        }
    }
}

/// The select list of a query in terms of its tables. From 18, it refers to the grouping's keys.
pub fn ungrouped_target_list(query: &pg_sys::Query) -> *mut pg_sys::List {
    #[cfg(feature = "pg18")]
    if query.hasGroupRTE {
        let whole = std::ptr::from_ref(query).cast_mut();
        // SAFETY: a query is a whole tree, which the function does not change.
        return unsafe { pg_sys::flatten_group_exprs(null_mut(), whole, query.targetList.cast()) }
            .cast();
    }
    query.targetList
}

/// From 18, the keys that the select list refers to. Before, it has copies of them and this is empty.
#[cfg_attr(not(feature = "pg18"), expect(unused_variables))]
pub fn grouping_keys(query: &mut pg_sys::Query) -> Vec<&mut *mut pg_sys::Node> {
    cfg_select! {
        // SAFETY: a range table lists its entries, and the cells of each list hold pointers.
        feature = "pg18" => unsafe {
            let entries = crate::pg::nodes::items::<pg_sys::RangeTblEntry>(query.rtable).iter();
            let lists = entries.filter_map(|&entry| (*entry).groupexprs.as_mut());
            lists.flat_map(|it| std::slice::from_raw_parts_mut(it.elements.cast(), it.length as usize)).collect()
        },
        _ => Vec::new(),
    }
}

/// Has a query's select list refer to its tables, so that its grouping can be changed.
#[cfg_attr(not(feature = "pg18"), expect(unused_variables))]
pub fn remove_grouping_entry(query: &mut pg_sys::Query) {
    #[cfg(feature = "pg18")]
    {
        (query.targetList, query.hasGroupRTE) = (ungrouped_target_list(query), false);
        // SAFETY: a range table lists its entries.
        for entry in unsafe {
            crate::pg::nodes::items::<pg_sys::RangeTblEntry>(query.rtable)
                .iter()
                .map(|&it| &mut *it)
        } {
            if entry.rtekind == pg_sys::RTEKind::RTE_GROUP {
                (entry.rtekind, entry.groupexprs) = (pg_sys::RTEKind::RTE_RESULT, null_mut());
            }
        }
    }
}

/// # Safety
/// `query` must have been started.
pub unsafe fn run_executor(query: *mut pg_sys::QueryDesc) {
    unsafe extern "C-unwind" {
        fn ExecutorRun(
            query: *mut pg_sys::QueryDesc,
            direction: pg_sys::ScanDirection::Type,
            count: u64,
            #[cfg(not(feature = "pg18"))] is_once: bool,
        );
    }
    let forward = pg_sys::ScanDirection::ForwardScanDirection;
    // SAFETY: the caller vouches for the query, and the closure owns nothing.
    unsafe {
        protect(|| {
            cfg_select! {
                feature = "pg18" => ExecutorRun(query, forward, 0),
                _ => ExecutorRun(query, forward, 0, true),
            }
        });
    }
}

/// The `SortGroupClause`s to group by. From 16 the planner drops those that can have only one value,
/// but with none left, empty input would seem to have a group.
pub fn group_clause(root: &pg_sys::PlannerInfo) -> *mut pg_sys::List {
    #[cfg(not(feature = "pg15"))]
    if !root.processed_groupClause.is_null() {
        return root.processed_groupClause;
    }
    // SAFETY: a planner's query is live.
    unsafe { (*root.parse).groupClause }
}

/// From 18, a path counts the nodes below it that a setting has disabled, apart from its cost.
#[cfg_attr(not(feature = "pg18"), expect(unused_variables))]
pub fn inherit_disabled_nodes(path: &mut pg_sys::Path, child: &pg_sys::Path) {
    #[cfg(feature = "pg18")]
    (path.disabled_nodes = child.disabled_nodes);
}

/// Whether EXPLAIN puts a table's name before a column's in a node's keys.
pub fn qualifies_columns(output: &pg_sys::ExplainState) -> bool {
    let tables = cfg_select! {
        feature = "pg18" => output.rtable_size,
        // SAFETY: the range table is a live list.
        _ => unsafe { output.rtable.as_ref() }.map_or(0, |tables| tables.length),
    };
    output.verbose || tables > 1
}

/// `expression` as it is before the grouping. From 18, the keys of grouping sets are marked as
/// nullable by that step, and no plan below it may carry the mark.
///
/// # Safety
/// `expression` must be of the query that `root` plans.
#[cfg_attr(not(feature = "pg18"), expect(unused_variables))]
pub unsafe fn before_grouping(
    root: &pg_sys::PlannerInfo,
    expression: *mut pg_sys::Node,
) -> *mut pg_sys::Node {
    #[cfg(feature = "pg18")]
    if root.group_rtindex > 0 {
        // SAFETY: the caller vouches for the expression, which is copied.
        return unsafe {
            let grouping = pg_sys::bms_make_singleton(root.group_rtindex);
            pg_sys::remove_nulling_relids(expression, grouping, std::ptr::null())
        };
    }
    expression
}

/// Whether `role` may call a function.
pub fn may_execute(function: pg_sys::Oid, role: pg_sys::Oid) -> bool {
    // SAFETY: the check raises an error if there is no such function.
    let result = unsafe {
        let execute = pg_sys::ACL_EXECUTE as _;
        cfg_select! {
            feature = "pg15" => pg_sys::pg_proc_aclcheck(function, role, execute),
            _ => pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, role, execute),
        }
    };
    result == pg_sys::AclResult::ACLCHECK_OK
}

/// Fills `out` from a temporary file.
///
/// # Safety
/// `file` must be open.
pub unsafe fn read_exactly(file: *mut pg_sys::BufFile, out: &mut [u8]) {
    server_functions! {
        fn BufFileRead(file: *mut pg_sys::BufFile, out: *mut u8, size: usize) -> usize;
    }
    // SAFETY: the function writes at most `size` bytes.
    let read = unsafe { BufFileRead(file, out.as_mut_ptr(), out.len()) };
    assert_eq!(read, out.len(), "a temporary file is shorter than what was written to it");
}

/// Builds the index that `definition` describes, without checking the user's rights.
///
/// # Safety
/// `definition` must be an analyzed statement that fits the columns of `table`.
pub unsafe fn define_index(table: Oid, definition: *mut pg_sys::IndexStmt) -> Oid {
    let (none, no) = (Oid::INVALID, false);
    // SAFETY: the caller vouches for the statement. The closure owns nothing.
    let index = unsafe {
        unsafe extern "C-unwind" {
            fn DefineIndex(
                table: Oid,
                definition: *mut pg_sys::IndexStmt,
                index: Oid,
                parent_index: Oid,
                parent_constraint: Oid,
                #[cfg(not(feature = "pg15"))] partitions: i32,
                is_alter_table: bool,
                check_rights: bool,
                check_not_in_use: bool,
                skip_build: bool,
                quiet: bool,
            ) -> pg_sys::ObjectAddress;
        }
        protect(|| {
            cfg_select! {
                feature = "pg15" => DefineIndex(table, definition, none, none, none, no, no, no, no, true),
                _ => DefineIndex(table, definition, none, none, none, -1, no, no, no, no, true),
            }
        })
    };
    index.objectId
}

/// Tells the relation cache that `relation` has taken over new storage from `donor`, which now has
/// the old. With `wal_level = minimal`, this decides whose changes are logged.
///
/// # Safety
/// Both relations must be open and exclusively locked.
pub unsafe fn hand_over_storage(relation: pg_sys::Relation, donor: pg_sys::Relation) {
    // SAFETY: these are the steps of `swap_relation_files` in the server's cluster.c.
    unsafe {
        (*donor).rd_createSubid = (*relation).rd_createSubid;
        cfg_select! {
            feature = "pg15" => {
                (*donor).rd_newRelfilenodeSubid = (*relation).rd_newRelfilenodeSubid;
                (*donor).rd_firstRelfilenodeSubid = (*relation).rd_firstRelfilenodeSubid;
                pg_sys::RelationAssumeNewRelfilenode(relation);
            }
            _ => {
                (*donor).rd_newRelfilelocatorSubid = (*relation).rd_newRelfilelocatorSubid;
                (*donor).rd_firstRelfilelocatorSubid = (*relation).rd_firstRelfilelocatorSubid;
                pg_sys::RelationAssumeNewRelfilelocator(relation);
            }
        }
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        for either in [relation, donor] {
            pg_sys::RelationCloseSmgrByOid((*either).rd_id);
        }
    }
}

/// Exchanges what two rows of `pg_class` say about storage and its contents.
pub fn swap_storage_fields(a: &mut pg_sys::FormData_pg_class, b: &mut pg_sys::FormData_pg_class) {
    use std::mem::swap;
    swap(&mut a.relfilenode, &mut b.relfilenode);
    swap(&mut a.reltablespace, &mut b.reltablespace);
    swap(&mut a.reltoastrelid, &mut b.reltoastrelid);
    swap(&mut a.relfrozenxid, &mut b.relfrozenxid);
    swap(&mut a.relminmxid, &mut b.relminmxid);
    swap(&mut a.relpages, &mut b.relpages);
    swap(&mut a.reltuples, &mut b.reltuples);
    swap(&mut a.relallvisible, &mut b.relallvisible);
    #[cfg(feature = "pg18")]
    swap(&mut a.relallfrozen, &mut b.relallfrozen);
}

/// Marks a layout's columns as its table's own, not inherited.
///
/// # Safety
/// `columns` must be live, and not shared.
pub unsafe fn make_columns_local(columns: pg_sys::TupleDesc) {
    // SAFETY: the caller vouches for the descriptor.
    for column in unsafe { &mut *attributes(columns) } {
        (column.attislocal, column.attinhcount) = (true, 0);
    }
}

/// Whether this part of ALTER TABLE is SET EXPRESSION, which 17 added.
#[cfg_attr(any(feature = "pg15", feature = "pg16"), expect(unused_variables))]
pub fn sets_expression(part: pg_sys::AlterTableType::Type) -> bool {
    cfg_select! {
        any(feature = "pg15", feature = "pg16") => false,
        _ => part == pg_sys::AlterTableType::AT_SetExpression,
    }
}

/// The index of a table's primary key, unless that is deferrable.
///
/// # Safety
/// `table` must be open.
pub unsafe fn primary_key_index(table: pg_sys::Relation) -> Oid {
    // SAFETY: the caller vouches for the table.
    unsafe {
        cfg_select! {
            feature = "pg18" => pg_sys::RelationGetPrimaryKeyIndex(table, false),
            _ => pg_sys::RelationGetPrimaryKeyIndex(table),
        }
    }
}
