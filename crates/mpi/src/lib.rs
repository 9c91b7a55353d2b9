//! The exchanges between ranks, over MPI. Internal; the public crate is `paceline`.
//!
//! The library is linked only with the feature `link`. Without it, [`Cluster::join`] refuses to be one of several ranks,
//! each of which would do the whole job. The crate knows no algorithm.

#[cfg(feature = "link")]
mod cluster;
#[cfg(not(feature = "link"))]
#[path = "unlinked.rs"]
mod cluster;
#[cfg(feature = "link")]
mod cores;
mod launch;
#[cfg(feature = "link")]
mod timing;

pub use cluster::Cluster;
pub use launch::Launch;

/// The way out of every refusal to start.
const INDEPENDENT: &str = "If each process is meant to run a job of its own, set PACELINE_MPI=off";
