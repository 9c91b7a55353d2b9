//! Bit-vector prediction: many rows at once, with one bit for each.
//!
//! Walking costs a step for each row and level. Here every split instead costs a few vector operations for a whole block
//! of rows. With a tree's leaves numbered from left to right, let `from[k]` be the rows that end in leaf `k` or a later
//! one. A split over the leaves `low..high`, whose right child begins at `k`, has
//! `from[k] = from[high] | from[low] & !goes_left`. Neighbouring numbers differ in one bit of their Gray codes, so each
//! bit of every row's leaf is an exclusive or of some of those sets. With four leaves, whose codes are 00, 01, 11 and 10,
//! the low bit is `from[1] ^ from[3]` and the high bit is `from[2]`.

use std::collections::BTreeMap;
use std::ops::Range;

use paceline_runtime::widely_vectorised;

use super::{Ensemble, Kind, Test, Tree};
use crate::binning::Bins;

/// The rows in a block.
pub const ROWS: usize = LANES * BITS;
const LANES: usize = 32;
const BITS: usize = u16::BITS as usize;

/// The trees whose values are added in one pass over the scores.
const TOGETHER: usize = 4;

/// Larger trees are quicker to walk.
const MOST_LEAVES: usize = 1 << 11;

/// The most sets of rows that a block's features may need: 64 MB.
const MOST_MASKS: usize = 1 << 20;

/// A set of a block's rows. Row `r` is bit `r / LANES` of lane `r % LANES`.
#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Mask([u16; LANES]);

/// A feature as the trees see it. It has a mask for each bin, and a number has as many again: first the rows up to each
/// bin, and then those with the missing ones.
#[derive(Debug, Clone)]
struct Input {
    feature: usize,
    bins: Bins,
    first_mask: usize,
}

#[derive(Debug, Clone, Copy)]
struct Split {
    /// The mask of the rows that would go left.
    left: u32,
    /// Its first leaf, its right child's first leaf, and the one after its last.
    leaves: [u16; 3],
}

#[derive(Debug, Clone)]
struct BitVectorTree {
    /// Parents come first.
    splits: Vec<Split>,
    /// The greatest of their masks.
    last_mask: usize,
    /// The masks of each set's categories. The unions become the first masks of all.
    sets: Vec<Vec<u32>>,
    /// For each output that it serves, the leaves' values by Gray code. Their number is a power of two.
    values: Vec<Vec<f64>>,
}

/// An ensemble's trees laid out for blocks of rows.
#[derive(Debug, Clone)]
pub struct BitVectorTrees {
    inputs: Vec<Input>,
    trees: Vec<BitVectorTree>,
    masks: usize,
    /// Rough cycles for a block, and for each of its rows.
    cycles: (usize, usize),
}

/// A thread's working space.
pub struct Masks {
    features: Vec<Mask>,
    from: Vec<Mask>,
}

impl Mask {
    const NONE: Self = Self([0; LANES]);
    const ALL: Self = Self([u16::MAX; LANES]);

    #[inline(always)]
    fn with(mut self, other: Self, combine: impl Fn(u16, u16) -> u16) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }
}

impl BitVectorTrees {
    /// Lays out the trees, unless they are too large.
    pub fn new(ensemble: &Ensemble) -> Option<Self> {
        if ensemble.trees.iter().any(|tree| tree.nodes.len() >= 2 * MOST_LEAVES) {
            return None;
        }
        let (mut inputs, mut masks) = (BTreeMap::new(), MOST_LEAVES);
        for (key, bins) in bins_of(ensemble) {
            let first_mask = masks;
            masks += bins.count() * if matches!(bins, Bins::Number(_)) { 2 } else { 1 };
            inputs.insert(key, Input { feature: key.0 as usize, bins, first_mask });
        }
        if masks > MOST_MASKS {
            return None;
        }
        let trees: Vec<_> =
            ensemble.shared().map(|copies| BitVectorTree::new(copies, &inputs)).collect::<Option<_>>()?;
        let of_tree = |tree: &BitVectorTree| {
            400 + 600 * tree.values.len() + 7 * tree.splits.len() + 2 * tree.sets.iter().map(Vec::len).sum::<usize>()
        };
        let cycles = (6 * masks + trees.iter().map(of_tree).sum::<usize>(), 12 * inputs.len());
        Some(Self { inputs: inputs.into_values().collect(), trees, masks, cycles })
    }

