//! What is known of the data before a learner sees it.

use paceline_learn::loss::Loss;
use paceline_learn::rows::RowSource;
use paceline_runtime::{Cost, ExactSum, Worker};
use paceline_table::{Purpose, Recipe, RecipeOptions, Table, advised};
use rayon::prelude::*;

use super::{Training, target};
use crate::census::{Census, MOST_LEVELS};
use crate::context::Rank;
use crate::options::Learner;
use crate::rows::{Encoding, Rows};
use crate::{Dictionary, Error, Model, Result};

pub struct Data {
    pub training: Census,
    pub validation: Option<Census>,
    pub encoding: Encoding,
    /// A Huber loss's delta is NaN if it is still to be found.
    pub loss: Loss,
    /// The rows that the defaults follow: the training rows, or in a rehearsal those that they stand for.
    pub nominal_rows: u64,
    /// The most rounds, whatever was asked for.
    pub most_rounds: usize,
    class_weights: Option<Vec<f64>>,
}

impl Data {
    pub fn survey(
        job: &Training,
        earlier: Option<&Model>,
        warnings: &mut Vec<String>,
        rank: &Rank<'_>,
    ) -> Result<Self> {
        let (options, worker) = (&job.options, &rank.worker);
        let table = rank.open(&job.data)?;
        let recipe = recipe(job, &table, earlier)?;
        let target = &recipe.target().name;
        // A line break ends any comment within a predicate.
        let filter = |own: Option<String>| {
            options.filter.iter().map(|all| format!("({all}\n)")).chain(own).reduce(|a, b| format!("{a} AND {b}"))
        };
        let side = |truth: &str| options.valid_where.as_ref().map(|valid| format!("(({valid}\n) IS {truth})"));
        let (training_filter, validation_filter) = match options.valid_where {
            Some(_) => (filter(side("NOT TRUE")), filter(side("TRUE"))),
            None => (options.filter.clone(), options.filter.clone()),
        };
        let training = Census::take(table.clone(), &recipe, training_filter, worker)?;
        training.found.require_rows("train on", target)?;
        warnings.extend(training.found.blank_warning("rows", target));
        let validation = job
            .valid
            .as_ref()
            .map(|source| rank.open(source))
            .transpose()?
            .or(options.valid_where.as_ref().map(|_| table));
        let validation =
            validation.map(|table| Census::rows_only(table, &recipe, validation_filter, worker)).transpose()?;

        let (loss, labels) = target::choose(job, &recipe, &training.found, earlier)?;
        warnings.extend(training.found.texts.spelling_warning(target));
        if let Some(validation) = &validation {
            validation.found.require_rows("validate on", target)?;
            target::check_range(loss, target, &validation.found)?;
            warnings.extend(validation.found.blank_warning("validation rows", target));
        }
        let dictionaries = dictionaries(&recipe, &training, earlier, warnings)?;
        let (magnification, most_rounds) =
            rank.rehearsal.map_or((1.0, usize::MAX), |own| (own.magnification, own.rounds));
        let mut data = Self {
            nominal_rows: (training.found.rows as f64 * magnification).round() as u64,
            most_rounds,
            training,
            validation,
            encoding: Encoding { recipe, dictionaries, labels },
            loss,
            class_weights: None,
        };
        if options.balance_classes {
            data.class_weights = Some(data.balancing_weights(worker)?);
        }
        Ok(data)
    }

    /// A census's rows, with the classes balanced if that was asked for.
    pub fn rows<'a>(&'a self, census: &'a Census, worker: &'a Worker<'a>) -> Result<Rows<'a>> {
        let mut rows = Rows::new(census, &self.encoding, Purpose::Fit, worker)?;
        rows.class_weights.clone_from(&self.class_weights);
        rows.magnification = self.nominal_rows as f64 / self.training.found.rows as f64;
        Ok(rows)
    }

    /// The factors that give every class the same total weight, and all rows the total that they had.
    fn balancing_weights(&self, worker: &Worker) -> Result<Vec<f64>> {
        let Some(labels) = &self.encoding.labels else {
            return Err(Error::usage("--balance-classes needs classes, but this target is learned as a number"));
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

/// A new recipe, or that of the model being continued if the options do not contradict it.
fn recipe(job: &Training, table: &Table, earlier: Option<&Model>) -> Result<Recipe> {
    let options = job.options.clone();
    let plain = RecipeOptions { target: job.target.clone(), ..RecipeOptions::default() };
    let asked = RecipeOptions {
        features: Some(options.features).filter(|features| !features.is_empty()),
        drop: options.drop,
        categorical: options.categorical,
        derive: options.derive,
        weight: options.weight,
        offset: options.offset,
        ..plain.clone()
    };
    let Some(earlier) = earlier else { return Ok(Recipe::plan(table, &asked)?) };
    let kept = &earlier.encoding.recipe;
    let outline = |recipe: &Recipe| {
        let features: Vec<_> = recipe.features().iter().map(|f| (f.name.to_lowercase(), f.is_category())).collect();
        (features, [recipe.weight(), recipe.offset()].map(|name| name.map(str::to_lowercase)))
    };
    if earlier.learner != Learner::Boost {
        Err(Error::usage(format!("--continue-from needs a boosted model, not one from --learner {}", earlier.learner)))
    } else if kept.target().name.to_lowercase() != job.target.trim().to_lowercase() {
        Err(Error::usage(format!("the model to continue predicts `{}`, not `{}`", kept.target().name, job.target)))
    } else if asked != plain && outline(&Recipe::plan(table, &asked)?) != outline(kept) {
        Err(Error::usage(
            "these options give other features, weights or offsets than the model to continue has; leave them out to use its own",
        ))
    } else {
        Ok(kept.clone())
    }
}

fn dictionaries(
    recipe: &Recipe,
    census: &Census,
    earlier: Option<&Model>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Option<Dictionary>>> {
    let (mut found, rows) = (census.found.levels.iter(), census.found.rows);
    let dictionary = |(index, feature): (usize, &paceline_table::Feature)| {
        let Some(levels) = feature.is_category().then(|| found.next()).flatten() else { return Ok(None) };
        let (name, count) = (&feature.name, levels.values.len());
        if rows >= 100 && count as u64 > rows * 9 / 10 {
            let drop = advised("drop", name);
            warnings.push(format!(
                "`{name}` has {count} distinct values in {rows} rows, like an identifier; consider {drop}"
            ));
        } else {
            warnings.extend(levels.spelling_warning(name));
        }
        let known = earlier.and_then(|model| model.encoding.dictionaries[index].as_ref());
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
