//! The installed SQL objects: what they are, and that an update ends with the same ones.
//!
//! `make integration T=inventory ACCEPT=1` rewrites the inventory. A release adds its install script
//! to `tests/data/releases/`, and from then on `sql/` must have upgrade scripts that lead from it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Database, checkout, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each object's line in the inventory, and the rest of its definition.
fn objects(database: &Database) -> Vec<(String, String)> {
    let rows = database.connect().query(include_str!("../data/inventory.sql"), &[]).unwrap();
    rows.iter().map(|row| (row.get(0), row.get(1))).collect()
}

#[test]
fn installed_objects_are_those_of_the_inventory() {
    let path = checkout().join("tests/data/inventory.txt");
    let installed: String =
        objects(&Database::fresh()).into_iter().map(|(line, _)| line + "\n").collect();
    if std::env::var("ACCEPT").is_ok_and(|value| !value.is_empty()) {
        std::fs::write(&path, &installed).unwrap();
    }
    let listed = std::fs::read_to_string(path).unwrap();
    let [installed, listed] = [&installed, &listed].map(|it| it.lines().collect::<BTreeSet<_>>());
    let new: Vec<_> = installed.difference(&listed).collect();
    let gone: Vec<_> = listed.difference(&installed).collect();
    assert!(
        installed == listed,
        "new: {new:#?}\ngone: {gone:#?}\nIf that is meant, run: make integration T=inventory ACCEPT=1"
    );
}

/// A script in the private server's directory, for as long as this lives.
struct Script(PathBuf);

impl Script {
    fn path(versions: &str) -> PathBuf {
        let shared = run(Command::new("pg_config").arg("--sharedir"));
        format!("{}/extension/pg_tally--{versions}.sql", shared.trim_end()).into()
    }

    fn install(versions: &str, sql: &str) -> Self {
        let script = Self(Self::path(versions));
        std::fs::write(&script.0, sql).unwrap();
        run(Command::new("chmod").arg("a+r").arg(&script.0));
        script
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// The objects that a fresh install and an update from this older one do not have alike.
fn differences_after_update(version: &str, install_script: &str) -> BTreeSet<String> {
    let updated = Database::empty();
    let _script = Script::install(version, install_script);
    updated.execute(&format!("CREATE EXTENSION pg_tally VERSION '{version}'"));
    updated.execute("ALTER EXTENSION pg_tally UPDATE");
    let [updated, fresh] = [updated, Database::fresh()].map(|it| BTreeSet::from_iter(objects(&it)));
    updated.symmetric_difference(&fresh).map(|(line, _)| line.clone()).collect()
}

#[test]
fn update_from_each_release_gives_the_objects_of_a_fresh_install() {
    // The check itself, on an invented release: a whole upgrade script passes, and half of one fails.
    let current = std::fs::read_to_string(Script::path(VERSION)).unwrap();
    let invented =
        current + "\nDROP AGGREGATE uniq(anycompatible);\nALTER FUNCTION cube_tag COST 7;";
    let aggregate = include_str!("../../sql/uniq.sql");
    let aggregate = &aggregate[aggregate.find("CREATE AGGREGATE").unwrap()..];
    let differences = |upgrade: &str| {
        let _upgrade = Script::install(&format!("invented--{VERSION}"), upgrade);
        Vec::from_iter(differences_after_update("invented", &invented))
    };
    assert_eq!(differences(&format!("{aggregate} ALTER FUNCTION cube_tag COST 1;")), [""; 0]);
    assert!(matches!(&differences(aggregate)[..], [only] if only.starts_with("function cube_tag")));

    for file in std::fs::read_dir(checkout().join("tests/data/releases")).into_iter().flatten() {
        let path = file.unwrap().path();
        let version =
            path.file_stem().unwrap().to_str().unwrap().strip_prefix("pg_tally--").unwrap();
        if version != VERSION {
            let script = std::fs::read_to_string(&path).unwrap();
            assert_eq!(differences_after_update(version, &script), BTreeSet::new(), "{version}");
        }
    }
}
