//! A trained model.

use std::path::Path;
use std::sync::Arc;

use paceline_data::Labels;
use paceline_model::Compiled;
use paceline_table::Origin;

use crate::{Answer, Coefficients, Data, ExportFormat, Exported, Learner, Loss, Message, Result};

/// A trained model, with the recipe that makes its features from raw data. A [`Runner`](crate::Runner) applies it.
/// Clones share it.
#[derive(Debug, Clone)]
pub struct Model(Arc<Compiled>);

impl Model {
    pub(crate) fn new(model: paceline_model::Model) -> Self {
        Self(Arc::new(Compiled::new(model)))
    }

    pub(crate) fn fitted(&self) -> &paceline_model::Model {
        self.0.model()
    }

    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        paceline_model::Model::load(path.as_ref()).map(Self::new)
    }

    /// Reads what [`Model::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        paceline_model::Model::from_bytes(bytes, &"the input").map(Self::new)
    }

    /// Writes the model file. If that fails, an existing one stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.fitted().save(path.as_ref())
    }

    /// Writes the model in another program's format, and beside it `<path>.inputs.json`, which says how to prepare its
    /// input.
    ///
    /// ```
    /// # use paceline::{Column, Data, ExportFormat, Runner, Train};
    /// # let data = Data::columns([("x", Column::Numbers(&[1.0, 2.0, 3.0])), ("y", Column::Numbers(&[2.0, 4.0, 6.0]))])?;
    /// # let (model, folder) = (Runner::new().train(&Train::new(&data, "y").trees(2))?.model, tempfile::tempdir()?);
    /// let exported = model.export(folder.path().join("fares.onnx"), ExportFormat::OnnxColumns)?;
    /// assert!(exported.inputs.ends_with("fares.onnx.inputs.json") && exported.warnings.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, path: impl AsRef<Path>, format: ExportFormat) -> Result<Exported> {
        self.fitted().export(path.as_ref(), format)
    }

    /// The model file's bytes. Equal models have equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.fitted().to_bytes()
    }

    /// What kind it is.
    pub fn learner(&self) -> Learner {
        self.fitted().learner
    }

    /// What it was trained to minimise.
    pub fn loss(&self) -> Loss {
        self.fitted().loss_name()
    }

    /// The features' names, generated and derived ones among them.
    pub fn features(&self) -> Vec<String> {
        self.fitted().encoding.names()
    }

    /// The columns of [`Runner::transform`](crate::Runner::transform): the features, and then any that training constructed.
    pub fn matrix_columns(&self) -> Vec<String> {
        self.fitted().column_names()
    }

    /// A classifier's labels, in the order of its probabilities.
    pub fn classes(&self) -> Option<Vec<String>> {
        self.fitted().encoding.labels.as_ref().map(Labels::names)
    }

    /// The names of the columns that it predicts: `prediction`, with `low` and `high` if it has an interval; or `probability_<label>`
    /// for each class; or `prediction_<name>` for each of several quantiles or targets.
    pub fn prediction_columns(&self) -> Vec<String> {
        self.fitted().prediction_columns()
    }

    /// What tells its scores apart, if it has several: their classes, quantiles or targets.
    pub fn score_names(&self) -> Option<Vec<String>> {
        self.fitted().score_names()
    }

    /// The share of new rows that its interval should cover, if it has one.
    pub fn interval(&self) -> Option<f64> {
        self.fitted().interval.as_ref().map(|interval| interval.level)
    }

    /// For trees, each feature's share of the total gain.
    pub fn importance(&self) -> Option<Vec<(String, f64)>> {
        self.fitted().importance()
    }

    /// For a linear model, its coefficients in the data's own units.
    pub fn coefficients(&self) -> Option<Coefficients> {
        self.fitted().coefficients()
    }

    /// What it has learned, as `paceline explain` shows it.
    pub fn describe(&self) -> Answer {
        Answer::of_model(self.fitted())
    }
}

/// For the Python bindings.
#[doc(hidden)]
impl Model {
    /// A classifier's labels, if they are numbers.
    pub fn class_numbers(&self) -> Option<&[f64]> {
        match &self.fitted().encoding.labels {
            Some(Labels::Numbers(numbers)) => Some(numbers),
            _ => None,
        }
    }

    /// For each feature, the columns that it is generated from, or else its own name.
    pub fn sources(&self) -> Vec<Vec<String>> {
        let sources = |(origin, name)| match origin {
            Origin::Calendar { of, .. } => vec![of],
            Origin::Seconds { from, to } => vec![from, to],
            _ => vec![name],
        };
        self.fitted().encoding.recipe.origins().into_iter().zip(self.features()).map(sources).collect()
    }

    /// Each feature's levels, if its values are their positions.
    pub fn levels(&self) -> Vec<Option<Vec<String>>> {
        let encoding = &self.fitted().encoding;
        (0..encoding.dictionaries.len()).map(|feature| Some(encoding.levels(feature)?.to_vec())).collect()
    }

    /// Whether every feature is a column of numbers, so that [`Self::predict_numbers`] applies.
    pub fn takes_numbers(&self) -> bool {
        self.0.takes_numbers()
    }

    /// Predicts a row-major matrix of the features on the calling thread.
    pub fn predict_numbers(&self, rows: &[f64]) -> Result<Vec<Vec<f64>>> {
        self.0.predict_numbers(rows)
    }

    /// Predicts a small table on the calling thread, and gives the columns and the warnings.
    pub fn predict_few(&self, data: &Data) -> Result<(Vec<Vec<f64>>, Vec<Message>)> {
        self.0.predict_table(&data.0)
    }
}
