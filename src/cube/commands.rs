//! Creating, refreshing and dropping cubes. All three hold the cube's lock for refreshing.

use pgrx::pg_sys::Oid;

use super::changes::triggers;
use super::definition::{Definition, Fold, Request};
use super::refresh;
use super::storage::{Table, cubes_with_storage};
use crate::pg::call::Call;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::relation::{self, Relation};
use crate::pg::transaction::{self, Lock};
use crate::pg::{names, snapshot, sql};

pub fn create(call: Call) {
    transaction::require_writable(c"CALL tally.create_cube()");
    let name = names::parse_new_name(&call.required::<String>(0, "name")).unwrap_or_else(|| {
        Report::new(SqlState::ERRCODE_INVALID_TABLE_DEFINITION, "a cube cannot be temporary")
            .raise()
    });
    let requested = Request(call).definition();
    let counted =
        requested.facts.iter().filter(|fact| matches!(fact.fold, Fold::Distinct | Fold::Estimate));
    // An empty source would not show that a type cannot be counted.
    counted.for_each(|fact| _ = fact.key_type(Context::current()));
    let definition = Definition::load_owned(requested.create_view(&name));
    Lock::RefreshingCube(definition.view).acquire();
    triggers::create(&definition);
    forget_dropped();
    if call.required(11, "build") {
        refresh::refresh(&definition, true);
    }
}

pub fn refresh(cube: Oid, is_full: bool) {
    transaction::require_writable(c"CALL tally.refresh_cube()");
    refresh::refresh(&claim(cube), is_full);
}

/// The duty of `tally.maintain()`, which does not queue behind another refresh.
pub fn refresh_if_idle(cube: Oid) {
    if Lock::RefreshingCube(cube).try_acquire() {
        refresh(cube, false);
    }
}

pub fn drop(cube: Oid) {
    transaction::require_writable(c"CALL tally.drop_cube()");
    triggers::remove(cube, claim(cube).source);
    let name = Relation::locked(cube).qualified_name();
    sql::execute(&format!("DROP VIEW {name}"));
    forget_dropped();
}

/// Waits for the cube's lock before it takes one on the view, which a drop would wait for.
fn claim(cube: Oid) -> Definition {
    relation::require_owner(cube);
    Lock::RefreshingCube(cube).acquire();
    Definition::load_owned(cube)
}

/// Deletes the storage of cubes whose views are gone, as after `DROP TABLE ... CASCADE`.
pub fn forget_dropped() {
    for cube in snapshot::with_latest(cubes_with_storage).into_iter().map(Oid::from) {
        if relation::owner_of(cube).is_none() && Lock::RefreshingCube(cube).try_acquire() {
            snapshot::with_latest(|| {
                [Table::Pages, Table::State]
                    .into_iter()
                    .for_each(|table| table.delete(cube, None, |_| true));
            });
        }
    }
}
