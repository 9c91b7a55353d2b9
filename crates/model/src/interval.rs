//! A prediction interval: trees that say how far from its prediction a row's target may lie.

use paceline_job::Result;
use paceline_learn::ensemble::Ensemble;
use paceline_learn::ensemble::predict::Predictor;
use paceline_learn::loss::Link;
use paceline_learn::rows::Batch;

use crate::model::tree_sums;

/// The interval is the prediction less and plus a half-width. Under a logarithm's link its low end is at least 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Interval {
    /// The share of new rows that it should cover.
    pub level: f64,
    /// Their one score is the logarithm of the half-width. They ask about the model's columns, and take no offset.
    pub spread: Ensemble,
}

impl Interval {
    /// The low and the high ends around a batch's `predictions`. `predictor` holds the spread.
    pub(crate) fn ends(
        &self,
        predictor: &dyn Predictor,
        batch: &Batch,
        (predictions, link): (&[f64], Link),
    ) -> Result<[Vec<f64>; 2]> {
        let half_widths = Link::Exp.apply(tree_sums(&self.spread, predictor, batch)?).remove(0);
        let least = if link == Link::Exp { 0.0 } else { f64::NEG_INFINITY };
        let rows = || predictions.iter().zip(&half_widths);
        let low = rows().map(|(middle, half)| (middle - half).max(least));
        Ok([low.collect(), rows().map(|(middle, half)| middle + half).collect()])
    }
}
