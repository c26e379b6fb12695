//! Random transactions, beside a list of whole copies of the table.

use fastrand::Rng;

use super::{PARTITIONED, PLAIN, State, as_of, follow, newest, read, upsert};
use crate::support::Database;

const KEYS: i32 = 60;

/// The table in one transaction, and the keys whose rows that has changed.
#[derive(Clone)]
struct Draft {
    rows: State,
    touched: std::collections::BTreeSet<i32>,
}

impl Draft {
    fn set(&mut self, id: i32, row: Option<(i32, i32)>) {
        let old = match row {
            Some(row) => self.rows.insert(id, row),
            None => self.rows.remove(&id),
        };
        if old != row {
            self.touched.insert(id);
        }
    }

    /// Does a random statement, and returns its SQL.
    fn step(&mut self, rng: &mut Rng, versions: &[State], oldest: usize) -> String {
        let (low, other) = (rng.i32(0..KEYS), rng.i32(0..KEYS));
        let high = low + rng.i32(0..20);
        let chosen: State = self.rows.range(low..=high).map(|(&id, &row)| (id, row)).collect();
        match rng.u32(0..20) {
            0..4 => {
                let v = rng.i32(0..3);
                chosen.iter().for_each(|(&id, &(at, _))| self.set(id, Some((at, v))));
                format!("UPDATE t SET v = {v} WHERE id BETWEEN {low} AND {high}")
            }
            4..6 => {
                chosen.keys().for_each(|&id| self.set(id, None));
                format!("DELETE FROM t WHERE id BETWEEN {low} AND {high}")
            }
            6..9 if !self.rows.contains_key(&other) => {
                if let Some(&row) = self.rows.get(&low) {
                    self.set(low, None);
                    self.set(other, Some(row));
                }
                format!("UPDATE t SET id = {other} WHERE id = {low}")
            }
            9..12 => {
                (low..=high).for_each(|id| self.set(id, Some((0, id % 3))));
                format!(
                    "INSERT INTO t SELECT id, 0, id % 3 FROM generate_series({low}, {high}) AS id
                     ON CONFLICT (id) DO UPDATE SET at = 0, v = excluded.v"
                )
            }
            12 => {
                self.rows.clone().keys().for_each(|&id| self.set(id, None));
                "TRUNCATE t".into()
            }
            13..15 => {
                let version = rng.usize(oldest..versions.len());
                (0..2 * KEYS).for_each(|id| self.set(id, versions[version].get(&id).copied()));
                format!("CALL tally.restore('t', {version})")
            }
            _ => self.upsert(rng),
        }
    }

    fn upsert(&mut self, rng: &mut Rng) -> String {
        let salt = rng.i32(0..5);
        // Rows that tie on `at` must be the same.
        let row = |_| {
            let (id, at) = (rng.i32(0..KEYS), rng.i32(0..6));
            (id, at, (id + at + salt) % 5 - 1)
        };
        let batch: Vec<_> = (0..25).map(row).collect();
        for &(id, at, v) in &batch {
            let is_latest = batch.iter().all(|other| other.0 != id || other.1 <= at);
            if is_latest && self.rows.get(&id).is_none_or(|stored| stored.0 <= at) {
                self.set(id, (v >= 0).then_some((at, v)));
            }
        }
        upsert(&batch)
    }

    /// Keys inserted, updated and deleted.
    fn counts(&self, before: &State) -> [i64; 3] {
        [(false, true), (true, true), (true, false)].map(|wanted| {
            let is_wanted =
                |id: &&i32| (before.contains_key(id), self.rows.contains_key(id)) == wanted;
            self.touched.iter().filter(is_wanted).count() as i64
        })
    }
}

fn run(seed: u64) {
    let (database, mut rng) = (Database::fresh(), Rng::with_seed(seed));
    database.execute([PLAIN, PARTITIONED][seed as usize % 2]);
    database.execute("INSERT INTO t SELECT id, 1, 0 FROM generate_series(0, 40) AS id; CALL tally.keep_versions('t')");
    let mut client = database.connect();
    let (mut versions, mut oldest) = (vec![read(&mut client, "t")], 0);
    for turn in 0..80 {
        let before = versions[versions.len() - 1].clone();
        let mut draft = Draft { rows: before.clone(), touched: Default::default() };
        let mut script = String::from("BEGIN");
        for _ in 0..rng.u32(1..6) {
            script += &match rng.u32(0..5) {
                0 => format!(
                    "; SAVEPOINT s; {}; ROLLBACK TO s",
                    draft.clone().step(&mut rng, &versions, oldest)
                ),
                1 => {
                    format!("; SAVEPOINT s; {}; RELEASE s", draft.step(&mut rng, &versions, oldest))
                }
                _ => format!("; {}", draft.step(&mut rng, &versions, oldest)),
            };
        }
        let context = format!("seed {seed}, turn {turn}: {script}");
        client.batch_execute(&script).expect(&context);
        assert_eq!(read(&mut client, "t"), draft.rows, "{context}");
        let version = rng.usize(oldest..versions.len());
        assert_eq!(as_of(&mut client, version as i64), versions[version], "{context}");

        let (commits, counts) = (rng.u32(0..8) > 0, draft.counts(&before));
        client.batch_execute(if commits { "COMMIT" } else { "ROLLBACK" }).expect(&context);
        if commits && counts != [0; 3] {
            versions.push(draft.rows);
            let query = "SELECT inserted, updated, deleted FROM tally.history('t') ORDER BY version DESC LIMIT 1";
            let row = client.query_one(query, &[]).unwrap();
            assert_eq!([0, 1, 2].map(|at| row.get::<_, i64>(at)), counts, "{context}");
        }
        assert_eq!(newest(&mut client), versions.len() as i64 - 1, "{context}");

        let since = rng.usize(oldest..versions.len());
        let (until, mut state) = (rng.usize(since..versions.len()), versions[since].clone());
        follow(&mut client, &mut state, since as i64, until as i64);
        assert_eq!(state, versions[until], "{context}");

        if turn % 25 == 24 {
            let id = rng.i32(0..KEYS);
            oldest = since;
            database.execute(&format!(
                "ALTER TABLE tally_history.versions_1 DROP CONSTRAINT IF EXISTS own_entries;
                UPDATE tally_history.versions_1 SET committed_at = '2001-01-01' WHERE version <= {oldest};
                 CALL tally.compact('t'); CALL tally.erase('t', 'id = {id}')"
            ));
            if versions[versions.len() - 1].contains_key(&id) {
                versions.push(versions[versions.len() - 1].clone());
            }
            versions.iter_mut().for_each(|state| _ = state.remove(&id));
            database.execute("VACUUM");
        }
    }
    for (version, state) in versions.iter().enumerate().skip(oldest) {
        assert_eq!(as_of(&mut client, version as i64), *state, "seed {seed}, version {version}");
    }
}

#[test]
fn every_version_count_and_change_agrees_with_whole_copies() {
    crate::support::seeds(0..6).for_each(run);
}
