//! Real drivers and a real pooler: psycopg, pyroaring, JDBC and PgBouncer.

use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use postgres::NoTls;

use crate::support::{Database, directory_from_scripts, rows, run, wait_until};

/// The first of these directories that has the file. If none does, the test should return.
fn find(name: &str, variable: &str) -> Option<PathBuf> {
    let directories = std::env::var_os(variable).unwrap_or_default();
    let found = std::env::split_paths(&directories).map(|it| it.join(name)).find(|it| it.exists());
    if found.is_none() {
        writeln!(std::io::stderr(), "SKIPPED: this machine has no {name}").unwrap();
    }
    found
}

#[test]
fn psycopg_prepares_statements_and_exchanges_bitmaps_with_pyroaring() {
    run(Database::fresh().command("python").arg("tests/clients/python.py"));
}

/// The driver speaks only TCP, and our servers do not. This passes one loopback connection on.
fn relay_to(database: &Database) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = UnixStream::connect(database.host().join(".s.PGSQL.5432")).unwrap();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        drop(listener);
        client.set_nodelay(true).unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| std::io::copy(&mut &server, &mut &client));
            let _ = std::io::copy(&mut &client, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
    });
    port
}

#[test]
fn jdbc_prepares_statements_and_reads_binary_results() {
    let (Some(_), Some(driver)) = (find("javac", "PATH"), find("postgresql.jar", "PG_TALLY_JARS"))
    else {
        return;
    };
    let database = Database::fresh();
    database.execute(
        "CREATE TABLE source AS SELECT n % 10 AS day, n * 7 % 3001 AS id FROM generate_series(1, 20000) AS n;
         CREATE TABLE visits (LIKE source) PARTITION BY LIST (day)",
    );
    let classes = tempfile::tempdir().unwrap();
    let path = std::env::join_paths([&driver, classes.path()]).unwrap();
    let lint = ["-Xlint:all,-classfile,-path", "-Werror", "tests/clients/Jdbc.java", "-d"];
    run(database.command("javac").arg("-cp").arg(&path).args(lint).arg(classes.path()));

    let (port, name) = (relay_to(&database), database.name());
    let url = format!(
        "jdbc:postgresql://127.0.0.1:{port}/{name}?user=postgres&sslmode=disable&prepareThreshold=-1"
    );
    let printed = run(database.command("java").arg("-cp").arg(&path).args(["Jdbc", &url]));
    // The last value is the format of the results, where 1 is binary.
    let expected = database.psql(
        "SELECT n, n, n, n, n, encode(bitmap::bytea, 'hex'), 1 FROM generate_series(0, 9) AS last,
         LATERAL (SELECT count(DISTINCT id) AS n, rb_build_agg(id) AS bitmap FROM source WHERE day <= last) AS days",
    );
    assert_eq!(printed.trim_end(), expected);
}

struct Pooler(Child);

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn clients_that_take_turns_on_one_pgbouncer_connection_do_not_disturb_each_other() {
    let Some(program) = find("pgbouncer", "PATH") else { return };
    let database = Database::fresh();
    let (host, name) = (database.host().display(), database.name());
    database.execute(&format!(
        "ALTER DATABASE {name} SET session_preload_libraries = 'pg_tally';
         CREATE TABLE visits AS SELECT n % 10 AS day, n % 3001 AS id FROM generate_series(1, 20000) AS n;
         CREATE TABLE daily (LIKE visits) PARTITION BY LIST (day);
         ANALYZE visits;
         CALL tally.create_dictionary('names')"
    ));

    // It refuses to run as root, so a copy runs as the server's owner, with a socket beside the server's.
    let (owner, home) = (
        database.host().metadata().unwrap(),
        directory_from_scripts("PG_TALLY_CLUSTERS").join(name),
    );
    std::fs::create_dir(&home).unwrap();
    run(Command::new("install").args(["-m", "755"]).arg(program).arg(&home));
    let settings = format!(
        "[databases]\npooled = host={host} dbname={name} user=postgres\n[pgbouncer]\n\
         unix_socket_dir = {host}\nlisten_port = 6432\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 1\n"
    );
    std::fs::write(home.join("pgbouncer.ini"), settings).unwrap();
    run(Command::new("chmod").args(["-R", "a+rX"]).arg(&home));
    let mut command = Command::new(home.join("pgbouncer"));
    command.arg(home.join("pgbouncer.ini")).uid(owner.uid()).gid(owner.gid());
    let _pooler = Pooler(command.current_dir("/").stderr(Stdio::null()).spawn().unwrap());
    let mut config = database.config();
    config.port(6432).dbname("pooled");
    wait_until("PgBouncer listens", || config.connect(NoTls).is_ok());

    let mut clients = [(); 2].map(|()| config.connect(NoTls).unwrap());
    let mut ask = |client: usize, sql: &str| rows(&mut clients[client], sql).unwrap().join("\n");
    assert_eq!(ask(0, "SELECT pg_backend_pid()"), ask(1, "SELECT pg_backend_pid()"));

    // An id that one client took back must not live on in the backend's cache.
    let encode = "SELECT tally.encode('names', text 'ann')";
    ask(0, &format!("BEGIN; {encode}; ROLLBACK"));
    assert_eq!(ask(1, encode), ask(0, "SELECT id FROM names WHERE key = 'ann'"));

    ask(0, "BEGIN; SET LOCAL tally.accelerate = off; SET LOCAL tally.approx_precision = 4; COMMIT");
    assert!(ask(1, "EXPLAIN SELECT count(DISTINCT id) FROM visits").contains("Tally"));
    assert_eq!(
        ask(1, "SELECT count(DISTINCT id), approx_count_distinct(id) FROM visits"),
        "3001|3001"
    );

    for round in 0..4 {
        let rows = format!("SELECT * FROM visits WHERE id <= {round}");
        ask(round % 2, &format!("CALL tally.overwrite_partitions('daily', '{rows}')"));
        ask(1 - round % 2, "CALL tally.maintain()");
        assert_eq!(ask(1 - round % 2, "SELECT uniq(id) FROM daily"), (round + 1).to_string());
    }
}
