//! A job's result as a table for the terminal, as JSON, and as a page.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use paceline_job::{Error, Message, Result, Run, Trace, counted};
use paceline_model::NamedValues;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Grid, Report};

/// What the command shows of a job. It displays as the command's table.
#[derive(Default, Clone)]
pub struct Answer {
    lines: Vec<String>,
    fields: Map<String, Value>,
    warnings: Vec<Message>,
    failure: Option<Error>,
    page: Option<Arc<dyn Fn() -> Report + Send + Sync>>,
}

impl Answer {
    /// What `--json` prints, but for the warnings.
    pub fn json(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// What the user should know.
    pub fn warnings(&self) -> &[Message] {
        &self.warnings
    }

    /// Why the job failed although it has something to show, as when every trial of a search failed.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Writes the page of a forecast, a calibration, a scaling, a comparison or a search, as `--report` does.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        self.page.as_ref().ok_or_else(|| Error::usage("this result has no page"))?().save(path.as_ref())
    }
}

#[doc(hidden)]
impl Answer {
    /// One that starts with a job's warnings.
    pub fn of_run(run: &Run) -> Self {
        Self::warning(run.warnings.clone())
    }

    /// One that starts with these warnings.
    pub fn warning(warnings: Vec<Message>) -> Self {
        Self { warnings, ..Self::default() }
    }

    /// Adds a warning.
    pub fn warn(&mut self, warning: impl Into<Message>) {
        self.warnings.push(warning.into());
    }

    /// Marks the job as failed.
    pub fn fail(&mut self, error: Error) {
        self.failure = Some(error);
    }

    /// Adds another's lines and keys after its own, and its warnings before.
    pub fn extend(&mut self, more: Self) {
        self.lines.extend(more.lines);
        self.fields.extend(more.fields);
        self.warnings.splice(..0, more.warnings);
    }

    pub(crate) fn with_page(self, page: impl Fn() -> Report + Send + Sync + 'static) -> Self {
        Self { page: Some(Arc::new(page)), ..self }
    }

    /// Adds a blank line, unless the table is empty.
    pub(crate) fn separate(&mut self) {
        self.lines.extend((!self.lines.is_empty()).then(String::new));
    }

    /// Adds a line without a label.
    pub fn text(&mut self, text: &str) {
        self.lines.push(text.replace(char::is_control, " ").trim_end().to_owned());
    }

    /// Adds rows in columns, with the first aligned left and the others right.
    pub fn grid(&mut self, Grid(rows): &Grid) {
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(120);
        let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
        for row in rows {
            let cell = |(column, (cell, &width))| {
                if column == 0 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            };
            self.text(&row.iter().zip(&widths).enumerate().map(cell).collect::<Vec<_>>().join("  "));
        }
    }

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
    pub fn field(&mut self, key: &str, value: impl Serialize) {
        self.fields.insert(key.to_owned(), serde_json::json!(value));
    }

    /// Adds every key of a value that serialises to an object.
    pub fn fields(&mut self, value: impl Serialize) {
        if let Value::Object(fields) = serde_json::json!(value) {
            self.fields.extend(fields);
        }
    }

    /// Adds the device and the seconds by phase to both.
    pub fn timing(&mut self, trace: &Trace) {
        let mut phases = trace.phases();
        self.field("device", trace.device.as_str());
        self.field(
            "seconds",
            NamedValues::from_iter([("total", trace.seconds)].into_iter().chain(phases.iter().copied())),
        );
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
            self.field("communication", NamedValues::from_iter([("exchanging", exchanging), ("waiting", waiting)]));
            self.line(
                "communication",
                format_args!("{:.1}% exchanging, {:.1}% waiting", 100.0 * exchanging, 100.0 * waiting),
            );
        }
    }
}

impl Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Answer").field("json", &self.fields).field("warnings", &self.warnings).finish_non_exhaustive()
    }
}
