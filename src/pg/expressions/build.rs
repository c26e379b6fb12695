//! Makes analyzed expressions, in the current memory context.
//!
//! Nothing checks that arguments have the types that their function takes: the caller sees to that.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, BoolExprType, CoercionForm, Datum, Oid};

use crate::pg::nodes::{items, list_of, make};
use crate::pg::tree::Expr;

/// # Safety
/// `value` must be of that type, and outlive the result.
pub unsafe fn constant(value: Option<Datum>, type_oid: Oid, collation: Oid) -> Expr {
    // SAFETY: the caller vouches for the datum, and the node says how it is stored.
    unsafe {
        let node = pg_sys::makeNullConst(type_oid, -1, collation);
        ((*node).constisnull, (*node).constvalue) =
            (value.is_none(), value.unwrap_or(Datum::null()));
        Expr::new(node)
    }
}

pub fn null(type_oid: Oid, collation: Oid) -> Expr {
    // SAFETY: NULL is of any type.
    unsafe { constant(None, type_oid, collation) }
}

pub fn bigint(number: i64) -> Expr {
    // SAFETY: the datum is a bigint.
    unsafe { constant(Some(number.into()), pg_sys::INT8OID, Oid::INVALID) }
}

pub fn boolean(truth: bool) -> Expr {
    // SAFETY: the datum is a boolean.
    unsafe { constant(Some(truth.into()), pg_sys::BOOLOID, Oid::INVALID) }
}

pub fn text(text: &str) -> Expr {
    let datum = crate::pg::value::Value::text(text).datum(pg_sys::TEXTOID);
    // SAFETY: the datum is a text in the current context.
    unsafe { constant(Some(datum), pg_sys::TEXTOID, pg_sys::DEFAULT_COLLATION_OID) }
}

/// Column `number` of entry `table` in the range table.
pub fn column(table: i32, number: i16, (type_oid, modifier, collation): (Oid, i32, Oid)) -> Expr {
    // SAFETY: the function only fills in a node.
    unsafe { Expr::new(pg_sys::makeVar(table, number, type_oid, modifier, collation, 0)) }
}

/// The type, the modifier and the collation.
pub fn type_of(expression: Expr) -> (Oid, i32, Oid) {
    (expression.type_oid(), expression.modifier(), expression.collation())
}

/// The `VALUE` of a domain's check: an input that whoever evaluates the expression supplies. No
/// statement can contain one.
pub fn placeholder(type_oid: Oid) -> Expr {
    let node = make::<pg_sys::CoerceToDomainValue>(|node| {
        (node.typeId, node.typeMod, node.location) = (type_oid, -1, -1);
    });
    // SAFETY: the node is whole.
    unsafe { Expr::new(node) }
}

/// A [`placeholder`] that can stand where `value` does.
pub fn placeholder_like(value: Expr) -> Expr {
    let node = placeholder(value.type_oid());
    // SAFETY: it is a new node of this type.
    unsafe { (*node.raw::<pg_sys::CoerceToDomainValue>()).collation = value.collation() };
    node
}

pub fn call_returning(function: Oid, result: Oid, collation: Oid, arguments: &[Expr]) -> Expr {
    let (arguments, form) =
        (Expr::list(arguments.iter().copied()), CoercionForm::COERCE_EXPLICIT_CALL);
    // SAFETY: the function only fills in a node.
    unsafe {
        Expr::new(pg_sys::makeFuncExpr(function, result, arguments, collation, collation, form))
    }
}

/// The operator of `pg_catalog` that SQL would choose.
pub fn operator(left: Expr, name: &CStr, right: Expr) -> Expr {
    // SAFETY: the parser gets whole operands, and raises an error if no operator fits.
    unsafe {
        let parts =
            [c"pg_catalog", name].map(|part| pg_sys::makeString(pg_sys::pstrdup(part.as_ptr())));
        let state = pg_sys::make_parsestate(null_mut());
        Expr::new(pg_sys::make_op(state, list_of(parts), left.raw(), right.raw(), null_mut(), -1))
    }
}

/// `value` is equal to one of `others`, by the default equality of its type.
pub fn is_among(value: Expr, others: &[Expr]) -> Expr {
    let (mut equal, none) = (Oid::INVALID, null_mut());
    // SAFETY: the look-up raises an error for a type without an equality. The operator takes the
    // type, or one that it can be read as.
    unsafe {
        let of = value.type_oid();
        pg_sys::get_sort_group_operators(
            of,
            false,
            true,
            false,
            none,
            &mut equal,
            none,
            null_mut(),
        );
        let test = |other: &Expr| {
            let (result, no_collation) = (pg_sys::BOOLOID, Oid::INVALID);
            let (left, right, collation) = (value.copy().raw(), other.raw(), value.collation());
            Expr::new(pg_sys::make_opclause(
                equal,
                result,
                false,
                left,
                right,
                no_collation,
                collation,
            ))
        };
        or(others.iter().map(test).collect())
    }
}

/// An explicit cast, which must exist.
pub fn cast(value: Expr, to: Oid) -> Expr {
    let (context, form) =
        (pg_sys::CoercionContext::COERCION_EXPLICIT, CoercionForm::COERCE_EXPLICIT_CAST);
    // SAFETY: the value is whole, and the result is whole or null.
    let cast = unsafe {
        let from = value.type_oid();
        Expr::new(pg_sys::coerce_to_target_type(
            null_mut(),
            value.raw(),
            from,
            to,
            -1,
            context,
            form,
            -1,
        ))
    };
    cast.present().expect("the cast exists")
}

