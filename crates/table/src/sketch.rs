//! A sketch: a summary, of fixed size, of every cell in one column of one file. Types are settled from it.

use std::ops::Deref;
use std::sync::Arc;

use paceline_files::MissingWords;
use serde::{Deserialize, Serialize};

use crate::cell::number::{self, Decimal, Shape};
use crate::cell::stamp::Stamp;
use crate::cell::{self, time};
use crate::values::Kind;
use crate::zone::NAIVE;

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

/// The type that holds a column's numbers or times unharmed. Each later form can also carry the earlier ones.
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
    /// The Arrow type, as text, of a column that is stored as neither text nor a dictionary.
    pub(crate) stored_type: Option<String>,
    /// The levels of an ordered category, from the least.
    pub(crate) ordered: Option<Vec<String>>,
    pub(crate) has_clock: bool,
    /// The zone that the format declares.
    pub(crate) zone: Option<String>,
    /// The distinct offsets of times in text.
    pub(crate) offsets: Vec<i32>,
    /// Whether some number has its thousands separated by a point or a comma beyond doubt.
    pub(crate) has_groups: bool,
    /// Whether some number is spelled as a code may be and a program's number is not: `0870`, `3.10`, `+49`.
    pub(crate) has_codes: bool,
    /// Whether some whole number has zeros in front.
    pub(crate) has_padding: bool,
    pub(crate) has_empty: bool,
    /// The first cell of each of [`MissingWords::AMBIGUOUS`] that a text file holds.
    pub(crate) ambiguous: Vec<Example>,
    /// The first three distinct numbers.
    pub(crate) few_numbers: Vec<String>,
    /// One hashed bit for each number or time, and for each word, which tells few distinct ones from many.
    pub(crate) variety: [u64; 2],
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

/// A finished sketch. A million sparse columns share one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Sketch", into = "Sketch")]
pub(crate) struct SharedSketch(Arc<Sketch>);

impl From<Sketch> for SharedSketch {
    fn from(sketch: Sketch) -> Self {
        Self(Arc::new(sketch))
    }
}

impl From<SharedSketch> for Sketch {
    fn from(shared: SharedSketch) -> Self {
        Arc::unwrap_or_clone(shared.0)
    }
}

impl Deref for SharedSketch {
    type Target = Sketch;

    fn deref(&self) -> &Sketch {
        &self.0
    }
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

    /// Whether some number has a decimal mark, or what may be one.
    pub(crate) fn has_fractions(&self) -> bool {
        [Clue::DecimalPoint, Clue::DecimalComma, Clue::PointOrThousands]
            .into_iter()
            .any(|clue| self.clue(clue).is_some())
    }

