//! A batch's histograms divided among threads: by node, by shard, and where those are too few, by rows.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use paceline_runtime::grain;
use rayon::prelude::*;

use super::Device;
use super::block::Block;
use super::histogram::Piece;
use crate::trees::device::Sink;
use crate::trees::fixed::{PACKED_ROWS, Packing};
use crate::trees::siblings::lock;
use crate::trees::tree::NodeId;
use crate::trees::words::{Histogram, add_lanes, with_lanes};

/// A piece ends by passing on all its bins, which costs as much as about a thousand rows. So it has fewer than
/// the usual least only where threads would otherwise be idle.
const USUAL_ROWS: usize = 8192;
const LEAST_ROWS: usize = 2048;

/// One shard of one node.
struct Target {
    index: usize,
    shard: usize,
    /// The node's rows on this rank, sampled or not.
    rows: usize,
    pieces: usize,
    /// The sum of some finished pieces, and their number.
    waiting: Mutex<Option<(Vec<i64>, usize)>>,
}

impl Device<'_> {
    pub(super) fn sum_nodes(&self, nodes: &[NodeId], sink: Sink<'_>) {
        let by_block = |&node: &NodeId| {
            let counts = Vec::from_iter(self.blocks.iter().map(|block| block.partitioner.count(node)));
            let rows: usize = counts.iter().sum();
            (counts, rows)
        };
        let counted = nodes.par_iter().with_min_len(grain(16 * nodes.len() * self.blocks.len())).map(by_block);
        let (counts, rows): (Vec<Vec<usize>>, Vec<usize>) = counted.unzip();
        let threads = rayon::current_num_threads();
        let cost = |rows: usize, shard: usize| rows * self.shards[shard].row_cost + 2 * self.shards[shard].bins;
        // Shard after shard, so that a shard's panels stay in cache while the nodes go by. Threads take the largest node that
        // is left, and so end together.
        let mut order = Vec::from_iter(0..nodes.len());
        order.sort_by_key(|&index| Reverse(rows[index]));
        let all = || (0..self.shards.len()).flat_map(|shard| order.iter().map(move |&index| (index, shard)));
        let work: usize = all().map(|(index, shard)| cost(rows[index], shard)).sum();
        let (usual, least) = (work.div_ceil(4 * threads - 3), work.div_ceil(threads));
        let count = nodes.len() * self.shards.len();
        let (mut targets, mut tasks) = (Vec::with_capacity(count), Vec::with_capacity(count + 4 * threads));
        for (index, shard) in all() {
            let (rows, before) = (rows[index], tasks.len());
            let among = |share: usize, fewest: usize| cost(rows, shard).div_ceil(share).min(rows / fewest);
            let wanted = if rows < LEAST_ROWS { 1 } else { among(usual, USUAL_ROWS).max(among(least, LEAST_ROWS)) };
            divide(&self.blocks, (&counts[index], rows), wanted, |blocks| tasks.push((targets.len(), blocks)));
            targets.push(Target { index, shard, rows, pieces: tasks.len() - before, waiting: Mutex::default() });
        }
        let next = AtomicUsize::new(0);
        (0..tasks.len()).into_par_iter().with_min_len(grain(work)).with_max_len(1).for_each(|_| {
            let (target, blocks) = tasks[next.fetch_add(1, Ordering::Relaxed)];
            let target = &targets[target];
            let piece = Piece { node: nodes[target.index], blocks, floats: self.floats(), scale: self.scale };
            self.sum_piece(&piece, target, sink);
        });
    }

    fn sum_piece(&self, piece: &Piece<'_>, target: &Target, sink: Sink<'_>) {
        let sum = |flush: &mut dyn FnMut(Histogram<'_>)| {
            self.spaces.with(|room, scratch| {
                let cells = &self.shards[target.shard];
                with_lanes!(piece.scale.packing, L => cells.sum::<L>(piece, (scratch, &mut room.rows), flush));
            });
        };
        if target.pieces == 1 && target.rows <= PACKED_ROWS {
            return sum(&mut |histogram| sink(target.index, target.shard, histogram));
        }
        let (packing, spare) =
            (piece.scale.packing.for_rows(target.rows), || lock(&self.spare).pop().unwrap_or_default());
        let (mut sums, mut room, mut pieces) = (spare(), spare(), 1);
        sums.clear();
        sum(&mut |histogram| match histogram.repacked(packing, &mut room).lanes {
            lanes if sums.is_empty() => sums.extend(lanes),
            lanes => add_lanes(&mut sums, lanes),
        });
        lock(&self.spare).push(room);
        // Pieces are added in pairs as they finish, outside the lock, so no thread waits for another's arithmetic.
        while pieces < target.pieces {
            let mut waiting = lock(&target.waiting);
            let Some((other, others)) = waiting.take() else {
                *waiting = Some((sums, pieces));
                return;
            };
            drop(waiting);
            add_lanes(&mut sums, &other);
            pieces += others;
            lock(&self.spare).push(other);
        }
        sink(target.index, target.shard, Histogram { packing, lanes: &sums });
        lock(&self.spare).push(sums);
    }
}

/// Hands over up to `wanted` runs of blocks with like numbers of a node's rows, which may all be in a few blocks.
fn divide<'a>(
    mut blocks: &'a [Block],
    (counts, rows): (&[usize], usize),
    wanted: usize,
    mut take: impl FnMut(&'a [Block]),
) {
    let mut taken = 0;
    for piece in 1..wanted {
        let within = counts[counts.len() - blocks.len()..].iter().take_while(|&&in_block| {
            let fits = taken + in_block / 2 <= rows * piece / wanted;
            taken += if fits { in_block } else { 0 };
            fits
        });
        blocks.split_off(..within.count()).into_iter().filter(|piece| !piece.is_empty()).for_each(&mut take);
    }
    take(blocks);
}
