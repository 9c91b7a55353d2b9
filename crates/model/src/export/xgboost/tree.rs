//! One tree as XGBoost holds it. There a row goes left on `<` in 32-bit floats, and listed categories go right.

use paceline_job::{Error, Result, message, option};
use paceline_learn::ensemble::{Kind, Test, Tree};
use serde_json::{Value, json};

/// What XGBoost writes as the root's parent.
const NO_PARENT: i32 = i32::MAX;

/// The least 32-bit float above `threshold`, so that `x < condition` is `x <= threshold` for every such float.
fn condition(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    if f64::from(nearest) > threshold { nearest } else { nearest.next_up() }
}

/// One tree, an array for each property of its nodes.
#[derive(Default)]
pub struct Arrays {
    parents: Vec<i32>,
    left: Vec<i32>,
    features: Vec<u32>,
    /// A leaf's is its value.
    conditions: Vec<f32>,
    default_left: Vec<u8>,
    is_set: Vec<u8>,
    gains: Vec<f32>,
    covers: Vec<f32>,
    set_nodes: Vec<usize>,
    set_starts: Vec<usize>,
    set_sizes: Vec<usize>,
    codes: Vec<u32>,
}

impl Arrays {
    /// Numbers the nodes level by level. `ordered` gives the number of levels of a feature that is an ordered category and
    /// is to be split by sets.
    pub fn of(tree: &Tree, base: f64, ordered: impl Fn(usize) -> Option<usize>) -> Result<Self> {
        let (mut arrays, mut order) = (Self { parents: vec![NO_PARENT], ..Self::default() }, vec![0]);
        while let Some(node) = order.get(arrays.left.len()).map(|&index: &u32| &tree.nodes[index as usize]) {
            let id = arrays.left.len();
            arrays.covers.push(node.cover);
            match &node.kind {
                Kind::Leaf(value) if ((base + value) as f32).is_infinite() => {
                    return Err(Error::data(message!(
                        "a leaf of this model is too large for float32; use ",
                        option("format").with("onnx")
                    )));
                }
                Kind::Leaf(value) => arrays.push(-1, (0, (base + value) as f32, false), false, 0.0),
                Kind::Split { feature, test, left, gain } => {
                    let first_child = order.len() as i32;
                    arrays.parents.extend([id as i32; 2]);
                    let (same, exchanged) = ([*left, left + 1], [left + 1, *left]);
                    match (test, ordered(*feature as usize)) {
                        (Test::AtMost { missing_left, .. }, Some(levels)) => {
                            // Unlisted codes go left, so the set is the side that missing values do not take.
                            let codes = (0..levels as u32).filter(|&code| test.holds(code.into()) != *missing_left);
                            order.extend(if *missing_left { same } else { exchanged });
                            arrays.push_set(first_child, *feature, &Vec::from_iter(codes), *gain);
                        }
                        (Test::AtMost { threshold: f64::INFINITY, missing_left }, _) => {
                            // No condition is above infinity, but no number is below its opposite.
                            order.extend(exchanged);
                            arrays.push(first_child, (*feature, f32::NEG_INFINITY, !missing_left), false, *gain);
                        }
                        (Test::AtMost { threshold, missing_left }, _) => {
                            order.extend(same);
                            arrays.push(first_child, (*feature, condition(*threshold), *missing_left), false, *gain);
                        }
                        (Test::Among(codes), _) => {
                            order.extend(exchanged);
                            arrays.push_set(first_child, *feature, codes, *gain);
                        }
                    }
                }
            }
        }
        Ok(arrays)
    }

    fn push(&mut self, left: i32, (feature, condition, default_left): (u32, f32, bool), is_set: bool, gain: f32) {
        self.left.push(left);
        self.features.push(feature);
        self.conditions.push(condition);
        self.default_left.push(default_left.into());
        self.is_set.push(is_set.into());
        self.gains.push(gain);
    }

    fn push_set(&mut self, left: i32, feature: u32, codes: &[u32], gain: f32) {
        if codes.is_empty() {
            // XGBoost takes no empty set, so here is another test that sends every row left.
            return self.push(left, (feature, f32::INFINITY, true), false, gain);
        }
        self.set_nodes.push(self.left.len());
        self.set_starts.push(self.codes.len());
        self.set_sizes.push(codes.len());
        self.codes.extend_from_slice(codes);
        self.push(left, (feature, 0.0, true), true, gain);
    }

    /// Each leaf's value, and for a split the mean of its leaves by cover.
    fn weights(&self) -> Vec<f32> {
        let mut weights = self.conditions.clone();
        for (id, &left) in self.left.iter().enumerate().rev().filter(|(_, left)| **left > 0) {
            let [a, b] = [left, left + 1].map(|at| [self.covers[at as usize], weights[at as usize]].map(f64::from));
            weights[id] = ((a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0])) as f32;
        }
        weights
    }

    pub fn into_json(self, id: usize, features: usize) -> Value {
        // XGBoost's parser is exact only for the few digits that a 32-bit float needs, not for those of its 64-bit twin.
        let short = |floats: &[f32]| -> Vec<f64> {
            let digits = floats.iter().map(|float| format!("{float:e}").parse().unwrap_or(f64::from(*float)));
            // JSON has no infinity, but this number rounds to it.
            digits.map(|number| number.clamp(-1e39, 1e39)).collect()
        };
        json!({
            "id": id,
            "tree_param": {
                "num_deleted": "0",
                "num_feature": features.to_string(),
                "num_nodes": self.left.len().to_string(),
                "size_leaf_vector": "1",
            },
            "parents": self.parents,
            "left_children": self.left,
            "right_children": self.left.iter().map(|&left| if left < 0 { left } else { left + 1 }).collect::<Vec<_>>(),
            "split_indices": self.features,
            "split_conditions": short(&self.conditions),
            "split_type": self.is_set,
            "default_left": self.default_left,
            "base_weights": short(&self.weights()),
            "loss_changes": short(&self.gains),
            "sum_hessian": short(&self.covers),
            "categories_nodes": self.set_nodes,
            "categories_segments": self.set_starts,
            "categories_sizes": self.set_sizes,
            "categories": self.codes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float32_near_a_threshold_keeps_its_side() {
        for threshold in [0.0, -0.0, 0.1, -0.1, 1.5, 1e-50, -1e-50, 20_180_130.5, 1e38, f64::MAX, f64::MIN] {
            let nearest = (threshold as f32).clamp(-3e38, 3e38);
            for x in [nearest.next_down(), nearest, nearest.next_up()] {
                assert_eq!(x < condition(threshold), f64::from(x) <= threshold, "{x} against {threshold}");
            }
        }
    }
}
