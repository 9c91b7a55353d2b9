//! The logistic loss, by proximal Newton steps on rows held in memory.
//!
//! A gradient costs one fused pass, but second derivatives cost a Gram matrix. They change slowly along the path, so
//! each step corrects them from the change in the gradient (BFGS), and they are taken afresh only when a few steps no
//! longer suffice for a penalty.

use std::ops::Range;

use paceline_runtime::math::sigmoid;
use paceline_runtime::{Cost, Progress, Worker};

use super::solver::{Penalty, Solver, Stop, times};
use super::{Problem, Settings, Solution};
use crate::linear::accumulator::{self, Accumulator, Columns, SHARE_ROWS};
use crate::linear::cpu::{add_scaled, dot, vectorised};
use crate::linear::design::{Design, Objective};
use crate::linear::layout::Layout;
use crate::linear::moments::{Covariance, Shape};
use crate::linear::scaling::Scaling;
use crate::linear::{LinearDevice, Matrix, Result, Sums, TILE};

/// The path only has to rank the penalties, and each digit costs passes over the rows.
const PATH_TOLERANCE: f64 = 1e-7;
/// A Gram matrix costs at least as much as this many more steps.
const STALE_STEPS: usize = 3;
const MAX_NEWTON_STEPS: usize = 100;

pub struct Logistic<'a> {
    objective: Objective<'a>,
    device: &'a dyn LinearDevice,
    layout: &'a Layout,
    shape: Shape,
    fold_weights: Vec<f64>,
    /// The model with only an intercept, and the means there.
    baseline: (Vec<f64>, Sums),
    stop: Stop,
}

/// The state of Newton's method on one set of training rows.
struct Newton {
    rows: [Range<usize>; 2],
    weight: f64,
    coefficients: Vec<f64>,
    means: Sums,
    /// The mean loss's second derivatives with the intercept eliminated, and the intercept's own as the weight.
    hessian: Covariance,
    /// Whether they were taken at these coefficients.
    fresh: bool,
}

impl Newton {
    /// Makes the second derivatives agree with the gradient's change on the way to `goal`, which has these means.
    fn correct(&mut self, goal: &[f64], means: &Sums) {
        let difference = |new: &[f64], old: &[f64]| Vec::from_iter(new.iter().zip(old).map(|(new, old)| new - old));
        let (step, change) =
            (difference(goal, &self.coefficients), difference(means.gradient(), self.means.gradient()));
        let hessian = &mut self.hessian;
        // With the intercept put back, the matrix is `matrix + weight (1, means)(1, means)ᵀ`.
        let centres = [&[1.0], hessian.means.as_slice()].concat();
        let mut expected = [vec![0.0], times(&hessian.matrix, &step[1..])].concat();
        add_scaled(&mut expected, hessian.weight * dot(&centres, &step), &centres);
        let (seen, foreseen) = (dot(&change, &step), dot(&expected, &step));
        // A change that is lost in rounding, or far from the model's, says nothing that can be trusted.
        if !(foreseen > 1e-12 * self.means.loss() && seen > 0.25 * foreseen && seen < 4.0 * foreseen) {
            return;
        }
        let terms = [(hessian.weight, &centres), (1.0 / seen, &change), (-1.0 / foreseen, &expected)];
        let mut first_line = vec![0.0; step.len()];
        terms.iter().for_each(|(factor, vector)| add_scaled(&mut first_line, factor * vector[0], vector));
        if first_line[0] < 0.25 * hessian.weight {
            return;
        }
        let size = hessian.means.len();
        // A column that is constant in these rows stays out of the model.
        let varies: Vec<f64> = (0..size).map(|at| f64::from(hessian.matrix[at * size + at] > 0.0)).collect();
        let terms = terms.into_iter().chain([(-1.0 / first_line[0], &first_line)]);
        let terms: Vec<(f64, Vec<f64>)> = terms
            .map(|(factor, vector)| (factor, vector[1..].iter().zip(&varies).map(|(a, b)| a * b).collect()))
            .collect();
        for (at, line) in hessian.matrix.chunks_mut(size.max(1)).enumerate() {
            terms.iter().for_each(|(factor, vector)| vectorised!(add_scaled(line, factor * vector[at], vector)));
        }
        hessian.weight = first_line[0];
        hessian.means = first_line[1..].iter().map(|entry| entry / first_line[0]).collect();
    }
}

