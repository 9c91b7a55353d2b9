//! Exact SHAP values of trees, with absent features averaged out by the nodes' covers (path-dependent TreeSHAP).
//!
//! On the path to a leaf of value `v`, let `o` be 1 if the row passes all of a feature's tests and 0 if not, and `z` the
//! share of the cover that does. Shapley's weights are Beta integrals, so the leaf gives feature `i`
//!
//! ```text
//! v (o_i - z_i) ∫ Π_{j ≠ i} (z_j + (o_j - z_j) t) dt      over t from 0 to 1.
//! ```
//!
//! The integrand is a polynomial, which Gauss-Legendre quadrature integrates exactly with half as many points as the path
//! has features. The product is carried down the tree at those points and the leaves' sum is carried back up, so a row
//! costs the nodes times the points.
//!
//! Every row visits every node, and all that tells rows apart there is whether they have passed the feature's tests. So a block
//! of rows walks a tree together, a row to a vector lane. Each edge's divisions are done once for the block, and a row is left
//! with a choice among three constants and a multiplication.

use std::collections::BTreeMap;
use std::ops::Range;

use paceline_runtime::widely_vectorised;

use super::{Ensemble, Kind, Test, Tree};

/// The rows of a block, and of one of the short blocks that take the last few rows.
const BLOCK: usize = 32;
const SHORT_BLOCK: usize = 4;

/// An ensemble made ready to explain rows.
pub struct Explainer<'a> {
    ensemble: &'a Ensemble,
    features: usize,
    /// For each tree, the number of its quadrature's points.
    points: Vec<usize>,
    /// For each such number, the points and their weights.
    rules: BTreeMap<usize, Vec<(f64, f64)>>,
}

impl<'a> Explainer<'a> {
    /// Prepares for rows of this many features.
    pub fn new(ensemble: &'a Ensemble, features: usize) -> Self {
        let points: Vec<usize> =
            ensemble.trees.iter().map(|tree| most_features_on_a_path(tree).div_ceil(2).max(1)).collect();
        let mut rules = BTreeMap::new();
        for &count in &points {
            rules.entry(count).or_insert_with(|| gauss_legendre(count));
        }
        Self { ensemble, features, points, rules }
    }

    /// Each output's mean score over the training rows, to which a row's SHAP values add up to give its score.
    pub fn expected(&self) -> Vec<f64> {
        let mut expected = self.ensemble.base.clone();
        for (tree, output) in self.ensemble.trees.iter().zip((0..expected.len()).cycle()) {
            let mut means = vec![0.0; tree.nodes.len()];
            for (index, node) in tree.nodes.iter().enumerate().rev() {
                means[index] = match node.kind {
                    Kind::Leaf(value) => value,
                    Kind::Split { left, .. } => {
                        (0..2).map(|side| share(tree, left, side) * means[(left + side) as usize]).sum()
                    }
                };
            }
            expected[output] += means[0];
        }
        expected
    }

    /// The SHAP values of these rows, by output, feature and row.
    pub fn explain(&self, features: &[Vec<f64>], rows: Range<usize>) -> Vec<Vec<Vec<f64>>> {
        let mut values = vec![vec![vec![0.0; rows.len()]; self.features]; self.ensemble.base.len()];
        let in_blocks = if rows.len() % BLOCK > BLOCK / 4 { rows.len() } else { rows.len() / BLOCK * BLOCK };
        self.explain_blocks::<BLOCK>(features, rows.start, 0..in_blocks, &mut values);
        self.explain_blocks::<SHORT_BLOCK>(features, rows.start, in_blocks..rows.len(), &mut values);
        values
    }

    /// Fills these `places` of the values, whose first belongs to the row `first`.
    fn explain_blocks<const N: usize>(
        &self,
        features: &[Vec<f64>],
        first: usize,
        places: Range<usize>,
        values: &mut [Vec<Vec<f64>>],
    ) {
        if places.is_empty() {
            return;
        }
        let mut walk = Walk::<N> { last_tests: vec![0; self.features], path: Vec::new(), points: Vec::new() };
        let trees = self.ensemble.trees.iter().zip(&self.points).zip((0..values.len()).cycle());
        for ((tree, points), output) in trees {
            for start in places.clone().step_by(N) {
                let places = start..places.end.min(start + N);
                let block = Block { features, rows: first + places.start..first + places.end, places };
                widely_vectorised(
                    #[inline(always)]
                    || walk.run(tree, &self.rules[points], &block, &mut values[output]),
                );
            }
        }
    }
}

/// The rows that walk together, and their places among the values.
struct Block<'a> {
    features: &'a [Vec<f64>],
    rows: Range<usize>,
    places: Range<usize>,
}

