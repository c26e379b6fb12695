//! `cube_tag` gives one server's rows, however the source is spread.

use super::Citus;

const TABLES: &str = "
    CREATE EXTENSION citext;
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE by_key AS
    SELECT n AS key, abs(hashint4(n) % 900) AS id, nullif(n % 11, 0) * 4000000000 AS wide,
           CASE WHEN n % 5 > 0 THEN n % 70 - 30 END::smallint AS small,
           (CASE WHEN n % 100 < 50 THEN 'W' ELSE 'w' END || n % 50)::citext AS word,
           (CASE WHEN n % 100 < 50 THEN 'W' ELSE 'w' END || n % 50) COLLATE caseless AS caseless,
           n % 5 AS place, nullif(n % 4, 0)::text::varchar(3) AS mask, n % 3 = 0 AS d0,
           date '2026-03-01' + n % 6 AS day
    FROM generate_series(1, 5000) AS n;
    CREATE TABLE by_id AS TABLE by_key;
    CREATE TABLE by_place AS TABLE by_key;
    CREATE TABLE everywhere AS TABLE by_key;
    CREATE TABLE here AS TABLE by_key;
    CREATE VIEW seen AS SELECT * FROM by_id WHERE key % 2 = 0;";

#[test]
#[ignore = "needs Citus"]
fn cells_agree_for_each_source_id_grouping_and_filter() {
    let citus = Citus::start();
    citus.on_both(TABLES);
    for (table, column) in [("by_key", "key"), ("by_id", "id"), ("by_place", "place")] {
        citus.distribute(table, column, 4);
    }
    citus.coordinator.psql("SELECT create_reference_table('everywhere')");

    let groupings = [
        "CUBE (place, mask, d0)",
        "ROLLUP (place, (mask, d0)), extract(dow FROM day)",
        "GROUPING SETS ((place), (), (place), ())",
        "DISTINCT ROLLUP (place), ROLLUP (place, mask) -- a comment",
        "place, place",
        "ROLLUP (id)",
        "()",
    ];
    let filters = ["NULL", "'d0 OR mask = ''2'' -- a comment'", "'key < 0'"];
    let mut queries = Vec::new();
    let mut ask = |source: &str, id: &str, grouping: &str, filter: &str| {
        queries.push(format!("SELECT * FROM cube_tag('{source}', '{id}', '{grouping}', {filter})"));
    };
    for source in ["by_key", "by_id", "by_place", "everywhere", "seen"] {
        for grouping in groupings {
            filters.iter().for_each(|filter| ask(source, "id", grouping, filter));
        }
        for id in ["wide", "small", "word", "caseless", "day", "place"] {
            ask(source, id, groupings[0], "NULL");
        }
    }
    for source in ["by_key", "by_id", "here"] {
        ask(source, "id", groupings[0], "'id IN (SELECT id FROM by_place WHERE key < 99)'");
    }
    queries.push(
        "BEGIN; DELETE FROM by_id WHERE key > 99; DELETE FROM by_key WHERE key > 99;
         SELECT * FROM cube_tag('by_id', 'id', 'CUBE (place)')
         UNION ALL SELECT * FROM cube_tag('by_key', 'id', 'CUBE (place)'); ROLLBACK"
            .into(),
    );
    citus.assert_same(queries);
}
