//! Sequential Monte Carlo and beam search, guided by mini-buckets.
//!
//! Particles take the variables in the reverse of their elimination. A particle's weight is the product of the factors that it
//! has assigned and of the mini-buckets' messages, which stand in for the rest. At each step a bucket's own tables replace the
//! messages that it sent, so at the end only the model's factors remain, and the weights are exact.
//!
//! Particles that agree on every variable that later steps read have one future, so they merge. Without that, the many ways of
//! reaching the same few frontiers would crowd out the other frontiers.

use paceline_runtime::random::{Stream, mix};
use paceline_runtime::vectorised;

use super::generation::{Generation, Merger, keep_best, resample};
use super::join_graph::JoinGraph;
use crate::exact::bucket::{Table, stride_in};
use crate::factors::{greatest, likeliest, log_of, weight_of};
use crate::{Origin, Reduced, Solution, Task};

/// Once only exact buckets remain, the particles are thinned by this factor, since most then share their ancestors.
const THINNING: usize = 4;

/// A table as particles read it.
struct Lookup<'a> {
    logs: &'a [f64],
    /// The turns that are assigned already, with their strides.
    axes: Vec<(usize, u32)>,
    /// The stride of the variable that is being assigned.
    stride: usize,
}

/// The assigning of one variable.
struct Step<'a> {
    turn: usize,
    received: Vec<Lookup<'a>>,
    sent: Vec<Lookup<'a>>,
    /// Whether no bucket at or below it is split, so that its message was exact.
    is_exact: bool,
    /// The turns, of those assigned before, that later steps read.
    carried: Vec<usize>,
    /// Those that no later step reads any more, and whether one reads its own.
    dropped: Vec<usize>,
    is_read: bool,
}

/// The steps through a join graph whose last pass was one up.
pub struct Sampler<'a> {
    reduced: &'a Reduced<'a>,
    graph: &'a JoinGraph,
    steps: Vec<Step<'a>>,
}

impl<'a> Sampler<'a> {
    /// The most states of a variable, and the most particles to ask for. A generation can be twice as large as was asked.
    pub const MOST_STATES: u32 = 1 << 16;
    pub const MOST_PARTICLES: usize = 1 << 14;

    pub fn new(reduced: &'a Reduced<'a>, graph: &'a JoinGraph) -> Self {
        let (mut steps, mut is_exact) = (Vec::new(), vec![true; graph.buckets.len()]);
        for (turn, bucket) in graph.buckets.iter().enumerate() {
            let lookup = |table: &'a Table| {
                let stride = |member: u32| stride_in(&table.scope, member, &graph.states);
                let others = table.scope.iter().filter(|&&member| member as usize != turn);
                let axes = others.map(|&member| (member as usize, stride(member) as u32)).collect();
                Lookup { logs: &table.logs, axes, stride: stride(turn as u32) }
            };
            let clusters = &graph.clusters[bucket.clone()];
            // A bucket's shifts add up to zero, so they are left out.
            let received = clusters.iter().flat_map(|cluster| &cluster.tables[1..]).map(lookup).collect();
            let parents = clusters.iter().filter_map(|cluster| cluster.parent);
            let sent: Vec<_> = parents.map(|(parent, place)| lookup(&graph.clusters[parent].tables[place])).collect();
            is_exact[turn] &= bucket.len() == 1;
            if !is_exact[turn] {
                sent.iter().flat_map(|table| &table.axes).for_each(|&(later, _)| is_exact[later] = false);
            }
            let (carried, dropped, is_exact) = (Vec::new(), Vec::new(), is_exact[turn]);
            steps.push(Step { turn, received, sent, is_exact, carried, dropped, is_read: false });
        }
        steps.reverse();
        steps.sort_by_key(|step| step.is_exact);

