//! A problem with its evidence built in, and without the states that zeros rule out.
//!
//! In a pedigree most states go this way, and many factors turn out not to depend on some of their variables. Both make the
//! tables of every later method smaller.

use crate::exact::bucket::offsets;
use crate::exact::known::Known;
use crate::exact::order::{self, Bounds, Order};
use crate::{Error, FactorGraph, Graph, Problem, Result, Solution, Task};

/// The most passes over the factors in search of impossible states. Stopping early only leaves some in.
const PASSES: usize = 20;

/// An order is looked for up to this many entries, so as to say what exact elimination would need.
const ANY_ORDER: Bounds = Bounds { work: 1e36, entries: 1e30, effort: 5e7 };

/// A smaller problem with the same answer. Its variables keep their numbers.
pub struct Reduced<'a> {
    pub(crate) problem: Problem<'a>,
    pub(crate) graph: Graph,
    pub(crate) known: Known,
    /// The best order that was found, whatever its memory.
    pub(crate) order: Option<Order>,
    /// Each variable's remaining states, by their old numbers.
    kept: Vec<Vec<u32>>,
}

impl<'a> Reduced<'a> {
    /// Reduces a problem, and looks for an order of elimination.
    pub fn new(problem: &Problem<'a>) -> Result<Self> {
        let whole = problem.graph.as_factors();
        let mut log_priors = Known::new(&whole, problem.evidence)?.log_priors;
        rule_out_states(&whole, &mut log_priors);
        let remaining = |variable: usize| -> Vec<u32> {
            // The variables of a joint table keep all their states, so that it keeps its shape.
            let keeps_all = problem.joint.contains(&(variable as u32));
            let logs = (0..).zip(&log_priors[whole.state_range(variable)]);
            logs.filter(|(_, log)| keeps_all || log.is_finite()).map(|(state, _)| state).collect()
        };
        let kept: Vec<Vec<u32>> = (0..whole.variables()).map(remaining).collect();
        if let Some(variable) = kept.iter().position(Vec::is_empty) {
            return Err(Error::Impossible(Some(variable as u32)));
        }
        let mut graph = FactorGraph::new(&kept.iter().map(Vec::len).collect::<Vec<_>>()).map_err(Error::Model)?;
        graph.log_priors = places(&whole.state_starts, &kept).map(|place| log_priors[place]).collect();
        graph.log_scale = whole.log_scale;
        for factor in 0..whole.factors() {
            let (scope, table) = restricted(&whole, factor, &kept);
            graph.add(&scope, &table).map_err(|_| Error::Impossible(whole.scope(factor).last().copied()))?;
        }
        let known = Known::new(&graph, &Vec::new())?;
        let order = order::find(&graph.state_counts(), &known.free(), &known.scopes(&graph, problem.joint), ANY_ORDER);
        Ok(Self { problem: *problem, graph: Graph::Factors(graph), known, order, kept })
    }

    /// The bytes that exact elimination needs, if any order was found.
    pub fn exact_bytes(&self) -> Option<f64> {
        self.order.as_ref().map(Order::bytes)
    }

    pub(crate) fn factors(&self) -> &FactorGraph {
        let Graph::Factors(graph) = &self.graph else { unreachable!("`new` makes it of factors") };
        graph
    }

    /// The whole problem's answer, from the smaller one's.
    pub(crate) fn restore(&self, mut solution: Solution) -> Solution {
        if self.problem.task == Task::Marginals {
            let whole = self.problem.graph.as_factors();
            let mut marginals = vec![0.0; whole.log_priors.len()];
            let shares = places(&whole.state_starts, &self.kept).zip(&solution.marginals);
            shares.for_each(|(place, &share)| marginals[place] = share);
            solution.marginals = marginals;
        } else {
            solution.marginals.clear();
        }
        if self.problem.task != Task::Map {
            solution.assignment.clear();
        }
        solution.assignment.iter_mut().zip(&self.kept).for_each(|(state, kept)| *state = kept[*state as usize]);
        solution
    }
}

/// Where the kept states lie among all.
fn places(starts: &[usize], kept: &[Vec<u32>]) -> impl Iterator<Item = usize> {
    starts.iter().zip(kept).flat_map(|(start, states)| states.iter().map(move |&state| start + state as usize))
}

/// Arc consistency: a state is impossible if some factor is zero wherever it occurs among possible states.
fn rule_out_states(graph: &FactorGraph, log_priors: &mut [f64]) {
    let with_zeros: Vec<usize> = (0..graph.factors()).filter(|&factor| graph.table(factor).contains(&0.0)).collect();
    let (mut is_supported, mut states) = (vec![false; log_priors.len()], Vec::new());
    for _ in 0..PASSES {
        let mut has_changed = false;
        for &factor in &with_zeros {
            let ranges = || graph.scope(factor).iter().rev().map(|&variable| graph.state_range(variable as usize));
            for (mut index, _) in graph.table(factor).iter().enumerate().filter(|(_, entry)| **entry > 0.0) {
                states.clear();
                for range in ranges() {
                    states.push(range.start + index % range.len());
                    index /= range.len();
                }
                if states.iter().all(|&state| log_priors[state].is_finite()) {
                    states.iter().for_each(|&state| is_supported[state] = true);
                }
            }
            for state in ranges().flatten() {
                if !std::mem::take(&mut is_supported[state]) && log_priors[state].is_finite() {
                    (log_priors[state], has_changed) = (f64::NEG_INFINITY, true);
                }
            }
        }
        if !has_changed {
            break;
        }
    }
}

/// A factor over the kept states, without the variables that then make no difference to it.
fn restricted(graph: &FactorGraph, factor: usize, kept: &[Vec<u32>]) -> (Vec<u32>, Vec<f64>) {
    let mut scope = graph.scope(factor).to_vec();
    let indices = scope.iter().fold(vec![0], |indices, &variable| {
        let (count, states) = (graph.states(variable as usize), &kept[variable as usize]);
        indices.iter().flat_map(|index| states.iter().map(move |&state| index * count + state as usize)).collect()
    });
    let mut table: Vec<f64> = indices.into_iter().map(|index| graph.table(factor)[index]).collect();
    let mut stride = 1;
    for axis in (0..scope.len()).rev() {
        let count = kept[scope[axis] as usize].len();
        let block = count * stride;
        if table.chunks_exact(block).all(|block| block[stride..] == block[..block.len() - stride]) {
            let first_state = offsets([(table.len() / block, block), (stride, 1)].into_iter());
            table = first_state.into_iter().map(|index| table[index as usize]).collect();
            scope.remove(axis);
        } else {
            stride = block;
        }
    }
    (scope, table)
}
