//! Exact inference on the junction tree of an order of elimination.
//!
//! Going up, each variable's bucket of tables is summed into a table over its separator, which joins the bucket of the
//! separator's first variable. Going down, the same tables carry what the rest of the model says back to their senders.

pub(crate) mod bucket;
mod cutset;
pub(crate) mod known;
mod lanes;
pub(crate) mod order;

use std::borrow::Cow;

use paceline_runtime::{Cost, Progress, Worker};

use self::bucket::{Clique, Table};
pub use self::cutset::Conditioning;
use self::known::{Known, turns_of};
pub use self::lanes::{Compiled, LANES, Workspace};
use self::order::{Bounds, Order};
use crate::factors::{greatest, likeliest, weight_of};
use crate::{Error, Evidence, FactorGraph, Origin, Problem, Result, Solution, Task};

/// Cliques are traced, and a request to stop is heeded, after about this many entries.
const BATCH: f64 = 2e7;

/// An order of elimination for a problem, and what it will cost.
pub struct Plan<'a> {
    graph: Cow<'a, FactorGraph>,
    task: Task,
    joint: &'a [u32],
    known: Known,
    states: Vec<u32>,
    /// Each free variable's turn.
    turns: Vec<u32>,
    order: Order,
}

impl<'a> Plan<'a> {
    /// A plan whose tables fit in `bytes` and whose cliques have at most `work` entries in all, if one is found.
    pub fn find(problem: &Problem<'a>, bytes: u64, work: f64) -> Result<Option<Self>> {
        let graph = problem.graph.as_factors();
        let known = Known::new(&graph, problem.evidence)?;
        let bounds = Bounds { work, entries: bytes as f64 / 8.0, effort: f64::INFINITY };
        let order = order::find(&graph.state_counts(), &known.free(), &known.scopes(&graph, problem.joint), bounds);
        Ok(order.map(|order| Self::along(order, graph, known, problem.task, problem.joint)))
    }

    /// `order` holds the variables that are free in `known`.
    fn along(mut order: Order, graph: Cow<'a, FactorGraph>, known: Known, task: Task, joint: &'a [u32]) -> Self {
        let turns = turns_of(&order.variables, graph.variables());
        for separator in &mut order.separators {
            separator.sort_unstable_by_key(|&variable| turns[variable as usize]);
        }
        Self { states: graph.state_counts(), graph, task, joint, known, turns, order }
    }

    /// The bytes of its tables.
    pub fn bytes(&self) -> u64 {
        self.order.bytes() as u64
    }

    /// The work of one pass. Marginals take two.
    pub fn cost(&self) -> Cost {
        cost_of(self.order.work)
    }

    /// Runs it.
    pub fn solve(&self, worker: &Worker) -> Result<Solution> {
        self.solve_known(&self.known, worker)
    }

    /// Runs it with other evidence in place of the problem's. That has to fix every variable that the problem's fixed.
    pub fn solve_given(&self, evidence: &Evidence, worker: &Worker) -> Result<Solution> {
        let mut known = Known::new(&self.graph, evidence)?;
        self.order.variables.iter().for_each(|&variable| known.fixed[variable as usize] = None);
        self.solve_known(&known, worker)
    }