        let is_joint = |&turn: &usize| reduced.problem.joint.contains(&graph.sequence[turn]);
        let mut needed: Vec<usize> = (0..steps.len()).filter(is_joint).collect();
        for step in steps.iter_mut().rev() {
            step.is_read = needed.contains(&step.turn);
            needed.retain(|&turn| turn != step.turn);
            step.carried.clone_from(&needed);
            needed.extend(step.sent.iter().flat_map(|table| &table.axes).map(|&(turn, _)| turn));
            needed.sort_unstable();
            needed.dedup();
            step.dropped.extend(needed.iter().filter(|turn| step.carried.binary_search(turn).is_err()));
        }
        Self { reduced, graph, steps }
    }

    /// About the operations that one particle takes.
    pub fn particle_work(&self) -> f64 {
        let work = |step: &Step| {
            let states = self.graph.states[step.turn] as usize;
            let axes: usize = step.received.iter().chain(&step.sent).map(|table| table.axes.len()).sum();
            let work = 45 + states * (15 + 2 * step.received.len()) + axes / 2 + step.carried.len();
            work as f64 / if step.is_exact { THINNING as f64 } else { 1.0 }
        };
        self.steps.iter().map(work).sum()
    }

    /// One run, unless every particle meets a zero. Its estimate of Z is unbiased, and its assignment is the heaviest
    /// particle's. For the task of an assignment it keeps the best particles at each step instead, and draws nothing.
    pub fn run(&self, particles: usize, stream: Stream) -> Option<Solution> {
        let mut columns: Vec<Vec<u16>> = vec![Vec::new(); self.steps.len()];
        let (mut weights, mut log_value) = (vec![1.0], self.graph.constant);
        let (mut history, mut offspring, mut spare) = (Vec::new(), Vec::new(), Vec::new());
        let (mut hashes, mut merger, is_map) = (vec![0], Merger::default(), self.reduced.problem.task == Task::Map);
        for step in &self.steps {
            let states = self.graph.states[step.turn] as usize;
            log_value += vectorised(
                #[inline(always)]
                || step.extend(states, &columns, &weights, &mut offspring),
            )?;
            let wanted = if step.is_exact { particles.div_ceil(THINNING) } else { particles };
            let mut next = match self.reduced.problem.task {
                Task::Map => keep_best(&offspring, weights.len(), wanted),
                _ => resample(&offspring, weights.len(), wanted, stream.branch(step.turn as u64)),
            };
            hashes = step.hashes(&columns, hashes, &next);
            let firsts = merger.merge(&mut next, &mut hashes, is_map);
            let parents: Vec<u16> = firsts.iter().map(|&first| next.parents[usize::from(first)]).collect();
            if !parents.iter().map(|&parent| usize::from(parent)).eq(0..weights.len()) {
                for &turn in &step.carried {
                    let column = &columns[turn][..];
                    spare.clear();
                    spare.extend(parents.iter().map(|&parent| column[usize::from(parent)]));
                    std::mem::swap(&mut spare, &mut columns[turn]);
                }
            }
            step.dropped.iter().for_each(|&turn| columns[turn] = Vec::new());
            columns[step.turn].extend(firsts.iter().map(|&first| next.states[usize::from(first)]));
            let most = greatest(&next.weights);
            if most <= 0.0 {
                return None;
            }
            weights = std::mem::take(&mut next.weights);
            weights.iter_mut().for_each(|weight| *weight /= most);
            log_value += log_of(most);
            history.push(next);
        }
        let sum: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= sum);
        let assignment = self.lineage(&history, likeliest(&weights));
        Some(Solution {
            log_value: match self.reduced.problem.task {
                Task::Map => self.reduced.factors().log_weight(&assignment),
                _ => log_value + log_of(sum),
            },
            assignment,
            joint: self.joint(&columns, &weights),
            marginals: self.marginals(&history, weights),
            ..Solution::settled(Origin::MiniBucket)
        })
    }

    /// A whole assignment that leads to a last particle, by its heaviest ways.
    fn lineage(&self, history: &[Generation], mut particle: usize) -> Vec<u32> {
        let mut assignment = self.reduced.known.assignment();
        for (step, generation) in self.steps.iter().zip(history).rev() {
            let way = generation.heaviest_way(particle);
            assignment[self.graph.sequence[step.turn] as usize] = generation.states[way].into();
            particle = generation.parents[way].into();
        }
        assignment
    }

    /// Hands the last particles' weights back to their ancestors.
    fn marginals(&self, history: &[Generation], mut weights: Vec<f64>) -> Vec<f64> {
        let factors = self.reduced.factors();
        let mut marginals = self.reduced.known.marginals(factors);
        for (index, (step, generation)) in self.steps.iter().zip(history).enumerate().rev() {
            let marginal = &mut marginals[factors.state_range(self.graph.sequence[step.turn] as usize)];
            let mut earlier = vec![0.0; index.checked_sub(1).map_or(1, |before| history[before].parents.len())];
            let ways = generation.merged.iter().map(|&(into, share)| weights[usize::from(into)] * f64::from(share));
            for ((&parent, &state), weight) in generation.parents.iter().zip(&generation.states).zip(ways) {
                if weight > 0.0 {
                    marginal[usize::from(state)] += weight;
                    earlier[usize::from(parent)] += weight;
                }
            }
            let sum: f64 = marginal.iter().sum();
            marginal.iter_mut().for_each(|share| *share /= sum);
            weights = earlier;
        }
        marginals
    }

    fn joint(&self, columns: &[Vec<u16>], weights: &[f64]) -> Vec<f64> {
        let (factors, scope) = (self.reduced.factors(), self.reduced.problem.joint);
        let (mut joint, mut places) = (factors.empty_joint(scope), vec![0; weights.len()]);
        for &variable in scope {
            let turn = self.graph.sequence.iter().position(|&other| other == variable);
            let fixed = self.reduced.known.fixed[variable as usize].unwrap_or(0) as usize;
            for (particle, place) in places.iter_mut().enumerate() {
                let state = turn.map_or(fixed, |turn| columns[turn][particle].into());
                *place = *place * factors.states(variable as usize) + state;
            }
        }
        if !scope.is_empty() {
            places.into_iter().zip(weights).for_each(|(place, weight)| joint[place] += weight);
        }
        joint
    }
}

