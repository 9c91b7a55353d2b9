//! `paceline export`.

use std::path::PathBuf;

use clap::Args;

use super::flags::Seed;
use crate::{Answer, Result, export_file};

#[derive(Args)]
pub struct Export {
    /// A file that `paceline train` wrote, or a trace
    model: PathBuf,
    /// onnx-columns, which takes raw columns; onnx, xgboost or treelite, which take a matrix; perfetto for a trace
    #[arg(long, value_name = "NAME")]
    format: String,
    /// The exported file. FILE.inputs.json describes a model's input
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    _seed: Seed,
}

impl Export {
    pub fn run(self) -> Result<Answer> {
        export_file(&self.model, &self.format, &self.out)
    }
}
