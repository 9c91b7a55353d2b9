//! Dates and timestamps as people write them, to a wall clock's microseconds since 1970 and an offset.
//!
//! A column's spelling is not known beforehand and may differ from row to row, so this scans each cell once instead of
//! trying formats in turn. The calendar itself is chrono's.

use std::fmt;

use chrono::{DateTime, NaiveDate};

use crate::values::{DAY, Kind, SECOND};
use crate::zone::NAIVE;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    DayFirst,
    MonthFirst,
}

/// A cell's wall clock under each order that fits it. They are equal where the order does not matter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Readings {
    pub(crate) day_first: Option<i64>,
    pub(crate) month_first: Option<i64>,
    pub(crate) has_clock: bool,
    /// Seconds east of Greenwich, or [`NAIVE`].
    pub(crate) offset: i32,
}

impl Readings {
    /// The wall clock and the offset.
    pub(crate) fn under(self, order: Option<Order>) -> Option<(i64, i32)> {
        let local = match (order, self.day_first, self.month_first) {
            (Some(Order::DayFirst), local, _) | (Some(Order::MonthFirst), _, local) => local,
            (None, Some(one), Some(other)) => (one == other).then_some(one),
            (None, one, other) => one.or(other),
        };
        Some((local?, self.offset))
    }
}

pub(crate) fn parse(cell: &str) -> Option<Readings> {
    let mut cursor = Cursor(cell.as_bytes());
    let [day_first, month_first] = cursor.date()?;
    let has_clock = !cursor.0.is_empty();
    let (clock, offset) = if has_clock { cursor.clock_and_zone()? } else { (0, NAIVE) };
    let local = |date: Option<NaiveDate>| date.map(|date| i64::from(date.to_epoch_days()) * DAY + clock);
    Some(Readings { day_first: local(day_first), month_first: local(month_first), has_clock, offset })
}

/// `Z`, `UTC` or `-05:00`, as seconds east of Greenwich.
pub(crate) fn parse_offset(text: &str) -> Option<i32> {
    Cursor(text.as_bytes()).zone().filter(|&offset| offset != NAIVE)
}

/// An offset as `-05:00`.
pub(crate) struct SpelledOffset(pub(crate) i32);

impl fmt::Display for SpelledOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, seconds) = (if self.0 < 0 { '-' } else { '+' }, self.0.unsigned_abs());
        write!(f, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60)?;
        if seconds % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", seconds % 60) }
    }
}

/// Whether a time would be written back as it is spelled here.
pub(crate) fn is_plain(time: &str) -> bool {
    match time.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, clock @ ..] => matches!(clock, [] | [b' ', _, _, b':', _, _, b':', _, _]),
        _ => false,
    }
}

/// Whether the cell is a date and a clock time followed by something unknown, such as the name of a time zone.
pub(crate) fn is_dressed(cell: &str) -> bool {
    Cursor(cell.as_bytes()).date().is_some() && cell.contains(':')
}

/// `H:MM:SS` as seconds, which is what a time of day or a duration in Parquet gives.
pub(crate) fn parse_duration(cell: &str) -> Option<f64> {
    let mut cursor = Cursor(cell.as_bytes());
    let (hours, rest) = cursor.clock()?;
    let is_whole = cursor.0.is_empty() && cell.matches(':').count() == 2;
    is_whole.then(|| (hours * 3600 * SECOND + rest) as f64 / SECOND as f64)
}

/// A date or a timestamp in ISO spelling.
pub(crate) struct Spelled(pub(crate) i64, pub(crate) Kind);

impl fmt::Display for Spelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DateTime::from_timestamp_micros(self.0) {
            Some(time) if self.1 == Kind::Date => time.date_naive().fmt(f),
            Some(time) => time.naive_utc().fmt(f),
            None => self.0.fmt(f),
        }
    }
}

