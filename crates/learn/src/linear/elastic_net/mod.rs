//! The elastic net: the whole path of penalties, and cross-validation to choose among them.
//!
//! As in scikit-learn, it minimises the weighted mean loss plus
//! `alpha * (l1_ratio * |b|₁ + (1 - l1_ratio) / 2 * |b|₂²)`, where the squared loss is half the squared error and the
//! intercept is free.

mod logistic;
mod solver;
mod squared;

use paceline_message::{message, option};
use paceline_runtime::Worker;
use paceline_runtime::math::{exp, ln};

use self::solver::Penalty;
use super::design::Design;
use super::error::ensure;
use super::layout::Layout;
use super::matrix::Groups;
use super::scaling::Scaling;
use super::{Error, LinearDevice, LinearModel, Loss, MAX_LEVELS, Pooled, Result};
use crate::rows::RowSource;

/// The most columns, numbers and indicators together. Each fold being solved holds their square: 512 MiB at this many.
pub const MAX_COLUMNS: usize = 8192;

/// What to fit.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// What to minimise.
    pub loss: Loss,
    /// The penalty's strength. `None` chooses it by cross-validation.
    pub alpha: Option<f64>,
    /// The L1 penalty's share: 1 is the lasso, and 0 is ridge regression.
    pub l1_ratio: f64,
    /// The folds of cross-validation, from 2 to 100.
    pub folds: usize,
    /// Hold out the first fold alone, as a split in time does.
    pub holds_out_one: bool,
    /// The penalties on the path, which starts where the first coefficient leaves zero.
    pub penalties: usize,
    /// The path's last penalty over its first. With `standardize`, it goes further if its L2 weight would end above ten
    /// times this.
    pub path_ratio: f64,
    /// Whether the penalty applies to the coefficients of standardised columns, or to those in the data's own units.
    pub standardize: bool,
    /// It has converged once the duality gap is below this share of the loss of a model with only an intercept.
    pub tolerance: f64,
    /// The most sweeps over the coefficients for one penalty.
    pub max_sweeps: usize,
    /// The most levels, over all categories, that get coefficients of their own.
    pub max_levels: usize,
    /// Decides the folds.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            loss: Loss::Squared,
            alpha: None,
            l1_ratio: 0.5,
            folds: 5,
            holds_out_one: false,
            penalties: 100,
            path_ratio: 1e-3,
            standardize: true,
            tolerance: 1e-9,
            max_sweeps: 1000,
            max_levels: MAX_LEVELS,
            seed: 0,
        }
    }
}

/// A fitted elastic net.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    /// The model of all rows at `alpha`.
    pub model: LinearModel,
    /// The penalty that was given or chosen.
    pub alpha: f64,
    /// Whether that model met the tolerance.
    pub converged: bool,
    /// Every penalty tried, from the strongest down: only one if `alpha` was given.
    pub path: Vec<PathPoint>,
    /// The index of `alpha` in `path`.
    pub chosen: usize,
    /// The loss there of each fold that was held out.
    pub fold_losses: Vec<f64>,
    /// The categories that had too many levels.
    pub pooled: Vec<Pooled>,
}

/// The model of all rows at one penalty. Losses are the mean squared error or the log loss.
#[derive(Debug, Clone, PartialEq)]
pub struct PathPoint {
    /// The penalty.
    pub alpha: f64,
    /// Each feature's coefficient in the data's own units; for a category, its levels' largest.
    pub coefficients: Vec<f64>,
    /// How many columns have a coefficient other than zero.
    pub nonzero: usize,
    /// The loss on the training rows.
    pub training_loss: f64,
    /// The loss on all rows, each scored by the model of the other folds. `None` without cross-validation.
    pub validation_loss: Option<f64>,
    /// Whether it met the tolerance, in every fold too.
    pub converged: bool,
}

/// The minimum for one penalty and one set of training rows.
#[derive(Clone)]
struct Solution {
    /// The intercept, and then one for each standardised column.
    coefficients: Vec<f64>,
    /// The mean over the training rows.
    loss: f64,
    /// The weighted sum over the fold held out, or zero.
    held_out_loss: f64,
    converged: bool,
}

/// A loss over the rows, ready to be minimised under any penalty.
trait Problem {
    fn scaling(&self) -> &Scaling;

