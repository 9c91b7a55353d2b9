//! How a model came about, and how good it is.

use std::fmt;

use paceline_learn::linear::elastic_net::PathPoint;
use paceline_learn::metric::Metric;
use paceline_runtime::{Reduce, Worker};

use super::data::Data;
use crate::rows::Holdout;
use crate::{Error, Model, Result};

/// What training found, beside the model.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    /// The rows trained on.
    pub rows: u64,
    /// The input rows that the filter left out.
    pub filtered_out: u64,
    /// The input rows that have no target.
    pub without_target: u64,
    /// The model's metrics, the most telling first. There is at least one.
    pub measured: Vec<Measured>,
    /// The metric after each round or epoch.
    pub curve: Option<Curve>,
    /// The rounds or epochs that the model holds, past those of a model that was continued.
    pub rounds: Option<usize>,
    /// The elastic net's penalties, from the strongest down.
    pub path: Vec<PathPoint>,
    /// The penalty that was given or chosen.
    pub alpha: Option<f64>,
    /// Whether a linear model met its tolerance.
    pub converged: Option<bool>,
    /// The search that chose the options.
    pub tuned: Option<paceline_tune::Found>,
    /// What picks the validation rows from their source, or the training rows if there are none.
    pub(crate) shown_filter: Option<String>,
    pub(crate) holdout: Option<Holdout>,
}

/// Metrics on some rows.
#[derive(Debug, Clone)]
pub struct Measured {
    /// Which rows.
    pub on: MeasuredOn,
    /// How many.
    pub rows: u64,
    /// The metrics.
    pub metrics: Vec<(Metric, f64)>,
}

/// A metric through training.
#[derive(Debug, Clone)]
pub struct Curve {
    /// Its name.
    pub metric: &'static str,
    /// The rows that it was measured on; for training and out-of-bag rows, a sample of them.
    pub on: MeasuredOn,
    /// Its value after each round.
    pub values: Vec<f64>,
}

/// The rows that a metric comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MeasuredOn {
    /// Those of `--valid` or `--valid-where`.
    Validation,
    /// A random share that did not train.
    Holdout,
    /// All, each predicted by the model of the other folds.
    CrossValidation,
    /// All, each predicted by the trees that did not draw it.
    OutOfBag,
    /// Those that the model was trained on, which flatter it.
    Training,
}

impl fmt::Display for MeasuredOn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Validation => "validation",
            Self::Holdout => "holdout",
            Self::CrossValidation => "cross-validation",
            Self::OutOfBag => "out-of-bag",
            Self::Training => "training",
        })
    }
}

impl Summary {
    pub(super) fn new(data: &Data, holdout: Option<Holdout>, worker: &Worker) -> Result<Self> {
        let found = &data.training.found;
        let mut held = [0];
        if let Some(holdout) = holdout {
            let numbers = data.training.parts.iter().flat_map(|(_, numbers)| numbers.clone());
            held[0] = numbers.filter(|&row| holdout.holds(row)).count() as i64;
            worker.all_reduce(&mut held, Reduce::Sum)?;
            if held[0] == 0 || held[0] as u64 == found.rows {
                return Err(Error::data(format!(
                    "--holdout takes {} of the {} rows; both sides need some",
                    held[0], found.rows
                )));
            }
        }
        // Rows that `--valid-where` takes are not left out, although the training rows' filter drops them.
        let moved = data.validation.as_ref().filter(|census| census.filter != data.training.filter);
        let filtered_out =
            found.filtered_out - moved.map_or(0, |census| census.found.rows + census.found.without_target);
        Ok(Self {
            rows: found.rows - held[0] as u64,
            filtered_out,
            without_target: found.without_target,
            shown_filter: data.validation.as_ref().unwrap_or(&data.training).filter.clone(),
            holdout,
            ..Self::default()
        })
    }

    /// The metrics on rows that the model has not seen, if there are any.
    pub fn validated(&self) -> Option<&Measured> {
        self.measured.first().filter(|measured| measured.on != MeasuredOn::Training)
    }

    /// One feature that does nearly all the work is often the answer in disguise. For a taxi fare, the total that
    /// includes it holds over 90% of the gain, and the honest distance up to 81%.
    pub(super) fn leak_warning(&self, model: &Model) -> Option<String> {
        let importance = model.importance().filter(|all| all.len() > 2)?;
        let (name, share) = importance.into_iter().find(|(_, share)| *share > 0.85)?;
        Some(format!(
            "`{name}` holds {:.0}% of the gain, which is fine if it is known when you predict; if not, it may leak the \
             target, and {} leaves it out",
            100.0 * share,
            paceline_table::advised("drop", &name)
        ))
    }
}
