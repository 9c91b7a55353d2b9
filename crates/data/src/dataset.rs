//! The rows that a model learns from and is validated on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use paceline_job::{Error, Message, Result, message, option};
use paceline_learn::binning::{BinParams, Binned, Bins, Stage, Starts, choose_bins};
use paceline_learn::rows::{RowSource, canonical_bits};
use paceline_runtime::random::{Stream, mix};
use paceline_runtime::{Cost, Progress, Worker};
use paceline_table::{Purpose, Recipe, Table};
use rayon::prelude::*;

use crate::extend::Ordered;
use crate::sample::Notebook;
use crate::{
    Constructed, Dictionary, Encoding, Groups, KeptRows, MOST_LEVELS, Order, Repeats, Rows, Sample, Scheme, Split,
    Targets,
};

/// The open tables of a training.
#[derive(Debug, Clone)]
pub struct Tables {
    /// The rows to learn from.
    pub training: Table,
    /// Other rows to validate on.
    pub validation: Option<Table>,
}

/// Which of the tables' rows count, as SQL predicates.
#[derive(Debug, Clone, Copy)]
pub struct Selection<'a> {
    /// Those that train or validate.
    pub filter: Option<&'a str>,
    /// Those of the training table that validate.
    pub validating: Option<&'a str>,
    /// Whether training rows of weight 0 are left out, so that they move no bin and count toward no size.
    pub drops_weightless: bool,
}

/// Rows that are ready to learn from: counted, numbered, and with a code for every category.
pub struct Dataset {
    /// The rows that train, and any of them that are held out.
    pub training: KeptRows,
    /// The rows that the user named for validation.
    pub validation: Option<KeptRows>,
    /// How they become features and a target.
    pub encoding: Encoding,
    /// The time that the training rows follow, and their groups.
    pub order: Order,
    /// What each class's weights are multiplied by.
    pub class_weights: Option<Vec<f64>>,
    /// The columns that new trees do not split on: large categories, and statistics that have seen the rows' own targets.
    pub unsplit: Vec<usize>,
    /// Whether the groups are queries to rank within, and then those of the validation rows.
    is_ranked: bool,
    validation_queries: Option<Groups>,
    pub(crate) ordered: Option<Ordered>,
    /// Whether the validation rows come from the training table.
    shares_table: bool,
    /// By column, the words such as `NA` that expressions take as values.
    words: Vec<(String, Vec<String>)>,
    notebook: Notebook,
    // Each of these is made when it is first needed. Every rank must ask for it at the same point.
    targets: OnceLock<Targets>,
    sample: OnceLock<Sample>,
    repeats: OnceLock<Repeats>,
}

impl Dataset {
    /// Makes the first pass. The dictionaries keep the levels that are `known` from a model that is being continued.
    pub fn read(
        tables: Tables,
        recipe: Recipe,
        selection: Selection<'_>,
        known: Option<&Encoding>,
        warnings: &mut Vec<Message>,
        worker: &Worker,
    ) -> Result<Self> {
        let target = &recipe.target_names().join("` or `");
        let weighs = recipe.weight().filter(|_| selection.drops_weightless);
        let weighs = weighs.map(|name| format!("((\"{}\" <> 0) IS NOT FALSE)", name.replace('"', "\"\"")));
        let filter = selection.side("NOT TRUE").into_iter().chain(weighs).reduce(|a, b| format!("({a}\n) AND {b}"));
        let training = KeptRows::with_levels(tables.training.clone(), &recipe, filter, worker)?;
        if training.found.rows == 0
            && selection.filter.or(selection.validating).is_none()
            && training.found.filtered_out > 0
        {
            return Err(Error::data("no rows are left to train on: every weight is 0"));
        }
        training.found.require_rows("train on", target)?;
        warnings.extend(training.found.blank_warning("rows", target));
        warnings.extend(training.found.texts.spelling_warning(target));
        let shares_table = selection.validating.is_some();
        let dictionaries = dictionaries(&recipe, &training, known, warnings)?;
        let mut encoding = Encoding::new(recipe, dictionaries, None);
        let mut words = Vec::new();
        if known.is_none() {
            know_classes(&mut encoding, &training);
            words = crate::words::find(&training, &encoding.recipe, worker)?;
            words.iter().for_each(|(column, words)| encoding.recipe.note_values(column, words));
        }
        let recipe = &encoding.recipe;
        let validation = tables.validation.or(selection.validating.map(|_| tables.training));
        let validation =
            validation.map(|table| KeptRows::count(table, recipe, selection.side("TRUE"), worker)).transpose()?;
        if let Some(validation) = &validation {
            validation.found.require_rows("validate on", target)?;
            warnings.extend(validation.found.blank_warning("validation rows", target));
        }
        let unsplit = known.map(|known| inherit_constructed(known, &mut encoding)).unwrap_or_default();
        Ok(Self {
            notebook: Notebook::new(&training, &encoding.dictionaries),
            training,
            validation,
            encoding,
            order: Order::default(),
            class_weights: None,
            unsplit,
            is_ranked: false,
            validation_queries: None,
            ordered: None,
            shares_table,
            words,
            targets: OnceLock::new(),
            sample: OnceLock::new(),
            repeats: OnceLock::new(),
        })
    }

