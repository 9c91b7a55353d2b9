//! Graphical models, and inference on them.

use std::path::{Path, PathBuf};

use paceline_belief::Finding;
use paceline_jobs::infer::{Coupling, Files, Network, Settings};
use paceline_jobs::report::Report;

use crate::{Error, ErrorKind, Method, Result, Run, Runner, Task};

/// A Bayesian network, Markov field or labelled graph, with its evidence and the messages of its last run.
///
/// ```
/// use paceline::{Graph, Infer, Runner};
///
/// // Rain, and grass that is usually wet after it.
/// let mut graph = Graph::from_factors(&[2, 2], [(&[0][..], &[0.8, 0.2][..]), (&[0, 1], &[0.9, 0.1, 0.1, 0.9])])?;
/// graph.observe(1, 1)?;
/// let inferred = Runner::new().infer(&mut graph, &Infer::new())?;
/// assert!((inferred.marginal(0).unwrap()[1] - 0.18 / 0.26).abs() < 1e-12);
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Graph(Network);

/// The files of a [`Graph`], as `paceline infer` takes them.
#[derive(Debug, Clone)]
#[must_use]
pub struct GraphFiles(Files);

/// What to infer, and how. The defaults are the command's.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Infer(Settings);

/// What inference gives.
#[derive(Debug, Clone)]
pub struct Inferred(paceline_jobs::infer::Inferred);

fn wrong(problem: String) -> Error {
    Error::new(ErrorKind::Usage, problem)
}

impl Graph {
    /// Variables with these numbers of states, and factors. Each is its variables and a table in which the last of them
    /// varies fastest.
    pub fn from_factors<'a>(
        states: &[usize],
        factors: impl IntoIterator<Item = (&'a [u32], &'a [f64])>,
    ) -> Result<Self> {
        Network::from_factors(states, factors).map(Self)
    }

    /// A pairwise graph. `priors` holds a row of `states` weights for each node. `matrices` holds one for all edges or one
    /// for each, with a row for each state of the edge's first node.
    pub fn from_edges(states: usize, priors: &[f64], edges: &[[u32; 2]], matrices: &[f64]) -> Result<Self> {
        Network::from_edges(states, priors.to_vec(), edges.to_vec(), matrices.to_vec()).map(Self)
    }

    /// The variables' names, in order.
    pub fn variables(&self) -> Vec<String> {
        (0..self.0.model.graph.variables()).map(|variable| self.0.model.names.variable(variable).into_owned()).collect()
    }

    /// The number of the variable with this name.
    pub fn variable(&self, name: &str) -> Result<usize> {
        self.0.model.find_variable(name).map(|variable| variable as usize).map_err(wrong)
    }

    /// The names of a variable's states, in order.
    pub fn states(&self, variable: usize) -> Result<Vec<String>> {
        let count = self.0.states(variable)?;
        Ok((0..count).map(|state| self.0.model.names.state(variable, state).into_owned()).collect())
    }

    /// Sets a variable's state, in place of any earlier evidence about it.
    pub fn observe(&mut self, variable: usize, state: usize) -> Result<()> {
        let count = self.0.states(variable)?;
        if state >= count {
            return Err(wrong(format!("variable {variable} has {count} states, so there is no state {state}")));
        }
        self.0.observe([(variable as u32, Finding::State(state as u32))].into());
        Ok(())
    }

    /// The same by name.
    pub fn observe_named(&mut self, variable: &str, state: &str) -> Result<()> {
        let variable = self.variable(variable)?;
        self.observe(variable, self.0.model.find_state(variable as u32, state).map_err(wrong)? as usize)
    }

    /// Sets a likelihood for each of a variable's states, in place of any earlier evidence about it.
    pub fn observe_soft(&mut self, variable: usize, weights: &[f64]) -> Result<()> {
        self.0.states(variable)?;
        let finding = self.0.model.soft_finding(variable as u32, weights).map_err(wrong)?;
        self.0.observe(vec![(variable as u32, finding)]);
        Ok(())
    }

    /// Drops the evidence about a variable.
    pub fn forget(&mut self, variable: usize) {
        u32::try_from(variable).into_iter().for_each(|variable| self.0.forget(variable));
    }

    /// Drops the old messages, so that the next run starts afresh.
    pub fn reset_messages(&mut self) {
        self.0.messages = None;
    }
}

