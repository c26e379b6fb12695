//! Chooses what stands in for a polymorphic aggregate. `sql/distributed.sql` declares the choices.

use pgrx::pg_sys::{self, Node, Oid};

use crate::key::{KeyType, Kind, Reach};
use crate::pg::memory::Context;
use crate::pg::nodes::list_of;
use crate::pg::{names, version};
use crate::sketch;

/// The companion that Citus cannot split.
pub const OF_ROWS: &str = "uniq_of_rows";

const ANY: Oid = pg_sys::ANYCOMPATIBLEOID;

/// An aggregate and the expressions that it is given.
pub struct Invocation {
    pub function: Oid,
    pub arguments: Vec<*mut Node>,
}

#[derive(PartialEq)]
pub enum Use {
    Grouped,
    /// Citus never splits these, but may run one on a worker.
    Windowed,
}

/// `None` if the aggregate needs no companion.
///
/// # Safety
/// The arguments must be live expressions that fit the aggregate.
pub unsafe fn of(original: Invocation, collation: Oid, used: Use) -> Option<Invocation> {
    let name = names::own_function_name(original.function)?;
    // SAFETY: this reads a variable.
    if !version::may_execute(original.function, unsafe { pg_sys::GetUserId() }) {
        return None;
    }
    let (&value, bits) = (original.arguments.first()?, original.arguments.get(1).copied());

    let converted = |name: &str, to: Oid| -> *mut Node {
        let (function, arguments) = (names::own_function(name, &[ANY]), list_of([value]));
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        // SAFETY: the function takes any value, and returns this type.
        unsafe { pg_sys::makeFuncExpr(function, to, arguments, Oid::INVALID, collation, form) }
            .cast()
    };
    let of_one = |name: &str, of: Oid, argument| Invocation {
        function: names::own_function(name, &[of]),
        arguments: vec![argument],
    };
    let of_keys = |name, key, of| of_one(name, of, converted(key, of));
    let of_hashes = |name, hash| Invocation {
        function: names::own_function(name, &[pg_sys::INT8OID, pg_sys::INT4OID]),
        arguments: vec![converted(hash, pg_sys::INT8OID), bits.unwrap_or_else(default_precision)],
    };

    Some(match name.as_str() {
        "approx_count_distinct" => of_hashes("approx_of_hashes", "approx_hash"),
        "sketch_build_agg" => of_hashes("sketch_of_hashes", "sketch_hash"),
        "uniq" if used == Use::Grouped => {
            // SAFETY: the caller vouches for the expression.
            let type_oid = unsafe { pg_sys::exprType(value) };
            match KeyType::require(Reach::Cluster, type_oid, collation, Context::current()).kind() {
                Kind::Word => of_keys("uniq_of_words", "uniq_word", pg_sys::INT8OID),
                Kind::Bytes => of_keys("uniq_of_bytes", "uniq_bytes", pg_sys::BYTEAOID),
                Kind::Opaque => of_one(OF_ROWS, ANY, value),
            }
        }
        _ => return None,
    })
}

fn default_precision() -> *mut Node {
    let bits = sketch::precision_for_plan().bits() as i32;
    // SAFETY: these are the properties of `integer`.
    unsafe { pg_sys::makeConst(pg_sys::INT4OID, -1, Oid::INVALID, 4, bits.into(), false, true) }
        .cast()
}
