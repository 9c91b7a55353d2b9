//! What the user requires of a tree model's shape.

use paceline_data::Encoding;
use paceline_job::{Error, Result, message, option, some_of, suggestion};
use paceline_learn::trees::{Direction, Interaction};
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
        let index = find(name, features, "monotone")?;
        if features[index].is_category() {
            return Err(Error::usage(message!(
                option("monotone"),
                " needs numbers, but `{name}` is a category and has no order"
            )));
        } else if monotone[index].replace(direction).is_some_and(|kept| kept != direction) {
            return Err(Error::usage(message!(
                option("monotone"),
                " gives `{name}` both directions, here or in the model to continue"
            )));
        }
    }
    Ok(monotone)
}

/// The sets that each feature is in; empty if there are no constraints.
pub fn interactions(options: &Options, encoding: &Encoding) -> Result<Vec<Interaction>> {
    if options.interactions.is_empty() {
        return Ok(Vec::new());
    }
    if encoding.constructed.iter().any(|constructed| constructed.sources().len() > 1) {
        return Err(Error::usage(message!(
            option("interactions"),
            " cannot hold in the model to continue, which combines features"
        )));
    }
    let features = encoding.recipe.features();
    let mut all: Vec<Interaction> =
        (0..features.len() as u32).map(|feature| Interaction { sets: 0, feature }).collect();
    let mut bits = (0..u64::BITS).map(|bit| 1 << bit);
    for set in &options.interactions {
        let members: Vec<usize> =
            set.split(',').map(|name| find(name.trim(), features, "interactions")).collect::<Result<_>>()?;
        // A feature may always meet itself, so a set of one needs no bit.
        if members.len() > 1 {
            let too_many =
                || Error::usage(message!(option("interactions"), " takes at most 64 sets of several features"));
            let bit = bits.next().ok_or_else(too_many)?;
            members.into_iter().for_each(|feature| all[feature].sets |= bit);
        }
    }
    Ok(all)
}

/// The same for all the trees' columns. A category's statistics stand for the category.
pub fn of_columns(interactions: &[Interaction], encoding: &Encoding) -> Vec<Interaction> {
    let constructed = encoding.constructed.iter().filter_map(|constructed| {
        Some(std::iter::repeat_n(*interactions.get(constructed.sources()[0])?, constructed.width()))
    });
    interactions.iter().copied().chain(constructed.flatten()).collect()
}

/// The feature that the option with this flag names.
fn find(name: &str, features: &[Feature], flag: &str) -> Result<usize> {
    let exact = features.iter().position(|feature| feature.name == name);
    exact.or_else(|| features.iter().position(|feature| feature.name.to_lowercase() == name.to_lowercase())).ok_or_else(
        || {
            let names = features.iter().map(|feature| feature.name.as_str());
            let prefix = format!("{}_", name.to_lowercase());
            let parts: Vec<&str> = names.clone().filter(|part| part.to_lowercase().starts_with(&prefix)).collect();
            let advice =
                if parts.is_empty() { suggestion(name, names) } else { format!("; there are {}", some_of(parts)) };
            Error::usage(message!(option(flag), " names `{name}`, which is not a feature{advice}"))
        },
    )
}
