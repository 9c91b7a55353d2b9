//! Sequential Monte Carlo and beam search, guided by mini-buckets.
//!
//! Particles take the variables in the reverse of their elimination. A particle's weight is the product of the factors that it
//! has assigned and of the mini-buckets' messages, which stand in for the rest. At each step a bucket's own tables replace the
//! messages that it sent, so at the end only the model's factors remain, and the weights are exact.

use paceline_runtime::random::Stream;
use paceline_runtime::vectorised;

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
}

/// The particles after a step: each one's parent among those before, its new state, and its weight.
#[derive(Default)]
struct Generation {
    parents: Vec<u16>,
    states: Vec<u16>,
    weights: Vec<f64>,
}

impl Generation {
    #[inline(always)]
    fn push(&mut self, parent: usize, state: usize, weight: f64) {
        self.parents.push(parent as u16);
        self.states.push(state as u16);
        self.weights.push(weight);
    }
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
            steps.push(Step { turn, received, sent, is_exact: is_exact[turn], carried: Vec::new() });
        }
        steps.reverse();
        steps.sort_by_key(|step| step.is_exact);

        let is_joint = |&turn: &usize| reduced.problem.joint.contains(&graph.sequence[turn]);
        let mut needed: Vec<usize> = (0..steps.len()).filter(is_joint).collect();
        for step in steps.iter_mut().rev() {
            needed.retain(|&turn| turn != step.turn);
            step.carried.clone_from(&needed);
            needed.extend(step.sent.iter().flat_map(|table| &table.axes).map(|&(turn, _)| turn));
            needed.sort_unstable();
            needed.dedup();
        }
        Self { reduced, graph, steps }
    }

    /// About the operations that one particle takes.
    pub fn particle_work(&self) -> f64 {
        let work = |step: &Step| {
            let states = self.graph.states[step.turn] as usize;
            let axes: usize = step.received.iter().chain(&step.sent).map(|table| table.axes.len()).sum();
            let work = 30 + states * (15 + 2 * step.received.len()) + axes / 2 + step.carried.len();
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
            if !next.parents.iter().map(|&parent| usize::from(parent)).eq(0..weights.len()) {
                for &turn in &step.carried {
                    let column = &columns[turn][..];
                    spare.clear();
                    spare.extend(next.parents.iter().map(|&parent| column[usize::from(parent)]));
                    std::mem::swap(&mut spare, &mut columns[turn]);
                }
            }
            columns[step.turn].clone_from(&next.states);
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

    /// A last particle's whole assignment.
    fn lineage(&self, history: &[Generation], mut particle: usize) -> Vec<u32> {
        let mut assignment = self.reduced.known.assignment();
        for (step, generation) in self.steps.iter().zip(history).rev() {
            assignment[self.graph.sequence[step.turn] as usize] = generation.states[particle].into();
            particle = generation.parents[particle].into();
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
            for ((&parent, &state), weight) in generation.parents.iter().zip(&generation.states).zip(weights) {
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

/// The heaviest of the offspring. The first of equals wins.
fn keep_best(offspring: &[f64], parents: usize, wanted: usize) -> Generation {
    let mut places: Vec<usize> = (0..offspring.len()).filter(|&place| offspring[place] > 0.0).collect();
    if places.len() > wanted {
        places.select_nth_unstable_by(wanted, |&a, &b| offspring[b].total_cmp(&offspring[a]).then(a.cmp(&b)));
        places.truncate(wanted);
        places.sort_unstable();
    }
    let mut next = Generation::default();
    places.into_iter().for_each(|place| next.push(place % parents, place / parents, offspring[place]));
    next
}

/// The weight at which about `wanted` particles remain, if the heavier offspring are all kept and the lighter ones are drawn
/// (Fearnhead and Clifford, 2003). Each round lowers it towards that weight, and any weight leaves the estimates unbiased.
fn threshold(offspring: &[f64], wanted: usize) -> f64 {
    let (fours, rest) = offspring.as_chunks::<4>();
    let mut threshold = f64::INFINITY;
    for round in 0..8 {
        let (mut light, mut heavy) = ([0.0; 4], [0.0; 4]);
        let mut add = |lane: usize, weight: f64| {
            light[lane] += if weight < threshold { weight } else { 0.0 };
            heavy[lane] += if weight < threshold { 0.0 } else { 1.0 };
        };
        fours.iter().for_each(|four| (0..4).for_each(|lane| add(lane, four[lane])));
        rest.iter().for_each(|&weight| add(0, weight));
        let (light, left) = (light.iter().sum::<f64>(), wanted as f64 - heavy.iter().sum::<f64>());
        if light < 1e-290 || left < 1.0 {
            break;
        }
        let last = std::mem::replace(&mut threshold, light / left);
        if threshold > 0.8 * last {
            break;
        } else if round == 2 {
            // Weights that span many orders of magnitude give way a few at a time, so start again from a middle one.
            let mut sorted = offspring.to_vec();
            let middle = (3 * wanted / 4).min(sorted.len() - 1);
            let (_, weight, _) = sorted.select_nth_unstable_by(middle, |a, b| b.total_cmp(a));
            // Its equals count as light, so that ties cannot swell the generation.
            threshold = threshold.min(weight.next_up()).max(1e-290);
        }
    }
    threshold
}

/// About `wanted` of the offspring, each with the weight that it had on average. A parent whose offspring weigh near the
/// threshold keeps exactly one, so lines of descent end only where the weights demand it.
fn resample(offspring: &[f64], parents: usize, wanted: usize, stream: Stream) -> Generation {
    let (threshold, mut next) = (threshold(offspring, wanted), Generation::default());
    let (least, states) = (0.5 * threshold, offspring.len() / parents);
    let mut gathered = least * stream.uniform(u64::MAX);
    for parent in 0..parents {
        let weight = |state: usize| offspring[state * parents + parent];
        let mut light = 0.0;
        for state in 0..states {
            match weight(state) < threshold {
                true => light += weight(state),
                false => next.push(parent, state, weight(state)),
            }
        }
        let (draws, each) = if light >= 1.5 * threshold {
            let draws = (light / threshold + 0.5) as usize;
            (draws, light / draws as f64)
        } else if light >= least {
            (1, light)
        } else {
            gathered += light;
            if gathered < least || light == 0.0 {
                continue;
            }
            gathered -= least;
            (1, least)
        };
        let offset = stream.uniform(parent as u64);
        for draw in 0..draws {
            // Counting the running sums that the point has passed finds its state without a branch.
            let point = (draw as f64 + offset) * if draws == 1 { light } else { each };
            let (mut sum, mut chosen) = (0.0, 0);
            for state in 0..states - 1 {
                sum += if weight(state) < threshold { weight(state) } else { 0.0 };
                chosen += usize::from(sum <= point);
            }
            if weight(chosen) > 0.0 {
                next.push(parent, chosen, each);
            }
        }
    }
    next
}
