//! One atomic change to a table: rows for some partitions, partitions to add, and tables to drop.

use hashbrown::{HashMap, HashSet};
use pgrx::pg_sys::Oid;
use tally_core::periods::KeyKind;

use super::attach::{self, NewPartition};
use super::by_rows::{self, Reason};
use super::foreign_keys::ForeignKey;
use super::layout::{Key, Layout, Place};
use super::log::{self, Action, Entry, Subject};
use super::patience::{self, Need};
use super::properties;
use super::shadow::{Filling, Shadow};
use super::table::{self, Table};
use crate::pg::error::{Report, SqlState};
use crate::pg::loader::Rules;
use crate::pg::memory::Context;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::sort::TableSorter;
use crate::pg::{partitions, sql, transaction, twin};

/// What becomes of a row that belongs in none of the chosen partitions.
#[derive(Clone, Copy, PartialEq)]
pub enum Stray {
    Refused,
    Skipped,
    /// Its partition is replaced too. The flag says whether that may be created.
    Followed(bool),
}

/// A publication whose rows are still coming in. The table and its partitions must be claimed.
pub struct Draft<'table> {
    table: &'table Table,
    /// Absent for a table without partitions.
    layout: Option<Layout>,
    new: Vec<NewPartition>,
    fillings: Vec<Filling>,
    numbers: HashMap<Place, usize>,
    pub skipped_rows: u64,
    /// Text keys without a partition that are known not to spell a chosen day.
    skipped_keys: HashSet<String>,
    home: Context,
}

impl<'table> Draft<'table> {
    pub fn new(table: &'table Table) -> Self {
        let (layout, home) = (table.is_partitioned.then(|| Layout::of(table)), Context::current());
        let (new, fillings, numbers) = (Vec::new(), Vec::new(), HashMap::new());
        let mut draft = Self {
            table,
            layout,
            new,
            fillings,
            numbers,
            skipped_rows: 0,
            skipped_keys: HashSet::new(),
            home,
        };
        if !table.is_partitioned {
            draft.choose(Place::Existing(table.oid), None);
        }
        draft
    }

    pub fn layout(&mut self) -> &mut Layout {
        self.layout.as_mut().unwrap_or_else(|| self.table.refuse_value())
    }

    /// Chooses the partition of `key` to be replaced, and returns its number among the chosen.
    pub fn choose_key(&mut self, key: Key, may_create: bool) -> usize {
        let (table, layout) = (self.table, self.layout());
        if !may_create && layout.place(key).is_none() {
            let message =
                format!("\"{}\" has no partition for {}", table.name, layout.describe(key));
            Report::new(SqlState::ERRCODE_CHECK_VIOLATION, message)
                .hint("Create it first, or pass true for auto_create_partition.")
                .raise();
        }
        let place = layout.place_or_plan(key, None).unwrap_or_else(|refusal| refusal.raise());
        self.choose(place, None)
    }

    /// As [`Self::choose_key`]. A planned partition gets `name`, if that is given and free.
    pub fn choose(&mut self, place: Place, name: Option<&str>) -> usize {
        if let Some(&number) = self.numbers.get(&place) {
            return number;
        }
        let target = match (place, &self.layout) {
            (Place::Planned(at), Some(layout)) => {
                let mut partition = NewPartition::create(layout, &layout.planned()[at], name);
                partition.is_replaced = true;
                self.new.push(partition);
                self.new[self.new.len() - 1].oid
            }
            (Place::Existing(partition), _) => {
                // It is claimed already, unless it was created while an overwrite's query ran.
                patience::patiently(|locker| locker.take(table::reserve(partition)));
                table::require_replaceable(&Relation::locked(partition));
                partition
            }
            (Place::Planned(_), None) => unreachable!("only a layout plans partitions"),
        };
        self.fillings.push(self.home.run(|| Filling::checked(target, &self.table.columns)));
        self.numbers.insert(place, self.fillings.len() - 1);
        self.fillings.len() - 1
    }