    /// The weight of each fold's rows.
    fn fold_weights(&self) -> &[f64];

    /// The mean loss's derivative in each standardised column when the model has only an intercept.
    fn first_gradient(&self) -> &[f64];

    /// The solutions along `path` for each choice of a fold to hold out.
    fn paths(&mut self, held_out: &[Option<usize>], path: &[Penalty]) -> Result<Vec<Vec<Solution>>>;

    /// The solution for all rows, as exact as rounding allows, from a start near it if there is one.
    fn finish(&mut self, penalty: Penalty, start: Option<&Solution>) -> Result<Solution>;
}

/// Fits a model to all ranks' rows. Every rank gets the same result.
///
/// The squared loss reads the rows once and keeps none. The logistic loss holds them in memory.
pub fn fit(worker: &Worker, device: &dyn LinearDevice, source: &dyn RowSource, settings: &Settings) -> Result<Fit> {
    settings.check()?;
    let layout = Layout::choose(worker, source, settings.max_levels)?;
    let columns = layout.columns();
    if columns > MAX_COLUMNS {
        return Err(Error::data(message!(
            "the features make {columns} columns, and the elastic net takes at most {MAX_COLUMNS}; \
             drop some, or use ",
            option("learner").with("descent")
        )));
    }
    let folds = Groups::new(if settings.alpha.is_some() { 1 } else { settings.folds }, settings.seed, "folds")
        .following(source);
    match settings.loss {
        Loss::Squared => {
            select(&mut squared::Squared::read(worker, device, source, &layout, folds, settings)?, &layout, settings)
        }
        Loss::Logistic => {
            let design = Design::load(worker, source, &layout, Loss::Logistic, folds)?;
            select(&mut logistic::Logistic::new(worker, device, &design, &layout, settings)?, &layout, settings)
        }
    }
}

fn select(problem: &mut dyn Problem, layout: &Layout, settings: &Settings) -> Result<Fit> {
    // The solvers always see standardised columns, so the data's own units become a factor on each one's penalty.
    let factors: Vec<f64> =
        problem.scaling().scales.iter().map(|&scale| if settings.standardize { 1.0 } else { scale }).collect();
    let penalty = |alpha: f64| Penalty {
        l1: alpha * settings.l1_ratio,
        l2: alpha * (1.0 - settings.l1_ratio),
        factors: &factors,
    };
    let mut fold_losses = Vec::new();
    let (alphas, mut solutions, validation, chosen) = match settings.alpha {
        Some(alpha) => (vec![alpha], vec![problem.finish(penalty(alpha), None)?], vec![None], 0),
        None => {
            let alphas = settings.path(problem.first_gradient(), &factors);
            let path: Vec<Penalty> = alphas.iter().map(|&alpha| penalty(alpha)).collect();
            let (mut solutions, folds) = cross_validate(problem, &path, settings.holds_out_one)?;
            let weight: f64 = folds.iter().map(|(weight, _)| weight).sum();
            let losses: Vec<f64> =
                (0..path.len()).map(|at| folds.iter().map(|(_, sums)| sums[at] / weight).sum()).collect();
            // Of penalties that tie to within rounding, the strongest wins on every rank count and device.
            let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
            let chosen = losses.iter().position(|&loss| loss <= least + 1e-9 * least.abs()).unwrap_or(0);
            fold_losses.extend(folds.iter().map(|(weight, sums)| settings.loss.metric(sums[chosen] / weight)));
            solutions[chosen] = problem.finish(path[chosen], Some(&solutions[chosen]))?;
            (alphas, solutions, losses.into_iter().map(Some).collect(), chosen)
        }
    };
    let path = (alphas.iter().zip(&solutions).zip(validation)).map(|((&alpha, solution), validation)| PathPoint {
        alpha,
        coefficients: by_feature(layout, &problem.scaling().stored(&solution.coefficients)[1..]),
        nonzero: solution.coefficients[1..].iter().filter(|&&coefficient| coefficient != 0.0).count(),
        training_loss: settings.loss.metric(solution.loss),
        validation_loss: validation.map(|loss| settings.loss.metric(loss)),
        converged: solution.converged,
    });
    let path = path.collect();
    let Solution { coefficients, converged, .. } = solutions.swap_remove(chosen);
    let model = problem.scaling().model(layout, &coefficients);
    Ok(Fit { model, alpha: alphas[chosen], converged, path, chosen, fold_losses, pooled: layout.pooled.clone() })
}

