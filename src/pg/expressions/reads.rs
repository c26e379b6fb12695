//! Tells whether a query reads certain tables, even through views or functions.
//!
//! No analysis can see into a function, so this watches every plan that starts to run.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;

use pgrx::pg_sys::{self, Oid};

use crate::pg::boundary;
use crate::pg::error::{Report, SqlState};
use crate::pg::nodes::oids;
use crate::pg::transaction;

struct Watch {
    tables: HashSet<Oid>,
    has_seen_one: bool,
}

thread_local! {
    static WATCHES: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
    static NEXT_HOOK: OnceCell<pg_sys::ExecutorStart_hook_type> = const { OnceCell::new() };
}

/// Runs `work` in a subtransaction. If it is about to read one of `tables`, stops it, undoes it and
/// returns `None`. Parallel workers are not watched, and nor is code that bypasses the executor.
pub fn unless_reading<T>(tables: HashSet<Oid>, work: impl FnOnce() -> T) -> Option<T> {
    // Only a session that asks pays for the hook. It stays, as others may chain to it.
    NEXT_HOOK.with(|next| {
        // SAFETY: the library is never unloaded, and the hook calls the one that it replaces.
        next.get_or_init(|| unsafe {
            (&raw mut pg_sys::ExecutorStart_hook).replace(Some(on_start))
        });
    });
    WATCHES.with_borrow_mut(|watches| watches.push(Watch { tables, has_seen_one: false }));
    let has_seen_one = || WATCHES.with_borrow(|all| all.last().is_some_and(|it| it.has_seen_one));
    let outcome = transaction::catch(|| {
        let result = work();
        // A function may have caught the error.
        if has_seen_one() {
            stop();
        }
        result
    });
    let watch = WATCHES.with_borrow_mut(Vec::pop).expect("watches nest");
    match outcome {
        Err(error) if !watch.has_seen_one || error.is(SqlState::ERRCODE_QUERY_CANCELED) => {
            error.raise()
        }
        outcome => outcome.ok(),
    }
}

extern "C-unwind" fn on_start(query: *mut pg_sys::QueryDesc, flags: i32) {
    // SAFETY: the server passes a planned query, whose list of relations outlives the call.
    boundary::enter(|| unsafe {
        let must_stop = WATCHES.with_borrow_mut(|watches| {
            let read = (*(*query).plannedstmt).relationOids;
            for watch in watches.iter_mut() {
                watch.has_seen_one |= oids(read).any(|oid| watch.tables.contains(&oid));
            }
            watches.iter().any(|watch| watch.has_seen_one)
        });
        if must_stop {
            stop();
        }
        match NEXT_HOOK.with(|next| next.get().copied().flatten()) {
            Some(next) => boundary::protect(|| next(query, flags)),
            None => standard_ExecutorStart(query, flags),
        }
    });
}

boundary::server_functions! {
    fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: i32);
}

fn stop() -> ! {
    Report::new(SqlState::ERRCODE_OBJECT_IN_USE, "the query must start again under a lock").raise()
}
