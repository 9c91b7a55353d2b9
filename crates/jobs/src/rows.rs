//! From a table's batches to a learner's: categories become codes, and labels become class numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, PoisonError};

use paceline_learn::rows::{Batch, FeatureKind, RowSource};
use paceline_runtime::Worker;
use paceline_runtime::random::{Stream, threshold};
use paceline_table::{Column, Part, Purpose, Recipe, Scan, ScanOptions};

use crate::census::{Census, gather};
use crate::error::some_of;
use crate::{Dictionary, Error, Labels, Result};

/// Hands `sink` a part's batches until it fails or the job is cancelled.
pub fn read_part(
    scan: &Scan,
    part: &Part,
    worker: &Worker,
    sink: &mut dyn FnMut(paceline_table::Batch) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    scan.read(part, &mut |batch| {
        outcome = worker.check_cancelled().map_err(Error::from).and_then(|()| sink(batch));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome
}

/// How a model reads its data.
#[derive(Debug, Clone)]
pub struct Encoding {
    /// From columns to features.
    pub recipe: Recipe,
    /// The levels of each feature that is a category.
    pub dictionaries: Vec<Option<Dictionary>>,
    /// The classes, if the target is one.
    pub labels: Option<Labels>,
}

impl Encoding {
    /// The features' names.
    pub fn names(&self) -> Vec<String> {
        self.recipe.features().iter().map(|feature| feature.name.clone()).collect()
    }

    /// The features' kinds.
    pub fn kinds(&self) -> Vec<FeatureKind> {
        let kind = |levels: &Dictionary| FeatureKind::Category { levels: levels.values().len() };
        self.dictionaries.iter().map(|levels| levels.as_ref().map_or(FeatureKind::Number, kind)).collect()
    }
}

/// Encodes batches, and counts the rows whose category it does not know.
pub struct Encoder<'a> {
    encoding: &'a Encoding,
    /// For each feature, how many, and the least of their values.
    unknown: Vec<Mutex<(u64, String)>>,
}

/// For each column of one part, its current local dictionary and the code of each entry.
pub struct Translations(Vec<(Arc<[String]>, Vec<f64>)>);

impl<'a> Encoder<'a> {
    pub fn new(encoding: &'a Encoding) -> Self {
        Self { encoding, unknown: encoding.dictionaries.iter().map(|_| Mutex::default()).collect() }
    }

    pub fn translations(&self) -> Translations {
        Translations(vec![Default::default(); self.unknown.len() + 1])
    }

    /// The batch as a learner takes it. One without a target has a zero for each row.
    pub fn encode(&self, batch: paceline_table::Batch, Translations(translations): &mut Translations) -> Result<Batch> {
        let columns =
            batch.features.into_iter().zip(&self.encoding.dictionaries).zip(&mut translations[1..]).zip(&self.unknown);
        let features = columns.map(|(((column, dictionary), translation), unknown)| match (column, dictionary) {
            (Column::Categories { codes, values }, Some(dictionary)) => {
                let (own, strangers) = translate(&codes, &values, dictionary, translation);
                if strangers > 0 {
                    let lost = codes.iter().zip(&own).filter(|(_, own)| own.is_nan());
                    let least = lost.filter_map(|(&code, _)| values.get(code as usize)).min();
                    let mut unknown = unknown.lock().unwrap_or_else(PoisonError::into_inner);
                    add_unknown(&mut unknown, (strangers, least.cloned().unwrap_or_default()));
                }
                own
            }
            (Column::Numbers(numbers), _) => numbers,
            (Column::Categories { .. }, None) => {
                unreachable!("a model has a dictionary for each category of its recipe")
            }
        });
        let features = features.collect();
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
                let (classes, strangers) = translate(&codes, &values, labels, &mut translations[0]);
                if strangers > 0 {
                    let unknown = codes.iter().zip(classes).filter(|(_, class)| class.is_nan());
                    return Err(self.unknown_labels(unknown.map(|(&code, _)| values[code as usize].clone())));
                }
                classes
            }
            _ => unreachable!("a model's labels are of its target's kind"),
        };
        Ok(Batch { first_row: 0, features, targets, weights: batch.weights, offsets: batch.offsets })
    }

    fn unknown_labels(&self, labels: impl Iterator<Item = String>) -> Error {
        Error::data(format!(
            "`{}` has labels that are not among the model's classes: {}; the classes are {}. Spell them alike, or leave \
             those rows out with --where",
            self.encoding.recipe.target().name,
            some_of(labels.collect::<BTreeSet<_>>()),
            some_of(self.encoding.labels.iter().flat_map(Labels::names)),
        ))
    }

    /// A warning for each feature in which any rank has met unknown categories.
    pub fn warnings(&self, worker: &Worker) -> Result<Vec<String>> {
        let own = self.unknown.iter().map(|own| own.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let own: Vec<_> = own.enumerate().filter(|(_, (count, _))| *count > 0).collect();
        let mut all = BTreeMap::<usize, (u64, String)>::new();
        for (feature, unknown) in gather(&own, worker)?.into_iter().flatten() {
            add_unknown(all.entry(feature).or_default(), unknown);
        }
        let warning = |(feature, (count, example)): (usize, (u64, String))| {
            let (name, looks) = (&self.encoding.recipe.features()[feature].name, paceline_files::looks(&example));
            let mut known = self.encoding.dictionaries[feature].iter().flat_map(|known| known.values().iter());
            let alike = known.find(|known| paceline_files::looks(known) == looks);
            format!(
                "{count} {} a value of `{name}` that was not seen in training, which is scored as missing: {}`{example:.80}`{}",
                if count == 1 { "row has" } else { "rows have" },
                if count == 1 { "" } else { "for one, " },
                alike.map_or_else(String::new, |alike| format!(", which training spelled `{alike:.80}`"))
            )
        };
        Ok(all.into_iter().map(warning).collect())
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
    dictionary: &Dictionary,
    cached: &mut (Arc<[String]>, Vec<f64>),
) -> (Vec<f64>, u64) {
    if !Arc::ptr_eq(&cached.0, values) {
        *cached = (
            values.clone(),
            values.iter().map(|value| dictionary.code(value).map_or(f64::NAN, |code| code as f64)).collect(),
        );
    }
    let mut unknown = 0;
    let translated = codes.iter().map(|&code| {
        let own = cached.1.get(code as usize);
        unknown += u64::from(own.is_some_and(|own| own.is_nan()));
        own.copied().unwrap_or(f64::NAN)
    });
    (translated.collect(), unknown)
}

/// A random share of the rows.
#[derive(Debug, Clone, Copy)]
pub struct Holdout {
    stream: Stream,
    below: u64,
}

impl Holdout {
    pub fn new(seed: u64, fraction: f64) -> Self {
        Self { stream: Stream::new(seed, 0, "holdout"), below: threshold(fraction) }
    }

    pub fn share(self) -> f64 {
        self.below as f64 / u64::MAX as f64
    }

    pub fn holds(self, row: u64) -> bool {
        self.stream.bits(row) < self.below
    }
}

/// A rank's kept rows, as learners stream them.
pub struct Rows<'a> {
    pub encoder: Encoder<'a>,
    pub scan: Scan,
    /// What each class's weights are multiplied by.
    pub class_weights: Option<Vec<f64>>,
    /// Rows that get no weight.
    pub hidden: Option<Holdout>,
    pub magnification: f64,
    census: &'a Census,
    kinds: Vec<FeatureKind>,
    worker: &'a Worker<'a>,
}

