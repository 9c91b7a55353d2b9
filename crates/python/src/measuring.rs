//! Forecasts, scaling and comparisons.

use std::path::PathBuf;

use paceline::{Compare, Forecast, Infer, Inference, Runner, Scale};
use pyo3::prelude::*;

use crate::belief::Files;
use crate::error::{raise, warn};
use crate::job::{self, Resources};
use crate::options::Settings;
use crate::train::Training;

/// What a job found, as the command would print it.
#[pyclass(frozen, module = "paceline._native")]
pub struct Answer(pub paceline::Answer);

impl Answer {
    /// Passes on the warnings.
    pub fn new(py: Python<'_>, answer: paceline::Answer) -> PyResult<Self> {
        warn(py, answer.warnings()).map(|()| Self(answer))
    }
}

#[pymethods]
impl Answer {
    pub fn json(&self) -> String {
        serde_json::Value::Object(self.0.json().clone()).to_string()
    }

    fn table(&self) -> String {
        self.0.to_string()
    }

    fn save_report(&self, path: PathBuf) -> PyResult<()> {
        self.0.save_report(path).map_err(raise)
    }
}

fn answer(
    py: Python<'_>,
    resources: &Resources,
    job: impl FnOnce(Runner) -> paceline::Result<paceline::Answer> + Send,
) -> PyResult<Answer> {
    Answer::new(py, job::run(py, resources, |runner, _| job(runner))?)
}

#[pyfunction]
pub fn forecast_training(
    py: Python<'_>,
    training: Training<'_>,
    settings: Settings,
    resources: Resources,
) -> PyResult<Answer> {
    let (train, forecast) = (training.job(py)?, settings.given_to(Forecast::new())?);
    answer(py, &resources, |runner| runner.forecast_training(&train, &forecast))
}

/// `job` is the graph's files, a file of evidence, and the options of inference.
#[pyfunction]
pub fn forecast_inference(
    py: Python<'_>,
    job: (Files, Option<PathBuf>, Settings),
    settings: Settings,
    resources: Resources,
) -> PyResult<Answer> {
    let ((files, evidence, options), forecast) = (job, settings.given_to(Forecast::new())?);
    let inference = evidence
        .into_iter()
        .fold(Inference::new(files.try_into()?, options.given_to(Infer::new())?), Inference::evidence);
    answer(py, &resources, |runner| runner.forecast_inference(&inference, &forecast))
}

#[pyfunction]
pub fn forecast_trace(py: Python<'_>, trace: PathBuf, settings: Settings, resources: Resources) -> PyResult<Answer> {
    let forecast = settings.given_to(Forecast::new())?;
    answer(py, &resources, |runner| runner.forecast_trace(trace, &forecast))
}

#[pyfunction]
pub fn scale(py: Python<'_>, command: Vec<String>, settings: Settings, resources: Resources) -> PyResult<Answer> {
    let scale = settings.given_to(Scale::new())?;
    answer(py, &resources, |runner| runner.scale(&Vec::from_iter(command.iter().map(String::as_str)), &scale))
}

#[pyfunction]
pub fn compare(py: Python<'_>, files: Vec<PathBuf>, settings: Settings, resources: Resources) -> PyResult<Answer> {
    let compare = settings.given_to(Compare::new())?;
    answer(py, &resources, |runner| runner.compare(files, &compare))
}