    /// Rough cycles for a block of this many rows.
    pub fn cycles(&self, rows: usize) -> usize {
        self.cycles.0 + rows * self.cycles.1
    }

    /// Room for [`Self::add_scores`].
    pub fn masks(&self) -> Masks {
        let leaves = self.trees.iter().map(|tree| tree.values[0].len()).max().unwrap_or(0);
        Masks { features: vec![Mask::NONE; self.masks], from: vec![Mask::NONE; leaves + 1] }
    }

    /// Adds every tree's value, in the trees' order, to the scores of one block of rows.
    pub fn add_scores(&self, features: &[Vec<f64>], rows: Range<usize>, scores: &mut [Vec<f64>], masks: &mut Masks) {
        for input in &self.inputs {
            input.sort(&features[input.feature][rows.clone()], &mut masks.features);
        }
        // With one output, a score is loaded and stored once for several trees.
        let (groups, rest) =
            if scores.len() == 1 { self.trees.as_chunks::<TOGETHER>() } else { (&[][..], &*self.trees) };
        for trees in groups {
            widely_vectorised(
                #[inline(always)]
                || {
                    let mut leaves = [[Mask::NONE; BITS]; TOGETHER];
                    for (leaves, tree) in leaves.iter_mut().zip(trees) {
                        *leaves = tree.leaves(&mut masks.features, &mut masks.from);
                    }
                    add_leaves(trees.each_ref().map(|tree| &*tree.values[0]), &leaves, &mut scores[0][rows.clone()]);
                },
            );
        }
        let mut outputs = (0..scores.len()).cycle();
        for tree in rest {
            widely_vectorised(
                #[inline(always)]
                || {
                    let leaves = tree.leaves(&mut masks.features, &mut masks.from);
                    for (values, output) in tree.values.iter().zip(&mut outputs) {
                        add_leaves([values], std::array::from_ref(&leaves), &mut scores[output][rows.clone()]);
                    }
                },
            );
        }
    }
}

/// Adds each tree's value for each row's leaf, in the trees' order.
#[inline(always)]
fn add_leaves<const N: usize>(values: [&[f64]; N], leaves: &[[Mask; BITS]; N], scores: &mut [f64]) {
    // With a mask that is below the length, no index needs a check.
    assert!(values.iter().all(|values| values.len().is_power_of_two()));
    for (bit, scores) in (0..BITS).zip(scores.chunks_mut(LANES)) {
        for (lane, score) in (0..LANES).zip(scores) {
            let mut sum = *score;
            for tree in 0..N {
                sum += values[tree][usize::from(leaves[tree][bit].0[lane]) & (values[tree].len() - 1)];
            }
            *score = sum;
        }
    }
}

/// For each feature, and whether it is tested by sets, the bins that tell all its tests apart.
fn bins_of(ensemble: &Ensemble) -> BTreeMap<(u32, bool), Bins> {
    let mut all = BTreeMap::new();
    for node in ensemble.trees.iter().flat_map(|tree| &tree.nodes) {
        let Kind::Split { feature, test, .. } = &node.kind else { continue };
        let is_set = matches!(test, Test::Among(_));
        let empty = || if is_set { Bins::Category(0) } else { Bins::Number(Vec::new()) };
        match (all.entry((*feature, is_set)).or_insert_with(empty), test) {
            (Bins::Number(cuts), Test::AtMost { threshold, .. }) => cuts.push(*threshold),
            (Bins::Category(levels), Test::Among(codes)) => {
                *levels = codes.iter().fold(*levels, |levels, &code| levels.max(code as usize + 1));
            }
            _ => unreachable!("the key says which"),
        }
    }
    for bins in all.values_mut() {
        if let Bins::Number(cuts) = bins {
            cuts.sort_unstable_by(f64::total_cmp);
            cuts.dedup();
            cuts.shrink_to_fit();
        }
    }
    all
}

