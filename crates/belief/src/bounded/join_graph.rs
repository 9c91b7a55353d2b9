//! Passing messages among mini-buckets.
//!
//! Splitting a bucket gives each of its mini-buckets a copy of the variable. What remains is a junction tree, which is solved
//! exactly, and each copy has a *shift*: a table over it alone, through which the other copies are heard. The two [`Rule`]s
//! differ only in how they set the shifts, and in the power that a mini-bucket is summed at.

use std::ops::Range;

use super::partition::Partition;
use crate::exact::bucket::{Clique, Table};
use crate::exact::known::turns_of;
use crate::factors::{greatest, log_of, weight_of};
use crate::{Error, Reduced, Result};

/// A copy's marginal counts as at least e to this. Shifts stay finite, so a zero in a message is always a deduction.
const LEAST_LOG: f64 = -60.0;

/// How the copies of a variable are made to agree.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// Weighted mini-buckets (Liu and Ihler, 2011). A bucket's weights add up to the temperature and its shifts to zero, so
    /// by Hölder's inequality a pass bounds log Z from above. A low temperature bounds the best assignment instead.
    Bound { temperature: f64 },
    /// Iterative join-graph propagation (Mateescu, Kask, Gogate and Dechter, 2010). A shift is the product of what the other
    /// copies say, and a pass gives the Bethe estimate of the join graph.
    Propagate,
}

/// A mini-bucket. Variables go by their turns.
pub struct Cluster {
    turn: u32,
    separator: Vec<u32>,
    /// Its shift, its factors, and then its children's messages.
    pub tables: Vec<Table>,
    children: Vec<usize>,
    /// The cluster that takes its message, and the place among that one's tables.
    pub parent: Option<(usize, usize)>,
    weight: f64,
    /// What was taken out of its message to make the greatest entry 0.
    removed: f64,
    /// What the rest of the tree says of its separator. It is empty before the first pass down.
    outside: Vec<f64>,
}

/// A problem's mini-buckets along one order.
pub struct JoinGraph {
    /// The variable of each turn, and its number of states.
    pub sequence: Vec<u32>,
    pub states: Vec<u32>,
    pub clusters: Vec<Cluster>,
    /// Each turn's clusters.
    pub buckets: Vec<Range<usize>>,
    /// The logarithm of all that has no free variable.
    pub constant: f64,
    /// The entries of all clusters.
    pub work: f64,
    rule: Rule,
}

impl Cluster {
    fn clique(&self, states: &[u32]) -> Clique {
        Clique::new(self.turn, &self.separator, &self.tables, states).raised_to(1.0 / self.weight)
    }

    /// The logarithms of its copy's marginal.
    fn log_marginal(&mut self, states: &[u32]) -> Vec<f64> {
        let clique = self.clique(states);
        let mut logs = clique.eliminate(&self.tables, true);
        self.outside.resize(logs.len(), 0.0);
        logs.iter_mut().zip(&self.outside).for_each(|(log, outside)| *log += outside);
        let (most, mut marginal) = (greatest(&logs), vec![0.0; states[self.turn as usize] as usize]);
        if most.is_finite() {
            self.outside.iter_mut().for_each(|log| *log -= most);
            let no_children = self.tables.len();
            clique.distribute(&mut self.tables, no_children, &self.outside, &mut marginal);
        }
        let sum = marginal.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        marginal.iter().map(|share| log_of(share / sum).max(LEAST_LOG)).collect()
    }
}

impl JoinGraph {
    /// The coarsest one along `sequence` whose messages fit in `bytes`, and whose clusters have at most `work` entries.
    pub fn new(reduced: &Reduced, sequence: &[u32], bytes: u64, work: f64) -> Result<Option<Self>> {
        let graph = reduced.factors();
        let (mut tables, constant) = reduced.known.buckets(graph, sequence)?;
        let turns = turns_of(sequence, graph.variables());
        let members = tables.iter_mut().flatten().flat_map(|table| &mut table.scope);
        members.for_each(|member| *member = turns[*member as usize]);
        let states: Vec<u32> = sequence.iter().map(|&variable| graph.states(variable as usize) as u32).collect();
        let Some(partition) = Partition::within(&tables, &states, bytes, work) else { return Ok(None) };

        let (mut clusters, mut buckets) = (Vec::<Cluster>::new(), vec![0..0; sequence.len()]);
        for (index, part) in partition.parts.into_iter().enumerate() {
            let turn = part.scope[0] as usize;
            let mut held = vec![Table { scope: vec![turn as u32], logs: vec![0.0; states[turn] as usize] }];
            held.extend(part.factors.iter().map(|&factor| std::mem::take(&mut tables[turn][factor])));
            for &child in &part.children {
                clusters[child].parent = Some((index, held.len()));
                held.push(Table { scope: clusters[child].separator.clone(), logs: Vec::new() });
            }
            buckets[turn] = index - buckets[turn].len()..index + 1;
            clusters.push(Cluster {
                turn: turn as u32,
                separator: part.scope[1..].to_vec(),
                tables: held,
                children: part.children,
                parent: None,
                weight: 1.0,
                removed: 0.0,
                outside: Vec::new(),
            });
        }
        let (sequence, work) = (sequence.to_vec(), partition.work);
        Ok(Some(Self { sequence, states, clusters, buckets, constant, work, rule: Rule::Propagate }))
    }

