//! A job's declared options as Python's keywords.

use paceline::{Compare, Declared, Forecast, Infer, Scale, Shape, Train, Tune};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use crate::error::raise;

/// Each keyword with each of its values, as text.
#[derive(FromPyObject)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// The job with these options.
    pub fn given_to<Job: Declared>(&self, mut job: Job) -> PyResult<Job> {
        for (keyword, text) in &self.0 {
            job.set(&keyword.trim_end_matches('_').replace('_', "-"), text).map_err(raise)?;
        }
        Ok(job)
    }
}

/// The keyword of each of a job's options, how it is written, and its help.
#[pyfunction]
pub fn declarations(job: &str) -> PyResult<Vec<(String, &'static str, &'static str)>> {
    let options = match job {
        "train" => Train::OPTIONS,
        "infer" => Infer::OPTIONS,
        "tune" => Tune::OPTIONS,
        "forecast" => Forecast::OPTIONS,
        "scale" => Scale::OPTIONS,
        "compare" => Compare::OPTIONS,
        _ => return Err(PyKeyError::new_err(job.to_owned())),
    };
    let shape = |shape| match shape {
        Shape::Switch => "switch",
        Shape::One => "one",
        Shape::List => "list",
        Shape::Repeated | Shape::Several => "repeated",
    };
    let keyword = |flag: &str| if flag == "from" { "from_".into() } else { flag.replace('-', "_") };
    Ok(options.iter().map(|declared| (keyword(declared.flag), shape(declared.shape), declared.help)).collect())
}
