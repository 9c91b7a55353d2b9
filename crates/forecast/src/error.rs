use paceline_message::Message;

/// The result of an analysis.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no analysis. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call is wrong.
    #[error("{0}")]
    Usage(Message),
    /// The measurements are unsuitable, or could not be made.
    #[error("{0}")]
    Data(Message),
    /// A file could not be read.
    #[error(transparent)]
    Table(#[from] paceline_table::Error),
    /// It was asked to stop.
    #[error("interrupted")]
    Cancelled,
}

impl Error {
    pub(crate) fn usage(problem: impl Into<Message>) -> Self {
        Self::Usage(problem.into())
    }

    pub(crate) fn data(problem: impl Into<Message>) -> Self {
        Self::Data(problem.into())
    }

    /// The text, with the options that it names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Usage(message) | Self::Data(message) => message.clone(),
            Self::Table(error) => error.message(),
            _ => self.to_string().into(),
        }
    }
}

impl From<paceline_files::Error> for Error {
    fn from(error: paceline_files::Error) -> Self {
        Self::Table(error.into())
    }
}

impl From<paceline_process::Error> for Error {
    fn from(error: paceline_process::Error) -> Self {
        match error {
            paceline_process::Error::Empty => Self::Usage(error.to_string().into()),
            paceline_process::Error::Start { .. } => Self::Data(error.to_string().into()),
            paceline_process::Error::Cancelled => Self::Cancelled,
        }
    }
}
