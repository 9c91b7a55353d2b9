//! The squared loss. One pass gives each fold's moments, and everything after it needs no rows and no other rank.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

use super::solver::{Penalty, Solver, Stop, times};
use super::{Problem, Settings, Solution};
use crate::linear::accumulator::{self, Accumulator, Columns, SHARE_ROWS};
use crate::linear::cpu::{add_scaled, dot};
use crate::linear::layout::{self, Layout};
use crate::linear::matrix::Groups;
use crate::linear::moments::{Covariance, Moments, Shape};
use crate::linear::scaling::Scaling;
use crate::linear::{LinearDevice, Result};
use crate::rows::{Batch, RowSource};

pub struct Squared<'a> {
    worker: &'a Worker<'a>,
    shape: Shape,
    moments: Moments,
    scaling: Scaling,
    fold_weights: Vec<f64>,
    /// Of all rows.
    whole: Covariance,
    stop: Stop,
}

impl<'a> Squared<'a> {
    pub fn read(
        worker: &'a Worker<'a>,
        device: &dyn LinearDevice,
        source: &dyn RowSource,
        layout: &Layout,
        folds: Groups<'_>,
        settings: &Settings,
    ) -> Result<Self> {
        let (shape, shares, total) = (Shape::of(layout), shares(&source.parts()), source.rows());
        let done = AtomicU64::new(0);
        let fill = |share: usize, sums: &mut Accumulator| {
            shares[share].clone().try_for_each(|part| {
                layout::read(worker, source, part, |batch| {
                    let done = done.fetch_add(batch.rows() as u64, Relaxed) + batch.rows() as u64;
                    worker.report(Progress { stage: "reading", done, total, metric: None });
                    add_batch(sums, layout, batch, folds)
                })
            })
        };
        worker.superstep("gram", accumulator::cost(layout, total), || {
            let mut moments = accumulator::sum_shares(worker, device, &shape, (folds.count, shares.len()), fill)?;
            let scaling = moments.centre(&shape, layout)?;
            let whole = shape.covariance(&moments.total(None), &scaling);
            let fold_weights = moments.folds.iter().map(|sums| shape.weight(sums)).collect();
            let (tolerance, max_sweeps) = (settings.tolerance, settings.max_sweeps);
            let stop = Stop { scale: 0.5 * whole.target_variance, tolerance, max_sweeps };
            Ok(Self { worker, shape, moments, scaling, fold_weights, whole, stop })
        })
    }

    fn path(&self, held_out: Option<usize>, path: &[Penalty], on_step: impl Fn()) -> Result<Vec<Solution>> {
        let of = |sums: &[f64]| self.shape.covariance(sums, &self.scaling);
        let others = held_out.map(|_| of(&self.moments.total(held_out)));
        let rows = others.as_ref().unwrap_or(&self.whole);
        let mut solver = Solver::new(&rows.matrix, vec![0.0; rows.means.len()], rows.with_target.clone());
        let mut solutions = Vec::new();
        for &penalty in path {
            self.worker.check_cancelled()?;
            let converged = solver.solve(penalty, self.stop);
            solutions.push(solution(rows, &solver, converged));
            on_step();
        }
        self.charge(&solver);
        drop(others);
        if let Some(rows) = held_out.map(|fold| of(&self.moments.folds[fold])) {
            solutions.iter_mut().for_each(|found| found.held_out_loss = rows.weight * loss(&rows, &found.coefficients));
        }
        Ok(solutions)
    }

    fn charge(&self, solver: &Solver) {
        self.worker.charge(Cost::of(solver.operations, 1, 8));
    }
}

