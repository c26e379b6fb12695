//! Says which partition a key belongs in, among those that exist and those that are planned.

use std::cell::OnceCell;
use std::cmp::Ordering;

use pgrx::pg_sys::{self, Oid};
use tally_core::periods::{self, KeyKind};

use super::patience::Need;
use super::table::{self, Table};
use crate::pg::cast::ExactCast;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::partitions::{self, Bound, Partitions};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::row::Row;
use crate::pg::value::Value;
use crate::pg::{settings, sql};

/// A value of the partition key, or NULL.
pub type Key<'value> = Option<Value<'value>>;

/// A [`Bound`] as text that reads the same under any settings.
pub type BoundText = Vec<Option<String>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Existing(Oid),
    /// The number of a planned partition.
    Planned(usize),
}

/// A table's partitions. It keeps the table open, so it must be dropped before any DDL on that.
pub struct Layout {
    pub partitions: Partitions,
    pub kind: KeyKind,
    planned: Vec<Bound<'static>>,
    /// Each planned list value, or each planned range's lower end, in order and with its partition.
    starts: Vec<(Key<'static>, usize)>,
    existing: OnceCell<Vec<(Oid, Bound<'static>)>>,
    time_zone: OnceCell<String>,
    /// Where keys and bounds live, whichever context is current when they are made.
    home: Context,
}

impl Layout {
    pub fn of(table: &Table) -> Self {
        table::require_local(table.oid);
        let partitions = Partitions::of(table.oid).unwrap_or_else(|| refuse_partitioning(table));
        let kind = match crate::pg::catalog::base_type(partitions.key_type().oid) {
            pg_sys::DATEOID => KeyKind::Date,
            pg_sys::TIMESTAMPOID => KeyKind::Timestamp,
            pg_sys::TIMESTAMPTZOID => KeyKind::TimestampWithZone,
            pg_sys::INT2OID => KeyKind::Integer(i16::MAX.into()),
            pg_sys::INT4OID => KeyKind::Integer(i32::MAX.into()),
            pg_sys::INT8OID => KeyKind::Integer(i64::MAX),
            pg_sys::TEXTOID | pg_sys::VARCHAROID | pg_sys::BPCHAROID => KeyKind::Text,
            _ => KeyKind::Other,
        };
        let (existing, time_zone, home) = (OnceCell::new(), OnceCell::new(), Context::current());
        Self {
            partitions,
            kind,
            planned: Vec::new(),
            starts: Vec::new(),
            existing,
            time_zone,
            home,
        }
    }

    #[inline]
    pub fn key_of<'row>(&self, row: Row<'row>) -> Key<'row> {
        row.get(self.partitions.key_column())
    }

    /// The key's place in the rows of `partition`, whose columns may lie in another order.
    pub fn key_column_of(&self, partition: &Relation) -> usize {
        let key = self.partitions.table().quoted_column(self.partitions.key_column());
        let mut places = partition.columns().into_iter().map(|column| column.index);
        places.find(|&at| partition.quoted_column(at) == key).expect("it has its parent's columns")
    }

    /// Where `key` belongs, unless that would be the default partition.
    #[inline]
    pub fn place(&self, key: Key) -> Option<Place> {
        let existing = self.partitions.find(key).map(Place::Existing);
        existing.or_else(|| {
            let &(start, number) = self.starts[..self.starts_up_to(key)].last()?;
            let is_inside = match self.partitions.is_list() {
                true => self.compare(start, key).is_eq(),
                false => self.holds(&self.planned[number], key),
            };
            is_inside.then_some(Place::Planned(number))
        })
    }

    pub fn holds(&self, bound: &Bound, key: Key) -> bool {
        match bound[..] {
            [lower, upper] if !self.partitions.is_list() => {
                key.is_some()
                    && self.compare(lower, key).is_le()
                    && (upper.is_none() || self.compare(key, upper).is_lt())
            }
            _ => bound.iter().any(|&value| self.compare(value, key).is_eq()),
        }
    }

    /// Where `key` belongs, in a newly planned partition if need be.
    pub fn place_or_plan(&mut self, key: Key, width: Option<&str>) -> Result<Place, Report> {
        if let Some(place) = self.place(key) {
            return Ok(place);
        }
        let bound = match self.partitions.is_list() {
            true => vec![key.map(|key| self.read(&self.show(key)))],
            false => self.new_range(key, width)?,
        };
        Ok(self.plan(bound))
    }

    /// Plans a partition whose bound overlaps no other.
    pub fn plan(&mut self, bound: Bound<'static>) -> Place {
        let number = self.planned.len();
        for &start in if self.partitions.is_list() { &bound[..] } else { &bound[..1] } {
            self.starts.insert(self.starts_up_to(start), (start, number));
        }
        self.planned.push(bound);
        Place::Planned(number)
    }

