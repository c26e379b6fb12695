//! Sorts rows by segment, so that the source is read once in whatever order it has them.

use pgrx::pg_sys::Oid;
use tally_core::tagging::Key;

use super::source::Source;
use super::spool::{Pile, RowSpool};
use crate::cube::changes::Stale;
use crate::cube::definition::SegmentKey;
use crate::pg::calendar::Span;
use crate::pg::error::{Report, SqlState};

const MAX_SEGMENTS: usize = 100_000;

/// The rows of one segment.
pub struct Spooled {
    pub leaf: Oid,
    pub key: SegmentKey,
    pub times: Option<Span>,
    pub pile: Pile,
}

impl AsMut<Pile> for Spooled {
    fn as_mut(&mut self) -> &mut Pile {
        &mut self.pile
    }
}

impl RowSpool {
    /// Adds the `stale` rows of `leaf` to `segments`, and shows `watch` each of their inputs. The
    /// cube has `kept` segments besides these.
    pub fn fill(
        &mut self,
        source: &mut Source,
        (leaf, stale): (Oid, &Stale),
        (segments, kept): (&mut Vec<Spooled>, usize),
        mut watch: impl FnMut(usize, Key),
    ) {
        let first = segments.len();
        source.read(leaf, stale, &[], |row| {
            if first + row.segment == segments.len() {
                require_within_limits(row.key, kept + segments.len());
                let (key, pile) = (row.key.clone(), self.new_pile());
                segments.push(Spooled { leaf, key, times: None, pile });
            }
            if let Some(time) = row.time {
                let times = &mut segments[first + row.segment].times;
                *times = Some(times.map_or((time, time), |it| (time.min(it.0), time.max(it.1))));
            }
            self.push(&mut segments[first..], row.segment, |out| {
                row.for_each_input(|input, key| {
                    watch(input, key);
                    key.write(out);
                });
            });
        });
        self.flush_all(&mut segments[first..]);
    }
}

/// What is wrong with a segment that comes after that many others.
pub(super) fn past_limit(key: &SegmentKey, earlier: usize) -> Option<String> {
    match key {
        SegmentKey::Value(_, bytes) if bytes.len() > SegmentKey::MAX_BYTES => {
            Some(format!("a value of segment_by is longer than {} bytes", SegmentKey::MAX_BYTES))
        }
        _ => (earlier >= MAX_SEGMENTS)
            .then(|| format!("the cube would have more than {MAX_SEGMENTS} segments")),
    }
}

fn require_within_limits(key: &SegmentKey, earlier: usize) {
    if let Some(message) = past_limit(key, earlier) {
        Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Segment by a column with fewer values, or by a longer bucket.")
            .raise()
    }
}
