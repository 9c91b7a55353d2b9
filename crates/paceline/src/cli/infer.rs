//! `paceline infer`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use paceline_belief::schedule::Limits;
use paceline_jobs::Context;
use paceline_jobs::infer::{Coupling, Files, Inference, Inferred, Settings, Shape, parse_bytes, parse_task, task_name};
use paceline_jobs::report::Report;

use super::Running;
use super::answer::{Answer, counted};
use crate::Result;

/// The most variables whose answers are printed.
const MOST_PRINTED: usize = 40;

#[derive(Args)]
pub struct Infer {
    /// A .uai, .bif, .xml or .fg file, an edge list, or a .mtx file
    #[arg(value_name = "MODEL")]
    model: PathBuf,
    /// Where to write the answer: .MAR, .csv or .parquet [default: print the first variables]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// What is known: UAI evidence, or a line for each observation
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// An observation: 'Smoker=yes', or soft as 'Smoker=0.8,0.2'. May be repeated
    #[arg(long, value_name = "VARIABLE=STATE")]
    observe: Vec<String>,
    /// marginals, map (the most probable assignment) or logz
    #[arg(long, default_value = "marginals", value_name = "TASK")]
    task: String,
    /// auto, node, edge, node-queue, edge-queue, residual, loopy (auto without exact elimination) or exact
    #[arg(long, default_value = "auto", value_name = "METHOD")]
    method: String,
    /// The share of the old message in each new one [default: 0, and 0.5 once progress stalls]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    damping: Option<f64>,
    /// Stop when no message changes by more; 0 runs every iteration
    #[arg(long, default_value_t = Limits::default().tolerance, value_name = "X", allow_negative_numbers = true)]
    tolerance: f64,
    /// The most iterations
    #[arg(long, default_value_t = Limits::default().iterations, value_name = "N")]
    iterations: u64,
    /// The most that exact elimination's tables may take [default: 1GB]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// A forest from `paceline chooser` to pick the method with
    #[arg(long, value_name = "FILE")]
    chooser: Option<PathBuf>,
    /// Accepted as by every command. Inference draws no random numbers
    #[arg(long, value_name = "N", hide = true)]
    seed: Option<u64>,
    /// Priors: a node and a weight for each state on every line
    #[arg(long, value_name = "FILE", help_heading = "Edge lists")]
    nodes: Option<PathBuf>,
    /// Known states: a node and its label on every line
    #[arg(long, value_name = "FILE", help_heading = "Edge lists")]
    labels: Option<PathBuf>,
    /// The matrix of every edge: a file, or X for e^X between equal states and 1 between others [default: 0.5]
    #[arg(long, value_name = "FILE|X", allow_negative_numbers = true, help_heading = "Edge lists")]
    coupling: Option<OsString>,
    #[command(flatten)]
    pub(super) running: Running,
    /// Divide the graph among this many ranks within the process
    #[arg(long, value_name = "N", help_heading = "Running")]
    pub(super) ranks: Option<usize>,
}

impl Infer {
    /// The job that the arguments ask for.
    pub fn job(&self) -> Result<Inference> {
        let settings = Settings {
            task: parse_task(&self.task)?,
            method: self.method.parse()?,
            limits: Limits { damping: self.damping, tolerance: self.tolerance, iterations: self.iterations },
            memory: self.memory.as_deref().map_or(Ok(Settings::default().memory), parse_bytes)?,
            chooser: self.chooser.clone(),
        };
        let coupling = self.coupling.as_deref().map(Coupling::parse);
        let files =
            Files { model: self.model.clone(), nodes: self.nodes.clone(), labels: self.labels.clone(), coupling };
        Ok(Inference {
            files,
            evidence: self.evidence.clone(),
            observe: self.observe.clone(),
            settings,
            out: self.out.clone(),
        })
    }

    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let job = self.job()?;
        let others = [self.evidence, self.nodes, self.labels, self.chooser, self.coupling.map(PathBuf::from)];
        let inputs: Vec<PathBuf> = others.into_iter().flatten().chain([self.model]).collect();
        let context =
            self.running.context(Context { ranks: self.ranks, ..context }, &[&inputs], &[self.out.as_deref()])?;
        let inferred = job.run(&context)?;
        if !context.leads() {
            return Ok(Answer::default());
        }
        let mut answer = self.running.conclude(&inferred.run)?;
        let subject = job.files.model.file_name().unwrap_or_default().to_string_lossy();
        self.running.report(|| Ok(Report::of_inference(&subject, &inferred)))?;
        inferred.facts().into_iter().for_each(|(name, fact)| answer.line(name.to_lowercase(), fact));
        add_fields(&inferred, &mut answer);
        answer.timing(&inferred.run.trace);
        match &self.out {
            Some(out) => answer.line("saved", out.display()),
            None => list_answers(&inferred, &mut answer),
        }
        Ok(answer)
    }
}

fn list_answers(inferred: &Inferred, answer: &mut Answer) {
    let first = inferred.first_answers(MOST_PRINTED);
    let entries: Vec<(&str, String)> = first.iter().map(|(name, own)| (name.as_str(), own.clone())).collect();
    answer.list(task_name(inferred.settings.task), &entries);
    let rest = inferred.model.graph.variables() - first.len();
    if !first.is_empty() && rest > 0 {
        answer.line("", format_args!("and {}; --out writes them all", counted(rest as u64, "more variable")));
    }
}

fn add_fields(inferred: &Inferred, answer: &mut Answer) {
    let (course, shape) = (&inferred.solution.course, Shape::of(&inferred.model.graph));
    answer.field("task", task_name(inferred.settings.task));
    answer.field("variables", shape.variables);
    answer.field("factors", shape.factors);
    answer.field("observations", inferred.observed);
    answer.field("method", inferred.method().to_string());
    answer.field("converged", course.converged);
    answer.field("iterations", course.iterations.len());
    answer.field("updates", course.updates());
    answer.field("residual", course.residual());
    answer.field("damping", course.damping);
    answer.field("log10_z", inferred.log10_z());
    inferred.log10_weight().into_iter().for_each(|log| answer.field("log10_weight", log));
}
