//! A training's size, and the work and memory that follow from it before any of it has been done.
//!
//! The counts are those that the learners trace. Where they depend on the data, as a tree's do, they are typical ones.

use paceline_forecast::{Plan, Step};
use paceline_learn::loss::Loss;
use paceline_learn::trees::Growth;

use super::data::Data;
use super::{Training, defaults};
use crate::forecast::{PROGRAM_BYTES, stated};
use crate::options::Learner;
use crate::{Context, Result};

/// Typical numbers of rounds where the run finds its own: boosting's at a rate of 0.1, and descent's.
const USUAL_ROUNDS: f64 = 400.0;
const USUAL_EPOCHS: f64 = 60.0;
/// The passes that the logistic elastic net makes for each fit along its path, and how many of them build a Gram matrix.
const NEWTON_PASSES: (f64, f64) = (3.0, 0.3);

/// The memory of a thread's decoders for each column.
const DECODER_BYTES: f64 = 0.15e6;

/// The size of a training.
#[derive(Debug, Clone)]
pub struct Shape {
    pub learner: Learner,
    /// The rows that train or are held out, and those of other sources that validate.
    pub rows: f64,
    validating: f64,
    /// The share of `rows` that is held out.
    held: f64,
    pub features: f64,
    categories: f64,
    bins: f64,
    loss: Loss,
    is_weighted: bool,
    /// The fits that are made side by side.
    folds: f64,
    growth: Growth,
    /// The rounds or epochs, and whether that is more than a guess.
    pub rounds: f64,
    pub knows_rounds: bool,
    /// The leaves of a tree.
    pub leaves: f64,
    steps_in_epoch: f64,
}

impl Shape {
    /// From the rows that the context's rehearsal reads.
    pub fn glance(training: &Training, context: &Context<'_>) -> Result<Self> {
        training.check()?;
        let earlier = training.options.continue_from.as_deref().map(crate::Model::load).transpose()?;
        context
            .alone()
            .run(|rank| Self::of(training, &Data::survey(training, earlier.as_ref(), &mut Vec::new(), rank)?))
    }

    pub(super) fn of(training: &Training, data: &Data) -> Result<Self> {
        let (options, learner, rows) = (&training.options, training.learner(), data.nominal_rows as f64);
        let magnification = rows / data.training.found.rows as f64;
        let cross_validates = defaults::cross_validates(training, data.nominal_rows);
        let (growth, rounds, folds) = match learner {
            Learner::Boost => {
                let own = defaults::boosting(training, data, data.loss)?;
                let usual = (USUAL_ROUNDS * 0.1 / own.learning_rate).min(options.trees.map_or(5000.0, f64::from));
                let rounds = options.trees.filter(|_| options.patience.is_none()).map(f64::from).ok_or(usual);
                (own.growth, rounds, if cross_validates { defaults::FOLDS as f64 + 1.0 } else { 1.0 })
            }
            Learner::Forest => {
                (defaults::forest(training, data)?.growth, Ok(options.trees.map_or(100.0, f64::from)), 1.0)
            }
            Learner::ElasticNet => {
                (Growth::default(), Ok(0.0), options.alpha.map_or(options.folds.map_or(5.0, f64::from) + 1.0, |_| 1.0))
            }
            Learner::Descent => (Growth::default(), Err(USUAL_EPOCHS.min(options.epochs.map_or(1e4, f64::from))), 1.0),
        };
        let levels = data.encoding.dictionaries.iter().map(|own| own.as_ref().map(|own| own.values().len() as f64));
        // About half of a real table's numbers have few distinct values.
        let bins = levels.clone().map(|levels| levels.unwrap_or(0.6 * f64::from(options.bins.unwrap_or(256)))).sum();
        let by_depth = 2f64.powf(f64::from(growth.depth.min(8)) + 0.8 * f64::from(growth.depth.clamp(8, 60) - 8));
        let leaves = growth.leaves.map_or(by_depth, |leaves| by_depth.min(leaves as f64));
        Ok(Self {
            learner,
            rows,
            validating: data.validation.as_ref().map_or(0.0, |census| census.found.rows as f64 * magnification),
            held: options.holdout.or(defaults::holdout(training, data.nominal_rows)).unwrap_or(0.0),
            features: data.encoding.dictionaries.len() as f64,
            categories: levels.flatten().count() as f64,
            bins,
            loss: data.loss,
            is_weighted: options.weight.is_some() || options.balance_classes,
            folds,
            leaves: leaves.min(0.35 * rows / growth.min_leaf_rows as f64).max(1.0),
            growth,
            rounds: rounds.unwrap_or_else(|guess| guess),
            knows_rounds: rounds.is_ok(),
            steps_in_epoch: options.batch_rows.map_or(1.0, |each| (rows / each as f64).ceil()),
        })
    }

