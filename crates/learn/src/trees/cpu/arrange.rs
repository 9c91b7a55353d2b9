//! Puts like rows side by side, before any tree grows.
//!
//! A small node's rows lie all over a table, and each costs its own cache lines. But a model's trees keep making much
//! the same splits. So once the rows are sorted by their leaves in one trial tree, later nodes lie in runs, and have
//! no rows at all in most blocks. Sums are exact and draws follow a row's number, so the order cannot change a model,
//! and each rank finds its own.

use std::ops::Range;

use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use super::Cpu;
use super::bits::SLACK;
use super::block::MOST_ROWS;
use super::partitioner::RowPartitioner;
use crate::Result;
use crate::binning::{Binned, Column};
use crate::rows::RowNumbers;
use crate::trees::TreeParams;
use crate::trees::device::{Objective, Problem, Roles};
use crate::trees::fixed::Hessians;
use crate::trees::grow::Grower;
use crate::trees::tree::{ROOT, Tree};

/// Rows are sorted in stretches of this many, which stay in cache meanwhile. Longer ones gain no more.
const STRETCH: usize = 1 << 19;

/// The rows that the trial tree learns from. A table of under twice as many is in cache anyway.
const SAMPLE: usize = 1 << 15;

pub fn arrange(rows: &mut Binned, worker: &Worker) -> Result<()> {
    if rows.training < 2 * SAMPLE || rows.columns.iter().any(Column::is_sparse) {
        return Ok(());
    }
    worker.superstep("bin", Cost::default(), || {
        let tree = trial_tree(&sample(rows))?;
        let mut sources = vec![0; rows.training];
        sources.par_chunks_mut(STRETCH).enumerate().for_each(|(stretch, out)| {
            by_leaves(&rows.columns, &tree, stretch * STRETCH..stretch * STRETCH + out.len(), out);
        });
        rows.columns.par_iter_mut().for_each(|column| match column {
            Column::Narrow(bins) => permute(bins, &sources),
            Column::Wide(bins) => permute(bins, &sources),
            Column::Sparse(_) => unreachable!("a sparse table is left as it is"),
        });
        for floats in [&mut rows.targets]
            .into_iter()
            .chain(&mut rows.other_targets)
            .chain(&mut rows.weights)
            .chain(&mut rows.starts)
        {
            permute(floats, &sources);
        }
        if !rows.queries.is_empty() {
            permute(&mut rows.queries, &sources);
        }
        rows.numbers.reorder(sources);
        Ok(())
    })
}

/// One row from each of [`SAMPLE`] even parts of the training rows, without weights or starts.
fn sample(rows: &Binned) -> Binned {
    fn pick<T: Copy>(all: &[T], picked: &[usize]) -> Vec<T> {
        picked.iter().map(|&row| all[row]).collect()
    }
    let (stream, step) = (Stream::new(0, 0, "arrange"), (rows.training / SAMPLE) as u64);
    let first = |part: u64| part * rows.training as u64 / SAMPLE as u64;
    let picked: Vec<usize> = (0..SAMPLE as u64).map(|part| (first(part) + stream.below(part, step)) as usize).collect();
    let columns = rows.columns.par_iter().map(|column| match column {
        Column::Narrow(bins) => Column::Narrow(pick(bins, &picked)),
        Column::Wide(bins) => Column::Wide(pick(bins, &picked)),
        Column::Sparse(_) => unreachable!("a sparse table is left as it is"),
    });
    Binned {
        staged: None,
        bins: rows.bins.clone(),
        columns: columns.collect(),
        targets: pick(&rows.targets, &picked),
        other_targets: Vec::new(),
        queries: Vec::new(),
        weights: None,
        starts: Vec::new(),
        numbers: RowNumbers::of(&[]),
        training: SAMPLE,
    }
}

/// A regression on the target serves for every loss: for classes, it is on their numbers.
fn trial_tree(rows: &Binned) -> Result<Tree> {
    let (roles, alone) = (Roles::new(rows, |_| false), Worker::alone());
    let params = TreeParams { depth: 8, min_leaf_rows: 4, ..TreeParams::default() };
    let problem = Problem { rows, roles: &roles, outputs: 1, hessians: Hessians::Unit };
    let mut grower = Grower::new(&Cpu, problem, &params, &alone)?;
    let centre = rows.targets.iter().sum::<f64>() / rows.rows() as f64;
    let scales = grower.gradients(Objective::Mean { centre, bootstrap: None }, &alone)?;
    grower.grow(0, scales[0], Stream::new(0, 0, "arrange"), &alone)
}

