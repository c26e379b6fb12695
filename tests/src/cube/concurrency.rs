//! Writers, swaps, refreshes and readers on several connections at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use super::tables::Source;
use super::{assert_same, connect, queries, run};
use crate::support::{Database, rows, seeds};

#[test]
fn readers_get_their_snapshots_answer_while_all_else_goes_on() {
    for seed in seeds(0..2) {
        let (mut rng, database) = (Rng::with_seed(seed), Database::fresh());
        let mut source = Source::new(&mut rng);
        source.is_partitioned = seed % 2 == 0;
        run(&mut connect(&database), &source.create(&mut rng, 2000));
        let (source, writers) = (&source, &AtomicUsize::new(3));
        let session = || {
            let mut client = connect(&database);
            run(
                &mut client,
                &format!("SET TimeZone = '{}'; SET deadlock_timeout = '50ms'", source.zone),
            );
            client
        };
        std::thread::scope(|scope| {
            for _ in 0..3 {
                let (mut client, mut rng) = (session(), rng.fork());
                scope.spawn(move || {
                    let errors: Vec<_> = (0..25)
                        .filter_map(|_| {
                            rows(&mut client, &source.change(&mut rng)).err().inspect(|_| {
                                run(&mut client, "ROLLBACK");
                            })
                        })
                        .collect();
                    writers.fetch_sub(1, Ordering::Relaxed);
                    // The changes can get in each other's way, as they would without a cube.
                    let is_expected =
                        |error: &&String| ["40P01", "40001", "55P03"].contains(&&error[..5]);
                    assert_eq!(
                        errors.iter().find(|error| !is_expected(error)),
                        None,
                        "seed {seed}"
                    );
                });
            }
            for _ in 0..2 {
                let (mut client, mut rng) = (session(), rng.fork());
                scope.spawn(move || {
                    while writers.load(Ordering::Relaxed) > 0 {
                        // The snapshot is older than the locks, so it may also see swaps made since.
                        run(&mut client, "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL deadlock_timeout = '1min'; SELECT 1");
                        std::thread::sleep(std::time::Duration::from_millis(rng.u64(..20)));
                        run(&mut client, "LOCK sales IN SHARE UPDATE EXCLUSIVE MODE");
                        for _ in 0..3 {
                            assert_same(&mut client, &queries::generate(&mut rng, source), &format!("seed {seed}"));
                        }
                        run(&mut client, "COMMIT");
                    }
                });
            }
        });
        let mut client = session();
        assert_same(
            &mut client,
            "SELECT city, count(DISTINCT device), sum(amount) FROM sales GROUP BY 1",
            "at the end",
        );
        run(&mut client, "CALL tally.refresh_cube('sales_cube')");
        assert_eq!(
            run(&mut client, "SELECT * FROM tally.verify_cube('sales_cube')"),
            [""; 0],
            "seed {seed}"
        );
    }
}

/// Small transactions rely on each other's marks, which a refresh must then leave alone.
#[test]
fn single_rows_that_stream_in_are_never_missed() {
    let database = Database::fresh();
    database.execute(
        "CREATE TABLE hits (day integer, id integer);
         CALL tally.create_cube('hits_cube', 'hits', ARRAY['day'], ARRAY['count(DISTINCT id)'], 'day', max_dimensions => 1)",
    );
    let writers = &AtomicUsize::new(3);
    std::thread::scope(|scope| {
        for writer in 0..3 {
            let mut client = database.connect();
            scope.spawn(move || {
                run(&mut client, "SET synchronous_commit = off");
                for id in 0..400 {
                    run(
                        &mut client,
                        &format!(
                            "BEGIN; INSERT INTO hits VALUES ({}, {})",
                            id / 8,
                            id * 3 + writer
                        ),
                    );
                    run(&mut client, if id % 7 == 0 { "ROLLBACK" } else { "COMMIT" });
                }
                writers.fetch_sub(1, Ordering::Relaxed);
            });
        }
        let mut client = database.connect();
        scope.spawn(move || {
            while writers.load(Ordering::Relaxed) > 0 {
                run(&mut client, "CALL tally.refresh_cube('hits_cube')");
            }
        });
        let mut client = connect(&database);
        let mut is_last = false;
        while !std::mem::replace(&mut is_last, writers.load(Ordering::Relaxed) == 0) {
            run(&mut client, "BEGIN ISOLATION LEVEL REPEATABLE READ");
            assert_same(
                &mut client,
                "SELECT day, count(*), count(DISTINCT id) FROM hits GROUP BY 1",
                "streaming",
            );
            run(&mut client, "COMMIT");
        }
    });
}

#[test]
fn open_cursors_hold_up_no_refresh() {
    let database = Database::fresh();
    super::load_events(&database, 300_000, ", max_dimensions => 1, storage_budget => 100");
    let change = "SET statement_timeout = '60s'; SET vacuum_freeze_table_age = 0;
                  SET vacuum_freeze_min_age = 0;
                  UPDATE events SET amount = amount WHERE user_id % 100 = 0;
                  CALL tally.refresh_cube('events_cube')";
    let (mut reader, mut writer) = (connect(&database), connect(&database));
    run(&mut writer, change);
    run(&mut reader, "BEGIN; SET tally.use_cubes = require");
    for dimension in ["city", "category", "channel", "province"] {
        for id in ["user_id", "device_id"] {
            let name = format!("{dimension}_{id}");
            let query =
                format!("SELECT count(DISTINCT {id}) FROM events WHERE {dimension} NOTNULL");
            run(&mut reader, &format!("DECLARE {name} CURSOR FOR {query}; FETCH 1 {name}"));
        }
    }
    run(&mut writer, change);
    run(&mut reader, change);
    assert_eq!(run(&mut reader, "SELECT fresh FROM tally.cubes"), ["t"]);
}
