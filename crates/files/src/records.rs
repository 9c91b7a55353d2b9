//! Splitting delimited text into records, from any byte offset.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use csv_core::ReadRecordResult;

use crate::input::NOT_UTF8;
use crate::{Error, Input, Result};

/// The longest record. An unclosed quote would otherwise gather the rest of a file in memory.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The most columns in a file.
pub const MAX_COLUMNS: usize = 100_000;

/// The cells of one line, or of several when a quoted cell holds line breaks. Reuse it to avoid allocation.
#[derive(Clone, Debug, Default)]
pub struct Record {
    text: String,
    ends: Vec<usize>,
    offset: u64,
}

impl Record {
    /// The number of cells.
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// The byte at which the record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// A cell without its quotes and surrounding spaces; empty beyond the last.
    #[inline]
    pub fn cell(&self, index: usize) -> &str {
        let Some(&end) = self.ends.get(index) else { return "" };
        let cell = &self.text[if index == 0 { 0 } else { self.ends[index - 1] }..end];
        match cell.as_bytes() {
            [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
            // The parser takes a quote that follows a space for an ordinary character.
            [b' ', ..] => {
                let cell = cell.trim();
                cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
            }
            _ => cell.trim(),
        }
    }

    /// Every cell, as [`cell`](Self::cell) gives it.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.cell(index))
    }

    /// The bytes that the cells take.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    fn is_blank(&self) -> bool {
        self.cells().all(str::is_empty)
    }

    /// Joining files repeats their header, with its byte-order mark.
    fn repeats(&self, header: &[String]) -> bool {
        let [first, rest @ ..] = header else { return false };
        rest.iter().zip(1..).all(|(name, index)| self.cell(index) == name)
            && self.cell(0).trim_start_matches('\u{feff}').trim_matches('"') == first
    }
}

/// A reader of the records that start within a range of bytes. Blank ones and repeats of the header are passed over.
pub struct Records<'a> {
    input: &'a Input,
    reader: BufReader<std::fs::File>,
    parser: csv_core::Reader,
    offset: u64,
    end: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    shape: Option<Shape<'a>>,
}

/// How many cells a record may have: every named column, and nothing but empty cells beyond the header.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub(crate) named: usize,
    pub(crate) width: usize,
    /// Empty if a row of data could be spelled the same.
    pub(crate) header: &'a [String],
}

impl<'a> Records<'a> {
    pub(crate) fn new(input: &'a Input, separator: u8, offset: u64, shape: Option<Shape<'a>>) -> Result<Self> {
        let mut file = input.open()?;
        file.seek(SeekFrom::Start(offset)).map_err(Error::reading(input.path()))?;
        let parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
        let reader = BufReader::with_capacity(1 << 16, file);
        let (bytes, ends) = (vec![0; 1024], vec![0; 64]);
        let mut records = Self { input, reader, parser, offset, end: u64::MAX, bytes, ends, shape };
        records.skip_while(is_line_break)?;
        Ok(records)
    }

    /// Stops before the first record that starts at or after `end`.
    pub fn until(self, end: u64) -> Self {
        Self { end, ..self }
    }

    /// The byte at which the next record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Fills `record` with the next one; false at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.offset < self.end && self.parse(record)? {
            self.skip_while(is_line_break)?;
            if !record.is_blank() && !self.shape.is_some_and(|shape| record.repeats(shape.header)) {
                self.check_shape(record)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn skip_line(&mut self) -> Result<()> {
        self.skip_while(|byte| !is_line_break(byte))?;
        self.skip_while(is_line_break)
    }

    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) -> Result<()> {
        loop {
            let buffer = self.reader.fill_buf().map_err(Error::reading(self.input.path()))?;
            let count = buffer.iter().take_while(|&&byte| skip(byte)).count();
            let done = count < buffer.len() || buffer.is_empty();
            self.reader.consume(count);
            self.offset += count as u64;
            if done {
                return Ok(());
            }
        }
    }

    fn parse(&mut self, record: &mut Record) -> Result<bool> {
        record.offset = self.offset;
        let (mut length, mut cells) = (0, 0);
        loop {
            let buffer = self.reader.fill_buf().map_err(Error::reading(self.input.path()))?;
            let at_end = buffer.is_empty();
            if at_end && self.offset == record.offset {
                return Ok(false);
            }
            // A final line break ends the last record unless a quote is open, which the parser would close silently.
            let input = if at_end { b"\n" } else { buffer };
            let (state, taken, written, ended) =
                self.parser.read_record(input, &mut self.bytes[length..], &mut self.ends[cells..]);
            if !at_end {
                self.reader.consume(taken);
                self.offset += taken as u64;
            }
            length += written;
            cells += ended;
            if self.offset - record.offset > MAX_LINE_BYTES as u64 {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(
                    self.fault(record, format!("the line is over {limit} MiB long; look for an unclosed quote"))
                );
            }
            if cells > MAX_COLUMNS {
                let problem = format!("there are more columns than the limit of {MAX_COLUMNS}; save fewer");
                return Err(self.fault(record, problem));
            }
            match state {
                ReadRecordResult::Record => break,
                ReadRecordResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ if at_end && length == 0 => return Ok(false),
                _ if at_end => return Err(self.fault(record, "a quote is never closed; close or double it".into())),
                _ => {}
            }
        }
        let ends = &self.ends[..cells];
        let text = std::str::from_utf8(&self.bytes[..length]).ok();
        let Some(text) = text.filter(|text| ends.iter().all(|&end| text.is_char_boundary(end))) else {
            return Err(self.fault(record, format!("the line {NOT_UTF8}")));
        };
        text.clone_into(&mut record.text);
        ends.clone_into(&mut record.ends);
        Ok(true)
    }

    fn check_shape(&self, record: &Record) -> Result<()> {
        let Some(Shape { named, width, .. }) = self.shape else { return Ok(()) };
        let found = record.width();
        let remedy = if found < named {
            "complete or delete the line"
        } else if (width..found).any(|index| !record.cell(index).is_empty()) {
            "quote the cells that hold the separator, or name every column"
        } else {
            return Ok(());
        };
        let cells = if found == 1 { "cell" } else { "cells" };
        Err(self.fault(record, format!("{found} {cells} where the header has {named}; {remedy}")))
    }

    fn fault(&self, record: &Record, problem: String) -> Error {
        match line_at(self.input, record.offset) {
            Ok(line) => Error::Line { path: self.input.path().into(), line, problem },
            Err(error) => error,
        }
    }
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// Lines are counted only for a message, so that readers can start anywhere and keep nothing but offsets.
pub(crate) fn line_at(input: &Input, offset: u64) -> Result<u64> {
    let mut reader = BufReader::with_capacity(1 << 16, input.open()?.take(offset));
    let (mut feeds, mut returns) = (0, 0);
    loop {
        let buffer = reader.fill_buf().map_err(Error::reading(input.path()))?;
        if buffer.is_empty() {
            return Ok(1 + if feeds > 0 { feeds } else { returns });
        }
        feeds += memchr::memchr_iter(b'\n', buffer).count() as u64;
        returns += memchr::memchr_iter(b'\r', buffer).count() as u64;
        let count = buffer.len();
        reader.consume(count);
    }
}
