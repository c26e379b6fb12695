//! What the workers send, as Citus's own EXPLAIN ANALYZE counts it. `docs/citus.md` has the
//! figures that this prints.

use std::io::Write;

use super::Citus;
use crate::support::run;

struct Traffic {
    bytes: u64,
    rows: u64,
    plan: String,
}

fn traffic(citus: &Citus, query: &str) -> Traffic {
    let plan = citus.coordinator.psql(&format!(
        "SET work_mem = '256MB'; EXPLAIN (ANALYZE, VERBOSE, COSTS OFF, TIMING OFF) {query}"
    ));
    let after = |label| plan.split_once(label).unwrap_or_else(|| panic!("{plan}")).1;
    let size = after("Tuple data received from nodes: ").lines().next().unwrap();
    let bytes = citus.alone.psql(&format!("SELECT pg_size_bytes('{size}')")).parse().unwrap();
    let rows =
        after("(Citus Adaptive) (actual rows=").split(['.', ' ']).next().unwrap().parse().unwrap();
    let time = plan.lines().last().unwrap();
    let query = query.split_whitespace().collect::<Vec<_>>().join(" ");
    // Unlike eprintln!, this is not swallowed when the test passes.
    writeln!(std::io::stderr(), "{size:>10} in {rows:>7} rows, {time}: {query:.150}").unwrap();
    Traffic { bytes, rows, plan }
}

/// The query that `cube_tag` runs for these arguments.
fn query_of_cube_tag(citus: &Citus, arguments: &str) -> String {
    let (sender, plans) = std::sync::mpsc::channel();
    let mut config = citus.coordinator.config();
    config.notice_callback(move |notice| sender.send(notice.message().to_owned()).unwrap());
    let script = format!(
        "LOAD 'auto_explain';
         SET auto_explain.log_min_duration = 0;
         SET auto_explain.log_nested_statements = on;
         SET auto_explain.log_level = notice;
         SELECT FROM cube_tag({arguments})"
    );
    config.connect(postgres::NoTls).unwrap().batch_execute(&script).unwrap();
    let text = |plan: String| {
        let (_, rest) = plan.split_once("Query Text: WITH cells")?;
        Some(format!("WITH cells{}", rest.split_once("\nCustom Scan")?.0))
    };
    plans.try_iter().find_map(text).expect("cube_tag ran a query")
}

#[test]
#[ignore = "needs Citus"]
fn workers_send_states_and_bitmaps_take_a_fifth_of_the_bytes() {
    let citus = Citus::start();
    for database in [&citus.alone, &citus.coordinator] {
        let options =
            ["-X", "--set=rows=1000000", "--set=seed=1", "--file=bench/workload/events.sql"];
        run(database.command("psql").args(options));
    }
    citus.coordinator.psql(
        "CREATE TABLE by_user AS SELECT day, province, user_id FROM events WHERE user_id > 0",
    );
    citus.distribute("events", "ts", 32);
    citus.distribute("by_user", "user_id", 32);

    let ask = |call: &str, rest: &str| format!("SELECT {call} FROM {rest}");
    let by_day = "events GROUP BY day, province";
    let (plain, bitmaps) =
        ("count(DISTINCT user_id)", "rb_cardinality(rb_build_agg(user_id::integer))");
    let bytes = |call, rest| traffic(&citus, &ask(call, rest)).bytes;
    let (plain_bytes, bitmap_bytes) = (bytes(plain, by_day), bytes(bitmaps, by_day));
    for rest in ["events", "events GROUP BY day, city, category", "by_user GROUP BY day, province"]
    {
        bytes(plain, rest);
        bytes(bitmaps, rest);
    }
    assert!(!citus.sends_states() || 5 * bitmap_bytes <= plain_bytes);

    let cube = |source| {
        let query =
            query_of_cube_tag(&citus, &format!("'{source}', 'user_id', 'CUBE (day, province)'"));
        traffic(&citus, &query).bytes
    };
    assert!(10 * cube("by_user") <= plain_bytes);
    assert!(5 * cube("events") <= plain_bytes || !citus.sends_states());

    let calls = [
        "rb64_build_agg(user_id)",
        "rb_or_cardinality_agg(rb_build(ARRAY[category]))",
        "uniq(user_id)",
        "uniq(device_id)",
        "approx_count_distinct(user_id)",
        "tally.sketch_build_agg(device_id, 10)",
    ];
    // The rows of one of the 100,000 groups follow each other in time, and so lie in many shards.
    let many = "events GROUP BY floor(extract(epoch FROM ts) / 25.92)";
    assert_eq!(
        citus.alone.psql(&format!("SELECT count(*) > 99990 FROM (SELECT FROM {many}) AS g")),
        "t"
    );
    for rest in [by_day, many] {
        citus.assert_same([ask(&calls.join(", "), rest)]);
    }
    if citus.sends_states() {
        for call in calls {
            let Traffic { rows, plan, .. } = traffic(&citus, &ask(call, by_day));
            assert!(rows <= 32 * 30 * 34 && plan.contains("worker_binary_partial_agg"), "{plan}");
        }
        let plan = traffic(&citus, &ask(&calls.join(", "), many)).plan;
        let worker = plan.lines().find(|line| line.contains("Query: ")).unwrap();
        assert_eq!(worker.matches("worker_binary_partial_agg").count(), calls.len(), "{plan}");
    }
}
