//! What a command prints: the same result as a table and as JSON.

use std::fmt::Display;
use std::io::{ErrorKind as Io, Write};

use paceline_jobs::Trace;
pub use paceline_jobs::report::{counted, figure};
use paceline_learn::metric::Metric;
use serde_json::{Map, Value};

use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Answer {
    pub lines: Vec<String>,
    pub fields: Map<String, Value>,
    pub warnings: Vec<String>,
    /// Why the command fails although it has an answer.
    pub failure: Option<Error>,
}

impl Answer {
    /// Adds a line to the table. Names from files cannot break it or steer the terminal.
    pub fn line(&mut self, label: impl Display, text: impl Display) {
        self.lines
            .push(format!("{:<17} {text}", label.to_string()).replace(char::is_control, " ").trim_end().to_owned());
    }

    /// Adds a line for each name, with the label on the first.
    pub fn list(&mut self, label: &str, entries: &[(&str, String)]) {
        let width = entries.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(60);
        for (index, (name, value)) in entries.iter().enumerate() {
            self.line(if index == 0 { label } else { "" }, format_args!("{name:<width$}  {value}"));
        }
    }

    /// Adds a key to the JSON.
    pub fn field(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    /// Adds the device and the seconds by phase to both.
    pub fn timing(&mut self, trace: &Trace) {
        let mut phases = trace.phases();
        self.field("device", trace.device.as_str());
        self.field("seconds", object([("total", trace.seconds)].into_iter().chain(phases.iter().copied())));
        phases.sort_by(|a, b| b.1.total_cmp(&a.1));
        phases.retain(|(_, seconds)| *seconds >= 0.005_f64.max(0.02 * trace.seconds));
        let place = match (trace.ranks, counted(trace.threads as u64, "thread")) {
            (1, threads) => threads,
            (ranks, threads) => format!("{ranks} ranks of {threads}"),
        };
        self.line("seconds", format_args!("{:.2} on {} with {place}", trace.seconds, trace.device));
        if !phases.is_empty() {
            self.line(
                "",
                phases.iter().map(|(phase, seconds)| format!("{phase} {seconds:.2}")).collect::<Vec<_>>().join(", "),
            );
        }
        if trace.ranks > 1 {
            let (exchanging, waiting) = trace.overhead();
            self.field("ranks", trace.ranks);
            self.field("communication", object([("exchanging", exchanging), ("waiting", waiting)]));
            self.line(
                "communication",
                format_args!("{:.1}% exchanging, {:.1}% waiting", 100.0 * exchanging, 100.0 * waiting),
            );
        }
    }

    pub fn print(mut self, json: bool) -> Result<()> {
        for warning in &self.warnings {
            let _ = writeln!(std::io::stderr(), "warning: {}", warning.replace(char::is_control, " "));
        }
        let text = if json {
            self.fields.insert("warnings".into(), self.warnings.into());
            Value::Object(self.fields).to_string() + "\n"
        } else {
            self.lines.into_iter().map(|line| line + "\n").collect()
        };
        let mut out = std::io::stdout().lock();
        out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|error| {
            let kind = if error.kind() == Io::BrokenPipe { ErrorKind::ClosedPipe } else { ErrorKind::Io };
            Error::new(kind, format!("cannot write to standard output: {error}"))
        })?;
        self.failure.map_or(Ok(()), Err)
    }
}

/// Names and numbers as a JSON object. A number that is not finite becomes null.
pub fn object(entries: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Value {
    Value::Object(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
}

pub fn metrics_object(metrics: &[(Metric, f64)]) -> Value {
    object(metrics.iter().map(|(metric, value)| (metric.name(), *value)))
}

pub fn metrics_line(metrics: &[(Metric, f64)]) -> String {
    metrics
        .iter()
        .map(|(metric, value)| format!("{} {}", metric.name(), figure(*value)))
        .collect::<Vec<_>>()
        .join("   ")
}
