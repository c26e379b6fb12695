//! The statements that BI tools send, from `bench/workload/dashboards.sql`.

use super::{answer, assert_same, connect, load_events, run};
use crate::support::{Database, checkout};

#[test]
fn each_statement_is_answered_or_refused_as_it_is_marked() {
    let database = Database::fresh();
    load_events(&database, 20_000, ", max_dimensions => 2, storage_budget => 100");
    let mut client = connect(&database);
    let script = std::fs::read_to_string(checkout().join("bench/workload/dashboards.sql")).unwrap();
    let statements: Vec<_> = script.split("\n\n").skip(1).collect();
    assert_eq!(statements.len(), 36);

    let changes = [
        "SELECT 'all segments are fresh'",
        "UPDATE events SET user_id = -user_id, device_id = device_id || 'x' WHERE day > '2026-03-27' AND category < 9",
        "UPDATE categories SET industry = 'moved' WHERE category < 3",
    ];
    for change in changes {
        run(&mut client, change);
        for statement in &statements {
            if statement.contains(" | cube | ") {
                assert_same(&mut client, statement, change);
            } else {
                let refusal = answer(&mut client, "require", statement).expect_err(statement);
                assert!(refusal.starts_with("0A000 ERROR: no cube can answer"), "{refusal}");
                assert_eq!(
                    answer(&mut client, "on", statement),
                    answer(&mut client, "off", statement)
                );
            }
        }
    }
}
