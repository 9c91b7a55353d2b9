//! `paceline predict`, `eval`, `explain` and `transform`: the commands that apply a model.

use std::path::{Path, PathBuf};

use clap::Args;

use super::flags::{Seed, Text};
use super::outputs::Running;
use crate::frontend::counted;
use crate::{Answer, Error, Model, Result, Runner};

#[derive(Args)]
pub struct Predict {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Parquet, CSV, Arrow or LIBSVM files, folders or globs, on disk or in an object store
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    rows: RowOutput,
}

#[derive(Args)]
pub struct Eval {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Parquet, CSV, Arrow or LIBSVM files, folders or globs, on disk or in an object store
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    /// Measure only the rows for which this SQL predicate holds. Training's is not inherited
    #[arg(long = "where", value_name = "PREDICATE")]
    filter: Option<String>,
    #[command(flatten)]
    text: Text,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    _seed: Seed,
}

#[derive(Args)]
pub struct Explain {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Rows to give SHAP values for, which are computed on the CPU
    #[arg(value_name = "DATA")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    rows: RowOutput,
}

#[derive(Args)]
pub struct Transform {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Parquet, CSV, Arrow or LIBSVM files, folders or globs, on disk or in an object store
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    rows: RowOutput,
}

/// The arguments of a command that writes a row for each input row.
#[derive(Args)]
struct RowOutput {
    /// A .csv, .csv.gz or .parquet file [default: CSV on standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Input or derived columns to copy to the output
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    keep: Vec<String>,
    #[command(flatten)]
    text: Text,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    _seed: Seed,
}

/// What is written for each row.
#[derive(Clone, Copy)]
enum Results {
    Predictions,
    ShapValues,
    Matrix,
}

impl RowOutput {
    fn write(
        &self,
        results: Results,
        (model, data): (PathBuf, &[PathBuf]),
        runner: Runner,
        json: bool,
    ) -> Result<Answer> {
        if json && self.out.is_none() {
            return Err(Error::usage("--json and the rows cannot share standard output; give --out FILE"));
        }
        let runner = self.running.prepare(runner, &inputs(&model, data), self.out.as_slice())?;
        let (model, data) = (&Model::load(&model)?, &self.text.data(data)?);
        let keep = &Vec::from_iter(self.keep.iter().map(String::as_str));
        let run = match (results, &self.out) {
            (Results::Predictions, Some(out)) => runner.predict_to_file(model, data, out, keep),
            (Results::Predictions, None) => runner.predict_to_stdout(model, data, keep),
            (Results::ShapValues, Some(out)) => runner.explain_to_file(model, data, out, keep),
            (Results::ShapValues, None) => runner.explain_to_stdout(model, data, keep),
            (Results::Matrix, Some(out)) => runner.transform_to_file(model, data, out, keep),
            (Results::Matrix, None) => runner.transform_to_stdout(model, data, keep),
        }?;
        let mut answer = Answer::warning(run.messages().to_vec());
        if !runner.leads() {
            return Ok(answer);
        }
        self.running.conclude(&run, |page| match results {
            Results::Predictions => runner.report_predictions(model, data, &run, page),
            Results::ShapValues => runner.report_explanations(model, data, &run, page),
            Results::Matrix => model.save_report(page),
        })?;
        // Rows that went to a pipe or a device, which may be standard output, are followed by nothing.
        if let Some(out) = self.out.as_ref().filter(|out| json || !out.starts_with("/dev")) {
            answer.field("rows", run.rows());
            answer.line("saved", format_args!("{} in {}", counted(run.rows(), "row"), out.display()));
            answer.extend(run.timing());
        }
        Ok(answer)
    }
}

fn inputs(model: &Path, data: &[PathBuf]) -> Vec<PathBuf> {
    [&[model.to_owned()], data].concat()
}

impl Predict {
    pub fn run(self, runner: Runner, json: bool) -> Result<Answer> {
        self.rows.write(Results::Predictions, (self.model, &self.data), runner, json)
    }
}

impl Transform {
    pub fn run(self, runner: Runner, json: bool) -> Result<Answer> {
        self.rows.write(Results::Matrix, (self.model, &self.data), runner, json)
    }
}

impl Eval {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let runner = self.running.prepare(runner, &inputs(&self.model, &self.data), &[])?;
        let (model, data, filter) = (Model::load(&self.model)?, self.text.data(&self.data)?, self.filter.as_deref());
        let found = runner.eval(&model, &data, filter)?;
        if runner.leads() {
            self.running.conclude(&found.run, |page| runner.report_evaluation(&model, &data, filter, &found, page))?;
        }
        Ok(found.answer())
    }
}

impl Explain {
    pub fn has_data(&self) -> bool {
        !self.data.is_empty()
    }

    pub fn run(self, runner: Runner, json: bool) -> Result<Answer> {
        if self.has_data() {
            return self.rows.write(Results::ShapValues, (self.model, &self.data), runner, json);
        }
        let running = &self.rows.running;
        let names_a_card = running.prepare(runner, &inputs(&self.model, &[]), &[])?.names_a_card()?;
        if self.rows.out.is_some() || !self.rows.keep.is_empty() || running.trace.is_some() || names_a_card {
            return Err(Error::usage(
                "without data nothing is computed, so --out, --keep, --trace and --device do not apply; for SHAP values, \
                 name the data after the model",
            ));
        }
        let model = Model::load(&self.model)?;
        running.report(|page| model.save_report(page))?;
        Ok(model.describe())
    }
}
