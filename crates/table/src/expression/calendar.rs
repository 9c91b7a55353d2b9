//! Dates and timestamps: their parts, their differences, and making them from numbers.

use chrono::{Datelike, NaiveDate};

use super::compile::Term;
use super::parse::Syntax;
use super::{Compiler, Operation, Program, Slot, strptime};
use crate::Result;
use crate::error::Quoted;
use crate::values::{DAY, Kind, NO_TIME, SECOND, Values};
use crate::zone::{Times, Zone};

/// A part of a time, or a unit of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are SQL's own terms")]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    DayOfYear,
    /// ISO: Monday is 1 and Sunday 7.
    Weekday,
    /// SQL: Sunday is 0 and Saturday 6.
    DayOfWeek,
    Hour,
    Minute,
    Second,
    Epoch,
}

/// How a time moves across a change of its zone's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    /// By so many seconds.
    Elapsed,
    /// To the same time on another day.
    Calendar,
}

const PARTS: [(&str, DatePart); 15] = [
    ("year", DatePart::Year),
    ("quarter", DatePart::Quarter),
    ("month", DatePart::Month),
    ("week", DatePart::Week),
    ("day", DatePart::Day),
    ("dayofyear", DatePart::DayOfYear),
    ("doy", DatePart::DayOfYear),
    ("weekday", DatePart::Weekday),
    ("isodow", DatePart::Weekday),
    ("dayofweek", DatePart::DayOfWeek),
    ("dow", DatePart::DayOfWeek),
    ("hour", DatePart::Hour),
    ("minute", DatePart::Minute),
    ("second", DatePart::Second),
    ("epoch", DatePart::Epoch),
];

