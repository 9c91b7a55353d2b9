//! XGBoost's trees. A number goes left on `<` once it is a 32-bit float, listed categories go right, and each split says
//! where missing values go.

use std::collections::{BTreeSet, HashMap};

use paceline_learn::ensemble::{self, Test};

use super::document::{Tree, count};
use crate::import::foreign::{Feature, Values};
use crate::import::tree::{ForeignNode, rebuild};
use crate::import::{Read, damaged, unsupported};

/// A set that takes missing values is kept as its complement, which a small file could make huge.
const MOST_LISTED: usize = 1 << 26;

/// Codes up to here count as known even if no tree lists them, so that common ones are not warned of.
const FILLED_CODES: i64 = 255;

/// The code that stands for a missing value where a set has to list those.
const MISSING: i64 = -1;

/// Translates trees, and learns from them what their features are.
pub struct Splits<'a> {
    features: &'a mut [Feature],
    /// For each feature of unnamed categories, the codes in its sets.
    codes: HashMap<usize, BTreeSet<i64>>,
    listed: usize,
}

impl<'a> Splits<'a> {
    pub fn new(features: &'a mut [Feature]) -> Self {
        Self { features, codes: HashMap::new(), listed: 0 }
    }

    /// The tree, or with vector leaves a copy for each of the `outputs`.
    pub fn translate(&mut self, tree: &Tree, outputs: usize) -> Read<Vec<ensemble::Tree>> {
        let width = count(&tree.tree_param, "size_leaf_vector")?.unwrap_or(1).max(1);
        if width > 1 && (tree.leaf_weights.is_empty() || tree.sum_hessian.is_empty()) {
            return Err(unsupported("its vector leaves lack the statistics that XGBoost saves from version 3.2 on"));
        }
        let nodes = tree.left_children.len();
        let lengths = [
            tree.right_children.len(),
            tree.split_indices.len(),
            tree.split_conditions.len(),
            tree.default_left.len(),
            tree.loss_changes.len(),
            tree.sum_hessian.len(),
        ];
        let has_vectors = width == 1 || tree.leaf_weights.len() / width >= nodes.div_ceil(2);
        if lengths != [nodes; 6] || !has_vectors || ![1, outputs].contains(&width) {
            return Err(damaged("a tree's lists differ in length"));
        }
        let sets: HashMap<usize, usize> = tree.categories_nodes.iter().copied().zip(0..).collect();
        let mut vectors = Vec::new();
        let translated = rebuild(nodes, |node| {
            let described = match tree.left_children[node] {
                -1 if width == 1 => ForeignNode::Leaf(single(tree.split_conditions[node]).into()),
                -1 => {
                    // In place of a right child, such a leaf has its number among the leaves.
                    let vector = tree.leaf_weights.chunks_exact(width).nth(tree.right_children[node] as usize);
                    vectors.push(vector.ok_or(damaged("a leaf lacks its values"))?);
                    ForeignNode::Leaf(0.0)
                }
                _ => self.split(tree, node, sets.get(&node).copied())?,
            };
            Ok((described, single(tree.sum_hessian[node]).into()))
        })?;
        if width == 1 {
            return Ok(vec![translated]);
        }
        let listed = translated.nodes.iter().map(|node| match &node.kind {
            ensemble::Kind::Split { test: Test::Among(codes), .. } => codes.len(),
            _ => 0,
        });
        self.count_listed(listed.sum::<usize>() * width)?;
        let copy =
            |output: usize| translated.clone().with_leaves(vectors.iter().map(|vector| single(vector[output]).into()));
        Ok((0..width).map(copy).collect())
    }

    fn split(&mut self, tree: &Tree, node: usize, set: Option<usize>) -> Read<ForeignNode> {
        let (feature, missing_left) = (tree.split_indices[node], tree.default_left[node].is_set());
        let [left, right] = [tree.left_children[node], tree.right_children[node]].map(|child| child as usize);
        if feature >= self.features.len() {
            return Err(damaged("a tree asks about a feature that the model lacks"));
        }
        let (test, children) = if tree.split_type.get(node).is_some_and(|&kind| kind != 0) {
            let members = || {
                let (start, size) = (*tree.categories_segments.get(set?)?, *tree.categories_sizes.get(set?)?);
                tree.categories.get(start..)?.get(..size)
            };
            let mut listed: BTreeSet<u32> =
                members().ok_or(damaged("a split lacks its categories"))?.iter().copied().collect();
            // Our sets never take missing values. Unless those are a category too, the set is the side that they avoid.
            match (&self.features[feature].values, missing_left) {
                (Values::Named(_, names), false) => {
                    let others: Vec<u32> = (0..names.len() as u32).filter(|code| !listed.contains(code)).collect();
                    self.count_listed(others.len() + listed.len())?;
                    (Test::Among(others.into()), [left, right])
                }
                (values, _) => {
                    if !matches!(values, Values::Named(..)) {
                        listed.extend((!missing_left).then_some(MISSING as u32));
                        self.codes
                            .entry(feature)
                            .or_default()
                            .extend(listed.iter().map(|&code| i64::from(code as i32)));
                    }
                    self.count_listed(listed.len())?;
                    (Test::Among(listed.into_iter().collect()), [right, left])
                }
            }
        } else {
            match single(tree.split_conditions[node]) {
                // No number is below it, which is to say that all pass the opposite test.
                f32::NEG_INFINITY => {
                    (Test::AtMost { threshold: f64::INFINITY, missing_left: !missing_left }, [right, left])
                }
                condition => (Test::AtMost { threshold: last_below(condition), missing_left }, [left, right]),
            }
        };
        Ok(ForeignNode::Split { feature, test, children, gain: single(tree.loss_changes[node]).into() })
    }

    fn count_listed(&mut self, more: usize) -> Read<()> {
        self.listed += more;
        match self.listed > MOST_LISTED {
            true => Err(unsupported(format!("its splits would list more than {MOST_LISTED} categories in all"))),
            false => Ok(()),
        }
    }

    /// Tells each feature of unnamed categories its codes.
    pub fn finish(self) {
        for (feature, mut codes) in self.codes {
            if codes.contains(&MISSING) {
                // XGBoost drops a code's fraction, and lists no negative code.
                let rewrite = |name: &str| {
                    format!("CASE WHEN {name} IS NULL THEN {MISSING} WHEN {name} >= 0 THEN trunc({name}) END")
                };
                self.features[feature].rewrite = Some(rewrite);
            }
            codes.extend(0..codes.last().map_or(0, |&last| last.min(FILLED_CODES)));
            self.features[feature].values = Values::Codes(codes.into_iter().collect());
        }
    }
}

fn single(number: Option<f64>) -> f32 {
    number.map_or(f32::NAN, |number| number as f32)
}

/// The greatest double that rounds to a 32-bit float below `condition`.
fn last_below(condition: f32) -> f64 {
    // Rounding takes infinity for the next power of two.
    let end = 2.0 * (1_u128 << 127) as f64;
    let [below, at] = [condition.next_down(), condition].map(|float| f64::from(float).clamp(-end, end));
    let tie = (below + at) / 2.0;
    if (tie as f32) < condition { tie } else { tie.next_down() }
}

#[cfg(test)]
#[test]
fn every_double_keeps_the_side_of_its_float() {
    for condition in [0.0, -0.0, 1e-45, 0.1, -0.1, 1.0, 1.5, 16_777_218.0, f32::MAX, f32::MIN, f32::INFINITY] {
        let last = last_below(condition);
        assert!((last as f32) < condition && last.next_up() as f32 >= condition, "{condition}");
    }
}