impl<'a> Logistic<'a> {
    pub fn new(
        worker: &'a Worker<'a>,
        device: &'a dyn LinearDevice,
        design: &'a Design,
        layout: &'a Layout,
        settings: &Settings,
    ) -> Result<Self> {
        let mut objective = Objective::new(worker, device, design)?;
        let weigh = |rows: &Range<usize>| match &design.matrix.weights {
            Some(weights) => weights.as_flattened()[rows.clone()].iter().sum(),
            None => rows.len() as f64,
        };
        let mut fold_weights: Vec<f64> = design.groups.iter().map(weigh).collect();
        worker.superstep("count", Cost::default(), || worker.all_reduce_floats(&mut fold_weights))?;
        let baseline = objective.baseline()?;
        let stop = Stop { scale: baseline.1.loss(), tolerance: settings.tolerance, max_sweeps: settings.max_sweeps };
        Ok(Self { objective, device, layout, shape: Shape::of(layout), fold_weights, baseline, stop })
    }

    fn start(&mut self, held_out: Option<usize>, coefficients: Vec<f64>) -> Result<Newton> {
        let Design { matrix, groups, .. } = self.objective.design;
        let gap = held_out.map_or(0..0, |fold| groups[fold].clone());
        let rows = [0..gap.start, gap.end..matrix.rows];
        let weight = (0..groups.len()).filter(|&fold| Some(fold) != held_out).map(|fold| self.fold_weights[fold]).sum();
        let (means, hessian) =
            (self.objective.over(&rows, weight, &coefficients)?, self.hessian(&rows, weight, &coefficients)?);
        Ok(Newton { rows, weight, coefficients, means, hessian, fresh: true })
    }

    fn hessian(&self, rows: &[Range<usize>], weight: f64, coefficients: &[f64]) -> Result<Covariance> {
        let (worker, Design { matrix, scaling, .. }) = (self.objective.worker, self.objective.design);
        let shares: Vec<_> = rows.iter().flat_map(|rows| pieces(rows.clone(), SHARE_ROWS)).collect();
        let stored = scaling.stored(coefficients);
        let fill = |share: usize, sums: &mut Accumulator| {
            worker.check_cancelled()?;
            pieces(shares[share].clone(), 1024).try_for_each(|rows| add_curvatures(sums, matrix, rows, &stored))
        };
        worker.superstep(
            "gram",
            accumulator::cost(self.layout, rows.iter().map(|rows| rows.len() as u64).sum()),
            || {
                let mut moments = accumulator::sum_shares(worker, self.device, &self.shape, (1, shares.len()), fill)?;
                moments.shift_to(&self.shape, &vec![0.0; self.shape.shifted]);
                let mut hessian = self.shape.covariance(&moments.folds[0], scaling);
                hessian.weight /= weight;
                hessian.matrix.iter_mut().for_each(|entry| *entry *= hessian.weight);
                Ok(hessian)
            },
        )
    }

