//! The features that can be split on, in groups whose histograms fit a core's cache.
//!
//! A wide table's histogram is megabytes. So it is never handled whole: one thread sums a shard of it, subtracts that from
//! the parent's and searches both while they are in cache. Every rank has the same shards.

use std::ops::Range;

use paceline_runtime::{Reduce, Worker, grain};
use rayon::prelude::*;

use super::device::Sink;
use super::fixed::{GradientSums, Packing};
use super::words::{Histogram, packed};
use crate::Result;
use crate::binning::{Binned, Bins};

/// The bins that a shard should have: 256 KB of paired words. Many threads need more shards, down to about a panel each.
const USUAL_BINS: usize = 1 << 14;
const FEWEST_BINS: usize = 1 << 11;

/// A shard of rarely set features grows until a row has this many cells in it, which pay for fetching the row's gradient,
/// or until it has this many bins.
const LEAST_CELLS: f64 = 8.0;
const MOST_BINS: usize = 1 << 17;

/// A number with more than half this many bins has them padded to a multiple, so that vector loops need no tail.
pub const BIN_GROUP: usize = 8;

/// One feature of a shard.
#[derive(Debug, Clone)]
pub struct Member {
    /// The feature.
    pub feature: u32,
    /// The bin that holds most rows, if any does.
    pub commonest: u16,
    /// Whether its bins are ordered.
    pub is_number: bool,
    /// The share of all ranks' rows that are in other bins.
    pub density: f32,
    /// Where its bins lie in the shard's histogram, padding included.
    pub bins: Range<usize>,
}

/// Some features, ascending.
#[derive(Debug, Clone, Default)]
pub struct Shard {
    /// The features.
    pub members: Vec<Member>,
}

impl Shard {
    /// The bins in its histogram.
    pub fn bins(&self) -> usize {
        span(&self.members).end
    }

    /// One of `parts` runs of its members, with like numbers of bins.
    pub(super) fn part(&self, part: usize, parts: usize) -> &[Member] {
        let first = |part: usize| self.members.partition_point(|member| member.bins.start * parts < self.bins() * part);
        &self.members[first(part)..first(part + 1)]
    }
}

/// The bins of a run of a shard's members.
pub(super) fn span(members: &[Member]) -> Range<usize> {
    members.first().zip(members.last()).map_or(0..0, |(first, last)| first.bins.start..last.bins.end)
}

/// Shards the features, leaving out those that differ from their commonest bin in too few rows to fill a leaf. Every
/// rank must give the same `threads`.
pub(super) fn divide(rows: &Binned, min_leaf_rows: u64, threads: usize, worker: &Worker) -> Result<Vec<Shard>> {
    let columns = || rows.columns.par_iter().with_min_len(grain(rows.rows() * rows.columns.len() / 16));
    // Any bin would give the same model, so the ranks take the guess that has the most votes.
    let mut votes: Vec<i64> =
        columns().map(|column| column.majority(rows.rows())).map(|(bin, lead)| lead << 16 | i64::from(bin)).collect();
    worker.all_reduce(&mut votes, Reduce::Max)?;
    let mut others: Vec<i64> =
        columns().zip(&votes).map(|(column, &vote)| column.count_others(vote as u16, rows.rows()) as i64).collect();
    others.push(rows.rows() as i64);
    worker.all_reduce(&mut others, Reduce::Sum)?;
    let all_rows = others[rows.columns.len()].max(1);

    // The first feature always stays, since a root's sums are read from its histogram.
    let live = || (0..rows.bins.len()).filter(|&feature| feature == 0 || others[feature] as u64 >= min_leaf_rows);
    let width = |feature: usize| match &rows.bins[feature] {
        bins @ Bins::Number(_) if bins.count() > BIN_GROUP / 2 => bins.count().next_multiple_of(BIN_GROUP),
        bins => bins.count(),
    };
    let all_bins: usize = live().map(width).sum();
    let usual = (8 * USUAL_BINS / threads).clamp(FEWEST_BINS, USUAL_BINS);
    let even = all_bins.div_ceil(all_bins.div_ceil(usual).max(1));
    let (mut shards, mut open, mut cells) = (Vec::new(), Shard::default(), 0.0);
    for feature in live() {
        let (start, density) = (open.bins(), others[feature] as f64 / all_rows as f64);
        open.members.push(Member {
            feature: feature as u32,
            commonest: votes[feature] as u16,
            is_number: matches!(rows.bins[feature], Bins::Number(_)),
            density: density as f32,
            bins: start..start + width(feature),
        });
        cells += density;
        if open.bins() >= if cells >= LEAST_CELLS { even } else { MOST_BINS } {
            shards.push(std::mem::take(&mut open));
            cells = 0.0;
        }
    }
    shards.extend((!open.members.is_empty()).then_some(open));
    Ok(shards)
}

/// For a device that sums whole histograms: hands `sink` each shard of the `index`th node's, in which each feature's bins
/// begin at its entry of `offsets`.
pub fn hand_over(shards: &[Shard], (whole, offsets): (&[GradientSums], &[usize]), index: usize, sink: Sink<'_>) {
    for (number, shard) in shards.iter().enumerate() {
        let mut words = vec![[0; 4]; shard.bins()];
        for Member { feature, bins, .. } in &shard.members {
            let sums = &whole[offsets[*feature as usize]..offsets[*feature as usize + 1]];
            words[bins.clone()].iter_mut().zip(sums).for_each(|(word, sums)| *word = packed(*sums));
        }
        sink(index, number, Histogram { packing: Packing::Wide, lanes: words.as_flattened() });
    }
}
