//! Whole jobs: each joins data, a learner and a device, and gives back plain results. It also owns the stored formats.
//! Internal; the public crate is `paceline`.
//!
//! Training streams the files three times and keeps none of them. A narrow first pass counts the kept rows and collects
//! the categories, which gives every row its number; the second samples by those numbers to find the cuts; the third
//! bins. Numbering first is what makes the cuts independent of files and ranks.
//!
//! It knows nothing of terminals or Python.

mod census;
mod context;
pub mod devices;
mod dictionary;
mod error;
mod evaluate;
mod explain;
mod export;
pub mod forecast;
pub mod infer;
mod memory;
mod model;
pub mod options;
mod ordered;
mod origin;
mod predict;
pub mod report;
mod resident;
mod rows;
pub mod shapes;
mod stored;
pub mod timings;
mod train;
pub mod trial;

pub use context::{Context, Run};
pub use dictionary::{Dictionary, Labels};
pub use error::{Error, ErrorKind, Result};
pub use evaluate::{Evaluation, evaluate};
pub use explain::{Coefficients, explain, explain_to_file};
pub use export::{ExportFormat, Exported, inputs_beside};
pub use model::{Body, Model};
pub use origin::Origin;
pub use paceline_forecast::Trace;
pub use predict::{Predictions, Written, predict, predict_share, predict_to_file};
pub use resident::Resident;
pub use stored::profile::{load_profile, store_profile, usual_profile_path};
pub use stored::shapes::load_shapes;
pub use stored::trace::load_trace;
pub use train::hooks::{Hooks, Round};
pub use train::{Measured, MeasuredOn, Summary, Trained, Training, train, train_with};
