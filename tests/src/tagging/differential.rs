//! Generated queries must give what PostgreSQL alone gives, however they are run.
//!
//! The server compares the results, by each type's own equality. `TALLY_SEEDS=100..200` runs
//! other seeds than the usual ones.

use fastrand::Rng;
use postgres::{Client, SimpleQueryMessage};

use super::queries::{self, Delivery, Grouping, Query};
use super::{PARALLEL, SERIAL, WHATEVER_THE_COST, tables};
use crate::support::Database;

const QUERIES_PER_TABLE: usize = 8;
const CUBES_PER_TABLE: usize = 2;

const PLAIN: &str = "RESET ALL; SET tally.accelerate = off; SET jit = off";
const TINY: &str = "SET work_mem = '64kB'; SET hash_mem_multiplier = 1";
const LARGE: &str = "SET work_mem = '256MB'";
const NO_LEADER: &str = "SET parallel_leader_participation = off";
const MODES: &[&[&str]] = &[
    &[SERIAL, LARGE],
    &[SERIAL, TINY],
    &[PARALLEL, LARGE],
    &[PARALLEL, TINY],
    &[PARALLEL, LARGE, NO_LEADER],
    &[PARALLEL, TINY, NO_LEADER],
];

/// A connection that says which case it was on when something goes wrong.
struct Session {
    client: Client,
    case: String,
}

impl Session {
    fn new() -> Self {
        let mut session = Self { client: Database::fresh().connect(), case: String::new() };
        session.run("LOAD 'pg_tally'");
        session.run(tables::TYPES);
        session
    }

    /// The rows, with `|` between values.
    #[track_caller]
    fn run(&mut self, sql: &str) -> Vec<String> {
        let messages = self.client.simple_query(sql);
        let messages = messages.unwrap_or_else(|error| panic!("{}\n{sql}\n{error:#?}", self.case));
        let rows = messages.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        });
        let show = |row: postgres::SimpleQueryRow| {
            (0..row.len()).map(|at| row.get(at).unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        rows.map(show).collect()
    }

    #[track_caller]
    fn expect_none(&mut self, fault: &str, sql: &str) {
        let rows =
            self.run(&format!("SELECT left(found::text, 300) FROM ({sql}) AS found LIMIT 5"));
        assert!(rows.is_empty(), "{}\n{fault}:\n{}", self.case, rows.join("\n"));
    }

    /// Puts the query's rows in a new table, and returns its plan.
    fn store(&mut self, table: &str, query: &Query) -> String {
        const EXPLAIN: &str = "EXPLAIN (ANALYZE, TIMING OFF)";
        let (create, sql) = (format!("CREATE TEMP TABLE {table} AS"), &query.sql);
        self.run(&format!("DROP TABLE IF EXISTS {table}"));
        let steps = match query.delivery {
            Delivery::CreateTableAs => format!("{EXPLAIN} {create} {sql}"),
            Delivery::Prepared => format!(
                "SET plan_cache_mode = force_generic_plan; PREPARE generic (integer) AS {sql};
                 CREATE TEMP TABLE first_run AS EXECUTE generic (5); DROP TABLE first_run;
                 {EXPLAIN} {create} EXECUTE generic (0); DEALLOCATE generic"
            ),
            Delivery::Cursor => format!(
                "{create} {sql} WITH NO DATA; EXPLAIN DECLARE rows CURSOR FOR {sql};
                 DO $$ DECLARE cell {table}; BEGIN
                    FOR cell IN {sql} LOOP INSERT INTO {table} VALUES (cell.*); END LOOP;
                 END $$"
            ),
        };
        self.run(&steps).join("\n")
    }

    fn column_types(&mut self, table: &str) -> Vec<String> {
        self.run(&format!(
            "SELECT attname, format_type(atttypid, atttypmod), attcollation FROM pg_attribute
             WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
        ))
    }
}