impl Problem for Squared<'_> {
    fn scaling(&self) -> &Scaling {
        &self.scaling
    }

    fn fold_weights(&self) -> &[f64] {
        &self.fold_weights
    }

    fn first_gradient(&self) -> &[f64] {
        &self.whole.with_target
    }

    fn paths(&mut self, held_out: &[Option<usize>], path: &[Penalty]) -> Result<Vec<Vec<Solution>>> {
        let (done, total, worker) = (AtomicU64::new(0), (held_out.len() * path.len()) as u64, self.worker);
        let on_step =
            || worker.report(Progress { stage: "path", done: done.fetch_add(1, Relaxed) + 1, total, metric: None });
        worker.superstep("path", Cost::default(), || {
            held_out.par_iter().with_max_len(1).map(|&fold| self.path(fold, path, on_step)).collect()
        })
    }

    fn finish(&mut self, penalty: Penalty, start: Option<&Solution>) -> Result<Solution> {
        self.worker.superstep("solve", Cost::default(), || {
            let rows = &self.whole;
            let start = start.map_or(vec![0.0; rows.means.len()], |start| start.coefficients[1..].to_vec());
            let mut pull = rows.with_target.clone();
            add_scaled(&mut pull, -1.0, &times(&rows.matrix, &start));
            let mut solver = Solver::new(&rows.matrix, start, pull);
            // One sweep at a time, since a wide problem can take long enough to be worth cancelling.
            let mut converged = false;
            for _ in 0..self.stop.max_sweeps {
                self.worker.check_cancelled()?;
                converged = solver.solve(penalty, Stop { max_sweeps: 1, ..self.stop });
                if converged {
                    solver.polish(penalty, self.stop);
                    break;
                }
            }
            self.charge(&solver);
            let mut found = solution(rows, &solver, converged);
            found.coefficients[0] += self.moments.shifts[self.shape.shifted - 1];
            Ok(found)
        })
    }
}

/// Runs of consecutive parts, each with enough rows to be worth sums of its own.
fn shares(parts: &[Range<u64>]) -> Vec<Range<usize>> {
    let (mut shares, mut first, mut rows) = (Vec::new(), 0, 0);
    for (index, part) in parts.iter().enumerate() {
        rows += part.end - part.start;
        if rows >= SHARE_ROWS as u64 || index + 1 == parts.len() {
            shares.push(first..index + 1);
            (first, rows) = (index + 1, 0);
        }
    }
    shares
}

fn add_batch(sums: &mut Accumulator, layout: &Layout, batch: &Batch, folds: Groups<'_>) -> Result<()> {
    let less_offsets: Option<Vec<f64>> =
        batch.offsets.as_ref().map(|offsets| batch.targets.iter().zip(offsets).map(|(y, offset)| y - offset).collect());
    let numbers = layout.numbers.iter().map(|&feature| batch.features[feature].as_slice());
    let indicators =
        layout.categories.iter().map(|of| batch.features[of.feature].iter().map(|&code| of.indicator(code)).collect());
    let columns = Columns {
        shifted: numbers.chain([less_offsets.as_deref().unwrap_or(&batch.targets)]).collect(),
        gaps: layout.gaps(batch)?,
        indicators: indicators.collect(),
        weights: batch.weights.as_deref(),
    };
    sums.add(&columns, |row| folds.of(batch.first_row + row as u64))
}

/// The solver's point, with the intercept that suits the centred target.
fn solution(rows: &Covariance, solver: &Solver, converged: bool) -> Solution {
    let slopes = &solver.coefficients;
    let error = rows.target_variance - dot(slopes, &rows.with_target) - dot(slopes, &solver.pull);
    let coefficients = [&[rows.target_mean - dot(&rows.means, slopes)], slopes.as_slice()].concat();
    Solution { coefficients, loss: 0.5 * error.max(0.0), held_out_loss: 0.0, converged }
}

/// The mean loss of any coefficients: half of the errors' variance and their squared mean.
fn loss(rows: &Covariance, coefficients: &[f64]) -> f64 {
    let slopes = &coefficients[1..];
    let bias = coefficients[0] + dot(&rows.means, slopes) - rows.target_mean;
    let variance =
        rows.target_variance - 2.0 * dot(slopes, &rows.with_target) + dot(slopes, &times(&rows.matrix, slopes));
    0.5 * (variance.max(0.0) + bias * bias)
}
