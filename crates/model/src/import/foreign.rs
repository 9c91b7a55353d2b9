//! What the readers have in common: a model whose categories still have its library's codes, and how it becomes ours.

use std::collections::{BTreeMap, HashSet};

use paceline_data::{Dictionary, Encoding, Labels, MOST_CLASSES, MOST_LEVELS};
use paceline_job::{Error, Result, message, option, some_of};
use paceline_learn::ensemble::{self, Ensemble, Test};
use paceline_learn::loss::Loss;
use paceline_learn::trees::Direction;
use paceline_table::{DeclaredFeature, Kind, MAX_SPARSE_COLUMNS, Recipe};

use super::{Import, Read, damaged, unsupported};
use crate::{Body, Learner, Model};

pub struct Foreign {
    pub features: Vec<Feature>,
    pub loss: Loss,
    /// In the order of the library's probabilities; empty if it does not name them.
    pub classes: Vec<String>,
    /// Its sets hold the library's codes.
    pub ensemble: Ensemble,
    pub monotone: Vec<Option<Direction>>,
    pub warnings: Vec<String>,
}

pub struct Feature {
    pub name: String,
    pub values: Values,
    /// Given the column's quoted name, SQL that treats its values as the library does, where ours would not.
    pub rewrite: Option<fn(&str) -> String>,
}

/// What a feature's column holds.
pub enum Values {
    Numbers,
    /// The library's own codes for categories. These are the ones that the model knows.
    Codes(Vec<i64>),
    /// Categories of this kind, by code.
    Named(Kind, Vec<String>),
    /// The same, where trees compare the codes as numbers.
    Ordered(Kind, Vec<String>),
}

/// Plain numbers under these names. Without names they are called as an array's columns are.
pub fn features(count: usize, names: Vec<String>) -> Read<Vec<Feature>> {
    if count > MAX_SPARSE_COLUMNS {
        return Err(unsupported(format!("it has {count} features, and the limit is {MAX_SPARSE_COLUMNS}")));
    }
    if count == 0 || ![0, count].contains(&names.len()) {
        return Err(damaged(format!("it has {count} features and {} names for them", names.len())));
    }
    let names = names.into_iter().chain((0..).map(|at| format!("x{at}"))).take(count);
    Ok(names.map(|name| Feature { name, values: Values::Numbers, rewrite: None }).collect())
}

pub fn softmax(classes: usize) -> Read<Loss> {
    match classes {
        2..=MOST_CLASSES => Ok(Loss::Softmax(classes)),
        _ => Err(unsupported(format!("it has {classes} classes, and a model has 2 to {MOST_CLASSES}"))),
    }
}

/// At its ends the Tweedie family is Poisson's and the gamma.
pub fn tweedie(power: f64) -> Loss {
    if power >= 2.0 {
        Loss::Gamma
    } else if power > 1.0 {
        Loss::Tweedie(power)
    } else {
        Loss::Poisson
    }
}

/// The warning for an objective that predicts as one of our losses does, but is not that loss.
pub fn stand_in(objective: &str, loss: Loss) -> String {
    let loss = crate::LossName::from(loss);
    format!(
        "Paceline lacks the objective `{objective:.40}`; the predictions are the same, but further training takes the {loss} loss"
    )
}

impl Foreign {
    fn class_count(&self) -> Option<usize> {
        match self.loss {
            Loss::Logistic => Some(2),
            Loss::Softmax(classes) => Some(classes),
            _ => None,
        }
    }

