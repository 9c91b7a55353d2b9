//! XGBoost's objectives as our losses, and its base score as a score.

use paceline_data::MOST_CLASSES;
use paceline_learn::loss::{Link, Loss};
use paceline_runtime::math::ln;

use super::document::{Learner, count, floats};
use crate::import::foreign::{softmax, stand_in, tweedie};
use crate::import::{Read, damaged, unsupported};

pub fn loss(learner: &Learner, warnings: &mut Vec<String>) -> Read<Loss> {
    let name = learner.objective["name"].as_str().ok_or(damaged("it names no objective"))?;
    let parameter = |group: &str, key: &str| {
        let values = learner.objective[group][key].as_str().and_then(floats).filter(|values| !values.is_empty());
        values.ok_or_else(|| damaged(format!("it lacks `{key}`")))
    };
    let mut standing_in = |loss| {
        warnings.push(stand_in(name, loss));
        loss
    };
    let loss = match name {
        "reg:squarederror" | "reg:linear" => Loss::Squared,
        "reg:absoluteerror" => Loss::Absolute,
        "reg:squaredlogerror" => standing_in(Loss::Squared),
        "reg:pseudohubererror" => {
            standing_in(Loss::Huber(parameter("pseudo_huber_param", "huber_slope").map_or(1.0, |slope| slope[0])))
        }
        "reg:quantileerror" => match parameter("quantile_loss_param", "quantile_alpha")?[..] {
            [level] => Loss::Quantile(level),
            _ => return Err(unsupported("it has several quantiles, which XGBoost lets cross and Paceline does not")),
        },
        "rank:ndcg" => Loss::Rank(None),
        "rank:pairwise" | "rank:map" => standing_in(Loss::Rank(None)),
        "count:poisson" => Loss::Poisson,
        "reg:gamma" => Loss::Gamma,
        "reg:tweedie" => tweedie(parameter("tweedie_regression_param", "tweedie_variance_power")?[0]),
        "binary:logistic" | "reg:logistic" => Loss::Logistic,
        "multi:softprob" | "multi:softmax" => softmax(count(&learner.learner_model_param, "num_class")?.unwrap_or(0))?,
        _ => return Err(unsupported(format!("Paceline has no loss that predicts as the objective `{name:.40}` does"))),
    };
    match count(&learner.learner_model_param, "num_target")? {
        Some(targets @ 2..=MOST_CLASSES) if loss == Loss::Squared => Ok(Loss::Targets(targets)),
        Some(targets @ 2..) => Err(unsupported(format!(
            "it has {targets} targets under `{name:.40}`, and only the squared error may have several, up to {MOST_CLASSES}"
        ))),
        _ => Ok(loss),
    }
}

/// Each output's score before any tree. XGBoost keeps a prediction there, except under softmax.
pub fn base(learner: &Learner, loss: Loss) -> Read<Vec<f64>> {
    let stored = learner.learner_model_param.get("base_score").and_then(|text| floats(text)).unwrap_or_default();
    let predictions = match stored[..] {
        [shared] => vec![shared; loss.outputs()],
        _ if stored.len() == loss.outputs() => stored,
        _ => return Err(damaged("it lacks a base score for each output")),
    };
    let score = |prediction: f64| match loss.link() {
        Link::Sigmoid if 0.0 < prediction && prediction < 1.0 => Ok(ln(prediction / (1.0 - prediction))),
        Link::Exp if prediction > 0.0 && prediction.is_finite() => Ok(ln(prediction)),
        Link::Sigmoid | Link::Exp => Err(damaged(format!("its objective cannot predict its base score, {prediction}"))),
        _ => Ok(prediction),
    };
    predictions.into_iter().map(score).collect()
}
