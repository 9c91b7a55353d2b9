//! Between standardised columns and the data's own units.

use super::error::ensure;
use super::layout::Layout;
use super::{Error, LinearModel, Result, Term};

/// Each column's weighted mean and spread over all training rows.
pub(super) struct Scaling {
    /// What was taken from each number before it was stored or summed: its mean.
    pub centres: Vec<f64>,
    /// The mean of each column as stored: zero for a number, and the share of the weight for an indicator.
    pub means: Vec<f64>,
    /// One over each column's standard deviation, or zero for a constant column, which thus drops out.
    pub scales: Vec<f64>,
}

impl Scaling {
    /// `variances` are the numbers', and `level_weights` is the weight of each indicator's rows.
    pub fn new(layout: &Layout, centres: Vec<f64>, variances: &[f64], level_weights: &[f64]) -> Result<Self> {
        let (mut means, mut scales) = (vec![0.0; centres.len()], Vec::new());
        for ((&feature, centre), variance) in layout.numbers.iter().zip(&centres).zip(variances) {
            if !variance.is_finite() {
                return Err(Error::TooLarge { feature });
            }
            // A spread this small is the rounding of the mean.
            let varies = *variance > f64::MIN_POSITIVE && variance.sqrt() > 1e-14 * centre.abs();
            scales.push(if varies { 1.0 / variance.sqrt() } else { 0.0 });
        }
        for category in &layout.categories {
            let weights = &level_weights[category.indicators.clone()];
            let total: f64 = weights.iter().sum();
            for share in weights.iter().map(|weight| weight / total) {
                means.push(share);
                scales.push(if share > 0.0 && share < 1.0 { 1.0 / (share * (1.0 - share)).sqrt() } else { 0.0 });
            }
        }
        Ok(Self { centres, means, scales })
    }

    /// The coefficients of the stored columns that score as `standard` does on standardised ones. Both begin with the
    /// intercept.
    pub fn stored(&self, standard: &[f64]) -> Vec<f64> {
        let mut stored = standard.to_vec();
        for (column, (mean, scale)) in self.means.iter().zip(&self.scales).enumerate() {
            stored[1 + column] *= scale;
            stored[0] -= mean * stored[1 + column];
        }
        stored
    }

    /// The model whose coefficients on standardised columns are `standard`.
    pub fn model(&self, layout: &Layout, standard: &[f64]) -> LinearModel {
        // Adding zero turns -0 into 0, so that equal models are equal bytes.
        let stored: Vec<f64> = self.stored(standard).iter().map(|value| value + 0.0).collect();
        let (slopes, by_level) = stored[1..].split_at(self.centres.len());
        let shares = &self.means[self.centres.len()..];
        let mut terms = Vec::new();
        for ((&feature, &slope), &mean) in layout.numbers.iter().zip(slopes).zip(&self.centres) {
            terms.push((feature, Term::Number { slope, mean }));
        }
        for category in &layout.categories {
            let mean = category.indicators.clone().map(|at| shares[at] * by_level[at]).sum();
            let of = |at: usize| if shares[at] > 0.0 { by_level[at] } else { mean };
            let levels = category.of_level.iter().map(|&at| of(at as usize)).collect();
            terms.push((category.feature, Term::Category { levels, missing: of(category.indicators.end - 1), mean }));
        }
        terms.sort_by_key(|(feature, _)| *feature);
        LinearModel {
            intercept: stored[0] - super::cpu::dot(slopes, &self.centres),
            terms: terms.into_iter().map(|(_, term)| term).collect(),
        }
    }
}

/// Fails unless the rows' total weight and the spread of their target can be learned from.
pub(super) fn check_totals(weight: f64, target_variance: f64) -> Result<()> {
    ensure(weight > 0.0, "there are no rows of positive weight to learn from")?;
    ensure((weight + target_variance).is_finite(), "the target or the weights are too large; rescale them")
}
