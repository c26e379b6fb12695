//! Every aggregate gives one server's answer, whichever way Citus plans it.

use super::Citus;

/// `word` and `caseless` each spell 50 values in two ways that are equal.
const TABLE: &str = "
    CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
    CREATE TYPE pair AS (n integer, feeling mood);
    CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE t AS
    SELECT n AS key, n % 7 AS part, id, id::bigint << 33 AS wide, (id + 1)::positive AS positive,
           'user ' || id AS name, ('user ' || id)::varchar(20) AS short, id::text::char(8) AS padded,
           round(id / 10.0, 1 + n % 3) AS amount, id / 3::float8 AS ratio, md5(id::text)::uuid AS uuid,
           date '2026-01-01' + id % 90 AS day, feeling, ARRAY[feeling] AS feelings,
           (id % 9, feeling)::pair AS pair, spelled::citext AS word, spelled,
           spelled COLLATE caseless AS caseless, jsonb_build_object('id', id % 99) AS document,
           int4range(0, id % 40) AS span,
           rb_build(ARRAY[1, n % 300, n / 2]) AS bitmap, rb64_build(ARRAY[1, n::bigint % 300 << 33]) AS bitmap64,
           (SELECT tally.sketch_build_agg(x, 10) FROM generate_series(n, n + 2) AS x) AS sketch
    FROM generate_series(1, 6000) AS n,
    LATERAL (SELECT CASE WHEN n % 7 > 0 THEN abs(hashint4(n) % 2500) END AS id,
                    (enum_range(NULL::mood))[1 + n % 3] AS feeling,
                    CASE WHEN n % 100 < 50 THEN 'W' ELSE 'w' END || n % 50 AS spelled) AS drawn;
    CREATE VIEW counted AS SELECT part, uniq(name) AS users, approx_count_distinct(id) FROM t GROUP BY part;";

const STORABLE: [&str; 15] = [
    "id",
    "wide",
    "positive",
    "name",
    "short",
    "padded",
    "amount",
    "ratio",
    "uuid",
    "day",
    "feeling",
    "feelings",
    "pair",
    "(id, name)",
    "'constant'",
];
const OPAQUE: [&str; 5] = ["word", "caseless", "spelled COLLATE caseless", "document", "span"];

fn loaded() -> Citus {
    let citus = Citus::start();
    citus.on_both(TABLE);
    citus.distribute("t", "key", 4);
    citus
}

fn calls() -> Vec<String> {
    let mut calls = Vec::new();
    for value in STORABLE.iter().chain(&OPAQUE) {
        calls.extend([format!("uniq({value})"), format!("approx_count_distinct({value})")]);
    }
    calls.extend(STORABLE.map(|value| format!("tally.sketch_build_agg({value})")));
    for (family, id, bitmap) in [("rb", "id", "bitmap"), ("rb64", "wide", "bitmap64")] {
        calls.push(format!("{family}_build_agg({id})"));
        for operation in ["or", "and", "xor"] {
            calls.push(format!("{family}_{operation}_agg({bitmap})"));
            calls.push(format!("{family}_{operation}_cardinality_agg({bitmap})"));
        }
    }
    let others = [
        "approx_count_distinct(name, 6)",
        "tally.sketch_build_agg(name, 6)",
        "tally.sketch_or_agg(sketch)",
        "uniq(id) FILTER (WHERE day > '2026-02-01')",
        "uniq(DISTINCT name ORDER BY name)",
        "uniq(DISTINCT key)",
        "approx_count_distinct(id ORDER BY day)",
        "rb_build_agg(positive)",
        "rb_build_agg(DISTINCT key)",
        "rb_xor_agg(DISTINCT bitmap)",
        "count(DISTINCT id)",
        "count(DISTINCT key)",
        "count(DISTINCT name), sum(amount), uniq(id)",
    ];
    calls.extend(others.map(String::from));
    calls
}

#[test]
#[ignore = "needs Citus"]
fn each_aggregate_agrees_in_each_kind_of_plan() {
    let shapes =
        ["", "GROUP BY part", "WHERE key < 200 GROUP BY key", "WHERE key = 8", "WHERE part < 0"];
    let queries = calls()
        .into_iter()
        .flat_map(|call| shapes.map(|shape| format!("SELECT {call} FROM t {shape}")));
    loaded().assert_same(queries);
}

