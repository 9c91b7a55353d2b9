//! Tuning a Python function. Spaces, settings and results cross as JSON.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use paceline::{Error, Parameters, Space, Tune};
use pyo3::prelude::*;
use serde_json::json;

use crate::error::raise;
use crate::job::{self, Resources};
use crate::measuring::Answer;
use crate::options::Settings;

/// A TOML file, or else its parameters as JSON; and more constraints.
#[derive(FromPyObject)]
pub struct Given(Option<PathBuf>, String, Vec<String>);

/// What a journal calls the target.
const IDENTITY: &str = "a Python function";

impl Given {
    fn space(self) -> paceline::Result<Space> {
        let Self(file, parameters, constraints) = self;
        let space = file.map_or_else(|| parsed(&parameters).map(Space::from_parameters), Space::read)?;
        Ok(constraints.into_iter().fold(space, Space::constraint))
    }
}

fn parsed(json: &str) -> paceline::Result<Parameters> {
    serde_json::from_str(json).map_err(|error| Error::usage(error.to_string()))
}

/// A search whose caller runs the trials. Any thread may call it.
#[pyclass(frozen, module = "paceline._native")]
pub struct Search(Mutex<paceline::Search>);

impl Search {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut paceline::Search) -> paceline::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))).map_err(raise)
    }
}

#[pymethods]
impl Search {
    #[new]
    fn new(py: Python<'_>, space: Given, settings: Settings) -> PyResult<Self> {
        let tune = settings.given_to(Tune::new())?;
        let search = py.detach(|| paceline::Search::named(IDENTITY, &space.space()?, &tune)).map_err(raise)?;
        crate::error::warn(py, search.answer().warnings()).map(|()| Self(Mutex::new(search)))
    }

    fn ask(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |search| Ok(json!(search.ask()?).to_string()))
    }

    fn tell(&self, py: Python<'_>, setting: &str, value: f64) -> PyResult<()> {
        self.with(py, |search| search.tell(&parsed(setting)?, value))
    }

    fn fail(&self, py: Python<'_>, setting: &str, cause: &str) -> PyResult<()> {
        self.with(py, |search| search.fail(&parsed(setting)?, cause))
    }

    fn pending(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |search| Ok(json!(search.pending()).to_string()))
    }

    fn answer(&self, py: Python<'_>) -> PyResult<Answer> {
        self.with(py, |search| Ok(Answer(search.answer())))
    }
}

/// Searches. `function` takes a setting, and gives its value or the text of its failure.
#[pyfunction]
pub fn tune(
    py: Python<'_>,
    function: Py<PyAny>,
    space: Given,
    settings: Settings,
    resources: Resources,
) -> PyResult<Answer> {
    let (function, tune) = (Arc::new(function), settings.given_to(Tune::new())?);
    let found = job::run(py, &resources, |runner, caller| {
        let measure = |parameters: &Parameters| {
            let (function, setting) = (Arc::clone(&function), json!(parameters).to_string());
            let given =
                caller.ask(move |py| function.call1(py, (setting,))?.extract::<(Option<f64>, Option<String>)>(py));
            let (value, failure) = given.map_err(|error| error.to_string())?;
            failure.map_or(Ok(value), Err)
        };
        runner.tune_named(IDENTITY, &space.space()?, &tune, measure)
    })?;
    Answer::new(py, found.answer)
}
