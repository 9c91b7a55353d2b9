//! The caller's own code within training.

use std::ops::ControlFlow;

use paceline_runtime::Worker;

use crate::Result;

/// A round that has just ended.
#[derive(Debug, Clone, Copy)]
pub struct Round {
    /// How many rounds this run has made, from 1.
    pub number: usize,
    /// The metric that is watched.
    pub metric: &'static str,
    /// Its value now.
    pub value: f64,
}

/// From the rows' targets and each output's scores, each output's gradients and hessians, before weights.
pub type Derivatives<'a> = &'a (dyn Fn(&[f64], Vec<Vec<f64>>) -> Result<[Vec<Vec<f64>>; 2]> + Sync);

/// What the caller adds to the training of trees. Each may be called on any of the job's threads.
#[derive(Clone, Copy, Default)]
pub struct Hooks<'a> {
    /// Hears each round of the model itself, but not those of cross-validation. A break ends training in good order.
    pub after_round: Option<&'a (dyn Fn(Round) -> Result<ControlFlow<()>> + Sync)>,
    /// Stands in for the derivatives of the loss, which still gives the start, the link and the metrics.
    pub derivatives: Option<Derivatives<'a>>,
}

impl Hooks<'_> {
    /// Whether the caller ends training here. The first rank asks, and tells the others.
    pub(super) fn stops_after(&self, round: Round, worker: &Worker) -> Result<bool> {
        let Some(after_round) = self.after_round else { return Ok(false) };
        let stops = worker.rank() == 0 && after_round(round)?.is_break();
        Ok(worker.all_gather(&[u8::from(stops)])?.concat().contains(&1))
    }
}