#[test]
#[ignore = "needs Citus"]
fn aggregates_are_found_anywhere_in_a_statement_and_follow_the_session() {
    let citus = loaded();
    citus.on_both(
        "CREATE TABLE totals (part integer, users bigint); CREATE ROLE citus_reader LOGIN",
    );
    citus.distribute("totals", "part", 4);
    citus.assert_same([
        "TABLE counted",
        "SELECT part FROM t GROUP BY part HAVING uniq(name) > 720 ORDER BY uniq(id), part LIMIT 3",
        "WITH c AS (SELECT uniq(name) AS n FROM t) SELECT n, (SELECT uniq(id) FROM t) FROM c",
        "SELECT uniq(id) FROM t UNION ALL SELECT approx_count_distinct(name) FROM t",
        "SELECT uniq(a.name) FROM t AS a JOIN t AS b USING (key) WHERE b.part = 2",
        "SELECT part, uniq(uniq(name)) OVER (ORDER BY part ROWS 2 PRECEDING) FROM t GROUP BY part",
        "SELECT part, sum(uniq(word)) OVER (ORDER BY part) FROM t GROUP BY part",
        "SELECT rb_or_cardinality_agg(rb_or_agg(bitmap)) OVER (ORDER BY part) FROM t GROUP BY part",
        "SELECT rb_or_agg(rb_build_agg(id ORDER BY id)) OVER (ORDER BY part) FROM t GROUP BY part",
        "SELECT rb_or_agg(rb_xor_agg(DISTINCT bitmap)) OVER (ORDER BY part) FROM t GROUP BY part",
        "SELECT max(n) FROM (SELECT DISTINCT sum(uniq(id)) OVER () AS n FROM t GROUP BY part) AS s",
        "SELECT sum(uniq(id)) OVER (PARTITION BY key) FROM t WHERE key < 99 GROUP BY key",
        "SELECT sum(uniq(id)) OVER () FROM t WHERE key = 8 GROUP BY part",
        "INSERT INTO totals SELECT part, sum(uniq(id)) OVER () FROM t GROUP BY part RETURNING *",
        "SELECT key, uniq(name) OVER (ORDER BY key ROWS 9 PRECEDING) FROM t WHERE key < 99",
        "SELECT part, count(DISTINCT id) FROM (SELECT DISTINCT part, id FROM t) s GROUP BY CUBE (part)",
        "INSERT INTO totals SELECT part, uniq(name) FROM t GROUP BY part RETURNING *",
        "UPDATE totals SET users = (SELECT approx_count_distinct(name) FROM t) RETURNING *",
        "CREATE TABLE copied AS SELECT uniq(name) FROM t; TABLE copied",
        "BEGIN; DELETE FROM t WHERE key > 99; SELECT uniq(name) FROM t; ROLLBACK",
        "GRANT SELECT ON t TO citus_reader; SET ROLE citus_reader",
        "SELECT uniq(name), approx_count_distinct(name), rb_build_agg(id) FROM t",
        "RESET ROLE",
    ]);

    // Workers never hear of the session's settings, and a cached plan must not keep an old one.
    let mut statements = vec![
        "PREPARE split AS SELECT approx_count_distinct(name), tally.sketch_build_agg(id) FROM t",
        "PREPARE whole AS SELECT tally.sketch_build_agg(id) FROM t WHERE key < 50 GROUP BY key",
        "PREPARE framed AS SELECT tally.sketch_build_agg(id) OVER (PARTITION BY key) FROM t WHERE key < 50",
    ];
    for setting in [
        "",
        "SET tally.approx_precision = 5",
        "BEGIN; SET LOCAL hg_experimental_approx_count_distinct_precision = 7",
        "COMMIT",
    ] {
        statements.extend([setting, "EXECUTE split", "EXECUTE whole", "EXECUTE framed"]);
    }
    citus.assert_same(statements);
    citus.alone.execute("DROP OWNED BY citus_reader; DROP ROLE citus_reader");
}

/// Citus's own combining aggregate hands any user's bytes to our deserial functions.
#[test]
#[ignore = "needs Citus"]
fn damaged_states_are_refused() {
    let citus = Citus::start();
    if !citus.sends_states() {
        return;
    }
    let mut client = citus.coordinator.connect();
    for (aggregate, result, state, message) in [
        (
            "rb_or_agg(roaringbitmap)",
            "roaringbitmap",
            "3a30000001000000000001001000000002000100",
            "not a valid roaringbitmap",
        ),
        (
            "tally.sketch_or_agg(tally.sketch)",
            "tally.sketch",
            &format!("010402{}", "01".repeat(16)),
            "sketch",
        ),
    ] {
        let combined = format!(
            "SELECT coord_binary_combine_agg('{aggregate}'::regprocedure, '\\x{state}', NULL::{result})"
        );
        let error = crate::support::rows(&mut client, &combined).unwrap_err();
        assert!(error.starts_with("22") && error.contains(message), "{error}");
    }
}
