//! Cutset conditioning: fix a few variables so that the rest can be eliminated in little memory, and do that for each of
//! their assignments. It stays exact, and pays in time.

use std::borrow::Cow;

use paceline_runtime::{Progress, Worker};
use rayon::prelude::*;

use super::order::{self, Bounds, Order, entries};
use super::{Plan, cost_of};
use crate::factors::log_of;
use crate::mixture::Mixture;
use crate::{Error, Finding, Origin, Reduced, Result, Solution};

/// What setting up one bucket or one factor costs, in entries of cliques.
const SETUP_WORK: f64 = 200.0;
/// The cutset leaves room for this many eliminations at once.
const LEAST_AT_ONCE: f64 = 2.0;
/// The assignments are summed in batches of about this much work, whatever the threads.
const BATCH_WORK: f64 = 4e6;
/// The steps that go to finding a better order after each variable is fixed.
const REORDERING_EFFORT: f64 = 3e6;

/// A cutset, and a plan for the other variables.
pub struct Conditioning<'a> {
    reduced: &'a Reduced<'a>,
    cutset: Vec<u32>,
    assignments: u64,
    plan: Plan<'a>,
    /// That of one assignment.
    work: f64,
    /// How many eliminations fit in the memory together.
    at_once: usize,
}

impl<'a> Conditioning<'a> {
    /// One whose tables fit in `bytes`, and that visits at most `most_work` entries in all. The cutset may be empty.
    pub fn find(reduced: &'a Reduced<'a>, bytes: u64, most_work: f64) -> Option<Self> {
        let (graph, mut known, mut order) = (reduced.factors(), reduced.known.clone(), reduced.order.clone()?);
        let (states, joint) = (graph.state_counts(), reduced.problem.joint);
        let setup = SETUP_WORK * (order.variables.len() + graph.factors() / 4) as f64 + graph.tables.len() as f64;
        let (mut cutset, mut room) = (Vec::new(), bytes as f64);
        loop {
            let assignments = entries(&cutset, &states);
            if assignments * (order.work + setup) > most_work {
                return None;
            } else if order.bytes() <= room {
                let (work, at_once) = (order.work + setup, (bytes as f64 / order.bytes().max(1.0)) as usize);
                let plan = Plan::along(order, Cow::Borrowed(graph), known, reduced.problem.task, joint);
                return Some(Self { reduced, cutset, assignments: assignments as u64, plan, work, at_once });
            }
            let variable = most_relieving(&order, &states)?;
            cutset.push(variable);
            known.fixed[variable as usize] = Some(0);
            room = bytes as f64 / LEAST_AT_ONCE;
            order = order.without(variable, &states);
            let bounds = Bounds { work: order.work, entries: order.kept + order.largest, effort: REORDERING_EFFORT };
            order = order::find(&states, &known.free(), &known.scopes(graph, joint), bounds).unwrap_or(order);
        }
    }

    /// The most bytes that its tables take at once.
    pub fn bytes(&self) -> u64 {
        self.plan.bytes() * self.assignments.min(self.at_once as u64)
    }

    /// Runs it.
    pub fn solve(&self, worker: &Worker) -> Result<Solution> {
        if self.cutset.is_empty() {
            return Ok(self.reduced.restore(self.plan.solve(worker)?));
        }
        let (task, batch) = (self.reduced.problem.task, (BATCH_WORK / self.work).ceil() as u64);
        let sum_from = |start: u64| -> Result<Option<Solution>> {
            let (mut mixture, untraced) = (Mixture::new(task), Worker::alone());
            for number in start..self.assignments.min(start + batch) {
                worker.check_cancelled()?;
                match self.plan.solve_given(&self.assignment(number), &untraced) {
                    Err(Error::Impossible(_)) => {}
                    part => mixture.add(part?),
                }
            }
            Ok(mixture.whole())
        };
        // Where memory is no limit, longer waves leave the threads less idle.
        let threads = rayon::current_num_threads();
        let wave = if self.at_once >= 4 * threads { 4 * threads } else { self.at_once.min(threads) } as u64;
        let mut mixture = Mixture::new(task);
        for first in (0..self.assignments).step_by((wave * batch) as usize) {
            let end = self.assignments.min(first + wave * batch);
            let starts: Vec<u64> = (first..end).step_by(batch as usize).collect();
            let parts = worker.superstep("condition", cost_of((end - first) as f64 * self.work), || {
                starts.into_par_iter().map(sum_from).collect::<Result<Vec<_>>>()
            })?;
            parts.into_iter().flatten().for_each(|part| mixture.add(part));
            worker.report(Progress { stage: "condition", done: end, total: self.assignments, metric: None });
        }
        let whole = mixture.whole().ok_or(Error::Impossible(None))?;
        Ok(self.reduced.restore(Solution { origin: Origin::Cutset, ..whole }))
    }

    /// The cutset's assignment of this number.
    fn assignment(&self, mut number: u64) -> Vec<(u32, Finding)> {
        let finding = |&variable: &u32| {
            let count = u64::from(self.plan.states[variable as usize]);
            let state = number % count;
            number /= count;
            (variable, Finding::State(state as u32))
        };
        self.cutset.iter().map(finding).collect()
    }
}

/// The variable whose fixing shrinks the tables most, for the assignments that it adds.
fn most_relieving(order: &Order, states: &[u32]) -> Option<u32> {
    let mut held = vec![0.0; states.len()];
    for separator in &order.separators {
        let size = entries(separator, states);
        separator.iter().for_each(|&member| held[member as usize] += size);
    }
    let relief = |variable: u32| {
        let count = f64::from(states[variable as usize]);
        -log_of(1.0 - held[variable as usize] / order.kept * (1.0 - 1.0 / count)) / log_of(count)
    };
    order.variables.iter().copied().max_by(|&a, &b| relief(a).total_cmp(&relief(b)))
}
