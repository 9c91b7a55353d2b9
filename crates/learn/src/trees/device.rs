//! The seam through which a device plugs into every tree learner.

use std::sync::Arc;

use paceline_runtime::Worker;
use paceline_runtime::random::{Stream, threshold};
use rayon::prelude::*;

use super::fixed::{GradientSums, Hessians, Magnitudes, Scale};
use super::measurer::Measurer;
use super::searcher::Searcher;
use super::shards::Shard;
use super::sketch::Sketcher;
use super::tree::{NodeId, Split, Tree};
use super::words::Histogram;
use crate::Result;
use crate::binning::{Binned, Column, Staged};
use crate::loss::Loss;
use crate::ranking::Ranker;

/// A kind of processor that can hold rows for growing trees.
pub trait TreeBackend: Sync {
    /// Puts the training rows in the order that suits it, after which no other kind may load them.
    fn arrange(&self, _rows: &mut Binned, _worker: &Worker) -> Result<()> {
        Ok(())
    }

    /// Room on the device for dense columns of these sizes, if it wants their bins as soon as they are made.
    fn stage(&self, _columns: &[Column]) -> Result<Option<Arc<dyn Staged>>> {
        Ok(None)
    }

    /// A device that holds the problem's rows, with their starting scores and every training row sampled.
    fn load<'a>(&'a self, problem: Problem<'a>, shards: Arc<[Shard]>) -> Result<Box<dyn TreeDevice + 'a>>;
}

/// What a device is loaded with.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// This rank's rows.
    pub rows: &'a Binned,
    /// Which of them train.
    pub roles: &'a Roles,
    /// Scores for each row.
    pub outputs: usize,
    /// Whether hessians must be stored.
    pub hessians: Hessians,
}

/// A rank's rows on a device, with their scores and gradients. How it tracks each row's node is private to
/// it. Every result is an integer or a fixed sequence of float operations, so all devices agree to the bit.
///
/// For each tree the caller makes one `begin_tree`, then any number of `partition`, `histograms` and `gather`, and once
/// the leaves are fixed `count_residuals` and `add_scores`. The finished tree may have splits whose rows were never
/// partitioned.
pub trait TreeDevice: Send {
    /// The depth from which small nodes are better finished each alone, from their rows.
    fn finishing_depth(&self) -> u32;

    /// Chooses the training rows that count in the trees that follow.
    fn sample(&mut self, sampling: Sampling) -> Result<()>;

