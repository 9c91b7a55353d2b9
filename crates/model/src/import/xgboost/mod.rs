//! Reading XGBoost's JSON.

mod document;
mod objective;
mod splits;

use paceline_job::some_of;
use paceline_learn::ensemble::{Ensemble, Tree};
use paceline_table::{Kind, level_of_number};
use serde_json::Value;

use self::document::{Booster, Document, Forest, Learner, Names, count};
use self::splits::Splits;
use super::foreign::{self, Feature, Foreign, Values};
use super::{Read, damaged, unsupported};

const LAST_VERSION: u64 = 3;

pub fn read(text: &str) -> Read<Foreign> {
    let Document { learner, version } = Document::parse(text)?;
    if let Some(major) = version.first().filter(|major| **major > LAST_VERSION) {
        return Err(unsupported(format!(
            "XGBoost {major} saved it, and this Paceline reads up to XGBoost {LAST_VERSION}"
        )));
    }
    let (forest, weights) = forest(&learner.gradient_booster)?;
    let mut warnings = Vec::new();
    let loss = objective::loss(&learner, &mut warnings)?;
    let base = objective::base(&learner, loss)?;
    let mut features = features(&learner, forest, &mut warnings)?;
    if forest.tree_info.len() != forest.trees.len()
        || weights.is_some_and(|weights| weights.len() != forest.trees.len())
    {
        return Err(damaged("it lacks an output or a weight for each tree"));
    }

    let (mut splits, mut by_output) = (Splits::new(&mut features), vec![Vec::new(); base.len()]);
    let used = trees_used(&learner, forest, base.len(), &mut warnings)?;
    for (index, tree) in forest.trees.iter().enumerate().take(used) {
        for (copy, mut tree) in splits.translate(tree, base.len())?.into_iter().enumerate() {
            tree.scale(weights.map_or(1.0, |weights| f64::from(weights[index] as f32)));
            let output = by_output.get_mut(forest.tree_info[index].saturating_add(copy));
            output.ok_or(damaged("a tree belongs to an output that the model lacks"))?.push(tree);
        }
    }
    splits.finish();
    let ensemble = Ensemble { base, trees: in_rounds(by_output)? };
    Ok(Foreign { features, loss, classes: classes(&learner), ensemble, monotone: Vec::new(), warnings })
}

/// The trees, and under DART the weight of each.
fn forest(booster: &Booster) -> Read<(&Forest, Option<&Vec<f64>>)> {
    if !matches!(booster.name.as_str(), "gbtree" | "dart") {
        return Err(unsupported(format!("its booster is `{:.40}`, and only trees are imported", booster.name)));
    }
    let forest =
        booster.gbtree.as_deref().unwrap_or(booster).model.as_ref().ok_or(damaged("it has no list of trees"))?;
    Ok((forest, booster.weight_drop.as_ref().or(forest.weight_drop.as_ref())))
}

/// A round of a forest holds all of one output's trees before the next's. Ours take turns.
fn in_rounds(by_output: Vec<Vec<Tree>>) -> Read<Vec<Tree>> {
    let rounds = by_output[0].len();
    if by_output.iter().any(|trees| trees.len() != rounds) {
        return Err(damaged("its outputs differ in their number of trees"));
    }
    let (mut by_output, mut trees): (Vec<_>, _) = (by_output.into_iter().map(Vec::into_iter).collect(), Vec::new());
    (0..rounds).for_each(|_| trees.extend(by_output.iter_mut().filter_map(Iterator::next)));
    Ok(trees)
}

/// After early stopping XGBoost's estimators predict with the best round, and its `Booster` with all. The file says which
/// of them saved it.
fn trees_used(learner: &Learner, forest: &Forest, outputs: usize, warnings: &mut Vec<String>) -> Read<usize> {
    let all = forest.trees.len();
    let Some(rounds) = count(&learner.attributes, "best_iteration")?.map(|best| best.saturating_add(1)) else {
        return Ok(all);
    };
    let parallel = count(&forest.gbtree_model_param, "num_parallel_tree")?.unwrap_or(1);
    let best = match &forest.iteration_indptr[..] {
        [] => rounds.saturating_mul(outputs).saturating_mul(parallel),
        starts => starts.get(rounds).copied().unwrap_or(all),
    };
    if best >= all || learner.attributes.contains_key("scikit_learn") {
        return Ok(best);
    }
    warnings.push(format!(
        "early stopping found {rounds} rounds best, but all are imported, as Booster.predict uses all; for those alone, \
         save booster[:{rounds}]"
    ));
    Ok(all)
}

fn features(learner: &Learner, forest: &Forest, warnings: &mut Vec<String>) -> Read<Vec<Feature>> {
    let width = count(&learner.learner_model_param, "num_feature")?.unwrap_or(0);
    let mut features = foreign::features(width, learner.feature_names.clone())?;
    if ![0, width].contains(&forest.cats.enc.len()) {
        return Err(damaged("it lacks the categories of some features"));
    }
    for (feature, _) in features.iter_mut().zip(&learner.feature_types).filter(|(_, kind)| *kind == "c") {
        feature.values = Values::Codes(Vec::new());
    }
    let mut doubtful = Vec::new();
    for (feature, names) in features.iter_mut().zip(&forest.cats.enc).filter(|(_, names)| !names.values.is_empty()) {
        feature.values = match &names.offsets {
            None => Values::Named(Kind::Number, names.values.iter().map(i64::to_string).collect()),
            Some(offsets) => {
                let texts = texts(names, offsets).ok_or_else(|| garbled(&feature.name))?;
                doubtful.extend(texts.iter().any(|text| !text.is_ascii()).then(|| feature.name.clone()));
                Values::Named(Kind::Text, texts)
            }
        };
    }
    if !doubtful.is_empty() {
        warnings.push(format!(
            "some categories of {} are not ASCII, and XGBoost 3.2 garbles those of a pandas frame; if known ones are said \
             to be unseen, train it on a Polars frame",
            some_of(doubtful)
        ));
    }
    Ok(features)
}

fn texts(names: &Names, offsets: &[usize]) -> Option<Vec<String>> {
    let text = |ends: &[usize]| {
        String::from_utf8(names.values.get(ends[0]..ends[1])?.iter().map(|&byte| byte as u8).collect()).ok()
    };
    offsets.windows(2).map(text).collect()
}

fn garbled(feature: &str) -> super::Refusal {
    unsupported(format!(
        "the categories of `{feature:.80}` are not valid text, as happens when XGBoost takes names that are not ASCII from \
         a pandas frame; train it on a Polars frame, or on codes"
    ))
}

/// The labels that our own export keeps, or that XGBoost's estimators kept until version 2.
fn classes(learner: &Learner) -> Vec<String> {
    let attribute = |key: &str| serde_json::from_str::<Value>(learner.attributes.get(key)?).ok();
    let listed = attribute("classes").or_else(|| attribute("scikit_learn")?.get("classes_").cloned());
    let label = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.as_f64().map_or_else(|| other.to_string(), level_of_number),
    };
    listed.as_ref().and_then(Value::as_array).map_or_else(Vec::new, |labels| labels.iter().map(label).collect())
}
