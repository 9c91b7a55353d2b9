//! `paceline predict`, `eval` and `explain`: the commands that apply a model.

use std::path::{Path, PathBuf};

use clap::Args;
use paceline_jobs::devices::DeviceChoice;
use paceline_jobs::report::Report;
use paceline_jobs::{Body, Context, Model, Written};
use paceline_table::Source;

use super::Running;
use super::answer::{Answer, counted, figure, metrics_object, object};
use crate::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Predict {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Parquet or CSV files, folders of them, or globs
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    rows: RowOutput,
}

#[derive(Args)]
pub struct Eval {
    /// A file that `paceline train` wrote
    model: PathBuf,
    /// Parquet or CSV files, folders of them, or globs
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    /// Measure only the rows for which this SQL predicate holds. Training's is not inherited
    #[arg(long = "where", value_name = "PREDICATE")]
    filter: Option<String>,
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
    running: Running,
    #[command(flatten)]
    _seed: Seed,
}

/// Every command takes a seed, so that scripts can pass the same running options to all. These draw nothing from it.
#[derive(Args)]
pub struct Seed {
    #[arg(long = "seed", hide = true)]
    _value: Option<u64>,
}

type Writer = fn(&Model, &Source, Option<&Path>, &[String], &Context<'_>) -> Result<Written>;
type Reporter = fn(&Model, &Source, &Written, &Context<'_>) -> Result<Report>;

impl RowOutput {
    fn write(
        &self,
        (writer, reporter): (Writer, Reporter),
        (model, data): (PathBuf, &[PathBuf]),
        context: Context<'_>,
        json: bool,
    ) -> Result<Answer> {
        if json && self.out.is_none() {
            return Err(Error::new(
                ErrorKind::Usage,
                "--json and the rows cannot share standard output; give --out FILE",
            ));
        }
        let context = self.running.context(context, &[std::slice::from_ref(&model), data], &[self.out.as_deref()])?;
        let (model, data) = (Model::load(&model)?, Source::files(data)?);
        let written = writer(&model, &data, self.out.as_deref(), &self.keep, &context)?;
        if !context.leads() {
            return Ok(Answer::default());
        }
        let mut answer = self.running.conclude(&written.run)?;
        self.running.report(|| reporter(&model, &data, &written, &context))?;
        // Rows that went to a pipe or a device, which may be standard output, are followed by nothing.
        if let Some(out) = self.out.as_ref().filter(|out| json || !out.starts_with("/dev")) {
            answer.field("rows", written.rows);
            answer.line("saved", format_args!("{} in {}", counted(written.rows, "row"), out.display()));
            answer.timing(&written.run.trace);
        }
        Ok(answer)
    }
}

impl Predict {
    pub fn run(self, context: Context<'_>, json: bool) -> Result<Answer> {
        self.rows.write(
            (paceline_jobs::predict_to_file, Report::of_predictions),
            (self.model, &self.data),
            context,
            json,
        )
    }
}

impl Eval {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let context = self.running.context(context, &[std::slice::from_ref(&self.model), &self.data], &[])?;
        let (model, data, filter) = (Model::load(&self.model)?, Source::files(&self.data)?, self.filter.as_deref());
        let found = paceline_jobs::evaluate(&model, &data, filter, &context)?;
        if !context.leads() {
            return Ok(Answer::default());
        }
        let mut answer = self.running.conclude(&found.run)?;
        self.running.report(|| Report::of_evaluation(&model, (&data, filter), &found, &context))?;
        answer.field("rows", found.rows);
        answer.field("metrics", metrics_object(&found.metrics));
        answer.line("measured on", counted(found.rows, "row"));
        found.metrics.iter().for_each(|(metric, value)| answer.line(metric.name(), figure(*value)));
        answer.timing(&found.run.trace);
        Ok(answer)
    }
}

impl Explain {
    pub fn has_data(&self) -> bool {
        !self.data.is_empty()
    }

    pub fn run(self, context: Context<'_>, json: bool) -> Result<Answer> {
        if self.has_data() {
            let job: (Writer, Reporter) = (paceline_jobs::explain_to_file, Report::of_explanations);
            return self.rows.write(job, (self.model, &self.data), context, json);
        }
        let running = &self.rows.running;
        let context = running.context(context, &[std::slice::from_ref(&self.model)], &[])?;
        let names_card = !matches!(context.device, DeviceChoice::Auto | DeviceChoice::Cpu);
        if self.rows.out.is_some() || !self.rows.keep.is_empty() || running.trace.is_some() || names_card {
            return Err(Error::new(
                ErrorKind::Usage,
                "without data nothing is computed, so --out, --keep, --trace and --device do not apply; for SHAP values, \
                 name the data after the model",
            ));
        }
        let (model, mut answer) = (Model::load(&self.model)?, Answer::default());
        running.report(|| Ok(Report::of_model(&model)))?;
        let target = &model.encoding.recipe.target().name;
        answer.line("model", format_args!("{} for {target}, {} loss", model.learner, model.loss_name()));
        answer.field("learner", model.learner.to_string());
        answer.field("loss", model.loss_name().to_string());
        answer.field("target", target.as_str());
        answer.field("features", model.encoding.names());
        if let Some(labels) = &model.encoding.labels {
            answer.line("classes", labels.names().join(", "));
            answer.field("classes", labels.names());
        }
        if let Body::Trees(ensemble) = &model.body {
            let leaves: usize = ensemble.trees.iter().map(|tree| tree.nodes.len().div_ceil(2)).sum();
            let depth = ensemble.trees.iter().map(|tree| tree.depth()).max().unwrap_or(0);
            answer.line(
                "trees",
                format_args!("{}, with {leaves} leaves in all and depth up to {depth}", ensemble.trees.len()),
            );
            answer.field("trees", ensemble.trees.len());
            answer.field("rounds", ensemble.rounds());
            answer.field("leaves", leaves);
            answer.field("depth", depth);
        }
        describe_weights(&model, usize::MAX, &mut answer);
        Ok(answer)
    }
}

/// Adds a model's importance or coefficients: all of them to the JSON, and at most `most` to the table.
pub fn describe_weights(model: &Model, most: usize, answer: &mut Answer) {
    if let Some(mut importance) = model.importance() {
        importance.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shown =
            importance.iter().take(most).map(|(name, share)| (name.as_str(), format!("{:5.1}%", 100.0 * share)));
        answer.list("share of gain", &shown.collect::<Vec<_>>());
        answer.field("importance", object(importance));
    }
    if let Some(found) = model.coefficients() {
        // Coefficients in different units cannot be ranked, so a part of them would mislead.
        let signed = |value: f64| format!("{}{}", if value < 0.0 { "" } else { " " }, figure(value));
        if found.terms.len() <= most {
            let terms = found.terms.iter().map(|(name, value)| (name.as_str(), signed(*value)));
            answer.list(
                "coefficients",
                &[("(intercept)", signed(found.intercept))].into_iter().chain(terms).collect::<Vec<_>>(),
            );
        } else {
            let nonzero = found.terms.iter().filter(|(_, value)| *value != 0.0).count();
            answer.line(
                "coefficients",
                format_args!("{nonzero} of {} are not zero; `paceline explain` lists them", found.terms.len()),
            );
        }
        answer.field("intercept", found.intercept);
        answer.field("coefficients", object(found.terms));
    }
}