    /// Loads the rows that `source` gives, which are laid out as the table's, in clustering order.
    pub fn load(&mut self, stray: Stray, source: impl FnOnce(&mut dyn FnMut(Row))) {
        let (order, mut rules) =
            (properties::clustering(self.table), Rules::of(self.table.relation()));
        let mut sorter =
            (!order.is_empty()).then(|| TableSorter::new(&self.table.relation(), &order));
        let mut last = None;
        let mut route = |row: Row| {
            rules.check_bound(row);
            match self.number_for(row, stray, &mut last) {
                Some(number) => self.fillings[number].push(row),
                None => self.skipped_rows += 1,
            }
        };
        match &mut sorter {
            Some(sorter) => source(&mut |row| sorter.push(row)),
            None => source(&mut route),
        }
        if let Some(sorter) = sorter {
            sorter.drain(route);
        }
    }

    #[inline]
    fn number_for(
        &mut self,
        row: Row,
        stray: Stray,
        last: &mut Option<(Place, usize)>,
    ) -> Option<usize> {
        let Some(layout) = &self.layout else { return Some(0) };
        let key = layout.key_of(row);
        if let Some(place) = layout.place(key) {
            if last.is_none_or(|(known, _)| known != place) {
                *last = self.numbers.get(&place).map(|&number| (place, number));
            }
            if let Some((_, number)) = *last {
                return Some(number);
            }
        }
        match stray {
            Stray::Followed(may_create) => Some(self.choose_key(key, may_create)),
            Stray::Skipped => {
                self.refuse_misspelled(key);
                None
            }
            Stray::Refused => {
                let name = &self.table.name;
                let message =
                    format!("a new row for \"{name}\" lies outside what is being replaced");
                Report::new(SqlState::ERRCODE_CHECK_VIOLATION, message)
                    .detail(format!("The row has {}.", layout.describe(key)))
                    .hint("Leave such rows out, or name their partition too in tally.overwrite_partitions.")
                    .raise()
            }
        }
    }

    /// To leave out rows that spell a chosen day in another format would empty that day.
    fn refuse_misspelled(&mut self, key: Key) {
        // A query that gets the format wrong does so from its first rows.
        const MOST_KEYS: usize = 1000;
        let (Some(layout), Some(value)) = (&self.layout, key) else { return };
        if layout.kind != KeyKind::Text
            || self.skipped_keys.len() == MOST_KEYS
            || layout.place(key).is_some()
            || !self.skipped_keys.insert(value.show())
        {
            return;
        }
        let Some(meant) = layout.respelled(&value.show()) else { return };
        if layout.place(Some(meant)).is_some_and(|place| self.numbers.contains_key(&place)) {
            let message =
                format!("a new row for \"{}\" spells its key in another format", self.table.name);
            Report::new(SqlState::ERRCODE_CHECK_VIOLATION, message)
                .detail(format!(
                    "The row has {}, but the partition holds '{}'.",
                    layout.describe(key),
                    meant.show()
                ))
                .hint("Format the key in the query, for example with to_char.")
                .raise();
        }
    }

    pub fn finish(self) -> Publication<'table> {
        let shadows = self.fillings.into_iter().map(Filling::finish).collect();
        Publication { table: self.table, shadows, new: self.new, spent: None }
    }
}

/// A table that a publication drops at its end.
#[derive(Clone, Copy)]
pub enum Spent {
    Staging(Oid),
    KeptRows(Oid),
    RetiredPartition(Oid),
}

/// A publication whose rows are loaded.
pub struct Publication<'table> {
    table: &'table Table,
    pub shadows: Vec<Shadow>,
    new: Vec<NewPartition>,
    pub spent: Option<Spent>,
}

