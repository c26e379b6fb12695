//! The support functions of the aggregates. Between processes a state travels in the stored form.

use pgrx::pg_sys::Datum;
use tally_core::sketch::{Precision, Sketch, View};

use super::functions::{count, from_binary, stored, view};
use super::precision;
use crate::key::{KeyType, Reach};
use crate::pg::aggregate::{self, Serialized, State};
use crate::pg::call::{Call, sql_functions};
use crate::pg::memory::Context;
use crate::pg::varlena::Varlena;

type Group<'call> = State<'call, Sketch<Context>>;

const _: () = assert!(size_of::<Sketch<Context>>() <= 64, "one small chunk per group");

sql_functions! {
    "approx_trans" => |call| insert(call, Reach::Cluster, None),
    "approx_bits_trans" => |call| insert_at_precision(call, Reach::Cluster),
    "sketch_build_trans" => |call| insert(call, Reach::Stored, None),
    "sketch_build_bits_trans" => |call| insert_at_precision(call, Reach::Stored),
    "approx_hash" => |call| hash(call, Reach::Cluster),
    "sketch_hash" => |call| hash(call, Reach::Stored),
    "sketch_hash_trans" => insert_hash,
    "sketch_or_trans" => |call| merge(call, Call::nullable(call, 1).map(view)),
    "sketch_build_combine" => combine_at_one_precision,
    "sketch_or_combine" => |call| merge(call, other_state(call)),
    "sketch_serialize" => |call: Call| stored(call.arg::<Group>(0).0),
    "sketch_deserialize" => deserialize,
    "sketch_build_final" => finish_build,
    "approx_final" => |call: Call| call.nullable::<Group>(0).map_or(0, |group| count(group.0.estimate())),
}

#[inline(always)]
fn insert_at_precision(call: Call, reach: Reach) -> Group {
    insert(call, reach, Some(precision::from_argument(call.nullable(2))))
}

#[inline(always)]
fn insert(call: Call, reach: Reach, precision: Option<Precision>) -> Group {
    // SAFETY: the transition functions keep nothing else there.
    let key = unsafe { call.site_state(|context| KeyType::of_argument(call, 1, reach, context)) };
    let group = group_at(call, precision);
    if let Some(value) = call.nullable::<Datum>(1) {
        // SAFETY: the key type is that of this argument.
        group.0.insert(unsafe { key.hash(value) });
    }
    group
}

/// With [`insert_hash`], this is [`insert`] in two steps, for [`distributed`](crate::distributed).
fn hash(call: Call, reach: Reach) -> u64 {
    // SAFETY: the function keeps nothing else there, and the key type is that of this argument.
    unsafe {
        call.site_state(|context| KeyType::of_argument(call, 0, reach, context)).hash(call.arg(0))
    }
}

fn insert_hash(call: Call) -> Group {
    let group = group_at(call, Some(precision::from_argument(call.nullable(2))));
    if let Some(hash) = call.nullable(1) {
        group.0.insert(hash);
    }
    group
}

#[inline(always)]
fn group_at(call: Call, precision: Option<Precision>) -> Group {
    let group: Group = call.nullable(0).unwrap_or_else(|| start(call, precision));
    if let Some(precision) = precision {
        precision::check_unchanged(group.0.precision(), precision);
    }
    group
}

#[inline(never)]
fn start(call: Call, precision: Option<Precision>) -> Group {
    let precision = precision.unwrap_or_else(precision::by_default);
    State::start(call, |context| Sketch::new(precision, context))
}

#[inline(always)]
fn merge<'call>(call: Call<'call>, other: Option<View>) -> Option<Group<'call>> {
    let group: Option<Group> = call.nullable(0);
    let Some(other) = other else { return group };
    let group = group.unwrap_or_else(|| start(call, Some(other.precision())));
    group.0.merge(other);
    Some(group)
}

fn deserialize(call: Call) -> Serialized {
    if aggregate::is_state_from_outside(call) {
        from_binary(call.arg(0));
    }
    aggregate::pass_on(call)
}

fn other_state(call: Call) -> Option<View> {
    call.nullable::<Serialized>(1).map(|other| view(other.0))
}

fn combine_at_one_precision(call: Call) -> Option<Group> {
    let other = other_state(call);
    if let Some((group, other)) = call.nullable::<Group>(0).zip(other) {
        precision::check_unchanged(group.0.precision(), other.precision());
    }
    merge(call, other)
}

/// No values give NULL, as they do for bitmaps.
fn finish_build(call: Call) -> Option<Varlena> {
    let State(sketch) = call.arg::<Group>(0);
    (!sketch.is_empty()).then(|| stored(sketch))
}
