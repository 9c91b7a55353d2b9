//! A run of rows that is small enough for one core's cache, with its scores.

use std::ops::Range;

use super::partitioner::{RowPartitioner, Rows, SPARSE};
use crate::trees::device::{Problem, Sampling, Scored};
use crate::trees::tree::{NONE, NodeId, Tree};

/// The most rows in a block. They are numbered in 16 bits.
pub const MOST_ROWS: usize = 1 << 15;

pub struct Block {
    /// Its rows in the rank's table, from a multiple of 64.
    pub rows: Range<usize>,
    pub partitioner: RowPartitioner,
    /// A bit for each sampled row, unless all are.
    pub sampled: Option<Vec<u64>>,
    /// By output.
    pub scores: Vec<Vec<f64>>,
    /// Each row's leaf, once [`Block::find_leaves`] has been called for the tree.
    pub leaves: Vec<u32>,
}

/// A thread's working space for one block.
pub struct Room {
    pub rows: Vec<u16>,
    slots: Vec<u8>,
    walkers: Vec<(u16, NodeId)>,
}

impl Default for Room {
    fn default() -> Self {
        Self { rows: vec![0; MOST_ROWS + super::bits::SLACK], slots: vec![0; MOST_ROWS], walkers: Vec::new() }
    }
}

impl Block {
    pub fn new(problem: Problem<'_>, rows: Range<usize>) -> Self {
        let (len, outputs) = (rows.len(), problem.outputs);
        let start = |output| {
            problem.rows.starts.get(output).map_or_else(|| vec![0.0; len], |s: &Vec<f64>| s[rows.clone()].to_vec())
        };
        Self {
            partitioner: RowPartitioner::new(rows.clone()),
            sampled: training_mask(problem, &rows),
            leaves: Vec::new(),
            scores: (0..outputs).map(start).collect(),
            rows,
        }
    }

    pub fn sample(&mut self, problem: Problem<'_>, sampling: Sampling) {
        if sampling.least == 0 {
            self.sampled = training_mask(problem, &self.rows);
            return;
        }
        let numbers = problem.rows.numbers.within(self.rows.clone());
        let taken =
            |numbers: &[u64]| numbers.iter().rev().fold(0, |bits, &row| bits << 1 | u64::from(sampling.takes(row)));
        let words = numbers
            .chunks(64)
            .zip(training_words(problem, &self.rows))
            .map(|(numbers, trains)| trains & taken(numbers));
        self.sampled = Some(words.collect());
    }

    /// A node's sampled rows.
    pub fn sampled_rows<'a>(&'a self, node: NodeId, room: &'a mut [u16]) -> &'a [u16] {
        self.partitioner.list(node, self.sampled.as_deref(), true, room)
    }

    pub fn find_leaves(&mut self, problem: Problem<'_>, tree: &Tree, room: &mut Room) {
        let mut leaves = std::mem::take(&mut self.leaves);
        leaves.resize(self.rows.len(), 0);
        self.visit(problem, tree, self.partitioner.occupied(), (None, true), room, |row, leaf| {
            leaves[row] = leaf as u32
        });
        self.leaves = leaves;
    }

    pub fn add_scores(&mut self, problem: Problem<'_>, output: usize, tree: &Tree, scored: Scored, room: &mut Room) {
        let mut scores = std::mem::take(&mut self.scores[output]);
        match (scored, self.sampled.as_deref()) {
            (Scored::All, _) => {
                self.add_by_bitmaps(tree, &mut scores, &mut room.slots);
                let listed =
                    |node| tree.leaf_of[node as usize] == NONE || matches!(self.partitioner.rows(node), Rows::List(_));
                let nodes = self.partitioner.occupied().filter(|&node| listed(node));
                self.visit(problem, tree, nodes, (None, true), room, |row, leaf| scores[row] += tree.values[leaf]);
            }
            (Scored::Unsampled, None) => {}
            (Scored::Unsampled, mask) => {
                let nodes = self.partitioner.occupied();
                self.visit(problem, tree, nodes, (mask, false), room, |row, leaf| scores[row] += tree.values[leaf]);
            }
        }
        self.scores[output] = scores;
    }

    /// Updates the leaves that have bitmaps, in one pass over the scores: their bits become a byte for each row, which
    /// says what to add.
    fn add_by_bitmaps(&self, tree: &Tree, scores: &mut [f64], slots: &mut [u8]) {
        // Adding minus zero changes no number, not even a zero's sign.
        let (mut values, mut used) = ([-0.0; 2 * SPARSE], 0);
        let slots = &mut slots[..scores.len().next_multiple_of(64)];
        slots.fill(0);
        for node in self.partitioner.occupied().filter(|&node| tree.leaf_of[node as usize] != NONE) {
            if let Rows::Bitmap(words) = self.partitioner.rows(node) {
                used += 1;
                values[used] = tree.values[tree.leaf_of[node as usize] as usize];
                super::bits::mark(words, used as u8, slots);
            }
        }
        if used > 0 {
            scores
                .iter_mut()
                .zip(&*slots)
                .for_each(|(score, &slot)| *score += values[usize::from(slot) % (2 * SPARSE)]);
        }
    }

    /// Calls `each` with the row and the leaf of these nodes' rows: those whose bit in the mask is as wanted.
    ///
    /// Rows in nodes that were finished elsewhere walk on down together, a level at a time, so that their cache misses
    /// overlap.
    pub fn visit(
        &self,
        problem: Problem<'_>,
        tree: &Tree,
        nodes: impl Iterator<Item = NodeId>,
        (mask, wanted): (Option<&[u64]>, bool),
        room: &mut Room,
        mut each: impl FnMut(usize, usize),
    ) {
        let walkers = &mut room.walkers;
        walkers.clear();
        for node in nodes {
            let rows = self.partitioner.list(node, mask, wanted, &mut room.rows);
            match tree.leaf_of[node as usize] {
                NONE => walkers.extend(rows.iter().map(|&row| (row, node))),
                leaf => rows.iter().for_each(|&row| each(row.into(), leaf as usize)),
            }
        }
        let mut walking = walkers.len();
        while walking > 0 {
            for (row, node) in &mut walkers[..walking] {
                let step = &tree.steps[*node as usize];
                *node = tree
                    .child(step, problem.rows.columns[step.feature as usize].bin(self.rows.start + usize::from(*row)));
            }
            let mut kept = 0;
            for index in 0..walking {
                let goes_on = tree.leaf_of[walkers[index].1 as usize] == NONE;
                walkers.swap(kept, index);
                kept += usize::from(goes_on);
            }
            walking = kept;
        }
        walkers.iter().for_each(|&(row, node)| each(row.into(), tree.leaf_of[node as usize] as usize));
    }
}

fn training_words<'a>(problem: Problem<'a>, rows: &Range<usize>) -> &'a [u64] {
    &problem.roles.trains[rows.start / 64..rows.end.div_ceil(64)]
}

/// A bit for each of these rows that trains, unless all do.
fn training_mask(problem: Problem<'_>, rows: &Range<usize>) -> Option<Vec<u64>> {
    let trains = training_words(problem, rows);
    (trains.iter().map(|word| word.count_ones() as usize).sum::<usize>() < rows.len()).then(|| trains.to_vec())
}
