//! The tree learners' settings: what was asked for, and defaults that follow the size of the table for the rest.

use paceline_learn::loss::{Link, Loss};
use paceline_learn::trees::rounds::Stopping;
use paceline_learn::trees::{Direction, Growth, boost, forest};

use super::Training;
use super::data::Data;
use crate::devices::Workload;
use crate::error::{some_of, suggestion};
use crate::model::metrics_for;
use crate::options::Learner;
use crate::{Error, Labels, Result};

/// Up to this many rows, a tenth of them is too few to choose the rounds on and too many to spare.
const SMALL_TABLE: u64 = 50_000;

/// With fewer rows than this nothing can be validated, and boosting runs this many rounds.
const TINY_TABLE: u64 = 20;
const UNVALIDATED_ROUNDS: usize = 100;

/// The folds that choose a small table's rounds.
pub const FOLDS: u64 = 5;

const MOST_ROUNDS: usize = 5000;

/// Whether boosting has to find its number of rounds, and was given no rows to do it on.
fn needs_validation(job: &Training) -> bool {
    job.learner() == Learner::Boost
        && (job.options.trees.is_none() || job.options.patience.is_some())
        && job.validations() == 0
}

/// The share of the rows to hold out when none was named.
pub fn holdout(job: &Training, rows: u64) -> Option<f64> {
    (needs_validation(job) && rows > SMALL_TABLE).then_some(0.1)
}

/// Whether the rounds are chosen by cross-validation, and then run on every row.
pub fn cross_validates(job: &Training, rows: u64) -> bool {
    needs_validation(job) && (TINY_TABLE..=SMALL_TABLE).contains(&rows)
}

/// With `--trees` alone the defaults are the customary ones, which do much in few rounds. When the rounds are found by
/// validation they can be gentler, since more of them make up for it.
pub fn boosting(job: &Training, data: &Data, loss: Loss) -> Result<boost::Settings<'static>> {
    let (options, rows) = (&job.options, data.nominal_rows);
    let gentle = options.trees.is_none() && (TINY_TABLE..=SMALL_TABLE).contains(&rows);
    let leaves = if options.trees.is_none() { (rows.isqrt() / 4).clamp(8, 127) as usize } else { 31 };
    let min_leaf_rows = options.min_leaf_rows.map_or((rows / 100).clamp(1, if gentle { 5 } else { 20 }), u64::from);
    // A third of the features, but at least three.
    let few_features = (3.0 / data.encoding.dictionaries.len() as f64).clamp(1.0 / 3.0, 1.0);
    let growth = Growth {
        leaves: options.leaves.map(|leaves| leaves as usize).or(options.depth.is_none().then_some(leaves)),
        min_leaf_rows,
        min_level_rows: min_level_rows(data, 50),
        min_leaf_hessian: if matches!(loss, Loss::Logistic | Loss::Softmax(_)) { 1e-3 } else { 0.0 },
        // Through an exponential, a Newton step from far away overshoots without bound.
        max_step: if loss.link() == Link::Exp { 2.0 } else { f64::INFINITY },
        l1: options.l1.unwrap_or(0.0),
        l2: options.l2.unwrap_or(1.0),
        column_sample: options.column_sample.unwrap_or(if gentle { few_features } else { 1.0 }),
        ..growth(job, data)?
    };
    Ok(boost::Settings {
        loss,
        custom: None,
        growth,
        learning_rate: options.learning_rate.unwrap_or(if gentle { 0.05 } else { 0.1 }),
        row_sample: options.row_sample.unwrap_or(1.0),
        seed: options.seed.unwrap_or(0),
    })
}

/// Breiman's defaults: a third of the features and five rows a leaf for numbers, their square root and one for classes.
pub fn forest(job: &Training, data: &Data) -> Result<forest::Settings> {
    let (options, classes) = (&job.options, data.encoding.labels.as_ref().map(Labels::count));
    let (rows, features) = (data.nominal_rows, data.encoding.dictionaries.len() as f64);
    let growth = Growth {
        leaves: options.leaves.map(|leaves| leaves as usize),
        min_leaf_rows: options
            .min_leaf_rows
            .map_or(if classes.is_some() { 1 } else { (rows / 20).clamp(1, 5) }, u64::from),
        min_level_rows: min_level_rows(data, 5),
        column_sample: options.column_sample.unwrap_or(if classes.is_some() {
            1.0 / features.sqrt()
        } else {
            1.0 / 3.0
        }),
        ..growth(job, data)?
    };
    Ok(forest::Settings { classes, growth, row_sample: options.row_sample, seed: options.seed.unwrap_or(0) })
}