    /// Sets every output's gradients and hessians, which are 0 for rows that do not train, and measures them.
    fn gradients(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>>;

    /// Puts every row in the root of a new tree for this output.
    fn begin_tree(&mut self, output: usize, scale: Scale) -> Result<()>;

    /// Moves the rows of these newly split nodes to their children.
    fn partition(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<()>;

    /// Its own split search, if it has one. Otherwise the host searches its histograms.
    fn searcher(&mut self) -> Option<&mut dyn Searcher> {
        None
    }

    /// Hands `sink` each shard of each unsplit node's histogram once: the gradient sums, bin by bin, of its sampled rows.
    fn histograms(&mut self, tree: &Tree, nodes: &[NodeId], sink: Sink<'_>) -> Result<()>;

    /// The rows from which keeping a node's histogram, to subtract from, costs less than summing its larger child.
    fn subtracting_rows(&self) -> usize {
        0
    }

    /// Its kernels for growing trees on a sketch of the gradients.
    fn sketcher(&mut self) -> &mut dyn Sketcher;

    /// Its kernels for the gradients of ranking.
    fn ranker(&mut self) -> &mut dyn Ranker;

    /// Each unsplit node's sampled rows, in any order, field after field: the low and the high halves of their `f32`
    /// gradients, those of their hessians, and then each feature's bins.
    fn gather(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<u16>>>;

    /// For each leaf, 256 sums of sampled rows' integer weights: see [`ResidualQuery`].
    fn count_residuals(&mut self, tree: &Tree, query: ResidualQuery<'_>) -> Result<Vec<i64>>;

    /// Adds each leaf's value to the scores of its rows.
    fn add_scores(&mut self, tree: &Tree, rows: Scored) -> Result<()>;

    /// Each output's scores for these rows, in order.
    fn scores(&mut self, rows: Subset) -> Result<Vec<Vec<f64>>>;

    /// Its own metrics, if it has any. Otherwise the host measures its scores.
    fn measurer(&mut self) -> Option<&mut dyn Measurer> {
        None
    }
}

/// Takes, on any thread, a node's index among those asked for, a shard's number, and that shard of its histogram.
pub type Sink<'a> = &'a (dyn Fn(usize, usize, Histogram<'_>) + Sync);

/// An unsplit node, with its best split.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// The node.
    pub node: NodeId,
    /// Its best split.
    pub split: Split,
    /// The gradient sums of the rows that would go left.
    pub left: GradientSums,
}

/// Where no row is held out, about this many of those that train are evaluated after each round.
pub(crate) const EVALUATION_SAMPLE: f64 = 4096.0;

/// The fields that precede gathered rows' bins.
pub const GATHERED_HEAD: usize = 4;

/// Which rows train, and which are measured after each round.
#[derive(Debug, Clone)]
pub struct Roles {
    /// A bit for each row that trains: one of the training source that has weight and is not held out.
    pub trains: Vec<u64>,
    /// The evaluation set, ascending: the held-out ones, or else a sample of those that train.
    pub evaluation: Vec<u32>,
}

impl Roles {
    /// Holds out, and evaluates, the validation source's rows and the training source's whose number is `held`.
    pub fn new(rows: &Binned, held: impl Fn(u64) -> bool + Sync) -> Self {
        Self::of_fold(rows, |number| !held(number), &held)
    }

    /// The same where the training source's rows may neither train nor validate.
    pub fn of_fold(rows: &Binned, trains: impl Fn(u64) -> bool + Sync, validates: impl Fn(u64) -> bool + Sync) -> Self {
        let word = |word: usize| {
            let training = (64 * word..rows.training.min(64 * word + 64))
                .filter(|&row| trains(rows.numbers.at(row)) && rows.weight(row) > 0.0);
            training.fold(0, |bits, row| bits | 1 << (row % 64))
        };
        let is_evaluated = |row: usize| row >= rows.training || validates(rows.numbers.at(row));
        Self {
            trains: (0..rows.rows().div_ceil(64)).into_par_iter().map(word).collect(),
            evaluation: (0..rows.rows() as u32).into_par_iter().filter(|&row| is_evaluated(row as usize)).collect(),
        }
    }

    /// Holds out no row, and evaluates a few thousand of all ranks' `total`, in whole queries if they are ranked.
    pub fn all_training(rows: &Binned, total: u64) -> Self {
        let sampling = Sampling::fraction(Stream::new(0, 0, "watch"), EVALUATION_SAMPLE / total as f64);
        let key = |row: usize| rows.queries.get(row).copied().unwrap_or_else(|| rows.numbers.at(row));
        let evaluation = (0..rows.training as u32).into_par_iter().filter(|&row| sampling.takes(key(row as usize)));
        Self { evaluation: evaluation.collect(), ..Self::new(rows, |_| false) }
    }

    /// Whether this row trains.
    #[inline]
    pub fn trains(&self, row: usize) -> bool {
        self.trains[row / 64] >> (row % 64) & 1 == 1
    }

    /// The number of rows that train.
    pub fn training_rows(&self) -> u64 {
        self.trains.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}

/// Which training rows count in a tree.
#[derive(Debug, Clone, Copy)]
pub struct Sampling {
    /// A random number for each row's number.
    pub stream: Stream,
    /// A row is left out if its number is below this.
    pub least: u64,
}

/// `2^64` times the chance that a Poisson(1) count is at most 0, 1, 2 and so on.
pub const POISSON: [u64; 8] = {
    let (mut bounds, mut count, mut term, mut sum) = ([0; 8], 0, 0.367_879_441_171_442_33, 0.0);
    while count < 8 {
        sum += term;
        bounds[count] = (sum * 18_446_744_073_709_551_616.0) as u64;
        count += 1;
        term /= count as f64;
    }
    bounds
};

impl Sampling {
    /// About this fraction of the rows.
    pub fn fraction(stream: Stream, fraction: f64) -> Self {
        Self { stream, least: threshold(1.0 - fraction) }
    }

    /// The rows that [`bootstrap_count`] draws at least once.
    pub fn bootstrap(stream: Stream) -> Self {
        Self { stream, least: POISSON[0] }
    }

    /// Whether the row with this number is in the sample.
    #[inline(always)]
    pub fn takes(self, row: u64) -> bool {
        self.stream.bits(row) >= self.least
    }
}

/// How often a bootstrap draws the row with this number. Independent Poisson counts need no knowledge of other rows.
#[inline(always)]
pub fn bootstrap_count(stream: Stream, row: u64) -> u32 {
    let bits = stream.bits(row);
    POISSON.iter().map(|&bound| u32::from(bits >= bound)).sum()
}

/// Where gradients come from. Each is computed in `f64`, multiplied by the row's weight, and rounded to `f32`.
#[derive(Debug, Clone, Copy)]
pub enum Objective<'a> {
    /// A loss's derivatives at the current scores. Ranking is no such loss.
    Loss(Loss),
    /// Those that the device's [`Ranker`] has last derived or accepted.
    Ranked,
    /// Squared loss at a constant, so that each leaf is a mean. With several outputs, each one's target is whether the
    /// row is of its class.
    Mean {
        /// The constant.
        centre: f64,
        /// The bootstrap whose counts multiply the weights, if any.
        bootstrap: Option<Stream>,
    },
    /// The caller's own, by output and row.
    Given {
        /// First derivatives.
        gradients: &'a [Vec<f64>],
        /// Second derivatives.
        hessians: &'a [Vec<f64>],
    },
}

/// One digit of a radix search for a quantile of each leaf's residuals.
///
/// A row's key is [`residual_key`]. It counts if the bits above the digit equal its leaf's prefix, and adds its integer
/// weight at the digit's value.
#[derive(Debug, Clone, Copy)]
pub struct ResidualQuery<'a> {
    /// For each leaf, the digits found so far, in their places.
    pub prefixes: &'a [u32],
    /// The place of the digit's lowest bit: 24, 16, 8 or 0.
    pub shift: u32,
    /// What makes weights integers.
    pub weight_scale: f64,
}

impl ResidualQuery<'_> {
    /// What a row of this weight adds.
    #[inline(always)]
    pub fn integer_weight(&self, weight: f64) -> i64 {
        ((weight * self.weight_scale) as i64).max(1)
    }
}

/// An integer that sorts as `target - score`, rounded to `f32`, does.
#[inline(always)]
pub fn residual_key(score: f64, target: f64) -> u32 {
    let bits = ((target - score) as f32).to_bits();
    if bits >> 31 == 1 { !bits } else { bits | 1 << 31 }
}

/// The rows whose scores a tree changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scored {
    /// All of them.
    All,
    /// Those outside the sample, which the tree has not seen.
    Unsampled,
}

/// The rows whose scores are asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subset {
    /// All of them.
    All,
    /// Those of [`Roles::evaluation`].
    Evaluation,
}
