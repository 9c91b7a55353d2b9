//! A trained model.

use std::path::Path;

use crate::{Coefficients, ExportFormat, Exported, Learner, Loss, Result};

/// A trained model, with the recipe that makes its features from raw data. A [`Runner`](crate::Runner) applies it.
#[derive(Debug, Clone)]
pub struct Model(pub(crate) paceline_jobs::Model);

impl Model {
    /// Reads a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        paceline_jobs::Model::load(path.as_ref()).map(Self)
    }

    /// Reads what [`Model::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        paceline_jobs::Model::from_bytes(bytes, &"the input").map(Self)
    }

    /// Writes the model file. If that fails, an existing one stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save(path.as_ref())
    }

    /// Writes the model in another program's format, and beside it `<path>.inputs.json`, which says how to prepare its
    /// input.
    ///
    /// ```
    /// # use paceline::{Column, Data, ExportFormat, Runner, Train};
    /// # let data = Data::columns([("x", Column::Numbers(&[1.0, 2.0, 3.0])), ("y", Column::Numbers(&[2.0, 4.0, 6.0]))])?;
    /// # let (model, folder) = (Runner::new().train(&Train::new(&data, "y").trees(2))?.model, tempfile::tempdir()?);
    /// let exported = model.export(folder.path().join("fares.onnx"), ExportFormat::Onnx)?;
    /// assert!(exported.inputs.ends_with("fares.onnx.inputs.json") && exported.warnings.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, path: impl AsRef<Path>, format: ExportFormat) -> Result<Exported> {
        self.0.export(path.as_ref(), format)
    }

    /// The model file's bytes. Equal models have equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// What kind it is.
    pub fn learner(&self) -> Learner {
        self.0.learner
    }

    /// What it was trained to minimise.
    pub fn loss(&self) -> Loss {
        self.0.loss_name()
    }

    /// The features' names, generated and derived ones among them.
    pub fn features(&self) -> Vec<String> {
        self.0.encoding.names()
    }

    /// A classifier's labels, in the order of its probabilities.
    pub fn classes(&self) -> Option<Vec<String>> {
        self.0.encoding.labels.as_ref().map(paceline_jobs::Labels::names)
    }

    /// For trees, each feature's share of the total gain.
    pub fn importance(&self) -> Option<Vec<(String, f64)>> {
        self.0.importance()
    }

    /// For a linear model, its coefficients in the data's own units.
    pub fn coefficients(&self) -> Option<Coefficients> {
        self.0.coefficients().map(|found| Coefficients { intercept: found.intercept, terms: found.terms })
    }
}
