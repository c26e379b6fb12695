//! Look-ups of functions, aggregates and triggers in the system catalogs.

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, SysCacheIdentifier};

use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::tree::Expr;
use crate::pg::{names, snapshot, text};

/// Tells the versions of a catalog row apart: the transaction that wrote it, and where.
pub type RowVersion = (u32, u32, u16);

pub fn is_built_in(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstGenbkiObjectId
}

pub fn function_name(function: Oid) -> String {
    // SAFETY: the function gives a C string, or null for an unknown OID.
    unsafe { pg_sys::get_func_name(function).as_ref().map_or(String::new(), |it| names::read(it)) }
}

pub fn operator_name(operator: Oid) -> String {
    // SAFETY: as in `function_name`.
    unsafe { pg_sys::get_opname(operator).as_ref().map_or(String::new(), |it| names::read(it)) }
}

/// The type under any domains.
pub fn base_type(of: Oid) -> Oid {
    // SAFETY: the function looks a type up, and raises an error if there is none.
    unsafe { pg_sys::getBaseType(of) }
}

pub fn base_type_of(expression: Expr) -> Oid {
    base_type(expression.type_oid())
}

/// True for a type without a collation too.
pub fn is_deterministic(collation: Oid) -> bool {
    // SAFETY: the function raises an error if there is no such collation.
    collation == Oid::INVALID || unsafe { pg_sys::get_collation_isdeterministic(collation) }
}

fn our_schema() -> Option<Oid> {
    // SAFETY: the function looks a name up.
    let schema = unsafe { pg_sys::get_namespace_oid(c"tally".as_ptr(), true) };
    (schema != Oid::INVALID).then_some(schema)
}

/// The one function of this name in the schema `tally`, if that is a superuser's.
pub fn our_function(name: &str) -> Option<Oid> {
    let (schema, name) = (our_schema()?, text::to_server(name).as_ptr());
    let read = |row: &pg_sys::FormData_pg_proc| (row.oid, row.pronamespace, row.proowner);
    // SAFETY: the cache is of `pg_proc`, by name first.
    let all = unsafe { listed(SysCacheIdentifier::PROCNAMEARGSNSP, name.into(), read) };
    let (function, _, owner) = all.into_iter().find(|it| it.1 == schema)?;
    // Where the extension is not installed, anyone may have made such a schema.
    // SAFETY: the function accepts any OID.
    unsafe { pg_sys::superuser_arg(owner) }.then_some(function)
}

/// A type in the schema `tally`.
pub fn our_type(name: &str) -> Oid {
    let keys = [text::to_server(name).as_ptr().into(), our_schema().unwrap_or_default().into()];
    // SAFETY: the row is of `pg_type`.
    let oid =
        |row| unsafe { (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_type>(row)).oid };
    cached(SysCacheIdentifier::TYPENAMENSP, keys, oid).expect("it is installed")
}

/// Whether a column is computed as it is read, which 18 added.
pub fn is_virtual(table: Oid, column: i16) -> bool {
    // SAFETY: the function raises an error if there is no such column.
    unsafe { pg_sys::get_attgenerated(table, column) as u8 == b'v' }
}

pub fn is_pseudo_type(of: Oid) -> bool {
    // SAFETY: the function accepts any OID.
    unsafe { pg_sys::get_typtype(of) as u8 == pg_sys::TYPTYPE_PSEUDO }
}

/// Raises the error that a call would, unless the current user may make it.
pub fn require_execute(function: Oid) {
    if !crate::pg::version::may_execute(function, crate::pg::role::current()) {
        let (denied, kind) =
            (pg_sys::AclResult::ACLCHECK_NO_PRIV, pg_sys::ObjectType::OBJECT_FUNCTION);
        // SAFETY: the function exists, so it has a name.
        unsafe { pg_sys::aclcheck_error(denied, kind, pg_sys::get_func_name(function)) }
    }
}

/// A table, index or sequence of the extension.
pub fn our_relation(name: &str) -> Oid {
    our_schema().and_then(|schema| names::find_relation(schema, name)).expect("it is installed")
}

/// The operator by which an aggregate such as `min` picks the first value.
pub fn aggregate_order(function: Oid) -> Option<Oid> {
    const AGGSORTOP: i16 = 16;
    let cache = SysCacheIdentifier::AGGFNOID;
    // SAFETY: the row is of `pg_aggregate`, in which this column is an OID.
    let order = |row| unsafe { pg_sys::SysCacheGetAttr(cache as i32, row, AGGSORTOP, &mut false) };
    let order = cached(cache, [function.into(), Datum::null()], order)?;
    Some(Oid::from(order.value() as u32)).filter(|&order| order != Oid::INVALID)
}

