use std::io;
use std::path::{Path, PathBuf};

use paceline_message::{Message, message};

use crate::shown;

/// The result of opening, reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. Each message is one line and names the path.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Remote { path: PathBuf, problem: String },
    #[error("{} is not a valid glob: {problem}", path.display())]
    Pattern { path: PathBuf, problem: &'static str },
    #[error("{} is larger than the limit of {limit} bytes; check that it is the right file", path.display())]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("{} is {found}, which {written} would replace; choose another name, or delete it first", path.display())]
    Occupied { path: PathBuf, found: String, written: String },
    #[error("{}", self.message())]
    Content { path: PathBuf, problem: Message },
    #[error("{}", self.message())]
    Line { path: PathBuf, line: u64, problem: Message },
}

impl Error {
    /// The text, with the options that it names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Content { path, problem } => message!(path.display().to_string(), " ", problem.clone()),
            Self::Line { path, line, problem } => {
                message!(path.display().to_string(), ", line {line}: ", problem.clone())
            }
            _ => self.to_string().into(),
        }
    }

    /// Whether the reader of a pipe has gone away, which a command usually takes as a request to stop quietly.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Write { cause, .. } if cause.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Makes the error for a failure to read `path`.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Read { path: shown(path), cause }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |cause| Self::Write { path: shown(path), cause }
    }

    pub(crate) fn remote(path: &Path, problem: &str) -> Self {
        Self::Remote { path: shown(path), problem: problem.into() }
    }

    /// Whether the system or the store did not allow the path to be read.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Read { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// The error for a file that `problem` continues, as in "is empty".
    pub fn content(path: &Path, problem: impl Into<Message>) -> Self {
        Self::Content { path: shown(path), problem: problem.into() }
    }
}
