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
//! Jobs that measure or search, such as [`Runner::scale`] and [`Runner::forecast_training`], give an [`Answer`]: the table
//! that the command prints, its JSON and its page.
//!
//! This crate is the whole of the interface: the command and the Python package are its clients. The `paceline-*` crates behind it are internal, as is anything hidden
//! from these pages.

mod belief;
mod cases;
mod chooser;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod compare;
mod data;
mod devices;
mod export;
mod forecast;
#[doc(hidden)]
pub mod frontend;
mod graph;
mod import;
mod model;
mod network;
mod options;
mod reports;
mod results;
mod runner;
mod scale;
mod train;
mod tune;

pub use paceline_infer::{Method, Task};
pub use paceline_job::{Error, ErrorKind, Message, Result, Spelling};
pub use paceline_model::{Coefficients, ExportFormat, Exported, Learner, LossName as Loss, NamedValues};
pub use paceline_report::Answer;
pub use paceline_train::{
    Curve, Derivatives, Effort, LeafValues, MeasuredOn, Metric, PathPoint, Quantiles, Round, Scored, Summary,
};
pub use paceline_tune::{Parameters, Strategy, Tuned};

pub use self::belief::{Infer, Inference, Inferred};
pub use self::cases::Cases;
pub use self::compare::Compare;
pub use self::data::{Column, Data};
pub use self::devices::BenchJob;
pub use self::export::export_file;
pub use self::forecast::{Calibrate, Forecast};
pub use self::graph::{Evidence, Graph, GraphFiles, Observation};
pub use self::import::{Import, Imported};
pub use self::model::Model;
pub use self::network::Node;
pub use self::options::{Declaration, Declared, Shape};
pub use self::results::{Evaluation, Predictions, Run, Trained};
pub use self::runner::{Progress, Runner, Stop};
pub use self::scale::Scale;
pub use self::train::Train;
pub use self::tune::{Search, Space, Target, Tune, Tuning};
