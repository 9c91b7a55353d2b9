//! A question about a graph, and its answer.

use paceline_runtime::Worker;
use paceline_runtime::random::Stream;

use crate::factors::log_of;
use crate::pairwise::{self, Backend};
use crate::schedule::{Course, Limits, Rules, Schedule};
use crate::{Evidence, Graph, PairGraph, Result, general};

/// How many other starts a small model is given, and how long each has to settle.
const RESTARTS: u64 = 6;
const RESTART_ITERATIONS: u64 = 100;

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
    /// When to stop.
    pub limits: Limits,
    /// Messages of the same graph to start from.
    pub start: Option<&'a Messages>,
    /// Whether to return the messages. The compact kernels do so only on one rank.
    pub keep_messages: bool,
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
    /// None for exact elimination.
    pub schedule: Option<Schedule>,
    /// The iterations.
    pub course: Course,
    /// The last messages, if they were asked for.
    pub messages: Option<Messages>,
}

impl<'a> Problem<'a> {
    /// The marginals, with the default limits.
    pub fn new(graph: &'a Graph, evidence: &'a Evidence) -> Self {
        Self { graph, evidence, task: Task::Marginals, limits: Limits::default(), start: None, keep_messages: false }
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

    /// Runs three schedules, and then one of them from other starts. They may settle on different fixed points, and it keeps
    /// the one with the greatest Bethe log Z or the best assignment. If none settles, the marginals are the three schedules'
    /// mean over their later iterations.
    pub fn best_of_schedules(&self, worker: &Worker) -> Result<Solution> {
        let run = |problem: &Problem, schedule: Schedule| {
            general::solve(problem, self.rules(schedule), general::Unsettled::Mean, worker)
                .map(|solution| self.scored(solution))
        };
        let schedules = [Schedule::Node, Schedule::Residual, Schedule::Edge];
        let runs = schedules.into_iter().map(|schedule| run(self, schedule)).collect::<Result<Vec<_>>>()?;
        // The Bethe estimate means little away from a fixed point, but an assignment's weight is what it is.
        let is_sound = |run: &Solution| run.course.converged || self.task == Task::Map;
        let (mut best, noise) = (runs[0].clone(), 1e-6 + self.limits.tolerance);
        let mut consider = |run: Solution| {
            if is_sound(&run) && (!is_sound(&best) || run.log_value > best.log_value + noise) {
                best = run;
            }
        };
        runs[1..].iter().cloned().for_each(&mut consider);
        let limits = Limits { iterations: self.limits.iterations.min(RESTART_ITERATIONS), ..self.limits };
        for restart in 0..RESTARTS {
            consider(run(&Problem { start: Some(&self.leaning_start(restart)), limits, ..*self }, Schedule::Node)?);
        }
        if !is_sound(&best) {
            for (at, marginal) in best.marginals.iter_mut().enumerate() {
                *marginal = runs.iter().map(|run| run.marginals[at]).sum::<f64>() / runs.len() as f64;
            }
        }
        Ok(best)
    }

    /// Messages that lean towards one assignment: first to all variables alike, as attractive models settle, and then at random.
    fn leaning_start(&self, restart: u64) -> Messages {
        let (graph, stream) = (self.graph.as_factors(), Stream::new(0, restart, "restart"));
        let message = |&variable: &u32| {
            let states = graph.states(variable as usize) as u64;
            let favoured = if restart < 2 { restart * (states - 1) } else { stream.below(variable.into(), states) };
            (0..states).map(move |state| if state == favoured { 1.0 } else { 0.1 })
        };
        Messages(graph.scopes.iter().flat_map(message).collect())
    }

    fn rules(&self, schedule: Schedule) -> Rules {
        Rules { schedule, maximise: self.task == Task::Map, tolerance: self.limits.tolerance }
    }

    fn scored(&self, mut solution: Solution) -> Solution {
        if self.task == Task::Map && solution.assignment.len() == self.graph.variables() {
            let state = |variable: u32| solution.assignment[variable as usize] as usize;
            let findings = self.evidence.iter().map(|(variable, finding)| log_of(finding.weight(state(*variable))));
            solution.log_value = self.graph.log_weight(&solution.assignment) + findings.sum::<f64>();
        }
        solution
    }
}