/// `validated` says whether the watched rows are ones that do not train.
pub fn stopping(job: &Training, data: &Data, loss: Loss, validated: bool) -> Result<Stopping> {
    let options = &job.options;
    let suitable = metrics_for(loss);
    let metric = options.metric.map_or(Ok(loss.metric()), |asked| {
        let names = some_of(suitable.iter().map(|metric| metric.name()));
        let found = suitable.iter().find(|metric| metric.name() == asked.to_string()).copied();
        found.ok_or_else(|| {
            Error::usage(format!("--metric {asked} does not apply to this loss; its metrics are {names}"))
        })
    })?;
    let finds_rounds = job.learner() == Learner::Boost && validated && options.trees.is_none();
    let patience = options.patience.map(|rounds| rounds as usize).or(finds_rounds.then_some(50)).filter(|_| validated);
    let rounds =
        options.trees.map_or(if finds_rounds { MOST_ROUNDS } else { UNVALIDATED_ROUNDS }, |rounds| rounds as usize);
    Ok(Stopping { rounds: rounds.min(data.most_rounds), patience, metric })
}

/// A set split can fit noise in each of its levels, so rare ones stay with the unknown. What is rare depends on the table:
/// never a hundredth of its rows, nor half of what the feature's average level has.
fn min_level_rows(data: &Data, most: u64) -> Vec<u64> {
    let rows = data.training.found.rows;
    let levels = data
        .encoding
        .dictionaries
        .iter()
        .map(|levels| levels.as_ref().map_or(1, |levels| levels.values().len().max(1)));
    levels.map(|levels| (rows / levels as u64 / 2).max(3).min(rows / 100).clamp(1, most)).collect()
}

fn growth(job: &Training, data: &Data) -> Result<Growth> {
    let features = data.encoding.recipe.features();
    let mut monotone = vec![None; if job.options.monotone.is_empty() { 0 } else { features.len() }];
    for constraint in &job.options.monotone {
        let (name, direction) = match constraint.rsplit_once(':').map(|(name, sign)| (name.trim(), sign.trim())) {
            Some((name, "+" | "+1" | "1")) => (name, Direction::Rising),
            Some((name, "-" | "-1")) => (name, Direction::Falling),
            _ => return Err(Error::usage(format!("--monotone takes NAME:+ or NAME:-, not `{constraint}`"))),
        };
        let exact = features.iter().position(|feature| feature.name == name);
        match exact.or_else(|| features.iter().position(|feature| feature.name.to_lowercase() == name.to_lowercase())) {
            Some(index) if features[index].is_category() => {
                return Err(Error::usage(format!(
                    "--monotone needs numbers, but `{name}` is a category and has no order"
                )));
            }
            Some(index) => monotone[index] = Some(direction),
            None => {
                let advice = suggestion(name, features.iter().map(|feature| feature.name.as_str()));
                return Err(Error::usage(format!("--monotone names `{name}`, which is not a feature{advice}")));
            }
        }
    }
    Ok(Growth { depth: job.options.depth.unwrap_or(u32::MAX), monotone, ..Growth::default() })
}

/// A rank's share of the work that a GPU would take over.
pub fn workload(job: &Training, data: &Data, ranks: usize) -> Workload {
    let rows =
        (data.training.found.rows + data.validation.as_ref().map_or(0, |census| census.found.rows)) / ranks as u64;
    let (features, outputs) = (data.encoding.dictionaries.len() as u64, data.loss.outputs() as u64);
    let (passes, bytes) = match job.learner() {
        // Below this, a level's kernels are shorter than their launches.
        _ if rows < 200_000 => (0, 0),
        Learner::Boost => (outputs * u64::from(job.options.trees.unwrap_or(300)), 4 * features + 16 * outputs + 32),
        // Most of a deep tree is finished on the host, and the elastic net's one pass is bound by reading.
        Learner::Forest | Learner::ElasticNet => (0, 0),
        Learner::Descent => (u64::from(job.options.epochs.unwrap_or(100)), 8 * features + 24),
    };
    Workload { thread_seconds: 1e-9 * rows as f64 * features as f64 * passes as f64, bytes: rows * bytes + (256 << 20) }
}
