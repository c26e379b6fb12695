//! Which segment a row belongs to.
//!
//! A segment never spans partitions, so it is named by a partition and a [`SegmentKey`].

use std::collections::BTreeMap;

use pgrx::pg_sys::{Datum, Oid};
use serde::{Deserialize, Serialize};

use super::Options;
use crate::pg::calendar::{self, DAY, HOUR, Span, TimeType, Unit, Zone};
use crate::pg::error::{Report, SqlState};
use crate::pg::layout::Layout;
use crate::pg::tree::Expr;
use crate::pg::{catalog, names};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SegmentKey {
    /// All the rows of a partition.
    All,
    Null,
    Span(Span),
    /// A type, and the exact bytes of a value.
    Value(u32, Vec<u8>),
}

impl SegmentKey {
    /// Longer values do not name a segment.
    pub const MAX_BYTES: usize = 1000;
}

#[derive(Clone, Copy)]
pub struct Bucket {
    pub of: TimeType,
    unit: Unit,
    zone: Zone,
}

impl Bucket {
    /// The bucket that holds `time`. Times before the year 1 share one, as do those after 9999.
    pub fn around(self, time: i64) -> Span {
        let (tick, all) = (if self.of == TimeType::Date { DAY } else { 1 }, self.of.all());
        let (first, end) = (calendar::YEAR_1 / tick, calendar::YEAR_10000 / tick);
        if !(first..end).contains(&time) {
            return if time < first { (all.0, first - 1) } else { (end, all.1) };
        }
        let (start, next) = self.bounds(time * tick);
        ((start / tick).max(first), (next / tick).min(end) - 1)
    }

    fn bounds(self, time: i64) -> (i64, i64) {
        if self.unit == Unit::Hour {
            // Clocks change by whole hours nearly everywhere, so one offset serves all times.
            let start = time - (time + self.zone.to_local(20 * 365 * DAY)).rem_euclid(HOUR);
            return (start, start + HOUR);
        }
        let mut local = self.unit.start_of(self.zone.to_local(time));
        // Where clocks change at midnight, a time can lie outside the day that it shows.
        loop {
            let next = self.unit.start_after(local);
            match (self.zone.to_utc(local), self.zone.to_utc(next)) {
                (start, _) if time < start => local = self.unit.start_of(local - 1),
                (_, end) if end <= time => local = next,
                bounds => return bounds,
            }
        }
    }
}

#[derive(Clone)]
pub enum Segmenting {
    /// Each partition is one segment.
    None,
    ByValue(Oid, Layout),
    /// It remembers the buckets that it has worked out, by their last time.
    ByTime(Bucket, BTreeMap<i64, i64>),
}

impl Segmenting {
    pub(super) fn new(column: Option<Expr>, options: &Options) -> Result<Self, Report> {
        match column {
            Some(column) => Self::of_type(catalog::base_type_of(column), &options.segment_rule()),
            None => Ok(Self::None),
        }
    }

    /// `rule` is a bucket and a time zone with a space between them, or empty.
    pub fn of_type(base_type: Oid, rule: &str) -> Result<Self, Report> {
        let invalid = |message| Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message);
        let Some((unit, zone)) = rule.split_once(' ') else {
            return Ok(Self::ByValue(base_type, Layout::of(base_type)));
        };
        let of = TimeType::of(base_type).ok_or_else(|| {
            invalid(format!("a column of type {} has no buckets", names::show_type(base_type, -1)))
                .hint("Leave bucket out, and each value of segment_by is a segment.")
        })?;
        let unit = Unit::named(unit).ok_or_else(|| {
            invalid(format!("bucket \"{unit}\" is not known"))
                .hint("Use hour, day, week, month, quarter or year.")
        })?;
        let zone = Zone::named(if of == TimeType::WithZone { zone } else { "UTC" })
            .ok_or_else(|| invalid(format!("time zone \"{zone}\" is not known")))?;
        Ok(match (of, unit) {
            (TimeType::Date, Unit::Hour | Unit::Day) => {
                Self::ByValue(base_type, Layout::of(base_type))
            }
            _ => Self::ByTime(Bucket { of, unit, zone }, BTreeMap::new()),
        })
    }

    pub fn bucket(&self) -> Option<Bucket> {
        if let Self::ByTime(bucket, _) = self { Some(*bucket) } else { None }
    }

    /// Whether a row with this value of the segment column belongs to `key`.
    ///
    /// # Safety
    /// Here and below, the value must be of the column's type.
    #[inline]
    pub unsafe fn is_in(&self, value: Option<Datum>, key: &SegmentKey) -> bool {
        match (self, value, key) {
            (Self::ByTime(bucket, _), Some(time), &SegmentKey::Span((first, last))) => {
                (first..=last).contains(&bucket.of.number(time))
            }
            (Self::ByValue(_, layout), Some(value), SegmentKey::Value(_, bytes)) => {
                // SAFETY: the caller vouches for the value.
                unsafe { layout.image(value) }.with_bytes(|image| image == bytes)
            }
            (_, _, SegmentKey::All) | (_, None, SegmentKey::Null) => true,
            _ => false,
        }
    }

    pub unsafe fn key_of(&mut self, value: Option<Datum>) -> SegmentKey {
        match (self, value) {
            (Self::None, _) => SegmentKey::All,
            (_, None) => SegmentKey::Null,
            (Self::ByValue(of, layout), Some(value)) => {
                // SAFETY: the caller vouches for the value.
                SegmentKey::Value(
                    of.to_u32(),
                    unsafe { layout.image(value) }.with_bytes(<[u8]>::to_vec),
                )
            }
            (Self::ByTime(bucket, known), Some(time)) => {
                let time = bucket.of.number(time);
                let found = known.range(time..).next().map(|(&last, &first)| (first, last));
                SegmentKey::Span(found.filter(|span| span.0 <= time).unwrap_or_else(|| {
                    let (first, last) = bucket.around(time);
                    if known.len() > 100_000 {
                        known.clear();
                    }
                    known.insert(last, first);
                    (first, last)
                }))
            }
        }
    }

    /// Whether rows can have this key. One from other rules for the zone may not.
    pub fn gives(&self, key: &SegmentKey) -> bool {
        match (self, key) {
            (Self::ByTime(bucket, _), &SegmentKey::Span(span)) => bucket.around(span.0) == span,
            (Self::ByValue(of, _), SegmentKey::Value(other, _)) => of.to_u32() == *other,
            (Self::ByTime(..) | Self::ByValue(..), SegmentKey::Null) => true,
            _ => false,
        }
    }
}

impl Options {
    /// What [`Segmenting::of_type`] reads.
    pub fn segment_rule(&self) -> String {
        let zone = self.time_zone.as_deref().unwrap_or("UTC");
        self.bucket.as_ref().map_or(String::new(), |bucket| format!("{bucket} {zone}"))
    }
}
