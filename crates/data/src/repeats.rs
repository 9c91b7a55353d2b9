//! Telling copied rows from rows that are equal by chance.
//!
//! A model that has seen a row's copy only has to remember it, so copies must stay on one side of a split. But where a
//! table has few possible rows, new rows will repeat the old ones too, and keeping them apart would be too harsh.

use std::collections::BTreeSet;

use paceline_job::Result;
use paceline_runtime::Worker;
use paceline_runtime::random::mix;

use crate::Sample;
use crate::sample::{TARGET_BITS, absorb};

/// Repeats are natural once a row can expect this many equals by chance, were its features independent.
const NATURAL_EQUALS: f64 = 0.25;

/// Dependent features allow fewer rows than that reckons. So repeats are natural too where each row comes this often and no
/// feature has as many values as a measurement would.
const NATURAL_MULTIPLE: f64 = 10.0;
const MEASURED_VALUES: f64 = 256.0;

/// A wide table's features are taken together in this many sets.
const MOST_SETS: usize = 32;

/// The hashes kept to count the distinct ones, which makes the count exact up to this many and else good to 1%.
const SKETCH: usize = 8192;

/// What makes two rows the same for a split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sameness {
    /// Equal features.
    Features,
    /// Equal features and an equal target, since features alone repeat by chance.
    FeaturesAndTarget,
    /// Nothing, since whole rows repeat by chance.
    Natural,
}

/// Which rows belong together.
pub struct Repeats {
    /// By what rule.
    pub sameness: Sameness,
    /// Whether so many are copies that a score which ignores them would be wrong.
    pub are_common: bool,
    /// A key for each of this rank's rows; empty if repeats are natural.
    pub(crate) keys: Vec<u64>,
}

impl Repeats {
    /// `hashes` are this rank's, and `rows` all ranks'. They are of the `compared` features.
    pub(crate) fn find(
        mut hashes: Vec<u64>,
        (sample, compared): (&Sample, &[usize]),
        rows: u64,
        worker: &Worker,
    ) -> Result<Self> {
        let of_set = |set: usize| {
            match_chance(
                compared.iter().skip(set).step_by(MOST_SETS).map(|&at| &sample.features[at]),
                sample.targets.len(),
            )
        };
        let mut chances: Vec<f64> = (0..MOST_SETS.min(compared.len())).map(of_set).collect();
        for (sameness, mask) in [(Sameness::Features, !TARGET_BITS), (Sameness::FeaturesAndTarget, u64::MAX)] {
            if sameness == Sameness::FeaturesAndTarget {
                chances.push(match_chance([&sample.targets].into_iter(), sample.targets.len()));
            }
            let multiple = rows as f64 / distinct(hashes.iter().map(|hash| mix(hash & mask)), worker)?;
            let is_discrete = chances.iter().all(|chance| chance * MEASURED_VALUES >= 1.0);
            let by_chance = rows as f64 * chances.iter().product::<f64>();
            if by_chance < NATURAL_EQUALS && !(is_discrete && multiple >= NATURAL_MULTIPLE) {
                hashes.iter_mut().for_each(|hash| *hash &= mask);
                let least = if rows <= SKETCH as u64 { 1.01 } else { 1.04 };
                return Ok(Self { sameness, are_common: multiple > least, keys: hashes });
            }
        }
        Ok(Self { sameness: Sameness::Natural, are_common: false, keys: Vec::new() })
    }
}

/// The chance that two sampled rows agree in all these columns.
fn match_chance<'a>(columns: impl Iterator<Item = &'a Vec<f64>>, rows: usize) -> f64 {
    let mut hashes = vec![0; rows];
    columns.for_each(|column| hashes.iter_mut().zip(column).for_each(|(hash, &value)| *hash = absorb(*hash, value)));
    hashes.sort_unstable();
    let pairs: usize = hashes.chunk_by(|a, b| a == b).map(|equal| equal.len() * (equal.len() - 1)).sum();
    pairs as f64 / (rows * rows.saturating_sub(1)).max(1) as f64
}

/// The number of distinct values among all ranks' well-mixed hashes, from the smallest of them.
pub(crate) fn distinct(hashes: impl Iterator<Item = u64>, worker: &Worker) -> Result<f64> {
    let smallest = |hashes: &mut dyn Iterator<Item = u64>| {
        let (mut kept, mut bound) = (BTreeSet::new(), u64::MAX);
        for hash in hashes {
            if hash <= bound && kept.insert(hash) && kept.len() > SKETCH {
                bound = kept.pop_last().unwrap_or(bound);
            }
        }
        Vec::from_iter(kept)
    };
    let local = smallest(&mut { hashes });
    let all = smallest(&mut worker.all_gather(&local)?.into_iter().flatten());
    Ok(match all.get(SKETCH - 1) {
        Some(&last) => (SKETCH - 1) as f64 / (last as f64 / u64::MAX as f64),
        None => all.len() as f64,
    })
}
