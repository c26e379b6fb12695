//! What the current user may do with a relation.

use pgrx::pg_sys::{self, Oid};

use super::{Relation, owner_of};

#[derive(Clone, Copy)]
pub enum Privilege {
    Select = pg_sys::ACL_SELECT as isize,
    Insert = pg_sys::ACL_INSERT as isize,
    Update = pg_sys::ACL_UPDATE as isize,
    Usage = pg_sys::ACL_USAGE as isize,
}

impl Relation {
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
}

/// Raises the error that ALTER TABLE would, unless the current user may act as the owner.
pub fn require_owner(relation: Oid) {
    if owner_of(relation).is_some_and(|owner| !crate::pg::role::may_act_as(owner)) {
        let (denied, table) =
            (pg_sys::AclResult::ACLCHECK_NOT_OWNER, pg_sys::ObjectType::OBJECT_TABLE);
        // SAFETY: the name is a C string, or null if the table has just been dropped.
        unsafe { pg_sys::aclcheck_error(denied, table, pg_sys::get_rel_name(relation)) }
    }
}
