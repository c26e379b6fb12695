//! Planning, estimates, memory and the growth of storage.

use super::{assert_same, connect, events_cube, load_events, run};
use crate::support::Database;

#[test]
fn estimates_are_within_a_factor_of_two_and_the_budget_is_kept() {
    let database = Database::fresh();
    load_events(&database, 150_000, ", storage_budget => 0.5");
    let mut client = connect(&database);
    assert_eq!(
        run(&mut client, "SELECT bytes <= 0.5 * source_bytes AND cuboids > 3 FROM tally.cubes"),
        ["t"]
    );
    let facts = "SELECT max(cardinality(cuboid)) < 7, bool_and('province' = ANY (cuboid)) FILTER (WHERE 'city' = ANY (cuboid))
                 FROM tally.cuboids";
    assert_eq!(
        run(&mut client, facts),
        ["t|t"],
        "the base cuboid is left out, and province comes with city"
    );

    // With little memory, a week's segment is sampled and split.
    for (bucket, memory) in [("day", "64MB"), ("week", "1MB")] {
        let arguments = events_cube(", max_dimensions => 1, storage_budget => 9")
            .replace("bucket => 'day'", &format!("bucket => '{bucket}'"));
        run(
            &mut client,
            &format!(
                "SET maintenance_work_mem = '{memory}'; CALL tally.drop_cube('events_cube'); CALL tally.create_cube({arguments})"
            ),
        );
        let misses = format!(
            "SELECT cuboid, guess.rows, built.rows, guess.bytes, built.bytes
             FROM tally.estimate_cube({arguments}) AS guess FULL JOIN tally.cuboids AS built USING (cuboid)
             WHERE (guess.rows::float8 / built.rows BETWEEN 0.5 AND 2 AND guess.bytes::float8 / built.bytes BETWEEN 0.5 AND 2) IS NOT TRUE"
        );
        assert_eq!(run(&mut client, &misses), [""; 0], "{bucket}");
        let query = "SELECT city, flags, count(DISTINCT user_id), count(DISTINCT device_id), avg(amount), max(amount)
                     FROM (SELECT *, is_new AS flags FROM events) AS e GROUP BY GROUPING SETS (1, 2)";
        assert_same(&mut client, query, bucket);
        assert_same(
            &mut client,
            "SELECT channel, count(DISTINCT device_id), sum(amount) FROM events GROUP BY 1",
            bucket,
        );
    }
    let merged = "SELECT rows FROM tally.cuboids WHERE cuboid = '{platform}'";
    assert_eq!(run(&mut client, merged), ["24"], "four platforms in six weeks, each one cell");
}

#[test]
fn a_segment_far_larger_than_memory_gives_the_same_cells() {
    let database = Database::fresh();
    let mut client = connect(&database);
    // One value of `hot` has half of the rows, and one of `rare` nearly all.
    run(
        &mut client,
        "CREATE TABLE t AS
         SELECT n, hashint4(n) & 255 AS even, nullif(n % 2 * (hashint4(n + 1) & 63), 0) AS hot,
                CASE WHEN n % 97 = 0 THEN repeat('long', 9) || n % 700 END AS rare, n % 3 AS few,
                nullif(hashint8(n % 50000)::bigint << 20, 0) AS scattered, md5((n % 70000)::text) AS label,
                round(n % 900, n % 2) AS number
         FROM generate_series(1, 150000) AS n",
    );
    let mut build = |memory: &str| {
        run(
            &mut client,
            &format!(
                "SET maintenance_work_mem = '{memory}'; DROP VIEW IF EXISTS c CASCADE;
                 CALL tally.create_cube('c', 't', ARRAY['even', 'hot', 'rare', 'few'],
                     ARRAY['count(DISTINCT scattered)', 'count(DISTINCT label)', 'count(label)',
                           'count(DISTINCT number)', 'approx_count_distinct(n)', 'sum(number)', 'max(even)'],
                     max_dimensions => 4, storage_budget => 99);
                 UPDATE t SET label = label || '{memory}' WHERE n % 10 = 0"
            ),
        );
        run(&mut client, "CALL tally.refresh_cube('c')");
        assert_eq!(run(&mut client, "SELECT * FROM tally.verify_cube('c')"), [""; 0], "{memory}");
        let query = "SELECT few, count(DISTINCT scattered), count(DISTINCT label) FROM t WHERE hot < 9 GROUP BY 1";
        assert_same(&mut client, query, memory);
        let adds_up = "SELECT (SELECT sum(bytes) FROM tally.cuboids) BETWEEN 0.99 * sum(bytes) AND sum(bytes) FROM tally.segments";
        assert_eq!(run(&mut client, adds_up), ["t"], "{memory}");
        run(&mut client, "SELECT cuboid, rows FROM tally.cuboids ORDER BY 1")
    };
    assert_eq!(build("1MB"), build("256MB"));
}