/// A fold's weight, and the sum of its rows' losses at each penalty.
type HeldOut = (f64, Vec<f64>);

/// The path of all rows, and how it does on each fold that is held out.
fn cross_validate(
    problem: &mut dyn Problem,
    path: &[Penalty],
    only_first: bool,
) -> Result<(Vec<Solution>, Vec<HeldOut>)> {
    let weights = problem.fold_weights().to_vec();
    let mut held_out: Vec<_> = (0..weights.len()).filter(|&fold| weights[fold] > 0.0).map(Some).collect();
    ensure(
        held_out.len() >= 2,
        message!("there are too few rows to cross-validate; give the penalty with ", option("alpha")),
    )?;
    held_out.truncate(if only_first { 1 } else { usize::MAX });
    held_out.push(None);
    let mut folds = problem.paths(&held_out, path)?;
    let mut solutions = folds.pop().unwrap_or_default();
    for fold in &folds {
        solutions.iter_mut().zip(fold).for_each(|(of_all, of_fold)| of_all.converged &= of_fold.converged);
    }
    let losses = folds.iter().map(|fold| fold.iter().map(|solution| solution.held_out_loss).collect());
    Ok((solutions, held_out.iter().flatten().map(|&fold| weights[fold]).zip(losses).collect()))
}

fn by_feature(layout: &Layout, by_column: &[f64]) -> Vec<f64> {
    let (slopes, levels) = by_column.split_at(layout.numbers.len());
    let mut coefficients = vec![0.0; layout.numbers.len() + layout.categories.len()];
    layout.numbers.iter().zip(slopes).for_each(|(&feature, &slope)| coefficients[feature] = slope);
    for category in &layout.categories {
        let largest = levels[category.indicators.clone()].iter().max_by(|a, b| a.abs().total_cmp(&b.abs()));
        coefficients[category.feature] = largest.copied().unwrap_or(0.0);
    }
    coefficients
}

impl Settings {
    fn check(&self) -> Result<()> {
        ensure(
            self.alpha.is_none_or(|alpha| alpha >= 0.0 && alpha.is_finite()),
            message!(option("alpha"), " must be 0 or more"),
        )?;
        ensure((0.0..=1.0).contains(&self.l1_ratio), message!(option("l1-ratio"), " must be from 0 to 1"))?;
        ensure((2..=100).contains(&self.folds), message!(option("folds"), " must be from 2 to 100"))?;
        ensure(self.penalties > 0, "the path needs at least one penalty")?;
        ensure(self.path_ratio > 0.0 && self.path_ratio <= 1.0, "the path's ratio must be above 0 and at most 1")?;
        ensure(self.tolerance >= 0.0, "the tolerance must be 0 or more")
    }

    /// Penalties in equal ratios, from the weakest that keeps every coefficient at zero.
    fn path(&self, gradient: &[f64], factors: &[f64]) -> Vec<f64> {
        let pulls = gradient.iter().zip(factors).filter(|(_, factor)| **factor > 0.0);
        let strongest = pulls.map(|(slope, factor)| slope.abs() / factor).fold(0.0, f64::max);
        let strongest = if strongest > 0.0 { strongest } else { 1.0 };
        // No ridge penalty zeroes a coefficient, so that path starts a thousand times higher and ends as the lasso's.
        let (mut first, mut ratio) = match self.l1_ratio < 1e-3 {
            true => (strongest / 1e-3, self.path_ratio * 1e-3),
            false => (strongest / self.l1_ratio, self.path_ratio),
        };
        // That path grows with the target's units, but what an L2 weight does to a standardised column does not. For
        // prices in dollars it would end with every coefficient still crushed, so it is stretched to where none is.
        if self.standardize {
            let (l2_share, mut end) = (1.0 - self.l1_ratio, first * ratio);
            if end * l2_share > 10.0 * self.path_ratio {
                end = 0.1 * self.path_ratio / l2_share;
            }
            if self.l1_ratio < 1e-3 {
                first = first.max(1e3);
            }
            ratio = end / first;
        }
        let last = (self.penalties - 1).max(1) as f64;
        (0..self.penalties).map(|index| first * exp(ln(ratio) * index as f64 / last)).collect()
    }
}
