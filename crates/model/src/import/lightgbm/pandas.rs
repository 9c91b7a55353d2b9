//! The names of categories that LightGBM took from a pandas frame.
//!
//! The file has a list of names for each column of the type `category`, in order, but does not say which columns those
//! were. They are not simply the categorical features: LightGBM learns an ordered one as its codes, and may be told that a
//! column of plain integers is categorical. So lists are matched to the features that they could have given, and only a
//! match that has no rival is taken.

use std::collections::HashSet;

use paceline_table::{Kind, level_of_number};
use serde_json::Value;

use crate::import::foreign::{Feature, Values};
use crate::import::{Read, damaged, unsupported};

/// The most pairs of a list and a feature that are tried.
const MOST_PAIRS: usize = 1 << 26;

/// Names the categories of the features that came from such columns. `ranges` has each number's least and greatest value
/// in training, unless it was constant.
pub fn name_categories(json: &str, features: &mut [Feature], ranges: &[Option<(f64, f64)>]) -> Read<()> {
    let lists: Option<Vec<Vec<Value>>> = serde_json::from_str(json)
        .map_err(|error| damaged(format!("`pandas_categorical` is not a list of lists: {error}")))?;
    let lists = lists.unwrap_or_default();
    let sizes: Vec<usize> = lists.iter().map(Vec::len).collect();
    let Some(owners) = owners(&sizes, features, ranges) else {
        return Err(unsupported(
            "it does not say which features its lists of pandas categories belong to; to import a model that takes their \
             codes, set the booster's pandas_categorical to None and save it again",
        ));
    };
    for (list, owner) in lists.iter().zip(owners) {
        let kind = match list {
            _ if list.iter().all(Value::is_number) => Kind::Number,
            _ if list.iter().all(Value::is_boolean) => Kind::Boolean,
            _ => Kind::Text,
        };
        let name = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_f64() => level_of_number(number.as_f64().unwrap_or_default()),
            other => other.to_string(),
        };
        let (names, values) = (list.iter().map(name).collect(), &mut features[owner].values);
        let is_ordered = matches!(values, Values::Numbers) && ranges[owner].is_some();
        *values = if is_ordered { Values::Ordered(kind, names) } else { Values::Named(kind, names) };
    }
    Ok(())
}

/// Each list's feature.
fn owners(sizes: &[usize], features: &[Feature], ranges: &[Option<(f64, f64)>]) -> Option<Vec<usize>> {
    let is_categorical = |feature: usize| matches!(features[feature].values, Values::Codes(_));
    let categorical: Vec<usize> = (0..features.len()).filter(|&feature| is_categorical(feature)).collect();
    // How many codes a feature shows that it had: none if it was constant, and `None` if its values are not codes.
    let codes_seen = |feature: usize| match (&features[feature].values, ranges[feature]) {
        (Values::Codes(codes), _) => Some(codes.last().map_or(0, |&last| last as usize + 1)),
        (_, Some((least, most))) => (least >= 0.0 && least.fract() == 0.0 && most.fract() == 0.0)
            .then_some(most + 1.0)
            .map(|count| count as usize),
        (_, None) => Some(0),
    };
    let fits = |list: usize, feature: usize| codes_seen(feature).is_some_and(|seen| seen <= sizes[list]);
    if sizes.len() == categorical.len() && categorical.iter().enumerate().all(|(list, &feature)| fits(list, feature)) {
        // A list that is longer than its feature's codes, and just as long as a number's, may well be that number's.
        let of_numbers: HashSet<usize> =
            (0..features.len()).filter(|&at| !is_categorical(at)).filter_map(codes_seen).collect();
        let has_rival = |(size, &feature): (&usize, &usize)| {
            codes_seen(feature).is_some_and(|seen| (1..*size).contains(&seen)) && of_numbers.contains(size)
        };
        return (!sizes.iter().zip(&categorical).any(has_rival)).then_some(categorical);
    }
    // With lists to spare every categorical feature has one, and otherwise only those have any.
    let has_spare = sizes.len() >= categorical.len();
    let must = |feature: usize| has_spare && is_categorical(feature);
    let may = |list: usize, feature: usize| fits(list, feature) && (has_spare || is_categorical(feature));
    let fills =
        |list: usize, feature: usize| may(list, feature) && (must(feature) || codes_seen(feature) == Some(sizes[list]));
    let shape = (sizes.len(), features.len());
    sole_match(shape, fills, must).or_else(|| sole_match(shape, may, must))
}

/// The one way, if there is just one, to give each list a feature that `allows` it, in order, and to leave out no feature
/// that `must` have one.
fn sole_match(
    (lists, features): (usize, usize),
    allows: impl Fn(usize, usize) -> bool,
    must: impl Fn(usize) -> bool,
) -> Option<Vec<usize>> {
    if lists.saturating_mul(features) > MOST_PAIRS {
        return None;
    }
    // The ways to place the lists from one on among the features from one on, counted up to two.
    let mut ways = vec![vec![0_u8; features + 1]; lists + 1];
    ways[lists][features] = 1;
    for list in (0..=lists).rev() {
        for feature in (0..features).rev() {
            let taking = if list < lists && allows(list, feature) { ways[list + 1][feature + 1] } else { 0 };
            let passing = if must(feature) { 0 } else { ways[list][feature + 1] };
            ways[list][feature] = (taking + passing).min(2);
        }
    }
    let mut owners = Vec::new();
    for feature in 0..features {
        let list = owners.len();
        owners.extend((list < lists && allows(list, feature) && ways[list + 1][feature + 1] > 0).then_some(feature));
    }
    (ways[0][0] == 1).then_some(owners)
}