impl<'a> Rows<'a> {
    pub fn new(census: &'a Census, encoding: &'a Encoding, purpose: Purpose, worker: &'a Worker<'a>) -> Result<Self> {
        let scan = Scan::new(
            &census.table,
            &encoding.recipe,
            ScanOptions { filter: census.filter.clone(), purpose, keep: Vec::new() },
        )?;
        Ok(Self {
            encoder: Encoder::new(encoding),
            scan,
            class_weights: None,
            hidden: None,
            magnification: 1.0,
            census,
            kinds: encoding.kinds(),
            worker,
        })
    }

    fn reweigh(&self, batch: &mut Batch) {
        if self.class_weights.is_none() && self.hidden.is_none() {
            return;
        }
        let weights = batch.weights.get_or_insert_with(|| vec![1.0; batch.targets.len()]);
        for ((row, weight), &target) in (batch.first_row..).zip(weights).zip(&batch.targets) {
            *weight *= self.class_weights.as_ref().map_or(1.0, |by_class| by_class[target as usize]);
            *weight *= f64::from(!self.hidden.is_some_and(|hidden| hidden.holds(row)));
        }
    }
}

impl RowSource for Rows<'_> {
    fn kinds(&self) -> &[FeatureKind] {
        &self.kinds
    }

    fn is_weighted(&self) -> bool {
        self.encoder.encoding.recipe.weight().is_some() || self.class_weights.is_some() || self.hidden.is_some()
    }

    fn magnification(&self) -> f64 {
        self.magnification
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.census.parts.iter().map(|(_, rows)| rows.clone()).collect()
    }

    fn read(
        &self,
        part: usize,
        sink: &mut dyn FnMut(&Batch) -> paceline_learn::Result<()>,
    ) -> paceline_learn::Result<()> {
        let (part, numbers) = &self.census.parts[part];
        let (mut first_row, mut translations) = (numbers.start, self.encoder.translations());
        let changed = || Error::data("the data changed while it was being read; run again once it is complete");
        read_part(&self.scan, part, self.worker, &mut |batch| {
            let mut batch = Batch { first_row, ..self.encoder.encode(batch, &mut translations)? };
            first_row += batch.rows() as u64;
            self.reweigh(&mut batch);
            if first_row > numbers.end { Err(changed()) } else { Ok(sink(&batch)?) }
        })?;
        if first_row == numbers.end { Ok(()) } else { Err(changed().into()) }
    }
}
