//! Proves that an expression over the time column is the same for all the times in a span.
//!
//! The expression must be a chain of steps that each keep or reverse the order of their input. If
//! the two ends of a span then give the same value, so does every time between them. This needs no
//! knowledge of buckets, and holds in whichever time zone is in force.
//!
//! Local times are out of order where clocks change. That cannot matter unless an end lies within
//! the size of the change, so there a span counts as not constant.

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};

use crate::pg::calendar::{Conversion, DAY, Span, TimeType, Unit, YEAR_1, YEAR_10000};
use crate::pg::catalog;
use crate::pg::evaluate::{Evaluator, Program};
use crate::pg::layout::Layout;
use crate::pg::tree::{Expr, FunctionCall, Shape};

const PLACEHOLDER: NodeTag = NodeTag::T_CoerceToDomainValue;

/// Where `E` is an operand that does not change during a scan. `None` is the session's zone.
#[derive(Clone, Copy)]
enum Kind<E> {
    Plain,
    /// It reads the local time of its input.
    ToLocal(Option<E>),
    /// It takes its input as a local time.
    FromLocal(Option<E>),
    /// It adds an interval, times a sign.
    Shift(E, i64),
    /// It is not in order, but depends only on the local unit that its input is in.
    Field(Unit),
    /// Any constant array, whose members the time is only compared with.
    Cuts(E, Side),
    NullTest,
}

/// Where a comparison puts a time that equals the other operand.
#[derive(Clone, Copy)]
pub enum Side {
    /// `>=` and `<`.
    Later,
    Earlier,
}

struct Step<E> {
    kind: Kind<E>,
    input: Option<TimeType>,
    result: E,
    of: Oid,
}

/// The steps from the time column to an expression.
pub struct Chain(Vec<Step<Expr>>);

impl Chain {
    /// `is_time` knows the column, and `is_fixed` the operands that do not change during a scan.
    pub fn of(
        expression: Expr,
        is_time: &impl Fn(Expr) -> bool,
        is_fixed: &impl Fn(Expr) -> bool,
    ) -> Option<Self> {
        if is_time(expression) {
            return Some(Self(Vec::new()));
        }
        let (operand, kind) = match expression.shape() {
            Shape::Relabel(inner) => (inner, Kind::Plain),
            Shape::NullTest { argument, .. } if is_time(argument) => (argument, Kind::NullTest),
            Shape::Call(call) => {
                let mut varying =
                    (0..call.arguments.len()).filter(|&at| !is_fixed(call.arguments[at]));
                let place = varying.next().filter(|_| varying.next().is_none())?;
                (call.arguments[place], classify(&call, place)?)
            }
            _ => return None,
        };
        let mut chain = Self::of(operand, is_time, is_fixed).filter(|chain| !chain.is_closed())?;
        let input = TimeType::of(catalog::base_type_of(operand));
        chain.0.push(Step { kind, input, result: expression, of: expression.type_oid() });
        Some(chain)
    }

    /// As [`Self::of`], where a [placeholder](crate::pg::build::placeholder) stands for the time.
    pub fn over_placeholder(expression: Expr) -> Option<Self> {
        Self::of(expression, &|node| node.tag() == PLACEHOLDER, &|node| !node.contains(PLACEHOLDER))
    }

    /// Whether its values may be out of order, so that no step can follow.
    fn is_closed(&self) -> bool {
        self.0.last().is_some_and(|step| matches!(step.kind, Kind::Field(_) | Kind::Cuts(..)))
    }

    /// Whether a step raises an error for some times, such as infinity.
    pub fn fails_for_some_times(&self) -> bool {
        self.0.iter().any(|step| {
            let Shape::Call(call) = step.result.shape() else { return false };
            let is_time = |it: &Expr| TimeType::of(catalog::base_type_of(*it)).is_some();
            match (name_of(&call).as_str(), &call.arguments[..]) {
                ("int2" | "int4" | "int8" | "to_timestamp", _) | ("numeric", [_, _]) => true,
                ("-", operands) => operands.iter().all(is_time),
                _ => false,
            }
        })
    }

