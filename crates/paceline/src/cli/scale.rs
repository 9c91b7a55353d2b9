//! `paceline scale`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use paceline_forecast::scale::{Columns, Experiment, Question, Scaling, Timing, analyse};
use paceline_jobs::Context;
use paceline_jobs::report::{Report, scaling};
use paceline_jobs::timings::read_timings;
use paceline_runtime::available_threads;
use serde_json::{Value, json};

use super::answer::Answer;
use super::measuring::{Paged, duration, pair};
use crate::Result;

const TIMING: &str = "Timing a command";
const READING: &str = "Reading timings";

#[derive(Args)]
pub struct Scale {
    /// The program and its arguments, in which {workers} and {size} are filled in. There is no shell
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "from")]
    command: Vec<String>,
    /// Counts of workers to predict the time for
    #[arg(long, value_delimiter = ',', value_name = "N,...")]
    predict: Vec<u64>,
    /// The work grows in proportion to the workers, and a size is one worker's
    #[arg(long)]
    weak: bool,
    /// The counts of workers to run
    #[arg(long, value_delimiter = ',', value_name = "N,...", help_heading = TIMING)]
    #[arg(required_unless_present = "from", conflicts_with = "from")]
    workers: Vec<u64>,
    /// The sizes to run on each
    #[arg(long, value_delimiter = ',', value_name = "SIZE,...", conflicts_with = "from", help_heading = TIMING)]
    sizes: Vec<String>,
    /// How often to time each
    #[arg(long, default_value_t = 3, value_name = "N", conflicts_with = "from", help_heading = TIMING)]
    repeats: usize,
    /// How often to run each before that
    #[arg(long, default_value_t = 0, value_name = "N", conflicts_with = "from", help_heading = TIMING)]
    warmup: usize,
    /// End a run after this long, and leave its case out
    #[arg(long, value_parser = duration, value_name = "SECONDS", conflicts_with = "from", help_heading = TIMING)]
    timeout: Option<Duration>,
    /// Decides the order of the runs
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = TIMING)]
    seed: u64,
    /// Write every run's time, for --from
    #[arg(long, value_name = "FILE.csv", help_heading = TIMING)]
    out: Option<PathBuf>,
    /// CSV, Extra-P's text, JSON or JSON Lines, hyperfine's JSON, or traces
    #[arg(long, num_args = 1.., value_name = "FILE", help_heading = READING)]
    from: Vec<PathBuf>,
    /// The column or parameter that counts the workers
    #[arg(long, value_name = "COLUMN", conflicts_with = "workers", help_heading = READING)]
    workers_column: Option<String>,
    /// The column of times, or Extra-P's metric. It holds seconds unless its name ends in ms, us or ns
    #[arg(long, value_name = "COLUMN", conflicts_with = "workers", help_heading = READING)]
    time_column: Option<String>,
    /// The column or parameter that holds the size of the problem
    #[arg(long, value_name = "COLUMN", conflicts_with = "workers", help_heading = READING)]
    size_column: Option<String>,
    /// Columns of time that went on communication
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with = "workers", help_heading = READING)]
    communication_column: Vec<String>,
    /// Make a series for each value of these columns
    #[arg(long, value_delimiter = ',', value_name = "A,B", conflicts_with = "workers", help_heading = READING)]
    by: Vec<String>,
    /// Read only the rows with this value. May be repeated
    #[arg(long, value_parser = pair, value_name = "COLUMN=VALUE", conflicts_with = "workers", help_heading = READING)]
    select: Vec<(String, String)>,
    #[command(flatten)]
    paged: Paged,
}

impl Scale {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        self.paged.check(&self.from, &[self.out.as_deref()])?;
        let Self { command, workers, sizes, weak, repeats, warmup, timeout: limit, seed, from, .. } = self;
        let subject = from.first().map_or_else(|| command.join(" "), |path| path.display().to_string());
        let timings = if from.is_empty() {
            let experiment = Experiment { command, workers, sizes, weak, repeats, warmup, limit, seed };
            experiment.run(&context.cancel, &|progress| context.progress.iter().for_each(|show| show(progress)))?
        } else {
            let columns = Columns {
                workers: self.workers_column,
                time: self.time_column,
                size: self.size_column,
                communication: self.communication_column,
                by: self.by,
                select: self.select,
            };
            read_timings(&from, &columns)?
        };
        self.out.as_deref().map_or(Ok(()), |path| save(&timings.runs, path))?;
        let cores = from.is_empty().then(|| available_threads() as u64);
        let found = analyse(timings, &Question { predict: self.predict, weak, cores })?;
        self.paged.write(|| Report::of_scaling(&subject, &found))?;
        Ok(answer(found))
    }
}

fn save(runs: &[Timing], path: &Path) -> Result<()> {
    Ok(paceline_files::replace(path, |out| {
        writeln!(out, "workers,size,seconds,series")?;
        runs.iter().try_for_each(|run| {
            // A spreadsheet would run a name that begins like a formula.
            let guard = if run.group.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
            let (size, name) =
                (run.size.map_or_else(String::new, |size| size.to_string()), run.group.replace('"', "\"\""));
            writeln!(out, "{},{size},{},\"{guard}{name}\"", run.workers, run.seconds)
        })
    })?)
}

fn answer(found: Scaling) -> Answer {
    let mut answer = Answer::default();
    let weak = found.weak.iter().map(|series| ("weak scaling, where size and workers grow together", series));
    for (name, series) in found.series.iter().map(|series| (series.name.as_str(), series)).chain(weak) {
        if !answer.lines.is_empty() {
            answer.text("");
        }
        if !name.is_empty() {
            answer.text(name);
        }
        answer.grid(&scaling::measured(series));
        answer.text("");
        if !series.predictions.is_empty() {
            answer.grid(&scaling::predicted(series));
            answer.text("");
        }
        scaling::fits(series).into_iter().for_each(|(name, text)| answer.line(name, text));
        answer.text(&series.verdict);
    }
    if let Some(power) = found.size_exponent {
        answer.text("");
        answer.text(&format!("The time grows like size^{power:.2}."));
    }
    if let (Value::Object(main), Value::Object(all)) = (json!(found.series.last()), json!(found)) {
        answer.fields.extend(main.into_iter().chain(all));
    }
    Answer { warnings: found.warnings, ..answer }
}