    fn solve_known(&self, known: &Known, worker: &Worker) -> Result<Solution> {
        let (graph, Order { variables, separators, .. }) = (&*self.graph, &self.order);
        let (mut buckets, mut log_value) =
            worker
                .superstep("layout", Cost::of(graph.tables.len() as u64, 20, 16), || known.buckets(graph, variables))?;
        let factor_counts: Vec<usize> = buckets.iter().map(Vec::len).collect();
        // The joint table is a child that says nothing on the way up, and so receives its own distribution on the way down.
        let (scope, joint_places) = known.cut(graph, self.joint, &self.turns);
        let joint_turn = scope.first().map(|&first| self.turns[first as usize] as usize);
        if let Some(turn) = joint_turn {
            buckets[turn].push(Table { scope, logs: vec![0.0; joint_places.len()] });
        }
        // Where each turn's table went, and what was taken out of it.
        let mut sent = Vec::with_capacity(variables.len());
        self.each_turn("eliminate", 0..variables.len(), worker, |turn| {
            let clique = Clique::new(variables[turn], &separators[turn], &buckets[turn], &self.states);
            let mut logs = clique.eliminate(&buckets[turn], self.task == Task::Map);
            let most = greatest(&logs);
            if most == f64::NEG_INFINITY {
                return Err(Error::Impossible(Some(variables[turn])));
            }
            logs.iter_mut().for_each(|log| *log -= most);
            log_value += most;
            let parent = separators[turn].first().map(|&first| self.turns[first as usize] as usize);
            sent.push((parent.map(|parent| (parent, buckets[parent].len())), most));
            parent
                .into_iter()
                .zip([logs])
                .for_each(|(parent, logs)| buckets[parent].push(Table { scope: separators[turn].clone(), logs }));
            if self.task == Task::LogZ {
                buckets[turn] = Vec::new();
            }
            Ok(())
        })?;
        let mut solution = Solution { log_value, ..Solution::settled(Origin::Elimination) };
        if self.task == Task::Map {
            solution.assignment = self.trace_back(&buckets, known.assignment());
        } else if self.task == Task::Marginals {
            let mut marginals = known.marginals(graph);
            self.each_turn("distribute", (0..variables.len()).rev(), worker, |turn| {
                let (place, most) = sent[turn];
                let mut outside =
                    place.map_or(vec![0.0], |(parent, index)| std::mem::take(&mut buckets[parent][index]).logs);
                outside.iter_mut().for_each(|log| *log -= most);
                let marginal = &mut marginals[self.graph.state_range(variables[turn] as usize)];
                let clique = Clique::new(variables[turn], &separators[turn], &buckets[turn], &self.states);
                clique.distribute(&mut buckets[turn], factor_counts[turn], &outside, marginal);
                let sum: f64 = marginal.iter().sum();
                marginal.iter_mut().for_each(|entry| *entry /= sum);
                Ok(())
            })?;
            solution.marginals = marginals;
            solution.joint = graph.empty_joint(self.joint);
            if !self.joint.is_empty() {
                let logs = joint_turn.map_or(&[0.0][..], |turn| &buckets[turn][factor_counts[turn]].logs);
                joint_places
                    .iter()
                    .zip(logs)
                    .for_each(|(&place, &log)| solution.joint[place as usize] = weight_of(log));
            }
        }
        Ok(solution)
    }

    fn each_turn(
        &self,
        phase: &'static str,
        turns: impl Iterator<Item = usize>,
        worker: &Worker,
        mut visit: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let (mut turns, mut done) = (turns.peekable(), 0.0);
        while turns.peek().is_some() {
            done += worker.superstep(phase, Cost::default(), || -> Result<f64> {
                let mut entries = 0.0;
                while let Some(turn) = turns.next_if(|_| entries < BATCH) {
                    visit(turn)?;
                    let clique = self.order.separators[turn].iter().chain([&self.order.variables[turn]]);
                    entries += clique.map(|&member| f64::from(self.states[member as usize])).product::<f64>();
                }
                worker.charge(cost_of(entries));
                Ok(entries)
            })?;
            worker.report(Progress { stage: phase, done: done as u64, total: self.order.work as u64, metric: None });
        }
        Ok(())
    }

    /// Gives each variable, last turn first, its best state given the later ones.
    fn trace_back(&self, buckets: &[Vec<Table>], mut assignment: Vec<u32>) -> Vec<u32> {
        for (&variable, tables) in self.order.variables.iter().zip(buckets).rev() {
            let mut logs = vec![0.0; self.states[variable as usize] as usize];
            for table in tables {
                let rest = table.scope[1..].iter().fold(0, |at, &member| {
                    at * self.states[member as usize] as usize + assignment[member as usize] as usize
                });
                let stride = table.logs.len() / logs.len();
                logs.iter_mut().enumerate().for_each(|(state, log)| *log += table.logs[state * stride + rest]);
            }
            assignment[variable as usize] = likeliest(&logs) as u32;
        }
        assignment
    }
}

/// An entry takes an exponential and a few additions, and is read from about two tables.
pub(crate) fn cost_of(entries: f64) -> Cost {
    Cost::of(entries as u64, 40, 16)
}