pub fn function_version(function: Oid) -> Option<RowVersion> {
    cached(SysCacheIdentifier::PROCOID, [function.into(), Datum::null()], version_of)
}

/// The functions that a function's body calls, if that is parsed SQL and not a string.
pub fn called_by(function: Oid) -> Vec<Oid> {
    let (cache, column) = (SysCacheIdentifier::PROCOID, pg_sys::Anum_pg_proc_prosqlbody as i16);
    // SAFETY: the row is of `pg_proc`, in which this column is NULL or a text that holds a whole tree.
    let body = |row| unsafe {
        let mut is_null = false;
        let stored = pg_sys::SysCacheGetAttr(cache as i32, row, column, &mut is_null);
        (!is_null).then(|| {
            Expr::new(pg_sys::stringToNode(pg_sys::text_to_cstring(stored.cast_mut_ptr())))
        })
    };
    cached(cache, [function.into(), Datum::null()], body)
        .flatten()
        .map_or(Vec::new(), Expr::functions)
}

/// The members of an enum in no set order, each with its label. Any other type has none.
pub fn enum_labels(of: Oid) -> Vec<(u32, String)> {
    let read = |row: &pg_sys::FormData_pg_enum| {
        // SAFETY: a name is terminated.
        (row.oid.to_u32(), unsafe { names::read(row.enumlabel.data.as_ptr()) })
    };
    // SAFETY: the cache is of `pg_enum`, by type first.
    unsafe { listed(SysCacheIdentifier::ENUMTYPOIDNAME, of.into(), read) }
}

/// A type, and those of its elements and fields at every depth, which `ALTER TYPE` can change in place.
pub fn types_within(of: Oid) -> Vec<Oid> {
    if is_built_in(of) {
        return vec![of];
    }
    let of = base_type(of);
    // SAFETY: both look-ups give no OID for any other kind of type.
    let (element, row) = unsafe { (pg_sys::get_element_type(of), pg_sys::get_typ_typrelid(of)) };
    // SAFETY: the row is of `pg_attribute`. A dropped field stays there, without a type.
    let type_of = |field| unsafe {
        (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_attribute>(field)).atttypid
    };
    let field =
        |number: i16| cached(SysCacheIdentifier::ATTNUM, [row.into(), number.into()], type_of);
    let parts = (1..).map_while(field).chain([element]).flat_map(types_within);
    std::iter::once(of).chain(parts).collect()
}

pub fn view_version(view: Oid) -> Option<RowVersion> {
    cached(SysCacheIdentifier::RULERELNAME, [view.into(), c"_RETURN".as_ptr().into()], version_of)
}

fn cached<T>(
    cache: SysCacheIdentifier::Type,
    keys: [Datum; 2],
    read: impl FnOnce(HeapTuple) -> T,
) -> Option<T> {
    // SAFETY: the keys fit the cache, and the row is read before it is released.
    unsafe {
        let row =
            pg_sys::SearchSysCache(cache as i32, keys[0], keys[1], Datum::null(), Datum::null())
                .as_mut()?;
        let found = read(row);
        pg_sys::ReleaseSysCache(row);
        Some(found)
    }
}

/// # Safety
/// The cache's rows must be `Fields`, and `key` fit its first column.
unsafe fn listed<Fields, T>(
    cache: SysCacheIdentifier::Type,
    key: Datum,
    read: impl Fn(&Fields) -> T,
) -> Vec<T> {
    // SAFETY: the rows are read before the list is released.
    unsafe {
        let list = pg_sys::SearchSysCacheList(cache as i32, 1, key, Datum::null(), Datum::null());
        let members = (*list).members.as_slice((*list).n_members as usize).iter();
        let found = members
            .map(|&it| read(&*pg_sys::heap_tuple_get_struct(&raw mut (*it).tuple)))
            .collect();
        pg_sys::ReleaseCatCacheList(list);
        found
    }
}

fn version_of(row: HeapTuple) -> RowVersion {
    // SAFETY: the callers pass a live row of a heap. Freezing leaves this field as it is.
    let (writer, place) = unsafe { ((*(*row).t_data).t_choice.t_heap.t_xmin, (*row).t_self) };
    let (block, offset) = pgrx::itemptr::item_pointer_get_both(place);
    (writer.into(), block, offset)
}

