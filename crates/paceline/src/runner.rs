//! Running jobs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use paceline_jobs::Context;
use paceline_runtime::Cancel;

use crate::{Data, Evaluation, Model, Predictions, Result, Run, Train, Trained};

type Watcher = dyn Fn(&Progress<'_>) + Send + Sync;

/// Runs jobs on the resources that it is given. It holds no threads between jobs.
#[derive(Clone, Default)]
#[must_use]
pub struct Runner {
    threads: Option<usize>,
    ranks: Option<usize>,
    device: Option<String>,
    stop: Stop,
    watcher: Option<Arc<Watcher>>,
}

/// Stops jobs from another thread. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Stop(Cancel);

impl Stop {
    /// Makes running and later jobs fail with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted), after saving
    /// any checkpoint.
    pub fn stop(&self) {
        self.0.cancel();
    }
}

/// How far a job has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What it is doing, such as `boosting`.
    pub stage: &'a str,
    /// Steps finished in this stage.
    pub done: u64,
    /// Steps expected, which early stopping revises.
    pub total: u64,
    /// The name and latest value of the metric that is watched.
    pub metric: Option<(&'a str, f64)>,
}

impl Runner {
    /// All the CPUs that the process may use, and a GPU where that pays.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Train and evaluate as this many ranks within the process, each with its share of the rows and threads.
    pub fn ranks(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// `auto`, `cpu`, `cuda` or `rocm`; `cuda:1` for a second card, and `cuda:0,1` for two.
    pub fn device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Obey this.
    pub fn stop_on(self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    /// Call this, on one of the job's threads, as the job advances.
    pub fn on_progress(self, watcher: impl Fn(&Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    /// Trains a model.
    pub fn train(&self, train: &Train) -> Result<Trained> {
        let paceline_jobs::Trained { model, summary, run } =
            self.within(|context| paceline_jobs::train(&train.0, context))?;
        Ok(Trained {
            model: Model(model),
            rows: summary.rows,
            metrics: summary.validated().map(|measured| by_name(&measured.metrics)).unwrap_or_default(),
            curve: summary.curve.map(|curve| curve.values).unwrap_or_default(),
            run: Run(run),
        })
    }

    /// Every row's value, or its probability for each class.
    pub fn predict(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let found = self.within(|context| paceline_jobs::predict(&model.0, &data.0, context))?;
        Ok(Predictions { names: model.0.prediction_columns(), columns: found.columns, run: Run(found.run) })
    }

    /// Streams the `keep` columns and the predictions to a `.csv` or `.parquet` file, as `paceline predict` does.
    pub fn predict_to_file(&self, model: &Model, data: &Data, out: impl AsRef<Path>, keep: &[&str]) -> Result<Run> {
        let keep: Vec<String> = keep.iter().map(|&name| name.to_owned()).collect();
        let written = self
            .within(|context| paceline_jobs::predict_to_file(&model.0, &data.0, Some(out.as_ref()), &keep, context))?;
        Ok(Run(written.run))
    }

    /// Measures a model on the rows that have a target and pass the SQL predicate, if there is one.
    pub fn eval(&self, model: &Model, data: &Data, filter: Option<&str>) -> Result<Evaluation> {
        let found = self.within(|context| paceline_jobs::evaluate(&model.0, &data.0, filter, context))?;
        Ok(Evaluation { rows: found.rows, metrics: by_name(&found.metrics), run: Run(found.run) })
    }

    /// Every row's exact SHAP values: `base` and a `shap_` column for each feature, which add up to the row's score.
    pub fn explain(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let found = self.within(|context| paceline_jobs::explain(&model.0, &data.0, context))?;
        Ok(Predictions { names: model.0.explanation_columns(), columns: found.columns, run: Run(found.run) })
    }

    pub(crate) fn within<T>(&self, job: impl FnOnce(&Context<'_>) -> Result<T>) -> Result<T> {
        let progress = |paceline_runtime::Progress { stage, done, total, metric }: paceline_runtime::Progress<'_>| {
            self.watcher.iter().for_each(|watcher| watcher(&Progress { stage, done, total, metric }));
        };
        let device = self.device.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        let (threads, ranks, cancel) = (self.threads, self.ranks, self.stop.0.clone());
        job(&Context { threads, ranks, device, cancel, progress: Some(&progress), ..Context::default() })
    }
}

impl std::fmt::Debug for Runner {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = out.debug_struct("Runner");
        fields
            .field("threads", &self.threads)
            .field("ranks", &self.ranks)
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}

fn by_name(metrics: &[(paceline_learn::metric::Metric, f64)]) -> BTreeMap<String, f64> {
    metrics.iter().map(|(metric, value)| (metric.name().to_owned(), *value)).collect()
}
