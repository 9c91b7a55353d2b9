//! Why learning stopped.

use paceline_message::Message;

/// A failure to learn. Each message is written for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The rows cannot be learned from as asked.
    #[error("{0}")]
    Data(Message),
    /// The numbers ran away, and the message names the option to change.
    #[error("{0}")]
    Diverged(Message),
    /// The device failed or is too small.
    #[error("{0}")]
    Device(Message),
    /// The caller's own error, from a row source or a callback, on its way back to the caller.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    /// The job was cancelled, or another rank failed.
    #[error(transparent)]
    Runtime(#[from] paceline_runtime::Error),
}

impl Error {
    /// Its text, with options' names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Data(message) | Self::Diverged(message) | Self::Device(message) => message.clone(),
            Self::Caller(error) => error.to_string().into(),
            Self::Runtime(error) => error.message(),
        }
    }
}

/// The result of learning.
pub type Result<T> = std::result::Result<T, Error>;
