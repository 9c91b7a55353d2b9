//! Training, from sources and options to a model and its summary. Internal; the public crate is `paceline`.
//!
//! [`train`] reads a [`Problem`], chooses a [`Plan`] in which every default is filled in, and carries the plan out: it fits
//! on the rows that do not validate, refits on all of them, and summarises. Each step is public, so that a caller can run
//! another plan than the one that was chosen. The crate prints nothing.

mod checkpoint;
mod hooks;
mod linear;
mod memory;
mod options;
mod plan;
mod problem;
mod size;
mod summary;
mod target;
mod training;
mod trees;
mod tuning;

use paceline_job::devices::Device;
use paceline_job::{Context, Message, Result, Run};
use paceline_model::{Body, Model, measure};
use paceline_runtime::Worker;

pub use self::checkpoint::check_checkpoint;
pub use self::hooks::{Derivatives, Hooks, Round};
pub use self::options::{LeafValues, Metric, Options};
pub use self::plan::{Method, Plan, Validation};
pub use self::problem::Problem;
pub use self::size::Size;
pub use self::summary::{Curve, MeasuredOn, PathPoint, Summary};
pub use self::training::Training;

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
    training.check()?;
    if let Some(checkpoint) = training.options.checkpoint.as_deref().filter(|_| context.leads()) {
        check_checkpoint(checkpoint, training.options.resume)?;
    }
    let earlier = training.earlier()?;
    context.run(|rank| {
        let (worker, mut warnings) = (&rank.worker, Vec::new());
        let problem = &Problem::read(training, training.open(rank)?, earlier.as_ref(), &mut warnings, worker)?;
        let plan = &Plan::choose(training, problem, problem.rows())?;
        let size = Size::of(training, problem, plan, problem.rows());
        let device = &rank.device_for(&size.work(worker.ranks()), size.workload(worker.ranks()), &mut warnings)?;
        let fit = Fit { training, problem, plan, device, worker };
        memory::check(fit, &size, rank.ranks_in_process, &mut warnings)?;

        let (model, summary) = match tuning::search(fit, &mut warnings)? {
            None => fit.run(&mut warnings)?,
            Some((tuned, training)) => {
                let plan = &Plan::choose(&training, problem, problem.rows())?;
                let (model, mut summary) = Fit { training: &training, plan, ..fit }.run(&mut warnings)?;
                summary.tuning = Some(tuned);
                (model, summary)
            }
        };
        let shape = (problem.rows(), problem.dataset.features());
        Ok(Trained { run: rank.finish(&model.learner.to_string(), device, shape, warnings)?, model, summary })
    })
}

/// A plan, with all that is needed to carry it out on one rank.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    /// What was asked for.
    pub training: &'a Training,
    /// The rows and the loss.
    pub problem: &'a Problem<'a>,
    /// The settings.
    pub plan: &'a Plan,
    /// What to compute on.
    pub device: &'a Device,
    /// This rank.
    pub worker: &'a Worker<'a>,
}

impl Fit<'_> {
    /// Fits the model, and summarises it.
    pub fn run(self, warnings: &mut Vec<Message>) -> Result<(Model, Summary)> {
        let dataset = &self.problem.dataset;
        let mut summary = Summary::new(self)?;
        let body = match &self.plan.method {
            Method::Boost(_) | Method::Forest(_) => Body::Trees(trees::fit(self, &mut summary, warnings)?),
            Method::ElasticNet(_) | Method::Descent(_) => Body::Linear(linear::fit(self, &mut summary, warnings)?),
        };
        let model = self.problem.model(self.training.learner(), body);

        let measured = match (&dataset.validation, self.plan.holdout()) {
            (Some(validation), _) => Some((MeasuredOn::Validation, (validation, None))),
            (None, Some(holdout)) => Some((MeasuredOn::Holdout, (&dataset.training, Some(holdout)))),
            (None, None) => (!summary.has_metrics()).then_some((MeasuredOn::Training, (&dataset.training, None))),
        };
        if let Some((on, rows)) = measured {
            let (rows, metrics) = measure(&model, self.device, rows, warnings, self.worker)?;
            summary.record(on, rows, metrics);
        }
        summary.describe(&model);
        warnings.extend(summary.leak_warning());
        Ok((model, summary))
    }
}
