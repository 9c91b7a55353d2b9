//! A fitted model: its stored form, and predicting, measuring, explaining and exporting with it. Internal; the public
//! crate is `paceline`.
//!
//! A model holds everything that turns raw rows into predictions, and nothing about the run that made it, so equal
//! models have equal bytes. The crate does not know how one is trained.

mod compiled;
mod constructed;
mod evaluate;
mod explain;
mod export;
mod import;
mod interval;
mod model;
mod named;
mod objective;
mod ordered;
mod predict;
mod stored;
mod transform;

pub use compiled::Compiled;
pub use evaluate::{Evaluation, evaluate, measure};
pub use explain::{Coefficients, explain, explain_to_file, feature_values, mean_magnitudes};
pub use export::{ExportFormat, Exported, inputs_beside};
pub use import::{Import, Imported};
pub use interval::Interval;
pub use model::{Body, Learner, Model, Scorer, linear_error, starting_scores, tree_sums};
pub use named::NamedValues;
pub use objective::{LossName, check_range, metrics_for};
pub use predict::{Predictions, Written, predict, predict_share, predict_to_file};
pub use stored::StoredModel;
pub use transform::{offsets, transform, transform_to_file};
