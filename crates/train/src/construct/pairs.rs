//! Pairs of categories, or of a category and a range of a number, whose cells hold what the pilot's trees left unexplained.
//!
//! A cell's residuals are summed apart for the even and the odd blocks. If the pair means nothing, the two sums are independent,
//! so their products over all cells add up to about 0, however many cells there are.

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

/// At most `most` pairs of keys, from the most useful down. `flown` had the `arithmetic` columns.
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

    let pairs: Vec<[usize; 2]> =
        (0..categories.len()).flat_map(|first| (first + 1..keys.len()).map(move |second| [first, second])).collect();
    let scored = pairs
        .into_par_iter()
        .filter_map(|pair| Some((pair, agreement(pair.map(|at| &codes[at][..]), &residuals, &pilot.blocks)?)));
    let mut scored: Vec<([usize; 2], f64)> = scored.collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(scored.into_iter().take(most).map(|(pair, _)| pair.map(|at| keys[at].clone()).to_vec()).collect())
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

/// About the squared error that the pair's means would remove, if that is more than chance.
fn agreement([first, second]: [&[u32]; 2], residuals: &[f64], blocks: &[u8]) -> Option<f64> {
    // The sums are kept in the order in which their cells come, so that they add up alike in any process.
    let (mut places, mut sums) = (HashMap::<u64, u32>::default(), Vec::<[f64; 3]>::new());
    for row in 0..residuals.len() {
        let place = *places.entry(cell([first[row], second[row]])).or_insert(sums.len() as u32) as usize;
        sums.resize(sums.len().max(place + 1), [0.0; 3]);
        sums[place][usize::from(blocks[row] % 2)] += residuals[row];
        sums[place][2] += 1.0;
    }
    let products = sums.iter().map(|[even, odd, rows]| even * odd / (rows + PRIOR_ROWS));
    let [total, squares] =
        products.fold([0.0; 2], |[total, squares], product| [total + product, squares + product * product]);
    (sums.len() >= FEWEST_CELLS && total > LEAST_AGREEMENT * squares.sqrt()).then_some(total)
}
