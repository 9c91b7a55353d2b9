//! Ordered target statistics: what a category, or a combination, says of the target, without a row ever seeing its own.
//!
//! The training rows are dealt to blocks, and a row's statistic comes from the blocks before its own. Copies and groups share
//! a block, and with a time the blocks are periods, so a row is told nothing that a new one would not be. A holdout is the last
//! block. The model keeps the statistics of all the blocks that it learns from, for new rows to look up.
//! Where a row validates in a fold, it stands for a new row, and so its statistic comes from all the other folds.
//!
//! Sums are integers, so they are the same on any threads and ranks.

use paceline_job::Result;
use paceline_runtime::{Reduce, Worker};

use crate::constructed::{Key, Lookup};

/// The blocks of the rows that train. A holdout's rows are in one more.
pub const BLOCKS: u8 = 32;

/// A cell's mean is drawn toward that of all rows as if by some more of them: so many at the least, and at the most.
const PRIOR_ROWS: (f64, f64) = (0.5, 50.0);

/// A typical row's weight in the sums, and the most that any row counts for.
const UNIT: f64 = (1 << 20) as f64;
const HEAVIEST: f64 = 100.0;

/// What is averaged: for each statistic, a function of the target from -1 to 1 whose mean is near 0.
#[derive(Debug, Clone)]
pub enum Measures {
    /// A number's distance from `centre`, over `reach`.
    Amount {
        /// The mean.
        centre: f64,
        /// The greatest distance that counts.
        reach: f64,
    },
    /// For some classes, whether it is that one, less the class's share.
    Classes(Vec<(usize, f64)>),
}

/// A rank's rows, as statistics need them.
pub struct Blocked {
    /// The rows of each block.
    blocks: Vec<Vec<u32>>,
    /// Each row's weight, and then each of its weighted measures.
    terms: Vec<i32>,
    width: usize,
    /// The blocks that the model learns from.
    learned: usize,
    /// The rows that validate in each fold, unless the blocks already put those last.
    folds: Vec<Vec<u32>>,
}

/// What some keys say of the target.
pub struct CellStatistics {
    /// The table for new rows. Its columns are each statistic, and then the cell's weight.
    pub lookup: Lookup,
    /// Each statistic's value for each of the rank's rows.
    pub ordered: Vec<Vec<f32>>,
    /// The same from the folds in which the row does not validate; empty if there are no folds.
    pub out_of_fold: Vec<Vec<f32>>,
    /// The variance within cells over that between them, for the most telling statistic.
    pub noise: f64,
}

impl Measures {
    /// The most classes that get a statistic: the commonest, of which two need only one.
    const MOST_CLASSES: usize = 4;

    /// Those that suit a sample of the targets, which are class numbers if there are `classes`.
    pub fn of(targets: &[f64], classes: Option<usize>) -> Self {
        let (mut sorted, count) = (targets.to_vec(), targets.len().max(1) as f64);
        sorted.resize(sorted.len().max(1), 0.0);
        sorted.sort_unstable_by(f64::total_cmp);
        let Some(classes) = classes else {
            let [low, high] = [sorted.len() / 500, sorted.len() - 1 - sorted.len() / 500].map(|at| sorted[at]);
            let [low, high] = if low < high { [low, high] } else { [sorted[0], sorted[sorted.len() - 1]] };
            let centre = sorted.iter().map(|target| target.clamp(low, high)).sum::<f64>() / count;
            return Self::Amount { centre, reach: (high - centre).max(centre - low).max(f64::MIN_POSITIVE) };
        };
        let mut shares: Vec<_> =
            sorted.chunk_by(|a, b| a == b).map(|same| (same[0] as usize, same.len() as f64 / count)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares.truncate(if classes == 2 { 1 } else { Self::MOST_CLASSES });
        Self::Classes(shares)
    }

    fn count(&self) -> usize {
        if let Self::Classes(shares) = self { shares.len() } else { 1 }
    }

    fn at(&self, which: usize, target: f64) -> f64 {
        match self {
            Self::Amount { centre, reach } => ((target - centre) / reach).clamp(-1.0, 1.0),
            Self::Classes(shares) => f64::from(target as usize == shares[which].0) - shares[which].1,
        }
    }
}

impl Blocked {
    /// Each row has a block, a target, and a weight as a multiple of a typical row's. The model learns from the holdout's block
    /// only if `learns_all`.
    pub fn new(rows: impl Iterator<Item = (u8, f64, f64)>, measures: &Measures, learns_all: bool) -> Self {
        let (mut blocks, mut terms) = (vec![Vec::new(); usize::from(BLOCKS) + 1], Vec::new());
        for (row, (block, target, weight)) in (0..).zip(rows) {
            let weight = weight.min(HEAVIEST) * UNIT;
            blocks[usize::from(block)].push(row);
            terms.push(weight.round() as i32);
            terms.extend((0..measures.count()).map(|which| (weight * measures.at(which, target)).round() as i32));
        }
        let learned = usize::from(BLOCKS) + usize::from(learns_all);
        Self { blocks, terms, width: 1 + measures.count(), learned, folds: Vec::new() }
    }

