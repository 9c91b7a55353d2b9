//! Tuning a Python function. Spaces, settings and results cross as JSON.

use std::path::PathBuf;
use std::sync::Arc;

use paceline::{Error, Parameters, Space, Tune};
use pyo3::prelude::*;
use serde_json::json;

use crate::job::{self, Resources};
use crate::measuring::Answer;
use crate::options::Settings;

/// A TOML file, or else its parameters as JSON; and more constraints.
#[derive(FromPyObject)]
pub struct Given(Option<PathBuf>, String, Vec<String>);

/// Searches. `function` takes a setting, and gives its value or the text of its failure.
#[pyfunction]
pub fn tune(
    py: Python<'_>,
    function: Py<PyAny>,
    space: Given,
    settings: Settings,
    resources: Resources,
) -> PyResult<Answer> {
    let (function, Given(file, parameters, constraints), tune) =
        (Arc::new(function), space, settings.given_to(Tune::new())?);
    let found = job::run(py, &resources, |runner, caller| {
        let space = match file {
            Some(path) => Space::read(path)?,
            None => Space::from_parameters(
                serde_json::from_str(&parameters).map_err(|error| Error::usage(error.to_string()))?,
            ),
        };
        let measure = |parameters: &Parameters| {
            let (function, setting) = (Arc::clone(&function), json!(parameters).to_string());
            let given =
                caller.ask(move |py| function.call1(py, (setting,))?.extract::<(Option<f64>, Option<String>)>(py));
            let (value, failure) = given.map_err(|error| error.to_string())?;
            failure.map_or(Ok(value), Err)
        };
        runner.tune_named("a Python function", &constraints.into_iter().fold(space, Space::constraint), &tune, measure)
    })?;
    Answer::new(py, found.answer)
}
