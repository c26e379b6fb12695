//! Upserts and versioned tables, beside a model and across crashes, restores and other sessions.

mod concurrency;
mod durability;
mod model;

use std::collections::BTreeMap;

use postgres::GenericClient;

/// The rows of the table `t (id, at, v)`, by their key.
type State = BTreeMap<i32, (i32, i32)>;

const PLAIN: &str = "CREATE TABLE t (id integer PRIMARY KEY, at integer, v integer)";
const PARTITIONED: &str = "
    CREATE TABLE t (id integer PRIMARY KEY, at integer, v integer) PARTITION BY RANGE (id);
    CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (30);
    CREATE TABLE t_high (v integer, at integer, id integer NOT NULL);
    ALTER TABLE t ATTACH PARTITION t_high FOR VALUES FROM (30) TO (MAXVALUE)";

fn read(client: &mut impl GenericClient, source: &str) -> State {
    let rows = client.query(&format!("SELECT id, at, v FROM {source}"), &[]).unwrap();
    let state: State = rows.iter().map(|row| (row.get(0), (row.get(1), row.get(2)))).collect();
    assert_eq!(state.len(), rows.len(), "{source} has a key twice");
    state
}

fn as_of(client: &mut impl GenericClient, version: i64) -> State {
    read(client, &format!("tally.as_of(NULL::t, {version})"))
}

fn newest(client: &mut impl GenericClient) -> i64 {
    client.query_one("SELECT max(version) FROM tally.history('t')", &[]).unwrap().get(0)
}

/// Takes `state` from one version to another by `tally.changes`, whose old rows must be its own.
fn follow(client: &mut impl GenericClient, state: &mut State, since: i64, until: i64) {
    let query =
        "SELECT operation, coalesce((old).id, (new).id), (old).at, (old).v, (new).at, (new).v
                 FROM tally.changes(NULL::t, $1, $2)";
    for row in client.query(query, &[&since, &until]).unwrap() {
        let side = |at| row.get::<_, Option<i32>>(at).zip(row.get::<_, Option<i32>>(at + 1));
        let (id, old, new) = (row.get(1), side(2), side(4));
        let operation = if old.is_none() { "insert" } else { new.map_or("delete", |_| "update") };
        assert_eq!((row.get(0), state.remove(&id)), (operation, old), "{id}, {since} to {until}");
        assert_ne!(old, new);
        state.extend(new.map(|new| (id, new)));
    }
}

/// An upsert of `(id, at, v)` by `at`, in which a negative `v` deletes.
fn upsert(rows: &[(i32, i32, i32)]) -> String {
    let values: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
    let query = format!("SELECT * FROM (VALUES {}) AS batch (id, at, v)", values.join(", "));
    format!("CALL tally.upsert('t', '{query}', 'at', 'v < 0')")
}