impl DatePart {
    pub(crate) fn named(name: &str) -> Option<Self> {
        PARTS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, part)| *part)
    }

    fn of(self, all: &Times) -> Vec<f64> {
        fn by_time(times: &[i64], part: impl Fn(i64) -> f64) -> Vec<f64> {
            times.iter().map(|&time| if time == NO_TIME { f64::NAN } else { part(time) }).collect()
        }
        // Neighbouring rows mostly share their day.
        fn by_date(times: &[i64], part: impl Fn(NaiveDate) -> f64) -> Vec<f64> {
            let mut latest = (NO_TIME.div_euclid(DAY), f64::NAN);
            let each = times.iter().map(|time| {
                if time.div_euclid(DAY) != latest.0 {
                    latest = (time.div_euclid(DAY), date_of(*time).map_or(f64::NAN, &part));
                }
                latest.1
            });
            each.collect()
        }
        let times = &all.local;
        // 1 January 1970 was a Thursday.
        match self {
            Self::Year => by_date(times, |date| date.year().into()),
            Self::Quarter => by_date(times, |date| date.quarter().into()),
            Self::Month => by_date(times, |date| date.month().into()),
            Self::Week => by_date(times, |date| date.iso_week().week().into()),
            Self::Day => by_date(times, |date| date.day().into()),
            Self::DayOfYear => by_date(times, |date| date.ordinal().into()),
            Self::Weekday => by_time(times, |time| ((time.div_euclid(DAY) + 3).rem_euclid(7) + 1) as f64),
            Self::DayOfWeek => by_time(times, |time| (time.div_euclid(DAY) + 4).rem_euclid(7) as f64),
            Self::Hour => by_time(times, |time| (time.rem_euclid(DAY) / (3600 * SECOND)) as f64),
            Self::Minute => by_time(times, |time| (time.rem_euclid(3600 * SECOND) / (60 * SECOND)) as f64),
            Self::Second => by_time(times, |time| (time.rem_euclid(60 * SECOND) / SECOND) as f64),
            Self::Epoch => by_time(&(0..times.len()).map(|row| all.instant(row)).collect::<Vec<_>>(), |time| {
                time as f64 / SECOND as f64
            }),
        }
    }
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    PARTS.iter().map(|(name, _)| *name).chain([
        "date_part",
        "date_trunc",
        "date_diff",
        "timezone",
        "to_timestamp",
        "strptime",
    ])
}

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    let names_weekday =
        matches!(arguments, [Syntax::Text(field), _] if name == "date_part" && field.eq_ignore_ascii_case("weekday"));
    if name == "weekday" || names_weekday {
        return Err(compiler.fault(
            "engines number `weekday` differently; write isodow, for Monday 1 to Sunday 7, or dayofweek, for Sunday 0",
        ));
    }
    Ok(Some(match (name, arguments, DatePart::named(name)) {
        (_, [operand], Some(part)) => extract(compiler, part, operand)?,
        ("date_part", [Syntax::Text(field), operand], _) => {
            let known = PARTS.map(|(name, _)| name).join(", ");
            let unknown = || compiler.fault(format!("{} is not a part of a date; use {known}", Quoted(field)));
            let part = DatePart::named(field).ok_or_else(unknown)?;
            extract(compiler, part, operand)?
        }
        ("date_trunc", [Syntax::Text(unit), operand], _) => {
            let unit = unit_named(compiler, name, unit)?;
            let operand = compiler.operand(operand, Kind::Timestamp)?;
            compiler.program.truncated(operand, unit)
        }
        ("date_diff" | "datediff", [Syntax::Text(unit), from, to], _) => {
            let unit = unit_named(compiler, name, unit)?;
            let both = [compiler.operand(from, Kind::Timestamp)?, compiler.operand(to, Kind::Timestamp)?];
            let count = compiler.program.apply(Kind::Number, &both, move |both, rows| {
                let crossed = |row| boundaries(unit, both[0].times(), both[1].times(), row);
                Values::Numbers((0..rows).map(|row| crossed(row).map_or(f64::NAN, |count| count as f64)).collect())
            });
            compiler.program.described(count, Operation::DateDiff(unit))
        }
        ("timezone", [Syntax::Text(zone), time], _) => {
            let operation = Operation::InZone(zone.clone());
            let unknown = || compiler.fault(format!("{} is not a time zone such as 'Europe/Berlin'", Quoted(zone)));
            let zone = Zone::parse(zone).ok_or_else(unknown)?;
            let time = compiler.operand(time, Kind::Timestamp)?;
            let convert = move |time: &[&Values], _| Values::Times(time[0].times().in_zone(&zone));
            let converted = compiler.program.apply(Kind::Timestamp, &[time], convert);
            compiler.program.described(converted, operation)
        }
        ("to_timestamp", [seconds], _) => {
            let seconds = compiler.operand(seconds, Kind::Number)?;
            let epoch = |_: &[&Values], rows| Values::Times(Times::of_instants(vec![0; rows], &Zone::Fixed(0)));
            let epoch = compiler.program.apply(Kind::Timestamp, &[], epoch);
            compiler.program.described(epoch, Operation::Time(0, Some(0)));
            compiler.program.shifted(epoch, seconds, 1.0, Shift::Elapsed)
        }
        ("strptime" | "strptime_v1", [text, Syntax::Text(format)], _) => strptime::call(compiler, name, text, format)?,
        (_, _, Some(_)) => return Err(compiler.misuse(name, "one date or timestamp")),
        ("date_part" | "date_trunc", ..) => return Err(compiler.misuse(name, "a quoted unit and a timestamp")),
        ("date_diff" | "datediff", ..) => {
            return Err(compiler.misuse(name, "a quoted unit and two dates or timestamps"));
        }
        ("timezone", ..) => return Err(compiler.misuse(name, "a quoted zone and a timestamp")),
        ("to_timestamp", ..) => return Err(compiler.misuse(name, "a number of seconds since 1970")),
        ("strptime", ..) => return Err(compiler.misuse(name, "text and a quoted format")),
        _ => return Ok(None),
    }))
}

fn extract(compiler: &mut Compiler, part: DatePart, operand: &Syntax) -> Result<Slot> {
    match compiler.term(operand)? {
        // `EXTRACT(EPOCH FROM b - a)` is how SQL asks for seconds, which a difference already is.
        Term::Slot(slot) if slot.kind == Kind::Number && part == DatePart::Epoch => Ok(slot),
        term => {
            let operand = compiler.coerce(term, Kind::Timestamp)?;
            Ok(compiler.program.date_part(part, operand))
        }
    }
}

fn unit_named(compiler: &Compiler, function: &str, unit: &str) -> Result<DatePart> {
    let usage = "'year', 'quarter', 'month', 'week', 'day', 'hour', 'minute' or 'second'";
    let unit = DatePart::named(unit.strip_suffix('s').unwrap_or(unit)).filter(|&unit| start_of(unit, 0).is_some());
    unit.ok_or_else(|| compiler.misuse(function, usage))
}