/// `value` under a type that is stored alike, and a collation.
pub fn relabel(value: Expr, (type_oid, modifier, collation): (Oid, i32, Oid)) -> Expr {
    let form = CoercionForm::COERCE_IMPLICIT_CAST;
    // SAFETY: the function only fills in a node.
    unsafe {
        Expr::new(pg_sys::applyRelabelType(
            value.raw(),
            type_oid,
            modifier,
            collation,
            form,
            -1,
            false,
        ))
    }
}

/// Tests the value as a whole, even if it is a row.
pub fn null_test(argument: Expr, is_null: bool) -> Expr {
    use pg_sys::NullTestType::{IS_NOT_NULL, IS_NULL};
    let test = make::<pg_sys::NullTest>(|test| {
        (test.arg, test.location) = (argument.raw(), -1);
        test.nulltesttype = if is_null { IS_NULL } else { IS_NOT_NULL };
    });
    // SAFETY: the node is whole.
    unsafe { Expr::new(test) }
}

pub fn and(conditions: Vec<Expr>) -> Expr {
    connect(BoolExprType::AND_EXPR, conditions)
}

pub fn or(conditions: Vec<Expr>) -> Expr {
    connect(BoolExprType::OR_EXPR, conditions)
}

fn connect(how: BoolExprType::Type, conditions: Vec<Expr>) -> Expr {
    match conditions[..] {
        [] => boolean(how == BoolExprType::AND_EXPR),
        [only] => only,
        // SAFETY: the function only fills in a node.
        _ => unsafe { Expr::new(pg_sys::makeBoolExpr(how, Expr::list(conditions), -1)) },
    }
}

/// `CASE WHEN condition THEN value ELSE otherwise END`.
pub fn choose(condition: Expr, value: Expr, otherwise: Expr) -> Expr {
    let when = make::<pg_sys::CaseWhen>(|when| {
        (when.expr, when.result, when.location) = (condition.raw(), value.raw(), -1);
    });
    let case = make::<pg_sys::CaseExpr>(|case| {
        (case.casetype, case.casecollid, case.location) = (value.type_oid(), value.collation(), -1);
        (case.args, case.defresult) = (list_of([when]), otherwise.raw());
    });
    // SAFETY: the node is whole.
    unsafe { Expr::new(case) }
}

/// A CASE with the conditions of `case`, and other results, all of one type.
pub fn with_results(case: Expr, results: &[Expr]) -> Expr {
    assert!(case.get::<pg_sys::CaseExpr>().is_some());
    let (copy, otherwise) = (case.copy(), results[results.len() - 1]);
    // SAFETY: the copy is a CASE that nothing else refers to.
    unsafe {
        let case = &mut *copy.raw::<pg_sys::CaseExpr>();
        for (&when, result) in items::<pg_sys::CaseWhen>(case.args).iter().zip(results) {
            (*when).result = result.raw();
        }
        (case.casetype, case.casecollid) = (otherwise.type_oid(), otherwise.collation());
        case.defresult = otherwise.raw();
    }
    copy
}

pub fn coalesce(values: &[Expr]) -> Expr {
    let node = make::<pg_sys::CoalesceExpr>(|node| {
        (node.coalescetype, node.coalescecollid) = (values[0].type_oid(), values[0].collation());
        (node.args, node.location) = (Expr::list(values.iter().copied()), -1);
    });
    // SAFETY: the node is whole.
    unsafe { Expr::new(node) }
}

/// GREATEST or LEAST.
pub fn extreme(is_greatest: bool, values: &[Expr]) -> Expr {
    use pg_sys::MinMaxOp::{IS_GREATEST, IS_LEAST};
    let node = make::<pg_sys::MinMaxExpr>(|node| {
        (node.minmaxtype, node.op) =
            (values[0].type_oid(), if is_greatest { IS_GREATEST } else { IS_LEAST });
        (node.minmaxcollid, node.inputcollid) = (values[0].collation(), values[0].collation());
        (node.args, node.location) = (Expr::list(values.iter().copied()), -1);
    });
    // SAFETY: the node is whole.
    unsafe { Expr::new(node) }
}

/// A plain aggregate of this query. Its result has the collation of its first argument.
pub fn aggregate(function: Oid, result: Oid, arguments: &[Expr], filter: Option<Expr>) -> Expr {
    let collation = arguments.first().map_or(Oid::INVALID, |first| first.collation());
    // SAFETY: the functions only fill in nodes and lists. The planner sets the fields left out.
    unsafe {
        Expr::new(make::<pg_sys::Aggref>(|call| {
            (call.aggfnoid, call.aggtype, call.inputcollid) = (function, result, collation);
            call.aggcollid =
                if pg_sys::type_is_collatable(result) { collation } else { Oid::INVALID };
            for argument in arguments {
                call.aggargtypes = pg_sys::lappend_oid(call.aggargtypes, argument.type_oid());
            }
            (call.args, call.aggstar) = (target_list(arguments), arguments.is_empty());
            call.aggfilter = filter.unwrap_or(Expr::NONE).raw();
            call.aggkind = b'n' as _;
            (call.aggno, call.aggtransno, call.location) = (-1, -1, -1);
        }))
    }
}

pub fn target_list(values: &[Expr]) -> *mut pg_sys::List {
    // SAFETY: the function only fills in a node.
    let entry = |(number, value): (i16, &Expr)| unsafe {
        pg_sys::makeTargetEntry(value.raw(), number, null_mut(), false)
    };
    list_of((1..).zip(values).map(entry))
}
