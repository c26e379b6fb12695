//! Hears of objects that a command makes, alters or empties, while it does so.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::OnceLock;

use pgrx::pg_sys::{self, ObjectAccessType, Oid};

use crate::pg::boundary::{enter, protect};

#[derive(Clone, Copy)]
pub enum Access {
    TableAltered(Oid),
    TableTruncated(Oid),
    TriggerCreated(Oid),
}

static PREVIOUS_HOOK: OnceLock<pg_sys::object_access_hook_type> = OnceLock::new();

thread_local! {
    static WATCHERS: RefCell<Vec<fn(Access)>> = const { RefCell::new(Vec::new()) };
}

/// Has `watcher` called from now on. An error that it raises fails the command.
pub fn watch(watcher: fn(Access)) {
    WATCHERS.with_borrow_mut(|watchers| watchers.push(watcher));
    // SAFETY: this runs on the server's one thread, and the library is never unloaded.
    PREVIOUS_HOOK
        .get_or_init(|| unsafe { (&raw mut pg_sys::object_access_hook).replace(Some(on_access)) });
}

unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: i32,
    detail: *mut c_void,
) {
    use pg_sys::{RelationRelationId as TABLES, TriggerRelationId as TRIGGERS};
    enter(|| {
        if let Some(&Some(previous)) = PREVIOUS_HOOK.get() {
            // SAFETY: the arguments are the server's, and the closure owns nothing.
            unsafe { protect(|| previous(access, class, object, part, detail)) };
        }
        let access = match (access, class, part) {
            (ObjectAccessType::OAT_POST_ALTER, TABLES, 0) => Access::TableAltered(object),
            (ObjectAccessType::OAT_TRUNCATE, TABLES, 0) => Access::TableTruncated(object),
            (ObjectAccessType::OAT_POST_CREATE, TRIGGERS, 0) => Access::TriggerCreated(object),
            _ => return,
        };
        WATCHERS.with_borrow(Clone::clone).into_iter().for_each(|watcher| watcher(access));
    });
}
