//! `paceline infer`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::flags::{Flags, Seed, Text};
use super::outputs::Running;
use crate::{Answer, Cases, GraphFiles, Inference, Result, Runner};

#[derive(Args)]
pub struct Infer {
    /// A .uai, .bif, .xml or .fg file, an edge list, or a .mtx file
    #[arg(value_name = "MODEL")]
    pub(super) model: PathBuf,
    /// Where to write the answer: .MAR, .csv or .parquet [default: print the first variables]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// What is known: UAI evidence, or a line for each observation
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    /// An observation: 'Smoker=yes', or soft as 'Smoker=0.8,0.2'. May be repeated
    #[arg(long, value_name = "VARIABLE=STATE")]
    observe: Vec<String>,
    /// A table with a row of evidence for each case, and a column for each variable
    #[arg(long, value_name = "TABLE", conflicts_with = "report")]
    cases: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags<crate::Infer>,
    #[command(flatten)]
    text: Text,
    #[command(flatten)]
    _seed: Seed,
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
        let graph = self.nodes.iter().fold(GraphFiles::new(&self.model), GraphFiles::nodes);
        let graph = self.labels.iter().fold(graph, GraphFiles::labels);
        let graph = self.coupling.as_deref().into_iter().fold(graph, GraphFiles::coupling_text);
        let graph = self.text.missing.iter().fold(graph, GraphFiles::missing);
        let graph = self.text.encoding.iter().try_fold(graph, |graph, name| graph.encoding(name))?;
        let job = Inference::new(graph, self.flags.given_to(crate::Infer::new())?);
        let job = self.observe.iter().fold(self.evidence.iter().fold(job, Inference::evidence), Inference::observe);
        Ok(self.out.iter().fold(job, Inference::out))
    }

    pub fn run(self, runner: Runner) -> Result<Answer> {
        let job = self.job()?;
        let files = [
            Some(self.model.clone()),
            self.cases.clone(),
            self.evidence,
            self.nodes,
            self.labels,
            self.coupling.map(PathBuf::from),
        ];
        let inputs: Vec<PathBuf> = files.into_iter().flatten().chain(self.flags.paths(&["chooser"])).collect();
        let runner =
            self.running.prepare(self.ranks.into_iter().fold(runner, Runner::ranks), &inputs, self.out.as_slice())?;
        if let Some(table) = &self.cases {
            let cases = runner.infer_file_cases(&job, &self.text.data(std::slice::from_ref(table))?)?;
            if !runner.leads() {
                return Ok(Answer::default());
            }
            self.running.conclude(&cases.run(), |_| Ok(()))?;
            let mut answer = cases.answer();
            match &self.out {
                Some(out) => answer.line("saved", out.display()),
                None => list_cases(&cases, &mut answer),
            }
            return Ok(answer);
        }
        let inferred = runner.infer_files(&job)?;
        if !runner.leads() {
            return Ok(Answer::default());
        }
        let subject =
            crate::frontend::shown(&self.model).file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.running.conclude(&inferred.run(), |page| inferred.save_report_of(&subject, page))?;
        let mut answer = inferred.answer();
        match &self.out {
            Some(out) => answer.line("saved", out.display()),
            None => answer.extend(inferred.listing()),
        }
        Ok(answer)
    }
}

/// Lists the first numbers of the first cases.
fn list_cases(cases: &Cases, answer: &mut Answer) {
    for (row, number) in cases.rows().take(20).zip(1..) {
        let cells = cases.columns().iter().zip(row).take(9).map(|(name, value)| format!("{name}: {value:.4}"));
        let text = if row[0].is_finite() { cells.collect::<Vec<_>>().join("   ") } else { "impossible".into() };
        answer.line(format_args!("case {number}"), text);
    }
    answer.line("", "--out writes every case and column");
}
