//! Tuning a Python function. Spaces, settings and results cross as JSON.

use std::path::PathBuf;

use paceline_jobs::report::{Report, tuning};
use paceline_jobs::{Error, ErrorKind};
use paceline_tune::{Goal, Outcome, Parameters, Search, Spec, Status, Target};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::error::warn;
use crate::job::{self, Caller, Resources};

/// The keywords of `paceline.tune`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Asked {
    /// A TOML file, or else `space` holds its structure.
    file: Option<PathBuf>,
    space: String,
    constraints: Vec<String>,
    maximize: Option<bool>,
    budget: usize,
    strategy: String,
    seed: u64,
    repeats: usize,
    journal: Option<PathBuf>,
    learn_from: Vec<PathBuf>,
    report: Option<PathBuf>,
}

/// A function from a setting to its value, or to the text of its failure.
struct Function<'a, 'b>(&'a Py<PyAny>, &'b Caller<'a>);

impl Target for Function<'_, '_> {
    fn identity(&self) -> Value {
        "a Python function".into()
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> paceline_tune::Result<Outcome> {
        let (function, setting) = (self.0, json!(parameters).to_string());
        Ok(
            match self.1.ask(move |py| function.call1(py, (setting,))?.extract::<(Option<f64>, Option<String>)>(py))? {
                (Some(value), _) => Outcome::of(value),
                (None, Some(failure)) => Outcome::without(Status::Failed, failure),
                (None, None) => Outcome::without(Status::Silent, "it returned None"),
            },
        )
    }
}

/// Searches, and gives what `tune --json` would print.
#[pyfunction]
pub fn tune(py: Python<'_>, function: Py<PyAny>, asked: Asked, resources: Resources) -> PyResult<String> {
    let usage = |problem: String| Error::new(ErrorKind::Usage, problem);
    let found = job::run(py, &resources, |context, caller| {
        let mut spec = match &asked.file {
            Some(path) => Spec::read(path)?,
            None => Spec::of(serde_json::from_str(&asked.space).map_err(|error| usage(error.to_string()))?),
        };
        spec.constraints.extend_from_slice(&asked.constraints);
        let goal = spec.goal(asked.maximize.map(|maximize| Goal::new("value", maximize)), Goal::new("value", false))?;
        if !goal.limits.is_empty() {
            return Err(usage("a function gives only one number, so its space cannot have `limits`".into()));
        }
        asked.report.as_deref().map_or(Ok(()), paceline_files::check_writable)?;
        let search = Search {
            budget: asked.budget,
            strategy: asked.strategy.parse().map_err(usage)?,
            seed: asked.seed,
            repeats: asked.repeats,
            journal: asked.journal.clone(),
            learn_from: asked.learn_from.clone(),
            cancel: context.cancel.clone(),
            progress: context.progress,
        };
        let found = search.run(&spec.space()?, &goal, &mut Function(&function, caller))?;
        asked.report.as_deref().map_or(Ok(()), |path| Report::of_tuning("a function", &found).save(path))?;
        found.failure().map_or(Ok(found), |cause| Err(Error::new(ErrorKind::Data, cause)))
    })?;
    warn(py, &found.warnings)?;
    Ok(Value::Object(tuning::fields(&found)).to_string())
}
