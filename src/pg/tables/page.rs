//! Takes the rows of a heap page apart, a column at a time.
//!
//! The server walks along one row, where each step waits for the one before and the first for
//! memory. Walking along all the page's rows together lets those waits overlap.

use std::ffi::c_char;

use pgrx::pg_sys::{self, Datum, HeapTupleHeaderData};
use tally_core::Vec;

use crate::pg::executor::Fields;
use crate::pg::memory::Context;
use crate::pg::{varlena, version};

/// Each row's NULLs are held in one word.
pub const MAX_COLUMNS: usize = 64;
const SIZE: usize = pg_sys::BLCKSZ as usize;
const CACHE_LINE: usize = 64;

/// How a column is stored.
#[derive(Clone, Copy)]
struct Step {
    /// -1 where each value has its own.
    length: i16,
    /// One less than its alignment.
    slack: usize,
    by_value: bool,
    is_wanted: bool,
}

/// How far a row has been read.
#[derive(Clone, Copy)]
struct Cursor {
    next: *const u8,
    /// A bit for each column that is not NULL.
    present: u64,
}

pub struct Page {
    /// The table's columns, up to the last one that is wanted.
    steps: Vec<Step, Context>,
    cursors: Vec<Cursor, Context>,
    /// Row after row, with a place for each step.
    values: Vec<Datum, Context>,
    nulls: Vec<bool, Context>,
    page: *const u8,
    /// How many bytes of the next buffer to bring into the cache with each row.
    fetch_ahead: usize,
}

impl Page {
    pub fn new(context: Context) -> Self {
        let (steps, cursors) = (Vec::new_in(context), Vec::new_in(context));
        Self {
            steps,
            cursors,
            values: Vec::new_in(context),
            nulls: Vec::new_in(context),
            page: std::ptr::null(),
            fetch_ahead: 0,
        }
    }

    /// Chooses the columns to read, with a bit for each. False if they lie behind a C string.
    ///
    /// # Safety
    /// `columns` must be a table's, and live.
    pub unsafe fn choose(&mut self, columns: pg_sys::TupleDesc, wanted: u64) -> bool {
        self.steps.clear();
        self.steps.extend((0..MAX_COLUMNS - wanted.leading_zeros() as usize).map(|index| {
            // SAFETY: the caller vouches for the descriptor.
            let column = unsafe { version::attribute(columns, index) };
            let alignment = match column.attalign as u8 {
                pg_sys::TYPALIGN_CHAR => 1,
                pg_sys::TYPALIGN_SHORT => pg_sys::ALIGNOF_SHORT,
                pg_sys::TYPALIGN_INT => pg_sys::ALIGNOF_INT,
                _ => pg_sys::ALIGNOF_DOUBLE,
            };
            let (length, by_value) = (column.attlen, column.attbyval);
            Step {
                length,
                slack: alignment as usize - 1,
                by_value,
                is_wanted: wanted >> index & 1 == 1,
            }
        }));
        self.steps.iter().all(|step| step.length >= -1)
    }

    pub fn columns(&self) -> usize {
        self.steps.len()
    }

    /// Reads the rows on these lines, and tells how many. It stops at one that is older than a
    /// column, whose value is then not in the row.
    ///
    /// # Safety
    /// `page` must be of the table whose columns were chosen, and pinned, with a row on each line.
    pub unsafe fn read(&mut self, page: *const u8, lines: &[pg_sys::OffsetNumber]) -> usize {
        let columns = self.steps.len();
        self.cursors.clear();
        // SAFETY: the caller vouches for the lines.
        self.cursors
            .extend(lines.iter().map_while(|&line| unsafe { Cursor::new(page, line, columns) }));
        if self.cursors.is_empty() {
            return 0;
        }
        // Pages that were read in order tend to lie in neighbouring buffers.
        let is_in_order = std::mem::replace(&mut self.page, page).wrapping_add(SIZE) == page;
        self.fetch_ahead = if is_in_order { SIZE.div_ceil(self.cursors.len()) } else { 0 };
        let places = self.cursors.len() * columns;
        if self.values.len() < places {
            self.values.resize(places, Datum::null());
            self.nulls.resize(places, true);
        }
        let in_all_rows = self.cursors.iter().fold(u64::MAX, |all, it| all & it.present);
        // The next column starts this far past each cursor, and the cursors have this alignment.
        let (mut ahead, mut known_slack) = (0, pg_sys::MAXIMUM_ALIGNOF as usize - 1);
        for index in 0..columns {
            let Step { length, slack, is_wanted, .. } = self.steps[index];
            let is_regular = length > 0 && in_all_rows >> index & 1 == 1;
            // SAFETY: each column is found from where the one before it ends.
            unsafe {
                if is_regular && slack <= known_slack {
                    let start = (ahead + slack) & !slack;
                    ahead = start + length as usize;
                    if is_wanted {
                        self.visit(index, |cursor| Some(cursor.next.add(start)));
                    }
                    continue;
                }
                match length {
                    -1 => self.visit(index, |cursor| cursor.pass(index, ahead, slack, None)),
                    _ => self.visit(index, |cursor| {
                        cursor.pass(index, ahead, slack, Some(length as usize))
                    }),
                }
            }
            let keeps_alignment = is_regular && length as usize & slack == 0;
            (ahead, known_slack) = (0, if keeps_alignment { slack } else { 0 });
        }
        self.cursors.len()
    }

