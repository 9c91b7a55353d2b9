//! Times in a graph, as doubles of microseconds since 1970. Those are exact until the year 2255, and whole seconds are
//! exact for thousands of years more. NaN is null, and so passes through the calendar's arithmetic by itself.

use std::rc::Rc;

use paceline_table::{DatePart, Kind, RawColumn, Shift, ZoneOffsets};

use super::graph::Graph;
use super::recipe::Expressed;
use super::wire::Wire;

const SECOND: f64 = 1e6;
const MINUTE: f64 = 60.0 * SECOND;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;

/// The days from 1 March of the year 0 to 1970. Years that begin in March end with their leap day.
const DAYS_BEFORE_1970: f64 = 719_468.0;

#[derive(Clone)]
pub struct Time<'g> {
    /// By the wall clock.
    local: Wire<'g>,
    clock: Clock<'g>,
}

#[derive(Clone)]
enum Clock<'g> {
    Naive,
    /// How far each row's clock is ahead of UTC, and the zone that all rows are in, if there is one.
    Ahead(Wire<'g>, Option<Rc<ZoneOffsets>>),
    /// Rows may have offsets, which the graph does not know.
    Unknown,
}

struct Date<'g> {
    year: Wire<'g>,
    month: Wire<'g>,
    day: Wire<'g>,
}

impl<'g> Time<'g> {
    pub fn naive(local: Wire<'g>) -> Self {
        Self { local, clock: Clock::Naive }
    }

    pub fn constant(graph: &'g Graph, local: i64, offset: Option<i32>) -> Self {
        let ahead = |offset: i32| Clock::Ahead(graph.scalar(f64::from(offset) * SECOND), None);
        Self { local: graph.scalar(local as f64), clock: offset.map_or(Clock::Naive, ahead) }
    }

    /// From an input of seconds, which are instants if the column has a zone.
    pub fn given(seconds: Wire<'g>, column: &RawColumn) -> Expressed<Self> {
        // Scaled alone, the fraction keeps every microsecond.
        let whole = seconds.floor();
        let time = whole * SECOND + ((seconds - whole) * SECOND + 0.5).floor();
        Ok(match &column.zone {
            Some(zone) => Self::of_instants(time, zone_named(zone)?),
            None if column.has_offsets => Self { local: time, clock: Clock::Unknown },
            None => Self::naive(time),
        })
    }

    fn of_instants(instants: Wire<'g>, zone: Rc<ZoneOffsets>) -> Self {
        let ahead = offsets_at(instants, zone.changes.iter().copied(), &zone);
        Self { local: instants + ahead, clock: Clock::Ahead(ahead, Some(zone)) }
    }

    /// A reading that comes twice, or is skipped, keeps the offset from before the change.
    fn of_readings(local: Wire<'g>, zone: Rc<ZoneOffsets>) -> Self {
        let changes = zone.changes.iter().zip(zone.offsets.windows(2));
        let ahead = offsets_at(local, changes.map(|(change, both)| change + i64::from(both[0].max(both[1]))), &zone);
        Self { local, clock: Clock::Ahead(ahead, Some(zone)) }
    }

