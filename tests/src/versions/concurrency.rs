//! Many writers at once, and a consumer that polls.

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use super::{PARTITIONED, PLAIN, State, as_of, follow, newest, read, upsert};
use crate::support::Database;

const WRITERS: usize = 4;

#[test]
fn overlapping_upserts_never_fail_and_a_polling_consumer_misses_nothing() {
    for table in [PLAIN, PARTITIONED] {
        let (database, running) = (Database::fresh(), AtomicUsize::new(WRITERS));
        database.execute(&format!("{table}; CALL tally.keep_versions('t')"));
        let write = |seed: usize| {
            let (mut client, mut rng) = (database.connect(), Rng::with_seed(seed as u64));
            let outcome = (0..100).try_for_each(|at| {
                let mut ids: Vec<_> = (0..60).collect();
                rng.shuffle(&mut ids);
                let rows: Vec<_> = ids[..20].iter().map(|&id| (id, at, rng.i32(-3..9))).collect();
                client.batch_execute(&upsert(&rows))
            });
            running.fetch_sub(1, Ordering::SeqCst);
            outcome.unwrap();
        };
        let (mut client, mut seen) = (database.connect(), vec![(0, State::new())]);
        std::thread::scope(|scope| {
            (0..WRITERS).for_each(|seed| _ = scope.spawn(move || write(seed)));
            let mut is_last = false;
            while !is_last {
                is_last = running.load(Ordering::SeqCst) == 0;
                let ((since, mut state), until) =
                    (seen[seen.len() - 1].clone(), newest(&mut client));
                follow(&mut client, &mut state, since, until);
                assert_eq!(as_of(&mut client, until), state);
                seen.push((until, state));
            }
        });
        assert_eq!(seen[seen.len() - 1].1, read(&mut client, "t"));
        for (version, state) in &seen {
            assert_eq!(as_of(&mut client, *version), *state, "version {version} has changed");
        }
        let is_unbroken = "SELECT count(*) = max(version) + 1 AND count(*) > 100 AND bool_and(is_later)
                           FROM (SELECT *, committed_at >= lag(committed_at) OVER (ORDER BY version) AS is_later
                                 FROM tally.history('t')) AS versions";
        assert_eq!(database.psql(is_unbroken), "t");
    }
}

#[test]
fn serializable_writers_of_two_tables_in_either_order_all_commit() {
    let database = Database::fresh();
    database.execute(
        "CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id integer PRIMARY KEY);
         CALL tally.keep_versions('a'); CALL tally.keep_versions('b')",
    );
    let write = |writer: usize| {
        let (mut client, [first, second]) =
            (database.connect(), [["a", "b"], ["b", "a"]][writer % 2]);
        for id in (0..100).map(|turn| turn * WRITERS + writer) {
            let script = format!(
                "BEGIN ISOLATION LEVEL SERIALIZABLE;
                 INSERT INTO {first} VALUES ({id}); INSERT INTO {second} VALUES ({id}); COMMIT"
            );
            client.batch_execute(&script).unwrap();
        }
    };
    std::thread::scope(|scope| (0..WRITERS).for_each(|it| _ = scope.spawn(move || write(it))));
    let in_step = "SELECT count(*) FROM generate_series(1, 400) AS v,
                       tally.changes(NULL::a, v - 1, v) AS a, tally.changes(NULL::b, v - 1, v) AS b
                   WHERE (a.new).id = (b.new).id";
    assert_eq!(database.psql(in_step), "400");
}

#[test]
fn a_snapshot_that_missed_a_change_cannot_read_the_history_that_it_starts() {
    for change in
        ["SELECT", "INSERT INTO t VALUES (2, 2, 2)", "UPDATE t SET v = 2", "DELETE FROM t"]
    {
        let database = Database::fresh();
        database.execute(&format!("{PARTITIONED}; INSERT INTO t VALUES (1, 1, 1)"));
        let mut client = database.connect();
        client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT").unwrap();
        database.execute(change);
        client
            .batch_execute("CALL tally.keep_versions('t'); INSERT INTO t VALUES (3, 3, 3)")
            .unwrap();
        let outcome = client.query("SELECT id FROM tally.as_of(NULL::t, 0)", &[]);
        let outcome = outcome.map(|rows| rows.len()).map_err(|error| error.code().cloned());
        let failure = Err(Some(postgres::error::SqlState::T_R_SERIALIZATION_FAILURE));
        assert_eq!(outcome, if change == "SELECT" { Ok(1) } else { failure }, "{change}");
    }
}

#[test]
fn reindexing_the_history_concurrently_fails_no_reader_or_writer() {
    let database = Database::fresh();
    database.execute(&format!(
        "{PLAIN}; INSERT INTO t VALUES (1, 1, 0); CALL tally.keep_versions('t')"
    ));
    let (mut client, mut maintainer) = (database.connect(), database.connect());
    std::thread::scope(|scope| {
        let reindexing = scope.spawn(move || {
            for _ in 0..30 {
                maintainer.batch_execute("REINDEX SCHEMA CONCURRENTLY tally_history").unwrap();
            }
        });
        for version in (1..).take_while(|_| !reindexing.is_finished()) {
            client.batch_execute("UPDATE t SET v = v + 1").unwrap();
            assert_eq!(as_of(&mut client, (version - 1).into())[&1], (1, version - 1));
        }
    });
}
