//! The model file. Numbers are written with the fewest digits that read back to the same bits.

mod constructed;
mod interval;
mod tree;

use std::fmt::Display;
use std::path::Path;

use paceline_data::{Dictionary, Encoding, Labels, MOST_CLASSES, MOST_LEVELS};
use paceline_job::Result;
use paceline_job::stored::{self, Format};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::linear::{LinearModel, Term};
use paceline_learn::loss::{Levels, Loss};
use paceline_learn::rows::FeatureKind;
use paceline_learn::trees::Direction;
use paceline_table::{Recipe, StoredRecipe};
use serde::{Deserialize, Serialize};

use self::constructed::StoredConstructed;
use self::interval::StoredInterval;
use self::tree::StoredTree;
use crate::{Body, Learner, Model};

/// A contradiction within a file.
type Flaw = &'static str;

fn ensure(holds: bool, flaw: Flaw) -> std::result::Result<(), Flaw> {
    if holds { Ok(()) } else { Err(flaw) }
}

/// A model as its file holds it.
#[derive(Serialize, Deserialize)]
pub struct StoredModel {
    learner: StoredLearner,
    loss: StoredLoss,
    recipe: StoredRecipe,
    /// For each feature: its levels in ascending order, or null for a number.
    categories: Vec<Option<Vec<String>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    classes: Option<StoredClasses>,
    /// What is computed from the features, as columns after them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    constructed: Vec<StoredConstructed>,
    /// For each feature: 1 if the prediction may only rise with it, -1 if only fall, and else 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    monotone: Vec<i8>,
    /// For ranking, the column that names each row's query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    /// Each output's score before any tree or term.
    base: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    terms: Vec<StoredTerm>,
    /// Round after round, one for each output, or one with vector leaves for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    trees: Vec<StoredTree>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    interval: Option<StoredInterval>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredLearner {
    Boost,
    Forest,
    ElasticNet,
    Descent,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
enum StoredLoss {
    Squared,
    Absolute,
    Huber { delta: f64 },
    Quantile { level: f64 },
    Poisson,
    Gamma,
    Tweedie { power: f64 },
    Logistic,
    Softmax,
    Quantiles { levels: Vec<f64> },
    Rank { ndcg_at: Option<u32> },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredClasses {
    Numbers(Vec<f64>),
    Text(Vec<String>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredTerm {
    Number { slope: f64, mean: f64 },
    Category { levels: Vec<f64>, missing: f64, mean: f64 },
}

impl Format for StoredModel {
    const NOUN: &str = "model";
    const VERSION: u64 = 2;

    fn migrate(&mut self, _version: u64) {
        self.recipe.migrate_from_version_1();
    }
}

impl Model {
    /// Reads a model file.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&stored::read(path)?, &path.display())
    }

    /// Reads a model file's bytes, which `place` names in messages.
    pub fn from_bytes(bytes: &[u8], place: &dyn Display) -> Result<Self> {
        StoredModel::parse(bytes, place)?.restore(place)
    }

    /// Writes the model file. If that fails, an existing one stays as it was.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.stored().save(path)
    }

    /// The model file's bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stored().write_to(&mut bytes).expect("writing to memory does not fail");
        bytes
    }

