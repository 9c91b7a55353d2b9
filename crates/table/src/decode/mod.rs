//! Turning one stored column into the form that a scan asked for, batch after batch.

mod arrow;

use arrow_array::ArrayRef;
use paceline_files::trim;

pub(crate) use self::arrow::{Storage, for_each_text, storage};
use crate::MISSING_CODE;
use crate::cell::number::{self, Shape};
use crate::cell::{self, Style, time};
use crate::error::{BadCell, Quoted};
use crate::values::{Interner, NO_TIME, Reading, Values};

pub(crate) struct Decoder {
    reading: Reading,
    style: Style,
    interner: Interner,
    /// The latest Arrow dictionary and its decoded entries, if all could be decoded.
    dictionary: Option<(ArrayRef, Option<Values>)>,
}

impl Decoder {
    pub(crate) fn new(reading: Reading, style: Style) -> Self {
        Self { reading, style, interner: Interner::default(), dictionary: None }
    }

    pub(crate) fn missing(&self, rows: usize) -> Values {
        Values::missing(self.reading, rows)
    }

    /// Text from any format takes this one path, so the same cells give the same values.
    pub(crate) fn cells<S: AsRef<str>>(
        &mut self,
        cells: impl ExactSizeIterator<Item = Option<S>>,
    ) -> Result<Values, BadCell> {
        let Style { decimal, order } = self.style;
        let truth = |cell: &str| cell::boolean(cell).map(f64::from);
        Ok(match self.reading {
            Reading::Number | Reading::Target => Values::Numbers(parse(cells, f64::NAN, not_a_number, |cell| {
                number::parse(cell, decimal).or_else(|| truth(cell))
            })?),
            Reading::Boolean => Values::Numbers(parse(cells, f64::NAN, not_a_boolean, |cell| {
                truth(cell).or_else(|| number::parse(cell, decimal).filter(|&number| number == 0.0 || number == 1.0))
            })?),
            Reading::Integer => Values::Integers(parse(cells, None, not_a_number, |cell| cell.parse().ok().map(Some))?),
            Reading::Time => Values::Times(parse(cells, NO_TIME, not_a_time, |cell| time::parse(cell)?.under(order))?),
            Reading::Text | Reading::Code | Reading::Verbatim => {
                let codes = cells.map(|cell| cell.map_or(MISSING_CODE, |cell| self.code(cell.as_ref()))).collect();
                Values::Texts(self.interner.finish(codes))
            }
        })
    }

    #[inline]
    fn code(&mut self, cell: &str) -> u32 {
        match (self.reading, trim(cell)) {
            (Reading::Verbatim, _) => self.interner.code(cell),
            (_, cell) if cell::is_missing(cell) => MISSING_CODE,
            (Reading::Code, cell) => self.interner.code(&number::canonical(cell, self.style.decimal)),
            (_, cell) => self.interner.code(cell),
        }
    }
}

fn parse<S: AsRef<str>, T: Copy>(
    cells: impl ExactSizeIterator<Item = Option<S>>,
    missing: T,
    complaint: fn(&str) -> &'static str,
    convert: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, BadCell> {
    let mut values = Vec::with_capacity(cells.len());
    for (row, cell) in cells.enumerate() {
        let cell = cell.as_ref().map_or("", |cell| trim(cell.as_ref()));
        values.push(match convert(cell) {
            Some(value) => value,
            None if cell::is_missing(cell) || cell::is_gap(cell) => missing,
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
