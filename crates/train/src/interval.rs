//! Conformal intervals that widen where the data is noisy (Lei and others' locally weighted conformal prediction, 2018).
//!
//! Validation leaves errors on rows that the model had not seen. Small boosted trees, the spread, learn each error's size from the
//! row's features. The spread is itself cross-validated, so every error is also compared with a spread that has not seen it.
//! The factor by which so many of those errors exceed their spread then sets the width.
//!
//! The rows are few, so every rank gets them all and learns the same spread alone, which spares thousands of small exchanges.

use paceline_data::{KeptRows, gather_batches, gather_in_order, pick};
use paceline_job::devices::Device;
use paceline_job::{Error, Result, counted, message, option};
use paceline_learn::binning::{BinParams, Binned, Bins, choose_bins};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::loss::Loss;
use paceline_learn::rows::{Batch, InMemory, RowSource};
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::boost::{Booster, Settings};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::rounds::{self, Learner, Predicted, State, Stopping};
use paceline_model::{Interval, Model};
use paceline_runtime::math::{exp, ln};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use crate::{Fit, Summary, Unseen};

/// With fewer errors, all rows get one width.
const FEWEST_ROWS: usize = 100;

const FOLDS: u64 = 5;
const MOST_ROUNDS: usize = 300;
const PATIENCE: usize = 15;
const BINS: usize = 64;

/// The spread learns sizes up to this quantile of them, so that a few wild errors do not decide it, and down to this share of that.
const GREATEST_QUANTILE: f64 = 0.995;
const LEAST_SHARE: f64 = 1e-4;

