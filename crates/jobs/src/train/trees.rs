//! Training boosted trees and forests.

use paceline_learn::binning::{Binned, Starts, survey};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::loss::Loss;
use paceline_learn::rows::{Batch, RowSource};
use paceline_learn::trees::boost::{self, Booster, CrossValidation, Folds};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, Learner as Rounds, State, Stopping};
use paceline_runtime::{Cost, Progress};

use super::checkpoint::Checkpoints;
use super::hooks::Round;
use super::summary::Curve;
use super::{Job, Measured, MeasuredOn, Summary, defaults};
use crate::devices::Device;
use crate::model::metrics_for;
use crate::options::Learner;
use crate::{Body, Error, Model, Result};

/// A tree learner's settings.
#[derive(Clone)]
pub enum Settings<'a> {
    Boost(boost::Settings<'a>),
    Forest(forest::Settings),
}

/// All that a run has to remember.
#[derive(Default)]
pub struct Progression {
    pub state: State,
    pub cross_validation: Option<CrossValidation>,
}

pub fn fit(
    job: &Job<'_>,
    earlier: Option<&Model>,
    summary: &mut Summary,
    warnings: &mut Vec<String>,
) -> Result<(Loss, Body)> {
    let Job { training, hooks, data, holdout, device, worker, .. } = *job;
    let rows = data.training.found.rows;
    let loss = match data.loss {
        Loss::Huber(delta) if delta.is_nan() => Loss::Huber(median_deviation(job)?),
        loss => loss,
    };
    let settings = match training.learner() {
        Learner::Forest => Settings::Forest(defaults::forest(training, data)?),
        _ => Settings::Boost(defaults::boosting(training, data, loss)?),
    };
    let validated = holdout.is_some() || data.validation.is_some();
    let mut stopping = defaults::stopping(training, data, loss, validated)?;

    let mut progression = Progression::default();
    progression.state.ensemble = earlier.map(|model| inherited(model, job)).unwrap_or_default();
    let inherited_rounds = progression.state.ensemble.rounds();
    let mut checkpoints = Checkpoints::open(job, (loss, &settings, stopping), &mut progression, warnings)?;
    let binned = match job.binned.get() {
        Some(binned) => binned,
        None => {
            let binned = bin(job, &settings, &progression.state.ensemble, loss, warnings)?;
            job.binned.get_or_init(|| binned)
        }
    };
    let (metrics, centre) = (metrics_for(loss), data.training.found.range.map_or(0.0, |(least, _)| least));
    let custom = hooks.derivatives.map(|own| {
        let targets = &binned.targets;
        move |scores| Ok(own(targets, scores)?)
    });
    let settings = match settings {
        Settings::Boost(own) => Settings::Boost(boost::Settings { custom: custom.as_ref().map(|own| own as _), ..own }),
        forest => forest,
    };

    if let (Settings::Boost(settings), true) = (&settings, defaults::cross_validates(training, data.nominal_rows)) {
        let found = match progression.cross_validation.take() {
            Some(found) => found,
            None => {
                let stopping = defaults::stopping(training, data, loss, true)?;
                let folds =
                    Folds { count: defaults::FOLDS, from: &progression.state, stopping, metrics: &metrics, centre };
                boost::cross_validate(device.trees(), binned, settings, &folds, worker)?
            }
        };
        stopping = Stopping { rounds: found.rounds, patience: None, ..stopping };
        summary.measured.push(Measured { on: MeasuredOn::CrossValidation, rows, metrics: found.metrics.clone() });
        summary.curve = Some(Curve {
            metric: stopping.metric.name(),
            on: MeasuredOn::CrossValidation,
            values: found.curve.clone(),
        });
        progression.cross_validation = Some(found);
    }

    let roles = match validated {
        true => Roles::new(binned, |row| holdout.is_some_and(|holdout| holdout.holds(row))),
        false => Roles::all_training(binned, rows),
    };
    let Progression { state, cross_validation } = &mut progression;
    let (mut learner, own): (Box<dyn Rounds>, _) = match &settings {
        Settings::Boost(own) => {
            (Box::new(Booster::new(device.trees(), (binned, &roles), own, state, worker)?), MeasuredOn::Training)
        }
        Settings::Forest(own) => {
            (Box::new(Forester::new(device.trees(), (binned, &roles), own, state, worker)?), MeasuredOn::OutOfBag)
        }
    };
    let mut stopped = false;
    let after_round = &mut |state: &State| {
        checkpoints.save_if_due(state, cross_validation)?;
        let number = state.curve.len();
        let round = Round { number, metric: stopping.metric.name(), value: state.curve[number - 1] };
        stopped = hooks.stops_after(round, worker)?;
        // An error is the one way out of the rounds, and leaves whole ones behind.
        if stopped { Err(paceline_runtime::Error::Cancelled.into()) } else { Ok(()) }
    };
    let outcome =
        rounds::run(&mut *learner, (binned, centre), stopping, state, after_round, worker).map_err(Error::from);
    checkpoints.conclude(if stopped { Ok(()) } else { outcome }, state, cross_validation)?;
    if stopped && state.curve.len() < stopping.rounds {
        // Cross-validation measured a model with more rounds than this one has.
        summary.measured.clear();
    }

    let kept = stopping.kept(&state.curve);
    // A checkpoint may hold more rounds than are now wanted, and then the device's scores are not the model's.
    if kept == state.curve.len() && (own == MeasuredOn::OutOfBag || !validated && summary.measured.is_empty()) {
        let cost = Cost::of(binned.rows() as u64, metrics.len(), 16);
        let found = worker.superstep("metric", cost, || {
            let trained = learner.trained()?;
            // Ranking the rows for AUC can use the device's memory.
            drop(learner);
            rounds::measure(&[trained], binned, &metrics, centre, worker)
        })?;
        // A forest whose trees draw every row leaves none out of the bag.
        summary.measured.extend(found[0].1.is_finite().then_some(Measured {
            on: own,
            rows: summary.rows,
            metrics: found,
        }));
    }
    let on = match holdout {
        Some(_) => MeasuredOn::Holdout,
        None if validated => MeasuredOn::Validation,
        None => own,
    };
    let State { mut ensemble, curve } = progression.state;
    if stopping.patience.is_some() && curve.last().is_some_and(|value| value.is_nan()) {
        return Err(Error::data(format!(
            "{} is undefined on the {on} rows, so it cannot choose a round; use another --metric",
            stopping.metric.name()
        )));
    }
    summary.rounds = Some(kept);
    summary.curve.get_or_insert(Curve { metric: stopping.metric.name(), on, values: curve });
    ensemble.truncate(inherited_rounds + kept);
    if matches!(settings, Settings::Forest(_)) {
        forest::average(&mut ensemble);
    }
    Ok((loss, Body::Trees(ensemble)))
}