    /// The same, where each fold validates these rows.
    pub fn in_folds(self, folds: Vec<Vec<u32>>) -> Self {
        Self { folds, ..self }
    }

    /// Adds these rows' terms to the sums of their cells.
    fn add(&self, rows: &[u32], places: &[u32], sums: &mut [i64]) {
        for &row in rows {
            let terms = &self.terms[row as usize * self.width..][..self.width];
            let sums = &mut sums[places[row as usize] as usize * self.width..];
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += i64::from(term));
        }
    }

    /// The statistics of these rows, which lie in `cells`.
    pub fn statistics(&self, keys: Vec<Key>, cells: &[u64], worker: &Worker) -> Result<CellStatistics> {
        let distinct = |mut cells: Vec<u64>| {
            cells.sort_unstable();
            cells.dedup();
            cells
        };
        let local = Vec::from_iter(foldhash::HashSet::from_iter(cells.iter().copied()));
        let listed = distinct(worker.all_gather(&local)?.concat());
        let (width, count, lookup) = (self.width, listed.len() + 1, Lookup::new(keys, listed, Vec::new()));
        let places: Vec<u32> = cells.iter().map(|&cell| lookup.place(cell) as u32).collect();
        let priors = self.priors(&places, count, worker)?;
        let mean =
            |sums: &[i64], which: usize| (sums[1 + which] as f64 / (sums[0] as f64 + priors[which] * UNIT)) as f32;

        let look_up = |rows: &[u32], sums: &[i64], columns: &mut [Vec<f32>]| {
            for &row in rows {
                let sums = &sums[places[row as usize] as usize * width..][..width];
                columns.iter_mut().enumerate().for_each(|(which, column)| column[row as usize] = mean(sums, which));
            }
        };

        let (mut sums, mut ordered) = (vec![0; count * width], vec![vec![0.0; cells.len()]; width - 1]);
        let mut more = vec![0; if worker.ranks() > 1 { sums.len() } else { 0 }];
        for (block, rows) in self.blocks.iter().enumerate() {
            look_up(rows, &sums, &mut ordered);
            if block < self.learned {
                self.add(rows, &places, if more.is_empty() { &mut sums } else { &mut more });
            }
            if !more.is_empty() {
                worker.all_reduce(&mut more, Reduce::Sum)?;
                sums.iter_mut().zip(&mut more).for_each(|(sum, more)| *sum += std::mem::take(more));
            }
        }
        let mut out_of_fold = if self.folds.is_empty() { Vec::new() } else { ordered.clone() };
        for rows in &self.folds {
            let mut others = vec![0; sums.len()];
            self.add(rows, &places, &mut others);
            worker.all_reduce(&mut others, Reduce::Sum)?;
            others.iter_mut().zip(&sums).for_each(|(own, all)| *own = all - *own);
            look_up(rows, &others, &mut out_of_fold);
        }
        let means = (0..width - 1).map(|which| sums.chunks(width).map(|sums| mean(sums, which)).collect());
        let weights = sums.chunks(width).map(|sums| (sums[0] as f64 / UNIT) as f32).collect();
        let noise = priors.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(CellStatistics {
            lookup: lookup.with_columns(means.chain([weights]).collect()),
            ordered,
            out_of_fold,
            noise,
        })
    }

