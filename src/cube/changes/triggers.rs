//! The three row triggers of a cube: making them, finding them, and telling that they are intact.

use pgrx::pg_sys::{self, Oid};

use crate::cube::definition::Definition;
use crate::cube::storage::Stamp;
use crate::pg::catalog::{self, Trigger};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{names, snapshot, sql, table_query};

const OLD: i32 = 1;
const NEW: i32 = 2;
/// Each event, its bit in a trigger's type, and the rows that it marks.
const EVENTS: [(&str, u32, &[i32]); 3] = [
    ("insert", pg_sys::TRIGGER_TYPE_INSERT, &[NEW]),
    ("update", pg_sys::TRIGGER_TYPE_UPDATE, &[OLD, NEW]),
    ("delete", pg_sys::TRIGGER_TYPE_DELETE, &[OLD]),
];

/// Gives the source the triggers, which blocks its writers until the transaction ends.
pub fn create(definition: &Definition) {
    let (cube, source) = (Relation::locked(definition.view), Relation::locked(definition.source));
    let (table, cube_name) = (source.qualified_name(), cube.name());
    let column = definition.segment_column.and_then(Expr::column_number);
    let column = column.map(|number| names::quote(&source.column_name(number)));
    let note = |&row: &i32| {
        let row = if row == OLD { "OLD" } else { "NEW" };
        let segment = column.as_ref().map_or("NULL::integer, NULL".into(), |column| {
            format!("{row}.{column}, {}", names::literal(&definition.options.segment_rule()))
        });
        format!(
            "tally.note_change({}, {row}.tableoid, {segment})",
            names::literal(&cube.qualified_name())
        )
    };
    let mut taken = Vec::new();
    snapshot::with_latest(|| {
        catalog::each_trigger(source.oid(), |trigger| taken.push(trigger.name()))
    });
    // ALTER TABLE refuses a table that this process has open.
    drop(source);
    for (event, _, rows) in EVENTS {
        let name = |count: u32| {
            let label = if count == 1 { event.to_owned() } else { format!("{event}{count}") };
            names::compose("tally_cube", Some(&cube_name), Some(&label))
        };
        let name =
            names::quote(&(1..).map(name).find(|it| !taken.contains(it)).expect("one is free"));
        sql::execute(&format!(
            "CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW WHEN ({})
             EXECUTE FUNCTION tally.cube_trigger();
             ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}",
            rows.iter().map(note).collect::<Vec<_>>().join(" OR ")
        ));
    }
}

/// Drops the triggers of `cube` that `source` has.
pub fn remove(cube: Oid, source: Oid) {
    let mut found = Vec::new();
    snapshot::with_latest(|| {
        catalog::each_trigger(source, |trigger| {
            found.extend((cube_of(trigger.condition()) == Some(cube)).then(|| trigger.name()));
        });
    });
    for name in found {
        let table = Relation::open(source, TableLock::Read).qualified_name();
        sql::execute(&format!("DROP TRIGGER {} ON {table}", names::quote(&name)));
    }
}

/// The cubes whose triggers a table has. For a table without triggers this costs next to nothing.
pub fn cubes_on(table: &Relation) -> Vec<Oid> {
    let mut function = None;
    let conditions = table.trigger_conditions(|trigger| {
        trigger.tgtype as u32 & pg_sys::TRIGGER_TYPE_INSERT != 0
            && Some(trigger.tgfoid)
                == *function.get_or_insert_with(|| catalog::our_function("cube_trigger"))
    });
    conditions.into_iter().filter_map(cube_of).collect()
}

/// The arguments of each call in a condition that is nothing but calls of `note_change`.
fn calls_in(condition: Expr) -> Option<Vec<Vec<Expr>>> {
    let function = catalog::our_function("note_change")?;
    let parts = if let Shape::Or(parts) = condition.shape() { parts } else { vec![condition] };
    let arguments = |part: Expr| match part.shape() {
        Shape::Call(call) if call.function == function => Some(call.arguments),
        _ => None,
    };
    parts.into_iter().map(arguments).collect()
}

fn cube_of(condition: Expr) -> Option<Oid> {
    named_cube(&calls_in(condition)?[0])
}

