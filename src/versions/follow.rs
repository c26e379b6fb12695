//! Follows DDL on a versioned table. It is carried over to the history, recorded as a version, or
//! refused, in the statement's own transaction.
//!
//! A table counts only once it has its row in `tally.version_stores`, its whole store and its row
//! trigger. A restore makes these late and in any order, and by then has nothing left to change.

use std::cell::Cell;

use pgrx::pg_sys::Oid;

use super::record::Recorder;
use super::store::{self, Kind, Store, any_of};
use super::{define, domains, mirror};
use crate::pg::column::Column;
use crate::pg::ddl::{self, Step};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::{names, sql};

pub const START_ANEW: &str = "To give up its history, CALL tally.stop_versions first.";

/// Values of `pg_trigger.tgtype`.
const AFTER_EACH_ROW: i16 = 29;
const BEFORE_TRUNCATE: i16 = 34;

thread_local! {
    static IS_OWN_DDL: Cell<bool> = const { Cell::new(false) };
}

/// Runs DDL of our own, which the event triggers leave alone.
pub fn quietly(work: impl FnOnce()) {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OWN_DDL.set(self.0);
        }
    }
    let _restore = Restore(IS_OWN_DDL.replace(true));
    work();
}

pub fn refuse(table: Oid, action: &str, detail: &str, hint: &str) -> ! {
    let message = format!("cannot {action} versioned table \"{}\"", Relation::locked(table).name());
    Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).detail(detail).hint(hint).raise()
}

/// The recording stores whose tables meet `condition`, with those tables, which get a reader's lock.
fn stores_where(condition: &str) -> Vec<(Oid, Store)> {
    let rows = sql::select(&format!(
        "SELECT target::oid, store FROM tally.version_stores JOIN pg_class ON oid = target
         WHERE is_recording AND ({condition})
           AND EXISTS (SELECT FROM pg_trigger
                       WHERE tgrelid = target AND tgtype & 1 = 1
                         AND (tgfoid = 'tally.record_change'::regproc OR tgname = '{}' || store))",
        store::TRIGGER_PREFIX
    ));
    let open = |row: &sql::Record| {
        let table = Relation::open(row.oid(0), TableLock::Read).oid();
        Some((table, Store::find(row.number(1)).ok()?))
    };
    rows.iter().filter_map(open).collect()
}

pub fn after_commands() {
    if IS_OWN_DDL.get() {
        return;
    }
    let commands = ddl::commands();
    let constrained = commands.iter().filter(|command| command.steps.contains(&Step::Constrained));
    constrained.for_each(|command| follow_domain(command.object));
    let steps: Vec<_> = commands.iter().flat_map(|command| command.steps.clone()).collect();
    let attached = steps.iter().filter_map(|step| match step {
        Step::Attached(partition) => Some(*partition),
        _ => None,
    });
    let objects = commands.iter().map(|command| command.object).chain(attached);
    let objects = objects.flat_map(|oid| [oid, relation::root_of(oid)]);
    let objects = any_of(&objects.collect::<Vec<_>>());
    let condition = format!(
        "oid = {objects} OR relnamespace = {objects}
         OR oid IN (SELECT inhparent FROM pg_inherits WHERE inhrelid = {objects})"
    );
    quietly(|| {
        for (table, store) in stores_where(&condition) {
            let own = commands.iter().filter(|command| relation::root_of(command.object) == table);
            let mut steps = Vec::new();
            for command in own {
                follow_partitions(table, &store, command);
                require_triggers(table, &store, command.object);
                steps.extend(command.steps.iter().cloned());
            }
            define::require_fit(&Relation::locked(table), &tree_of(table));
            mirror::columns_of(table, &store, &steps);
        }
    });
}

fn follow_domain(domain: Oid) {
    let domains = sql::select(&format!(
        "WITH RECURSIVE domains (oid) AS (
             SELECT {}::oid UNION SELECT pg_type.oid FROM pg_type JOIN domains ON typbasetype = domains.oid)
         TABLE domains",
        domain.to_u32()
    ));
    let domains: Vec<_> = domains.iter().map(|row| row.oid(0)).collect();
    let condition =
        format!("oid IN (SELECT attrelid FROM pg_attribute WHERE atttypid = {})", any_of(&domains));
    for (table, store) in stores_where(&condition) {
        domains::require_fit(table, &store, |column| domains.contains(&column.of.oid));
    }
}

/// A table and its partitions. This takes no lock.
fn tree_of(table: Oid) -> Vec<Oid> {
    let query = format!(
        "WITH RECURSIVE tree (oid) AS (
             SELECT {}::oid UNION ALL
             SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid)
         TABLE tree",
        table.to_u32()
    );
    sql::select(&query).iter().map(|row| row.oid(0)).collect()
}

fn follow_partitions(table: Oid, store: &Store, command: &ddl::Command) {
    for step in &command.steps {
        let (top, kind) = match *step {
            Step::Created if Relation::locked(command.object).parent().is_some() => {
                (command.object, Kind::Insert)
            }
            Step::Attached(partition) => (partition, Kind::Insert),
            Step::Detached(partition) => (partition, Kind::Delete),
            _ => continue,
        };
        let tree = tree_of(top);
        define::require_fit(&Relation::locked(table), &tree);
        for &oid in &tree {
            let part = Relation::open(oid, TableLock::Exclusive);
            if part.is_ordinary_table() && part.blocks() > 0 {
                // A reader could otherwise plan with one list of partitions, and see the other's history.
                Relation::open(table, TableLock::Exclusive);
                Recorder::new(*store, oid, Context::current()).record_all(kind, oid);
            }
        }
        match kind {
            Kind::Insert => define::add_truncate_triggers(store, &tree),
            _ => define::drop_triggers(&tree),
        }
    }
}

