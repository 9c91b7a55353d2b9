//! Fitting the linear models.

use paceline_job::{Message, Result, message, option};
use paceline_learn::linear::{self, LinearModel, descent, elastic_net};
use paceline_learn::metric::Metric;
use paceline_model::{NamedValues, linear_error};

use crate::{Curve, Fit, MeasuredOn, Method, PathPoint, Summary};

pub fn fit(fit: Fit<'_>, summary: &mut Summary, warnings: &mut Vec<Message>) -> Result<LinearModel> {
    let (dataset, worker, device) = (&fit.problem.dataset, fit.worker, fit.device.linear()?);
    let mut rows = dataset.rows(&dataset.training, worker)?;
    rows.hidden = fit.plan.holdout();
    warnings.extend(rows.warnings()?);
    let named = |error| linear_error(error, &dataset.encoding);

    let (model, pooled, remedy) = match &fit.plan.method {
        Method::ElasticNet(settings) => {
            let fitted = elastic_net::fit(worker, &*device, &rows, settings).map_err(named)?;
            if let Some(value) = fitted.path[fitted.chosen].validation_loss {
                let metrics = match settings.loss {
                    linear::Loss::Squared => vec![(Metric::Mse, value), (Metric::Rmse, value.sqrt())],
                    linear::Loss::Logistic => vec![(Metric::LogLoss, value)],
                };
                summary.record(MeasuredOn::CrossValidation, summary.rows, NamedValues::of_metrics(&metrics));
            }
            summary.path = fitted.path.into_iter().map(PathPoint::of).collect();
            (summary.alpha, summary.converged) = (Some(fitted.alpha), Some(fitted.converged));
            (fitted.model, fitted.pooled, message!(option("alpha"), " or ", option("tolerance")))
        }
        Method::Descent(settings) => {
            let fitted = descent::fit(worker, &*device, &rows, settings).map_err(named)?;
            summary.curve = Some(Curve::new(settings.loss.metric_name(), MeasuredOn::Training, &fitted.curve[1..]));
            (summary.rounds, summary.converged) = (Some(fitted.epochs), Some(fitted.converged));
            let remedy = message!(
                option("epochs"),
                ", or give ",
                option("l2"),
                " if the classes can be told apart without error"
            );
            (fitted.model, fitted.pooled, remedy)
        }
        Method::Boost(_) | Method::Forest(_) => unreachable!("trees are not linear"),
    };
    if summary.converged == Some(false) {
        warnings.push(message!("the fit did not converge, so its coefficients are approximate; raise ", remedy));
    }
    warnings.extend(pooled.iter().map(|pooled| {
        let (name, rare, most) =
            (&dataset.encoding.recipe.features()[pooled.feature].name, pooled.levels, linear::MAX_LEVELS);
        message!("the {rare} rarest levels of `{name}` share one coefficient, since only {most} levels get their own")
    }));
    Ok(model)
}
