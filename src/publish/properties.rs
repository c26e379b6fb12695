//! Hologres's table properties, and what they do here.
//!
//! A property that gives an index is stored as that index, marked by its comment, so it follows
//! renamed columns and comes back from a dump. The others are rows of `tally.recorded_properties`.

use pgrx::pg_sys::Oid;
use tally_core::properties::{ListedColumn, Meaning, PROPERTIES, Property, Setting};

use super::table::Table;
use super::upkeep::Policy;
use super::{columns, log};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{names, sql};

/// Columns in the order of an index, each with whether it descends.
type Order = Vec<(Column, bool)>;

pub fn set(table_name: &str, key: &str, value: &str) {
    let property = Property::named(key).unwrap_or_else(|| {
        Report::new(SqlState::ERRCODE_UNDEFINED_OBJECT, format!("unknown table property \"{key}\""))
            .hint(format!("The properties are {}.", PROPERTIES.map(|it| it.key).join(", ")))
            .raise()
    });
    let table = names::find_table(table_name);
    let table = Table::claim(table, |table| vec![(table.oid, TableLock::Maintain)]);
    // An empty value removes the property.
    let setting = (!value.trim().is_empty()).then(|| {
        property.parse(value).unwrap_or_else(|| {
            let message = format!("invalid value for {}: \"{value}\"", property.key);
            Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
                .hint(format!("Give {}.", property.expected()))
                .raise()
        })
    });
    let listed = setting.iter().flat_map(|setting| &setting.columns);
    let order: Order = listed.map(|it| (find_column(&table, it), it.is_descending)).collect();
    match property.meaning {
        Meaning::Clustering | Meaning::EventTime => set_index(&table, property, order),
        Meaning::Retention | Meaning::None => record(&table, property, setting),
    }
}

/// The order in which rows for `table` are loaded. A partition without its own has its parent's.
pub fn clustering(table: &Table) -> Order {
    let found = sql::select(&format!(
        "SELECT columns, descending FROM tally.property_indexes
         JOIN (SELECT {0}::oid, 0 UNION ALL SELECT * FROM pg_partition_ancestors({0}) WITH ORDINALITY)
           AS line (parent, height) ON line.parent = property_indexes.parent::oid
         WHERE key = 'clustering_key' ORDER BY height LIMIT 1",
        table.oid.to_u32()
    ));
    found.first().map_or(Vec::new(), |index| read_order(table, index))
}

/// How many seconds the table's rows are to be kept.
pub fn retention(table: Oid) -> Option<i64> {
    let found = sql::select(&format!(
        "SELECT value FROM tally.recorded_properties
         WHERE parent = {}::oid AND key = 'time_to_live_in_seconds'",
        table.to_u32()
    ));
    found.first().map(|row| row.number(0))
}

fn read_order(table: &Table, index: &sql::Record) -> Order {
    let entry = |(name, is_descending): (&Option<String>, &Option<String>)| {
        let column = columns::named(&table.columns, name.as_deref()?)?;
        Some((column.clone(), is_descending.as_deref() == Some("true")))
    };
    index.texts(0).iter().zip(index.texts(1)).filter_map(entry).collect()
}

fn find_column(table: &Table, listed: &ListedColumn) -> Column {
    let name = names::parse_identifier(listed.name);
    let found = name.and_then(|name| columns::named(&table.columns, &name));
    found.cloned().unwrap_or_else(|| {
        let message = format!("column {} of \"{}\" does not exist", listed.name, table.name);
        let report = Report::new(SqlState::ERRCODE_UNDEFINED_COLUMN, message);
        match table.columns.iter().find(|it| it.name.eq_ignore_ascii_case(listed.name)) {
            Some(column) => report.hint(format!("Write it as {}.", names::quote(&column.name))),
            None => report,
        }
        .raise()
    })
}

fn set_index(table: &Table, property: Property, mut order: Order) {
    let is_btree = property.meaning == Meaning::Clustering;
    order.iter_mut().for_each(|(_, is_descending)| *is_descending &= is_btree);
    let current = sql::select(&format!(
        "SELECT columns, descending, index::oid FROM tally.property_indexes
         WHERE parent = {}::oid AND (key = 'clustering_key') = {is_btree}",
        table.oid.to_u32()
    ));
    if matches!(&current[..], [index] if read_order(table, index) == order) {
        return;
    }
    // Dropping an index keeps readers out until the commit, so it comes after the long build.
    if !order.is_empty() {
        create_index(table, property.key, &order, is_btree);
    }
    for index in current {
        let name = Relation::open(index.oid(2), TableLock::Read).qualified_name();
        sql::execute(&format!("DROP INDEX {name}"));
    }
}

fn create_index(table: &Table, key: &str, order: &Order, is_btree: bool) {
    let entry = |(column, is_descending): &(Column, bool)| {
        names::quote(&column.name) + if *is_descending { " DESC" } else { "" }
    };
    let list = order.iter().map(entry).collect::<Vec<_>>().join(", ");
    let (method, options) = if is_btree { ("btree", "") } else { ("brin", "WITH (autosummarize)") };
    let relation = table.relation();
    let name = names::unused(relation.schema(), &table.name, key);
    let (index, table) = (relation.qualify(&name), relation.qualified_name());
    drop(relation);
    sql::execute(&format!(
        "CREATE INDEX {} ON {table} USING {method} ({list}) {options};
         COMMENT ON INDEX {index} IS 'pg_tally property {key}'",
        names::quote(&name)
    ));
}

fn record(table: &Table, property: Property, setting: Option<Setting>) {
    let (oid, key) = (table.oid.to_u32(), property.key);
    log::write(&format!(
        "DELETE FROM tally.recorded_properties WHERE parent = {oid}::oid AND key = '{key}'"
    ));
    let Some(setting) = setting else { return };
    let value = names::literal(&setting.text);
    log::write(&format!(
        "INSERT INTO tally.recorded_properties VALUES ({oid}::oid, '{key}', {value})"
    ));

    let notice = |message: String| Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message);
    if property.meaning == Meaning::None {
        notice(format!("{key} is recorded, but has no effect in PostgreSQL")).notify();
    } else if Policy::of(table.oid).is_none() {
        let hint = match table.is_partitioned {
            true => format!(
                "To retire old partitions, run CALL tally.manage_partitions('{}') and schedule tally.maintain().",
                names::show_relation(table.oid).replace('\'', "''")
            ),
            false => "Retention drops whole partitions. Partition the table by time, and call \
                      tally.manage_partitions on it."
                .to_owned(),
        };
        notice(format!("{key} is recorded, but deletes nothing from \"{}\" yet", table.name))
            .hint(hint)
            .notify();
    }
}
