//! The [`Storage`] of one cube: its stored blobs, and two temporary ones.

use pgrx::pg_sys::Oid;
use tally_core::cube::{Extent, Lifetime, Storage};
use tally_core::{Append, Vec};

use super::pages::Pages;
use super::table::{self, PAGE, Table};
use crate::pg::heap::Writer;
use crate::pg::memory::Context;
use crate::pg::temp_file::TempFile;
use crate::pg::{catalog, sequence};

/// It must be [closed](Self::close), except after an error.
pub struct Store {
    cube: Oid,
    pages: Option<Pages>,
    /// Blobs 0 and 1, for the two shorter lifetimes. The numbers of stored blobs start above.
    temporary: [TempFile; 2],
    output: Option<Output>,
    buffer: Vec<u8, Context>,
}

/// The stored blob that is being written.
struct Output {
    writer: Writer,
    blob: u64,
    full_pages: u32,
    page: Vec<u8, Context>,
}

impl Store {
    /// Temporary bytes go to disk beyond `memory`.
    pub fn new(cube: Oid, memory: usize, context: Context) -> Self {
        let temporary = [(); 2].map(|()| TempFile::new(memory / 2, context));
        Self { cube, pages: None, temporary, output: None, buffer: Vec::new_in(context) }
    }

    pub fn context(&self) -> Context {
        *self.buffer.allocator()
    }

    /// Has what `write` stores go to a new blob.
    pub fn with_blob<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let blob = sequence::draw(catalog::our_relation("cube_blobs")) as u64;
        let (writer, page) =
            (Writer::open(Table::Pages.oid()), Vec::with_capacity_in(PAGE, self.context()));
        self.output = Some(Output { writer, blob, full_pages: 0, page });
        let result = write(self);
        let mut output = self.output.take().expect("it was set above");
        if !output.page.is_empty() {
            output.flush(self.cube);
        }
        result
    }

    /// Forgets the bytes of [`Lifetime::Segment`].
    pub fn end_segment(&mut self) {
        self.temporary[Lifetime::Segment as usize].clear();
    }

    /// Lets go of files, pins and temporary bytes. It can be used again afterwards.
    pub fn close(&mut self) {
        self.temporary.iter_mut().for_each(TempFile::clear);
        if let Some(pages) = self.pages.take() {
            pages.close();
        }
    }
}

impl Output {
    fn flush(&mut self, cube: Oid) {
        table::insert(&self.writer, (cube, self.blob, self.full_pages), &self.page);
        self.full_pages += 1;
        self.page.clear();
    }
}

impl Storage for Store {
    const PAGE: usize = PAGE;

    #[inline]
    fn read(&mut self, Extent { blob, offset, length }: Extent) -> &[u8] {
        let (length, context) = (length as usize, *self.buffer.allocator());
        if length == 0 {
            return &[];
        }
        if let Some(file) = self.temporary.get_mut(blob as usize) {
            return file.read((offset, length), &mut self.buffer);
        }
        let pages = self.pages.get_or_insert_with(|| Pages::open(self.cube, context));
        let (mut page, mut start) =
            ((offset / PAGE as u64) as u32, (offset % PAGE as u64) as usize);
        if start + length <= PAGE {
            return &pages.read(blob, page)[start..][..length];
        }
        self.buffer.clear();
        self.buffer.reserve_exact(length);
        while self.buffer.len() < length {
            let bytes = &pages.read(blob, page)[std::mem::take(&mut start)..];
            self.buffer.append_slice(&bytes[..bytes.len().min(length - self.buffer.len())]);
            page += 1;
        }
        &self.buffer
    }

    fn append(&mut self, lifetime: Lifetime, mut bytes: &[u8]) -> Extent {
        let length = bytes.len() as u64;
        if let Some(file) = self.temporary.get_mut(lifetime as usize) {
            return Extent { blob: lifetime as u64, offset: file.append(bytes), length };
        }
        let output = self.output.as_mut().expect("a blob is being written");
        let offset = u64::from(output.full_pages) * PAGE as u64 + output.page.len() as u64;
        while !bytes.is_empty() {
            let fitting = bytes.split_off(..bytes.len().min(PAGE - output.page.len()));
            output.page.append_slice(fitting.unwrap_or_default());
            if output.page.len() == PAGE {
                output.flush(self.cube);
            }
        }
        Extent { blob: output.blob, offset, length }
    }

    fn start_page(&mut self, lifetime: Lifetime) {
        let output =
            self.output.as_mut().filter(|it| lifetime == Lifetime::Stored && !it.page.is_empty());
        if let Some(output) = output {
            output.page.resize(PAGE, 0);
            output.flush(self.cube);
        }
    }
}
