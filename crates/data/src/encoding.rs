//! From a table's batches to a learner's: categories become codes, and labels become class numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use paceline_job::{Error, Message, Result, gather, message, option, some_of};
use paceline_learn::rows::{Batch, FeatureKind, SparseRows};
use paceline_runtime::Worker;
use paceline_table::{Column, Feature, Recipe};

use crate::{Constructed, Dictionary, Labels};

/// How a model reads its data.
#[derive(Debug, Clone)]
pub struct Encoding {
    /// From columns to features.
    pub recipe: Recipe,
    /// The levels of each feature that is a category.
    pub dictionaries: Vec<Option<Dictionary>>,
    /// The classes, if the target is one.
    pub labels: Option<Labels>,
    /// What a tree model computes from the features, as columns after them.
    pub constructed: Vec<Constructed>,
}

impl Encoding {
    /// Its recipe is told the levels, which show how to read new cells.
    pub fn new(mut recipe: Recipe, dictionaries: Vec<Option<Dictionary>>, labels: Option<Labels>) -> Self {
        let classes = if let Some(Labels::Text(classes)) = &labels { Some(classes) } else { None };
        let features = recipe.features().iter().zip(dictionaries.iter().map(Option::as_ref));
        let known = features.chain([(recipe.target(), classes)]);
        let known: Vec<_> = known.filter_map(|(feature, levels)| Some((feature.name.clone(), levels?))).collect();
        known.into_iter().for_each(|(name, levels)| recipe.set_levels(&name, levels.values().clone()));
        Self { recipe, dictionaries, labels, constructed: Vec::new() }
    }

    /// The texts whose positions are a feature's values, if it is a category, ordered or not.
    pub fn levels(&self, feature: usize) -> Option<&Arc<[String]>> {
        self.dictionaries[feature].as_ref().map(Dictionary::values).or(self.recipe.features()[feature].ordered_levels())
    }

    /// The features' names.
    pub fn names(&self) -> Vec<String> {
        self.recipe.features().iter().map(|feature| feature.name.clone()).collect()
    }

    /// The number of the features and the constructed columns.
    pub fn columns(&self) -> usize {
        self.dictionaries.len() + self.constructed.iter().map(Constructed::width).sum::<usize>()
    }

    /// Adds the constructed columns to those of the features, if any were read.
    pub fn construct(&self, mut batch: Batch) -> Batch {
        if self.constructed.is_empty() || batch.features.len() != self.dictionaries.len() {
            return batch;
        }
        let mut sparse: Vec<usize> = self.constructed.iter().flat_map(Constructed::sources).collect();
        sparse.retain(|&feature| batch.features[feature].len() < batch.rows());
        if !sparse.is_empty() {
            let mut dense = vec![Vec::new(); batch.features.len()];
            batch.densify(&sparse, 0..batch.rows(), &mut dense);
            sparse.iter().for_each(|&feature| batch.features[feature].clone_from(&dense[feature]));
        }
        self.constructed.iter().for_each(|constructed| constructed.append_to(&mut batch.features));
        sparse.iter().for_each(|&feature| batch.features[feature] = Vec::new());
        batch
    }

    /// The kinds of all the columns.
    pub fn kinds(&self) -> Vec<FeatureKind> {
        let kind = |levels: &Dictionary| FeatureKind::Category { levels: levels.values().len() };
        let features = self.dictionaries.iter().map(|levels| levels.as_ref().map_or(FeatureKind::Number, kind));
        features.chain(std::iter::repeat(FeatureKind::Number)).take(self.columns()).collect()
    }
}

/// Encodes batches, and counts the rows whose category it does not know.
/// It also notes the features that have no value at all.
pub struct Encoder<'a> {
    pub(crate) encoding: &'a Encoding,
    /// For each feature, how many, and the least of their values.
    unknown: Vec<Mutex<(u64, String)>>,
    /// For each ordered category, its levels' positions.
    positions: Vec<Option<HashMap<&'a str, usize>>>,
    has_values: Vec<AtomicBool>,
    rows: AtomicU64,
}

/// For each column of one part, its current local dictionary and the code of each entry.
pub struct Translations(Vec<(Arc<[String]>, Vec<f64>)>);

