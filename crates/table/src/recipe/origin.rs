//! Where a recipe's features come from, for callers that prepare or arrange its input themselves.

use super::Recipe;
use super::stored::{Generated, StoredFeature};
use crate::values::Kind;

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

impl Recipe {
    /// How each feature is made, in the features' order.
    pub fn origins(&self) -> Vec<Origin> {
        let origin = |StoredFeature { name, generated, ordered, .. }: &StoredFeature| match (
            generated.clone(),
            self.stored.derived.iter().find(|derived| derived.name == *name),
        ) {
            (Some(Generated::Calendar { part, of }), _) => Origin::Calendar { part, of },
            (Some(Generated::Seconds { from, to }), _) => Origin::Seconds { from, to },
            (None, Some(derived)) => Origin::Derived(derived.expression.clone()),
            (None, None) if ordered.is_empty() && matches!(self.column(name), Some((Kind::Number, _))) => {
                Origin::Numbers
            }
            (None, None) => Origin::Column,
        };
        self.stored.features.iter().map(origin).collect()
    }
}
