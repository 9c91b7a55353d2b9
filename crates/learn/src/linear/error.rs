//! Why a linear model could not be fitted or applied.

use paceline_message::Message;

/// A failure, with the feature's index where one is to blame, so that the caller can name its column.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A feature holds an infinity.
    #[error("feature {feature} is infinite in row {row}, and a linear model needs finite values")]
    Infinite {
        /// The feature's index.
        feature: usize,
        /// The row's number from 0: among the kept rows when fitting, and within the columns when scoring.
        row: u64,
    },
    /// The squares of a feature's values overflow.
    #[error("the values of feature {feature} are too large for a linear model; rescale them")]
    TooLarge {
        /// The feature's index.
        feature: usize,
    },
    /// Anything that can stop other learners too.
    #[error(transparent)]
    Learn(#[from] crate::Error),
}

impl Error {
    /// Its text, with options' names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Learn(error) => error.message(),
            other => other.to_string().into(),
        }
    }

    pub(super) fn data(message: impl Into<Message>) -> Self {
        Self::Learn(crate::Error::Data(message.into()))
    }
}

impl From<paceline_runtime::Error> for Error {
    fn from(error: paceline_runtime::Error) -> Self {
        Self::Learn(error.into())
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Learn(error) => error,
            other => Self::Data(other.message()),
        }
    }
}

/// The result of fitting or applying a linear model.
pub type Result<T> = std::result::Result<T, Error>;

/// Fails with `message` unless a setting or the data is `valid`.
pub(super) fn ensure(valid: bool, message: impl Into<Message>) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::data(message)) }
}
