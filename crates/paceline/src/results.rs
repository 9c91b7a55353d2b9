//! What jobs give back.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use crate::{Answer, Message, Model, NamedValues, Result, Spelling, Summary};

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
    /// All that is known of the training. It serialises to the keys of `paceline train --json`.
    pub summary: Summary,
    /// The job's record.
    pub run: Run,
}

impl Trained {
    pub(crate) fn new(paceline_train::Trained { model, summary, run }: paceline_train::Trained) -> Self {
        Self {
            model: Model::new(model),
            rows: summary.rows,
            metrics: by_name(&summary.metrics),
            curve: summary.curve.as_ref().map(|curve| curve.values.clone()).unwrap_or_default(),
            summary,
            run: Run::new(run),
        }
    }

    /// Writes the model file, and adds the time that takes to the trace.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let started = Instant::now();
        self.model.save(path)?;
        self.run.record.trace.append("save", started.elapsed().as_secs_f64());
        Ok(())
    }

    /// What `paceline train` prints.
    pub fn answer(&self) -> Answer {
        Answer::of_training(self.model.fitted(), &self.summary, &self.run.record)
    }
}

/// Columns of results, with a row for each input row, in input order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Predictions {
    /// Each column's name: those of [`Model::prediction_columns`], or those of the SHAP values.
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
    ordered: NamedValues,
}

impl Evaluation {
    pub(crate) fn new(paceline_model::Evaluation { rows, metrics, run }: paceline_model::Evaluation) -> Self {
        Self { rows, metrics: by_name(&metrics), run: Run::new(run), ordered: metrics }
    }

    /// The metrics in the order in which they are shown.
    #[doc(hidden)]
    pub fn ordered_metrics(&self) -> &NamedValues {
        &self.ordered
    }

    /// What `paceline eval` prints.
    pub fn answer(&self) -> Answer {
        Answer::of_evaluation(self.rows, &self.ordered, &self.run.record)
    }
}

/// What a job reports beside its result.
#[derive(Debug, Clone)]
pub struct Run {
    pub(crate) record: paceline_job::Run,
    warnings: Vec<String>,
}

impl Run {
    pub(crate) fn new(record: paceline_job::Run) -> Self {
        Self { warnings: record.warnings.iter().map(|warning| warning.spelled(Spelling::Rust)).collect(), record }
    }

    /// What the user should know, such as rows that were left out.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The same warnings, for a front end that spells the names of options in its own way.
    pub fn messages(&self) -> &[Message] {
        &self.record.warnings
    }

    /// The rows that it read, or a graph's variables.
    pub fn rows(&self) -> u64 {
        self.record.trace.rows
    }

    /// What it computed on.
    pub fn device(&self) -> &str {
        &self.record.trace.device
    }

    /// How long it took.
    pub fn seconds(&self) -> f64 {
        self.record.trace.seconds
    }

    /// The seconds in each phase.
    pub fn phases(&self) -> Vec<(&str, f64)> {
        self.record.trace.phases()
    }

    /// Its device and seconds, as the command prints them.
    pub fn timing(&self) -> Answer {
        let mut answer = Answer::default();
        answer.timing(&self.record.trace);
        answer
    }

    /// Writes its trace, as `--trace` does.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        self.record.save_trace(path.as_ref())
    }
}

fn by_name(values: &NamedValues) -> BTreeMap<String, f64> {
    values.iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
