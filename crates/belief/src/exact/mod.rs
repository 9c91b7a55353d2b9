//! Exact inference on the junction tree of an order of elimination.
//!
//! Going up, each variable's bucket of tables is summed into a table over its separator, which joins the bucket of the
//! separator's first variable. Going down, the same tables carry what the rest of the model says back to their senders.

mod bucket;
mod order;

use std::borrow::Cow;

use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

use self::bucket::{Clique, Table};
use self::order::{Bounds, Order};
use crate::factors::{greatest, likeliest, log_of};
use crate::schedule::Course;
use crate::{Error, FactorGraph, Problem, Result, Solution, Task};

/// Cliques are traced, and a request to stop is heeded, after about this many entries.
const BATCH: f64 = 2e7;

/// An order of elimination for a problem, and what it will cost.
pub struct Plan<'a> {
    graph: Cow<'a, FactorGraph>,
    task: Task,
    log_priors: Vec<f64>,
    /// The state of each variable that has only one left.
    fixed: Vec<Option<u32>>,
    states: Vec<u32>,
    /// Each free variable's turn.
    turns: Vec<u32>,
    order: Order,
}

impl<'a> Plan<'a> {
    /// A plan whose tables fit in `bytes` and whose cliques have at most `work` entries in all, if one is found.
    pub fn find(problem: &Problem<'a>, bytes: u64, work: f64) -> Result<Option<Self>> {
        let graph = problem.graph.as_factors();
        let log_priors = graph.log_priors_given(problem.evidence);
        let mut fixed = Vec::with_capacity(graph.variables());
        for variable in 0..graph.variables() {
            let mut possible = (0..).zip(&log_priors[graph.state_range(variable)]).filter(|(_, log)| log.is_finite());
            let (first, _) = possible.next().ok_or(Error::Impossible(Some(variable as u32)))?;
            fixed.push(possible.next().is_none().then_some(first));
        }
        let is_free = |variable: &u32| fixed[*variable as usize].is_none();
        let states: Vec<u32> = (0..graph.variables()).map(|variable| graph.states(variable) as u32).collect();
        let free: Vec<u32> = (0..graph.variables() as u32).filter(is_free).collect();
        let scopes: Vec<Vec<u32>> =
            (0..graph.factors()).map(|factor| graph.scope(factor).iter().copied().filter(is_free).collect()).collect();
        let bounds = Bounds { work, entries: bytes as f64 / 8.0 };
        let Some(mut order) = order::find(&states, &free, scopes.iter().map(Vec::as_slice), bounds) else {
            return Ok(None);
        };
        let mut turns = vec![0; graph.variables()];
        order.variables.iter().zip(0..).for_each(|(&variable, turn)| turns[variable as usize] = turn);
        order
            .separators
            .iter_mut()
            .for_each(|separator| separator.sort_unstable_by_key(|&variable| turns[variable as usize]));
        Ok(Some(Self { graph, task: problem.task, log_priors, fixed, states, turns, order }))
    }

    /// The bytes of its tables.
    pub fn bytes(&self) -> u64 {
        (8.0 * (self.order.kept + self.order.largest)) as u64
    }

    /// The work of one pass. Marginals take two.
    pub fn cost(&self) -> Cost {
        cost_of(self.order.work)
    }

    /// Runs it.
    pub fn solve(&self, worker: &Worker) -> Result<Solution> {
        let Order { variables, separators, .. } = &self.order;
        let (mut buckets, mut log_value) =
            worker.superstep("layout", Cost::of(self.graph.tables.len() as u64, 20, 16), || self.buckets())?;
        let factor_counts: Vec<usize> = buckets.iter().map(Vec::len).collect();
        // Where each turn's table went, and what was taken out of it.
        let mut sent = Vec::with_capacity(variables.len());
        self.each_turn("eliminate", 0..variables.len(), worker, |turn| {
            let (clique, tables) =
                (Clique::new(variables[turn], &separators[turn], &buckets[turn], &self.states), &buckets[turn]);
            let (mut logs, tiles) = (vec![0.0; clique.separator_size()], 32);
            let pieces = logs.par_chunks_mut(tiles * clique.tile()).enumerate();
            pieces.for_each(|(index, out)| clique.eliminate(tables, self.task == Task::Map, index * tiles, out));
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
        let mut solution =
            Solution { log_value, course: Course { converged: true, ..Course::default() }, ..Solution::default() };
        if self.task == Task::Map {
            solution.assignment = self.trace_back(&buckets);
        } else if self.task == Task::Marginals {
            let mut marginals = vec![0.0; self.log_priors.len()];
            for (start, state) in self.graph.state_starts.iter().zip(&self.fixed) {
                state.iter().for_each(|&state| marginals[start + state as usize] = 1.0);
            }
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

    /// Each turn's priors and factors, cut down to the free variables, and the logarithm of all that has none.
    fn buckets(&self) -> Result<(Vec<Vec<Table>>, f64)> {
        let graph = &*self.graph;
        let prior = |&variable: &u32| {
            vec![Table { scope: vec![variable], logs: self.log_priors[graph.state_range(variable as usize)].to_vec() }]
        };
        let mut buckets: Vec<Vec<Table>> = self.order.variables.iter().map(prior).collect();
        let fixed = graph
            .state_starts
            .iter()
            .zip(&self.fixed)
            .filter_map(|(start, state)| Some(self.log_priors[start + (*state)? as usize]));
        let mut constant = graph.log_scale + fixed.sum::<f64>();
        for factor in 0..graph.factors() {
            let (mut free, mut start, mut stride) = (Vec::new(), 0, 1);
            for &variable in graph.scope(factor).iter().rev() {
                match self.fixed[variable as usize] {
                    Some(state) => start += stride * state as usize,
                    None => free.push((self.turns[variable as usize], variable, stride)),
                }
                stride *= graph.states(variable as usize);
            }
            free.sort_unstable();
            let offsets = free.iter().fold(vec![start], |offsets, &(_, variable, stride)| {
                offsets
                    .iter()
                    .flat_map(|offset| (0..graph.states(variable as usize)).map(move |state| offset + state * stride))
                    .collect()
            });
            let logs: Vec<f64> = offsets.into_iter().map(|offset| log_of(graph.table(factor)[offset])).collect();
            match free.first() {
                Some(&(turn, ..)) => {
                    buckets[turn as usize].push(Table { scope: free.iter().map(|pair| pair.1).collect(), logs })
                }
                None if logs[0].is_finite() => constant += logs[0],
                None => return Err(Error::Impossible(graph.scope(factor).last().copied())),
            }
        }
        Ok((buckets, constant))
    }

    /// Gives each variable, last turn first, its best state given the later ones.
    fn trace_back(&self, buckets: &[Vec<Table>]) -> Vec<u32> {
        let mut assignment: Vec<u32> = self.fixed.iter().map(|state| state.unwrap_or(0)).collect();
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
fn cost_of(entries: f64) -> Cost {
    Cost::of(entries as u64, 40, 16)
}
