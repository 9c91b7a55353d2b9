//! Finding the separator and the header of delimited text from its first records.

use std::collections::BTreeMap;

use crate::{Error, Input, Record, Records, Result, Syntax};

/// In order of preference when two fit equally: a comma is the likeliest to be part of a cell.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
const SAMPLE_RECORDS: usize = 100;
const SAMPLE_BYTES: u64 = 1 << 20;

pub(crate) struct Dialect {
    pub(crate) separator: u8,
    pub(crate) header: Record,
    /// Titles and comments above the header.
    pub(crate) skipped: usize,
}

impl Dialect {
    pub(crate) fn of(input: &Input) -> Result<Self> {
        let mut sample = match &input.head(6)?[..] {
            // Excel's way of stating the separator.
            [b's', b'e', b'p', b'=', separator @ 0..=127, b'\r' | b'\n', ..] => Sample::take(input, *separator, 5)?,
            _ => {
                let mut best = Sample::take(input, b',', 0)?;
                for separator in SEPARATORS.into_iter().rev().skip(1) {
                    let sample = Sample::take(input, separator, 0)?;
                    if sample.fit() > 0 && sample.fit() >= best.fit() {
                        best = sample;
                    }
                }
                best
            }
        };
        if sample.records.is_empty() {
            return Err(sample.failure.unwrap_or_else(|| Error::content(input.path(), "is empty")));
        }
        let skipped = sample.header_index();
        let header = sample.records.swap_remove(skipped);
        let counts_up = header.cells().filter(|name| !name.is_empty()).zip(0..).all(|(name, n)| name.parse() == Ok(n));
        if !counts_up && header.cells().all(|name| name.is_empty() || is_value(name)) {
            let problem = "has numbers where its header should be; add a first line that names the columns";
            return Err(sample.failure.unwrap_or_else(|| Error::content(input.path(), problem)));
        }
        Ok(Self { separator: sample.separator, header, skipped })
    }
}

struct Sample {
    separator: u8,
    records: Vec<Record>,
    /// The commonest number of cells, and how many records have it.
    width: usize,
    agreeing: usize,
    failure: Option<Error>,
}

impl Sample {
    fn take(input: &Input, separator: u8, start: u64) -> Result<Self> {
        let mut reader = Records::new(input, Syntax::Table(separator), start)?;
        let (mut records, mut failure) = (Vec::new(), None);
        while records.len() < SAMPLE_RECORDS && (records.len() < 3 || reader.offset() < SAMPLE_BYTES) {
            let mut record = Record::default();
            match reader.read(&mut record) {
                Ok(true) => records.push(record),
                Ok(false) => break,
                // It may be this separator's fault. If it is not, reading the rows meets it again.
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        let mut widths = BTreeMap::new();
        for record in &records {
            *widths.entry(record.width()).or_insert(0) += 1;
        }
        // Titles can outnumber the rows of a short table, so single cells decide only if the last record is one.
        if records.last().is_some_and(|last| last.width() > 1 && widths[&last.width()] > 1) {
            widths.remove(&1);
        }
        let (width, agreeing) = widths.into_iter().max_by_key(|&(_, count)| count).unwrap_or((1, 0));
        Ok(Self { separator, records, width, agreeing, failure })
    }

    fn fit(&self) -> usize {
        if self.width > 1 { self.agreeing } else { 0 }
    }

    /// The first record that could name most columns. One that looks like a comment or a `key,value` note gives way to
    /// a later record only if that one names every column, so a header is never passed over for a row of values.
    fn header_index(&self) -> usize {
        let filled = |record: &Record| record.cells().filter(|cell| !cell.is_empty()).count();
        let regular = self.records.iter().filter(|record| record.width() == self.width);
        let used = regular.map(filled).max().unwrap_or(1);
        let is_complete = |record: &Record| filled(record) + usize::from(record.cell(0).is_empty()) >= used;
        let is_comment = |record: &Record| record.cell(0).starts_with('#') && record.cell(0).len() > 1;
        let is_note = |record: &Record| {
            (is_comment(record) && (record.width() != self.width || !is_complete(record)))
                || (!is_complete(record) && (filled(record) <= 2 || filled(record) * 2 <= used))
        };
        let below_notes = self.records.iter().position(|record| !is_note(record)).unwrap_or(0);
        if below_notes == 0 || !self.records[below_notes].cells().any(is_value) {
            return below_notes;
        }
        // A narrow line directly above values is a header that they do not fit, as when decimal commas are split.
        let narrow = Some(below_notes - 1).filter(|&above| self.records[above].width() < self.width);
        let is_named = |record: &Record| filled(record) * 2 > used && !record.cells().all(is_value);
        self.records[..=below_notes].iter().position(is_named).or(narrow).unwrap_or(below_notes)
    }
}

/// Whether a cell looks like a number or a date rather than a name.
fn is_value(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
        && (cell.parse::<f64>().is_ok() || cell.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,:/ ".contains(&byte)))
}
