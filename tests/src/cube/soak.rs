//! Writers, swaps, refreshes, upserts and readers together, under cancels and crashes.
//!
//! `make soak` runs it for `MINUTES`. The server is killed now and then in the first half. In the
//! second the sessions last, so that their memory can be compared.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use postgres::{Client, NoTls};

use super::tables::Source;
use super::{assert_same, connect, queries, run};
use crate::support::{Cluster, Database, lines, wait_until};

const KEYS: u64 = 50;
/// What a cancel, a crash or another session may cause.
const EXPECTED: [&str; 8] =
    ["57014", "57P01", "57P02", "57P03", "40P01", "40001", "55P03", "25P02"];

/// A session that starts again after a crash.
struct Session<'soak> {
    database: &'soak Database,
    zone: &'static str,
    client: Option<Client>,
    rng: Rng,
}

impl Session<'_> {
    /// The sorted rows, or `None` if the statements were interrupted.
    fn attempt(&mut self, sql: &str) -> Option<Vec<String>> {
        if self.client.is_none() {
            let options = format!("-c TimeZone={} -c application_name=soak", self.zone);
            self.client = self.database.config().options(&options).connect(NoTls).ok();
        }
        let Some(client) = &mut self.client else {
            std::thread::sleep(Duration::from_millis(50));
            return None;
        };
        let error = match client.simple_query(sql) {
            Ok(messages) => {
                let mut rows = lines(&messages);
                rows.sort();
                return Some(rows);
            }
            Err(error) => error,
        };
        assert!(
            error.code().is_none_or(|code| EXPECTED.contains(&code.code())),
            "{sql}\n{error:#?}"
        );
        if (0..3).all(|_| client.batch_execute("ROLLBACK").is_err()) {
            self.client = None;
        }
        None
    }

    /// The kB that its process has to itself, less the catalog cache. PostgreSQL keeps an entry there
    /// for each table name that a session has ever tried.
    fn private_memory(&mut self) -> i64 {
        let sql = r"SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint
                           - used_bytes / 1024
                    FROM pg_backend_memory_contexts WHERE name = 'CacheMemoryContext'";
        std::iter::repeat_with(|| self.attempt(sql)).flatten().next().unwrap()[0].parse().unwrap()
    }

    fn compare(&mut self, query: &str) -> Option<()> {
        self.attempt("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; LOCK sales IN SHARE UPDATE EXCLUSIVE MODE")?;
        let found = self.attempt(&format!("SET LOCAL tally.use_cubes = require; {query}"))?;
        let expected = self.attempt(&format!(
            "SET LOCAL tally.use_cubes = off; SET LOCAL tally.accelerate = off; {query}"
        ))?;
        assert_eq!(found, expected, "{query}");
        self.attempt("COMMIT").map(drop)
    }
}

