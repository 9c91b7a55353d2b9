//! The trace file.

use std::path::Path;

use paceline_files::Input;
use paceline_forecast::{Peaks, Step, Trace};
use paceline_runtime::Worker;

use super::Format;
use crate::Result;
use crate::census::gather;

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
    let (threads, ranks, peaks) = (rayon::current_num_threads(), worker.ranks(), Peaks::default());
    Ok(Trace { job: job.to_owned(), device, threads, ranks, rows, features, seconds, peaks, supersteps })
}

/// Reads a trace file.
pub fn load_trace(path: &Path) -> Result<Trace> {
    trace_in(&Input::new(path)?)
}

pub(crate) fn trace_in(input: &Input) -> Result<Trace> {
    let input = input.decompressed()?;
    let (path, limit) = (input.path().to_owned(), paceline_files::MAX_READ_BYTES);
    if input.size()? > limit {
        return Err(paceline_files::Error::TooLarge { path, limit }.into());
    }
    // Traces are also written by hand, in editors that add a byte-order mark.
    let bytes = input.head(limit as usize)?;
    Trace::parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes), &path.display())
}

pub(crate) fn store_trace(trace: &Trace, path: &Path) -> Result<()> {
    trace.save(path)
}
