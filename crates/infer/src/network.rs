//! A model in memory, which can be asked again as its evidence changes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use paceline_belief::read::{self, Files, Loaded};
use paceline_belief::{Evidence, FactorGraph, Finding, Graph, Messages, Model, Names, PairGraph, Problem, Shape};
use paceline_job::{Context, Error, Message, Rank, Result, counted, figure, message, option};

use crate::plan::{Outcome, Planner};
use crate::{Inferred, Method, Query, Settings, Task, output};

/// The standard error of a probability past which an answer draws a warning.
const NOISY: f64 = 0.05;

/// A model in memory, with its evidence and the messages of its last run.
#[derive(Debug, Clone)]
pub struct Network {
    /// The model.
    pub model: Arc<Model>,
    /// What is known, which starts as the graph's labels.
    pub(crate) evidence: Evidence,
    /// Changes to that since the last run. Applying each at once would take time in proportion to all evidence.
    changes: BTreeMap<u32, Vec<Finding>>,
    /// What a run with a warm start continues from.
    pub messages: Option<Messages>,
    /// What reading it found that the user should know.
    pub warnings: Vec<Message>,
}

impl From<Loaded> for Network {
    fn from(Loaded { model, labels, warnings }: Loaded) -> Self {
        Self { evidence: labels, warnings, ..model.into() }
    }
}

impl From<Model> for Network {
    fn from(model: Model) -> Self {
        Self {
            model: Arc::new(model),
            evidence: Vec::new(),
            changes: BTreeMap::new(),
            messages: None,
            warnings: Vec::new(),
        }
    }
}

impl Network {
    /// From variables with these numbers of states, and scopes with their tables.
    pub fn from_factors<'a>(
        states: &[usize],
        factors: impl IntoIterator<Item = (&'a [u32], &'a [f64])>,
    ) -> Result<Self> {
        let mut graph = FactorGraph::new(states).map_err(Error::data)?;
        for (index, (scope, table)) in factors.into_iter().enumerate() {
            graph.add(scope, table).map_err(|problem| Error::data(format!("factor {index}: {problem}")))?;
        }
        Ok(Model { graph: graph.into(), names: Names::default() }.into())
    }

    /// From a row of priors for each node, edges, and a matrix for all of them or for each.
    pub fn from_edges(states: usize, priors: Vec<f64>, edges: Vec<[u32; 2]>, matrices: Vec<f64>) -> Result<Self> {
        let graph =
            PairGraph::new((priors.len() / states.max(1), states), priors, edges, matrices).map_err(Error::data)?;
        Ok(Model { graph: Graph::Pairs(graph), names: Names::default() }.into())
    }

    /// How many states a variable has, if there is one of this number.
    pub fn states(&self, variable: usize) -> Result<usize> {
        match self.model.graph.variables() {
            count if variable < count => Ok(self.model.graph.state_range(variable).len()),
            count => Err(Error::usage(format!("there is no variable {variable}; the {count} are numbered from 0"))),
        }
    }

    /// Replaces the evidence about the variables that this names.
    pub fn observe(&mut self, evidence: Evidence) {
        evidence.iter().for_each(|(variable, _)| self.forget(*variable));
        evidence.into_iter().for_each(|(variable, finding)| self.changes.entry(variable).or_default().push(finding));
    }

    /// Drops the evidence about a variable.
    pub fn forget(&mut self, variable: u32) {
        self.changes.insert(variable, Vec::new());
    }

    /// Drops all evidence.
    pub fn forget_all(&mut self) {
        (self.evidence, self.changes) = Default::default();
    }

    /// Multiplies the evidence by more.
    pub(crate) fn add(&mut self, evidence: Evidence) {
        self.evidence.extend(evidence);
    }

    pub(crate) fn observed(&self) -> usize {
        self.evidence.len()
    }

    /// Reads one.
    pub fn read(files: &Files, context: &Context<'_>) -> Result<Self> {
        context.alone().run(|rank| Ok(files.read(&rank.worker)?.into()))
    }

    /// Reads a file of evidence about it.
    pub fn read_evidence(&self, path: &Path, context: &Context<'_>) -> Result<Evidence> {
        context.alone().run(|rank| Ok(read::evidence(path, &self.model, &rank.worker)?))
    }

    pub(crate) fn apply_changes(&mut self) {
        self.evidence.retain(|(variable, _)| !self.changes.contains_key(variable));
        let changes = std::mem::take(&mut self.changes).into_iter();
        self.evidence.extend(
            changes.flat_map(|(variable, findings)| findings.into_iter().map(move |finding| (variable, finding))),
        );
    }

    /// Solves it from the messages that it holds, and keeps the new ones.
    pub fn infer(&mut self, settings: &Settings, context: &Context<'_>) -> Result<Inferred> {
        self.apply_changes();
        let mut inferred = context.run(|rank| self.solve(settings, None, true, (context, rank)))?;
        self.messages = inferred.solution.messages.take().or(self.messages.take());
        Ok(inferred)
    }

    pub(crate) fn solve(
        &self,
        settings: &Settings,
        out: Option<&Path>,
        keep_messages: bool,
        (context, rank): (&Context<'_>, &Rank<'_>),
    ) -> Result<Inferred> {
        let (model, mut warnings, shape) = (&self.model, self.warnings.clone(), Shape::of(&self.model.graph));
        let Settings { task, limits, .. } = *settings;
        let query = Query::new(settings, model)?;
        let problem = Problem {
            graph: &model.graph,
            evidence: &self.evidence,
            task: task.into(),
            joint: query.joint(),
            limits,
            start: self.messages.as_ref(),
            keep_messages,
        };
        let plan = Planner { problem, model, settings, choice: &context.device, rank, is_impossible: false.into() };
        let Outcome { solution, device, is_exact, exact_bytes } = plan.solve(&mut warnings)?;
        let course = &solution.course;
        // A join graph that `auto` keeps has been checked against particles, so its last digits need no warning.
        let is_checked = solution.bounds.is_some() && settings.method == Method::Auto && course.residual() < 1e-3;
        if !course.converged && !is_checked {
            let (iterations, residual) =
                (counted(course.iterations.len() as u64, "iteration"), figure(course.residual()));
            warnings.push(message!(
                "belief propagation did not converge in {iterations}: a message still changes by {residual}, so the answer may be far off; try more ",
                option("iterations"),
                ", more ",
                option("damping"),
                ", or ",
                option("method").with(Method::Exact)
            ));
        }
        if let Some(error) = solution.standard_error.filter(|&error| error > NOISY && task != Task::LogZ) {
            warnings.push(message!(
                format!(
                    "the probabilities have a standard error of {}, so they may be far off; give more ",
                    figure(error)
                ),
                option("memory")
            ));
        }
        if let Some(path) = out.filter(|_| rank.worker.rank() == 0) {
            rank.worker.superstep("write", output::cost(&shape, task), || {
                output::write(path, model, task, &query, &solution)
            })?;
        }
        let run = rank.finish("infer", &device, (shape.variables, shape.mean_states().round() as usize), warnings)?;
        Ok(Inferred {
            model: Arc::clone(model),
            settings: settings.clone(),
            observed: self.evidence.len(),
            solution,
            query,
            is_exact,
            exact_bytes,
            run,
        })
    }
}