    /// Takes the names that the user gave.
    pub fn rename(&mut self, import: &Import) -> Result<()> {
        let check = |flag: &'static str, given: &[String], count: usize| {
            let distinct: HashSet<&str> =
                given.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
            if given.is_empty() || (given.len(), distinct.len()) == (count, count) {
                return Ok(());
            }
            let distinct = distinct.len();
            Err(Error::usage(message!(
                option(flag),
                " gives {distinct} distinct names, and the model has {count} {flag}"
            )))
        };
        check("features", &import.features, self.features.len())?;
        check("classes", &import.classes, self.class_count().unwrap_or(0))?;
        self.features.iter_mut().zip(&import.features).for_each(|(feature, name)| feature.name.clone_from(name));
        self.features.iter_mut().for_each(|feature| feature.name = feature.name.trim().into());
        if !import.classes.is_empty() {
            self.classes = import.classes.iter().map(|label| label.trim().to_owned()).collect();
        }
        Ok(())
    }

    pub fn all_warnings(&self) -> Vec<String> {
        let coded = self.features.iter().filter(|feature| matches!(feature.values, Values::Codes(_)));
        let coded = some_of(coded.map(|feature| &feature.name));
        let codes = format!(
            "the file has no names for the categories of {coded}, so give their codes, as the library saw them"
        );
        self.warnings.iter().cloned().chain((!coded.is_empty()).then_some(codes)).collect()
    }

    pub fn into_model(mut self) -> Read<Model> {
        let Ensemble { base, trees } = &self.ensemble;
        if trees.is_empty() {
            return Err(unsupported("it has no trees"));
        }
        if !trees.iter().flat_map(ensemble::Tree::leaves).chain(base.iter().copied()).all(f64::is_finite) {
            return Err(damaged("a leaf or the base score is not a finite number"));
        }
        let mut seen = HashSet::new();
        if let Some(Feature { name, .. }) =
            self.features.iter().find(|own| own.name.is_empty() || !seen.insert(&own.name))
        {
            return Err(unsupported(format!(
                "the name `{name:.80}` is empty or is that of two features; give new names"
            )));
        }
        let labels = self.labels()?;
        let levels = self.features.iter().map(Feature::levels).collect::<Read<Vec<_>>>()?;
        let dictionary = |(feature, levels): (&Feature, &BTreeMap<u32, String>)| {
            feature.is_category().then(|| Dictionary::from_iter(levels.values().cloned()))
        };
        let dictionaries: Vec<_> = self.features.iter().zip(&levels).map(dictionary).collect();
        for node in self.ensemble.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            let ensemble::Kind::Split { feature, test, .. } = &mut node.kind else { continue };
            match (test, &dictionaries[*feature as usize]) {
                (Test::Among(codes), Some(dictionary)) => {
                    let recode = |code| Some(dictionary.code(levels[*feature as usize].get(code)?)? as u32);
                    *codes = codes
                        .iter()
                        .map(recode)
                        .collect::<Option<_>>()
                        .ok_or(damaged("a tree lists an unknown category"))?;
                    codes.sort_unstable();
                }
                (Test::AtMost { .. }, None) => {}
                _ => return Err(unsupported("a feature is both a number and a category")),
            }
        }
        let target_kind = if matches!(labels, Some(Labels::Text(_))) { Kind::Text } else { Kind::Number };
        let declared = self.features.iter().zip(levels).map(|(feature, levels)| feature.declared(levels)).collect();
        let targets = if let Loss::Targets(count) = self.loss { count } else { 1 };
        let recipe = Recipe::declare(declared, target_kind, targets).map_err(|error| unsupported(error.to_string()))?;
        let encoding = Encoding::new(recipe, dictionaries, labels);
        let body = Body::Trees(self.ensemble);
        Ok(Model {
            encoding,
            learner: Learner::Boost,
            loss: self.loss,
            monotone: self.monotone,
            body,
            group: None,
            interval: None,
        })
    }

    /// Our classes ascend, so the scores are put in that order too.
    fn labels(&mut self) -> Read<Option<Labels>> {
        let Some(count) = self.class_count() else { return Ok(None) };
        if self.classes.len() != count {
            self.classes = (0..count).map(|class| class.to_string()).collect();
        }
        let numbers: Option<Vec<f64>> = self.classes.iter().map(|label| Kind::Number.value_spelled(label)).collect();
        let mut order: Vec<usize> = (0..count).collect();
        let labels = match numbers.filter(|numbers| numbers.iter().all(|number| number.is_finite())) {
            Some(numbers) => {
                order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
                let mut ascending: Vec<f64> = order.iter().map(|&class| numbers[class]).collect();
                ascending.dedup();
                Labels::Numbers(ascending)
            }
            None => {
                order.sort_by_key(|&class| &self.classes[class]);
                Labels::Text(self.classes.iter().cloned().collect())
            }
        };
        if !order.is_sorted() {
            self.reorder(&order);
        }
        if labels.count() == count { Ok(Some(labels)) } else { Err(damaged("two classes have one label")) }
    }

    fn reorder(&mut self, order: &[usize]) {
        let Ensemble { base, trees } = &mut self.ensemble;
        if let [log_odds] = &mut base[..] {
            *log_odds = -*log_odds;
            trees.iter_mut().for_each(|tree| tree.scale(-1.0));
        } else {
            *base = order.iter().map(|&class| base[class]).collect();
            *trees =
                trees.chunks(order.len()).flat_map(|round| order.iter().map(|&class| round[class].clone())).collect();
        }
    }
}

impl Feature {
    fn is_category(&self) -> bool {
        matches!(self.values, Values::Codes(_) | Values::Named(..))
    }

    /// Each category's text by its code. A code of -1 wraps, as it does in the trees' sets.
    fn levels(&self) -> Read<BTreeMap<u32, String>> {
        let levels: BTreeMap<u32, String> = match &self.values {
            Values::Numbers => BTreeMap::new(),
            Values::Codes(codes) => codes.iter().map(|&code| (code as u32, code.to_string())).collect(),
            Values::Named(_, names) | Values::Ordered(_, names) => {
                (0..).zip(names.iter().map(|name| name.trim().into())).collect()
            }
        };
        let (name, mut seen) = (&self.name, HashSet::new());
        if levels.len() > MOST_LEVELS {
            return Err(unsupported(format!("`{name:.80}` has more than {MOST_LEVELS} categories")));
        }
        match levels.values().find(|level| !seen.insert(*level)) {
            Some(level) => Err(unsupported(format!(
                "`{name:.80}` has the category `{level:.80}` twice, if the spaces around it do not count, as they do not here"
            ))),
            None => Ok(levels),
        }
    }

    fn declared(&self, levels: BTreeMap<u32, String>) -> DeclaredFeature {
        let (kind, ordered) = match self.values {
            Values::Numbers | Values::Codes(_) => (Kind::Number, Vec::new()),
            Values::Named(kind, _) => (kind, Vec::new()),
            Values::Ordered(kind, _) => (kind, levels.into_values().collect()),
        };
        let expression = self.rewrite.map(|rewrite| rewrite(&format!("\"{}\"", self.name.replace('"', "\"\""))));
        DeclaredFeature { name: self.name.clone(), kind, expression, is_category: self.is_category(), ordered }
    }
}
