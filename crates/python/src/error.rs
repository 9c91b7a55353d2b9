//! A job's errors and warnings as Python's.

use std::collections::HashMap;

use paceline::{Error, ErrorKind, Message, Spelling};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// The message with each option spelled as its keyword, or as the parameter that an estimator has for it.
pub fn spelled(message: Message) -> String {
    let names: HashMap<String, String> = Python::attach(|py| {
        py.import("paceline._errors")?.getattr("parameter_names")?.call_method0("get")?.extract::<Option<_>>()
    })
    .unwrap_or_default()
    .unwrap_or_default();
    message.renamed(|flag| names.get(&flag.replace('-', "_")).cloned()).spelled(Spelling::Python)
}

/// An instance of a class in `paceline._errors`.
pub fn exception(class: &str, message: &str) -> PyErr {
    Python::attach(|py| {
        let made = py.import("paceline._errors").and_then(|errors| errors.call_method1(class, (message,)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn raise(error: Error) -> PyErr {
    let message = spelled(error.message());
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

pub fn warn(py: Python<'_>, warnings: &[Message]) -> PyResult<()> {
    for warning in warnings {
        py.import("paceline._errors")?.call_method1("warn", (spelled(warning.clone()),))?;
    }
    Ok(())
}
