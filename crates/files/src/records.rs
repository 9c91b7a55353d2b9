//! The one reader of delimited text. It starts at any byte offset, so threads can share a file.

use std::io::Read;

use paceline_message::{Message, message};

use crate::{Error, Input, Reader, Record, Result, Syntax};

/// The longest record. An unclosed quote would otherwise gather the rest of a file in memory.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The most columns in a table.
pub const MAX_COLUMNS: usize = 100_000;

const BLOCK_BYTES: usize = 1 << 16;

/// A reader of the records that start within a range of bytes. Empty ones and repeats of the header are passed over.
pub struct Records<'a> {
    input: &'a Input,
    reader: Reader,
    syntax: Syntax,
    pub(crate) header: Header<'a>,
    /// A block of the file, which is checked as UTF-8 once, and how much of it has been consumed.
    text: String,
    consumed: usize,
    /// What follows the block: a character that it cut in two, or bytes that are not UTF-8.
    undecoded: Vec<u8>,
    is_exhausted: bool,
    offset: u64,
    end: u64,
    keeps_empty: bool,
}

/// What a table's header asks of its records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header<'a> {
    /// A record has at least this many cells.
    pub(crate) named: usize,
    /// Any cells beyond this many are empty.
    pub(crate) width: usize,
    /// The cells of a repeated header. Empty if a row of data could be spelled the same.
    pub(crate) names: &'a [String],
}

impl<'a> Records<'a> {
    /// The records of [text](Input::as_text) from `offset`, at which one must start.
    pub fn new(input: &'a Input, syntax: Syntax, offset: u64) -> Result<Self> {
        let (reader, header) = (input.reader()?.skipping(offset), Header { named: 0, width: usize::MAX, names: &[] });
        let (text, undecoded, end) = (String::new(), Vec::new(), u64::MAX);
        let (is_exhausted, keeps_empty) = (false, false);
        let mut records = Self {
            input,
            reader,
            syntax,
            header,
            text,
            consumed: 0,
            undecoded,
            is_exhausted,
            offset,
            end,
            keeps_empty,
        };
        records.skip_line_breaks()?;
        Ok(records)
    }

    /// Stops before the first record that starts at or after `end`.
    pub fn until(self, end: u64) -> Self {
        Self { end, ..self }
    }

    /// Gives the records whose cells are all empty too. Blank lines are still passed over.
    pub fn with_empty(self) -> Self {
        Self { keeps_empty: true, ..self }
    }

    /// The byte at which the next record starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Fills `record` with the next one; false at the end.
    #[inline]
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.offset < self.end && self.split(record)? {
            self.skip_line_breaks()?;
            if record.cells().all(str::is_empty) {
                if self.keeps_empty && !record.is_blank() {
                    return Ok(true);
                }
            } else if !self.header.is_repeated_by(record) {
                self.check_width(record)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn split(&mut self, record: &mut Record) -> Result<bool> {
        record.offset = self.offset;
        loop {
            let rest = &self.text[self.consumed..];
            let found = record.split(rest, self.syntax);
            let problem: Message = match found {
                _ if found.unwrap_or(rest.len()) > MAX_LINE_BYTES => {
                    format!("the line is over {} MiB long; look for an unclosed quote", MAX_LINE_BYTES >> 20).into()
                }
                Some(length) => {
                    self.consumed += length;
                    self.offset += length as u64;
                    return Ok(true);
                }
                None if matches!(self.syntax, Syntax::List(_)) && rest.contains(['\n', '\r']) => {
                    "a quote is not closed on its line; keep each row on one".into()
                }
                None if !self.is_exhausted => {
                    self.refill()?;
                    continue;
                }
                None if !self.undecoded.is_empty() => message!("the line ", self.input.not_utf8()),
                None if rest.is_empty() => return Ok(false),
                None => "a quote is never closed; close or double it".into(),
            };
            return Err(self.input.fault_at(self.offset, problem));
        }
    }

    #[inline]
    fn skip_line_breaks(&mut self) -> Result<()> {
        loop {
            match self.text.as_bytes().get(self.consumed) {
                Some(b'\n' | b'\r') => (self.consumed, self.offset) = (self.consumed + 1, self.offset + 1),
                None if !self.is_exhausted => self.refill()?,
                _ => return Ok(()),
            }
        }
    }

    /// Reads at least as much again as is left, so that a long record is split only a few times.
    #[cold]
    fn refill(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.drain(..std::mem::take(&mut self.consumed));
        bytes.append(&mut self.undecoded);
        let (kept, wanted) = (bytes.len(), bytes.len().max(BLOCK_BYTES));
        bytes.resize(kept + wanted, 0);
        let count = self.reader.read(&mut bytes[kept..]).map_err(Error::reading(self.input.path()))?;
        bytes.truncate(kept + count);
        self.is_exhausted = count == 0;
        // The last line may lack its line break.
        bytes.extend((count == 0 && kept > 0).then_some(b'\n'));
        self.text = String::from_utf8(bytes).unwrap_or_else(|error| {
            let (cause, mut bytes) = (error.utf8_error(), error.into_bytes());
            self.undecoded = bytes.split_off(cause.valid_up_to());
            self.is_exhausted |= cause.error_len().is_some();
            String::from_utf8(bytes).expect("it is valid up to there")
        });
        Ok(())
    }

    #[inline]
    fn check_width(&self, record: &Record) -> Result<()> {
        let (Header { named, width, .. }, found) = (self.header, record.width());
        let remedy = if found > MAX_COLUMNS && matches!(self.syntax, Syntax::Table(_)) {
            let problem = format!("there are more columns than the limit of {MAX_COLUMNS}; save fewer");
            return Err(self.input.fault_at(record.offset, problem));
        } else if found < named {
            "complete or delete the line"
        } else if (width..found).any(|index| !record.cell(index).is_empty()) {
            "quote the cells that hold the separator, or name every column"
        } else {
            return Ok(());
        };
        let cells = if found == 1 { "cell" } else { "cells" };
        Err(self.input.fault_at(record.offset, format!("{found} {cells} where the header has {named}; {remedy}")))
    }
}

impl Header<'_> {
    /// Joining files repeats their header, with its byte-order mark.
    fn is_repeated_by(&self, record: &Record) -> bool {
        let [first, rest @ ..] = self.names else { return false };
        rest.iter().zip(1..).all(|(name, index)| record.cell(index) == name)
            && record.cell(0).trim_start_matches('\u{feff}').trim_matches('"') == first
    }
}
