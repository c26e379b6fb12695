//! What needs a table's own storage refuses a distributed one, and the manual's way works.

use super::Citus;
use crate::support::{checkout, rows};

/// The ways to give table `t` to Citus.
const HAND_OVERS: [&str; 4] = [
    "SELECT create_distributed_table('t', 'id')",
    "SELECT create_reference_table('t')",
    "SELECT citus_add_local_table_to_metadata('t')",
    "SET LOCAL citus.enable_unsafe_triggers = on; SELECT create_distributed_table('t', 'id')",
];

#[test]
#[ignore = "needs Citus"]
fn features_that_need_local_storage_refuse_and_change_nothing() {
    let citus = Citus::start();
    citus.coordinator.psql(
        "CREATE TABLE parted (day integer, id integer) PARTITION BY LIST (day);
         CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
         INSERT INTO parted VALUES (1, 1), (1, 2);
         CALL tally.manage_partitions('parted', 0);
         CREATE TABLE plain AS TABLE parted;
         CREATE TABLE here AS TABLE parted;
         CALL tally.create_dictionary('ids');
         SELECT tally.encode('ids', 'first'::text);
         SELECT create_reference_table('ids');",
    );
    citus.distribute("parted", "id", 2);
    citus.distribute("plain", "id", 2);

    let mut client = citus.coordinator.connect();
    for statement in [
        "CALL tally.swap_partition('parted', 'here', 1)",
        "CALL tally.swap_partition('parted_1', 'here', NULL)",
        "CALL tally.swap_partition('plain', 'here', NULL)",
        "CALL tally.swap_partition('here', 'plain', NULL)",
        "CALL tally.undo_swap('parted', 1)",
        "CALL tally.overwrite_partitions('parted', 'TABLE here')",
        "CALL hg_insert_overwrite('plain', 'TABLE here')",
        "CALL tally.manage_partitions('parted')",
        "SELECT tally.ensure_partition('parted', 2)",
        "CALL tally.create_cube('c', 'parted', ARRAY['day'], ARRAY['count(DISTINCT id)'])",
        "CALL tally.keep_versions('ids')",
        "CALL tally.upsert('ids', 'TABLE ids')",
        "SELECT tally.encode('ids', 'second'::text)",
        "CALL tally.extend_dictionary('ids', 'SELECT text ''second''')",
    ] {
        let error = rows(&mut client, statement).expect_err(statement);
        let is_clear = error.starts_with("0A000") && error.contains("distributed by Citus");
        assert!(is_clear && error.contains("HINT"), "{statement}\n{error}");
    }
    let counts = ["parted", "plain", "here", "ids"].map(|it| format!("SELECT count(*) FROM {it};"));
    assert_eq!(citus.coordinator.psql(&counts.concat()), "2\n2\n2\n1");

    let still_works = "CALL tally.maintain();
        CALL tally.unmanage_partitions('parted');
        CALL hg_insert_overwrite('here', 'SELECT day, id * 10 FROM parted');
        SELECT sum(id) FROM here";
    assert_eq!(citus.coordinator.psql(still_works), "30");
}

/// Citus would move the rows from under the history, which would then miss every change.
#[test]
#[ignore = "needs Citus"]
fn versioned_table_that_is_handed_to_citus_takes_no_unrecorded_write() {
    let citus = Citus::start();
    let mut client = citus.coordinator.connect();
    let mut ask = |sql: &str| rows(&mut client, sql);
    ask("CREATE TABLE t (id integer PRIMARY KEY); CALL tally.keep_versions('t')").unwrap();
    ask("INSERT INTO t VALUES (1)").unwrap();
    for statement in HAND_OVERS {
        let error = ask(&format!("BEGIN; {statement}; INSERT INTO t VALUES (2)")).unwrap_err();
        assert!(error.contains("trigger"), "{statement}\n{error}");
        ask("ROLLBACK").unwrap();
    }
    assert_eq!(ask("SELECT * FROM tally.as_of(NULL::t, 1)").unwrap(), ["1"]);
}

#[test]
#[ignore = "needs Citus"]
fn cube_answers_for_a_local_table_and_stands_aside_for_citus() {
    let citus = Citus::start();
    citus.on_both(
        "CREATE TABLE t AS SELECT n % 3 AS day, n % 5 AS city, n % 1001 AS id FROM generate_series(1, 9000) AS n;
         CREATE TABLE cities AS SELECT n AS city FROM generate_series(1, 3) AS n;
         CALL tally.create_cube('c', 't', ARRAY['city'], ARRAY['count(DISTINCT id)'], segment_by => 'day');",
    );
    citus.distribute("cities", "city", 2);
    let query = "SELECT city, count(DISTINCT id) FROM t GROUP BY city";
    let joined = "SELECT city, count(DISTINCT id) FROM t JOIN cities USING (city) GROUP BY city";
    citus.assert_same([joined, "SET tally.use_cubes = require", query]);

    // Citus may refuse the table for its triggers. If it takes it, the cube must not answer.
    let mut client = citus.coordinator.connect();
    for statement in HAND_OVERS {
        if rows(&mut client, &format!("BEGIN; {statement}; INSERT INTO t VALUES (1, 1, -1)"))
            .is_ok()
        {
            let users = rows(&mut client, "SELECT count(DISTINCT id) FROM t");
            assert_eq!(users.unwrap(), ["1002"], "{statement}");
        }
        rows(&mut client, "ROLLBACK").unwrap();
    }
    citus.assert_same(["INSERT INTO t VALUES (1, 1, -1)", query, joined]);
}

#[test]
#[ignore = "needs Citus"]
fn sql_in_the_manual_runs_and_prints_what_is_shown() {
    let citus = Citus::start();
    let page = std::fs::read_to_string(checkout().join(crate::docs::CITUS_PAGE)).unwrap();
    assert_eq!(crate::docs::faults_in(&citus.coordinator, &page).join("\n\n"), "");
}
