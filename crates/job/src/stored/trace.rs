//! The trace file.

use std::path::Path;

use paceline_files::Input;
use paceline_forecast::{Peaks, Step, Trace};
use paceline_runtime::Worker;

use super::Format;
use crate::{Result, gather};

impl Format for Trace {
    const NOUN: &str = "trace";
    const VERSION: u64 = 1;
}

/// Every rank's supersteps so far.
pub(crate) fn gather_trace(
    job: &str,
    device: String,
    (rows, features): (u64, usize),
    seconds: f64,
    worker: &Worker,
) -> Result<Trace> {
    let local = worker.trace().into_iter().map(|step| Step {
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
    let supersteps = gather(&local.collect::<Vec<_>>(), worker)?.concat();
    let (threads, ranks, peaks) = (rayon::current_num_threads(), worker.ranks(), Peaks::default());
    Ok(Trace { job: job.to_owned(), device, threads, ranks, rows, features, seconds, peaks, supersteps })
}

/// Reads a trace file.
pub fn load_trace(path: &Path) -> Result<Trace> {
    trace_in(&Input::new(path)?)
}

/// Reads a trace from a file that is already open.
pub fn trace_in(input: &Input) -> Result<Trace> {
    Trace::parse(input.text(paceline_files::MAX_READ_BYTES)?.as_bytes(), &input.path().display())
}

pub(crate) fn store_trace(trace: &Trace, path: &Path) -> Result<()> {
    trace.save(path)
}
