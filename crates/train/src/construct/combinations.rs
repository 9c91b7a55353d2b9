//! Pairs and triples of categories and ranges of numbers, whose cells hold what the pilot's trees left unexplained.
//!
//! A cell's residuals are summed apart for the even and the odd blocks. If the pair means nothing, the two sums are independent,
//! so their products over all cells add up to about 0, however many cells there are. A triple extends a chosen pair, and must
//! agree by more than its pairs account for.

use std::collections::BTreeSet;

use foldhash::HashMap;
use paceline_data::{Constructed, Key, cell};
use rayon::prelude::*;

use super::pilot::{Flown, Pilot};

/// The strongest categories and numbers that are paired.
const CATEGORIES: usize = 10;
const NUMBERS: usize = 3;

/// The ranges that a number is cut into.
const RANGES: usize = 16;

/// With fewer cells, trees reach each of them by themselves.
const FEWEST_CELLS: usize = 64;

/// As in the statistics, a small cell counts for less than its mean.
const PRIOR_ROWS: f64 = 8.0;

/// The standard errors by which the two halves must agree.
const LEAST_AGREEMENT: f64 = 3.0;

/// How far the rows in the cells of some keys agree.
struct Agreement {
    /// Which keys, ascending.
    keys: Vec<usize>,
    /// About the squared error that the cells' means would remove.
    gain: f64,
    /// That of the residuals of two rows in one cell.
    covariance: f64,
}

/// At most `most` pairs of keys and then half as many triples, each from the most useful down. `flown` had the `arithmetic` columns.
pub fn choose(
    pilot: &Pilot<'_>,
    (flown, arithmetic): (&Flown, &[Constructed]),
    most: usize,
) -> paceline_job::Result<Vec<Vec<Key>>> {
    let is_category = |feature: usize| pilot.problem.dataset.encoding.dictionaries[feature].is_some();
    let categories = flown.strongest(CATEGORIES, is_category);
    if categories.is_empty() {
        return Ok(Vec::new());
    }
    let numbers = flown.strongest(NUMBERS, |feature| !is_category(feature) && pilot.may_combine(feature));
    let ranged = numbers.into_iter().map(|feature| Key { feature, cuts: Some(cuts(&pilot.sample.features[feature])) });
    let keys: Vec<Key> = categories.iter().map(|&feature| Key { feature, cuts: None }).chain(ranged).collect();
    let codes: Vec<Vec<u32>> = keys
        .iter()
        .map(|key| pilot.sample.features[key.feature].iter().map(|&value| key.code(value)).collect())
        .collect();
    let mut residuals = residuals(pilot, flown, arithmetic)?;
    codes.iter().for_each(|codes| remove_means(&mut residuals, codes));

    let best = |candidates: BTreeSet<Vec<usize>>, known: &[Agreement], most: usize| {
        let measure = |keys: Vec<usize>| {
            let within = known.iter().filter(|pair| pair.keys.iter().all(|key| keys.contains(key)));
            let expected = within.map(|pair| pair.covariance).sum();
            Agreement::of(keys, &codes, (&residuals, &pilot.blocks), expected)
        };
        let mut found: Vec<Agreement> = candidates.into_par_iter().filter_map(measure).collect();
        found.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        found.truncate(most);
        found
    };
    let extended = |set: Vec<usize>| {
        (0..keys.len()).filter_map(move |key| {
            let (mut set, place) = (set.clone(), set.binary_search(&key).err()?);
            set.insert(place, key);
            Some(set)
        })
    };
    let pairs = best((0..categories.len()).flat_map(|first| extended(vec![first])).collect(), &[], most);
    let triples = best(pairs.iter().flat_map(|pair| extended(pair.keys.clone())).collect(), &pairs, most / 2);
    Ok(pairs.iter().chain(&triples).map(|set| set.keys.iter().map(|&at| keys[at].clone()).collect()).collect())
}