impl Input {
    /// Sets its masks from a block's values.
    fn sort(&self, values: &[f64], masks: &mut [Mask]) {
        let mut bins = [0; ROWS];
        self.bins.assign(values, &mut bins[..values.len()], |bin| bin as u32);
        let (by_bin, rest) = masks[self.first_mask..].split_at_mut(self.bins.count());
        widely_vectorised(
            #[inline(always)]
            || {
                by_bin.fill(Mask::NONE);
                for (bit, bins) in bins.as_chunks::<LANES>().0.iter().enumerate() {
                    for (lane, &bin) in bins.iter().enumerate() {
                        by_bin[bin as usize].0[lane] |= 1 << bit;
                    }
                }
                if let Bins::Number(_) = self.bins {
                    let (missing, mut so_far) = (by_bin[0], Mask::NONE);
                    for (present, any) in by_bin.iter_mut().zip(rest).skip(1) {
                        so_far = so_far.with(*present, |a, b| a | b);
                        (*present, *any) = (so_far, so_far.with(missing, |a, b| a | b));
                    }
                }
            },
        );
    }
}

impl BitVectorTree {
    fn new(copies: &[Tree], inputs: &BTreeMap<(u32, bool), Input>) -> Option<Self> {
        let tree = &copies[0];
        let mut leaves = vec![1; tree.nodes.len()];
        for (index, node) in tree.nodes.iter().enumerate().rev() {
            if let Kind::Split { left, .. } = node.kind {
                let below = leaves[left as usize] + leaves[left as usize + 1];
                leaves[index] = (below <= MOST_LEAVES).then_some(below)?;
            }
        }
        let mut laid_out = Self {
            splits: Vec::new(),
            last_mask: 0,
            sets: Vec::new(),
            values: vec![vec![0.0; leaves[0].next_power_of_two()]; copies.len()],
        };
        // Level by level, so that a split seldom waits for the one before.
        let mut queue = std::collections::VecDeque::from([(0, 0)]);
        while let Some((node, low)) = queue.pop_front() {
            let (feature, test, left) = match &tree.nodes[node].kind {
                Kind::Split { feature, test, left, .. } => (*feature, test, *left as usize),
                Kind::Leaf(_) => {
                    for (values, copy) in laid_out.values.iter_mut().zip(copies) {
                        if let Kind::Leaf(value) = copy.nodes[node].kind {
                            values[low ^ low >> 1] = value;
                        }
                    }
                    continue;
                }
            };
            let Input { bins, first_mask, .. } = &inputs[&(feature, matches!(test, Test::Among(_)))];
            let mask = match (test, bins) {
                (Test::AtMost { threshold, missing_left }, Bins::Number(cuts)) => {
                    first_mask + usize::from(*missing_left) * bins.count() + cuts.partition_point(|c| c < threshold) + 1
                }
                (Test::Among(codes), _) => {
                    laid_out.sets.push(codes.iter().map(|code| *first_mask as u32 + code + 1).collect());
                    laid_out.sets.len() - 1
                }
                _ => unreachable!("the key says which"),
            };
            laid_out.last_mask = laid_out.last_mask.max(mask);
            let bounds = [low, low + leaves[left], low + leaves[node]];
            laid_out.splits.push(Split { left: mask as u32, leaves: bounds.map(|leaf| leaf as u16) });
            queue.extend([(left, low), (left + 1, bounds[1])]);
        }
        Some(laid_out)
    }

    /// The Gray code of each row's leaf, in the rows' order.
    #[inline(always)]
    fn leaves(&self, masks: &mut [Mask], from: &mut [Mask]) -> [Mask; BITS] {
        for (index, set) in self.sets.iter().enumerate() {
            let mut union = Mask::NONE;
            for &level in set {
                union = union.with(masks[level as usize], |a, b| a | b);
            }
            masks[index] = union;
        }
        let count = self.splits.len() + 1;
        (from[0], from[count]) = (Mask::ALL, Mask::NONE);
        assert!(self.last_mask < masks.len());
        for &Split { left, leaves: [low, middle, high] } in &self.splits {
            // SAFETY: no split's mask is past `last_mask`, and none of its leaves past `count`, which has just been indexed.
            unsafe {
                let right = from
                    .get_unchecked(usize::from(low))
                    .with(*masks.get_unchecked(left as usize), |rows, left| rows & !left);
                *from.get_unchecked_mut(usize::from(middle)) =
                    right.with(*from.get_unchecked(usize::from(high)), |a, b| a | b);
            }
        }
        let mut planes = [Mask::NONE; BITS];
        for (bit, plane) in planes.iter_mut().enumerate() {
            let (mut flips, mut leaf) = (Mask::NONE, 1 << bit);
            while leaf < count {
                (flips, leaf) = (flips.with(from[leaf], |a, b| a ^ b), leaf + (2 << bit));
            }
            *plane = flips;
        }
        // In each lane the planes are a square of bits, which four exchanges of ever smaller corners transpose.
        exchange::<8, 0x00ff>(&mut planes);
        exchange::<4, 0x0f0f>(&mut planes);
        exchange::<2, 0x3333>(&mut planes);
        exchange::<1, 0x5555>(&mut planes);
        planes
    }
}

