//! What a trigger function is told, and which triggers a table has.

use pgrx::pg_sys::{self, CommandId, Oid};

use crate::pg::call::Call;
use crate::pg::error::{Report, SqlState};
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::{heap, names};

/// What happened to a table.
pub enum Event<'call> {
    Inserted(Row<'call>),
    Updated { old: Row<'call>, new: Row<'call> },
    Deleted(Row<'call>),
    AboutToTruncate,
}

/// One call of a trigger that fires after each row, or before TRUNCATE.
pub struct Firing<'call>(&'call pg_sys::TriggerData);

impl<'call> Firing<'call> {
    pub fn of(call: Call<'call>) -> Self {
        // SAFETY: the context is null or a node, whose tag gives its type.
        let data = unsafe {
            let context = (*call.as_raw()).context.as_ref();
            let context = context.filter(|node| node.type_ == pg_sys::NodeTag::T_TriggerData);
            context.map(|node| &*std::ptr::from_ref(node).cast::<pg_sys::TriggerData>())
        };
        let is_expected = |data: &&pg_sys::TriggerData| {
            let rest =
                data.tg_event & (pg_sys::TRIGGER_EVENT_ROW | pg_sys::TRIGGER_EVENT_TIMINGMASK);
            match data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
                pg_sys::TRIGGER_EVENT_TRUNCATE => rest == pg_sys::TRIGGER_EVENT_BEFORE,
                _ => rest == pg_sys::TRIGGER_EVENT_ROW | pg_sys::TRIGGER_EVENT_AFTER,
            }
        };
        Self(data.filter(is_expected).unwrap_or_else(|| {
            let message = "the function must be fired after each row, or before TRUNCATE";
            Report::new(SqlState::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, message).raise()
        }))
    }

    pub fn table(&self) -> Oid {
        // SAFETY: the table is open during the call.
        unsafe { (*self.0.tg_relation).rd_id }
    }

    pub fn name(&self) -> String {
        // SAFETY: the trigger's definition is live during the call.
        unsafe { names::read((*self.0.tg_trigger).tgname) }
    }

    #[inline]
    pub fn event(&self) -> Event<'call> {
        // SAFETY: each kind of event fills the slots that are read for it, for the whole call.
        unsafe {
            let row = || Row::new(self.0.tg_trigslot);
            match self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
                pg_sys::TRIGGER_EVENT_INSERT => Event::Inserted(row()),
                pg_sys::TRIGGER_EVENT_DELETE => Event::Deleted(row()),
                pg_sys::TRIGGER_EVENT_UPDATE => {
                    Event::Updated { old: row(), new: Row::new(self.0.tg_newslot) }
                }
                _ => Event::AboutToTruncate,
            }
        }
    }

    /// The command that made the change to a heap. Later commands may have run since.
    pub fn command(&self) -> CommandId {
        match self.event() {
            // SAFETY: the trigger fires because this transaction ended the row.
            Event::Updated { old, .. } | Event::Deleted(old) => unsafe {
                heap::ending_command(old)
            },
            Event::Inserted(row) if let heap::Origin::Command(command) = heap::Origin::of(row) => {
                command
            }
            _ => crate::pg::transaction::command(),
        }
    }

    /// Whether the statement that fired this was itself run by a trigger.
    pub fn is_nested(&self) -> bool {
        // SAFETY: the function takes no arguments, and returns an integer.
        unsafe { pgrx::direct_function_call::<i32>(pg_sys::pg_trigger_depth, &[]) > Some(1) }
    }
}

/// Whether an AFTER trigger of a table, deferred or not, has yet to fire or is firing.
pub fn is_any_due(table: Oid) -> bool {
    // SAFETY: the function accepts any OID.
    unsafe { pg_sys::AfterTriggerPendingOnRel(table) }
}

/// The names of a table's triggers, with those that a partition has from its parent.
pub fn names_on(table: &Relation) -> Vec<String> {
    // SAFETY: the relation is open, and nothing here can make the server rebuild its triggers.
    let raw: Vec<_> = unsafe {
        let Some(all) = (*table.as_raw()).trigdesc.as_ref() else { return Vec::new() };
        let all = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize);
        all.iter().map(|trigger| std::ffi::CStr::from_ptr(trigger.tgname).to_owned()).collect()
    };
    raw.iter().map(|name| crate::pg::text::from_server(name.to_bytes())).collect()
}

/// The functions that a table's triggers call.
pub fn functions_on(table: &Relation) -> Vec<Oid> {
    // SAFETY: as in `names_on`.
    unsafe {
        let Some(all) = (*table.as_raw()).trigdesc.as_ref() else { return Vec::new() };
        let all = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize);
        all.iter().map(|trigger| trigger.tgfoid).collect()
    }
}
