//! A question about a graph, and its answer.

use paceline_runtime::Worker;

use crate::factors::log_of;
use crate::pairwise::{self, Backend};
use crate::schedule::{Course, Limits, Rules, Schedule};
use crate::{Evidence, Graph, PairGraph, Result, general};

/// What to find.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Task {
    /// Each variable's distribution, and log Z.
    #[default]
    Marginals,
    /// The most probable assignment of all variables.
    Map,
    /// Log Z alone. In a Bayesian network, Z is the probability of the evidence.
    LogZ,
}

/// The messages at the end of a run: a distribution for each link in order, from its factor to its variable.
#[derive(Debug, Clone, Default)]
pub struct Messages(pub(crate) Vec<f32>);

/// A question about a graph. Solve it on a job's threads.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The model.
    pub graph: &'a Graph,
    /// What is known.
    pub evidence: &'a Evidence,
    /// What to find.
    pub task: Task,
    /// Distinct variables whose joint table is wanted with the marginals. Belief propagation gives none.
    pub joint: &'a [u32],
    /// When to stop.
    pub limits: Limits,
    /// Messages of the same graph to start from.
    pub start: Option<&'a Messages>,
    /// Whether to return the messages. The compact kernels do so only on one rank.
    pub keep_messages: bool,
}

/// The kind of method that gave an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Origin {
    /// Belief propagation.
    #[default]
    Propagation,
    /// Exact elimination.
    Elimination,
    /// The same, for each assignment of a cutset.
    Cutset,
    /// Iterative join-graph propagation.
    JoinGraph,
    /// Particles that mini-buckets guide.
    MiniBucket,
}

/// The answer to a [`Problem`]. Of several ranks, only the first is sure to hold marginals and an assignment.
#[derive(Debug, Clone, Default)]
pub struct Solution {
    /// Every variable's distribution, one after another, if that was the task.
    pub marginals: Vec<f64>,
    /// Every variable's state, if that was the task.
    pub assignment: Vec<u32>,
    /// The natural logarithm of Z or its Bethe estimate; for an assignment, of that assignment's weight.
    pub log_value: f64,
    /// The joint table that was asked for. Its last variable varies fastest.
    pub joint: Vec<f64>,
    /// What gave the answer.
    pub origin: Origin,
    /// The least and the most that the natural logarithm of Z can be, where an approximation knows.
    pub bounds: Option<[f64; 2]>,
    /// If particles gave the answer: the root mean square of the probabilities' standard errors, or that of log Z alone.
    pub standard_error: Option<f64>,
    /// How many fixed points of belief propagation carry weight in it, where several starts were tried.
    pub fixed_points: usize,
    /// That of belief propagation.
    pub schedule: Option<Schedule>,
    /// The iterations.
    pub course: Course,
    /// The last messages, if they were asked for.
    pub messages: Option<Messages>,
}

impl Solution {
    /// An empty one, of a method that has no iterations.
    pub(crate) fn settled(origin: Origin) -> Self {
        Self { origin, course: Course { converged: true, ..Course::default() }, ..Self::default() }
    }
}

impl<'a> Problem<'a> {
    /// The marginals, with the default limits.
    pub fn new(graph: &'a Graph, evidence: &'a Evidence) -> Self {
        Self {
            graph,
            evidence,
            task: Task::Marginals,
            joint: &[],
            limits: Limits::default(),
            start: None,
            keep_messages: false,
        }
    }

    /// The graph, if the compact kernels can take it.
    pub fn compact(&self) -> Option<&'a PairGraph> {
        match self.graph {
            Graph::Pairs(graph) if pairwise::suits(graph) => Some(graph),
            _ => None,
        }
    }

    /// Runs one schedule. Given a `backend`, a graph that suits the compact kernels runs on it.
    pub fn propagate(&self, schedule: Schedule, backend: Option<&dyn Backend>, worker: &Worker) -> Result<Solution> {
        let solution = match self.compact().zip(backend).filter(|_| schedule != Schedule::Residual) {
            Some((graph, backend)) => pairwise::solve(self, graph, self.rules(schedule), backend, worker)?,
            None => general::solve(self, self.rules(schedule), general::Unsettled::Last, worker)?,
        };
        Ok(self.scored(solution))
    }

    pub(crate) fn rules(&self, schedule: Schedule) -> Rules {
        Rules { schedule, maximise: self.task == Task::Map, tolerance: self.limits.tolerance }
    }

    pub(crate) fn scored(&self, mut solution: Solution) -> Solution {
        if self.task == Task::Map && solution.assignment.len() == self.graph.variables() {
            let state = |variable: u32| solution.assignment[variable as usize] as usize;
            let findings = self.evidence.iter().map(|(variable, finding)| log_of(finding.weight(state(*variable))));
            solution.log_value = self.graph.log_weight(&solution.assignment) + findings.sum::<f64>();
        }
        solution
    }
}
