//! `uniq` in two steps, a value to its key and keys to a count, for [`distributed`](crate::distributed).

use tally_core::Append;
use tally_core::sets::{StringSet, WordSet};

use super::{Group, Set};
use crate::key::{KeyType, Kind, Reach};
use crate::pg::aggregate::State;
use crate::pg::call::{Call, sql_functions};
use crate::pg::error::{Report, SqlState};
use crate::pg::names;
use crate::pg::varlena::Varlena;

sql_functions! {
    "uniq_word" => word,
    "uniq_bytes" => bytes,
    "uniq_word_trans" => insert_word,
    "uniq_bytes_trans" => insert_bytes,
}

fn word(call: Call) -> u64 {
    // SAFETY: the key type is that of this argument.
    unsafe { input(call, Kind::Word).word(call.arg(0)) }
}

fn bytes(call: Call) -> Varlena {
    // SAFETY: as in `word`.
    let key = unsafe { input(call, Kind::Bytes).bytes(call.arg(0)) };
    let mut out = Varlena::with_capacity(key.len());
    out.0.append_slice(key);
    out
}

fn input(call: Call<'_>, kind: Kind) -> &mut KeyType {
    let resolve = |context| KeyType::of_argument(call, 0, Reach::Cluster, context);
    // SAFETY: these functions keep nothing else there.
    let input = unsafe { call.site_state(resolve) };
    if input.kind() != kind {
        let name = names::show_type(call.argument_type(0), -1);
        let message = format!("values of type {name} have no key of this kind");
        Report::new(SqlState::ERRCODE_DATATYPE_MISMATCH, message)
            .hint("Call uniq, and the planner will choose the kind.")
            .raise()
    }
    input
}

fn insert_word(call: Call) -> Option<Group> {
    let Some(key) = call.nullable(1) else { return call.nullable(0) };
    let start = || State::start(call, |context| Set::Words(WordSet::new(context)));
    let group: Group = call.nullable(0).unwrap_or_else(start);
    let Set::Words(set) = group.0 else { unreachable!("the state was started above") };
    set.insert(key);
    Some(group)
}

fn insert_bytes(call: Call) -> Option<Group> {
    let Some(key) = call.nullable(1) else { return call.nullable(0) };
    let start = || State::start(call, |context| Set::Bytes(StringSet::new(context)));
    let group: Group = call.nullable(0).unwrap_or_else(start);
    let Set::Bytes(set) = group.0 else { unreachable!("the state was started above") };
    set.insert(key);
    Some(group)
}
