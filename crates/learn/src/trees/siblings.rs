//! The best splits of two siblings, found shard by shard on any threads and in any order.

use std::cmp::Reverse;
use std::sync::{Mutex, MutexGuard, PoisonError};

use paceline_runtime::vectorised;

use super::bound::Bound;
use super::fixed::{GradientSums, Packing};
use super::shards::{Member, span};
use super::split::{Scan, Search};
use super::tree::{NodeId, NodeStats, ROOT, Split};
use super::words::{Histogram, subtract_lanes, unpacked, with_lanes};

/// A node's histogram, or this rank's part of it, kept so that one child's can be found by subtraction.
pub struct Kept {
    pub packing: Packing,
    /// The lanes of each shard. One thread at a time has a shard, so no lock is ever waited for.
    pub shards: Vec<Mutex<Vec<i64>>>,
}

/// A node whose rows are summed, and perhaps its sibling, whose histogram is what that leaves of their parent's.
pub struct Siblings {
    pub summed: Searched,
    pub subtracted: Option<Searched>,
}

/// A node that is being searched.
pub struct Searched {
    pub node: NodeId,
    pub packing: Packing,
    /// Where its histogram goes, if it is kept. A subtracted node's holds its parent's until then.
    pub kept: Option<Kept>,
    stats: NodeStats,
    /// Each feature's turn: 0 if it was drawn, and otherwise its place among those that are tried only while there is no
    /// split. One that may not be tried has `u32::MAX`, which never comes. Empty if all were drawn.
    turns: Vec<u32>,
    pub found: Mutex<Found>,
}

/// What the shards so far have shown of a node.
#[derive(Default)]
pub struct Found {
    /// Its gradient sums, which for a root were not known.
    pub sums: GradientSums,
    pub best: Option<Best>,
}

pub struct Best {
    pub turn: u32,
    pub split: Split,
    pub left: GradientSums,
}

/// A thread's working space.
#[derive(Default)]
pub struct Room {
    scan: Scan,
    /// The members that may have a split, and their bounds.
    hopeful: Vec<(f64, usize)>,
    repacked: Vec<i64>,
}

/// A panic in one task ends the job, so what it left behind does not matter.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Found {
    /// Keeps the earlier turn, then the greater gain, then the lower feature.
    pub fn offer(&mut self, other: Best) {
        let rank = |best: &Best| (Reverse(best.turn), best.split.gain.to_bits(), Reverse(best.split.feature));
        if self.best.as_ref().is_none_or(|best| rank(&other) > rank(best)) {
            self.best = Some(other);
        }
    }
}

impl Siblings {
    /// Searches some members of one shard, given their bins in the summed node's histogram.
    pub fn search(
        &self,
        search: &Search,
        (shard, members): (usize, &[Member]),
        summed: Histogram<'_>,
        room: &mut Room,
    ) {
        let mut repacked = std::mem::take(&mut room.repacked);
        let histogram = summed.repacked(self.summed.packing, &mut repacked);
        self.summed.search(search, members, histogram, room);
        if let Some(kept) = &self.summed.kept {
            histogram.lanes.clone_into(&mut lock(&kept.shards[shard]));
        }
        if let Some(larger @ Searched { kept: Some(parent), .. }) = &self.subtracted {
            let lanes = &mut *lock(&parent.shards[shard]);
            subtract_lanes(lanes, summed.repacked(parent.packing, &mut repacked).lanes);
            if parent.packing != larger.packing {
                Histogram { packing: parent.packing, lanes }.repacked(larger.packing, &mut repacked);
                lanes.clone_from(&repacked);
            }
            larger.search(search, members, Histogram { packing: larger.packing, lanes }, room);
        }
        room.repacked = repacked;
    }
}

impl Searched {
    pub fn new(search: &Search, node: NodeId, stats: NodeStats, kept: Option<Kept>) -> Self {
        let (mut turns, features) = (Vec::new(), search.bins.len());
        if !search.tries_all_features() && search.may_split(&stats) {
            let mut order = Vec::new();
            let drawn = search.features(&stats, &mut order);
            turns.resize(features, u32::MAX);
            order[..drawn].iter().for_each(|&feature| turns[feature as usize] = 0);
            order[drawn..].iter().zip(1..).for_each(|(&feature, turn)| turns[feature as usize] = turn);
        }
        let packing = search.scale.packing.for_rows(stats.sums.rows as usize);
        Self { node, packing, kept, stats, turns, found: Mutex::default() }
    }