/// For each row, all ones if something holds of it and else 0.
type Mask<const N: usize> = [u64; N];

#[inline(always)]
fn select(mask: u64, chosen: f64, otherwise: f64) -> f64 {
    f64::from_bits(otherwise.to_bits() ^ ((chosen.to_bits() ^ otherwise.to_bits()) & mask))
}

impl Block<'_> {
    /// The rows that go left. The lanes past the last row are walked too, and never read.
    #[inline(always)]
    fn goes_left<const N: usize>(&self, feature: usize, test: &Test) -> Mask<N> {
        let (mut mask, values) = ([0; N], &self.features[feature][self.rows.clone()]);
        if let Test::AtMost { threshold, missing_left } = *test {
            for (mask, &value) in mask.iter_mut().zip(values) {
                *mask = u64::from((value <= threshold) | (value.is_nan() & missing_left)).wrapping_neg();
            }
        } else {
            for (mask, &value) in mask.iter_mut().zip(values) {
                *mask = u64::from(test.holds(value)).wrapping_neg();
            }
        }
        mask
    }
}

/// A node on the path that is being walked, and the edge that leads to it.
struct Frame<const N: usize> {
    node: usize,
    children_done: u32,
    goes_left: Mask<N>,
    /// The feature that the edge tests, and the depth of the edge above that last tested it; 0 if none did.
    feature: usize,
    earlier: usize,
    /// The rows that have passed all of that feature's tests down to here, and the share of the cover that has. At the root,
    /// which stands for a feature not yet tested, all have.
    passed: Mask<N>,
    cover: f64,
}

/// At one point of the quadrature, for each row: the product down to a node, and the sum over the leaves beneath it so far.
#[derive(Clone, Copy)]
struct Point<const N: usize> {
    product: [f64; N],
    sum: [f64; N],
}

struct Walk<const N: usize> {
    /// For each feature, the depth of the last edge on the path that tests it; 0 if none does.
    last_tests: Vec<usize>,
    path: Vec<Frame<N>>,
    /// The points of each frame.
    points: Vec<Point<N>>,
}

impl<const N: usize> Walk<N> {
    #[inline(always)]
    fn run(&mut self, tree: &Tree, rule: &[(f64, f64)], block: &Block<'_>, values: &mut [Vec<f64>]) {
        let all = [u64::MAX; N];
        self.path.clear();
        self.path.push(Frame {
            node: 0,
            children_done: 0,
            goes_left: all,
            feature: 0,
            earlier: 0,
            passed: all,
            cover: 1.0,
        });
        self.make_room(rule.len());
        self.points[..rule.len()].fill(Point { product: [1.0; N], sum: [0.0; N] });
        loop {
            let depth = self.path.len() - 1;
            let frame = &mut self.path[depth];
            let leaf = match &tree.nodes[frame.node].kind {
                Kind::Split { feature, test, left, .. } if frame.children_done < 2 => {
                    let (feature, side) = (*feature as usize, frame.children_done);
                    if side == 0 {
                        frame.goes_left = block.goes_left(feature, test);
                    }
                    frame.children_done += 1;
                    self.descend(tree, rule, feature, (*left, side));
                    continue;
                }
                _ if depth == 0 => return,
                Kind::Split { .. } => None,
                Kind::Leaf(value) => Some(*value),
            };
            let (feature, credits) = (frame.feature, self.ascend(rule, leaf));
            for (value, credit) in values[feature][block.places.clone()].iter_mut().zip(&credits) {
                *value += credit;
            }
        }
    }

    fn make_room(&mut self, points: usize) {
        if self.points.len() < points {
            self.points.resize(points, Point { product: [0.0; N], sum: [0.0; N] });
        }
    }

    /// Goes down to a child of the last frame, and replaces the feature's factor in the products.
    #[inline(always)]
    fn descend(&mut self, tree: &Tree, rule: &[(f64, f64)], feature: usize, (left, side): (u32, u32)) {
        let depth = self.path.len();
        self.make_room((depth + 1) * rule.len());
        let earlier = std::mem::replace(&mut self.last_tests[feature], depth);
        let (before, share) = (&self.path[earlier], share(tree, left, side));
        let (mut passed, flip, cover) =
            (self.path[depth - 1].goes_left, u64::from(side).wrapping_neg(), before.cover * share);
        for (passed, passed_before) in passed.iter_mut().zip(&before.passed) {
            *passed = (*passed ^ flip) & passed_before;
        }
        let (parents, children) = self.points[(depth - 1) * rule.len()..].split_at_mut(rule.len());
        for ((parent, child), &(t, _)) in parents.iter().zip(children).zip(rule) {
            let inverse = 1.0 / (before.cover * (1.0 - t) + t);
            let (if_passing, if_failing_here) = ((cover * (1.0 - t) + t) * inverse, cover * (1.0 - t) * inverse);
            multiply(
                &mut child.product,
                &parent.product,
                [&passed, &before.passed],
                [if_passing, if_failing_here, share],
            );
        }
        let node = (left + side) as usize;
        self.path.push(Frame { node, children_done: 0, goes_left: passed, feature, earlier, passed, cover });
    }

