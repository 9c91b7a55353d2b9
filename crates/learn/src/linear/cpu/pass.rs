//! The fused pass of gradient descent: scores, losses and the gradient from one reading of the rows.

use std::array::from_fn;
use std::ops::Range;

use paceline_runtime::math::{exp, ln};
use paceline_runtime::prefetch;
use rayon::prelude::*;

use super::vectorised;
use crate::linear::{Loss, Matrix, Sums, TILE};

type Lanes = [f64; TILE];

/// The pieces depend on the rows and columns alone, and are added in order.
pub fn run(matrix: &Matrix, rows: Range<usize>, loss: Loss, coefficients: &[f64]) -> Sums {
    let tiles = rows.start / TILE..rows.end.div_ceil(TILE);
    // A piece must outweigh both waking a thread and the partial gradient that it returns.
    let least = (32_768 + 256 * coefficients.len()) / (TILE * (matrix.numbers + matrix.categories + 2));
    let each = least.max(tiles.len().div_ceil(256)).max(1);
    let piece = |index: usize| {
        let first = tiles.start + index * each;
        let piece = Piece { matrix, rows: rows.clone(), tiles: first..tiles.end.min(first + each), coefficients };
        match loss {
            Loss::Squared => vectorised!(piece.sum::<false>()),
            Loss::Logistic => vectorised!(piece.sum::<true>()),
        }
    };
    let pieces: Vec<Sums> = (0..tiles.len().div_ceil(each)).into_par_iter().map(piece).collect();
    let mut total = Sums::zero(coefficients.len());
    pieces.iter().for_each(|piece| total.add(piece));
    total
}

struct Piece<'a> {
    matrix: &'a Matrix,
    rows: Range<usize>,
    tiles: Range<usize>,
    coefficients: &'a [f64],
}

impl Piece<'_> {
    #[inline(always)]
    fn sum<const LOGISTIC: bool>(&self) -> Sums {
        let matrix = self.matrix;
        let (slopes, levels) = self.coefficients[1..].split_at(matrix.numbers);
        let mut sums = Sums::zero(self.coefficients.len());
        let (dense, by_level) = sums.0.split_at_mut(3 + matrix.numbers);
        // Four partial sums for each of the dense values.
        let mut partial = vec![[0.0; 4]; dense.len()];
        let (totals, gradient) = partial.split_at_mut(3);

        // Each turn adds one tile's gradient, from the cache, while it scores the next, from memory, so that memory is
        // never idle. The first turn has no residuals yet, and the last one's scores are dropped.
        let (mut residuals, mut behind) = ([0.0; TILE], self.tiles.start);
        for tile in self.tiles.clone() {
            let mut scores = sweep(matrix.tile(behind), &residuals, gradient, matrix.tile(tile), slopes);
            scores = from_fn(|lane| scores[lane] + self.coefficients[0]);
            if let Some(offsets) = &matrix.offsets {
                scores = from_fn(|lane| scores[lane] + offsets[tile][lane]);
            }
            for codes in matrix.tile_codes(tile) {
                scores.iter_mut().zip(codes).for_each(|(score, &code)| *score += levels[code as usize]);
            }
            let [losses, curvatures, slopes] = derivatives::<LOGISTIC>(&scores, &matrix.targets[tile]);
            let weights = self.weights(tile);
            add_products(&mut totals[0], &weights, &losses);
            add_products(&mut totals[1], &weights, &curvatures);
            add_products(&mut totals[2], &weights, &slopes);
            (residuals, behind) = (from_fn(|lane| weights[lane] * slopes[lane]), tile);
            for codes in matrix.tile_codes(tile) {
                residuals.iter().zip(codes).for_each(|(residual, &code)| by_level[code as usize] += residual);
            }
        }
        sweep(matrix.tile(behind), &residuals, gradient, matrix.tile(behind), slopes);

        dense.iter_mut().zip(partial).for_each(|(sum, [a, b, c, d])| *sum = (a + b) + (c + d));
        sums
    }

    /// A tile's weights, with zeros for the rows outside the range.
    #[inline(always)]
    fn weights(&self, tile: usize) -> Lanes {
        let mut weights = self.matrix.weights.as_ref().map_or([1.0; TILE], |weights| weights[tile]);
        if tile * TILE < self.rows.start || (tile + 1) * TILE > self.rows.end {
            weights = from_fn(|lane| if self.rows.contains(&(tile * TILE + lane)) { weights[lane] } else { 0.0 });
        }
        weights
    }
}

#[inline(always)]
fn sweep(behind: &[Lanes], residuals: &Lanes, gradient: &mut [[f64; 4]], ahead: &[Lanes], slopes: &[f64]) -> Lanes {
    let mut scores = [0.0; TILE];
    for (((behind, sum), ahead), slope) in behind.iter().zip(gradient).zip(ahead).zip(slopes) {
        prefetch_next_window(ahead);
        add_products(sum, residuals, behind);
        scores = from_fn(|lane| scores[lane] + slope * ahead[lane]);
    }
    scores
}

/// Asks for one column's worth of the 64 KiB after those that hold `column`, from each quarter of them in turn. A core
/// draws half as much again from four distant streams as from one.
#[inline(always)]
fn prefetch_next_window(column: &Lanes) {
    const WINDOW: usize = 64 << 10;
    const COLUMN: usize = size_of::<Lanes>();
    let place = |address: usize| {
        let turn = address % WINDOW / COLUMN;
        (address & !(WINDOW - 1)).wrapping_add(WINDOW + turn % 4 * (WINDOW / 4) + turn / 4 * COLUMN)
    };
    let wanted = column.as_ptr().cast::<u8>().map_addr(place);
    prefetch(wanted);
    prefetch(wanted.wrapping_add(COLUMN / 2));
}

#[inline(always)]
fn add_products(sums: &mut [f64; 4], a: &Lanes, b: &Lanes) {
    let product = |lane: usize| a[lane] * b[lane];
    *sums = from_fn(|i| sums[i] + ((product(i) + product(i + 4)) + (product(i + 8) + product(i + 12))));
}

/// Each row's loss, and its second and first derivatives in the score.
#[inline(always)]
fn derivatives<const LOGISTIC: bool>(scores: &Lanes, targets: &Lanes) -> [Lanes; 3] {
    let (mut losses, mut curvatures, mut slopes) = ([0.0; TILE], [1.0; TILE], [0.0; TILE]);
    for lane in 0..TILE {
        let (score, target) = (scores[lane], targets[lane]);
        if LOGISTIC {
            // The odds of the less likely class, which cannot overflow.
            let odds = exp(-score.abs());
            let likelier = 1.0 / (1.0 + odds);
            losses[lane] = (if score > 0.0 { score } else { 0.0 } - target * score) + ln(1.0 + odds);
            curvatures[lane] = odds * likelier * likelier;
            slopes[lane] = if score > 0.0 { likelier } else { odds * likelier } - target;
        } else {
            slopes[lane] = score - target;
            losses[lane] = 0.5 * slopes[lane] * slopes[lane];
        }
    }
    [losses, curvatures, slopes]
}
