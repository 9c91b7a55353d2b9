//! How good predictions are. Sums are exact, so a metric, and the round that it picks, is the same on any threads and
//! ranks.

use paceline_runtime::math::{exp, ln};
use paceline_runtime::{ExactSum, Worker, vectorised};

use crate::Result;
use crate::loss::Levels;
use crate::ranking::ndcg::{self, Listed};

/// A measure of predictions against targets. Each is a weighted mean over the rows, or follows from such means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Metric {
    /// Mean squared error.
    Mse,
    /// Its square root.
    Rmse,
    /// Mean absolute error.
    Mae,
    /// The share of the variance that is explained.
    R2,
    /// The Huber loss with this delta.
    Huber(f64),
    /// The quantile loss at this level.
    Pinball(f64),
    /// Its mean over these levels, which have a column of predictions each.
    Pinballs(Levels),
    /// The mean over queries of the normalised discounted cumulative gain, of this many first rows or of all.
    Ndcg(Option<u32>),
    /// The share of the targets that lie from the second column of predictions to the third.
    Coverage,
    /// The Tweedie deviance of this power: 1 is Poisson's and 2 the gamma's.
    Deviance(f64),
    /// Minus the logarithm of the true class's probability.
    LogLoss,
    /// The share of rows whose likeliest class is the true one.
    Accuracy,
    /// The area under the ROC curve; for more than two classes, the mean over classes against the rest.
    Auc,
    /// The mean, over the rows of a class, of the precision at each one's probability. Classes are averaged as for AUC.
    AveragePrecision,
    /// The harmonic mean of precision and recall for the second of two classes, or its mean over more.
    F1,
    /// The mean of each error over its target. It is undefined if a target is 0.
    Mape,
    /// The root mean squared error of `ln(1 + x)`, with predictions below 0 taken as 0. It is undefined for targets below 0.
    Rmsle,
    /// The caller's own, which a [`Tally`] cannot measure.
    Custom {
        /// Whether higher is better.
        maximize: bool,
    },
}

