//! What stands in for MPI where it is not linked.

use std::sync::Arc;

use paceline_runtime::{Cancel, Collective};

/// Without MPI there is none.
pub enum Cluster {}

impl Cluster {
    /// Fails if a launcher has started several ranks.
    pub fn join(_: Cancel) -> Result<Option<Self>, String> {
        let Some(crate::Launch { rank, ranks }) = crate::Launch::of_process() else { return Ok(None) };
        let place = ranks.map_or(format!("rank {rank} of a launcher's ranks"), |ranks| format!("one of {ranks} ranks"));
        Err(format!(
            "this is {place}, but Paceline was built without MPI, so each would do the whole job; build it \
             with `--features mpi`. {}",
            crate::INDEPENDENT
        ))
    }

    /// The exchanges.
    pub fn collective(&self) -> Arc<dyn Collective + Send> {
        match *self {}
    }

    /// This rank's share of its host's CPUs.
    pub fn threads(&self) -> usize {
        match *self {}
    }

    /// What MPI took to start.
    pub fn launch_seconds(&self) -> f64 {
        match *self {}
    }

    /// The seconds of all-reduces.
    pub fn time_reductions(&self) -> paceline_runtime::Result<Vec<(usize, u64, f64)>> {
        match *self {}
    }

    /// Ends this rank's part.
    pub fn leave(self, _: Option<&str>, _: impl FnOnce(&str)) -> bool {
        match self {}
    }
}
