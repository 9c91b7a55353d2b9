//! Measuring a model on rows that have a target.

use paceline_data::{Groups, KeptRows, Rows};
use paceline_job::devices::Device;
use paceline_job::{Context, Error, Message, Result, Run, message, option};
use paceline_learn::loss::Loss;
use paceline_learn::metric::{Metric, Tally, Truth};
use paceline_learn::rows::RowSource;
use paceline_runtime::{Cost, Reduce, Worker};
use paceline_table::{Purpose, Source, check_predicate};
use rayon::prelude::*;

use crate::{Body, Model, NamedValues, check_range, metrics_for};

/// How well a model predicts some rows.
#[derive(Debug, Clone)]
pub struct Evaluation {
    /// The rows measured.
    pub rows: u64,
    /// Each metric that suits the model, weighted if it was trained with weights. NaN where one is undefined.
    pub metrics: NamedValues,
    /// The job's record.
    pub run: Run,
}

/// Measures `model` on the rows of `data` that pass `filter`.
pub fn evaluate(model: &Model, data: &Source, filter: Option<&str>, context: &Context<'_>) -> Result<Evaluation> {
    filter.map(check_predicate).transpose()?;
    if !model.encoding.recipe.names_target() {
        let problem = "this imported model does not know which column it predicts; import it again with ";
        return Err(Error::usage(message!(problem, option("target"))));
    }
    context.run(|rank| {
        let (recipe, worker) = (&model.encoding.recipe, &rank.worker);
        model.check_same_on_ranks(worker)?;
        let table = rank.open(&data.for_recipe(recipe, filter.into_iter().chain(model.group.as_deref())))?;
        let kept = KeptRows::count(table, recipe, filter.map(str::to_owned), worker)?;
        kept.found.require_rows("evaluate on", &recipe.target().name)?;
        check_range(model.loss, &recipe.target().name, &kept.found)?;
        let mut warnings = Vec::from_iter(kept.found.blank_warning("rows", &recipe.target().name));
        let device = rank.device(model.workload(kept.found.rows), &mut warnings)?;
        let (rows, metrics) = measure(model, &device, &kept, &mut warnings, worker)?;
        Ok(Evaluation { rows, metrics, run: rank.finish("eval", &device, (rows, recipe.features().len()), warnings)? })
    })
}

impl Model {
    /// The queries of the kept rows, if it ranks them.
    pub fn queries(&self, kept: &KeptRows, worker: &Worker) -> Result<Option<Groups>> {
        match (self.loss, &self.group) {
            (Loss::Rank(_), Some(name)) => Groups::queries(kept, &self.encoding.recipe, name, worker).map(Some),
            (Loss::Rank(_), None) => {
                Err(Error::data("this model ranks, but does not say which column names the queries"))
            }
            _ => Ok(None),
        }
    }
}

/// The number of the kept rows, and the model's metrics on them.
pub fn measure(
    model: &Model,
    device: &Device,
    kept: &KeptRows,
    warnings: &mut Vec<Message>,
    worker: &Worker,
) -> Result<(u64, NamedValues)> {
    let (rows, scorer) =
        (Rows::new(kept, &model.encoding, Purpose::Fit, worker)?.keeping_sparse(), model.scorer(device)?);
    let queries = model.queries(kept, worker)?;
    let metrics: Vec<Metric> =
        metrics_for(model.loss).into_iter().chain(model.interval.as_ref().map(|_| Metric::Coverage)).collect();
    let centre = model.link().apply(model.base().into_iter().map(|x| vec![x]).collect())[0][0];
    let empty = Tally::new(&metrics, centre).with_other_targets(rows.other_targets());
    let features = rows.kinds().len();
    let trees = if let Body::Trees(ensemble) = &model.body { ensemble.trees.len() } else { 1 };
    let cost = Cost { operations: rows.rows() * trees as u64, ..Cost::of(rows.rows(), 0, 8 * features) };
    worker.superstep("evaluate", cost, || {
        let tallies = (0..kept.parts.len()).into_par_iter().map(|part| {
            let (mut count, mut tally) = (0, empty.clone());
            rows.read(part, &mut |batch| {
                count += batch.rows() as i64;
                let queries = queries.as_ref().map_or(&[][..], |queries| queries.keys(batch.first_row, batch.rows()));
                tally.add_against(&scorer.predictions(batch)?, Truth { queries, ..batch.truth() });
                Ok(())
            })?;
            Ok::<_, Error>((count, tally))
        });
        let (count, tally) = tallies.try_reduce(|| (0, empty.clone()), |a, b| Ok((a.0 + b.0, a.1.merge(b.1))))?;
        let mut count = [count];
        worker.all_reduce(&mut count, Reduce::Sum)?;
        warnings.extend(rows.warnings()?);
        Ok((count[0] as u64, NamedValues::of_metrics(&tally.finish(worker)?)))
    })
}
