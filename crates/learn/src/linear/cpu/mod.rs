//! The linear kernels on the CPU.
//!
//! They are plain loops over short arrays, compiled once for any processor and once for AVX2. No multiplication is
//! fused with an addition, so both give the same bits.

mod gram;
mod pass;

use std::ops::Range;

use rayon::prelude::*;

use super::{LinearDevice, LinearModel, LoadedMatrix, Loss, Matrix, RowBlock, Sums, Term};
use crate::Result;

/// The job's threads as a [`LinearDevice`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Cpu;

impl LinearDevice for Cpu {
    fn gram_rows(&self, _: usize) -> usize {
        // Three panels fit the first-level cache, and a length that is no power of two spreads them over its sets.
        264
    }

    fn add_gram(&self, block: &RowBlock, gram: &mut [f64]) -> Result<()> {
        vectorised!(gram::add(block, gram));
        Ok(())
    }

    fn hold<'a>(&'a self, matrix: &'a Matrix) -> Result<Box<dyn LoadedMatrix + 'a>> {
        Ok(Box::new(matrix))
    }

    fn score(&self, model: &LinearModel, columns: &[Vec<f64>], scores: &mut [f64]) -> Result<()> {
        const ROWS: usize = 2048;
        let piece = |(index, scores): (usize, &mut [f64])| vectorised!(score(model, columns, index * ROWS, scores));
        // A caller that scores a few rows need not start a job's threads first.
        if rayon::current_thread_index().is_some() {
            scores.par_chunks_mut(ROWS).enumerate().with_min_len(8).for_each(piece);
        } else {
            scores.chunks_mut(ROWS).enumerate().for_each(piece);
        }
        Ok(())
    }
}

impl LoadedMatrix for &Matrix {
    fn pass(&mut self, rows: Range<usize>, loss: Loss, coefficients: &[f64]) -> Result<Sums> {
        Ok(pass::run(self, rows, loss, coefficients))
    }
}

#[inline(always)]
fn score(model: &LinearModel, columns: &[Vec<f64>], first: usize, scores: &mut [f64]) {
    scores.fill(model.intercept);
    for (term, column) in model.terms.iter().zip(columns) {
        let rows = scores.iter_mut().zip(&column[first..]);
        match *term {
            // Rebuilding the term shows the compiler that its kind does not change within the loop.
            Term::Number { slope, mean } => {
                rows.for_each(|(sum, &value)| *sum += Term::Number { slope, mean }.of(value))
            }
            Term::Category { .. } => rows.for_each(|(sum, &value)| *sum += term.of(value)),
        }
    }
}

/// Evaluates an expression with AVX2 if the processor has it. Only what is inlined into it gains.
macro_rules! vectorised {
    ($work:expr) => {
        paceline_runtime::vectorised(
            #[inline(always)]
            || $work,
        )
    };
}
pub(super) use vectorised;

/// Adds `scale` times `from` to `to`.
#[inline(always)]
pub(super) fn add_scaled(to: &mut [f64], scale: f64, from: &[f64]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to += scale * from;
    }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
