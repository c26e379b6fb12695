//! Compares what each cuboid answers with what PostgreSQL computes from the source.

use pgrx::pg_sys::Oid;
use serde_json::json;
use tally_core::tagging::{Mask, members};

use super::definition::Definition;
use super::route;
use super::storage::Manifest;
use crate::pg::calendar::TimeType;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::rows::Table;
use crate::pg::spi::{Access, Spi};
use crate::pg::{names, role};

/// Adds a row to `differences` for each cell whose measures differ, or that only one side has.
/// Each cuboid is also totalled, which shows whether its sets have the right ids.
pub fn verify(cube: Oid, differences: &mut Table) {
    let definition = Definition::load_owned(cube);
    let Some(manifest) = Manifest::load(&definition) else { return };
    let source = Relation::open(definition.source, TableLock::Read).qualified_name();
    for (index, cuboid) in manifest.cuboids.iter().enumerate() {
        let mut compare = || {
            let (sql, names) = (
                comparison(&definition, &source, cuboid.dimensions),
                definition.dimension_names(cuboid.dimensions),
            );
            Spi::connect(|spi| {
                let statement = spi.prepare(&sql, &[]);
                route::through_cuboid(cube, index, || statement.plan(spi));
                spi.run(&statement, Access::Read, &[], |row| {
                    let [cell, stored, actual] =
                        [0, 1, 2].map(|column| row.get(column).map(|it| it.show()));
                    differences.push_json(vec![json!([names, cell, stored, actual])]);
                });
            });
        };
        role::restricted(definition.owner, || role::seeing_all_rows(&mut compare));
    }
}

fn comparison(definition: &Definition, source: &str, cuboid: Mask) -> String {
    let show = |expression: &crate::pg::tree::Expr| expression.show(definition.source);
    let mut keys: Vec<_> =
        members(definition.stored(cuboid)).map(|it| show(&definition.dimensions[it])).collect();
    let mut labels = keys.clone();
    if let (Some(bucket), Some(column)) =
        (definition.segmenting.bucket(), &definition.segment_column)
    {
        let unit = names::literal(definition.options.bucket.as_deref().unwrap_or_default());
        labels.push(show(column));
        keys.push(match (bucket.of, &definition.options.time_zone) {
            (TimeType::WithZone, Some(zone)) => {
                format!("date_trunc({unit}, {}, {})", show(column), names::literal(zone))
            }
            _ => format!("date_trunc({unit}, {}::timestamp)", show(column)),
        });
    }
    let measures: Vec<_> =
        std::iter::once("count(*)".into()).chain(definition.measures.iter().map(show)).collect();
    let columns = |prefix: &str, count: usize| {
        (0..count).map(|at| format!("{prefix}{at}")).collect::<Vec<_>>()
    };
    let (key_columns, measure_columns) = (columns("k", keys.len()), columns("m", measures.len()));
    let object = |labels: &[String], columns: &[String]| {
        format!(
            "jsonb_object({}, ARRAY[{}]::text[])",
            names::array_literal(&labels.iter().cloned().map(Some).collect::<Vec<_>>()),
            columns.iter().map(|column| format!("{column}::text")).collect::<Vec<_>>().join(", ")
        )
    };
    let (grouping, is_total) = match keys.first() {
        Some(first) => (
            format!("GROUP BY GROUPING SETS (({}), ())", keys.join(", ")),
            format!("GROUPING({first}) = 1"),
        ),
        None => (String::new(), "true".into()),
    };
    let select = |side: &str, from: &str| {
        format!(
            "SELECT {side}, {is_total}, {} FROM {from} {grouping}",
            [&keys[..], &measures].concat().join(", ")
        )
    };
    let all_columns = [&key_columns[..], &measure_columns].concat().join(", ");
    let (cell, values) = (object(&labels, &key_columns), object(&measures, &measure_columns));
    // A sample of all the rows keeps the second side away from the cube.
    format!(
        "SELECT CASE WHEN is_total THEN '{{}}' ELSE {cell} END,
                (array_agg(measures) FILTER (WHERE is_stored))[1], (array_agg(measures) FILTER (WHERE NOT is_stored))[1]
         FROM (SELECT bool_and(is_stored) AS is_stored, is_total, {all_columns}, {values} AS measures
               FROM ({} UNION ALL {}) AS sides (is_stored, is_total, {all_columns})
               GROUP BY is_total, {all_columns} HAVING count(*) = 1) AS unmatched
         GROUP BY {}",
        select("true", source),
        select("false", &format!("{source} TABLESAMPLE SYSTEM (100)")),
        [&["is_total".to_owned()], &key_columns[..]].concat().join(", "),
    )
}
