//! `cube_tag`: a cube of distinct counts as numbered rows, with each cell's dimensions in jsonb.
//!
//! It runs the plain query as the caller, so rights, row security and snapshots are PostgreSQL's.
//! On Citus it runs one of the equivalent queries in [`shards`].

mod cells;
mod request;
mod shards;

use crate::pg::call::{Argument, Call, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::rows::Table;
use crate::pg::scratch::Scratch;
use crate::pg::settings;
use crate::pg::spi::{Access, Spi};
use cells::Cells;
use request::Request;

sql_functions! {
    "cube_tag" => cube_tag,
}

fn cube_tag(call: Call) {
    let source = required(call, 0, "source");
    let distinct_column: String = required(call, 1, "distinct_column");
    let group_by: String = required(call, 2, "group_by");
    let filter: Option<String> = call.nullable(3);
    let mut result = Table::returned_by(call);

    Spi::connect(|spi| {
        let request = Request::check(source, &distinct_column, &group_by, filter.as_deref());
        let statement = spi.prepare(&request.sql, &[]);
        let plan = || crate::tagging::forced(|| statement.plan(spi));
        if request.is_distributed {
            // Shards send their groups in hash order, which can stall a hash table for minutes.
            settings::with(&[(c"enable_hashagg", "off")], plan);
        } else {
            plan();
        }
        let columns = statement.query_columns().expect("the request is a query");
        let mut cells = Cells::new(&request.keys, &columns);
        Scratch::with(|scratch| {
            spi.run(&statement, Access::Read, &[], |row| scratch.run(|| cells.add(row)));
        });
        cells.number_into(&mut result);
    });
}

fn required<'call, T: Argument<'call>>(call: Call<'call>, index: usize, name: &str) -> T {
    call.nullable(index).unwrap_or_else(|| {
        let message = format!("argument \"{name}\" of cube_tag must not be null");
        Report::new(SqlState::ERRCODE_NULL_VALUE_NOT_ALLOWED, message).raise()
    })
}
