//! What boosting minimises. The GPU's gradient kernel repeats this arithmetic operation for operation.

use paceline_runtime::math::{exp, sigmoid};
use paceline_runtime::vectorised;

use crate::metric::Metric;

/// A hessian never falls below this, so that a saturated row still has a weight.
pub const LEAST_HESSIAN: f64 = 1e-16;

/// A loss function of a row's score and target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Loss {
    /// Predicts the mean.
    Squared,
    /// Predicts the median.
    Absolute,
    /// Squared within this distance of the target, and absolute beyond it.
    Huber(f64),
    /// Predicts this quantile.
    Quantile(f64),
    /// Counts, through a logarithm.
    Poisson,
    /// Positive amounts, through a logarithm.
    Gamma,
    /// Amounts with exact zeros, through a logarithm. The variance power lies between 1 and 2.
    Tweedie(f64),
    /// Two classes, with one score.
    Logistic,
    /// This many classes, with a score each.
    Softmax(usize),
    /// Several quantiles, with a score each.
    Quantiles(Levels),
    /// The means of this many targets, with a score each.
    Targets(usize),
    /// LambdaMART: the order of each query's rows. Its metric counts this many of a query's first rows, or all.
    Rank(Option<u32>),
}

/// The levels of several quantiles, ascending. They lie in place, so that a loss stays a plain value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Levels {
    count: usize,
    levels: [f64; Self::MOST],
}

impl Levels {
    /// The most quantiles in one model.
    pub const MOST: usize = 23;

    /// `None` unless there are from two to [`Self::MOST`], and they rise from above 0 to below 1.
    pub fn new(given: &[f64]) -> Option<Self> {
        let mut levels = [0.0; Self::MOST];
        levels.get_mut(..given.len())?.copy_from_slice(given);
        let are_valid = given.is_sorted_by(|a, b| a < b) && given.iter().all(|&level| 0.0 < level && level < 1.0);
        (given.len() > 1 && are_valid).then_some(Self { count: given.len(), levels })
    }
}

impl std::ops::Deref for Levels {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.levels[..self.count]
    }
}

/// How scores become predictions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The score is the prediction.
    Identity,
    /// The score is its logarithm.
    Exp,
    /// The score is the log-odds of the second class.
    Sigmoid,
    /// The scores are the classes' logarithms, up to a constant.
    Softmax,
    /// The scores are a forest's vote shares: one for the second of two classes, or one for each of more.
    Shares,
    /// The scores are quantiles, and each row's are sorted so that they never cross.
    Sorted,
}

impl Loss {
    /// The number of scores for each row.
    pub fn outputs(self) -> usize {
        match self {
            Self::Softmax(count) | Self::Targets(count) => count,
            Self::Quantiles(levels) => levels.len(),
            _ => 1,
        }
    }

    /// Whether it judges each row by itself, by one prediction of one target.
    pub fn is_pointwise(self) -> bool {
        !matches!(self, Self::Quantiles(_) | Self::Targets(_) | Self::Rank(_))
    }

    /// Whether one tree can serve all its outputs.
    pub fn can_share_trees(self) -> bool {
        matches!(self, Self::Softmax(_) | Self::Targets(_))
    }

    /// The loss that one output minimises.
    pub fn of_output(self, output: usize) -> Self {
        match self {
            Self::Quantiles(levels) => Self::Quantile(levels[output]),
            Self::Targets(_) => Self::Squared,
            _ => self,
        }
    }

    /// How its scores become predictions.
    pub fn link(self) -> Link {
        match self {
            Self::Squared | Self::Absolute | Self::Huber(_) | Self::Quantile(_) => Link::Identity,
            Self::Poisson | Self::Gamma | Self::Tweedie(_) => Link::Exp,
            Self::Logistic => Link::Sigmoid,
            Self::Softmax(_) => Link::Softmax,
            Self::Targets(_) | Self::Rank(_) => Link::Identity,
            Self::Quantiles(_) => Link::Sorted,
        }
    }