    /// Whether it does more than compare, or add numbers.
    pub fn is_costly(&self) -> bool {
        self.0.iter().any(|step| {
            matches!(step.kind, Kind::Shift(..)) || step.result.tag() == NodeTag::T_FuncExpr
        })
    }

    /// Whether a step has an operand that it may refuse, such as a unit, a zone or a divisor.
    pub fn has_options(&self) -> bool {
        self.0.iter().any(|step| {
            let has_operand =
                matches!(step.result.shape(), Shape::Call(call) if call.arguments.len() > 1);
            has_operand && step.of != pg_sys::BOOLOID && !matches!(step.kind, Kind::Shift(..))
        })
    }

    /// Whether it compares the time with bounds, which cut few buckets however they lie.
    pub fn is_bound(&self) -> bool {
        self.0
            .last()
            .is_some_and(|step| step.of == pg_sys::BOOLOID || matches!(step.kind, Kind::Cuts(..)))
    }
}

fn name_of(call: &FunctionCall) -> String {
    call.operator.map_or_else(|| catalog::function_name(call.function), catalog::operator_name)
}

fn classify(call: &FunctionCall, place: usize) -> Option<Kind<Expr>> {
    use pg_sys::{
        FLOAT8OID, INT2OID, INT4OID, INT8OID, INTERVALOID, NUMERICOID, TEXTOID, TIMESTAMPTZOID,
    };
    let (name, arguments) = (name_of(call), &call.arguments[..]);
    if !catalog::is_built_in(call.function) {
        let side = || if arguments[2].is_true_constant() { Side::Later } else { Side::Earlier };
        return (Some(call.function) == catalog::our_function("cut_at"))
            .then(|| Kind::Cuts(arguments[1], side()));
    }
    let of = catalog::base_type_of(arguments[place]);
    let is_number = |of| [INT2OID, INT4OID, INT8OID, NUMERICOID, FLOAT8OID].contains(&of);
    let (time, other) = (TimeType::of(of), arguments[arguments.len() - 1 - place]);
    let local = |zone| if of == TIMESTAMPTZOID { Kind::ToLocal(zone) } else { Kind::Plain };
    let as_instant =
        if time == Some(TimeType::Timestamp) { Kind::FromLocal(None) } else { Kind::Plain };
    let is_ordered = time.is_some() || is_number(of) || of == INTERVALOID;
    Some(match (name.as_str(), place, arguments.len()) {
        ("<" | "<=" | ">" | ">=", ..) if other.type_oid() == TIMESTAMPTZOID => as_instant,
        ("<" | "<=" | ">" | ">=", ..) if is_ordered => Kind::Plain,
        (sign @ ("+" | "-"), 0, 2) if time.is_some() && other.type_oid() == INTERVALOID => {
            Kind::Shift(other, if sign == "+" { 1 } else { -1 })
        }
        ("+", 1, 2) if time.is_some() && other.type_oid() == INTERVALOID => Kind::Shift(other, 1),
        ("+" | "-", _, 2) if time.is_some() && [of, INT4OID].contains(&other.type_oid()) => {
            Kind::Plain
        }
        ("+" | "-" | "*", _, 2) | ("/" | "div", 0, 2)
            if is_number(of) && is_number(other.type_oid()) =>
        {
            Kind::Plain
        }
        ("floor" | "ceil" | "ceiling" | "round" | "trunc", 0, _) if is_number(of) => Kind::Plain,
        ("int2" | "int4" | "int8" | "numeric" | "float8" | "to_timestamp", 0, _)
            if is_number(of) =>
        {
            Kind::Plain
        }
        ("date" | "timestamp", 0, 1) if time.is_some() => local(None),
        ("timestamptz", 0, 1) if time.is_some() => as_instant,
        // A cast that rounds the seconds.
        ("timestamp" | "timestamptz", 0, 2) if other.type_oid() == INT4OID => Kind::Plain,
        ("date_trunc", 1, _) if time.is_some() => local(arguments.get(2).copied()),
        ("date_bin", 1, 3) => Kind::Plain,
        ("timezone", 1, 2) => match (time?, other.type_oid() == TEXTOID) {
            (_, false) => Kind::Plain,
            (TimeType::WithZone, _) => Kind::ToLocal(Some(other)),
            _ => Kind::FromLocal(Some(other)),
        },
        ("extract" | "date_part", 1, 2) => match other.text()?.to_ascii_lowercase().as_str() {
            "epoch" if is_ordered => Kind::Plain,
            field => Kind::Field(unit_of_field(field).filter(|_| time.is_some())?),
        },
        ("to_char", 0, 2) if time.is_some() => Kind::Field(unit_of_format(&other.text()?)?),
        _ => return None,
    })
}

