//! A recipe that is declared rather than planned from a table, as for a model that another program trained.

use paceline_message::{message, option};

use super::Recipe;
use super::stored::{StoredColumn, StoredDerived, StoredFeature, StoredRecipe};
use crate::cell::number;
use crate::conventions::Conventions;
use crate::error::Quoted;
use crate::values::Kind;
use crate::{Error, Result};

/// The target's name where it is not known. Further training gives it one.
const UNNAMED_TARGET: &str = "(target)";

/// A feature that comes from the input column of its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredFeature {
    /// The column.
    pub name: String,
    /// What the column holds.
    pub kind: Kind,
    /// SQL whose value stands in for the column's.
    pub expression: Option<String>,
    /// Whether its values are categories without an order.
    pub is_category: bool,
    /// The levels of an ordered category, from the least.
    pub ordered: Vec<String>,
}

impl Recipe {
    /// The recipe that takes these features, and predicts `count` targets of one kind, which have no names yet.
    pub fn declare(features: Vec<DeclaredFeature>, target_kind: Kind, count: usize) -> Result<Self> {
        let column =
            |name: &str, kind: Kind, read| StoredColumn { name: name.into(), kind: kind.into(), optional: false, read };
        let name = UNNAMED_TARGET.to_owned();
        let mut stored = StoredRecipe {
            columns: Vec::new(),
            derived: Vec::new(),
            features: Vec::new(),
            target: StoredFeature { name, generated: None, categorical: false, ordered: Vec::new() },
            other_targets: (2..=count).map(|number| format!("(target {number})")).collect(),
            weight: None,
            offset: None,
            missing: None,
        };
        for DeclaredFeature { name, kind, expression, is_category, ordered } in features {
            let verbatim = kind == Kind::Text && !ordered.is_empty();
            stored.columns.push(column(&name, kind, Conventions { verbatim, ..Conventions::default() }));
            stored.derived.extend(expression.map(|expression| StoredDerived { name: name.clone(), expression }));
            let categorical = is_category && kind != Kind::Text;
            stored.features.push(StoredFeature { name, generated: None, categorical, ordered });
        }
        let targets = [&stored.target.name].into_iter().chain(&stored.other_targets);
        stored.columns.extend(targets.map(|name| column(name, target_kind, Conventions::default())));
        Self::build(stored)
    }

    /// Whether the name of its target is known.
    pub fn names_target(&self) -> bool {
        self.target.name != UNNAMED_TARGET
    }

    /// The same, with a name for a target that had none, or with names between commas for several.
    pub fn with_target_named(&self, text: &str) -> Result<Self> {
        let mut stored = self.to_stored();
        let count = 1 + stored.other_targets.len();
        let names: Vec<&str> = if count == 1 { vec![text.trim()] } else { text.split(',').map(str::trim).collect() };
        let refuse = |problem: String| Err(Error::Options(message!(option("target"), problem)));
        if names.len() != count || names.contains(&"") {
            return refuse(format!(" needs a name for each of the model's targets, of which it has {count}"));
        }
        for (target, name) in [&mut stored.target.name].into_iter().chain(&mut stored.other_targets).zip(names) {
            if stored.columns.iter().any(|column| column.name == name) {
                return refuse(format!(" needs a new name, and {} is a feature or another target", Quoted(name)));
            }
            stored
                .columns
                .iter_mut()
                .filter(|column| column.name == *target)
                .for_each(|column| column.name = name.into());
            *target = name.into();
        }
        Ok(Self { levels: self.levels.clone(), ..Self::build(stored)? })
    }
}

/// The category that a number is.
pub fn level_of_number(value: f64) -> String {
    number::Spelled(value + 0.0).to_string()
}
