//! Creates partitions as they are needed, and retires them when they are past the retention.

use pgrx::pg_sys::Oid;
use tally_core::periods::{self, ListCalendar};

use super::attach::{self, NewPartition};
use super::layout::{self, Layout, Place};
use super::log::{self, Action, Entry, Subject};
use super::publication::{Draft, Spent};
use super::table::{self, Table};
use super::{patience, properties};
use crate::pg::error::{Report, SqlState};
use crate::pg::partitions::Bound;
use crate::pg::relation::{Relation, TableLock};
use crate::pg::{names, scan, snapshot, sql};

/// Each new partition holds several locks until the commit, and the server has room for few.
const PARTITIONS_PER_TRANSACTION: usize = 50;
const MOST_AHEAD: i32 = 1000;

/// What `tally.manage_partitions` was told.
pub struct Policy {
    ahead: u32,
    pub time_zone: String,
}

impl Policy {
    pub fn of(table: Oid) -> Option<Self> {
        let table = table.to_u32();
        let query = format!(
            "SELECT ahead, time_zone FROM tally.managed_tables WHERE parent = {table}::oid"
        );
        let row = sql::select(&query).pop()?;
        Some(Self { ahead: row.number(0), time_zone: row.text(1).to_owned() })
    }
}

pub fn ensure_partition(parent: Oid, value: Option<String>, width: Option<&str>) -> Oid {
    let value = value.unwrap_or_else(|| Report::null_argument("value").raise());
    let mut existing = None;
    let created = create(parent, |layout| {
        let key =
            if width.is_some() { layout.typed_start(&value) } else { layout.typed_key(&value) };
        let place = layout.place_or_plan(Some(key), width);
        existing = match place.unwrap_or_else(|refusal| refusal.raise()) {
            Place::Existing(partition) => Some(partition),
            Place::Planned(_) => None,
        };
    });
    existing.unwrap_or_else(|| created[0])
}

pub fn manage(parent: Oid, ahead: i32, time_zone: &str) {
    if !(0..=MOST_AHEAD).contains(&ahead) {
        let message = format!("ahead must be between 0 and {MOST_AHEAD}");
        Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message).raise();
    }
    let time_zone = crate::pg::calendar::zone_name(time_zone);
    let table = Table::claim(parent, |table| Layout::of(table).needs_to_create());
    log::write(&format!(
        "INSERT INTO tally.managed_tables VALUES ({}::oid, {ahead}, {})
         ON CONFLICT (parent) DO UPDATE SET ahead = excluded.ahead, time_zone = excluded.time_zone",
        parent.to_u32(),
        names::literal(&time_zone)
    ));
    if Layout::of(&table).partitions.default().is_none() {
        let default = [NewPartition::create_default(&table.relation())];
        patience::patiently(|locker| attach::attach(&table, &default, locker, Vec::new()));
    }
}

pub fn unmanage(parent: Oid) {
    Table::claim(parent, |table| vec![(table.oid, TableLock::Maintain)]);
    log::write(&format!(
        "DELETE FROM tally.managed_tables WHERE parent = {}::oid",
        parent.to_u32()
    ));
}

/// Creates the coming partitions, and those for rows in the default one. Tells whether there may
/// be more to create.
pub fn create_partitions(parent: Oid) -> bool {
    let Some(policy) = Policy::of(parent) else { return false };
    let created = create(parent, |layout| {
        plan_coming(layout, policy.ahead);
        plan_for_default_rows(layout);
    });
    // The first rows of a table show the format of its keys, and so what is to come.
    !created.is_empty()
}

/// Creates the partitions that `plan` plans. If there are none, it takes no lock that a reader would
/// not take.
fn create(parent: Oid, mut plan: impl FnMut(&mut Layout)) -> Vec<Oid> {
    let mut bounds = Vec::new();
    let table = Table::claim(parent, |table| {
        let mut layout = Layout::of(table);
        plan(&mut layout);
        bounds = layout.planned().iter().map(layout::bound_text).collect();
        if bounds.is_empty() { Vec::new() } else { layout.needs_to_create() }
    });
    if bounds.is_empty() {
        return Vec::new();
    }
    let layout = Layout::of(&table);
    let create = |bound: &Vec<_>| NewPartition::create(&layout, &layout.read_bound(bound), None);
    let new: Vec<_> = bounds.iter().map(create).collect();
    drop(layout);
    let subjects: Vec<_> = new.iter().map(|partition| Subject::of_new(&table, partition)).collect();
    let moved = patience::patiently(|locker| attach::attach(&table, &new, locker, Vec::new()));
    let entry = |(subject, rows)| Entry::creation(subject, rows);
    log::record(&subjects.iter().zip(moved).map(entry).collect::<Vec<_>>());
    new.iter().map(|partition| partition.oid).collect()
}

