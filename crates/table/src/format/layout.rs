//! Telling a file's format by its first bytes, and asking early for what opening it will read.

use paceline_files::Input;

use crate::{Error, Result};

/// How a file holds its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Parquet,
    /// Arrow's IPC file format, which Feather is too.
    ArrowFile,
    ArrowStream,
    /// Anything else, compressed files among them.
    Text,
}

/// A footer's length, and the magic that follows it.
const PARQUET_TAIL: u64 = 8;
const ARROW_TAIL: u64 = 10;

impl Layout {
    pub(crate) fn of(input: &Input) -> Result<Self> {
        Ok(match &input.head(4)?[..] {
            b"PAR1" => Self::Parquet,
            b"ARRO" if input.head(8)? == b"ARROW1\0\0" => Self::ArrowFile,
            [0xff, 0xff, 0xff, 0xff] => Self::ArrowStream,
            // A header may start so too, but would not end so.
            b"FEA1" if input.range(input.size()? - 4..input.size()?)? == b"FEA1" => {
                let problem =
                    "it is a Feather file of version 1; read it with `pyarrow.feather.read_table`, and save it again";
                return Err(Error::input(input.path().display(), problem));
            }
            _ => Self::Text,
        })
    }

    /// Where the footer lies, if the file's last bytes say so.
    pub(super) fn footer(self, input: &Input) -> Result<Option<std::ops::Range<u64>>> {
        let (tail, magic) =
            if self == Self::Parquet { (PARQUET_TAIL, &b"PAR1"[..]) } else { (ARROW_TAIL, &b"ARROW1"[..]) };
        let Some(end) = input.size()?.checked_sub(tail) else { return Ok(None) };
        let last = input.range(end..end + tail)?;
        let length = last.first_chunk().filter(|_| last.ends_with(magic)).map(|&length| u32::from_le_bytes(length));
        Ok(length.and_then(|length| Some(end.checked_sub(length.into())?..end)))
    }
}

/// Asks for the ends of all the objects and then for all their footers, so that they wait for the store together. Any failure
/// is met again when its file is opened.
pub(crate) fn will_open(inputs: &[&Input]) {
    let objects = || inputs.iter().filter(|input| input.is_remote());
    for input in objects() {
        let size = input.size().unwrap_or(0);
        input.will_read([0..4, size.saturating_sub(ARROW_TAIL)..size]);
    }
    for input in objects() {
        match Layout::of(input) {
            Ok(layout @ (Layout::Parquet | Layout::ArrowFile)) => input.will_read(layout.footer(input).ok().flatten()),
            Ok(Layout::ArrowStream | Layout::Text) => input.will_read_head(u64::MAX),
            Err(_) => return,
        }
    }
}