/// The model's interval, if one was asked for.
pub fn calibrate(fit: Fit<'_>, model: &Model, summary: &Summary) -> Result<Option<Interval>> {
    let (Some(level), dataset) = (fit.training.options.interval, &fit.problem.dataset) else { return Ok(None) };
    let named = dataset.validation.as_ref().map(|kept| Unseen::of_named(model, kept, fit)).transpose()?;
    let Some(unseen) = named.as_ref().or(summary.unseen.as_ref()) else {
        return Err(Error::usage(message!(
            option("interval"),
            " needs the validation of the whole model, which was stopped early"
        )));
    };
    let errors: Vec<f64> = unseen.targets.iter().zip(&unseen.predictions[0]).map(|(y, p)| (y - p).abs()).collect();
    // A new row's error is as likely to fall between any two of these.
    let place = (level * (errors.len() + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
    if place > errors.len() {
        let (needed, found) = ((level / (1.0 - level) - 1e-9).ceil(), counted(errors.len() as u64, "row"));
        return Err(Error::data(message!(
            option("interval").with_number(level),
            " needs at least {needed} validation rows, but has {found}; give more rows, or a lower share"
        )));
    }
    let greatest = nth_least(errors.clone(), (GREATEST_QUANTILE * errors.len() as f64).ceil() as usize);
    let (mut spread, scores) = if errors.len() < FEWEST_ROWS || greatest == 0.0 {
        (Ensemble { base: vec![0.0], trees: Vec::new() }, vec![0.0; errors.len()])
    } else {
        let sizes: Vec<f64> = errors.iter().map(|error| error.clamp(LEAST_SHARE * greatest, greatest)).collect();
        let kept = dataset.validation.as_ref().unwrap_or(&dataset.training);
        let (sample, folds) = (read_sample(fit, kept, &unseen.numbers, &sizes)?, folds(fit, unseen)?);
        let cost = Cost::of(sizes.len() as u64, sample.kinds.len(), sample.kinds.len());
        fit.worker.superstep("interval", cost, || learn_spread(fit, &sample, &folds))?
    };
    let ratios = errors.iter().zip(scores).map(|(error, score)| error / exp(score)).collect();
    spread.base[0] += ln(nth_least(ratios, place));
    Ok(Some(Interval { level, spread }))
}

/// Counted from 1.
fn nth_least(mut values: Vec<f64>, place: usize) -> f64 {
    *values.select_nth_unstable_by(place - 1, f64::total_cmp).1
}

/// All ranks' rows that have these `numbers`, with the sizes of their errors as targets. They are numbered anew, from 0.
fn read_sample(fit: Fit<'_>, kept: &KeptRows, numbers: &[u64], sizes: &[f64]) -> Result<InMemory> {
    let rows = fit.problem.dataset.rows(kept, fit.worker)?.keeping_sparse();
    let of_part = |part: usize| {
        let mut batches = Vec::new();
        rows.read(part, &mut |batch| {
            let place = |row: usize| numbers.partition_point(|&number| number < batch.first_row + row as u64);
            let places = place(0)..place(batch.rows());
            let wanted: Vec<usize> =
                numbers[places.clone()].iter().map(|number| (number - batch.first_row) as usize).collect();
            if !wanted.is_empty() {
                let (first_row, targets) = (places.start as u64, sizes[places].to_vec());
                batches.push(Batch { first_row, targets, weights: None, offsets: None, ..pick(batch, &wanted) });
            }
            Ok(())
        })?;
        Ok::<_, Error>(batches)
    };
    fit.worker.superstep("evaluate", Cost::of(rows.rows(), 1, 8 * rows.kinds().len()), || {
        let by_part: Vec<_> = (0..kept.parts.len()).into_par_iter().map(of_part).collect::<Result<_>>()?;
        let batches = gather_batches(by_part.into_iter().flatten().collect(), fit.worker)?;
        Ok(InMemory { kinds: rows.kinds().to_vec(), batches })
    })
}

/// The fold of each row. A group stays whole, and so do copies, which have one target and one prediction.
fn folds(fit: Fit<'_>, unseen: &Unseen) -> Result<Vec<u64>> {
    let (dataset, stream) = (&fit.problem.dataset, Stream::new(fit.plan.seed, 0, "spread"));
    let mut by_group = Vec::new();
    if let Some(groups) = dataset.order.groups.as_ref().filter(|_| dataset.validation.is_none()) {
        let is_local = |number: &&u64| dataset.training.parts.iter().any(|(_, numbers)| numbers.contains(number));
        let fold = |&number: &u64| (number, stream.below(groups.keys(number, 1)[0], FOLDS) as f64);
        let all = gather_in_order(unseen.numbers.iter().filter(is_local).map(fold), fit.worker)?;
        by_group.extend(all.into_iter().map(|(_, fold)| fold as u64));
    }
    let fold = |(target, prediction): (&f64, &f64)| stream.branch(target.to_bits()).below(prediction.to_bits(), FOLDS);
    let by_copy = unseen.targets.iter().zip(&unseen.predictions[0]).map(fold).collect();
    // A way that leaves all rows in one fold has none to learn from.
    let usable = [by_group, by_copy].into_iter().find(|folds| folds.iter().any(|&fold| fold != folds[0]));
    Ok(usable.unwrap_or_else(|| (0..FOLDS).cycle().take(unseen.numbers.len()).collect()))
}

/// The spread of all the rows, and each row's score from that of the other folds.
fn learn_spread(fit: Fit<'_>, sample: &InMemory, folds: &[u64]) -> Result<(Ensemble, Vec<f64>)> {
    let alone = &Worker::alone();
    let mut bins = choose_bins(sample, BinParams::new(BINS), alone)?;
    fit.problem.dataset.unsplit.iter().for_each(|&column| bins[column] = Bins::Number(Vec::new()));
    let binned = &Binned::read(sample, None, bins, None, alone)?;
    let settings = Settings { seed: fit.plan.seed, ..settings(folds.len() as u64, binned.bins.len()) };
    let (rounds, scores) = cross_validate(binned, folds, &settings, fit.worker)?;

    let (roles, mut state) = (Roles::new(binned, |_| false), State::default());
    let mut booster = Booster::new(Device::Cpu.trees(), (binned, &roles), &settings, &mut state, alone)?;
    for round in 0..rounds {
        state.ensemble.trees.extend(booster.round(round as u64, alone)?);
    }
    Ok((state.ensemble, scores))
}

/// The gamma loss learns the logarithm of a mean size. Sizes are noisy, so the trees are small and their leaves large.
fn settings(rows: u64, columns: usize) -> Settings<'static> {
    let min_leaf_rows = (rows / 200).max(20);
    let params = TreeParams {
        leaves: Some(if rows < 5000 { 6 } else { 12 }),
        min_leaf_rows,
        min_level_rows: vec![min_leaf_rows; columns],
        max_step: 2.0,
        l2: 1.0,
        column_sample: 0.5,
        ..TreeParams::default()
    };
    Settings::new(Loss::Gamma, params)
}

/// The best number of rounds, and each row's score after them. `job` is only asked whether it has been cancelled.
fn cross_validate(binned: &Binned, folds: &[u64], settings: &Settings<'_>, job: &Worker) -> Result<(usize, Vec<f64>)> {
    let (alone, stopping) = (&Worker::alone(), Stopping::new(MOST_ROUNDS, Some(PATIENCE), settings.loss.metric()));
    let roles: Vec<Roles> = (0..FOLDS).map(|fold| Roles::new(binned, |row| folds[row as usize] == fold)).collect();
    let mut learners = Vec::<Box<dyn Learner>>::new();
    for roles in &roles {
        let booster = Booster::new(Device::Cpu.trees(), (binned, roles), settings, &mut State::default(), alone)?;
        learners.push(Box::new(booster));
    }
    let judge = |sets: &[Predicted]| {
        job.check_cancelled()?;
        Ok(rounds::measure(sets, binned, &[stopping.metric], 0.0, alone)?[0].1)
    };
    let judge = rounds::Judge { binned, centre: 0.0, custom: Some(&judge) };
    let (curve, best) = rounds::cross_validate(&mut learners, judge, stopping, alone)?;
    let mut scores = vec![0.0; folds.len()];
    for set in &best {
        set.rows.iter().flatten().zip(&set.scores[0]).for_each(|(&row, &score)| scores[row as usize] = score);
    }
    Ok((stopping.kept(&curve), scores))
}