/// The trees of the model being continued, with its categories' codes in the new dictionaries.
fn inherited(model: &Model, job: &Job<'_>) -> Ensemble {
    let Body::Trees(ensemble) = &model.body else { unreachable!("only a boosted model is continued") };
    let mut ensemble = ensemble.clone();
    let pairs = model.encoding.dictionaries.iter().zip(&job.data.encoding.dictionaries);
    let codes: Vec<Vec<usize>> = pairs
        .map(|(old, new)| {
            old.iter().flat_map(|old| old.values().iter()).filter_map(|value| new.as_ref()?.code(value)).collect()
        })
        .collect();
    ensemble.recode(|feature, code| codes[feature][code as usize] as u32);
    ensemble
}

/// Bins the rows, each with the score that the trees so far give it.
fn bin(job: &Job<'_>, settings: &Settings, grown: &Ensemble, loss: Loss, warnings: &mut Vec<String>) -> Result<Binned> {
    let Job { training, data, holdout, worker, .. } = *job;
    let rows = data.rows(&data.training, worker)?;
    let validation = data.validation.as_ref().map(|census| data.rows(census, worker)).transpose()?;
    warnings.extend_from_slice(rows.scan.warnings());
    worker.report(Progress { stage: "reading", done: 1, total: 3, metric: None });
    let bins = survey(&rows, training.options.bins.unwrap_or(256) as usize, worker)?;
    worker.report(Progress { stage: "reading", done: 2, total: 3, metric: None });

    let so_far = Ensemble {
        base: if grown.base.is_empty() { vec![0.0; loss.outputs()] } else { grown.base.clone() },
        trees: grown.trees.clone(),
    };
    let model = Model { encoding: data.encoding.clone(), learner: Learner::Boost, loss, body: Body::Trees(so_far) };
    let scorer = model.scorer(&Device::Cpu)?;
    let scores = |batch: &Batch, validating: bool| match settings {
        Settings::Boost(_) => Ok(scorer.scores(batch)?),
        Settings::Forest(settings) => {
            let weighs = |row: usize| batch.weights.as_ref().is_none_or(|weights| weights[row] > 0.0);
            let is_held =
                |row: usize| validating || holdout.is_some_and(|holdout| holdout.holds(batch.first_row + row as u64));
            Ok(settings.scores_after(grown, batch, |row| weighs(row) && !is_held(row)))
        }
    };
    let has_starts = !grown.base.is_empty() || data.encoding.recipe.offset().is_some();
    let starts = has_starts.then_some(Starts { outputs: loss.outputs(), of: &scores });
    let mut binned = Binned::read(&rows, validation.as_ref().map(|rows| rows as &dyn RowSource), bins, starts, worker)?;
    // A custom loss is promised the rows in their own order.
    if job.hooks.derivatives.is_none() {
        job.device.trees().arrange(&mut binned, worker)?;
    }
    Ok(binned)
}

/// The median absolute deviation of a sample of the targets; 1 if most are equal.
fn median_deviation(job: &Job<'_>) -> Result<f64> {
    let (data, worker) = (job.data, job.worker);
    let rows = crate::rows::Rows::new(&data.training, &data.encoding, paceline_table::Purpose::Count, worker)?;
    let (sample, mut own) = (crate::rows::Holdout::new(0, 16_384.0 / data.training.found.rows as f64), Vec::new());
    for part in 0..data.training.parts.len() {
        rows.read(part, &mut |batch| {
            own.extend(
                (batch.first_row..)
                    .zip(&batch.targets)
                    .filter(|(row, _)| sample.holds(*row))
                    .map(|(_, target)| *target),
            );
            Ok(())
        })?;
    }
    let median = |mut values: Vec<f64>| {
        values.sort_unstable_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    };
    let targets = worker.all_gather(&own)?.concat();
    let middle = median(targets.clone());
    let deviation = median(targets.iter().map(|target| (target - middle).abs()).collect());
    Ok(if deviation > 0.0 { deviation } else { 1.0 })
}
