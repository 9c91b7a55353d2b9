//! The command. Each subcommand turns its arguments into a job, and the job's result into an [`Answer`](crate::Answer).
//! It is a client of this crate, and uses no other of Paceline's.

mod apply;
mod bar;
mod chooser;
mod completions;
mod devices;
mod exhaustion;
mod export;
mod flags;
mod forecast;
mod import;
mod infer;
mod measuring;
mod outputs;
mod print;
mod signals;
mod train;
mod tune;

use std::ffi::OsString;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use clap::{Parser, Subcommand};

pub use self::exhaustion::Allocator;
use crate::frontend::{Cluster, without_secrets};
use crate::{ErrorKind, Result, Runner, Spelling, Stop};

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
    /// Write every row as the numbers that an exported model takes
    Transform(apply::Transform),
    /// Turn a model of XGBoost or LightGBM into a Paceline model
    Import(import::Import),
    /// Find marginals, the most probable assignment or log Z in a graphical model
    Infer(Box<infer::Infer>),
    /// Time the methods of `infer` on this machine, and train the forest that picks among them
    Chooser(chooser::Retrain),
    /// List the CPU and the GPUs, and check or time them
    Devices(devices::Devices),
    /// Measure or read how a program scales, say what limits it, and predict larger runs
    Scale(Box<measuring::Scale>),
    /// Measure this machine, and store its profile for forecasts
    Calibrate(Box<forecast::Calibrate>),
    /// Say how long a job will take, and on what it would be soonest, without running it
    Forecast(Box<forecast::Forecast>),
    /// Put traces or kernel tables from several devices side by side
    Compare(measuring::Compare),
    /// Find good settings for a command, a Storm topology or a GPU in few trials
    Tune(Box<tune::Tune>),
    /// Print a shell's script for completing these commands and their options
    Completions(completions::Completions),
}

/// Runs the command, and returns its exit status. It takes over the process's panic hook and interrupt signals.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let (words, stop): (Vec<OsString>, _) = (arguments.into_iter().collect(), Stop::default());
    let announce = |message: &str| drop(writeln!(std::io::stderr(), "error: {message}"));
    let parsed = Arguments::try_parse_from(&words);
    // Starting MPI waits for every rank, and there may be no others, as in a shell within a batch job.
    let joined = match &parsed {
        Ok(Arguments { command, .. }) if command.is_shared() || matches!(command, Command::Calibrate(_)) => {
            Cluster::join(&stop)
        }
        // Ranks that can talk report a mistake once.
        Err(mistake) if mistake.use_stderr() => Ok(Cluster::join(&stop).unwrap_or_default()),
        Ok(_) if Cluster::launched_rank() > 0 => {
            let note = "warning: this command shares no work, so rank 0 runs it alone; to run it on each, set PACELINE_MPI=off";
            (Cluster::launched_rank() == 1).then(|| writeln!(std::io::stderr(), "{note}"));
            return 0;
        }
        _ => Ok(None),
    };
    let cluster = match joined {
        Ok(cluster) => cluster,
        Err(refusal) => {
            announce(&refusal.to_string());
            return 2;
        }
    };
    exhaustion::report_on_abort();
    signals::heed(&stop);
    let panic = Arc::new(OnceLock::new());
    let first_panic = Arc::clone(&panic);
    std::panic::set_hook(Box::new(move |info| drop(first_panic.set(info.to_string().replace('\n', " ")))));
    let attempt = || {
        cluster.as_ref().map_or(Ok(()), |cluster| cluster.check_agreement(&words))?;
        match parsed {
            Ok(arguments) => execute(arguments, &stop, cluster.as_ref()).map(|()| 0),
            Err(_) if !cluster.as_ref().is_none_or(Cluster::leads) => Ok(0),
            Err(error) => Ok(print_usage(&error).map_or(2, |()| error.exit_code() as u8)),
        }
    };
    let (status, failure) = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)) {
        Ok(Ok(status)) => (status, None),
        Ok(Err(error)) if error.kind() == ErrorKind::ClosedPipe => (0, None),
        Ok(Err(error)) => {
            (if error.kind() == ErrorKind::Usage { 2 } else { 1 }, Some(error.message().spelled(Spelling::Command)))
        }
        Err(_) => {
            let cause = panic.get().map_or("", String::as_str);
            (1, Some(format!("a fault in Paceline itself; please report it: {}", without_secrets(cause))))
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

/// The parser quotes the word that it did not expect, which may be a signed URL.
fn print_usage(error: &clap::Error) -> std::io::Result<()> {
    let text = error.to_string();
    match without_secrets(&text) {
        shown if shown == text || !error.use_stderr() => error.print(),
        shown => write!(std::io::stderr(), "{shown}"),
    }
}

impl Command {
    /// Whether the ranks of a cluster share its work. Any other command is run by the first rank alone.
    fn is_shared(&self) -> bool {
        match self {
            Self::Train(_) | Self::Predict(_) | Self::Eval(_) | Self::Transform(_) | Self::Infer(_) => true,
            Self::Explain(explain) => explain.has_data(),
            _ => false,
        }
    }
}

fn execute(Arguments { mut command, json, threads }: Arguments, stop: &Stop, cluster: Option<&Cluster>) -> Result<()> {
    if let (Command::Calibrate(command), Some(cluster)) = (&mut command, cluster) {
        command.time_exchanges(cluster)?;
    }
    let (leads, cluster) = (cluster.is_none_or(Cluster::leads), cluster.filter(|_| command.is_shared()));
    if !leads && cluster.is_none() {
        return Ok(());
    }
    let bar = bar::Bar::new();
    let runner = threads.into_iter().fold(bar.follow(Runner::new().stop_on(stop)), Runner::threads);
    let runner = cluster.into_iter().fold(runner, |runner, cluster| cluster.run_on(runner));
    let answer = match command {
        Command::Train(command) => command.run(runner),
        Command::Predict(command) => command.run(runner, json),
        Command::Eval(command) => command.run(runner),
        Command::Explain(command) => command.run(runner, json),
        Command::Export(command) => command.run(),
        Command::Transform(command) => command.run(runner, json),
        Command::Import(command) => command.run(),
        Command::Infer(command) => command.run(runner),
        Command::Chooser(command) => command.run(runner),
        Command::Devices(command) => command.run(runner),
        Command::Scale(command) => command.run(runner),
        Command::Calibrate(command) => command.run(runner),
        Command::Forecast(command) => command.run(runner),
        Command::Compare(command) => command.run(runner),
        Command::Tune(command) => command.run(runner),
        Command::Completions(command) => Ok(command.run()),
    };
    bar.clear();
    if leads { print::print(&answer?, json) } else { answer.map(drop) }
}
