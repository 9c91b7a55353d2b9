//! A run of rows that is small enough for one core's cache, with its scores and gradients.

use std::ops::Range;

use paceline_runtime::vectorised;

use super::partition::{Partition, Rows, SPARSE};
use crate::loss::{Loss, softmax};
use crate::trees::device::{Objective, Problem, Sampling, Scored, bootstrap_count};
use crate::trees::fixed::{Hessians, Magnitudes};
use crate::trees::tree::{NONE, NodeId, Tree};

/// The most rows in a block. They are numbered in 16 bits.
pub const MOST_ROWS: usize = 1 << 15;

/// Softmax works on this many rows at a time.
const SOFTMAX_ROWS: usize = 256;

pub struct Block {
    /// Its rows in the rank's table, from a multiple of 64.
    pub rows: Range<usize>,
    pub partition: Partition,
    /// A bit for each sampled row, unless all are.
    pub sampled: Option<Vec<u64>>,
    /// The rows that never train.
    idle: Vec<u16>,
    /// By output.
    pub scores: Vec<Vec<f64>>,
    pub gradients: Vec<Vec<f32>>,
    /// Each is empty where all hessians are 1.
    pub hessians: Vec<Vec<f32>>,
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
        let idle: Vec<u16> =
            (0..len as u16).filter(|&row| !problem.roles.trains(rows.start + usize::from(row))).collect();
        let start = |output| {
            problem.rows.starts.get(output).map_or_else(|| vec![0.0; len], |s: &Vec<f64>| s[rows.clone()].to_vec())
        };
        Self {
            partition: Partition::new(rows.clone()),
            sampled: (!idle.is_empty()).then(|| training_words(problem, &rows).to_vec()),
            idle,
            scores: (0..outputs).map(start).collect(),
            gradients: vec![vec![0.0; len]; outputs],
            hessians: vec![vec![0.0; if problem.hessians == Hessians::Unit { 0 } else { len }]; outputs],
            rows,
        }
    }

    pub fn sample(&mut self, problem: Problem<'_>, sampling: Sampling) {
        let numbers = problem.rows.numbers.within(self.rows.clone());
        let taken =
            |numbers: &[u64]| numbers.iter().rev().fold(0, |bits, &row| bits << 1 | u64::from(sampling.takes(row)));
        let words =
            numbers.chunks(64).zip(training_words(problem, &self.rows)).map(|(own, trains)| trains & taken(own));
        self.sampled = Some(words.collect());
    }

    /// A node's sampled rows.
    pub fn sampled_rows<'a>(&'a self, node: NodeId, room: &'a mut [u16]) -> &'a [u16] {
        self.partition.list(node, self.sampled.as_deref(), true, room)
    }

    pub fn gradients(&mut self, problem: Problem<'_>, objective: Objective<'_>) -> Vec<Magnitudes> {
        vectorised(
            #[inline(always)]
            || {
                self.derive(problem, objective);
                let mut magnitudes = Vec::new();
                for (gradients, hessians) in self.gradients.iter_mut().zip(&mut self.hessians) {
                    for &row in &self.idle {
                        gradients[usize::from(row)] = 0.0;
                        hessians.get_mut(usize::from(row)).into_iter().for_each(|hessian| *hessian = 0.0);
                    }
                    magnitudes.push(Magnitudes::of(gradients, hessians));
                }
                magnitudes
            },
        )
    }

    #[inline(always)]
    fn derive(&mut self, problem: Problem<'_>, objective: Objective<'_>) {
        let (all, targets) = (0..self.rows.len(), &problem.rows.targets[self.rows.clone()]);
        let weights = problem.rows.weights.as_ref().map(|weights| &weights[self.rows.clone()]);
        let mut out = Derivatives { gradients: &mut self.gradients, hessians: &mut self.hessians, weights };
        // Each arm gets a loop of its own, in which the loss is a constant.
        macro_rules! each_row {
            ($loss:expr) => {
                out.write(
                    0,
                    all,
                    (&self.scores[0], targets),
                    #[inline(always)]
                    |s, y| $loss.derivatives(s, y),
                )
            };
        }
        match objective {
            Objective::Loss(Loss::Squared) => each_row!(Loss::Squared),
            Objective::Loss(Loss::Absolute) => each_row!(Loss::Absolute),
            Objective::Loss(Loss::Huber(delta)) => each_row!(Loss::Huber(delta)),
            Objective::Loss(Loss::Quantile(level)) => each_row!(Loss::Quantile(level)),
            Objective::Loss(Loss::Poisson) => each_row!(Loss::Poisson),
            Objective::Loss(Loss::Gamma) => each_row!(Loss::Gamma),
            Objective::Loss(Loss::Tweedie(power)) => each_row!(Loss::Tweedie(power)),
            Objective::Loss(Loss::Logistic) => each_row!(Loss::Logistic),
            Objective::Loss(Loss::Softmax(classes)) => {
                let mut probabilities = vec![Vec::new(); classes];
                for start in all.clone().step_by(SOFTMAX_ROWS) {
                    let rows = start..all.end.min(start + SOFTMAX_ROWS);
                    probabilities.iter_mut().zip(&self.scores).for_each(|(own, all)| all[rows.clone()].clone_into(own));
                    softmax(&mut probabilities);
                    for (class, own) in probabilities.iter().enumerate() {
                        let of = |p, y| Loss::Softmax(classes).derivatives(p, f64::from(y == class as f64));
                        out.write(class, rows.clone(), (own, &targets[rows.clone()]), of);
                    }
                }
            }
            Objective::Mean { centre, bootstrap } => {
                let mut counts = vec![1.0; all.len()];
                if let Some(stream) = bootstrap {
                    let numbers = problem.rows.numbers.within(self.rows.clone());
                    numbers
                        .into_iter()
                        .zip(&mut counts)
                        .for_each(|(row, count)| *count = bootstrap_count(stream, row).into());
                }
                for class in 0..problem.outputs {
                    let target = |y: f64| if problem.outputs == 1 { y } else { f64::from(y == class as f64) };
                    out.write(class, all.clone(), (&counts, targets), |count, y| ((centre - target(y)) * count, count));
                }
            }
            Objective::Given { gradients, hessians } => {
                for (output, (gradients, hessians)) in gradients.iter().zip(hessians).enumerate() {
                    let given = (&gradients[self.rows.clone()], &hessians[self.rows.clone()]);
                    out.write(output, all.clone(), given, |gradient, hessian| (gradient, hessian));
                }
            }
        }
    }

    pub fn add_scores(&mut self, problem: Problem<'_>, output: usize, tree: &Tree, scored: Scored, room: &mut Room) {
        let mut scores = std::mem::take(&mut self.scores[output]);
        match (scored, self.sampled.as_deref()) {
            (Scored::All, _) => {
                self.add_by_bitmaps(tree, &mut scores, &mut room.slots);
                let listed =
                    |node| tree.leaf_of[node as usize] == NONE || matches!(self.partition.rows(node), Rows::List(_));
                let nodes = self.partition.occupied().filter(|&node| listed(node));
                self.visit(problem, tree, nodes, (None, true), room, |row, leaf| scores[row] += tree.values[leaf]);
            }
            (Scored::Unsampled, None) => {}
            (Scored::Unsampled, mask) => {
                let nodes = self.partition.occupied();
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
        for node in self.partition.occupied().filter(|&node| tree.leaf_of[node as usize] != NONE) {
            if let Rows::Bitmap(words) = self.partition.rows(node) {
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
            let rows = self.partition.list(node, mask, wanted, &mut room.rows);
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

/// Where a block's derivatives go, and what they are weighted by.
struct Derivatives<'a> {
    gradients: &'a mut [Vec<f32>],
    hessians: &'a mut [Vec<f32>],
    weights: Option<&'a [f64]>,
}

impl Derivatives<'_> {
    /// Stores `derivatives` of each pair of inputs, which begin at the first of `rows`.
    #[inline(always)]
    fn write(
        &mut self,
        output: usize,
        rows: Range<usize>,
        inputs: (&[f64], &[f64]),
        derivatives: impl Fn(f64, f64) -> (f64, f64),
    ) {
        let each = self.gradients[output][rows.clone()].iter_mut().zip(inputs.0.iter().zip(inputs.1));
        let Some(hessians) = self.hessians[output].get_mut(rows.clone()) else {
            for (gradient, (&a, &b)) in each {
                *gradient = derivatives(a, b).0 as f32;
            }
            return;
        };
        if let Some(weights) = self.weights {
            for (((gradient, (&a, &b)), hessian), weight) in each.zip(hessians).zip(&weights[rows]) {
                let (first, second) = derivatives(a, b);
                (*gradient, *hessian) = ((first * weight) as f32, (second * weight) as f32);
            }
        } else {
            for ((gradient, (&a, &b)), hessian) in each.zip(hessians) {
                let (first, second) = derivatives(a, b);
                (*gradient, *hessian) = (first as f32, second as f32);
            }
        }
    }
}
