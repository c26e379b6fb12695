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
