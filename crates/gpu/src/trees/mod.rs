//! The tree kernels for a card. Rows and histograms stay on it; the growing tree goes there, and the best splits come back.
//!
//! A level takes one copy each way: `collect` partitions the rows and lists those of the wanted nodes, `histograms` sums them,
//! and `best_splits` searches. Partitioning is lazy, so a tree's last level is partitioned only as its scores are added. With
//! several ranks the histograms come to the host instead, where they are exchanged and searched.

mod bins;
mod gradients;
mod measuring;
mod ordered;
mod ranking;
mod searching;
mod sketching;
mod sorting;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use paceline_learn::Result;
use paceline_learn::binning::{Binned, Column, Staged};
use paceline_learn::ranking::Ranker;
use paceline_learn::trees::device::{
    GATHERED_HEAD, Objective, Problem, ResidualQuery, Sampling, Scored, Sink, Subset, TreeBackend, TreeDevice,
};
use paceline_learn::trees::fixed::{Magnitudes, PACKED_ROWS, Packing, Scale};
use paceline_learn::trees::measurer::Measurer;
use paceline_learn::trees::searcher::Searcher;
use paceline_learn::trees::shards::{Shard, hand_over};
use paceline_learn::trees::sketch::Sketcher;
use paceline_learn::trees::tree::{NONE, NodeId, ROOT, Step, Tree};
use paceline_message::{message, option};
use paceline_runtime::grain;
use rayon::prelude::*;

use self::bins::{Bins, Columns, Plan};
use self::gradients::{Gradients, optional};
use self::measuring::Measuring;
use self::searching::CardSearch;
use self::sketching::SketchKernels;
use crate::transfer::{Mirror, Packed, Parcel};
use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module, sources};

/// The rows that a partitioning thread carries, as in `partition.cu`.
const CARRIED: usize = 8;

/// The most nodes listed in one pass over the rows.
const MOST_SLOTS: usize = 4096;

/// Room for a batch's histograms, its gathered rows and the like.
const WORKING_BYTES: usize = 128 << 20;

/// These two are described in the kernels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Paths {
    bins: u64,
    steps: u64,
    sets: u64,
    nodes: u64,
    sampled: u64,
    rows: u64,
    fresh: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelScale {
    gradient: f64,
    hessian: f64,
    lanes: u32,
    bins: u32,
}

struct Device<'a> {
    gpu: &'a Gpu,
    module: Module,
    binned: &'a Binned,
    rows: usize,
    bins: Bins,
    /// Absent until the search is prepared, and for good where there are several ranks.
    search: Option<CardSearch>,
    shards: Arc<[Shard]>,
    /// Where each feature's bins begin in the card's histograms.
    offsets: Vec<usize>,
    gradients: Gradients<'a>,
    measuring: Measuring,
    /// The node that each row was last seen in, unless the tree is `fresh`.
    nodes: Buffer<u32>,
    fresh: bool,
    lists: Buffer<u32>,
    parcel: Parcel,
    /// Histograms, or counts of residuals.
    sums: Mirror<i64>,
    gathered: Mirror<u16>,
    output: usize,
    scale: Scale,
    collect: Kernel,
    histograms: Kernel,
    gather: Kernel,
    count_residuals: Kernel,
    sketching: SketchKernels,
}

/// Some nodes whose lists fit side by side. A node's rows on all ranks bound those here.
struct Listing {
    /// Which of the wanted nodes.
    nodes: Range<usize>,
    /// Where each list begins, and last where they end.
    starts: Vec<u32>,
}

/// Where histograms are summed.
#[derive(Clone, Copy)]
enum Destination {
    /// Side by side, to be fetched.
    Host,
    /// In the search's pool, at the first place of each of these pairs.
    Pool(Packed),
}

impl TreeBackend for Gpu {
    fn stage(&self, columns: &[Column]) -> Result<Option<Arc<dyn Staged>>> {
        Ok(Some(Arc::new(Columns::alloc(self, columns)?)))
    }

