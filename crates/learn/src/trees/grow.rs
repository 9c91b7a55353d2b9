//! The one growth loop.

use paceline_runtime::random::Stream;
use paceline_runtime::{Reduce, Worker, grain};
use rayon::prelude::*;

use super::device::{Objective, Problem, TreeBackend, TreeDevice};
use super::fixed::{GradientSums, Magnitudes, Scale};
use super::frontier::{Candidate, Frontier};
use super::histograms::{Histograms, Wanted};
use super::siblings::Siblings;
use super::split::{Scan, Search};
use super::tree::{NodeId, NodeStats, ROOT, Tree};
use super::{TreeParams, finish};
use crate::{Error, Result, cost};

/// Grows trees on one device, in step with the other ranks.
pub struct Grower<'a> {
    pub device: Box<dyn TreeDevice + 'a>,
    pub problem: Problem<'a>,
    /// The rows that train, on all ranks.
    pub rows: u64,
    /// The largest weight among them.
    pub heaviest: f64,
    params: &'a TreeParams,
    histograms: Histograms,
    finishing_depth: u32,
}

/// A split node's children, at least one of which may be split in turn.
struct Children {
    smaller: NodeId,
    larger: NodeId,
    parent: Option<Vec<GradientSums>>,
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
            let device = backend.load(problem)?;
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
            let histograms = Histograms::new(problem.rows.bin_offsets());
            Ok(Self { device, problem, rows: rows[0] as u64, heaviest, params, histograms, finishing_depth })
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
        let search = Search { params: self.params, bins: &self.problem.rows.bins, scale };
        let bounds = (-self.params.max_step, self.params.max_step);
        // Until its histogram says how many were sampled, the root has all the rows.
        let sums = GradientSums { rows: self.rows as i64, ..GradientSums::default() };
        let mut tree = Tree::new(NodeStats { sums, bounds, stream, depth: 0 });
        let mut frontier = Frontier::new(self.params.leaves, self.histograms.batch());
        let mut small = Vec::new();

        self.device.begin_tree(output, scale)?;
        let root = [Wanted { node: ROOT, parent: None }];
        let root = self.histograms.build(&mut *self.device, (&tree, scale.packing), &root, worker)?.remove(0);
        tree.stats[0].sums = self.histograms.feature(&root, 0).iter().copied().sum();
        frontier.extend(self.search(&search, &tree, vec![Siblings { first: (ROOT, root), second: None }], worker)?);

        loop {
            let batch = frontier.next_batch(&tree);
            if batch.is_empty() {
                break;
            }
            let nodes: Vec<NodeId> = batch.iter().map(|candidate| candidate.node).collect();
            let mut pairs = Vec::new();
            for Candidate { node, split, left, histogram } in batch {
                let children = search.children(tree.stats(node), &split, left);
                let first = tree.split(node, split, children);
                let larger = u32::from(children[1].sums.rows > children[0].sums.rows);
                let stats = &children[larger as usize];
                if search.may_split(stats) && !self.is_small(stats) {
                    pairs.push(Children { smaller: first + 1 - larger, larger: first + larger, parent: histogram });
                } else {
                    small.extend((first..first + 2).filter(|&child| search.may_split(tree.stats(child))));
                    self.histograms.recycle(histogram);
                }
            }
            let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
            let cost = cost::partition(rows as u64 / worker.ranks() as u64);
            worker.superstep("partition", cost, || self.device.partition(&tree, &nodes))?;
            let siblings = self.siblings(&search, &tree, pairs, worker)?;
            frontier.extend(self.search(&search, &tree, siblings, worker)?);
        }

        finish::subtrees(&mut *self.device, &search, &mut tree, &small, worker)?;
        tree.settle(|node| frontier.keeps(node), |stats| search.value(stats));
        self.histograms.recycle(frontier.into_histograms());
        Ok(tree)
    }

    /// Whether going through a node's rows at every level costs less than going through all its bins. Either way finds
    /// the same splits. Best-first growth needs each gain before it goes on, so there no node is small.
    fn is_small(&self, stats: &NodeStats) -> bool {
        let (levels, all) = ((self.params.depth - stats.depth).min(6) as usize, self.problem.rows.bins.len());
        // Rough cycles for a row at one level. Finishing visits every row for each feature drawn, in cache, once it has
        // gathered them; the device visits the smaller child for all features, and misses the cache.
        let (finishing, on_device) =
            (3 * self.params.features_per_node(all) + 8 + (64 + 2 * all) / levels, 40 + all / 2);
        let most_rows = 3 * levels * self.histograms.len() / finishing.saturating_sub(on_device).max(1);
        self.params.leaves.is_none()
            && stats.depth >= self.finishing_depth
            && stats.sums.rows as usize <= most_rows.min(finish::MOST_ROWS)
    }

    /// Builds the smaller children's histograms, and the larger ones' only where the parent's is gone.
    fn siblings(
        &mut self,
        search: &Search,
        tree: &Tree,
        pairs: Vec<Children>,
        worker: &Worker,
    ) -> Result<Vec<Siblings>> {
        let mut wanted = Vec::new();
        for pair in &pairs {
            wanted.push(Wanted { node: pair.smaller, parent: pair.parent.as_deref() });
            wanted.extend(pair.parent.is_none().then_some(Wanted { node: pair.larger, parent: None }));
        }
        let built = self.histograms.build(&mut *self.device, (tree, search.scale.packing), &wanted, worker)?;
        let nodes: Vec<NodeId> = wanted.iter().map(|wanted| wanted.node).collect();
        let mut built = nodes.into_iter().zip(built);
        let mut siblings = Vec::new();
        for Children { larger, parent, .. } in pairs {
            let count = if parent.is_some() { 1 } else { 2 };
            let mut second = parent.map(|parent| (larger, parent));
            siblings.extend(built.by_ref().take(count).map(|first| Siblings { first, second: second.take() }));
        }
        Ok(siblings)
    }

    /// The best split of each node that has one.
    fn search(
        &mut self,
        search: &Search,
        tree: &Tree,
        siblings: Vec<Siblings>,
        worker: &Worker,
    ) -> Result<Vec<Candidate>> {
        let nodes = siblings.iter().map(|pair| 1 + usize::from(pair.second.is_some())).sum::<usize>();
        let bins = nodes * self.histograms.len();
        let searched: Vec<_> = worker.superstep("splits", cost::splits(bins as u64), || {
            let siblings = siblings.into_par_iter().with_min_len(grain(4 * bins));
            let searched =
                siblings.map_init(Scan::default, |scan, pair| pair.search(search, tree, &self.histograms, scan));
            Ok::<_, Error>(searched.collect())
        })?;
        let mut candidates = Vec::new();
        for (node, split, histogram) in searched.into_iter().flatten().flatten() {
            let Some(split) = split else {
                self.histograms.recycle([histogram]);
                continue;
            };
            let bins = (0..=u16::MAX).zip(self.histograms.feature(&histogram, split.feature));
            let left = bins.filter(|(bin, _)| split.rule.goes_left(*bin)).map(|(_, sums)| *sums).sum();
            candidates.push(Candidate { node, split, left, histogram: Some(histogram) });
        }
        Ok(candidates)
    }
}
