//! The one growth loop.

use std::sync::Arc;

use paceline_runtime::random::Stream;
use paceline_runtime::{Reduce, Worker};

use super::device::{Candidate, Objective, Problem, TreeBackend, TreeDevice};
use super::fixed::{GradientSums, Magnitudes, Scale};
use super::frontier::Frontier;
use super::histograms::Histograms;
use super::searcher::{Limits, Searcher};
use super::shards::{self, Shard};
use super::split::{Search, shuffle};
use super::tree::{NodeId, NodeStats, ROOT, Tree};
use super::{Interaction, TreeParams, finish, share_of};
use crate::{Error, Result, cost};

/// A task of this length is not worth dividing, however many threads are idle.
const SHORT_TASK_CYCLES: usize = 500_000;

/// Grows trees on one device, in step with the other ranks.
pub struct Grower<'a> {
    pub device: Box<dyn TreeDevice + 'a>,
    pub problem: Problem<'a>,
    /// The rows that train, on all ranks.
    pub rows: u64,
    /// The largest weight among them.
    pub heaviest: f64,
    pub params: &'a TreeParams,
    histograms: Histograms,
    /// Those of the device's own search, if that takes the place of the host's.
    limits: Option<Limits>,
    finishing_depth: u32,
    /// The most nodes that best-first growth splits at once.
    together: usize,
    /// The most threads that any rank has.
    threads: usize,
}

impl<'a> Grower<'a> {
    pub fn new(
        backend: &'a dyn TreeBackend,
        problem: Problem<'a>,
        params: &'a TreeParams,
        worker: &Worker,
    ) -> Result<Self> {
        let features = problem.rows.bins.len();
        worker.superstep("load", cost::load(problem.rows.rows() as u64, features), || {
            let mut threads = [rayon::current_num_threads() as i64];
            worker.all_reduce(&mut threads, Reduce::Max)?;
            let threads = threads[0] as usize;
            let shards: Arc<[Shard]> = shards::divide(problem.rows, params.min_leaf_rows, threads, worker)?.into();
            let mut device = backend.load(problem, shards.clone())?;
            let limits =
                device.searcher().filter(|_| worker.ranks() == 1).map(|own| own.prepare(params)).transpose()?;
            let weights =
                problem.rows.weights.iter().flatten().enumerate().filter(|(row, _)| problem.roles.trains(*row));
            let heaviest = if problem.rows.weights.is_some() {
                weights.fold(0.0, |most, (_, &weight)| weight.max(most))
            } else {
                1.0
            };
            // Floats that are not negative have the order of their bits, so an integer maximum finds the largest.
            let mut largest = [device.finishing_depth().into(), heaviest.to_bits() as i64];
            let mut rows = [problem.roles.training_rows() as i64];
            worker.all_reduce(&mut rows, Reduce::Sum)?;
            worker.all_reduce(&mut largest, Reduce::Max)?;
            let (finishing_depth, heaviest) = (largest[0] as u32, f64::from_bits(largest[1] as u64));
            if rows[0] == 0 {
                return Err(Error::Data("no rows are left to train on: all are held out or have weight 0".into()));
            }
            if heaviest < 1e-30 {
                return Err(Error::Data("every weight is below 1e-30, too small to learn from; scale them up".into()));
            }
            // Speculation wastes some splits, and gains nothing where one node's shards keep every thread busy.
            let is_busy = worker.ranks() == 1 && finishing_depth == 0 && shards.len() >= 2 * threads;
            let (histograms, together) = (Histograms::new(shards), if is_busy { 1 } else { usize::MAX });
            Ok(Self {
                device,
                problem,
                rows: rows[0] as u64,
                heaviest,
                params,
                histograms,
                limits,
                finishing_depth,
                together,
                threads,
            })
        })
    }

    /// Sets the gradients, and returns each output's scale.
    pub fn gradients(&mut self, objective: Objective<'_>, worker: &Worker) -> Result<Vec<Scale>> {
        let Problem { outputs, hessians, rows, .. } = self.problem;
        worker.superstep("gradients", cost::gradients((rows.rows() * outputs) as u64, hessians), || {
            let by_rank = worker.all_gather(&self.device.gradients(objective)?)?;
            let merged = |output: usize| {
                by_rank.iter().map(|of_rank| of_rank[output]).fold(Magnitudes::default(), Magnitudes::merge)
            };
            (0..outputs).map(|output| Scale::new(merged(output), hessians, self.rows)).collect()
        })
    }

