//! Models in other programs' formats. A file beside each says how to give it its input.

mod inputs;
mod onnx;
mod xgboost;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use paceline_job::{Error, Result, choices};
use paceline_learn::ensemble::{Ensemble, Kind, Test};

use self::xgboost::CategoryNames;
use crate::Model;

choices! {
    /// Another program's model format.
    ExportFormat {
        /// XGBoost's JSON, which SHAP reads too. It holds trees, in 32-bit floats, and the names of their categories.
        Xgboost "xgboost",
        /// ONNX that takes a matrix of the features. It holds every kind of model, in 64-bit floats.
        Onnx "onnx",
        /// ONNX that takes the raw columns, and so holds the recipe too.
        OnnxColumns "onnx-columns",
        /// XGBoost's JSON without the names of categories, which Treelite refuses.
        Treelite "treelite",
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
#[derive(Default)]
struct Translation {
    bytes: Vec<u8>,
    instructions: Vec<String>,
    warnings: Vec<String>,
    /// The raw columns that it takes, unless it takes a matrix.
    columns: Option<Vec<serde_json::Value>>,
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
        let Translation { bytes, mut instructions, warnings, columns } = match format {
            ExportFormat::Xgboost => xgboost::translate(self, CategoryNames::Kept)?,
            ExportFormat::Treelite => xgboost::translate(self, CategoryNames::LeftOut)?,
            ExportFormat::Onnx => onnx::translate(self)?,
            ExportFormat::OnnxColumns => onnx::translate_with_recipe(self)?,
        };
        if columns.is_none() {
            instructions.splice(..0, inputs::instructions(self));
        }
        let (inputs, mut description) = (inputs_beside(path), inputs::describe(self, &instructions, &warnings));
        if let Some(columns) = columns {
            description["columns"] = columns.into();
        }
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

/// The columns that have a threshold between two numbers that are one 32-bit float, each with the largest such. Training
/// puts one there only to tell apart two values that it has met.
fn splits_within_float32(ensemble: &Ensemble) -> BTreeMap<usize, f64> {
    let mut found = BTreeMap::new();
    for node in ensemble.trees.iter().flat_map(|tree| &tree.nodes) {
        if let Kind::Split { feature, test: Test::AtMost { threshold, .. }, .. } = node.kind
            && threshold.is_finite()
            && threshold as f32 == threshold.next_up() as f32
        {
            let largest: &mut f64 = found.entry(feature as usize).or_default();
            *largest = if threshold.abs() > largest.abs() { threshold } else { *largest };
        }
    }
    found
}
