//! Rows as delimited text that a spreadsheet can open safely.

use std::fmt::Write as _;
use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::OutputKind;
use crate::cell::{number, spell_boolean, time};
use crate::decode::{Storage, storage, written};
use crate::values::{Kind, Values};

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) separator: char,
    pub(super) gzip: bool,
}

impl Dialect {
    pub(super) fn header<'a>(self, names: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let mut line = String::new();
        for (index, name) in names.enumerate() {
            line.extend((index > 0).then_some(self.separator));
            push_text(&mut line, name);
        }
        self.bytes(line + "\n")
    }

    pub(super) fn rows(self, columns: &[Values], kinds: &[OutputKind]) -> Vec<u8> {
        let spelled = |values: &Values| match values {
            Values::Stored(array) => Some(Values::Texts((0..array.len()).map(written(array)).collect())),
            _ => None,
        };
        let spelled: Vec<Option<Values>> = columns.iter().map(spelled).collect();
        let columns: Vec<&Values> =
            spelled.iter().zip(columns).map(|(spelled, values)| spelled.as_ref().unwrap_or(values)).collect();
        let mut text = String::new();
        for row in 0..columns.first().map_or(0, |first| first.len()) {
            let start = text.len();
            for (index, (values, kind)) in columns.iter().zip(kinds).enumerate() {
                text.extend((index > 0).then_some(self.separator));
                if !values.is_missing(row) {
                    push_cell(&mut text, values, kind, row);
                }
            }
            // Readers pass over an empty line, and would lose a row.
            text.push_str(if text.len() == start { "\"\"\n" } else { "\n" });
        }
        self.bytes(text)
    }

    /// A gzip file may be a series of members, so each chunk is compressed on its own thread.
    fn bytes(self, text: String) -> Vec<u8> {
        if !self.gzip {
            return text.into_bytes();
        }
        let mut member = GzEncoder::new(Vec::new(), Compression::new(3));
        member.write_all(text.as_bytes()).and_then(|()| member.finish()).expect("writing to memory cannot fail")
    }
}

fn push_cell(text: &mut String, values: &Values, kind: &OutputKind, row: usize) {
    // Writing to a string cannot fail.
    let _ = match (values, kind) {
        (Values::Numbers(truths), OutputKind::Boolean) => text.write_str(spell_boolean(truths[row] != 0.0)),
        (Values::Numbers(numbers), _) => write!(text, "{}", number::Spelled(numbers[row])),
        (Values::Integers(integers), _) => write!(text, "{}", integers[row].unwrap_or(0)),
        (Values::Times(times), OutputKind::Date) => write!(text, "{}", time::Spelled(times.local[row], Kind::Date)),
        (Values::Times(times), _) => write!(text, "{}", time::Spelled(times.local[row], Kind::Timestamp)),
        (Values::Stored(_), _) => unreachable!("stored values are spelled first"),
        // A number such as `-inf` is no formula.
        (Values::Texts(texts), OutputKind::Stored(stored)) if storage(stored) != Storage::Text => {
            text.write_str(texts.get(row).unwrap_or(""))
        }
        (Values::Texts(texts), _) => return push_text(text, texts.get(row).unwrap_or("")),
    };
}

/// A spreadsheet would run a cell such as `=A1` or `-2+3`. An apostrophe in front makes it text. Every separator that a
/// spreadsheet might split on is quoted, so that no formula can start in the middle of a cell either.
fn push_text(text: &mut String, cell: &str) {
    let bare = cell.trim();
    // In any of its spellings, such as `-1,5`.
    let is_number = || number::shape(bare).is_some() && bare.contains(|c: char| c.is_ascii_digit());
    let is_formula =
        (bare.starts_with(['=', '+', '-', '@']) && bare.len() > 1 && !is_number()) || cell.starts_with(['\t', '\r']);
    let guard = if is_formula { "'" } else { "" };
    if cell.contains([',', ';', '|', '\t', '"', '\n', '\r']) {
        text.extend(["\"", guard, &cell.replace('"', "\"\""), "\""]);
    } else {
        text.extend([guard, cell]);
    }
}
