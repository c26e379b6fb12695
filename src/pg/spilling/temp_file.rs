//! Bytes that are appended and read back, in memory up to a limit and beyond that on disk.
//!
//! After an error the server closes the file.

use pgrx::pg_sys::{self, BufFile};
use tally_core::{Append, Vec};

use crate::pg::boundary::server_functions;
use crate::pg::memory::Context;
use crate::pg::version;

server_functions! {
    fn BufFileCreateTemp(outlives_transaction: bool) -> *mut BufFile;
    fn BufFileSeek(file: *mut BufFile, segment: i32, offset: i64, whence: i32) -> i32;
    fn BufFileWrite(file: *mut BufFile, bytes: *const u8, size: usize);
    fn BufFileClose(file: *mut BufFile);
}

/// Once there is a file, more memory than this would save few writes.
const TAIL_BYTES: usize = 256 << 10;

pub struct TempFile {
    /// The bytes that follow those on disk.
    tail: Vec<u8, Context>,
    memory_limit: usize,
    file: Option<*mut BufFile>,
    on_disk: u64,
}

impl TempFile {
    pub fn new(memory_limit: usize, context: Context) -> Self {
        Self { tail: Vec::new_in(context), memory_limit, file: None, on_disk: 0 }
    }

    pub fn length(&self) -> u64 {
        self.on_disk + self.tail.len() as u64
    }

    /// Returns where the bytes start.
    pub fn append(&mut self, bytes: &[u8]) -> u64 {
        let start = self.length();
        // The vector may be twice as large as its contents.
        let limit = if self.on_disk == 0 { usize::MAX } else { TAIL_BYTES };
        if self.tail.len() + bytes.len() <= limit.min(self.memory_limit / 2) {
            self.tail.append_slice(bytes);
            return start;
        }
        let file = self.file_at(self.on_disk);
        for part in [&self.tail, bytes] {
            // SAFETY: the file is open.
            unsafe { BufFileWrite(file, part.as_ptr(), part.len()) };
        }
        self.on_disk = start + bytes.len() as u64;
        self.tail.clear();
        if self.tail.capacity() > 2 * TAIL_BYTES {
            self.tail = Vec::new_in(*self.tail.allocator());
        }
        start
    }

    /// Bytes that were appended before. They are put in `buffer` if they are not in memory.
    pub fn read<'bytes>(
        &'bytes mut self,
        (offset, length): (u64, usize),
        buffer: &'bytes mut Vec<u8, Context>,
    ) -> &'bytes [u8] {
        if let Some(start) = offset.checked_sub(self.on_disk) {
            return &self.tail[start as usize..][..length];
        }
        self.copy((offset, length), buffer);
        buffer
    }

    /// Fills `buffer` with bytes that were appended before.
    pub fn copy(&mut self, (offset, length): (u64, usize), buffer: &mut Vec<u8, Context>) {
        let from_disk = length.min(self.on_disk.saturating_sub(offset) as usize);
        buffer.resize(from_disk, 0);
        if from_disk > 0 {
            // SAFETY: the file is open.
            unsafe { version::read_exactly(self.file_at(offset), buffer) };
        }
        let start = offset.saturating_sub(self.on_disk) as usize;
        buffer.append_slice(&self.tail[start..][..length - from_disk]);
    }

    fn file_at(&mut self, offset: u64) -> *mut BufFile {
        let context = *self.tail.allocator();
        // SAFETY: the file is opened in memory that outlasts it. An offset past its first segment
        // is carried into later ones.
        unsafe {
            let file = *self.file.get_or_insert_with(|| {
                context.run(|| {
                    pg_sys::PrepareTempTablespaces();
                    BufFileCreateTemp(false)
                })
            });
            let failure = context.run(|| BufFileSeek(file, 0, offset as i64, libc::SEEK_SET));
            assert_eq!(failure, 0, "a temporary file is shorter than what was written to it");
            file
        }
    }

    /// Forgets the bytes, and closes the file.
    pub fn clear(&mut self) {
        (self.tail, self.on_disk) = (Vec::new_in(*self.tail.allocator()), 0);
        if let Some(file) = self.file.take() {
            // SAFETY: the file is open, and now forgotten.
            unsafe { BufFileClose(file) }
        }
    }
}
