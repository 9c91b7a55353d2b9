//! The pass over the rows that chooses the cuts.

use std::sync::{Mutex, PoisonError};

use paceline_runtime::random::{Stream, threshold};
use paceline_runtime::{Worker, vectorised};
use rayon::prelude::*;

use super::Bins;
use crate::rows::{FeatureKind, RowSource, SparseRows};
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
    /// Those that are not 0, which in a sparse column are few.
    values: Vec<f64>,
    zeros: usize,
    least: f64,
    greatest: f64,
}

impl Sample {
    fn include(&mut self, (least, greatest): (f64, f64)) {
        (self.least, self.greatest) = (self.least.min(least), self.greatest.max(greatest));
    }

    #[inline(always)]
    fn take(&mut self, values: impl ExactSizeIterator<Item = f64>) {
        let mut len = self.values.len();
        self.values.resize(len + values.len(), 0.0);
        for value in values {
            self.values[len] = value;
            len += usize::from(value.abs() > 0.0);
            self.zeros += usize::from(value == 0.0);
        }
        self.values.truncate(len);
    }
}

/// The samples of a source's sparse features, from their entries alone.
#[derive(Default)]
struct SparseSamples {
    /// For each feature: its sample, and its entries in all rows and in the sampled ones.
    features: Vec<(Sample, [usize; 2])>,
    /// All rows, and the sampled ones.
    rows: [usize; 2],
}

impl SparseSamples {
    fn add(&mut self, sparse: &SparseRows, taken: &[usize]) {
        for (&feature, &value) in sparse.features.iter().zip(&sparse.values) {
            let (sample, entries) = &mut self.features[feature as usize];
            sample.include((value, value));
            entries[0] += 1;
        }
        for (feature, value) in taken.iter().flat_map(|&row| sparse.row(row)) {
            let (sample, entries) = &mut self.features[feature];
            sample.take([value].into_iter());
            entries[1] += 1;
        }
        self.rows = [self.rows[0] + sparse.starts.len() - 1, self.rows[1] + taken.len()];
    }

    /// Takes out one feature's sample, with the zeros that had no entries.
    fn finish(&mut self, feature: usize) -> Sample {
        let (sample, entries) = &mut self.features[feature];
        if entries[0] < self.rows[0] {
            sample.include((0.0, 0.0));
        }
        Sample {
            values: std::mem::take(&mut sample.values),
            zeros: sample.zeros + self.rows[1] - entries[1],
            ..*sample
        }
    }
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
        let empty = Sample { values: Vec::new(), zeros: 0, least: f64::INFINITY, greatest: f64::NEG_INFINITY };
        let samples: Vec<_> = kinds.iter().map(|_| Mutex::new(empty.clone())).collect();
        let (sparse_features, mut sparse) = (source.sparse_features(), SparseSamples::default());
        sparse.features.resize(sparse_features.last().map_or(0, |last| last + 1), (empty, [0; 2]));
        let sparse = Mutex::new(sparse);
        // Threads that have no part of their own help with the columns of another's.
        let least_columns = if source.parts().len() < rayon::current_num_threads() { 8 } else { usize::MAX };
        (0..source.parts().len()).into_par_iter().try_for_each(|part| {
            source.read(part, &mut |batch| {
                let taken: Vec<usize> =
                    (0..batch.rows()).filter(|&row| stream.bits(batch.first_row + row as u64) <= limit).collect();
                let columns = batch.features.par_iter().enumerate().with_min_len(least_columns);
                columns.filter(|(f, column)| kinds[*f] == FeatureKind::Number && !column.is_empty()).for_each(
                    |(f, column)| {
                        let (extremes, mut sample) =
                            (extremes(column), samples[f].lock().unwrap_or_else(PoisonError::into_inner));
                        sample.include(extremes);
                        sample.take(taken.iter().map(|&row| column[row]));
                    },
                );
                if let Some(rows) = &batch.sparse {
                    sparse.lock().unwrap_or_else(PoisonError::into_inner).add(rows, &taken);
                }
                Ok(worker.check_cancelled()?)
            })
        })?;
        let samples = samples.into_iter().map(|sample| sample.into_inner().unwrap_or_else(PoisonError::into_inner));
        let (mut samples, mut sparse): (Vec<Sample>, _) =
            (samples.collect(), sparse.into_inner().unwrap_or_else(PoisonError::into_inner));
        sparse_features.into_iter().for_each(|feature| samples[feature] = sparse.finish(feature));
        drop(sparse);
        let local_kinds: Vec<_> = kinds.iter().skip(worker.rank()).step_by(worker.ranks()).collect();
        let bins = to_owners(samples, worker)?.into_par_iter().zip(local_kinds).map(|(mut sample, kind)| match *kind {
            FeatureKind::Category { levels } => Bins::Category(levels),
            FeatureKind::Number => {
                sample
                    .values
                    .extend([sample.least, sample.greatest].iter().filter(|_| sample.least <= sample.greatest));
                Bins::of_sample(sample.values, sample.zeros, most_bins)
            }
        });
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
        messages[owner].extend(
            [sample.least, sample.greatest, sample.zeros as f64, sample.values.len() as f64]
                .iter()
                .chain(&sample.values),
        );
        merged.extend((owner == worker.rank()).then(|| Sample { values: Vec::new(), zeros: 0, ..sample }));
    }
    for theirs in worker.all_to_all(messages)? {
        let mut rest = theirs.as_slice();
        for sample in &mut merged {
            sample.include((rest[0], rest[1]));
            sample.zeros += rest[2] as usize;
            let values;
            (values, rest) = rest[4..].split_at(rest[3] as usize);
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
