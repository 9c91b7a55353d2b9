//! Importing a model that XGBoost or LightGBM trained.

use std::path::Path;

use paceline_job::counted;

use crate::{Answer, Model, Result};

/// Turns XGBoost's JSON or LightGBM's text into a [`Model`] that predicts the same, as `paceline import` does.
///
/// ```
/// # use paceline::{Column, Data, ExportFormat, Import, Runner, Train};
/// # let data = Data::columns([("x", Column::Numbers(&[1.0, 2.0, 3.0])), ("fare", Column::Numbers(&[2.0, 4.0, 6.0]))])?;
/// # let (model, folder) = (Runner::new().train(&Train::new(&data, "fare").trees(2))?.model, tempfile::tempdir()?);
/// # let path = folder.path().join("xgboost.json");
/// # model.export(&path, ExportFormat::Xgboost)?;
/// let imported = Import::new().target("fare").file(&path)?;
/// assert_eq!((imported.library, imported.model.features()), ("XGBoost", vec!["x".to_owned()]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Import(paceline_model::Import);

/// What an import gave.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Imported {
    /// The model.
    pub model: Model,
    /// `XGBoost` or `LightGBM`.
    pub library: &'static str,
    /// Where the model must be used otherwise than in that library.
    pub warnings: Vec<String>,
}

impl Import {
    /// One that takes every name from the file.
    pub fn new() -> Self {
        Self::default()
    }

    /// The column that the model predicts, or several between commas. Evaluation needs it.
    pub fn target(mut self, name: impl Into<String>) -> Self {
        self.0.target = Some(name.into());
        self
    }

    /// For ranking, the column that names each row's query. Evaluation needs it.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.0.group = Some(name.into());
        self
    }

    /// A name for each feature, in the model's order.
    pub fn features(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.features = names.into_iter().map(Into::into).collect();
        self
    }

    /// A label for each class, in the order of the library's 0, 1 and so on.
    pub fn classes(mut self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.classes = labels.into_iter().map(Into::into).collect();
        self
    }

    /// Reads a file, which may be compressed.
    pub fn file(&self, path: impl AsRef<Path>) -> Result<Imported> {
        self.0.file(path.as_ref()).map(Imported::new)
    }

    /// Reads a file's bytes.
    pub fn bytes(&self, bytes: &[u8]) -> Result<Imported> {
        self.0.bytes(bytes, &"the input").map(Imported::new)
    }
}

impl Imported {
    fn new(paceline_model::Imported { model, library, warnings }: paceline_model::Imported) -> Self {
        Self { model: Model::new(model), library, warnings }
    }

    /// What `paceline import` shows.
    pub fn answer(&self) -> Answer {
        let (model, mut answer) = (&self.model, Answer::default());
        self.warnings.iter().for_each(|warning| answer.warn(warning.clone()));
        let features = counted(model.features().len() as u64, "feature");
        answer.line("imported", format_args!("{}'s trees on {features}, with the {} loss", self.library, model.loss()));
        answer.field("library", self.library);
        answer.field("loss", model.loss());
        answer.field("features", model.features());
        answer.field("classes", model.classes());
        answer
    }
}
