//! Bitmaps and sketches that lie on other servers, merged through postgres_fdw.

use crate::support::{Cluster, Database};

const EVENTS: &str = "
    CREATE VIEW events AS
    SELECT n % 2 AS home, n % 3 AS province, abs(hashint4(n) % 30000) AS user_id
    FROM generate_series(1, 60000) AS n";

#[test]
fn bitmaps_and_sketches_from_two_servers_merge_into_one_answer() {
    let (here, servers) = (Database::fresh(), [Cluster::start(&[]), Cluster::start(&[])]);
    here.execute(&format!(
        "{EVENTS};
         CREATE EXTENSION postgres_fdw;
         CREATE TABLE cells (
             home integer, province integer, users roaringbitmap, wide roaringbitmap64, sketch tally.sketch
         ) PARTITION BY LIST (home)"
    ));
    for (home, server) in servers.iter().enumerate() {
        let there = server.fresh_database();
        there.execute(&format!(
            "{EVENTS};
             CREATE TABLE cells AS
             SELECT home, province, rb_build_agg(user_id) AS users, rb64_build_agg(user_id::bigint << 20) AS wide,
                    tally.sketch_build_agg('user ' || user_id, 12) AS sketch
             FROM events WHERE home = {home} GROUP BY home, province"
        ));
        here.execute(&format!(
            "CREATE SERVER server_{home} FOREIGN DATA WRAPPER postgres_fdw
                 OPTIONS (host '{}', dbname '{}', extensions 'pg_tally');
             CREATE USER MAPPING FOR CURRENT_USER SERVER server_{home};
             CREATE FOREIGN TABLE cells_{home} PARTITION OF cells FOR VALUES IN ({home})
                 SERVER server_{home} OPTIONS (table_name 'cells')",
            server.host().display(),
            there.name()
        ));
    }

    // Grouped by the partition key, each server merges its own and sends one row.
    let setting = "SET enable_partitionwise_aggregate = on;";
    for keys in ["ROLLUP (province)", "home"] {
        let merged = format!(
            "SELECT rb_or_cardinality_agg(users), rb64_or_cardinality_agg(wide), tally.sketch_or_agg(sketch)
             FROM cells GROUP BY {keys} ORDER BY 1"
        );
        let plain = format!(
            "SELECT count(DISTINCT user_id), count(DISTINCT user_id), tally.sketch_build_agg('user ' || user_id, 12)
             FROM events GROUP BY {keys} ORDER BY 1"
        );
        assert!(here.psql(&format!("{setting} {merged}")) == here.psql(&plain), "{keys}");
        let plan = here.psql(&format!("{setting} EXPLAIN {merged}"));
        assert_eq!(plan.contains("Relations: Aggregate on"), keys == "home", "{plan}");
    }
}
