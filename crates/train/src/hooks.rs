//! The caller's own code within training.

use std::ops::ControlFlow;
use std::sync::Arc;

use paceline_job::{Error, Result};
use paceline_runtime::Worker;

/// A round that has just ended.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Round<'a> {
    /// How many rounds this run has made, from 1.
    pub number: usize,
    /// The name of the metric that is watched.
    pub metric: &'a str,
    /// Its value now.
    pub value: f64,
}

/// A custom loss's derivatives by the score, before weights. Each has a column for each output, with a value for each row.
#[derive(Debug, Clone)]
pub struct Derivatives {
    /// The first derivatives, which must be finite.
    pub gradients: Vec<Vec<f64>>,
    /// The second derivatives, which must be finite and not negative.
    pub hessians: Vec<Vec<f64>>,
}

/// Rows for a custom metric to measure.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Scored<'a> {
    /// Each row's target, or the number of its class.
    pub targets: &'a [f64],
    /// A column of predictions, or one of probabilities for each class.
    pub predictions: &'a [Vec<f64>],
    /// Each row's weight, if the rows have any.
    pub weights: Option<&'a [f64]>,
}

/// A metric of the caller's, which is watched in place of the loss's.
#[derive(Clone)]
pub struct CustomMetric {
    /// Its key in results.
    pub name: String,
    /// Whether higher is better.
    pub maximize: bool,
    /// The first rank calls it with every rank's rows.
    pub function: Arc<Measure>,
}

type Measure = dyn Fn(&Scored<'_>) -> Result<f64> + Send + Sync;
type Callback = dyn Fn(&Round<'_>) -> ControlFlow<()> + Send + Sync;
type Objective = dyn Fn(&[f64], &[Vec<f64>]) -> Result<Derivatives> + Send + Sync;

/// What the caller adds to the training of trees. Each may be called on any of the job's threads.
#[derive(Clone, Default)]
pub struct Hooks {
    /// Hears each round on a holdout or on validation rows, or else each of the model itself, but not those of cross-validation.
    /// A break ends them in good order.
    pub callback: Option<Arc<Callback>>,
    /// Gives the derivatives in place of the loss, which still gives the start, the link and the metrics.
    pub objective: Option<Arc<Objective>>,
    /// Measures each round.
    pub metric: Option<CustomMetric>,
}

impl Hooks {
    /// Whether the caller ends training here. The first rank asks, and tells the others.
    pub(crate) fn stops_after(&self, round: &Round<'_>, worker: &Worker) -> Result<bool> {
        let Some(callback) = &self.callback else { return Ok(false) };
        let stops = worker.rank() == 0 && callback(round).is_break();
        Ok(worker.all_gather(&[u8::from(stops)])?.concat().contains(&1))
    }
}

impl Derivatives {
    pub(crate) fn checked(self) -> Result<[Vec<Vec<f64>>; 2]> {
        for (name, columns) in [("gradients", &self.gradients), ("hessians", &self.hessians)] {
            if columns.iter().flatten().any(|value| !value.is_finite()) {
                return Err(Error::data(format!("`objective` gave {name} that are not finite")));
            }
        }
        match self.hessians.iter().flatten().any(|&hessian| hessian < 0.0) {
            true => Err(Error::data("`objective` gave negative hessians; clip them at a small positive number")),
            false => Ok([self.gradients, self.hessians]),
        }
    }
}

impl std::fmt::Debug for Hooks {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Hooks").finish_non_exhaustive()
    }
}
