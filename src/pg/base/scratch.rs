//! Memory for the work on one row of a long loop.

use pgrx::pg_sys;

use crate::pg::column::ColumnType;
use crate::pg::memory::Context;
use crate::pg::value::Value;

/// A memory context that is emptied after each use.
pub struct Scratch(pg_sys::MemoryContext);

impl Scratch {
    /// Lends `work` a new context. After an error it goes away with the current one.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        // SAFETY: nothing can use the context after `work`.
        unsafe {
            let mut scratch = Self(Context::current().child().as_raw());
            let result = work(&mut scratch);
            pg_sys::MemoryContextDelete(scratch.0);
            result
        }
    }

    /// Runs `work`, and frees what it allocated in the current context. The result must not be there.
    pub fn once<T>(work: impl FnOnce() -> T) -> T {
        Self::with(|scratch| scratch.context().run(work))
    }

    /// What is allocated here is freed at the end of the next [`Self::run`].
    pub fn context(&self) -> Context {
        // SAFETY: the context lasts as long as the scratch is lent.
        unsafe { Context::from_raw(self.0) }
    }

    /// Runs `work`, then frees what it allocated in the current context.
    #[inline]
    pub fn run(&mut self, work: impl FnOnce()) {
        // SAFETY: both contexts are live. After an error the server picks its own context.
        unsafe {
            let previous = std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, self.0);
            work();
            pg_sys::CurrentMemoryContext = previous;
            if !(*self.0).isReset || !(*self.0).firstchild.is_null() {
                pg_sys::MemoryContextReset(self.0);
            }
        }
    }
}

/// Gathers the values of several rows, so that work on them can overlap its cache misses.
pub struct Batch<'scratch> {
    scratch: &'scratch mut Scratch,
    of: ColumnType,
    values: Vec<Value<'scratch>>,
}

impl<'scratch> Batch<'scratch> {
    pub fn new(scratch: &'scratch mut Scratch, of: ColumnType) -> Self {
        Self { scratch, of, values: Vec::new() }
    }

    /// Adds a copy of the value that `make` gives, and returns how many there are now.
    #[inline]
    pub fn push<'row>(&mut self, make: impl FnOnce() -> Value<'row>) -> usize {
        // SAFETY: the context is not emptied while `values` holds the copy.
        let copy = unsafe { Context::from_raw(self.scratch.0).run(|| self.of.copy(make())) };
        self.values.push(copy);
        self.values.len()
    }

    /// Shows `work` the values, then frees them and what it allocated.
    pub fn drain(&mut self, work: impl FnOnce(&[Value])) {
        self.scratch.run(|| work(&self.values));
        self.values.clear();
    }
}
