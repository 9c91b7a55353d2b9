//! Predictions for rows that the predicting model has not seen: their metrics, a sample to plot, and `--out-of-fold`.

use std::path::Path;

use paceline_data::{Draw, KeptRows, Role, Split, pick};
use paceline_job::{Error, Result};
use paceline_learn::binning::Binned;
use paceline_learn::metric::{Tally, Truth};
use paceline_learn::rows::{Batch, RowSource};
use paceline_learn::trees::rounds::Predicted;
use paceline_model::{Model, NamedValues, metrics_for};
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use crate::{Fit, MeasuredOn, Scored, Summary};

/// The most rows that a report is given to plot.
const SAMPLE_ROWS: usize = 20_000;

/// Some of a rank's rows, with their predictions.
#[derive(Debug, Clone, Default)]
pub struct Unseen {
    pub(crate) numbers: Vec<u64>,
    /// Their targets, or class numbers.
    pub targets: Vec<f64>,
    other_targets: Vec<Vec<f64>>,
    /// The user's own weights, without those that balance the classes.
    pub weights: Option<Vec<f64>>,
    /// A column for each of the model's.
    pub predictions: Vec<Vec<f64>>,
}

/// What validation on the training rows found.
#[derive(Debug, Clone)]
pub struct Validated {
    /// How the rows were split.
    pub split: Option<String>,
    /// The rows that validated.
    pub rows: u64,
    /// The metrics of all folds together.
    pub metrics: NamedValues,
    /// Those of each fold; empty for a holdout.
    pub folds: Vec<NamedValues>,
    /// Some of the rows. A checkpoint does not keep them.
    pub sample: Option<Unseen>,
}

impl Unseen {
    /// From the scores that a tree learner holds.
    pub(crate) fn of_scores(predicted: &Predicted, binned: &Binned, fit: Fit<'_>) -> Self {
        let (dataset, count) = (&fit.problem.dataset, predicted.scores[0].len());
        let rows = || (0..count).map(|at| predicted.rows.as_ref().map_or(at, |rows| rows[at] as usize));
        let factor =
            |row: usize| dataset.class_weights.as_ref().map_or(1.0, |by_class| by_class[binned.targets[row] as usize]);
        Self {
            numbers: rows().map(|row| binned.numbers.at(row)).collect(),
            targets: rows().map(|row| binned.targets[row]).collect(),
            other_targets: binned.other_targets.iter().map(|column| rows().map(|row| column[row]).collect()).collect(),
            weights: dataset
                .encoding
                .recipe
                .weight()
                .map(|_| rows().map(|row| binned.weight(row) / factor(row)).collect()),
            predictions: predicted.link.apply(predicted.scores.clone()),
        }
    }

    /// From a whole batch, whose weights may balance the classes.
    pub(crate) fn of_batch(batch: &Batch, predictions: Vec<Vec<f64>>, fit: Fit<'_>) -> Self {
        let dataset = &fit.problem.dataset;
        let factor = |&target: &f64| dataset.class_weights.as_ref().map_or(1.0, |by_class| by_class[target as usize]);
        let unbalanced = |weights: &Vec<f64>| {
            weights.iter().zip(&batch.targets).map(|(weight, target)| weight / factor(target)).collect()
        };
        Self {
            numbers: (batch.first_row..).take(batch.rows()).collect(),
            targets: batch.targets.clone(),
            other_targets: batch.other_targets.clone(),
            weights: dataset.encoding.recipe.weight().and(batch.weights.as_ref()).map(unbalanced),
            predictions,
        }
    }

    /// Reads the rows that validate in a fold, and predicts them with its model.
    pub(crate) fn of_fold(model: &Model, (split, fold): (&Split, usize), fit: Fit<'_>) -> Result<Self> {
        let validates = |number| split.role(fold, number) == Role::Validates;
        Self::of_rows(model, &fit.problem.dataset.training, (&validates, split.size(fold)[1]), fit)
    }

    /// A sample of all ranks' rows of those that the user named for validation.
    pub(crate) fn of_named(model: &Model, kept: &KeptRows, fit: Fit<'_>) -> Result<Self> {
        let (draw, count) = (Draw::new(SAMPLE_ROWS, kept.found.rows), kept.found.rows.min(SAMPLE_ROWS as u64));
        Self::gathered(&[Self::of_rows(model, kept, (&|number| draw.takes(number), count), fit)?], |_| true, fit)
    }

