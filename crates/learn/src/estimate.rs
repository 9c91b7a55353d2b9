//! The work and memory of a fit, from its size alone. Where they depend on the data, as a tree's do, they are typical.

use paceline_runtime::Cost;

use crate::binning::sample_rows;
use crate::cost;
use crate::trees::TreeParams;
use crate::trees::device::{EVALUATION_SAMPLE, GATHERED_HEAD};
use crate::trees::fixed::{GradientSums, Hessians};

/// The passes that the logistic elastic net makes for each fit along its path, and how many of them build a Gram matrix.
const NEWTON_PASSES: (f64, f64) = (3.0, 0.3);

/// One rank's work in one phase of the trace, over the whole fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Phase {
    /// Its name in the trace.
    pub name: &'static str,
    /// How many times it runs.
    pub calls: f64,
    /// The operations in all of them.
    pub operations: f64,
    /// The bytes moved in all of them.
    pub bytes: f64,
    /// The bytes that each call sends to other ranks; 0 if it exchanges nothing.
    pub sent: f64,
}

fn phase(name: &'static str, calls: f64, items: f64, each: Cost, sent: f64) -> Phase {
    Phase { name, calls, operations: items * each.operations as f64, bytes: items * each.bytes as f64, sent }
}

/// The typical number of a table's bins. `levels` has an entry for each feature: a category's levels, or none.
pub fn typical_bins(levels: impl Iterator<Item = Option<usize>>, most_bins: usize) -> f64 {
    // About half of a real table's numbers have few distinct values.
    levels.map(|levels| levels.map_or(0.6 * most_bins as f64, |levels| levels as f64)).sum()
}

/// The typical leaves of a tree on this many rows.
pub fn typical_leaves(params: &TreeParams, rows: f64) -> f64 {
    let by_depth = 2f64.powf(f64::from(params.depth.min(8)) + 0.8 * f64::from(params.depth.clamp(8, 60) - 8));
    let leaves = params.leaves.map_or(by_depth, |leaves| by_depth.min(leaves as f64));
    leaves.min(0.35 * rows / params.min_leaf_rows as f64).max(1.0)
}

/// The size of a boosted model's or a forest's fit, over all ranks.
#[derive(Debug, Clone, Copy)]
pub struct TreeFit<'a> {
    /// The rows of the training source, held out or not.
    pub rows: f64,
    /// The rows of the validation source.
    pub validation_rows: f64,
    /// The share of `rows` that is held out.
    pub held_out: f64,
    /// The features.
    pub features: usize,
    /// Their bins in all: see [`typical_bins`].
    pub bins: f64,
    /// The scores of a row.
    pub outputs: usize,
    /// Whether one tree serves them all.
    pub has_vector_leaves: bool,
    /// The share of the rows that are sampled by gradient, or 1.
    pub gradient_sample: f64,
    /// Whether the target is a class.
    pub classifies: bool,
    /// Whether rows have weights.
    pub is_weighted: bool,
    /// Whether hessians are stored.
    pub hessians: Hessians,
    /// The models that are fitted: one for each fold, and the final one.
    pub fits: f64,
    /// How many of them grow at once.
    pub side_by_side: f64,
    /// The rounds of each.
    pub rounds: f64,
    /// The leaves of a tree: see [`typical_leaves`].
    pub leaves: f64,
    /// How each tree grows.
    pub params: &'a TreeParams,
}

