//! A cluster that belongs to one test, which may configure, restart, crash or replicate it.

use std::path::{Path, PathBuf};
use std::process::Command;

use postgres::NoTls;

use super::{Database, checkout, directory_from_scripts, run, unique_name, wait_until};

/// A running cluster. Dropping it stops the server; its log stays until the next run.
pub struct Cluster {
    dir: PathBuf,
    /// Another PostgreSQL's programs, to use in place of those on `PATH`.
    programs: Option<PathBuf>,
}

impl Cluster {
    /// Creates and starts a cluster. Each setting is a line of postgresql.conf.
    pub fn start(settings: &[&str]) -> Self {
        Self::start_with(None, settings)
    }

    /// The same, with the programs in that directory.
    pub fn start_with(programs: Option<PathBuf>, settings: &[&str]) -> Self {
        let cluster = Self::create(programs, settings);
        run(&mut cluster.script("start"));
        cluster
    }

    fn create(programs: Option<PathBuf>, settings: &[&str]) -> Self {
        let mut cluster = Self::unused();
        cluster.programs = programs;
        // pg_upgrade needs both sides to agree on checksums, which are the default only from 18.
        let mut create = cluster.script("create");
        create.env("PG_TALLY_CHECKSUMS", "1");
        // The tests kill processes, never the machine, so the kernel's cache is durable enough.
        run(create.arg("fsync = off").args(settings));
        cluster
    }

    /// Moves the data to a new cluster of the version under test, with pg_upgrade.
    pub fn upgrade(self, settings: &[&str]) -> Self {
        let own = || run(Command::new("pg_config").arg("--bindir")).trim_end().into();
        let (old_programs, new) =
            (self.programs.clone().unwrap_or_else(own), Self::create(None, settings));
        run(&mut self.script("stop"));
        run(new.script("upgrade").arg(&self.dir).arg(old_programs));
        run(&mut new.script("start"));
        new
    }

    /// Starts a read-only standby that streams from this cluster.
    pub fn standby(&self) -> Self {
        let standby = Self::unused();
        run(standby.script("standby").arg(&self.dir));
        run(&mut standby.script("start"));
        standby
    }

    /// The directory of its socket, which is the host that clients name.
    pub fn host(&self) -> &Path {
        &self.dir
    }

    /// A new database here, with pg_tally.
    pub fn fresh_database(&self) -> Database {
        Database::create(&self.dir).with_extension()
    }

    /// A database that is already here, such as `postgres` or a standby's copy of one.
    pub fn database(&self, name: &str) -> Database {
        Database::existing(&self.dir, name)
    }

    /// Waits until this standby has replayed all that `primary` has written.
    pub fn catch_up_with(&self, primary: &Cluster) {
        let written = primary.database("postgres").psql("SELECT pg_current_wal_lsn()");
        let replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{written}'");
        wait_until("the standby catches up", || self.database("postgres").psql(&replayed) == "t");
    }

    /// Shuts down cleanly and starts again.
    pub fn restart(&self) {
        run(&mut self.script("stop"));
        run(&mut self.script("start"));
    }

    /// Sends SIGKILL to one of this cluster's backends, which makes the server end all the others,
    /// and waits until it has recovered from its write-ahead log.
    pub fn kill_backend(&self, pid: i32) {
        let postgres = self.database("postgres");
        let ours =
            postgres.psql(&format!("SELECT count(*) FROM pg_stat_activity WHERE pid = {pid}"));
        assert_eq!(ours, "1", "process {pid} is not a backend of this cluster");

        let starts = || self.log().matches("ready to accept").count();
        let before = starts();
        run(Command::new("sh").args(["-c", &format!("kill -9 {pid}")]));
        wait_until("the server recovers", || {
            starts() > before && postgres.config().connect(NoTls).is_ok()
        });
    }

    /// The server's log so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.dir.join("log")).unwrap()).into_owned()
    }

    fn unused() -> Self {
        Self {
            dir: directory_from_scripts("PG_TALLY_CLUSTERS").join(unique_name()),
            programs: None,
        }
    }

    fn script(&self, action: &str) -> Command {
        let mut command = Command::new(checkout().join("scripts/cluster"));
        command.arg(action).arg(&self.dir);
        if let Some(programs) = &self.programs {
            command
                .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        }
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.script("stop").status().is_ok_and(|status| status.success()) {
            let _ = std::fs::remove_dir_all(self.dir.join("data"));
        }
    }
}