impl<'a> Encoder<'a> {
    /// One that has met no unknown category yet.
    pub fn new(encoding: &'a Encoding) -> Self {
        let features = encoding.recipe.features();
        let positions =
            |feature: &'a Feature| Some(feature.ordered_levels()?.iter().map(String::as_str).zip(0..).collect());
        Self {
            encoding,
            unknown: features.iter().map(|_| Mutex::default()).collect(),
            positions: features.iter().map(positions).collect(),
            has_values: features.iter().map(|_| AtomicBool::new(false)).collect(),
            rows: AtomicU64::new(0),
        }
    }

    /// An empty cache, for the batches of one part.
    pub fn translations(&self) -> Translations {
        Translations(vec![Default::default(); self.unknown.len() + 1])
    }

    /// The batch as a learner takes it. One without a target has a zero for each row.
    pub fn encode(&self, batch: paceline_table::Batch, Translations(translations): &mut Translations) -> Result<Batch> {
        self.rows.fetch_add(if batch.features.is_empty() { 0 } else { batch.rows as u64 }, Ordering::Relaxed);
        let (columns, rows) = (batch.features.into_iter().zip(&mut translations[1..]).enumerate(), batch.rows);
        let features = columns
            .map(|(feature, (column, translation))| self.feature(feature, (column, rows), translation))
            .collect();
        let targets = match (batch.target, &self.encoding.labels) {
            (None, _) => vec![0.0; batch.rows],
            (Some(Column::Numbers(numbers)), None) => numbers,
            (Some(Column::Numbers(numbers)), Some(Labels::Numbers(labels))) => {
                let class = |number: &f64| labels.binary_search_by(|label| label.total_cmp(&(number + 0.0))).ok();
                let classes: Option<Vec<f64>> = numbers.iter().map(|number| Some(class(number)? as f64)).collect();
                classes.ok_or_else(|| {
                    self.unknown_labels(numbers.iter().filter(|n| class(n).is_none()).map(f64::to_string))
                })?
            }
            (Some(Column::Categories { codes, values }), Some(Labels::Text(labels))) => {
                let (classes, unseen) = translate(&codes, &values, |label| labels.code(label), &mut translations[0]);
                if unseen > 0 {
                    let unknown = codes.iter().zip(classes).filter(|(_, class)| class.is_nan());
                    return Err(self.unknown_labels(unknown.map(|(&code, _)| values[code as usize].clone())));
                }
                classes
            }
            _ => unreachable!("a model's labels are of its target's kind"),
        };
        let sparse =
            batch.sparse.map(|rows| SparseRows { starts: rows.starts, features: rows.columns, values: rows.values });
        Ok(self.encoding.construct(Batch {
            first_row: 0,
            features,
            sparse,
            targets,
            other_targets: batch.other_targets,
            weights: batch.weights,
            offsets: batch.offsets,
        }))
    }

    fn feature(
        &self,
        feature: usize,
        (column, rows): (Column, usize),
        translation: &mut (Arc<[String]>, Vec<f64>),
    ) -> Vec<f64> {
        let has_values = &self.has_values[feature];
        let is_sparse = matches!(&column, Column::Numbers(numbers) if numbers.len() < rows);
        if !has_values.load(Ordering::Relaxed) && (is_sparse || column.has_values()) {
            has_values.store(true, Ordering::Relaxed);
        }
        let (codes, values) = match column {
            Column::Numbers(numbers) => return numbers,
            Column::Categories { codes, values } => (codes, values),
        };
        let code = |value: &str| match (&self.encoding.dictionaries[feature], &self.positions[feature]) {
            (Some(dictionary), _) => dictionary.code(value),
            (_, positions) => positions.as_ref()?.get(value).copied(),
        };
        let (translated, unseen) = translate(&codes, &values, code, translation);
        if unseen > 0 {
            // A frame may still hold the `NA` of the file that it was read from. Unless it is a level, it is missing.
            let lost = codes.iter().zip(&translated).filter(|(_, code)| code.is_nan());
            let lost = lost.filter_map(|(&code, _)| values.get(code as usize));
            let lost: Vec<&String> = lost.filter(|value| !self.encoding.recipe.missing().holds(value)).collect();
            if let Some(&least) = lost.iter().min() {
                let mut unknown = self.unknown[feature].lock().unwrap_or_else(PoisonError::into_inner);
                add_unknown(&mut unknown, (lost.len() as u64, least.clone()));
            }
        }
        translated
    }