    fn load<'a>(&'a self, problem: Problem<'a>, shards: Arc<[Shard]>) -> Result<Box<dyn TreeDevice + 'a>> {
        if problem.rows.columns.iter().any(Column::is_sparse) {
            let advice =
                message!("a GPU cannot grow trees on this many sparse columns; use ", option("device").with("cpu"));
            return Err(paceline_learn::Error::Device(advice));
        }
        let (rows, plan) = (problem.rows.rows(), Plan::new(problem.rows));
        let bytes = plan.bytes(problem.rows) + Gradients::bytes(problem) + 8 * rows + WORKING_BYTES;
        self.require(bytes as u64, &format!("training on {rows} rows of {} features", problem.rows.bins.len()))?;
        let module = self.module(&sources::TREES)?;
        let bins = plan.upload(self, &module, problem.rows)?;
        let gradients = Gradients::upload(self, &module, problem)?;
        Ok(Box::new(Device {
            gpu: self,
            binned: problem.rows,
            search: None,
            rows,
            measuring: Measuring::new(self, &gradients)?,
            gradients,
            nodes: self.alloc(rows)?,
            fresh: true,
            lists: self.alloc(rows)?,
            parcel: Parcel::new(self)?,
            sums: Mirror::new(self, 1 << 12)?,
            gathered: Mirror::new(self, 0)?,
            bins,
            shards,
            offsets: problem.rows.bin_offsets(),
            output: 0,
            scale: Scale { gradient: 1.0, hessian: 1.0, packing: Packing::Wide },
            collect: module.kernel("collect")?,
            histograms: module.kernel("histograms")?,
            gather: module.kernel("gather")?,
            count_residuals: module.kernel("count_residuals")?,
            sketching: SketchKernels::new(&module)?,
            module,
        }))
    }
}