#[test]
#[ignore = "takes 20 minutes: make soak"]
fn nothing_is_wrong_lost_or_left_over() {
    let minutes: f64 = std::env::var("MINUTES").ok().and_then(|it| it.parse().ok()).unwrap_or(20.0);
    let cluster = Cluster::start(&[
        "shared_preload_libraries = pg_tally",
        "jit = off",
        "deadlock_timeout = 50ms",
        "tally.undo_retention = 0",
        "autovacuum_naptime = 5",
    ]);
    let (database, mut rng) =
        (cluster.fresh_database(), Rng::with_seed(crate::support::seeds(1..2).start));
    let mut source = Source::new(&mut rng);
    source.is_partitioned = true;
    database.execute(&source.create(&mut rng, 5000));
    database.execute("CREATE TABLE ledger (id bigint PRIMARY KEY, step bigint); CALL tally.keep_versions('ledger')");

    let (start, length) = (Instant::now(), Duration::from_secs_f64(60.0 * minutes));
    let (source, acknowledged, done) =
        (&source, &Mutex::new([0; KEYS as usize]), &Mutex::new([0u64; 3]));
    let share = move || start.elapsed().div_duration_f64(length);
    let (growth, mut crashes) = (&Mutex::new(Vec::new()), 0);
    std::thread::scope(|scope| {
        for kind in [0, 0, 1, 1, 2, 2] {
            let mut session =
                Session { database: &database, zone: source.zone, client: None, rng: rng.fork() };
            scope.spawn(move || {
                let mut early = None;
                while share() < 1.0 {
                    if share() > 0.7 {
                        early.get_or_insert_with(|| session.private_memory());
                    }
                    let is_done = match kind {
                        0 => {
                            let trim = "DELETE FROM sales WHERE ctid IN (SELECT ctid FROM sales OFFSET 8000 LIMIT 50)";
                            let change = if session.rng.u32(..8) == 0 { trim.into() } else { source.change(&mut session.rng) };
                            session.attempt(&change).is_some()
                        }
                        1 => {
                            let query = queries::generate(&mut session.rng, source);
                            session.compare(&query).is_some()
                        }
                        _ => {
                            let (key, step) = (session.rng.u64(..KEYS - 1), start.elapsed().as_micros() as u64);
                            let upsert = format!("CALL tally.upsert('ledger', 'SELECT id, {step} AS step FROM generate_series({key}, {key} + 1) AS id', 'step')");
                            let is_done = session.attempt(&upsert).is_some();
                            let mut acknowledged = acknowledged.lock().unwrap();
                            acknowledged[key as usize..][..2].iter_mut().filter(|_| is_done).for_each(|it| *it = step.max(*it));
                            is_done
                        }
                    };
                    done.lock().unwrap()[kind] += u64::from(is_done);
                    std::thread::sleep(Duration::from_millis(session.rng.u64(..40)));
                }
                let grown = session.private_memory() - early.unwrap();
                growth.lock().unwrap().push(grown);
            });
        }
        let mut client = database.connect();
        while share() < 0.99 {
            std::thread::sleep(Duration::from_millis(rng.u64(..300)));
            let victim = "SELECT pid FROM pg_stat_activity WHERE application_name = 'soak' ORDER BY state <> 'active', random() LIMIT 1";
            let Some(pid) = run(&mut client, victim).pop() else { continue };
            if share() < 0.5 && rng.u32(..80) == 0 {
                cluster.kill_backend(pid.parse().unwrap());
                (client, crashes) = (database.connect(), crashes + 1);
            } else {
                run(&mut client, &format!("SELECT pg_cancel_backend({pid})"));
            }
        }
    });
    println!(
        "{:?} changes, compared queries and upserts; {crashes} crashes; sessions grew by {:?} kB",
        done.lock().unwrap(),
        growth.lock().unwrap()
    );
    assert_eq!(
        cluster.log().matches("terminated by signal").count(),
        crashes,
        "the server crashed by itself"
    );
    assert!(growth.lock().unwrap().iter().all(|&kilobytes| kilobytes < 4096));

    let mut client = connect(&database);
    run(&mut client, &format!("SET TimeZone = '{}'", source.zone));
    for (key, step) in acknowledged.lock().unwrap().iter().enumerate() {
        assert_eq!(
            run(&mut client, &format!("SELECT step >= {step} FROM ledger WHERE id = {key}")),
            ["t"]
        );
    }
    let history =
        "SELECT count(*) = max(version) + 1, sum(inserted) = (SELECT count(*) FROM ledger),
                          NOT EXISTS (SELECT FROM tally.as_of(NULL::ledger, 0))
                   FROM tally.history('ledger')";
    assert_eq!(run(&mut client, history), ["t|t|t"]);
    run(&mut client, "CALL tally.maintain()");
    assert_eq!(run(&mut client, "SELECT * FROM tally.verify_cube('sales_cube')"), [""; 0]);
    assert_same(
        &mut client,
        "SELECT city, count(DISTINCT device), sum(amount) FROM sales GROUP BY 1",
        "at the end",
    );

    let tables = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'tally_kept') ORDER BY 1";
    assert_eq!(run(&mut client, tables), ["cities", "early", "late", "ledger", "other"]);
    let stray_bytes =
        "SELECT (SELECT sum(length(bytes)) FROM tally.cube_pages) - bytes FROM tally.cubes";
    assert_eq!(run(&mut client, stray_bytes), ["0"]);
    wait_until("temporary files are gone", || {
        run(&mut client, "SELECT count(*) FROM pg_ls_tmpdir()") == ["0"]
    });
}
