//! Memory contexts as Rust allocators, so that the server sees, limits and frees what we hold.

use std::alloc::Layout;
use std::ffi::c_void;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};
use pgrx::pg_sys;
use tally_core::{Host, Limit};

use crate::pg::boundary::{self, server_functions};
use crate::pg::error::{Report, SqlState};

/// The largest value that the server can store or send, with its header.
pub const MAX_VALUE_BYTES: usize = (1 << 30) - 1;

const CHUNK_ALIGNMENT: usize = pg_sys::MAXIMUM_ALIGNOF as usize;

// These two are called for every row, so they skip the error guard: with a valid size and
// MCXT_ALLOC_NO_OOM, neither raises.
unsafe extern "C" {
    fn MemoryContextAllocExtended(
        of: pg_sys::MemoryContext,
        size: usize,
        flags: i32,
    ) -> *mut c_void;
    fn pfree(pointer: *mut c_void);
}

server_functions! {
    fn repalloc_huge(pointer: *mut c_void, size: usize) -> *mut c_void;
}

/// `maintenance_work_mem`.
pub fn maintenance_bytes() -> usize {
    // SAFETY: this reads a variable on the server's one thread.
    unsafe { pg_sys::maintenance_work_mem as usize * 1024 }
}

/// A memory context. Running out of memory in it is an ordinary error.
#[derive(Clone, Copy)]
pub struct Context(NonNull<pg_sys::MemoryContextData>);

impl Context {
    /// The context for a call's result and its short-lived work.
    #[inline]
    pub fn current() -> Self {
        // SAFETY: there is always a current context, and it outlives the call.
        unsafe { Self::from_raw(pg_sys::CurrentMemoryContext) }
    }

    /// # Safety
    /// `context` must outlive every use of the result and of the memory that it hands out.
    #[inline]
    pub unsafe fn from_raw(context: pg_sys::MemoryContext) -> Self {
        // SAFETY: a live context is not null.
        Self(unsafe { NonNull::new_unchecked(context) })
    }

    #[inline]
    pub fn as_raw(self) -> pg_sys::MemoryContext {
        self.0.as_ptr()
    }

    /// Moves `value` into the context, which will free it without running its destructor.
    #[inline]
    pub fn keep<'context, T>(self, value: T) -> &'context mut T {
        allocator_api2::boxed::Box::leak(allocator_api2::boxed::Box::new_in(value, self))
    }

    /// As [`Self::keep`], but the destructor runs just before the context is reset or deleted. That
    /// may be after an error, so it must do no more than free memory.
    pub fn keep_until_reset<'context, T>(self, value: T) -> &'context mut T {
        unsafe extern "C-unwind" fn destroy<T>(value: *mut c_void) {
            // SAFETY: the server passes back the value, once, while its memory is still there.
            unsafe { value.cast::<T>().drop_in_place() }
        }
        let callback = self.keep(pg_sys::MemoryContextCallback::default());
        let value = self.keep(value);
        callback.func = Some(destroy::<T>);
        callback.arg = std::ptr::from_mut(value).cast();
        // SAFETY: the callback lives in the context that it is for.
        unsafe { pg_sys::MemoryContextRegisterResetCallback(self.as_raw(), callback) };
        value
    }

    /// A new context that ends with this one, if not before.
    pub fn child(self) -> Self {
        // SAFETY: the sizes are the server's defaults.
        unsafe {
            Self::from_raw(pg_sys::AllocSetContextCreateInternal(
                self.as_raw(),
                c"pg_tally scratch".as_ptr(),
                pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
            ))
        }
    }

    /// Runs `work` with this as the current context.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: both contexts are live. After an error the server picks its own context.
        unsafe {
            let previous = pg_sys::MemoryContextSwitchTo(self.as_raw());
            let result = work();
            pg_sys::MemoryContextSwitchTo(previous);
            result
        }
    }

    /// Memory aligned more strictly than a chunk is, as hashbrown's tables are. It lies inside a
    /// larger chunk, whose address is kept just before it.
    fn allocate_aligned(self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let padded = Layout::from_size_align(layout.size() + layout.align(), CHUNK_ALIGNMENT);
        let chunk = self.allocate(padded.map_err(|_| AllocError)?)?.cast::<u8>();
        // SAFETY: the step is at most the padding, and a whole number of chunk alignments, each of
        // which has room for an address.
        unsafe {
            let start = chunk.add(layout.align() - chunk.addr().get() % layout.align());
            start.cast::<NonNull<u8>>().sub(1).write(chunk);
            Ok(NonNull::slice_from_raw_parts(start, layout.size()))
        }
    }
}

// SAFETY: a chunk stays valid until it is freed or its context ends, whichever copy of the handle
// made it, and has the alignment that was asked for.
unsafe impl Allocator for Context {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if layout.align() > CHUNK_ALIGNMENT {
            return self.allocate_aligned(layout);
        }
        let flags = (pg_sys::MCXT_ALLOC_HUGE | pg_sys::MCXT_ALLOC_NO_OOM) as i32;
        // SAFETY: the context is live, and a `Layout` is never past the limit for huge chunks.
        let chunk = unsafe { MemoryContextAllocExtended(self.as_raw(), layout.size(), flags) };
        let chunk = NonNull::new(chunk.cast()).unwrap_or_else(|| out_of_memory(layout.size()));
        Ok(NonNull::slice_from_raw_parts(chunk, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, mut chunk: NonNull<u8>, layout: Layout) {
        // An empty `Box` hands back a dangling pointer that was never allocated.
        if layout.size() == 0 {
            return;
        }
        // SAFETY: the caller passes live memory of this context, and the layout that it was made for.
        unsafe {
            if layout.align() > CHUNK_ALIGNMENT {
                chunk = chunk.cast::<NonNull<u8>>().sub(1).read();
            }
            pfree(chunk.as_ptr().cast());
        }
    }

    unsafe fn grow(
        &self,
        chunk: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        if old.align().max(new.align()) > CHUNK_ALIGNMENT {
            let larger = self.allocate(new)?;
            // SAFETY: the caller passes live memory of layout `old`, which is no larger than `new`.
            unsafe {
                chunk.copy_to_nonoverlapping(larger.cast(), old.size());
                self.deallocate(chunk, old);
            }
            return Ok(larger);
        }
        // SAFETY: the caller passes a live chunk. `repalloc_huge` raises rather than return null.
        let chunk =
            unsafe { NonNull::new_unchecked(repalloc_huge(chunk.as_ptr().cast(), new.size())) };
        Ok(NonNull::slice_from_raw_parts(chunk.cast(), new.size()))
    }
}

impl Host for Context {
    #[inline(always)]
    fn check_cancel(self) {
        boundary::check_cancel();
    }

    fn refuse(self, limit: Limit) -> ! {
        let hint = match limit {
            Limit::DistinctIds => {
                "In a query, SET tally.accelerate = off. In a cube, use approx_count_distinct."
            }
            Limit::BitmapSize | Limit::BitmapAggregateSize => {
                "Use a narrower range or smaller groups, or map sparse ids through a dictionary."
            }
            Limit::UniqSize => "Use count(DISTINCT ...), which spills to disk.",
        };
        Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, limit.to_string()).hint(hint).raise()
    }
}

#[cold]
fn out_of_memory(bytes: usize) -> ! {
    Report::new(SqlState::ERRCODE_OUT_OF_MEMORY, "out of memory")
        .detail(format!("Failed on a request for {bytes} bytes."))
        .raise()
}