    pub fn is_null(&self) -> Wire<'g> {
        self.local.is_nan()
    }

    pub fn null_like(&self) -> Self {
        Self { local: self.local.graph.scalar(f64::NAN), clock: self.clock.clone() }
    }

    /// This time where `condition` holds, and elsewhere `other`.
    pub fn or_else(&self, condition: Wire<'g>, other: &Self) -> Self {
        let clock = match (&self.clock, &other.clock) {
            (Clock::Naive, Clock::Naive) => Clock::Naive,
            (Clock::Ahead(one, _), Clock::Ahead(other, _)) => Clock::Ahead(condition.select(*one, *other), None),
            _ => Clock::Unknown,
        };
        Self { local: condition.select(self.local, other.local), clock }
    }

    /// What its text shows: the wall clock, and of a date only the day.
    pub fn spelled_part(&self, kind: Kind) -> Wire<'g> {
        if kind == Kind::Date { self.days() * DAY } else { self.local }
    }

    /// A naive time is taken as UTC.
    fn instant(&self) -> Expressed<Wire<'g>> {
        match &self.clock {
            Clock::Naive => Ok(self.local),
            Clock::Ahead(ahead, _) => Ok(self.local - *ahead),
            Clock::Unknown => Err("times have offsets of their own, which one number for each cannot carry".into()),
        }
    }

    /// Two times on one scale: as instants if both have a zone, and else by the wall clock.
    pub fn beside(&self, other: &Self) -> Expressed<(Wire<'g>, Wire<'g>)> {
        match (&self.clock, &other.clock) {
            (Clock::Naive, _) | (_, Clock::Naive) => Ok((self.local, other.local)),
            _ => Ok((self.instant()?, other.instant()?)),
        }
    }

    pub fn in_zone(&self, zone: &str) -> Expressed<Self> {
        Ok(match self.clock {
            Clock::Naive => Self::of_readings(self.local, zone_named(zone)?),
            _ => Self::of_instants(self.instant()?, zone_named(zone)?),
        })
    }

    /// Other readings of the same clocks.
    fn with_local(&self, local: Wire<'g>) -> Self {
        match &self.clock {
            Clock::Ahead(_, Some(zone)) => Self::of_readings(local, zone.clone()),
            clock => Self { local, clock: clock.clone() },
        }
    }

    pub fn shifted(&self, seconds: Wire<'g>, how: Shift) -> Expressed<Self> {
        let step = (seconds * SECOND).round();
        let step = step.abs().less(9e18).select(step, f64::NAN);
        Ok(match &self.clock {
            Clock::Ahead(_, Some(zone)) if how == Shift::Elapsed => {
                Self::of_instants(self.instant()? + step, zone.clone())
            }
            _ => self.with_local(self.local + step),
        })
    }

    pub fn seconds_until(&self, later: &Self) -> Expressed<Wire<'g>> {
        self.beside(later).map(|(from, to)| (to - from) / SECOND)
    }

    fn days(&self) -> Wire<'g> {
        quotient(self.local, DAY)
    }

    /// The days since Monday. 1 January 1970 was a Thursday.
    fn days_into_week(&self) -> Wire<'g> {
        remainder(self.days() + 3.0, 7.0)
    }

    pub fn part(&self, part: DatePart) -> Expressed<Wire<'g>> {
        let (days, date) = (self.days(), Date::of(self.days()));
        let days_into_year = |days: Wire<'g>| days - first_of(Date::of(days).year, days.graph.scalar(1.0));
        Ok(match part {
            DatePart::Year => date.year,
            DatePart::Quarter => quotient(date.month + 2.0, 3.0),
            DatePart::Month => date.month,
            // A week belongs to the year of its Thursday.
            DatePart::Week => quotient(days_into_year(days - self.days_into_week() + 3.0), 7.0) + 1.0,
            DatePart::Day => date.day,
            DatePart::DayOfYear => days_into_year(days) + 1.0,
            DatePart::Weekday => self.days_into_week() + 1.0,
            DatePart::DayOfWeek => remainder(days + 4.0, 7.0),
            DatePart::Hour => quotient(remainder(self.local, DAY), HOUR),
            DatePart::Minute => quotient(remainder(self.local, HOUR), MINUTE),
            DatePart::Second => quotient(remainder(self.local, MINUTE), SECOND),
            DatePart::Epoch => self.instant()? / SECOND,
        })
    }

    pub fn truncated(&self, unit: DatePart) -> Self {
        if let Some(length) = length_within_day(unit) {
            return Self { local: quotient(self.local, length) * length, clock: self.clock.clone() };
        }
        let Date { year, month, .. } = Date::of(self.days());
        let days = match (unit, months_in(unit)) {
            (_, Some(months)) => first_of(year, quotient(month - 1.0, months) * months + 1.0),
            (DatePart::Week, _) => self.days() - self.days_into_week(),
            _ => self.days(),
        };
        self.with_local(days * DAY)
    }

    /// How many times a unit begins. Weeks are whole sevens of days.
    pub fn boundaries_until(&self, later: &Self, unit: DatePart) -> Expressed<Wire<'g>> {
        if let Some(length) = length_within_day(unit) {
            return self.beside(later).map(|(from, to)| quotient(to, length) - quotient(from, length));
        }
        let count = |time: &Self, months: f64| {
            let date = Date::of(time.days());
            quotient(date.year * 12.0 + date.month - 1.0, months)
        };
        Ok(match (unit, months_in(unit)) {
            (_, Some(months)) => count(later, months) - count(self, months),
            (DatePart::Week, _) => ((later.days() - self.days()) / 7.0).trunc(),
            _ => later.days() - self.days(),
        })
    }
}

