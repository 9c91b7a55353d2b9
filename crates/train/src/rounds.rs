//! Running a tree learner's rounds on binned rows, with the caller's own loss, metric and callback.

use paceline_data::{Role, Split};
use paceline_job::{Error, Result, message, option};
use paceline_learn::binning::Binned;
use paceline_learn::loss::Link;
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::Forester;
use paceline_learn::trees::rounds::{self, Judge, Learner, Predicted, State, Stopping};
use paceline_runtime::ExactSum;

use crate::unseen::Unseen;
use crate::{Fit, Method, Round};

/// A fit whose rows are binned.
#[derive(Clone, Copy)]
pub struct Rounds<'a> {
    pub fit: Fit<'a>,
    pub binned: &'a Binned,
}

/// Whether the callback hears some rounds.
#[derive(Clone, Copy, PartialEq)]
pub enum Callback {
    Hears,
    Skipped,
}

/// How some rounds ended.
pub struct Ended {
    /// Whether the callback ended them.
    pub was_stopped: bool,
    /// The predictions for the rows that trained, if they were wanted.
    pub trained: Option<Predicted>,
}

impl Rounds<'_> {
    /// The rows' roles in one fold.
    pub fn roles(self, split: &Split, fold: usize) -> Roles {
        Roles::of_fold(
            self.binned,
            |row| split.role(fold, row) == Role::Trains,
            |row| split.role(fold, row) == Role::Validates,
        )
    }

    /// Adds rounds to `state`, and calls `after_round` after each. The learner's scores of its training rows are fetched at the
    /// end if `wants_trained`, which saves a pass over the files.
    pub fn grow(
        self,
        (roles, stopping, callback): (&Roles, Stopping, Callback),
        wants_trained: bool,
        state: &mut State,
        after_round: &mut dyn FnMut(&State) -> Result<()>,
    ) -> Result<Ended> {
        let (Fit { training, worker, .. }, metric, mut was_stopped) = (self.fit, self.fit.metric_name(), false);
        self.with_learners(&[(self.binned, roles)], state, |learners, state| {
            let after_round = &mut |state: &State| {
                after_round(state)?;
                let round = Round { number: state.curve.len(), metric, value: state.curve[state.curve.len() - 1] };
                was_stopped = callback == Callback::Hears && training.hooks.stops_after(&round, worker)?;
                // An error is the one way out of the rounds, and leaves whole ones behind.
                if was_stopped { Err(paceline_runtime::Error::Cancelled.into()) } else { Ok(()) }
            };
            let outcome = self
                .with_judge(|judge| rounds::run_judged(&mut *learners[0], judge, stopping, state, after_round, worker));
            if !was_stopped {
                outcome?;
            }
            self.check_defined(stopping, &state.curve)?;
            // A checkpoint may hold more rounds than are now wanted, and then the device's scores are not the model's.
            let has_scores = wants_trained && stopping.kept(&state.curve) == state.curve.len();
            Ok(Ended { was_stopped, trained: has_scores.then(|| learners[0].trained()).transpose()? })
        })
    }

    /// Grows a model for each fold from `start`. Gives their pooled curve, and each one's predictions at the round that is kept.
    pub fn cross_validate(self, split: &Split, stopping: Stopping, start: &State) -> Result<(Vec<f64>, Vec<Unseen>)> {
        let roles: Vec<Roles> = (0..split.folds()).map(|fold| self.roles(split, fold)).collect();
        let own = |fold: usize| self.fit.problem.dataset.binned_for_fold(self.binned, split, fold);
        let own: Vec<Option<Binned>> = (0..split.folds()).map(own).collect();
        let folds: Vec<_> = own.iter().map(|own| own.as_ref().unwrap_or(self.binned)).zip(&roles).collect();
        let (curve, best) = self.with_learners(&folds, &mut start.clone(), |learners, _| {
            Ok(self.with_judge(|judge| rounds::cross_validate(learners, judge, stopping, self.fit.worker))?)
        })?;
        self.check_defined(stopping, &curve)?;
        Ok((curve, best.iter().map(|predicted| Unseen::of_scores(predicted, self.binned, self.fit)).collect()))
    }

    /// Loads a learner for each fold, all from `state`, which gets the base of the last.
    fn with_learners<T>(
        self,
        folds: &[(&Binned, &Roles)],
        state: &mut State,
        work: impl FnOnce(&mut [Box<dyn Learner + '_>], &mut State) -> Result<T>,
    ) -> Result<T> {
        let (Fit { training, problem, plan, device, worker }, binned) = (self.fit, self.binned);
        let objective = training.hooks.objective.as_ref();
        let custom =
            objective.map(|objective| |scores: Vec<Vec<f64>>| Ok(objective(&binned.targets, &scores)?.checked()?));
        let boosting = match &plan.method {
            Method::Boost(settings) => {
                let mut settings =
                    boost::Settings { custom: custom.as_ref().map(|custom| custom as _), ..settings.clone() };
                if let Some(custom) = settings.custom.filter(|_| training.options.l2.is_none()) {
                    let unit = self.custom_hessian_unit(custom)?;
                    settings.params.l2 *= unit;
                    settings.params.min_leaf_hessian *= unit;
                }
                Some(settings)
            }
            _ => None,
        };
        let mut boosting = vec![boosting; folds.len()];
        for (settings, barred) in boosting.iter_mut().flatten().zip(&problem.barred.folds).filter(|_| folds.len() > 1) {
            settings.params.barred.clone_from(barred);
        }
        let (base, mut learners) = (state.ensemble.base.clone(), Vec::<Box<dyn Learner>>::new());
        for (&rows, boosting) in folds.iter().zip(&boosting) {
            state.ensemble.base.clone_from(&base);
            learners.push(match (&plan.method, boosting) {
                (Method::Forest(settings), _) => {
                    Box::new(Forester::new(device.trees(), rows, settings, state, worker)?)
                }
                (_, Some(settings)) => Box::new(Booster::new(device.trees(), rows, settings, state, worker)?),
                _ => unreachable!("linear models have no trees"),
            });
        }
        work(&mut learners, state)
    }

    /// What the default penalties are multiplied by under a custom loss: its mean hessian at a typical score. A loss on the
    /// scale of the usual ones keeps their defaults, so that a copy of one of those gives the same model.
    fn custom_hessian_unit(self, custom: boost::CustomLoss<'_>) -> Result<f64> {
        let Fit { problem, worker, .. } = self.fit;
        let typical = match problem.loss.link() {
            Link::Identity => problem.dataset.targets(worker)?.mean,
            // Its defaults follow the target's scale already.
            Link::Exp => return Ok(1.0),
            _ => 0.0,
        };
        let hessians = custom(vec![vec![typical; self.binned.rows()]; problem.loss.outputs()])?[1].concat();
        let mut sums = [ExactSum::from_iter([hessians.len() as f64]), hessians.into_iter().collect()];
        worker.all_reduce_exact(&mut sums)?;
        let mean = sums[1].value() / sums[0].value();
        Ok(if mean == 0.0 || (0.05..=2.0).contains(&mean) { 1.0 } else { mean })
    }

    fn with_judge<T>(self, work: impl FnOnce(Judge<'_>) -> T) -> T {
        let custom = |sets: &[Predicted]| {
            let sets: Vec<Unseen> = sets.iter().map(|set| Unseen::of_scores(set, self.binned, self.fit)).collect();
            Ok(Unseen::custom_metric(&sets, self.fit)?.map_or(f64::NAN, |(_, value)| value))
        };
        let custom = self.fit.training.hooks.metric.is_some().then_some(&custom as _);
        work(Judge { binned: self.binned, centre: self.fit.problem.centre(), custom })
    }

    fn check_defined(self, stopping: Stopping, curve: &[f64]) -> Result<()> {
        if stopping.patience.is_some() && curve.last().is_some_and(|value| value.is_nan()) {
            let metric = self.fit.metric_name();
            let cause = format!("{metric} is undefined on the validation rows, so it cannot choose a round");
            return Err(Error::data(message!("{cause}; use another ", option("metric"))));
        }
        Ok(())
    }
}
