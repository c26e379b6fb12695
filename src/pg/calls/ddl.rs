//! What the DDL did that an event trigger has fired for.

use pgrx::pg_sys::{self, AlterTableType, NodeTag, Oid};

use crate::pg::{names, nodes, sql, version};

/// A command that has just run.
pub struct Command {
    /// The relation, type or schema that it made or altered. For a trigger, its table.
    pub object: Oid,
    pub steps: Vec<Step>,
}

/// Those parts of a command that the catalogs do not show afterwards.
#[derive(Clone, PartialEq)]
pub enum Step {
    Created,
    /// The domain got a constraint.
    Constrained,
    Attached(Oid),
    Detached(Oid),
    /// The column was converted without USING.
    Retyped(String),
    /// The column was converted by `USING column::its_new_type`.
    Cast(String),
    /// The column's values were computed anew by some other expression.
    Computed(String),
}

/// The commands of a `ddl_command_end` event. Anywhere else this raises an error.
pub fn commands() -> Vec<Command> {
    let query = "SELECT coalesce((SELECT tgrelid FROM pg_trigger
                                  WHERE oid = objid AND classid = 'pg_trigger'::regclass), objid), command
                 FROM pg_event_trigger_ddl_commands()
                 WHERE classid IN ('pg_class'::regclass, 'pg_trigger'::regclass, 'pg_namespace'::regclass,
                                   'pg_type'::regclass)";
    let mut found = Vec::new();
    sql::stream(query, |row| {
        let (object, command) = row.get(0).zip(row.get(1)).expect("neither is null");
        let command = command.datum(pg_sys::PG_DDL_COMMANDOID);
        found.push((object.oid(), command.cast_mut_ptr::<pg_sys::CollectedCommand>()));
    });
    // SAFETY: the server keeps its commands until the event ends. Names in them are looked up only
    // here, under the user's `search_path`.
    let read = |(object, command): (_, *mut pg_sys::CollectedCommand)| unsafe {
        let tree = (*command).parsetree;
        let steps = match tree.as_ref().map(|node| node.type_) {
            Some(NodeTag::T_CreateStmt) => vec![Step::Created],
            Some(NodeTag::T_AlterTableStmt) => {
                let parts = (*tree.cast::<pg_sys::AlterTableStmt>()).cmds;
                nodes::items(parts).iter().filter_map(|&part| step(&*part)).collect()
            }
            Some(NodeTag::T_AlterDomainStmt)
                if b"CO".contains(&((*tree.cast::<pg_sys::AlterDomainStmt>()).subtype as u8)) =>
            {
                vec![Step::Constrained]
            }
            _ => Vec::new(),
        };
        Command { object, steps }
    };
    found.into_iter().map(read).collect()
}

/// # Safety
/// `part` must be as the parser made it.
unsafe fn step(part: &pg_sys::AlterTableCmd) -> Option<Step> {
    // SAFETY: the subtype gives the type of the definition, and each tag that of its node.
    unsafe {
        let partition = || {
            let name = (*part.def.cast::<pg_sys::PartitionCmd>()).name;
            let no_lock = pg_sys::NoLock as pg_sys::LOCKMODE;
            pg_sys::RangeVarGetRelidExtended(name, no_lock, 0, None, std::ptr::null_mut())
        };
        match part.subtype {
            AlterTableType::AT_AttachPartition => Some(Step::Attached(partition())),
            AlterTableType::AT_DetachPartition | AlterTableType::AT_DetachPartitionFinalize => {
                Some(Step::Detached(partition()))
            }
            AlterTableType::AT_AlterColumnType => {
                let (name, column) =
                    (names::read(part.name), &*part.def.cast::<pg_sys::ColumnDef>());
                let Some(using) = column.raw_default.as_ref().filter(|it| !is_column(it, &name))
                else {
                    return Some(Step::Retyped(name));
                };
                let is_cast = nodes::downcast::<pg_sys::TypeCast>(using).is_some_and(|cast| {
                    let resolve = |name| {
                        let (mut oid, mut modifier) = (Oid::INVALID, 0);
                        pg_sys::typenameTypeIdAndMod(
                            std::ptr::null_mut(),
                            name,
                            &mut oid,
                            &mut modifier,
                        );
                        (oid, modifier)
                    };
                    is_column(&*cast.arg, &name)
                        && resolve(cast.typeName) == resolve(column.typeName)
                });
                Some(if is_cast { Step::Cast(name) } else { Step::Computed(name) })
            }
            other if version::sets_expression(other) => {
                Some(Step::Computed(names::read(part.name)))
            }
            _ => None,
        }
    }
}

/// # Safety
/// `node` must be as the parser made it.
unsafe fn is_column(node: &pg_sys::Node, name: &str) -> bool {
    // SAFETY: a column reference lists nodes, and each tag gives its node's type.
    unsafe {
        nodes::downcast::<pg_sys::ColumnRef>(node).is_some_and(|column| {
            let [field] = nodes::items::<pg_sys::Node>(column.fields) else { return false };
            nodes::downcast::<pg_sys::String>(*field).is_some_and(|it| names::read(it.sval) == name)
        })
    }
}
