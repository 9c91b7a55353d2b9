//! Weighted sums of the products of every two columns, from which a least-squares fit needs no more rows.
//!
//! Values are summed relative to a shift near their middle, so that a column of timestamps loses no digits, and a
//! missing value is summed as the shift itself. Each number also has a flag that marks its missing values. With the
//! flags' sums, the shift can be changed afterwards; changing it to the mean centres the column and fills its gaps with
//! the mean, although nobody knew the mean while the rows went by.

use std::ops::Range;

use paceline_runtime::Worker;

use super::layout::Layout;
use super::scaling::Scaling;
use super::{PANEL, Result};

/// Where each sum lies in one array.
///
/// The dense columns are the numbers, the target and a column of ones. The sparse ones, of which a row has few, are the
/// flags and then the indicators. First comes the dense Gram matrix, then the sums of the dense columns over each sparse
/// column's rows, and then the weight of each pair of sparse columns that can meet in a row.
pub(super) struct Shape {
    /// The numbers and the target, each with a shift and a flag. This is also the index of the ones.
    pub shifted: usize,
    /// The dense columns, rounded up to whole panels.
    pub width: usize,
    /// Where each sparse column's pairs with earlier ones begin, and where the last one's end.
    pairs: Vec<usize>,
}

impl Shape {
    pub fn of(layout: &Layout) -> Self {
        let shifted = layout.numbers.len() + 1;
        let width = (shifted + 1).next_multiple_of(PANEL);
        let mut pairs = vec![(width + shifted + layout.indicators) * width];
        let by_indicator = layout.categories.iter().flat_map(|c| c.indicators.clone().map(|_| c.indicators.start));
        for partners in (0..shifted).chain(by_indicator.map(|earlier| shifted + earlier)) {
            pairs.push(pairs[pairs.len() - 1] + partners);
        }
        Self { shifted, width, pairs }
    }

    pub fn len(&self) -> usize {
        self.pairs[self.sparse()]
    }

    fn sparse(&self) -> usize {
        self.pairs.len() - 1
    }

    /// The sums of the dense columns over one sparse column's rows.
    #[inline]
    pub fn line(&self, sparse: usize) -> Range<usize> {
        (self.width + sparse) * self.width..(self.width + sparse + 1) * self.width
    }

    /// The weights that one sparse column shares with earlier ones.
    #[inline]
    pub fn partners(&self, sparse: usize) -> Range<usize> {
        self.pairs[sparse]..self.pairs[sparse + 1]
    }

    fn dense(&self, sums: &[f64], i: usize, j: usize) -> f64 {
        sums[i.max(j) * self.width + i.min(j)]
    }

    fn cross(&self, sums: &[f64], sparse: usize, dense: usize) -> f64 {
        sums[self.line(sparse)][dense]
    }

    fn pair(&self, sums: &[f64], a: usize, b: usize) -> f64 {
        if a == b {
            return self.cross(sums, a, self.shifted);
        }
        sums[self.partners(a.max(b))].get(a.min(b)).copied().unwrap_or(0.0)
    }

    /// The total weight.
    pub fn weight(&self, sums: &[f64]) -> f64 {
        self.dense(sums, self.shifted, self.shifted)
    }

    /// Adds `by[j]` to each value of column `j` that is not missing: `x + by (1 - flag)`, multiplied out.
    fn translate(&self, sums: &mut [f64], by: &[f64]) {
        let ones = self.shifted;
        let weight = self.weight(sums);
        let totals: Vec<f64> = (0..ones).map(|j| self.dense(sums, ones, j)).collect();
        let absent: Vec<f64> = (0..ones).map(|j| self.pair(sums, j, j)).collect();
        for i in 0..ones {
            for j in 0..=i {
                let both = weight - absent[i] - absent[j] + self.pair(sums, i, j);
                let (i_where_j, j_where_i) = (totals[i] - self.cross(sums, j, i), totals[j] - self.cross(sums, i, j));
                sums[i * self.width + j] += by[j] * i_where_j + by[i] * j_where_i + by[i] * by[j] * both;
            }
            sums[ones * self.width + i] += by[i] * (weight - absent[i]);
        }
        for sparse in 0..self.sparse() {
            let rows = self.pair(sums, sparse, sparse);
            for j in (0..ones).filter(|_| rows > 0.0) {
                sums[self.line(sparse)][j] += by[j] * (rows - self.pair(sums, sparse, j));
            }
        }
    }

