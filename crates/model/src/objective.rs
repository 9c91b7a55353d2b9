//! What a model minimises: the loss's name, the targets that it allows, and the metrics that suit it.

use paceline_data::Statistics;
use paceline_job::{Error, Result, choices, message, option};
use paceline_learn::loss::Loss;
use paceline_learn::metric::{MOST_AUC_CLASSES, Metric};
use paceline_learn::ranking::MOST_RELEVANCE;

/// Gradients are stored in 32 bits, which end at 3e38.
const LARGEST_TARGET: f64 = 1e30;

choices! {
    /// What training minimises.
    LossName {
        /// Predicts the mean.
        Squared "squared",
        /// Predicts the median.
        Absolute "absolute",
        /// Squared near the target and absolute far from it.
        Huber "huber",
        /// Predicts a quantile.
        Quantile "quantile",
        /// For counts.
        Poisson "poisson",
        /// For positive amounts.
        Gamma "gamma",
        /// For amounts with exact zeros.
        Tweedie "tweedie",
        /// For two classes.
        Logistic "logistic",
        /// For any number of classes.
        Softmax "softmax",
        /// For the order of each group's rows, by LambdaMART.
        Rank "rank",
    }
}

impl LossName {
    /// The loss of this name. `parameter` is its quantile, delta or power; a Huber loss without one holds NaN
    /// until training has measured the target's spread.
    #[doc(hidden)]
    pub fn loss(self, parameter: Option<f64>, classes: usize) -> Loss {
        match self {
            Self::Squared => Loss::Squared,
            Self::Absolute => Loss::Absolute,
            Self::Huber => Loss::Huber(parameter.unwrap_or(f64::NAN)),
            Self::Quantile => Loss::Quantile(parameter.unwrap_or(0.5)),
            Self::Poisson => Loss::Poisson,
            Self::Gamma => Loss::Gamma,
            Self::Tweedie => Loss::Tweedie(parameter.unwrap_or(1.5)),
            Self::Logistic => Loss::Logistic,
            Self::Softmax => Loss::Softmax(classes),
            Self::Rank => Loss::Rank(None),
        }
    }
}

#[doc(hidden)]
impl From<Loss> for LossName {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::Squared | Loss::Targets(_) => Self::Squared,
            Loss::Absolute => Self::Absolute,
            Loss::Huber(_) => Self::Huber,
            Loss::Quantile(_) | Loss::Quantiles(_) => Self::Quantile,
            Loss::Poisson => Self::Poisson,
            Loss::Gamma => Self::Gamma,
            Loss::Tweedie(_) => Self::Tweedie,
            Loss::Logistic => Self::Logistic,
            Loss::Softmax(_) => Self::Softmax,
            Loss::Rank(_) => Self::Rank,
        }
    }
}

/// The metrics that suit a loss.
pub fn metrics_for(loss: Loss) -> Vec<Metric> {
    use Metric::*;
    match loss {
        Loss::Softmax(classes) if classes > MOST_AUC_CLASSES => vec![LogLoss, Accuracy, F1],
        Loss::Logistic | Loss::Softmax(_) => vec![LogLoss, Accuracy, Auc, AveragePrecision, F1],
        Loss::Squared | Loss::Absolute | Loss::Targets(_) => vec![Mse, Rmse, Mae, R2, Mape, Rmsle],
        Loss::Quantiles(_) | Loss::Rank(_) => vec![loss.metric()],
        _ => vec![Mse, Rmse, Mae, R2, loss.metric(), Mape, Rmsle],
    }
}

/// Fails if a target lies outside the loss's range.
pub fn check_range(loss: Loss, target: &str, found: &Statistics) -> Result<()> {
    let Some((least, greatest)) = found.range else { return Ok(()) };
    let (value, rule) = match loss {
        Loss::Poisson | Loss::Tweedie(_) if least < 0.0 => (least.to_string(), "at least 0"),
        Loss::Gamma if least <= 0.0 => (least.to_string(), "above 0"),
        Loss::Rank(_) if least < 0.0 => (least.to_string(), "to be a relevance, which is not negative"),
        Loss::Rank(_) if greatest > MOST_RELEVANCE => {
            (greatest.to_string(), "to be a grade of relevance, from 0 to 31")
        }
        _ if greatest.max(-least) > LARGEST_TARGET => {
            (format!("{:e}", if greatest > -least { greatest } else { least }), "within ±1e30")
        }
        _ => return Ok(()),
    };
    let loss = LossName::from(loss);
    Err(Error::data(message!(
        "the target `{target}` holds {value}, but the {loss} loss needs it {rule}; leave such rows out with ",
        option("where")
    )))
}
