//! Calls the support functions of one ordinary aggregate, as the Agg node would.
//!
//! A state is advanced only in the finest cells. Coarser cells get theirs by the path that parallel
//! aggregation takes: serialize, deserialize, combine.

use pgrx::pg_sys::{self, Aggref, Datum, Oid};
use tally_core::{Append, Vec};

use super::columns::passes;
use super::function::Function;
use crate::pg::executor::Fields;
use crate::pg::layout::{DatumBuffer, Image, Layout};
use crate::pg::memory::Context;
use crate::pg::value::datumCopy;
use crate::pg::{nodes, varlena};
use crate::tagging::definition::{Definition, owner_of, require_execute};

/// One aggregate's state in one cell.
#[derive(Clone, Copy)]
pub enum State {
    /// NULL, and a strict function takes its first input as the state.
    Unset,
    Null,
    Value(Datum),
}

impl State {
    #[inline(always)]
    fn datum(self) -> Option<Datum> {
        if let Self::Value(datum) = self { Some(datum) } else { None }
    }
}

pub struct Aggregate {
    arguments: Vec<usize, Context>,
    filter: Option<usize>,
    layout: Layout,
    initial: Option<Datum>,
    transition: Function,
    combine: Function,
    /// Of an `internal` state: its serialize and deserialize functions.
    serial: Option<(Function, Function)>,
    pub final_function: Option<Function>,
    /// Where states live.
    home: Context,
    buffer: DatumBuffer,
}

pub const VARIABLE: Layout = Layout { length: -1, by_value: false };

impl Aggregate {
    /// # Safety
    /// `call` must be one that [can merge](Definition::can_merge), with its arguments and filter in
    /// these columns. `node` must give `home` as the aggregate context.
    pub unsafe fn new(
        call: &Aggref,
        columns: Vec<usize, Context>,
        filter: Option<usize>,
        node: *mut pg_sys::AggState,
        home: Context,
    ) -> Self {
        let Definition { row, initial } = Definition::of(call);
        let (state, internal, bytea) = (call.aggtranstype, pg_sys::INTERNALOID, pg_sys::BYTEAOID);
        // SAFETY: the catalog gives functions of these types, and text that the state's type reads.
        unsafe {
            let arguments = nodes::items::<pg_sys::TargetEntry>(call.args).iter();
            let arguments = arguments.map(|&argument| pg_sys::exprType((*argument).expr.cast()));
            let types = &std::iter::once(state).chain(arguments).collect::<std::vec::Vec<_>>()[..];
            let owner = owner_of(call.aggfnoid);
            let function = |oid, types: &[Oid], result| {
                require_execute(oid, owner, pg_sys::ObjectType::OBJECT_FUNCTION);
                Function::new(call, oid, types, result, node)
            };
            let serial = (state == internal).then(|| {
                let deserialize = function(row.aggdeserialfn, &[bytea, internal], internal);
                deserialize.set(1, Some(Datum::null()));
                (function(row.aggserialfn, &[internal], bytea), deserialize)
            });
            let final_types = if row.aggfinalextra { types } else { &types[..1] };
            Self {
                arguments: columns,
                filter,
                layout: Layout::of(state),
                initial: initial.map(|text| {
                    let (mut input, mut parameter) = (Oid::INVALID, Oid::INVALID);
                    pg_sys::getTypeInputInfo(state, &mut input, &mut parameter);
                    pg_sys::OidInputFunctionCall(input, text.cast_mut_ptr(), parameter, -1)
                }),
                transition: function(row.aggtransfn, types, state),
                combine: function(row.aggcombinefn, &[state, state], state),
                serial,
                final_function: (row.aggfinalfn != Oid::INVALID)
                    .then(|| function(row.aggfinalfn, final_types, call.aggtype)),
                home,
                buffer: DatumBuffer::new(Context::current()),
            }
        }
    }

    fn copy_home(&self, value: Datum) -> Datum {
        if self.layout.by_value {
            return value;
        }
        // SAFETY: the value has this layout.
        self.home.run(|| unsafe { datumCopy(value, false, self.layout.length.into()) })
    }

    /// The object, if the state is a writable expanded one, as `array_append` keeps in `home`.
    ///
    /// # Safety
    /// `state` must be a value of the state's type.
    unsafe fn expanded(&self, state: Datum) -> Option<&pg_sys::ExpandedObjectHeader> {
        let value = state.cast_mut_ptr();
        // SAFETY: a variable-length value's header says whether it points to such an object.
        unsafe {
            let is_expanded = self.layout.length == -1
                && pgrx::varatt_is_1b_e(value)
                && u32::from(pgrx::vartag_1b_e(value))
                    == pg_sys::vartag_external::VARTAG_EXPANDED_RW;
            is_expanded.then(|| &*pg_sys::DatumGetEOHP(state))
        }
    }

