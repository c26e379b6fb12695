//! What the topics share: fresh databases, private clusters and PostgreSQL's client programs.
//!
//! Everything here panics on failure, with the server's or the program's own message.

mod cluster;
mod database;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use postgres::{Client, SimpleQueryMessage};

pub use cluster::Cluster;
pub use database::Database;

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file of outside test data, from `shared/` beside the checkout. If it is absent, this says so
/// and the test should return.
pub fn shared_file(name: &str) -> Option<PathBuf> {
    let path = checkout().join("../shared").join(name);
    if !path.exists() {
        // Unlike eprintln!, this is not swallowed when the test passes.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        writeln!(std::io::stderr(), "SKIPPED {test}: {} is absent", path.display()).unwrap();
        return None;
    }
    Some(path)
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{printed}{errors}", output.status);
    printed
}

/// The rows that some statements return, with `|` between values, or else the SQLSTATE and message.
pub fn rows(client: &mut Client, sql: &str) -> Result<Vec<String>, String> {
    let messages = client.simple_query(sql).map_err(|error| {
        let error = error.as_db_error().unwrap_or_else(|| panic!("{sql}\n{error:?}"));
        format!("{} {error}", error.code().code())
    })?;
    Ok(lines(&messages))
}

/// The rows among some messages, with `|` between values.
pub fn lines(messages: &[SimpleQueryMessage]) -> Vec<String> {
    let line = |message: &SimpleQueryMessage| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|at| row.get(at).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
    };
    messages.iter().filter_map(line).collect()
}

/// A file to give a program as its standard input.
pub fn input(text: &str) -> std::fs::File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file.rewind().unwrap();
    file
}

/// The seeds that `TALLY_SEEDS` names, or else the usual ones.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("TALLY_SEEDS") else { return usual };
    let (first, end) = range.split_once("..").expect("TALLY_SEEDS is like 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Polls until `condition` holds, for at most a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A directory that the scripts name. Asking for ours first means that a bare `cargo test` never
/// follows `PGHOST` to a server of the user's.
pub fn directory_from_scripts(variable: &str) -> PathBuf {
    assert!(
        std::env::var_os("PG_TALLY_CLUSTERS").is_some(),
        "these tests need their own server: run them with `make integration`"
    );
    std::env::var_os(variable).unwrap().into()
}

fn unique_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("t{}_{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}
