//! What the commands that measure other things share: their arguments, and tables in columns.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use paceline_jobs::Context;
use paceline_jobs::report::{Grid, Report};

use super::Running;
use super::answer::Answer;
use crate::Result;

/// The page of a command that has no device or trace of its own.
#[derive(Args)]
pub struct Paged {
    /// Write one self-contained page with plots
    #[arg(long, value_name = "FILE.html", help_heading = "Running")]
    report: Option<PathBuf>,
}

impl Paged {
    /// Checks that the page and the other outputs can be written, and would replace no input.
    pub fn check(&self, inputs: &[PathBuf], outputs: &[Option<&Path>]) -> Result<()> {
        let running = Running { device: "cpu".into(), trace: None, report: self.report.clone() };
        running.context(Context::default(), &[inputs], outputs).map(drop)
    }

    pub fn write(&self, make: impl FnOnce() -> Report) -> Result<()> {
        self.report.as_deref().map_or(Ok(()), |path| make().save(path))
    }
}

pub fn pair(text: &str) -> std::result::Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub fn positive(text: &str) -> std::result::Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| *number > 0.0 && number.is_finite())
        .ok_or("it must be a positive number".into())
}

pub fn duration(text: &str) -> std::result::Result<Duration, String> {
    Duration::try_from_secs_f64(positive(text)?).map_err(|error| error.to_string())
}

impl Answer {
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
}
