//! The one error of every job.

use std::fmt;

use crate::{Message, Spelling};

/// Why a job failed. It displays as one line that names the cause and what to do.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Message,
}

/// Where the remedy for an [`Error`] lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// In the call: an unknown column, a bad expression, options that contradict each other.
    Usage,
    /// In the data, or in how it suits the options.
    Data,
    /// A model or checkpoint is damaged, foreign or of an unknown version.
    Format,
    /// A file could not be read or written.
    Io,
    /// The reader of the output has gone away.
    ClosedPipe,
    /// A GPU is absent, too small or failing.
    Device,
    /// The threads could not start, or another rank failed.
    Cluster,
    /// The job was asked to stop.
    Interrupted,
}

/// The result of a job.
pub type Result<T> = std::result::Result<T, Error>;

#[doc(hidden)]
impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<Message>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The call is wrong.
    pub fn usage(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// The data is unsuitable.
    pub fn data(message: impl Into<Message>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// An error that has passed through a lower crate, or that comes from the user's own function.
    pub fn from_caller(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        error.downcast().map_or_else(|foreign| Self::data(foreign.to_string()), |error| *error)
    }

    /// Its text, for a front end to spell or for a longer message to include.
    pub fn message(&self) -> Message {
        self.message.clone()
    }
}

impl Error {
    /// Where the remedy lies.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message.spelled(Spelling::Rust))
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<paceline_runtime::Error> for Error {
    fn from(error: paceline_runtime::Error) -> Self {
        let cancelled = matches!(error, paceline_runtime::Error::Cancelled);
        Self::new(if cancelled { ErrorKind::Interrupted } else { ErrorKind::Cluster }, error.message())
    }
}

#[doc(hidden)]
impl From<paceline_table::Error> for Error {
    fn from(error: paceline_table::Error) -> Self {
        let kind = match error.fault() {
            _ if error.is_closed_pipe() => ErrorKind::ClosedPipe,
            paceline_table::Fault::Call => ErrorKind::Usage,
            paceline_table::Fault::Data => ErrorKind::Data,
            paceline_table::Fault::Io => ErrorKind::Io,
        };
        Self::new(kind, error.message())
    }
}

#[doc(hidden)]
impl From<paceline_files::Error> for Error {
    fn from(error: paceline_files::Error) -> Self {
        paceline_table::Error::from(error).into()
    }
}

#[doc(hidden)]
impl From<paceline_gpu::Error> for Error {
    fn from(error: paceline_gpu::Error) -> Self {
        Self::new(ErrorKind::Device, error.message())
    }
}

#[doc(hidden)]
impl From<paceline_learn::Error> for Error {
    fn from(error: paceline_learn::Error) -> Self {
        use paceline_learn::Error as Learn;
        match error {
            Learn::Data(message) | Learn::Diverged(message) => Self::data(message),
            Learn::Device(message) => Self::new(ErrorKind::Device, message),
            Learn::Caller(error) => Self::from_caller(error),
            Learn::Runtime(error) => error.into(),
        }
    }
}

#[doc(hidden)]
impl From<paceline_belief::Error> for Error {
    fn from(error: paceline_belief::Error) -> Self {
        use paceline_belief::Error as Belief;
        match error {
            Belief::File(error) => error.into(),
            Belief::Usage(message) => Self::usage(message),
            Belief::Model(_) | Belief::Impossible(_) => Self::data(error.message()),
            Belief::Device(message) => Self::new(ErrorKind::Device, message),
            Belief::Runtime(error) => error.into(),
        }
    }
}

#[doc(hidden)]
impl From<Error> for paceline_learn::Error {
    fn from(error: Error) -> Self {
        Self::Caller(Box::new(error))
    }
}

#[doc(hidden)]
impl From<paceline_tune::Error> for Error {
    fn from(error: paceline_tune::Error) -> Self {
        use paceline_tune::Error as Tune;
        match error {
            Tune::Usage(message) => Self::usage(message),
            Tune::Format(message) => Self::new(ErrorKind::Format, message),
            Tune::Target(message) => Self::data(message),
            Tune::Table(error) => error.into(),
            Tune::Cancelled(_) => Self::new(ErrorKind::Interrupted, error.message()),
            Tune::Caller(error) => Self::from_caller(error),
        }
    }
}

#[doc(hidden)]
impl From<Error> for paceline_tune::Error {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Interrupted => Self::Cancelled(String::new()),
            _ => Self::Caller(Box::new(error)),
        }
    }
}

#[doc(hidden)]
impl From<paceline_forecast::Error> for Error {
    fn from(error: paceline_forecast::Error) -> Self {
        use paceline_forecast::Error as Forecast;
        match error {
            Forecast::Usage(message) => Self::usage(message),
            Forecast::Data(message) => Self::data(message),
            Forecast::Table(error) => error.into(),
            Forecast::Cancelled => Self::new(ErrorKind::Interrupted, error.message()),
        }
    }
}
