//! What is noted of the training rows while some other pass streams them: a sample, and a hash of each row.
//!
//! Whichever pass first reads a part fills in that part, so neither costs a pass of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use paceline_job::Result;
use paceline_learn::rows::{Batch, canonical_bits, cell_hash};
use paceline_runtime::Worker;
use paceline_runtime::random::mix;
use rayon::prelude::*;

use crate::Dictionary;
use crate::local::Draw;

/// The most rows in the sample, and the most values.
const SAMPLE_ROWS: usize = 4096;
const SAMPLE_VALUES: usize = 1 << 20;

/// The bits of a row's hash that come from its target. The others come from its features.
pub(crate) const TARGET_BITS: u64 = 0xffff;

/// Some rows from all over the training table, in their order.
#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// A column for each feature.
    pub features: Vec<Vec<f64>>,
    /// The targets, or class numbers.
    pub targets: Vec<f64>,
}

/// The notes on one part.
#[derive(Default)]
pub(crate) struct Notes {
    /// For each sampled row: its number, its target's bits and its features' bits.
    sampled: Vec<u64>,
    /// Empty unless hashes were wanted.
    hashes: Option<Vec<u64>>,
}

/// The notes on each of a rank's parts.
pub(crate) struct Notebook {
    parts: Vec<Mutex<Option<Notes>>>,
    draw: Draw,
    features: usize,
    /// The features that show whether rows are copies. One that has a new value in nearly every row would hide them.
    pub compared: Vec<usize>,
    wants_hashes: AtomicBool,
}

impl Notebook {
    pub fn new(parts: usize, rows: u64, dictionaries: &[Option<Dictionary>]) -> Self {
        let is_identifier = |levels: &Dictionary| levels.values().len() as u64 > rows * 9 / 10;
        let features = dictionaries.len();
        let compared = (0..features).filter(|&at| !dictionaries[at].as_ref().is_some_and(is_identifier)).collect();
        let draw = Draw::new(SAMPLE_ROWS.min(SAMPLE_VALUES / features.max(1)), rows);
        Self {
            parts: (0..parts).map(|_| Mutex::default()).collect(),
            draw,
            features,
            compared,
            wants_hashes: AtomicBool::new(false),
        }
    }

    /// Makes later passes hash every row, which takes 8 bytes for each until [`Self::take_hashes`].
    pub fn want_hashes(&self) {
        self.wants_hashes.store(true, Ordering::Relaxed);
    }

    fn part(&self, part: usize) -> MutexGuard<'_, Option<Notes>> {
        self.parts[part].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blank notes for a part of `rows` rows, unless it has all that is wanted.
    pub fn begin(&self, part: usize, rows: usize) -> Option<Notes> {
        let wants_hashes = self.wants_hashes.load(Ordering::Relaxed);
        let is_complete = self.part(part).as_ref().is_some_and(|notes| notes.hashes.is_some() || !wants_hashes);
        (!is_complete).then(|| Notes { sampled: Vec::new(), hashes: wants_hashes.then(|| Vec::with_capacity(rows)) })
    }

    pub fn note(&self, notes: &mut Notes, batch: &Batch) {
        for row in (0..batch.rows()).filter(|&row| self.draw.takes(batch.first_row + row as u64)) {
            notes.sampled.extend([batch.first_row + row as u64, batch.targets[row].to_bits()]);
            let first = notes.sampled.len();
            notes.sampled.extend(
                batch.features[..self.features].iter().map(|column| column.get(row).map_or(0, |value| value.to_bits())),
            );
            for (feature, value) in batch.sparse.iter().flat_map(|sparse| sparse.row(row)) {
                notes.sampled[first + feature] = value.to_bits();
            }
        }
        let Some(all) = &mut notes.hashes else { return };
        let start = all.len();
        all.resize(start + batch.rows(), 0);
        for (feature, column) in self.compared.iter().map(|&at| (at, &batch.features[at])) {
            all[start..]
                .iter_mut()
                .zip(column)
                .for_each(|(hash, &value)| *hash = hash.wrapping_add(cell_hash(feature, value)));
        }
        if let Some(sparse) = &batch.sparse {
            all[start..].iter_mut().enumerate().for_each(|(row, hash)| *hash = hash.wrapping_add(sparse.hash(row)));
        }
        for (hash, &target) in all[start..].iter_mut().zip(&batch.targets) {
            *hash = mix(*hash) & !TARGET_BITS | mix(canonical_bits(target)) & TARGET_BITS;
        }
    }

    pub fn finish(&self, part: usize, notes: Notes) {
        *self.part(part) = Some(notes);
    }

    /// Every rank's sample. Each part must have its notes.
    pub fn sample(&self, worker: &Worker) -> Result<Sample> {
        let local = (0..self.parts.len()).flat_map(|part| self.part(part).as_ref().map(|notes| notes.sampled.clone()));
        let all = worker.all_gather(&local.flatten().collect::<Vec<u64>>())?.concat();
        let mut rows: Vec<&[u64]> = all.chunks(2 + self.features).collect();
        rows.sort_unstable_by_key(|row| row[0]);
        let column = |at: usize| rows.iter().map(|row| f64::from_bits(row[at])).collect();
        Ok(Sample { targets: column(1), features: (2..2 + self.features).into_par_iter().map(column).collect() })
    }

    /// The hash of each of this rank's rows. Each part must have them.
    pub fn take_hashes(&self, rows: usize) -> Vec<u64> {
        self.wants_hashes.store(false, Ordering::Relaxed);
        let mut all = Vec::with_capacity(rows);
        (0..self.parts.len())
            .filter_map(|part| self.part(part).as_mut()?.hashes.take())
            .for_each(|hashes| all.extend(hashes));
        all
    }
}

/// A hash after one more value.
#[inline]
pub(crate) fn absorb(hash: u64, value: f64) -> u64 {
    let bits = canonical_bits(value);
    (hash ^ bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_add(1)
}
