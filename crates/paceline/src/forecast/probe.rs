//! Running a training for a moment on a sample of its rows.
//!
//! A probe follows the plan that the whole table would get, so that its trees and its validation are those of the real run.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use paceline_data::{Scheme, Tables};
use paceline_job::{Context, Rank, Trace};
use paceline_learn::binning::sample_rows;
use paceline_model::{Body, Model};
use paceline_table::Source;
use paceline_train::{Fit, Hooks, Options, Plan, Problem, Size, Training, Validation, construct};

use super::footprint::watched;
use crate::{ErrorKind, Learner, Result};

/// The rows that show the table's size and shape.
const SIZING_ROWS: f64 = 8192.0;

/// The fewest rounds that a probe of trees runs. The first and the last are not timed.
pub const FEWEST_ROUNDS: f64 = 5.0;

/// A training with its text cut short, and nothing to write.
pub struct Sampled {
    training: Training,
    earlier: Option<Model>,
    /// The input rows that it has.
    pub rows: f64,
    /// How many rows the real run has for each of those.
    pub growth: f64,
    /// What opening the real run's text takes beyond this one's.
    pub opening_seconds: f64,
}

/// What one probe showed.
pub struct Probe {
    pub trace: Trace,
    /// That of the real run, with the columns that were constructed and the settings that follow from them.
    pub size: Size,
    /// The most memory that the process held.
    pub bytes_held: Option<u64>,
    pub rounds: f64,
    /// Those of them that came after the best, while it waited for a gain.
    pub waited: f64,
    /// Whether it ended by itself.
    pub has_ended: bool,
    /// The mean leaves of a tree.
    pub leaves: f64,
    /// The seconds of writing each leaf of the model.
    pub saving: f64,
}

impl Sampled {
    /// Opens at most `text_bytes` of text. The real run has `wanted` rows, if not those of the files.
    pub fn open(training: &Training, text_bytes: u64, wanted: Option<u64>, context: &Context<'_>) -> Result<Self> {
        let (data, cut) = training.as_stated(&training.data)?.abridged(text_bytes)?;
        let valid = training.valid.as_ref().map(|valid| valid.abridged(validation_bytes(valid, cut, text_bytes)));
        let valid = valid.transpose()?.map(|(source, _)| source);
        let options = Options { checkpoint: None, resume: false, ..training.options.clone() };
        let folds = options.folds.or(options.out_of_fold.as_ref().map(|_| 5));
        let options = Options { out_of_fold: None, folds, ..options };
        let options = Options { tune: None, tune_space: None, tune_journal: None, ..options };
        let hooks = Hooks { callback: None, ..training.hooks.clone() };
        let training = Training { data, valid, options, hooks, ..training.clone() };
        training.check()?;
        let started = Instant::now();
        let rows = context.run(|rank| Ok(rank.open(&training.data)?.rows()))?.max(1) as f64;
        let growth = wanted.map_or(cut, |wanted| wanted as f64 / rows);
        let opening_seconds = started.elapsed().as_secs_f64() * (growth - 1.0).max(0.0) * f64::from(cut > 1.0);
        Ok(Self { earlier: training.earlier()?, training, rows, growth, opening_seconds })
    }

    /// The size of the real run.
    pub fn size(&self, context: &Context<'_>) -> Result<Size> {
        with_enough_rows(SIZING_ROWS / self.rows, |share| {
            context.run(|rank| {
                let (problem, rows) = self.read(share, rank)?;
                Ok(Size::of(&self.training, &problem, &Plan::choose(&self.training, &problem, rows)?, rows))
            })
        })
    }

    /// The most rounds or epochs that the real run may make.
    pub fn most_rounds(&self) -> f64 {
        let options = &self.training.options;
        let usual = match self.training.learner() {
            Learner::Descent => options.batch_rows.map_or(10_000, |_| 200),
            _ => 5000,
        };
        options.trees.or(options.epochs).unwrap_or(usual).into()
    }

