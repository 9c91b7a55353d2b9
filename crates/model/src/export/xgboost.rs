//! XGBoost's JSON model. There a row goes left on `<` in 32-bit floats, and listed categories go right.

use paceline_job::{Error, Result, message, option};
use paceline_learn::ensemble::{Ensemble, Kind, Test, Tree};
use paceline_learn::loss::{Link, Loss};
use serde_json::{Value, json};

use super::Translation;
use crate::{Body, Model};

/// What XGBoost writes as the root's parent.
const NO_PARENT: i32 = i32::MAX;

pub fn translate(model: &Model) -> Result<Translation> {
    let Body::Trees(ensemble) = &model.body else {
        return Err(Error::usage(message!(
            "the xgboost format cannot hold a model from ",
            option("learner").with(model.learner),
            ", since XGBoost's linear model has no categories and takes missing values for 0; use ",
            option("format").with("onnx")
        )));
    };
    let (names, outputs) = (model.column_names(), ensemble.base.len());
    let trees = ensemble.trees.iter().enumerate().map(|(id, tree)| {
        // A list of base scores breaks SHAP and Treelite, so each output's first tree carries its base.
        let base = ensemble.base.get(id).copied().unwrap_or(0.0);
        Ok(Arrays::of(tree, base)?.into_json(id, names.len()))
    });
    // Trees become text one at a time, as a large forest would take many times its size as JSON values.
    let trees = trees.map(|tree| tree.map(|tree| tree.to_string())).collect::<Result<Vec<_>>>()?.join(",");

    let (objective, neutral_base) = objective(model);
    let (classes, targets) = if model.link() == Link::Softmax { (outputs, 1) } else { (0, outputs) };
    let kinds = model
        .encoding
        .kinds()
        .into_iter()
        .map(|kind| if kind == paceline_learn::rows::FeatureKind::Number { "float" } else { "c" });
    // XGBoost demands a model's names of every input, but refuses these characters in them, and an array has none.
    let is_named = !names.iter().any(|name| name.contains(['[', ']', '<']) || name.contains(char::is_control))
        && names.iter().enumerate().any(|(at, name)| *name != format!("x{at}"));
    let document = json!({
        "version": [2, 1, 0],
        "learner": {
            "attributes": {},
            "feature_names": if is_named { names.as_slice() } else { &[] },
            "feature_types": kinds.collect::<Vec<_>>(),
            "objective": objective,
            "learner_model_param": {
                "base_score": neutral_base,
                "boost_from_average": "0",
                "num_class": classes.to_string(),
                "num_feature": names.len().to_string(),
                "num_target": targets.to_string(),
            },
            "gradient_booster": {
                "name": "gbtree",
                "model": {
                    "gbtree_model_param": { "num_parallel_tree": "1", "num_trees": ensemble.trees.len().to_string() },
                    "iteration_indptr": (0..=ensemble.rounds()).map(|round| round * outputs).collect::<Vec<_>>(),
                    "tree_info": (0..ensemble.trees.len()).map(|id| id % outputs).collect::<Vec<_>>(),
                    "trees": [],
                },
            },
        },
    });
    // Quotes within a name are escaped, so only the key itself can match.
    let bytes = document.to_string().replacen(r#""trees":[]"#, &format!(r#""trees":[{trees}]"#), 1).into_bytes();

    let mut warnings = precision_warnings(ensemble, &names);
    if model.link() == Link::Shares && outputs > 1 {
        let warning = "XGBoost gives this forest's votes for each class; divide each row by its sum for probabilities";
        warnings.push(warning.to_owned());
    }
    Ok(Translation { bytes, instructions: instructions(model), warnings })
}

fn instructions(model: &Model) -> Vec<String> {
    let precision = "XGBoost rounds its input to float32, so it cannot keep apart values that agree in their first \
                     seven digits. Every float32 value takes the path that it takes in Paceline.";
    let offset = model.encoding.recipe.offset().map(|name| format!("Give `{name}` as the base margin."));
    let output = model.encoding.labels.as_ref().map(|_| match model.base().len() {
        1 => "The prediction is the probability of the second of `classes`.".to_owned(),
        _ => "The prediction has a column for each of `classes`.".to_owned(),
    });
    [Some(precision.to_owned()), offset, output].into_iter().flatten().collect()
}

/// The objective with the model's link, and the prediction that this link makes of a score of 0.
fn objective(model: &Model) -> (Value, &'static str) {
    let plain = |name: &str| json!({ "name": name, "reg_loss_param": { "scale_pos_weight": "1" } });
    match (model.link(), model.loss) {
        (Link::Identity | Link::Shares, _) => (plain("reg:squarederror"), "0"),
        (Link::Sorted, _) => unreachable!("several quantiles are refused"),
        (Link::Sigmoid, _) => (plain("binary:logistic"), "0.5"),
        (Link::Softmax, loss) => {
            let classes = loss.outputs().to_string();
            (json!({ "name": "multi:softprob", "softmax_multiclass_param": { "num_class": classes } }), "0")
        }
        (Link::Exp, Loss::Gamma) => (plain("reg:gamma"), "1"),
        (Link::Exp, Loss::Tweedie(power)) => {
            let parameters = json!({ "tweedie_variance_power": power.to_string() });
            (json!({ "name": "reg:tweedie", "tweedie_regression_param": parameters }), "1")
        }
        (Link::Exp, _) => {
            (json!({ "name": "count:poisson", "poisson_regression_param": { "max_delta_step": "0.7" } }), "1")
        }
    }
}

/// The least 32-bit float above `threshold`, so that `x < condition` is `x <= threshold` for every such float. JSON has
/// no infinity, and XGBoost takes none as input.
fn condition(threshold: f64) -> f32 {
    let nearest = threshold as f32;
    (if f64::from(nearest) > threshold { nearest } else { nearest.next_up() }).clamp(f32::MIN, f32::MAX)
}

/// A warning for each feature whose splits are known to be finer than a 32-bit float: two of them fall together, or the
/// whole numbers on either side of one do.
fn precision_warnings(ensemble: &Ensemble, names: &[String]) -> Vec<String> {
    let mut by_feature = vec![Vec::new(); names.len()];
    for node in ensemble.trees.iter().flat_map(|tree| &tree.nodes) {
        if let Kind::Split { feature, test: Test::AtMost { threshold, .. }, .. } = node.kind {
            by_feature[feature as usize].extend(threshold.is_finite().then_some(threshold));
        }
    }
    let warning = |(mut thresholds, name): (Vec<f64>, &String)| {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        let merged = thresholds.windows(2).find(|pair| condition(pair[0]) == condition(pair[1])).map(|pair| pair[0]);
        let whole_digits = f64::from(1 << f32::MANTISSA_DIGITS);
        let near = merged.or(thresholds.into_iter().find(|threshold| threshold.abs() > whole_digits))?;
        Some(format!(
            "XGBoost reads `{name}` as float32, which cannot keep apart values near {near:?} that this model does, so \
             such rows may be predicted otherwise; use --format onnx, which is exact"
        ))
    };
    by_feature.into_iter().zip(names).filter_map(warning).collect()
}

/// One tree, an array for each property of its nodes.
#[derive(Default)]
struct Arrays {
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
    /// Numbers the nodes level by level, with the children of a set split exchanged.
    fn of(tree: &Tree, base: f64) -> Result<Self> {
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
                    match test {
                        Test::AtMost { threshold, missing_left } => {
                            order.extend([*left, left + 1]);
                            arrays.push(first_child, (*feature, condition(*threshold), *missing_left), false, *gain);
                        }
                        Test::Among(codes) => {
                            order.extend([left + 1, *left]);
                            arrays.push(first_child, (*feature, 0.0, true), true, *gain);
                            arrays.set_nodes.push(id);
                            arrays.set_starts.push(arrays.codes.len());
                            arrays.set_sizes.push(codes.len());
                            arrays.codes.extend_from_slice(codes);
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

    /// Each leaf's value, and for a split the mean of its leaves by cover.
    fn weights(&self) -> Vec<f32> {
        let mut weights = self.conditions.clone();
        for (id, &left) in self.left.iter().enumerate().rev().filter(|(_, left)| **left > 0) {
            let [a, b] = [left, left + 1].map(|at| [self.covers[at as usize], weights[at as usize]].map(f64::from));
            weights[id] = ((a[0] * a[1] + b[0] * b[1]) / (a[0] + b[0])) as f32;
        }
        weights
    }

    fn into_json(self, id: usize, features: usize) -> Value {
        // XGBoost's parser is exact only for the few digits that a 32-bit float needs, not for those of its 64-bit twin.
        let short = |floats: &[f32]| -> Vec<f64> {
            floats.iter().map(|float| format!("{float:e}").parse().unwrap_or(f64::from(*float))).collect()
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
        for threshold in [0.0, -0.0, 0.1, -0.1, 1.5, 1e-50, -1e-50, 20_180_130.5, 1e38, f64::INFINITY, f64::MIN] {
            let nearest = (threshold as f32).clamp(-3e38, 3e38);
            for x in [nearest.next_down(), nearest, nearest.next_up()] {
                assert_eq!(x < condition(threshold), f64::from(x) <= threshold, "{x} against {threshold}");
            }
        }
    }
}
