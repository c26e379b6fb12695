//! Functions that return a set: one row per call, or all at once.

use pgrx::pg_sys::{self, ExprDoneCond};

use crate::pg::call::Call;
use crate::pg::memory::Context;
use crate::pg::value::Value;

/// The next row of a set. On the first call, `start` makes the rows' iterator in a context that
/// lasts until the last row. The iterator's destructor never runs.
///
/// # Safety
/// The function must be declared to return a set, and always use the same `Rows`. The iterator may
/// borrow the arguments, which the server keeps until the last row.
#[inline]
pub unsafe fn next_row<Rows: Iterator>(
    call: Call,
    start: impl FnOnce(Context) -> Rows,
) -> Option<Rows::Item> {
    let info = call.as_raw();
    // SAFETY: these are the SRF_ macros. `init_MultiFuncCall` checks for a caller that takes a set,
    // and stores its result in `fn_extra` until the set ends or is abandoned.
    unsafe {
        if (*(*info).flinfo).fn_extra.is_null() {
            let set = pg_sys::init_MultiFuncCall(info);
            let context = Context::from_raw((*set).multi_call_memory_ctx);
            let rows = context.keep(context.run(|| start(context)));
            (*set).user_fctx = std::ptr::from_mut(rows).cast();
        }
        let set = (*(*info).flinfo).fn_extra.cast::<pg_sys::FuncCallContext>();
        let row = (*(*set).user_fctx.cast::<Rows>()).next();
        let progress = &raw mut (*(*info).resultinfo.cast::<pg_sys::ReturnSetInfo>()).isDone;
        if row.is_some() {
            *progress = ExprDoneCond::ExprMultipleResult;
        } else {
            pg_sys::end_MultiFuncCall(info, set);
            *progress = ExprDoneCond::ExprEndResult;
        }
        row
    }
}

/// The whole result of a function declared `RETURNS TABLE`. It spills past `work_mem`.
pub struct Table<'call>(&'call pg_sys::ReturnSetInfo);

impl<'call> Table<'call> {
    pub fn returned_by(call: Call<'call>) -> Self {
        // SAFETY: the function checks for a caller that takes a set, and gives it an empty store.
        unsafe {
            // The caller makes up the layout of a single column.
            let result = pg_sys::get_fn_expr_rettype((*call.as_raw()).flinfo);
            let flags =
                if pg_sys::type_is_rowtype(result) { 0 } else { pg_sys::MAT_SRF_USE_EXPECTED_DESC };
            pg_sys::InitMaterializedSRF(call.as_raw(), flags);
            Self(&*(*call.as_raw()).resultinfo.cast())
        }
    }

    pub fn push<const N: usize>(&mut self, row: [Value; N]) {
        self.push_columns(row.into_iter().enumerate());
    }

    /// Adds rows that are JSON arrays. Each column's type reads the text of its member.
    pub fn push_json(&mut self, rows: Vec<serde_json::Value>) {
        // SAFETY: the descriptor is live, and there is a C string or null for each of its columns.
        unsafe {
            let inputs = pg_sys::TupleDescGetAttInMetadata(self.0.setDesc);
            for row in rows {
                let texts = row.as_array().expect("a row is an array").iter().map(as_text);
                let mut texts: Vec<_> = texts
                    .map(|it| {
                        it.map_or(std::ptr::null_mut(), |it| {
                            crate::pg::text::to_server(&it).as_ptr().cast_mut()
                        })
                    })
                    .collect();
                assert_eq!(texts.len(), (*self.0.setDesc).natts as usize);
                pg_sys::tuplestore_puttuple(
                    self.0.setResult,
                    pg_sys::BuildTupleFromCStrings(inputs, texts.as_mut_ptr()),
                );
            }
        }
    }

    /// Adds a row, given the place of each column that is not NULL and its value.
    pub fn push_columns<'value>(&mut self, row: impl Iterator<Item = (usize, Value<'value>)>) {
        // SAFETY: the store is for rows of this layout.
        unsafe { crate::pg::spool::put_columns(self.0.setResult, self.0.setDesc, row) }
    }
}

fn as_text(value: &serde_json::Value) -> Option<String> {
    use serde_json::Value::{Array, Null, String};
    let quoted = |member| {
        format!(
            "\"{}\"",
            as_text(member).unwrap_or_default().replace('\\', "\\\\").replace('"', "\\\"")
        )
    };
    match value {
        Null => None,
        String(text) => Some(text.clone()),
        Array(members) => {
            Some(format!("{{{}}}", members.iter().map(quoted).collect::<Vec<_>>().join(",")))
        }
        other => Some(other.to_string()),
    }
}
