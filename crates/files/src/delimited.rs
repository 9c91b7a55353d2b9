//! A delimited text file with a header, in whichever dialect it was saved.

use crate::dialect::Dialect;
use crate::records::Header;
use crate::{Error, Input, Record, Records, Result, Syntax, refuse_foreign};

/// A CSV file or one of its kin. It holds no position, so any number of threads can read ranges of it.
#[derive(Clone, Debug)]
pub struct Delimited {
    input: Input,
    separator: u8,
    names: Vec<String>,
    /// The columns up to the last that has a name.
    named: usize,
    /// Whether no row of data would be spelled as the header is.
    is_distinct: bool,
    skipped: usize,
    start: u64,
    end: u64,
}

impl Delimited {
    /// Finds the separator and the header.
    pub fn open(input: &Input) -> Result<Self> {
        let input = input.as_text(u64::MAX)?;
        refuse_foreign(&input)?;
        let Dialect { separator, header, skipped } = Dialect::of(&input)?;
        if header.cells().any(|name| name.contains('\0')) {
            return Err(Error::content(input.path(), input.not_utf8()));
        }
        let names: Vec<String> = header.cells().map(String::from).collect();
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let mut records = Records::new(&input, Syntax::Table(separator), header.offset())?;
        records.read(&mut Record::default())?;
        let (start, end) = (records.offset(), input.size()?);
        let is_distinct = named > 1 && names.iter().any(|name| name.contains(char::is_alphabetic));
        Ok(Self { input, separator, names, named, is_distinct, skipped, start, end })
    }

    /// The header's cells. Some may be empty or repeated.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The byte between cells.
    pub fn separator(&self) -> u8 {
        self.separator
    }

    /// How many lines of titles and comments stand above the header.
    pub fn skipped_lines(&self) -> usize {
        self.skipped
    }

    /// The bytes below the header.
    pub fn body(&self) -> std::ops::Range<u64> {
        self.start..self.end
    }

    /// The records from `offset`, at which one must start. One that does not fit the header is an error.
    pub fn records(&self, offset: u64) -> Result<Records<'_>> {
        let mut records = Records::new(&self.input, Syntax::Table(self.separator), offset)?;
        let names = &self.names[..if self.is_distinct { self.named } else { 0 }];
        records.header = Header { named: self.named, width: self.names.len(), names };
        Ok(records)
    }

    /// The text that the offsets refer to.
    pub fn input(&self) -> &Input {
        &self.input
    }
}
