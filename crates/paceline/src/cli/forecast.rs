//! `paceline calibrate` and `paceline forecast`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use paceline_forecast::{Communication, Exchange, read_imb};
use paceline_jobs::forecast::{self, Calibrated, Calibration, Estimate, Question};
use paceline_jobs::report::{Report, forecasts, percent};
use paceline_jobs::{Context, load_profile, load_trace, store_profile, usual_profile_path};
use paceline_mpi::Cluster;
use serde_json::json;

use super::answer::{Answer, counted};
use super::measuring::{Paged, positive};
use crate::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Calibrate {
    /// Where to write the profile [default: paceline/profile.json among the user's settings, where jobs look for it]
    #[arg(long, value_name = "PROFILE")]
    out: Option<PathBuf>,
    /// Take the times of exchanges from the Intel MPI Benchmarks' output. A profile that exists keeps the rest
    #[arg(long, num_args = 1.., value_name = "FILE")]
    imb: Vec<PathBuf>,
    /// The system to take from a table of several
    #[arg(long, value_name = "NAME", requires = "imb")]
    system: Option<String>,
    /// About the most seconds to take
    #[arg(long, default_value = "45", value_name = "SECONDS", value_parser = positive)]
    time_limit: f64,
    /// The card to measure beside the CPU; auto takes the first of each vendor
    #[arg(long, default_value = "auto", value_name = "DEVICE", help_heading = "Running")]
    device: String,
    #[command(flatten)]
    page: Paged,
    #[command(flatten)]
    _seed: super::apply::Seed,
    #[arg(skip)]
    launched: Calibration,
}

#[derive(Args)]
pub struct Forecast {
    /// The machine's profile [default: the one that `paceline calibrate` wrote]
    #[arg(long, global = true, value_name = "PROFILE", help_heading = "Forecasting")]
    profile: Option<PathBuf>,
    /// The MPI ranks, each with --threads threads
    #[arg(long, value_name = "N", help_heading = "Forecasting")]
    ranks: Option<usize>,
    /// The input rows, or a graph's edges, if not those that the files have
    #[arg(long, global = true, value_name = "N", value_parser = count, help_heading = "Forecasting")]
    rows: Option<u64>,
    /// Go by the profile alone, without rehearsing the job on a sample
    #[arg(long, global = true, help_heading = "Forecasting")]
    no_probe: bool,
    /// The device, if not the one that the job's arguments name
    #[arg(long, value_name = "DEVICE", help_heading = "Forecasting")]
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

/// People write `3e7` and `30_000_000` rows.
fn count(text: &str) -> std::result::Result<u64, String> {
    let number = positive(&text.replace('_', ""))?;
    (number.fract() == 0.0 && number < 1e16)
        .then_some(number as u64)
        .ok_or("it must be a whole number below 1e16".into())
}

impl Calibrate {
    /// The part that all ranks take in. The first does the rest alone.
    pub fn time_exchanges(&mut self, cluster: &Cluster) -> Result<()> {
        let timed =
            cluster.time_reductions()?.into_iter().map(|(ranks, bytes, seconds)| Exchange { ranks, bytes, seconds });
        (self.launched.exchanges, self.launched.launch_seconds) = (timed.collect(), Some(cluster.launch_seconds()));
        Ok(())
    }

    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let out = self.out.map_or_else(usual_path, Ok)?;
        self.page.check(&self.imb, &[Some(&out)])?;
        let (mut calibration, mut warnings) = (Calibration { seconds: self.time_limit, ..self.launched }, Vec::new());
        calibration.earlier = out.is_file().then(|| load_profile(&out).ok()).flatten();
        for (index, path) in self.imb.iter().enumerate() {
            let (exchanges, own) = read_imb(path, self.system.as_deref())?;
            calibration.exchanges.truncate(if index == 0 { 0 } else { usize::MAX });
            calibration.exchanges.extend(exchanges);
            warnings.extend(own);
        }
        let profile = match calibration.earlier.clone().filter(|_| !self.imb.is_empty()) {
            Some(mut earlier) => {
                earlier.communication = Some(Communication::fit(&calibration.exchanges)?);
                earlier
            }
            None => {
                let Calibrated { profile, warnings: own } =
                    forecast::calibrate(&calibration, &Context { device: self.device.parse()?, ..context })?;
                warnings.extend(own);
                profile
            }
        };
        store_profile(&profile, &out)?;
        self.page.write(|| Report::of_profile(&profile, &warnings))?;

        let mut answer = Answer { warnings, ..Answer::default() };
        answer.line("machine", &profile.machine);
        answer.grid(&forecasts::devices(&profile));
        answer.line("noise", format_args!("{} between repeats of a job", percent(profile.noise)));
        if let Some(model) = &profile.communication {
            let (ranks, micro) = (model.most_ranks(), |bytes| 1e6 * model.seconds(model.most_ranks(), bytes));
            answer.line(
                "all-reduce",
                format_args!(
                    "{:.1} µs for 8 bytes and {:.0} µs for 1 MiB, on {}",
                    micro(8),
                    micro(1 << 20),
                    counted(ranks as u64, "rank")
                ),
            );
        }
        answer.line("saved", out.display());
        answer.field("path", out.to_string_lossy());
        answer.field("profile", json!(profile));
        Ok(answer)
    }
}

/// Where jobs look for a profile, with its folder made.
fn usual_path() -> Result<PathBuf> {
    let path = usual_profile_path()?;
    let unmade = |cause| Error::new(ErrorKind::Io, format!("cannot make the folder of {}: {cause}", path.display()));
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(unmade)?;
    Ok(path)
}

impl Forecast {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let (device, ranks, input) = match &self.job {
            Job::Train(job) => (&*job.running.device, job.ranks, job.data.clone()),
            Job::Infer(job) => (&*job.running.device, job.ranks, vec![job.job()?.files.model]),
            Job::Trace { file } => ("auto", None, vec![file.clone()]),
        };
        self.page.check(&[input, Vec::from_iter(self.profile.clone())].concat(), &[])?;
        // Ranks within a process divide its threads.
        let threads = context.threads.map(|threads| threads.div_ceil(ranks.unwrap_or(1).max(1)));
        let context = Context { device: self.device.as_deref().unwrap_or(device).parse()?, threads, ..context };
        let question = Question {
            profile: self.profile,
            ranks: self.ranks.or(ranks),
            rows: self.rows,
            skips_probe: self.no_probe,
        };
        let found = match &self.job {
            Job::Train(job) => forecast::of_training(&job.training()?, &question, &context),
            Job::Infer(job) => forecast::of_inference(&job.job()?, &question, &context),
            Job::Trace { file } => forecast::of_trace(&load_trace(file)?, &question, &context),
        }?;
        self.page.write(|| Report::of_forecast(&found))?;

        let mut answer = Answer { warnings: found.warnings.clone(), ..Answer::default() };
        forecasts::facts(&found).into_iter().for_each(|(name, fact)| answer.line(name, fact));
        answer.text("");
        answer.grid(&forecasts::plans(&found));
        let Estimate { plan, seconds, peak_bytes, far } = &found.choice.asked;
        answer.field("seconds", json!(seconds));
        answer.field("peak_bytes", *peak_bytes);
        answer.field("plan", json!(plan));
        answer.field("far", *far);
        answer.field("rows", found.rows);
        answer.field("rounds", found.rounds);
        answer.field("measured", found.is_measured);
        answer.field("fastest", json!(found.choice.fastest));
        answer.field("most_efficient", json!(found.choice.most_efficient));
        answer.field("plans", json!(found.choice.plans));
        Ok(answer)
    }
}
