//! The metrics after each round on evaluation sets, which choose nothing. They are found afterwards, from the trees.

use paceline_data::KeptRows;
use paceline_job::{Error, Rank, Result, message};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::ensemble::predict::Flat;
use paceline_learn::metric::{Metric, Tally, Truth};
use paceline_learn::rows::{Batch, RowSource};
use paceline_learn::trees::rounds::State;
use paceline_model::{Body, Learner, Model, check_range, starting_scores, tree_sums};
use paceline_runtime::Cost;
use rayon::prelude::*;

use crate::plan::metric_of;
use crate::{Curve, Fit, MeasuredOn, Problem, Training, Unseen};

/// Counts each set's rows, so that what is wrong with one shows before training.
pub fn count_sets(training: &Training, problem: &Problem<'_>, rank: &Rank<'_>) -> Result<Vec<KeptRows>> {
    if !training.evaluation_sets.is_empty() && !matches!(training.learner(), Learner::Boost | Learner::Forest) {
        return Err(Error::usage(message!("evaluation sets have a curve only over rounds of trees")));
    }
    further_metrics(training, problem)?;
    let recipe = &problem.dataset.encoding.recipe;
    let count = |source| {
        let table = rank.open(&training.as_stated(source)?)?;
        let kept = KeptRows::count(table, recipe, training.options.filter.clone(), &rank.worker)?;
        kept.found.require_rows("evaluate on", &recipe.target().name)?;
        check_range(problem.loss, &recipe.target().name, &kept.found).map(|()| kept)
    };
    training.evaluation_sets.iter().map(count).collect()
}

fn further_metrics(training: &Training, problem: &Problem<'_>) -> Result<Vec<Metric>> {
    let metric = |&(asked, cutoff): &(crate::Metric, Option<u32>)| match metric_of(problem.loss, asked)? {
        Metric::Ndcg(_) => Ok(Metric::Ndcg(cutoff)),
        metric => Ok(metric),
    };
    training.evaluation_metrics.iter().map(metric).collect()
}

/// Each set's curves over the new rounds of `state`, the watched metric's last.
pub fn of_evaluation_sets(fit: Fit<'_>, state: &State) -> Result<Vec<Vec<Curve>>> {
    let of_set = |kept| fit.worker.superstep("evaluate", Cost::default(), || curves(fit, kept, state));
    fit.problem.evaluation_sets.iter().map(of_set).collect()
}

/// One batch of a set, with each output's sum of the trees so far.
struct Piece {
    batch: Batch,
    sums: Vec<Vec<f64>>,
}

fn curves(fit: Fit<'_>, kept: &KeptRows, State { ensemble, curve }: &State) -> Result<Vec<Curve>> {
    let (Fit { training, problem, plan, worker, .. }, outputs) = (fit, ensemble.base.len());
    let model = problem.model(training.learner(), Body::Trees(Ensemble::default()));
    let (rows, queries) = (problem.dataset.rows(kept, worker)?.keeping_sparse(), model.queries(kept, worker)?);
    let mut pieces = Vec::new();
    for part in 0..kept.parts.len() {
        rows.read(part, &mut |batch| {
            pieces.push(Piece { sums: vec![vec![0.0; batch.rows()]; outputs], batch: batch.clone() });
            Ok(())
        })?;
    }
    let mut metrics = further_metrics(training, problem)?;
    metrics.extend(training.hooks.metric.is_none().then_some(plan.stopping.metric));
    let empty = Tally::new(&metrics, problem.centre()).with_other_targets(rows.other_targets());
    let names =
        metrics.iter().map(|metric| metric.name()).chain(training.hooks.metric.as_ref().map(|custom| &*custom.name));
    let mut curves: Vec<Curve> = names.map(|name| Curve::new(name, MeasuredOn::Validation, &[])).collect();

    for (round, trees) in (1..).zip(ensemble.trees.chunks(outputs)) {
        worker.check_cancelled()?;
        let of_round = Ensemble { base: vec![0.0; outputs], trees: trees.to_vec() };
        let flat = Flat::new(&of_round);
        pieces.par_iter_mut().try_for_each(|piece| piece.add(&of_round, &flat))?;
        if round + curve.len() <= ensemble.rounds() {
            continue;
        }
        let predictions: Vec<_> =
            pieces.par_iter().map(|piece| piece.predictions(&model, &ensemble.base, round)).collect();
        let tallies = pieces.par_iter().zip(&predictions).map(|(Piece { batch, .. }, predictions)| {
            let queries = queries.as_ref().map_or(&[][..], |queries| queries.keys(batch.first_row, batch.rows()));
            let mut tally = empty.clone();
            tally.add_against(predictions, Truth { queries, ..batch.truth() });
            tally
        });
        let found = tallies.reduce(|| empty.clone(), Tally::merge).finish(worker)?;
        let sets = pieces.iter().zip(predictions).filter(|_| training.hooks.metric.is_some());
        let sets: Vec<Unseen> =
            sets.map(|(piece, predictions)| Unseen::of_batch(&piece.batch, predictions, fit)).collect();
        let custom = Unseen::custom_metric(&sets, fit)?.map(|(_, value)| value);
        let values = found.into_iter().map(|(_, value)| value).chain(custom);
        curves.iter_mut().zip(values).for_each(|(curve, value)| curve.values.push(value));
    }
    Ok(curves)
}

impl Piece {
    fn add(&mut self, round: &Ensemble, flat: &Flat) -> Result<()> {
        for (sums, values) in self.sums.iter_mut().zip(tree_sums(round, flat, &self.batch)?) {
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        Ok(())
    }

    /// A forest's trees are not yet divided by their number.
    fn predictions(&self, model: &Model, base: &[f64], rounds: usize) -> Vec<Vec<f64>> {
        let share = if model.learner == Learner::Forest { 1.0 / rounds as f64 } else { 1.0 };
        let mut scores = starting_scores(base, &self.batch);
        for (scores, sums) in scores.iter_mut().zip(&self.sums) {
            scores.iter_mut().zip(sums).for_each(|(score, sum)| *score += share * sum);
        }
        model.link().apply(scores)
    }
}