impl Publication<'_> {
    /// Makes the change. `on_ready` hears of each partition whose rows have passed all checks.
    pub fn publish(mut self, action: Action, mut on_ready: impl FnMut(&Shadow)) {
        let targets = self.shadows.iter().map(|shadow| shadow.target);
        let tables: Vec<_> = std::iter::once(self.table.oid).chain(targets).collect();
        let mut reason = Reason::find(&tables);
        for at in 0..self.shadows.len() {
            if reason.is_none() {
                self.shadows[at].build_indexes();
                self.check_foreign_keys(&self.shadows[at]);
                self.shadows[at].analyze();
            }
            self.shadows[at].skip_identity_values(self.table.oid);
            on_ready(&self.shadows[at]);
        }
        let subjects: Vec<_> = self.shadows.iter().map(|shadow| self.subject(shadow)).collect();
        let entries = |kept: &[Shadow], reason: Option<Reason>| -> Vec<Entry> {
            let entry = |((new, kept), subject): ((&Shadow, &Shadow), &Subject)| {
                Entry::replacement(subject, action, new.rows, kept, reason.is_some())
            };
            self.shadows.iter().zip(kept).zip(&subjects).map(entry).collect()
        };
        transaction::flush_log();

        if reason.is_none() || !self.new.is_empty() {
            reason = patience::patiently(|locker| {
                let needs = if reason.is_none() { self.needs_to_exchange() } else { Vec::new() };
                attach::attach(self.table, &self.new, locker, needs);
                let reason = reason
                    .or_else(|| by_rows::is_replicated(&tables).then_some(Reason::Replicated));
                if reason.is_none() {
                    self.shadows.iter().for_each(Shadow::exchange);
                    self.drop_spent();
                }
                reason
            });
        }
        let Some(reason) = reason else { return log::record(&entries(&self.shadows, None)) };

        reason.announce(&self.table.name);
        let needs =
            || self.shadows.iter().map(|shadow| (shadow.target, TableLock::BlockRowLockers));
        patience::patiently(|locker| locker.take(needs()));
        let kept: Vec<_> = self.shadows.iter().map(by_rows::replace).collect();
        self.shadows.iter().for_each(Shadow::discard);
        patience::patiently(|locker| {
            locker.take(self.needs_to_drop());
            self.drop_spent();
        });
        log::record(&entries(&kept, Some(reason)));
    }

    fn new_partition(&self, shadow: &Shadow) -> Option<&NewPartition> {
        self.new.iter().find(|partition| partition.oid == shadow.target)
    }

    fn subject(&self, shadow: &Shadow) -> Subject {
        match self.new_partition(shadow) {
            Some(partition) => Subject::of_new(self.table, partition),
            None => Subject::of(shadow.target),
        }
    }

    fn check_foreign_keys(&self, shadow: &Shadow) {
        // A partition gets its parent's keys when it is attached.
        let holder = self.new_partition(shadow).map_or(shadow.target, |_| self.table.oid);
        for key in ForeignKey::leaving(holder).iter().filter(|_| shadow.rows > 0) {
            key.check(&shadow.qualified_name(), &Relation::locked(shadow.target).name());
        }
    }

    /// Parents come before their partitions, as they do for a query.
    fn needs_to_exchange(&self) -> Vec<Need> {
        let existing = self.shadows.iter().filter(|shadow| self.new_partition(shadow).is_none());
        let mut needs = self.needs_to_drop();
        needs.extend(existing.flat_map(|shadow| table::exclusively(shadow.target)));
        needs
    }

    fn needs_to_drop(&self) -> Vec<Need> {
        let Some(spent) = self.spent else { return Vec::new() };
        let (Spent::Staging(oid) | Spent::KeptRows(oid) | Spent::RetiredPartition(oid)) = spent;
        // Dropping a partition changes what its parent and the default partition hold.
        let parent = Relation::locked(oid).parent();
        let all = parent.into_iter().chain(parent.and_then(partitions::default_of)).chain([oid]);
        all.chain(relation::toast_of(oid)).map(|table| (table, TableLock::Exclusive)).collect()
    }

    fn drop_spent(&self) {
        let name = |table| Relation::locked(table).qualified_name();
        let statements = match self.spent {
            None => return,
            Some(Spent::KeptRows(table)) => return twin::discard(table),
            Some(Spent::Staging(table)) => format!("DROP TABLE {}", name(table)),
            // A partition that a foreign key refers to cannot be dropped while it is attached.
            Some(Spent::RetiredPartition(table)) => format!(
                "ALTER TABLE {} DETACH PARTITION {1}; DROP TABLE {1}",
                name(self.table.oid),
                name(table)
            ),
        };
        sql::execute(&statements);
    }
}
