//! The tree kernels for the CPU.
//!
//! Rows lie in blocks. Partitioning, gradients and scores go block by block, over the columns. Histograms go node by node,
//! over the row-major panels, so that one node's cells stay in cache while its rows stream past.

mod arrange;
mod bits;
mod block;
mod derivatives;
mod histogram;
mod partition;
mod partitioner;
mod ranking;
mod sketching;
mod sparse;
mod tasks;
mod updates;

use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use bits::ones;
use block::{Block, Room};
use histogram::{Cells, Scratch};
use paceline_runtime::{Worker, grain, stretches};
use rayon::prelude::*;

use super::device::{
    GATHERED_HEAD, Objective, Problem, ResidualQuery, Sampling, Scored, Sink, Subset, TreeBackend, TreeDevice,
    residual_key,
};
use super::fixed::{Hessians, Magnitudes, Packing, Scale};
use super::shards::Shard;
use super::sketch::Sketcher;
use super::tree::{NodeId, Tree};
use crate::Result;
use crate::binning::Binned;
use crate::loss::Loss;
use crate::ranking::Ranker;

/// The job's own threads, as a device for trees.
#[derive(Debug, Clone, Copy)]
pub struct Cpu;

struct Device<'a> {
    problem: Problem<'a>,
    blocks: Vec<Block>,
    /// For each output, every row's [`derivatives::floats`].
    floats: Vec<Vec<f32>>,
    /// Every row's sketched gradient and hessian, and whether they stand in for the outputs'.
    sketch: Vec<f32>,
    is_sketched: bool,
    /// The loss that the gradients come from, and their magnitudes if they are those at the present scores.
    loss: Option<Loss>,
    derived: Option<Vec<Magnitudes>>,
    ranking: ranking::Ranking,
    shards: Vec<Cells>,
    spaces: Spaces,
    /// Memory for the sums of nodes that are divided among threads.
    spare: Mutex<Vec<Vec<i64>>>,
    /// The tree that is growing.
    output: usize,
    scale: Scale,
}

/// A working space for each thread.
struct Spaces(Vec<Mutex<Option<(Room, Scratch)>>>);

impl Spaces {
    fn with<T>(&self, work: impl FnOnce(&mut Room, &mut Scratch) -> T) -> T {
        let space = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let mut space = space.lock().unwrap_or_else(PoisonError::into_inner);
        let (room, scratch) = space.get_or_insert_default();
        work(room, scratch)
    }
}

impl TreeBackend for Cpu {
    fn arrange(&self, rows: &mut Binned, worker: &Worker) -> Result<()> {
        arrange::arrange(rows, worker)
    }

    fn load<'a>(&'a self, problem: Problem<'a>, shards: Arc<[Shard]>) -> Result<Box<dyn TreeDevice + 'a>> {
        let (rows, threads) = (problem.rows.rows(), rayon::current_num_threads());
        // Small blocks cost more for each row, and so are made only where threads would otherwise have none.
        let least = rows.div_ceil(threads).clamp(1024, 4096);
        let size = rows.div_ceil(4 * threads).clamp(least, block::MOST_ROWS).next_multiple_of(64);
        let blocks =
            (0..rows).into_par_iter().step_by(size).map(|start| Block::new(problem, start..rows.min(start + size)));
        // A panel's cells should about fit a first-level cache of 32 KB.
        let most_cells = if problem.hessians == Hessians::Unit { 4096 } else { 2816 };
        Ok(Box::new(Device {
            problem,
            blocks: blocks.collect(),
            floats: (0..problem.outputs).map(|_| vec![0.0; rows * derivatives::floats(problem.hessians)]).collect(),
            shards: shards.par_iter().map(|shard| Cells::new(problem.rows, shard, most_cells)).collect(),
            spare: Mutex::default(),
            sketch: Vec::new(),
            is_sketched: false,
            loss: None,
            derived: None,
            ranking: ranking::Ranking::default(),
            spaces: Spaces((0..threads).map(|_| Mutex::default()).collect()),
            output: 0,
            scale: Scale { gradient: 1.0, hessian: 1.0, packing: Packing::Wide },
        }))
    }
}