    /// The metric that this loss minimises.
    pub fn metric(self) -> Metric {
        match self {
            Self::Squared | Self::Targets(_) => Metric::Rmse,
            Self::Quantiles(levels) => Metric::Pinballs(levels),
            Self::Rank(cutoff) => Metric::Ndcg(cutoff),
            Self::Absolute => Metric::Mae,
            Self::Huber(delta) => Metric::Huber(delta),
            Self::Quantile(level) => Metric::Pinball(level),
            Self::Poisson => Metric::Deviance(1.0),
            Self::Gamma => Metric::Deviance(2.0),
            Self::Tweedie(power) => Metric::Deviance(power),
            Self::Logistic | Self::Softmax(_) => Metric::LogLoss,
        }
    }

    /// Whether every hessian is 1.
    pub fn has_unit_hessian(self) -> bool {
        matches!(self.of_output(0), Self::Squared | Self::Absolute | Self::Quantile(_))
    }

    /// The quantile of its residuals to which each leaf is set, for the losses whose gradient has only a sign.
    pub fn leaf_quantile(self) -> Option<f64> {
        match self {
            Self::Absolute => Some(0.5),
            Self::Quantile(level) => Some(level),
            _ => None,
        }
    }

    /// The gradient and hessian at `score`. For softmax, pass the class's probability and whether it is the row's.
    ///
    /// # Panics
    /// For a loss that is not [pointwise](Self::is_pointwise).
    #[inline(always)]
    pub fn derivatives(self, score: f64, target: f64) -> (f64, f64) {
        let at_least = |hessian: f64| if hessian > LEAST_HESSIAN { hessian } else { LEAST_HESSIAN };
        let sided = |under: f64, over: f64| {
            (if score < target { under } else { 0.0 }) + (if score > target { over } else { 0.0 })
        };
        match self {
            Self::Squared => (score - target, 1.0),
            Self::Absolute => (sided(-1.0, 1.0), 1.0),
            Self::Quantile(level) => (sided(-level, 1.0 - level), 1.0),
            Self::Huber(delta) => {
                // The true hessian is 0 in the tails. This is the curvature of the parabola that touches the loss from
                // above, so a leaf's step is on the residuals' scale however small delta is.
                let distance = (score - target).abs();
                let curvature = if distance > delta { delta / distance } else { 1.0 };
                ((score - target) * curvature, curvature)
            }
            Self::Poisson => {
                let mean = exp(score);
                (mean - target, at_least(mean))
            }
            Self::Gamma => {
                let ratio = target * exp(-score);
                (1.0 - ratio, at_least(ratio))
            }
            Self::Tweedie(power) => {
                let (pull, push) = (target * exp((1.0 - power) * score), exp((2.0 - power) * score));
                (push - pull, at_least((2.0 - power) * push + (power - 1.0) * pull))
            }
            Self::Logistic => {
                let probability = sigmoid(score);
                (probability - target, at_least(probability * (1.0 - probability)))
            }
            Self::Softmax(classes) => {
                // All classes step at once, and the factor keeps their joint step from overshooting.
                let factor = classes as f64 / (classes as f64 - 1.0);
                (score - target, at_least(factor * (score * (1.0 - score))))
            }
            Self::Quantiles(_) | Self::Targets(_) | Self::Rank(_) => {
                unreachable!("one score and target do not decide it")
            }
        }
    }
}

impl Link {
    /// Turns columns of scores into columns of values, or a column of probabilities for each class.
    pub fn apply(self, mut scores: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
        #[inline(always)]
        fn each(scores: &[f64], function: impl Fn(f64) -> f64) -> Vec<f64> {
            let mut values = scores.to_vec();
            vectorised(
                #[inline(always)]
                || values.iter_mut().for_each(|value| *value = function(*value)),
            );
            values
        }
        match (self, scores.as_mut_slice()) {
            (Self::Identity, _) => scores,
            (Self::Sorted, columns) => {
                sort_rows(columns);
                scores
            }
            (Self::Exp, columns) => vec![each(&columns[0], exp)],
            (Self::Sigmoid, columns) => vec![each(&columns[0], |x| sigmoid(-x)), each(&columns[0], sigmoid)],
            (Self::Softmax, columns) => {
                vectorised(
                    #[inline(always)]
                    || softmax(columns),
                );
                scores
            }
            (Self::Shares, [second]) => {
                vec![each(second, |x| 1.0 - x.clamp(0.0, 1.0)), each(second, |x| x.clamp(0.0, 1.0))]
            }
            (Self::Shares, columns) => {
                columns.iter_mut().flatten().for_each(|share| *share = share.max(f64::MIN_POSITIVE));
                normalise(columns);
                scores
            }
        }
    }
}

