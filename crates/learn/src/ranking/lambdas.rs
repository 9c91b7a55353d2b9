//! One query's gradients and hessians.
//!
//! Each pair of rows of unequal relevance has a logistic loss on the difference of their scores, weighted by the change in NDCG
//! if they swapped places. As in LightGBM, a pair counts only if one row is near the top, pairs that are far apart in score
//! are damped, and a query's total pull grows only with its logarithm.
//!
//! With `e = exp(score)` found once a row, a pair's chance of being misordered is `e_worse / (e_worse + e_better)`. So a pair costs
//! one division and no exponential, and eight are done at once.

use std::f64::consts::LN_2;

use paceline_runtime::math::{exp, ln};
use paceline_runtime::vectorised;

/// A pair counts if one of its rows is in these first places.
pub const TOP: usize = 30;

/// Added to the distance between two scores, by which their pair is divided.
const LEAST_DISTANCE: f32 = 0.01;

/// Scores count as at most this far from the middle of their query's, which keeps their exponentials within `f32`.
const FURTHEST: f64 = 30.0;

const LANES: usize = 8;
type Lanes = [f32; LANES];

/// Eight neighbouring places of a query that is sorted by score.
#[derive(Clone, Copy, Default)]
struct Places {
    scores: Lanes,
    exponentials: Lanes,
    gains: Lanes,
    discounts: Lanes,
    gradients: Lanes,
    hessians: Lanes,
}

/// A query's rows.
pub struct Query<'a> {
    pub scores: &'a [f64],
    pub gains: &'a [f32],
    /// The discounted gain of the best order's [`TOP`] places, which is above 0.
    pub ideal: f64,
}

/// A thread's working space.
#[derive(Default)]
pub struct Lambdas {
    order: Vec<u64>,
    exponentials: Vec<f32>,
    places: Vec<Places>,
}

impl Lambdas {
    /// Sets each row's gradient and hessian. Rows of equal score keep their order.
    pub fn derive(&mut self, query: &Query<'_>, discounts: &[f32], out: &mut [[f32; 2]]) {
        vectorised(
            #[inline(always)]
            || {
                let are_all_equal = self.sort(query, discounts);
                let damping = if are_all_equal { (1.0, 0.0) } else { (LEAST_DISTANCE, 1.0) };
                let mut pull = 0.0;
                for place in 0..TOP.min(out.len() - 1) {
                    pull += 2.0 * f64::from(add_pairs(&mut self.places[place / LANES..], place % LANES, damping));
                }
                let pull = pull / query.ideal;
                let factor = (if pull > 1e-9 { ln(1.0 + pull) / pull } else { 1.0 } / LN_2 / query.ideal) as f32;
                for (place, &key) in self.order.iter().enumerate() {
                    let (places, lane) = (&self.places[place / LANES], place % LANES);
                    out[key as u32 as usize] = [places.gradients[lane] * factor, places.hessians[lane] * factor];
                }
            },
        );
    }

    /// Fills the places from the highest score down, and says whether all scores are equal.
    #[inline(always)]
    fn sort(&mut self, query: &Query<'_>, discounts: &[f32]) -> bool {
        let widen = |(least, most): (f64, f64), &score: &f64| {
            (if score < least { score } else { least }, if score > most { score } else { most })
        };
        let (least, most) = query.scores.iter().fold((f64::MAX, f64::MIN), widen);
        let middle = (least + most) / 2.0;
        self.exponentials.resize(query.scores.len(), 0.0);
        for (exponential, score) in self.exponentials.iter_mut().zip(query.scores) {
            *exponential = exp((score - middle).clamp(-FURTHEST, FURTHEST)) as f32;
        }
        // The distance below the highest score is not negative, so its bits sort as it does.
        let key = |(row, score): (usize, &f64)| u64::from(((most - score) as f32).to_bits()) << 32 | row as u64;
        self.order.clear();
        self.order.extend(query.scores.iter().enumerate().map(key));
        self.order.sort_unstable();

        // A place past the last has a discount above any row's, so it is in no pair.
        let empty = Places { exponentials: [1.0; LANES], discounts: [2.0; LANES], ..Places::default() };
        self.places.clear();
        self.places.resize(self.order.len().div_ceil(LANES), empty);
        for (place, &key) in self.order.iter().enumerate() {
            let (places, lane, row) = (&mut self.places[place / LANES], place % LANES, key as u32 as usize);
            places.scores[lane] = -f32::from_bits((key >> 32) as u32);
            places.exponentials[lane] = self.exponentials[row];
            places.gains[lane] = query.gains[row];
            places.discounts[lane] = discounts[place];
        }
        least == most
    }
}

