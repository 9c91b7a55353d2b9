//! Training.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::OnceLock;

use paceline_jobs::options::Options;
use paceline_jobs::{Context, Hooks, Round, Trained, Training};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cluster::{Cluster, Place};
use crate::error::{raise, warn};
use crate::job::{self, Resources};
use crate::matrix;
use crate::model::{Model, by_name};
use crate::table::Data;

/// The callback and the custom loss.
#[derive(FromPyObject)]
pub struct Functions(Option<Py<PyAny>>, Option<Py<PyAny>>);

/// The training rows, and any to validate on.
#[derive(FromPyObject)]
pub struct Rows<'py>(Data<'py>, Option<Data<'py>>);

/// Where to write the trace, and this process's place in a cluster.
#[derive(FromPyObject)]
pub struct Surroundings(Option<PathBuf>, Option<Place>);

/// Trains a model, and gives it with its summary. `settings` are keywords and their values as text.
#[pyfunction]
pub fn train<'py>(
    py: Python<'py>,
    rows: Rows<'py>,
    target: String,
    settings: Vec<(String, String)>,
    functions: Functions,
    resources: Resources,
    surroundings: Surroundings,
) -> PyResult<(Model, Bound<'py, PyDict>)> {
    let (Rows(data, valid), Surroundings(trace, place)) = (rows, surroundings);
    trace.as_deref().map_or(Ok(()), paceline_files::check_writable).map_err(|error| raise(error.into()))?;
    let mut options = Options::default();
    for (keyword, text) in &settings {
        options.set(&keyword.replace('_', "-"), text).map_err(raise)?;
    }
    let valid = valid.as_ref().map(|valid| valid.source(py)).transpose()?;
    let training = Training { data: data.source(py)?, valid, target, options };
    let Functions(callback, objective) = &functions;
    let cluster = place.map(|place| Cluster { place, raised: OnceLock::new() });
    let trained = job::run(py, &resources, |context, caller| {
        let after_round = callback.as_ref().map(|callback| {
            move |Round { number, metric, value }| {
                let stops = caller.ask(move |py| callback.call1(py, (number, metric, value))?.is_truthy(py))?;
                Ok(if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            }
        });
        let derivatives = objective.as_ref().map(|objective| {
            move |targets: &[f64], scores: Vec<Vec<f64>>| {
                let targets = targets.to_vec();
                caller.ask(move |py| derive(objective.bind(py), &targets, &scores))
            }
        });
        let hooks = Hooks {
            after_round: after_round.as_ref().map(|own| own as _),
            derivatives: derivatives.as_ref().map(|own| own as _),
        };

        let context = Context { cluster: cluster.as_ref().map(|own| own as _), ..context.clone() };
        paceline_jobs::train_with(&training, hooks, &context)
    });
    let Trained { model, summary, run } = cluster.and_then(|own| own.raised.into_inner()).map_or(trained, Err)?;
    trace.map_or(Ok(()), |path| run.save_trace(&path)).map_err(raise)?;
    warn(py, &run.warnings)?;

    let (found, measured) = (PyDict::new(py), summary.measured.first());
    found.set_item("rows", summary.rows)?;
    found
        .set_item("metrics", by_name(py, measured.iter().flat_map(|own| &own.metrics).map(|(m, x)| (m.name(), *x)))?)?;
    found.set_item("measured_on", measured.map(|own| own.on.to_string()))?;
    found.set_item("curve", summary.curve.map(|curve| curve.values).unwrap_or_default())?;
    found.set_item("rounds", summary.rounds)?;
    found.set_item("alpha", summary.alpha)?;
    found.set_item("path", summary.path.iter().map(|own| (own.alpha, own.validation_loss)).collect::<Vec<_>>())?;
    let tuned = PyDict::new(py);
    for (name, value) in summary.tuned.iter().filter_map(|found| found.best()).flat_map(|best| &best.parameters) {
        tuned.set_item(name.replace('-', "_"), py.import("json")?.call_method1("loads", (value.to_string(),))?)?;
    }
    found.set_item("tuned", tuned)?;
    found.set_item("device", &run.trace.device)?;
    found.set_item("seconds", by_name(py, [("total", run.trace.seconds)].into_iter().chain(run.trace.phases()))?)?;
    let (exchanging, waiting) = run.trace.overhead();
    found.set_item("ranks", run.trace.ranks)?;
    found.set_item("communication", by_name(py, [("exchanging", exchanging), ("waiting", waiting)].into_iter())?)?;
    Ok((Model::from(model), found))
}

fn derive(objective: &Bound<'_, PyAny>, targets: &[f64], scores: &[Vec<f64>]) -> PyResult<[Vec<Vec<f64>>; 2]> {
    let py = objective.py();
    let given = objective.call1((matrix::by_rows(py, &[targets])?, matrix::by_rows(py, scores)?, scores.len()))?;
    let (gradients, hessians): (PyBuffer<f64>, PyBuffer<f64>) = given.extract()?;
    Ok([gradients.to_vec(py)?, hessians.to_vec(py)?].map(|values| matrix::columns(&values, scores.len())))
}
