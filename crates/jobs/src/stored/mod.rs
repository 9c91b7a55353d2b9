//! The files that users keep. Each format has its own types, apart from the working ones, and a version.

pub mod checkpoint;
mod model;
pub mod profile;
pub mod shapes;
pub mod trace;
mod tree;

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// A kind of file: one JSON object that begins with its `format` and `version`.
trait Format: Serialize + DeserializeOwned {
    /// Such as `model`, for `paceline-model`.
    const NOUN: &str;
    const VERSION: u64;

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

    fn save(&self, path: &Path) -> Result<()> {
        Ok(paceline_files::replace(path, |out| self.write_to(out))?)
    }

    /// `place` names the bytes in messages.
    fn parse(bytes: &[u8], place: &dyn Display) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: serde_json::Value,
        }
        let noun = Self::NOUN;
        let refuse = |problem: String| Error::new(ErrorKind::Format, format!("{place} {problem}"));
        match serde_json::from_slice::<Header>(bytes) {
            Err(error) if error.is_eof() => {
                Err(refuse(format!("ends too soon to be a Paceline {noun}; it may be a truncated copy")))
            }
            Ok(header) if header.format == format!("paceline-{noun}") && header.version != Self::VERSION => {
                Err(refuse(format!(
                    "is a {noun} of format version {:.20}, but this Paceline reads version {}; upgrade Paceline",
                    header.version.to_string(),
                    Self::VERSION
                )))
            }
            Ok(header) if header.format == format!("paceline-{noun}") => {
                serde_json::from_slice(bytes).map_err(|error| Self::damaged(place, error))
            }
            Ok(header) => Err(refuse(format!("is not a Paceline {noun}: its format is `{:.40}`", header.format))),
            Err(_) => Err(refuse(format!("is not a Paceline {noun}"))),
        }
    }

    fn damaged(place: &dyn Display, problem: impl Display) -> Error {
        Error::new(ErrorKind::Format, format!("{place} is a damaged {}: {:.200}", Self::NOUN, problem.to_string()))
    }
}

/// A contradiction within a file.
type Flaw = &'static str;

fn ensure(holds: bool, flaw: Flaw) -> std::result::Result<(), Flaw> {
    if holds { Ok(()) } else { Err(flaw) }
}
