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

use super::{Ensemble, Kind, Tree};

/// An ensemble made ready to explain rows.
pub struct Explainer<'a> {
    ensemble: &'a Ensemble,
    features: usize,
    /// For each tree, its quadrature's points and weights.
    rules: Vec<Vec<(f64, f64)>>,
}

/// Whether the row has passed all of a feature's tests so far, and the share of the cover that has.
#[derive(Clone, Copy)]
struct Passage {
    row: bool,
    cover: f64,
}

impl Passage {
    /// `(o - z)` over the feature's factor in the product.
    fn slope(self, t: f64) -> f64 {
        if self.row { (1.0 - self.cover) / self.factor(t) } else { -1.0 / (1.0 - t) }
    }

    fn factor(self, t: f64) -> f64 {
        self.cover * (1.0 - t) + if self.row { t } else { 0.0 }
    }
}

/// A node on the path that is being walked.
struct Frame {
    node: usize,
    children_done: u32,
    /// Its feature's passage above it.
    before: Passage,
}

impl<'a> Explainer<'a> {
    /// Prepares for rows of this many features.
    pub fn new(ensemble: &'a Ensemble, features: usize) -> Self {
        let rules =
            ensemble.trees.iter().map(|tree| gauss_legendre((tree.depth() as usize).min(features).div_ceil(2).max(1)));
        Self { ensemble, features, rules: rules.collect() }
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
    pub fn explain(&self, features: &[Vec<f64>], rows: std::ops::Range<usize>) -> Vec<Vec<Vec<f64>>> {
        let outputs = self.ensemble.base.len();
        let mut values = vec![vec![vec![0.0; rows.len()]; self.features]; outputs];
        let mut walk = Walk { passages: vec![Passage { row: true, cover: 1.0 }; self.features], ..Walk::default() };
        for ((tree, rule), output) in self.ensemble.trees.iter().zip(&self.rules).zip((0..outputs).cycle()) {
            for (place, row) in rows.clone().enumerate() {
                walk.run(
                    tree,
                    rule,
                    |feature| features[feature][row],
                    |feature, part| values[output][feature][place] += part,
                );
            }
        }
        values
    }
}

#[derive(Default)]
struct Walk {
    passages: Vec<Passage>,
    path: Vec<Frame>,
    /// For each frame and point: the product down to the node, and the sum over the leaves beneath it so far.
    points: Vec<(f64, f64)>,
}

impl Walk {
    fn run(
        &mut self,
        tree: &Tree,
        rule: &[(f64, f64)],
        row: impl Fn(usize) -> f64,
        mut credit: impl FnMut(usize, f64),
    ) {
        let Self { passages, path, points } = self;
        let unused = Passage { row: true, cover: 1.0 };
        path.push(Frame { node: 0, children_done: 0, before: unused });
        points.clear();
        points.resize(rule.len(), (1.0, 0.0));
        while let Some(frame) = path.last_mut() {
            let top = points.len() - rule.len();
            match &tree.nodes[frame.node].kind {
                Kind::Split { feature, test, left, .. } if frame.children_done < 2 => {
                    let (feature, side) = (*feature as usize, frame.children_done);
                    let (before, share) = (passages[feature], share(tree, *left, side));
                    let after = Passage {
                        row: before.row && test.holds(row(feature)) == (side == 0),
                        cover: before.cover * share,
                    };
                    for (index, &(t, _)) in rule.iter().enumerate() {
                        let change = if before.row { after.factor(t) / before.factor(t) } else { share };
                        points.push((points[top + index].0 * change, 0.0));
                    }
                    (frame.before, frame.children_done, passages[feature]) = (before, side + 1, after);
                    path.push(Frame { node: (left + side) as usize, children_done: 0, before: unused });
                    continue;
                }
                Kind::Split { .. } => {}
                Kind::Leaf(value) => points[top..].iter_mut().for_each(|(product, sum)| *sum = *product * value),
            }
            path.pop();
            let Some(Frame { node, before, .. }) = path.last() else { break };
            if let Kind::Split { feature, .. } = tree.nodes[*node].kind {
                // A later test of the same feature replaces an earlier one's credit for the leaves beneath it.
                let after = std::mem::replace(&mut passages[feature as usize], *before);
                if before.row {
                    let parts = rule
                        .iter()
                        .zip(&points[top..])
                        .map(|(&(t, w), (_, sum))| w * sum * (after.slope(t) - before.slope(t)));
                    credit(feature as usize, parts.sum());
                }
            }
            (top..points.len()).for_each(|index| points[index - rule.len()].1 += points[index].1);
            points.truncate(top);
        }
    }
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
