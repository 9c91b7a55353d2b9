//! Keeps a job's threads from sleeping between the short parallel steps of a tree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::Yield;

/// A thread that has found no work for this long goes back to sleeping.
const SPIN_TIME: Duration = Duration::from_micros(500);

/// Smaller tables do not spin: ending it waits until every thread has been scheduled, which on a busy machine can take
/// longer than their whole round.
const LEAST_ROWS: usize = 1 << 18;

/// Runs a round's `work` on `rows` rows while the pool's other threads spin, looking for its tasks. Waking a sleeping
/// thread takes longer than many of a tree's steps.
pub fn with_spinning_threads<T>(rows: usize, work: impl FnOnce() -> T) -> T {
    let (caller, is_done) = (rayon::current_thread_index(), &AtomicBool::new(false));
    if rows < LEAST_ROWS || caller.is_none() || rayon::current_num_threads() == 1 {
        return work();
    }
    rayon::in_place_scope(|scope| {
        scope.spawn_broadcast(move |_, thread| {
            let mut worked = Instant::now();
            while caller != Some(thread.index()) && !is_done.load(Ordering::Relaxed) && worked.elapsed() < SPIN_TIME {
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