#[test]
fn thirty_dimensions_are_planned_without_the_near_unique_ones() {
    let database = Database::fresh();
    let mut client = connect(&database);
    let columns =
        (1..=29).map(|at| format!("hashint4extended(n, {at}) & {} AS d{at}", (2 << (at % 5)) - 1));
    run(
        &mut client,
        &format!(
            "CREATE TABLE wide AS SELECT n AS d0, n % 999 AS id, {} FROM generate_series(1, 30000) AS n",
            columns.collect::<Vec<_>>().join(", ")
        ),
    );
    let found = run(
        &mut client,
        "SELECT count(*) BETWEEN 30 AND 1024, bool_or('d0' = ANY (cuboid)), sum(bytes) <= 2 * pg_table_size('wide')
         FROM tally.estimate_cube('c', 'wide', ARRAY(SELECT 'd' || n FROM generate_series(0, 29) AS n), ARRAY['count(DISTINCT id)'])",
    );
    assert_eq!(found, ["t|f|t"]);
}

#[test]
fn storage_stays_the_same_size_over_many_refreshes() {
    let cluster = crate::support::Cluster::start(&["autovacuum = off"]);
    let mut client = connect(&cluster.fresh_database());
    run(
        &mut client,
        "CREATE TABLE t AS SELECT n, n % 2 AS day, n % 1000 AS city, md5(n::text) AS id FROM generate_series(1, 20000) AS n;
         CALL tally.create_cube('c', 't', ARRAY['city'], ARRAY['count(DISTINCT id)'], 'day')",
    );
    let mut size_after = |rounds: std::ops::Range<u32>, is_full: bool| -> u64 {
        for round in rounds {
            run(
                &mut client,
                &format!(
                    "UPDATE t SET id = id || 'x' WHERE n = {round}; CALL tally.refresh_cube('c', {is_full})"
                ),
            );
        }
        let size = "SELECT pg_total_relation_size('tally.cube_pages') + pg_total_relation_size('tally.cube_state')";
        run(&mut client, size)[0].parse().unwrap()
    };
    let (early, late) = (size_after(1..100, false), size_after(100..300, false));
    assert!(late < early + early / 5 && late < 4 << 20, "{early} bytes, and then {late}");
    let (early, late) = (size_after(1..10, true), size_after(10..40, true));
    assert!(late < early + early / 5, "{early} bytes, and then {late} by full refreshes");
    assert_same(&mut client, "SELECT count(DISTINCT id) FROM t", "after many refreshes");

    let size = "SELECT bytes FROM tally.cubes";
    let before: u64 = run(&mut client, size)[0].parse().unwrap();
    run(&mut client, "DELETE FROM t WHERE n > 2000; CALL tally.refresh_cube('c', full => true)");
    assert!(
        run(&mut client, size)[0].parse::<u64>().unwrap() < before / 5,
        "the dictionary forgets deleted keys"
    );
}
