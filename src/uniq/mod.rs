//! `uniq(x)`: an exact distinct count, as an ordinary aggregate.
//!
//! A group has no state until its first value that is not NULL. Between processes a state travels
//! as a byte for its kind and then the set.

mod input;
mod keyed;
mod sliding;

use pgrx::pg_sys::Datum;
use tally_core::sets::{StringSet, WordSet};

use crate::key::{KeyType, Kind, Reach};
use crate::pg::aggregate::{self, Serialized, State};
use crate::pg::call::{Call, sql_functions};
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;
use crate::pg::varlena::Varlena;
use input::with_key;

enum Set {
    Words(WordSet<Context>),
    Bytes(StringSet<Context>),
    /// Whole values, which only their type's `=` can compare.
    Images(StringSet<Context>),
}

const WORDS: u8 = 0;
const BYTES: u8 = 1;
const IMAGES: u8 = 2;

type Group<'call> = State<'call, Set>;

const _: () = assert!(size_of::<Set>() <= 64, "one small chunk per group");

sql_functions! {
    "uniq_trans" => insert,
    "uniq_combine" => combine,
    "uniq_serialize" => serialize,
    "uniq_deserialize" => aggregate::pass_on,
    "uniq_final" => count,
}

#[inline(always)]
fn insert(call: Call) -> Option<Group> {
    let (group, input): (Option<Group>, _) = (call.nullable(0), input::of_transition(call));
    let Some(value) = call.nullable::<Datum>(1) else { return group };
    let group = group.unwrap_or_else(|| {
        State::start(call, |context| match input.kind() {
            Kind::Word => Set::Words(WordSet::new(context)),
            Kind::Bytes => Set::Bytes(StringSet::new(context)),
            Kind::Opaque => Set::Images(StringSet::new(context)),
        })
    });
    // SAFETY: the value is of the input's type, as are those in the set, whose variant fits its kind.
    unsafe {
        match group.0 {
            Set::Words(set) => set.insert(input.word(value)),
            Set::Bytes(set) => insert_bytes(set, input, value),
            Set::Images(set) => insert_image(set, input, value),
        }
    }
    Some(group)
}

// These two are apart so that they do not slow the path for words.

#[inline(never)]
unsafe fn insert_bytes(set: &mut StringSet<Context>, input: &mut KeyType, value: Datum) {
    // SAFETY: as in `insert`.
    set.insert(unsafe { input.bytes(value) });
}

#[inline(never)]
unsafe fn insert_image(set: &mut StringSet<Context>, input: &mut KeyType, value: Datum) {
    // SAFETY: as in `insert`.
    unsafe { with_key(input, value, |hash, image, equal| set.insert_by(hash, image, equal)) }
}

fn combine(call: Call) -> Option<Group> {
    let group: Option<Group> = call.nullable(0);
    let Some(State(other)) = call.nullable::<Serialized>(1) else { return group };
    let (&kind, other) = other.split_first().expect("a state starts with its kind");
    let group = group.unwrap_or_else(|| {
        State::start(call, |context| match kind {
            WORDS => Set::Words(WordSet::new(context)),
            BYTES => Set::Bytes(StringSet::new(context)),
            _ => Set::Images(StringSet::new(context)),
        })
    });
    match group.0 {
        Set::Words(set) => set.merge(other),
        Set::Bytes(set) => set.merge(other),
        Set::Images(set) => merge_images(call, set, other),
    }
    Some(group)
}

fn merge_images(call: Call, set: &mut StringSet<Context>, other: &[u8]) {
    let resolve = |context| {
        let (type_oid, collation) = aggregate::input_type(call);
        KeyType::require(Reach::Cluster, type_oid, collation, context)
    };
    // SAFETY: the combine function keeps nothing else there.
    let input = unsafe { call.site_state(resolve) };
    Scratch::with(|scratch| {
        set.merge_by(other, |left, right| {
            let mut is_equal = false;
            // SAFETY: both sets hold images of the aggregate's argument.
            scratch.run(|| is_equal = unsafe { input.equal(left, right) });
            is_equal
        });
    });
}

fn serialize(call: Call) -> Varlena {
    let mut out = Varlena::with_capacity(1);
    let set = call.arg::<Group>(0).0;
    out.0.push(match set {
        Set::Words(_) => WORDS,
        Set::Bytes(_) => BYTES,
        Set::Images(_) => IMAGES,
    });
    match set {
        Set::Words(set) => set.serialize(&mut out.0),
        Set::Bytes(set) | Set::Images(set) => set.serialize(&mut out.0),
    }
    out
}

fn count(call: Call) -> i64 {
    call.nullable::<Group>(0).map_or(0, |group| match group.0 {
        Set::Words(set) => set.count() as i64,
        Set::Bytes(set) | Set::Images(set) => set.count() as i64,
    })
}
