//! The rows in memory as a function to minimise: its value and gradient in standardised coefficients, over all ranks.

use std::ops::Range;

use paceline_runtime::math::ln;
use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

use super::cpu::add_scaled;
use super::error::ensure;
use super::layout::Layout;
use super::matrix::Groups;
use super::scaling::{Scaling, check_totals};
use super::{LinearDevice, LoadedMatrix, Loss, Matrix, Result, Sums, TILE};
use crate::rows::RowSource;

/// This rank's rows, with the numbers centred and their gaps filled.
pub(super) struct Design {
    pub loss: Loss,
    pub matrix: Matrix,
    /// Each fold's or mini-batch's rows.
    pub groups: Vec<Range<usize>>,
    pub scaling: Scaling,
    /// The weight of all ranks' rows.
    pub weight: f64,
    /// What was taken from the targets, and must be added to the intercept. Zero for the logistic loss.
    pub target_centre: f64,
    target_mean: f64,
}

impl Design {
    pub fn load(
        worker: &Worker,
        source: &dyn RowSource,
        layout: &Layout,
        loss: Loss,
        groups: Groups<'_>,
    ) -> Result<Self> {
        let columns = source.kinds().len() + 1;
        worker.report(Progress { stage: "loading", done: 0, total: 1, metric: None });
        let (mut matrix, groups) =
            worker.superstep("load", crate::cost::load_matrix(source.rows(), columns), || {
                Matrix::read(worker, source, layout, (loss, groups))
            })?;
        let design = worker.superstep("standardise", crate::cost::standardise(source.rows(), columns), || {
            // The second turn measures around the first one's means, which makes the variances accurate.
            let rough = ColumnSums::measure(worker, &matrix, &vec![0.0; matrix.numbers + 1])?.means();
            let totals = ColumnSums::measure(worker, &matrix, &rough)?;
            let (mut means, variances) = (rough, totals.variances());
            add_scaled(&mut means, 1.0, &totals.means());
            check_totals(totals.weight(), variances[matrix.numbers])?;
            let target_mean = means.pop().unwrap_or_default();
            let target_centre = if loss == Loss::Squared { target_mean } else { 0.0 };
            let mixed = loss == Loss::Squared || (target_mean > 0.0 && target_mean < 1.0);
            ensure(mixed, "the logistic loss needs rows of both classes, but all have the same target")?;
            centre(&mut matrix, &means, target_centre);
            let scaling = Scaling::new(layout, means, &variances, &totals.level_weights)?;
            Result::Ok(Self { loss, matrix, groups, scaling, weight: totals.weight(), target_centre, target_mean })
        })?;
        worker.report(Progress { stage: "loading", done: 1, total: 1, metric: None });
        Ok(design)
    }

    /// The bytes and operations of a pass over `rows` rows.
    fn cost(&self, rows: usize) -> Cost {
        let Matrix { numbers, categories, weights, offsets, .. } = &self.matrix;
        let extras = 1 + usize::from(weights.is_some()) + usize::from(offsets.is_some());
        crate::cost::linear_gradient(rows as u64, *numbers, *categories, extras)
    }
}

/// Weighted sums of the numbers and then the target, less some centres, over all ranks.
struct ColumnSums {
    /// For each column: the weight of the rows that have a value, the values' sum, and their squares' sum.
    columns: Vec<[f64; 3]>,
    level_weights: Vec<f64>,
}

impl ColumnSums {
    fn measure(worker: &Worker, matrix: &Matrix, centres: &[f64]) -> Result<Self> {
        let (tiles, dense) = (matrix.targets.len(), 3 * centres.len());
        let each = tiles.div_ceil(256).max(16);
        let piece = |first: usize| {
            let mut sums = vec![0.0; dense + matrix.indicators];
            for tile in first..tiles.min(first + each) {
                let weights = matrix.tile_weights(tile);
                let columns = matrix.tile(tile).iter().chain([&matrix.targets[tile]]).zip(centres);
                for (sums, (values, centre)) in sums.as_chunks_mut::<3>().0.iter_mut().zip(columns) {
                    let mut of_tile = [0.0; 3];
                    for (value, &weight) in values.iter().zip(&weights).filter(|(value, _)| !value.is_nan()) {
                        let excess = value - centre;
                        of_tile =
                            [of_tile[0] + weight, of_tile[1] + weight * excess, of_tile[2] + weight * excess * excess];
                    }
                    add_scaled(sums, 1.0, &of_tile);
                }
                for codes in matrix.tile_codes(tile) {
                    codes.iter().zip(&weights).for_each(|(&code, weight)| sums[dense + code as usize] += weight);
                }
            }
            sums
        };
        let mut total = vec![0.0; dense + matrix.indicators];
        let pieces: Vec<_> = (0..tiles).into_par_iter().step_by(each).map(piece).collect();
        pieces.iter().for_each(|sums| add_scaled(&mut total, 1.0, sums));
        worker.all_reduce_floats(&mut total)?;
        Ok(Self { columns: total[..dense].as_chunks().0.to_vec(), level_weights: total[dense..].to_vec() })
    }

