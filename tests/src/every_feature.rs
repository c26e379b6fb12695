//! A database that uses every feature gives the same answers after a restore and after pg_upgrade.

use std::path::PathBuf;

use crate::support::{Cluster, Database, run};

const SET_UP: &str = include_str!("../data/every_feature.sql");
const QUESTIONS: &str = include_str!("../data/every_feature_questions.sql");

#[track_caller]
fn assert_same_answers(found: &str, expected: &str) {
    assert!(expected.lines().count() > 50, "{expected}");
    for (line, (found, expected)) in found.lines().zip(expected.lines()).enumerate() {
        assert_eq!(found, expected, "line {} of the answers", line + 1);
    }
    assert_eq!(found.lines().count(), expected.lines().count());
}

#[test]
fn dumps_restore_as_a_script_in_one_transaction_and_in_parallel() {
    let source = Database::empty();
    source.psql(SET_UP);
    let [script, archive, parallel] = [(); 3].map(|()| Database::empty());
    script.psql(&format!("BEGIN;\n{}\nCOMMIT;", source.dump()));
    source.restore_into(&archive);

    let directory = tempfile::tempdir().unwrap();
    let options = ["--format=directory", "--jobs=4"];
    run(source.command("pg_dump").args(options).arg("--file").arg(directory.path()));
    let target = ["--exit-on-error", "--dbname", parallel.name()];
    run(parallel.command("pg_restore").args(options).args(target).arg(directory.path()));

    let expected = source.psql(QUESTIONS);
    for copy in [script, archive, parallel] {
        assert_same_answers(&copy.psql(QUESTIONS), &expected);
    }
}

#[test]
fn dump_of_format_1_still_opens() {
    let database = Database::empty();
    database.psql(include_str!("../data/dump_v1.sql"));
    let ask = |sql: &str| database.psql(&format!("LOAD 'pg_tally'; {sql}"));
    let triggers = "SELECT oid, xmin FROM pg_trigger ORDER BY oid";
    let restored_triggers = ask(triggers);
    for cube in ["by_time", "by_value", "whole"] {
        ask(&format!("CALL tally.refresh_cube('{cube}')"));
    }
    assert_eq!(ask(triggers), restored_triggers, "a refresh replaces triggers that it cannot read");
    assert_eq!(
        ask("SELECT cube, segment_by, bucket, time_zone, sort_by[1], storage_budget, segments, fresh
             FROM tally.cubes ORDER BY cube::text"),
        "by_time|at|day|Asia/Tokyo|city|3|3|t\nby_value|ds|||city|2|2|t\nwhole||||(amount > (1)::numeric)|2|1|t"
    );
    assert_eq!(
        ask(
            "SELECT cuboid FROM tally.cuboids WHERE cube = 'by_time'::regclass ORDER BY cardinality(cuboid)"
        ),
        "{upper(channel)}\n{province,upper(channel)}\n{province,city,upper(channel)}"
    );

    for write in [
        "",
        "INSERT INTO visits VALUES ('2026-03-02', 'p0', 'c9', 'h0', 9, 9); INSERT INTO daily VALUES ('20260302', 'c2', 9)",
        "UPDATE visits SET user_id = 8 WHERE amount = 2",
        "DELETE FROM visits WHERE amount = 3",
    ] {
        ask(write);
        for query in [
            "SELECT city, upper(channel), count(DISTINCT user_id), approx_count_distinct(user_id), avg(amount)
             FROM visits GROUP BY 1, 2 ORDER BY 1, 2",
            "SELECT amount > 1, count(DISTINCT city) FROM visits GROUP BY 1 ORDER BY 1",
            "SELECT city, count(DISTINCT user_id) FROM daily GROUP BY 1 ORDER BY 1",
        ] {
            let [found, expected] = ["require", "off"].map(|it| ask(&format!("SET tally.use_cubes = {it}; {query}")));
            assert_eq!(found, expected, "{write}\n{query}");
        }
        ask("CALL tally.refresh_cube('by_time')");
    }

    assert_eq!(
        ask("SELECT tally.encode('names', text 'bob'), tally.encode('names', text 'cy')"),
        "2|3"
    );
    assert_eq!(
        ask("SELECT key, value FROM tally.table_properties; TABLE tally.managed_tables"),
        "orientation|column\ndaily|0|UTC"
    );
    let undo = "CALL tally.undo_swap('daily', '20260301'::text); SELECT user_id FROM daily_20260301 ORDER BY 1";
    assert_eq!(ask(undo), "1\n2");
}

/// `make test-upgrade` names an older version's programs. Otherwise both sides are this version,
/// which takes all the same steps.
#[test]
fn pg_upgrade_keeps_the_answers() {
    let programs = std::env::var_os("PG_TALLY_OLD_BIN").map(PathBuf::from);
    let settings = ["shared_preload_libraries = 'pg_tally'"];
    let old = Cluster::start_with(programs, &settings);
    old.database("postgres").psql("CREATE DATABASE kept");
    old.database("kept").psql(SET_UP);
    old.database("postgres").psql("CREATE DATABASE asked TEMPLATE kept");
    let expected = old.database("asked").psql(QUESTIONS);

    let new = old.upgrade(&settings);
    assert_same_answers(&new.database("kept").psql(QUESTIONS), &expected);
}
