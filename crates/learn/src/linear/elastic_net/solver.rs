//! Minimising a quadratic under the elastic net's penalty.
//!
//! Sweeps of coordinate descent find which coefficients are not zero. Alone they crawl where columns are correlated, as
//! one category's indicators always are, so conjugate gradients on those coefficients follow each sweep.

use crate::linear::cpu::{add_scaled, dot, vectorised};

/// `l1 |f b| + l2 (f b)² / 2` for each coefficient `b` and its factor `f`.
#[derive(Clone, Copy)]
pub struct Penalty<'a> {
    pub l1: f64,
    pub l2: f64,
    pub factors: &'a [f64],
}

impl Penalty<'_> {
    /// One column's L1 and L2 weights.
    fn of(&self, column: usize) -> (f64, f64) {
        let factor = self.factors[column];
        (self.l1 * factor, self.l2 * factor * factor)
    }

    /// How much the penalty rises from `old` to `new`, without subtracting two nearly equal totals.
    pub fn rise(&self, old: &[f64], new: &[f64]) -> f64 {
        let rise = |(column, (old, new)): (usize, (&f64, &f64))| {
            let (l1, l2) = self.of(column);
            l1 * (new.abs() - old.abs()) + 0.5 * l2 * (new - old) * (new + old)
        };
        old.iter().zip(new).enumerate().map(rise).sum()
    }
}

/// When to stop.
#[derive(Clone, Copy)]
pub struct Stop {
    /// The loss with every coefficient at zero, or a like measure of the problem's size.
    pub scale: f64,
    /// The duality gap to reach, as a share of `scale`.
    pub tolerance: f64,
    pub max_sweeps: usize,
}

/// A point on the way to the minimum of a quadratic whose second derivatives are `matrix`.
pub struct Solver<'a> {
    matrix: &'a [f64],
    pub coefficients: Vec<f64>,
    /// The quadratic's downhill gradient there, without the penalty.
    pub pull: Vec<f64>,
    /// Multiply-adds so far.
    pub operations: u64,
}

/// `matrix` times a vector with many zeros.
pub fn times(matrix: &[f64], vector: &[f64]) -> Vec<f64> {
    let mut product = vec![0.0; vector.len()];
    for (line, &value) in matrix.chunks_exact(vector.len().max(1)).zip(vector).filter(|(_, value)| **value != 0.0) {
        vectorised!(add_scaled(&mut product, value, line));
    }
    product
}

impl<'a> Solver<'a> {
    pub fn new(matrix: &'a [f64], coefficients: Vec<f64>, pull: Vec<f64>) -> Self {
        Self { matrix, coefficients, pull, operations: 0 }
    }

    /// Moves to the minimum, and says whether it got within the tolerance.
    pub fn solve(&mut self, penalty: Penalty, stop: Stop) -> bool {
        for _ in 0..stop.max_sweeps {
            self.sweep(penalty);
            if self.is_close(penalty, stop) {
                return true;
            }
            self.conjugate_gradients(penalty);
        }
        self.is_close(penalty, stop)
    }

    /// Goes on until the coefficients stop moving. A small gap bounds the loss, but along a nearly flat direction it
    /// leaves the coefficients free in their fourth digit.
    pub fn polish(&mut self, penalty: Penalty, stop: Stop) {
        for _ in 0..stop.max_sweeps.min(20) {
            if self.sweep(penalty) <= 1e-14 * stop.scale.sqrt() {
                break;
            }
            self.conjugate_gradients(penalty);
        }
    }

    fn diagonal(&self, column: usize) -> f64 {
        self.matrix[column * self.pull.len() + column]
    }

    /// Minimises along each column in turn, and returns the largest move.
    fn sweep(&mut self, penalty: Penalty) -> f64 {
        let (size, mut largest) = (self.pull.len(), 0f64);
        for column in 0..size {
            let ((l1, l2), diagonal, old) = (penalty.of(column), self.diagonal(column), self.coefficients[column]);
            let free = self.pull[column] + diagonal * old;
            // The margin keeps rounding from deciding whether the twin of an active column joins it.
            let moves = diagonal > 0.0 && free.abs() > l1 * (1.0 + 1e-11);
            let new = if moves { (free - l1.copysign(free)) / (diagonal + l2) } else { 0.0 };
            if new != old {
                vectorised!(add_scaled(&mut self.pull, old - new, &self.matrix[column * size..][..size]));
                self.coefficients[column] = new;
                self.operations += size as u64;
                largest = largest.max((new - old).abs());
            }
        }
        largest
    }

