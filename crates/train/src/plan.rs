//! The settings of a training: what was asked for, and defaults that follow the size of the table for the rest.

use paceline_job::{Error, Result, message, option, some_of};
use paceline_learn::binning::BinParams;
use paceline_learn::linear::{self, descent, elastic_net};
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;
use paceline_learn::trees::rounds::Stopping;
use paceline_learn::trees::{LeafValues, TreeParams, boost, forest};
use paceline_model::{Learner, metrics_for};

use crate::{Effort, Options, Problem, Training, Validation, boosting, constraints};

/// The rounds of a forest, and of boosting where nothing can be validated.
const UNVALIDATED_ROUNDS: usize = 100;

/// From this many rows on, a tenth more of them hardly changes the first trees.
const AMPLE_ROWS: u64 = 200_000;

/// The share of the validated rounds that the refit of such a table keeps.
const KEPT_SHARE: f64 = 0.8;

/// Every setting of a fit, with no default left open.
#[derive(Clone)]
pub struct Plan {
    /// The learner, with its settings.
    pub method: Method,
    /// The rows on which the model is measured.
    pub validation: Validation,
    /// When the rounds of trees end.
    pub stopping: Stopping,
    /// The share of the rounds grown on a holdout that the refit begins with, if it does not start afresh.
    pub kept_share: Option<f64>,
    /// How trees bin numbers.
    pub bins: BinParams,
    /// Where every random choice comes from.
    pub seed: u64,
}

/// A learner's settings.
#[derive(Clone)]
#[allow(missing_docs, reason = "the variants are the learners")]
#[allow(clippy::large_enum_variant, reason = "a training has only one")]
pub enum Method {
    Boost(boost::Settings<'static>),
    Forest(forest::Settings),
    ElasticNet(elastic_net::Settings),
    Descent(descent::Settings),
}

impl Method {
    /// Whether one tree serves all classes.
    pub fn has_vector_leaves(&self) -> bool {
        match self {
            Self::Boost(boost) => boost.has_vector_leaves(),
            Self::Forest(forest) => forest.has_vector_leaves(),
            Self::ElasticNet(_) | Self::Descent(_) => false,
        }
    }

