//! The command. Each subcommand turns its arguments into a job, and the job's result into an [`Answer`].

mod answer;
mod apply;
mod bar;
mod chooser;
mod cluster;
mod compare;
mod completions;
mod devices;
mod export;
mod forecast;
mod infer;
mod measuring;
mod scale;
mod train;
mod tune;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::{Args, Parser, Subcommand};
use paceline_jobs::report::Report;
use paceline_jobs::{Context, Run};
use paceline_mpi::Cluster;
use paceline_runtime::Cancel;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::answer::Answer;
use crate::{Error, ErrorKind, Result};

/// Boosted trees, forests and linear models, straight from Parquet and CSV files.
#[derive(Parser)]
#[command(name = "paceline", version, max_term_width = 120)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of the table
    #[arg(long, global = true, help_heading = "Running")]
    json: bool,
    /// The number of threads [default: the CPUs that the process may use]
    #[arg(long, global = true, value_name = "N", help_heading = "Running")]
    threads: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model on Parquet or CSV files
    Train(Box<train::Train>),
    /// Write a prediction for every row
    Predict(apply::Predict),
    /// Measure a model on rows that have a target
    Eval(apply::Eval),
    /// Show what a model has learned or, given data, each row's SHAP values
    Explain(apply::Explain),
    /// Write a model in XGBoost's format or as ONNX, or a trace for Perfetto
    Export(export::Export),
    /// Find marginals, the most probable assignment or log Z in a graphical model
    Infer(Box<infer::Infer>),
    /// Time the methods of `infer` on this machine, and train the forest that picks among them
    Chooser(chooser::Retrain),
    /// List the CPU and the GPUs, and check or time them
    Devices(devices::Devices),
    /// Measure or read how a program scales, say what limits it, and predict larger runs
    Scale(Box<scale::Scale>),
    /// Measure this machine, and store its profile for forecasts
    Calibrate(Box<forecast::Calibrate>),
    /// Say how long a job will take, and on what it would be soonest, without running it
    Forecast(Box<forecast::Forecast>),
    /// Put traces or kernel tables from several devices side by side
    Compare(compare::Compare),
    /// Find good settings for a command, a Storm topology or a GPU in few trials
    Tune(Box<tune::Tune>),
    /// Print a shell's script for completing these commands and their options
    Completions(completions::Completions),
}

/// The arguments of every command that computes.
#[derive(Args)]
#[command(next_help_heading = "Running")]
struct Running {
    /// auto, cpu, cuda or rocm; cuda:1 for a second card, and cuda:0,1 for two
    #[arg(long, default_value = "auto", value_name = "DEVICE")]
    device: String,
    /// Write what each superstep cost
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write one self-contained page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl Running {
    /// Also checks, before a long job, that its outputs can be written and would not replace its inputs or each other.
    fn context<'a>(&self, base: Context<'a>, inputs: &[&[PathBuf]], outputs: &[Option<&Path>]) -> Result<Context<'a>> {
        let inputs = || inputs.iter().copied().flatten();
        let mut taken: Vec<PathBuf> = inputs().filter_map(|path| place(path)).collect();
        for &output in outputs.iter().chain(&[self.trace.as_deref(), self.report.as_deref()]).flatten() {
            base.leads().then(|| paceline_files::check_writable(output)).transpose()?;
            let repeated =
                (output.is_file() || !output.exists()) && place(output).is_some_and(|own| taken.contains(&own));
            if repeated || inputs().any(|input| takes_in(input, output)) {
                let message = format!(
                    "{} is named twice, so writing it would lose its other contents; choose another name",
                    output.display()
                );
                return Err(Error::new(ErrorKind::Usage, message));
            }
            taken.extend(place(output));
        }
        Ok(Context { device: self.device.parse()?, ..base })
    }

    /// Writes the trace, and starts the answer with the warnings.
    fn conclude(&self, run: &Run) -> Result<Answer> {
        self.trace.as_deref().map_or(Ok(()), |path| run.save_trace(path))?;
        Ok(Answer { warnings: run.warnings.clone(), ..Answer::default() })
    }

    /// Makes and writes the report, if one was asked for.
    fn report(&self, make: impl FnOnce() -> Result<Report>) -> Result<()> {
        self.report.as_deref().map_or(Ok(()), |path| make()?.save(path))
    }
}

fn place(path: &Path) -> Option<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path)).ok()
}

