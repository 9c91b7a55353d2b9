//! The seam through which a device plugs into the linear learners.

use std::ops::Range;

use super::{LinearModel, Matrix};
use crate::Result;

/// What a linear learner minimises.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Loss {
    /// Half the squared difference between the score and the target.
    #[default]
    Squared,
    /// The log loss of a target from 0 to 1, where the score is the log of the odds.
    Logistic,
}

impl Loss {
    /// The name of what [`Loss::metric`] gives.
    pub fn metric_name(self) -> &'static str {
        match self {
            Self::Squared => "mse",
            Self::Logistic => "logloss",
        }
    }

    /// A mean loss as it is reported: the mean squared error, or the log loss.
    pub fn metric(self, mean_loss: f64) -> f64 {
        match self {
            Self::Squared => 2.0 * mean_loss,
            Self::Logistic => mean_loss,
        }
    }
}

/// The kernels of the linear learners.
pub trait LinearDevice: Sync {
    /// How many rows of `width` columns to gather for each call of [`LinearDevice::add_gram`].
    fn gram_rows(&self, width: usize) -> usize;

    /// Adds the dot product of columns `i` and `j` to `gram[i * width + j]`, for each `j <= i`. What it leaves above
    /// the diagonal means nothing. Several threads call it at once.
    fn add_gram(&self, block: &RowBlock, gram: &mut [f64]) -> Result<()>;

    /// Takes in the rows, for many passes over them.
    fn hold<'a>(&'a self, matrix: &'a Matrix) -> Result<Box<dyn LoadedMatrix + 'a>>;

    /// Writes each row's score: the intercept, with the terms added in order.
    fn score(&self, model: &LinearModel, columns: &[Vec<f64>], scores: &mut [f64]) -> Result<()>;
}

/// A [`Matrix`] on a device.
pub trait LoadedMatrix {
    /// Scores `rows` and sums their losses and gradients, reading each row once.
    ///
    /// `coefficients` holds the intercept, then one value for each number, then one for each indicator.
    fn pass(&mut self, rows: Range<usize>, loss: Loss, coefficients: &[f64]) -> Result<Sums>;
}

/// Weighted sums over rows, in one array so that they travel together: the loss, its second derivative in the score,
/// and then its derivative in each coefficient.
#[derive(Debug, Clone, PartialEq)]
pub struct Sums(pub Vec<f64>);

impl Sums {
    /// The sums over no rows.
    pub fn zero(coefficients: usize) -> Self {
        Self(vec![0.0; 2 + coefficients])
    }

    /// The loss.
    pub fn loss(&self) -> f64 {
        self.0[0]
    }

    /// The loss's second derivative in the intercept.
    pub fn curvature(&self) -> f64 {
        self.0[1]
    }

    /// The loss's derivative in each coefficient.
    pub fn gradient(&self) -> &[f64] {
        &self.0[2..]
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, other)| *sum += other);
    }
}

/// The columns in one panel of a [`RowBlock`].
pub const PANEL: usize = 4;

/// Dense rows, stored as panels of four columns so that a kernel reads each panel as one stream.
#[derive(Debug, Clone)]
pub struct RowBlock {
    values: Vec<[f64; PANEL]>,
    panels: usize,
    capacity: usize,
    rows: usize,
}

impl RowBlock {
    /// Room for `capacity` rows of `panels` panels.
    pub fn new(panels: usize, capacity: usize) -> Self {
        Self { values: vec![[0.0; PANEL]; panels * capacity], panels, capacity, rows: 0 }
    }

    /// The number of panels.
    pub fn panels(&self) -> usize {
        self.panels
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many more rows fit.
    pub fn room(&self) -> usize {
        self.capacity - self.rows
    }

    /// Changes the number of rows. New rows hold old values until they are written.
    pub fn set_rows(&mut self, rows: usize) {
        assert!(rows <= self.capacity);
        self.rows = rows;
    }

    /// Each row's four values in one panel.
    #[inline]
    pub fn panel(&self, panel: usize) -> &[[f64; PANEL]] {
        &self.values[panel * self.capacity..][..self.rows]
    }

    /// The same, to write.
    #[inline]
    pub fn panel_mut(&mut self, panel: usize) -> &mut [[f64; PANEL]] {
        &mut self.values[panel * self.capacity..][..self.rows]
    }
}
