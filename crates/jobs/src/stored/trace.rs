//! The trace file.

use std::path::Path;

use paceline_runtime::Worker;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::Result;
use crate::census::gather;

/// What a job's supersteps cost, on every rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    /// The learner, or `predict`, `eval` or `explain`.
    pub job: String,
    /// What it computed on, as `--device` would name it.
    pub device: String,
    /// The threads of each rank.
    pub threads: usize,
    /// The number of ranks.
    pub ranks: usize,
    /// The rows of all ranks.
    pub rows: u64,
    /// The number of features.
    pub features: usize,
    /// From the first superstep to the last, on the first rank.
    pub seconds: f64,
    /// By rank, and then in order of their start.
    pub supersteps: Vec<Step>,
}

/// A [`paceline_runtime::Superstep`] and its rank.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the superstep's")]
pub struct Step {
    pub rank: usize,
    pub round: u64,
    pub phase: String,
    pub calls: u64,
    pub start: f64,
    pub seconds: f64,
    pub operations: u64,
    pub bytes: u64,
    pub exchanges: u64,
    pub bytes_exchanged: u64,
    pub seconds_exchanging: f64,
    pub seconds_waiting: f64,
}

impl Format for Trace {
    const NOUN: &str = "trace";
    const VERSION: u64 = 1;
}

impl Trace {
    pub(crate) fn gather(
        job: &str,
        device: String,
        (rows, features): (u64, usize),
        seconds: f64,
        worker: &Worker,
    ) -> Result<Self> {
        let own = worker.trace().into_iter().map(|step| Step {
            rank: worker.rank(),
            round: step.round,
            phase: step.phase.to_owned(),
            calls: step.calls,
            start: step.start,
            seconds: step.seconds,
            operations: step.cost.operations,
            bytes: step.cost.bytes,
            exchanges: step.exchanges,
            bytes_exchanged: step.bytes_exchanged,
            seconds_exchanging: step.seconds_exchanging,
            seconds_waiting: step.seconds_waiting,
        });
        let supersteps = gather(&own.collect::<Vec<_>>(), worker)?.concat();
        let (threads, ranks) = (rayon::current_num_threads(), worker.ranks());
        Ok(Self { job: job.to_owned(), device, threads, ranks, rows, features, seconds, supersteps })
    }

    /// Reads a trace file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&paceline_files::read(path)?, &path.display())
    }

    /// Writes the trace file.
    pub fn store(&self, path: &Path) -> Result<()> {
        self.save(path)
    }

    /// Adds what the first rank did alone after the job, such as saving its result.
    pub fn append(&mut self, phase: &str, seconds: f64) {
        let own = self.supersteps.partition_point(|step| step.rank == 0);
        let round = self.supersteps[..own].last().map_or(0, |step| step.round);
        let step = Step { round, phase: phase.to_owned(), calls: 1, start: self.seconds, seconds, ..Step::default() };
        self.supersteps.insert(own, step);
        self.seconds += seconds;
    }

    /// The first rank's seconds in each phase, in order of first appearance.
    pub fn phases(&self) -> Vec<(&str, f64)> {
        let mut phases: Vec<(&str, f64)> = Vec::new();
        for step in self.supersteps.iter().filter(|step| step.rank == 0) {
            match phases.iter_mut().find(|(phase, _)| *phase == step.phase) {
                Some((_, seconds)) => *seconds += step.seconds,
                None => phases.push((&step.phase, step.seconds)),
            }
        }
        phases
    }

    /// The shares of all ranks' time that went on exchanging, and on waiting for the slowest.
    pub fn overhead(&self) -> (f64, f64) {
        let share =
            |of: fn(&Step) -> f64| self.supersteps.iter().map(of).sum::<f64>() / (self.seconds * self.ranks as f64);
        (share(|step| step.seconds_exchanging), share(|step| step.seconds_waiting))
    }
}
