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
#[cfg(feature = "link")]
mod timing;

pub use cluster::Cluster;

/// Where Open MPI, the MPICH family, MVAPICH and Slurm say how many ranks they have started.
const SIZE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The way out of every refusal to start.
const INDEPENDENT: &str = "If each process is meant to run a job of its own, set PACELINE_MPI=off";

/// The number of ranks, if a launcher has started this process as one of several.
fn launched() -> Option<usize> {
    let is_off = std::env::var("PACELINE_MPI").is_ok_and(|setting| setting.eq_ignore_ascii_case("off"));
    let size = SIZE_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    size.filter(|&size| size > 1 && !is_off)
}
