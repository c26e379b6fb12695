//! Precomputed cubes, and plain SQL answered from them.
//!
//! A [`definition`] names dimensions and measures of a table. [`choosing`] picks its cuboids, and a
//! [`refresh`] has [`build`] put their cells in [`storage`], segment by segment. [`changes`] knows
//! which segments are stale.
//!
//! [`route`] rewrites a query to merge cells in place of aggregating rows. At execution, a [`scan`]
//! supplies the cells: stored ones where they are fresh, and others built from live rows.

mod build;
mod changes;
mod choosing;
mod commands;
mod definition;
mod refresh;
mod reports;
mod route;
mod scan;
mod storage;
mod verify;

pub use commands::{forget_dropped, refresh_if_idle};

use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::rows::Table;

sql_functions! {
    "create_cube" => commands::create,
    "refresh_cube" => |call: Call| commands::refresh(call.required(0, "name"), call.required(1, "full")),
    "drop_cube" => |call: Call| commands::drop(call.required(0, "name")),
    "estimate_cube" => |call| Table::returned_by(call).push_json(reports::estimate(call)),
    "list_cuboids" => |call| Table::returned_by(call).push_json(reports::allowed_cuboids(call)),
    "describe_cube" => |call: Call| Table::returned_by(call).push_json(reports::cube(call.arg(0))),
    "describe_cuboids" => |call: Call| Table::returned_by(call).push_json(reports::cuboids(call.arg(0))),
    "describe_segments" => |call: Call| Table::returned_by(call).push_json(reports::segments(call.arg(0))),
    "verify_cube" => |call: Call| verify::verify(call.arg(0), &mut Table::returned_by(call)),
    "explain" => |call: Call| route::explain(&call.arg::<String>(0)),
    "note_change" => changes::noting::note_change,
    "first_argument" => |call: Call| call.arg::<pgrx::pg_sys::Datum>(0),
    "ignore_row" => |_| (),
    "not_callable" => not_callable,
}

pub fn init() {
    changes::noting::init();
    route::init();
    scan::init();
}

/// The body of functions that are only there to be named.
fn not_callable(_: Call) {
    Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, "only pg_tally itself can use this")
        .raise()
}