    /// The share of the rows on which splits are chosen, if they are sampled by gradient.
    pub fn gradient_sample(&self) -> Option<f64> {
        if let Self::Boost(boost) = self { boost.samples_by_gradient().then_some(boost.gradient_sample) } else { None }
    }
}

impl Plan {
    /// Fills in the defaults that suit a table of this many `rows`.
    pub fn choose(training: &Training, problem: &Problem<'_>, rows: u64) -> Result<Self> {
        let (options, validation) = (&training.options, Validation::choose(training, problem, rows));
        let method = match training.learner() {
            Learner::Forest => Method::Forest(forest(options, problem, rows)),
            Learner::ElasticNet => Method::ElasticNet(elastic_net(options, problem.loss)),
            Learner::Descent => Method::Descent(descent(options, problem.loss)),
            _ => Method::Boost(boosting::settings(training, problem, rows)),
        };
        // The latest rows may differ from all others, so every tree must have seen them.
        let is_ample = rows >= AMPLE_ROWS && problem.dataset.order.times.is_none() && validation.holdout().is_some();
        let is_free = matches!(training.effort(), Some(Effort::Quick | Effort::Normal))
            && options.holdout.is_none()
            && options.patience.is_none()
            && options.tune.is_none();
        Ok(Self {
            kept_share: (is_ample && is_free).then_some(KEPT_SHARE),
            stopping: stopping(training, (problem.loss, rows), validation, &method)?,
            method,
            validation,
            bins: BinParams::new(options.bins.map_or_else(|| usual_bins(problem, rows), |bins| bins as usize)),
            seed: options.seed.unwrap_or(0),
        })
    }
}

/// Breiman's defaults: a third of the features and five rows a leaf for numbers, their square root and one for classes.
fn forest(options: &Options, problem: &Problem<'_>, rows: u64) -> forest::Settings {
    let classes = problem.dataset.encoding.labels.as_ref().map(|labels| labels.count());
    let features = problem.dataset.features() as f64;
    let params = TreeParams {
        leaves: options.leaves.map(|leaves| leaves as usize),
        min_leaf_rows: options
            .min_leaf_rows
            .map_or(if classes.is_some() { 1 } else { (rows / 20).clamp(1, 5) }, u64::from),
        min_level_rows: min_level_rows(problem, 5),
        column_sample: options.column_sample.unwrap_or(if classes.is_some() {
            1.0 / features.sqrt()
        } else {
            1.0 / 3.0
        }),
        ..tree_params(options, problem)
    };
    forest::Settings {
        classes,
        params,
        leaf_values: leaf_values(options),
        row_sample: options.row_sample,
        seed: options.seed.unwrap_or(0),
    }
}

fn leaf_values(options: &Options) -> LeafValues {
    if options.leaf_values == Some(crate::LeafValues::Vector) { LeafValues::Vector } else { LeafValues::Scalar }
}

fn stopping(
    training: &Training,
    (loss, rows): (Loss, u64),
    validation: Validation,
    method: &Method,
) -> Result<Stopping> {
    let (options, validated) = (&training.options, validation != Validation::None);
    let usual =
        training.hooks.metric.as_ref().map_or(loss.metric(), |custom| Metric::Custom { maximize: custom.maximize });
    let metric = options.metric.map_or(Ok(usual), |asked| metric_of(loss, asked))?;
    let patience = options.patience.map(|rounds| rounds as usize).filter(|_| validated);
    Ok(match (options.trees, method) {
        (None, Method::Boost(settings)) if validated => {
            boosting::stopping(training, (rows, settings.learning_rate), patience, metric)
        }
        (trees, _) => Stopping::new(trees.map_or(UNVALIDATED_ROUNDS, |rounds| rounds as usize), patience, metric),
    })
}

/// The metric of this name, with the loss's parameters.
pub fn metric_of(loss: Loss, asked: crate::Metric) -> Result<Metric> {
    let suitable = metrics_for(loss);
    suitable.iter().find(|metric| metric.name() == asked.to_string()).copied().ok_or_else(|| {
        let names = some_of(suitable.iter().map(|metric| metric.name()));
        Error::usage(message!(option("metric").with(asked), " does not apply to this loss; its metrics are {names}"))
    })
}

/// A set split can fit noise in each of its levels, so rare ones stay with the unknown. What is rare depends on the table:
/// never a hundredth of its rows, nor half of what the feature's average level has.
pub fn min_level_rows(problem: &Problem<'_>, most: u64) -> Vec<u64> {
    let rows = problem.rows();
    let levels = problem
        .dataset
        .encoding
        .dictionaries
        .iter()
        .map(|levels| levels.as_ref().map_or(1, |levels| levels.values().len().max(1)));
    levels.map(|levels| (rows / levels as u64 / 2).max(3).min(rows / 100).clamp(1, most)).collect()
}

pub fn tree_params(options: &Options, problem: &Problem<'_>) -> TreeParams {
    let mut monotone = problem.monotone.clone();
    monotone.resize(if monotone.is_empty() { 0 } else { problem.dataset.encoding.columns() }, None);
    TreeParams {
        depth: options.depth.unwrap_or(u32::MAX),
        // A leaf must exceed this, and one of just the given weight must pass although hessians are rounded to 32 bits.
        min_leaf_hessian: options.min_leaf_weight.unwrap_or(0.0) * (1.0 - 1e-6),
        min_gain: options.min_gain.unwrap_or(0.0),
        barred: problem.barred.model.clone(),
        tree_column_sample: options.tree_column_sample.unwrap_or(1.0),
        interactions: constraints::of_columns(&problem.interactions, &problem.dataset.encoding),
        monotone,
        ..TreeParams::default()
    }
}

fn linear_loss(loss: Loss) -> linear::Loss {
    if loss == Loss::Logistic { linear::Loss::Logistic } else { linear::Loss::Squared }
}

fn elastic_net(options: &Options, loss: Loss) -> elastic_net::Settings {
    let default = elastic_net::Settings::default();
    elastic_net::Settings {
        loss: linear_loss(loss),
        alpha: options.alpha,
        l1_ratio: options.l1_ratio.unwrap_or(default.l1_ratio),
        folds: options.folds.map_or(default.folds, |folds| folds as usize),
        standardize: !options.no_standardize,
        tolerance: options.tolerance.unwrap_or(default.tolerance),
        seed: options.seed.unwrap_or(0),
        ..default
    }
}

fn descent(options: &Options, loss: Loss) -> descent::Settings {
    let default = descent::Settings::default();
    descent::Settings {
        loss: linear_loss(loss),
        step_size: options.learning_rate,
        momentum: options.momentum,
        batch_rows: options.batch_rows,
        max_epochs: options.epochs.map(|epochs| epochs as usize),
        tolerance: options.tolerance.unwrap_or(default.tolerance),
        l2: options.l2.unwrap_or(default.l2),
        seed: options.seed.unwrap_or(0),
        ..default
    }
}

/// A histogram of a short, wide table would be many times the table, with hardly a row in each bin.
fn usual_bins(problem: &Problem<'_>, rows: u64) -> usize {
    ((1 << 20) / problem.dataset.features()).max(rows as usize / 4).clamp(32, 256)
}
