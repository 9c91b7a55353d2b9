//! The envelope of the files that users keep, and those of them that describe a run or a machine.

pub mod profile;
pub mod shapes;
pub mod timings;
pub mod trace;

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::Path;

use paceline_files::{Kind, check_replaceable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// The largest file. A default forest of a few million rows has some gigabytes.
const MOST_BYTES: u64 = 16 << 30;

/// A model's or checkpoint's bytes. Only a plain file that begins as ours do may be larger than other inputs, so that a
/// wrong file, or one that unpacks without end, is refused early.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    const START: &[u8] = br#"{"format":"paceline-"#;
    let mut places = paceline_files::Places::default();
    let is_ours = places.is_file(path)? && places.open(path)?.head(START.len())? == START;
    Ok(paceline_files::read_at_most(path, if is_ours { MOST_BYTES } else { paceline_files::MAX_READ_BYTES })?)
}

/// Keeps a file that could never be opened from taking the place of a good one.
struct Bounded<W> {
    out: W,
    room: u64,
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if bytes.len() as u64 > self.room {
            let limit = MOST_BYTES >> 30;
            return Err(std::io::Error::other(format!(
                "it passes the limit of {limit} GiB; grow fewer trees or leaves"
            )));
        }
        self.out.write(bytes).inspect(|&written| self.room -= written as u64)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.out.flush()
    }
}

/// A kind of file: one JSON object that begins with its `format` and `version`.
pub trait Format: Serialize + DeserializeOwned {
    /// Such as `model`, for `paceline-model`.
    const NOUN: &str;
    /// The version that is written.
    const VERSION: u64;

    /// Makes what was read from a file of an earlier version mean the same in this one.
    fn migrate(&mut self, _version: u64) {}

    /// Writes the file's bytes.
    fn write_to(&self, out: impl Write) -> std::io::Result<()> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            format: String,
            version: u64,
            #[serde(flatten)]
            contents: &'a T,
        }
        let mut out = BufWriter::with_capacity(1 << 16, out);
        serde_json::to_writer(
            &mut out,
            &Envelope { format: format!("paceline-{}", Self::NOUN), version: Self::VERSION, contents: self },
        )?;
        out.write_all(b"\n")?;
        out.flush()
    }

    /// Writes the file. If that fails, an existing one stays as it was.
    fn save(&self, path: &Path) -> Result<()> {
        check_replaceable(path, Kind::Stored(Self::NOUN))?;
        Ok(paceline_files::replace(path, |out| self.write_to(Bounded { out, room: MOST_BYTES }))?)
    }

    /// Reads the file's bytes. `place` names them in messages.
    fn parse(bytes: &[u8], place: &dyn Display) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: serde_json::Value,
        }
        let noun = Self::NOUN;
        let refuse = |problem: String| Error::new(ErrorKind::Format, format!("{place} {problem}"));
        let known = |header: &Header| header.version.as_u64().filter(|version| (1..=Self::VERSION).contains(version));
        match serde_json::from_slice::<Header>(bytes) {
            Err(error) if error.is_eof() => {
                Err(refuse(format!("ends too soon to be a Paceline {noun}; it may be a truncated copy")))
            }
            Ok(header) if header.format == format!("paceline-{noun}") && known(&header).is_none() => {
                Err(refuse(format!(
                    "is a {noun} of format version {:.20}, but this Paceline reads up to version {}; upgrade Paceline",
                    header.version.to_string(),
                    Self::VERSION
                )))
            }
            Ok(header) if header.format == format!("paceline-{noun}") => {
                let mut contents: Self = serde_json::from_slice(bytes).map_err(|error| Self::damaged(place, error))?;
                known(&header)
                    .filter(|&version| version < Self::VERSION)
                    .into_iter()
                    .for_each(|old| contents.migrate(old));
                Ok(contents)
            }
            Ok(header) => Err(refuse(format!("is not a Paceline {noun}: its format is `{:.40}`", header.format))),
            Err(_) if noun == "model" => {
                Err(refuse("is not a Paceline model; `paceline import` converts XGBoost's and LightGBM's".into()))
            }
            Err(_) => Err(refuse(format!("is not a Paceline {noun}"))),
        }
    }

    /// The error for a file that contradicts itself.
    fn damaged(place: &dyn Display, problem: impl Display) -> Error {
        Error::new(ErrorKind::Format, format!("{place} is a damaged {}: {:.200}", Self::NOUN, problem.to_string()))
    }
}

#[cfg(test)]
#[test]
fn nothing_is_written_past_the_limit() {
    let mut bounded = Bounded { out: Vec::new(), room: 5 };
    bounded.write_all(b"abc").unwrap();
    assert!(bounded.write_all(b"def").unwrap_err().to_string().contains("fewer trees"));
    bounded.write_all(b"de").unwrap();
    assert_eq!(bounded.out, b"abcde");
}