    /// Has `find` look for a column in each row, and keeps the values if it is wanted.
    ///
    /// # Safety
    /// `find` must give the start of the value, or `None` for NULL.
    #[inline(always)]
    unsafe fn visit(&mut self, index: usize, find: impl Fn(&mut Cursor) -> Option<*const u8>) {
        // SAFETY: a value that is passed by value has one of these lengths, and is aligned.
        unsafe {
            match self.steps[index] {
                Step { is_wanted: false, .. } => {
                    self.cursors.iter_mut().for_each(|it| _ = find(it))
                }
                Step { by_value: false, .. } => self.keep(index, find, Datum::from),
                Step { length: 1, .. } => {
                    self.keep(index, find, |at| i64::from(*at.cast::<c_char>()).into())
                }
                Step { length: 2, .. } => {
                    self.keep(index, find, |at| i64::from(*at.cast::<i16>()).into())
                }
                Step { length: 4, .. } => {
                    self.keep(index, find, |at| i64::from(*at.cast::<i32>()).into())
                }
                _ => self.keep(index, find, |at| (*at.cast::<i64>()).into()),
            }
        }
    }

    #[inline(always)]
    fn keep(
        &mut self,
        index: usize,
        find: impl Fn(&mut Cursor) -> Option<*const u8>,
        datum: impl Fn(*const u8) -> Datum,
    ) {
        let (values, nulls, columns) =
            (self.values.as_mut_ptr(), self.nulls.as_mut_ptr(), self.steps.len());
        for (row, cursor) in self.cursors.iter_mut().enumerate() {
            let (value, place) = (find(cursor).map(&datum), row * columns + index);
            // SAFETY: `read` has made room for each place.
            unsafe {
                (*values.add(place), *nulls.add(place)) =
                    (value.unwrap_or(Datum::null()), value.is_none())
            };
        }
    }

    /// The wanted columns of a row, each in its place in the table.
    ///
    /// # Safety
    /// The last [`Self::read`] must have given that row.
    #[inline(always)]
    pub unsafe fn row(&self, row: usize) -> Fields {
        let ahead = self.page.wrapping_add(SIZE + row * self.fetch_ahead);
        for line in 0..self.fetch_ahead.div_ceil(CACHE_LINE) {
            tally_core::prefetch(ahead.wrapping_add(line * CACHE_LINE));
        }
        let first = row * self.steps.len();
        // SAFETY: `read` has made room for the row.
        unsafe {
            Fields {
                values: self.values.as_ptr().add(first),
                nulls: self.nulls.as_ptr().add(first),
            }
        }
    }
}

impl Cursor {
    /// `None` if the row has fewer columns.
    ///
    /// # Safety
    /// `page` must have a row on that line.
    #[inline(always)]
    unsafe fn new(page: *const u8, line: pg_sys::OffsetNumber, columns: usize) -> Option<Self> {
        // SAFETY: this is PageGetItem. A row with NULLs has a bit for each of its columns.
        unsafe {
            let lines = (&raw const (*page.cast::<pg_sys::PageHeaderData>()).pd_linp)
                .cast::<pg_sys::ItemIdData>();
            let start = page.add((*lines.add(usize::from(line) - 1)).lp_off() as usize);
            let header = start.cast::<HeapTupleHeaderData>();
            if usize::from((*header).t_infomask2) & (pg_sys::HEAP_NATTS_MASK as usize) < columns {
                return None;
            }
            let mut present = u64::MAX;
            if u32::from((*header).t_infomask) & pg_sys::HEAP_HASNULL != 0 {
                let bits = (&raw const (*header).t_bits).cast::<u8>();
                present =
                    (0..columns.div_ceil(8)).map(|at| u64::from(*bits.add(at)) << (8 * at)).sum();
            }
            Some(Self { next: start.add((*header).t_hoff.into()), present })
        }
    }

    /// Moves past a column, and gives the start of its value unless that is NULL.
    ///
    /// # Safety
    /// The column before must end `ahead` of the cursor, and this one be stored so.
    #[inline(always)]
    unsafe fn pass(
        &mut self,
        index: usize,
        ahead: usize,
        slack: usize,
        length: Option<usize>,
    ) -> Option<*const u8> {
        // SAFETY: a value that is present follows, after any padding.
        unsafe {
            self.next = self.next.add(ahead);
            (self.present >> index & 1 == 1).then(|| {
                let aligned = self.next.map_addr(|address| (address + slack) & !slack);
                // Padding is zeros, and a value with a short header has none before it.
                let start = if length.is_none() && *self.next != 0 { self.next } else { aligned };
                self.next = start.add(length.unwrap_or_else(|| varlena::stored_size(start)));
                start
            })
        }
    }
}