/// Sorting a row's quantiles never raises their total pinball loss (Chernozhukov, Fernández-Val and Galichon, 2010).
fn sort_rows(columns: &mut [Vec<f64>]) {
    let mut values = Vec::new();
    for row in 0..columns[0].len() {
        values.clear();
        values.extend(columns.iter().map(|column| column[row]));
        values.sort_unstable_by(f64::total_cmp);
        columns.iter_mut().zip(&values).for_each(|(column, &value)| column[row] = value);
    }
}

/// Replaces each row's scores, one from each column, with its probabilities.
#[inline(always)]
pub(crate) fn softmax(columns: &mut [Vec<f64>]) {
    let mut largest = columns[0].clone();
    for column in &columns[1..] {
        largest.iter_mut().zip(column).for_each(|(most, &score)| *most = if score > *most { score } else { *most });
    }
    for column in columns.iter_mut() {
        for (score, most) in column.iter_mut().zip(&largest) {
            *score = exp(*score - most);
        }
    }
    normalise(columns);
}

#[inline(always)]
fn normalise(columns: &mut [Vec<f64>]) {
    let mut sums = columns[0].clone();
    for column in &columns[1..] {
        sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += value);
    }
    for column in columns {
        column.iter_mut().zip(&sums).for_each(|(value, sum)| *value /= sum);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derivatives_match_differences_of_the_textbook_losses() {
        type Textbook = fn(f64, f64) -> f64;
        let smooth: [(Loss, Textbook); 5] = [
            (Loss::Squared, |s, y| (s - y).powi(2) / 2.0),
            (Loss::Poisson, |s, y| s.exp() - y * s),
            (Loss::Gamma, |s, y| y / s.exp() + s),
            (Loss::Tweedie(1.3), |s, y| y * (-0.3 * s).exp() / 0.3 + (0.7 * s).exp() / 0.7),
            (Loss::Logistic, |s, y| s.exp().ln_1p() - y * s),
        ];
        let kinked: [(Loss, Textbook); 3] = [
            (Loss::Absolute, |s, y| (s - y).abs()),
            (Loss::Quantile(0.9), |s, y| (0.9 * (y - s)).max(0.1 * (s - y))),
            (Loss::Huber(0.5), |s, y| if (s - y).abs() < 0.5 { (s - y).powi(2) / 2.0 } else { (s - y).abs() / 2.0 }),
        ];
        for (index, (loss, textbook)) in smooth.into_iter().chain(kinked).enumerate() {
            for score in [-1.7, 0.2, 0.8, 2.4] {
                let [below, at, above] = [-1e-4, 0.0, 1e-4].map(|step| textbook(score + step, 1.0));
                let (gradient, hessian) = loss.derivatives(score, 1.0);
                assert!((gradient - (above - below) / 2e-4).abs() < 1e-6, "{loss:?} at {score}");
                assert!(index >= smooth.len() || (hessian - (above - 2.0 * at + below) / 1e-8).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn probabilities_sum_to_one_even_for_extreme_scores() {
        let scores = vec![vec![1000.0, 0.0], vec![-1000.0, 0.0], vec![0.0, 0.0]];
        for link in [Link::Softmax, Link::Shares] {
            let probabilities = link.apply(scores.clone());
            assert_eq!((probabilities[0][0], probabilities[2][1]), (1.0, 1.0 / 3.0));
        }
    }
}
