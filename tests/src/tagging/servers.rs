//! What needs a server of its own: a standby, the ways to load the library, and temporary files.

use postgres::error::SqlState;

use super::{PARALLEL, SERIAL, WHATEVER_THE_COST};
use crate::support::Cluster;

const VISITS: &str = "CREATE TABLE visits AS
    SELECT i % 4 AS day, i % 1000 AS city, md5((i % 50000)::text) AS device
    FROM generate_series(1, 100000) AS i;
    ANALYZE visits";

#[test]
fn a_standby_runs_cube_tag_without_preloading_and_plain_sql_with_it() {
    let primary = Cluster::start(&[]);
    let database = primary.fresh_database();
    database.execute(VISITS);
    let standby = primary.standby();
    standby.catch_up_with(&primary);
    let copy = standby.database(database.name());

    let query = "SELECT count(DISTINCT device) FROM visits GROUP BY ROLLUP (day) ORDER BY 1";
    let counts = "12500\n12500\n12500\n12500\n50000";
    let spilling = format!("{PARALLEL}; SET work_mem = '64kB'");
    let cube_tag = "SELECT distinct_count FROM cube_tag('visits', 'device', 'ROLLUP(day)')";
    assert_eq!(copy.psql(&format!("{spilling}; {cube_tag}")), counts);
    assert!(!copy.psql(&format!("EXPLAIN {query}")).contains("Tally"));

    let name = database.name();
    database.execute(&format!("ALTER DATABASE {name} SET session_preload_libraries = pg_tally"));
    standby.catch_up_with(&primary);
    assert!(super::ran_in_parallel(&copy.psql(&format!("{spilling}; EXPLAIN ANALYZE {query}"))));
    assert_eq!(copy.psql(&format!("{spilling}; {query}")), counts);
}

/// The library is preloaded, in a database that does not have the extension.
#[test]
fn a_timeout_at_any_stage_leaves_no_files_and_a_working_session() {
    let cluster = Cluster::start(&["shared_preload_libraries = pg_tally", "work_mem = '128kB'"]);
    let database = cluster.database("postgres");
    database.execute(VISITS);
    let query = "SELECT sum(n)::bigint FROM (
        SELECT count(DISTINCT device) FROM visits GROUP BY CUBE (day, city, left(device, 1))) AS cells (n)";

    for workers in [SERIAL, PARALLEL] {
        let mut client = database.connect();
        client.batch_execute(&format!("{WHATEVER_THE_COST}; {workers}")).unwrap();
        let mut timeouts = 0;
        // Each try gets a little further, until one finishes.
        for milliseconds in (0..).map(|step| 2.0 * 1.3_f64.powi(step)) {
            // A timeout that passes just as a statement ends is raised in the next one.
            let outcome = client.batch_execute(&format!(
                "SET LOCAL statement_timeout = {milliseconds:.0}; {query};
                 SET LOCAL statement_timeout = 0; SELECT"
            ));
            // The server sends an error before it cleans up, so wait until it is ready again.
            client.batch_execute("").unwrap();
            assert_eq!(database.psql("SELECT pg_ls_dir('base/pgsql_tmp', true, false)"), "");
            let Err(error) = outcome else { break };
            assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED), "{error:?}");
            timeouts += 1;
        }
        assert!(timeouts > 3);
        assert_eq!(client.query_one(query, &[]).unwrap().get::<_, i64>(0), 8 * 50000);
        let plan = client.query(&format!("EXPLAIN ANALYZE {query}"), &[]).unwrap();
        assert!(super::spilled(&plan.iter().map(|row| row.get::<_, &str>(0)).collect::<String>()));
    }
    assert!(!cluster.log().contains("WARNING"), "{}", cluster.log());
}