/// Whether `file` is an existing table that the folder or glob `input` stands for.
fn takes_in(input: &Path, file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    let is_table =
        [".parquet", ".parq", ".pq", ".csv", ".tsv"].iter().any(|end| name.trim_end_matches(".gz").ends_with(end));
    let Some(file) = place(file).filter(|file| is_table && file.is_file()) else { return false };
    let matches = glob::glob(&input.to_string_lossy()).into_iter().flatten().flatten();
    matches.chain([input.to_owned()]).filter_map(|path| place(&path)).any(|path| {
        // A folder's listing passes over these names.
        let is_hidden = |part: &std::ffi::OsStr| part.to_string_lossy().starts_with(['.', '_']);
        file.strip_prefix(path).is_ok_and(|rest| !rest.iter().any(is_hidden))
    })
}

/// Runs the command, and returns its exit status. It takes over the process's panic hook and interrupt signals.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let (words, cancel): (Vec<OsString>, _) = (arguments.into_iter().collect(), Cancel::default());
    let announce = |message: &str| drop(writeln!(std::io::stderr(), "error: {message}"));
    let cluster = match Cluster::join(cancel.clone()) {
        Ok(cluster) => cluster,
        Err(refusal) => {
            announce(&refusal);
            return 2;
        }
    };
    for signal in [SIGINT, SIGTERM] {
        // The first signal asks the job to stop in good order, and a second ends the process. Without the handlers, the
        // first would end it, which is safe too.
        let _ = signal_hook::flag::register_conditional_shutdown(signal, 1, cancel.flag());
        let _ = signal_hook::flag::register(signal, cancel.flag());
    }
    let panic = Arc::new(OnceLock::new());
    let first_panic = Arc::clone(&panic);
    std::panic::set_hook(Box::new(move |info| drop(first_panic.set(info.to_string().replace('\n', " ")))));
    let attempt = || {
        let collective = cluster.as_ref().map(Cluster::collective);
        collective.map_or(Ok(()), |collective| cluster::check_agreement(collective, &words))?;
        let context = Context { cluster: collective, cancel, ..Context::default() };
        match Arguments::try_parse_from(&words) {
            Ok(arguments) => execute(arguments, context, cluster.as_ref()).map(|()| 0),
            Err(_) if !context.leads() => Ok(0),
            Err(error) => Ok(error.print().map_or(2, |()| error.exit_code() as u8)),
        }
    };
    let (status, failure) = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)) {
        Ok(Ok(status)) => (status, None),
        Ok(Err(error)) if error.kind() == ErrorKind::ClosedPipe => (0, None),
        Ok(Err(error)) => (if error.kind() == ErrorKind::Usage { 2 } else { 1 }, Some(error.to_string())),
        Err(_) => {
            let cause = panic.get().map_or("", String::as_str);
            (1, Some(format!("a fault in Paceline itself; please report it: {cause}")))
        }
    };
    let Some(cluster) = cluster else {
        failure.as_deref().into_iter().for_each(announce);
        return status;
    };
    match cluster.leave(failure.as_deref(), announce) {
        true => status.max(1),
        false => failure.map_or(status, |_| 0),
    }
}

impl Command {
    /// Whether the ranks of a cluster share its work. Any other command is run by the first rank alone.
    fn is_shared(&self) -> bool {
        match self {
            Self::Train(_) | Self::Predict(_) | Self::Eval(_) | Self::Infer(_) => true,
            Self::Explain(explain) => explain.has_data(),
            _ => false,
        }
    }
}

fn execute(
    Arguments { mut command, json, threads }: Arguments,
    context: Context<'_>,
    cluster: Option<&Cluster>,
) -> Result<()> {
    if let (Command::Calibrate(command), Some(cluster)) = (&mut command, cluster) {
        command.time_exchanges(cluster)?;
    }
    let (leads, cluster) = (context.leads(), cluster.filter(|_| command.is_shared()));
    if !leads && cluster.is_none() {
        return Ok(());
    }
    let bar = bar::Bar::new();
    let (progress, expectation) =
        (|progress: paceline_runtime::Progress<'_>| bar.show(progress), |seconds| bar.expect(seconds));
    let context = Context {
        threads: threads.or(cluster.map(Cluster::threads)),
        cluster: cluster.map(Cluster::collective),
        progress: Some(&progress),
        expectation: Some(&expectation),
        ..context
    };
    let answer = match command {
        Command::Train(command) => command.run(context),
        Command::Predict(command) => command.run(context, json),
        Command::Eval(command) => command.run(context),
        Command::Explain(command) => command.run(context, json),
        Command::Export(command) => command.run(),
        Command::Infer(command) => command.run(context),
        Command::Chooser(command) => command.run(context),
        Command::Devices(command) => command.run(context),
        Command::Scale(command) => command.run(context),
        Command::Calibrate(command) => command.run(context),
        Command::Forecast(command) => command.run(context),
        Command::Compare(command) => command.run(),
        Command::Tune(command) => command.run(context),
        Command::Completions(command) => Ok(command.run()),
    };
    bar.clear();
    if leads { answer?.print(json) } else { answer.map(drop) }
}