    /// The minimum of the local quadratic model, and how far below the present value the model puts it.
    fn propose(&self, newton: &Newton, penalty: Penalty, tolerance: f64) -> Result<(Vec<f64>, f64)> {
        let (hessian, old, worker) = (&newton.hessian, &newton.coefficients[1..], self.objective.worker);
        let of_intercept = newton.means.gradient()[0];
        let mut pull: Vec<f64> = newton.means.gradient()[1..].iter().map(|slope| -slope).collect();
        add_scaled(&mut pull, of_intercept, &hessian.means);
        worker.superstep("solve", Cost::default(), || {
            let mut solver = Solver::new(&hessian.matrix, old.to_vec(), pull.clone());
            let stop = Stop { tolerance: (0.1 * tolerance).max(1e-12), ..self.stop };
            let solved = solver.solve(penalty, stop);
            if tolerance < stop.tolerance {
                solver.polish(penalty, stop);
            }
            worker.charge(Cost::of(solver.operations, 1, 8));
            let moves: Vec<f64> = solver.coefficients.iter().zip(old).map(|(new, old)| new - old).collect();
            let intercept = newton.coefficients[0] - of_intercept / hessian.weight - dot(&hessian.means, &moves);
            let gain = 0.5
                * (dot(&pull, &moves) + dot(&solver.pull, &moves) + of_intercept * of_intercept / hessian.weight)
                - penalty.rise(old, &solver.coefficients);
            // An unfinished solve promises too little, which must not pass for convergence.
            let gain = if solved { gain } else { gain.max(2.0 * self.stop.tolerance.max(tolerance) * self.stop.scale) };
            Ok(([&[intercept], solver.coefficients.as_slice()].concat(), gain))
        })
    }

    /// Steps until the model promises less than `tolerance`, and returns its last promise, both as shares of the first
    /// loss.
    fn minimise(&mut self, newton: &mut Newton, penalty: Penalty, tolerance: f64) -> Result<f64> {
        let (mut steps, mut refreshed) = (0, 0);
        let patience = if tolerance < PATH_TOLERANCE { 1 } else { STALE_STEPS };
        loop {
            let (goal, gain) = self.propose(newton, penalty, tolerance)?;
            if gain <= tolerance * self.stop.scale || steps == MAX_NEWTON_STEPS.min(self.stop.max_sweeps) {
                return Ok(gain / self.stop.scale);
            }
            if steps >= refreshed + patience && !newton.fresh {
                newton.hessian = self.hessian(&newton.rows, newton.weight, &newton.coefficients)?;
                (newton.fresh, refreshed) = (true, steps);
            } else if self.advance(newton, penalty, goal)? || !newton.fresh {
                steps += 1;
            } else {
                return Ok(gain / self.stop.scale);
            }
        }
    }

    /// Moves to `goal`, or part of the way if that is no better than here. Says whether it moved.
    fn advance(&mut self, newton: &mut Newton, penalty: Penalty, mut goal: Vec<f64>) -> Result<bool> {
        for _ in 0..40 {
            let means = self.objective.over(&newton.rows, newton.weight, &goal)?;
            let rise = means.loss() - newton.means.loss() + penalty.rise(&newton.coefficients[1..], &goal[1..]);
            // The last steps gain less than the loss's rounding.
            if rise <= 1e-13 * self.stop.scale {
                newton.correct(&goal, &means);
                (newton.coefficients, newton.means, newton.fresh) = (goal, means, false);
                return Ok(true);
            }
            goal.iter_mut().zip(&newton.coefficients).for_each(|(goal, here)| *goal = 0.5 * (*goal + here));
        }
        Ok(false)
    }
}

