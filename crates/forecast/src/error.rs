/// The result of an analysis.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no analysis. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call is wrong.
    #[error("{0}")]
    Usage(String),
    /// The measurements are unsuitable, or could not be made.
    #[error("{0}")]
    Data(String),
    /// A file could not be read.
    #[error(transparent)]
    Table(#[from] paceline_table::Error),
    /// It was asked to stop.
    #[error("interrupted")]
    Cancelled,
}

impl From<paceline_files::Error> for Error {
    fn from(error: paceline_files::Error) -> Self {
        Self::Table(error.into())
    }
}

impl From<paceline_process::Error> for Error {
    fn from(error: paceline_process::Error) -> Self {
        match error {
            paceline_process::Error::Empty => Self::Usage(error.to_string()),
            paceline_process::Error::Start { .. } => Self::Data(error.to_string()),
            paceline_process::Error::Cancelled => Self::Cancelled,
        }
    }
}
