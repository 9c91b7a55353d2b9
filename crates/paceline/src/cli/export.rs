//! `paceline export`.

use std::path::PathBuf;

use clap::Args;
use paceline_jobs::{ExportFormat, Model, inputs_beside};

use super::answer::Answer;
use super::apply::Seed;
use crate::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Export {
    /// A file that `paceline train` wrote, or a trace
    model: PathBuf,
    /// xgboost, which SHAP and Treelite read too, or onnx; perfetto for a trace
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
        if self.format.eq_ignore_ascii_case("perfetto") {
            return self.trace();
        }
        let (format, model): (ExportFormat, _) = (self.format.parse()?, Model::load(&self.model)?);
        let is_model =
            |path: &PathBuf| path.canonicalize().is_ok_and(|own| self.model.canonicalize().ok() == Some(own));
        if let Some(taken) = [self.out.clone(), inputs_beside(&self.out)].into_iter().find(is_model) {
            let message = format!("{} is the model itself, which would be lost; choose another --out", taken.display());
            return Err(Error::new(ErrorKind::Usage, message));
        }
        let exported = model.export(&self.out, format)?;
        let mut answer = Answer { warnings: exported.warnings, ..Answer::default() };
        answer.line("saved", format_args!("{} in the {format} format", self.out.display()));
        answer.line("inputs", exported.inputs.display());
        exported.instructions.iter().for_each(|step| answer.line("", step));
        answer.field("format", format.to_string());
        answer.field("features", model.encoding.names());
        answer.field("inputs", exported.inputs.to_string_lossy());
        answer.field("instructions", exported.instructions);
        Ok(answer)
    }

    fn trace(self) -> Result<Answer> {
        if super::place(&self.out) == super::place(&self.model) {
            let message =
                format!("{} is the trace itself, which would be lost; choose another --out", self.out.display());
            return Err(Error::new(ErrorKind::Usage, message));
        }
        let (trace, mut answer) = (paceline_jobs::load_trace(&self.model)?, Answer::default());
        paceline_files::replace(&self.out, |out| trace.write_perfetto(out))?;
        answer.line("saved", format_args!("{}, for Perfetto to open", self.out.display()));
        answer.field("format", "perfetto");
        answer.field("supersteps", trace.supersteps.len());
        Ok(answer)
    }
}