impl Problem for Logistic<'_> {
    fn scaling(&self) -> &Scaling {
        &self.objective.design.scaling
    }

    fn fold_weights(&self) -> &[f64] {
        &self.fold_weights
    }

    fn first_gradient(&self) -> &[f64] {
        &self.baseline.1.gradient()[1..]
    }

    fn paths(&mut self, held_out: &[Option<usize>], path: &[Penalty]) -> Result<Vec<Vec<Solution>>> {
        let (worker, groups) = (self.objective.worker, &self.objective.design.groups);
        let (tolerance, total) = (self.stop.tolerance.max(PATH_TOLERANCE), (held_out.len() * path.len()) as u64);
        let mut paths = vec![Vec::new(); held_out.len()];
        for (index, (&fold, solutions)) in held_out.iter().zip(&mut paths).enumerate() {
            let mut newton = self.start(fold, self.baseline.0.clone())?;
            for &penalty in path {
                let done = (index * path.len() + solutions.len() + 1) as u64;
                worker.begin_round(done);
                let converged = self.minimise(&mut newton, penalty, tolerance)? <= tolerance;
                let (coefficients, loss) = (newton.coefficients.clone(), newton.means.loss());
                let held_out_loss = match fold {
                    Some(fold) => self.objective.over(&groups[fold..=fold], 1.0, &coefficients)?.loss(),
                    None => 0.0,
                };
                solutions.push(Solution { coefficients, loss, held_out_loss, converged });
                worker.report(Progress { stage: "path", done, total, metric: Some(("logloss", loss)) });
            }
        }
        worker.begin_round(total + 1);
        Ok(paths)
    }

    fn finish(&mut self, penalty: Penalty, start: Option<&Solution>) -> Result<Solution> {
        let mut newton = self.start(None, start.map_or(&self.baseline.0, |start| &start.coefficients).clone())?;
        // Each step doubles the digits, so the last ones cost a step or two.
        let left = self.minimise(&mut newton, penalty, 1e-18)?;
        let loss = newton.means.loss();
        // Classes that can be told apart without error have no minimum unless there is a penalty.
        let separated = penalty.l1 + penalty.l2 == 0.0 && loss < 1e-5 * self.stop.scale;
        let converged = left <= self.stop.tolerance && !separated;
        Ok(Solution { coefficients: newton.coefficients, loss, held_out_loss: 0.0, converged })
    }
}

fn pieces(rows: Range<usize>, each: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(each).map(move |first| first..rows.end.min(first + each))
}

/// Adds `rows` weighted by the loss's second derivative at the `stored` coefficients.
fn add_curvatures(sums: &mut Accumulator, matrix: &Matrix, rows: Range<usize>, stored: &[f64]) -> Result<()> {
    fn gather<T: Copy>(tiles: &[[T; TILE]], columns: usize, column: usize, rows: &Range<usize>) -> Vec<T> {
        let whole: Vec<_> =
            (rows.start / TILE..rows.end.div_ceil(TILE)).map(|tile| tiles[tile * columns + column]).collect();
        whole.as_flattened()[rows.start % TILE..][..rows.len()].to_vec()
    }
    let numbers: Vec<_> = (0..matrix.numbers).map(|at| gather(&matrix.values, matrix.numbers, at, &rows)).collect();
    let indicators: Vec<_> =
        (0..matrix.categories).map(|at| gather(&matrix.codes, matrix.categories, at, &rows)).collect();
    let (slopes, levels) = stored[1..].split_at(matrix.numbers);
    let mut scores = matrix.offsets.as_ref().map_or(vec![0.0; rows.len()], |offsets| gather(offsets, 1, 0, &rows));
    numbers.iter().zip(slopes).for_each(|(column, &slope)| add_scaled(&mut scores, slope, column));
    for codes in &indicators {
        scores.iter_mut().zip(codes).for_each(|(score, &code)| *score += levels[code as usize]);
    }
    let mut weights = matrix.weights.as_ref().map_or(vec![1.0; rows.len()], |weights| gather(weights, 1, 0, &rows));
    for (weight, score) in weights.iter_mut().zip(&scores) {
        let rarer = sigmoid(-(stored[0] + score).abs());
        // The floor keeps the Newton step finite where every row of a level is predicted with certainty.
        *weight *= (rarer * (1.0 - rarer)).max(1e-12);
    }
    // The target's moments go unused, so any column serves for it.
    let shifted = numbers.iter().chain([&scores]).map(Vec::as_slice).collect();
    sums.add(&Columns { shifted, gaps: Vec::new(), indicators, weights: Some(&weights) }, |_| 0)
}
