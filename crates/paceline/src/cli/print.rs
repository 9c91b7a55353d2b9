//! Printing an answer.

use std::io::Write;

use serde_json::Value;

use crate::{Answer, Error, ErrorKind, Result, Spelling};

/// Prints the warnings to standard error, and the table or the JSON to standard output. Then gives the answer's failure.
pub fn print(answer: &Answer, json: bool) -> Result<()> {
    let warnings: Vec<String> = answer.warnings().iter().map(|warning| warning.spelled(Spelling::Command)).collect();
    for warning in &warnings {
        let _ = writeln!(std::io::stderr(), "warning: {}", warning.replace(char::is_control, " "));
    }
    let text = if json {
        let mut fields = answer.json().clone();
        fields.insert("warnings".into(), warnings.into());
        Value::Object(fields).to_string() + "\n"
    } else {
        answer.to_string()
    };
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| {
        let kind = if error.kind() == std::io::ErrorKind::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Io };
        Error::new(kind, format!("cannot write to standard output: {error}"))
    })?;
    answer.failure().map_or(Ok(()), |failure| Err(failure.clone()))
}
