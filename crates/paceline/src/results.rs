//! What jobs give back.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Model, Result};

/// What training gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// The rows trained on.
    pub rows: u64,
    /// Metrics by name on rows that the model has not seen: validation, holdout, cross-validation or out-of-bag rows.
    /// Empty if there were none.
    pub metrics: BTreeMap<String, f64>,
    /// The watched metric after each round or epoch.
    pub curve: Vec<f64>,
    /// The job's record.
    pub run: Run,
}

/// Columns of results, with a row for each input row, in input order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Predictions {
    /// Each column's name: `prediction`, or `probability_<label>` for each class, or those of the SHAP values.
    pub names: Vec<String>,
    /// The columns.
    pub columns: Vec<Vec<f64>>,
    /// The job's record.
    pub run: Run,
}

/// How well a model predicts some rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Evaluation {
    /// The rows measured.
    pub rows: u64,
    /// Metrics by name; NaN where one is undefined.
    pub metrics: BTreeMap<String, f64>,
    /// The job's record.
    pub run: Run,
}

/// A linear model in the data's own units.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Coefficients {
    /// The score before any term.
    pub intercept: f64,
    /// A number's slope under its name, and a category's levels as `name=level` and `name=(missing)`.
    pub terms: Vec<(String, f64)>,
}

/// What a job reports beside its result.
#[derive(Debug, Clone)]
pub struct Run(pub(crate) paceline_jobs::Run);

impl Run {
    /// What the user should know, such as rows that were left out.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// What it computed on.
    pub fn device(&self) -> &str {
        &self.0.trace.device
    }

    /// How long it took.
    pub fn seconds(&self) -> f64 {
        self.0.trace.seconds
    }

    /// The seconds in each phase.
    pub fn phases(&self) -> Vec<(&str, f64)> {
        self.0.trace.phases()
    }

    /// Writes its trace, as `--trace` does.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save_trace(path.as_ref())
    }
}

impl Model {
    /// Writes one self-contained HTML page with its importance or coefficients, as `paceline explain --report` does.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        paceline_jobs::report::Report::of_model(&self.0).save(path.as_ref())
    }
}
