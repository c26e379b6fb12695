//! Decides, under the query's snapshot, which segments are read from storage and which live.

use std::collections::BTreeSet;

use pgrx::pg_sys::{Datum, Oid};

use crate::cube::changes::{Stale, Survey};
use crate::cube::definition::SegmentKey;
use crate::cube::storage::Segment;
use crate::pg::calendar::{Span, TimeType};
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::time_chain::TimeColumn;

/// What a query makes of the rows of a segment.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// None passes its conditions.
    Unwanted,
    /// It cannot tell their times apart.
    Whole,
    Cut,
}

type Test<'query> = Box<dyn Fn(Option<Datum>) -> bool + 'query>;

/// How a query depends on the segment column.
pub struct Bounds<'query> {
    pub times: &'query [TimeColumn],
    /// The conditions that depend on nothing else: which of `times` each uses, and a test that is
    /// given the column's value.
    pub conditions: Vec<(Vec<usize>, Test<'query>)>,
}

/// The segments that a query wants of one partition.
pub struct Wanted<'manifest> {
    pub leaf: Oid,
    pub stored: Vec<&'manifest Segment>,
    pub live: Stale,
    /// About how many rows the live segments have, as far as they were ever stored.
    pub live_rows: u64,
}

impl Bounds<'_> {
    /// `times` are those that the rows have, if that is known.
    pub fn judge(&self, key: &SegmentKey, times: Option<Span>) -> Verdict {
        let (value, span) = match *key {
            SegmentKey::All => return Verdict::Whole,
            // No row need have the ends of the buckets that reach to infinity.
            SegmentKey::Span((first, last)) if times.is_none() && is_endless(first, last) => {
                return Verdict::Whole;
            }
            SegmentKey::Null => (None, None),
            SegmentKey::Span(bucket) => {
                (Some(times.unwrap_or(bucket).0.into()), times.or(Some(bucket)))
            }
            SegmentKey::Value(of, ref bytes) => {
                (Some(Layout::of(of.into()).copy_of_bytes(bytes, Context::current())), None)
            }
        };
        let mut known = vec![None; self.times.len()];
        let mut is_constant = |at: usize| {
            *known[at].get_or_insert_with(|| span.is_none_or(|it| self.times[at].is_constant(it)))
        };
        if self
            .conditions
            .iter()
            .any(|(used, holds)| used.iter().all(|&at| is_constant(at)) && !holds(value))
        {
            Verdict::Unwanted
        } else if times.is_some() && !(0..self.times.len()).all(is_constant) {
            Verdict::Cut
        } else {
            Verdict::Whole
        }
    }

    pub fn select<'manifest>(&self, survey: Survey<'manifest>) -> Wanted<'manifest> {
        let (mut stored, mut live, mut live_rows) = (Vec::new(), BTreeSet::new(), 0);
        if let Stale::Segments(keys) = &survey.stale {
            live.extend(
                keys.iter().filter(|key| self.judge(key, None) != Verdict::Unwanted).cloned(),
            );
        }
        for (key, segment) in survey.stored_segments() {
            let verdict = match &survey.stale {
                Stale::Segments(keys) if !keys.contains(key) => self.judge(key, segment.times),
                Stale::Segments(_) if !live.contains(key) => Verdict::Unwanted,
                _ => Verdict::Cut,
            };
            match verdict {
                Verdict::Unwanted => {}
                Verdict::Whole => stored.push(segment),
                Verdict::Cut => {
                    live.insert(key.clone());
                    live_rows += segment.rows;
                }
            }
        }
        let live =
            if matches!(survey.stale, Stale::All) { Stale::All } else { Stale::Segments(live) };
        Wanted { leaf: survey.leaf, stored, live, live_rows }
    }
}

fn is_endless(first: i64, last: i64) -> bool {
    [TimeType::Date, TimeType::Timestamp].iter().any(|of| first == of.all().0 || last == of.all().1)
}
