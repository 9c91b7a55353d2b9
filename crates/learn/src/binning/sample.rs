//! The pass over the rows that chooses the cuts.

use std::sync::{Mutex, PoisonError};

use paceline_runtime::random::{Stream, threshold};
use paceline_runtime::{Worker, vectorised};
use rayon::prelude::*;

use super::Bins;
use crate::rows::{FeatureKind, RowSource};
use crate::{Result, cost};

/// Cuts come from about this many rows: fewer where the table is so wide that they would pass `SAMPLE_CELLS`.
const SAMPLE_ROWS: std::ops::RangeInclusive<usize> = 1 << 14..=1 << 17;
const SAMPLE_CELLS: usize = 1 << 23;

/// How to bin numeric features.
#[derive(Debug, Clone, Copy)]
pub struct BinParams {
    /// The most bins for a feature, the one for missing values included.
    pub most_bins: usize,
    /// About how many rows the cuts come from; [`sample_rows`] if absent. It is raised to 16 for each bin.
    pub sample_rows: Option<usize>,
}

impl BinParams {
    /// At most this many bins, from the usual sample.
    pub fn new(most_bins: usize) -> Self {
        Self { most_bins, sample_rows: None }
    }
}

/// The usual size of the sample for a table of this many features.
pub fn sample_rows(features: usize) -> usize {
    (SAMPLE_CELLS / features.max(1)).clamp(*SAMPLE_ROWS.start(), *SAMPLE_ROWS.end())
}

/// One feature's sampled values, and the extremes of all its values.
#[derive(Clone)]
struct Sample {
    values: Vec<f64>,
    least: f64,
    greatest: f64,
}

/// Chooses the bins of each feature, the same on every rank.
///
/// Rows are sampled by a hash of their number, so the cuts do not depend on files, ranks or the seed. The extremes of
/// all rows join the sample, so that a rare flag is never taken for a constant.
pub fn choose_bins(source: &dyn RowSource, params: BinParams, worker: &Worker) -> Result<Vec<Bins>> {
    let (kinds, most_bins) = (source.kinds(), params.most_bins);
    worker.superstep("cuts", cost::cuts(source.rows(), kinds.len()), || {
        let rows: u64 = worker.all_gather(&[source.rows()])?.concat().iter().sum();
        let wanted = params.sample_rows.unwrap_or_else(|| sample_rows(kinds.len()));
        let limit = threshold(wanted.max(16 * most_bins) as f64 / rows as f64);
        let stream = Stream::new(0, 0, "cuts");
        let empty = Sample { values: Vec::new(), least: f64::INFINITY, greatest: f64::NEG_INFINITY };
        let samples: Vec<_> = kinds.iter().map(|_| Mutex::new(empty.clone())).collect();
        (0..source.parts().len()).into_par_iter().try_for_each(|part| {
            source.read(part, &mut |batch| {
                let taken: Vec<usize> =
                    (0..batch.rows()).filter(|&row| stream.bits(batch.first_row + row as u64) <= limit).collect();
                let numeric = kinds.iter().zip(&samples).zip(&batch.features).filter(|c| *c.0.0 == FeatureKind::Number);
                for ((_, sample), column) in numeric {
                    let (least, greatest) = extremes(column);
                    let mut sample = sample.lock().unwrap_or_else(PoisonError::into_inner);
                    sample.values.extend(taken.iter().map(|&row| column[row]).filter(|value| !value.is_nan()));
                    (sample.least, sample.greatest) = (sample.least.min(least), sample.greatest.max(greatest));
                }
                Ok(worker.check_cancelled()?)
            })
        })?;
        let samples = samples.into_iter().map(|sample| sample.into_inner().unwrap_or_else(PoisonError::into_inner));
        let local_kinds: Vec<_> = kinds.iter().skip(worker.rank()).step_by(worker.ranks()).collect();
        let bins =
            to_owners(samples.collect(), worker)?.into_par_iter().zip(local_kinds).map(
                |(mut sample, kind)| match *kind {
                    FeatureKind::Category { levels } => Bins::Category(levels),
                    FeatureKind::Number => {
                        sample
                            .values
                            .extend([sample.least, sample.greatest].iter().filter(|_| sample.least <= sample.greatest));
                        Bins::of_sample(sample.values, most_bins)
                    }
                },
            );
        from_owners(bins.collect(), kinds, worker)
    })
}

/// Deals the features out to the ranks in turn, so that each sorts only some, and returns the whole samples of this one's.
fn to_owners(samples: Vec<Sample>, worker: &Worker) -> Result<Vec<Sample>> {
    if worker.ranks() == 1 {
        return Ok(samples);
    }
    let (mut messages, mut merged) = (vec![Vec::new(); worker.ranks()], Vec::new());
    for (sample, owner) in samples.into_iter().zip((0..worker.ranks()).cycle()) {
        messages[owner]
            .extend([sample.least, sample.greatest, sample.values.len() as f64].iter().chain(&sample.values));
        merged.extend((owner == worker.rank()).then(|| Sample { values: Vec::new(), ..sample }));
    }
    for theirs in worker.all_to_all(messages)? {
        let mut rest = theirs.as_slice();
        for sample in &mut merged {
            (sample.least, sample.greatest) = (sample.least.min(rest[0]), sample.greatest.max(rest[1]));
            let values;
            (values, rest) = rest[3..].split_at(rest[2] as usize);
            sample.values.extend(values);
        }
    }
    Ok(merged)
}

/// Every feature's bins, from those of this rank's own.
fn from_owners(local: Vec<Bins>, kinds: &[FeatureKind], worker: &Worker) -> Result<Vec<Bins>> {
    let mut message = Vec::new();
    for bins in local {
        if let Bins::Number(cuts) = bins {
            message.extend([cuts.len() as f64].into_iter().chain(cuts));
        }
    }
    let mut messages: Vec<_> = worker.all_gather(&message)?.into_iter().map(Vec::into_iter).collect();
    let bins = kinds.iter().zip((0..worker.ranks()).cycle()).map(|(kind, owner)| match *kind {
        FeatureKind::Category { levels } => Bins::Category(levels),
        FeatureKind::Number => {
            let count = messages[owner].next().unwrap_or_default() as usize;
            Bins::Number(messages[owner].by_ref().take(count).collect())
        }
    });
    Ok(bins.collect())
}

/// The least and greatest values that are not NaN.
fn extremes(values: &[f64]) -> (f64, f64) {
    let (groups, rest) = values.as_chunks::<16>();
    let (mut least, mut greatest) = ([f64::INFINITY; 16], [f64::NEG_INFINITY; 16]);
    vectorised(
        #[inline(always)]
        || {
            for group in groups {
                for lane in 0..16 {
                    least[lane] = if group[lane] < least[lane] { group[lane] } else { least[lane] };
                    greatest[lane] = if group[lane] > greatest[lane] { group[lane] } else { greatest[lane] };
                }
            }
        },
    );
    let least = least.iter().chain(rest).fold(f64::INFINITY, |a, &b| a.min(b));
    (least, greatest.iter().chain(rest).fold(f64::NEG_INFINITY, |a, &b| a.max(b)))
}
