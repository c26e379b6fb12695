//! Follows DDL on a versioned table. It is carried over to the history, recorded as a version, or
//! refused, in the statement's own transaction.
//!
//! A table counts only once it has its row in `tally.version_stores`, its whole store and its row
//! trigger. A restore makes these late and in any order, and by then has nothing left to change.

use std::cell::Cell;

use pgrx::pg_sys::{self, Oid};

use super::record::Recorder;
use super::store::{self, KIND, Kind, Store};
use super::{commit, define};
use crate::pg::ddl::{self, Step};
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::value::{Column, ColumnType};
use crate::pg::{names, role, settings, sql, transaction};

const START_ANEW: &str = "To give up its history, CALL tally.stop_versions first.";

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

fn refuse(table: Oid, action: &str, detail: &str, hint: &str) -> ! {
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
        let store = Store::find(row.number(1)).ok()?;
        Some((Relation::open(row.oid(0), TableLock::Read).oid(), store))
    };
    rows.iter().filter_map(open).collect()
}

pub fn after_commands() {
    if IS_OWN_DDL.get() {
        return;
    }
    let commands = ddl::commands();
    let steps: Vec<_> = commands.iter().flat_map(|command| command.steps.clone()).collect();
    let attached = steps.iter().filter_map(|step| match step {
        Step::Attached(partition) => Some(*partition),
        _ => None,
    });
    let objects = commands.iter().map(|command| command.object).chain(attached);
    let objects = objects.flat_map(|oid| [oid, relation::root_of(oid)]);
    let objects: Vec<_> = objects.map(|oid| oid.to_u32().to_string()).collect();
    let objects = format!("ANY ('{{{}}}'::oid[])", objects.join(","));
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
            follow_columns(table, &store, &steps);
        }
    });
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
    let oids: Vec<_> = tree_of(altered).iter().map(|oid| oid.to_u32().to_string()).collect();
    let odd = sql::select(&format!(
        "SELECT tgenabled = 'O' AND is_ours, format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname)
         FROM pg_trigger, LATERAL (SELECT tgfoid = 'tally.record_change'::regproc, tgname IN ('{}', '{}')) AS it (calls, is_named),
              LATERAL (SELECT calls AND is_named AND tgqual IS NULL AND tgattr = '' AND tgtype IN (29, 34)) AS ours (is_ours)
         WHERE tgrelid IN ({}) AND (calls OR is_named) AND NOT (is_ours AND tgenabled = 'A')",
        store::row_trigger(store.number),
        store::truncate_trigger(store.number),
        oids.join(", ")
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

/// Gives the entries the table's columns. Dropped ones are gone already, so the rest pair up in order.
fn follow_columns(oid: Oid, store: &Store, steps: &[Step]) {
    let table = Relation::locked(oid);
    let (columns, copies, key) = (table.columns(), store.columns(), store.key());
    let mut changes = Vec::new();
    let mut is_rewritten = false;
    for (at, column) in columns.iter().enumerate() {
        let name = names::quote(&column.name);
        let stored_type = names::with_system_path(|| define::stored_type(column));
        if steps.contains(&Step::Computed(column.name.clone())) {
            let action = format!("compute column \"{}\" anew in", column.name);
            let hint = "Use no USING, or only USING column::type. Otherwise add a column, fill it with UPDATE and drop the old one.";
            refuse(oid, &action, "Its values would change without a version.", hint);
        }
        let Some(copy) = copies.get(at) else {
            changes.extend(additions(&table, column, &stored_type));
            is_rewritten |= column.is_generated || column.of != column.of.without_domain();
            continue;
        };
        let is_cast = steps.contains(&Step::Cast(column.name.clone()));
        if copy.name != column.name {
            changes.push(format!("RENAME {} TO {name}", names::quote(&copy.name)));
        }
        if copy.of != column.of.without_domain() {
            if key.contains(copy) && !keeps_keys_apart(copy.of, column.of.without_domain()) {
                let action = format!("change the type of key column \"{}\" of", column.name);
                let detail = "Keys that differ in the history might become equal.";
                refuse(oid, &action, detail, &format!("Use a wider type. {START_ANEW}"));
            }
            let cast = format!(" USING {name}::{}", names::declared_type(column.of));
            let using = if is_cast { &cast } else { "" };
            changes.push(format!("ALTER {name} TYPE {stored_type}{using}"));
        }
        if is_cast || steps.contains(&Step::Retyped(column.name.clone())) {
            is_rewritten = true;
            if column.of != column.of.without_domain() {
                let checked = format!("{name}::{}", names::declared_type(column.of));
                changes.push(format!(
                    "ALTER {name} TYPE {stored_type} USING CASE {KIND} WHEN 'i' THEN {name} ELSE {checked} END"
                ));
            }
        }
    }
    alter_entries(&table, store, &changes);
    // Retyping a key has given the entries another index.
    let store = Store::open(store.number);
    mirror_table(&table, &store);
    if is_rewritten {
        commit::note_abrupt_change(&store);
    }
}

/// Gives a new column's copy, in the old rows, what the table's rows got.
fn additions(table: &Relation, column: &Column, stored_type: &str) -> Vec<String> {
    let (name, number) = (names::quote(&column.name), column.index + 1);
    if table.has_volatile_default(column) {
        let action = format!("add column \"{}\" with a volatile default to", column.name);
        let hint =
            "Add it without a default, then set the default and fill the column with UPDATE.";
        refuse(table.oid(), &action, "Rows of earlier versions would have no value for it.", hint);
    }
    let oid = table.oid().to_u32();
    let default = sql::select_one(&format!(
        "SELECT coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = {oid} AND adnum = {number}),
                         (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = {}), 'NULL')",
        column.of.oid.to_u32()
    ));
    let default = default.text(0);
    let add = format!("ADD {name} {stored_type}");
    let finish = format!("ALTER {name} DROP DEFAULT, ALTER {name} SET STATISTICS 0");
    if column.is_generated {
        let compute = format!(
            "ALTER {name} TYPE {stored_type} USING CASE WHEN {KIND} <> 'i' THEN {default} END"
        );
        return vec![add, compute, finish];
    }
    // The statement may have gone on to set another default, so a row is the better witness.
    let query = format!(
        "(SELECT {name} FROM {} LIMIT 1) UNION ALL SELECT ({default})::{} LIMIT 1",
        table.qualified_name(),
        names::declared_type(column.of.without_domain())
    );
    let exact =
        [(c"extra_float_digits", "3"), (c"DateStyle", "ISO"), (c"IntervalStyle", "iso_8601")];
    let read = || {
        role::seeing_all_rows(|| {
            settings::with(&exact, || {
                sql::select_one(&format!("SELECT quote_nullable(it) FROM ({query}) AS first (it)"))
            })
        })
    };
    let value = role::restricted(table.owner(), read);
    vec![format!("{add} DEFAULT {}", value.text(0)), finish]
}

/// Whether every value of one type stays a different value in the other.
fn keeps_keys_apart(from: ColumnType, to: ColumnType) -> bool {
    use pg_sys::{INT2OID, INT4OID, INT8OID, NUMERICOID, TEXTOID, VARCHAROID};
    let width = |of: ColumnType| [INT2OID, INT4OID, INT8OID].iter().position(|&oid| oid == of.oid);
    let is_text = |of: ColumnType| [TEXTOID, VARCHAROID].contains(&of.oid);
    let is_number = |of: ColumnType| width(of).is_some() || of.oid == NUMERICOID;
    let is_unlimited = to.modifier == -1;
    match () {
        _ if is_text(from) && is_text(to) => {
            from.collation == to.collation
                && (is_unlimited || (0..=to.modifier).contains(&from.modifier))
        }
        _ if width(from).is_some() && width(to).is_some() => true,
        _ => is_number(from) && to.oid == NUMERICOID && is_unlimited,
    }
}

/// Alters the entries as their owner, since casts and expressions are users' code.
fn alter_entries(table: &Relation, store: &Store, changes: &[String]) {
    if changes.is_empty() {
        return;
    }
    define::drop_view(store);
    let owner = relation::owner_of(store.rows).expect("the store is open");
    for change in changes {
        let statement = format!("ALTER TABLE {} {change}", store.name("rows"));
        let outcome = transaction::catch(|| role::restricted(owner, || sql::execute(&statement)));
        if let Err(error) = outcome {
            let hint = format!(
                "A row in the history of \"{}\" does not fit the change. Remove it with tally.erase or tally.compact. {START_ANEW}",
                table.name()
            );
            error.with_hint(&hint).raise();
        }
    }
}

/// Gives the store the table's owner and row security, and readers that fit the table.
pub fn mirror_table(table: &Relation, store: &Store) {
    let (rows, versions) = (store.name("rows"), store.name("versions"));
    // Without policies, this keeps out roles that may read every table but not bypass row security.
    let is_secured = table.enables_row_security();
    if Relation::open(store.rows, TableLock::Read).enables_row_security() != is_secured {
        let switch = if is_secured { "ENABLE" } else { "DISABLE" };
        sql::execute_as_extension(&format!("ALTER TABLE {rows} {switch} ROW LEVEL SECURITY"));
    }
    if relation::owner_of(store.rows) != Some(table.owner()) {
        let owner = names::quote(&role::name(table.owner()));
        sql::execute_as_extension(&format!(
            "ALTER TABLE {rows} OWNER TO {owner}; ALTER TABLE {versions} OWNER TO {owner}"
        ));
    }
    define::renew_readers(table, store);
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
        let tables: Vec<_> = parts.filter_map(|row| row.optional(4)).collect();
        for (oid, store) in stores_where(&format!("oid = ANY ('{{{}}}'::oid[])", tables.join(",")))
        {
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
            alter_entries(&table, &store, &changes);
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
