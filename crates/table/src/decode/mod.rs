//! Turning one stored column into the form that a scan asked for, batch after batch.

mod arrow;
mod rules;
mod spell;

use std::borrow::Cow;

use arrow_array::{ArrayRef, new_null_array};
use paceline_files::trim;

pub(crate) use self::arrow::{Storage, for_each_text, storage};
pub(crate) use self::rules::Rules;
use self::rules::without_point;
pub(crate) use self::spell::{speller, written};
use crate::MISSING_CODE;
use crate::cell::number::{self, Shape};
use crate::cell::{self, Style, time};
use crate::error::{BadCell, Quoted};
use crate::values::{Interner, NO_TIME, Reading, Values};
use crate::zone::NAIVE;

/// What some cells were before they were text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cells {
    /// A text file's, which has no nulls and says that a value is missing with a word.
    File,
    /// Text in a format that has nulls.
    Text,
    /// Values of another type.
    Values,
}

pub(crate) struct Decoder<'a> {
    rules: &'a Rules,
    style: Style,
    interner: Interner,
    /// The latest Arrow dictionary and its decoded entries, if all could be decoded.
    dictionary: Option<(ArrayRef, Option<Values>)>,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(rules: &'a Rules, style: Style) -> Self {
        Self { rules, style, interner: Interner::default(), dictionary: None }
    }

    pub(crate) fn missing(&self, rows: usize) -> Values {
        match &self.rules.stored_type {
            Some(data_type) => Values::Stored(new_null_array(data_type, rows)),
            None => Values::missing(self.rules.reading, rows),
        }
    }

    /// Text from any format takes this one path, so the same cells give the same values.
    pub(crate) fn cells<S: AsRef<str>>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<S>>,
        origin: Cells,
    ) -> Result<Values, BadCell> {
        let (Style { decimal, order }, rules) = (self.style, self.rules);
        let truth = |cell: &str| cell::boolean(cell).map(f64::from);
        Ok(match rules.reading {
            Reading::Number | Reading::Target => {
                Values::Numbers(parse(cells, rules, f64::NAN, not_a_number, |cell| {
                    number::parse(cell, decimal).or_else(|| truth(cell))
                })?)
            }
            Reading::Boolean => Values::Numbers(parse(cells, rules, f64::NAN, not_a_boolean, |cell| {
                truth(cell).or_else(|| number::parse(cell, decimal).filter(|&number| number == 0.0 || number == 1.0))
            })?),
            Reading::Time => {
                let times = parse(cells, rules, (NO_TIME, NAIVE), not_a_time, |cell| time::parse(cell)?.under(order))?;
                Values::Times(rules.localized(times.into_iter().collect())?)
            }
            _ => {
                let code = |cell: Option<S>| match cell
                    .as_ref()
                    .and_then(|cell| text(cell.as_ref(), origin, rules, self.style))
                {
                    Some(text) => self.interner.code(&text),
                    None => MISSING_CODE,
                };
                let codes = cells.map(code).collect();
                Values::Texts(self.interner.finish(codes))
            }
        })
    }
}

/// A cell as text, or `None` if it is missing.
#[inline]
fn text<'a>(cell: &'a str, origin: Cells, rules: &'a Rules, style: Style) -> Option<Cow<'a, str>> {
    let (trimmed, normalize, verbatim) = (trim(cell), rules.conventions.normalize, rules.conventions.verbatim);
    let was_blank = || rules.conventions.blanks.iter().any(|word| word == trimmed);
    Some(Cow::Borrowed(match rules.reading {
        Reading::Verbatim | Reading::Stored => cell,
        _ if (origin == Cells::File || normalize || was_blank()) && rules.is_missing(trimmed) => return None,
        Reading::Code if !verbatim => return Some(number::canonical(trimmed, style.decimal)),
        Reading::Code if origin == Cells::Values => rules.level_of_number(trimmed),
        Reading::Code => rules.level_of_code(trimmed),
        Reading::Cast if normalize => return Some(number::canonical(trimmed, style.decimal)),
        Reading::Cast if origin == Cells::File && !verbatim => without_point(cell).unwrap_or(cell),
        Reading::Cast | Reading::Text if !normalize => cell,
        _ => trimmed,
    }))
}

fn parse<S: AsRef<str>, T: Copy>(
    cells: impl ExactSizeIterator<Item = Option<S>>,
    rules: &Rules,
    missing: T,
    complaint: fn(&str) -> &'static str,
    convert: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, BadCell> {
    let (mut values, words) = (Vec::with_capacity(cells.len()), &rules.missing);
    for (row, cell) in cells.enumerate() {
        let cell = cell.as_ref().map_or("", |cell| trim(cell.as_ref()));
        values.push(match convert(cell) {
            Some(_) if words.are_given() && words.holds(cell) => missing,
            Some(value) => value,
            None if words.holds(cell) || words.is_gap(cell) || rules.conventions.empty => missing,
            None => return Err(BadCell { row, problem: format!("{} {}", Quoted(cell), complaint(cell)) }),
        });
    }
    Ok(values)
}

fn not_a_number(cell: &str) -> &'static str {
    match number::shape(cell) {
        Some(Shape::Either(_)) => {
            "may have a decimal mark or a thousands separator; save the numbers with a decimal point, commas between \
             cells and no thousands separators"
        }
        _ => "is not a number; correct or empty the cell",
    }
}

fn not_a_boolean(_: &str) -> &'static str {
    "is neither true nor false; correct or empty the cell"
}

fn not_a_time(cell: &str) -> &'static str {
    match time::parse(cell) {
        Some(_) => "may have the day or the month first; write dates as YYYY-MM-DD",
        None if number::shape(cell).is_some() => {
            "is a number where dates are expected, such as a spreadsheet's serial date; save the column as YYYY-MM-DD"
        }
        None => "is not a date or a timestamp; write it as YYYY-MM-DD HH:MM:SS, or empty the cell",
    }
}