    /// The same job on `rows` rows and for `rounds` rounds.
    pub fn resized(&self, rows: f64, rounds: f64) -> Self {
        let (validating, leaves) = (self.validating * rows / self.rows, self.leaves.min(0.35 * rows).max(1.0));
        Self { rows, validating, rounds, leaves, ..self.clone() }
    }

    /// Whether a tree has more levels on more rows.
    pub fn has_unbounded_trees(&self) -> bool {
        self.learner == Learner::Forest
            && self.growth.leaves.is_none()
            && f64::from(self.growth.depth) > 1.5 * self.rows.log2()
    }

    pub fn outputs(&self) -> f64 {
        self.loss.outputs() as f64
    }

    /// One rank's work once the rows have been counted.
    pub fn remaining_work(&self, ranks: usize) -> Vec<Step> {
        let (rows, features) = ((self.rows + self.validating) / ranks as f64, self.features);
        let mut work = match self.learner {
            Learner::Boost | Learner::Forest => self.tree_work(rows),
            Learner::ElasticNet | Learner::Descent => self.linear_work(rows),
        };
        work.extend(self.evaluation(ranks));
        let sample = 8.0 * features * rows.min(131_072.0 / ranks as f64);
        work.iter_mut()
            .filter(|step| step.phase == "cuts")
            .for_each(|step| (step.exchanges, step.bytes_exchanged) = (3, sample as u64));
        work
    }

    /// All of one rank's work.
    pub fn work(&self, ranks: usize) -> Vec<Step> {
        let counted = (self.rows + self.validating) / ranks as f64 * (self.categories + 1.0);
        [vec![stated("count", 1.0, [counted, 8.0 * counted], 1e4)], self.remaining_work(ranks)].concat()
    }

    /// The pass that measures the finished model, if there is one.
    pub fn evaluation(&self, ranks: usize) -> Option<Step> {
        let is_linear = matches!(self.learner, Learner::ElasticNet | Learner::Descent);
        let (read, scored) = match self.validating > 0.0 {
            true => (self.validating, self.validating),
            false if self.held > 0.0 => (self.rows, self.held * self.rows),
            false if is_linear && self.folds == 1.0 => (self.rows, self.rows),
            false => return None,
        };
        let trees = if is_linear { 1.0 } else { self.rounds * self.outputs() };
        Some(stated("evaluate", 1.0, [scored * trees, 8.0 * read * self.features].map(|all| all / ranks as f64), 1e3))
    }

    fn tree_work(&self, rows: f64) -> Vec<Step> {
        let (features, rounds) = (self.features, self.rounds * self.folds);
        let trees = rounds * self.outputs();
        let is_best_first = self.growth.leaves.is_some();
        let levels = (1.3 * self.leaves.log2()).clamp(1.0, f64::from(self.growth.depth).max(1.0));
        // Below this level a node is small, and is finished from its rows.
        let upper = if is_best_first { levels } else { levels.min((self.rows / 400.0).log2().max(1.0)) };
        let (nodes, batches) = if is_best_first {
            (2.0 * self.leaves, self.leaves / 3.0)
        } else {
            (upper.exp2().min(2.0 * self.leaves), upper)
        };
        let (summed, finished) = (rows * (1.0 + 0.17 * upper), if upper < levels { rows } else { 0.0 });
        let watched = if self.validating + self.held > 0.0 {
            rows * (self.validating / self.rows + self.held)
        } else {
            rows.min(32_768.0)
        };
        let each = |phase, calls: f64, items: f64, [operations, bytes]: [f64; 2], sent: f64| {
            stated(phase, trees * calls, [trees * items * operations, trees * items * bytes], sent)
        };
        vec![
            stated("cuts", 1.0, [rows * features, 8.0 * rows * features], 0.0),
            stated("bin", 1.0, [rows * features, rows * (9.0 * features + 16.0)], 0.0),
            stated("load", 1.0, [rows * features, rows * (2.0 * features + 16.0)], 16.0),
            each("gradients", 1.0, rows, [1.0, if self.has_unit_hessians() { 20.0 } else { 24.0 }], 24.0),
            // Half the nodes are smaller children, and about half their bins are occupied.
            each("histograms", batches, summed, [features, features + 8.0], nodes * self.bins * 4.0 / batches),
            each("splits", batches, nodes * self.bins, [1.0, 24.0], 0.0),
            each("route", batches, rows * upper, [1.0, 2.0], 0.0),
            each(
                "subtrees",
                finished.min(1.0),
                finished,
                [features, 4.0 * (features + 4.0)],
                2.0 * finished * (features + 4.0),
            ),
            each("scores", 1.0, rows, [1.0, 16.0], 0.0),
            each("metric", 1.0 / self.outputs(), watched, [1.0, 16.0], 2e3),
        ]
    }