    /// For each statistic, the variance within cells over that between them, by analysis of variance. That many rows at the
    /// mean of all make a cell's mean the best guess of its next row.
    fn priors(&self, places: &[u32], cells: usize, worker: &Worker) -> Result<Vec<f64>> {
        // Each cell's sums, and then the sums of squares.
        let (width, mut sums) = (self.width, vec![0; (cells + 1) * self.width]);
        for &row in self.blocks[..usize::from(BLOCKS)].iter().flatten() {
            let terms = &self.terms[row as usize * width..][..width];
            for (at, &term) in terms.iter().enumerate() {
                sums[places[row as usize] as usize * width + at] += i64::from(term);
                sums[cells * width + at] += i64::from(term).pow(2) / i64::from(terms[0].max(1));
            }
        }
        worker.all_reduce(&mut sums, Reduce::Sum)?;
        let (by_cell, squares) = sums.split_at(cells * width);
        let occupied = || by_cell.chunks(width).filter(|sums| sums[0] > 0).map(|sums| (sums[0] as f64 / UNIT, sums));
        let (rows, cells) = (squares[0] as f64 / UNIT, occupied().count() as f64);
        let prior = |at: usize| {
            let between: f64 = occupied().map(|(weight, sums)| (sums[at] as f64 / UNIT).powi(2) / weight).sum();
            let within = (squares[at] as f64 / UNIT - between) / (rows - cells);
            let spread =
                (between - cells * within) / (rows - occupied().map(|(weight, _)| weight * weight).sum::<f64>() / rows);
            if spread > 0.0 && within >= 0.0 && rows > cells {
                (within / spread).clamp(PRIOR_ROWS.0, PRIOR_ROWS.1)
            } else {
                PRIOR_ROWS.1
            }
        };
        Ok((1..width).map(prior).collect())
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;

    #[test]
    fn out_of_its_fold_a_statistic_is_the_shrunken_mean_of_all_the_other_folds() {
        let (cells, target) = (Vec::from_iter((0..300).map(|row| row % 7)), |row: u32| f64::from(row % 7 < row % 11));
        let rows = (0..300).map(|row| ((row % u32::from(BLOCKS)) as u8, target(row), 1.0));
        let folds = (0..3).map(|fold| (fold..300).step_by(3).collect()).collect();
        let rows = Blocked::new(rows, &Measures::Classes(vec![(1, 0.5)]), true).in_folds(folds);
        let found = rows.statistics(vec![Key { feature: 0, cuts: None }], &cells, &Worker::alone()).unwrap();
        for row in 0..300 {
            let others = (0..300).filter(|other| other % 7 == row % 7 && other % 3 != row % 3);
            let mean = others.clone().map(|row| target(row) - 0.5).sum::<f64>() / (others.count() as f64 + found.noise);
            assert!((f64::from(found.out_of_fold[0][row as usize]) - mean).abs() < 1e-6);
        }
    }

    #[test]
    fn a_statistic_is_the_shrunken_mean_of_the_earlier_blocks() {
        let stream = Stream::new(0, 0, "rows");
        let draw = |purpose: u64, below: u64| {
            (0..500).map(|row| stream.branch(purpose).below(row, below)).collect::<Vec<u64>>()
        };
        let (cells, blocks, targets) = (draw(0, 12), draw(1, u64::from(BLOCKS) + 1), draw(2, 2));
        let measures = Measures::Classes(vec![(1, 0.5)]);
        let naive = |cell: u64, before: u64, prior: f64| {
            let rows = (0..500).filter(|&row| cells[row] == cell && blocks[row] < before);
            rows.clone().map(|row| targets[row] as f64 - 0.5).sum::<f64>() / (rows.count() as f64 + prior)
        };
        for learns_all in [false, true] {
            let rows =
                Blocked::new((0..500).map(|row| (blocks[row] as u8, targets[row] as f64, 1.0)), &measures, learns_all);
            let CellStatistics { lookup, ordered, .. } =
                rows.statistics(vec![Key { feature: 0, cuts: None }], &cells, &Worker::alone()).unwrap();
            let prior =
                rows.priors(&Vec::from_iter(cells.iter().map(|&cell| cell as u32)), 13, &Worker::alone()).unwrap()[0];
            assert!(prior > 20.0, "the cells mean nothing");
            assert!(
                (0..500).all(|row| (f64::from(ordered[0][row]) - naive(cells[row], blocks[row], prior)).abs() < 1e-6)
            );
            let kept = |cell: u64| f64::from(lookup.columns()[0][lookup.place(cell)]);
            assert!(
                (0..13)
                    .all(|cell| (kept(cell) - naive(cell, u64::from(BLOCKS) + u64::from(learns_all), prior)).abs()
                        < 1e-6)
            );
        }
    }
}
