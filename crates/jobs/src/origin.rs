//! Where a model's features come from, for callers that prepare or arrange its input themselves.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::Model;

/// How one feature is made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// It is the input column of its name, which holds numbers.
    Numbers,
    /// It is the input column of its name, which holds text or truth values.
    Column,
    /// It is the value of this SQL expression.
    Derived(String),
    /// It is a part of a date or timestamp.
    Calendar {
        /// Such as `hour`.
        part: String,
        /// The column.
        of: String,
    },
    /// It is the seconds between two columns.
    Seconds {
        /// The one that is subtracted.
        from: String,
        /// The other.
        to: String,
    },
}

/// What is needed of the recipe's stored form. That form is the part of a recipe that stays the same between versions.
#[derive(Deserialize)]
struct Outline {
    columns: Vec<Column>,
    #[serde(default)]
    derived: Vec<Derived>,
    features: Vec<Feature>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    kind: String,
}

#[derive(Deserialize)]
struct Derived {
    name: String,
    expression: String,
}

#[derive(Deserialize)]
struct Feature {
    name: String,
    generated: Option<Generated>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Generated {
    Calendar { part: String, of: String },
    Seconds { from: String, to: String },
}

impl Model {
    /// How each feature is made, in the features' order.
    pub fn origins(&self) -> Vec<Origin> {
        let Outline { columns, derived, features } = serde_json::to_value(self.encoding.recipe.to_stored())
            .and_then(serde_json::from_value)
            .expect("an outline is a part of a stored recipe");
        let numbers: HashSet<_> = columns.into_iter().filter(|own| own.kind == "number").map(|own| own.name).collect();
        let derived: HashMap<_, _> = derived.into_iter().map(|own| (own.name, own.expression)).collect();
        let origin = |Feature { name, generated }| match (generated, derived.get(&name)) {
            (Some(Generated::Calendar { part, of }), _) => Origin::Calendar { part, of },
            (Some(Generated::Seconds { from, to }), _) => Origin::Seconds { from, to },
            (None, Some(expression)) => Origin::Derived(expression.clone()),
            (None, None) if numbers.contains(&name) => Origin::Numbers,
            (None, None) => Origin::Column,
        };
        features.into_iter().map(origin).collect()
    }
}
