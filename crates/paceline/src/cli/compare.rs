//! `paceline compare`.

use std::path::PathBuf;

use clap::Args;
use paceline_forecast::Peaks;
use paceline_forecast::compare::KernelOptions;
use paceline_jobs::report::{Report, comparison};
use serde_json::json;

use super::answer::Answer;
use super::measuring::{Paged, pair, positive};
use crate::{Error, ErrorKind, Result};

const TABLES: &str = "Kernel tables";

#[derive(Args)]
pub struct Compare {
    /// Traces, or CSV tables with a kernel's time for each setting, one for each device
    #[arg(required = true, value_name = "TRACE-OR-TABLE")]
    files: Vec<PathBuf>,
    /// The most operations a second, such as 19.5e12: one for all files, or one for each
    #[arg(long, value_parser = positive, value_delimiter = ',', value_name = "X,...")]
    peak_operations: Vec<f64>,
    /// The most bytes a second, likewise
    #[arg(long, value_parser = positive, value_delimiter = ',', value_name = "X,...")]
    peak_bytes: Vec<f64>,
    /// The column of times. It holds seconds unless its name ends in ms, us or ns [default: time_ms, time or seconds]
    #[arg(long, value_name = "COLUMN", help_heading = TABLES)]
    time_column: Option<String>,
    /// Columns that are not parameters
    #[arg(long, value_delimiter = ',', value_name = "A,B", help_heading = TABLES)]
    ignore: Vec<String>,
    /// The setting that counts as untuned [default: the median one]
    #[arg(long, value_parser = pair, value_delimiter = ',', value_name = "NAME=VALUE,...", help_heading = TABLES)]
    untuned: Vec<(String, String)>,
    /// The operations of one launch, for the roofline
    #[arg(long, value_parser = positive, value_name = "X", requires = "peak_operations", help_heading = TABLES)]
    operations: Option<f64>,
    /// The bytes that one launch moves, for the roofline
    #[arg(long, value_parser = positive, value_name = "X", requires = "peak_bytes", help_heading = TABLES)]
    bytes: Option<f64>,
    #[command(flatten)]
    paged: Paged,
    #[command(flatten)]
    _seed: super::apply::Seed,
}

impl Compare {
    pub fn run(self) -> Result<Answer> {
        self.paged.check(&self.files, &[])?;
        for (flag, peaks) in [("--peak-operations", &self.peak_operations), ("--peak-bytes", &self.peak_bytes)] {
            if peaks.len() > 1 && peaks.len() != self.files.len() {
                let message = format!(
                    "{flag} has {} values for {} files; give one, or one for each",
                    peaks.len(),
                    self.files.len()
                );
                return Err(Error::new(ErrorKind::Usage, message));
            }
        }
        let with_peaks = |(index, path): (usize, &PathBuf)| {
            let own = |peaks: &[f64]| peaks.get(index).or(peaks.first()).copied();
            (
                path.clone(),
                Peaks { operations_per_second: own(&self.peak_operations), bytes_per_second: own(&self.peak_bytes) },
            )
        };
        let files: Vec<_> = self.files.iter().enumerate().map(with_peaks).collect();
        let work = (self.operations.unwrap_or(0.0), self.bytes.unwrap_or(0.0));
        let options = KernelOptions { time: self.time_column, ignore: self.ignore, untuned: self.untuned, work };
        let found = paceline_jobs::timings::compare(&files, &options)?;
        self.paged.write(|| Report::of_comparison(&found))?;

        let mut answer = Answer::default();
        for (title, note, grid) in comparison::tables(&found) {
            if !answer.lines.is_empty() {
                answer.text("");
            }
            answer.text(&format!("{title}. {note}"));
            answer.grid(&grid);
        }
        answer.field("runs", json!(found.runs));
        answer.field("kernels", json!(found.kernels));
        Ok(Answer { warnings: found.warnings, ..answer })
    }
}
