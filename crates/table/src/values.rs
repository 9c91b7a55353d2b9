//! The few forms in which a column is held between decoding and its use.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use foldhash::HashMap;

use crate::MISSING_CODE;
use crate::zone::Times;

/// A missing date or timestamp.
pub(crate) const NO_TIME: i64 = i64::MIN;
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// Stands for a NaN that a target stores as a value, which is an error, where a null is only a row to leave out.
pub(crate) const STORED_NAN: u64 = 0x7ff8_0000_0000_0bad;

/// The type of a column or an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the variants are SQL's own terms")]
pub enum Kind {
    Number,
    Boolean,
    Text,
    Date,
    Timestamp,
}

impl Kind {
    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Boolean)
    }

    pub(crate) fn reading(self) -> Reading {
        match self {
            Self::Number => Reading::Number,
            Self::Boolean => Reading::Boolean,
            Self::Text => Reading::Text,
            Self::Date | Self::Timestamp => Reading::Time,
        }
    }

    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Boolean => "true or false",
            Self::Text => "text",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
        }
    }
}

/// What to make of a stored column, whatever its type in a particular file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    Number,
    /// As `Number`, with stored NaNs marked as [`STORED_NAN`].
    Target,
    Boolean,
    Time,
    /// Text as an expression sees it.
    Text,
    /// As `Text`, for a cast to text, which spells `132.0` in a file as it does the number.
    Cast,
    /// A category: text, trimmed.
    Level,
    /// A category that may be a number, which then matches whatever its type.
    Code,
    /// Text as it is stored, with no word taken as missing.
    Verbatim,
    /// The Arrow array itself.
    Stored,
}

#[derive(Clone, Debug)]
pub(crate) enum Values {
    /// NaN is missing. Booleans are 0 and 1.
    Numbers(Vec<f64>),
    Integers(Vec<Option<i64>>),
    Times(Times),
    Texts(Texts),
    Stored(ArrayRef),
}

impl Values {
    pub(crate) fn missing(reading: Reading, rows: usize) -> Self {
        match reading {
            Reading::Number | Reading::Target | Reading::Boolean => Self::Numbers(vec![f64::NAN; rows]),
            Reading::Time => Self::Times(Times::naive(vec![NO_TIME; rows])),
            Reading::Text | Reading::Cast | Reading::Level | Reading::Code | Reading::Verbatim | Reading::Stored => {
                Self::Texts(Texts { codes: vec![MISSING_CODE; rows], values: Arc::new([]) })
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Integers(integers) => integers.len(),
            Self::Times(times) => times.local.len(),
            Self::Stored(array) => array.len(),
            Self::Texts(texts) => texts.codes.len(),
        }
    }

    #[inline]
    pub(crate) fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Numbers(numbers) => numbers[row].is_nan(),
            Self::Integers(integers) => integers[row].is_none(),
            Self::Times(times) => times.local[row] == NO_TIME,
            Self::Stored(array) => array.is_null(row),
            Self::Texts(texts) => texts.codes[row] == MISSING_CODE,
        }
    }

    /// The values at `rows`. A position past the end gives a missing value.
    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        fn take<T: Copy>(from: &[T], rows: &[u32], missing: T) -> Vec<T> {
            rows.iter().map(|&row| from.get(row as usize).copied().unwrap_or(missing)).collect()
        }
        match self {
            Self::Numbers(numbers) => Self::Numbers(take(numbers, rows, f64::NAN)),
            Self::Integers(integers) => Self::Integers(take(integers, rows, None)),
            Self::Times(times) => Self::Times(Times {
                zone: times.zone.clone(),
                ..rows.iter().map(|&row| times.get(row as usize)).collect()
            }),
            Self::Stored(array) => {
                let rows: UInt32Array =
                    rows.iter().map(|&row| Some(row).filter(|&row| (row as usize) < array.len())).collect();
                Self::Stored(arrow_select::take::take(array, &rows, None).expect("the rows are within the array"))
            }
            Self::Texts(Texts { codes, values }) => {
                Self::Texts(Texts { codes: take(codes, rows, MISSING_CODE), values: values.clone() })
            }
        }
    }

    pub(crate) fn numbers(&self) -> &[f64] {
        let Self::Numbers(numbers) = self else { unreachable!("types are checked before evaluation") };
        numbers
    }

    pub(crate) fn times(&self) -> &Times {
        let Self::Times(times) = self else { unreachable!("types are checked before evaluation") };
        times
    }

    pub(crate) fn texts(&self) -> &Texts {
        let Self::Texts(texts) = self else { unreachable!("types are checked before evaluation") };
        texts
    }
}

/// Text through a dictionary of distinct values.
#[derive(Clone, Debug)]
pub(crate) struct Texts {
    pub(crate) codes: Vec<u32>,
    pub(crate) values: Arc<[String]>,
}

impl Texts {
    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<&str> {
        self.values.get(self.codes[row] as usize).map(String::as_str)
    }

    /// Computes once for each distinct value that a row has, then spreads the results over the rows.
    pub(crate) fn spread<T: Copy>(&self, missing: T, mut compute: impl FnMut(&String) -> T) -> Vec<T> {
        let mut is_used = vec![self.values.len() <= self.codes.len(); self.values.len()];
        if self.values.len() > self.codes.len() {
            self.codes.iter().filter(|&&code| code != MISSING_CODE).for_each(|&code| is_used[code as usize] = true);
        }
        let each = self.values.iter().zip(is_used);
        let results: Vec<T> = each.map(|(value, is_used)| if is_used { compute(value) } else { missing }).collect();
        self.codes.iter().map(|&code| results.get(code as usize).copied().unwrap_or(missing)).collect()
    }
}

impl<S: AsRef<str>> FromIterator<Option<S>> for Texts {
    fn from_iter<I: IntoIterator<Item = Option<S>>>(cells: I) -> Self {
        let mut interner = Interner::default();
        let codes = cells.into_iter().map(|cell| cell.map_or(MISSING_CODE, |text| interner.code(text.as_ref())));
        let codes = codes.collect();
        interner.finish(codes)
    }
}

/// Builds the dictionaries of a column's consecutive batches.
#[derive(Default)]
pub(crate) struct Interner {
    codes: HashMap<String, u32>,
    published: Arc<[String]>,
}

impl Interner {
    /// A dictionary that is still growing past this size starts afresh, so no batch pays to copy a large one.
    const CARRIED: usize = 4096;

    #[inline]
    pub(crate) fn code(&mut self, text: &str) -> u32 {
        if let Some(&code) = self.codes.get(text) {
            return code;
        }
        let code = self.codes.len() as u32;
        self.codes.insert(text.into(), code);
        code
    }

    pub(crate) fn finish(&mut self, codes: Vec<u32>) -> Texts {
        if self.codes.len() == self.published.len() {
            return Texts { codes, values: self.published.clone() };
        }
        let mut values = vec![String::new(); self.codes.len()];
        if values.len() > Self::CARRIED {
            self.codes.drain().for_each(|(text, code)| values[code as usize] = text);
            self.published = Arc::new([]);
            return Texts { codes, values: values.into() };
        }
        self.codes.iter().for_each(|(text, &code)| values[code as usize].clone_from(text));
        self.published = values.into();
        Texts { codes, values: self.published.clone() }
    }
}
