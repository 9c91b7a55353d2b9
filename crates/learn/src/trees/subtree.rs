//! Growing a small node's subtree from its gathered rows: depth-first, in cache, and over only the bins that they touch.

use paceline_runtime::vectorised;

use super::cpu::ones;
use super::device::GATHERED_HEAD;
use super::fixed::GradientSums;
use super::split::{Scan, Search};
use super::tree::{NodeStats, Split};

/// One split of a subtree. The subtree's root is node 0, and its `n`th split makes nodes `2n + 1` and `2n + 2`.
pub struct SubtreeSplit {
    /// The node that it splits.
    pub node: u32,
    /// How.
    pub split: Split,
    /// The gradient sums of the rows that go left.
    pub left: GradientSums,
}

/// A row's gradient, hessian, count of 1 and place among the gathered rows; or the sums of those over a bin.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Lanes([i64; 4]);

impl Lanes {
    #[inline(always)]
    fn sums(self) -> GradientSums {
        GradientSums { gradient: self.0[0], hessian: self.0[1], rows: self.0[2] }
    }

    #[inline(always)]
    fn place(self) -> usize {
        self.0[3] as usize
    }
}

/// Features are summed this many at a time. Most rows share a bin, and each add to it must wait for the one before.
const TOGETHER: usize = 3;

/// A thread's working space.
#[derive(Default)]
pub struct Subtrees {
    /// A node's rows lie together.
    rows: Vec<Lanes>,
    by_bin: BinSums,
    /// For each feature, the depth on the current path from which it is known to be constant.
    constant_from: Vec<u32>,
    order: Vec<u32>,
}

/// A few features' sums by bin, and a bit for each bin that a row has touched. Both are left cleared.
#[derive(Default)]
struct BinSums {
    cells: [Vec<Lanes>; TOGETHER],
    touched: Vec<u64>,
    scan: Scan,
}

impl Subtrees {
    pub fn grow(&mut self, search: &Search, root: NodeStats, gathered: &[u16]) -> Vec<SubtreeSplit> {
        let count = gathered.len() / (GATHERED_HEAD + search.bins.len());
        let field = |index: usize| &gathered[index * count..][..count];
        let floats = |low: usize| {
            field(low)
                .iter()
                .zip(field(low + 1))
                .map(|(&low, &high)| f32::from_bits(u32::from(low) | u32::from(high) << 16))
        };
        self.rows.clear();
        self.rows.extend(floats(0).zip(floats(2)).zip(0..).map(|((gradient, hessian), place)| {
            let sums = search.scale.quantise(gradient, hessian);
            Lanes([sums.gradient, sums.hessian, 1, place])
        }));
        let most_bins = search.bins.iter().map(|bins| bins.count()).max().unwrap_or(0);
        self.by_bin.cells.iter_mut().for_each(|cells| cells.resize(most_bins, Lanes::default()));
        self.by_bin.touched.resize(most_bins.div_ceil(64), 0);
        self.constant_from = vec![u32::MAX; search.bins.len()];

        let column = |feature: u32| field(GATHERED_HEAD + feature as usize);
        let (mut splits, mut stack) = (Vec::new(), vec![(0, root, 0..count)]);
        while let Some((node, stats, rows)) = stack.pop() {
            let Some(split) = self.best_split(search, &stats, rows.clone(), &column) else { continue };
            let (middle, left) = divide(&mut self.rows[rows.clone()], column(split.feature), &split);
            let (first, middle) = (2 * splits.len() as u32 + 1, rows.start + middle);
            let [low, high] = search.children(&stats, &split, left);
            let children = [(first, low, rows.start..middle), (first + 1, high, middle..rows.end)];
            stack.extend(children.into_iter().filter(|(_, stats, _)| search.may_split(stats)));
            splits.push(SubtreeSplit { node, split, left });
        }
        splits
    }

    fn best_split<'a>(
        &mut self,
        search: &Search,
        stats: &NodeStats,
        rows: std::ops::Range<usize>,
        column: &impl Fn(u32) -> &'a [u16],
    ) -> Option<Split> {
        let Self { by_bin, constant_from, order, .. } = self;
        let rows = &self.rows[rows];
        // What was learned at this depth or below came from another branch.
        constant_from.iter_mut().for_each(|from| *from = if *from >= stats.depth { u32::MAX } else { *from });
        let drawn = search.features(stats, order);
        let (mut best, mut next) = (None, 0);
        while next < order.len() && (next < drawn || best.is_none()) {
            let (mut group, mut size, end) = ([0; TOGETHER], 0, drawn.max(next + 1));
            while next < end && size < TOGETHER {
                let (feature, bins) = (order[next], column(order[next]));
                let first = bins[rows[0].place()];
                if constant_from[feature as usize] == u32::MAX && rows.iter().all(|row| bins[row.place()] == first) {
                    constant_from[feature as usize] = stats.depth;
                }
                group[size] = feature;
                (size, next) = (size + usize::from(constant_from[feature as usize] == u32::MAX), next + 1);
            }
            match (size, group.map(column)) {
                (0, _) => {}
                (1, [a, ..]) => by_bin.add(rows, [a]),
                (2, [a, b, _]) => by_bin.add(rows, [a, b]),
                (_, all) => by_bin.add(rows, all),
            }
            for (slot, &feature) in group[..size].iter().enumerate() {
                by_bin.search(search, &mut best, (stats, feature), slot, rows, column(feature));
            }
        }
        best
    }
}

impl BinSums {
    fn add<const N: usize>(&mut self, rows: &[Lanes], columns: [&[u16]; N]) {
        let cells = self.cells.each_mut().map(Vec::as_mut_slice);
        vectorised(
            #[inline(always)]
            move || {
                for &row in rows {
                    for slot in 0..N {
                        let cell = &mut cells[slot][usize::from(columns[slot][row.place()])];
                        *cell = Lanes(std::array::from_fn(|lane| cell.0[lane].wrapping_add(row.0[lane])));
                    }
                }
            },
        );
    }

    /// Searches the feature that was summed in this slot, and clears it.
    fn search(
        &mut self,
        search: &Search,
        best: &mut Option<Split>,
        at: (&NodeStats, u32),
        slot: usize,
        rows: &[Lanes],
        column: &[u16],
    ) {
        let bins = search.bins[at.1 as usize].count();
        let (cells, touched) = (&mut self.cells[slot][..bins], &mut self.touched[..bins.div_ceil(64)]);
        let missing = std::mem::take(&mut cells[0]).sums();
        let take = |bin: usize| (bin as u16, std::mem::take(&mut cells[bin]).sums());
        if 2 * rows.len() >= bins {
            return search.improve(best, at, missing, (1..bins).map(take), &mut self.scan);
        }
        rows.iter().map(|row| usize::from(column[row.place()])).for_each(|bin| touched[bin / 64] |= 1 << (bin % 64));
        touched[0] &= !1;
        search.improve(best, at, missing, ones(touched).map(take), &mut self.scan);
        touched.fill(0);
    }
}

/// Moves the rows that go left to the front, and returns their number and their gradient sums.
fn divide(rows: &mut [Lanes], column: &[u16], split: &Split) -> (usize, GradientSums) {
    vectorised(
        #[inline(always)]
        || {
            let mut middle = 0;
            for index in 0..rows.len() {
                let goes_left = split.rule.goes_left(column[rows[index].place()]);
                rows.swap(middle, index);
                middle += usize::from(goes_left);
            }
            (middle, rows[..middle].iter().map(|row| row.sums()).sum())
        },
    )
}
