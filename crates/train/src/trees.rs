//! Fitting boosted trees and forests: validation chooses the rounds, and then the model learns from all the rows that it may.

use paceline_data::{Scheme, Split};
use paceline_job::{Message, Result};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest;
use paceline_learn::trees::rounds::{self, Predicted, State, Stopping};
use paceline_model::{Body, NamedValues, metrics_for};
use paceline_runtime::Cost;

use crate::bins::Bins;
use crate::checkpoint::{Checkpoint, Checkpoints};
use crate::rounds::{Callback, Rounds};
use crate::unseen::{Unseen, Validated, with_custom};
use crate::validation::SMALL_HOLDOUT;
use crate::{Curve, Fit, MeasuredOn, Method, Summary, Validation, curves};

/// The most trees that measure a forest whose rows out of the bag cannot. More would hardly change the score.
const MEASURING_TREES: usize = 50;

/// All that a run has to remember.
#[derive(Default)]
pub struct Progression {
    /// The rounds of the model itself.
    pub model: Option<State>,
    /// Before those begin, the rounds on the holdout.
    pub trial: Option<State>,
    pub chosen: Option<Chosen>,
}

/// What validation found before the refit.
#[derive(Clone)]
pub struct Chosen {
    /// The rounds of the refit.
    pub rounds: usize,
    pub curve: Vec<f64>,
    pub validated: Validated,
}

struct TreeFit<'a, 'b> {
    fit: Fit<'a>,
    /// The model being continued, which may be empty.
    start: State,
    checkpoints: Checkpoints<'a>,
    warnings: &'b mut Vec<Message>,
}

pub fn fit(
    fit: Fit<'_>,
    stored: Option<Checkpoint>,
    summary: &mut Summary,
    warnings: &mut Vec<Message>,
) -> Result<Ensemble> {
    let start = State { ensemble: inherited(fit), curve: Vec::new() };
    let (checkpoints, mut progression) = Checkpoints::open(fit, &start.ensemble, stored)?;
    let mut trees = TreeFit { fit, start, checkpoints, warnings };
    if progression.chosen.is_none() {
        progression.chosen = trees.choose_rounds(&mut progression)?;
    }
    if let Some(Chosen { curve, validated, .. }) = progression.chosen.clone() {
        summary.curve = Some(Curve::new(fit.metric_name(), Validated::on(fit), &curve));
        validated.record(Validated::on(fit), summary);
    }
    trees.grow(progression, summary)
}

/// The watched metric at the round that would be kept, with no refit.
pub fn score(fit: Fit<'_>, warnings: &mut Vec<Message>) -> Result<f64> {
    let start = State { ensemble: inherited(fit), curve: Vec::new() };
    let (mut trees, mut summary) =
        (TreeFit { fit, start, checkpoints: Checkpoints::none(), warnings }, Summary::new(fit));
    let curve = match trees.choose_rounds(&mut Progression::default())? {
        Some(chosen) => chosen.curve,
        None => trees
            .grow(Progression::default(), &mut summary)
            .map(|_| summary.curve.map(|curve| curve.values))?
            .unwrap_or_default(),
    };
    Ok(curve[..fit.plan.stopping.kept(&curve)].last().copied().unwrap_or(f64::NAN))
}