    /// The kind of time that every number could stand for.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.first(Class::Number).filter(|_| !self.lacks_stamp)?.cell)
    }

    /// A trimmed cell of a text file.
    #[inline]
    pub(crate) fn observe(&mut self, cell: &str, row: u64, missing: &MissingWords) {
        let is_given = missing.are_given() && missing.holds(cell);
        match if is_given { None } else { self.classify(cell, missing) } {
            Some((class, clue)) => self.record(cell, row, class, clue),
            None if cell.is_empty() => self.has_empty = true,
            None if is_given || !MissingWords::AMBIGUOUS.contains(&cell) => {}
            None if self.ambiguous.iter().any(|seen| seen.cell == cell) => {}
            None => self.ambiguous.push(Example { row, cell: cell.into() }),
        }
    }

    /// A trimmed text that is not null, in a format that has nulls. `NA` is then missing only among dates or numbers.
    pub(crate) fn observe_present(&mut self, cell: &str, row: u64) {
        let (class, clue) = self.classify(cell, &MissingWords::default()).unwrap_or((Class::Gap, None));
        if class == Class::Number && !self.has_codes && self.declared == Declared::Text {
            self.has_codes = number::canonical(cell, Some(Decimal::Point)) != cell;
        }
        self.record(cell, row, class, clue);
    }

    #[inline]
    fn record(&mut self, cell: &str, row: u64, class: Class, clue: Option<Clue>) {
        let variety = &mut self.variety[usize::from(!matches!(class, Class::Number | Class::Time))];
        if *variety != u64::MAX {
            let tail = &cell.as_bytes()[cell.len().saturating_sub(12)..];
            let hash = tail.iter().fold(0u64, |hash, &byte| hash.rotate_left(5) ^ u64::from(byte));
            *variety |= 1 << (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58);
        }
        if class == Class::Number && self.few_numbers.len() < 3 && !self.few_numbers.iter().any(|seen| seen == cell) {
            self.few_numbers.push(cell.into());
        }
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
        self.has_groups |= later.has_groups;
        self.has_codes |= later.has_codes;
        self.has_padding |= later.has_padding;
        self.has_empty |= later.has_empty;
        self.variety = [0, 1].map(|at| self.variety[at] | later.variety[at]);
        later.offsets.into_iter().for_each(|offset| self.note_offset(offset));
        for number in later.few_numbers {
            if self.few_numbers.len() < 3 && !self.few_numbers.contains(&number) {
                self.few_numbers.push(number);
            }
        }
        for Example { row, cell } in later.ambiguous {
            if self.ambiguous.iter().all(|seen| seen.cell != cell) {
                self.ambiguous.push(Example { row: row + first_row, cell });
            }
        }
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
    fn note_offset(&mut self, offset: i32) {
        if offset != NAIVE && !self.offsets.contains(&offset) {
            self.offsets.push(offset);
        }
    }

    /// Notes what a number's spelling shows, and gives the type that would write it back as it is.
    #[inline]
    fn carrier_of(&mut self, cell: &str, shape: Shape) -> Carrier {
        /// More digits than this are not a float's.
        const LONGEST_FLOAT: usize = 24;
        let unsigned = cell.as_bytes().strip_prefix(b"-").unwrap_or(cell.as_bytes());
        match (shape, unsigned) {
            (Shape::Identifier, [first, ..]) => {
                self.has_padding |= *first == b'0';
                self.has_codes |= *first == b'0';
                Carrier::Text
            }
            // As programs write them: `1e-07`, `1.5e+20`.
            (_, [b'1'..=b'9', .., b'e', b'-' | b'+', _, _] | b"inf") => Carrier::Float,
            (_, [b'+' | b'.', ..] | [b'0', b'0'..=b'9', ..] | [.., b'0'..=b'9', b'0'] | [.., b'.'])
                if !cell.contains(':') =>
            {
                self.has_codes = true;
                Carrier::Text
            }
            (Shape::Only(Decimal::Point), _) if cell.len() <= LONGEST_FLOAT && !unsigned.contains(&b'E') => {
                Carrier::Float
            }
            (Shape::Either(Decimal::Point), _) => Carrier::Float,
            _ => Carrier::Text,
        }
    }

    #[inline]
    fn classify(&mut self, cell: &str, missing: &MissingWords) -> Option<(Class, Option<Clue>)> {
        if let Some(shape) = number::shape(cell) {
            let clue = match shape {
                Shape::Integer => return Some((Class::Number, None)),
                Shape::Identifier | Shape::Neutral => None,
                Shape::Only(Decimal::Point) | Shape::Grouped(Decimal::Point) => Some(Clue::DecimalPoint),
                Shape::Only(Decimal::Comma) | Shape::Grouped(Decimal::Comma) => Some(Clue::DecimalComma),
                Shape::Either(Decimal::Point) => Some(Clue::PointOrThousands),
                Shape::Either(Decimal::Comma) => Some(Clue::CommaOrThousands),
            };
            self.has_groups |= matches!(shape, Shape::Grouped(_));
            let carrier = self.carrier_of(cell, shape);
            self.carrier = self.carrier.max(carrier);
            return Some((Class::Number, clue));
        }
        if missing.holds(cell) {
            return None;
        }
        if let Some(readings) = time::parse(cell) {
            self.has_clock |= readings.has_clock;
            self.note_offset(readings.offset);
            if !time::is_plain(cell) {
                self.carrier = Carrier::Text;
            }
            let clue = match (readings.day_first, readings.month_first) {
                (Some(one), Some(other)) => (one != other).then_some(Clue::DayOrMonthFirst),
                (Some(_), None) => Some(Clue::DayFirst),
                (None, _) => Some(Clue::MonthFirst),
            };
            return Some((Class::Time, clue));
        }
        let class = match cell {
            _ if cell::boolean(cell).is_some() => Class::Boolean,
            _ if missing.is_gap(cell) => Class::Gap,
            _ if number::is_dressed(cell) || time::is_dressed(cell) => Class::Dressed,
            _ => Class::Word,
        };
        Some((class, None))
    }
}