impl Device<'_> {
    /// The nodes in runs of at most `most_rows` rows, which is no more than the lists have room for.
    fn listings(&self, tree: &Tree, nodes: &[NodeId], most_rows: usize) -> Vec<Listing> {
        let mut listings: Vec<Listing> = Vec::new();
        for (index, &node) in nodes.iter().enumerate() {
            let most = (tree.stats(node).sums.rows as usize).min(self.rows);
            let has_room = |open: &&mut Listing| open.nodes.len() < MOST_SLOTS && open.end() + most <= most_rows;
            match listings.last_mut().filter(has_room) {
                Some(open) => {
                    open.starts.push((open.end() + most) as u32);
                    open.nodes.end += 1;
                }
                None => listings.push(Listing { nodes: index..index + 1, starts: vec![0, most as u32] }),
            }
        }
        listings
    }

    /// Sends the tree, with whatever has been packed.
    fn send_tree(&mut self, tree: &Tree) -> Result<Paths> {
        let steps = self.parcel.pack(
            tree.steps.iter().map(|step| Step { feature: self.bins.columns.starts[step.feature as usize], ..*step }),
        );
        let sets = self.parcel.pack(tree.sets.iter().copied());
        self.parcel.send()?;
        Ok(Paths {
            bins: self.bins.columns.bytes.address(0),
            steps: self.parcel.address(steps),
            sets: self.parcel.address(sets),
            nodes: self.nodes.address(0),
            sampled: self.gradients.sampled().map_or(0, |sampled| sampled.address(0)),
            rows: self.rows as u64,
            fresh: self.fresh.into(),
        })
    }

    fn partition_shape(&self) -> Launch {
        let threads = self.gpu.shapes().routing_threads;
        Launch::new(self.rows.div_ceil(CARRIED * threads as usize) as u32, threads)
    }

    /// Partitions the rows and fills the lists. Returns where their starts and their lengths are.
    fn collect(&mut self, tree: &Tree, nodes: &[NodeId], listing: &Listing) -> Result<[Packed; 2]> {
        let mut slot_of = vec![NONE; tree.steps.len()];
        (0..).zip(&nodes[listing.nodes.clone()]).for_each(|(slot, &node)| slot_of[node as usize] = slot);
        let (slots, slot_of) = (listing.nodes.len() as u32, self.parcel.pack(slot_of));
        let (starts, counts) =
            (self.parcel.pack(listing.starts.iter().copied()), self.parcel.pack((0..slots).map(|_| 0u32)));
        let (paths, table) = (self.send_tree(tree)?, |packed| self.parcel.arg(packed));
        let arguments =
            [Arg::value(&paths), table(slot_of), Arg::value(&slots), table(starts), table(counts), self.lists.arg()];
        self.collect.launch(self.partition_shape().shared(4 * slots as usize), &arguments)?;
        self.fresh = false;
        Ok([starts, counts])
    }

    /// Packs the blocks' shares of the lists, and returns their number too.
    fn pack_tasks(&mut self, starts: &[u32], columns: usize) -> (Packed, u32) {
        let (shapes, rows) = (self.gpu.shapes(), starts[starts.len() - 1] as usize);
        let blocks = (shapes.histogram_blocks * self.gpu.properties().multiprocessors) as usize;
        let share = (rows * columns).div_ceil(blocks).max(shapes.histogram_rows as usize).min(PACKED_ROWS);
        let mut tasks = Vec::new();
        for (slot, count) in (0..).zip(starts.windows(2).map(|pair| pair[1] - pair[0])) {
            let share = count.div_ceil(count.div_ceil(share as u32).max(1)).max(1);
            tasks.extend((0..count).step_by(share as usize).map(|first| [slot, first, share.min(count - first)]));
        }
        let count = tasks.len() as u32;
        (self.parcel.pack(tasks), count)
    }

    /// Queues the summing of one listing's nodes, or of the root if there is none. It sends whatever has been packed.
    fn queue_histograms(
        &mut self,
        tree: &Tree,
        nodes: &[NodeId],
        listing: Option<&Listing>,
        to: Destination,
    ) -> Result<()> {
        let lanes = match self.scale.packing {
            Packing::Single => 1,
            Packing::Paired => 2,
            Packing::Wide => 3,
        };
        let (columns, root) = (self.bins.windows.len() * lanes as usize, [0, self.rows as u32]);
        let (tasks, blocks) = self.pack_tasks(listing.map_or(&root, |listing| &listing.starts), columns);
        let lists = match listing {
            Some(listing) => Some(self.collect(tree, nodes, listing)?),
            None => self.parcel.send().map(|()| None)?,
        };
        let count = listing.map_or(1, |listing| listing.nodes.len());
        let [homes, sums] = match (to, &self.search) {
            (Destination::Pool(homes), Some(search)) => {
                search.subtract(self.gpu, self.parcel.arg(homes), count)?;
                [self.parcel.arg(homes), search.pool.arg()]
            }
            _ => {
                self.sums.clear(3 * self.bins.len * count)?;
                [Arg::NULL, self.sums.card.arg()]
            }
        };
        let scale = KernelScale {
            gradient: self.scale.gradient,
            hessian: self.scale.hessian,
            lanes,
            bins: self.bins.len as u32,
        };
        let (rows, [gradients, hessians]) = (self.rows as u64, self.gradients.growing(self.output));
        let [starts, counts, lists] =
            lists.map_or([Arg::NULL; 3], |[a, b]| [self.parcel.arg(a), self.parcel.arg(b), self.lists.arg()]);
        let arguments = [
            Arg::value(&scale),
            Arg::value(&rows),
            self.bins.records.arg(),
            self.bins.windows.arg(),
            self.bins.shares.arg(),
            self.parcel.arg(tasks),
            starts,
            counts,
            lists,
            self.gradients.sampled().map_or(Arg::NULL, Buffer::arg),
            gradients,
            hessians,
            homes,
            sums,
        ];
        let shape = Launch {
            grid: (blocks, columns as u32),
            block: self.gpu.shapes().histogram_threads,
            shared_bytes: self.bins.shared_bytes as u32,
        };
        self.histograms.launch(shape, &arguments)?;
        Ok(())
    }

    /// Sums one listing's nodes, or the root if there is none, and hands their histograms over.
    fn sum_listing(&mut self, tree: &Tree, nodes: &[NodeId], listing: Option<&Listing>, sink: Sink<'_>) -> Result<()> {
        self.queue_histograms(tree, nodes, listing, Destination::Host)?;
        let (indices, len) = (listing.map_or(0..1, |listing| listing.nodes.clone()), 3 * self.bins.len);
        let sums = self.sums.fetch(0..len * indices.len())?;
        let each = indices.into_par_iter().zip(sums.par_chunks_exact(len)).with_min_len(grain(sums.len()));
        let (shards, offsets) = (&self.shards, &self.offsets);
        each.for_each(|(index, sums)| hand_over(shards, (bytemuck::cast_slice(sums), offsets), index, sink));
        Ok(())
    }
}

impl Listing {
    fn end(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }
}