/// Refuses to switch off, rename or add to the triggers, and keeps them firing on replicas too.
fn require_triggers(table: Oid, store: &Store, altered: Oid) {
    let odd = sql::select(&format!(
        "SELECT tgenabled = 'O' AND is_ours,
                format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname)
         FROM (SELECT *, calls AND is_named AND tgattr = ''
                         AND CASE tgtype WHEN {AFTER_EACH_ROW} THEN strpos(pg_get_triggerdef(oid), '{}') > 0
                                         ELSE tgtype = {BEFORE_TRUNCATE} AND tgqual IS NULL END AS is_ours
               FROM (SELECT *, tgfoid = 'tally.record_change'::regproc AS calls,
                            tgname IN ('{}', '{}') AS is_named
                     FROM pg_trigger WHERE tgrelid = {}) AS all_triggers) AS judged
         WHERE (calls OR is_named) AND NOT (is_ours AND tgenabled = 'A')",
        format_args!(" FOR EACH ROW WHEN ({}) EXECUTE ", store::row_condition(store.number)),
        store::row_trigger(store.number),
        store::truncate_trigger(store.number),
        any_of(&tree_of(altered))
    ));
    for trigger in odd {
        if !trigger.flag(0) {
            let hint = format!("Disable your own triggers by name. {START_ANEW}");
            refuse(
                table,
                "disable or change the triggers of",
                "Changes would go unrecorded.",
                &hint,
            );
        }
        sql::execute_as_extension(trigger.text(1));
    }
}

pub fn after_drops(command: &str) {
    if IS_OWN_DDL.get() {
        return;
    }
    let dropped = sql::select(
        "SELECT object_type, objid, address_names[3], original,
                (SELECT class.oid FROM pg_class AS class JOIN pg_namespace AS schema ON schema.oid = relnamespace
                 WHERE (nspname, relname) = (address_names[1], address_names[2]))
         FROM pg_event_trigger_dropped_objects()
         WHERE object_type IN ('table', 'table column', 'table constraint', 'trigger')",
    );
    let of_type = |wanted: &'static str| dropped.iter().filter(move |row| row.text(0) == wanted);
    quietly(|| {
        // pg_restore --clean drops the triggers first, and expects to drop the store itself.
        let stores = of_type("table").filter_map(|row| define::registered(row.oid(1)));
        for (number, _) in stores.filter(|&(_, is_recording)| is_recording) {
            define::drop_store(number);
        }
        for trigger in of_type("trigger") {
            if let Some(number) = store::number_in(trigger.text(2)) {
                follow_dropped_trigger(number, trigger.optional(4).map(|_| trigger.oid(4)));
            }
        }
        let parts = of_type("table column").chain(of_type("table constraint"));
        let tables: Vec<_> = parts.filter_map(|row| row.optional(4).map(|_| row.oid(4))).collect();
        for (oid, store) in stores_where(&format!("oid = {}", any_of(&tables))) {
            let table = Relation::locked(oid);
            let columns: Vec<_> = of_type("table column")
                .filter(|row| row.oid(1) == oid)
                .map(|row| row.text(2))
                .collect();
            let names = |key: Vec<Column>| key.into_iter().map(|it| it.name).collect::<Vec<_>>();
            let key = names(store.key());
            if table.primary_key().map(names).as_ref() != Some(&key)
                || key.iter().any(|it| columns.contains(&it.as_str()))
            {
                refuse(
                    oid,
                    "drop or change the primary key of",
                    "Its history is kept by key.",
                    START_ANEW,
                );
            }
            // Dropping a type has taken its columns from the entries too.
            let copies =
                store.columns().into_iter().filter(|copy| columns.contains(&copy.name.as_str()));
            let changes: Vec<_> =
                copies.map(|copy| format!("DROP {}", names::quote(&copy.name))).collect();
            mirror::alter_entries(&table, &store, &changes);
            if command != "ALTER TABLE" {
                define::renew_readers(&table, &store);
            }
        }
    });
}

/// `holder` is the table that had the trigger, unless that is dropped too.
fn follow_dropped_trigger(number: i32, holder: Option<Oid>) {
    let query = format!(
        "SELECT target::oid FROM tally.version_stores WHERE store = {number} AND is_recording"
    );
    let Some(table) = sql::select(&query).pop().map(|row| row.oid(0)) else { return };
    let Some(holder) = holder else {
        // Dropping a partition locks its parent. Otherwise the trigger was a stray.
        let is_parent = |&oid: &Oid| {
            relation::is_locked(oid, TableLock::Exclusive) && Relation::locked(oid).is_partitioned()
        };
        if !tree_of(table).iter().any(is_parent) {
            return;
        }
        Relation::open(table, TableLock::Read);
        let hint = "Detach the partition first, which is recorded as a version, and then drop it.";
        refuse(table, "drop a partition of", "Its rows would go unrecorded.", hint);
    };
    // This is allowed because pg_restore --clean does it.
    if relation::root_of(holder) == table {
        sql::execute_as_extension(&format!(
            "UPDATE tally.version_stores SET is_recording = false WHERE store = {number}"
        ));
        let message =
            format!("the history of {} can no longer be read", names::show_relation(table));
        let report = Report::new(SqlState::ERRCODE_WARNING, message);
        report.hint("CALL tally.stop_versions to drop it.").notify();
    }
}
