//! The steps of `tally.maintain()`, the one periodic job.
//!
//! The view `tally.duties` lists the work, as the name of a duty and a table. The procedure runs each
//! step in a transaction of its own. A new duty needs a branch in that view and one in [`perform`].

use pgrx::pg_sys::Oid;

use crate::pg::call::{Call, sql_functions};
use crate::pg::error::SqlState;
use crate::pg::{names, relation, role, sql, transaction};
use crate::{cube, publish, versions};

sql_functions! {
    "perform_duty" => |call: Call| step(&call.arg::<String>(0), call.arg(1)),
    "forget_dropped_tables" => |_| {
        publish::forget_dropped_tables();
        versions::forget_dropped_tables();
        cube::forget_dropped();
    },
}

/// Takes one step of a duty, and tells whether to take another.
fn perform(duty: &str, table: Oid) -> bool {
    match duty {
        "create partitions" => publish::create_partitions(table),
        "retire partitions" => publish::retire_partition(table),
        "drop kept rows" => {
            publish::drop_kept_rows(table);
            false
        }
        "compact history" => {
            versions::compact(table);
            false
        }
        "refresh cube" => {
            cube::refresh_if_idle(table);
            false
        }
        _ => unreachable!("the view lists no other duty"),
    }
}

/// Does nothing unless the duty is listed for the caller. A failure becomes a warning.
fn step(duty: &str, table: Oid) -> bool {
    let listed = format!(
        "SELECT FROM tally.duties WHERE duty = {} AND target = {}::oid",
        names::literal(duty),
        table.to_u32()
    );
    let Some(owner) = relation::owner_of(table).filter(|_| !sql::select(&listed).is_empty()) else {
        return false;
    };
    let name = names::show_relation(table);
    let work = || {
        role::restricted(owner, || {
            // A deferred trigger would run at the commit, with the caller's rights.
            sql::execute("SET CONSTRAINTS ALL IMMEDIATE");
            perform(duty, table)
        })
    };
    transaction::catch(work).unwrap_or_else(|error| {
        if error.is(SqlState::ERRCODE_QUERY_CANCELED) {
            error.raise();
        }
        error.warn(&format!("could not {duty} for {name}"));
        false
    })
}