    fn unknown_labels(&self, labels: impl Iterator<Item = String>) -> Error {
        let (target, labels) = (&self.encoding.recipe.target().name, some_of(labels.collect::<BTreeSet<_>>()));
        let classes = some_of(self.encoding.labels.iter().flat_map(Labels::names));
        Error::data(message!(
            "`{target}` has labels that are not among the model's classes: {labels}; the classes are {classes}. Spell them \
             alike, or leave those rows out with ",
            option("where")
        ))
    }

    /// A warning for each feature in which any rank has met unknown categories, and one for those without values.
    pub fn warnings(&self, worker: &Worker) -> Result<Vec<Message>> {
        let local = self.unknown.iter().map(|local| local.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let local: Vec<_> = local.enumerate().filter(|(_, (count, _))| *count > 0).collect();
        let mut all = BTreeMap::<usize, (u64, String)>::new();
        for (feature, unknown) in gather(&local, worker)?.into_iter().flatten() {
            add_unknown(all.entry(feature).or_default(), unknown);
        }
        let warning = |(feature, (count, example)): (usize, (u64, String))| {
            let (name, looks) = (&self.encoding.recipe.features()[feature].name, paceline_files::looks(&example));
            let mut known = self.encoding.levels(feature).into_iter().flat_map(|known| known.iter());
            let alike = known.find(|known| paceline_files::looks(known) == looks);
            format!(
                "{count} {} a value of `{name}` that was not seen in training, which is scored as missing: {}`{example:.80}`{}",
                if count == 1 { "row has" } else { "rows have" },
                if count == 1 { "" } else { "for one, " },
                alike.map_or_else(String::new, |alike| format!(", which training spelled `{alike:.80}`"))
            )
        };
        Ok(all.into_iter().map(warning).chain(self.absence(worker)?).map(Message::from).collect())
    }

    /// What to say of the features that had values in training and have none now. One row may lack anything.
    fn absence(&self, worker: &Worker) -> Result<Option<String>> {
        let is_absent = |&feature: &usize| !self.has_values[feature].load(Ordering::Relaxed);
        let local: (u64, BTreeSet<usize>) =
            (self.rows.load(Ordering::Relaxed), (0..self.has_values.len()).filter(is_absent).collect());
        let all = gather(&local, worker)?;
        let (rows, recipe) = (all.iter().map(|(rows, _)| rows).sum::<u64>(), &self.encoding.recipe);
        let absent =
            local.1.iter().filter(|feature| rows > 1 && all.iter().all(|(_, absent)| absent.contains(feature)));
        let absent =
            absent.map(|&feature| &recipe.features()[feature]).filter(|feature| recipe.expects_values(feature));
        let names: Vec<&String> = absent.map(|feature| &feature.name).collect();
        let verb = if names.len() == 1 { "is" } else { "are" };
        Ok((!names.is_empty()).then(|| {
            format!("{} {verb} missing in all {rows} rows, which are scored without; check the data", some_of(names))
        }))
    }
}

/// Keeps the least example, so that it does not depend on threads or ranks.
fn add_unknown(all: &mut (u64, String), (count, example): (u64, String)) {
    if all.0 == 0 || example < all.1 {
        all.1 = example;
    }
    all.0 += count;
}

/// The model's codes for a column's, NaN for missing and unknown ones, and the number of the unknown.
fn translate(
    codes: &[u32],
    values: &Arc<[String]>,
    code: impl Fn(&str) -> Option<usize>,
    cached: &mut (Arc<[String]>, Vec<f64>),
) -> (Vec<f64>, u64) {
    if !Arc::ptr_eq(&cached.0, values) {
        *cached =
            (values.clone(), values.iter().map(|value| code(value).map_or(f64::NAN, |code| code as f64)).collect());
    }
    let mut unknown = 0;
    let translated = codes.iter().map(|&code| {
        let known = cached.1.get(code as usize);
        unknown += u64::from(known.is_some_and(|code| code.is_nan()));
        known.copied().unwrap_or(f64::NAN)
    });
    (translated.collect(), unknown)
}
