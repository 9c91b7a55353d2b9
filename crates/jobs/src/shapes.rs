//! Tuning a card's launch shapes, and keeping them for later jobs on cards of that name.

use std::path::{Path, PathBuf};

use paceline_gpu::linear::{GpuLinear, time_descent_step};
use paceline_gpu::{Gpu, LaunchShapes};
use paceline_learn::linear::Loss;
use paceline_tune::{Found, Goal, Outcome, Parameters, Search, Spec, Status, Target};
use serde_json::{Value, json};

use crate::devices::{Device, DeviceChoice};
use crate::stored::shapes::{load_shapes, store_shapes};
use crate::trial::{self, ANY_CARD, Trial};
use crate::{Context, Error, ErrorKind, Result};

/// The columns of the rows that a descent step is timed on.
const DESCENT_COLUMNS: usize = 64;

/// What to time.
#[derive(Debug, Clone, Copy)]
pub struct Work {
    /// A tree job, or else steps of gradient descent.
    pub trees: Option<Trial>,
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

/// Searches the shapes that `work` depends on, starting from the card's present ones. Gives the best as all shapes.
pub fn tune(work: Work, search: &Search<'_>, context: &Context<'_>) -> Result<(Found, Option<Gpu>)> {
    let context = &Context { progress: None, ..context.alone() };
    let Device::Gpu { gpu, .. } = context.run(|rank| rank.device(ANY_CARD, &mut Vec::new()))? else {
        return Err(Error::new(ErrorKind::Device, "there is no card to tune; `paceline devices` says why"));
    };
    let (threads, blocks) = (json!([64, 128, 256, 512, 1024]), json!([1, 2, 4, 8, 16, 32]));
    let space = match work.trees {
        Some(_) => json!({
            "elementwise_threads": threads, "elementwise_blocks": blocks, "routing_threads": threads,
            "histogram_threads": threads, "histogram_blocks": blocks, "histogram_rows": [512, 1024, 2048, 4096, 8192, 16384],
            "finishing_depth": if work.trees == Some(Trial::Forest) { json!([5, 7, 9, 11, 13]) } else { json!([gpu.shapes().finishing_depth]) },
        }),
        None => {
            json!({"descent_threads": [32, 64, 128, 256, 512], "descent_blocks": blocks, "descent_depth": [2, 4, 8, 16]})
        }
    };
    let space = Spec::of(space.as_object().cloned().unwrap_or_default()).space()?;
    let on_cpu = Context { device: DeviceChoice::Cpu, ..context.clone() };
    let expected = work
        .trees
        .map(|job| trial::time_rounds(job, work.rows, work.rounds, &on_cpu))
        .transpose()?
        .map(|timed| timed.hash);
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
        let timed = trial::time_rounds(
            job,
            rows,
            rounds,
            &Context { device: DeviceChoice::Opened(gpu), ..self.context.clone() },
        )?;
        match self.expected == Some(timed.hash) {
            true => Ok(timed.rounds_seconds),
            false => Err(Error::new(ErrorKind::Device, "the card's model differs from the CPU's; please report it")),
        }
    }
}

impl Target for Card<'_> {
    fn identity(&self) -> Value {
        let job = self.work.trees.map_or_else(|| "descent".into(), |job| format!("{job:?}").to_lowercase());
        json!({"card": self.gpu.properties().name, "job": job, "rows": self.work.rows})
    }

    fn baseline(&self) -> Option<Parameters> {
        let present =
            self.gpu.shapes().named().into_iter().filter(|(name, _)| self.names.iter().any(|own| own == name));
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

fn place(gpu: &Gpu, cache: &Path) -> PathBuf {
    let name = gpu.properties().name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    cache.join("shapes").join(name + ".json")
}

/// Keeps the card's shapes under `cache`, and says where.
pub fn keep(gpu: &Gpu, cache: &Path) -> Result<PathBuf> {
    let (path, folder) = (place(gpu, cache), cache.join("shapes"));
    std::fs::create_dir_all(&folder).map_err(|cause| paceline_files::Error::Write { path: folder, cause })?;
    store_shapes(&gpu.properties().name, gpu.shapes(), &path).map(|()| path)
}

/// The card with the shapes that are kept for it under `cache`, if there are any.
pub fn as_kept(gpu: Gpu, cache: Option<&Path>) -> Result<Gpu> {
    let path = cache.map(|cache| place(&gpu, cache)).filter(|path| path.is_file());
    let shapes: Option<LaunchShapes> = path.as_deref().map(load_shapes).transpose()?;
    Ok(shapes.into_iter().fold(gpu, Gpu::with_shapes))
}
