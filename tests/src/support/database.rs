//! A database that belongs to one test.

use std::path::{Path, PathBuf};
use std::process::Command;

use postgres::{Client, Config, NoTls};

use super::{checkout, directory_from_scripts, input, run, unique_name};

/// A database and the way to its server. It lasts as long as its cluster.
pub struct Database {
    socket_dir: PathBuf,
    name: String,
}

impl Database {
    /// A new database on the shared server, with pg_tally.
    pub fn fresh() -> Self {
        Self::empty().with_extension()
    }

    /// A new database on the shared server, without pg_tally.
    pub fn empty() -> Self {
        Self::create(&directory_from_scripts("PGHOST"))
    }

    pub(super) fn create(socket_dir: &Path) -> Self {
        let name = unique_name();
        Self::existing(socket_dir, "postgres").execute(&format!("CREATE DATABASE {name}"));
        Self::existing(socket_dir, &name)
    }

    pub(super) fn existing(socket_dir: &Path, name: &str) -> Self {
        Self { socket_dir: socket_dir.to_owned(), name: name.to_owned() }
    }

    pub(super) fn with_extension(self) -> Self {
        self.execute("CREATE EXTENSION pg_tally");
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The directory of its server's socket.
    pub fn host(&self) -> &Path {
        &self.socket_dir
    }

    /// The superuser's connection settings, for a test that wants to change them.
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host_path(&self.socket_dir).user("postgres").dbname(&self.name);
        config
    }

    /// A new connection as the superuser.
    #[track_caller]
    pub fn connect(&self) -> Client {
        self.config().connect(NoTls).unwrap()
    }

    /// Runs statements in one transaction, on a connection of their own.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        if let Err(error) = self.connect().batch_execute(sql) {
            panic!("{sql}\n{error:#?}");
        }
    }

    /// psql, pg_dump, pg_restore or another client program, pointed at this database.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(checkout());
        command.env("PGHOST", &self.socket_dir).env("PGDATABASE", &self.name);
        command.env("PGCLIENTENCODING", "UTF8").env("LC_ALL", "C.UTF-8");
        command
    }

    /// Runs a psql script that must succeed. Returns its rows, one a line, with `|` between values.
    #[track_caller]
    pub fn psql(&self, script: &str) -> String {
        let options =
            ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"];
        run(self.command("psql").args(options).stdin(input(script))).trim_end().to_owned()
    }

    /// The database as a psql script.
    #[track_caller]
    pub fn dump(&self) -> String {
        run(&mut self.command("pg_dump"))
    }

    /// Copies this database into another through pg_dump's archive format and a parallel restore.
    #[track_caller]
    pub fn restore_into(&self, target: &Database) {
        let archive = tempfile::NamedTempFile::new().unwrap();
        run(self.command("pg_dump").args(["--format=custom", "--file"]).arg(archive.path()));
        let options = ["--exit-on-error", "--jobs=2", "--dbname", &target.name];
        run(target.command("pg_restore").args(options).arg(archive.path()));
    }
}
