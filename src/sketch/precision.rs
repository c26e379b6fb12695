//! Where a sketch's precision comes from: an argument, Hologres's setting or ours.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use pgrx::pg_sys::{self, GucSource};
use tally_core::sketch::Precision;

use crate::pg::boundary;
use crate::pg::error::{Report, SqlState};
use crate::pg::text;

const RANGE: &CStr = c"The precision is a number of bits, from 4 to 20.";
const NOT_SET: i32 = 0;

static OURS: GucSetting<i32> = GucSetting::<i32>::new(17);
static HOLOGRES: GucSetting<i32> = GucSetting::<i32>::new(NOT_SET);

/// Whether a plan of this process may have the default written into it.
static IS_IN_A_PLAN: AtomicBool = AtomicBool::new(false);

pub fn define_settings() {
    // SAFETY: the hooks keep the server's conventions. `check` checks the range, so that only the
    // built-in default can lie outside it.
    unsafe {
        GucRegistry::define_int_guc_with_hooks(
            c"tally.approx_precision",
            c"Sets the default precision of approx_count_distinct and of sketches.",
            c"A sketch has 2^precision registers of one byte. Two more bits halve its error.",
            &OURS,
            Precision::MIN,
            Precision::MAX,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign),
            None,
        );
        GucRegistry::define_int_guc_with_hooks(
            c"hg_experimental_approx_count_distinct_precision",
            c"Overrides tally.approx_precision once it is set.",
            RANGE,
            &HOLOGRES,
            i32::MIN,
            i32::MAX,
            GucContext::Userset,
            GucFlags::default(),
            Some(check),
            Some(assign),
            Some(show),
        );
    }
}

unsafe extern "C-unwind" fn check(
    bits: *mut i32,
    _: *mut *mut c_void,
    source: GucSource::Type,
) -> bool {
    // SAFETY: the server passes the new value. It only reads the detail, and only after `false`.
    unsafe {
        pg_sys::GUC_check_errdetail_string = RANGE.as_ptr().cast_mut();
        source == GucSource::PGC_S_DEFAULT || Precision::new(*bits).is_some()
    }
}

extern "C-unwind" fn assign(_: i32, _: *mut c_void) {
    if IS_IN_A_PLAN.load(Ordering::Relaxed) {
        // SAFETY: this only marks plans as stale, as the server does for some settings of its own.
        boundary::enter(|| unsafe { pg_sys::ResetPlanCache() });
    }
}

extern "C-unwind" fn show() -> *const c_char {
    boundary::enter(|| text::terminated(by_default().bits().to_string().as_bytes()).as_ptr())
}

/// The default, for a plan to keep. Cached plans are made again when it changes.
pub fn precision_for_plan() -> Precision {
    IS_IN_A_PLAN.store(true, Ordering::Relaxed);
    by_default()
}

pub fn by_default() -> Precision {
    let set = Precision::new(HOLOGRES.get()).or(Precision::new(OURS.get()));
    set.expect("the server checks the range")
}

#[inline(always)]
pub fn from_argument(bits: Option<i32>) -> Precision {
    bits.and_then(Precision::new).unwrap_or_else(|| out_of_range(bits))
}

#[cold]
fn out_of_range(bits: Option<i32>) -> ! {
    let bits = bits.map_or("NULL".to_owned(), |bits| bits.to_string());
    let (min, max) = (Precision::MIN, Precision::MAX);
    let message = format!("precision must be between {min} and {max}, not {bits}");
    Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
        .hint("Give the number of bits that choose a register, or leave it out for tally.approx_precision.")
        .raise()
}

/// Raises an error unless a group's rows agree on the precision.
#[inline(always)]
pub fn check_unchanged(group: Precision, row: Precision) {
    if group != row {
        changed(group.min(row).bits(), group.max(row).bits())
    }
}

#[cold]
fn changed(lower: u32, higher: u32) -> ! {
    let (min, max) = (Precision::MIN, Precision::MAX);
    let message = format!("precision must be one value between {min} and {max} for a whole group");
    Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
        .detail(format!("One row has {lower} and another has {higher}."))
        .hint("Pass a constant, or a column that the query groups by.")
        .raise()
}
