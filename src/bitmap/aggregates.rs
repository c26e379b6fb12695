//! The support functions of the bitmap aggregates.
//!
//! A group has no state until its first input that is not NULL, so that no input gives NULL.
//! Between processes a state travels as the bitmap that it stands for.

use tally_core::bitmap::Operation::{self, And, Or, Xor};
use tally_core::bitmap::{Accumulator, Element, Encoded};

use super::arguments::{Bitmap, Reads, SqlElement, with_bitmap};
use crate::pg::aggregate::{self, State};
use crate::pg::call::Call;
use crate::pg::memory::Context;
use crate::pg::toast::Stored;

type Group<'call, E> = State<'call, Accumulator<E, Context>>;

const _: () = assert!(size_of::<Accumulator<u64, Context>>() <= 64, "one small chunk per group");

both_widths! {
    "build_trans" => insert::<E>,
    "or_trans" => |call| fold::<E>(call, Or),
    "and_trans" => |call| fold::<E>(call, And),
    "xor_trans" => |call| fold::<E>(call, Xor),
    "or_combine" => |call| combine::<E>(call, Or),
    "and_combine" => |call| combine::<E>(call, And),
    "xor_combine" => |call| combine::<E>(call, Xor),
    "final" => finish::<E>,
    "cardinality_final" => |call: Call| call.arg::<Group<E>>(0).0.cardinality(),
    "deserialize" => deserialize::<E>,
}

#[inline(always)]
fn insert<E: SqlElement>(call: Call) -> Option<Group<E>> {
    let group: Option<Group<E>> = call.nullable(0);
    let Some(element) = call.nullable(1) else { return group };
    let group = group.unwrap_or_else(|| State::start(call, Accumulator::new));
    group.0.insert(element);
    Some(group)
}

#[inline(always)]
fn fold<E: Element>(call: Call, operation: Operation) -> Option<Group<E>> {
    let group: Option<Group<E>> = call.nullable(0);
    if call.nullable::<Stored>(1).is_none() || group.as_ref().is_some_and(|g| g.0.is_final()) {
        return group;
    }
    Some(with_bitmap(call, 1, Reads::All, |input| fold_into(call, group, operation, input)))
}

fn combine<E: Element>(call: Call, operation: Operation) -> Option<Group<E>> {
    let group = call.nullable(0);
    let Some(State(other)) = call.nullable::<Group<E>>(1) else { return group };
    Some(other.with_result(|input| fold_into(call, group, operation, input)))
}

#[inline(always)]
fn fold_into<'call, E: Element>(
    call: Call<'call>,
    group: Option<Group<'call, E>>,
    operation: Operation,
    input: Bitmap<E>,
) -> Group<'call, E> {
    match group {
        Some(group) => {
            group.0.fold(input);
            group
        }
        None => State::start(call, |context| Accumulator::starting_with(operation, input, context)),
    }
}

fn finish<E: Element>(call: Call) -> Encoded<E, Context> {
    call.arg::<Group<E>>(0).0.encode(Context::current())
}

/// The result lasts only until `combine` has read it.
fn deserialize<E: Element>(call: Call) -> Group<E> {
    let context = Context::current();
    let bytes: &[u8] = call.arg(0);
    let checked = aggregate::is_state_from_outside(call).then(|| super::io::from_bytes::<E>(bytes));
    let bitmap = checked.as_ref().map_or_else(|| Bitmap::new(bytes, context), Encoded::view);
    State(context.keep(Accumulator::starting_with(Or, bitmap, context)))
}
