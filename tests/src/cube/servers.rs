//! Cubes across dumps, crashes, standbys, logical replication and prepared transactions.

use postgres::Client;

use super::{assert_same, connect, run};
use crate::support::{Cluster, Database, wait_until};

const TABLE: &str = "
    CREATE TABLE visits (id integer, ts timestamptz, city text, visitor text, PRIMARY KEY (id, ts)) PARTITION BY RANGE (ts);
    CREATE TABLE march PARTITION OF visits FOR VALUES FROM ('2026-03-01Z') TO ('2026-04-01Z');
    CREATE TABLE april PARTITION OF visits FOR VALUES FROM ('2026-04-01Z') TO ('2026-05-01Z')";
const ROWS: &str = "
    INSERT INTO visits SELECT n, timestamptz '2026-03-28Z' + n * interval '5 min', 'c' || n % 5, 'v' || n * 7 % 300
    FROM generate_series(1, 2000) AS n";
const CUBE: &str = "
    CALL tally.create_cube('visits_cube', 'visits', ARRAY['upper(city)'], ARRAY['count(DISTINCT visitor)'], time_zone => 'UTC')";
const CHANGE: &str = "UPDATE visits SET visitor = visitor || id WHERE id BETWEEN 600 AND 620";

/// Checks a query, and returns how many segments it read from storage and how many live.
#[track_caller]
fn segments_read(client: &mut Client) -> (usize, usize) {
    let query = "SELECT upper(city), count(DISTINCT visitor), count(*) FROM visits GROUP BY 1";
    assert_same(client, query, "");
    let plan = run(client, &format!("EXPLAIN (ANALYZE) {query}"));
    let count = |label| {
        plan.iter().find_map(|line| line.trim().strip_prefix(label)).unwrap().parse().unwrap()
    };
    (count("Stored Segments: "), count("Live Segments: "))
}

#[test]
fn a_restored_cube_is_stale_until_it_is_refreshed() {
    let (original, restored) = (Database::fresh(), Database::empty());
    original.execute(&format!("{TABLE}; {ROWS}; ALTER TABLE visits RENAME city TO town"));
    original.execute(&CUBE.replace("city", "town"));
    original.execute(
        "ALTER TABLE visits RENAME town TO city; ALTER VIEW visits_cube RENAME TO renamed",
    );
    assert!(!original.dump().contains("cube_pages"));
    original.restore_into(&restored);

    let mut client = connect(&restored);
    assert_eq!(segments_read(&mut client), (0, 7));
    run(&mut client, "CALL tally.maintain()");
    assert_eq!(segments_read(&mut client), (7, 0));
    run(&mut client, CHANGE);
    assert_eq!(segments_read(&mut client), (6, 1));
}

#[test]
fn a_crash_keeps_committed_marks_and_undoes_a_refresh() {
    let cluster = Cluster::start(&["max_prepared_transactions = 2"]);
    let database = cluster.fresh_database();
    database.execute(&format!("{TABLE}; {ROWS}; {CUBE}"));
    // No session that writes here has the library loaded beforehand.
    database.execute(CHANGE);
    database.execute(
        "BEGIN; DELETE FROM visits WHERE id IN (610, 1900); PREPARE TRANSACTION 'waiting'",
    );
    let mut refresher = database.connect();
    run(&mut refresher, "BEGIN; CALL tally.refresh_cube('visits_cube', full => true)");
    cluster.kill_backend(run(&mut refresher, "SELECT pg_backend_pid()")[0].parse().unwrap());

    let mut client = connect(&database);
    assert_eq!(segments_read(&mut client), (6, 1));
    // The prepared transaction relies on the earlier mark of one segment, and has its own of another.
    run(&mut client, "CALL tally.refresh_cube('visits_cube')");
    run(&mut client, "COMMIT PREPARED 'waiting'");
    assert_eq!(segments_read(&mut client), (5, 2));
    run(&mut client, "CALL tally.refresh_cube('visits_cube')");
    assert_eq!(segments_read(&mut client), (7, 0));
}

#[test]
fn a_standby_merges_stored_cells_with_live_rows() {
    let primary = Cluster::start(&[]);
    let database = primary.fresh_database();
    database.execute(&format!("{TABLE}; {ROWS}; {CUBE}"));
    let standby = primary.standby();
    let mut client = connect(&standby.database(database.name()));
    for (step, expected) in [
        (CHANGE, (6, 1)),
        ("CALL tally.refresh_cube('visits_cube')", (7, 0)),
        ("TRUNCATE april", (4, 1)),
    ] {
        database.execute(step);
        standby.catch_up_with(&primary);
        assert_eq!(segments_read(&mut client), expected, "{step}");
    }
}

#[test]
fn a_subscriber_follows_replicated_rows_and_keeps_its_own_cells() {
    let cluster = Cluster::start(&["wal_level = logical"]);
    let (publisher, subscriber) = (cluster.fresh_database(), cluster.fresh_database());
    publisher
        .execute(&format!("{TABLE}; {ROWS}; {CUBE}; CREATE PUBLICATION everything FOR ALL TABLES"));
    subscriber.execute(&format!("{TABLE}; {CUBE}"));
    publisher.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
    subscriber.execute(&format!(
        "CREATE SUBSCRIPTION feed CONNECTION 'host={} dbname={}' PUBLICATION everything WITH (create_slot = false)",
        cluster.host().display(),
        publisher.name()
    ));
    let (mut sender, mut client) = (connect(&publisher), connect(&subscriber));
    let mut catch_up = |client: &mut Client| {
        let rows = "SELECT md5(string_agg(visitor, ',' ORDER BY id)) FROM visits";
        run(client, "RESET tally.use_cubes");
        wait_until("the rows have arrived", || run(client, rows) == run(&mut sender, rows));
    };
    catch_up(&mut client);
    assert_eq!(segments_read(&mut client), (0, 7));
    run(&mut client, "CALL tally.refresh_cube('visits_cube')");

    publisher.execute(&format!(
        "{CHANGE}; CALL tally.refresh_cube('visits_cube'); DELETE FROM visits WHERE id = 1"
    ));
    catch_up(&mut client);
    assert_eq!(segments_read(&mut client), (5, 2));
}