fn unit_of_field(field: &str) -> Option<Unit> {
    match field {
        "h" | "hr" | "hrs" => Some(Unit::Hour),
        "d" | "dow" | "isodow" | "doy" => Some(Unit::Day),
        "w" | "isoyear" => Some(Unit::Week),
        "mon" | "mons" => Some(Unit::Month),
        "qtr" => Some(Unit::Quarter),
        "y" | "yr" | "yrs" | "decade" | "century" | "millennium" => Some(Unit::Year),
        _ => Unit::named(field),
    }
}

/// Goes by the letters alone, so it can only err towards a shorter unit.
fn unit_of_format(format: &str) -> Option<Unit> {
    // What is in double quotes is plain text, unless a backslash takes a quote's meaning away.
    let step = if format.contains('\\') { 1 } else { 2 };
    let format = format.split('"').step_by(step).collect::<Vec<_>>().join(" ").to_ascii_uppercase();
    let has = |patterns: &[&str]| patterns.iter().any(|pattern| format.contains(pattern));
    let units: [(&[&str], _); 5] = [
        (&["MI", "MS", "US", "SS", "FF", "TZ", "OF"], None),
        (&["HH", "AM", "PM", "A.M", "P.M"], Some(Unit::Hour)),
        (&["D", "W", "J", "I"], Some(Unit::Day)),
        (&["M"], Some(Unit::Month)),
        (&["Q"], Some(Unit::Quarter)),
    ];
    units.iter().find(|(patterns, _)| has(patterns)).map_or(Some(Unit::Year), |found| found.1)
}

/// An expression over a [placeholder](crate::pg::build::placeholder) for the time, ready to run.
pub struct TimeColumn {
    value: Program,
    /// `None` if planning has turned it into something that is not a chain.
    steps: Option<Vec<Step<Program>>>,
}

impl TimeColumn {
    pub fn new(planned: Expr, evaluator: Evaluator) -> Self {
        let compile = |expression| evaluator.compile(expression);
        let step = |Step { kind, input, result, of }| {
            let kind = match kind {
                Kind::Plain => Kind::Plain,
                Kind::ToLocal(zone) => Kind::ToLocal(zone.map(compile)),
                Kind::FromLocal(zone) => Kind::FromLocal(zone.map(compile)),
                Kind::Shift(by, sign) => Kind::Shift(compile(by), sign),
                Kind::Field(unit) => Kind::Field(unit),
                Kind::Cuts(cuts, side) => Kind::Cuts(compile(cuts), side),
                Kind::NullTest => Kind::NullTest,
            };
            Step { kind, input, result: compile(result), of }
        };
        let chain = if !planned.contains(PLACEHOLDER) {
            Some(Chain(vec![Step {
                kind: Kind::NullTest,
                input: None,
                result: planned,
                of: Oid::INVALID,
            }]))
        } else {
            Chain::over_placeholder(planned)
        };
        Self {
            value: compile(planned),
            steps: chain.map(|chain| chain.0.into_iter().map(step).collect()),
        }
    }

