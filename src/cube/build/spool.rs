//! Sorts rows by segment, so that the source is read once in whatever order it has them.

use pgrx::pg_sys::Oid;
use tally_core::Vec;
use tally_core::tagging::Key;

use super::source::Source;
use crate::cube::changes::Stale;
use crate::cube::definition::{SegmentKey, Span};
use crate::pg::boundary::check_cancel;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::temp_file::TempFile;

const MAX_SEGMENTS: usize = 100_000;
const BLOCK_BYTES: usize = 128 << 10;

/// It must be [closed](Self::close), except after an error.
pub struct SegmentSpool {
    file: TempFile,
    inputs: usize,
    /// The segments that the cube has besides these.
    kept: usize,
    /// The most that waits for its block to fill up.
    waiting_limit: usize,
    buffer: Vec<u8, Context>,
}

/// The rows of one segment.
pub struct Spooled {
    pub leaf: Oid,
    pub key: SegmentKey,
    pub rows: u64,
    pub times: Option<Span>,
    blocks: Vec<(u64, usize), Context>,
    waiting: Vec<u8, Context>,
}

impl SegmentSpool {
    /// For rows of that many inputs. Reading takes a quarter of `memory`, and filling all of it.
    pub fn new(inputs: usize, kept: usize, memory: usize, context: Context) -> Self {
        let file = TempFile::new(memory / 4, context);
        Self { file, inputs, kept, waiting_limit: memory / 4, buffer: Vec::new_in(context) }
    }

    /// Adds the `stale` rows of `leaf` to `segments`, and shows `watch` each of their inputs.
    pub fn fill(
        &mut self,
        source: &mut Source,
        (leaf, stale): (Oid, &Stale),
        segments: &mut std::vec::Vec<Spooled>,
        mut watch: impl FnMut(usize, Key),
    ) {
        let (first, context, mut waiting) = (segments.len(), *self.buffer.allocator(), 0);
        source.read(leaf, stale, &[], |row| {
            if first + row.segment == segments.len() {
                require_within_limits(row.key, self.kept + segments.len());
                let (blocks, waiting) = (Vec::new_in(context), Vec::new_in(context));
                segments.push(Spooled {
                    leaf,
                    key: row.key.clone(),
                    rows: 0,
                    times: None,
                    blocks,
                    waiting,
                });
            }
            let segment = &mut segments[first + row.segment];
            segment.rows += 1;
            if let Some(time) = row.time {
                segment.times =
                    Some(segment.times.map_or((time, time), |it| (time.min(it.0), time.max(it.1))));
            }
            waiting -= segment.waiting.capacity();
            row.for_each_input(|input, key| {
                watch(input, key);
                key.write(&mut segment.waiting);
            });
            waiting += segment.waiting.capacity();
            if segment.waiting.len() >= BLOCK_BYTES {
                self.flush(segment);
            } else if waiting > self.waiting_limit {
                self.flush_all(&mut segments[first..]);
                waiting = 0;
            }
        });
        self.flush_all(&mut segments[first..]);
    }

    fn flush(&mut self, segment: &mut Spooled) {
        if !segment.waiting.is_empty() {
            let length = segment.waiting.len() + Key::PADDING;
            segment.blocks.push((self.file.append(&segment.waiting), length));
            self.file.append(&[0; Key::PADDING]);
            segment.waiting.clear();
        }
    }

    fn flush_all(&mut self, segments: &mut [Spooled]) {
        for segment in segments {
            self.flush(segment);
            segment.waiting = Vec::new_in(*self.buffer.allocator());
        }
    }

    pub fn rows_of<'spool>(&'spool mut self, segment: &'spool Spooled) -> SpooledRows<'spool> {
        SpooledRows { spool: self, blocks: &segment.blocks, unread: &[], left: segment.rows }
    }

    pub fn close(mut self) {
        self.file.clear();
    }
}

pub struct SpooledRows<'spool> {
    spool: &'spool mut SegmentSpool,
    blocks: &'spool [(u64, usize)],
    /// The rest of the block that was read last.
    unread: *const [u8],
    left: u64,
}

impl SpooledRows<'_> {
    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    /// Shows `take` each input of the next row, if there is one.
    #[inline(always)]
    pub fn next(&mut self, mut take: impl FnMut(usize, Key)) -> bool {
        if self.is_done() {
            return false;
        }
        if self.unread.len() <= Key::PADDING {
            check_cancel();
            let &block = self.blocks.split_off_first().expect("a row is left");
            self.unread = self.spool.file.read(block, &mut self.spool.buffer);
        }
        // SAFETY: the block stays where it is until the spool is used again, which takes this borrow.
        let mut unread = unsafe { &*self.unread };
        (0..self.spool.inputs).for_each(|input| take(input, Key::take(&mut unread)));
        (self.unread, self.left) = (unread, self.left - 1);
        true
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
