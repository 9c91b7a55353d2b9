//! Why learning stopped.

/// A failure to learn. Each message is written for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The rows cannot be learned from as asked.
    #[error("{0}")]
    Data(String),
    /// The numbers ran away, and the message names the option to change.
    #[error("{0}")]
    Diverged(String),
    /// The device failed or is too small.
    #[error("{0}")]
    Device(String),
    /// The caller's own error, from a row source or a callback, on its way back to the caller.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
    /// The job was cancelled, or another rank failed.
    #[error(transparent)]
    Runtime(#[from] paceline_runtime::Error),
}

/// The result of learning.
pub type Result<T> = std::result::Result<T, Error>;