    /// Grows a tree on one output's gradients. Its leaves are not yet multiplied by a learning rate.
    pub fn grow(&mut self, output: usize, scale: Scale, stream: Stream, worker: &Worker) -> Result<Tree> {
        let drawn = self.draw_features(stream);
        let search = Search { params: self.params, bins: &self.problem.rows.bins, scale, drawn: drawn.as_deref() };
        let bounds = (-self.params.max_step, self.params.max_step);
        // Until its histogram says how many were sampled, the root has all the rows.
        let sums = GradientSums { rows: self.rows as i64, ..GradientSums::default() };
        let mut tree = Tree::new(NodeStats { sums, bounds, stream, depth: 0, path: Interaction::ROOT });
        let batch = self.limits.map_or_else(|| self.histograms.batch(self.threads), |limits| limits.batch);
        let mut frontier = Frontier::new(self.params.leaves, batch, self.together);
        let mut small = Vec::new();

        self.device.begin_tree(output, scale)?;
        frontier.extend(self.best_splits(&search, &mut tree, None, worker)?);
        loop {
            let batch = frontier.next_batch(&tree);
            if batch.is_empty() {
                break;
            }
            self.forget(&Vec::from_iter(frontier.unlikely()));
            let nodes: Vec<NodeId> = batch.iter().map(|candidate| candidate.node).collect();
            let mut parents = Vec::new();
            for Candidate { node, split, left } in batch {
                let children = search.children(tree.stats(node), &split, left);
                let first = tree.split(node, split, children);
                let larger = tree.stats(tree.children_by_rows(node)[1]);
                if frontier.is_complete() {
                    continue;
                } else if search.may_split(larger) && !self.is_small(larger) {
                    parents.push(node);
                } else {
                    small.extend((first..first + 2).filter(|&child| search.may_split(tree.stats(child))));
                    self.forget(&[node]);
                }
            }
            let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
            let cost = cost::partition(rows as u64 / worker.ranks() as u64);
            worker.superstep("partition", cost, || self.device.partition(&tree, &nodes))?;
            frontier.extend(self.best_splits(&search, &mut tree, Some(&parents), worker)?);
        }

        match self.own_searcher() {
            Some(searcher) => finish::on_device(searcher, &search, &mut tree, &small, worker)?,
            None => finish::subtrees(&mut *self.device, &search, &mut tree, &small, worker)?,
        }
        tree.settle(|node| frontier.keeps(node), |stats| search.value(stats));
        self.histograms.clear();
        Ok(tree)
    }

    fn own_searcher(&mut self) -> Option<&mut dyn Searcher> {
        self.limits.and(self.device.searcher())
    }

    fn best_splits(
        &mut self,
        search: &Search,
        tree: &mut Tree,
        parents: Option<&[NodeId]>,
        worker: &Worker,
    ) -> Result<Vec<Candidate>> {
        let Some(searcher) = self.own_searcher() else {
            return self.histograms.best_splits(&mut *self.device, (search, tree), parents, worker);
        };
        let smaller = |&parent: &NodeId| tree.stats(tree.children_by_rows(parent)[0]).sums.rows;
        let rows = parents.map_or(tree.stats(ROOT).sums.rows, |parents| parents.iter().map(smaller).sum());
        let cost = cost::histograms(rows as u64, search.bins.len());
        worker.superstep("histograms", cost, || searcher.best_splits(search, tree, parents))
    }

    fn forget(&mut self, nodes: &[NodeId]) {
        match self.own_searcher() {
            Some(searcher) => searcher.forget(nodes),
            None => self.histograms.forget(nodes.iter().copied()),
        }
    }

    /// The features of the tree whose root has this stream, unless it has all.
    fn draw_features(&self, root: Stream) -> Option<Vec<u32>> {
        let TreeParams { barred, tree_column_sample, .. } = self.params;
        let all = self.problem.rows.bins.len();
        let count = Some(share_of(all - barred.len(), *tree_column_sample)).filter(|&count| count < all)?;
        let mut features: Vec<u32> = (0..all as u32).filter(|feature| !barred.contains(feature)).collect();
        if count < features.len() {
            shuffle(&mut features, Stream::new(root.key(), 0, "tree columns"));
        }
        features.truncate(count);
        Some(features)
    }

    /// Whether going through a node's rows at every level costs less than going through all its bins. Either way finds
    /// the same splits. Best-first growth needs each gain before it goes on, so there no node is small.
    fn is_small(&self, stats: &NodeStats) -> bool {
        let (levels, all) = ((self.params.depth - stats.depth).min(6) as usize, self.problem.rows.bins.len());
        // Rough cycles for a row at one level. Finishing visits every row for each feature drawn, in cache, once it has
        // gathered them; the device visits the smaller child for all features, and misses the cache.
        let (finishing, on_device) =
            (3 * self.params.features_per_node(all) + 8 + (64 + 2 * all) / levels, 40 + all / 2);
        let most_rows = levels * self.histograms.bins() / 2 / finishing.saturating_sub(on_device).max(1);
        // One thread finishes a subtree, so that must be a small part of its share of the tree.
        let share = self.rows as usize * self.params.depth.min(16) as usize * on_device / (16 * self.threads);
        let most_rows = most_rows.min(share.max(SHORT_TASK_CYCLES) / (levels * finishing).max(1));
        self.params.leaves.is_none()
            && stats.depth >= self.finishing_depth
            && stats.sums.rows as usize <= self.limits.map_or(most_rows.min(finish::MOST_ROWS), |own| own.small_rows)
    }
}
