//! The query for a source on Citus, which refuses grouping sets across shards.
//!
//! Each form has the columns of the plain query, and reads every shard once.

use pgrx::pg_sys::{self, Oid};

use crate::pg::{citus, sql};

/// What the plain query asks, in pieces.
pub struct Cube<'sql> {
    /// What follows `FROM`: the source, and any filter.
    pub rows: &'sql str,
    pub counted: &'sql str,
    pub counted_type: Oid,
    pub dimensions: &'sql [&'sql str],
    /// Each grouping set, as places in `dimensions`.
    pub sets: Vec<Vec<usize>>,
}

impl Cube<'_> {
    /// For a table that is distributed by the counted column. No two shards share an id, so each
    /// counts all of its own cells, and only the counts travel.
    pub fn adding_counts(&self) -> String {
        let places = 0..self.dimensions.len();
        let bit = |place: usize| 1 << (self.dimensions.len() - 1 - place);
        let mask = |set: &[usize]| -> i32 {
            places.clone().filter(|place| !set.contains(place)).map(bit).sum()
        };
        let masks = joined(self.sets.iter().map(|set| mask(set).to_string()));
        let shown = trailing(places.clone().map(|place| {
            let is_grouped = format!("{} OPERATOR(pg_catalog.=) 0", and("mask", bit(place)));
            format!("CASE WHEN {is_grouped} THEN d{place} END")
        }));
        let (names, nulls) = (self.names(), ", NULL".repeat(self.dimensions.len()));
        // The place tells a repeated set from its twin. An empty set has a cell even with no rows.
        format!(
            "WITH cells AS MATERIALIZED (
                SELECT mask, pg_catalog.count(id){names} FROM (
                    SELECT place, mask, id{shown} FROM {rows},
                    pg_catalog.unnest(ARRAY[{masks}]) WITH ORDINALITY AS sets (mask, place)
                    GROUP BY place, mask, id{shown}
                ) AS members (place, mask, id{names})
                GROUP BY place, mask{names})
            TABLE cells UNION ALL
            SELECT {total}, 0{nulls} FROM pg_catalog.generate_series(1, {totals})
            WHERE NOT EXISTS (TABLE cells)",
            rows = self.named_rows(),
            total = mask(&[]),
            totals = self.sets.iter().filter(|set| set.is_empty()).count(),
        )
    }

    /// For any other source. The shards send the ids of each finest cell, and the coordinator rolls
    /// them up: as bitmaps if they are integers and Citus can merge those, or else one by one.
    pub fn merging_cells(&self) -> String {
        let family = match self.counted_type {
            pg_sys::INT2OID | pg_sys::INT4OID => Some("rb"),
            pg_sys::INT8OID => Some("rb64"),
            _ => None,
        };
        let names = self.names();
        let (ids, key, count) = match family.filter(|_| citus::splits_internal_states()) {
            Some(family) => {
                let prefix = format!("{}.{family}", extension_schema());
                let count = format!("COALESCE({prefix}_or_cardinality_agg(ids), 0)");
                (format!("{prefix}_build_agg(id)"), None, count)
            }
            None => ("id".into(), Some("id".into()), "pg_catalog.count(DISTINCT ids)".into()),
        };
        let listed = |set: &[usize]| joined(set.iter().map(|place| format!("d{place}")));
        let all = listed(&(0..self.dimensions.len()).collect::<Vec<_>>());
        let grouping = if all.is_empty() { "0".into() } else { format!("GROUPING({all})") };
        let finest = joined(key.into_iter().chain((!all.is_empty()).then_some(all)));
        let finest = if finest.is_empty() { finest } else { format!("GROUP BY {finest}") };
        format!(
            "WITH cells AS MATERIALIZED (SELECT {ids} AS ids{names} FROM {rows} {finest})
            SELECT {grouping}, {count}{names} FROM cells GROUP BY GROUPING SETS ({sets})",
            rows = self.named_rows(),
            sets = joined(self.sets.iter().map(|set| format!("({})", listed(set)))),
        )
    }

    /// The user's SQL, in a subquery of its own where none of our names is in scope.
    fn named_rows(&self) -> String {
        let dimensions = trailing(self.dimensions.iter().map(|&sql| sql.to_owned()));
        let (counted, rows, names) = (self.counted, self.rows, self.names());
        format!("(SELECT {counted}{dimensions} FROM {rows}\n) AS source (id{names})")
    }

    fn names(&self) -> String {
        trailing((0..self.dimensions.len()).map(|place| format!("d{place}")))
    }
}

fn and(left: &str, right: i32) -> String {
    format!("({left} OPERATOR(pg_catalog.&) {right})")
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// The items as the rest of a list that has begun.
fn trailing(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!(", {item}")).collect()
}

fn extension_schema() -> String {
    let query = "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_tally'";
    sql::select_one(query).text(0).to_owned()
}
