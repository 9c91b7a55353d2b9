//! Why a job stopped for a reason outside its algorithm.

/// A failure of the threads, the ranks or the user's patience.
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
    #[error("could not start the threads ({0}); ask for fewer with --threads")]
    Threads(String),
}

/// The result of anything that involves threads or other ranks.
pub type Result<T> = std::result::Result<T, Error>;