/// Adds the pairs of the row in this lane of the first places with every later row, and returns the sum of their pulls.
#[inline(always)]
fn add_pairs(places: &mut [Places], lane: usize, (least_distance, slope): (f32, f32)) -> f32 {
    let first = &places[0];
    let (score, exponential) = (first.scores[lane], first.exponentials[lane]);
    let (gain, discount) = (first.gains[lane], first.discounts[lane]);
    let (mut gradient, mut hessian, mut total) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
    for others in places.iter_mut() {
        for other in 0..LANES {
            // An earlier row has a higher discount, so its pair, which was added at its own turn, weighs nothing here.
            let (lead, fall) = (gain - others.gains[other], discount - others.discounts[other]);
            let change = lead.abs() * if fall > 0.0 { fall } else { 0.0 };
            let distance = least_distance + slope * (score - others.scores[other]).abs();
            let inverse = 1.0 / ((exponential + others.exponentials[other]) * distance);
            let (ours, theirs) = (exponential * inverse, others.exponentials[other] * inverse);
            let pull = change * if lead > 0.0 { theirs } else { ours };
            let (push, curvature) = (pull.copysign(lead), change * (ours * theirs) * distance);
            gradient[other] -= push;
            others.gradients[other] += push;
            hessian[other] += curvature;
            others.hessians[other] += curvature;
            total[other] += pull;
        }
    }
    places[0].gradients[lane] += sum(gradient);
    places[0].hessians[lane] += sum(hessian);
    sum(total)
}

/// Kept out of line, since the optimiser would otherwise shape the loop above for this sum and not for its own lanes.
#[inline(never)]
fn sum(lanes: Lanes) -> f32 {
    ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;
    use crate::ranking::{discounts, ideal};

    /// Pair by pair, in doubles, with the sigmoid written out.
    fn naive(scores: &[f64], gains: &[f64], ideal: f64) -> Vec<[f64; 2]> {
        let mut order: Vec<usize> = (0..scores.len()).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let (mut found, mut pull) = (vec![[0.0; 2]; scores.len()], 0.0);
        let discount = |place: usize| 1.0 / (place as f64 + 2.0).log2();
        for (i, j) in (0..TOP.min(order.len())).flat_map(|i| (i + 1..order.len()).map(move |j| (i, j))) {
            let (better, worse) =
                if gains[order[i]] > gains[order[j]] { (order[i], order[j]) } else { (order[j], order[i]) };
            let lead = scores[better] - scores[worse];
            let damping = if scores.iter().all(|&score| score == scores[0]) { 1.0 } else { 0.01 + lead.abs() };
            let weight = (gains[better] - gains[worse]) * (discount(i) - discount(j)) / ideal / damping;
            let chance = 1.0 / (1.0 + lead.exp());
            for (row, sign) in [(better, -1.0), (worse, 1.0)] {
                found[row][0] += sign * weight * chance;
                found[row][1] += weight * chance * (1.0 - chance);
            }
            pull += 2.0 * weight * chance;
        }
        found.iter().map(|pair| pair.map(|value| value * (1.0 + pull).log2() / pull)).collect()
    }

    #[test]
    fn lanes_give_what_the_pairs_give_one_by_one() {
        let mut lambdas = Lambdas::default();
        let discounts = discounts(200);
        let narrow = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        for (rows, spread) in [2, 7, 8, 9, 31, 200].into_iter().flat_map(|rows| [0.0, 0.25, 2.0].map(|by| (rows, by))) {
            let stream = Stream::new(rows, 0, "test");
            let scores: Vec<f64> = (0..rows).map(|row| 100.0 + spread * stream.below(row, 12) as f64).collect();
            let mut gains: Vec<f64> = (0..rows).map(|row| f64::from((1 << stream.below(999 + row, 4)) - 1)).collect();
            gains[1] = 15.0;
            let ideal = ideal(&mut gains.clone(), &discounts[..TOP]);
            let mut found = vec![[0.0; 2]; rows as usize];
            lambdas.derive(&Query { scores: &scores, gains: &narrow(&gains), ideal }, &narrow(&discounts), &mut found);
            for (found, expected) in found.as_flattened().iter().zip(naive(&scores, &gains, ideal).as_flattened()) {
                assert!((f64::from(*found) - expected).abs() < 1e-5, "{rows} rows: {found} for {expected}");
            }
        }
    }
}
