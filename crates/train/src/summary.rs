//! How a model came about, and how good it is.

use paceline_job::choices;
use paceline_learn::linear::elastic_net;
use paceline_model::{Learner, LossName, Model, NamedValues};
use paceline_tune::Tuned;
use serde::Serialize;

use crate::{Fit, Unseen};

/// What training found. It serialises to the keys of `paceline train --json`, and Python's `Summary` is read from those.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The search that chose the options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuned>,
    /// For trees, each feature's share of the total gain, from the greatest down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub importance: Option<NamedValues>,
    /// For a linear model, the score before any term.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intercept: Option<f64>,
    /// For a linear model, its terms in the data's own units.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coefficients: Option<NamedValues>,
    /// The kind of model.
    pub learner: Learner,
    /// What it minimises.
    pub loss: LossName,
    /// The rows trained on.
    pub rows: u64,
    /// The input rows that the filter left out.
    pub rows_filtered_out: u64,
    /// The input rows that have no target.
    pub rows_without_target: u64,
    /// The features' names.
    pub features: Vec<String>,
    /// Metrics on rows that the model has not seen. Empty if there were none.
    pub metrics: NamedValues,
    /// Which rows those are.
    pub metrics_on: Option<MeasuredOn>,
    /// How many.
    pub metrics_rows: u64,
    /// How the training rows were split to get them, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// The metrics of each fold of a cross-validation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folds: Vec<NamedValues>,
    /// Their standard deviation over the folds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics_spread: Option<NamedValues>,
    /// Metrics on the rows that the model was trained on, which flatter it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training_metrics: Option<NamedValues>,
    /// A forest's metrics, with each row predicted by the trees that did not draw it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_bag_metrics: Option<NamedValues>,
    /// The rounds or epochs that the model holds, past those of a model that was continued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<usize>,
    /// The elastic net's penalty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alpha: Option<f64>,
    /// Whether a linear model met its tolerance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub converged: Option<bool>,
    /// The metric after each round or epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curve: Option<Curve>,
    /// For each evaluation set, each of its metrics after each round.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub evaluation_curves: Vec<Vec<Curve>>,
    /// The penalties that the elastic net tried, from the strongest down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<PathPoint>,
    /// The filter that picks the validation rows, or else the training rows, from their source.
    #[doc(hidden)]
    #[serde(skip)]
    pub filter: Option<String>,
    /// A sample of the training rows behind `metrics`, as predicted by models that had not seen them.
    #[doc(hidden)]
    #[serde(skip)]
    pub unseen: Option<Unseen>,
}

/// A metric through training.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// Its name.
    pub metric: String,
    /// The rows that it was measured on; for training and out-of-bag rows, a sample of them.
    pub on: MeasuredOn,
    /// Its value after each round.
    pub values: Vec<f64>,
}

/// The elastic net at one penalty. Losses are the mean squared error or the log loss.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PathPoint {
    /// The penalty.
    pub alpha: f64,
    /// How many columns have a coefficient other than zero.
    pub nonzero: usize,
    /// The loss on the training rows.
    pub training_loss: f64,
    /// The cross-validated loss, unless the penalty was given.
    pub validation_loss: Option<f64>,
    /// Each feature's coefficient in the data's own units; for a category, the largest of its levels'.
    pub coefficients: Vec<f64>,
}

choices! {
    /// The rows that a metric comes from.
    MeasuredOn {
        /// Those that the user named.
        Validation "validation",
        /// A share that the measured model did not train on.
        Holdout "holdout",
        /// All, each predicted by the model of the other folds.
        CrossValidation "cross-validation",
        /// All, each predicted by the trees that did not draw it.
        OutOfBag "out-of-bag",
        /// Those that the model was trained on, which flatter it.
        Training "training",
    }
}

impl Curve {
    pub(crate) fn new(metric: &str, on: MeasuredOn, values: &[f64]) -> Self {
        Self { metric: metric.to_owned(), on, values: values.to_vec() }
    }
}

impl PathPoint {
    pub(crate) fn of(point: elastic_net::PathPoint) -> Self {
        let elastic_net::PathPoint { alpha, nonzero, training_loss, validation_loss, coefficients, .. } = point;
        Self { alpha, nonzero, training_loss, validation_loss, coefficients }
    }
}

impl Summary {
    /// What is known before the fit.
    pub(crate) fn new(fit: Fit<'_>) -> Self {
        let dataset = &fit.problem.dataset;
        Self {
            tuning: None,
            importance: None,
            intercept: None,
            coefficients: None,
            learner: fit.training.learner(),
            loss: fit.problem.loss.into(),
            rows: fit.problem.rows(),
            rows_filtered_out: dataset.filtered_out(),
            rows_without_target: dataset.training.found.without_target,
            features: dataset.encoding.names(),
            metrics: NamedValues::default(),
            metrics_on: None,
            metrics_rows: 0,
            split: None,
            folds: Vec::new(),
            metrics_spread: None,
            training_metrics: None,
            out_of_bag_metrics: None,
            rounds: None,
            alpha: None,
            converged: None,
            curve: None,
            evaluation_curves: Vec::new(),
            path: Vec::new(),
            filter: dataset.validation.as_ref().unwrap_or(&dataset.training).filter.clone(),
            unseen: None,
        }
    }

    /// Notes some metrics. The last to be noted on unseen rows are the model's score.
    pub(crate) fn record(&mut self, on: MeasuredOn, rows: u64, metrics: NamedValues) {
        match on {
            MeasuredOn::Training => return self.training_metrics = Some(metrics),
            MeasuredOn::OutOfBag => self.out_of_bag_metrics = Some(metrics.clone()),
            _ => {}
        }
        self.forget_score();
        (self.metrics, self.metrics_on, self.metrics_rows) = (metrics, Some(on), rows);
    }

    pub(crate) fn forget_score(&mut self) {
        (self.metrics, self.metrics_on, self.metrics_rows, self.metrics_spread) = Default::default();
        (self.split, self.folds, self.unseen) = Default::default();
    }

    pub(crate) fn has_metrics(&self) -> bool {
        self.metrics_on.is_some() || self.training_metrics.is_some()
    }

    /// Notes what the model has learned.
    pub(crate) fn describe(&mut self, model: &Model) {
        self.importance = model.ranked_importance();
        let linear = model.coefficients().map(|found| (found.intercept, found.terms.into_iter().collect()));
        (self.intercept, self.coefficients) = linear.unzip();
    }
}
