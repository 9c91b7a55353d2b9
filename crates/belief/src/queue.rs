//! The work queue. It is a set, one bit a node, so the order in which threads fill it cannot show.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) struct Queue(Vec<AtomicU64>);

impl Queue {
    /// One that holds every node.
    pub fn full(nodes: usize) -> Self {
        Self((0..nodes.div_ceil(64)).map(|_| AtomicU64::new(u64::MAX)).collect())
    }

    /// Adds a node, unless its number lies beyond the queue, as those of other ranks do.
    #[inline(always)]
    pub fn push(&self, node: u32) {
        let bit = 1 << (node % 64);
        // Most pushes find the bit set, and a load is far cheaper than a locked write.
        if let Some(word) = self.0.get(node as usize / 64).filter(|word| word.load(Relaxed) & bit == 0) {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Removes a node, and says whether it was there.
    pub fn take(&self, node: u32) -> bool {
        let (word, bit) = (&self.0[node as usize / 64], 1 << (node % 64));
        word.load(Relaxed) & bit != 0 && word.fetch_and(!bit, Relaxed) & bit != 0
    }

    /// Removes the nodes within a range, and appends them as runs of consecutive ones.
    pub fn take_runs(&self, nodes: Range<usize>, runs: &mut Vec<Range<usize>>) {
        for index in nodes.start / 64..nodes.end.div_ceil(64) {
            let first = 64 * index;
            let mask =
                u64::MAX << nodes.start.saturating_sub(first) & u64::MAX >> (first + 64).saturating_sub(nodes.end);
            let mut bits = self.0[index].load(Relaxed) & mask;
            if bits != 0 {
                self.0[index].fetch_and(!mask, Relaxed);
            }
            while bits != 0 {
                let start = bits.trailing_zeros();
                let run = first + start as usize..first + (start + (bits >> start).trailing_ones()) as usize;
                bits &= bits.wrapping_add(1 << start);
                match runs.last_mut() {
                    Some(last) if last.end == run.start && run.start > nodes.start => last.end = run.end,
                    _ => runs.push(run),
                }
            }
        }
    }
}
