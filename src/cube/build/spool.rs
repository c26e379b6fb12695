//! Keeps rows in piles, in memory up to a limit and beyond that on disk.

use tally_core::Vec;
use tally_core::tagging::Key;

use crate::pg::boundary::check_cancel;
use crate::pg::memory::Context;
use crate::pg::temp_file::TempFile;

const BLOCK_BYTES: usize = 128 << 10;
/// How many ids of one input are read at a time.
const BLOCK_IDS: u64 = 8 << 10;

/// It must be [closed](Self::close), except after an error.
pub struct RowSpool {
    file: TempFile,
    /// For each input, where the ids start that are read in place of its keys.
    ids: std::vec::Vec<Option<u64>>,
    /// What waits for its block to fill up, and the most that may.
    waiting: usize,
    waiting_limit: usize,
    buffer: Vec<u8, Context>,
}

/// Some rows of a spool.
pub struct Pile {
    pub rows: u64,
    /// The place of its first row among the [ids](RowSpool::append_ids).
    pub first_row: u64,
    blocks: Vec<(u64, usize), Context>,
    waiting: Vec<u8, Context>,
}

impl AsMut<Self> for Pile {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl RowSpool {
    /// For rows of that many inputs. It may keep that much `memory` for rows that would else go to
    /// disk, and take that much more while it is being filled.
    pub fn new(inputs: usize, (memory, waiting_limit): (usize, usize), context: Context) -> Self {
        let (file, buffer) = (TempFile::new(memory, context), Vec::new_in(context));
        Self { file, ids: vec![None; inputs], waiting: 0, waiting_limit, buffer }
    }

    pub fn new_pile(&self) -> Pile {
        let context = *self.buffer.allocator();
        Pile { rows: 0, first_row: 0, blocks: Vec::new_in(context), waiting: Vec::new_in(context) }
    }

    /// Adds a row to one of the `piles` that are being filled. `write` appends each of its keys.
    #[inline(always)]
    pub fn push(
        &mut self,
        piles: &mut [impl AsMut<Pile>],
        number: usize,
        write: impl FnOnce(&mut Vec<u8, Context>),
    ) {
        let pile = piles[number].as_mut();
        pile.rows += 1;
        self.waiting -= pile.waiting.capacity();
        write(&mut pile.waiting);
        self.waiting += pile.waiting.capacity();
        if pile.waiting.len() >= BLOCK_BYTES {
            self.flush(pile);
        } else if self.waiting > self.waiting_limit {
            self.flush_all(piles);
        }
    }

    fn flush(&mut self, pile: &mut Pile) {
        if !pile.waiting.is_empty() {
            let length = pile.waiting.len() + Key::PADDING;
            pile.blocks.push((self.file.append(&pile.waiting), length));
            self.file.append(&[0; Key::PADDING]);
            pile.waiting.clear();
        }
    }

    /// Makes the piles that are being filled ready to read.
    pub fn flush_all(&mut self, piles: &mut [impl AsMut<Pile>]) {
        for pile in piles.iter_mut().map(AsMut::as_mut) {
            self.flush(pile);
            pile.waiting = Vec::new_in(*self.buffer.allocator());
        }
        self.waiting = 0;
    }

    /// Has the next rows read with `ids` in place of an input's keys. Each input comes in one go.
    pub fn append_ids(&mut self, input: usize, ids: &[u32]) {
        let start = self.file.append(bytemuck::cast_slice(ids));
        self.ids[input].get_or_insert(start);
    }

    pub fn rows_of<'spool>(&'spool mut self, pile: &'spool Pile) -> PileRows<'spool> {
        let context = *self.buffer.allocator();
        let ids = self.ids.iter().map(|start| start.map(|_| Vec::new_in(context))).collect();
        PileRows { spool: self, pile, blocks: &pile.blocks, unread: &[], ids, done: 0 }
    }

    pub fn close(mut self) {
        self.file.clear();
    }
}

pub struct PileRows<'spool> {
    spool: &'spool mut RowSpool,
    pile: &'spool Pile,
    blocks: &'spool [(u64, usize)],
    /// The rest of the block that was read last.
    unread: *const [u8],
    /// For each input that has ids, the block of them that was read last.
    ids: std::vec::Vec<Option<Vec<u8, Context>>>,
    done: u64,
}

impl PileRows<'_> {
    pub fn is_done(&self) -> bool {
        self.done == self.pile.rows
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
        let place = (self.done % BLOCK_IDS) as usize;
        if place == 0 {
            self.read_ids();
        }
        // SAFETY: the block stays where it is until the spool is written to or reads another into
        // its buffer, and this borrow rules out the first.
        let mut unread = unsafe { &*self.unread };
        for (input, ids) in self.ids.iter().enumerate() {
            let mut key = Key::take(&mut unread);
            if let Some(ids) = ids {
                key = Key::word(u32::from_ne_bytes(ids.as_chunks().0[place]).into());
            }
            take(input, key);
        }
        (self.unread, self.done) = (unread, self.done + 1);
        true
    }

    fn read_ids(&mut self) {
        let (first, count) =
            (self.pile.first_row + self.done, BLOCK_IDS.min(self.pile.rows - self.done));
        let starts = self.spool.ids.iter().flatten();
        for (start, ids) in starts.zip(self.ids.iter_mut().flatten()) {
            self.spool.file.copy((start + 4 * first, 4 * count as usize), ids);
        }
    }
}
