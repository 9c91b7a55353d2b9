//! A recipe as the model file holds it. It says nothing of formats, paths or row counts.

use serde::{Deserialize, Serialize};

use crate::conventions::{Conventions, is_false};
use crate::values::Kind;

/// The part of a model file that says how columns become features. The file's version covers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredRecipe {
    pub(super) columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) derived: Vec<StoredDerived>,
    pub(super) features: Vec<StoredFeature>,
    pub(super) target: StoredFeature,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) other_targets: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) weight: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<String>,
    /// The words for a missing value in text files, if they are not the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) missing: Option<Vec<String>>,
}

/// An input column that the recipe uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredColumn {
    pub(super) name: String,
    pub(super) kind: StoredKind,
    /// Some training file lacked it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(super) optional: bool,
    #[serde(default, skip_serializing_if = "Conventions::are_plain")]
    pub(super) read: Conventions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StoredKind {
    Number,
    Boolean,
    Text,
    Date,
    Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredDerived {
    pub(super) name: String,
    pub(super) expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredFeature {
    pub(super) name: String,
    /// Absent for the input or derived column of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) generated: Option<Generated>,
    /// Marked as categorical. Text is categorical without the mark.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(super) categorical: bool,
    /// The levels of an ordered category, from the least. The feature is a level's position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) ordered: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Generated {
    Calendar { part: String, of: String },
    Seconds { from: String, to: String },
}

impl From<Kind> for StoredKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Boolean => Self::Boolean,
            Kind::Text => Self::Text,
            Kind::Date => Self::Date,
            Kind::Timestamp => Self::Timestamp,
        }
    }
}

impl From<StoredKind> for Kind {
    fn from(kind: StoredKind) -> Self {
        match kind {
            StoredKind::Number => Self::Number,
            StoredKind::Boolean => Self::Boolean,
            StoredKind::Text => Self::Text,
            StoredKind::Date => Self::Date,
            StoredKind::Timestamp => Self::Timestamp,
        }
    }
}
