//! A small table of measurements, held whole as text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use paceline_files::{Delimited, Input, MissingWords, Record, lookalikes, looks};
use paceline_message::Message;

use crate::cell::number::{self, Decimal, Shape};
use crate::cell::{boolean, is_gap, is_missing, is_total, spell_boolean, total_problem};
use crate::error::Quoted;
use crate::names::{Names, unknown_column};
use crate::schema::style::decimal_marks;
use crate::sketch::Sketch;
use crate::{Error, Result};

const DOUBTFUL: &str = "may hold a decimal mark or thousands; save the numbers with a decimal point, commas between \
                        cells and no thousands separators";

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
    /// The largest file that is held as a sheet, after unpacking.
    pub const MOST_BYTES: u64 = 256 << 20;

    /// Reads a CSV file or one of its kin. Columns without a name are left out.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_input(&Input::new(path)?)
    }

    /// The same for an input that is already open.
    pub fn from_input(input: &Input) -> Result<Self> {
        let file = Delimited::open(&input.as_text(Self::MOST_BYTES)?)?;
        let named: Vec<usize> = (0..file.names().len()).filter(|&column| !file.names()[column].is_empty()).collect();
        let header: Vec<&str> = named.iter().map(|&column| file.names()[column].as_str()).collect();
        let (mut records, mut record, mut rows) = (file.records(file.body().start)?, Record::default(), Vec::new());
        let (mut sketches, usual) = (vec![Sketch::default(); named.len()], MissingWords::default());
        while records.read(&mut record)? {
            // A rule of dashes, or a row of units for columns that have none.
            if named.len() > 1 && record.cells().all(|cell| cell.bytes().all(|byte| byte == b'-')) {
                continue;
            }
            let cells: Vec<String> = named.iter().map(|&column| record.cell(column).to_owned()).collect();
            sketches.iter_mut().zip(&cells).for_each(|(sketch, cell)| sketch.observe(cell, rows.len() as u64, &usual));
            rows.push((record.offset(), cells));
        }
        let mut sheet = Self::new(input.path().display(), &header, rows);
        if let Some(twice) = (0..header.len()).find(|&column| sheet.names.find(header[column]) != Some(column)) {
            return Err(Error::input(
                sheet.label,
                format!("two columns are named {}; rename one", Quoted(header[twice])),
            ));
        }
        let marks = decimal_marks(&sketches, file.separator()).into_iter().enumerate();
        // A column with both marks keeps its first, and the other's cells are refused.
        sheet.marks = marks.map(|(column, mark)| mark.or_else(|| sheet.shown_mark(column))).collect();
        sheet.file = Some(file.clone());
        let total = |row: usize| sheet.rows[row].1.iter().find(|cell| !cell.is_empty()).filter(|cell| is_total(cell));
        let first_total = (0..sheet.rows()).find_map(|row| Some((row, total(row)?)));
        if let Some((row, label)) = first_total.filter(|(row, _)| row + 1 == sheet.rows()) {
            return Err(Error::input(sheet.place(row), total_problem(label)));
        }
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

    /// The column of this name, in any letter case. Failing that, the one with its words: `Time (ms)` for `time_ms`.
    pub fn find(&self, name: &str) -> Option<usize> {
        let words = |name: &str| {
            let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            words.map(str::to_lowercase).collect::<Vec<_>>()
        };
        self.names.find(name).or_else(|| {
            let wanted = words(name);
            let mut alike = (0..self.names().len()).filter(|&column| words(&self.names()[column]) == wanted);
            alike.next().filter(|_| alike.next().is_none())
        })
    }

    /// The same, or an error that suggests the nearest.
    pub fn column(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| unknown_column(name, self.names()))
    }

    /// A cell's text. A number or a truth value has one spelling, however it was written.
    pub fn text(&self, row: usize, column: usize) -> Cow<'_, str> {
        let cell = &self.rows[row].1[column];
        boolean(cell).map_or_else(|| number::canonical(cell, self.marks[column]), |truth| spell_boolean(truth).into())
    }

    /// Whether a cell holds `text`, in any letter case or spelling of a number.
    pub fn holds(&self, row: usize, column: usize, text: &str) -> bool {
        self.text(row, column).to_lowercase() == number::canonical(text.trim(), Some(Decimal::Point)).to_lowercase()
    }

    /// Whether a cell is empty, or stands for a missing number.
    pub fn is_missing(&self, row: usize, column: usize) -> bool {
        let cell = &self.rows[row].1[column];
        is_missing(cell) || is_gap(cell)
    }

    /// Checks a column of settings, which is read as [`text`](Self::text). A number that could be either of two is an
    /// error, and a likely slip gives a warning.
    pub fn check_settings(&self, column: usize) -> Result<Option<Message>> {
        if let Some(row) = (0..self.rows()).find(|&row| self.is_doubtful(row, column)) {
            return Err(self.fault(row, column, DOUBTFUL));
        }
        let filled = (0..self.rows()).filter(|&row| !self.is_missing(row, column));
        let (numbers, words): (Vec<_>, Vec<_>) =
            filled.partition(|&row| number::shape(&self.rows[row].1[column]).is_some());
        if let Some(&row) = words.first().filter(|_| numbers.len() > words.len()) {
            return Ok(Some(
                self.fault(row, column, "stands among numbers, so they are choices with no order").message(),
            ));
        }
        let words: BTreeSet<_> = words.into_iter().map(|row| self.text(row, column)).collect();
        let pair = lookalikes(words.iter().map(AsRef::as_ref));
        Ok(pair.map(|pair| {
            format!("{}: {} has {pair}; they count as two values", self.label, Quoted(&self.names()[column])).into()
        }))
    }

    /// A cell's finite number, or `None` if it is missing.
    pub fn number(&self, row: usize, column: usize) -> Result<Option<f64>> {
        let problem = match number::parse(&self.rows[row].1[column], self.marks[column]) {
            Some(number) if number.is_finite() => return Ok(Some(number)),
            _ if self.is_missing(row, column) => return Ok(None),
            _ if self.is_doubtful(row, column) => DOUBTFUL,
            _ => "is not a number like the others; correct it, or leave the cell empty",
        };
        Err(self.fault(row, column, problem))
    }

    /// What each row measured, or `None` where the measurement failed: its cell is empty or a word, or a column named
    /// `status` does not say that it went well.
    pub fn outcomes(&self, column: usize) -> Result<Vec<Option<f64>>> {
        const UNITS: [&str; 10] = ["s", "sec", "seconds", "ms", "msec", "us", "µs", "ns", "min", "%"];
        let first = self.rows.first().map_or("", |(_, cells)| cells[column].trim_matches(['(', ')', '[', ']']));
        if UNITS.contains(&first) {
            return Err(self.fault(0, column, "is a unit; end the column's name with it, and delete the row"));
        }
        let outcome = |row: usize| {
            let failed = self.find("status") != Some(column) && self.has_failed(row);
            let is_word = !self.rows[row].1[column].contains(|c: char| c.is_ascii_digit());
            if failed || is_word { Ok(None) } else { self.number(row, column) }
        };
        (0..self.rows()).map(outcome).collect()
    }

    /// Whether the row has a `status`, and it is no word for success.
    pub fn has_failed(&self, row: usize) -> bool {
        const WELL: &str = "ok correct success successful succeeded complete completed done finished pass passed valid \
                            true 0";
        let said = self.find("status").map(|status| looks(&self.text(row, status)));
        said.is_some_and(|said| !said.is_empty() && !WELL.split(' ').any(|word| word == said))
    }

    /// An error that names a cell's place and quotes it before `problem`.
    pub fn fault(&self, row: usize, column: usize, problem: &str) -> Error {
        let problem = format!("{} {problem}", Quoted(&self.rows[row].1[column]));
        Error::Column { place: self.place(row), name: self.names()[column].clone(), problem: problem.into() }
    }

    fn place(&self, row: usize) -> String {
        let at = self.rows[row].0;
        match self.file.as_ref().map_or(at, |file| file.input().line_at(at).unwrap_or(0)) {
            0 => self.label.clone(),
            line => format!("{}, line {line}", self.label),
        }
    }

    fn is_doubtful(&self, row: usize, column: usize) -> bool {
        self.marks[column].is_none() && matches!(number::shape(&self.rows[row].1[column]), Some(Shape::Either(_)))
    }

    fn shown_mark(&self, column: usize) -> Option<Decimal> {
        self.rows.iter().find_map(|(_, cells)| match number::shape(&cells[column]) {
            Some(Shape::Only(mark) | Shape::Grouped(mark)) => Some(mark),
            _ => None,
        })
    }
}
