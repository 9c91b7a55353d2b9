//! The memory that a probe takes, by which the estimate for the whole run is corrected.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use paceline_job::memory::bytes_held;

const GLANCE: Duration = Duration::from_millis(4);

/// Runs `work`, and gives the most that the process held meanwhile, where the system says.
pub fn watched<T>(work: impl FnOnce() -> T) -> (T, Option<u64>) {
    let (running, ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut most = bytes_held()?;
        while ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
            most = most.max(bytes_held()?);
        }
        Some(most)
    };
    let (watcher, done) = (std::thread::Builder::new().spawn(watch), work());
    drop(running);
    (done, watcher.ok().and_then(|watcher| watcher.join().ok()).flatten())
}

/// What to multiply an estimate of memory by, given the bytes that were `measured` on some `rows`.
///
/// A probe says something of the whole run only as far as its memory was that of its rows, so a small one counts for little.
pub fn correction(measured: f64, rows: f64, estimate: impl Fn(f64) -> f64) -> f64 {
    /// What buffers and the allocator take in any run.
    const UNRELATED: f64 = 12e6;
    /// A probe also holds what the allocator has kept of the smaller ones before it.
    const WITH_EARLIER: f64 = 1.12;
    let (expected, of_rows) = (estimate(rows), 2.0 * (estimate(rows) - estimate(rows / 2.0)));
    (measured / (WITH_EARLIER * expected + UNRELATED))
        .clamp(0.5, 2.0)
        .powf((of_rows / (expected + UNRELATED)).clamp(0.0, 1.0).powi(2))
}

#[cfg(test)]
#[test]
fn a_large_probe_corrects_the_estimate_and_a_small_one_hardly_does() {
    let estimate = |rows: f64| 5e6 + 100.0 * rows;
    assert!((correction(1.12 * 1.5 * estimate(1e8), 1e8, estimate) - 1.5).abs() < 0.02);
    assert!((correction(1.5 * estimate(1e3), 1e3, estimate) - 1.0).abs() < 0.01);
}
