//! `paceline._native`, the half of the Python package that is Rust. Internal; `python/paceline` is the public half, and
//! `_native.pyi` there states what this one offers.
//!
//! A job runs on threads of its own without the interpreter's lock. Whatever it needs of Python, but for a cluster's
//! exchanges, it asks of the thread that called it.
#![cfg(feature = "bindings")]

mod belief;
mod cluster;
mod error;
mod images;
mod job;
mod matrix;
mod model;
mod table;
mod train;
mod tune;

use std::ffi::OsString;
use std::path::PathBuf;

use paceline_jobs::options::{DECLARATIONS, Shape};
use pyo3::prelude::*;

/// Runs the command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| paceline::cli::run(arguments))
}

/// Each training option's keyword, how it is written, and its help.
#[pyfunction]
fn declarations() -> Vec<(String, &'static str, &'static str)> {
    let shape = |shape| match shape {
        Shape::Switch => "switch",
        Shape::One => "one",
        Shape::List => "list",
        Shape::Repeated => "repeated",
    };
    DECLARATIONS.iter().map(|own| (own.flag.replace('-', "_"), shape(own.shape), own.help)).collect()
}

/// Writes a file beside its place, and renames it there.
#[pyfunction]
fn replace(path: PathBuf, contents: &[u8]) -> PyResult<()> {
    paceline_files::replace(&path, |out| out.write_all(contents)).map_err(|error| error::raise(error.into()))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<belief::Graph>()?;
    module.add_class::<belief::Inference>()?;
    module.add_class::<images::ImageBatches>()?;
    module.add_class::<images::Images>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(replace, module)?)?;
    module.add_function(wrap_pyfunction!(declarations, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune, module)?)?;
    module.add_function(wrap_pyfunction!(images::available_threads, module)?)?;
    module.add_function(wrap_pyfunction!(images::check_writable, module)?)?;
    module.add_function(wrap_pyfunction!(images::report_fine_tuning, module)?)?;
    module.add_function(wrap_pyfunction!(train::train, module)?)
}