/// Values that divide a sample of the column into ranges of like size.
fn cuts(column: &[f64]) -> Vec<f64> {
    let mut values: Vec<f64> =
        column.iter().step_by(column.len().div_ceil(4096)).copied().filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let mut cuts: Vec<f64> =
        (1..RANGES).filter_map(|range| values.get(range * values.len() / RANGES).copied()).collect();
    cuts.dedup();
    cuts
}

/// Each row's error, with wild ones cut back. For classes it is that of the commonest one's probability.
fn residuals(pilot: &Pilot<'_>, flown: &Flown, arithmetic: &[Constructed]) -> paceline_job::Result<Vec<f64>> {
    let mut rows = pilot.sample.clone();
    arithmetic.iter().for_each(|column| column.append_to(&mut rows.features));
    let predictions = pilot.predictions(&flown.ensemble, &rows)?;
    let total = |class: &usize| predictions[*class].iter().sum::<f64>();
    let commonest = (0..predictions.len()).max_by(|a, b| total(a).total_cmp(&total(b))).unwrap_or(0);
    let actual = |target: f64| if predictions.len() > 1 { f64::from(target as usize == commonest) } else { target };
    let errors: Vec<f64> = rows
        .targets
        .iter()
        .zip(&predictions[commonest])
        .map(|(&target, predicted)| actual(target) - predicted)
        .collect();
    let reach = 6.0 * errors.iter().map(|error| error.abs()).sum::<f64>() / errors.len() as f64;
    Ok(errors.into_iter().map(|error| error.max(-reach).min(reach)).collect())
}

/// What one key explains alone is no reason for a pair.
fn remove_means(residuals: &mut [f64], codes: &[u32]) {
    let mut sums = vec![[0.0, PRIOR_ROWS]; codes.iter().max().map_or(0, |&most| most as usize + 1)];
    for (&code, residual) in codes.iter().zip(&*residuals) {
        sums[code as usize] = [sums[code as usize][0] + residual, sums[code as usize][1] + 1.0];
    }
    residuals
        .iter_mut()
        .zip(codes)
        .for_each(|(residual, &code)| *residual -= sums[code as usize][0] / sums[code as usize][1]);
}

impl Agreement {
    /// That of these keys beyond an `expected` covariance, if it is more than chance.
    fn of(keys: Vec<usize>, codes: &[Vec<u32>], (residuals, blocks): (&[f64], &[u8]), expected: f64) -> Option<Self> {
        // The sums are kept in the order in which their cells come, so that they add up alike in any process.
        let (mut places, mut sums) = (HashMap::<u64, u32>::default(), Vec::<[[f64; 2]; 2]>::new());
        for row in 0..residuals.len() {
            let cell = cell(keys.iter().map(|&key| codes[key][row]));
            let place = *places.entry(cell).or_insert(sums.len() as u32) as usize;
            sums.resize(sums.len().max(place + 1), Default::default());
            let [sum, rows] = &mut sums[place][usize::from(blocks[row] % 2)];
            (*sum, *rows) = (*sum + residuals[row], *rows + 1.0);
        }
        let (mut gain, mut squares, mut meetings) = (0.0, 0.0, 0.0);
        for [[even, even_rows], [odd, odd_rows]] in &sums {
            let (met, weight) = (even_rows * odd_rows, 1.0 / (even_rows + odd_rows + PRIOR_ROWS));
            let product = (even * odd - expected * met) * weight;
            (gain, squares, meetings) = (gain + product, squares + product * product, meetings + met * weight);
        }
        // The model stores every cell, and a triple's would grow with the rows if most rows were alone in theirs.
        let most_cells = if keys.len() > 2 { residuals.len() / 2 } else { usize::MAX };
        let is_useful = (FEWEST_CELLS..=most_cells).contains(&sums.len()) && gain > LEAST_AGREEMENT * squares.sqrt();
        is_useful.then_some(Self { keys, gain, covariance: gain / meetings })
    }
}
