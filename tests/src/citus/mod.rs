//! pg_tally on a Citus coordinator with two workers, against the answers of one plain server.
//! `make test-citus` runs these; everywhere else they are ignored.

mod aggregates;
mod cube_tag;
mod storage;
mod traffic;

use postgres::Client;

use crate::support::{Cluster, Database, rows};

struct Citus {
    coordinator: Database,
    /// A database on a server that has no Citus, for the right answers.
    alone: Database,
    _nodes: [Cluster; 3],
}

impl Citus {
    fn start() -> Self {
        let nodes = [(); 3].map(|()| {
            let node = Cluster::start(&[
                "shared_preload_libraries = 'citus, pg_tally'",
                "citus.node_conninfo = 'sslmode=disable'",
                "statement_timeout = '1min'",
            ]);
            node.database("postgres").psql(&format!(
                "CREATE EXTENSION citus;
                 ALTER SYSTEM SET citus.local_hostname = '{}';
                 SELECT pg_reload_conf();",
                node.host().display()
            ));
            node
        });
        let coordinator = nodes[0].database("postgres");
        let [first, second, third] = nodes.each_ref().map(|node| node.host().display());
        coordinator.psql(&format!(
            "SELECT citus_set_coordinator_host('{first}', 5432);
             SELECT citus_add_node('{second}', 5432);
             SELECT citus_add_node('{third}', 5432);
             CREATE EXTENSION pg_tally;"
        ));
        Self { coordinator, alone: Database::fresh(), _nodes: nodes }
    }

    fn on_both(&self, script: &str) {
        self.alone.psql(script);
        self.coordinator.psql(script);
    }

    fn distribute(&self, table: &str, column: &str, shards: u32) {
        self.coordinator.psql(&format!(
            "SELECT create_distributed_table('{table}', '{column}', shard_count => {shards});
             SELECT truncate_local_data_after_distributing_table('{table}');
             ANALYZE {table};"
        ));
    }

    /// From Citus 15, workers can send an `internal` state.
    fn sends_states(&self) -> bool {
        let setting = "citus.allow_aggregate_worker_combine_on_internal_types";
        self.coordinator.psql(&format!("SELECT current_setting('{setting}', true)")) == "on"
    }

    /// Runs the statements in turn, in one session on each side.
    #[track_caller]
    fn assert_same(&self, statements: impl IntoIterator<Item = impl AsRef<str>>) {
        let (mut alone, mut coordinator) = (self.alone.connect(), self.coordinator.connect());
        let mut faults = String::new();
        for sql in statements {
            let sql = sql.as_ref();
            let expected = sorted_rows(&mut alone, sql).unwrap_or_else(|it| panic!("{sql}\n{it}"));
            match sorted_rows(&mut coordinator, sql) {
                Ok(found) if found == expected => {}
                Ok(found) => {
                    let pair = found.iter().zip(&expected).find(|(found, right)| found != right);
                    let (found, right) = (found.len(), expected.len());
                    faults += &format!(
                        "{sql}\n  {found} rows for {right}; {:.300}\n",
                        format!("{pair:?}")
                    );
                }
                Err(error) => faults += &format!("{sql}\n  {error}\n"),
            }
        }
        assert!(faults.is_empty(), "\n{faults}");
    }
}

fn sorted_rows(client: &mut Client, sql: &str) -> Result<Vec<String>, String> {
    let mut rows = rows(client, sql)?;
    rows.sort();
    Ok(rows)
}