    /// Goes up from the last frame, which may be a leaf of some value, and returns what its edge gives each row's feature.
    ///
    /// A later test of the same feature replaces an earlier one's credit for the leaves beneath it, so the edge gives the change in
    /// `(o - z)` over the feature's factor.
    #[inline(always)]
    fn ascend(&mut self, rule: &[(f64, f64)], leaf: Option<f64>) -> [f64; N] {
        let depth = self.path.len() - 1;
        let (frame, is_first_child) = (&self.path[depth], self.path[depth - 1].children_done == 1);
        let before = &self.path[frame.earlier];
        let (mut if_passing, mut if_failing_here) = ([0.0; N], [0.0; N]);
        let (parents, children) = self.points[(depth - 1) * rule.len()..].split_at_mut(rule.len());
        for ((parent, child), &(t, weight)) in parents.iter_mut().zip(&*children).zip(rule) {
            let slope = |cover: f64| (1.0 - cover) / (cover * (1.0 - t) + t);
            let changes = [slope(frame.cover), -1.0 / (1.0 - t)].map(|after| weight * (after - slope(before.cover)));
            let (sums, factor) = leaf.map_or((&child.sum, 1.0), |value| (&child.product, value));
            if is_first_child {
                parent.sum = [0.0; N];
            }
            add_multiple(&mut parent.sum, sums, factor);
            add_multiple(&mut if_passing, sums, factor * changes[0]);
            add_multiple(&mut if_failing_here, sums, factor * changes[1]);
        }
        for row in 0..N {
            if_passing[row] =
                select(frame.passed[row], if_passing[row], select(before.passed[row], if_failing_here[row], 0.0));
        }
        self.last_tests[frame.feature] = frame.earlier;
        self.path.truncate(depth);
        if_passing
    }
}

/// Multiplies each row by the factor of the first mask that has it, or else by the last factor.
#[inline(always)]
fn multiply<const N: usize>(out: &mut [f64; N], values: &[f64; N], masks: [&Mask<N>; 2], factors: [f64; 3]) {
    for row in 0..N {
        out[row] = values[row] * select(masks[0][row], factors[0], select(masks[1][row], factors[1], factors[2]));
    }
}

#[inline(always)]
fn add_multiple<const N: usize>(sums: &mut [f64; N], values: &[f64; N], factor: f64) {
    for row in 0..N {
        sums[row] += values[row] * factor;
    }
}

/// The most distinct features that one path asks about.
fn most_features_on_a_path(tree: &Tree) -> usize {
    // For each node but the root: its parent, and the feature that the parent asks about.
    let (mut edges, mut counts) = (vec![None; tree.nodes.len()], vec![0; tree.nodes.len()]);
    for (index, node) in tree.nodes.iter().enumerate() {
        if let Kind::Split { feature, left, .. } = node.kind {
            let mut above = std::iter::successors(edges[index], |&(parent, _): &(usize, u32)| edges[parent]);
            let count = counts[index] + usize::from(above.all(|(_, asked)| asked != feature));
            edges[left as usize..][..2].fill(Some((index, feature)));
            counts[left as usize..][..2].fill(count);
        }
    }
    counts.into_iter().max().unwrap_or(0)
}

/// One child's share of its parent's cover.
fn share(tree: &Tree, left: u32, side: u32) -> f64 {
    let cover = |node: u32| f64::from(tree.nodes[node as usize].cover);
    cover(left + side) / (cover(left) + cover(left + 1))
}

/// The points and weights on `[0, 1]` that integrate every polynomial of degree below `2n` exactly.
fn gauss_legendre(n: usize) -> Vec<(f64, f64)> {
    let point = |index: usize| {
        let mut x = (std::f64::consts::PI * (index as f64 + 0.75) / (n as f64 + 0.5)).cos();
        let mut slope = 1.0;
        for _ in 0..8 {
            let next = |(below, at): (f64, f64), k: f64| (at, ((2.0 * k - 1.0) * x * at - (k - 1.0) * below) / k);
            let (below, at) = (2..=n).map(|k| k as f64).fold((1.0, x), next);
            slope = n as f64 * (x * at - below) / (x * x - 1.0);
            x -= at / slope;
        }
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
    };
    (0..n).map(point).collect()
}