    /// Takes a recipe that lacks some of the features, before any pass that reads them.
    pub fn narrow_to(&mut self, recipe: Recipe) {
        let features = self.encoding.recipe.features().iter().zip(std::mem::take(&mut self.encoding.dictionaries));
        let mut kept = recipe.features().iter().peekable();
        let dictionaries = features.filter(|(old, _)| kept.next_if(|new| new.name == old.name).is_some());
        let dictionaries: Vec<_> = dictionaries.map(|(_, dictionary)| dictionary).collect();
        self.notebook = Notebook::new(&self.training, &dictionaries);
        self.encoding = Encoding::new(recipe, dictionaries, None);
        know_classes(&mut self.encoding, &self.training);
        self.words.iter().for_each(|(column, words)| self.encoding.recipe.note_values(column, words));
    }

    /// Makes the values of this column the rows' groups, and the queries within which they are ranked.
    pub fn rank_within(&mut self, column: &str, worker: &Worker) -> Result<()> {
        let read = |kept| Groups::queries(kept, &self.encoding.recipe, column, worker);
        (self.order.groups, self.validation_queries) =
            (Some(read(&self.training)?), self.validation.as_ref().map(read).transpose()?);
        self.is_ranked = true;
        Ok(())
    }

    /// The training rows' queries, if they are ranked.
    pub fn queries(&self) -> Option<&Groups> {
        self.order.groups.as_ref().filter(|_| self.is_ranked)
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.encoding.dictionaries.len()
    }

    /// The input rows that the filter leaves out. Those that a predicate moves to validation are not among them.
    pub fn filtered_out(&self) -> u64 {
        let moved = self.validation.as_ref().filter(|_| self.shares_table);
        self.training.found.filtered_out - moved.map_or(0, |kept| kept.found.rows + kept.found.without_target)
    }

    /// A stream of the training or the validation rows, with the classes balanced if that was asked for.
    pub fn rows<'a>(&'a self, kept: &'a KeptRows, worker: &'a Worker<'a>) -> Result<Rows<'a>> {
        let mut rows = Rows::new(kept, &self.encoding, Purpose::Fit, worker)?;
        rows.class_weights.clone_from(&self.class_weights);
        if std::ptr::eq(kept, &self.training) {
            (rows.notebook, rows.ordered) = (Some(&self.notebook), self.ordered.as_ref());
        }
        self.unsplit.iter().for_each(|&column| rows.leave_unsplit(column));
        Ok(rows)
    }

    /// The rows as bins. It makes two passes: one for the cuts, and one to bin.
    pub fn bin(
        &self,
        params: BinParams,
        starts: Option<Starts<'_>>,
        stage: Stage<'_>,
        warnings: &mut Vec<Message>,
        worker: &Worker,
    ) -> Result<Binned> {
        let sparse_rows = |kept| self.rows(kept, worker).map(Rows::keeping_sparse);
        let (rows, validation) = (sparse_rows(&self.training)?, self.validation.as_ref().map(sparse_rows).transpose()?);
        warnings.extend(rows.warnings()?);
        worker.report(Progress { stage: "reading", done: 1, total: 3, metric: None });
        let mut bins = choose_bins(&rows, params, worker)?;
        self.unsplit.iter().for_each(|&column| bins[column] = Bins::Number(Vec::new()));
        worker.report(Progress { stage: "reading", done: 2, total: 3, metric: None });
        let validation = validation.as_ref().map(|rows| rows as &dyn RowSource);
        let queries = self.queries().into_iter().chain(&self.validation_queries).flat_map(|queries| &queries.keys);
        Ok(Binned {
            queries: queries.copied().collect(),
            ..Binned::read_staged((&rows, validation), bins, starts, stage, worker)?
        })
    }

