//! A batch's histograms added up over the ranks, and its search divided among them.
//!
//! Each rank receives, keeps and searches only its part of every shard, and the ranks then compare their best splits. That
//! is two exchanges, so small histograms are instead reduced whole in one, and searched by every rank.

use std::ops::Range;
use std::sync::Mutex;

use paceline_runtime::{Reduce, Worker, grain, stretches};
use rayon::prelude::*;

use super::device::Sink;
use super::fixed::GradientSums;
use super::shards::{Member, Shard, span};
use super::siblings::{Best, Searched, Siblings, lock};
use super::tree::Split;
use super::words::{Histogram, add_lanes};
use crate::Result;

/// A histogram of up to this many bins is not divided.
const FEW_BINS: usize = 4096;

/// Searches some members of one shard, for the siblings at an index of the batch.
pub type SearchPart<'a> = &'a (dyn Fn(usize, (usize, &[Member]), Histogram<'_>) + Sync);

/// One batch's exchange. A message holds, node after node and shard after shard, the bins of one part.
pub struct Exchange<'a> {
    shards: &'a [Shard],
    batch: &'a [Siblings],
    worker: &'a Worker<'a>,
    /// The parts of a shard: one for each rank, or one for all.
    parts: usize,
}

impl<'a> Exchange<'a> {
    pub fn new(shards: &'a [Shard], batch: &'a [Siblings], worker: &'a Worker<'a>) -> Self {
        let is_small = shards.iter().map(Shard::bins).sum::<usize>() <= FEW_BINS;
        Self { shards, batch, worker, parts: if is_small { 1 } else { worker.ranks() } }
    }

    /// Has `sum` hand over this rank's histograms, and leaves every node with its best split over all ranks' rows.
    pub fn run(&self, sum: impl FnOnce(Sink<'_>) -> Result<()>, search: SearchPart<'_>) -> Result<()> {
        let mut messages = self.write(sum)?;
        let received = if self.parts == 1 {
            self.worker.all_reduce(&mut messages[0], Reduce::Sum)?;
            messages
        } else {
            self.worker.all_to_all(messages)?
        };
        self.search(received, search);
        if self.parts > 1 { self.compare() } else { Ok(()) }
    }

    /// Where each node's shards lie in the message for one part.
    fn places(&self, part: usize) -> Vec<Range<usize>> {
        let bins: Vec<usize> = self.shards.iter().map(|shard| span(shard.part(part, self.parts)).len()).collect();
        let lengths = self.batch.iter().flat_map(|pair| bins.iter().map(|bins| bins * pair.summed.packing.lanes()));
        let place = |end: &mut usize, length| Some(std::mem::replace(end, *end + length)..*end);
        lengths.scan(0, place).collect()
    }

    fn write(&self, sum: impl FnOnce(Sink<'_>) -> Result<()>) -> Result<Vec<Vec<i64>>> {
        let places: Vec<_> = (0..self.parts).map(|part| self.places(part)).collect();
        let mut messages: Vec<_> = places.iter().map(|places| vec![0; places[places.len() - 1].end]).collect();
        let mut slots: Vec<Mutex<Vec<&mut [i64]>>> = places[0].iter().map(|_| Mutex::default()).collect();
        for (message, places) in messages.iter_mut().zip(&places) {
            slots
                .iter_mut()
                .zip(stretches(message, places.iter().map(Range::len)))
                .for_each(|(slot, stretch)| lock(slot).push(stretch));
        }
        sum(&|index, shard, histogram| {
            let mut room = Vec::new();
            let mut rest = histogram.repacked(self.batch[index].summed.packing, &mut room).lanes;
            for stretch in &mut *lock(&slots[index * self.shards.len() + shard]) {
                let lanes;
                (lanes, rest) = rest.split_at(stretch.len());
                stretch.copy_from_slice(lanes);
            }
        })?;
        drop(slots);
        Ok(messages)
    }

    fn search(&self, mut received: Vec<Vec<i64>>, search: SearchPart<'_>) {
        let (part, mut sums) = (self.worker.rank() % self.parts, received.swap_remove(0));
        let (places, least) = (self.places(part), grain(2 * sums.len()));
        let each = stretches(&mut sums, places.iter().map(Range::len))
            .into_par_iter()
            .zip(&places)
            .enumerate()
            .with_min_len(least);
        each.for_each(|(slot, (lanes, place))| {
            received.iter().for_each(|theirs| add_lanes(lanes, &theirs[place.clone()]));
            let (index, shard) = (slot / self.shards.len(), slot % self.shards.len());
            let histogram = Histogram { packing: self.batch[index].summed.packing, lanes };
            search(index, (shard, self.shards[shard].part(part, self.parts)), histogram);
        });
    }

    /// Gives every rank the best of all ranks' splits.
    fn compare(&self) -> Result<()> {
        let nodes: Vec<&Searched> =
            self.batch.iter().flat_map(|pair| [&pair.summed].into_iter().chain(&pair.subtracted)).collect();
        let mut message = Vec::new();
        for found in nodes.iter().map(|node| lock(&node.found)) {
            message.extend([found.sums.gradient, found.sums.hessian, found.sums.rows]);
            message.push(found.best.as_ref().map_or(-1, |best| best.turn.into()));
            found.best.iter().for_each(|best| best.split.encode(best.left, &mut message));
        }
        for theirs in self.worker.all_gather(&message)? {
            let mut theirs = theirs.into_iter();
            let mut next = || theirs.next().unwrap_or_default();
            for mut found in nodes.iter().map(|node| lock(&node.found)) {
                let sums = GradientSums { gradient: next(), hessian: next(), rows: next() };
                // A rank whose part is empty has not seen the root's sums.
                if sums.rows > 0 {
                    found.sums = sums;
                }
                if let Ok(turn) = u32::try_from(next()) {
                    let (split, left) = Split::decode(&mut next);
                    found.offer(Best { turn, split, left });
                }
            }
        }
        Ok(())
    }
}