#[test]
fn plain_sql_gives_the_same_rows_and_types_with_the_node() {
    let mut session = Session::new();
    let (mut runs, mut on_node, mut in_parallel, mut spilled) = (0, 0, 0, 0);
    for seed in crate::support::seeds(0..2 * tables::SEEDS_FOR_ALL_KINDS) {
        let random = &mut Rng::with_seed(seed);
        session.run(&tables::create(seed, random));
        for _ in 0..QUERIES_PER_TABLE {
            let query = Query::new(random);
            session.case = format!("seed {seed}: {}", query.sql);
            session.run(PLAIN);
            assert!(!session.store("theirs", &query).contains("Tally"));

            // Two modes that differ in both ways, so that the time goes to more queries.
            let first = random.usize(..2);
            for mode in [MODES[first], MODES[3 - first + 2 * random.usize(..2)]] {
                let settings = format!("RESET ALL; {WHATEVER_THE_COST}; {}", mode.join("; "));
                session.case = format!("seed {seed}: {settings}; {}", query.sql);
                session.run(&settings);
                let plan = session.store("ours", &query);
                session.case += &format!("\n{plan}");
                session.run(PLAIN);

                let types = (session.column_types("ours"), session.column_types("theirs"));
                assert_eq!(types.0, types.1, "{}", session.case);
                session.expect_none("only we have", "TABLE ours EXCEPT ALL TABLE theirs");
                session.expect_none("we lack", "TABLE theirs EXCEPT ALL TABLE ours");
                for sql in &query.foreign_spellings {
                    session.expect_none("a key is spelled as in another group", sql);
                }
                let is_ours = plan.contains("Tally");
                runs += 1;
                on_node += usize::from(is_ours);
                in_parallel += usize::from(is_ours && super::ran_in_parallel(&plan));
                spilled += usize::from(is_ours && super::spilled(&plan));
            }
        }
    }
    let counts =
        format!("{runs} runs, {on_node} on the node, {in_parallel} parallel, {spilled} spilled");
    println!("{counts}");
    assert!(on_node * 4 > runs * 3 && in_parallel * 5 > runs && spilled * 10 > runs, "{counts}");
}

#[test]
fn cube_tag_numbers_the_plain_querys_cells_in_order() {
    let mut session = Session::new();
    for seed in crate::support::seeds(0..2 * tables::SEEDS_FOR_ALL_KINDS) {
        let random = &mut Rng::with_seed(seed);
        session.run(&tables::create(seed, random));
        for _ in 0..CUBES_PER_TABLE {
            let (grouping, id) = (Grouping::new(random), queries::id_column(random));
            let filter = if random.bool() { queries::condition(random) } else { "true" };
            let (clause, g) = (&grouping.clause, grouping.id());

            // For each key that a cell is grouped by, the JSON of every row in it.
            let spellings = grouping.keys.iter().map(|key| {
                format!(
                    "|| CASE GROUPING({key}) WHEN 1 THEN '{{}}' ELSE jsonb_build_object($${key}$$,
                        jsonb_agg(DISTINCT coalesce(to_jsonb({key}), 'null')::text COLLATE \"C\")) END"
                )
            });
            let order = [std::slice::from_ref(&g), &grouping.keys].concat().join(", ");
            session.case = format!("seed {seed}");
            session.run(&format!(
                "{PLAIN}; DROP TABLE IF EXISTS theirs; CREATE TEMP TABLE theirs AS
                 SELECT row_number() OVER (ORDER BY {order}) AS cube_id, {g} AS grouping_id,
                        count(DISTINCT {id}) AS distinct_count, '{{}}'::jsonb {} AS spellings
                 FROM facts WHERE {filter} GROUP BY {clause}",
                spellings.collect::<String>()
            ));

            for source in ["facts", "partitioned"] {
                let call = format!("cube_tag('{source}', '{id}', $${clause}$$, $${filter}$$)");
                let mode = random.choice(MODES).unwrap().join("; ");
                session.case = format!("seed {seed}: {mode}; {call}");
                session.run(&format!(
                    "{mode}; DROP TABLE IF EXISTS ours; CREATE TEMP TABLE ours AS SELECT * FROM {call}; {PLAIN}"
                ));
                session.expect_none(
                    "cells differ",
                    "SELECT * FROM ours FULL JOIN theirs USING (cube_id, grouping_id, distinct_count)
                     WHERE dims IS NULL OR spellings IS NULL OR EXISTS (
                        SELECT FROM jsonb_each(dims) AS shown FULL JOIN jsonb_each(spellings) AS seen USING (key)
                        WHERE (seen.value ? shown.value::text) IS NOT TRUE)",
                );
            }
        }
    }
}
