//! Graphical models and their evidence.

use std::path::{Path, PathBuf};

use paceline_belief::read::{Coupling, Files};
use paceline_belief::{Finding, PairGraph};
use paceline_infer::Network;

use crate::{Error, Message, Result, Runner};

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
pub struct Graph(pub(crate) Network);

/// The files of a [`Graph`], as `paceline infer` takes them.
#[derive(Debug, Clone)]
#[must_use]
pub struct GraphFiles(pub(crate) Files);

/// What is known about one variable.
#[derive(Debug, Clone, Copy)]
pub enum Observation<'a> {
    /// Its state, by name.
    State(&'a str),
    /// A likelihood for each of its states.
    Weights(&'a [f64]),
}

/// Observations that have been checked against one [`Graph`], and suit no other.
#[derive(Debug, Clone, Default)]
pub struct Evidence(pub(crate) paceline_belief::Evidence);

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
        self.0.model.find_variable(name).map(|variable| variable as usize).map_err(Error::usage)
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
            return Err(Error::usage(format!("variable {variable} has {count} states, so there is no state {state}")));
        }
        self.0.observe([(variable as u32, Finding::State(state as u32))].into());
        Ok(())
    }

    /// The same by name.
    pub fn observe_named(&mut self, variable: &str, state: &str) -> Result<()> {
        let variable = self.variable(variable)?;
        self.observe(variable, self.0.model.find_state(variable as u32, state).map_err(Error::usage)? as usize)
    }

    /// Sets a likelihood for each of a variable's states, in place of any earlier evidence about it.
    pub fn observe_soft(&mut self, variable: usize, weights: &[f64]) -> Result<()> {
        self.0.states(variable)?;
        let finding = self.0.model.soft_finding(variable as u32, weights).map_err(Error::usage)?;
        self.0.observe(vec![(variable as u32, finding)]);
        Ok(())
    }

    /// Checks observations of named variables, for [`Self::observe_all`] or [`Runner::infer_given`].
    pub fn evidence<'a>(&self, named: impl IntoIterator<Item = (&'a str, Observation<'a>)>) -> Result<Evidence> {
        let model = &self.0.model;
        let finding = |(name, observation)| {
            let variable = model.find_variable(name)?;
            match observation {
                Observation::State(state) => Ok((variable, Finding::State(model.find_state(variable, state)?))),
                Observation::Weights(weights) => Ok((variable, model.soft_finding(variable, weights)?)),
            }
        };
        named.into_iter().map(finding).collect::<std::result::Result<_, String>>().map(Evidence).map_err(Error::usage)
    }

    /// Takes evidence, in place of any earlier evidence about the same variables.
    pub fn observe_all(&mut self, evidence: Evidence) {
        self.0.observe(evidence.0);
    }

    /// Drops all evidence.
    pub fn forget_all(&mut self) {
        self.0.forget_all();
    }

    /// Drops the evidence about a variable.
    pub fn forget(&mut self, variable: usize) {
        u32::try_from(variable).into_iter().for_each(|variable| self.0.forget(variable));
    }

    /// Drops the old messages, so that the next run starts afresh.
    pub fn reset_messages(&mut self) {
        self.0.messages = None;
    }

    /// The Potts matrix, row by row: e to the `strength` between equal states, and 1 between others.
    pub fn potts(states: usize, strength: f64) -> Result<Vec<f64>> {
        PairGraph::potts(states, strength).map_err(Error::usage)
    }

    /// Takes the warnings about its files, which else come with each inference.
    #[doc(hidden)]
    pub fn take_warnings(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.0.warnings)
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

    /// The words that mean a missing label, in place of the usual ones.
    pub fn missing(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.text.missing = paceline_files::MissingWords::given(&Vec::from_iter(words));
        self
    }

    /// The encoding of those of its files that have no byte-order mark, such as `windows-1252`.
    pub fn encoding(mut self, name: &str) -> Result<Self> {
        self.0.text.encoding = Some(paceline_files::Encoding::named(name).map_err(Error::usage)?);
        Ok(self)
    }

    /// An edge list's Potts strength.
    pub fn coupling(self, strength: f64) -> Self {
        Self(Files { coupling: Some(Coupling::Potts(strength)), ..self.0 })
    }

    /// Either of those, as `--coupling` takes it: a number, or else a file.
    #[doc(hidden)]
    pub fn coupling_text(self, text: &std::ffi::OsStr) -> Self {
        Self(Files { coupling: Some(Coupling::parse(text)), ..self.0 })
    }

    /// An edge list's shared matrix.
    pub fn coupling_file(self, path: impl Into<PathBuf>) -> Self {
        Self(Files { coupling: Some(Coupling::File(path.into())), ..self.0 })
    }
}

impl Runner {
    /// Reads a graph.
    pub fn read_graph(&self, files: &GraphFiles) -> Result<Graph> {
        self.within(|context| Network::read(&files.0, context)).map(Graph)
    }

    /// Reads a file of evidence into a graph, in place of earlier evidence about the same variables.
    pub fn read_evidence(&self, graph: &mut Graph, path: impl AsRef<Path>) -> Result<()> {
        self.evidence_in(graph, path).map(|evidence| graph.observe_all(evidence))
    }

    /// The evidence in a file, checked against a graph but not yet given to it.
    pub fn evidence_in(&self, graph: &Graph, path: impl AsRef<Path>) -> Result<Evidence> {
        self.within(|context| graph.0.read_evidence(path.as_ref(), context)).map(Evidence)
    }
}
