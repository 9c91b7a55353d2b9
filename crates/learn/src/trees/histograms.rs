//! The best splits of a batch of nodes, found on the host from the histograms that a device sums.
//!
//! It keeps the histograms of the nodes that wait to be split, so that only the smaller child's rows need be summed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use paceline_runtime::Worker;

use super::device::{Candidate, TreeDevice};
use super::exchange::Exchange;
use super::shards::{Member, Shard};
use super::siblings::{Best, Kept, Room, Searched, Siblings, lock};
use super::split::Search;
use super::tree::{NodeId, ROOT, Tree};
use super::words::Histogram;
use crate::{Result, cost};

/// A batch's histograms take about this much memory for each thread, of which 6 to 64 count.
const BATCH_BYTES: usize = 8 << 20;

/// The split search on the host, and the histograms that it keeps between calls.
pub struct Histograms {
    shards: Arc<[Shard]>,
    kept: HashMap<NodeId, Kept>,
    /// Memory is reused, since fresh pages would cost more than a small node's rows do.
    spare: Vec<Kept>,
    /// Each thread's working space, and its time spent searching in this batch.
    rooms: Vec<Mutex<(Room, Duration)>>,
}

impl Histograms {
    pub(super) fn new(shards: Arc<[Shard]>) -> Self {
        let rooms = (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect();
        Self { shards, kept: HashMap::new(), spare: Vec::new(), rooms }
    }

    /// The bins in one histogram.
    pub(super) fn bins(&self) -> usize {
        self.shards.iter().map(Shard::bins).sum()
    }

    /// The most nodes to split at once.
    pub(super) fn batch(&self, threads: usize) -> usize {
        (threads.clamp(6, 64) * BATCH_BYTES / (2 * size_of::<[i64; 2]>() * self.bins())).clamp(2, 512)
    }

    /// Lets go of these nodes' histograms.
    pub(super) fn forget(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.spare.extend(nodes.into_iter().filter_map(|node| self.kept.remove(&node)));
    }

    /// Lets go of all histograms.
    pub(super) fn clear(&mut self) {
        self.spare.extend(self.kept.drain().map(|(_, kept)| kept));
    }

    /// The best split over all ranks of each child of `parents` that has one, in one superstep. Without parents it is the root's,
    /// whose sums are then set too.
    pub fn best_splits(
        &mut self,
        device: &mut dyn TreeDevice,
        (search, tree): (&Search, &mut Tree),
        parents: Option<&[NodeId]>,
        worker: &Worker,
    ) -> Result<Vec<Candidate>> {
        // With ranks, a second histogram would have to be exchanged too.
        let least_kept = if worker.ranks() == 1 { device.subtracting_rows() } else { 0 };
        let batch = match parents {
            None => vec![Siblings { summed: self.summed(search, tree, ROOT, least_kept), subtracted: None }],
            Some(parents) => parents.iter().flat_map(|&node| self.children(search, tree, node, least_kept)).collect(),
        };
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let nodes: Vec<NodeId> = batch.iter().map(|siblings| siblings.summed.node).collect();
        let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
        worker.superstep(
            "histograms",
            cost::histograms(rows as u64 / worker.ranks() as u64, search.bins.len()),
            || {
                let search_part = |index: usize, part: (usize, &[Member]), histogram: Histogram<'_>| {
                    let thread = rayon::current_thread_index().unwrap_or(0) % self.rooms.len();
                    let ((room, spent), started) = (&mut *lock(&self.rooms[thread]), Instant::now());
                    batch[index].search(search, part, histogram, room);
                    *spent += started.elapsed();
                };
                if worker.ranks() == 1 {
                    let members = |shard: usize| (shard, self.shards[shard].members.as_slice());
                    device.histograms(tree, &nodes, &|index, shard, sums| search_part(index, members(shard), sums))?;
                } else {
                    let exchange = Exchange::new(&self.shards, &batch, worker);
                    exchange.run(|sink| device.histograms(tree, &nodes, sink), &search_part)?;
                }
                let searched =
                    batch.iter().map(|siblings| 1 + usize::from(siblings.subtracted.is_some())).sum::<usize>();
                let spent = self.rooms.iter().map(|room| std::mem::take(&mut lock(room).1)).max().unwrap_or_default();
                worker.set_apart("splits", cost::splits((searched * self.bins()) as u64), spent);
                Ok::<_, crate::Error>(())
            },
        )?;

        let mut candidates = Vec::new();
        for searched in batch.into_iter().flat_map(|pair| [Some(pair.summed), pair.subtracted]).flatten() {
            let (node, found) = (searched.node, std::mem::take(&mut *lock(&searched.found)));
            if node == ROOT {
                tree.stats[0].sums = found.sums;
            }
            let kept = searched.kept.map(|kept| Kept { packing: searched.packing, ..kept });
            if found.best.is_some() && is_worth_keeping(search, tree, node, least_kept) {
                self.kept.extend(kept.map(|kept| (node, kept)));
            } else {
                self.spare.extend(kept);
            }
            candidates.extend(found.best.map(|Best { split, left, .. }| Candidate { node, split, left }));
        }
        Ok(candidates)
    }

    /// Sums the smaller child if the parent's histogram is at hand, and otherwise each child that may be split.
    fn children(&mut self, search: &Search, tree: &Tree, parent: NodeId, least_kept: usize) -> Vec<Siblings> {
        let [smaller, larger] = tree.children_by_rows(parent);
        let Some(kept) = self.kept.remove(&parent) else {
            let open = [smaller, larger].into_iter().filter(|&child| search.may_split(tree.stats(child)));
            let alone = |child| Siblings { summed: self.summed(search, tree, child, least_kept), subtracted: None };
            return open.map(alone).collect();
        };
        let subtracted = Some(Searched::new(search, larger, *tree.stats(larger), Some(kept)));
        vec![Siblings { summed: self.summed(search, tree, smaller, least_kept), subtracted }]
    }

    fn summed(&mut self, search: &Search, tree: &Tree, node: NodeId, least_kept: usize) -> Searched {
        let fresh =
            || Kept { packing: search.scale.packing, shards: self.shards.iter().map(|_| Mutex::default()).collect() };
        let kept = is_worth_keeping(search, tree, node, least_kept).then(|| self.spare.pop().unwrap_or_else(fresh));
        Searched::new(search, node, *tree.stats(node), kept)
    }
}

/// Whether a node's children may be searched, and are too large to sum both.
fn is_worth_keeping(search: &Search, tree: &Tree, node: NodeId, least_rows: usize) -> bool {
    let stats = tree.stats(node);
    search.may_split(stats) && stats.depth + 1 < search.params.depth && stats.sums.rows as usize >= least_rows
}
