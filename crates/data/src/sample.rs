//! What is noted of the training rows while some other pass streams them: a sample, and a hash of each row.
//!
//! Whichever pass first reads a part fills in that part, so neither costs a pass of its own.

use std::sync::{Mutex, MutexGuard, PoisonError};

use paceline_job::Result;
use paceline_learn::rows::{Batch, canonical_bits, cell_hash};
use paceline_runtime::Worker;
use paceline_runtime::random::mix;
use rayon::prelude::*;

use crate::local::Draw;
use crate::{Dictionary, KeptRows};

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
    /// Where its next row's hash goes, if hashes were wanted.
    hashed: Option<usize>,
}

/// The notes on each of a rank's parts.
pub(crate) struct Notebook {
    parts: Vec<Mutex<Option<Notes>>>,
    /// The place of each part's first row among the rank's, and last their number.
    starts: Vec<usize>,
    /// Every row's hash, while they are wanted. Parts write straight into it, so that no hash is held twice.
    hashes: Mutex<Option<Vec<u64>>>,
    draw: Draw,
    features: usize,
    /// The features that show whether rows are copies. One that has a new value in nearly every row would hide them.
    pub compared: Vec<usize>,
}

impl Notebook {
    pub fn new(kept: &KeptRows, dictionaries: &[Option<Dictionary>]) -> Self {
        let (rows, mut starts) = (kept.found.rows, vec![0]);
        for (_, numbers) in &kept.parts {
            starts.push(starts[starts.len() - 1] + (numbers.end - numbers.start) as usize);
        }
        let is_identifier = |levels: &Dictionary| levels.values().len() as u64 > rows * 9 / 10;
        let features = dictionaries.len();
        let compared = (0..features).filter(|&at| !dictionaries[at].as_ref().is_some_and(is_identifier)).collect();
        let draw = Draw::new(SAMPLE_ROWS.min(SAMPLE_VALUES / features.max(1)), rows);
        Self {
            parts: kept.parts.iter().map(|_| Mutex::default()).collect(),
            starts,
            hashes: Mutex::default(),
            draw,
            features,
            compared,
        }
    }

    /// Makes later passes hash every row, which takes 8 bytes for each until [`Self::take_hashes`].
    pub fn want_hashes(&self) {
        self.hashes().get_or_insert_with(|| vec![0; self.starts[self.parts.len()]]);
    }

    fn hashes(&self) -> MutexGuard<'_, Option<Vec<u64>>> {
        self.hashes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn part(&self, part: usize) -> MutexGuard<'_, Option<Notes>> {
        self.parts[part].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blank notes for a part, unless it has all that is wanted.
    pub fn begin(&self, part: usize) -> Option<Notes> {
        let wants_hashes = self.hashes().is_some();
        let is_complete = self.part(part).as_ref().is_some_and(|notes| notes.hashed.is_some() || !wants_hashes);
        (!is_complete).then(|| Notes { sampled: Vec::new(), hashed: wants_hashes.then(|| self.starts[part]) })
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
        let Some(start) = &mut notes.hashed else { return };
        let mut hashes = vec![0u64; batch.rows()];
        for (feature, column) in self.compared.iter().map(|&at| (at, &batch.features[at])) {
            hashes
                .iter_mut()
                .zip(column)
                .for_each(|(hash, &value)| *hash = hash.wrapping_add(cell_hash(feature, value)));
        }
        if let Some(sparse) = &batch.sparse {
            hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = hash.wrapping_add(sparse.hash(row)));
        }
        for (hash, &target) in hashes.iter_mut().zip(&batch.targets) {
            *hash = mix(*hash) & !TARGET_BITS | mix(canonical_bits(target)) & TARGET_BITS;
        }
        self.hashes().iter_mut().for_each(|all| all[*start..][..hashes.len()].copy_from_slice(&hashes));
        *start += hashes.len();
    }

    pub fn finish(&self, part: usize, notes: Notes) {
        *self.part(part) = Some(notes);
    }

    /// Takes out every rank's sample. Each part must have its notes.
    pub fn sample(&self, worker: &Worker) -> Result<Sample> {
        let taken = |part: usize| self.part(part).as_mut().map(|notes| std::mem::take(&mut notes.sampled));
        let all = worker.all_gather(&Vec::from_iter((0..self.parts.len()).filter_map(taken).flatten()))?;
        let mut rows: Vec<&[u64]> = all.iter().flat_map(|of_rank| of_rank.chunks(2 + self.features)).collect();
        rows.sort_unstable_by_key(|row| row[0]);
        let column = |at: usize| rows.iter().map(|row| f64::from_bits(row[at])).collect();
        Ok(Sample { targets: column(1), features: (2..2 + self.features).into_par_iter().map(column).collect() })
    }

    /// The hash of each of this rank's rows. Each part must have them.
    pub fn take_hashes(&self) -> Vec<u64> {
        (0..self.parts.len()).for_each(|part| self.part(part).iter_mut().for_each(|notes| notes.hashed = None));
        self.hashes().take().unwrap_or_default()
    }
}

/// A hash after one more value.
#[inline]
pub(crate) fn absorb(hash: u64, value: f64) -> u64 {
    let bits = canonical_bits(value);
    (hash ^ bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_add(1)
}
