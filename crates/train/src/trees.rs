//! Fitting boosted trees and forests.

use paceline_job::devices::Device;
use paceline_job::{Error, Message, Result, message, option};
use paceline_learn::binning::{Binned, Starts};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::rows::Batch;
use paceline_learn::trees::boost::{self, Booster, CrossValidation, Folds};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, State, Stopping};
use paceline_model::{Body, Learner, NamedValues, metrics_for};
use paceline_runtime::Cost;

use crate::checkpoint::Checkpoints;
use crate::{Curve, Fit, MeasuredOn, Method, Round, Summary, Validation};

/// All that a run has to remember.
#[derive(Default)]
pub struct Progression {
    pub state: State,
    pub cross_validation: Option<CrossValidation>,
}

/// A fit whose rows are binned.
struct TreeFit<'a> {
    fit: Fit<'a>,
    binned: &'a Binned,
    custom: Option<boost::CustomLoss<'a>>,
}

pub fn fit(fit: Fit<'_>, summary: &mut Summary, warnings: &mut Vec<Message>) -> Result<Ensemble> {
    let mut progression = Progression::default();
    progression.state.ensemble = inherited(fit);
    let inherited_rounds = progression.state.ensemble.rounds();
    let mut checkpoints = Checkpoints::open(fit, &mut progression, warnings)?;
    let binned = bin(fit, &progression.state.ensemble, warnings)?;
    let objective = fit.training.hooks.objective.as_ref();
    let custom = objective.map(|objective| |scores: Vec<Vec<f64>>| Ok(objective(&binned.targets, &scores)?.checked()?));
    let trees = TreeFit { fit, binned, custom: custom.as_ref().map(|custom| custom as _) };

    let stopping = trees.choose_rounds(&mut progression, summary)?;
    let kept = trees.grow(stopping, &mut progression, &mut checkpoints, summary)?;
    let mut ensemble = progression.state.ensemble;
    ensemble.truncate(inherited_rounds + kept);
    if matches!(fit.plan.method, Method::Forest(_)) {
        forest::average(&mut ensemble);
    }
    Ok(ensemble)
}

impl TreeFit<'_> {
    /// When the model's own rounds end. With folds, cross-validation decides.
    fn choose_rounds(&self, progression: &mut Progression, summary: &mut Summary) -> Result<Stopping> {
        let Fit { problem, plan, device, worker, .. } = self.fit;
        let (Method::Boost(settings), Validation::Folds(count)) = (&plan.method, plan.validation) else {
            return Ok(plan.stopping);
        };
        let found = match progression.cross_validation.take() {
            Some(found) => found,
            None => {
                let (metrics, stopping) = (&metrics_for(problem.loss), plan.stopping);
                let folds = Folds { count, from: &progression.state, stopping, metrics, centre: self.centre() };
                let settings = boost::Settings { custom: self.custom, ..settings.clone() };
                boost::cross_validate(device.trees(), self.binned, &settings, &folds, worker)?
            }
        };
        summary.record(MeasuredOn::CrossValidation, problem.rows(), NamedValues::of_metrics(&found.metrics));
        summary.curve = Some(Curve::new(plan.stopping.metric.name(), MeasuredOn::CrossValidation, &found.curve));
        let rounds = progression.cross_validation.insert(found).rounds;
        Ok(Stopping { rounds, patience: None, ..plan.stopping })
    }

    /// Grows the model's own rounds, and says how many of them it keeps.
    fn grow(
        &self,
        stopping: Stopping,
        Progression { state, cross_validation }: &mut Progression,
        checkpoints: &mut Checkpoints<'_>,
        summary: &mut Summary,
    ) -> Result<usize> {
        let (Fit { training, problem, plan, device, worker }, binned) = (self.fit, self.binned);
        let (holdout, metric) = (plan.holdout(), stopping.metric.name());
        let validated = match plan.validation {
            Validation::Named => Some(MeasuredOn::Validation),
            Validation::Holdout(_) => Some(MeasuredOn::Holdout),
            Validation::None | Validation::Folds(_) => None,
        };
        let roles = match validated {
            Some(_) => Roles::new(binned, |row| holdout.is_some_and(|holdout| holdout.holds(row))),
            None => Roles::all_training(binned, problem.rows()),
        };
        let boosting;
        let (mut learner, trained_on): (Box<dyn rounds::Learner>, _) = match &plan.method {
            Method::Forest(settings) => (
                Box::new(Forester::new(device.trees(), (binned, &roles), settings, state, worker)?),
                MeasuredOn::OutOfBag,
            ),
            Method::Boost(settings) => {
                boosting = boost::Settings { custom: self.custom, ..settings.clone() };
                (
                    Box::new(Booster::new(device.trees(), (binned, &roles), &boosting, state, worker)?),
                    MeasuredOn::Training,
                )
            }
            Method::ElasticNet(_) | Method::Descent(_) => unreachable!("linear models have no trees"),
        };
        let mut stopped = false;
        let after_round = &mut |state: &State| {
            checkpoints.save_if_due(state, cross_validation)?;
            let number = state.curve.len();
            stopped = training.hooks.stops_after(&Round { number, metric, value: state.curve[number - 1] }, worker)?;
            // An error is the one way out of the rounds, and leaves whole ones behind.
            if stopped { Err(paceline_runtime::Error::Cancelled.into()) } else { Ok(()) }
        };
        let outcome = rounds::run(&mut *learner, (binned, self.centre()), stopping, state, after_round, worker);
        checkpoints.conclude(if stopped { Ok(()) } else { outcome.map_err(Error::from) }, state, cross_validation)?;
        if stopped && state.curve.len() < stopping.rounds {
            // Cross-validation measured a model with more rounds than this one has.
            (summary.metrics, summary.metrics_on, summary.metrics_rows) = Default::default();
        }

        let (kept, on) = (stopping.kept(&state.curve), validated.unwrap_or(trained_on));
        // A checkpoint may hold more rounds than are now wanted, and then the device's scores are not the model's.
        if kept == state.curve.len()
            && (trained_on == MeasuredOn::OutOfBag || on == trained_on && !summary.has_metrics())
        {
            self.measure_trained(learner, trained_on, summary)?;
        }
        if stopping.patience.is_some() && state.curve.last().is_some_and(|value| value.is_nan()) {
            let cause = format!("{metric} is undefined on the {on} rows, so it cannot choose a round");
            return Err(Error::data(message!("{cause}; use another ", option("metric"))));
        }
        summary.rounds = Some(kept);
        summary.curve.get_or_insert_with(|| Curve::new(metric, on, &state.curve));
        Ok(kept)
    }

    /// Measures the training rows from the scores that the learner holds, which saves a pass over the files.
    fn measure_trained(
        &self,
        mut learner: Box<dyn rounds::Learner + '_>,
        on: MeasuredOn,
        summary: &mut Summary,
    ) -> Result<()> {
        let (metrics, worker) = (metrics_for(self.fit.problem.loss), self.fit.worker);
        let found = worker.superstep("metric", Cost::of(self.binned.rows() as u64, metrics.len(), 16), || {
            let trained = learner.trained()?;
            // Ranking the rows for AUC can use the device's memory.
            drop(learner);
            rounds::measure(&[trained], self.binned, &metrics, self.centre(), worker)
        })?;
        // A forest whose trees draw every row leaves none out of the bag.
        if found[0].1.is_finite() {
            summary.record(on, summary.rows, NamedValues::of_metrics(&found));
        }
        Ok(())
    }

    /// A value near the targets, about which their variance is summed without cancelling.
    fn centre(&self) -> f64 {
        self.fit.problem.dataset.training.found.range.map_or(0.0, |(least, _)| least)
    }
}

