//! Inference on a graphical model.

use std::path::{Path, PathBuf};

use paceline_infer::Options;
use paceline_report::Report;

use crate::options::builder;
use crate::{Answer, Evidence, Graph, GraphFiles, Method, Result, Run, Runner, Task};

/// What to infer, and how. Each method is the `paceline infer` flag of its name.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Infer {
    pub(crate) options: Options,
    warm_start: bool,
}

/// Inference from files to a file, as `paceline infer` does it. Ranks can share it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Inference(pub(crate) paceline_infer::Inference);

/// What inference gives.
#[derive(Debug, Clone)]
pub struct Inferred(paceline_infer::Inferred);

impl Infer {
    /// The marginals, by whichever method suits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Continues belief propagation from a [`Graph`]'s last messages. That saves work after a small change of evidence, but
    /// where the model has several fixed points it can stay at the last question's.
    pub fn warm_start(self, on: bool) -> Self {
        Self { warm_start: on, ..self }
    }

    fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }
}

paceline_infer::inference_options!(builder Infer, Options;);

impl Inference {
    /// With no evidence, and no file for the answer.
    pub fn new(graph: GraphFiles, infer: Infer) -> Self {
        Self(paceline_infer::Inference {
            files: graph.0,
            evidence: None,
            observe: Vec::new(),
            options: infer.options,
            out: None,
        })
    }

    /// A file of evidence.
    pub fn evidence(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.evidence = Some(path.into());
        self
    }

    /// An observation: `Smoker=yes`, or soft as `Smoker=0.8,0.2`.
    pub fn observe(mut self, observation: impl Into<String>) -> Self {
        self.0.observe.push(observation.into());
        self
    }

    /// Where to write the answer: `.MAR`, `.csv` or `.parquet`.
    pub fn out(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.out = Some(path.into());
        self
    }
}

impl Inferred {
    /// A variable's distribution, if the task was the marginals and there is such a variable.
    pub fn marginal(&self, variable: usize) -> Option<&[f64]> {
        let graph = &self.0.model.graph;
        self.0.solution.marginals.get((variable < graph.variables()).then(|| graph.state_range(variable))?)
    }

    /// Every variable's state, if the task was the most probable assignment.
    pub fn assignment(&self) -> Option<&[u32]> {
        self.0.log10_weight().map(|_| &self.0.solution.assignment[..])
    }

    /// The joint table of the query's variables, if it was asked for. The last varies fastest.
    pub fn joint(&self) -> Option<&[f64]> {
        Some(&self.0.solution.joint[..]).filter(|joint| !joint.is_empty())
    }

    /// Whether the answer is exact.
    pub fn is_exact(&self) -> bool {
        self.0.is_exact
    }

    /// The bytes that exact elimination needs, if an order was looked for and found.
    pub fn exact_bytes(&self) -> Option<f64> {
        self.0.exact_bytes
    }

    /// The least and the most that log10 Z can be, where the method knows.
    pub fn log10_z_bounds(&self) -> Option<[f64; 2]> {
        self.0.log10_z_bounds()
    }

    /// If particles gave the answer: the typical standard error of a probability or, for that task, that of log10 Z.
    pub fn standard_error(&self) -> Option<f64> {
        self.0.standard_error()
    }

    /// Log Z or its estimate, unless the task was an assignment.
    pub fn log10_z(&self) -> Option<f64> {
        self.0.log10_z()
    }

    /// The logarithm of the assignment's weight, if the task was an assignment.
    pub fn log10_weight(&self) -> Option<f64> {
        self.0.log10_weight()
    }

    /// The method that gave the answer, which is never `Auto` or `Loopy`.
    pub fn method(&self) -> Method {
        self.0.method()
    }

    /// Whether the messages settled. If not, the answer may be far off.
    pub fn converged(&self) -> bool {
        self.0.solution.course.converged
    }

    /// The greatest change of a message in each iteration.
    pub fn residuals(&self) -> Vec<f64> {
        self.0.solution.course.iterations.iter().map(|tally| tally.residual).collect()
    }

    /// The directed messages computed.
    pub fn updates(&self) -> u64 {
        self.0.solution.course.updates()
    }

    /// The job's record.
    pub fn run(&self) -> Run {
        Run::new(self.0.run.clone())
    }

    /// What `paceline infer` prints above the variables.
    pub fn answer(&self) -> Answer {
        Answer::of_inference(&self.0)
    }

    /// Writes the answer as `.MAR`, `.csv` or `.parquet`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_on(&Runner::new(), path.as_ref())
    }

    /// Writes one self-contained HTML page, as `--report` does.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_report_of("a graph", path.as_ref())
    }
}

/// For the command and the Python bindings.
#[doc(hidden)]
impl Inferred {
    /// As [`Self::save`], on a runner's threads.
    pub fn save_on(&self, runner: &Runner, path: &Path) -> Result<()> {
        runner.within(|context| self.0.save(path, context))
    }

    /// As [`Self::save_report`], with `subject` in the title.
    pub fn save_report_of(&self, subject: &str, path: &Path) -> Result<()> {
        Report::of_inference(subject, &self.0).save(path)
    }

    /// The first variables' answers, as lines of the table.
    pub fn listing(&self) -> Answer {
        let mut answer = Answer::default();
        answer.list_variables(&self.0);
        answer
    }

    /// Each variable's number of states.
    pub fn sizes(&self) -> Vec<u32> {
        let graph = &self.0.model.graph;
        (0..graph.variables()).map(|variable| graph.state_range(variable).len() as u32).collect()
    }

    /// Every marginal, one after another.
    pub fn all_marginals(&self) -> &[f64] {
        &self.0.solution.marginals
    }
}

impl Runner {
    /// Infers. The answer does not depend on earlier questions, unless [`Infer::warm_start`] is on.
    pub fn infer(&self, graph: &mut Graph, infer: &Infer) -> Result<Inferred> {
        if !infer.warm_start {
            graph.reset_messages();
        }
        self.within(|context| graph.0.infer(&infer.options.settings()?, context)).map(Inferred)
    }

    /// The same with more evidence, which holds for this run only.
    pub fn infer_given(&self, graph: &mut Graph, evidence: Evidence, infer: &Infer) -> Result<Inferred> {
        let messages = graph.0.messages.take();
        let mut given = graph.clone();
        given.0.messages = messages;
        given.observe_all(evidence);
        let inferred = self.infer(&mut given, infer);
        graph.0.messages = given.0.messages;
        inferred
    }

    /// Reads a graph and its evidence, infers, and writes the answer.
    pub fn infer_files(&self, inference: &Inference) -> Result<Inferred> {
        self.within(|context| inference.0.run(context)).map(Inferred)
    }
}