    /// The target is never missing.
    fn weight(&self) -> f64 {
        self.columns[self.columns.len() - 1][0]
    }

    fn means(&self) -> Vec<f64> {
        self.columns.iter().map(|&[weight, sum, _]| if weight > 0.0 { sum / weight } else { 0.0 }).collect()
    }

    /// With the gaps filled by the mean.
    fn variances(&self) -> Vec<f64> {
        let columns = self.columns.iter().zip(self.means());
        columns.map(|([_, sum, squares], mean)| (squares - sum * mean) / self.weight()).collect()
    }
}

/// Also clears the rows of no weight, whose values are unchecked and could overflow.
fn centre(matrix: &mut Matrix, means: &[f64], target_centre: f64) {
    let (mut values, mut targets) = (std::mem::take(&mut matrix.values), std::mem::take(&mut matrix.targets));
    let shift = |lanes: &mut [f64; TILE], weights: &[f64; TILE], mean: f64| {
        *lanes = std::array::from_fn(|i| if lanes[i].is_nan() || weights[i] == 0.0 { 0.0 } else { lanes[i] - mean });
    };
    values.par_chunks_mut(means.len().max(1)).enumerate().for_each(|(tile, columns)| {
        let weights = matrix.tile_weights(tile);
        columns.iter_mut().zip(means).for_each(|(lanes, &mean)| shift(lanes, &weights, mean));
    });
    targets
        .par_iter_mut()
        .enumerate()
        .for_each(|(tile, lanes)| shift(lanes, &matrix.tile_weights(tile), target_centre));
    (matrix.values, matrix.targets) = (values, targets);
}

/// A [`Design`] on a device. Its coefficients are the intercept and then one for each standardised column.
pub(super) struct Objective<'a> {
    pub worker: &'a Worker<'a>,
    pub design: &'a Design,
    loaded: Box<dyn LoadedMatrix + 'a>,
}

impl<'a> Objective<'a> {
    pub fn new(worker: &'a Worker<'a>, device: &'a dyn LinearDevice, design: &'a Design) -> Result<Self> {
        let cost = Cost { operations: 0, ..design.cost(design.matrix.rows) };
        Ok(Self { worker, design, loaded: worker.superstep("upload", cost, || device.hold(&design.matrix))? })
    }

    /// The sums over every rank's `ranges` of rows, each divided by `weight`.
    pub fn over(&mut self, ranges: &[Range<usize>], weight: f64, coefficients: &[f64]) -> Result<Sums> {
        let Design { loss, scaling, .. } = self.design;
        let cost = self.design.cost(ranges.iter().map(Range::len).sum());
        self.worker.superstep("gradient", cost, || {
            let (stored, mut sums) = (scaling.stored(coefficients), Sums::zero(coefficients.len()));
            for rows in ranges.iter().filter(|rows| !rows.is_empty()) {
                sums.add(&self.loaded.pass(rows.clone(), *loss, &stored)?);
            }
            self.worker.all_reduce_floats(&mut sums.0)?;
            sums.0.iter_mut().for_each(|sum| *sum /= weight);
            let of_intercept = sums.gradient()[0];
            for ((slope, mean), scale) in sums.0[3..].iter_mut().zip(&scaling.means).zip(&scaling.scales) {
                *slope = if *scale == 0.0 { 0.0 } else { (*slope - mean * of_intercept) * scale };
            }
            Ok(sums)
        })
    }

    /// The means over all rows.
    pub fn at(&mut self, coefficients: &[f64]) -> Result<Sums> {
        self.over(std::slice::from_ref(&(0..self.design.matrix.rows)), self.design.weight, coefficients)
    }

    /// The best model that has only an intercept, and the means there.
    pub fn baseline(&mut self) -> Result<(Vec<f64>, Sums)> {
        let mut coefficients = vec![0.0; 1 + self.design.scaling.scales.len()];
        if self.design.loss == Loss::Logistic {
            coefficients[0] = ln(self.design.target_mean) - ln(1.0 - self.design.target_mean);
        }
        // Only offsets make that guess wrong. Newton's method mends it, kept within the bounds found so far.
        let (mut sums, mut low, mut high) = (self.at(&coefficients)?, f64::NEG_INFINITY, f64::INFINITY);
        for turn in 0..100 {
            let reach = f64::from(2 << turn.min(20));
            let step = (-sums.gradient()[0] / sums.curvature()).clamp(-reach, reach);
            if self.design.loss == Loss::Squared || step.abs() < 1e-10 {
                break;
            }
            *(if step > 0.0 { &mut low } else { &mut high }) = coefficients[0];
            let next = coefficients[0] + step;
            coefficients[0] = if low < next && next < high { next } else { 0.5 * (low + high) };
            sums = self.at(&coefficients)?;
        }
        Ok((coefficients, sums))
    }
}