/// The rest of a cell.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        self.0 = rest;
        run
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    fn word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    /// A number of one to four digits, and how many it has.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.run(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (1..=4).contains(&digits.len()).then(|| (value(), digits.len()))
    }

    fn spaces(&mut self) {
        self.run(|byte| *byte == b' ');
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = self.run(u8::is_ascii_alphabetic);
        let fits = |month: &&str| month.as_bytes().get(..name.len()).is_some_and(|s| s.eq_ignore_ascii_case(name));
        let index = (name.len() >= 3).then(|| MONTHS.iter().position(fits))??;
        self.run(|byte| b" -/.,".contains(byte));
        Some(index as u32 + 1)
    }

    /// Two digits follow POSIX: 69 to 99 are of the twentieth century.
    fn year(&mut self) -> Option<i32> {
        match self.number()? {
            (year, 4) => Some(year as i32),
            (year, 2) => Some(year as i32 + if year < 69 { 2000 } else { 1900 }),
            _ => None,
        }
    }

    /// The date if the day comes first, and if the month does.
    fn date(&mut self) -> Option<[Option<NaiveDate>; 2]> {
        let certain = |year, month, day| NaiveDate::from_ymd_opt(year, month, day).map(|date| [Some(date); 2]);
        if self.0.first()?.is_ascii_alphabetic() {
            let (month, (day, _)) = (self.month_name()?, self.number()?);
            self.run(|byte| b" -/,".contains(byte));
            return certain(self.year()?, month, day);
        }
        let (first, first_digits) = self.number()?;
        let separator = self.one_of(b"-/. ")?;
        if self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            return match first_digits {
                4 => certain(first as i32, month, self.number()?.0),
                _ => certain(self.year()?, month, first),
            };
        }
        let (second, second_digits) = self.number()?;
        if separator == b' ' || first_digits == 3 || second_digits > 2 {
            return None;
        }
        self.one_of(&[separator])?;
        if first_digits == 4 {
            return certain(first as i32, second, self.number().filter(|(_, digits)| *digits <= 2)?.0);
        }
        let before = self.0.len();
        let year = self.year()?;
        // `1.2.10` and `10-11-12` are as likely a version or a code.
        if before - self.0.len() == 2 && separator != b'/' {
            return None;
        }
        let dates = [NaiveDate::from_ymd_opt(year, second, first), NaiveDate::from_ymd_opt(year, first, second)];
        dates.iter().any(Option::is_some).then_some(dates)
    }

    fn sixtieths(&mut self) -> Option<i64> {
        self.number().filter(|&(value, digits)| digits == 2 && value <= 60).map(|(value, _)| value.into())
    }

    /// The hours, and the microseconds past them.
    fn clock(&mut self) -> Option<(i64, i64)> {
        let (hours, _) = self.number()?;
        self.one_of(b":")?;
        let mut rest = self.sixtieths()? * 60 * SECOND;
        if self.one_of(b":").is_some() {
            rest += self.sixtieths()? * SECOND;
            if self.one_of(b".,").is_some() {
                let digits = self.run(u8::is_ascii_digit).iter().chain(&[b'0'; 6]).take(6);
                rest += digits.fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'));
            }
        }
        Some((hours.into(), rest))
    }

    /// Microseconds from midnight, and the offset. The cell must end here.
    fn clock_and_zone(&mut self) -> Option<(i64, i32)> {
        self.one_of(b"Tt ,")?;
        self.spaces();
        let (mut hours, rest) = self.clock()?;
        self.spaces();
        if let Some(half) = ["am", "pm"].iter().position(|half| self.word(half)) {
            hours = (hours <= 12).then_some(hours % 12 + 12 * half as i64)?;
            self.spaces();
        }
        let is_valid = hours < 24 || (hours, rest) == (24, 0);
        is_valid.then_some((hours * 3600 * SECOND + rest, self.zone()?))
    }

    /// Seconds east of Greenwich, or [`NAIVE`]. The cell must end here.
    fn zone(&mut self) -> Option<i32> {
        let is_utc = self.word("z") || self.word("utc") || self.word("gmt");
        let Some(sign) = self.one_of(b"+-") else { return self.0.is_empty().then_some(if is_utc { 0 } else { NAIVE }) };
        let minutes = match self.number()? {
            (both, 4) => i64::from(both / 100 * 60 + both % 100),
            (hours, 1 | 2) if self.one_of(b":").is_some() => i64::from(hours) * 60 + self.sixtieths()?,
            (hours, 1 | 2) => i64::from(hours) * 60,
            _ => return None,
        };
        (self.0.is_empty() && minutes < 24 * 60).then_some(minutes as i32 * if sign == b'-' { -60 } else { 60 })
    }
}