    /// Starts afresh under a rule.
    pub fn start(&mut self, rule: Rule) {
        self.rule = rule;
        for bucket in &self.buckets {
            for cluster in &mut self.clusters[bucket.clone()] {
                cluster.tables[0].logs.fill(0.0);
                cluster.outside = Vec::new();
                cluster.weight = match rule {
                    Rule::Bound { temperature } => temperature / bucket.len() as f64,
                    Rule::Propagate => 1.0,
                };
            }
        }
    }

    /// The variables whose buckets are split. With those fixed, the rest can be eliminated in the same memory.
    pub fn split_variables(&self) -> Vec<u32> {
        self.sequence.iter().zip(&self.buckets).filter(|(_, bucket)| bucket.len() > 1).map(|pair| *pair.0).collect()
    }

    /// The pass up, in which the shifts move by this share of their full `step`. Returns the rule's value of log Z.
    pub fn collect(&mut self, step: f64) -> Result<f64> {
        let mut log_value = self.constant;
        for turn in 0..self.buckets.len() {
            let bucket = self.buckets[turn].clone();
            if bucket.len() > 1 {
                let copies = &mut self.clusters[bucket.clone()];
                match self.rule {
                    Rule::Bound { .. } => match_marginals(copies, &self.states, step),
                    Rule::Propagate => log_value += exchange_messages(copies, &self.states, step),
                }
            }
            for index in bucket {
                let cluster = &mut self.clusters[index];
                let mut logs = cluster.clique(&self.states).eliminate(&cluster.tables, false);
                let most = greatest(&logs);
                if most == f64::NEG_INFINITY {
                    return Err(Error::Impossible(Some(self.sequence[turn])));
                }
                logs.iter_mut().for_each(|log| *log = cluster.weight * (*log - most));
                cluster.removed = cluster.weight * most;
                log_value += cluster.removed;
                if let Some((parent, place)) = cluster.parent {
                    self.clusters[parent].tables[place].logs = logs;
                }
            }
        }
        Ok(log_value)
    }

    /// The pass down, which leaves the messages of the pass up as they are. Returns each turn's marginal.
    pub fn distribute(&mut self) -> Vec<Vec<f64>> {
        let mut marginals = vec![Vec::new(); self.buckets.len()];
        for index in (0..self.clusters.len()).rev() {
            let (earlier, rest) = self.clusters.split_at_mut(index);
            let cluster = &mut rest[0];
            if cluster.parent.is_none() {
                cluster.outside = vec![-cluster.removed / cluster.weight];
            }
            // The clique overwrites its children's messages, so each waits in its sender's `outside` meanwhile.
            let first_child = cluster.tables.len() - cluster.children.len();
            for (&child, table) in cluster.children.iter().zip(&cluster.tables[first_child..]) {
                earlier[child].outside.clone_from(&table.logs);
            }
            let mut marginal = vec![0.0; self.states[cluster.turn as usize] as usize];
            cluster.clique(&self.states).distribute(&mut cluster.tables, first_child, &cluster.outside, &mut marginal);
            for (&child, table) in cluster.children.iter().zip(&mut cluster.tables[first_child..]) {
                let Cluster { outside, weight, removed, .. } = &mut earlier[child];
                std::mem::swap(outside, &mut table.logs);
                for (log, sent) in outside.iter_mut().zip(&table.logs).filter(|(_, sent)| sent.is_finite()) {
                    *log += sent - (sent + *removed) / *weight;
                }
            }
            let sum: f64 = marginal.iter().sum();
            marginals[cluster.turn as usize] = marginal.iter().map(|share| share / sum).collect();
        }
        marginals
    }
}

/// Moves each copy's marginal towards the geometric mean of all of them. The moves add up to zero.
fn match_marginals(copies: &mut [Cluster], states: &[u32], step: f64) {
    let marginals: Vec<Vec<f64>> = copies.iter_mut().map(|copy| copy.log_marginal(states)).collect();
    for state in 0..marginals[0].len() {
        let mean = marginals.iter().map(|logs| logs[state]).sum::<f64>() / marginals.len() as f64;
        for (copy, logs) in copies.iter_mut().zip(&marginals) {
            copy.tables[0].logs[state] += step * copy.weight * (mean - logs[state]);
        }
    }
}

/// Gives each copy what the others say without their shifts. Returns the variable's term of the Bethe estimate.
fn exchange_messages(copies: &mut [Cluster], states: &[u32], step: f64) -> f64 {
    let flat = vec![0.0; copies[0].tables[0].logs.len()];
    let old: Vec<_> = copies.iter_mut().map(|copy| std::mem::replace(&mut copy.tables[0].logs, flat.clone())).collect();
    let messages: Vec<Vec<f64>> = copies.iter_mut().map(|copy| copy.log_marginal(states)).collect();
    let belief: Vec<f64> = (0..flat.len()).map(|state| messages.iter().map(|logs| logs[state]).sum()).collect();
    for ((copy, old), message) in copies.iter_mut().zip(&old).zip(&messages) {
        for (state, shift) in copy.tables[0].logs.iter_mut().enumerate() {
            *shift = old[state] + step * (belief[state] - message[state] - old[state]);
        }
    }
    let most = greatest(&belief);
    (1.0 - copies.len() as f64) * (most + log_of(belief.iter().map(|log| weight_of(log - most)).sum()))
}