impl GraphFiles {
    /// A `.uai`, `.bif`, `.xml` or `.fg` file, an edge list, or a `.mtx` file.
    pub fn new(model: impl Into<PathBuf>) -> Self {
        Self(Files { model: model.into(), ..Files::default() })
    }

    /// An edge list's priors.
    pub fn nodes(self, path: impl Into<PathBuf>) -> Self {
        Self(Files { nodes: Some(path.into()), ..self.0 })
    }

    /// An edge list's known labels, which become evidence.
    pub fn labels(self, path: impl Into<PathBuf>) -> Self {
        Self(Files { labels: Some(path.into()), ..self.0 })
    }

    /// An edge list's Potts strength.
    pub fn coupling(self, strength: f64) -> Self {
        Self(Files { coupling: Some(Coupling::Potts(strength)), ..self.0 })
    }

    /// An edge list's shared matrix.
    pub fn coupling_file(self, path: impl Into<PathBuf>) -> Self {
        Self(Files { coupling: Some(Coupling::File(path.into())), ..self.0 })
    }
}

impl Infer {
    /// The marginals, by whichever method suits.
    pub fn new() -> Self {
        Self::default()
    }

    /// What to find.
    pub fn task(self, task: Task) -> Self {
        Self(Settings { task, ..self.0 })
    }

    /// How to find it.
    pub fn method(self, method: Method) -> Self {
        Self(Settings { method, ..self.0 })
    }

    /// The share of the old message in each new one.
    pub fn damping(mut self, damping: f64) -> Self {
        self.0.limits.damping = Some(damping);
        self
    }

    /// Stop when no message changes by more.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.0.limits.tolerance = tolerance;
        self
    }

    /// The most iterations.
    pub fn iterations(mut self, iterations: u64) -> Self {
        self.0.limits.iterations = iterations;
        self
    }

    /// The bytes that exact elimination's tables may take.
    pub fn memory(self, memory: u64) -> Self {
        Self(Settings { memory, ..self.0 })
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

    /// Log Z or its Bethe estimate, unless the task was an assignment.
    pub fn log10_z(&self) -> Option<f64> {
        self.0.log10_z()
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
        Run(self.0.run.clone())
    }

    /// Writes the answer as `.MAR`, `.csv` or `.parquet`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Runner::new().within(|context| self.0.save(path.as_ref(), context))
    }

    /// Writes one self-contained HTML page, as `--report` does.
    pub fn save_report(&self, path: impl AsRef<Path>) -> Result<()> {
        Report::of_inference("a graph", &self.0).save(path.as_ref())
    }
}

impl Runner {
    /// Reads a graph.
    pub fn read_graph(&self, files: &GraphFiles) -> Result<Graph> {
        self.within(|context| Network::read(&files.0, context)).map(Graph)
    }

    /// Reads a file of evidence into a graph, in place of earlier evidence about the same variables.
    pub fn read_evidence(&self, graph: &mut Graph, path: impl AsRef<Path>) -> Result<()> {
        self.within(|context| graph.0.read_evidence(path.as_ref(), context)).map(|evidence| graph.0.observe(evidence))
    }

    /// Infers. Belief propagation continues from the graph's last messages, so after a small change of evidence it does
    /// little work.
    pub fn infer(&self, graph: &mut Graph, infer: &Infer) -> Result<Inferred> {
        self.within(|context| graph.0.infer(&infer.0, context)).map(Inferred)
    }
}
