//! What the user requires of a tree model's shape.

use paceline_job::{Error, Result, message, option, suggestion};
use paceline_learn::trees::Direction;
use paceline_model::Model;
use paceline_table::Feature;

use crate::Options;

/// Each feature's direction, if it has one; empty if none has. A model that is continued keeps its own.
pub fn monotone(options: &Options, features: &[Feature], earlier: Option<&Model>) -> Result<Vec<Option<Direction>>> {
    let mut monotone = earlier.map(|model| model.monotone.clone()).unwrap_or_default();
    if !options.monotone.is_empty() {
        monotone.resize(features.len(), None);
    }
    for constraint in &options.monotone {
        let (name, direction) = match constraint.rsplit_once(':').map(|(name, sign)| (name.trim(), sign.trim())) {
            Some((name, "+" | "+1" | "1")) => (name, Direction::Rising),
            Some((name, "-" | "-1")) => (name, Direction::Falling),
            _ => return Err(Error::usage(message!(option("monotone"), " takes NAME:+ or NAME:-, not `{constraint}`"))),
        };
        let exact = features.iter().position(|feature| feature.name == name);
        match exact.or_else(|| features.iter().position(|feature| feature.name.to_lowercase() == name.to_lowercase())) {
            Some(index) if features[index].is_category() => {
                return Err(Error::usage(message!(
                    option("monotone"),
                    " needs numbers, but `{name}` is a category and has no order"
                )));
            }
            Some(index) if monotone[index].is_some_and(|kept| kept != direction) => {
                return Err(Error::usage(message!(
                    option("monotone"),
                    " gives `{name}` both directions, here or in the model to continue"
                )));
            }
            Some(index) => monotone[index] = Some(direction),
            None => {
                let advice = suggestion(name, features.iter().map(|feature| feature.name.as_str()));
                return Err(Error::usage(message!(
                    option("monotone"),
                    " names `{name}`, which is not a feature{advice}"
                )));
            }
        }
    }
    Ok(monotone)
}