    /// A hash of every kept row's number and values. It is a sum over the rows, so files, threads and ranks do not show.
    pub fn fingerprint(&self, worker: &Worker) -> Result<String> {
        let total = AtomicU64::new(0);
        let roles = [("training", self.queries()), ("validation", self.validation_queries.as_ref())];
        for (kept, (role, queries)) in [&self.training].into_iter().chain(&self.validation).zip(roles) {
            let (rows, stream) =
                (Rows::new(kept, &self.encoding, Purpose::Fit, worker)?.keeping_sparse(), Stream::new(0, 0, role));
            let features = rows.kinds().len();
            worker.superstep("fingerprint", Cost::of(rows.rows(), features, 8 * features), || {
                (0..kept.parts.len()).into_par_iter().try_for_each(|part| {
                    rows.read(part, &mut |batch| {
                        let mut hashes: Vec<u64> =
                            (batch.first_row..).take(batch.rows()).map(|row| stream.bits(row)).collect();
                        for column in batch.features[..self.features()]
                            .iter()
                            .chain([&batch.targets])
                            .chain(&batch.other_targets)
                            .chain(&batch.weights)
                            .chain(&batch.offsets)
                        {
                            let bits = column.iter().copied().map(canonical_bits);
                            hashes.iter_mut().zip(bits).for_each(|(hash, bits)| *hash = mix(*hash ^ bits));
                        }
                        let keys = queries.map_or(&[][..], |queries| queries.keys(batch.first_row, batch.rows()));
                        hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = mix(*hash ^ key));
                        if let Some(sparse) = &batch.sparse {
                            hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = mix(*hash ^ sparse.hash(row)));
                        }
                        total.fetch_add(hashes.into_iter().fold(0, u64::wrapping_add), Ordering::Relaxed);
                        Ok(())
                    })
                })
            })?;
        }
        Ok(format!(
            "{:016x}",
            worker.all_gather(&[total.into_inner()])?.concat().into_iter().fold(0, u64::wrapping_add)
        ))
    }

    /// Gives every class the same total weight, and all rows together the total that they had.
    pub fn balance_classes(&mut self, worker: &Worker) -> Result<()> {
        if self.encoding.labels.is_none() {
            return Err(Error::usage(message!(
                option("balance-classes"),
                " needs classes, but this target is learned as a number"
            )));
        }
        self.class_weights = Some(self.targets(worker)?.balancing_factors());
        Ok(())
    }

    /// The training rows' classes and weights. The first call reads those columns.
    pub fn targets(&self, worker: &Worker) -> Result<&Targets> {
        made_once(&self.targets, || {
            let rows = Rows::new(&self.training, &self.encoding, Purpose::Count, worker)?;
            Targets::read(&rows, self.encoding.labels.as_ref().map(|labels| labels.count()), worker)
        })
    }

    /// A sample of the training rows. It is free after any pass over them.
    pub fn sample(&self, worker: &Worker) -> Result<&Sample> {
        made_once(&self.sample, || self.complete_notes(worker).and_then(|()| self.notebook.sample(worker)))
    }

    /// Has the next pass hash the training rows, which makes [`Self::repeats`] free unless a time or a group replaces it.
    pub fn expect_split(&self) {
        if self.repeats.get().is_none() && self.order.times.is_none() && self.order.groups.is_none() {
            self.notebook.want_hashes();
        }
    }

    /// Which training rows are copies of each other.
    pub fn repeats(&self, worker: &Worker) -> Result<&Repeats> {
        made_once(&self.repeats, || {
            self.notebook.want_hashes();
            self.complete_notes(worker)?;
            let hashes = self.notebook.take_hashes();
            let (sample, cost) = (self.sample(worker)?, Cost::of(hashes.len() as u64, 1, 8));
            worker.superstep("split", cost, || {
                Repeats::find(hashes, (sample, &self.notebook.compared), self.training.found.rows, worker)
            })
        })
    }

    /// The number of groups, if the rows have any. Past a few thousand it is an estimate.
    pub fn group_count(&self, worker: &Worker) -> Result<Option<u64>> {
        let count = |groups: &Groups| crate::repeats::distinct(groups.keys.iter().copied(), worker);
        Ok(self.order.groups.as_ref().map(count).transpose()?.map(|count| count as u64))
    }

    /// Divides the training rows: forward in time if they have one, and else at random by class, with groups or equal rows
    /// kept whole.
    pub fn split(&self, scheme: Scheme, seed: u64, worker: &Worker) -> Result<Split> {
        Split::new(self, scheme, seed, worker)
    }

    /// Reads the parts that no pass has taken notes on.
    fn complete_notes(&self, worker: &Worker) -> Result<()> {
        let rows = self.rows(&self.training, worker)?.keeping_sparse();
        let unread = (0..self.training.parts.len()).into_par_iter().filter(|&part| self.notebook.begin(part).is_some());
        worker.superstep("split", Cost::default(), || unread.try_for_each(|part| rows.read(part, &mut |_| Ok(()))))?;
        Ok(())
    }
}