impl TreeDevice for Device<'_> {
    fn finishing_depth(&self) -> u32 {
        self.gpu.shapes().finishing_depth
    }

    fn sample(&mut self, sampling: Sampling) -> Result<()> {
        Ok(self.gradients.sample(sampling)?)
    }

    fn gradients(&mut self, objective: Objective<'_>) -> Result<Vec<Magnitudes>> {
        Ok(self.gradients.update(objective)?)
    }

    fn begin_tree(&mut self, output: usize, scale: Scale) -> Result<()> {
        (self.output, self.scale, self.fresh) = (output, scale, true);
        self.search.iter_mut().for_each(CardSearch::clear);
        Ok(())
    }

    /// Every kernel that needs a row's node walks it down from where it was last seen.
    fn partition(&mut self, _: &Tree, _: &[NodeId]) -> Result<()> {
        Ok(())
    }

    fn histograms(&mut self, tree: &Tree, nodes: &[NodeId], sink: Sink<'_>) -> Result<()> {
        if nodes == [ROOT] {
            return self.sum_listing(tree, nodes, None, sink);
        }
        self.listings(tree, nodes, self.rows)
            .iter()
            .try_for_each(|listing| self.sum_listing(tree, nodes, Some(listing), sink))
    }

    fn searcher(&mut self) -> Option<&mut dyn Searcher> {
        Some(self)
    }

    fn sketcher(&mut self) -> &mut dyn Sketcher {
        self
    }

    fn ranker(&mut self) -> &mut dyn Ranker {
        self
    }

    fn gather(&mut self, tree: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<u16>>> {
        let features = self.bins.columns.starts.len() as u32;
        let (width, mut gathered) = (GATHERED_HEAD + features as usize, Vec::new());
        for listing in self.listings(tree, nodes, self.rows) {
            let columns = self.parcel.pack(self.bins.columns.starts.iter().copied());
            let [starts, counts] = self.collect(tree, nodes, &listing)?;
            self.gathered.clear(listing.end() * width)?;
            let [gradients, hessians] = self.gradients.growing(self.output);
            let arguments = [
                self.bins.columns.bytes.arg(),
                self.parcel.arg(columns),
                Arg::value(&features),
                gradients,
                hessians,
                self.parcel.arg(starts),
                self.parcel.arg(counts),
                self.lists.arg(),
                self.gathered.card.arg(),
            ];
            let (slots, shape) = (listing.nodes.len(), self.gpu.elementwise(listing.end() * width));
            self.gather
                .launch(Launch { grid: (shape.grid.0.div_ceil(slots as u32), slots as u32), ..shape }, &arguments)?;
            let (records, counts) = (self.gathered.fetch(0..listing.end() * width)?, self.parcel.fetch(counts, slots)?);
            let lists = listing.starts.par_iter().zip(counts).with_min_len(grain(records.len() / 8));
            gathered.par_extend(
                lists.map(|(&start, &count)| records[start as usize * width..][..count as usize * width].to_vec()),
            );
        }
        Ok(gathered)
    }

    fn count_residuals(&mut self, tree: &Tree, query: ResidualQuery<'_>) -> Result<Vec<i64>> {
        let (leaf_of, prefixes) =
            (self.parcel.pack(tree.leaf_of.iter().copied()), self.parcel.pack(query.prefixes.iter().copied()));
        let (paths, len) = (self.send_tree(tree)?, 256 * query.prefixes.len());
        self.sums.clear(len)?;
        let arguments = [
            Arg::value(&paths),
            self.parcel.arg(leaf_of),
            self.parcel.arg(prefixes),
            Arg::value(&query.shift),
            Arg::value(&query.weight_scale),
            self.gradients.scores.at(self.output * self.rows),
            self.gradients.targets.arg(),
            optional(&self.gradients.weights, 0),
            self.sums.card.arg(),
        ];
        self.count_residuals.launch(self.partition_shape(), &arguments)?;
        Ok(self.sums.fetch(0..len)?.to_vec())
    }

    fn add_scores(&mut self, tree: &Tree, scored: Scored) -> Result<()> {
        let values =
            self.parcel.pack(tree.leaf_of.iter().map(|&leaf| tree.values.get(leaf as usize).copied().unwrap_or(0.0)));
        let (paths, shape) = (self.send_tree(tree)?, self.partition_shape());
        Ok(self.gradients.add_scores(shape, [Arg::value(&paths), self.parcel.arg(values)], self.output, scored)?)
    }

    fn scores(&mut self, subset: Subset) -> Result<Vec<Vec<f64>>> {
        Ok(self.gradients.scores(subset)?)
    }

    fn measurer(&mut self) -> Option<&mut dyn Measurer> {
        Some(self)
    }
}
