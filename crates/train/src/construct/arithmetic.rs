//! Differences, sums, ratios and products of strong numbers, which a tree can only approach in many small steps.

use paceline_data::{Constructed, Operation};
use paceline_job::Result;

use super::pilot::{Flown, Pilot};

/// The rounds of the run that ranks the candidates.
const RANKING_ROUNDS: usize = 15;

/// A difference or sum of numbers whose spreads lie further apart than this is just the wider one.
const LIKE_SPREAD: f64 = 20.0;

/// The values that describe a number.
const DESCRIBED_ROWS: usize = 2000;

struct Number {
    feature: usize,
    /// From the first decile to the last.
    spread: f64,
    is_positive: bool,
}

/// At most twice `most` columns, and the run with them; or none, and the `plain` run. They must lower its loss by a
/// standard error.
pub fn choose(pilot: &Pilot<'_>, plain: Flown, most: usize) -> Result<(Vec<Constructed>, Flown)> {
    let is_number =
        |feature: usize| pilot.problem.dataset.encoding.dictionaries[feature].is_none() && pilot.may_combine(feature);
    let described = plain
        .strongest(3 * most, is_number)
        .into_iter()
        .filter_map(|feature| describe(feature, &pilot.sample.features[feature]));
    let numbers: Vec<Number> = described.take(4 + most / 2).collect();
    let pairs =
        numbers.iter().enumerate().flat_map(|(at, first)| numbers[at + 1..].iter().map(move |second| (first, second)));
    let candidates: Vec<Constructed> = pairs
        .flat_map(|(first, second)| Operation::ALL.map(|operation| candidate(operation, first, second)))
        .flatten()
        .collect();
    if candidates.is_empty() {
        return Ok((Vec::new(), plain));
    }
    let gains = pilot.fly_for(&candidates, RANKING_ROUNDS)?.gains.1;
    let mut ranked: Vec<usize> = (0..candidates.len()).filter(|&at| gains[at] > 0.0).collect();
    ranked.sort_by(|&a, &b| gains[b].total_cmp(&gains[a]));
    let chosen: Vec<Constructed> = ranked.iter().take(2 * most).map(|&at| candidates[at].clone()).collect();
    let flown = pilot.fly(&chosen)?;
    Ok(if flown.advantage_over(&plain) > 1.0 { (chosen, flown) } else { (Vec::new(), plain) })
}

/// A flag has nothing to gain from arithmetic, since one split separates its cases.
fn describe(feature: usize, column: &[f64]) -> Option<Number> {
    let mut values: Vec<f64> = column
        .iter()
        .step_by(column.len().div_ceil(DESCRIBED_ROWS))
        .copied()
        .filter(|value| value.is_finite())
        .collect();
    values.sort_unstable_by(f64::total_cmp);
    (values.chunk_by(|a, b| a == b).count() > 2).then(|| {
        let [low, high] = [values.len() / 10, values.len() - 1 - values.len() / 10].map(|at| values[at]);
        Number {
            feature,
            spread: if high > low { high - low } else { values[values.len() - 1] - values[0] },
            is_positive: low > 0.0,
        }
    })
}

fn candidate(operation: Operation, first: &Number, second: &Number) -> Option<Constructed> {
    let operands = match operation {
        Operation::Difference | Operation::Sum
            if first.spread.max(second.spread) > LIKE_SPREAD * first.spread.min(second.spread) =>
        {
            return None;
        }
        // A divisor should stay clear of 0.
        Operation::Ratio if !second.is_positive && !first.is_positive => return None,
        Operation::Ratio if !second.is_positive => [second.feature, first.feature],
        _ => [first.feature, second.feature],
    };
    Some(Constructed::Arithmetic(operation, operands))
}
