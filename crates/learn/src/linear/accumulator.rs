//! Summing rows into [`Moments`], on many threads and in memory that does not grow with the rows.

use std::array::from_fn;

use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use super::cpu::vectorised;
use super::layout::Layout;
use super::moments::{Moments, Shape};
use super::{LinearDevice, PANEL, Result, RowBlock};

/// The most that the sums of the shares in progress may take, unless one alone takes more.
const BUDGET_BYTES: usize = 1 << 30;

/// The rows below which a share's work does not outweigh merging its sums.
pub(super) const SHARE_ROWS: usize = 32_768;

/// Some rows, by column.
pub(super) struct Columns<'a> {
    /// The numbers and then the target.
    pub shifted: Vec<&'a [f64]>,
    /// The numbers that may have missing values.
    pub gaps: Vec<usize>,
    /// Each category's indicator.
    pub indicators: Vec<Vec<u32>>,
    pub weights: Option<&'a [f64]>,
}

/// What summing `rows` rows costs.
pub(super) fn cost(layout: &Layout, rows: u64) -> Cost {
    crate::cost::gram(rows, layout.numbers.len() + layout.categories.len())
}

/// The sums of each of `folds` folds over all ranks. `fill` adds one of this rank's `shares` to an accumulator.
///
/// Shares are summed side by side, but merged in order.
pub(super) fn sum_shares(
    worker: &Worker,
    device: &dyn LinearDevice,
    shape: &Shape,
    (folds, shares): (usize, usize),
    fill: impl Fn(usize, &mut Accumulator) -> Result<()> + Sync,
) -> Result<Moments> {
    let at_once = (BUDGET_BYTES / (8 * folds * shape.len())).clamp(1, 16 * rayon::current_num_threads());
    let mut total = Moments::zero(shape, folds);
    let sum = |share| {
        let mut accumulator = Accumulator::new(device, shape, folds);
        fill(share, &mut accumulator)?;
        (0..folds).try_for_each(|fold| accumulator.flush(fold)).map(|()| accumulator.moments)
    };
    // Large sums are not worth holding for threads that have yet to come free.
    let at_once = if folds * shape.len() > 1 << 17 { at_once.min(rayon::current_num_threads()) } else { at_once };
    for first in (0..shares).step_by(at_once) {
        let wave = (first..shares.min(first + at_once)).into_par_iter().with_max_len(1);
        for moments in wave.map(sum).collect::<Vec<_>>() {
            total.merge(shape, moments?);
        }
    }
    total.all_reduce(shape, worker)?;
    Ok(total)
}

/// One thread's sums. The dense columns wait in a block for each fold until the device has enough to multiply.
pub(super) struct Accumulator<'a> {
    device: &'a dyn LinearDevice,
    shape: &'a Shape,
    moments: Moments,
    /// Rows times the square roots of their weights, whose plain Gram matrix is the weighted one.
    blocks: Vec<RowBlock>,
}

impl<'a> Accumulator<'a> {
    fn new(device: &'a dyn LinearDevice, shape: &'a Shape, folds: usize) -> Self {
        let block = |_| RowBlock::new(shape.width / PANEL, device.gram_rows(shape.width));
        Self { device, shape, moments: Moments::zero(shape, folds), blocks: (0..folds).map(block).collect() }
    }

    /// Adds each row to the fold that `fold_of` gives for its index.
    pub fn add(&mut self, columns: &Columns, fold_of: impl Fn(usize) -> usize) -> Result<()> {
        // Short enough to stay in the cache while each fold picks out its rows.
        const RUN: usize = 1024;
        let rows = columns.shifted[0].len();
        let counts = |row: &usize| columns.weights.is_none_or(|weights| weights[*row] > 0.0);
        for (shift, column) in self.moments.shifts.iter_mut().zip(&columns.shifted).filter(|(shift, _)| shift.is_nan())
        {
            *shift = median((0..rows).filter(counts).map(|row| column[row]).filter(|value| !value.is_nan()));
        }
        let mut members = vec![Vec::with_capacity(RUN); self.blocks.len()];
        for first in (0..rows).step_by(RUN) {
            (first..rows.min(first + RUN)).filter(counts).for_each(|row| members[fold_of(row)].push(row));
            for (fold, members) in members.iter_mut().enumerate() {
                let mut waiting = members.as_slice();
                while !waiting.is_empty() {
                    let (now, later) = waiting.split_at(self.blocks[fold].room().min(waiting.len()));
                    vectorised!(self.append(fold, columns, now));
                    if self.blocks[fold].room() == 0 {
                        self.flush(fold)?;
                    }
                    waiting = later;
                }
                members.clear();
            }
        }
        Ok(())
    }

    fn flush(&mut self, fold: usize) -> Result<()> {
        let (block, width) = (&mut self.blocks[fold], self.shape.width);
        if block.rows() > 0 {
            self.device.add_gram(block, &mut self.moments.folds[fold][..width * width])?;
        }
        block.set_rows(0);
        Ok(())
    }

    #[inline(always)]
    fn append(&mut self, fold: usize, columns: &Columns, rows: &[usize]) {
        let (block, shifts, ones) = (&mut self.blocks[fold], &self.moments.shifts, self.shape.shifted);
        let first = block.rows();
        block.set_rows(first + rows.len());
        let roots: Vec<f64> = match columns.weights {
            Some(weights) => rows.iter().map(|&row| weights[row].sqrt()).collect(),
            None => vec![1.0; rows.len()],
        };
        for panel in 0..block.panels() {
            // The ones and the padding read the first column with a shift of NaN, and so always take their fallback.
            let column = |lane: usize| panel * PANEL + lane;
            let length = columns.shifted[0].len();
            let from: [&[f64]; PANEL] =
                from_fn(|i| &columns.shifted.get(column(i)).unwrap_or(&columns.shifted[0])[..length]);
            let shifts: [f64; PANEL] = from_fn(|i| shifts.get(column(i)).copied().unwrap_or(f64::NAN));
            let fallbacks: [f64; PANEL] = from_fn(|i| f64::from(column(i) == ones));
            for ((to, &row), root) in block.panel_mut(panel)[first..].iter_mut().zip(rows).zip(&roots) {
                let values: [f64; PANEL] = from_fn(|i| from[i][row] - shifts[i]);
                *to = from_fn(|i| root * if values[i].is_nan() { fallbacks[i] } else { values[i] });
            }
        }
        if columns.gaps.len() + columns.indicators.len() == 0 {
            return;
        }
        let (sums, mut active) = (&mut self.moments.folds[fold], Vec::new());
        for (place, (&row, root)) in (first..).zip(rows.iter().zip(&roots)) {
            active.clear();
            active.extend(columns.gaps.iter().filter(|&&number| columns.shifted[number][row].is_nan()));
            active.extend(columns.indicators.iter().map(|indicators| ones + indicators[row] as usize));
            for (count, &sparse) in active.iter().enumerate() {
                for (panel, sums) in sums[self.shape.line(sparse)].as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                    let values = block.panel(panel)[place];
                    *sums = from_fn(|i| sums[i] + root * values[i]);
                }
                let partners = &mut sums[self.shape.partners(sparse)];
                active[..count].iter().for_each(|&earlier| partners[earlier] += root * root);
            }
        }
    }
}

/// The median of the first few values, or NaN. Being one of the values, it shifts a constant column to exactly zero.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sample: Vec<f64> = values.take(63).collect();
    sample.sort_by(f64::total_cmp);
    sample.get(sample.len() / 2).copied().unwrap_or(f64::NAN)
}
