//! Matches the columns of a staging table or a query with those of the table that gets the rows.

use super::table::Table;
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::names;
use crate::pg::projection::Projection;

/// How a table with `columns` differs from `table`, if it does. Generated columns are computed
/// anyway, and they and identity columns may be left out.
pub fn difference(table: &Table, source: &str, columns: &[Column]) -> Option<String> {
    let show = |column: &Column| names::show_type(column.of.oid, column.of.modifier);
    let fits = |ours: &Column, theirs: &Column| {
        ours.of.oid == theirs.of.oid && [-1, theirs.of.modifier].contains(&ours.of.modifier)
    };
    let unmatched = |ours: &Column| match named(columns, &ours.name) {
        None if ours.is_generated || ours.is_identity => None,
        None => Some(format!("Column \"{}\" is missing from \"{source}\".", ours.name)),
        Some(theirs) if ours.is_generated || fits(ours, theirs) => None,
        Some(theirs) => Some(format!(
            "Column \"{}\" is {} in \"{}\", but {} in \"{source}\".",
            ours.name,
            show(ours),
            table.name,
            show(theirs)
        )),
    };
    table.columns.iter().find_map(unmatched).or_else(|| {
        let extra = columns.iter().find(|theirs| named(&table.columns, &theirs.name).is_none())?;
        Some(format!("Column \"{}\" is not in \"{}\".", extra.name, table.name))
    })
}

/// Converts the rows of a table that has no [`difference`].
pub fn from_table(table: &Table, columns: &[Column]) -> Projection {
    Projection::new(&table.relation(), |ours| {
        named(columns, &ours.name).filter(|_| !ours.is_generated)
    })
}

/// Converts the rows of a query. Its columns go by position, or with `heeds_names` by name if it
/// has all the table's names.
pub fn from_query(table: &Table, given: &[Column], heeds_names: bool) -> Projection {
    let is_matched = |ours: &Column| named(given, &ours.name).is_some();
    let is_optional = |ours: &Column| ours.is_generated || ours.is_identity;
    if heeds_names
        && table.columns.iter().all(|ours| is_matched(ours) || is_optional(ours))
        && table.columns.iter().filter(|ours| is_matched(ours)).count() == given.len()
    {
        return from_table(table, given);
    }

    let without = |is_left_out: fn(&Column) -> bool| -> Vec<&Column> {
        table.columns.iter().filter(|ours| !is_left_out(ours)).collect()
    };
    let choices = [without(|_| false), without(|ours| ours.is_generated), without(is_optional)];
    let Some(filled) = choices.iter().find(|choice| choice.len() == given.len()) else {
        let (count, name, wanted) = (given.len(), &table.name, choices[1].len());
        let message = format!("the query has {count} columns, but \"{name}\" takes {wanted}");
        Report::new(SqlState::ERRCODE_DATATYPE_MISMATCH, message)
            .detail(format!("Its columns are {}.", list(&choices[1])))
            .raise()
    };
    let is_misplaced = |(ours, theirs): &(&&Column, &Column)| {
        ours.name != theirs.name
            && named(&table.columns, &theirs.name).is_some()
            && given.iter().filter(|it| it.name == theirs.name).count() == 1
    };
    if heeds_names && let Some((ours, theirs)) = filled.iter().zip(given).find(is_misplaced) {
        let (ours, theirs) = (&ours.name, &theirs.name);
        let message = format!("the query has column \"{theirs}\" in the place of \"{ours}\"");
        Report::new(SqlState::ERRCODE_AMBIGUOUS_COLUMN, message)
            .hint(format!("Give its columns the table's names: {}.", list(filled)))
            .raise();
    }
    Projection::new(&table.relation(), |ours| {
        let position = filled.iter().position(|column| column.index == ours.index)?;
        (!ours.is_generated).then_some(&given[position])
    })
}

pub fn named<'columns>(columns: &'columns [Column], name: &str) -> Option<&'columns Column> {
    columns.iter().find(|column| column.name == name)
}

fn list(columns: &[&Column]) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}
