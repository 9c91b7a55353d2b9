use paceline_message::Message;

/// The result of a search.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a search cannot start or go on. A trial that merely fails is not one of these. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call or the space is wrong.
    #[error("{0}")]
    Usage(Message),
    /// A journal is damaged, foreign or of an unknown version.
    #[error("{0}")]
    Format(String),
    /// What is being tuned cannot be used at all.
    #[error("{0}")]
    Target(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Table(#[from] paceline_table::Error),
    /// It was asked to stop. The text says what was kept.
    #[error("interrupted{0}")]
    Cancelled(String),
    /// The caller's own target failed.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn usage(problem: impl Into<Message>) -> Self {
        Self::Usage(problem.into())
    }

    /// The text, with the options that it names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Usage(message) => message.clone(),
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

impl From<paceline_learn::Error> for Error {
    fn from(error: paceline_learn::Error) -> Self {
        Self::Caller(Box::new(error))
    }
}

impl From<paceline_process::Error> for Error {
    fn from(error: paceline_process::Error) -> Self {
        match error {
            paceline_process::Error::Empty => Self::Usage(error.to_string().into()),
            paceline_process::Error::Start { .. } => Self::Target(error.to_string()),
            paceline_process::Error::Cancelled => Self::Cancelled(String::new()),
        }
    }
}