impl Metric {
    /// Its key in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mse => "mse",
            Self::Rmse => "rmse",
            Self::Mae => "mae",
            Self::R2 => "r2",
            Self::Huber(_) => "huber",
            Self::Pinball(_) | Self::Pinballs(_) => "pinball",
            Self::Ndcg(_) => "ndcg",
            Self::Coverage => "coverage",
            Self::Deviance(_) => "deviance",
            Self::LogLoss => "logloss",
            Self::Accuracy => "accuracy",
            Self::Auc => "auc",
            Self::AveragePrecision => "average_precision",
            Self::F1 => "f1",
            Self::Mape => "mape",
            Self::Rmsle => "rmsle",
            Self::Custom { .. } => "custom",
        }
    }

    /// Whether `value` is strictly better than `other`.
    pub fn improves(self, value: f64, other: f64) -> bool {
        match self {
            Self::R2 | Self::Accuracy | Self::Auc | Self::AveragePrecision | Self::F1 => value > other,
            Self::Ndcg(_) | Self::Custom { maximize: true } => value > other,
            _ => value < other,
        }
    }

    /// Whether so little is left of a loss that began at `first` that no prediction would gain from less.
    pub fn is_negligible(self, value: f64, first: f64) -> bool {
        match self {
            Self::LogLoss => value < 2e-3 * first,
            Self::Rmse | Self::Mae | Self::Pinball(_) | Self::Pinballs(_) | Self::Mape | Self::Rmsle => {
                value < 1e-5 * first
            }
            Self::Mse | Self::Huber(_) | Self::Deviance(_) => value < 1e-10 * first,
            _ => false,
        }
    }

    fn ranks_rows(self) -> bool {
        matches!(self, Self::Auc | Self::AveragePrecision)
    }

    /// Every row's term in the mean.
    fn terms(&self, predictions: &[Vec<f64>], targets: &[f64], terms: &mut [f64]) {
        // The common ones get a loop of their own, in which the metric is a constant.
        macro_rules! each_row {
            ($metric:expr) => {{
                for (row, (term, &target)) in terms.iter_mut().zip(targets).enumerate() {
                    *term = $metric.term(predictions, row, target);
                }
            }};
        }
        vectorised(
            #[inline(always)]
            || match self {
                Self::Mse | Self::Rmse | Self::R2 => each_row!(Self::Mse),
                Self::Mae => each_row!(Self::Mae),
                Self::Mape => each_row!(Self::Mape),
                Self::Rmsle => each_row!(Self::Rmsle),
                // The logarithms vectorise only once the probabilities have been picked.
                Self::LogLoss => {
                    let picked = targets.iter().enumerate().map(|(row, &class)| predictions[class as usize][row]);
                    terms.iter_mut().zip(picked).for_each(|(term, probability)| *term = probability);
                    terms.iter_mut().for_each(|term| *term = surprise(*term));
                }
                _ => each_row!(self),
            },
        );
    }

    /// One row's term.
    #[inline(always)]
    fn term(&self, predictions: &[Vec<f64>], row: usize, target: f64) -> f64 {
        let prediction = predictions[0][row];
        let error = prediction - target;
        match *self {
            Self::Mse | Self::Rmse | Self::R2 => error * error,
            Self::Mae => error.abs(),
            Self::Huber(delta) if error.abs() <= delta => error * error / 2.0,
            Self::Huber(delta) => delta * (error.abs() - delta / 2.0),
            Self::Pinball(level) => pinball(level, error),
            Self::Pinballs(ref levels) => {
                let each = levels.iter().zip(predictions).map(|(&level, column)| pinball(level, column[row] - target));
                each.sum::<f64>() / levels.len() as f64
            }
            Self::Coverage => f64::from((predictions[1][row]..=predictions[2][row]).contains(&target)),
            Self::Deviance(power) => deviance(power, prediction, target),
            Self::LogLoss => surprise(predictions[target as usize][row]),
            Self::Accuracy => f64::from(likeliest(predictions, row) == target as usize),
            Self::Mape if target != 0.0 => (error / target).abs(),
            Self::Rmsle if target >= 0.0 => ln((1.0 + prediction.max(0.0)) / (1.0 + target)).powi(2),
            Self::Mape
            | Self::Rmsle
            | Self::Auc
            | Self::AveragePrecision
            | Self::F1
            | Self::Ndcg(_)
            | Self::Custom { .. } => f64::NAN,
        }
    }
}

#[inline(always)]
fn surprise(probability: f64) -> f64 {
    -ln(probability.max(1e-15))
}

/// Adds each term times its weight. A row of weight 0 counts for nothing, even if its term is undefined.
fn add_weighted(sum: &mut ExactSum, terms: &mut [f64], weights: Option<&[f64]>) {
    for (term, &weight) in terms.iter_mut().zip(weights.unwrap_or_default()) {
        *term = if weight == 0.0 { 0.0 } else { *term * weight };
    }
    sum.add_all(terms);
}

/// The class with the highest probability in this row; the first of equals.
pub fn likeliest(probabilities: &[Vec<f64>], row: usize) -> usize {
    (1..probabilities.len()).fold(0, |best, c| if probabilities[c][row] > probabilities[best][row] { c } else { best })
}

fn pinball(level: f64, error: f64) -> f64 {
    f64::max(-level * error, (1.0 - level) * error)
}

fn deviance(power: f64, mean: f64, target: f64) -> f64 {
    if target < 0.0 || (power == 2.0 && target == 0.0) {
        f64::NAN
    } else if power == 1.0 {
        2.0 * (target * (ln(target) - ln(mean)) - target + mean)
    } else if power == 2.0 {
        2.0 * (ln(mean) - ln(target) + target / mean - 1.0)
    } else {
        let (one, two) = (1.0 - power, 2.0 - power);
        let saturated = if target > 0.0 { exp(two * ln(target)) / (one * two) } else { 0.0 };
        2.0 * (saturated - target * exp(one * ln(mean)) / one + exp(two * ln(mean)) / two)
    }
}