#[inline(always)]
fn exchange<const SIDE: usize, const LOW: u16>(planes: &mut [Mask; BITS]) {
    for pair in 0..BITS / 2 {
        let upper = pair + (pair & !(SIDE - 1));
        let moved = planes[upper].with(planes[upper + SIDE], |a, b| (a >> SIDE ^ b) & LOW);
        planes[upper] = planes[upper].with(moved, |a, moved| a ^ moved << SIDE);
        planes[upper + SIDE] = planes[upper + SIDE].with(moved, |b, moved| b ^ moved);
    }
}

#[cfg(test)]
mod tests {
    use paceline_runtime::random::Stream;

    use super::*;
    use crate::ensemble::Node;

    const ODD: [f64; 6] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, 0.5];

    /// Feature 0 has more thresholds than a byte can count, 1 has a few odd ones, and 2 is a category.
    fn random_tree(stream: Stream, leaves: u64) -> Tree {
        let leaf = |number: u64| Node { cover: 1.0, kind: Kind::Leaf(stream.uniform(number)) };
        let (mut nodes, mut open) = (vec![leaf(0)], vec![0]);
        for split in 1..leaves {
            let (draws, left) = (stream.branch(split), nodes.len());
            let (feature, missing_left) = (draws.below(0, 3) as u32, draws.below(1, 2) == 0);
            let test = match feature {
                0 => Test::AtMost { threshold: draws.below(2, 900) as f64, missing_left },
                1 => Test::AtMost { threshold: ODD[1 + draws.below(2, 5) as usize], missing_left },
                _ => Test::Among((0..40).filter(|&code| draws.below(9 + u64::from(code), 2) == 0).collect()),
            };
            let node = open.swap_remove(draws.below(3, open.len() as u64) as usize);
            nodes[node].kind = Kind::Split { feature, test, left: left as u32, gain: 1.0 };
            nodes.extend([leaf(2 * split), leaf(2 * split + 1)]);
            open.extend([left, left + 1]);
        }
        Tree { nodes }
    }

    #[test]
    fn bit_vectors_give_the_bits_of_the_plain_walk() {
        let stream = Stream::new(0, 0, "test");
        let trees =
            [1, 2, 3, 16, 17, 255, 256, 257, 700, 2048].map(|leaves| random_tree(stream.branch(leaves), leaves));
        let ensemble = Ensemble { base: vec![0.0; 2], trees: trees.to_vec() };
        let value = |feature: u64, row: u64| match (feature, stream.below(3 * row + feature, 1000)) {
            (1, draw) => ODD[draw as usize % 6],
            (_, 950..) => f64::NAN,
            (0, draw) => draw as f64,
            (_, draw) => (draw % 50) as f64,
        };
        let features: Vec<Vec<f64>> = (0..3).map(|feature| (0..700).map(|row| value(feature, row)).collect()).collect();
        let (bit_vectors, mut scores) = (BitVectorTrees::new(&ensemble).unwrap(), vec![vec![0.0; 700]; 2]);
        let mut masks = bit_vectors.masks();
        for rows in [0..ROWS, ROWS..699, 699..700] {
            bit_vectors.add_scores(&features, rows, &mut scores, &mut masks);
        }
        for (output, scores) in scores.iter().enumerate() {
            let walked = |row: usize| {
                trees.iter().skip(output).step_by(2).fold(0.0, |sum, tree| sum + tree.value(|f| features[f][row]))
            };
            assert_eq!(*scores, (0..700).map(walked).collect::<Vec<_>>());
        }
    }
}
