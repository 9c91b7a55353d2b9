//! Dates and timestamps: their parts, their differences, and making them from text and numbers.

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate};

use super::compile::Term;
use super::parse::Syntax;
use super::{Compiler, Program, Slot};
use crate::Result;
use crate::error::Quoted;
use crate::values::{DAY, Kind, NO_TIME, Reading, SECOND, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DatePart {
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

    fn of(self, times: &[i64]) -> Vec<f64> {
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
            Self::Epoch => by_time(times, |time| time as f64 / SECOND as f64),
        }
    }
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    PARTS.iter().map(|(name, _)| *name).chain(["date_part", "date_trunc", "to_timestamp", "strptime"])
}

pub(super) fn call(compiler: &mut Compiler, name: &str, arguments: &[Syntax]) -> Result<Option<Slot>> {
    Ok(Some(match (name, arguments, DatePart::named(name)) {
        (_, [operand], Some(part)) => extract(compiler, part, operand)?,
        ("date_part", [Syntax::Text(field), operand], _) => {
            let known = PARTS.map(|(name, _)| name).join(", ");
            let unknown = || compiler.fault(format!("{} is not a part of a date; use {known}", Quoted(field)));
            let part = DatePart::named(field).ok_or_else(unknown)?;
            extract(compiler, part, operand)?
        }
        ("date_trunc", [Syntax::Text(unit), operand], _) => {
            let usage = "'year', 'quarter', 'month', 'week', 'day', 'hour', 'minute' or 'second'";
            let unit = DatePart::named(unit).filter(|&unit| start_of(unit, 0).is_some());
            let unit = unit.ok_or_else(|| compiler.misuse(name, usage))?;
            let operand = compiler.operand(operand, Kind::Timestamp)?;
            compiler.program.truncated(operand, unit)
        }
        ("to_timestamp", [seconds], _) => {
            let seconds = compiler.operand(seconds, Kind::Number)?;
            let epoch = compiler.program.apply(Kind::Timestamp, &[], |_, rows| Values::Times(vec![0; rows]));
            compiler.program.shifted(epoch, seconds, 1.0)
        }
        ("strptime", [text, Syntax::Text(format)], _) => {
            let items = StrftimeItems::new(format).parse_to_owned();
            let items = items.map_err(|_| compiler.misuse(name, "a format such as '%d/%m/%Y %H:%M:%S'"))?;
            let has_clock =
                ["%H", "%I", "%T", "%R", "%k", "%l", "%X", "%r", "%s"].iter().any(|code| format.contains(code));
            let kind = if has_clock { Kind::Timestamp } else { Kind::Date };
            let text = compiler.text_operand(text, Reading::Text)?;
            let complaint = format!("does not fit the format {}", Quoted(format));
            compiler.program.parsed(text, kind, Some(complaint), move |texts| {
                Values::Times(texts.spread(NO_TIME, |text| strptime(text, &items, has_clock).unwrap_or(NO_TIME)))
            })
        }
        (_, _, Some(_)) => return Err(compiler.misuse(name, "one date or timestamp")),
        ("date_part" | "date_trunc", ..) => return Err(compiler.misuse(name, "a quoted unit and a timestamp")),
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

fn strptime(text: &str, format: &[Item], has_clock: bool) -> Option<i64> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, format.iter()).ok()?;
    if !has_clock {
        return Some(midnight(parsed.to_naive_date().ok()?));
    }
    let offset = parsed.offset().unwrap_or(0);
    let local = parsed.to_naive_datetime_with_offset(offset).ok()?;
    Some(local.and_utc().timestamp_micros() - i64::from(offset) * SECOND)
}

/// `None` beyond the years that a calendar is kept for, and so for [`NO_TIME`].
fn date_of(time: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(time.div_euclid(DAY) as i32)
}

fn midnight(date: NaiveDate) -> i64 {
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
        self.apply(Kind::Number, &[time], move |time, _| Values::Numbers(part.of(time[0].times())))
    }

    pub(crate) fn seconds_between(&mut self, earlier: Slot, later: Slot) -> Slot {
        let between = |(&from, &to): (&i64, &i64)| match to.checked_sub(from) {
            Some(micros) if from != NO_TIME && to != NO_TIME => micros as f64 / SECOND as f64,
            _ => f64::NAN,
        };
        self.apply(Kind::Number, &[earlier, later], move |both, _| {
            Values::Numbers(both[0].times().iter().zip(both[1].times()).map(between).collect())
        })
    }

    pub(super) fn shifted(&mut self, time: Slot, seconds: Slot, sign: f64) -> Slot {
        let shift = move |(&time, &seconds): (&i64, &f64)| {
            let micros = libm::round(sign * seconds * SECOND as f64);
            if time != NO_TIME && micros.abs() < 9e18 {
                time.checked_add(micros as i64).unwrap_or(NO_TIME)
            } else {
                NO_TIME
            }
        };
        self.apply(Kind::Timestamp, &[time, seconds], move |both, _| {
            Values::Times(both[0].times().iter().zip(both[1].numbers()).map(shift).collect())
        })
    }

    pub(super) fn truncated(&mut self, time: Slot, unit: DatePart) -> Slot {
        let has_clock = matches!(unit, DatePart::Hour | DatePart::Minute | DatePart::Second);
        self.apply(if has_clock { time.kind } else { Kind::Date }, &[time], move |time, _| {
            Values::Times(time[0].times().iter().map(|&time| start_of(unit, time).unwrap_or(NO_TIME)).collect())
        })
    }
}
