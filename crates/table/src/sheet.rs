//! A small table of measurements, held whole as text.

use std::borrow::Cow;
use std::path::Path;

use paceline_files::{Delimited, Input, Record};

use crate::cell::number::{self, Decimal, Shape};
use crate::cell::{is_gap, is_missing};
use crate::error::Quoted;
use crate::names::{Names, unknown_column};
use crate::{Error, Result};

/// The largest file that is held as a sheet, after unpacking.
const MOST_BYTES: u64 = 256 << 20;

/// Rows of text under names. Numbers and names are read as in any other table.
#[derive(Clone, Debug)]
pub struct Sheet {
    label: String,
    names: Names,
    /// Where each is, and its cells. The place is an offset in `file`, or else a line, where 0 is none.
    rows: Vec<(u64, Vec<String>)>,
    file: Option<Delimited>,
    /// Each column's decimal mark, where the file shows it.
    marks: Vec<Option<Decimal>>,
}

impl Sheet {
    /// Reads a CSV file or one of its kin. Columns without a name are left out.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_input(&Input::new(path)?)
    }

    /// The same for an input that is already open.
    pub fn from_input(input: &Input) -> Result<Self> {
        let file = Delimited::open(input)?;
        if file.body().end > MOST_BYTES {
            return Err(paceline_files::Error::TooLarge { path: input.path().into(), limit: MOST_BYTES }.into());
        }
        let named: Vec<usize> = (0..file.names().len()).filter(|&column| !file.names()[column].is_empty()).collect();
        let header: Vec<&str> = named.iter().map(|&column| file.names()[column].as_str()).collect();
        let (mut records, mut record, mut rows) = (file.records(file.body().start)?, Record::default(), Vec::new());
        while records.read(&mut record)? {
            let cells: Vec<String> = named.iter().map(|&column| record.cell(column).to_owned()).collect();
            // Joining files repeats their header.
            if cells != header {
                rows.push((record.offset(), cells));
            }
        }
        let mut sheet = Self::new(input.path().display(), &header, rows);
        if let Some(twice) = (0..header.len()).find(|&column| sheet.names.find(header[column]) != Some(column)) {
            return Err(Error::input(
                sheet.label,
                format!("two columns are named {}; rename one", Quoted(header[twice])),
            ));
        }
        let shown: Vec<Option<Decimal>> = (0..header.len()).map(|column| sheet.shown_mark(column)).collect();
        let has_commas = shown.contains(&Some(Decimal::Comma)) && !shown.contains(&Some(Decimal::Point));
        sheet.marks = shown.into_iter().map(|mark| mark.or(has_commas.then_some(Decimal::Comma))).collect();
        sheet.file = Some(file.clone());
        Ok(sheet)
    }

    /// One that was read from another format. Each row has its line, or 0, and a cell for each name.
    pub fn new(label: impl ToString, names: &[impl AsRef<str>], rows: Vec<(u64, Vec<String>)>) -> Self {
        let marks = vec![Some(Decimal::Point); names.len()];
        Self { label: label.to_string(), names: names.iter().map(AsRef::as_ref).collect(), rows, file: None, marks }
    }

    /// The file's name, for messages.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The columns' names.
    pub fn names(&self) -> &[String] {
        self.names.all()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The column of this name, in any letter case.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.find(name)
    }

    /// The same, or an error that suggests the nearest.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| unknown_column(name, self.names()))
    }

    /// A cell's text. A number has one spelling, however it was written.
    pub fn text(&self, row: usize, column: usize) -> Cow<'_, str> {
        number::canonical(&self.rows[row].1[column], self.marks[column].or(Some(Decimal::Point)))
    }

    /// Whether a cell holds `text`, in any letter case or spelling of a number.
    pub fn holds(&self, row: usize, column: usize, text: &str) -> bool {
        self.text(row, column).to_lowercase() == number::canonical(text.trim(), Some(Decimal::Point)).to_lowercase()
    }

    /// A cell's finite number, or `None` if it is missing.
    pub fn number(&self, row: usize, column: usize) -> Result<Option<f64>> {
        let cell = &self.rows[row].1[column];
        if is_missing(cell) || is_gap(cell) {
            return Ok(None);
        }
        let problem = match (number::shape(cell), self.marks[column]) {
            (Some(Shape::Either(Decimal::Comma)), None) => {
                "may hold a decimal comma or thousands; write it with a point"
            }
            (_, mark) => match number::parse(cell, mark.or(Some(Decimal::Point))) {
                Some(number) if number.is_finite() => return Ok(Some(number)),
                _ => "is not a number like the others; correct it, or leave the cell empty",
            },
        };
        Err(self.fault(row, column, problem))
    }

    /// What each row measured, or `None` where the measurement failed: its cell is empty or a word, or a column named
    /// `status` does not say that it went well.
    pub fn outcomes(&self, column: usize) -> Result<Vec<Option<f64>>> {
        const WELL: [&str; 8] = ["ok", "correct", "success", "complete", "completed", "true", "0", ""];
        let status = self.find("status").filter(|&status| status != column);
        let outcome = |row: usize| {
            let failed = status.is_some_and(|status| !WELL.iter().any(|word| self.holds(row, status, word)));
            let is_word = !self.rows[row].1[column].contains(|c: char| c.is_ascii_digit());
            if failed || is_word { Ok(None) } else { self.number(row, column) }
        };
        (0..self.rows()).map(outcome).collect()
    }

    /// An error that names a cell's place and quotes it before `problem`.
    pub fn fault(&self, row: usize, column: usize, problem: &str) -> Error {
        let (at, cells) = &self.rows[row];
        let line = self.file.as_ref().map_or(*at, |file| file.line_at(*at).unwrap_or(0));
        let place = if line == 0 { self.label.clone() } else { format!("{}, line {line}", self.label) };
        let problem = format!("{} {problem}", Quoted(&cells[column]));
        Error::Column { place, name: self.names()[column].clone(), problem }
    }

    fn shown_mark(&self, column: usize) -> Option<Decimal> {
        self.rows.iter().find_map(|(_, cells)| match number::shape(&cells[column]) {
            Some(Shape::Only(mark)) => Some(mark),
            _ => None,
        })
    }
}
