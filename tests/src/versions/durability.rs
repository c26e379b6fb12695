//! Crashes, standbys, restores, freezing and prepared transactions.

use postgres::error::SqlState;

use super::{PARTITIONED, PLAIN, State, as_of, newest, read};
use crate::support::{Cluster, Database, run, wait_until};

/// Four versions of a table with an owner, partitions and a dropped column.
fn fill(database: &Database) -> Vec<State> {
    database.psql(&format!(
        "{PARTITIONED};
         ALTER TABLE t ADD junk text;
         INSERT INTO t SELECT id, 0, 0 FROM generate_series(1, 50) AS id;
         CALL tally.keep_versions('t');
         UPDATE t SET v = 1 WHERE id % 2 = 0;
         ALTER TABLE t DROP junk, ADD note text DEFAULT 'x', OWNER TO pg_database_owner;
         TRUNCATE t_low;
         UPDATE t SET id = id - 30 WHERE id > 45;"
    ));
    let all = all_versions(database);
    assert_eq!(all.iter().map(State::len).collect::<Vec<_>>(), [50, 50, 21, 21]);
    all
}

fn all_versions(database: &Database) -> Vec<State> {
    let mut client = database.connect();
    (0..=newest(&mut client)).map(|version| as_of(&mut client, version)).collect()
}

/// Checks that the versions are `expected`, and that the next write adds one.
fn check_and_go_on(database: &Database, expected: &[State]) {
    assert_eq!(all_versions(database), expected);
    database.execute("TRUNCATE t_high; ALTER TABLE t RENAME note TO remark; DELETE FROM t");
    assert_eq!(all_versions(database), [expected, &[State::new()]].concat());
}

#[test]
fn history_survives_a_crash_and_freezing_and_reads_on_a_standby() {
    let cluster = Cluster::start(&[]);
    let database = cluster.fresh_database();
    let expected = fill(&database);
    let mut doomed = database.connect();
    doomed.batch_execute("BEGIN; UPDATE t SET v = 9").unwrap();
    database.execute("CHECKPOINT");
    cluster.kill_backend(doomed.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0));

    let standby = cluster.standby();
    database.execute("VACUUM (FULL, FREEZE)");
    standby.catch_up_with(&cluster);
    let copy = standby.database(database.name());
    assert_eq!(all_versions(&copy), expected);
    assert_eq!(copy.psql("SELECT count(*) FROM tally.changes(NULL::t, 0, 1)"), "25");
    check_and_go_on(&database, &expected);
}

#[test]
fn history_survives_each_kind_of_restore() {
    let source = Database::fresh();
    let expected = fill(&source);
    let (parallel, script) = (Database::empty(), Database::empty());
    source.restore_into(&parallel);
    script.psql(&source.dump());
    for copy in [parallel, script] {
        let plan = copy.psql("EXPLAIN SELECT * FROM tally.as_of(NULL::t, 0)");
        assert!(!plan.contains("Function Scan"), "{plan}");
        check_and_go_on(&copy, &expected);
        copy.execute("CREATE TABLE u (id integer PRIMARY KEY); CALL tally.keep_versions('u')");
    }
}

#[test]
fn clean_restore_replaces_a_versioned_table_and_its_history() {
    let database = Database::fresh();
    database.execute(&format!(
        "{PLAIN}; CALL tally.keep_versions('t'); INSERT INTO t VALUES (1, 1, 1)"
    ));
    let (expected, dump) =
        (all_versions(&database), run(database.command("pg_dump").arg("--clean")));
    database.execute("DELETE FROM t");
    database.psql(&dump);
    assert_eq!(all_versions(&database), expected);
}

#[test]
fn a_table_restored_without_its_history_takes_writes_and_can_start_anew() {
    let source = Database::fresh();
    fill(&source);
    let other = "CREATE TABLE u (id integer PRIMARY KEY); CALL tally.keep_versions('u')";
    for (option, copy) in [("--table=t*", Database::fresh()), ("--schema-only", Database::empty())]
    {
        copy.psql(&run(source.command("pg_dump").arg(option)));
        copy.execute("TRUNCATE t; INSERT INTO t VALUES (1, 1, 1)");
        copy.execute(other);
        copy.execute("INSERT INTO t VALUES (2, 2, 2)");
        assert!(copy.connect().query("SELECT * FROM tally.as_of(NULL::t, 0)", &[]).is_err());
        copy.execute("CALL tally.keep_versions('t'); DELETE FROM t WHERE id = 1");
        let expected = [vec![(1, (1, 1)), (2, (2, 2))], vec![(2, (2, 2))]];
        assert_eq!(all_versions(&copy), expected.map(State::from_iter));
        assert_eq!(copy.psql("SELECT count(*) FROM tally.history('u')"), "1");
        let stores = "SELECT count(*) FROM pg_tables WHERE schemaname = 'tally_history'";
        assert_eq!(copy.psql(stores), "4");
    }
}

#[test]
fn data_that_follows_its_schema_brings_the_history() {
    // A dump has schemas in alphabetical order, so the table comes before or after its history.
    for schema in ["sales", "warehouse"] {
        let (source, copy) = (Database::fresh(), Database::empty());
        for database in [&source, &copy] {
            database
                .execute(&format!("ALTER DATABASE {} SET search_path = {schema}", database.name()));
        }
        source.execute(&format!("CREATE SCHEMA {schema} AUTHORIZATION pg_database_owner"));
        let expected = fill(&source);
        for part in ["--schema-only", "--data-only"] {
            copy.psql(&run(source.command("pg_dump").arg(part)));
        }
        check_and_go_on(&copy, &expected);
    }
}

