//! Generated queries on generated tables, between generated changes.
//!
//! `TALLY_SEEDS=100..200` runs other seeds than the usual ones.

use fastrand::Rng;

use super::tables::{Source, ZONES, pick};
use super::{answer, assert_same, connect, queries, run};
use crate::support::{Database, seeds};

#[test]
fn generated_queries_give_the_tables_answer() {
    for seed in seeds(0..6) {
        let (mut rng, database) = (Rng::with_seed(seed), Database::fresh());
        let (source, mut client) = (Source::new(&mut rng), connect(&database));
        run(&mut client, &source.create(&mut rng, 3000));
        for round in 0..8 {
            let case = format!("seed {seed}, round {round}");
            let memory = pick(&mut rng, &["64kB", "4MB"]);
            run(&mut client, &format!("SET work_mem = '{memory}'"));
            for _ in 0..10 {
                let sql = queries::generate(&mut rng, &source);
                assert_same(&mut client, &sql, &case);
                // A plan that was made in the cube's zone must stay right in any other.
                run(&mut client, &format!("PREPARE kept AS {sql}; EXPLAIN EXECUTE kept"));
                run(&mut client, &format!("SET TimeZone = '{}'", pick(&mut rng, ZONES)));
                let mut cached = run(&mut client, "EXECUTE kept");
                cached.sort();
                assert_eq!(
                    Ok(cached),
                    answer(&mut client, "off", "EXECUTE kept"),
                    "{case}, elsewhere\n{sql}"
                );
                run(&mut client, &format!("DEALLOCATE kept; SET TimeZone = '{}'", source.zone));
            }
            for _ in 0..2 {
                run(&mut client, &source.change(&mut rng));
            }
        }
        run(&mut client, "CALL tally.refresh_cube('sales_cube')");
        assert_eq!(run(&mut client, "SELECT fresh FROM tally.cubes"), ["t"], "seed {seed}");
        assert_eq!(
            run(&mut client, "SELECT * FROM tally.verify_cube('sales_cube')"),
            [""; 0],
            "seed {seed}"
        );
    }
}
