//! Cubes must give the table's answer, whatever is asked and whatever else is going on.

mod concurrency;
mod dashboards;
mod differential;
mod queries;
mod servers;
mod sizes;
mod soak;
mod tables;

use postgres::Client;

use crate::support::{Database, rows};

fn connect(database: &Database) -> Client {
    let mut client = database.connect();
    client.batch_execute("LOAD 'pg_tally'; SET jit = off; SET TimeZone = 'UTC'").unwrap();
    client
}

#[track_caller]
fn run(client: &mut Client, sql: &str) -> Vec<String> {
    rows(client, sql).unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// A query's rows as text, in order, with `tally.use_cubes` set to `mode`.
fn answer(client: &mut Client, mode: &str, sql: &str) -> Result<Vec<String>, String> {
    let accelerate = if mode == "off" { "off" } else { "on" };
    run(client, &format!("SET tally.use_cubes = {mode}; SET tally.accelerate = {accelerate}"));
    let mut rows = rows(client, sql)?;
    rows.sort();
    Ok(rows)
}

/// A cube must answer the query, with the rows and the column types that the table gives.
#[track_caller]
fn assert_same(client: &mut Client, sql: &str, case: &str) {
    let expected = answer(client, "off", sql).unwrap_or_else(|error| panic!("{sql}\n{error}"));
    let found =
        answer(client, "require", sql).unwrap_or_else(|error| panic!("{case}\n{sql}\n{error}"));
    if let Some(at) =
        (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at))
    {
        panic!(
            "{case}\n{sql}\nrow {at}: {:?} from the cube, {:?} from the table",
            found.get(at),
            expected.get(at)
        );
    }
}

/// The reference workload, with its cube.
fn load_events(database: &Database, rows: usize, cube_options: &str) {
    let mut psql = database.command("psql");
    let variables = [format!("--set=rows={rows}"), "--set=seed=7".into()];
    crate::support::run(psql.args(["-Xq", "--file=bench/workload/events.sql"]).args(variables));
    database.execute(&format!("CALL tally.create_cube({})", events_cube(cube_options)));
}

fn events_cube(options: &str) -> String {
    format!(
        "'events_cube', 'events', ARRAY['day', 'province', 'city', 'channel', 'platform', 'category', 'is_new'],
         ARRAY['count(DISTINCT user_id)', 'count(DISTINCT device_id)', 'count(*)', 'sum(amount)', 'min(amount)',
               'max(amount)'],
         segment_by => 'ts', bucket => 'day', time_zone => 'UTC' {options}"
    )
}
