//! Keeps Citus from taking over a table that pg_tally's triggers watch.
//!
//! Its rows would move into shards, where no history or cube hears of a change. Citus does this when
//! asked, and by itself when a table gets a foreign key to a reference table. It has no hook for
//! that, so this watches for two steps that it takes, and fails the transaction at either:
//! - It renames a local table after the shard that it becomes, and then drops its views and triggers.
//! - It gives each table a trigger of its own, having just listed the table as distributed.

use pgrx::pg_sys::Oid;

use crate::pg::error::{Report, SqlState};
use crate::pg::object_access::{self, Access};
use crate::pg::relation::Relation;
use crate::pg::{catalog, citus, trigger};

/// A trigger function, what it says of its table, and the procedure that removes it.
const WATCHERS: [(&str, &str, &str); 2] = [
    ("record_change", "keeps versions", "stop_versions"),
    ("cube_trigger", "has a cube", "drop_cube"),
];

pub fn init() {
    object_access::watch(|access| {
        let refusal = match access {
            Access::TableAltered(table) => catalog::new_table_name(table).and_then(|name| {
                refusal_for(table).filter(|_| citus::is_name_of_newest_shard(&name))
            }),
            Access::TriggerCreated(trigger) => {
                let table = catalog::table_of_new_trigger(trigger);
                table.filter(|&table| citus::is_distributed(table)).and_then(refusal_for)
            }
            Access::TableTruncated(_) => None,
        };
        if let Some(refusal) = refusal {
            refusal.raise();
        }
    });
}

/// Why Citus may not have this table, which the running command has locked.
fn refusal_for(table: Oid) -> Option<Report> {
    let table = Relation::locked(table);
    let functions = trigger::functions_on(&table);
    let (_, state, remedy) = WATCHERS.into_iter().find(|(function, ..)| {
        catalog::our_function(function).is_some_and(|it| functions.contains(&it))
    })?;
    let message = format!("cannot hand \"{}\" to Citus, because it {state}", table.name());
    let report = Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).detail(
        "Its rows would move to shards, where pg_tally does not see them change. \
         Citus also takes a table that shares a foreign key with a reference table.",
    );
    Some(report.hint(format!("Leave the table as it is, or CALL tally.{remedy} first.")))
}
