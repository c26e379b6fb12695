//! Who the current user is, and work done as another.

use pgrx::pg_sys::{self, Oid};

use crate::pg::{names, settings};

pub fn current() -> Oid {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::GetUserId() }
}

pub fn name(role: Oid) -> String {
    // SAFETY: the function returns a C string, or raises an error.
    unsafe { names::read(pg_sys::GetUserNameFromId(role, false)) }
}

/// Whether the current user has the privileges of `role`, as an owner's must.
pub fn may_act_as(role: Oid) -> bool {
    has_privileges_of(current(), role)
}

pub fn has_privileges_of(member: Oid, role: Oid) -> bool {
    // SAFETY: the function accepts any OIDs.
    unsafe { pg_sys::has_privs_of_role(member, role) }
}

/// Runs `work` as `role` in a security-restricted operation, as VACUUM does. Code that it runs
/// cannot get the caller's rights back, or leave settings or temporary objects behind.
pub fn restricted<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    switch(role, pg_sys::SECURITY_RESTRICTED_OPERATION, || names::with_system_path(work))
}

/// Runs `work` with the policies of the current user's own tables not forced on them, and with an
/// error in place of any other policy. It sees all of a table's rows or none.
pub fn seeing_all_rows<T>(work: impl FnOnce() -> T) -> T {
    let flags = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_NOFORCE_RLS;
    // Cached plans notice a change of the setting, but not of the flag.
    switch(current(), flags, || settings::with(&[(c"row_security", "off")], work))
}

fn switch<T>(role: Oid, flags: u32, work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: the user is restored here, or after an error by the rollback.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | flags as i32);
        let result = work();
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}
