//! `paceline._native`, the half of the Python package that is Rust. Internal; `python/paceline` is the public half, and
//! `_native.pyi` there states what this one offers. It is a client of the crates `paceline` and `paceline-images` alone.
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
mod measuring;
mod model;
mod options;
mod table;
mod train;
mod tune;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// It lets the command, which this module holds too, say that memory ran out.
#[global_allocator]
static ALLOCATOR: paceline::cli::Allocator = paceline::cli::Allocator;

/// Runs the command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| paceline::cli::run(arguments))
}

/// Writes a file beside its place, and renames it there.
#[pyfunction]
fn replace(py: Python<'_>, path: PathBuf, contents: &[u8]) -> PyResult<()> {
    py.detach(|| paceline::frontend::replace(&path, contents)).map_err(error::raise)
}

/// A whole file or object, or `None` if there is none.
#[pyfunction]
fn read_if_present(py: Python<'_>, path: PathBuf) -> PyResult<Option<Vec<u8>>> {
    py.detach(|| paceline::frontend::read_if_present(&path)).map_err(error::raise)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let folders = module.py().import("sys")?.getattr("path")?.try_iter()?;
    paceline::frontend::set_python_path(folders.filter_map(|folder| folder.ok()?.extract().ok()).collect());
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<belief::Cases>()?;
    module.add_class::<belief::Graph>()?;
    module.add_class::<belief::Inference>()?;
    module.add_class::<images::ImageBatches>()?;
    module.add_class::<images::Images>()?;
    module.add_class::<measuring::Answer>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<tune::Search>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(read_if_present, module)?)?;
    module.add_function(wrap_pyfunction!(replace, module)?)?;
    module.add_function(wrap_pyfunction!(options::declarations, module)?)?;
    module.add_function(wrap_pyfunction!(measuring::compare, module)?)?;
    module.add_function(wrap_pyfunction!(measuring::forecast_inference, module)?)?;
    module.add_function(wrap_pyfunction!(measuring::forecast_trace, module)?)?;
    module.add_function(wrap_pyfunction!(measuring::forecast_training, module)?)?;
    module.add_function(wrap_pyfunction!(measuring::scale, module)?)?;
    module.add_function(wrap_pyfunction!(tune::tune, module)?)?;
    module.add_function(wrap_pyfunction!(images::available_threads, module)?)?;
    module.add_function(wrap_pyfunction!(train::check_checkpoint, module)?)?;
    module.add_function(wrap_pyfunction!(images::check_writable, module)?)?;
    module.add_function(wrap_pyfunction!(images::report_fine_tuning, module)?)?;
    module.add_function(wrap_pyfunction!(train::train, module)?)
}