/// A table's new name, if the running command has just renamed it. The caches still have the old one.
pub fn new_table_name(table: Oid) -> Option<String> {
    let kinds = [pg_sys::RELKIND_RELATION, pg_sys::RELKIND_PARTITIONED_TABLE];
    // SAFETY: the index and the row's type are this catalog's, and names are terminated.
    unsafe {
        let read = |row: &pg_sys::FormData_pg_class| {
            kinds.contains(&(row.relkind as u8)).then(|| names::read(row.relname.data.as_ptr()))
        };
        let new = just_written(pg_sys::RelationRelationId, pg_sys::ClassOidIndexId, table, read)??;
        (names::read(pg_sys::get_rel_name(table).as_ref()?) != new).then_some(new)
    }
}

/// The table of a trigger that the running command has just made.
pub fn table_of_new_trigger(trigger: Oid) -> Option<Oid> {
    let read = |row: &pg_sys::FormData_pg_trigger| row.tgrelid;
    // SAFETY: the index and the row's type are this catalog's.
    unsafe { just_written(pg_sys::TriggerRelationId, pg_sys::TriggerOidIndexId, trigger, read) }
}

/// # Safety
/// The catalog's rows must be `Fields`, and `index` on their first column, an OID.
unsafe fn just_written<Fields, T>(
    catalog: Oid,
    index: u32,
    object: Oid,
    read: impl FnOnce(&Fields) -> T,
) -> Option<T> {
    let (catalog, mut key) = (Relation::open(catalog, TableLock::Read), Default::default());
    let (equal, own_writes) =
        (pg_sys::BTEqualStrategyNumber as u16, &raw mut pg_sys::SnapshotSelfData);
    // SAFETY: the key fits the index, and the row is read before the scan ends.
    unsafe {
        pg_sys::ScanKeyInit(&mut key, 1, equal, pg_sys::F_OIDEQ.into(), object.into());
        let scan = pg_sys::systable_beginscan(
            catalog.as_raw(),
            index.into(),
            true,
            own_writes,
            1,
            &mut key,
        );
        let row = pg_sys::systable_getnext(scan).as_mut();
        let found = row.map(|row| read(&*pg_sys::heap_tuple_get_struct(row)));
        pg_sys::systable_endscan(scan);
        found
    }
}

/// A row of `pg_trigger`.
pub struct Trigger<'row> {
    pub version: RowVersion,
    pub fields: &'row pg_sys::FormData_pg_trigger,
    row: Row<'row>,
}

impl Trigger<'_> {
    pub fn name(&self) -> String {
        // SAFETY: a name is terminated.
        unsafe { names::read(self.fields.tgname.data.as_ptr()) }
    }

    /// What follows WHEN, in which OLD is table 1 and NEW table 2.
    pub fn condition(&self) -> Expr {
        let Some(stored) = self.row.get(pg_sys::Anum_pg_trigger_tgqual as usize - 1) else {
            return Expr::NONE;
        };
        let stored = stored.datum(pg_sys::PG_NODE_TREEOID).cast_mut_ptr();
        // SAFETY: the column is a text that holds a whole tree.
        unsafe { Expr::new(pg_sys::stringToNode(pg_sys::text_to_cstring(stored))) }
    }
}

/// Shows `visit` the triggers that a table has in the active snapshot.
pub fn each_trigger(table: Oid, mut visit: impl FnMut(Trigger)) {
    let catalog = Relation::open(pg_sys::TriggerRelationId, TableLock::Read);
    let (mut key, column) =
        (pg_sys::ScanKeyData::default(), pg_sys::Anum_pg_trigger_tgrelid as i16);
    let (index, equal) =
        (pg_sys::TriggerRelidNameIndexId.into(), pg_sys::BTEqualStrategyNumber as u16);
    // SAFETY: the key fits the index, and each row is of `pg_trigger` and in the scan's slot.
    unsafe {
        pg_sys::ScanKeyInit(&mut key, column, equal, pg_sys::F_OIDEQ.into(), table.into());
        let scan = pg_sys::systable_beginscan(
            catalog.as_raw(),
            index,
            true,
            snapshot::active(),
            1,
            &mut key,
        );
        while let Some(row) = pg_sys::systable_getnext(scan).as_mut() {
            let fields = &*pg_sys::heap_tuple_get_struct(row);
            visit(Trigger { version: version_of(row), fields, row: Row::new((*scan).slot) });
        }
        pg_sys::systable_endscan(scan);
    }
}
