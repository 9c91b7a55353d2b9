//! Running jobs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use paceline_job::Context;
use paceline_model::Written;
use paceline_runtime::{Cancel, Collective};
use paceline_table::Source;

use crate::{Data, Evaluation, Model, Predictions, Result, Run, Train, Trained};

type Watcher = dyn Fn(&Progress<'_>) + Send + Sync;
type Writer = fn(&paceline_model::Model, &Source, Option<&Path>, &[String], &Context<'_>) -> Result<Written>;

/// Runs jobs on the resources that it is given. It holds no threads between jobs.
#[derive(Clone, Default)]
#[must_use]
pub struct Runner {
    pub(crate) threads: Option<usize>,
    pub(crate) ranks: Option<usize>,
    pub(crate) device: Option<String>,
    pub(crate) stop: Stop,
    pub(crate) watcher: Option<Arc<Watcher>>,
    pub(crate) expectation: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    pub(crate) cluster: Option<Arc<dyn Collective + Send>>,
}

/// Stops jobs from another thread. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Stop(pub(crate) Cancel);

impl Stop {
    /// Makes running and later jobs fail with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted), after saving
    /// any checkpoint.
    pub fn stop(&self) {
        self.0.cancel();
    }

    /// The flag that [`Self::stop`] sets, for a signal handler to set instead.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.flag()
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
        self.within(|context| paceline_train::train(&train.0, context)).map(Trained::new)
    }

    /// Every row's predictions, as [`Model::prediction_columns`] names them.
    pub fn predict(&self, model: &Model, data: &Data) -> Result<Predictions> {
        self.predict_share(model, data, (0, 1))
    }

    /// The same for one of several shares of the rows, as a Dask worker takes.
    #[doc(hidden)]
    pub fn predict_share(&self, model: &Model, data: &Data, share: (usize, usize)) -> Result<Predictions> {
        let model = model.fitted();
        let found = self.within(|context| paceline_model::predict_share(model, &data.0, share, context))?;
        Ok(Predictions { names: model.prediction_columns(), columns: found.columns, run: Run::new(found.run) })
    }

    /// Streams the `keep` columns and the predictions to a `.csv` or `.parquet` file, as `paceline predict` does.
    pub fn predict_to_file(&self, model: &Model, data: &Data, out: impl AsRef<Path>, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::predict_to_file, (model, data), Some(out.as_ref()), keep)
    }

    /// The same as CSV on standard output.
    pub fn predict_to_stdout(&self, model: &Model, data: &Data, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::predict_to_file, (model, data), None, keep)
    }

    /// Measures a model on the rows that have a target and pass the SQL predicate, if there is one.
    pub fn eval(&self, model: &Model, data: &Data, filter: Option<&str>) -> Result<Evaluation> {
        self.within(|context| paceline_model::evaluate(model.fitted(), &data.0, filter, context)).map(Evaluation::new)
    }

    /// Every row's exact SHAP values: `base` and a `shap_` column for each feature, which add up to the row's score.
    pub fn explain(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let model = model.fitted();
        let found = self.within(|context| paceline_model::explain(model, &data.0, context))?;
        Ok(Predictions { names: model.explanation_columns(), columns: found.columns, run: Run::new(found.run) })
    }

    /// Every row's features, with each category as its position among the levels.
    #[doc(hidden)]
    pub fn feature_values(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let found = self.within(|context| paceline_model::feature_values(model.fitted(), &data.0, context))?;
        Ok(Predictions { names: model.features(), columns: found.columns, run: Run::new(found.run) })
    }

    /// Streams the `keep` columns and the SHAP values to a `.csv` or `.parquet` file, as `paceline explain` does.
    pub fn explain_to_file(&self, model: &Model, data: &Data, out: impl AsRef<Path>, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::explain_to_file, (model, data), Some(out.as_ref()), keep)
    }

    /// The same as CSV on standard output.
    pub fn explain_to_stdout(&self, model: &Model, data: &Data, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::explain_to_file, (model, data), None, keep)
    }

    /// Every row as the numbers that an export takes, under the names of [`Model::matrix_columns`]. A category is its
    /// code, and NaN is missing or unknown.
    pub fn transform(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let found = self.within(|context| paceline_model::transform(model.fitted(), &data.0, context))?;
        Ok(Predictions { names: model.matrix_columns(), columns: found.columns, run: Run::new(found.run) })
    }

    /// Streams the `keep` columns and those numbers to a `.csv` or `.parquet` file, as `paceline transform` does.
    pub fn transform_to_file(&self, model: &Model, data: &Data, out: impl AsRef<Path>, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::transform_to_file, (model, data), Some(out.as_ref()), keep)
    }

    /// The same as CSV on standard output.
    pub fn transform_to_stdout(&self, model: &Model, data: &Data, keep: &[&str]) -> Result<Run> {
        self.stream(paceline_model::transform_to_file, (model, data), None, keep)
    }

    /// Every row's `offset`, which an export takes beside the matrix of [`Self::transform`].
    pub fn offsets(&self, model: &Model, data: &Data) -> Result<Predictions> {
        let found = self.within(|context| paceline_model::offsets(model.fitted(), &data.0, context))?;
        Ok(Predictions { names: vec!["offset".to_owned()], columns: found.columns, run: Run::new(found.run) })
    }

    fn stream(&self, write: Writer, (model, data): (&Model, &Data), out: Option<&Path>, keep: &[&str]) -> Result<Run> {
        let keep: Vec<String> = keep.iter().map(|&name| name.to_owned()).collect();
        self.within(|context| write(model.fitted(), &data.0, out, &keep, context)).map(|written| Run::new(written.run))
    }

    /// Runs `job` with these resources.
    pub(crate) fn within<T>(&self, job: impl FnOnce(&Context<'_>) -> Result<T>) -> Result<T> {
        let progress = |paceline_runtime::Progress { stage, done, total, metric }: paceline_runtime::Progress<'_>| {
            self.watcher.iter().for_each(|watcher| watcher(&Progress { stage, done, total, metric }));
        };
        let device = self.device.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        job(&Context {
            threads: self.threads,
            device,
            ranks: self.ranks,
            cluster: self.cluster.as_deref().map(|cluster| cluster as _),
            cancel: self.stop.0.clone(),
            progress: Some(&progress),
            expectation: self.expectation.as_deref().map(|listener| listener as _),
        })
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