/// Beyond this many classes AUC is left out, since it keeps a number for every row and class.
pub const MOST_AUC_CLASSES: usize = 20;

/// The sums that precede the metrics' own: weights, and the targets' first two moments about the centre.
const MOMENTS: usize = 3;

/// What some rows' predictions are measured against.
#[derive(Debug, Clone, Copy, Default)]
pub struct Truth<'a> {
    /// Each row's target.
    pub targets: &'a [f64],
    /// A column for each target after the first.
    pub other_targets: &'a [Vec<f64>],
    /// Each row's weight, if the rows have any.
    pub weights: Option<&'a [f64]>,
    /// Each row's query, if the rows are ranked.
    pub queries: &'a [u64],
}

/// Metrics in the making: add rows in any order and grouping, merge, and finish.
#[derive(Debug, Clone)]
pub struct Tally {
    metrics: Vec<Metric>,
    centre: f64,
    sums: Vec<ExactSum>,
    /// For AUC: for each class, every row's probability and its weight, negated if the row is of another class.
    ranked: Vec<Vec<[f64; 2]>>,
    /// For F1: for each class, the weight of the rows rightly given it, and that of the rows wrongly given or denied it.
    confusion: Vec<ExactSum>,
    /// For NDCG: every row.
    listed: Vec<Listed>,
    /// A tally for each target after the first.
    others: Vec<Tally>,
    /// Whether a device has put the rows in order already, and left the metric as a mean.
    is_ordered: bool,
}

impl Tally {
    /// An empty tally. `centre` is any value among the targets, from which R² measures them to keep its digits.
    pub fn new(metrics: &[Metric], centre: f64) -> Self {
        let sums = vec![ExactSum::default(); MOMENTS + metrics.len()];
        let (ranked, confusion, listed, others) = Default::default();
        Self { metrics: metrics.to_vec(), centre, sums, ranked, confusion, listed, others, is_ordered: false }
    }

    /// That of a device's sums: of the rows' weights, of their weighted terms, and then for R² of the targets' distances from the
    /// centre and their squares, or for F1 of each class's rows that were rightly and wrongly given it. The terms of a metric that
    /// puts rows in order must have that metric as their mean.
    pub fn of_sums(metric: Metric, sums: &[ExactSum]) -> Self {
        let mut tally = Self { is_ordered: true, ..Self::new(&[metric], 0.0) };
        let mut carried = sums.iter().map(|sum| {
            let mut carried = ExactSum::default();
            carried.merge(sum);
            carried
        });
        let places = if metric == Metric::R2 { &[0, MOMENTS, 1, 2][..] } else { &[0, MOMENTS] };
        places.iter().zip(&mut carried).for_each(|(&place, sum)| tally.sums[place] = sum);
        Self { confusion: carried.collect(), ..tally }
    }

    /// This one for the first target, and those for the others.
    #[must_use]
    pub fn followed_by(self, others: Vec<Self>) -> Self {
        Self { others, ..self }
    }

    /// The same for this many more targets. Each metric is then the mean of the targets' own.
    #[must_use]
    pub fn with_other_targets(self, count: usize) -> Self {
        Self { others: (0..count).map(|_| Self::new(&self.metrics, 0.0)).collect(), ..self }
    }

    /// Adds rows that may have several targets, or queries.
    pub fn add_against(&mut self, predictions: &[Vec<f64>], truth: Truth<'_>) {
        self.add(predictions, truth.targets, truth.weights);
        for ((tally, targets), column) in
            self.others.iter_mut().zip(truth.other_targets).zip(predictions[1..].chunks(1))
        {
            tally.add(column, targets, truth.weights);
        }
        self.listed.extend(truth.queries.iter().enumerate().map(|(row, &query)| Listed {
            query,
            score: predictions[0][row],
            relevance: truth.targets[row],
            weight: truth.weights.map_or(1.0, |weights| weights[row]),
        }));
    }

