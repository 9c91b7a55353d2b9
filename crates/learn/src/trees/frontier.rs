//! The nodes that wait to be split. Depth-wise and best-first growth differ only in which of them go next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::device::Candidate;
use super::tree::{NodeId, ROOT, Tree};

pub struct Frontier {
    waiting: Vec<Candidate>,
    /// The most leaves, for best-first growth.
    leaves: Option<usize>,
    /// The most nodes in a batch, as memory allows.
    batch: usize,
    /// For best-first growth, the most that are worth splitting at once.
    together: usize,
    is_complete: bool,
    /// For best-first growth, whether each node's split is among the best.
    chosen: Vec<bool>,
}

impl Frontier {
    pub fn new(leaves: Option<usize>, batch: usize, together: usize) -> Self {
        Self {
            waiting: Vec::new(),
            leaves,
            batch,
            together: together.min(batch),
            is_complete: false,
            chosen: Vec::new(),
        }
    }

    pub fn extend(&mut self, candidates: impl IntoIterator<Item = Candidate>) {
        self.waiting.extend(candidates);
    }

    /// The nodes to split next; none once the tree is grown.
    pub fn next_batch(&mut self, tree: &Tree) -> Vec<Candidate> {
        let Some(leaves) = self.leaves else {
            // Taking the newest first bounds the histograms in memory by the depth times the batch.
            return self.waiting.split_off(self.waiting.len().saturating_sub(self.batch));
        };
        let wanted = self.choose(tree, leaves - 1);
        let mut batch: Vec<_> = self.waiting.extract_if(.., |candidate| wanted.contains(&candidate.node)).collect();
        batch.sort_by_key(|candidate| candidate.node);
        batch
    }

    /// The waiting nodes whose histograms are not worth their memory: under best-first growth, all but the best few.
    pub fn unlikely(&mut self) -> impl Iterator<Item = NodeId> {
        let likely = if self.leaves.is_some() { 4 * self.batch } else { usize::MAX };
        if self.waiting.len() > likely {
            self.waiting.sort_by(|a, b| b.split.gain.total_cmp(&a.split.gain));
        }
        self.waiting.iter().skip(likely).map(|candidate| candidate.node)
    }

    /// Whether the latest batch holds the tree's last split alone, so that its children need no search.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether this split node's split belongs in the grown tree.
    pub fn keeps(&self, node: NodeId) -> bool {
        self.leaves.is_none() || self.chosen[node as usize]
    }

    /// Replays strict best-first growth over the gains known so far, and returns unsplit nodes that it reaches.
    ///
    /// Strict growth splits one node at a time, which leaves threads, cards and networks idle. So several are split
    /// at once, speculatively. If the children of one turn out to gain more than another does, that other split is
    /// dropped. Growth ends when a replay meets only split nodes, so the tree is exactly the strict one.
    fn choose(&mut self, tree: &Tree, splits: usize) -> Vec<NodeId> {
        let mut gains: Vec<Option<f64>> = tree.splits.iter().map(|split| split.as_ref().map(|s| s.gain)).collect();
        self.waiting.iter().for_each(|candidate| gains[candidate.node as usize] = Some(candidate.split.gain));
        // Gains are positive, so their bits sort as they do. Ties go by the node's path, not by its number.
        let entry = |node: NodeId| {
            let stats = tree.stats(node);
            gains[node as usize].map(|gain| (gain.to_bits(), Reverse(stats.depth), stats.stream.key(), node))
        };
        let mut queue: BinaryHeap<_> = entry(ROOT).into_iter().collect();
        let (mut wanted, mut turn, mut horizon) = (Vec::new(), 0, splits);
        self.chosen = vec![false; gains.len()];
        while turn < horizon
            && wanted.len() < self.together
            && let Some((.., node)) = queue.pop()
        {
            self.chosen[node as usize] = true;
            match tree.steps[node as usize].left {
                0 => {
                    // Speculate only a third of the way through the remaining splits: later ones are often dropped.
                    horizon = horizon.min(turn + 2 + (splits - turn) / 3);
                    wanted.push(node);
                }
                left => queue.extend([left, left + 1].into_iter().filter_map(entry)),
            }
            turn += 1;
            self.is_complete = turn == splits && wanted == [node];
        }
        wanted
    }
}
