//! What needs a table's own storage refuses a distributed one, and the manual's way works.

use super::Citus;
use crate::support::{checkout, rows};

/// The ways to give table `t` to Citus, and whether Citus itself refuses a table with triggers.
const HAND_OVERS: [(&str, bool); 8] = [
    ("SELECT create_distributed_table('t', 'id')", true),
    ("SELECT create_reference_table('t')", true),
    ("SELECT citus_add_local_table_to_metadata('t')", false),
    ("ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES everywhere", false),
    ("ALTER TABLE everywhere ADD FOREIGN KEY (id) REFERENCES t", false),
    (
        "CREATE TABLE near (id integer PRIMARY KEY); ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES near NOT VALID;
         SELECT create_reference_table('near')",
        false,
    ),
    ("SET LOCAL citus.enable_unsafe_triggers = on; SELECT create_distributed_table('t', 'id')", false),
    ("SET LOCAL citus.enable_unsafe_triggers = on; SELECT create_reference_table('t')", false),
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

/// Citus would move the rows from under the history or the cube, which would then miss every change.
#[test]
#[ignore = "needs Citus"]
fn table_with_versions_or_a_cube_is_not_handed_to_citus_until_they_are_gone() {
    let citus = Citus::start();
    let mut client = citus.coordinator.connect();
    let mut ask = |sql: &str| rows(&mut client, sql);
    ask("CREATE ROLE keeper LOGIN; GRANT ALL ON SCHEMA public TO keeper").unwrap();
    ask("GRANT SET ON PARAMETER citus.enable_unsafe_triggers TO keeper; SET ROLE keeper").unwrap();
    ask("CREATE TABLE everywhere (id integer PRIMARY KEY); INSERT INTO everywhere VALUES (1)")
        .unwrap();
    ask("SELECT create_reference_table('everywhere')").unwrap();
    let features = [
        (
            "keep_versions('t')",
            "stop_versions",
            "t",
            "SELECT count(*) FROM tally.as_of(NULL::t, 1)",
        ),
        (
            "create_cube('c', 't', '{id}', '{count(*)}')",
            "drop_cube",
            "c",
            "SET LOCAL tally.use_cubes = require; SELECT count(*) FROM t",
        ),
    ];
    let plain = "CREATE TABLE t (id integer PRIMARY KEY)";
    let parted = format!(
        "{plain} PARTITION BY HASH (id); CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)"
    );
    for (start, stop, name, count) in features {
        for table in [plain, &parted] {
            ask(&format!("{table}; INSERT INTO t VALUES (1)")).unwrap();
            ask(&format!("CALL tally.{start}")).unwrap();
            for (statement, is_refused_by_citus) in HAND_OVERS {
                // Citus has no partitioned reference tables.
                if table != plain && statement.ends_with("create_reference_table('t')") {
                    continue;
                }
                let error = ask(statement).expect_err(statement);
                let reason = if is_refused_by_citus { "because it has triggers" } else { stop };
                assert!(
                    error.contains(reason) && error.contains("\"t\""),
                    "{table}\n{statement}\n{error}"
                );
            }
            // A name that only looks like a shard's is the user's to give.
            ask("CREATE TABLE other (id integer); SELECT create_reference_table('other');
                 ALTER TABLE t RENAME TO t_20260301; ALTER TABLE t_20260301 RENAME TO t; DROP TABLE other")
            .unwrap();
            citus.coordinator.execute("ALTER TABLE t RENAME TO t_1; ALTER TABLE t_1 RENAME TO t");
            ask("INSERT INTO t VALUES (2)").unwrap();
            assert_eq!(ask(count).unwrap(), ["2"]);

            ask(&format!("CALL tally.{stop}('{name}')")).unwrap();
            ask("SELECT citus_add_local_table_to_metadata('t')").unwrap();
            assert_eq!(ask("SELECT count(*) FROM t; DROP TABLE t").unwrap(), ["2"]);
        }
    }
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
    citus.assert_same(["INSERT INTO t VALUES (1, 1, -1)", query, joined]);
}

#[test]
#[ignore = "needs Citus"]
fn sql_in_the_manual_runs_and_prints_what_is_shown() {
    let citus = Citus::start();
    let page = std::fs::read_to_string(checkout().join(crate::docs::CITUS_PAGE)).unwrap();
    assert_eq!(crate::docs::faults_in(&citus.coordinator, &page).join("\n\n"), "");
}