#[test]
fn the_data_of_a_dump_cannot_enter_another_history() {
    let (source, copy) = (Database::fresh(), Database::fresh());
    let write = |times: usize| "UPDATE t SET v = v + 1;".repeat(times);
    // The dump has versions 3 and 4, which clash with none of the copy's, and sets its sequence back.
    source.psql(&format!(
        "{PLAIN}; INSERT INTO t VALUES (1, 1, 0); CALL tally.keep_versions('t', '0');
         {} CALL tally.compact('t'); {}",
        write(3),
        write(1)
    ));
    copy.execute(&format!(
        "{PLAIN}; CALL tally.keep_versions('t'); SELECT setval('tally_history.batches_1', 50)"
    ));
    let data = run(source.command("pg_dump").args(["--data-only", "--disable-triggers"]));
    copy.psql(&format!("\\set ON_ERROR_STOP off\n{data}"));
    copy.execute(&write(1));
    let row = |v| State::from([(1, (1, v))]);
    assert_eq!(all_versions(&copy), [State::new(), row(4), row(5)]);
}

#[test]
fn a_session_that_is_ended_while_it_starts_a_batch_leaves_no_lock() {
    let database = Database::fresh();
    fill(&database);
    let (mut holder, mut victim) = (database.connect(), database.connect());
    let pid: i32 = victim.query_one("SELECT pg_backend_pid()", &[]).unwrap().get(0);
    holder.batch_execute("BEGIN; ALTER SEQUENCE tally_history.batches_1 CACHE 1").unwrap();
    let locks = |condition| {
        database.psql(&format!("SELECT count(*) FROM pg_locks WHERE pid = {pid} AND {condition}"))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| victim.batch_execute("DELETE FROM t").unwrap_err());
        wait_until("it waits for the sequence", || locks("NOT granted") == "1");
        database.execute(&format!("SELECT pg_terminate_backend({pid}, 10000)"));
    });
    holder.batch_execute("COMMIT; BEGIN; LOCK t NOWAIT").unwrap();
}

#[test]
fn a_history_that_is_restored_in_part_refuses_writes() {
    for damage in
        ["DELETE FROM tally.version_stores", "ALTER SEQUENCE tally_history.batches_1 RESTART"]
    {
        let database = Database::fresh();
        fill(&database);
        database.execute(damage);
        let error = database.connect().batch_execute("DELETE FROM t").unwrap_err();
        assert_eq!(error.code(), Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE));
        database.execute("CALL tally.stop_versions('t'); DELETE FROM t");
    }
}

#[test]
fn each_transaction_that_a_subscription_applies_is_a_version() {
    let cluster = Cluster::start(&["wal_level = logical"]);
    let (source, copy) = (cluster.fresh_database(), cluster.fresh_database());
    source.execute(&format!(
        "{PLAIN}; INSERT INTO t VALUES (1, 1, 1); CREATE PUBLICATION p FOR TABLE t"
    ));
    source.execute("SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    copy.execute(&format!("{PARTITIONED}; CALL tally.keep_versions('t')"));
    copy.execute(&format!(
        "CREATE SUBSCRIPTION s CONNECTION 'host={} dbname={}' PUBLICATION p WITH (create_slot = false)",
        cluster.host().display(),
        source.name()
    ));
    let mut expected = vec![State::new()];
    for change in [
        "",
        "INSERT INTO t VALUES (2, 2, 2); UPDATE t SET v = v + 1; UPDATE t SET v = v * 2",
        "UPDATE t SET id = 40 WHERE id = 1; DELETE FROM t WHERE id = 2",
        "TRUNCATE t; INSERT INTO t VALUES (40, 4, 4), (5, 5, 5); UPDATE t SET v = 0",
    ] {
        source.execute(change);
        expected.push(read(&mut source.connect(), "t"));
        let is_applied = || read(&mut copy.connect(), "t") == expected[expected.len() - 1];
        wait_until("the change is applied", is_applied);
    }
    assert_eq!(all_versions(&copy), expected);
}

#[test]
fn history_of_format_1_still_opens() {
    let database = Database::fresh();
    database.psql(include_str!("../../data/versions_v1.sql"));
    let expected = [vec![(1, (0, 10)), (2, (0, 20))], vec![(1, (1, 11)), (3, (1, 30))]];
    assert_eq!(all_versions(&database), expected.map(State::from_iter));
    database.execute("CALL tally.restore('t', 0)");
    assert_eq!(database.psql("SELECT sum(v) FROM tally.as_of(NULL::t, 2)"), "30");
}

#[test]
fn prepare_is_refused_only_after_a_change_that_stands() {
    let cluster = Cluster::start(&["max_prepared_transactions = 2"]);
    let database = cluster.fresh_database();
    let (expected, mut client) = (fill(&database), database.connect());
    let error = client.batch_execute("BEGIN; DELETE FROM t; PREPARE TRANSACTION 'a'").unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::FEATURE_NOT_SUPPORTED));
    let undone = "BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; PREPARE TRANSACTION 'b'";
    client.batch_execute(undone).unwrap();
    client.batch_execute("COMMIT PREPARED 'b'").unwrap();
    check_and_go_on(&database, &expected);
}
