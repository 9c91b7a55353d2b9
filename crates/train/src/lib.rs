//! Training, from sources and options to a model and its summary. Internal; the public crate is `paceline`.
//!
//! [`train`] reads a [`Problem`], chooses a [`Plan`] in which every default is filled in, and carries the plan out: it fits
//! on the rows that do not validate, refits on all of them, and summarises. Each step is public, so that a caller can run
//! another plan than the one that was chosen. The crate prints nothing.

mod bins;
mod boosting;
mod checkpoint;
mod constraints;
mod construct;
mod curves;
mod doubts;
mod hooks;
mod interval;
mod linear;
mod memory;
mod options;
mod plan;
mod problem;
mod quantiles;
mod rounds;
mod size;
mod summary;
mod target;
mod training;
mod trees;
mod tuning;
mod unseen;
mod validation;

use paceline_job::devices::Device;
use paceline_job::{Context, Message, Result, Run};
use paceline_model::{Body, Model, measure};
use paceline_runtime::Worker;

use self::checkpoint::Checkpoint;
pub use self::checkpoint::check_checkpoint;
pub use self::construct::construct;
pub use self::hooks::{CustomMetric, Derivatives, Hooks, Round, Scored};
pub use self::options::{Effort, LeafValues, Metric, Options};
pub use self::plan::{Method, Plan};
pub use self::problem::Problem;
pub use self::quantiles::Quantiles;
pub use self::size::Size;
pub use self::summary::{Curve, MeasuredOn, PathPoint, Summary};
pub use self::training::Training;
pub use self::unseen::Unseen;
use self::unseen::{Validated, with_custom};
pub use self::validation::Validation;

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
    let (training, left_out) = &training.without_validation_files()?;
    training
        .options
        .out_of_fold
        .as_deref()
        .filter(|_| context.leads())
        .map_or(Ok(()), paceline_files::check_writable)?;
    if let Some(checkpoint) = training.options.checkpoint.as_deref().filter(|_| context.leads()) {
        check_checkpoint(checkpoint, training.options.resume)?;
    }
    training
        .options
        .out_of_fold
        .as_deref()
        .map_or(Ok(()), |path| paceline_table::Encoder::new(Some(path), &[], &[]).map(drop))?;
    let earlier = training.earlier()?;
    context.run(|rank| {
        let (worker, mut warnings) = (&rank.worker, Vec::from_iter(left_out.clone()));
        let stored = Checkpoint::to_resume(training, &mut warnings, worker)?;
        let training = &stored.as_ref().map_or_else(|| Ok(training.clone()), |stored| stored.complete(training))?;
        let mut problem =
            rank.warming_up(|| Problem::read(training, training.open(rank)?, earlier.as_ref(), &mut warnings, worker))?;
        problem.evaluation_sets = curves::count_sets(training, &problem, rank)?;
        let rows = problem.rows();
        construct(training, &mut problem, rows, worker)?;
        let problem = &problem;
        let plan = &Plan::choose(training, problem, problem.rows())?;
        let size = Size::of(training, problem, plan, problem.rows());
        let device = &rank.device_for(&size.work(worker.ranks()), size.workload(worker.ranks()), &mut warnings)?;
        let fit = Fit { training, problem, plan, device, worker };
        memory::check(fit, &size, rank.ranks_in_process, &mut warnings)?;

        let (model, summary) = match tuning::search(fit, &mut warnings)? {
            None => fit.resume(stored, &mut warnings)?,
            Some((tuned, training)) => {
                let plan = &Plan::choose(&training, problem, problem.rows())?;
                let (model, mut summary) = Fit { training: &training, plan, ..fit }.run(&mut warnings)?;
                summary.tuning = Some(tuned);
                (model, summary)
            }
        };
        warnings.extend(doubts::doubts(fit, &summary)?);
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

impl<'a> Fit<'a> {
    /// Fits the model, and summarises it.
    pub fn run(self, warnings: &mut Vec<Message>) -> Result<(Model, Summary)> {
        self.resume(None, warnings)
    }

    fn resume(self, stored: Option<Checkpoint>, warnings: &mut Vec<Message>) -> Result<(Model, Summary)> {
        let mut summary = Summary::new(self);
        let body = match &self.plan.method {
            Method::Boost(_) | Method::Forest(_) => Body::Trees(trees::fit(self, stored, &mut summary, warnings)?),
            Method::ElasticNet(_) | Method::Descent(_) => Body::Linear(linear::fit(self, &mut summary, warnings)?),
        };
        let mut model = self.problem.model(self.training.learner(), body);
        self.measure(&model, &mut summary, warnings)?;
        model.interval = interval::calibrate(self, &model, &summary)?;
        summary.describe(&model);
        Ok((model.pruned(), summary))
    }

    /// Measures the model on the rows that it was kept from, or on its training rows if nothing has been measured.
    fn measure(self, model: &Model, summary: &mut Summary, warnings: &mut Vec<Message>) -> Result<()> {
        let dataset = &self.problem.dataset;
        if let (Validation::SetAside(scheme), None) = (self.plan.validation, self.problem.earlier) {
            let split = self.problem.split(scheme, self.plan.seed, self.worker)?;
            Validated::of(&[Unseen::of_fold(model, (split, 0), self)?], split, self)?
                .record(Validated::on(self), summary);
        } else if dataset.validation.is_some() || !summary.has_metrics() {
            let on = if dataset.validation.is_some() { MeasuredOn::Validation } else { MeasuredOn::Training };
            let (rows, metrics) = measure(
                model,
                self.device,
                dataset.validation.as_ref().unwrap_or(&dataset.training),
                warnings,
                self.worker,
            )?;
            let watched = summary.curve.as_ref().filter(|curve| curve.on == on && self.training.hooks.metric.is_some());
            let custom = watched
                .and_then(|curve| Some((curve.metric.clone(), *curve.values.get(summary.rounds?.checked_sub(1)?)?)));
            summary.record(on, rows, with_custom(&metrics, custom));
        }
        Ok(())
    }

    /// The name of the metric that is watched.
    fn metric_name(self) -> &'a str {
        self.training.hooks.metric.as_ref().map_or(self.plan.stopping.metric.name(), |custom| &custom.name)
    }
}
