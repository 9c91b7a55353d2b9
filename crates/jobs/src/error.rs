//! The one error of every job.

use std::fmt;

/// Why a job failed. Its message is one line that names the cause and what to do.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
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

impl Error {
    /// An error of this kind. Control characters in the message, which may come from a file, become spaces.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().replace(char::is_control, " ") }
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn data(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// Where the remedy lies.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<paceline_runtime::Error> for Error {
    fn from(error: paceline_runtime::Error) -> Self {
        let cancelled = matches!(error, paceline_runtime::Error::Cancelled);
        Self::new(if cancelled { ErrorKind::Interrupted } else { ErrorKind::Cluster }, error)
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
        Self::new(kind, error)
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
        Self::new(ErrorKind::Device, error)
    }
}

#[doc(hidden)]
impl From<paceline_learn::Error> for Error {
    fn from(error: paceline_learn::Error) -> Self {
        use paceline_learn::Error as Learn;
        match error {
            Learn::Data(message) | Learn::Diverged(message) => Self::data(message),
            Learn::Device(message) => Self::new(ErrorKind::Device, message),
            Learn::Caller(error) => error.downcast().map_or_else(Self::data, |own| *own),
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
            Belief::Model(_) | Belief::Impossible(_) => Self::data(error),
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
            Tune::Cancelled(_) => Self::new(ErrorKind::Interrupted, error),
            Tune::Caller(error) => error.downcast().map_or_else(Self::data, |own| *own),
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

/// Up to five of someone's words for a message, each in backticks and cut short.
pub(crate) fn some_of(words: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let quoted: Vec<String> = words.into_iter().take(6).map(|word| format!("`{:.80}`", word.to_string())).collect();
    if quoted.len() > 5 { quoted[..5].join(", ") + " and more" } else { quoted.join(", ") }
}

/// The end of a message about a misspelt name.
pub(crate) fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    paceline_table::nearest(name, known).map_or_else(String::new, |nearest| format!("; did you mean `{nearest}`?"))
}
