//! The rows that a model learns from and is validated on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use paceline_job::{Error, Message, Result, message, option};
use paceline_learn::binning::{BinParams, Binned, Starts, choose_bins};
use paceline_learn::rows::RowSource;
use paceline_runtime::random::{Stream, mix};
use paceline_runtime::{Cost, ExactSum, Progress, Worker};
use paceline_table::{Purpose, Recipe, Table};
use rayon::prelude::*;

use crate::{Dictionary, Encoding, KeptRows, MOST_LEVELS, Rows};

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
}

/// Rows that are ready to learn from: counted, numbered, and with a code for every category.
pub struct Dataset {
    /// The rows that train, and any of them that are held out.
    pub training: KeptRows,
    /// The rows that the user named for validation.
    pub validation: Option<KeptRows>,
    /// How they become features and a target.
    pub encoding: Encoding,
    /// What each class's weights are multiplied by.
    class_weights: Option<Vec<f64>>,
    /// Made by the first fit that needs them, and shared by the later ones.
    binned: OnceLock<Binned>,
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
        let target = &recipe.target().name.clone();
        let training = KeptRows::with_levels(tables.training.clone(), &recipe, selection.side("NOT TRUE"), worker)?;
        training.found.require_rows("train on", target)?;
        warnings.extend(training.found.blank_warning("rows", target));
        warnings.extend(training.found.texts.spelling_warning(target));
        let dictionaries = dictionaries(&recipe, &training, known, warnings)?;
        let mut encoding = Encoding::new(recipe, dictionaries, None);
        let classes = Dictionary::from_iter(training.found.texts.values.iter().cloned());
        if known.is_none() {
            encoding.recipe.set_levels(target, classes.values().clone());
        }
        let recipe = &encoding.recipe;
        let validation = tables.validation.or(selection.validating.map(|_| tables.training));
        let validation =
            validation.map(|table| KeptRows::count(table, recipe, selection.side("TRUE"), worker)).transpose()?;
        if let Some(validation) = &validation {
            validation.found.require_rows("validate on", target)?;
            warnings.extend(validation.found.blank_warning("validation rows", target));
        }
        Ok(Self { training, validation, encoding, class_weights: None, binned: OnceLock::new() })
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.encoding.dictionaries.len()
    }

    /// The input rows that the filter leaves out. Those that a predicate moves to validation are not among them.
    pub fn filtered_out(&self) -> u64 {
        let moved = self.validation.as_ref().filter(|kept| kept.filter != self.training.filter);
        self.training.found.filtered_out - moved.map_or(0, |kept| kept.found.rows + kept.found.without_target)
    }

    /// A stream of the training or the validation rows, with the classes balanced if that was asked for.
    pub fn rows<'a>(&'a self, kept: &'a KeptRows, worker: &'a Worker<'a>) -> Result<Rows<'a>> {
        let mut rows = Rows::new(kept, &self.encoding, Purpose::Fit, worker)?;
        rows.class_weights.clone_from(&self.class_weights);
        Ok(rows)
    }

    /// The rows as bins. The first call makes two passes, one for the cuts and one to bin, and has `arrange` put the rows
    /// in a device's order.
    pub fn binned(
        &self,
        params: BinParams,
        starts: Option<Starts<'_>>,
        arrange: impl FnOnce(&mut Binned) -> Result<()>,
        warnings: &mut Vec<Message>,
        worker: &Worker,
    ) -> Result<&Binned> {
        if let Some(binned) = self.binned.get() {
            return Ok(binned);
        }
        let sparse_rows = |kept| self.rows(kept, worker).map(Rows::keeping_sparse);
        let (rows, validation) = (sparse_rows(&self.training)?, self.validation.as_ref().map(sparse_rows).transpose()?);
        warnings.extend(rows.warnings()?);
        worker.report(Progress { stage: "reading", done: 1, total: 3, metric: None });
        let bins = choose_bins(&rows, params, worker)?;
        worker.report(Progress { stage: "reading", done: 2, total: 3, metric: None });
        let validation = validation.as_ref().map(|rows| rows as &dyn RowSource);
        let mut binned = Binned::read(&rows, validation, bins, starts, worker)?;
        arrange(&mut binned)?;
        Ok(self.binned.get_or_init(|| binned))
    }

    /// A hash of every kept row's number and values. It is a sum over the rows, so files, threads and ranks do not show.
    pub fn fingerprint(&self, worker: &Worker) -> Result<String> {
        let total = AtomicU64::new(0);
        for (kept, role) in [&self.training].into_iter().chain(&self.validation).zip(["training", "validation"]) {
            let (rows, stream) =
                (Rows::new(kept, &self.encoding, Purpose::Fit, worker)?.keeping_sparse(), Stream::new(0, 0, role));
            let features = rows.kinds().len();
            worker.superstep("fingerprint", Cost::of(rows.rows(), features, 8 * features), || {
                (0..kept.parts.len()).into_par_iter().try_for_each(|part| {
                    rows.read(part, &mut |batch| {
                        let mut hashes: Vec<u64> =
                            (batch.first_row..).take(batch.rows()).map(|row| stream.bits(row)).collect();
                        for column in
                            batch.features.iter().chain([&batch.targets]).chain(&batch.weights).chain(&batch.offsets)
                        {
                            let bits = column
                                .iter()
                                .map(|value| if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() });
                            hashes.iter_mut().zip(bits).for_each(|(hash, bits)| *hash = mix(*hash ^ bits));
                        }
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
        self.balancing_weights(worker).map(|weights| self.class_weights = Some(weights))
    }

    fn balancing_weights(&self, worker: &Worker) -> Result<Vec<f64>> {
        let Some(labels) = &self.encoding.labels else {
            return Err(Error::usage(message!(
                option("balance-classes"),
                " needs classes, but this target is learned as a number"
            )));
        };
        let rows = Rows::new(&self.training, &self.encoding, Purpose::Count, worker)?;
        let empty = || vec![ExactSum::default(); labels.count()];
        worker.superstep("count", Cost::of(rows.rows(), 1, 8), || {
            let by_thread = (0..self.training.parts.len()).into_par_iter().try_fold(empty, |mut sums, part| {
                let counted = rows.read(part, &mut |batch| {
                    for (row, &class) in batch.targets.iter().enumerate() {
                        sums[class as usize].add(batch.weights.as_ref().map_or(1.0, |weights| weights[row]));
                    }
                    Ok(())
                });
                counted.map(|()| sums)
            });
            let mut sums = by_thread.try_reduce(empty, |mut sums, others| {
                sums.iter_mut().zip(&others).for_each(|(sum, other)| sum.merge(other));
                Ok(sums)
            })?;
            worker.all_reduce_exact(&mut sums)?;
            let mean = sums.iter().map(ExactSum::value).sum::<f64>() / sums.len() as f64;
            Ok(sums.iter().map(|sum| if sum.value() > 0.0 { mean / sum.value() } else { 1.0 }).collect())
        })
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
