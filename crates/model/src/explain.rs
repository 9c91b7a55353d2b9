//! What a model has learned: importance, coefficients, and each row's SHAP values.

use std::path::Path;

use paceline_job::devices::Device;
use paceline_job::{Context, Error, Result, message, option};
use paceline_learn::ensemble::shap::Explainer;
use paceline_learn::linear::{LinearModel, Term};
use paceline_learn::rows::Batch;
use paceline_table::{OutputColumn, OutputKind, Source};
use rayon::prelude::*;

use crate::constructed::fold_into_features;
use crate::predict::Pass;
use crate::{Body, Model, NamedValues, Predictions, Written, linear_error};

/// A linear model in the data's own units.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Coefficients {
    /// The score before any term.
    pub intercept: f64,
    /// A number's slope under its name, and a category's levels as `name=level` and `name=(missing)`.
    pub terms: Vec<(String, f64)>,
}

impl Model {
    /// For trees, each feature's share of the total gain, in the features' order.
    pub fn importance(&self) -> Option<Vec<(String, f64)>> {
        let Body::Trees(ensemble) = &self.body else { return None };
        let gains = fold_into_features(&self.encoding, ensemble.gains(self.encoding.columns()), |sum, gain, share| {
            *sum += share * gain
        });
        let total = gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        Some(self.encoding.names().into_iter().zip(gains.iter().map(|gain| gain / total)).collect())
    }

    /// The same from the greatest down.
    pub fn ranked_importance(&self) -> Option<NamedValues> {
        let mut shares = self.importance()?;
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        Some(shares.into_iter().collect())
    }

    /// For a linear model, its coefficients.
    pub fn coefficients(&self) -> Option<Coefficients> {
        let Body::Linear(model) = &self.body else { return None };
        let mut terms = Vec::new();
        for ((name, term), dictionary) in
            self.encoding.names().into_iter().zip(&model.terms).zip(&self.encoding.dictionaries)
        {
            match term {
                Term::Number { slope, .. } => terms.push((name, *slope)),
                Term::Category { levels, missing, .. } => {
                    let values =
                        dictionary.iter().flat_map(|dictionary| dictionary.values().iter().map(String::as_str));
                    let all = values.zip(levels).chain([("(missing)", missing)]);
                    terms.extend(all.map(|(value, coefficient)| (format!("{name}={value}"), *coefficient)));
                }
            }
        }
        Some(Coefficients { intercept: model.intercept, terms })
    }

    /// The columns of [`explain`]: for each score, `base` and then a `shap_` column for each feature. Where there are
    /// several scores, the name of each and a colon come first.
    pub fn explanation_columns(&self) -> Vec<String> {
        let prefixes = match self.score_names() {
            Some(names) => names.iter().map(|name| format!("{name}:")).collect(),
            None => vec![String::new()],
        };
        let names: Vec<String> = ["base".to_owned()]
            .into_iter()
            .chain(self.encoding.names().iter().map(|name| format!("shap_{name}")))
            .collect();
        prefixes.iter().flat_map(|prefix| names.iter().map(move |column| format!("{prefix}{column}"))).collect()
    }
}

/// Every row's SHAP values, as [`Model::explanation_columns`] names them. Each score's columns add up to it.
pub fn explain(model: &Model, data: &Source, context: &Context<'_>) -> Result<Predictions> {
    let attribution = Attribution::new(model, context)?;
    context.alone().run(|rank| {
        let mut pass = Pass::new(model, data, &[], "explain", rank)?;
        let columns = pass.collect(model.explanation_columns().len(), |batch| attribution.of(batch))?;
        Ok(Predictions { columns, run: rank.finish("explain", &Device::Cpu, pass.shape(), pass.warnings)? })
    })
}

/// Every row's features, for plots of their SHAP values. A category is its position among the levels.
pub fn feature_values(model: &Model, data: &Source, context: &Context<'_>) -> Result<Predictions> {
    let features = model.encoding.dictionaries.len();
    context.alone().run(|rank| {
        let mut pass = Pass::new(model, data, &[], "explain", rank)?;
        let columns = pass.collect(features, |batch| Ok(batch.features[..features].to_vec()))?;
        Ok(Predictions { columns, run: rank.finish("explain", &Device::Cpu, pass.shape(), Vec::new())? })
    })
}