impl TreeDevice for Device<'_> {
    fn finishing_depth(&self) -> u32 {
        0
    }

    fn sample(&mut self, sampling: Sampling) -> Result<()> {
        let problem = self.problem;
        self.blocks
            .par_iter_mut()
            .with_min_len(grain(2 * problem.rows.rows()))
            .for_each(|b| b.sample(problem, sampling));
        Ok(())
    }

    fn gradients(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>> {
        if let Objective::Ranked = objective {
            return self.ranked_gradients();
        }
        let loss = if let Objective::Loss(loss) = objective { Some(loss) } else { None };
        let derived = self.derived.take().filter(|_| loss == self.loss);
        (self.is_sketched, self.loss) = (false, loss);
        Ok(derived.unwrap_or_else(|| self.derive(objective, &|_, _| {})))
    }

    fn begin_tree(&mut self, output: usize, scale: Scale) -> Result<()> {
        (self.output, self.scale) = (output, scale);
        let blocks = self.blocks.par_iter_mut().with_min_len(grain(self.problem.rows.rows() / 64));
        blocks.for_each(|block| block.partitioner.reset());
        Ok(())
    }

    fn partition(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<()> {
        let mut splits: Vec<_> =
            nodes.iter().filter_map(|&node| Some((node, tree.splits[node as usize].as_ref()?))).collect();
        // Nodes that ask about the same feature find it in cache.
        splits.sort_by_key(|(node, split)| (split.feature, -tree.stats(*node).sums.rows));
        let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
        let columns = &self.problem.rows.columns;
        self.blocks.par_iter_mut().with_min_len(grain(rows as usize)).with_max_len(1).for_each(|block| {
            self.spaces.with(|room, _| {
                for alike in splits.chunk_by(|a, b| a.1.feature == b.1.feature) {
                    let column = &columns[alike[0].1.feature as usize];
                    alike.iter().for_each(|&(node, _)| block.partitioner.prefetch(node, column));
                    for &(node, split) in alike {
                        block.partitioner.split(
                            node,
                            tree.steps[node as usize].left,
                            column,
                            &split.rule,
                            &mut room.rows,
                        );
                    }
                }
            });
        });
        Ok(())
    }

    fn histograms(&mut self, _: &Tree, nodes: &[NodeId], sink: Sink<'_>) -> Result<()> {
        self.sum_nodes(nodes, sink);
        Ok(())
    }

    fn sketcher(&mut self) -> &mut dyn Sketcher {
        self
    }

    fn ranker(&mut self) -> &mut dyn Ranker {
        self
    }

    fn subtracting_rows(&self) -> usize {
        // Writing a lane out of cache and reading it back costs about as much as one add.
        let lanes = self.scale.packing.lanes() * self.shards.iter().map(|cells| cells.bins).sum::<usize>();
        lanes / self.shards.iter().map(|cells| cells.row_cost + 4).sum::<usize>()
    }

    fn gather(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<u16>>> {
        let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
        let nodes = nodes.par_iter().with_min_len(grain(4 * rows as usize * self.problem.rows.bins.len()));
        Ok(nodes.map(|&node| self.spaces.with(|room, _| self.gather_node(node, room))).collect())
    }

    fn count_residuals(&mut self, tree: &Tree, query: ResidualQuery<'_>) -> Result<Vec<i64>> {
        let (rows, empty) = (self.problem.rows, || vec![0; 256 * query.prefixes.len()]);
        let share = self.blocks.len().div_ceil(rayon::current_num_threads()).max(grain(4 * rows.rows()));
        let counted = self.blocks.par_iter().with_min_len(share).fold(empty, |mut counts, block| {
            let count = |row: usize, leaf: usize| {
                let key = residual_key(block.scores[self.output][row], rows.targets[block.rows.start + row]);
                let matches = u64::from(key ^ query.prefixes[leaf]) >> (query.shift + 8) == 0;
                let weight = query.integer_weight(rows.weight(block.rows.start + row));
                counts[256 * leaf + usize::from((key >> query.shift) as u8)] += if matches { weight } else { 0 };
            };
            let (nodes, sampled) = (block.partitioner.occupied(), (block.sampled.as_deref(), true));
            self.spaces.with(|room, _| block.visit(self.problem, tree, nodes, sampled, room, count));
            counts
        });
        Ok(counted.reduce_with(|a, b| a.into_iter().zip(b).map(|(a, b)| a + b).collect()).unwrap_or_else(empty))
    }

    fn add_scores(&mut self, tree: &Tree, scored: Scored) -> Result<()> {
        let (problem, output) = (self.problem, self.output);
        self.update_scores(output, &|block, room| block.add_scores(problem, output, tree, scored, room));
        Ok(())
    }

    fn scores(&mut self, subset: Subset) -> Result<Vec<Vec<f64>>> {
        let evaluation = &self.problem.roles.evaluation;
        // How many of the rows come before this one.
        let before = |row: usize| match subset {
            Subset::All => row,
            Subset::Evaluation => evaluation.partition_point(|&other| (other as usize) < row),
        };
        let places: Vec<_> = self.blocks.iter().map(|block| before(block.rows.start)..before(block.rows.end)).collect();
        let count = before(self.problem.rows.rows());
        let of_output = |output: usize| {
            let mut scores = vec![0.0; count];
            let stretches = stretches(&mut scores, places.iter().map(|place| place.len()));
            let blocks = self.blocks.par_iter().zip(stretches).zip(&places).with_min_len(grain(16 * count));
            blocks.for_each(|((block, out), place)| match subset {
                Subset::All => out.copy_from_slice(&block.scores[output]),
                Subset::Evaluation => (out.iter_mut().zip(&evaluation[place.clone()]))
                    .for_each(|(out, &row)| *out = block.scores[output][row as usize - block.rows.start]),
            });
            scores
        };
        Ok((0..self.problem.outputs).map(of_output).collect())
    }
}

/// Changes one block's scores.
type Update<'a> = &'a (dyn Fn(&mut Block, &mut Room) + Sync);

impl Device<'_> {
    /// Changes the scores up to those of the output `last`. If that ends the round, each block's next gradients are derived
    /// while its scores are in cache.
    fn update_scores(&mut self, last: usize, update: Update<'_>) {
        self.derived = None;
        match self.loss.filter(|_| last + 1 == self.problem.outputs) {
            Some(loss) => self.derived = Some(self.derive(Objective::Loss(loss), update)),
            None => {
                let blocks = self.blocks.par_iter_mut().with_min_len(grain(2 * self.problem.rows.rows()));
                blocks.with_max_len(1).for_each(|block| self.spaces.with(|room, _| update(block, room)));
            }
        }
    }

    /// Updates each block, and then sets and measures its gradients.
    fn derive(&mut self, objective: Objective<'_>, update: Update<'_>) -> Vec<Magnitudes> {
        let problem = self.problem;
        let mut floats: Vec<Vec<&mut [f32]>> = self.blocks.iter().map(|_| Vec::new()).collect();
        let size = derivatives::floats(problem.hessians) * self.blocks.first().map_or(1, |block| block.rows.len());
        for all in &mut self.floats {
            floats.iter_mut().zip(all.chunks_mut(size)).for_each(|(outputs, stretch)| outputs.push(stretch));
        }
        let blocks =
            self.blocks.par_iter_mut().zip(floats).with_min_len(grain(5 * problem.rows.rows() * problem.outputs));
        let derived = blocks.with_max_len(1).map(|(block, mut stretch)| {
            self.spaces.with(|room, _| update(block, room));
            derivatives::derive(problem, objective, (block.rows.clone(), &block.scores), &mut stretch)
        });
        let merged = derived.reduce_with(|a, b| a.into_iter().zip(b).map(|(a, b)| a.merge(b)).collect());
        merged.unwrap_or_else(|| vec![Magnitudes::default(); problem.outputs])
    }

    /// The growing tree's derivatives, and how many floats a row has.
    fn floats(&self) -> (&[f32], usize) {
        (
            if self.is_sketched { &self.sketch } else { &self.floats[self.output] },
            derivatives::floats(self.problem.hessians),
        )
    }

    fn gather_node(&self, node: NodeId, room: &mut Room) -> Vec<u16> {
        let (mut rows, (floats, width)) = (Vec::new(), self.floats());
        for block in &self.blocks {
            rows.extend(
                block.sampled_rows(node, &mut room.rows).iter().map(|&row| block.rows.start + usize::from(row)),
            );
        }
        let count = rows.len();
        let mut gathered = vec![0; count * (GATHERED_HEAD + self.problem.rows.bins.len())];
        for (index, &row) in rows.iter().enumerate() {
            let gradient = floats[width * row].to_bits();
            let hessian = if width == 2 { floats[2 * row + 1] } else { 1.0 }.to_bits();
            for (field, half) in [gradient, gradient >> 16, hessian, hessian >> 16].into_iter().enumerate() {
                gathered[field * count + index] = half as u16;
            }
        }
        // A feature that is in no shard cannot be split on, so it may as well look constant.
        self.shards.iter().for_each(|cells| cells.decode(&rows, &mut gathered[GATHERED_HEAD * count..]));
        gathered
    }
}
