//! Time zones, and columns of times that know their wall clock and, where they have a zone, their instant too.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use crate::cell::time;
use crate::values::{NO_TIME, SECOND};

/// The offset of a time that has no zone.
pub(crate) const NAIVE: i32 = i32::MIN;

#[derive(Clone, Debug)]
pub(crate) enum Zone {
    /// Seconds east of Greenwich.
    Fixed(i32),
    Named(TimeZone),
}

impl Zone {
    /// From a name such as `Europe/Berlin`, or an offset such as `-05:00`.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        if let Some(offset) = time::parse_offset(name) {
            return Some(Self::Fixed(offset));
        }
        match name {
            "Etc/UTC" | "Etc/GMT" => Some(Self::Fixed(0)),
            _ => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name().is_some()).map(Self::Named),
        }
    }

    pub(crate) fn offset_at(&self, instant: i64) -> i32 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => timestamp(instant).map_or(0, |instant| zone.to_offset(instant).seconds()),
        }
    }

    /// A wall-clock time that comes twice is taken as the first, and one that is skipped keeps the offset before it.
    fn offset_of_local(&self, local: i64) -> i32 {
        let Self::Named(zone) = self else { return self.offset_at(local) };
        let offset = timestamp(local).and_then(|as_if_utc| {
            let instant = zone.to_timestamp(Offset::UTC.to_datetime(as_if_utc)).ok()?;
            Some((as_if_utc.as_second() - instant.as_second()) as i32)
        });
        offset.unwrap_or(0)
    }
}

/// A zone's offsets through all the years that it is known for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneOffsets {
    /// The instants at which the offset changes, ascending, in seconds since 1970.
    pub changes: Vec<i64>,
    /// The seconds east of Greenwich before the first change, and from each change on.
    pub offsets: Vec<i32>,
}

impl ZoneOffsets {
    /// Those of a zone such as `Europe/Berlin` or `-05:00`.
    pub fn of(name: &str) -> Option<Self> {
        Some(match Zone::parse(name)? {
            Zone::Fixed(offset) => Self { changes: Vec::new(), offsets: vec![offset] },
            Zone::Named(zone) => {
                let (mut changes, mut offsets) = (Vec::new(), vec![zone.to_offset(Timestamp::MIN).seconds()]);
                for change in zone.following(Timestamp::MIN) {
                    changes.push(change.timestamp().as_second());
                    offsets.push(change.offset().seconds());
                }
                Self { changes, offsets }
            }
        })
    }
}

fn timestamp(micros: i64) -> Option<Timestamp> {
    Timestamp::from_second(micros.div_euclid(SECOND)).ok()
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(0) => f.write_str("UTC"),
            Self::Fixed(offset) => time::SpelledOffset(*offset).fmt(f),
            Self::Named(zone) => f.write_str(zone.iana_name().unwrap_or_default()),
        }
    }
}

/// Dates or timestamps.
#[derive(Clone, Debug, Default)]
pub(crate) struct Times {
    /// Microseconds since 1970 by the wall clock, or [`NO_TIME`].
    pub(crate) local: Vec<i64>,
    /// Each row's seconds east of Greenwich, or [`NAIVE`]. Empty if all are naive.
    pub(crate) offsets: Vec<i32>,
    /// The zone that all rows are in, if that is known.
    pub(crate) zone: Option<Zone>,
}

impl Times {
    pub(crate) fn naive(local: Vec<i64>) -> Self {
        Self { local, ..Self::default() }
    }

    /// Instants, as a clock in `zone` shows them.
    pub(crate) fn of_instants(mut instants: Vec<i64>, zone: &Zone) -> Self {
        let offsets: Vec<i32> = instants.iter().map(|&instant| zone.offset_at(instant)).collect();
        instants.iter_mut().zip(&offsets).for_each(|(time, &offset)| *time = moved(*time, offset));
        Self { local: instants, offsets, zone: Some(zone.clone()) }
    }

    /// A row's wall clock and offset.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> (i64, i32) {
        (self.local.get(row).copied().unwrap_or(NO_TIME), self.offsets.get(row).copied().unwrap_or(NAIVE))
    }

    /// A row's instant. A naive time is taken as UTC.
    pub(crate) fn instant(&self, row: usize) -> i64 {
        match self.get(row) {
            (local, NAIVE) => local,
            (local, offset) => moved(local, -offset),
        }
    }

    /// A row of two columns on one scale: as instants if both have a zone, and else by the wall clock.
    #[inline]
    pub(crate) fn beside(&self, other: &Self, row: usize) -> Option<(i64, i64)> {
        let both = match (self.get(row), other.get(row)) {
            ((one, NAIVE), (other, _)) | ((one, _), (other, NAIVE)) => (one, other),
            _ => (self.instant(row), other.instant(row)),
        };
        (both.0 != NO_TIME && both.1 != NO_TIME).then_some(both)
    }

    /// The same times in `zone`. Those that have an offset are converted, and naive ones are taken as local.
    pub(crate) fn in_zone(&self, zone: &Zone) -> Self {
        let convert = |row| match self.get(row) {
            (local, NAIVE) => (local, zone.offset_of_local(local)),
            _ => {
                let offset = zone.offset_at(self.instant(row));
                (moved(self.instant(row), offset), offset)
            }
        };
        Self { zone: Some(zone.clone()), ..(0..self.local.len()).map(convert).collect() }
    }

    /// Other readings of the same clocks.
    pub(crate) fn with_local(&self, local: Vec<i64>) -> Self {
        match &self.zone {
            Some(zone) => Self::naive(local).in_zone(zone),
            None => Self { local, offsets: self.offsets.clone(), zone: None },
        }
    }
}

impl FromIterator<(i64, i32)> for Times {
    fn from_iter<I: IntoIterator<Item = (i64, i32)>>(rows: I) -> Self {
        let (local, mut offsets): (Vec<i64>, Vec<i32>) = rows.into_iter().unzip();
        if offsets.iter().all(|&offset| offset == NAIVE) {
            offsets.clear();
        }
        Self { local, offsets, zone: None }
    }
}

#[inline]
fn moved(time: i64, seconds: i32) -> i64 {
    if time == NO_TIME { time } else { time.checked_add(i64::from(seconds) * SECOND).unwrap_or(NO_TIME) }
}