    /// Minimises over the coefficients that are not zero, with their signs fixed. One that reaches zero stays there.
    fn conjugate_gradients(&mut self, penalty: Penalty) {
        let size = self.pull.len();
        let mut active: Vec<usize> = (0..size).filter(|&column| self.coefficients[column] != 0.0).collect();
        let (mut direction, mut previous, mut first) = (vec![0.0; size], f64::INFINITY, None);
        for _ in 0..(2 * active.len()).min(250) {
            let downhill = |&column: &usize| {
                let ((l1, l2), value) = (penalty.of(column), self.coefficients[column]);
                let slope = self.pull[column] - l1.copysign(value) - l2 * value;
                (slope, slope / (self.diagonal(column) + l2))
            };
            let (slopes, scaled): (Vec<f64>, Vec<f64>) = active.iter().map(downhill).unzip();
            let steepness = dot(&slopes, &scaled);
            if steepness <= 1e-6 * *first.get_or_insert(steepness) {
                return;
            }
            let (mut along, mut ridge, mut length) = (0.0, 0.0, 0.0);
            for ((&column, slope), scaled) in active.iter().zip(slopes).zip(scaled) {
                direction[column] = scaled + steepness / previous * direction[column];
                let square = direction[column] * direction[column];
                along += slope * direction[column];
                ridge += penalty.of(column).1 * square;
                length += self.diagonal(column) * square;
            }
            let bend = times(self.matrix, &direction);
            self.operations += (size * active.len()) as u64;
            let curvature = dot(&bend, &direction) + ridge;
            let flat = curvature <= 1e-13 * length;
            let ideal = along / curvature.max(1e-13 * length);
            let to_zero = active.iter().map(|&column| (-self.coefficients[column] / direction[column], column));
            let blocked = to_zero.filter(|&(step, _)| penalty.l1 > 0.0 && step > 0.0 && step < ideal);
            let blocked = blocked.min_by(|a, b| a.0.total_cmp(&b.0));
            if along <= 0.0 || (flat && blocked.is_none()) {
                return;
            }
            let step = blocked.map_or(ideal, |(step, _)| step);
            add_scaled(&mut self.coefficients, step, &direction);
            add_scaled(&mut self.pull, -step, &bend);
            previous = steepness;
            if let Some((_, column)) = blocked {
                (self.coefficients[column], direction[column], previous) = (0.0, 0.0, f64::INFINITY);
                active.retain(|&other| other != column);
            }
        }
    }

    /// Whether the duality gap, which bounds how far the objective is above its minimum, is within the tolerance.
    fn is_close(&self, penalty: Penalty, stop: Stop) -> bool {
        let columns = || (0..self.pull.len()).filter(|&column| self.diagonal(column) > 0.0);
        // The dual point is the residuals times `shrink`. The gap is then a term for the loss and one for each penalty.
        let gap = |shrink: f64| {
            let of_column = |column: usize| {
                let ((l1, l2), value) = (penalty.of(column), self.coefficients[column]);
                let pull = shrink * self.pull[column];
                let excess = (pull.abs() - l1).max(0.0);
                let conjugate = if l2 > 0.0 { 0.5 * excess * excess / l2 } else { 0.0 };
                l1 * value.abs() + 0.5 * l2 * value * value + conjugate - pull * value
            };
            (1.0 - shrink) * (1.0 - shrink) * stop.scale + columns().map(of_column).sum::<f64>()
        };
        // Without an L2 term, only a point at which no pull exceeds its L1 weight is feasible.
        let feasible = columns().map(|column| penalty.of(column).0 / self.pull[column].abs()).fold(1.0, f64::min);
        let allowed = stop.tolerance * stop.scale;
        // With no penalty, or one lost in rounding, the gap says nothing, and the slopes themselves must vanish.
        let is_level = |column: usize| {
            let ((l1, l2), value) = (penalty.of(column), self.coefficients[column]);
            let slope = if value == 0.0 {
                (self.pull[column].abs() - l1).max(0.0)
            } else {
                self.pull[column] - l1.copysign(value) - l2 * value
            };
            slope * slope <= stop.tolerance * allowed
        };
        gap(feasible) <= allowed || (penalty.l2 > 0.0 && gap(1.0) <= allowed) || columns().all(is_level)
    }
}
