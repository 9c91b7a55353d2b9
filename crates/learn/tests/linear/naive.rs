//! The twin: dense columns, the platform's `exp` and `ln`, and plain coordinate descent on the rows themselves.

use paceline_learn::linear::elastic_net::Settings;
use paceline_learn::linear::{LinearModel, Loss, Term};
use paceline_learn::rows::{Batch, FeatureKind};

/// A row's loss, and its first and second derivatives.
pub fn derivatives(loss: Loss, score: f64, target: f64) -> [f64; 3] {
    let chance = 1.0 / (1.0 + (-score).exp());
    match loss {
        Loss::Squared => [0.5 * (score - target).powi(2), score - target, 1.0],
        Loss::Logistic => [score.exp().ln_1p() - target * score, chance - target, chance * (1.0 - chance)],
    }
}

fn mean(values: impl Iterator<Item = f64>, weights: &[f64]) -> f64 {
    let present = values.zip(weights).filter(|(value, _)| !value.is_nan());
    let (sum, weight) =
        present.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    if weight > 0.0 { sum / weight } else { 0.0 }
}

/// Centred columns with their means, and with their spreads over all rows.
pub struct Expanded<'a> {
    kinds: &'a [FeatureKind],
    rows: &'a Batch,
    columns: Vec<(Vec<f64>, f64, f64)>,
}

impl<'a> Expanded<'a> {
    pub fn new(kinds: &'a [FeatureKind], rows: &'a Batch) -> Self {
        let (weights, mut raw) = (rows.weights.as_ref().unwrap(), Vec::new());
        for (kind, values) in kinds.iter().zip(&rows.features) {
            let FeatureKind::Category { levels } = *kind else {
                raw.push(values.clone());
                continue;
            };
            raw.extend((0..levels).map(|level| values.iter().map(|&code| f64::from(code == level as f64)).collect()));
            raw.push(values.iter().map(|code| f64::from(code.is_nan())).collect());
        }
        let centre = |values: Vec<f64>| {
            let centre = mean(values.iter().copied(), weights);
            let values: Vec<f64> =
                values.iter().map(|value| if value.is_nan() { 0.0 } else { value - centre }).collect();
            let spread = mean(values.iter().map(|value| value * value), weights).sqrt();
            (values, centre, spread)
        };
        Self { kinds, rows, columns: raw.into_iter().map(centre).collect() }
    }

    /// The elastic net at `settings.alpha`, on the rows under other `weights`.
    pub fn fit(&self, settings: &Settings, weights: &[f64]) -> LinearModel {
        let (alpha, total) = (settings.alpha.unwrap(), weights.iter().sum::<f64>());
        let mut scores = self.rows.offsets.clone().unwrap();
        let ones = (vec![1.0; scores.len()], 0.0, 1.0);
        let mut coefficients = vec![0.0; 1 + self.columns.len()];
        let bound = if settings.loss == Loss::Squared { 1.0 } else { 0.25 };
        loop {
            let mut largest = 0f64;
            for (at, (values, _, spread)) in
                [&ones].into_iter().chain(&self.columns).enumerate().filter(|(_, c)| c.2 > 1e-9)
            {
                let (mut slope, mut bend) = (0.0, 0.0);
                for (row, value) in values.iter().enumerate() {
                    slope += weights[row] * value * derivatives(settings.loss, scores[row], self.rows.targets[row])[1]
                        / total;
                    bend += weights[row] * value * value * bound / total;
                }
                let factor = if at == 0 {
                    0.0
                } else if settings.standardize {
                    *spread
                } else {
                    1.0
                };
                let (l1, l2) =
                    (alpha * settings.l1_ratio * factor, alpha * (1.0 - settings.l1_ratio) * factor * factor);
                let free = bend * coefficients[at] - slope;
                let change = free.signum() * (free.abs() - l1).max(0.0) / (bend + l2) - coefficients[at];
                coefficients[at] += change;
                scores.iter_mut().zip(values).for_each(|(score, value)| *score += change * value);
                largest = largest.max(change.abs() * spread);
            }
            if largest < 1e-11 {
                return self.model(&coefficients);
            }
        }
    }

    fn model(&self, coefficients: &[f64]) -> LinearModel {
        let all: Vec<(f64, f64)> =
            coefficients[1..].iter().zip(&self.columns).map(|(b, column)| (*b, column.1)).collect();
        let mut columns = all.iter().copied();
        let term = |kind: &FeatureKind| match *kind {
            FeatureKind::Number => columns.next().map(|(slope, mean)| Term::Number { slope, mean }).unwrap(),
            FeatureKind::Category { levels } => {
                let fitted: Vec<_> = columns.by_ref().take(levels + 1).collect();
                let mean = fitted.iter().map(|(b, share)| b * share).sum();
                let mut levels: Vec<f64> =
                    fitted.iter().map(|&(b, share)| if share > 0.0 { b } else { mean }).collect();
                Term::Category { missing: levels.pop().unwrap(), levels, mean }
            }
        };
        let terms = self.kinds.iter().map(term).collect();
        LinearModel { intercept: coefficients[0] - all.iter().map(|(b, mean)| b * mean).sum::<f64>(), terms }
    }
}

/// The weighted sum of a model's reported loss.
pub fn total_loss(model: &LinearModel, loss: Loss, rows: &Batch, weights: &[f64]) -> f64 {
    let mut scores = vec![0.0; rows.rows()];
    model.score(&rows.features, &mut scores).unwrap();
    let of_row =
        |row: usize| derivatives(loss, scores[row] + rows.offsets.as_ref().unwrap()[row], rows.targets[row])[0];
    loss.metric((0..rows.rows()).map(|row| weights[row] * of_row(row)).sum())
}