    /// Reads and predicts the kept rows whose number is wanted, of which all ranks have about `count`.
    fn of_rows(
        model: &Model,
        kept: &KeptRows,
        (is_wanted, count): (&(dyn Fn(u64) -> bool + Sync), u64),
        fit: Fit<'_>,
    ) -> Result<Self> {
        let (Fit { problem, worker, .. }, scorer) = (fit, model.scorer(fit.device)?);
        let mut rows = problem.dataset.rows(kept, worker)?.keeping_sparse();
        rows.class_weights = None;
        let trees = if let paceline_model::Body::Trees(ensemble) = &model.body { ensemble.trees.len() } else { 1 };
        let operations = count / worker.ranks() as u64 * trees as u64;
        worker.superstep("evaluate", Cost { operations, ..Cost::of(rows.rows(), 0, 8 * rows.kinds().len()) }, || {
            let by_part = (0..rows.parts().len()).into_par_iter().map(|part| {
                let mut pieces = Vec::new();
                rows.read(part, &mut |batch| {
                    let number = |row: &usize| batch.first_row + *row as u64;
                    let held: Vec<usize> = (0..batch.rows()).filter(|row| is_wanted(number(row))).collect();
                    if !held.is_empty() {
                        let (numbers, picked) = (held.iter().map(number).collect(), pick(batch, &held));
                        let predictions = scorer.predictions(&picked)?;
                        let Batch { targets, other_targets, weights, .. } = picked;
                        pieces.push(Self { numbers, targets, other_targets, weights, predictions });
                    }
                    Ok(())
                })?;
                Ok::<_, Error>(pieces)
            });
            Ok(Self::joined(by_part.collect::<Result<Vec<_>>>()?.iter().flatten(), fit))
        })
    }

    fn joined<'a>(pieces: impl IntoIterator<Item = &'a Self>, fit: Fit<'_>) -> Self {
        let encoding = &fit.problem.dataset.encoding;
        let predictions =
            vec![Vec::new(); encoding.labels.as_ref().map_or(fit.problem.loss.outputs(), |labels| labels.count())];
        let other_targets = vec![Vec::new(); encoding.recipe.target_names().len() - 1];
        let mut all = Self {
            weights: encoding.recipe.weight().map(|_| Vec::new()),
            predictions,
            other_targets,
            ..Self::default()
        };
        for piece in pieces {
            all.numbers.extend(&piece.numbers);
            all.columns_mut().zip(piece.columns()).for_each(|(all, more)| all.extend(more));
        }
        all
    }

    fn columns(&self) -> impl Iterator<Item = &Vec<f64>> {
        [&self.targets].into_iter().chain(&self.other_targets).chain(&self.weights).chain(&self.predictions)
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        [&mut self.targets]
            .into_iter()
            .chain(&mut self.other_targets)
            .chain(&mut self.weights)
            .chain(&mut self.predictions)
    }

    /// The rows of every rank's sets whose number is wanted, in the order of the numbers.
    fn gathered(sets: &[Self], is_wanted: impl Fn(u64) -> bool, fit: Fit<'_>) -> Result<Self> {
        let (mut local, mut all) = (Vec::new(), Self::joined([], fit));
        for set in sets {
            for (row, &number) in set.numbers.iter().enumerate().filter(|(_, number)| is_wanted(**number)) {
                local.extend([number].into_iter().chain(set.columns().map(|column| column[row].to_bits())));
            }
        }
        let flat = fit.worker.all_gather(&local)?.concat();
        let mut rows: Vec<&[u64]> = flat.chunks(1 + all.columns().count()).collect();
        rows.sort_by_key(|row| row[0]);
        for row in rows {
            all.numbers.push(row[0]);
            all.columns_mut().zip(&row[1..]).for_each(|(column, &bits)| column.push(f64::from_bits(bits)));
        }
        Ok(all)
    }

    /// A sample for a report, of sets that have this many `rows` on all ranks.
    pub(crate) fn sample(sets: &[Self], rows: u64, fit: Fit<'_>) -> Result<Self> {
        let draw = Draw::new(SAMPLE_ROWS.min((1 << 21) / fit.problem.loss.outputs()), rows);
        Self::gathered(sets, |number| draw.takes(number), fit)
    }

    /// The caller's own metric of the sets together, if there is one.
    pub(crate) fn custom_metric(sets: &[Self], fit: Fit<'_>) -> Result<Option<(String, f64)>> {
        let Some(custom) = &fit.training.hooks.metric else { return Ok(None) };
        let Self { targets, weights, predictions, .. } = &Self::gathered(sets, |_| true, fit)?;
        let scored = Scored { targets, predictions, weights: weights.as_deref() };
        let value = (fit.worker.rank() == 0).then(|| (custom.function)(&scored)).transpose()?;
        Ok(Some((custom.name.clone(), fit.worker.all_gather(value.as_slice())?[0][0])))
    }

    /// Every metric of the sets together, over all ranks.
    pub(crate) fn metrics(sets: &[Self], fit: Fit<'_>) -> Result<NamedValues> {
        let empty = Tally::new(&metrics_for(fit.problem.loss), fit.problem.centre())
            .with_other_targets(fit.problem.dataset.encoding.recipe.target_names().len() - 1);
        let tallies = sets.par_iter().map(|set| {
            let mut tally = empty.clone();
            let queries = fit.problem.dataset.queries().into_iter();
            let queries: Vec<u64> =
                queries.flat_map(|all| set.numbers.iter().map(|&number| all.keys(number, 1)[0])).collect();
            let Self { targets, other_targets, weights, .. } = set;
            tally.add_against(
                &set.predictions,
                Truth { targets, other_targets, weights: weights.as_deref(), queries: &queries },
            );
            tally
        });
        let found = tallies.reduce(|| empty.clone(), Tally::merge).finish(fit.worker)?;
        Ok(with_custom(&NamedValues::of_metrics(&found), Self::custom_metric(sets, fit)?))
    }
}