    fn stored(&self) -> StoredModel {
        let sign =
            |direction: &Option<Direction>| direction.map_or(0, |to| if to == Direction::Rising { 1 } else { -1 });
        let monotone = self.monotone.iter().map(sign).collect();
        let (group, interval) = (self.group.clone(), self.interval.as_ref().map(StoredInterval::of));
        let head =
            StoredModel { monotone, group, interval, ..StoredModel::head(&self.encoding, self.learner, self.loss) };
        let term = |term: &Term| match term.clone() {
            Term::Number { slope, mean } => StoredTerm::Number { slope, mean },
            Term::Category { levels, missing, mean } => StoredTerm::Category { levels, missing, mean },
        };
        match &self.body {
            Body::Trees(ensemble) => head.with_trees(ensemble),
            Body::Linear(model) => {
                StoredModel { base: vec![model.intercept], terms: model.terms.iter().map(term).collect(), ..head }
            }
        }
    }
}

impl StoredModel {
    /// A model that has learned nothing yet.
    pub fn head(encoding: &Encoding, learner: Learner, loss: Loss) -> Self {
        Self {
            learner: match learner {
                Learner::Boost => StoredLearner::Boost,
                Learner::Forest => StoredLearner::Forest,
                Learner::ElasticNet => StoredLearner::ElasticNet,
                Learner::Descent => StoredLearner::Descent,
            },
            loss: match loss {
                Loss::Squared | Loss::Targets(_) => StoredLoss::Squared,
                Loss::Absolute => StoredLoss::Absolute,
                Loss::Huber(delta) => StoredLoss::Huber { delta },
                Loss::Quantile(level) => StoredLoss::Quantile { level },
                Loss::Poisson => StoredLoss::Poisson,
                Loss::Gamma => StoredLoss::Gamma,
                Loss::Tweedie(power) => StoredLoss::Tweedie { power },
                Loss::Logistic => StoredLoss::Logistic,
                Loss::Softmax(_) => StoredLoss::Softmax,
                Loss::Quantiles(levels) => StoredLoss::Quantiles { levels: levels.to_vec() },
                Loss::Rank(ndcg_at) => StoredLoss::Rank { ndcg_at },
            },
            recipe: encoding.recipe.to_stored(),
            categories: encoding.dictionaries.iter().map(|levels| Some(levels.as_ref()?.values().to_vec())).collect(),
            classes: encoding.labels.as_ref().map(|labels| match labels {
                Labels::Numbers(numbers) => StoredClasses::Numbers(numbers.clone()),
                Labels::Text(texts) => StoredClasses::Text(texts.values().to_vec()),
            }),
            constructed: encoding.constructed.iter().map(StoredConstructed::of).collect(),
            monotone: Vec::new(),
            base: Vec::new(),
            terms: Vec::new(),
            trees: Vec::new(),
            group: None,
            interval: None,
        }
    }

    /// The same with these trees.
    pub fn with_trees(self, ensemble: &Ensemble) -> Self {
        Self { base: ensemble.base.clone(), trees: ensemble.shared().map(StoredTree::of).collect(), ..self }
    }

    /// Checks everything that prediction takes for granted.
    pub fn restore(self, place: &dyn Display) -> Result<Model> {
        let recipe = Recipe::from_stored(self.recipe.clone()).map_err(|error| Self::damaged(place, error))?;
        self.restore_with(recipe).map_err(|flaw| Self::damaged(place, flaw))
    }