/// The trees of the model being continued, with its categories' codes in the new dictionaries.
fn inherited(fit: Fit<'_>) -> Ensemble {
    let Some((model, Body::Trees(ensemble))) = fit.problem.earlier.map(|model| (model, &model.body)) else {
        return Ensemble::default();
    };
    let mut ensemble = ensemble.clone();
    let pairs = model.encoding.dictionaries.iter().zip(&fit.problem.dataset.encoding.dictionaries);
    let codes: Vec<Vec<usize>> = pairs
        .map(|(old, new)| {
            old.iter().flat_map(|old| old.values().iter()).filter_map(|value| new.as_ref()?.code(value)).collect()
        })
        .collect();
    ensemble.recode(|feature, code| codes[feature][code as usize] as u32);
    ensemble
}

/// Bins the rows, each with the score that the trees so far give it.
fn bin<'a>(fit: Fit<'a>, grown: &Ensemble, warnings: &mut Vec<Message>) -> Result<&'a Binned> {
    let (Fit { training, problem, plan, device, worker }, holdout) = (fit, fit.plan.holdout());
    let outputs = problem.loss.outputs();
    let base = if grown.base.is_empty() { vec![0.0; outputs] } else { grown.base.clone() };
    let model = problem.model(Learner::Boost, Body::Trees(Ensemble { base, trees: grown.trees.clone() }));
    let scorer = model.scorer(&Device::Cpu)?;
    let scores = |batch: &Batch, validating: bool| match &plan.method {
        Method::Forest(settings) => {
            let weighs = |row: usize| batch.weights.as_ref().is_none_or(|weights| weights[row] > 0.0);
            let is_held =
                |row: usize| validating || holdout.is_some_and(|holdout| holdout.holds(batch.first_row + row as u64));
            Ok(settings.scores_after(grown, batch, |row| weighs(row) && !is_held(row)))
        }
        _ => Ok(scorer.scores(batch)?),
    };
    let has_starts = !grown.base.is_empty() || problem.dataset.encoding.recipe.offset().is_some();
    // A custom loss is promised the rows in their own order.
    let arrange = |binned: &mut Binned| match training.hooks.objective {
        None => Ok(device.trees().arrange(binned, worker)?),
        Some(_) => Ok(()),
    };
    problem.dataset.binned(plan.bins, has_starts.then_some(Starts { outputs, of: &scores }), arrange, warnings, worker)
}