    /// The value for one time, or for NULL. It may be in the current memory context.
    ///
    /// # Safety
    /// `time` must be of the column's type.
    pub unsafe fn at(&self, time: Option<Datum>) -> Option<Datum> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.value.run_with(time) }
    }

    pub fn is_constant(&self, (first, last): Span) -> bool {
        let mut inputs = [first, last].map(Datum::from);
        for step in self.steps.iter().flatten().filter(|_| first != last) {
            let times = inputs.map(|input| step.input.map_or(0, |of| of.number(input)));
            // SAFETY: a time of any of the three types is passed as its number. Each operand has the type that its kind of step was chosen for.
            unsafe {
                match step.kind {
                    Kind::NullTest => return true,
                    Kind::Field(unit) => return is_within(unit, step.input, times),
                    Kind::Cuts(cuts, side) => return !is_cut(cuts.run(), step.input, side, times),
                    _ => {}
                }
                // Every step is strict, so only an operand can make these NULL.
                let results = [first, last].map(|time| step.result.run_with(Some(time.into())));
                let [Some(low), Some(high)] = results else {
                    return results == [None, None] && is_finite(step.input, times);
                };
                if !keeps_order(step, times, [low, high]) {
                    return false;
                }
                if Layout::of(step.of).image(low) == Layout::of(step.of).image(high) {
                    return true;
                }
                inputs = [low, high];
            }
        }
        first == last
    }
}

pub fn is_finite(of: Option<TimeType>, times: [i64; 2]) -> bool {
    let tick = if of == Some(TimeType::Date) { DAY } else { 1 };
    times.iter().all(|time| (YEAR_1 / tick..YEAR_10000 / tick).contains(time))
}

/// # Safety
/// `results` must be what the step makes of `times`.
unsafe fn keeps_order(step: &Step<Program>, times: [i64; 2], results: [Datum; 2]) -> bool {
    let zone = |zone: Option<Program>| Conversion(zone.and_then(Program::run));
    // SAFETY: a zone is a text, and a shift an interval, neither NULL since the results are not.
    unsafe {
        let is_clear =
            |zone: Conversion, times: [i64; 2]| !times.iter().any(|&it| zone.is_near_change(it));
        match step.kind {
            Kind::ToLocal(name) => is_clear(zone(name), times),
            Kind::FromLocal(name) => {
                is_finite(step.input, times)
                    && is_clear(zone(name), times.map(|it| zone(name).to_utc(it)))
            }
            Kind::Shift(by, sign) => {
                let by = *by.run().expect("it is not NULL").cast_mut_ptr::<pg_sys::Interval>();
                let is_local =
                    step.input == Some(TimeType::WithZone) && (by.month, by.day) != (0, 0);
                let before_hours = results
                    .map(|it| (it.value() as i64).saturating_sub(by.time.saturating_mul(sign)));
                // Months are cut short at their ends, which keeps the order only within a day.
                (by.month == 0
                    || is_within(Unit::Day, step.input, times) && !(is_local && by.day != 0))
                    && (!is_local
                        || is_clear(zone(None), times) && is_clear(zone(None), before_hours))
            }
            _ => true,
        }
    }
}

/// Whether both times are in the same local unit, and all between them too.
fn is_within(unit: Unit, of: Option<TimeType>, times: [i64; 2]) -> bool {
    // SAFETY: the session's zone needs no name.
    let start = |time: i64| unsafe {
        match of {
            Some(TimeType::WithZone) if Conversion(None).is_near_change(time) => None,
            Some(TimeType::WithZone) => Some(unit.start_of(Conversion(None).to_local(time))),
            Some(TimeType::Date) => Some(unit.start_of(time * DAY)),
            _ => Some(unit.start_of(time)),
        }
    };
    is_finite(of, times) && start(times[0]).is_some_and(|first| Some(first) == start(times[1]))
}

/// # Safety
/// `cuts` must be an array of that type.
unsafe fn is_cut(
    cuts: Option<Datum>,
    of: Option<TimeType>,
    side: Side,
    [first, last]: [i64; 2],
) -> bool {
    let (Some(cuts), Some(of)) = (cuts, of) else { return false };
    // SAFETY: the caller vouches for the array.
    let cuts = unsafe { crate::pg::value::elements(cuts, of.oid()) };
    let (first, last) = (first.min(last), first.max(last));
    cuts.into_iter().flatten().map(|cut| of.number(cut)).any(|cut| match side {
        Side::Later => first < cut && cut <= last,
        Side::Earlier => first <= cut && cut < last,
    })
}
