//! Fitting the linear models.

use paceline_data::{Rows, Scheme, Split};
use paceline_job::{Message, Result, message, option};
use paceline_learn::linear::{self, LinearModel, descent, elastic_net};
use paceline_learn::metric::Metric;
use paceline_model::{Body, NamedValues, linear_error};

use crate::unseen::{Unseen, Validated};
use crate::validation::{SMALL_HOLDOUT, folds};
use crate::{Curve, Fit, MeasuredOn, Method, PathPoint, Summary, Validation};

/// Finding copies takes as long as the elastic net's whole fit. Its folds ignore them on a table that has more rows than this,
/// and so many for each coefficient that the model cannot remember a row.
const MOST_COMPARED_ROWS: u64 = 200_000;
const ROWS_FOR_EACH_COEFFICIENT: u64 = 5000;

/// A split, and the fold of it to train in.
type Fold<'a> = Option<(&'a Split, usize)>;

pub fn fit(fit: Fit<'_>, summary: &mut Summary, warnings: &mut Vec<Message>) -> Result<LinearModel> {
    let Fit { training, problem, plan, worker, .. } = fit;
    let split = plan.validation.scheme().map(|scheme| problem.split(scheme, plan.seed, worker)).transpose()?;
    let set_aside = split.filter(|_| matches!(plan.validation, Validation::SetAside(_))).map(|split| (split, 0));
    summary.rows = set_aside.map_or(problem.rows(), |(split, _)| split.size(0)[0]);
    let model = fit_model(fit, set_aside, summary, warnings)?;
    if let (Validation::BeforeRefit(_), Some(split)) = (plan.validation, split) {
        let predict = |fold| {
            let model = fit_fold(fit, Some((split, fold)), summary.alpha)?;
            Unseen::of_fold(&problem.model(training.learner(), Body::Linear(model)), (split, fold), fit)
        };
        let sets = (0..split.folds()).map(predict).collect::<Result<Vec<_>>>()?;
        Validated::of(&sets, split, fit)?.record(Validated::on(fit), summary);
    }
    Ok(model)
}

fn rows<'a>(fit: Fit<'a>, fold: Fold<'a>) -> Result<Rows<'a>> {
    let mut rows = fit.problem.dataset.rows(&fit.problem.dataset.training, fit.worker)?;
    rows.fold = fold;
    Ok(rows)
}

/// One fold's model, with the penalty of the model itself.
fn fit_fold(fit: Fit<'_>, fold: Fold<'_>, alpha: Option<f64>) -> Result<LinearModel> {
    let (rows, device) = (rows(fit, fold)?, fit.device.linear()?);
    let fitted = match &fit.plan.method {
        Method::ElasticNet(settings) => {
            elastic_net::fit(fit.worker, &*device, &rows, &elastic_net::Settings { alpha, ..settings.clone() })
                .map(|fitted| fitted.model)
        }
        Method::Descent(settings) => descent::fit(fit.worker, &*device, &rows, settings).map(|fitted| fitted.model),
        Method::Boost(_) | Method::Forest(_) => unreachable!("trees are not linear"),
    };
    fitted.map_err(|error| linear_error(error, &fit.problem.dataset.encoding))
}

/// The split on which the elastic net chooses its penalty, unless a hash of the rows' numbers will do.
fn penalty_split(fit: Fit<'_>) -> Result<Option<Split>> {
    let (Fit { training, problem, plan, worker, .. }, order) = (fit, &fit.problem.dataset.order);
    let count = folds(training, problem);
    let levels = problem
        .dataset
        .encoding
        .dictionaries
        .iter()
        .map(|levels| levels.as_ref().map_or(1, |levels| levels.values().len()));
    let most_compared = MOST_COMPARED_ROWS.max(ROWS_FOR_EACH_COEFFICIENT * levels.sum::<usize>() as u64);
    let scheme = match (&order.times, &order.groups) {
        _ if !training.finds_penalty() => return Ok(None),
        (Some(_), _) => Scheme::Holdout(SMALL_HOLDOUT),
        (_, None) if !(4 * count as u64..=most_compared).contains(&problem.rows()) => return Ok(None),
        _ => Scheme::Folds(count),
    };
    problem.dataset.split(scheme, plan.seed, worker).map(Some)
}

fn fit_model(fit: Fit<'_>, fold: Fold<'_>, summary: &mut Summary, warnings: &mut Vec<Message>) -> Result<LinearModel> {
    let (dataset, worker, device) = (&fit.problem.dataset, fit.worker, fit.device.linear()?);
    let split = penalty_split(fit)?;
    let fold_of = split.as_ref().map(|split| |row| split.fold_of(row));
    let mut rows = rows(fit, fold)?;
    rows.folds = fold_of.as_ref().map(|fold_of| fold_of as _);
    warnings.extend(rows.warnings()?);
    let named = |error| linear_error(error, &dataset.encoding);

    let (model, pooled, remedy) = match &fit.plan.method {
        Method::ElasticNet(settings) => {
            let (folds, holds_out_one) =
                split.as_ref().map_or((settings.folds, false), |split| (split.folds().max(2), split.folds() == 1));
            let settings = &elastic_net::Settings { folds, holds_out_one, ..settings.clone() };
            let fitted = elastic_net::fit(worker, &*device, &rows, settings).map_err(named)?;
            if let Some(value) = fitted.path[fitted.chosen].validation_loss {
                let metrics = |&value: &f64| match settings.loss {
                    linear::Loss::Squared => {
                        NamedValues::of_metrics(&[(Metric::Mse, value), (Metric::Rmse, value.sqrt())])
                    }
                    linear::Loss::Logistic => NamedValues::of_metrics(&[(Metric::LogLoss, value)]),
                };
                let holdout = split.as_ref().filter(|_| holds_out_one);
                let validated = Validated {
                    split: Some(
                        split
                            .as_ref()
                            .map_or_else(|| format!("{folds} folds, at random"), |split| split.description().into()),
                    ),
                    rows: holdout.map_or(summary.rows, |split| split.size(0)[1]),
                    metrics: metrics(&value),
                    folds: fitted.fold_losses.iter().filter(|_| !holds_out_one).map(metrics).collect(),
                    sample: None,
                };
                validated.record(holdout.map_or(MeasuredOn::CrossValidation, |_| MeasuredOn::Holdout), summary);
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
