//! Gives a store what DDL has given its table: columns, an owner and row security.

use pgrx::pg_sys::{self, Oid};

use super::follow::{START_ANEW, refuse};
use super::store::{KIND, Store};
use super::{commit, define, domains};
use crate::pg::column::{Column, ColumnType};
use crate::pg::ddl::Step;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::{names, role, settings, sql, transaction};

/// Gives the entries the table's columns. Dropped ones are gone already, so the rest pair up in order.
pub fn columns_of(oid: Oid, store: &Store, steps: &[Step]) {
    let table = Relation::locked(oid);
    let (columns, copies, key) = (table.columns(), store.columns(), store.key());
    let mut changes = Vec::new();
    let mut is_rewritten = false;
    for (at, column) in columns.iter().enumerate() {
        let name = names::quote(&column.name);
        let stored_type = names::with_system_path(|| define::stored_type(column));
        if steps.contains(&Step::Computed(column.name.clone())) {
            let action = format!("compute column \"{}\" anew in", column.name);
            let hint = "Use no USING, or only USING column::type. \
                        Otherwise add a column, fill it with UPDATE and drop the old one.";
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
    if columns.len() > copies.len() {
        domains::require_fit(oid, &store, |column| columns[copies.len()..].contains(column));
    }
    ownership_of(&table, &store);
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
        "SELECT coalesce(
             (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = ({oid}, {number})),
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
pub fn alter_entries(table: &Relation, store: &Store, changes: &[String]) {
    if changes.is_empty() {
        return;
    }
    define::drop_view(store);
    let owner = relation::owner_of(store.rows).expect("the store is open");
    for change in changes {
        let statement = format!("ALTER TABLE {} {change}", store.name("rows"));
        on_history(table, || role::restricted(owner, || drop(sql::execute(&statement))));
    }
}

/// Makes a change that rows of the history may not fit.
pub fn on_history(table: &Relation, change: impl FnOnce()) {
    if let Err(error) = transaction::catch(change) {
        let hint = format!(
            "A row in the history of \"{}\" does not fit the change. \
             Remove it with tally.erase or tally.compact. {START_ANEW}",
            table.name()
        );
        error.with_hint(&hint).raise();
    }
}

/// Gives the store the table's owner and row security, and readers that fit the table.
pub fn ownership_of(table: &Relation, store: &Store) {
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
