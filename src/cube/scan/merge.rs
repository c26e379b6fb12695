//! The aggregates that merge cells' sets: `tally.merge_distinct` and `tally.merge_estimate`.
//!
//! A set travels through the plan as a [`Handle`], and a distinct count only collects those. Their
//! ids are read at the end, one group at a time, and for a group of one cell not at all.

use pgrx::pg_sys::Datum;
use tally_core::Vec;
use tally_core::bitmap::Flat;
use tally_core::cube::Storage;
use tally_core::cube::idsets::{Counter, SetPlace};
use tally_core::sketch::Sketch;

use crate::cube::storage::Store;
use crate::pg::aggregate::State;
use crate::pg::call::{Argument, Call, sql_functions};
use crate::pg::memory::Context;
use crate::sketch;

sql_functions! {
    "merge_distinct_trans" => add_set,
    "merge_distinct_final" => |call: Call| call.nullable::<State<Union>>(0).map_or(0, |it| it.0.count()),
    "merge_estimate_trans" => add_sketch,
}

/// Reads the sets of one column of a running scan.
pub struct SetReader {
    pub store: *mut Store,
    pub counter: Counter<Context>,
}

/// A value of the type `tally.cell_set`. Only a scan makes them, and they never leave the
/// aggregation above it, which ends before the scan does.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Handle {
    reader: *mut SetReader,
    place: SetPlace,
}

impl Handle {
    #[inline(always)]
    pub fn write(reader: *mut SetReader, place: SetPlace, room: &mut [u64; 4]) -> Datum {
        const _: () = assert!(size_of::<Handle>() == 32, "as the type is declared");
        // SAFETY: the room has that size, and is aligned.
        unsafe { room.as_mut_ptr().cast::<Self>().write(Self { reader, place }) };
        room.as_mut_ptr().into()
    }
}

impl Argument<'_> for Handle {
    #[inline(always)]
    unsafe fn from_datum(datum: Datum) -> Self {
        // SAFETY: the caller vouches for the type, which is aligned.
        unsafe { *datum.cast_mut_ptr() }
    }
}

struct Union {
    reader: *mut SetReader,
    sets: Vec<SetPlace, Context>,
    /// The ids of earlier sets, once their places took more memory than this does.
    earlier: Option<Flat<Context>>,
}

impl Union {
    #[cold]
    fn settle(&mut self) -> &Flat<Context> {
        // SAFETY: the scan outlives its handles, and is not running during an aggregate's call.
        let (store, limit) =
            unsafe { (&mut *(*self.reader).store, (*self.reader).counter.limit()) };
        let context = *self.sets.allocator();
        let earlier = self.earlier.get_or_insert_with(|| Flat::new(limit, context));
        self.sets.drain(..).for_each(|set| set.add_to(store, earlier, context));
        earlier
    }

    fn count(&mut self) -> u64 {
        if self.earlier.is_some() {
            return self.settle().count();
        }
        // SAFETY: as in `settle`.
        unsafe { (*self.reader).counter.count(&self.sets, &mut *(*self.reader).store) }
    }
}

#[inline(always)]
fn add_set(call: Call) -> Option<State<Union>> {
    let group = call.nullable::<State<Union>>(0);
    let Some(Handle { reader, place }) = call.nullable(1) else { return group };
    let start = |context| Union { reader, sets: Vec::with_capacity_in(1, context), earlier: None };
    let group = group.unwrap_or_else(|| State::start(call, start));
    let sets = &group.0.sets;
    // SAFETY: as in `settle`.
    let flat_bytes = || unsafe { (*reader).counter.limit() as usize / 8 }.max(8192);
    if sets.len() == sets.capacity() && size_of_val(sets.as_slice()) > flat_bytes() {
        group.0.settle();
    }
    group.0.sets.push(place);
    Some(group)
}

/// The state is that of `approx_count_distinct`, whose final function it shares.
fn add_sketch(call: Call) -> Option<State<Sketch<Context>>> {
    let group = call.nullable::<State<Sketch<Context>>>(0);
    let Some(Handle { reader, place }) = call.nullable(1) else { return group };
    let precision = || {
        call.nullable(2)
            .map_or_else(sketch::default_precision, |bits| sketch::precision_from(Some(bits)))
    };
    let group =
        group.unwrap_or_else(|| State::start(call, |context| Sketch::new(precision(), context)));
    // SAFETY: as in `settle`.
    group.0.merge(sketch::view(unsafe { &mut *(*reader).store }.read(place.extent())));
    Some(group)
}
