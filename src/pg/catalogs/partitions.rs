//! The partitions of a table that is partitioned by list or range on one column.

use std::cmp::Ordering;

use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid, PartitionBoundInfo};

use crate::pg::boundary::server_functions;
use crate::pg::column::ColumnType;
use crate::pg::nodes::{items, only};
use crate::pg::relation::Relation;
use crate::pg::sql;
use crate::pg::value::Value;

server_functions! {
    fn get_default_partition_oid(parent: Oid) -> Oid;
    fn FunctionCall2Coll(function: *mut FmgrInfo, collation: Oid, a: Datum, b: Datum) -> Datum;
    fn partition_list_bsearch(
        compare: *mut FmgrInfo,
        collation: *mut Oid,
        bounds: PartitionBoundInfo,
        value: Datum,
        is_equal: *mut bool,
    ) -> i32;
    fn partition_range_datum_bsearch(
        compare: *mut FmgrInfo,
        collation: *mut Oid,
        bounds: PartitionBoundInfo,
        count: i32,
        values: *mut Datum,
        is_equal: *mut bool,
    ) -> i32;
}

/// The number of a btree class's comparison function.
const BTORDER_PROC: i16 = 1;

/// A list's values, where `None` is NULL, or a range's two ends, where `None` is no limit.
pub type Bound<'context> = Vec<Option<Value<'context>>>;

/// The partitions as they were when this was made. It keeps the table open, which rules out DDL on
/// it, and lasts no longer than the current memory context.
pub struct Partitions {
    /// The server keeps a replaced descriptor for as long as its table is open.
    table: Relation,
    descriptor: pg_sys::PartitionDesc,
    is_list: bool,
    column: usize,
    key_type: ColumnType,
    compare: *mut FmgrInfo,
}

impl Partitions {
    /// `None` for a table that is partitioned in any other way, or not at all. It must be locked.
    pub fn of(table: Oid) -> Option<Self> {
        let table = Relation::locked(table);
        let key = sql::select(&format!(
            "SELECT partstrat = 'l', partattrs[0] - 1, partclass[0], partcollation[0]
             FROM pg_partitioned_table
             WHERE partrelid = {} AND partstrat <> 'h' AND partnatts = 1 AND partattrs[0] > 0",
            table.oid().to_u32()
        ));
        let (key, column) = key.first().map(|key| (key, key.number(1)))?;
        let mut key_type = table.column_type(column);
        key_type.collation = key.oid(3);
        // SAFETY: the key of a list or range has a btree class, which has a comparison function.
        unsafe {
            let family = pg_sys::get_opclass_family(key.oid(2));
            let input = pg_sys::get_opclass_input_type(key.oid(2));
            let compare = crate::pg::memory::Context::current().keep(FmgrInfo::default());
            pg_sys::fmgr_info(
                pg_sys::get_opfamily_proc(family, input, input, BTORDER_PROC),
                compare,
            );
            let descriptor = pg_sys::RelationGetPartitionDesc(table.as_raw(), true);
            Some(Self { table, descriptor, is_list: key.flag(0), column, key_type, compare })
        }
    }

    pub fn table(&self) -> &Relation {
        &self.table
    }

    pub fn is_list(&self) -> bool {
        self.is_list
    }

    /// The key's place in the table's rows.
    pub fn key_column(&self) -> usize {
        self.column
    }

    pub fn key_type(&self) -> ColumnType {
        self.key_type
    }

    /// All but the default partition, in the order of their bounds.
    pub fn bounded(&self) -> Vec<Oid> {
        // SAFETY: the descriptor is live.
        let all = (0..unsafe { (*self.descriptor).nparts }).filter_map(|at| self.numbered(at));
        all.filter(|&partition| Some(partition) != self.default()).collect()
    }

    pub fn default(&self) -> Option<Oid> {
        // SAFETY: the descriptor is live, and has bounds unless it is empty.
        self.numbered(unsafe { (*self.descriptor).boundinfo.as_ref() }?.default_index)
    }

    /// The partition whose bound holds `key`. That is never the default one.
    #[inline]
    pub fn find(&self, key: Option<Value>) -> Option<Oid> {
        let (mut collation, mut is_equal) = (self.key_type.collation, false);
        // SAFETY: this is `get_partition_for_tuple` of the server's execPartition.c.
        unsafe {
            let (bounds, compare) = ((*self.descriptor).boundinfo, self.compare);
            let Some(key) = key else { return self.numbered(bounds.as_ref()?.null_index) };
            let (numbers, mut key) = (bounds.as_ref()?.indexes, key.datum(self.key_type.oid));
            let (collation, is_equal) = (&mut collation, &mut is_equal);
            let at = if self.is_list {
                let at = partition_list_bsearch(compare, collation, bounds, key, is_equal);
                (at >= 0 && *is_equal).then_some(at)?
            } else {
                partition_range_datum_bsearch(compare, collation, bounds, 1, &mut key, is_equal) + 1
            };
            self.numbered(*numbers.add(at as usize))
        }
    }

    /// Compares two keys as the partitioning does.
    #[inline]
    pub fn compare(&self, a: Value, b: Value) -> Ordering {
        let (a, b) = (a.datum(self.key_type.oid), b.datum(self.key_type.oid));
        // SAFETY: both values are of the key's type.
        let order = unsafe { FunctionCall2Coll(self.compare, self.key_type.collation, a, b) };
        (order.value() as i32).cmp(&0)
    }

    #[inline]
    fn numbered(&self, number: i32) -> Option<Oid> {
        // SAFETY: the descriptor is live, and the number is checked.
        unsafe {
            let descriptor = &*self.descriptor;
            (0..descriptor.nparts).contains(&number).then(|| *descriptor.oids.add(number as usize))
        }
    }
}

/// The bound of a partition by list, or by a range of one column, in the current memory context.
/// `None` for a default partition and any other table. This takes no lock.
pub fn bound_of<'context>(partition: Oid) -> Option<Bound<'context>> {
    let (cache, column) =
        (pg_sys::SysCacheIdentifier::RELOID as i32, pg_sys::Anum_pg_class_relpartbound as i16);
    // SAFETY: the column holds a `PartitionBoundSpec`, whose lists hold the nodes that they are
    // read as. It is copied before its row is released.
    unsafe {
        let (row, mut is_null) =
            (pg_sys::SearchSysCache1(cache, partition.into()).as_mut()?, false);
        let stored = pg_sys::SysCacheGetAttr(cache, row, column, &mut is_null);
        let text = (!is_null).then(|| pg_sys::text_to_cstring(stored.cast_mut_ptr()));
        pg_sys::ReleaseSysCache(row);
        let bound = &*pg_sys::stringToNode(text?).cast::<pg_sys::PartitionBoundSpec>();
        let value = |constant: *mut pg_sys::Const| {
            let constant = constant.as_ref().filter(|constant| !constant.constisnull)?;
            Some(Value::new(constant.constvalue, constant.consttype))
        };
        if !bound.listdatums.is_null() {
            return Some(items(bound.listdatums).iter().copied().map(value).collect());
        }
        let end =
            |list| only::<pg_sys::PartitionRangeDatum>(list).map(|end| value((*end).value.cast()));
        Some(vec![end(bound.lowerdatums)?, end(bound.upperdatums)?])
    }
}

/// The default partition of `parent`. This takes no lock.
pub fn default_of(parent: Oid) -> Option<Oid> {
    // SAFETY: the function accepts any OID.
    Some(unsafe { get_default_partition_oid(parent) }).filter(|&oid| oid != Oid::INVALID)
}
