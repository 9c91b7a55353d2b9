//! How a program scales, from runs of it or from timings in files.

mod resuming;

use std::path::PathBuf;
use std::time::Duration;

use paceline_files::Input;
use paceline_forecast::scale::{self, Columns, Experiment, Question, Timings, analyse};
use paceline_job::stored::trace::trace_in;
use paceline_job::{Context, message, option};
use paceline_runtime::available_threads;

use crate::options::{job_options, pairs};
use crate::{Answer, Error, Result, Runner};

job_options! {
    /// What to time or read, and what to ask of it. Each method is the `paceline scale` flag of its name; `files` is `--from`.
    pub struct Scale;
    /// Counts of workers to predict the time for.
    predict "predict" "N,...": list(u64) [] {};
    /// Sizes to predict the time for, by one law in size and workers.
    predict_sizes "predict-sizes" "SIZE,...": list(f64) [] {};
    /// The work grows in proportion to the workers, and a size is one worker's.
    weak "weak" "": switch(bool) [] {};
    /// The counts of workers to run.
    workers "workers" "N,...": list(u64) ["a command"] {};
    /// The sizes to run on each.
    sizes "sizes" "SIZE,...": list(String) ["a command"] {};
    /// How often to time each. Default: 3.
    repeats "repeats" "N": value(u32) ["a command"] {};
    /// How often to run each before that. Default: 0.
    warmup "warmup" "N": value(u32) ["a command"] {};
    /// End a run after this long, and leave its case out.
    timeout "timeout" "SECONDS": value(f64) ["a command"] {1e-9..1e15, "a positive number"};
    /// Take the time that the program prints after this name, so that a wait in a queue is not counted.
    time_from "time-from" "NAME": text(String) ["a command"] {};
    /// Start again, without the runs that the same call left unfinished.
    fresh "fresh" "": switch(bool) ["a command"] {};
    /// Decides the order of the runs. Default: 0.
    seed "seed" "N": value(u64) [] {};
    /// Write every run's time, as a file to read later.
    out "out" "FILE.csv": text(PathBuf) [] {};
    /// Read timings: CSV, Extra-P's text, JSON or JSON Lines, hyperfine's JSON, or traces.
    files "from" "FILE": several(PathBuf) [] {};
    /// The column or parameter that counts the workers.
    workers_column "workers-column" "COLUMN": text(String) ["files"] {};
    /// The column of times, or Extra-P's metric. It holds seconds unless its name ends in ms, us or ns.
    time_column "time-column" "COLUMN": text(String) ["files"] {};
    /// The column or parameter that holds the size of the problem.
    size_column "size-column" "COLUMN": text(String) ["files"] {};
    /// Columns of time that went on communication.
    communication_column "communication-column" "A,B": list(String) ["files"] {};
    /// Make a series for each value of these columns.
    by "by" "A,B": list(String) ["files"] {};
    /// Read only the rows with this value. May be repeated.
    select "select" "COLUMN=VALUE": repeated(String) ["files"] {};
}

impl Runner {
    /// Says how a program scales, what limits it, and how long larger runs would take.
    ///
    /// `command` is the program and its arguments, in which `{workers}` and `{size}` are filled in. There is no shell. Leave
    /// it empty to read [`Scale::files`] instead.
    pub fn scale(&self, command: &[&str], scale: &Scale) -> Result<Answer> {
        let options = &scale.0;
        let (predict, sizes) = (options.predict.clone(), options.predict_sizes.clone());
        let question = Question { predict, sizes, weak: options.weak, cores: None };
        question.check()?;
        let (subject, timings, cores) = match (options.files.first(), command.is_empty()) {
            (Some(_), false) => {
                return Err(Error::usage(message!("give a command to time or ", option("from"), ", not both")));
            }
            (Some(first), true) => (paceline_files::shown(first).display().to_string(), options.read()?, None),
            (None, _) => {
                let timings = self.within(|context| options.time(command, context))?;
                // A program that gives its own time has most likely run elsewhere.
                (command.join(" "), timings, options.time_from.is_none().then(|| available_threads() as u64))
            }
        };
        let found = analyse(timings, &Question { cores, ..question })?;
        Ok(Answer::of_scaling(subject, found))
    }
}

impl Options {
    fn time(&self, command: &[&str], context: &Context<'_>) -> Result<Timings> {
        self.check_for("a command", "a command".into())?;
        if self.workers.is_empty() {
            let needs = message!(
                "give ",
                option("workers"),
                " and a command to time, or ",
                option("from"),
                " and files of timings"
            );
            return Err(Error::usage(needs));
        }
        if !self.predict_sizes.is_empty() && self.sizes.iter().filter(|size| size.parse::<f64>().is_ok()).count() < 2 {
            return Err(Error::usage(message!(
                option("predict-sizes"),
                " needs at least 2 numbers in ",
                option("sizes")
            )));
        }
        self.out.as_deref().map_or(Ok(()), |out| paceline_files::check_output(out, paceline_files::Kind::Table))?;
        let experiment = Experiment {
            command: command.iter().map(|&word| word.to_owned()).collect(),
            workers: self.workers.clone(),
            sizes: self.sizes.clone(),
            weak: self.weak,
            repeats: self.repeats.unwrap_or(3) as usize,
            warmup: self.warmup.unwrap_or(0) as usize,
            limit: self.timeout.map(Duration::from_secs_f64),
            time_from: self.time_from.as_ref().map(|name| name.trim().to_owned()),
            seed: self.seed.unwrap_or(0),
        };
        resuming::run(&experiment, self.out.as_deref(), self.fresh, context)
    }

    /// The runs in all the files together.
    fn read(&self) -> Result<Timings> {
        self.check_for("files", option("from").into())?;
        let columns = &Columns {
            workers: self.workers_column.clone(),
            time: self.time_column.clone(),
            size: self.size_column.clone(),
            communication: self.communication_column.clone(),
            by: self.by.clone(),
            select: pairs("select", &self.select)?,
        };
        let (mut parts, mut traces) = (Vec::new(), Vec::new());
        for path in &paceline_files::expanded(&self.files)? {
            let input = Input::new(path)?;
            if scale::is_trace(&input)? {
                traces.push((input.path().display().to_string(), trace_in(&input)?));
            } else {
                parts.push(scale::read(&input, columns)?);
            }
        }
        let mut all = scale::of_traces(&traces)?;
        for Timings { runs, warnings } in parts {
            all.runs.extend(runs);
            all.warnings.extend(warnings);
        }
        self.out.as_deref().map_or(Ok(()), |path| resuming::save(&all.runs, path))?;
        Ok(all)
    }
}