/// How many times a unit begins between two times. Weeks are whole sevens of days.
fn boundaries(unit: DatePart, from: &Times, to: &Times, row: usize) -> Option<i64> {
    let (earlier, later) = from.beside(to, row)?;
    let steps = |step: i64| Some(later.div_euclid(step) - earlier.div_euclid(step));
    let (from, to) = (date_of(from.local[row])?, date_of(to.local[row])?);
    let months = |date: NaiveDate, each: i64| (i64::from(date.year()) * 12 + i64::from(date.month0())).div_euclid(each);
    match unit {
        DatePart::Year => Some(months(to, 12) - months(from, 12)),
        DatePart::Quarter => Some(months(to, 3) - months(from, 3)),
        DatePart::Month => Some(months(to, 1) - months(from, 1)),
        DatePart::Week => Some((to - from).num_days() / 7),
        DatePart::Day => Some((to - from).num_days()),
        DatePart::Hour => steps(3600 * SECOND),
        DatePart::Minute => steps(60 * SECOND),
        _ => steps(SECOND),
    }
}

/// `None` beyond the years that a calendar is kept for, and so for [`NO_TIME`].
fn date_of(time: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(time.div_euclid(DAY) as i32)
}

pub(super) fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.to_epoch_days()) * DAY
}

fn start_of(unit: DatePart, time: i64) -> Option<i64> {
    let date = date_of(time)?;
    let first_of = |month| NaiveDate::from_ymd_opt(date.year(), month, 1).map(midnight);
    let floor = |step: i64| Some(time - time.rem_euclid(step));
    match unit {
        DatePart::Year => first_of(1),
        DatePart::Quarter => first_of(date.month0() / 3 * 3 + 1),
        DatePart::Month => first_of(date.month()),
        DatePart::Week => Some(midnight(date) - i64::from(date.weekday().num_days_from_monday()) * DAY),
        DatePart::Day => floor(DAY),
        DatePart::Hour => floor(3600 * SECOND),
        DatePart::Minute => floor(60 * SECOND),
        DatePart::Second => floor(SECOND),
        _ => None,
    }
}

impl Program {
    pub(crate) fn date_part(&mut self, part: DatePart, time: Slot) -> Slot {
        let number = self.apply(Kind::Number, &[time], move |time, _| Values::Numbers(part.of(time[0].times())));
        self.described(number, Operation::DatePart(part))
    }

    pub(crate) fn seconds_between(&mut self, earlier: Slot, later: Slot) -> Slot {
        let seconds = self.apply(Kind::Number, &[earlier, later], move |both, rows| {
            let micros = |row| both[0].times().beside(both[1].times(), row).and_then(|(from, to)| to.checked_sub(from));
            Values::Numbers(
                (0..rows).map(|row| micros(row).map_or(f64::NAN, |micros| micros as f64 / SECOND as f64)).collect(),
            )
        });
        self.described(seconds, Operation::SecondsBetween)
    }

    pub(super) fn shifted(&mut self, time: Slot, seconds: Slot, sign: f64, how: Shift) -> Slot {
        let shift = move |(&time, &seconds): (&i64, &f64)| {
            let micros = libm::round(sign * seconds * SECOND as f64);
            if time != NO_TIME && micros.abs() < 9e18 {
                time.checked_add(micros as i64).unwrap_or(NO_TIME)
            } else {
                NO_TIME
            }
        };
        let moved = self.apply(Kind::Timestamp, &[time, seconds], move |both, _| {
            let times = both[0].times();
            let local = times.local.iter().zip(both[1].numbers()).map(shift).collect();
            Values::Times(match &times.zone {
                Some(zone) if how == Shift::Elapsed => {
                    Times { local, offsets: times.offsets.clone(), zone: None }.in_zone(zone)
                }
                _ => times.with_local(local),
            })
        });
        self.described(moved, Operation::Shift(sign, how))
    }

    pub(super) fn truncated(&mut self, time: Slot, unit: DatePart) -> Slot {
        let has_clock = matches!(unit, DatePart::Hour | DatePart::Minute | DatePart::Second);
        let start = self.apply(if has_clock { time.kind } else { Kind::Date }, &[time], move |time, _| {
            let times = time[0].times();
            let local = times.local.iter().map(|&time| start_of(unit, time).unwrap_or(NO_TIME)).collect();
            // Within an hour the offset stays, even in one that the clock shows twice.
            Values::Times(if has_clock { Times { local, ..times.clone() } } else { times.with_local(local) })
        });
        self.described(start, Operation::DateTrunc(unit))
    }
}
