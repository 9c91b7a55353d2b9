//! The best splits of two siblings, from one pass over their histograms.
//!
//! A wide table's histogram is larger than a core's cache. So each feature is subtracted from the parent's and searched
//! for both siblings before the next is touched.

use paceline_runtime::prefetch;
use rayon::prelude::*;

use super::fixed::GradientSums;
use super::histograms::Histograms;
use super::split::{Scan, Search};
use super::tree::{NodeId, NodeStats, Split, Tree};

/// Features are searched in groups of this many, on several threads where there are several groups.
const FEATURE_GROUP: usize = 64;

/// A node with its histogram, and perhaps its sibling with their parent's.
pub struct Siblings {
    pub first: (NodeId, Vec<GradientSums>),
    pub second: Option<(NodeId, Vec<GradientSums>)>,
}

/// A node, its best split if it has one, and its own histogram.
pub type Searched = (NodeId, Option<Split>, Vec<GradientSums>);

/// A node that may be split, and the features that it drew.
struct Draw<'a> {
    stats: &'a NodeStats,
    is_drawn: Vec<bool>,
    /// The others, to be tried in this order only while it has no split.
    reserve: Vec<u32>,
}

impl Siblings {
    pub fn search(self, search: &Search, tree: &Tree, layout: &Histograms, scan: &mut Scan) -> [Option<Searched>; 2] {
        let Self { first, mut second } = self;
        let draws = [Some(&first), second.as_ref()].map(|member| Draw::new(search, tree.stats(member?.0)));
        let (offsets, features) = (&layout.offsets, search.bins.len());
        let mut rest = second.as_mut().map_or(&mut [][..], |(_, parent)| parent);
        let groups = (0..features).step_by(FEATURE_GROUP).map(|start| {
            let group = start..features.min(start + FEATURE_GROUP);
            let parent = rest.split_off_mut(..offsets[group.end] - offsets[start]);
            (group, parent)
        });
        let among = |scan: &mut Scan, (group, mut parent): (std::ops::Range<usize>, Option<&mut [GradientSums]>)| {
            let mut best = [None, None];
            for feature in group {
                let smaller = layout.feature(&first.1, feature as u32);
                let larger = parent.as_mut().and_then(|rest| rest.split_off_mut(..smaller.len()));
                let larger = larger.map_or(&[][..], |larger| subtract(larger, smaller));
                for ((draw, best), bins) in draws.iter().zip(&mut best).zip([smaller, larger]) {
                    if let Some(draw) = draw.as_ref().filter(|draw| draw.is_drawn[feature]) {
                        improve(search, best, (draw.stats, feature as u32), bins, scan);
                    }
                }
            }
            best
        };
        let mut groups: Vec<_> = groups.collect();
        let [one, other] = match groups.len() {
            1 => among(scan, groups.remove(0)),
            _ => groups
                .into_par_iter()
                .map_init(Scan::default, among)
                .reduce(|| [None, None], |[a, b], [c, d]| [better(a, c), better(b, d)]),
        };
        [(Some(first), one, &draws[0]), (second, other, &draws[1])].map(|(member, best, draw)| {
            let (node, histogram) = member?;
            let best = best.or_else(|| draw.as_ref()?.in_reserve(search, layout, &histogram, scan));
            Some((node, best, histogram))
        })
    }
}

impl<'a> Draw<'a> {
    fn new(search: &Search, stats: &'a NodeStats) -> Option<Self> {
        search.may_split(stats).then(|| {
            let (mut order, mut is_drawn) = (Vec::new(), vec![false; search.bins.len()]);
            let drawn = search.features(stats, &mut order);
            order.drain(..drawn).for_each(|feature| is_drawn[feature as usize] = true);
            Self { stats, is_drawn, reserve: order }
        })
    }

    /// The best split of the first feature in reserve that has one.
    fn in_reserve(
        &self,
        search: &Search,
        layout: &Histograms,
        histogram: &[GradientSums],
        scan: &mut Scan,
    ) -> Option<Split> {
        self.reserve.iter().find_map(|&feature| {
            let mut best = None;
            improve(search, &mut best, (self.stats, feature), layout.feature(histogram, feature), scan);
            best
        })
    }
}

/// Turns a parent's bins into its larger child's.
fn subtract<'a>(parent: &'a mut [GradientSums], smaller: &[GradientSums]) -> &'a [GradientSums] {
    parent.iter_mut().zip(smaller).for_each(|(sums, smaller)| *sums -= *smaller);
    parent
}

fn improve(search: &Search, best: &mut Option<Split>, at: (&NodeStats, u32), bins: &[GradientSums], scan: &mut Scan) {
    // The next feature's bins arrive during this one's arithmetic.
    let occupied = bins[1..].iter().enumerate().map(|(index, sums)| {
        prefetch(std::ptr::from_ref(sums).wrapping_add(bins.len()));
        (index as u16 + 1, *sums)
    });
    search.improve(best, at, bins[0], occupied, scan);
}

/// Of equals, the one on the lower feature.
fn better(a: Option<Split>, b: Option<Split>) -> Option<Split> {
    a.into_iter().chain(b).max_by(|a, b| a.gain.total_cmp(&b.gain).then(b.feature.cmp(&a.feature)))
}
