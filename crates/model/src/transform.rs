//! The numbers that a model's trees or terms see for each row, which are what most exports take.

use std::path::Path;

use paceline_job::devices::Device;
use paceline_job::{Context, Error, Result};
use paceline_learn::rows::Batch;
use paceline_table::{OutputColumn, OutputKind, Source};

use crate::predict::Pass;
use crate::{Model, Predictions, Written};

/// Every row's value in each of [`Model::column_names`]. A category is its code, and NaN is missing or unknown.
pub fn transform(model: &Model, data: &Source, context: &Context<'_>) -> Result<Predictions> {
    collect(model, data, model.encoding.columns(), |batch| batch.features.clone(), context)
}

/// Every row's offset, which exports take apart from the matrix.
pub fn offsets(model: &Model, data: &Source, context: &Context<'_>) -> Result<Predictions> {
    if model.encoding.recipe.offset().is_none() {
        return Err(Error::usage("this model was trained without an offset"));
    }
    collect(model, data, 1, |batch| batch.offsets.iter().cloned().collect(), context)
}

/// Writes the `keep` columns and those of [`transform`] to `out`, or as CSV to standard output.
pub fn transform_to_file(
    model: &Model,
    data: &Source,
    out: Option<&Path>,
    keep: &[String],
    context: &Context<'_>,
) -> Result<Written> {
    let columns: Vec<_> = model.column_names().into_iter().map(|name| (name, OutputKind::Number)).collect();
    context.one_in_each_process().run(|rank| {
        let mut pass = Pass::new(model, data, keep, "transform", rank)?;
        pass.write(out, &columns, |batch| Ok(batch.features.iter().cloned().map(OutputColumn::Numbers).collect()))?;
        Ok(Written {
            rows: pass.table.rows(),
            run: rank.finish("transform", &Device::Cpu, pass.shape(), pass.warnings)?,
        })
    })
}

fn collect(
    model: &Model,
    data: &Source,
    width: usize,
    take: impl Fn(&Batch) -> Vec<Vec<f64>> + Sync,
    context: &Context<'_>,
) -> Result<Predictions> {
    context.alone().run(|rank| {
        let mut pass = Pass::new(model, data, &[], "transform", rank)?;
        let columns = pass.collect(width, |batch| Ok(take(batch)))?;
        Ok(Predictions { columns, run: rank.finish("transform", &Device::Cpu, pass.shape(), pass.warnings)? })
    })
}
