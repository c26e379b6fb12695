//! Work that runs out of memory or of temporary space fails by itself, and the server stays up.

use postgres::Client;

use crate::support::{Cluster, Database, rows};

const TABLES: &str = "
    CREATE TABLE big AS
    SELECT n, n % 2 AS day, n % 1009 AS city, hashint8(n)::bigint * n AS sparse, md5(n::text) AS id
    FROM generate_series(1, 200000) AS n;
    ANALYZE big;
    CALL tally.create_cube('stale', 'big', '{city}', ARRAY['count(DISTINCT id)'], 'day');
    UPDATE big SET city = 0 WHERE n < 3;
    CALL tally.create_dictionary('ids');
    CREATE TABLE keyed (id text PRIMARY KEY, n integer);
    CALL tally.keep_versions('keyed')";

/// Each needs several megabytes.
const WORK: [&str; 13] = [
    "SELECT count(DISTINCT id) FROM big GROUP BY ROLLUP (day, sparse % 7)",
    "SELECT count(DISTINCT sparse), sum(n) FROM big GROUP BY n",
    "SELECT count(*) FROM cube_tag('big', 'id', 'CUBE (n, day)')",
    "SELECT uniq(id) FROM big",
    "SELECT approx_count_distinct(id) FROM big GROUP BY n",
    "SELECT rb_cardinality(rb64_build_agg(sparse)) FROM big",
    "SELECT length(rb_to_array_string(rb_fill('{}', 0, 2000000), ','))",
    "SELECT max(tally.encode('ids', id)) FROM big",
    "CALL tally.extend_dictionary('ids', 'SELECT id FROM big')",
    "CALL tally.upsert('keyed', 'SELECT id, n FROM big')",
    "CALL tally.refresh_cube('stale', full => true)",
    "SET LOCAL tally.use_cubes = require; SELECT count(DISTINCT id) FROM big GROUP BY city",
    "SELECT count(*) FROM tally.verify_cube('stale')",
];

fn start() -> (Cluster, Database) {
    let cluster = Cluster::start(&["shared_preload_libraries = pg_tally", "jit = off"]);
    let database = cluster.fresh_database();
    database.execute(TABLES);
    (cluster, database)
}

/// Tries the work, undoes it, and tells whether it failed with that SQLSTATE.
fn fails(client: &mut Client, work: &str, state: &str) -> bool {
    let result = rows(client, &format!("BEGIN; SET LOCAL tally.use_cubes = off; {work}"));
    assert!(result.as_ref().err().is_none_or(|it| it.starts_with(state)), "{work}: {result:?}");
    assert_eq!(rows(client, "ROLLBACK; SELECT 1").unwrap(), ["1"], "{work}");
    result.is_err()
}

/// Lets the session's process take this many more kilobytes, as a strict overcommit setting would.
fn cap_memory(client: &mut Client, kilobytes: usize) {
    let pid = &rows(client, "SELECT pg_backend_pid()").unwrap()[0];
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let used = status.lines().find_map(|line| line.strip_prefix("VmData:")).unwrap();
    let used: usize = used.trim().trim_end_matches(" kB").parse().unwrap();
    let program = format!("prlimit --pid {pid} --data={}", (used + kilobytes) * 1024);
    rows(client, &format!("COPY (SELECT WHERE false) TO PROGRAM '{program}'")).unwrap();
}

#[test]
fn running_out_of_memory_ends_only_the_statement() {
    let (cluster, database) = start();
    let mut rng = fastrand::Rng::with_seed(crate::support::seeds(0..1).start);
    for work in WORK {
        // Each cap makes another allocation the one that fails.
        let failures = (0..12).filter(|step| {
            let mut client = database.connect();
            rows(&mut client, "SET work_mem = '1GB'; SET maintenance_work_mem = '1GB'").unwrap();
            rows(&mut client, "SET max_parallel_workers_per_gather = 0").unwrap();
            cap_memory(&mut client, 1024 + 400 * step + rng.usize(..400));
            fails(&mut client, work, "53200")
        });
        assert!(failures.count() > 0, "{work} never ran out");
    }
    assert!(!cluster.log().contains("terminated by signal"));
}

#[test]
fn running_out_of_the_rust_heap_ends_only_the_session() {
    let cluster = Cluster::start(&["shared_preload_libraries = pg_tally"]);
    let database = cluster.fresh_database();
    let mut bystander = database.connect();
    // Under one of these caps there is room for the server's copies of the text, but not for ours.
    for megabytes in [30, 50, 70] {
        let mut client = database.connect();
        cap_memory(&mut client, megabytes << 10);
        assert!(client.batch_execute("SELECT tally.explain(repeat(' ', 20 << 20))").is_err());
    }
    assert_eq!(rows(&mut bystander, "SELECT 1").unwrap(), ["1"]);
    assert!(cluster.log().contains("FATAL:  out of memory"));
}

#[test]
fn running_out_of_temporary_space_leaves_no_file() {
    let (_cluster, database) = start();
    let mut client = database.connect();
    let settings = "SET work_mem = '256kB'; SET maintenance_work_mem = '1MB';
                    SET max_parallel_workers_per_gather = 0; SET temp_file_limit = '100kB'";
    rows(&mut client, settings).unwrap();
    let failures = WORK.iter().filter(|work| {
        let has_failed = fails(&mut client, work, "53400");
        assert_eq!(rows(&mut client, "SELECT count(*) FROM pg_ls_tmpdir()").unwrap(), ["0"]);
        has_failed
    });
    assert!(failures.count() >= 8);
}