    fn restore_with(self, recipe: Recipe) -> std::result::Result<Model, Flaw> {
        ensure(!recipe.features().is_empty(), "it has no features")?;
        let encoding = restore_encoding(recipe, self.categories, self.classes)?;
        let classes = encoding.labels.as_ref().map(Labels::count);
        let targets = encoding.recipe.target_names().len();
        let loss = match (self.loss, classes) {
            (StoredLoss::Squared, None) if targets > 1 => Loss::Targets(targets),
            _ if targets > 1 => return Err("its loss does not suit several targets"),
            (StoredLoss::Quantiles { levels }, None) => {
                Loss::Quantiles(Levels::new(&levels).ok_or("its quantiles do not rise from 0 to 1")?)
            }
            (StoredLoss::Rank { ndcg_at: cutoff @ (None | Some(1..)) }, None) => Loss::Rank(cutoff),
            (StoredLoss::Squared, None) => Loss::Squared,
            (StoredLoss::Absolute, None) => Loss::Absolute,
            (StoredLoss::Huber { delta }, None) if delta > 0.0 => Loss::Huber(delta),
            (StoredLoss::Quantile { level }, None) if 0.0 < level && level < 1.0 => Loss::Quantile(level),
            (StoredLoss::Poisson, None) => Loss::Poisson,
            (StoredLoss::Gamma, None) => Loss::Gamma,
            (StoredLoss::Tweedie { power }, None) if 1.0 < power && power < 2.0 => Loss::Tweedie(power),
            (StoredLoss::Logistic, Some(2)) => Loss::Logistic,
            (StoredLoss::Softmax, Some(classes @ 2..=MOST_CLASSES)) => Loss::Softmax(classes),
            _ => return Err("its loss does not suit its classes"),
        };
        let learner = match self.learner {
            StoredLearner::Boost => Learner::Boost,
            StoredLearner::Forest => Learner::Forest,
            StoredLearner::ElasticNet => Learner::ElasticNet,
            StoredLearner::Descent => Learner::Descent,
        };
        ensure(self.base.len() == loss.outputs(), "it lacks a base for each score")?;
        let constructed = self.constructed.into_iter().map(|stored| stored.restore(&encoding.dictionaries));
        let encoding = Encoding { constructed: constructed.collect::<std::result::Result<_, _>>()?, ..encoding };
        ensure(encoding.constructed.is_empty() || self.terms.is_empty(), "a linear model has no constructed columns")?;
        let kinds = encoding.kinds();
        let interval = self.interval.map(|stored| stored.restore(&kinds)).transpose()?;
        ensure(
            interval.is_none() || (classes.is_none() && loss.is_pointwise()),
            "its interval needs one predicted amount",
        )?;
        let body = if matches!(learner, Learner::Boost | Learner::Forest) {
            const UNEVEN: Flaw = "it lacks a tree for each score in each round";
            let (outputs, mut trees) = (self.base.len(), Vec::new());
            for stored in self.trees {
                let copies = stored.restore(&kinds, outputs)?;
                ensure(trees.len().is_multiple_of(copies.len()), UNEVEN)?;
                trees.extend(copies);
            }
            ensure(!trees.is_empty() && trees.len().is_multiple_of(outputs) && self.terms.is_empty(), UNEVEN)?;
            Body::Trees(Ensemble { base: self.base, trees })
        } else {
            ensure(
                self.base.len() == 1 && self.terms.len() == kinds.len() && self.trees.is_empty(),
                "it lacks a term for each feature",
            )?;
            let terms = self.terms.into_iter().zip(kinds).map(|pair| match pair {
                (StoredTerm::Number { slope, mean }, FeatureKind::Number) => Ok(Term::Number { slope, mean }),
                (StoredTerm::Category { levels, missing, mean }, FeatureKind::Category { levels: count })
                    if levels.len() == count =>
                {
                    Ok(Term::Category { levels, missing, mean })
                }
                _ => Err("a term does not suit its feature"),
            });
            Body::Linear(LinearModel { intercept: self.base[0], terms: terms.collect::<std::result::Result<_, _>>()? })
        };
        let is_allowed = |(sign, levels): (&i8, &Option<_>)| *sign == 0 || matches!(sign, 1 | -1) && levels.is_none();
        let fits = [0, encoding.dictionaries.len()].contains(&self.monotone.len());
        ensure(
            fits && self.monotone.iter().zip(&encoding.dictionaries).all(is_allowed),
            "its monotone constraints do not fit its features",
        )?;
        let direction =
            |&sign: &i8| (sign != 0).then_some(if sign > 0 { Direction::Rising } else { Direction::Falling });
        let monotone = self.monotone.iter().map(direction).collect();
        Ok(Model { encoding, learner, loss, monotone, body, group: self.group, interval })
    }
}

fn restore_encoding(
    recipe: Recipe,
    categories: Vec<Option<Vec<String>>>,
    classes: Option<StoredClasses>,
) -> std::result::Result<Encoding, Flaw> {
    let dictionary = |values: Vec<String>| {
        ensure(
            values.len() <= MOST_LEVELS && values.is_sorted_by(|a, b| a < b),
            "its categories are too many or out of order",
        )?;
        Ok(Dictionary::from_iter(values))
    };
    let are_categories = recipe.features().iter().map(|feature| feature.is_category());
    ensure(are_categories.eq(categories.iter().map(Option::is_some)), "its categories do not match its features")?;
    let dictionaries = categories
        .into_iter()
        .map(|values| values.map(dictionary).transpose())
        .collect::<std::result::Result<_, Flaw>>()?;
    let labels = match (classes, recipe.target().is_category()) {
        (None, false) => None,
        (Some(StoredClasses::Numbers(numbers)), false) if numbers.is_sorted_by(|a, b| a < b) => {
            Some(Labels::Numbers(numbers))
        }
        (Some(StoredClasses::Text(texts)), true) => Some(Labels::Text(dictionary(texts)?)),
        _ => return Err("its classes do not match its target"),
    };
    Ok(Encoding::new(recipe, dictionaries, labels))
}
