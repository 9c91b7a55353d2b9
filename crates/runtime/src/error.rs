//! Why a job stopped for a reason outside its algorithm.

use paceline_message::{Message, message, option};

/// A failure of the threads or the ranks, or a cancellation.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The job was asked to stop.
    #[error("interrupted")]
    Cancelled,
    /// A rank failed, and this is its own message.
    #[error("rank {rank}: {message}")]
    Aborted {
        /// The rank that failed.
        rank: usize,
        /// What it said.
        message: String,
    },
    /// The ranks' messages did not arrive or did not fit together.
    #[error("the exchange between ranks failed: {0}")]
    Exchange(String),
    /// The system refused to start the job's threads.
    #[error("{}", self.message())]
    Threads(String),
}

impl Error {
    /// Its text, with options' names as data.
    pub fn message(&self) -> Message {
        match self {
            Self::Threads(why) => {
                message!("could not start the threads ({why}); ask for fewer with ", option("threads"))
            }
            other => other.to_string().into(),
        }
    }
}

/// The result of anything that involves threads or other ranks.
pub type Result<T> = std::result::Result<T, Error>;