    pub fn planned(&self) -> &[Bound<'static>] {
        &self.planned
    }

    /// The partitions that exist, but for the default one, in the order of their bounds.
    pub fn existing(&self) -> &[(Oid, Bound<'static>)] {
        let with_bound = |oid| Some((oid, partitions::bound_of(oid)?));
        let read = || self.partitions.bounded().into_iter().filter_map(with_bound).collect();
        self.existing.get_or_init(|| self.home.run(read))
    }

    /// The locks that reserve the partition of `key`, or the right to create it.
    pub fn needs_for(&self, key: Key) -> Vec<Need> {
        self.partitions.find(key).map_or_else(|| self.needs_to_create(), table::reserve)
    }

    pub fn needs_to_create(&self) -> Vec<Need> {
        let mut needs = vec![(self.partitions.table().oid(), TableLock::Maintain)];
        needs.extend(self.partitions.default().into_iter().flat_map(table::reserve));
        needs
    }

    /// A key of the last partition whose bound is a time, to copy the format from.
    pub fn newest_key(&self) -> Option<String> {
        let keys_of = |oid| partitions::bound_of(oid).into_iter().flatten().flatten();
        let is_time = |key: &String| periods::respell(self.kind, key, key).is_some();
        let keys = self.partitions.bounded().into_iter().rev().flat_map(keys_of);
        keys.map(|key| self.show(key)).find(is_time)
    }

    /// A key as [`periods`] wants it: in the ISO style, and the table's time zone.
    pub fn show(&self, key: Value) -> String {
        self.in_own_style(|| key.show())
    }

    pub fn read(&self, key: &str) -> Value<'static> {
        self.in_own_style(|| self.cast(key))
    }

    pub fn read_bound(&self, bound: &[Option<String>]) -> Bound<'static> {
        bound.iter().map(|key| key.as_deref().map(|key| self.read(key))).collect()
    }

    /// The time `seconds` ago, in the style of [`Self::show`].
    pub fn time_ago(&self, seconds: i64) -> String {
        // PostgreSQL has no year 0, and nothing of interest is older.
        let seconds = seconds.min(1900 * 365 * 86_400);
        let query = format!("SELECT clock_timestamp() - make_interval(secs => {seconds})");
        self.in_own_style(|| sql::select_one(&query).text(0).to_owned())
    }

    /// Orders keys, with NULL or no lower limit first.
    #[inline]
    pub fn compare(&self, a: Key, b: Key) -> Ordering {
        match a.zip(b) {
            Some((a, b)) => self.partitions.compare(a, b),
            None => a.is_some().cmp(&b.is_some()),
        }
    }

    /// `key` for a message.
    pub fn describe(&self, key: Key) -> String {
        let column = self.partitions.table().quoted_column(self.partitions.key_column());
        key.map_or(format!("{column} IS NULL"), |key| format!("{column} = '{}'", key.show()))
    }

    fn starts_up_to(&self, key: Key) -> usize {
        self.starts.partition_point(|&(start, _)| self.compare(start, key).is_le())
    }

    /// Reads `text` under the session's settings.
    pub fn cast(&self, text: &str) -> Value<'static> {
        let key_type = self.partitions.key_type();
        self.home.run(|| ExactCast::new(pg_sys::TEXTOID, key_type).apply(Value::text(text)))
    }

    fn in_own_style<T>(&self, work: impl FnOnce() -> T) -> T {
        let time_zone = self.time_zone.get_or_init(|| {
            let managed = super::upkeep::Policy::of(self.partitions.table().oid());
            managed.map_or_else(crate::pg::calendar::session_zone, |policy| policy.time_zone)
        });
        in_style(time_zone, work)
    }
}

pub fn bound_text(bound: &Bound) -> BoundText {
    in_style("UTC", || bound.iter().map(|key| key.map(Value::show)).collect())
}

fn in_style<T>(time_zone: &str, work: impl FnOnce() -> T) -> T {
    let style = [(c"DateStyle", "ISO"), (c"TimeZone", time_zone), (c"extra_float_digits", "1")];
    settings::with(&style, work)
}

fn refuse_partitioning(table: &Table) -> ! {
    if !table.is_partitioned {
        let message = format!("table \"{}\" is not partitioned", table.name);
        Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message)
            .hint("Name a table that was created with PARTITION BY LIST or RANGE.")
            .raise();
    }
    let message = format!("\"{}\" is not partitioned by list or range on one column", table.name);
    Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
        .hint("To replace the rows of one of its partitions, name that partition instead.")
        .raise()
}
