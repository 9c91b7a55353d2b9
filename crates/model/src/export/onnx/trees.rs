//! Trees as one `TreeEnsemble`.

use paceline_learn::ensemble::{Ensemble, Kind, Test, Tree};

use super::graph::{Attribute, Tensor};
use super::wire::Wire;

/// `TreeEnsemble`'s node modes.
const AT_MOST: u8 = 0;
const MEMBER: u8 = 6;

/// Each output's score, from a matrix that holds these ascending `columns` of the model's.
pub fn scores<'g>(matrix: Wire<'g>, columns: &[usize], ensemble: &Ensemble) -> Wire<'g> {
    let (mut all, outputs) = (Splits::default(), ensemble.base.len() as i64);
    let place_of = |feature: u32| columns.partition_point(|&column| column < feature as usize) as u32;
    for (index, tree) in ensemble.trees.iter().enumerate() {
        // With the base in the first tree, a runtime adds in our order, and so breaks a forest's tied votes as we do.
        all.add(tree, index as i64 % outputs, ensemble.base.get(index).copied().unwrap_or(0.0), place_of);
    }
    let mut attributes = vec![
        ("n_targets", Attribute::Integer(outputs)),
        ("tree_roots", Attribute::Integers(&all.roots)),
        ("nodes_featureids", Attribute::Integers(&all.features)),
        ("nodes_modes", Attribute::Tensor(Tensor::Bytes(&all.modes))),
        ("nodes_splits", Attribute::Tensor(Tensor::Doubles(&all.thresholds))),
        ("nodes_missing_value_tracks_true", Attribute::Integers(&all.missing_left)),
        ("nodes_truenodeids", Attribute::Integers(&all.children[0])),
        ("nodes_trueleafs", Attribute::Integers(&all.are_leaves[0])),
        ("nodes_falsenodeids", Attribute::Integers(&all.children[1])),
        ("nodes_falseleafs", Attribute::Integers(&all.are_leaves[1])),
        ("leaf_targetids", Attribute::Integers(&all.leaf_outputs)),
        ("leaf_weights", Attribute::Tensor(Tensor::Doubles(&all.leaf_values))),
    ];
    if !all.members.is_empty() {
        attributes.push(("membership_values", Attribute::Tensor(Tensor::Doubles(&all.members))));
    }
    matrix.graph.apply("TreeEnsemble", &[matrix], &attributes)
}

/// Every tree's nodes as `TreeEnsemble` takes them, with splits and leaves numbered apart.
#[derive(Default)]
struct Splits {
    roots: Vec<i64>,
    features: Vec<i64>,
    modes: Vec<u8>,
    thresholds: Vec<f64>,
    missing_left: Vec<i64>,
    /// The left children, and the right.
    children: [Vec<i64>; 2],
    are_leaves: [Vec<i64>; 2],
    /// Each set's codes, ended by NaN.
    members: Vec<f64>,
    leaf_outputs: Vec<i64>,
    leaf_values: Vec<f64>,
}

impl Splits {
    fn add(&mut self, tree: &Tree, output: i64, base: f64, place_of: impl Fn(u32) -> u32) {
        let mut next_split = self.features.len() as i64;
        self.roots.push(next_split);
        let mut number = |kind: &Kind| match kind {
            Kind::Leaf(value) => (self.leaf(base + value, output), true),
            Kind::Split { .. } => {
                next_split += 1;
                (next_split - 1, false)
            }
        };
        let mut places: Vec<(i64, bool)> = tree.nodes.iter().map(|node| number(&node.kind)).collect();
        // ONNX Runtime before 1.24 takes a root for a leaf if its children have one number, though one is a split.
        if let [_, left, right, ..] = &mut places[..]
            && left.0 == right.0
        {
            let (leaf, _) = if left.1 { left } else { right };
            *leaf = self.leaf(self.leaf_values[*leaf as usize], output);
        }
        if let Kind::Leaf(value) = tree.nodes[0].kind {
            // A root must be a split.
            let twin = (self.leaf(base + value, output), true);
            self.split(0, &Test::AtMost { threshold: 0.0, missing_left: false }, &[places[0], twin]);
        }
        for node in &tree.nodes {
            if let Kind::Split { feature, test, left, .. } = &node.kind {
                self.split(place_of(*feature), test, &places[*left as usize..][..2]);
            }
        }
    }

    fn leaf(&mut self, value: f64, output: i64) -> i64 {
        self.leaf_outputs.push(output);
        self.leaf_values.push(value);
        self.leaf_values.len() as i64 - 1
    }

    fn split(&mut self, feature: u32, test: &Test, children: &[(i64, bool)]) {
        let (mode, threshold, missing_left) = match test {
            Test::AtMost { threshold, missing_left } => (AT_MOST, *threshold, *missing_left),
            Test::Among(codes) => {
                self.members.extend(codes.iter().map(|&code| f64::from(code)).chain([f64::NAN]));
                (MEMBER, 0.0, false)
            }
        };
        self.features.push(feature.into());
        self.modes.push(mode);
        self.thresholds.push(threshold);
        self.missing_left.push(missing_left.into());
        for (side, &(place, is_leaf)) in children.iter().enumerate() {
            self.children[side].push(place);
            self.are_leaves[side].push(is_leaf.into());
        }
    }
}
