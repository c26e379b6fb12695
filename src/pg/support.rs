//! Answers the planner's questions about a function that names a `SUPPORT` function.

use pgrx::pg_sys::{self, Datum, Oid};

use super::call::Call;
use super::{names, nodes, text};

/// Has the planner call another function with the same arguments and result, if `choose` finds one
/// for the type of the first argument.
pub fn substitute(call: Call, choose: impl FnOnce(Oid) -> Option<Oid>) -> Datum {
    // SAFETY: a support function is given a node. The call in it has its arguments in order.
    let replacement = || unsafe {
        let node = call.arg::<Datum>(0).cast_mut_ptr::<pg_sys::Node>();
        let original = *nodes::downcast::<pg_sys::SupportRequestSimplify>(node)?.fcall;
        let funcid = choose(pg_sys::exprType(*nodes::items(original.args).first()?))?;
        Some(nodes::make(|new| *new = pg_sys::FuncExpr { funcid, ..original }))
    };
    replacement().map_or(Datum::null(), Datum::from)
}

/// Tells the planner what share of the rows pass a boolean function.
pub fn estimate(call: Call, share: f64) -> Datum {
    let request = call.arg::<Datum>(0);
    // SAFETY: a support function is given a node, whose tag gives its type.
    unsafe {
        if (*request.cast_mut_ptr::<pg_sys::Node>()).type_
            != pg_sys::NodeTag::T_SupportRequestSelectivity
        {
            return Datum::null();
        }
        (*request.cast_mut_ptr::<pg_sys::SupportRequestSelectivity>()).selectivity = share;
    }
    request
}

/// The function of this name and these arguments, if it returns a set of `result` and has this body.
pub fn set_function(
    schema: Oid,
    name: &str,
    arguments: &[Oid],
    result: Oid,
    body: &str,
) -> Option<Oid> {
    let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32;
    // SAFETY: the keys are those of the cache. Its row is of `pg_proc`, where the body is never null.
    unsafe {
        let types = pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as i32);
        let name = text::to_server(name).as_ptr();
        let row =
            pg_sys::SearchSysCache3(cache, name.into(), types.into(), schema.into()).as_mut()?;
        let source =
            pg_sys::SysCacheGetAttr(cache, row, pg_sys::Anum_pg_proc_prosrc as i16, &mut false);
        let source = names::read(pg_sys::text_to_cstring(source.cast_mut_ptr()));
        let function = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(row);
        let is_same = function.proretset && function.prorettype == result && source == body;
        let found = is_same.then_some(function.oid);
        pg_sys::ReleaseSysCache(row);
        found
    }
}