    fn search(&self, search: &Search, members: &[Member], histogram: Histogram<'_>, room: &mut Room) {
        let (Some(first), mut stats) = (members.first(), self.stats) else { return };
        if self.node == ROOT {
            stats.sums = histogram.bins(0..first.bins.len()).total();
            lock(&self.found).sums = stats.sums;
        }
        if search.may_split(&stats) {
            with_lanes!(histogram.packing, L => {
                let part = Part::<L> { search, stats: &stats, members, words: histogram.lanes.as_chunks().0 };
                self.search_part(&part, room);
            });
        }
    }

    fn search_part<const L: usize>(&self, part: &Part<'_, L>, Room { scan, hopeful, .. }: &mut Room) {
        let turn = |index: usize| self.turns.get(part.members[index].feature as usize).copied().unwrap_or(0);
        let known = lock(&self.found).best.as_ref().map(|best| (best.turn, best.split.gain));
        let mut to_beat = known.filter(|(turn, _)| *turn == 0).map_or(0.0, |(_, gain)| gain);
        part.list_hopeful(|index| turn(index) == 0, to_beat, hopeful);
        // The feature with the highest bound nearly always wins, and then no other needs a search.
        if let Some(highest) = (0..hopeful.len()).max_by(|&a, &b| hopeful[a].0.total_cmp(&hopeful[b].0)) {
            hopeful.swap(0, highest);
        }
        let mut best = None;
        for &(bound, index) in &*hopeful {
            if bound >= to_beat {
                part.improve(&mut best, index, scan);
                to_beat = best.as_ref().map_or(to_beat, |best| best.gain.max(to_beat));
            }
        }
        if best.is_none() && !self.turns.is_empty() {
            let earliest = known.map_or(u32::MAX, |(turn, _)| turn);
            part.list_hopeful(|index| (1..earliest).contains(&turn(index)), 0.0, hopeful);
            hopeful.sort_unstable_by_key(|&(_, index)| turn(index));
            for &(_, index) in &*hopeful {
                part.improve(&mut best, index, scan);
                if best.is_some() {
                    break;
                }
            }
        }
        if let Some(split) = best {
            let index = part.members.partition_point(|member| member.feature < split.feature);
            let left = part.sums(index).filter(|(bin, _)| split.rule.goes_left(*bin)).map(|(_, sums)| sums).sum();
            lock(&self.found).offer(Best { turn: turn(index), split, left });
        }
    }
}

/// One node's bins for some members of a shard.
struct Part<'a, const L: usize> {
    search: &'a Search<'a>,
    stats: &'a NodeStats,
    members: &'a [Member],
    words: &'a [[i64; L]],
}

impl<const L: usize> Part<'_, L> {
    /// Lists the wanted members whose bound reaches `gain`.
    fn list_hopeful(&self, is_wanted: impl Fn(usize) -> bool, gain: f64, hopeful: &mut Vec<(f64, usize)>) {
        let (bound, start) = (Bound::new(self.search, self.stats), span(self.members).start);
        let most_alike = self.stats.sums.rows - self.search.params.min_leaf_rows as i64;
        hopeful.clear();
        vectorised(
            #[inline(always)]
            || {
                for (index, member) in self.members.iter().enumerate() {
                    let words = &self.words[member.bins.start - start..member.bins.end - start];
                    if unpacked(words[usize::from(member.commonest)]).rows <= most_alike && is_wanted(index) {
                        let bound = if member.is_number { bound.gain(words) } else { f64::INFINITY };
                        if bound >= gain {
                            hopeful.push((bound, index));
                        }
                    }
                }
            },
        );
    }

    /// A member's bins, without their padding.
    #[inline(always)]
    fn sums(&self, index: usize) -> impl Iterator<Item = (u16, GradientSums)> {
        let member = &self.members[index];
        let count = self.search.bins[member.feature as usize].count();
        let words = &self.words[member.bins.start - span(self.members).start..][..count];
        words.iter().enumerate().map(|(bin, word)| (bin as u16, unpacked(*word)))
    }

    fn improve(&self, best: &mut Option<Split>, index: usize, scan: &mut Scan) {
        let mut bins = self.sums(index);
        let missing = bins.next().map(|(_, sums)| sums).unwrap_or_default();
        self.search.improve(best, (self.stats, self.members[index].feature), missing, bins, scan);
    }
}
