//! Boosted trees, forests and linear models, straight from Parquet and CSV files or Arrow streams.
//!
//! ```
//! use paceline::{Column, Data, Model, Runner, Train};
//!
//! let miles: Vec<f64> = (0..500).map(|trip| f64::from(trip % 25)).collect();
//! let fares: Vec<f64> = miles.iter().map(|miles| 3.0 + 2.5 * miles).collect();
//! let trips = Data::columns([("miles", Column::Numbers(&miles)), ("fare", Column::Numbers(&fares))])?;
//!
//! let runner = Runner::new().threads(2);
//! let trained = runner.train(&Train::new(&trips, "fare").trees(100).depth(4).holdout(0.2))?;
//! assert!(trained.metrics["mae"] < 0.1);
//!
//! let model = Model::from_bytes(&trained.model.to_bytes())?;
//! let new = Data::columns([("miles", Column::Numbers(&[10.0]))])?;
//! assert!((runner.predict(&model, &new)?.columns[0][0] - 28.0).abs() < 0.1);
//! # Ok::<(), paceline::Error>(())
//! ```
//!
//! [`Data::files`] takes files, folders and globs. The same rows, options and seed give the same tree model, to the
//! byte, whatever the [`Runner`].
//!
//! This crate is the whole of the Rust interface. The `paceline-*` crates behind it are internal, as is anything hidden
//! from these pages.

mod belief;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod data;
mod model;
mod results;
mod runner;
mod train;

pub use belief::{Graph, GraphFiles, Infer, Inferred};
pub use data::{Column, Data};
pub use model::Model;
pub use paceline_jobs::infer::{Method, Task};
pub use paceline_jobs::options::{Learner, Loss, Metric};
pub use paceline_jobs::{Error, ErrorKind, ExportFormat, Exported, Result};
pub use results::{Coefficients, Evaluation, Predictions, Run, Trained};
pub use runner::{Progress, Runner, Stop};
pub use train::Train;