    pub fn initial(&self) -> State {
        self.initial.map_or(State::Unset, |value| State::Value(self.copy_home(value)))
    }

    /// Replaces `state` by what `function` makes of it and of the arguments already set.
    #[inline(always)]
    unsafe fn step(&self, function: Function, state: &mut State) {
        if function.skips(1) {
            return;
        }
        let old = state.datum();
        // SAFETY: the caller has set the other arguments. A state that is passed by reference is a
        // chunk of `home`, and a result that is another chunk may be in short-lived memory.
        unsafe {
            if old.is_none() && function.is_strict() {
                if let State::Unset = state {
                    *state = State::Value(self.copy_home(function.arguments()[1].value));
                }
                return;
            }
            function.set(0, old);
            let mut new = function.call();
            if !self.layout.by_value && new != old {
                new = new.map(|value| match self.expanded(value) {
                    Some(object) if (*object.eoh_context).parent == self.home.as_raw() => value,
                    _ => self.copy_home(value),
                });
                match old {
                    Some(old) if self.expanded(old).is_some() => pg_sys::DeleteExpandedObject(old),
                    Some(old) => pg_sys::pfree(old.cast_mut_ptr()),
                    None => {}
                }
            }
            *state = new.map_or(State::Null, State::Value);
        }
    }

    /// # Safety
    /// `row` must have the aggregate's columns, and `state` be one of this aggregate's.
    #[inline(always)]
    pub unsafe fn advance(&self, state: &mut State, row: Fields) {
        // SAFETY: the columns hold the transition function's arguments.
        unsafe {
            if passes(row, self.filter) {
                for (index, &column) in self.arguments.iter().enumerate() {
                    self.transition.set(1 + index, row.get(column));
                }
                self.step(self.transition, state);
            }
        }
    }

    /// # Safety
    /// `state` must be one of this aggregate's.
    pub unsafe fn serialize(&self, state: State, out: &mut Vec<u8, Context>) {
        // SAFETY: the value is a state, or the `bytea` that it serializes to.
        let image = unsafe {
            match self.serial {
                Some((serialize, _)) => {
                    serialize.apply(state.datum()).map(|bytes| Image::Bytes(varlena::bytes(bytes)))
                }
                None => state.datum().map(|value| self.layout.image(value)),
            }
        };
        let Some(image) = image else { return out.append_slice(&u32::MAX.to_ne_bytes()) };
        image.with_bytes(|bytes| {
            out.append_slice(&(bytes.len() as u32).to_ne_bytes());
            out.append_slice(bytes);
        });
    }

    /// Merges a state off the front of `serialized` into `state`.
    ///
    /// # Safety
    /// Both must be this aggregate's.
    pub unsafe fn merge(&mut self, state: &mut State, serialized: &mut &[u8]) {
        let mut take = |length: usize| serialized.split_off(..length).expect("the state is whole");
        let length = u32::from_ne_bytes(take(4).try_into().expect("four bytes"));
        let bytes = (length != u32::MAX).then(|| take(length as usize));
        // Two NULL states would combine into a null pointer that is not marked NULL, which some
        // releases' serialize functions then follow.
        if bytes.is_none() && self.serial.is_some() {
            return;
        }
        // SAFETY: the value is rebuilt as `serialize` took it apart.
        unsafe {
            let layout = if self.serial.is_some() { VARIABLE } else { self.layout };
            let value = bytes.map(|bytes| layout.datum_of_bytes(bytes, &mut self.buffer));
            let other = self.serial.map_or(value, |(_, deserialize)| deserialize.apply(value));
            self.combine.set(1, other);
            self.step(self.combine, state);
        }
    }

    /// A result, in the current context or in the state.
    ///
    /// # Safety
    /// `state` must be one of this aggregate's, and `function` take such states.
    pub unsafe fn finish(&self, state: State, function: Option<Function>) -> Option<Datum> {
        // SAFETY: the caller vouches for the state, which nothing after this may change.
        unsafe {
            let read_only =
                |value| self.expanded(value).map_or(value, |it| it.eoh_ro_ptr.as_ptr().into());
            let state = state.datum().map(read_only);
            function.map_or(state, |function| function.apply(state))
        }
    }
}