impl TreeFit<'_> {
    /// One rank's work.
    pub fn work(&self, ranks: usize) -> Vec<Phase> {
        let (rows, features) = ((self.rows + self.validation_rows) / ranks as f64, self.features);
        let rounds = self.rounds * self.fits;
        let scores = rounds * self.outputs as f64;
        let trees = if self.has_vector_leaves { rounds } else { scores };
        let levels = (1.3 * self.leaves.log2()).clamp(1.0, f64::from(self.params.depth).max(1.0));
        // Below the upper levels a node is small, and is finished from its rows.
        let (upper, nodes, batches) = if self.params.leaves.is_some() {
            (levels, 2.0 * self.leaves, self.leaves / 3.0)
        } else {
            let upper = levels.min((self.rows / 400.0).log2().max(1.0));
            (upper, upper.exp2().min(2.0 * self.leaves), upper)
        };
        let (summed, finished) =
            (self.gradient_sample * rows * (1.0 + 0.17 * upper), if upper < levels { rows } else { 0.0 });
        let evaluated = self.evaluated_share().map_or(rows.min(EVALUATION_SAMPLE / ranks as f64), |share| rows * share);
        let sample = 8.0 * features as f64 * rows.min(sample_rows(features) as f64 / ranks as f64);
        let gathered = 2.0 * finished * (GATHERED_HEAD + features) as f64;
        // Half the nodes are smaller children, and about half their bins are occupied.
        let reduced = nodes * self.bins * 4.0 / batches;
        vec![
            phase("cuts", 1.0, rows, cost::cuts(1, features), sample),
            phase("bin", 1.0, rows, cost::bin(1, features), 0.0),
            phase("load", 1.0, rows, cost::load(1, features), 16.0),
            phase("gradients", rounds, scores * rows, cost::gradients(1, self.hessians), 24.0),
            phase("histograms", trees * batches, trees * summed, cost::histograms(1, features), reduced),
            phase("splits", trees * batches, trees * nodes * self.bins, cost::splits(1), 0.0),
            phase("route", trees * batches, trees * rows * upper, cost::partition(1), 0.0),
            phase("subtrees", trees * finished.min(1.0), trees * finished, cost::subtrees(1, features), gathered),
            phase("scores", trees, scores * rows, cost::scores(1), 0.0),
            phase("metric", rounds, rounds * evaluated, cost::metric(1, self.outputs), 2e3),
        ]
    }

    /// The most bytes that one rank holds on the host.
    pub fn peak_bytes(&self, ranks: usize) -> f64 {
        let rows = (self.rows + self.validation_rows) / ranks as f64;
        let (features, outputs) = (self.features as f64, self.outputs as f64);
        // The bins by column, the target and the row's number.
        let binned = features + 12.0 + if self.is_weighted { 8.0 } else { 0.0 };
        let is_sketched = self.has_vector_leaves || self.gradient_sample < 1.0;
        let each = if self.hessians == Hessians::Unit && !is_sketched { 12.0 } else { 16.0 };
        // Each fit has the bins again by row, where narrow features share a byte. A sketch has derivatives, and each row's leaf.
        let working = 0.8 * features + 5.0 + outputs * each + if is_sketched { 12.0 } else { 0.0 };
        // Measuring classes keeps every row's probability for AUC, partly in memory that growing has given back.
        let ranking = if self.classifies { 6.0 * outputs.min(20.0) } else { 0.0 };
        let measuring = self.evaluated_share().unwrap_or(1.0) * (8.0 * outputs + ranking);
        let histograms = size_of::<GradientSums>() as f64 * self.bins * self.leaves.min(self.rows / 2500.0);
        let model = 2.0 * self.leaves * self.rounds * outputs * 100.0;
        let sample = 8.0 * features * self.rows.min(sample_rows(self.features) as f64);
        (rows * (binned + self.side_by_side * working + measuring) + histograms.min(100e6) + model).max(sample)
    }

    fn evaluated_share(&self) -> Option<f64> {
        Some(self.held_out + self.validation_rows / self.rows).filter(|&share| share > 0.0)
    }
}

/// The size of a linear model's fit, over all ranks.
#[derive(Debug, Clone, Copy)]
pub struct LinearFit {
    /// The rows.
    pub rows: f64,
    /// The features, categories included.
    pub features: usize,
    /// The categories among them.
    pub categories: usize,
    /// How it is fitted.
    pub method: LinearMethod,
}

/// A way to fit a linear model. `fits` counts one for each fold, and the final one.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum LinearMethod {
    Descent { epochs: f64, steps_in_epoch: f64 },
    SquaredElasticNet { fits: f64 },
    LogisticElasticNet { fits: f64 },
}

impl LinearFit {
    /// One rank's work.
    pub fn work(&self, ranks: usize) -> Vec<Phase> {
        let (rows, features) = (self.rows / ranks as f64, self.features);
        let (width, square) = (8.0 * (features + 1) as f64, 8.0 * ((features + 2) as f64).powi(2));
        let gram = |passes: f64| phase("gram", passes, passes * rows, cost::gram(1, features), square);
        let pass = cost::linear_gradient(1, features - self.categories, self.categories, 1);
        let gradient = |passes: f64, calls: f64| phase("gradient", calls, passes * rows, pass, width);
        let load = phase("load", 1.0, rows, cost::load_matrix(1, features + 1), 0.0);
        let standardise = phase("standardise", 1.0, rows, cost::standardise(1, features + 1), width);
        match self.method {
            LinearMethod::SquaredElasticNet { .. } => vec![gram(1.0)],
            LinearMethod::Descent { epochs, steps_in_epoch } => {
                vec![load, standardise, gradient(epochs, epochs * steps_in_epoch)]
            }
            LinearMethod::LogisticElasticNet { fits } => {
                let solves = if fits > 1.0 { 100.0 * fits } else { 10.0 };
                let passes = NEWTON_PASSES.0 * solves;
                vec![load, standardise, gradient(passes, passes), gram(NEWTON_PASSES.1 * solves)]
            }
        }
    }

    /// The most bytes that one rank of this many threads holds on the host.
    pub fn peak_bytes(&self, ranks: usize, threads: usize) -> f64 {
        match self.method {
            LinearMethod::SquaredElasticNet { fits } => {
                8.0 * fits * (threads + 2) as f64 * ((self.features + 2) as f64).powi(2)
            }
            _ => self.rows / ranks as f64 * (8 * self.features - 4 * self.categories + 16) as f64,
        }
    }
}
