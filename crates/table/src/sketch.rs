//! A sketch: a summary, of fixed size, of every cell in one column of one file. Types are settled from it.

use serde::{Deserialize, Serialize};

use crate::cell::number::{self, Decimal, Shape};
use crate::cell::stamp::Stamp;
use crate::cell::{self, time};
use crate::values::Kind;

/// What a cell that is not missing can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Number,
    Boolean,
    Time,
    /// A dash or the like, which is missing unless the column is text.
    Gap,
    /// A number or a time with something attached that is not understood.
    Dressed,
    Word,
}

/// What a cell can reveal about its column's conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clue {
    DecimalPoint,
    DecimalComma,
    PointOrThousands,
    CommaOrThousands,
    DayFirst,
    MonthFirst,
    DayOrMonthFirst,
}

/// What the file's format says of the column's type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Declared {
    #[default]
    Nothing,
    Text,
    Typed(Kind),
    /// Lists, maps and the like, described for a message.
    Unsupported(String),
}

/// How numbers or times can be copied to an output unharmed. Each later form can also carry the earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Carrier {
    /// Times count microseconds, and so belong here.
    #[default]
    Integer,
    Float,
    Text,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Example {
    pub(crate) row: u64,
    pub(crate) cell: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sketch {
    pub(crate) declared: Declared,
    pub(crate) carrier: Carrier,
    pub(crate) has_clock: bool,
    /// The numbers and times before the first word.
    pub(crate) lead: u64,
    /// The cells that were counted without being looked at.
    pub(crate) assumed: u64,
    counts: [u64; 6],
    /// Whether some cell of a class differs from its first.
    varies: [bool; 6],
    /// Whether some number is not the kind of [`Stamp`] that the first is.
    lacks_stamp: bool,
    first_of_class: [Option<Box<Example>>; 6],
    first_with_clue: [Option<Box<Example>>; 7],
}

impl Sketch {
    /// Of a column that holds `present` values of a declared type.
    pub(crate) fn typed(kind: Kind, carrier: Carrier, present: u64) -> Self {
        let mut sketch = Self { declared: Declared::Typed(kind), carrier, ..Self::default() };
        sketch.has_clock = kind == Kind::Timestamp && present > 0;
        sketch.counts[match kind {
            Kind::Number => Class::Number,
            Kind::Boolean => Class::Boolean,
            Kind::Date | Kind::Timestamp => Class::Time,
            Kind::Text => Class::Word,
        } as usize] = present;
        sketch
    }

    pub(crate) fn declared(declared: Declared) -> Self {
        Self { declared, ..Self::default() }
    }

    pub(crate) fn count(&self, class: Class) -> u64 {
        self.counts[class as usize]
    }

    pub(crate) fn present(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(crate) fn first(&self, class: Class) -> Option<&Example> {
        self.first_of_class[class as usize].as_deref()
    }

    pub(crate) fn clue(&self, clue: Clue) -> Option<&Example> {
        self.first_with_clue[clue as usize].as_deref()
    }

    /// Whether the cells of a class are not all the same.
    pub(crate) fn varies(&self, class: Class) -> bool {
        self.varies[class as usize]
    }

    /// The kind of time that every number could stand for.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.first(Class::Number).filter(|_| !self.lacks_stamp)?.cell)
    }

    #[inline]
    pub(crate) fn observe(&mut self, cell: &str, row: u64) {
        let Some((class, clue)) = self.classify(cell) else { return };
        let example = || Box::new(Example { row, cell: cell.chars().take(200).collect() });
        let first = self.first_of_class[class as usize].get_or_insert_with(example);
        if !self.varies[class as usize] {
            self.varies[class as usize] = first.cell != cell;
        }
        if class == Class::Number && !self.lacks_stamp {
            self.lacks_stamp = Stamp::of(cell).is_none_or(|stamp| Some(stamp) != Stamp::of(&first.cell));
        }
        if let Some(clue) = clue {
            self.first_with_clue[clue as usize].get_or_insert_with(example);
        }
        self.counts[class as usize] += 1;
        self.lead += u64::from(matches!(class, Class::Number | Class::Time) && self.count(Class::Word) == 0);
    }

    /// Counts `rows` more cells of one class without looking at them.
    pub(crate) fn assume(&mut self, class: Class, rows: u64) {
        self.counts[class as usize] += rows;
        self.assumed += rows;
    }

    /// Adds the sketch of the rows that start at `first_row`, which directly follow these.
    pub(crate) fn append(&mut self, later: Self, first_row: u64) {
        if self.count(Class::Word) == 0 {
            self.lead += later.lead;
        }
        self.lacks_stamp |= later.lacks_stamp || self.stamp().zip(later.stamp()).is_some_and(|(a, b)| a != b);
        for class in 0..self.varies.len() {
            let firsts = self.first_of_class[class].as_ref().zip(later.first_of_class[class].as_ref());
            self.varies[class] |= later.varies[class] || firsts.is_some_and(|(a, b)| a.cell != b.cell);
        }
        self.carrier = self.carrier.max(later.carrier);
        self.has_clock |= later.has_clock;
        self.counts.iter_mut().zip(later.counts).for_each(|(count, more)| *count += more);
        let examples = self.first_of_class.iter_mut().chain(&mut self.first_with_clue);
        for (example, later) in examples.zip(later.first_of_class.into_iter().chain(later.first_with_clue)) {
            if let (None, Some(mut later)) = (&example, later) {
                later.row += first_row;
                *example = Some(later);
            }
        }
    }

    #[inline]
    fn classify(&mut self, cell: &str) -> Option<(Class, Option<Clue>)> {
        if let Some(shape) = number::shape(cell) {
            let (carrier, clue) = match shape {
                Shape::Integer => (Carrier::Integer, None),
                Shape::Identifier => (Carrier::Text, None),
                Shape::Neutral if cell.contains(':') => (Carrier::Text, None),
                Shape::Neutral => (Carrier::Float, None),
                Shape::Only(Decimal::Point) => (Carrier::Float, Some(Clue::DecimalPoint)),
                Shape::Only(Decimal::Comma) => (Carrier::Float, Some(Clue::DecimalComma)),
                Shape::Either(Decimal::Point) => (Carrier::Float, Some(Clue::PointOrThousands)),
                Shape::Either(Decimal::Comma) => (Carrier::Float, Some(Clue::CommaOrThousands)),
            };
            self.carrier = self.carrier.max(carrier);
            return Some((Class::Number, clue));
        }
        if cell::is_missing(cell) {
            return None;
        }
        if let Some(instants) = time::parse(cell) {
            self.has_clock |= instants.has_clock;
            if !time::is_plain(cell) {
                self.carrier = Carrier::Text;
            }
            let clue = match (instants.day_first, instants.month_first) {
                (Some(one), Some(other)) => (one != other).then_some(Clue::DayOrMonthFirst),
                (Some(_), None) => Some(Clue::DayFirst),
                (None, _) => Some(Clue::MonthFirst),
            };
            return Some((Class::Time, clue));
        }
        let class = match cell {
            _ if cell::boolean(cell).is_some() => Class::Boolean,
            _ if cell::is_gap(cell) => Class::Gap,
            _ if number::is_dressed(cell) || time::is_dressed(cell) => Class::Dressed,
            _ => Class::Word,
        };
        Some((class, None))
    }
}
