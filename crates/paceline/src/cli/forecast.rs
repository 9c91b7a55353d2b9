//! `paceline calibrate` and `paceline forecast`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::flags::{Flags, Seed};
use super::outputs::Paged;
use crate::frontend::Cluster;
use crate::{Answer, Result, Runner};

#[derive(Args)]
pub struct Calibrate {
    #[command(flatten)]
    flags: Flags<crate::Calibrate>,
    /// The card to measure beside the CPU; auto takes the first of each vendor
    #[arg(long, default_value = "auto", value_name = "DEVICE", help_heading = "Running")]
    device: String,
    #[command(flatten)]
    page: Paged,
    #[command(flatten)]
    _seed: Seed,
    #[arg(skip)]
    job: crate::Calibrate,
}

// The flags that no job has for itself may also follow the job's arguments.
#[derive(Args)]
#[command(mut_args = |flag| match flag.get_long() { Some("profile" | "rows" | "no-probe") => flag.global(true), _ => flag })]
pub struct Forecast {
    #[command(flatten)]
    flags: Flags<crate::Forecast>,
    /// The device, if not the one that the job's arguments name
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    #[command(flatten)]
    page: Paged,
    #[command(subcommand)]
    job: Job,
}

#[derive(Subcommand)]
enum Job {
    /// A training, with the arguments of the real run. Nothing is written
    #[command(mut_arg("out", |out| out.required(false)))]
    Train(Box<super::train::Train>),
    /// An inference, with the arguments of the real run. Nothing is written
    Infer(Box<super::infer::Infer>),
    /// Any program, from a trace of it
    Trace {
        /// What `--trace` or another program wrote
        file: PathBuf,
    },
}

impl Calibrate {
    /// The part that all ranks take in. The first does the rest alone.
    pub fn time_exchanges(&mut self, cluster: &Cluster) -> Result<()> {
        cluster.time_exchanges(&mut self.job)
    }

    pub fn run(self, runner: Runner) -> Result<Answer> {
        let (job, runner) = (self.flags.given_to(self.job)?, runner.device(self.device));
        self.page.around(&self.flags.paths(&["imb"]), &self.flags.paths(&["out"]), || runner.calibrate(&job))
    }
}

impl Forecast {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let (device, ranks, inputs) = match &self.job {
            Job::Train(job) => (&*job.running.device, job.ranks, job.data.clone()),
            Job::Infer(job) => (&*job.running.device, job.ranks, vec![job.model.clone()]),
            Job::Trace { file } => ("auto", None, vec![file.clone()]),
        };
        let runner = ranks.into_iter().fold(runner, Runner::ranks).device(self.device.as_deref().unwrap_or(device));
        let forecast = &self.flags.given_to(crate::Forecast::new())?;
        self.page.around(&[inputs, self.flags.paths(&["profile"])].concat(), &[], || match &self.job {
            Job::Train(job) => runner.forecast_training(&job.job()?, forecast),
            Job::Infer(job) => runner.forecast_inference(&job.job()?, forecast),
            Job::Trace { file } => runner.forecast_trace(file, forecast),
        })
    }
}
