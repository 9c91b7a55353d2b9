//! Training the linear models.

use paceline_learn::linear::{self, LinearModel, descent, elastic_net};
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;

use super::summary::Curve;
use super::{Job, Measured, MeasuredOn, Summary};
use crate::Result;
use crate::model::named;
use crate::options::Learner;

pub fn fit(job: &Job<'_>, summary: &mut Summary, warnings: &mut Vec<String>) -> Result<LinearModel> {
    let (options, data, worker) = (&job.training.options, job.data, job.worker);
    let mut rows = data.rows(&data.training, worker)?;
    rows.hidden = job.holdout;
    warnings.extend_from_slice(rows.scan.warnings());
    let loss = if data.loss == Loss::Logistic { linear::Loss::Logistic } else { linear::Loss::Squared };
    let (device, seed) = (job.device.linear()?, options.seed.unwrap_or(0));

    let (model, pooled, remedy) = if job.training.learner() == Learner::ElasticNet {
        let default = elastic_net::Settings::default();
        let settings = elastic_net::Settings {
            loss,
            alpha: options.alpha,
            l1_ratio: options.l1_ratio.unwrap_or(default.l1_ratio),
            folds: options.folds.map_or(default.folds, |folds| folds as usize),
            standardize: !options.no_standardize,
            tolerance: options.tolerance.unwrap_or(default.tolerance),
            seed,
            ..default
        };
        let fit = elastic_net::fit(worker, &*device, &rows, &settings).map_err(|error| named(error, &data.encoding))?;
        if let Some(value) = fit.path[fit.chosen].validation_loss {
            let metrics = match loss {
                linear::Loss::Squared => vec![(Metric::Mse, value), (Metric::Rmse, value.sqrt())],
                linear::Loss::Logistic => vec![(Metric::LogLoss, value)],
            };
            summary.measured.push(Measured { on: MeasuredOn::CrossValidation, rows: summary.rows, metrics });
        }
        (summary.path, summary.alpha, summary.converged) = (fit.path, Some(fit.alpha), Some(fit.converged));
        (fit.model, fit.pooled, "raise --alpha or --tolerance")
    } else {
        let default = descent::Settings::default();
        let settings = descent::Settings {
            loss,
            step_size: options.learning_rate,
            momentum: options.momentum,
            batch_rows: options.batch_rows,
            max_epochs: options.epochs.map(|epochs| epochs as usize),
            tolerance: options.tolerance.unwrap_or(default.tolerance),
            l2: options.l2.unwrap_or(default.l2),
            seed,
            ..default
        };
        let fit = descent::fit(worker, &*device, &rows, &settings).map_err(|error| named(error, &data.encoding))?;
        summary.curve =
            Some(Curve { metric: loss.metric_name(), on: MeasuredOn::Training, values: fit.curve[1..].to_vec() });
        (summary.rounds, summary.converged) = (Some(fit.epochs), Some(fit.converged));
        (fit.model, fit.pooled, "raise --epochs, or give --l2 if the classes can be told apart without error")
    };
    if summary.converged == Some(false) {
        warnings.push(format!("the fit did not converge, so its coefficients are approximate; {remedy}"));
    }
    warnings.extend(pooled.iter().map(|pooled| {
        let name = &data.encoding.recipe.features()[pooled.feature].name;
        format!(
            "the {} rarest levels of `{name}` share one coefficient, since only {} levels get their own",
            pooled.levels,
            linear::MAX_LEVELS
        )
    }));
    Ok(model)
}
