//! A job's own threads.

use crate::{Error, Result};

/// The CPUs that this process may really use, after its affinity mask and its cgroup's quota.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `job` with `threads` threads behind every `rayon` call inside it. They end before this returns.
///
/// All parallel code must run inside it: outside, `rayon` would start its process-wide pool, which outlives the job
/// and does not survive a fork.
pub fn with_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads.max(1))
        .thread_name(|index| format!("paceline-{index}"))
        .stack_size(8 << 20)
        .build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(job))
        .map_err(|error| Error::Threads(error.to_string()))
}

/// The argument for `with_min_len` in a parallel loop of about `operations` in all: it keeps the loop on one thread
/// where waking another would take longer than the work.
pub fn grain(operations: usize) -> usize {
    if operations < 40_000 { usize::MAX } else { 1 }
}

/// Consecutive stretches of `all`, one of each length, for threads to fill.
pub fn stretches<T>(mut all: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|length| all.split_off_mut(..length).expect("the lengths fit")).collect()
}
