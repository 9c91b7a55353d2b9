//! `paceline import`.

use std::path::PathBuf;

use clap::Args;

use super::flags::Seed;
use crate::{Answer, Result};

#[derive(Args)]
pub struct Import {
    /// XGBoost's JSON or LightGBM's text, as their save_model writes it
    file: PathBuf,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// The column that it predicts, which `paceline eval` needs
    #[arg(long, value_name = "COL")]
    target: Option<String>,
    /// For ranking, the column that names each row's query, which `paceline eval` needs
    #[arg(long, value_name = "COL")]
    group: Option<String>,
    /// A name for each feature, in the model's order [default: the file's, or x0, x1 and so on]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Vec<String>,
    /// A label for each class, in the library's order [default: 0, 1 and so on]
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    classes: Vec<String>,
    #[command(flatten)]
    _seed: Seed,
}

impl Import {
    pub fn run(self) -> Result<Answer> {
        let import = crate::Import::new().features(self.features).classes(self.classes);
        let import = self.group.into_iter().fold(import, crate::Import::group);
        let imported = self.target.into_iter().fold(import, crate::Import::target).file(&self.file)?;
        imported.model.save(&self.out)?;
        let mut answer = imported.answer();
        answer.line("saved", self.out.display());
        Ok(answer)
    }
}