/// Tells the recipe the target's texts, which show how to read the validation rows' cells.
fn know_classes(encoding: &mut Encoding, training: &KeptRows) {
    let classes = Dictionary::from_iter(training.found.texts.values.iter().cloned());
    encoding.recipe.set_levels(&encoding.recipe.target().name.clone(), classes.values().clone());
}

/// Gives `encoding` the constructed columns of a model that is being continued, and says which are its statistics.
fn inherit_constructed(known: &Encoding, encoding: &mut Encoding) -> Vec<usize> {
    let mut statistics = Vec::new();
    for constructed in &known.constructed {
        let first = encoding.columns();
        let recode = |feature: usize, code: u32| {
            let [old, new] = [known, &*encoding].map(|encoding| encoding.dictionaries[feature].as_ref());
            old.zip(new).and_then(|(old, new)| new.code(&old.values()[code as usize])).map_or(code, |code| code as u32)
        };
        let inherited = match constructed {
            Constructed::Lookup(lookup) => {
                statistics.extend(first..first + constructed.width());
                Constructed::Lookup(lookup.recoded(recode))
            }
            Constructed::Arithmetic(..) => constructed.clone(),
        };
        encoding.constructed.push(inherited);
    }
    statistics
}

fn made_once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

impl Selection<'_> {
    /// The filter of the rows on which the predicate for validation has this truth.
    fn side(self, truth: &str) -> Option<String> {
        // A line break ends any comment within a predicate.
        match (self.filter, self.validating) {
            (filter, None) => filter.map(str::to_owned),
            (None, Some(validating)) => Some(format!("(({validating}\n) IS {truth})")),
            (Some(filter), Some(validating)) => Some(format!("({filter}\n) AND (({validating}\n) IS {truth})")),
        }
    }
}

fn dictionaries(
    recipe: &Recipe,
    kept: &KeptRows,
    known: Option<&Encoding>,
    warnings: &mut Vec<Message>,
) -> Result<Vec<Option<Dictionary>>> {
    let (mut found, rows) = (kept.found.levels.iter(), kept.found.rows);
    let dictionary = |(index, feature): (usize, &paceline_table::Feature)| {
        let Some(levels) = feature.is_category().then(|| found.next()).flatten() else { return Ok(None) };
        let (name, count) = (&feature.name, levels.values.len());
        if rows >= 100 && count as u64 > rows * 9 / 10 {
            warnings.push(message!(
                "`{name}` has {count} distinct values in {rows} rows, like an identifier; consider ",
                option("drop").with(name)
            ));
        } else {
            warnings.extend(levels.spelling_warning(name));
        }
        let known = known.and_then(|encoding| encoding.dictionaries[index].as_ref());
        let all: Dictionary =
            levels.values.iter().chain(known.iter().flat_map(|known| known.values().iter())).cloned().collect();
        if all.values().len() > MOST_LEVELS {
            return Err(Error::data(format!(
                "with the new data, `{name}` has more than {MOST_LEVELS} distinct values"
            )));
        }
        Ok(Some(all))
    };
    recipe.features().iter().enumerate().map(dictionary).collect()
}