/// Writes the `keep` columns and every row's SHAP values to `out`, or as CSV to standard output.
pub fn explain_to_file(
    model: &Model,
    data: &Source,
    out: Option<&Path>,
    keep: &[String],
    context: &Context<'_>,
) -> Result<Written> {
    let attribution = Attribution::new(model, context)?;
    let columns: Vec<_> = model.explanation_columns().into_iter().map(|name| (name, OutputKind::Number)).collect();
    context.one_in_each_process().run(|rank| {
        let mut pass = Pass::new(model, data, keep, "explain", rank)?;
        pass.write(out, &columns, |batch| {
            rank.worker.check_cancelled()?;
            Ok(attribution.of(batch)?.into_iter().map(OutputColumn::Numbers).collect())
        })?;
        Ok(Written { rows: pass.table.rows(), run: rank.finish("explain", &Device::Cpu, pass.shape(), pass.warnings)? })
    })
}

/// Each feature's mean absolute SHAP value over the rows, summed over the scores.
pub fn mean_magnitudes(model: &Model, batch: &Batch) -> Result<Vec<f64>> {
    let (columns, features) =
        (Attribution::new(model, &Context::default())?.of(batch)?, model.encoding.dictionaries.len());
    let total = |feature: usize| -> f64 {
        columns.chunks(1 + features).flat_map(|output| &output[1 + feature]).map(|value| value.abs()).sum()
    };
    Ok((0..features).map(|feature| total(feature) / batch.rows() as f64).collect())
}

struct Attribution<'a> {
    model: &'a Model,
    method: Method<'a>,
    expected: Vec<f64>,
}

enum Method<'a> {
    Trees(Explainer<'a>),
    Linear(&'a LinearModel),
}

impl<'a> Attribution<'a> {
    fn new(model: &'a Model, context: &Context<'_>) -> Result<Self> {
        if context.device.cards() > 0 {
            return Err(Error::usage(message!(
                "SHAP values are computed on the CPU; leave ",
                option("device"),
                " out"
            )));
        }
        Ok(match &model.body {
            Body::Trees(ensemble) => {
                let explainer = Explainer::new(ensemble, model.encoding.columns());
                Self { model, expected: explainer.expected(), method: Method::Trees(explainer) }
            }
            Body::Linear(linear) => Self { model, expected: model.base(), method: Method::Linear(linear) },
        })
    }

    fn of(&self, batch: &Batch) -> Result<Vec<Vec<f64>>> {
        const ROWS: usize = 64;
        let (rows, features) = (batch.rows(), &batch.features);
        let by_output: Vec<Vec<Vec<f64>>> = match &self.method {
            Method::Linear(linear) => {
                vec![linear.contributions(features).map_err(|error| linear_error(error, &self.model.encoding))?]
            }
            Method::Trees(explainer) => {
                let starts = (0..rows).into_par_iter().step_by(ROWS);
                let pieces: Vec<_> =
                    starts.map(|start| explainer.explain(features, start..rows.min(start + ROWS))).collect();
                let joined = |output: usize, feature: usize| {
                    pieces.iter().flat_map(|piece| &piece[output][feature]).copied().collect()
                };
                (0..self.expected.len())
                    .map(|output| (0..features.len()).map(|column| joined(output, column)).collect())
                    .map(|columns: Vec<Vec<f64>>| {
                        fold_into_features(&self.model.encoding, columns, |sums, values, share| {
                            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
                        })
                    })
                    .collect()
            }
        };
        let base = |expected: f64| {
            (0..rows).map(|row| expected + batch.offsets.as_ref().map_or(0.0, |offsets| offsets[row])).collect()
        };
        Ok(self
            .expected
            .iter()
            .zip(by_output)
            .flat_map(|(&expected, values)| [base(expected)].into_iter().chain(values))
            .collect())
    }
}
