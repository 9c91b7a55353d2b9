//! Inference for a table of cases.

use std::path::Path;

use crate::{Answer, Data, Graph, Infer, Inference, Result, Run, Runner};

/// The answers to a table with a row of evidence for each case.
#[derive(Debug, Clone)]
pub struct Cases(paceline_infer::Cases);

impl Cases {
    /// What each number of a row is: `log10_z` or `log10_weight`, and then such as `rain=yes`.
    pub fn columns(&self) -> &[String] {
        &self.0.columns
    }

    /// Each case's numbers. An impossible case has minus infinity and then NaNs. An assignment's states go by position.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.0.rows()
    }

    /// Whether every answer is exact.
    pub fn is_exact(&self) -> bool {
        self.0.is_exact
    }

    /// The job's record.
    pub fn run(&self) -> Run {
        Run::new(self.0.run.clone())
    }

    /// What `paceline infer --cases` prints.
    pub fn answer(&self) -> Answer {
        Answer::of_cases(&self.0)
    }

    /// Writes a row for each case, as `.csv` or `.parquet`.
    pub fn save(&self, path: impl AsRef<Path>, runner: &Runner) -> Result<()> {
        runner.within(|context| self.0.save(path.as_ref(), context))
    }
}

impl Runner {
    /// Answers each row of a table whose columns are named as variables. Its cells replace the graph's own evidence about them.
    pub fn infer_cases(&self, graph: &mut Graph, cases: &Data, infer: &Infer) -> Result<Cases> {
        self.within(|context| graph.0.infer_cases(&cases.0, &infer.options.settings()?, context)).map(Cases)
    }

    /// The same from files to a file.
    pub fn infer_file_cases(&self, inference: &Inference, cases: &Data) -> Result<Cases> {
        self.within(|context| inference.0.run_cases(&cases.0, context)).map(Cases)
    }
}