/// Lists the rows leaf after leaf, from left to right.
fn by_leaves(columns: &[Column], tree: &Tree, rows: Range<usize>, out: &mut [u32]) {
    let fresh_room = || vec![0; MOST_ROWS + SLACK];
    let partition = |room: &mut Vec<u16>, start: usize| {
        let mut partitioner = RowPartitioner::new(start..rows.end.min(start + MOST_ROWS));
        partitioner.reset();
        for ((node, step), split) in (0..).zip(&tree.steps).zip(&tree.splits) {
            if let Some(split) = split {
                partitioner.split(node, step.left, &columns[split.feature as usize], &split.rule, room);
            }
        }
        (start as u32, partitioner)
    };
    let blocks: Vec<_> = rows.clone().into_par_iter().step_by(MOST_ROWS).map_init(fresh_room, partition).collect();
    let (mut open, mut out, mut room) = (vec![ROOT], out.iter_mut(), fresh_room());
    while let Some(node) = open.pop() {
        let left = tree.steps[node as usize].left;
        if left != 0 {
            open.extend([left + 1, left]);
            continue;
        }
        for (start, partitioner) in &blocks {
            let listed = partitioner.list(node, None, true, &mut room);
            listed.iter().zip(&mut out).for_each(|(&row, out)| *out = start + u32::from(row));
        }
    }
}

/// Gives each of the first rows the value that its source had, which is in the same stretch.
fn permute<T: Copy + Send>(all: &mut [T], sources: &[u32]) {
    all[..sources.len()].par_chunks_mut(STRETCH).zip(sources.par_chunks(STRETCH)).for_each(|(stretch, sources)| {
        let before = stretch.to_vec();
        stretch.iter_mut().zip(sources).for_each(|(value, &source)| *value = before[source as usize % STRETCH]);
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binning::Bins;

    #[test]
    fn every_row_stays_whole_and_like_rows_meet() {
        let (training, all) = (STRETCH as u64 + 5001, STRETCH as u64 + 5184);
        for parts in [vec![7..9, 9..7 + training], vec![3..100_003, 900_000..800_000 + training]] {
            let numbers = RowNumbers::of(&parts).within(0..all as usize);
            let floats = |of: fn(u64) -> u64| numbers.iter().map(|&number| of(number) as f64).collect();
            let narrow = Column::Narrow(numbers.iter().map(|number| (number % 5) as u8).collect());
            let wide = Column::Wide(numbers.iter().map(|number| (number % 301) as u16).collect());
            let mut rows = Binned {
                staged: None,
                bins: vec![Bins::Category(4), Bins::Category(300)],
                columns: vec![narrow, wide],
                targets: floats(|number| number % 5),
                other_targets: vec![floats(|number| 4 * number)],
                queries: numbers.clone(),
                weights: Some(floats(|number| number)),
                starts: vec![floats(|number| 2 * number), floats(|number| 3 * number)],
                numbers: RowNumbers::of(&parts),
                training: training as usize,
            };
            arrange(&mut rows, &Worker::alone()).unwrap();

            let mut moved = rows.numbers.within(0..all as usize);
            for (row, &number) in moved.iter().enumerate() {
                let floats = [rows.targets[row], rows.weight(row), rows.starts[0][row], rows.starts[1][row]];
                assert_eq!(floats, [number % 5, number, 2 * number, 3 * number].map(|whole| whole as f64));
                assert_eq!([0, 1].map(|f| u64::from(rows.columns[f].bin(row))), [number % 5, number % 301]);
                assert_eq!(
                    [rows.numbers.at(row), rows.queries[row], rows.other_targets[0][row] as u64 / 4],
                    [number; 3]
                );
            }
            assert_eq!(rows.targets[..rows.training].chunk_by(|a, b| a == b).count(), 10, "five in each stretch");
            moved[..rows.training].sort_unstable();
            assert!(moved == numbers, "each row is there once, and the validation rows have not moved");
        }
    }
}