    /// Trains on a `share` of the rows for at most `rounds` rounds. Trees also stop once `seconds` have passed.
    pub fn probe(&self, share: f64, rounds: f64, seconds: f64, context: &Context<'_>) -> Result<Probe> {
        let (mut training, started) = (self.training.clone(), Instant::now());
        let is_late = move || Duration::try_from_secs_f64(seconds).is_ok_and(|allowed| started.elapsed() > allowed);
        match training.learner() {
            Learner::Descent => training.options.epochs = Some(self.most_rounds().min(rounds) as u32),
            Learner::ElasticNet => {}
            _ => {
                training.hooks.callback =
                    Some(Arc::new(move |round| match round.number as f64 >= FEWEST_ROUNDS && is_late() {
                        true => ControlFlow::Break(()),
                        false => ControlFlow::Continue(()),
                    }));
            }
        }
        let fit = |rank: &Rank<'_>| {
            let (mut problem, rows) = self.read(share, rank)?;
            construct(&training, &mut problem, rows, &rank.worker)?;
            let (mut plan, features) = (Plan::choose(&training, &problem, rows)?, problem.dataset.features());
            let size = Size::of(&training, &problem, &plan, rows);
            // Many rounds on a sample are run to see how they go, which a refit would only repeat.
            if let Validation::BeforeRefit(scheme @ Scheme::Holdout(_)) = plan.validation
                && share < 1.0
                && rounds > 4.0 * FEWEST_ROUNDS
                && training.learner() == Learner::Boost
            {
                plan.validation = Validation::SetAside(scheme);
            }
            plan.stopping.rounds = plan.stopping.rounds.min(rounds as usize);
            // Choosing the bins then takes the same share of the time as in the real run.
            plan.bins.sample_rows = Some((sample_rows(features) as f64 * share / self.growth) as usize);
            let device = &rank.device(paceline_job::devices::Workload::ENDLESS, &mut Vec::new())?;
            let fit = Fit { training: &training, problem: &problem, plan: &plan, device, worker: &rank.worker };
            let (model, summary) = fit.run(&mut Vec::new())?;
            Ok((model, summary, size, rank.finish("probe", device, (problem.rows(), features), Vec::new())?))
        };
        let (fitted, bytes_held) = watched(|| context.run(fit));
        let (model, summary, size, run) = fitted?;
        let made = summary.curve.map_or(0, |curve| curve.values.len());
        let waited = made.saturating_sub(summary.rounds.unwrap_or(made)) as f64;
        let has_ended = summary.converged.unwrap_or(made < rounds as usize && !is_late());
        let (trees, nodes) = match &model.body {
            Body::Trees(ensemble) => (ensemble.trees.len(), ensemble.trees.iter().map(|tree| tree.nodes.len()).sum()),
            Body::Linear(_) => (1, 1),
        };
        let (leaves, saving) = ((nodes + trees) as f64 / 2.0, Instant::now());
        let saving =
            if nodes > 1 && !model.to_bytes().is_empty() { saving.elapsed().as_secs_f64() / leaves } else { 0.0 };
        Ok(Probe {
            trace: run.trace,
            size,
            bytes_held,
            rounds: made as f64,
            waited,
            has_ended,
            leaves: leaves / trees.max(1) as f64,
            saving,
        })
    }

    /// The problem on a `share` of the rows, and the rows of the real run that those stand for.
    fn read(&self, share: f64, rank: &Rank<'_>) -> Result<(Problem<'_>, u64)> {
        let Tables { training, validation } = self.training.open(rank)?;
        let tables =
            Tables { training: training.thinned(share), validation: validation.map(|table| table.thinned(share)) };
        let problem = Problem::read(&self.training, tables, self.earlier.as_ref(), &mut Vec::new(), &rank.worker)?;
        let rows = (problem.rows() as f64 * self.growth / share).round() as u64;
        Ok((problem, rows))
    }
}

/// The bytes of validation text to keep, so that it is cut as much as the training text was.
fn validation_bytes(valid: &Source, cut: f64, bytes: u64) -> u64 {
    let whole = valid.abridged(bytes).map_or(1.0, |(_, cut)| cut);
    if cut > 1.0 && whole > 1.0 { (bytes as f64 * whole / cut).clamp(1e6, 4.0 * bytes as f64) as u64 } else { bytes }
}

/// A sample may lack every row that a filter keeps, or a class. It grows until the job takes it, or it is the whole.
pub fn with_enough_rows<T>(mut share: f64, attempt: impl Fn(f64) -> Result<T>) -> Result<T> {
    loop {
        match attempt(share.min(1.0)) {
            Err(error) if share < 1.0 && matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => share *= 8.0,
            outcome => return outcome,
        }
    }
}
