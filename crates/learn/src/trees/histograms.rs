//! Histograms over all ranks, and the memory that they live in.

use paceline_runtime::{Reduce, Worker};

use super::device::TreeDevice;
use super::fixed::{GradientSums, Packing};
use super::tree::{NodeId, Tree};
use crate::{Result, cost};

/// A batch's histograms take about this much memory.
const BATCH_BYTES: usize = 48 << 20;

/// Builds histograms, and reuses their memory: fresh pages would cost more than a small node's rows do.
pub struct Histograms {
    /// Where each feature's bins begin, and last their number.
    pub offsets: Vec<usize>,
    spare: Vec<Vec<GradientSums>>,
    message: Vec<i64>,
}

/// A node whose histogram is wanted.
pub struct Wanted<'a> {
    pub node: NodeId,
    /// Its parent's histogram, if that is at hand.
    pub parent: Option<&'a [GradientSums]>,
}

impl Histograms {
    pub fn new(offsets: Vec<usize>) -> Self {
        Self { offsets, spare: Vec::new(), message: Vec::new() }
    }

    /// The bins in one histogram.
    pub fn len(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    /// The most nodes to split at once.
    pub fn batch(&self) -> usize {
        (BATCH_BYTES / (2 * size_of::<GradientSums>() * self.len())).clamp(2, 512)
    }

    /// One feature's bins.
    pub fn feature<'a>(&self, histogram: &'a [GradientSums], feature: u32) -> &'a [GradientSums] {
        &histogram[self.offsets[feature as usize]..self.offsets[feature as usize + 1]]
    }

    /// Each node's histogram over all ranks, in one superstep.
    pub fn build(
        &mut self,
        device: &mut dyn TreeDevice,
        (tree, packing): (&Tree, Packing),
        wanted: &[Wanted<'_>],
        worker: &Worker,
    ) -> Result<Vec<Vec<GradientSums>>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (len, features) = (self.len(), self.offsets.len() - 1);
        let nodes: Vec<NodeId> = wanted.iter().map(|wanted| wanted.node).collect();
        let rows: i64 = nodes.iter().map(|&node| tree.stats(node).sums.rows).sum();
        let mut built: Vec<_> =
            nodes.iter().map(|_| self.spare.pop().unwrap_or_else(|| vec![GradientSums::default(); len])).collect();
        worker.superstep("histograms", cost::histograms(rows as u64 / worker.ranks() as u64, features), || {
            device.histograms(tree, &nodes, &mut built)?;
            match (worker.ranks(), packing) {
                (1, _) => Ok(()),
                (_, Packing::Single) => add_over_ranks::<2>(&mut built, wanted, &mut self.message, worker),
                _ => add_over_ranks::<3>(&mut built, wanted, &mut self.message, worker),
            }
        })?;
        Ok(built)
    }

    /// Takes back histograms that are no longer needed.
    pub fn recycle(&mut self, histograms: impl IntoIterator<Item = Vec<GradientSums>>) {
        self.spare.extend(histograms);
    }
}

/// One all-reduce for the whole batch, of `LANES` numbers a bin. A bin that is empty in the parent is empty on every rank
/// and does not travel, nor do hessians that equal the counts.
fn add_over_ranks<const LANES: usize>(
    built: &mut [Vec<GradientSums>],
    wanted: &[Wanted<'_>],
    message: &mut Vec<i64>,
    worker: &Worker,
) -> Result<()> {
    message.clear();
    each_travelling(built, wanted, |sums| message.extend(&[sums.gradient, sums.rows, sums.hessian][..LANES]));
    worker.all_reduce(message, Reduce::Sum)?;
    let mut received = message.as_chunks::<LANES>().0.iter();
    each_travelling(built, wanted, |sums| {
        let lanes = received.next().expect("as many return as were sent");
        *sums = GradientSums { gradient: lanes[0], rows: lanes[1], hessian: lanes[LANES - 1] };
    });
    Ok(())
}

#[inline(always)]
fn each_travelling(built: &mut [Vec<GradientSums>], wanted: &[Wanted<'_>], mut each: impl FnMut(&mut GradientSums)) {
    for (histogram, wanted) in built.iter_mut().zip(wanted) {
        match wanted.parent {
            Some(parent) => {
                histogram.iter_mut().zip(parent).filter(|(_, of)| of.rows > 0).for_each(|(bin, _)| each(bin))
            }
            None => histogram.iter_mut().for_each(&mut each),
        }
    }
}
