//! XGBoost's JSON as it is written, from version 1 to version 3. Its scalar parameters are strings.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::import::{Read, damaged, unsupported};

#[derive(Deserialize)]
pub struct Document {
    pub learner: Learner,
    pub version: Vec<u64>,
}

#[derive(Deserialize)]
pub struct Learner {
    #[serde(default)]
    pub attributes: HashMap<String, String>,
    #[serde(default)]
    pub feature_names: Vec<String>,
    #[serde(default)]
    pub feature_types: Vec<String>,
    pub gradient_booster: Booster,
    pub learner_model_param: HashMap<String, String>,
    pub objective: Value,
}

#[derive(Deserialize)]
pub struct Booster {
    pub name: String,
    pub model: Option<Forest>,
    /// DART wraps a plain booster, and weighs its trees.
    pub gbtree: Option<Box<Booster>>,
    pub weight_drop: Option<Vec<f64>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Forest {
    pub gbtree_model_param: HashMap<String, String>,
    /// Each round's first tree.
    pub iteration_indptr: Vec<usize>,
    /// Each tree's output.
    pub tree_info: Vec<usize>,
    pub trees: Vec<Tree>,
    pub weight_drop: Option<Vec<f64>>,
    pub cats: Categories,
}

#[derive(Deserialize, Default)]
pub struct Categories {
    /// For each feature, or for none.
    pub enc: Vec<Names>,
}

/// Integers, or with `offsets` the bytes of strings.
#[derive(Deserialize)]
pub struct Names {
    pub offsets: Option<Vec<usize>>,
    pub values: Vec<i64>,
}

/// A null stands for NaN.
type Floats = Vec<Option<f64>>;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Tree {
    pub tree_param: HashMap<String, String>,
    pub left_children: Vec<i64>,
    pub right_children: Vec<i64>,
    pub split_indices: Vec<usize>,
    pub split_conditions: Floats,
    pub split_type: Vec<u8>,
    pub default_left: Vec<Flag>,
    pub loss_changes: Floats,
    pub sum_hessian: Floats,
    /// A vector for each leaf, in a tree that has those.
    pub leaf_weights: Floats,
    pub categories_nodes: Vec<usize>,
    pub categories_segments: Vec<usize>,
    pub categories_sizes: Vec<usize>,
    pub categories: Vec<u32>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(untagged)]
pub enum Flag {
    Number(u8),
    Truth(bool),
}

impl Flag {
    pub fn is_set(self) -> bool {
        matches!(self, Self::Number(1..) | Self::Truth(true))
    }
}

impl Document {
    pub fn parse(text: &str) -> Read<Self> {
        if !text.contains("\"learner\"") {
            return Err(unsupported("it is JSON, but not a model that XGBoost's save_model wrote"));
        }
        serde_json::from_str(&standard_json(text)).map_err(|error| match error.is_eof() {
            true => damaged("it ends too soon, and may be a truncated copy"),
            false => damaged(error.to_string()),
        })
    }
}

/// XGBoost writes `NaN` and `Infinity`, which JSON lacks. They become null, and a number that no 32-bit float holds.
fn standard_json(text: &str) -> Cow<'_, str> {
    let (mut standard, mut copied) = (String::new(), 0);
    let (mut in_string, mut is_escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = in_string,
            b'"' => in_string = !in_string,
            b'N' | b'I' if !in_string && at >= copied => {
                let (word, replacement) = if byte == b'N' { ("NaN", "null") } else { ("Infinity", "1e39") };
                if text[at..].starts_with(word) {
                    standard.extend([&text[copied..at], replacement]);
                    copied = at + word.len();
                }
            }
            _ => {}
        }
    }
    if copied == 0 { text.into() } else { (standard + &text[copied..]).into() }
}

/// A parameter that is a whole number, if it is there.
pub fn count(parameters: &HashMap<String, String>, key: &str) -> Read<Option<usize>> {
    let parse =
        |text: &String| text.parse().map_err(|_| damaged(format!("`{key}` is `{text:.40}`, which is not a count")));
    parameters.get(key).map(parse).transpose()
}

/// A parameter that is one 32-bit float, or a list of them.
pub fn floats(text: &str) -> Option<Vec<f64>> {
    let items = text.trim().trim_matches(['[', ']', '(', ')']).split(',').filter(|item| !item.trim().is_empty());
    items.map(|item| item.trim().parse::<f32>().ok().map(f64::from)).collect()
}

#[cfg(test)]
#[test]
fn only_bare_words_are_replaced() {
    let text = r#"{"NaN \" Infinity\\":[NaN,-Infinity,"é"]}"#;
    assert_eq!(standard_json(text), r#"{"NaN \" Infinity\\":[null,-1e39,"é"]}"#);
}