fn named_cube(arguments: &[Expr]) -> Option<Oid> {
    let Shape::Constant(Some(cube)) = arguments[0].shape() else { return None };
    Some(Oid::from(cube.value() as u32))
}

/// The state of a cube's triggers on one table.
pub enum Watch {
    Intact(Stamp),
    /// These are enabled, but not for every writer.
    Partial(Vec<String>),
    Disabled,
    Missing,
}

impl Watch {
    /// As of the active snapshot. `table` is the source or a partition of it.
    pub fn of(definition: &Definition, table: &Relation) -> Self {
        let source = Relation::locked(definition.source);
        let column =
            table_query::for_partition(definition.segment_column.as_slice(), &source, table).pop();
        let rule = column.map(|_| definition.options.segment_rule());
        let notes_row = |arguments: &[Expr], row: i32| {
            let is_column = |argument: Expr, number| matches!(argument.shape(), Shape::Column(it) if (it.varno, it.varattno) == (row, number));
            named_cube(arguments) == Some(definition.view)
                && is_column(arguments[1], pg_sys::TableOidAttributeNumber as i16)
                && column
                    .and_then(Expr::column_number)
                    .is_none_or(|number| is_column(arguments[2], number))
                && (arguments[3].text() == rule && rule.is_some()
                    || rule.is_none() && arguments[3].is_null_constant())
        };
        let event_of = |trigger: &Trigger| {
            let calls =
                calls_in(trigger.condition()).filter(|_| trigger.fields.tgattr.dim1 == 0)?;
            EVENTS.iter().position(|&(_, bit, rows)| {
                trigger.fields.tgtype as u32 == bit | pg_sys::TRIGGER_TYPE_ROW
                    && calls.len() == rows.len()
                    && calls.iter().zip(rows).all(|(arguments, &row)| notes_row(arguments, row))
            })
        };
        let mut found = [None, None, None];
        catalog::each_trigger(table.oid(), |trigger| {
            if let Some(event) = event_of(&trigger) {
                let identity = (trigger.fields.oid.to_u32(), trigger.version);
                found[event] = Some((trigger.fields.tgenabled as u8, trigger.name(), identity));
            }
        });
        let Some(found) = found.into_iter().collect::<Option<Vec<_>>>() else {
            return Self::Missing;
        };
        let partial = found.iter().filter(|trigger| trigger.0 != pg_sys::TRIGGER_FIRES_ALWAYS);
        if found.iter().any(|trigger| trigger.0 == pg_sys::TRIGGER_DISABLED) {
            Self::Disabled
        } else if partial.clone().next().is_some() {
            Self::Partial(partial.map(|trigger| trigger.1.clone()).collect())
        } else {
            Self::Intact(Stamp {
                storage: table.storage(),
                triggers: found.iter().map(|it| it.2).collect(),
            })
        }
    }
}

/// Puts back triggers that were dropped, or that ENABLE TRIGGER left off for replication.
pub fn repair(definition: &Definition, leaves: &[Oid]) {
    for &table in std::iter::once(&definition.source).chain(leaves) {
        match snapshot::with_latest(|| Watch::of(definition, &Relation::locked(table))) {
            Watch::Missing if table == definition.source => {
                remove(definition.view, table);
                create(definition);
            }
            Watch::Partial(triggers) => {
                let table = Relation::locked(table).qualified_name();
                for name in triggers {
                    sql::execute(&format!(
                        "ALTER TABLE {table} ENABLE ALWAYS TRIGGER {}",
                        names::quote(&name)
                    ));
                }
            }
            _ => {}
        }
    }
}

impl Stamp {
    /// Whether `table` has had this storage and these triggers, untouched, up to the active snapshot.
    pub fn holds_for(&self, table: &Relation) -> bool {
        let mut unchanged = 0;
        catalog::each_trigger(table.oid(), |trigger| {
            unchanged += usize::from(
                self.triggers.contains(&(trigger.fields.oid.to_u32(), trigger.version)),
            );
        });
        self.storage == table.storage() && unchanged == self.triggers.len()
    }
}