impl Lookup<'_> {
    #[inline(always)]
    fn locate(&self, columns: &[Vec<u16>], places: &mut [u32]) {
        places.fill(0);
        for &(turn, stride) in &self.axes {
            for (place, &state) in places.iter_mut().zip(&columns[turn]) {
                *place = place.wrapping_add(stride.wrapping_mul(state.into()));
            }
        }
    }
}

impl Step<'_> {
    /// The hash of each new particle's frontier, from those of its parents'.
    fn hashes(&self, columns: &[Vec<u16>], mut hashes: Vec<u64>, next: &Generation) -> Vec<u64> {
        for &turn in &self.dropped {
            let (each, factor) = (hashes.iter_mut().zip(&columns[turn]), multiplier(turn));
            each.for_each(|(hash, &state)| *hash = hash.wrapping_sub(factor.wrapping_mul(state.into())));
        }
        let factor = if self.is_read { multiplier(self.turn) } else { 0 };
        let extended = |(&parent, &state): (&u16, &u16)| {
            hashes[usize::from(parent)].wrapping_add(factor.wrapping_mul(state.into()))
        };
        next.parents.iter().zip(&next.states).map(extended).collect()
    }

    /// Weighs every particle with every state, in a row for each state. Returns the logarithm of what was divided out.
    #[inline(always)]
    fn extend(&self, states: usize, columns: &[Vec<u16>], weights: &[f64], offspring: &mut Vec<f64>) -> Option<f64> {
        let (count, mut places) = (weights.len(), vec![0; weights.len()]);
        offspring.clear();
        offspring.resize(count, 0.0);
        for table in &self.sent {
            table.locate(columns, &mut places);
            offspring.iter_mut().zip(&places).for_each(|(log, &place)| *log -= table.logs[place as usize]);
        }
        (1..states).for_each(|_| offspring.extend_from_within(..count));
        for table in &self.received {
            table.locate(columns, &mut places);
            for (state, row) in offspring.chunks_exact_mut(count).enumerate() {
                let logs = &table.logs[state * table.stride..];
                row.iter_mut().zip(&places).for_each(|(log, &place)| *log += logs[place as usize]);
            }
        }
        let most = Some(greatest(offspring)).filter(|most| most.is_finite())?;
        for row in offspring.chunks_exact_mut(count) {
            for (entry, weight) in row.iter_mut().zip(weights) {
                *entry = weight * weight_of(*entry - most);
            }
        }
        Some(most)
    }
}

/// A frontier's hash is the sum of each of its turns' states times this.
fn multiplier(turn: usize) -> u64 {
    mix(turn as u64 + 1) | 1
}
