//! A job's errors and warnings as Python's.

use paceline_jobs::options::DECLARATIONS;
use paceline_jobs::{Error, ErrorKind};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// The flags that are keywords too, beside the training options.
const OTHER_FLAGS: [&str; 9] =
    ["budget", "strategy", "learn-from", "target", "valid", "threads", "device", "format", "objective"];
const INFERENCE_FLAGS: [&str; 10] =
    ["evidence", "task", "method", "damping", "iterations", "memory", "chooser", "nodes", "labels", "coupling"];

/// The message with each of the command's flags spelled as its keyword.
pub fn reworded(message: &str) -> String {
    let mut pieces = message.split("--");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |so_far, piece| {
        let end = piece.find(|own: char| !own.is_ascii_alphanumeric() && own != '-').unwrap_or(piece.len());
        let (flag, rest) = piece.split_at(end);
        let is_known = OTHER_FLAGS.contains(&flag)
            || INFERENCE_FLAGS.contains(&flag)
            || DECLARATIONS.iter().any(|own| own.flag == flag);
        if is_known { format!("{so_far}`{}`{rest}", flag.replace('-', "_")) } else { format!("{so_far}--{piece}") }
    })
}

/// An instance of a class in `paceline._errors`.
pub fn exception(class: &str, message: &str) -> PyErr {
    Python::attach(|py| {
        let made = py.import("paceline._errors").and_then(|errors| errors.call_method1(class, (message,)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn raise(error: Error) -> PyErr {
    let message = reworded(&error.to_string());
    let class = match error.kind() {
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(message),
        ErrorKind::Usage => "UsageError",
        ErrorKind::Data => "DataError",
        ErrorKind::Format => "FormatError",
        ErrorKind::Io | ErrorKind::ClosedPipe => "FileError",
        ErrorKind::Device => "DeviceError",
        _ => "Error",
    };
    exception(class, &message)
}

pub fn warn(py: Python<'_>, warnings: &[String]) -> PyResult<()> {
    warnings.iter().try_for_each(|own| py.import("paceline._errors")?.call_method1("warn", (reworded(own),)).map(drop))
}