fn has_room(layout: &Layout) -> bool {
    layout.planned().len() < PARTITIONS_PER_TRANSACTION
}

fn plan_coming(layout: &mut Layout, ahead: u32) {
    let now = layout.time_ago(0);
    if layout.partitions.is_list() {
        for key in calendar(layout).iter().flat_map(|calendar| calendar.coming(&now, ahead)) {
            if has_room(layout) {
                drop(layout.place_or_plan(Some(layout.read(&key)), None));
            }
        }
        return;
    }
    let first = periods::spell_like(layout.kind, layout.newest_key().as_deref(), &now);
    let mut key = first.map(|key| layout.read(&key));
    for _ in 0..=ahead {
        let bound = match layout.place_or_plan(key, None) {
            Ok(Place::Planned(at)) => layout.planned().get(at),
            Ok(Place::Existing(oid)) => {
                layout.existing().iter().find(|it| it.0 == oid).map(|it| &it.1)
            }
            Err(_) => None,
        };
        key = bound.and_then(|bound| bound[1]).filter(|_| has_room(layout));
        if key.is_none() {
            return;
        }
    }
}

/// A row whose key is NULL, or fits no range that can be chosen, stays where it is.
fn plan_for_default_rows(layout: &mut Layout) {
    let Some(default) = layout.partitions.default() else { return };
    let default = Relation::open(default, TableLock::Read);
    if !default.is_ordinary_table() || !has_room(layout) {
        return;
    }
    let (column, mut unplaced) = (layout.key_column_of(&default), std::collections::HashSet::new());
    snapshot::with_latest(|| {
        scan::each_row(&default, |row| {
            if let Some(key) = row.get(column).filter(|&key| layout.place(Some(key)).is_none())
                && !unplaced.contains(&key.show())
                && layout.place_or_plan(Some(key), None).is_err()
            {
                unplaced.insert(key.show());
            }
            has_room(layout) && unplaced.len() < 1000
        });
    });
}

/// Retires the oldest partition that is past the retention, and tells whether there was one.
pub fn retire_partition(parent: Oid) -> bool {
    let mut expired = None;
    let table = Table::claim(parent, |table| {
        expired = oldest_expired(table);
        let needs = |oid| std::iter::once((parent, TableLock::Maintain)).chain(table::reserve(oid));
        expired.into_iter().flat_map(needs).collect()
    });
    let Some(partition) = expired else { return false };
    let mut draft = Draft::new(&table);
    draft.choose(Place::Existing(partition), None);
    let mut publication = draft.finish();
    publication.spent = Some(Spent::RetiredPartition(partition));
    publication.publish(Action::Retire, |_| {});
    true
}

fn oldest_expired(table: &Table) -> Option<Oid> {
    let seconds = Policy::of(table.oid).and(properties::retention(table.oid))?;
    let layout = Layout::of(table);
    let (limit, calendar) = (layout.time_ago(seconds), calendar(&layout));
    let is_over = |bound: &Bound| match &calendar {
        _ if !layout.partitions.is_list() => layout.range(bound).ends_by(layout.kind, &limit),
        Some(calendar) => bound
            .iter()
            .all(|key| key.is_some_and(|key| calendar.ends_by(&layout.show(key), &limit))),
        None => false,
    };
    let recent = log::loaded_since(table.oid, &limit);
    let is_expired = |bound: &Bound| is_over(bound) && !recent.contains(&layout::bound_text(bound));
    layout.existing().iter().find(|(_, bound)| is_expired(bound)).map(|&(oid, _)| oid)
}

fn calendar(layout: &Layout) -> Option<ListCalendar> {
    let keys = layout.existing().iter().flat_map(|(_, bound)| bound.iter().flatten());
    let keys: Vec<_> = keys.map(|&key| layout.show(key)).collect();
    ListCalendar::of(layout.kind, keys.iter().map(String::as_str))
}
