//! Timing all-reduces, for a machine's profile.

use std::time::Instant;

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives};

/// Each size is repeated for about this long.
const SECONDS: f64 = 0.05;

/// The number of ranks, the bytes and the seconds of an exchange as jobs make it, with its roll call.
///
/// The ranks are taken evenly from all, so that a few span the hosts as all do. The others return nothing.
pub fn reductions(world: &SimpleCommunicator, ranks: usize) -> Vec<(usize, u64, f64)> {
    let takes_part = (0..ranks).any(|nth| nth * world.size() as usize / ranks == world.rank() as usize);
    let Some(group) = world.split_by_color(if takes_part { Color::with_value(0) } else { Color::undefined() }) else {
        return Vec::new();
    };
    let timed = |values: usize| {
        let (local, mut sums) = (vec![1i64; values], vec![0i64; values]);
        let (started, mut times) = (Instant::now(), Vec::new());
        loop {
            let (start, mut is_over) = (Instant::now(), 0i64);
            let has_enough = i64::from(times.len() >= 3 && started.elapsed().as_secs_f64() > SECONDS);
            group.barrier();
            group.all_reduce_into(&has_enough, &mut is_over, SystemOperation::max());
            group.all_reduce_into(&local[..], &mut sums[..], SystemOperation::sum());
            times.push(start.elapsed());
            if is_over == 1 {
                times.sort_unstable();
                return (ranks, 8 * values as u64, times[times.len() / 2].as_secs_f64());
            }
        }
    };
    (0..=20).step_by(2).map(|power| timed(1 << power)).collect()
}