fn length_within_day(unit: DatePart) -> Option<f64> {
    match unit {
        DatePart::Hour => Some(HOUR),
        DatePart::Minute => Some(MINUTE),
        DatePart::Second => Some(SECOND),
        _ => None,
    }
}

fn months_in(unit: DatePart) -> Option<f64> {
    match unit {
        DatePart::Year => Some(12.0),
        DatePart::Quarter => Some(3.0),
        DatePart::Month => Some(1.0),
        _ => None,
    }
}

fn quotient(number: Wire<'_>, divisor: f64) -> Wire<'_> {
    (number / divisor).floor()
}

fn remainder(number: Wire<'_>, divisor: f64) -> Wire<'_> {
    number - quotient(number, divisor) * divisor
}

fn zone_named(name: &str) -> Expressed<Rc<ZoneOffsets>> {
    ZoneOffsets::of(name).map(Rc::new).ok_or_else(|| format!("`{name}` is not a time zone"))
}

/// The zone's offset at each time, given the seconds from which each but the first holds.
fn offsets_at<'g>(times: Wire<'g>, changes: impl Iterator<Item = i64>, zone: &ZoneOffsets) -> Wire<'g> {
    let offsets: Vec<f64> = zone.offsets.iter().map(|&offset| f64::from(offset) * SECOND).collect();
    if let [fixed] = offsets[..] {
        return times.graph.scalar(fixed);
    }
    // A change holds from its own instant on, so it counts as just below that.
    times.count_below(&Vec::from_iter(changes.map(|change| (change as f64 * SECOND).next_down()))).gather(&offsets)
}

/// The days from 1 March to the month that is so many after it. Every five months from then on have 153.
fn days_in_months(months: Wire<'_>) -> Wire<'_> {
    quotient(months * 153.0 + 2.0, 5.0)
}

impl<'g> Date<'g> {
    /// From the days since 1970.
    fn of(days: Wire<'g>) -> Self {
        let (mut year, mut rest) = (days.graph.scalar(0.0), days + DAYS_BEFORE_1970);
        // The last century of four and the last year of four are a day longer, which must not count as a fifth.
        let cycles =
            [(400.0, 146_097.0, None), (100.0, 36_524.0, Some(3.0)), (4.0, 1461.0, None), (1.0, 365.0, Some(3.0))];
        for (years, length, most) in cycles {
            let count = quotient(rest, length);
            let count = most.map_or(count, |most: f64| count.greater(most).select(most, count));
            (year, rest) = (year + count * years, rest - count * length);
        }
        let months = quotient(rest * 5.0 + 2.0, 153.0);
        let past_december = quotient(months, 10.0);
        Self {
            year: year + past_december,
            month: months + 3.0 - past_december * 12.0,
            day: rest - days_in_months(months) + 1.0,
        }
    }
}

/// The first day of a month, in days since 1970.
fn first_of<'g>(year: Wire<'g>, month: Wire<'g>) -> Wire<'g> {
    let (year, months) = (year + quotient(month - 3.0, 12.0), remainder(month - 3.0, 12.0));
    let leap_days = quotient(year, 4.0) - quotient(year, 100.0) + quotient(year, 400.0);
    year * 365.0 + leap_days + days_in_months(months) - DAYS_BEFORE_1970
}
