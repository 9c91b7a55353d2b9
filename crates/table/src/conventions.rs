//! How one column was written in training, which a model keeps so that it reads new rows as it read the old.

use serde::{Deserialize, Serialize};

use crate::cell::number::Decimal;
use crate::cell::time::Order;

/// A part of the model file. Every field is absent for a column that is written as programs write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Conventions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decimal: Option<Mark>,
    /// The other mark separated thousands.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) grouped: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) order: Option<Order>,
    /// The zone that times are converted to. Without one, each keeps the wall clock that it was written with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) zone: Option<String>,
    /// The offsets of times that had several and named no zone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) offsets: Vec<String>,
    /// Words such as `NA` that are values here. Those among the column's levels go without saying.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<String>,
    /// Words such as `NA` that stood for missing values in training's text files, and so do in a frame. Noted only where an
    /// expression reads the column: a category that has no such level scores it as missing anyway.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) blanks: Vec<String>,
    /// Its codes are text, so that `3.1` and `3.10` differ.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) verbatim: bool,
    /// Expressions see 32-bit floats.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) float32: bool,
    /// It held integers, which take the precision of a 32-bit float that they meet. Noted only where an expression has one.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) integer: bool,
    /// It had no values, so its type is not known and no cell is wrong.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) empty: bool,
    /// Its text is trimmed, `NA` is missing in every format, and a cast to text gives a number one spelling.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) normalize: bool,
}

/// A decimal mark, as the model file names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mark {
    Point,
    Comma,
}

impl Conventions {
    pub(crate) fn are_plain(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn mark(&self) -> Option<Decimal> {
        self.decimal.map(|mark| if mark == Mark::Point { Decimal::Point } else { Decimal::Comma })
    }
}

pub(crate) fn is_false(flag: &bool) -> bool {
    !flag
}

/// Whether `all` has each of `some`, in the same order.
pub(crate) fn is_within(some: &[String], all: &[String]) -> bool {
    let mut rest = all.iter();
    some.iter().all(|level| rest.any(|other| other == level))
}
