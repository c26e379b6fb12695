//! Calendar units and time zones, on times as the server stores them: microseconds since 2000.

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::error::{Report, SqlState};
use crate::pg::evaluate::Function;
use crate::pg::value::Value;
use crate::pg::{settings, text};

const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3600 * SECOND;
pub const DAY: i64 = 24 * HOUR;
pub const YEAR_1: i64 = -730_119 * DAY;
pub const YEAR_10000: i64 = 2_921_940 * DAY;

/// The first and the last of some times, as the numbers that their type stores.
pub type Span = (i64, i64);

#[derive(Clone, Copy, PartialEq)]
pub enum TimeType {
    Date,
    Timestamp,
    WithZone,
}

impl TimeType {
    pub fn of(base_type: Oid) -> Option<Self> {
        match base_type {
            pg_sys::DATEOID => Some(Self::Date),
            pg_sys::TIMESTAMPOID => Some(Self::Timestamp),
            pg_sys::TIMESTAMPTZOID => Some(Self::WithZone),
            _ => None,
        }
    }

    pub fn oid(self) -> Oid {
        match self {
            Self::Date => pg_sys::DATEOID,
            Self::Timestamp => pg_sys::TIMESTAMPOID,
            Self::WithZone => pg_sys::TIMESTAMPTZOID,
        }
    }

    #[inline]
    pub fn number(self, time: Datum) -> i64 {
        if self == Self::Date { (time.value() as i32).into() } else { time.value() as i64 }
    }

    /// From -infinity to infinity.
    pub fn all(self) -> Span {
        if self == Self::Date { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Unit {
    /// Reads `day`, `Days`, `1 day` and the like.
    pub fn named(typed: &str) -> Option<Self> {
        let typed = typed.trim().to_ascii_lowercase();
        let name = typed.strip_prefix('1').unwrap_or(&typed).trim_start();
        let all = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Quarter, Self::Year];
        all.into_iter().find(|unit| unit.name() == name.strip_suffix('s').unwrap_or(name))
    }

    pub fn name(self) -> &'static str {
        ["hour", "day", "week", "month", "quarter", "year"][self as usize]
    }

    /// `date_trunc` of a time without a zone.
    pub fn start_of(self, local: i64) -> i64 {
        let arguments = [Value::text(self.name()).datum(pg_sys::TEXTOID), local.into()];
        // SAFETY: the function takes a text and a timestamp.
        let start = unsafe {
            Function::new(pg_sys::F_DATE_TRUNC_TEXT_TIMESTAMP).call(Oid::INVALID, &arguments)
        };
        start.value() as i64
    }

    /// The start of the unit after the one that starts at `local`.
    pub fn start_after(self, local: i64) -> i64 {
        let longest = [HOUR, DAY, 7 * DAY, 31 * DAY, 92 * DAY, 366 * DAY][self as usize];
        self.start_of(local + longest)
    }
}

#[derive(Clone, Copy)]
pub struct Zone(*mut pg_sys::pg_tz);

impl Zone {
    pub fn named(name: &str) -> Option<Self> {
        // SAFETY: the function takes any name, and keeps the zones that it loads for good.
        let zone = unsafe { pg_sys::pg_tzset(text::to_server(name).as_ptr()) };
        (!zone.is_null()).then_some(Self(zone))
    }

    /// Here and below, the time must lie between the years 1 and 10000, give or take some.
    pub fn to_local(self, time: i64) -> i64 {
        let (mut west, mut fields) = (0, pg_sys::pg_tm::default());
        // SAFETY: the zone is live, and the function fills in the rest.
        let failure = unsafe {
            pg_sys::timestamp2tm(time, &mut west, &mut fields, &mut 0, std::ptr::null_mut(), self.0)
        };
        assert_eq!(failure, 0, "the time is in range");
        time - i64::from(west) * SECOND
    }

    pub fn to_utc(self, local: i64) -> i64 {
        let mut fields = pg_sys::pg_tm::default();
        // SAFETY: as in `to_local`. Without a place for the offset, no zone is applied.
        let west = unsafe {
            use std::ptr::null_mut;
            let failure = pg_sys::timestamp2tm(
                local,
                null_mut(),
                &mut fields,
                &mut 0,
                null_mut(),
                null_mut(),
            );
            assert_eq!(failure, 0, "the time is in range");
            pg_sys::DetermineTimeZoneOffset(&mut fields, self.0)
        };
        local + i64::from(west) * SECOND
    }
}

/// Converts as `AT TIME ZONE` does: by a name or an abbreviation, or by the session's zone.
#[derive(Clone, Copy)]
pub struct Conversion(pub Option<Datum>);

impl Conversion {
    /// # Safety
    /// Here and below, the zone must be a live text.
    pub unsafe fn to_local(self, time: i64) -> i64 {
        let (named, session) =
            (pg_sys::F_TIMEZONE_TEXT_TIMESTAMPTZ, pg_sys::F_TIMESTAMP_TIMESTAMPTZ);
        // SAFETY: the caller vouches for the zone.
        unsafe { self.apply(named, session, time) }
    }

    pub unsafe fn to_utc(self, local: i64) -> i64 {
        let (named, session) = (pg_sys::F_TIMEZONE_TEXT_TIMESTAMP, pg_sys::F_TIMESTAMPTZ_TIMESTAMP);
        // SAFETY: the caller vouches for the zone.
        unsafe { self.apply(named, session, local) }
    }

    unsafe fn apply(self, named: u32, session: u32, time: i64) -> i64 {
        // SAFETY: the first function takes a zone and a time, and the second a time.
        let converted = unsafe {
            match self.0 {
                Some(zone) => Function::new(named).call(Oid::INVALID, &[zone, time.into()]),
                None => Function::new(session).call(Oid::INVALID, &[time.into()]),
            }
        };
        converted.value() as i64
    }

    /// Whether the clocks change so close to `time` that local times there are out of order.
    pub unsafe fn is_near_change(self, time: i64) -> bool {
        if !(YEAR_1..YEAR_10000).contains(&time) {
            return time != i64::MIN && time != i64::MAX;
        }
        // SAFETY: the caller vouches for the zone.
        let offset = |time: i64| unsafe { self.to_local(time) } - time;
        // No zone has changed by more than a day, or twice within two days.
        let change = (offset(time + 26 * HOUR) - offset(time - 26 * HOUR)).abs();
        change != 0 && offset(time - change) != offset(time + change - 1)
    }
}

pub fn now() -> i64 {
    // SAFETY: the function reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

pub fn session_zone() -> String {
    // SAFETY: a session always has a zone, whose name is a C string.
    unsafe { crate::pg::names::read(pg_sys::pg_get_timezone_name(pg_sys::session_timezone)) }
}

/// A time zone that the server knows, unless it is a bare offset. The server would take `UTC+8` and
/// `+08:00` to lie west of Greenwich, which few who type them mean.
pub fn zone_name(typed: &str) -> String {
    let name = settings::with(&[(c"TimeZone", typed.trim())], session_zone);
    let upper = typed.trim().to_ascii_uppercase();
    let offset = upper.trim_start_matches("UTC").trim_start_matches("GMT");
    if offset.chars().all(|it| it.is_ascii_digit() || "+-:.".contains(it))
        && offset.contains(|it| matches!(it, '1'..='9'))
    {
        let message = format!("time zone \"{typed}\" is ambiguous");
        Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
            .detail("PostgreSQL counts such an offset westward, and ISO 8601 eastward.")
            .hint("Give a name, such as 'Asia/Shanghai'.")
            .raise();
    }
    name
}
