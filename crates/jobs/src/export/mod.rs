//! Models in other programs' formats. None of those holds a recipe, so it is written to a file beside the model.

mod graph;
mod inputs;
mod onnx;
mod protobuf;
mod xgboost;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::{Error, Model, Result};

/// Another program's model format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// XGBoost's JSON, which SHAP and Treelite read too. It holds trees, in 32-bit floats.
    Xgboost,
    /// ONNX. It holds every kind of model, in 64-bit floats.
    Onnx,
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
        let Translation { bytes, instructions: own, warnings } = match format {
            ExportFormat::Xgboost => xgboost::translate(self)?,
            ExportFormat::Onnx => onnx::translate(self)?,
        };
        let (inputs, instructions) = (inputs_beside(path), [inputs::instructions(self), own].concat());
        let description = inputs::describe(self, &instructions, &warnings);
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

impl fmt::Display for ExportFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Xgboost => "xgboost",
            Self::Onnx => "onnx",
        })
    }
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::Xgboost, Self::Onnx].into_iter().find(|own| text.eq_ignore_ascii_case(&own.to_string()));
        known.ok_or_else(|| Error::usage(format!("--format takes xgboost or onnx, not `{text}`")))
    }
}