impl<'a> TreeFit<'a, '_> {
    /// Validates on a holdout or in folds, if the model is to be fitted again after that.
    fn choose_rounds(&mut self, progression: &mut Progression) -> Result<Option<Chosen>> {
        let Fit { problem, plan, .. } = self.fit;
        let (scheme, stopping) = match plan.validation {
            Validation::BeforeRefit(scheme) => (scheme, plan.stopping),
            Validation::OutOfBag if self.rows_depend(progression)? => (
                Scheme::Holdout(SMALL_HOLDOUT),
                Stopping { rounds: plan.stopping.rounds.min(MEASURING_TREES), ..plan.stopping },
            ),
            _ => return Ok(None),
        };
        let (binned, split) = self.bins_and_split(progression.trial.as_ref(), scheme)?;
        let rounds = Rounds { fit: self.fit, binned: &binned };
        let (curve, sets, was_stopped) = if split.folds() > 1 || matches!(plan.method, Method::Forest(_)) {
            let (curve, sets) = rounds.cross_validate(split, stopping, &self.start)?;
            (curve, sets, false)
        } else {
            let mut state = progression.trial.take().unwrap_or_else(|| self.start.clone());
            // A checkpoint that holds the model's own rounds must not lose them.
            let checkpoints =
                if progression.model.is_none() { &mut self.checkpoints } else { &mut Checkpoints::none() };
            let task = (&rounds.roles(split, 0), stopping, Callback::Hears);
            let ended = rounds.grow(task, false, &mut state, &mut |state| checkpoints.save_if_due(state, None));
            let ended = checkpoints.conclude(ended, &state, None)?;
            state.ensemble.truncate(self.start.ensemble.rounds() + stopping.kept(&state.curve));
            if let Some(share) = plan.kept_share.filter(|_| progression.model.is_none()) {
                let (mut first, rounds) = (state.clone(), (share * stopping.kept(&state.curve) as f64) as usize);
                first.ensemble.truncate(self.start.ensemble.rounds() + rounds);
                first.curve.truncate(rounds);
                progression.model = (rounds > 0).then_some(first);
            }
            let model = problem.model(self.fit.training.learner(), Body::Trees(state.ensemble));
            (state.curve, vec![Unseen::of_fold(&model, (split, 0), self.fit)?], ended.was_stopped)
        };
        // The model learns from more rows than these did, and so can use more rounds before it fits noise.
        let (kept, learned) = (stopping.kept(&curve), split.size(split.folds() - 1)[0]);
        let more = (kept as u128 * u128::from(problem.rows()) / u128::from(learned)).min(2 * kept as u128) as usize;
        let rounds = match stopping.patience {
            _ if was_stopped => kept,
            Some(_) if self.fit.training.options.holdout.is_some() => kept,
            Some(_) => more.min(plan.stopping.rounds),
            None => plan.stopping.rounds,
        };
        Ok(Some(Chosen { rounds, curve, validated: Validated::of(&sets, split, self.fit)? }))
    }

    /// Whether a row out of a tree's bag has copies, neighbours in time or others of its group in it.
    fn rows_depend(&mut self, progression: &Progression) -> Result<bool> {
        let dataset = &self.fit.problem.dataset;
        if dataset.order.times.is_some() || dataset.order.groups.is_some() {
            return Ok(true);
        }
        dataset.expect_split();
        if progression.model.is_none() {
            Bins::shared(self.fit, &self.start.ensemble, self.warnings)?;
        }
        Ok(dataset.repeats(self.fit.worker)?.are_common)
    }

    /// Binning comes first where it can, since the split then needs no pass of its own.
    fn bins_and_split(&mut self, resumed: Option<&State>, scheme: Scheme) -> Result<(Bins<'a>, &'a Split)> {
        let Fit { problem, plan, worker, .. } = self.fit;
        problem.dataset.expect_split();
        let fresh = resumed.is_none().then(|| match plan.kept_share {
            // The refit will need bins with other scores, so these are not kept beside those.
            Some(_) => Bins::resumed(self.fit, &self.start.ensemble, None, self.warnings),
            None => Bins::shared(self.fit, &self.start.ensemble, self.warnings),
        });
        let fresh = fresh.transpose()?;
        let split = problem.split(scheme, plan.seed, worker)?;
        let grown = &resumed.unwrap_or(&self.start).ensemble;
        Ok((fresh.map_or_else(|| Bins::resumed(self.fit, grown, Some(split), self.warnings), Ok)?, split))
    }

    /// Grows the model itself.
    fn grow(
        mut self,
        Progression { model: resumed, chosen, .. }: Progression,
        summary: &mut Summary,
    ) -> Result<Ensemble> {
        let (fit, Fit { problem, plan, .. }) = (self.fit, self.fit);
        let (binned, set_aside) = match (plan.validation, &resumed) {
            (Validation::SetAside(scheme), _) => {
                self.bins_and_split(resumed.as_ref(), scheme).map(|(bins, split)| (bins, Some(split)))?
            }
            (_, Some(state)) => (Bins::resumed(fit, &state.ensemble, None, self.warnings)?, None),
            (_, None) => (Bins::shared(fit, &self.start.ensemble, self.warnings)?, None),
        };
        let (rounds, is_forest) = (Rounds { fit, binned: &binned }, matches!(plan.method, Method::Forest(_)));
        let trained_on = if is_forest { MeasuredOn::OutOfBag } else { MeasuredOn::Training };
        let (roles, on) = match (set_aside, plan.validation) {
            (Some(split), _) => (rounds.roles(split, 0), Validated::on(fit)),
            (_, Validation::Named) => (Roles::new(&binned, |_| false), MeasuredOn::Validation),
            _ => (Roles::all_training(&binned, problem.rows()), trained_on),
        };
        summary.rows = set_aside.map_or(problem.rows(), |split| split.size(0)[0]);
        let stopping = chosen.as_ref().map_or(plan.stopping, |chosen| Stopping {
            rounds: chosen.rounds,
            patience: None,
            ..plan.stopping
        });
        let has_heard = chosen.is_some() && plan.validation.holdout().is_some() && !is_forest;
        let task = (&roles, stopping, if has_heard { Callback::Skipped } else { Callback::Hears });
        let wants_trained = chosen.is_none() && (is_forest || plan.validation == Validation::None);

        let (mut state, checkpoints) = (resumed.unwrap_or_else(|| self.start.clone()), &mut self.checkpoints);
        let ended =
            rounds.grow(task, wants_trained, &mut state, &mut |state| checkpoints.save_if_due(state, chosen.as_ref()));
        let ended = checkpoints.conclude(ended, &state, chosen.as_ref())?;
        if ended.was_stopped && state.curve.len() < stopping.rounds {
            // Validation measured a model with more rounds than this one has.
            summary.forget_score();
        }
        ended.trained.map_or(Ok(()), |trained| measure_trained(trained, rounds, trained_on, summary))?;
        let kept = stopping.kept(&state.curve);
        summary.rounds = Some(kept);
        summary.curve.get_or_insert_with(|| Curve::new(fit.metric_name(), on, &state.curve));
        summary.evaluation_curves = curves::of_evaluation_sets(fit, &state)?;
        state.ensemble.truncate(self.start.ensemble.rounds() + kept);
        if is_forest {
            forest::average(&mut state.ensemble);
        }
        Ok(state.ensemble)
    }
}

/// Measures the rows that trained, or a forest's rows out of the bag.
fn measure_trained(
    trained: Predicted,
    Rounds { fit, binned }: Rounds<'_>,
    on: MeasuredOn,
    summary: &mut Summary,
) -> Result<()> {
    let (metrics, sets) = (metrics_for(fit.problem.loss), [trained]);
    let found = fit.worker.superstep("metric", Cost::of(binned.rows() as u64, metrics.len(), 16), || {
        rounds::measure(&sets, binned, &metrics, fit.problem.centre(), fit.worker)
    })?;
    // A forest whose trees draw every row leaves none out of the bag.
    if found[0].1.is_finite() {
        let is_needed = on == MeasuredOn::OutOfBag || fit.training.hooks.metric.is_some();
        let unseen = Vec::from_iter(is_needed.then(|| Unseen::of_scores(&sets[0], binned, fit)));
        summary.record(
            on,
            summary.rows,
            with_custom(&NamedValues::of_metrics(&found), Unseen::custom_metric(&unseen, fit)?),
        );
        summary.unseen =
            (on == MeasuredOn::OutOfBag).then(|| Unseen::sample(&unseen, summary.rows, fit)).transpose()?;
    }
    Ok(())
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
