//! The constant from which a model starts.

use paceline_runtime::math::{exp, ln};
use paceline_runtime::{ExactSum, Worker};
use rayon::prelude::*;

use super::device::Problem;
use crate::Result;
use crate::loss::Loss;

/// Each output's best constant, given the rows' offsets, for the losses that have a formula for it; 0 for the others.
pub fn base_scores(loss: Loss, problem: Problem<'_>, worker: &Worker) -> Result<Vec<f64>> {
    let log_mean = |power: f64| {
        let terms = |y: f64, offset: f64| [y * exp((1.0 - power) * offset), exp((2.0 - power) * offset)];
        let [observed, expected] = means(problem, terms, worker)?;
        Ok(vec![ln((observed / expected).max(1e-15))])
    };
    match loss {
        Loss::Squared => Ok(means(problem, |y, offset| [y - offset], worker)?.to_vec()),
        Loss::Targets(_) => means_by_target(problem, |_, y| y, worker),
        Loss::Absolute | Loss::Huber(_) | Loss::Quantile(_) | Loss::Quantiles(_) | Loss::Rank(_) => {
            Ok(vec![0.0; loss.outputs()])
        }
        Loss::Poisson => log_mean(1.0),
        Loss::Gamma => log_mean(2.0),
        Loss::Tweedie(power) => log_mean(power),
        Loss::Logistic => {
            let [share, offset] = means(problem, |y, offset| [y, offset], worker)?;
            Ok(vec![ln(share.max(1e-15)) - ln((1.0 - share).max(1e-15)) - offset])
        }
        Loss::Softmax(classes) => {
            let sums = sums(
                problem,
                classes,
                |row, weight, sums| sums[problem.rows.targets[row] as usize].add(weight),
                worker,
            )?;
            let total: f64 = sums.iter().sum();
            Ok(sums.iter().map(|sum| ln((sum / total).max(1e-15))).collect())
        }
    }
}

/// The weighted means, over all ranks' training rows, of some terms of a row's target and offset.
pub fn means<const N: usize>(
    problem: Problem<'_>,
    terms: impl Fn(f64, f64) -> [f64; N] + Sync,
    worker: &Worker,
) -> Result<[f64; N]> {
    let rows = problem.rows;
    let add = |row: usize, weight: f64, sums: &mut [ExactSum]| {
        let terms = terms(rows.targets[row], rows.starts.first().map_or(0.0, |offsets| offsets[row]));
        sums[N].add(weight);
        (0..N).for_each(|index| sums[index].add(weight * terms[index]));
    };
    let sums = sums(problem, N + 1, add, worker)?;
    Ok(std::array::from_fn(|index| sums[index] / sums[N]))
}

/// The standard deviation of each of several targets.
pub fn spreads(problem: Problem<'_>, worker: &Worker) -> Result<Vec<f64>> {
    let centres = means_by_target(problem, |_, y| y, worker)?;
    let variances = means_by_target(problem, |output, y| (y - centres[output]) * (y - centres[output]), worker)?;
    // The mean of a constant may be off by a rounding, which is no spread.
    let spread =
        |(variance, centre): (&f64, &f64)| Some(variance.sqrt()).filter(|spread| *spread > 1e-14 * centre.abs());
    Ok(variances.iter().zip(&centres).map(|pair| spread(pair).unwrap_or(0.0)).collect())
}

/// For each of several targets, the weighted mean of a term of its number and its value.
fn means_by_target(problem: Problem<'_>, term: impl Fn(usize, f64) -> f64 + Sync, worker: &Worker) -> Result<Vec<f64>> {
    let count = problem.outputs;
    let add = |row: usize, weight: f64, sums: &mut [ExactSum]| {
        sums[count].add(weight);
        (0..count).for_each(|output| sums[output].add(weight * term(output, problem.rows.targets_of(output)[row])));
    };
    let sums = sums(problem, count + 1, add, worker)?;
    Ok(sums[..count].iter().map(|sum| sum / sums[count]).collect())
}

fn sums(
    problem: Problem<'_>,
    count: usize,
    add: impl Fn(usize, f64, &mut [ExactSum]) + Sync,
    worker: &Worker,
) -> Result<Vec<f64>> {
    let empty = || vec![ExactSum::default(); count];
    let training =
        (0..problem.rows.training).into_par_iter().with_min_len(1 << 14).filter(|&row| problem.roles.trains(row));
    let partial = training.fold(empty, |mut sums, row| {
        add(row, problem.rows.weight(row), &mut sums);
        sums
    });
    let mut sums = partial.reduce(empty, |mut sums, others| {
        sums.iter_mut().zip(&others).for_each(|(sum, other)| sum.merge(other));
        sums
    });
    worker.all_reduce_exact(&mut sums)?;
    Ok(sums.iter().map(ExactSum::value).collect())
}
