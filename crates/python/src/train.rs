//! Training.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use paceline::frontend::check_writable;
use paceline::{Derivatives, Round, Train};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;

use crate::cluster::{Cluster, Place};
use crate::error::raise;
use crate::job::{self, Caller, Resources};
use crate::matrix;
use crate::measuring::Answer;
use crate::model::Model;
use crate::options::Settings;
use crate::table::Data;

/// The training rows, any to validate on, the target and the options.
#[derive(FromPyObject)]
pub struct Training<'py>(Data<'py>, Option<Data<'py>>, String, Settings);

/// The callback, the custom loss, and the custom metric with its name and whether higher is better.
#[derive(FromPyObject)]
pub struct Functions(Option<Py<PyAny>>, Option<Py<PyAny>>, Option<(Py<PyAny>, String, bool)>);

/// Where to write the trace, and this process's place in a cluster.
#[derive(FromPyObject)]
pub struct Surroundings(Option<PathBuf>, Option<Place>);

/// The evaluation sets, and the name and cutoff of each of their further metrics.
#[derive(FromPyObject)]
pub struct Evaluation<'py>(Vec<Data<'py>>, Vec<(String, Option<u32>)>);

impl Evaluation<'_> {
    fn given_to(&self, mut train: Train, py: Python<'_>) -> PyResult<Train> {
        for set in &self.0 {
            train = train.evaluation_set(&set.source(py)?);
        }
        self.1
            .iter()
            .try_fold(train, |train, (name, cutoff)| Ok(train.evaluation_metric(name.parse().map_err(raise)?, *cutoff)))
    }
}

impl Training<'_> {
    pub fn job(&self, py: Python<'_>) -> PyResult<Train> {
        let Self(data, valid, target, settings) = self;
        let train = settings.given_to(Train::new(&data.source(py)?, target))?;
        Ok(valid.as_ref().map(|valid| valid.source(py)).transpose()?.iter().fold(train, Train::valid))
    }
}

impl Functions {
    /// If a function raises, the caller stops the job, so what the job is told does not matter.
    fn given_to(self, mut train: Train, caller: &Caller) -> Train {
        if let Some(callback) = self.0.map(Arc::new) {
            let caller = caller.clone();
            train = train.callback(move |&Round { number, metric, value, .. }| {
                let (callback, round) = (Arc::clone(&callback), (number, metric.to_owned(), value));
                match caller.ask(move |py| callback.call1(py, round)?.is_truthy(py)) {
                    Ok(true) => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                }
            });
        }
        if let Some(objective) = self.1.map(Arc::new) {
            let caller = caller.clone();
            train = train.objective(move |targets, scores| {
                let (objective, targets, scores) = (Arc::clone(&objective), targets.to_vec(), scores.to_vec());
                Ok(caller.ask(move |py| derive(objective.bind(py), &targets, &scores))?)
            });
        }
        if let Some((metric, name, maximize)) = self.2 {
            let (metric, caller) = (Arc::new(metric), caller.clone());
            train = train.custom_metric(name, maximize, move |rows| {
                let (metric, predictions) = (Arc::clone(&metric), rows.predictions.to_vec());
                let (targets, weights) = (rows.targets.to_vec(), rows.weights.map(<[f64]>::to_vec));
                Ok(caller.ask(move |py| {
                    let weights = weights.map(|weights| matrix::by_rows(py, &[weights])).transpose()?;
                    let given = (
                        matrix::by_rows(py, &[targets])?,
                        matrix::by_rows(py, &predictions)?,
                        predictions.len(),
                        weights,
                    );
                    metric.call1(py, given)?.extract(py)
                })?)
            });
        }
        train
    }
}

/// Trains a model, and gives it with what `train --json` would print.
#[pyfunction]
#[pyo3(signature = (training, functions, resources, surroundings, evaluation=None))]
pub fn train(
    py: Python<'_>,
    training: Training<'_>,
    functions: Functions,
    resources: Resources,
    surroundings: Surroundings,
    evaluation: Option<Evaluation<'_>>,
) -> PyResult<(Model, String)> {
    let Surroundings(trace, place) = surroundings;
    trace.as_deref().map_or(Ok(()), check_writable).map_err(raise)?;
    let (train, cluster) = (training.job(py)?, place.map(|place| Arc::new(Cluster { place, raised: OnceLock::new() })));
    let train = evaluation.iter().try_fold(train, |train, evaluation| evaluation.given_to(train, py))?;
    let trained = job::run(py, &resources, |runner, caller| {
        let runner = cluster.iter().fold(runner, |runner, cluster| runner.cluster(cluster.clone()));
        runner.train(&functions.given_to(train, &caller))
    });
    let trained = cluster.and_then(|cluster| Some(cluster.raised.get()?.clone_ref(py))).map_or(trained, Err)?;
    trace.map_or(Ok(()), |path| trained.run.save_trace(path)).map_err(raise)?;
    let summary = Answer::new(py, trained.answer())?.json();
    Ok((Model(trained.model), summary))
}

fn derive(objective: &Bound<'_, PyAny>, targets: &[f64], scores: &[Vec<f64>]) -> PyResult<Derivatives> {
    let py = objective.py();
    let given = objective.call1((matrix::by_rows(py, &[targets])?, matrix::by_rows(py, scores)?, scores.len()))?;
    let (gradients, hessians): (PyBuffer<f64>, PyBuffer<f64>) = given.extract()?;
    let [gradients, hessians] =
        [gradients.to_vec(py)?, hessians.to_vec(py)?].map(|flat| matrix::columns(&flat, scores.len()));
    Ok(Derivatives { gradients, hessians })
}

/// Fails if a new run must not write its checkpoint here.
#[pyfunction]
pub fn check_checkpoint(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    py.detach(|| paceline::frontend::check_checkpoint(&path)).map_err(raise)
}