    /// Adds rows. `predictions` is what [`crate::loss::Link::apply`] returns.
    pub fn add(&mut self, predictions: &[Vec<f64>], targets: &[f64], weights: Option<&[f64]>) {
        let rows = || targets.iter().enumerate().map(|(row, &target)| (row, target, weights.map_or(1.0, |w| w[row])));
        match weights {
            Some(weights) => weights.iter().for_each(|&weight| self.sums[0].add(weight)),
            None => self.sums[0].add(targets.len() as f64),
        }
        if self.metrics.iter().any(|metric| metric.ranks_rows()) {
            // Of two classes, the second's curve says everything.
            let classes = usize::from(predictions.len() == 2)..predictions.len();
            self.ranked.resize(classes.len(), Vec::new());
            for (ranked, class) in self.ranked.iter_mut().zip(classes) {
                let signed = |target: f64, weight: f64| if target as usize == class { weight } else { -weight };
                ranked.extend(rows().map(|(row, target, weight)| [predictions[class][row], signed(target, weight)]));
            }
        }
        if self.metrics.contains(&Metric::F1) {
            self.confusion.resize(2 * predictions.len(), ExactSum::default());
            for (row, target, weight) in rows() {
                match (likeliest(predictions, row), target as usize) {
                    (given, actual) if given == actual => self.confusion[2 * given].add(weight),
                    (given, actual) => {
                        [given, actual].into_iter().for_each(|class| self.confusion[2 * class + 1].add(weight))
                    }
                }
            }
        }
        let mut terms = vec![0.0; targets.len()];
        for (index, metric) in self.metrics.iter().enumerate() {
            if metric.ranks_rows() || matches!(metric, Metric::F1 | Metric::Ndcg(_)) {
                continue;
            }
            metric.terms(predictions, targets, &mut terms);
            add_weighted(&mut self.sums[MOMENTS + index], &mut terms, weights);
            for moment in (1..MOMENTS).filter(|_| *metric == Metric::R2) {
                let distances = terms.iter_mut().zip(targets.iter().map(|target| target - self.centre));
                distances.for_each(|(term, distance)| *term = if moment == 1 { distance } else { distance * distance });
                add_weighted(&mut self.sums[moment], &mut terms, weights);
            }
        }
    }

    /// Both tallies' rows.
    pub fn merge(mut self, other: Self) -> Self {
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, theirs)| sum.merge(theirs));
        self.ranked.resize(self.ranked.len().max(other.ranked.len()), Vec::new());
        self.ranked.iter_mut().zip(other.ranked).for_each(|(ranked, theirs)| ranked.extend(theirs));
        self.confusion.resize(self.confusion.len().max(other.confusion.len()), ExactSum::default());
        self.confusion.iter_mut().zip(&other.confusion).for_each(|(sum, theirs)| sum.merge(theirs));
        self.listed.extend(other.listed);
        self.others = self.others.into_iter().zip(other.others).map(|(ours, theirs)| ours.merge(theirs)).collect();
        self
    }

    /// Each metric over every rank's rows; NaN where it is undefined, as AUC is for one class.
    pub fn finish(mut self, worker: &Worker) -> Result<Vec<(Metric, f64)>> {
        let others = std::mem::take(&mut self.others);
        let (targets, mut found) = (1 + others.len(), self.finish_one_target(worker)?);
        for other in others {
            found.iter_mut().zip(other.finish_one_target(worker)?).for_each(|((_, sum), (_, value))| *sum += value);
        }
        Ok(found.into_iter().map(|(metric, sum)| (metric, sum / targets as f64)).collect())
    }

    fn finish_one_target(mut self, worker: &Worker) -> Result<Vec<(Metric, f64)>> {
        worker.all_reduce_exact(&mut self.sums)?;
        let f1 = if self.metrics.contains(&Metric::F1) { f1(self.confusion, worker)? } else { f64::NAN };
        let [auc, average_precision] = match !self.is_ordered && self.metrics.iter().any(|metric| metric.ranks_rows()) {
            true => crate::auc::means(self.ranked, self.sums[0].value(), worker)?,
            false => [f64::NAN; 2],
        };
        let means: Vec<f64> = self.sums.iter().map(|sum| sum.value() / self.sums[0].value()).collect();
        let variance = means[2] - means[1] * means[1];
        let value = |metric: Metric, mean: f64| match metric {
            Metric::Rmse | Metric::Rmsle => mean.sqrt(),
            Metric::R2 if variance > 0.0 => 1.0 - mean / variance,
            Metric::R2 => f64::NAN,
            Metric::Auc if !self.is_ordered => auc,
            Metric::AveragePrecision if !self.is_ordered => average_precision,
            Metric::F1 => f1,
            _ => mean,
        };
        let measure = |(&metric, &mean): (&Metric, &f64)| match metric {
            Metric::Ndcg(cutoff) if !self.is_ordered => Ok((metric, ndcg::mean(&mut self.listed, cutoff, worker)?)),
            _ => Ok((metric, value(metric, mean))),
        };
        self.metrics.iter().zip(&means[MOMENTS..]).map(measure).collect()
    }
}

