//! Histograms over all ranks, and the memory that they live in.

use paceline_runtime::{Cost, Reduce, Worker};

use super::device::TreeDevice;
use super::fixed::{Packing, Totals};
use super::tree::{NodeId, Tree};
use crate::Result;

/// A batch's histograms take about this much memory.
const BATCH_BYTES: usize = 48 << 20;

/// Builds histograms, and reuses their memory: fresh pages would cost more than a small node's rows do.
pub struct Histograms {
    /// Where each feature's bins begin, and last their number.
    pub offsets: Vec<usize>,
    spare: Vec<Vec<Totals>>,
}

/// A node whose histogram is wanted.
pub struct Wanted<'a> {
    pub node: NodeId,
    /// Its parent's histogram, if that is at hand.
    pub parent: Option<&'a [Totals]>,
}

impl Histograms {
    pub fn new(offsets: Vec<usize>) -> Self {
        Self { offsets, spare: Vec::new() }
    }

    /// The bins in one histogram.
    pub fn len(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    /// The most nodes to divide at once.
    pub fn batch(&self) -> usize {
        (BATCH_BYTES / (2 * size_of::<Totals>() * self.len())).clamp(2, 512)
    }

    /// One feature's bins.
    pub fn feature<'a>(&self, histogram: &'a [Totals], feature: u32) -> &'a [Totals] {
        &histogram[self.offsets[feature as usize]..self.offsets[feature as usize + 1]]
    }

    /// Each node's histogram over all ranks, in one superstep.
    pub fn build(
        &mut self,
        device: &mut dyn TreeDevice,
        (tree, packing): (&Tree, Packing),
        wanted: &[Wanted<'_>],
        worker: &Worker,
    ) -> Result<Vec<Vec<Totals>>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (len, features) = (self.len(), self.offsets.len() - 1);
        let nodes: Vec<NodeId> = wanted.iter().map(|wanted| wanted.node).collect();
        let rows: i64 = nodes.iter().map(|&node| tree.site(node).totals.rows).sum();
        let mut built: Vec<_> =
            nodes.iter().map(|_| self.spare.pop().unwrap_or_else(|| vec![Totals::default(); len])).collect();
        worker.superstep(
            "histograms",
            Cost::of(rows as u64 / worker.ranks() as u64, features, features + 8),
            || {
                device.histograms(tree, &nodes, &mut built)?;
                if worker.ranks() > 1 { add_over_ranks(&mut built, wanted, packing, worker) } else { Ok(()) }
            },
        )?;
        Ok(built)
    }

    /// Takes back histograms that are no longer needed.
    pub fn recycle(&mut self, histograms: impl IntoIterator<Item = Vec<Totals>>) {
        self.spare.extend(histograms);
    }
}

/// One all-reduce for the whole batch. A bin that is empty in the parent is empty on every rank and does not travel, nor
/// do hessians that equal the counts.
fn add_over_ranks(built: &mut [Vec<Totals>], wanted: &[Wanted<'_>], packing: Packing, worker: &Worker) -> Result<()> {
    let lanes = if packing == Packing::Single { 2 } else { 3 };
    let mut travelling: Vec<&mut Totals> = Vec::new();
    for (histogram, wanted) in built.iter_mut().zip(wanted) {
        let occupied = |bin: usize| wanted.parent.is_none_or(|parent| parent[bin].rows > 0);
        travelling.extend(histogram.iter_mut().enumerate().filter(|(bin, _)| occupied(*bin)).map(|(_, totals)| totals));
    }
    let mut message = Vec::with_capacity(lanes * travelling.len());
    travelling.iter().for_each(|totals| message.extend(&[totals.gradient, totals.rows, totals.hessian][..lanes]));
    worker.all_reduce(&mut message, Reduce::Sum)?;
    for (totals, sums) in travelling.into_iter().zip(message.chunks_exact(lanes)) {
        *totals = Totals { gradient: sums[0], rows: sums[1], hessian: sums[lanes - 1] };
    }
    Ok(())
}
