//! A factor graph under evidence: which variables are still free, and its tables cut down to those.

use super::bucket::{Table, offsets};
use crate::factors::log_of;
use crate::{Error, Evidence, FactorGraph, Result};

/// What the priors and the evidence say of single variables.
#[derive(Clone)]
pub struct Known {
    pub log_priors: Vec<f64>,
    /// The state of each variable that has only one left.
    pub fixed: Vec<Option<u32>>,
}

impl Known {
    pub fn new(graph: &FactorGraph, evidence: &Evidence) -> Result<Self> {
        let log_priors = graph.log_priors_given(evidence);
        let mut fixed = Vec::with_capacity(graph.variables());
        for variable in 0..graph.variables() {
            let mut possible = (0..).zip(&log_priors[graph.state_range(variable)]).filter(|(_, log)| log.is_finite());
            let (first, _) = possible.next().ok_or(Error::Impossible(Some(variable as u32)))?;
            fixed.push(possible.next().is_none().then_some(first));
        }
        Ok(Self { log_priors, fixed })
    }

    pub fn free(&self) -> Vec<u32> {
        (0..).zip(&self.fixed).filter(|(_, state)| state.is_none()).map(|(variable, _)| variable).collect()
    }

    /// The free variables of each factor, and those of a `joint` table, which has to lie within one clique too.
    pub fn scopes(&self, graph: &FactorGraph, joint: &[u32]) -> Vec<Vec<u32>> {
        let free = |scope: &[u32]| scope.iter().copied().filter(|&at| self.fixed[at as usize].is_none()).collect();
        (0..graph.factors()).map(|factor| graph.scope(factor)).chain([joint]).map(free).collect()
    }

    /// Marginals in which only the fixed variables are filled in.
    pub fn marginals(&self, graph: &FactorGraph) -> Vec<f64> {
        let mut marginals = vec![0.0; self.log_priors.len()];
        for (start, state) in graph.state_starts.iter().zip(&self.fixed) {
            state.iter().for_each(|&state| marginals[start + state as usize] = 1.0);
        }
        marginals
    }

    /// An assignment in which only they are.
    pub fn assignment(&self) -> Vec<u32> {
        self.fixed.iter().map(|state| state.unwrap_or(0)).collect()
    }

    /// The free variables of a table over `scope` in the order of their turns, and where each of their combinations lies in it.
    pub fn cut(&self, graph: &FactorGraph, scope: &[u32], turns: &[u32]) -> (Vec<u32>, Vec<u32>) {
        let (mut free, mut start, mut stride) = (Vec::new(), 0, 1);
        for &variable in scope.iter().rev() {
            match self.fixed[variable as usize] {
                Some(state) => start += stride as u32 * state,
                None => free.push((variable, stride)),
            }
            stride *= graph.states(variable as usize);
        }
        free.sort_unstable_by_key(|&(variable, _)| turns[variable as usize]);
        let mut places = offsets(free.iter().map(|&(variable, stride)| (graph.states(variable as usize), stride)));
        places.iter_mut().for_each(|place| *place += start);
        (free.into_iter().map(|(variable, _)| variable).collect(), places)
    }

    /// The prior and the factors of each free variable in `sequence`, and the logarithm of all that has no free variable.
    pub fn buckets(&self, graph: &FactorGraph, sequence: &[u32]) -> Result<(Vec<Vec<Table>>, f64)> {
        let turns = turns_of(sequence, graph.variables());
        let prior = |&variable: &u32| {
            vec![Table { scope: vec![variable], logs: self.log_priors[graph.state_range(variable as usize)].to_vec() }]
        };
        let mut buckets: Vec<Vec<Table>> = sequence.iter().map(prior).collect();
        let fixed = graph.state_starts.iter().zip(&self.fixed);
        let fixed = fixed.filter_map(|(start, state)| Some(self.log_priors[start + (*state)? as usize]));
        let mut constant = graph.log_scale + fixed.sum::<f64>();
        for factor in 0..graph.factors() {
            let ((scope, places), table) = (self.cut(graph, graph.scope(factor), &turns), graph.table(factor));
            let mut logs: Vec<f64> = places.into_iter().map(|place| table[place as usize]).collect();
            logs.iter_mut().for_each(|entry| *entry = log_of(*entry));
            match scope.first() {
                Some(&first) => buckets[turns[first as usize] as usize].push(Table { scope, logs }),
                None if logs[0].is_finite() => constant += logs[0],
                None => return Err(Error::Impossible(graph.scope(factor).last().copied())),
            }
        }
        Ok((buckets, constant))
    }
}

/// Each variable's position in `sequence`, or 0.
pub fn turns_of(sequence: &[u32], variables: usize) -> Vec<u32> {
    let mut turns = vec![0; variables];
    sequence.iter().zip(0..).for_each(|(&variable, turn)| turns[variable as usize] = turn);
    turns
}
