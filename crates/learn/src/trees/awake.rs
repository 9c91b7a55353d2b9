//! Keeps a job's threads from sleeping between the short parallel steps of a tree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::Yield;

/// A thread that has found no work for this long goes back to sleeping.
const PATIENCE: Duration = Duration::from_micros(500);

/// At the end each thread must have had a turn, which on a crowded machine would outlast a small table's round.
const LEAST_ROWS: usize = 1 << 18;

/// Runs a round's `work` on `rows` rows while the pool's other threads look for its tasks. Waking one takes as long as
/// many a step.
pub fn awake<T>(rows: usize, work: impl FnOnce() -> T) -> T {
    let (own, is_done) = (rayon::current_thread_index(), &AtomicBool::new(false));
    if rows < LEAST_ROWS || own.is_none() || rayon::current_num_threads() == 1 {
        return work();
    }
    rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(move |_, thread| {
            let mut worked = Instant::now();
            while own != Some(thread.index()) && !is_done.load(Ordering::Relaxed) && worked.elapsed() < PATIENCE {
                match rayon::yield_now() {
                    Some(Yield::Executed) => worked = Instant::now(),
                    _ => std::thread::yield_now(),
                }
            }
        });
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}
