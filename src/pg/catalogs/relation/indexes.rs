//! A table's indexes, and how its btrees compare.

use pgrx::pg_sys::{self, Oid};

use super::{Relation, TableLock};
use crate::pg::column::{Column, ColumnType};
use crate::pg::nodes::oids;
use crate::pg::version;

impl Relation {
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

    pub(in crate::pg) fn equal_function(self) -> Oid {
        self.equal_function
    }
}
