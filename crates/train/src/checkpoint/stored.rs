//! The checkpoint file: the rounds so far, and what they were trained on and with.

use std::collections::BTreeMap;
use std::path::Path;

use paceline_job::Result;
use paceline_job::stored::Format;
use paceline_model::StoredModel;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// Whether the run that wrote it came to its end.
    #[serde(default)]
    pub finished: bool,
    /// A hash of the rows' contents.
    pub data: String,
    /// Each option that shapes the model, by flag, with its default filled in.
    pub options: BTreeMap<String, String>,
    /// The watched metric after each new round; null where it was undefined.
    pub curve: Vec<Option<f64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cross_validation: Option<StoredCrossValidation>,
    /// As in the model file. It has the rounds past the best too, and a forest's trees are not yet divided
    /// by their number.
    pub model: StoredModel,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredCrossValidation {
    /// The `--trees` and `--patience` under which it ran.
    pub limits: [Option<u32>; 2],
    pub rounds: usize,
    pub curve: Vec<Option<f64>>,
    pub metrics: BTreeMap<String, Option<f64>>,
}

impl Format for Checkpoint {
    const NOUN: &str = "checkpoint";
    const VERSION: u64 = 2;

    fn migrate(&mut self, version: u64) {
        self.model.migrate(version);
    }
}

impl Checkpoint {
    pub fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        let checkpoint = Self::parse(bytes, &path.display())?;
        // The final model sees more rows than a fold's does, and is given more rounds for that, but never twice as many.
        if checkpoint.cross_validation.as_ref().is_some_and(|found| found.rounds > 2 * found.curve.len()) {
            return Err(Self::damaged(&path.display(), "it asks for more rounds than were cross-validated"));
        }
        Ok(checkpoint)
    }
}