/// The metrics and the caller's own, which replaces one of its name.
pub fn with_custom(metrics: &NamedValues, custom: Option<(String, f64)>) -> NamedValues {
    let usual = metrics.iter().filter(|(name, _)| custom.as_ref().is_none_or(|(custom, _)| custom != name));
    usual.map(|(name, value)| (name.to_owned(), value)).chain(custom.clone()).collect()
}

impl Validated {
    /// Measures each fold's rows and all together, and writes their predictions if that was asked for.
    pub(crate) fn of(sets: &[Unseen], split: &Split, fit: Fit<'_>) -> Result<Self> {
        let rows = (0..split.folds()).map(|fold| split.size(fold)[1]).sum();
        let found = fit.worker.superstep("metric", Cost::of(rows / fit.worker.ranks() as u64, 4, 16), || {
            let each =
                sets.iter().filter(|_| sets.len() > 1).map(|set| Unseen::metrics(std::slice::from_ref(set), fit));
            let folds = each.collect::<Result<Vec<_>>>()?;
            // Pooled over periods, R² and AUC would give a model credit for a drift that it has merely been told of.
            let metrics = if split.goes_forward() && !folds.is_empty() {
                across(&folds, mean)
            } else {
                Unseen::metrics(sets, fit)?
            };
            let (split, sample) = (Some(split.description().to_owned()), Some(Unseen::sample(sets, rows, fit)?));
            Ok::<_, Error>(Self { split, rows, metrics, folds, sample })
        })?;
        fit.training.options.out_of_fold.as_deref().map_or(Ok(()), |path| write_out_of_fold(sets, path, fit))?;
        Ok(found)
    }

    /// What these rows are to the model. A model that is being continued may have learned from any of them.
    pub(crate) fn on(fit: Fit<'_>) -> MeasuredOn {
        match fit.plan.validation.folds() {
            _ if fit.problem.earlier.is_some() => MeasuredOn::Training,
            Some(_) => MeasuredOn::CrossValidation,
            None => MeasuredOn::Holdout,
        }
    }

    /// Rows that are not unseen give no score, and the finished model is measured on all training rows instead.
    pub(crate) fn record(self, on: MeasuredOn, summary: &mut Summary) {
        if on != MeasuredOn::Training {
            summary.record(on, self.rows, self.metrics);
            summary.metrics_spread = (!self.folds.is_empty()).then(|| across(&self.folds, deviation));
            (summary.split, summary.folds, summary.unseen) = (self.split, self.folds, self.sample);
        }
    }
}

/// A statistic of each metric over the folds in which it is defined.
fn across(folds: &[NamedValues], statistic: fn(&[f64]) -> f64) -> NamedValues {
    let values =
        |name| folds.iter().filter_map(|fold| fold.get(name)).filter(|value| !value.is_nan()).collect::<Vec<_>>();
    folds[0].iter().map(|(name, _)| (name, statistic(&values(name)))).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn deviation(values: &[f64]) -> f64 {
    let middle = mean(values);
    (values.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0)).sqrt()
}

/// The file has a row for each input row, which is empty where that row validated in no fold.
fn write_out_of_fold(sets: &[Unseen], path: &Path, fit: Fit<'_>) -> Result<()> {
    let (dataset, worker): (_, &Worker<'_>) = (&fit.problem.dataset, fit.worker);
    worker.superstep("write", Cost::default(), || {
        let (all, positions) =
            (Unseen::gathered(sets, |_| true, fit)?, dataset.training.positions(&dataset.encoding.recipe, worker)?);
        let placed = |column: &Vec<f64>| {
            let mut placed = vec![f64::NAN; dataset.training.table.rows() as usize];
            all.numbers
                .iter()
                .zip(column)
                .for_each(|(&number, &value)| placed[positions[number as usize] as usize] = value);
            placed
        };
        let model = fit.problem.model(fit.training.learner(), paceline_model::Body::Trees(Default::default()));
        if worker.rank() == 0 {
            model.write_predictions(path, all.predictions.iter().map(placed).collect())
        } else {
            Ok(())
        }
    })
}
