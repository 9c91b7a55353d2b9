//! Tuning a card's launch shapes, and keeping them for later jobs on cards of that name.

use paceline_gpu::Gpu;
use paceline_gpu::linear::{GpuLinear, time_descent_step};
use paceline_job::devices::{Device, DeviceChoice, Workload};
use paceline_job::stored::shapes::keep_shapes;
use paceline_job::{Context, message, option};
use paceline_learn::linear::Loss;
use paceline_tune::{Found, Goal, Outcome, Parameters, Search, Spec, Status, Target};
use serde_json::{Value, json};

use super::bench::{self, BenchJob};
use crate::{Answer, Error, ErrorKind, Result};

/// The columns of the rows that a descent step is timed on.
const DESCENT_COLUMNS: usize = 64;

/// What to time.
#[derive(Debug, Clone, Copy)]
pub struct Work {
    /// A tree job, or else steps of gradient descent.
    pub trees: Option<BenchJob>,
    /// The number of synthetic rows.
    pub rows: u64,
    /// The rounds of a tree job.
    pub rounds: usize,
}

struct Card<'a> {
    gpu: Gpu,
    work: Work,
    names: Vec<String>,
    context: &'a Context<'a>,
    /// The hash of the CPU's model.
    expected: Option<u64>,
}

/// Tunes the card on a job that is named as in `--shapes`, and keeps the best shapes. Says so in `extra`.
pub fn tune_shapes(
    job: &str,
    rows: u64,
    search: &Search<'_>,
    context: &Context<'_>,
    extra: &mut Answer,
) -> Result<Found> {
    let unknown =
        |_| Error::usage(message!(option("shapes"), " takes squared, logistic, validated, wide, forest or descent"));
    let trees = (job != "descent").then(|| job.parse()).transpose().map_err(unknown)?;
    let (found, tuned) = tune(Work { trees, rows, rounds: 20 }, search, context)?;
    if let Some(gpu) = tuned {
        extra.field("shapes", gpu.shapes().to_string());
        match paceline_gpu::user_cache().map(|cache| keep_shapes(&gpu, &cache)) {
            Some(Ok(path)) => {
                extra.line("saved", format_args!("{}, for every later job on such a card", path.display()))
            }
            Some(Err(error)) => extra.warn(message!("the shapes are not kept: ", error.message())),
            None => extra.warn("the shapes are not kept; set PACELINE_CACHE_DIR"),
        }
    }
    Ok(found)
}

/// Searches the shapes that `work` depends on, starting from the card's present ones. Gives the best as all shapes.
pub fn tune(work: Work, search: &Search<'_>, context: &Context<'_>) -> Result<(Found, Option<Gpu>)> {
    let context = &Context { progress: None, ..context.alone() };
    let Device::Gpu { gpu, .. } = context.run(|rank| rank.device(Workload::ENDLESS, &mut Vec::new()))? else {
        return Err(Error::new(ErrorKind::Device, "there is no card to tune; `paceline devices` says why"));
    };
    let (threads, blocks) = (json!([64, 128, 256, 512, 1024]), json!([1, 2, 4, 8, 16, 32]));
    let space = match work.trees {
        Some(_) => json!({
            "elementwise_threads": threads, "elementwise_blocks": blocks, "routing_threads": threads,
            "histogram_threads": threads, "histogram_blocks": blocks, "histogram_rows": [512, 1024, 2048, 4096, 8192, 16384],
            "finishing_depth": if work.trees == Some(BenchJob::Forest) { json!([5, 7, 9, 11, 13]) } else { json!([gpu.shapes().finishing_depth]) },
        }),
        None => {
            json!({"descent_threads": [32, 64, 128, 256, 512], "descent_blocks": blocks, "descent_depth": [2, 4, 8, 16]})
        }
    };
    let space = Spec::of(space.as_object().cloned().unwrap_or_default()).space()?;
    let on_cpu = Context { device: DeviceChoice::Cpu, ..context.clone() };
    let expected =
        work.trees.map(|job| bench::time(job, work.rows, work.rounds, &on_cpu)).transpose()?.map(|timed| timed.hash);
    let mut card = Card { gpu, work, names: space.names().map(String::from).collect(), context, expected };
    // The first job on a card compiles its kernels.
    card.seconds(card.gpu.clone())?;
    let found = search.run(&space, &Goal::new("seconds", false), &mut card)?;
    let tuned = found.best().map(|best| card.shaped(&best.parameters)).transpose()?;
    Ok((found, tuned))
}

impl Card<'_> {
    fn shaped(&self, parameters: &Parameters) -> Result<Gpu> {
        let text = parameters
            .iter()
            .fold(self.gpu.shapes().to_string(), |text, (name, value)| format!("{text},{name}={value}"));
        Ok(self.gpu.clone().with_shapes(text.parse().map_err(Error::usage)?))
    }

    fn seconds(&self, gpu: Gpu) -> Result<f64> {
        let Work { trees, rows, rounds } = self.work;
        let Some(job) = trees else {
            let step =
                || Ok(time_descent_step(&GpuLinear::new(&gpu), rows as usize, DESCENT_COLUMNS, Loss::Squared)?.seconds);
            return self.context.run(|_| step());
        };
        let timed =
            bench::time(job, rows, rounds, &Context { device: DeviceChoice::Opened(gpu), ..self.context.clone() })?;
        match self.expected == Some(timed.hash) {
            true => Ok(timed.rounds_seconds),
            false => Err(Error::new(ErrorKind::Device, "the card's model differs from the CPU's; please report it")),
        }
    }
}

impl Target for Card<'_> {
    fn identity(&self) -> Value {
        let job = self.work.trees.map_or_else(|| "descent".into(), |job| job.to_string());
        json!({"card": self.gpu.properties().name, "job": job, "rows": self.work.rows})
    }

    fn baseline(&self) -> Option<Parameters> {
        let present =
            self.gpu.shapes().named().into_iter().filter(|(name, _)| self.names.iter().any(|tuned| tuned == name));
        Some(present.map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn measure(&mut self, parameters: &Parameters, _: Option<f64>) -> paceline_tune::Result<Outcome> {
        match self.seconds(self.shaped(parameters)?) {
            // A card may refuse a shape that needs more registers or shared memory than it has.
            Err(error) if error.kind() == ErrorKind::Device => Ok(Outcome::without(Status::Failed, error)),
            seconds => Ok(Outcome::of(seconds?)),
        }
    }
}