    fn linear_work(&self, rows: f64) -> Vec<Step> {
        let (columns, width) = (self.features + 2.0, 8.0 * (self.features + 1.0));
        let gram = |passes: f64| {
            stated(
                "gram",
                passes,
                [passes * rows * columns * (columns + 1.0) / 2.0, passes * rows * 8.0 * columns],
                8.0 * columns * columns,
            )
        };
        let gradient = |passes: f64, calls| {
            stated("gradient", calls, [passes * rows * 2.0 * columns, passes * rows * width], width)
        };
        let mut work = vec![
            stated("load", 1.0, [rows * self.features, 16.0 * rows * self.features], 0.0),
            stated("standardise", 1.0, [4.0 * rows * self.features, 32.0 * rows * self.features], width),
        ];
        match (self.learner, self.loss) {
            (Learner::Descent, _) => work.push(gradient(self.rounds, self.rounds * self.steps_in_epoch)),
            (_, Loss::Logistic) => {
                let fits = if self.folds > 1.0 { 100.0 * self.folds } else { 10.0 };
                work.extend([gradient(NEWTON_PASSES.0 * fits, NEWTON_PASSES.0 * fits), gram(NEWTON_PASSES.1 * fits)]);
            }
            _ => work = vec![gram(1.0)],
        }
        work
    }

    fn has_unit_hessians(&self) -> bool {
        self.learner == Learner::Boost && self.loss.has_unit_hessian() && !self.is_weighted
    }

    /// The most memory that one rank takes on the host.
    pub fn peak_bytes(&self, plan: &Plan) -> u64 {
        let (rows, features, outputs) =
            ((self.rows + self.validating) / plan.ranks as f64, self.features, self.outputs());
        let classifies = matches!(self.loss, Loss::Logistic | Loss::Softmax(_));
        let reading = DECODER_BYTES * plan.threads as f64 * features.min(120.0 + features / 3.0);
        // Measuring classes keeps every row's probability for AUC, partly in memory that growing has given back.
        let ranking = if classifies { 6.0 * outputs.min(20.0) } else { 0.0 };
        let own = match self.learner {
            Learner::ElasticNet if !classifies => {
                8.0 * self.folds * (plan.threads + 2) as f64 * (features + 2.0).powi(2)
            }
            Learner::ElasticNet | Learner::Descent => rows * (8.0 * features - 4.0 * self.categories + 16.0),
            Learner::Boost | Learner::Forest => {
                // The bins by column and again by row, where narrow features share a byte; the target; the row's number.
                let binned = 1.8 * features + 12.0 + if self.is_weighted { 8.0 } else { 0.0 };
                let working = 5.0 + outputs * if self.has_unit_hessians() { 12.0 } else { 16.0 };
                let measured =
                    if self.validating + self.held > 0.0 { self.held + self.validating / self.rows } else { 1.0 };
                let histograms = (24.0 * self.bins * self.leaves.min(self.rows / 2500.0)).min(100e6);
                let model = 2.0 * self.leaves * self.rounds * outputs * 100.0;
                let sample = 8.0 * features * self.rows.min((8.4e6 / features).clamp(16_384.0, 131_072.0));
                let growing =
                    rows * (binned + self.folds * working + measured * (8.0 * outputs + ranking)) + histograms;
                (growing + model).max(sample)
            }
        };
        (PROGRAM_BYTES + reading + own) as u64
    }
}
