//! Models in other programs' formats. None of those holds a recipe, so it is written to a file beside the model.

mod graph;
mod inputs;
mod onnx;
mod protobuf;
mod xgboost;

use std::path::{Path, PathBuf};

use paceline_job::{Error, Result, choices};
use paceline_learn::loss::Loss;

use crate::Model;

choices! {
    /// Another program's model format.
    ExportFormat {
        /// XGBoost's JSON, which SHAP and Treelite read too. It holds trees, in 32-bit floats.
        Xgboost "xgboost",
        /// ONNX. It holds every kind of model, in 64-bit floats.
        Onnx "onnx",
    }
}

/// What an export wrote.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exported {
    /// The JSON file beside the model that lists its features, their categories and the recipe that makes them.
    pub inputs: PathBuf,
    /// How to prepare the input and read the output. The file holds the same sentences.
    pub instructions: Vec<String>,
    /// Where the exported model answers otherwise than this one.
    pub warnings: Vec<String>,
}

/// A model in one format.
struct Translation {
    bytes: Vec<u8>,
    instructions: Vec<String>,
    warnings: Vec<String>,
}

impl Model {
    /// Writes the model to `path` in another format, and the description of its inputs to [`inputs_beside`] it.
    pub fn export(&self, path: &Path, format: ExportFormat) -> Result<Exported> {
        if path.exists() && !path.is_file() {
            let path = path.display();
            return Err(Error::usage(format!(
                "{path} is not a plain file, and an export writes a second one beside it"
            )));
        }
        let kind = match self.loss {
            Loss::Quantiles(_) => Some("several quantiles"),
            Loss::Targets(_) => Some("several targets"),
            _ => self.interval.as_ref().map(|_| "an interval"),
        };
        if let Some(kind) = kind {
            return Err(Error::usage(format!("a model with {kind} cannot be exported as {format}")));
        }
        let Translation { bytes, instructions: particular, warnings } = match format {
            ExportFormat::Xgboost => xgboost::translate(self)?,
            ExportFormat::Onnx => onnx::translate(self)?,
        };
        let (inputs, instructions) = (inputs_beside(path), [inputs::instructions(self), particular].concat());
        let description = inputs::describe(self, &instructions, &warnings);
        paceline_files::check_replaceable(path, paceline_files::Kind::Export)?;
        // A new model beside an old dictionary would mispredict, so neither is replaced unless both can be.
        paceline_files::replace_all(&[(path, &bytes), (&inputs, format!("{description:#}\n").as_bytes())])?;
        Ok(Exported { inputs, instructions, warnings })
    }
}

/// Where the inputs of the model exported to `path` are described.
pub fn inputs_beside(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".inputs.json");
    name.into()
}