    /// The covariances of the standardised columns and the target, over the rows that `sums` holds.
    pub fn covariance(&self, sums: &[f64], scaling: &Scaling) -> Covariance {
        let (numbers, size, weight) = (self.shifted - 1, scaling.scales.len(), self.weight(sums));
        // A column of the model is dense, or else the sparse column one further on, past the target's flag.
        let with_dense = |column: usize, dense: usize| match column < numbers {
            true => self.dense(sums, column, dense) / weight,
            false => self.cross(sums, column + 1, dense) / weight,
        };
        let product =
            |i: usize, j: usize| if j < numbers { with_dense(i, j) } else { self.pair(sums, i + 1, j + 1) / weight };
        let means: Vec<f64> = (0..size).map(|column| with_dense(column, self.shifted)).collect();
        let target_mean = self.dense(sums, self.shifted, numbers) / weight;
        // A column can vary over all rows and yet be constant in these, up to rounding.
        let varies = |i: usize| product(i, i) - means[i] * means[i] > 1e-12 * product(i, i);
        let scales: Vec<f64> = (0..size).map(|i| if varies(i) { scaling.scales[i] } else { 0.0 }).collect();
        let mut matrix = vec![0.0; size * size];
        for i in (0..size).filter(|&i| scales[i] > 0.0) {
            for j in 0..=i {
                matrix[i * size + j] = (product(i, j) - means[i] * means[j]) * scales[i] * scales[j];
                matrix[j * size + i] = matrix[i * size + j];
            }
        }
        Covariance {
            weight,
            matrix,
            with_target: (0..size).map(|i| (with_dense(i, numbers) - means[i] * target_mean) * scales[i]).collect(),
            means: (0..size).map(|i| (means[i] - scaling.means[i]) * scaling.scales[i]).collect(),
            target_mean,
            target_variance: (self.dense(sums, numbers, numbers) / weight - target_mean * target_mean).max(0.0),
        }
    }
}

/// The first and second moments of some rows, in standardised columns.
pub(super) struct Covariance {
    pub weight: f64,
    pub means: Vec<f64>,
    /// Square and symmetric.
    pub matrix: Vec<f64>,
    pub with_target: Vec<f64>,
    pub target_mean: f64,
    pub target_variance: f64,
}

/// The sums of each fold's rows.
pub(super) struct Moments {
    /// NaN for a column that has shown no value yet.
    pub shifts: Vec<f64>,
    pub folds: Vec<Vec<f64>>,
}

impl Moments {
    pub fn zero(shape: &Shape, folds: usize) -> Self {
        Self { shifts: vec![f64::NAN; shape.shifted], folds: (0..folds).map(|_| vec![0.0; shape.len()]).collect() }
    }

    /// Adds other rows' sums.
    pub fn merge(&mut self, shape: &Shape, mut other: Self) {
        adopt(&mut self.shifts, &other.shifts);
        other.shift_to(shape, &self.shifts);
        for (ours, theirs) in self.folds.iter_mut().zip(&other.folds) {
            add(ours, theirs);
        }
    }

    /// Makes these the sums over all ranks.
    pub fn all_reduce(&mut self, shape: &Shape, worker: &Worker) -> Result<()> {
        let mut shifts = vec![f64::NAN; shape.shifted];
        worker.all_gather(&self.shifts)?.iter().for_each(|theirs| adopt(&mut shifts, theirs));
        self.shift_to(shape, &shifts);
        Ok(self.folds.iter_mut().try_for_each(|sums| worker.all_reduce_floats(sums))?)
    }

    pub fn shift_to(&mut self, shape: &Shape, shifts: &[f64]) {
        let by: Vec<f64> =
            self.shifts.iter().zip(shifts).map(|(old, new)| if old.is_nan() { 0.0 } else { old - new }).collect();
        if by.iter().any(|&by| by != 0.0) {
            self.folds.iter_mut().for_each(|sums| shape.translate(sums, &by));
        }
        self.shifts = shifts.to_vec();
    }

    /// The sums over every fold but `held_out`.
    pub fn total(&self, held_out: Option<usize>) -> Vec<f64> {
        let mut total = vec![0.0; self.folds[0].len()];
        for (_, sums) in self.folds.iter().enumerate().filter(|(fold, _)| Some(*fold) != held_out) {
            add(&mut total, sums);
        }
        total
    }

    /// Shifts the numbers and the target to their means, and measures the columns.
    pub fn centre(&mut self, shape: &Shape, layout: &Layout) -> Result<Scaling> {
        let (total, target) = (self.total(None), shape.shifted - 1);
        let weight = shape.weight(&total);
        let mean = |j: usize| {
            let present = weight - shape.pair(&total, j, j);
            let excess = if present > 0.0 { shape.dense(&total, shape.shifted, j) / present } else { 0.0 };
            if self.shifts[j].is_nan() { 0.0 } else { self.shifts[j] + excess }
        };
        let means: Vec<f64> = (0..shape.shifted).map(mean).collect();
        self.shift_to(shape, &means);
        let total = self.total(None);
        let variances: Vec<f64> = (0..shape.shifted).map(|j| shape.dense(&total, j, j) / weight).collect();
        super::scaling::check_totals(weight, variances[target])?;
        let level_weights: Vec<f64> = (shape.shifted..shape.sparse()).map(|at| shape.pair(&total, at, at)).collect();
        Scaling::new(layout, means[..target].to_vec(), &variances, &level_weights)
    }
}

/// Skips runs of zeros, such as the sums of flags that were never set, so that their pages never take up memory.
fn add(ours: &mut [f64], theirs: &[f64]) {
    for (ours, theirs) in ours.chunks_mut(512).zip(theirs.chunks(512)) {
        if theirs.iter().any(|&sum| sum != 0.0) {
            super::cpu::add_scaled(ours, 1.0, theirs);
        }
    }
}

/// Takes from `theirs` the shifts that `ours` lacks.
fn adopt(ours: &mut [f64], theirs: &[f64]) {
    ours.iter_mut().zip(theirs).filter(|(ours, _)| ours.is_nan()).for_each(|(ours, theirs)| *ours = *theirs);
}