/// Classes that no row has or was given are left out of the mean.
fn f1(mut confusion: Vec<ExactSum>, worker: &Worker) -> Result<f64> {
    let length = worker.all_gather(&[confusion.len() as u64])?.concat().into_iter().max().unwrap_or(0);
    confusion.resize(length as usize, ExactSum::default());
    worker.all_reduce_exact(&mut confusion)?;
    let classes =
        confusion.chunks(2).skip(usize::from(length == 4)).map(|sums| (2.0 * sums[0].value(), sums[1].value()));
    let scores: Vec<f64> =
        classes.filter(|(right, wrong)| right + wrong > 0.0).map(|(right, wrong)| right / (right + wrong)).collect();
    Ok(scores.iter().sum::<f64>() / scores.len() as f64)
}

#[cfg(test)]
mod tests {
    use paceline_runtime::with_threads;

    use super::*;

    fn measure(metrics: &[Metric], predictions: &[Vec<f64>], targets: &[f64], weights: Option<&[f64]>) -> Vec<f64> {
        let mut tally = Tally::new(metrics, targets[0]);
        tally.add(predictions, targets, weights);
        let values = with_threads(1, || tally.finish(&Worker::alone())).unwrap().unwrap();
        values.into_iter().map(|(_, value)| value).collect()
    }

    fn assert_close(values: &[f64], expected: &[f64]) {
        assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{values:?} is not {expected:?}");
    }

    #[test]
    fn regression_metrics_match_worked_examples_far_from_zero_too() {
        for shift in [0.0, 1e12] {
            let (predictions, targets) = ([2.5, 0.0, 2.0, 8.0], [3.0, -0.5, 2.0, 7.0].map(|y| y + shift));
            let metrics = [Metric::Mse, Metric::Mae, Metric::R2, Metric::Pinball(0.9), Metric::Huber(0.5)];
            let values = measure(&metrics, &[predictions.map(|p| p + shift).to_vec()], &targets, None);
            assert_close(&values, &[0.375, 0.5, 0.948_608, 0.15, 0.156_25]);
        }
        let deviances = [1.0, 1.5, 2.0].map(Metric::Deviance);
        assert_close(&measure(&deviances, &[vec![1.0]], &[4.0], None), &[5.090_355, 4.0, 3.227_411]);
    }

    #[test]
    fn auc_counts_weighted_pairs_and_half_of_each_tie() {
        let second = vec![0.1, 0.4, 0.4, 0.8, 0.35];
        let probabilities = [second.iter().map(|p| 1.0 - p).collect(), second];
        let (targets, weights) = ([0.0, 0.0, 1.0, 1.0, 1.0], [1.0, 2.0, 1.0, 1.0, 3.0]);
        let values = measure(&[Metric::Auc, Metric::Accuracy], &probabilities, &targets, Some(&weights));
        assert_close(&values, &[(2.0 + 3.0 + 3.0) / 15.0, 0.5]);
        assert!(measure(&[Metric::Auc], &probabilities, &[1.0; 5], None)[0].is_nan());
    }
}
