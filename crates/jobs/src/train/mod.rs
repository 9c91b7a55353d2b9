//! Training, from sources and options to a model and its summary.

mod checkpoint;
mod data;
mod defaults;
pub mod hooks;
mod linear;
mod memory;
pub(crate) mod shape;
mod summary;
mod target;
mod trees;
mod tuning;

use std::sync::OnceLock;

use paceline_learn::binning::Binned;
use paceline_table::Source;

use self::data::Data;
use self::hooks::Hooks;
use self::shape::Shape;
pub use self::summary::{Measured, MeasuredOn, Summary};
use crate::context::Rank;
use crate::evaluate::measure;
use crate::options::{Learner, Options};
use crate::rows::Holdout;
use crate::{Body, Context, Error, Model, Result, Run};

/// What to train on, and how.
#[derive(Debug, Clone)]
pub struct Training {
    /// The rows to learn from.
    pub data: Source,
    /// Other rows to validate on.
    pub valid: Option<Source>,
    /// The column to predict.
    pub target: String,
    /// Everything else.
    pub options: Options,
}

/// What training gives.
#[derive(Debug, Clone)]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// How it came about, and how good it is.
    pub summary: Summary,
    /// The job's record.
    pub run: Run,
}

/// Trains a model.
pub fn train(training: &Training, context: &Context<'_>) -> Result<Trained> {
    train_with(training, Hooks::default(), context)
}

/// Trains a model, with the caller's own code in its rounds.
pub fn train_with(training: &Training, hooks: Hooks<'_>, context: &Context<'_>) -> Result<Trained> {
    training.check()?;
    training
        .options
        .checkpoint
        .as_deref()
        .filter(|_| context.leads())
        .map_or(Ok(()), paceline_files::check_writable)?;
    let learner = training.learner();
    if hooks.derivatives.is_some() && learner != Learner::Boost {
        return Err(Error::usage(format!("a custom loss does not apply to --learner {learner}, only to boost")));
    } else if hooks.after_round.is_some() && !matches!(learner, Learner::Boost | Learner::Forest) {
        return Err(Error::usage(format!(
            "a callback does not apply to --learner {learner}, only to boost and forest"
        )));
    }
    let earlier = training.options.continue_from.as_deref().map(Model::load).transpose()?;
    context.run(|rank| train_rank(training, hooks, earlier.as_ref(), rank))
}

fn train_rank(training: &Training, hooks: Hooks<'_>, earlier: Option<&Model>, rank: &Rank<'_>) -> Result<Trained> {
    let (options, worker) = (&training.options, &rank.worker);
    let (learner, mut warnings) = (training.learner(), Vec::new());
    earlier.map_or(Ok(()), |model| rank.check_same(model))?;
    let data = Data::survey(training, earlier, &mut warnings, rank)?;
    let rows = data.training.found.rows;
    let fraction =
        options.holdout.or_else(|| defaults::holdout(training, data.nominal_rows)).filter(|&fraction| fraction > 0.0);
    let holdout = fraction.map(|fraction| Holdout::new(options.seed.unwrap_or(0), fraction));
    let mut summary = Summary::new(&data, holdout, worker)?;
    let shape = Shape::of(training, &data)?;
    let work = shape.remaining_work(worker.ranks());
    let device = rank.device_for(&work, defaults::workload(training, &data, worker.ranks()), &mut warnings)?;

    let job = Job { training, hooks, data: &data, holdout, device: &device, binned: &OnceLock::new(), worker };
    if rank.rehearsal.is_none() {
        memory::check(&job, &shape, rank.ranks_in_process, &mut warnings)?;
    }
    let (search, tuned) = tuning::search(&job, earlier, &mut warnings)?.unzip();
    let job = Job { training: tuned.as_ref().unwrap_or(training), ..job };
    summary.tuned = search;
    let (loss, body) = match learner {
        Learner::Boost | Learner::Forest => trees::fit(&job, earlier, &mut summary, &mut warnings)?,
        Learner::ElasticNet | Learner::Descent => {
            (data.loss, Body::Linear(linear::fit(&job, &mut summary, &mut warnings)?))
        }
    };
    let model = Model { encoding: data.encoding.clone(), learner, loss, body };

    let validation =
        data.validation.as_ref().map(|census| (census, None)).or(holdout.map(|_| (&data.training, holdout)));
    if let Some(validation) = validation {
        let (rows, metrics) = measure(&model, &device, validation, &mut warnings, worker)?;
        let on = if holdout.is_some() { MeasuredOn::Holdout } else { MeasuredOn::Validation };
        summary.measured.insert(0, Measured { on, rows, metrics });
    } else if summary.measured.is_empty() {
        let (rows, metrics) = measure(&model, &device, (&data.training, None), &mut warnings, worker)?;
        summary.measured.push(Measured { on: MeasuredOn::Training, rows, metrics });
    }
    warnings.extend(summary.leak_warning(&model));
    let run = rank.finish(&learner.to_string(), &device, (rows, data.encoding.dictionaries.len()), warnings)?;
    Ok(Trained { model, summary, run })
}

/// What a learner is given.
#[derive(Clone, Copy)]
struct Job<'a> {
    training: &'a Training,
    hooks: Hooks<'a>,
    data: &'a Data,
    holdout: Option<Holdout>,
    device: &'a crate::devices::Device,
    /// The tree learners' rows, which every trial of a search shares.
    binned: &'a OnceLock<Binned>,
    worker: &'a paceline_runtime::Worker<'a>,
}

impl Training {
    fn learner(&self) -> Learner {
        self.options.learner.unwrap_or(Learner::Boost)
    }

    /// The ways of validating that were asked for.
    fn validations(&self) -> usize {
        let holdout = self.options.holdout.is_some_and(|fraction| fraction > 0.0);
        usize::from(self.valid.is_some()) + usize::from(self.options.valid_where.is_some()) + usize::from(holdout)
    }

    /// Refuses what is wrong whatever the data holds, before any of it is read.
    fn check(&self) -> Result<()> {
        let options = &self.options;
        options.check()?;
        let stops_early = self.learner() == Learner::Boost && (options.trees.is_none() || options.patience.is_some());
        let contradictions = [
            (self.validations() > 1, "--valid, --valid-where and --holdout exclude each other; give one"),
            (
                stops_early && options.holdout == Some(0.0) && self.validations() == 0,
                "--holdout 0 leaves no rows on which to choose the number of rounds; give --trees without --patience",
            ),
            (
                options.tune.is_none() && (options.tune_space.is_some() || options.tune_journal.is_some()),
                "--tune-space and --tune-journal need --tune TRIALS",
            ),
            (
                options.tune.is_some() && options.checkpoint.is_some(),
                "--checkpoint does not apply with --tune; use --tune-journal to resume a search",
            ),
            (options.resume && options.checkpoint.is_none(), "--resume needs --checkpoint FILE"),
            (
                options.alpha.is_some() && options.folds.is_some(),
                "--folds chooses the penalty, so it does not apply with --alpha",
            ),
        ];
        if let Some((_, message)) = contradictions.into_iter().find(|(holds, _)| *holds) {
            return Err(Error::usage(message));
        }
        [&options.filter, &options.valid_where]
            .into_iter()
            .flatten()
            .try_for_each(|text| paceline_table::check_predicate(text))?;
        Ok(())
    }
}
