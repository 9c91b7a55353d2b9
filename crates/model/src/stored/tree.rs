//! A tree as files hold it.

use paceline_learn::ensemble::{Kind, Node, Test, Tree};
use paceline_learn::rows::FeatureKind;
use serde::{Deserialize, Serialize};

use super::{Flaw, ensure};

/// Nodes come level by level, so the children of the nth split are nodes 2n + 1 and 2n + 2 and no file can hold a cycle.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredTree {
    /// For each node: the feature that it asks about, or -1 for a leaf.
    features: Vec<i32>,
    covers: Vec<f32>,
    /// For each leaf. A tree with vector leaves has them for one score after another.
    leaves: Vec<f64>,
    /// For each split.
    gains: Vec<f32>,
    /// For each split on a number: the greatest that goes left, or null if all do.
    thresholds: Vec<Option<f64>>,
    missing_left: Vec<u8>,
    /// For each split on a category: the codes that go left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    categories: Vec<Box<[u32]>>,
}

impl StoredTree {
    /// Trees that differ only in their leaves, as one.
    pub fn of(copies: &[Tree]) -> Self {
        let mut stored = Self { leaves: copies.iter().flat_map(Tree::leaves).collect(), ..Self::default() };
        for node in &copies[0].nodes {
            stored.covers.push(node.cover);
            match &node.kind {
                Kind::Leaf(_) => stored.features.push(-1),
                Kind::Split { feature, test, gain, .. } => {
                    stored.features.push(*feature as i32);
                    stored.gains.push(*gain);
                    match test {
                        Test::AtMost { threshold, missing_left } => {
                            stored.thresholds.push(threshold.is_finite().then_some(*threshold));
                            stored.missing_left.push(u8::from(*missing_left));
                        }
                        Test::Among(codes) => stored.categories.push(codes.clone()),
                    }
                }
            }
        }
        stored
    }

    /// The tree, or with vector leaves a copy for each of the `outputs`.
    pub fn restore(self, kinds: &[FeatureKind], outputs: usize) -> Result<Vec<Tree>, Flaw> {
        const UNEVEN: Flaw = "a tree's lists differ in length";
        let splits = self.features.iter().filter(|&&feature| feature != -1).count();
        ensure(self.features.len() == 2 * splits + 1 && self.covers.len() == self.features.len(), UNEVEN)?;
        ensure(
            [1, outputs].map(|copies| copies * (splits + 1)).contains(&self.leaves.len()) && self.gains.len() == splits,
            UNEVEN,
        )?;
        ensure(
            self.thresholds.len() == self.missing_left.len() && self.thresholds.len() + self.categories.len() == splits,
            UNEVEN,
        )?;
        ensure(
            self.covers.iter().chain(&self.gains).all(|x| *x > 0.0 && x.is_finite()),
            "a cover or gain is not positive",
        )?;
        let mut gains = self.gains.into_iter();
        let (mut numbers, mut categories) =
            (self.thresholds.into_iter().zip(self.missing_left), self.categories.into_iter());
        let (mut nodes, mut reached) = (Vec::with_capacity(self.features.len()), 1);
        for (feature, cover) in self.features.into_iter().zip(self.covers) {
            ensure(nodes.len() < reached, "a node has no parent")?;
            if feature == -1 {
                nodes.push(Node { cover, kind: Kind::Leaf(0.0) });
                continue;
            }
            let test = match kinds.get(feature as usize).ok_or("a tree asks about a feature that the model lacks")? {
                FeatureKind::Number => {
                    let (threshold, missing_left) = numbers.next().ok_or(UNEVEN)?;
                    Test::AtMost { threshold: threshold.unwrap_or(f64::INFINITY), missing_left: missing_left != 0 }
                }
                FeatureKind::Category { levels } => {
                    let codes = categories.next().ok_or(UNEVEN)?;
                    let known =
                        codes.is_sorted_by(|a, b| a < b) && codes.last().is_some_and(|&last| (last as usize) < *levels);
                    ensure(known, "a tree's categories are unknown or out of order")?;
                    Test::Among(codes)
                }
            };
            let gain = gains.next().ok_or(UNEVEN)?;
            nodes.push(Node { cover, kind: Kind::Split { feature: feature as u32, test, left: reached as u32, gain } });
            reached += 2;
        }
        let copies = std::iter::repeat_n(Tree { nodes }, self.leaves.len() / (splits + 1));
        Ok(copies
            .zip(self.leaves.chunks(splits + 1))
            .map(|(tree, values)| tree.with_leaves(values.iter().copied()))
            .collect())
    }
}
