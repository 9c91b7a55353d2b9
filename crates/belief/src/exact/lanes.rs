//! A small junction tree compiled for many cases, which go through it side by side in the lanes of a vector.
//!
//! It multiplies plain weights, where a [`Plan`] adds logarithms. Each lane keeps a bound on its smallest product, and a case
//! that might have underflowed is handed to the plan. So a zero is always a deduction.

use std::array::from_fn;
use std::ops::Range;

use paceline_runtime::{Worker, vectorised};

use super::Plan;
use super::bucket::{offsets, stride_in};
use crate::factors::{greatest, log_of, weight_of};
use crate::{Error, Evidence, Origin, Result, Solution, Task};

/// The cases that are answered together.
pub const LANES: usize = 8;
/// Past this many entries of cliques the lanes leave the cache, and a plan is as fast.
const MOST_ENTRIES: f64 = 5e5;
/// No product may come nearer to underflow than this.
const LEAST_PRODUCT: f64 = 1e-280;

type Lanes = [f64; LANES];

/// One variable's clique, in which its own state varies fastest.
struct Bucket {
    /// Where its variable's states lie among all.
    states: Range<usize>,
    /// Where its entries begin among those of all cliques, and where its message lies among all.
    start: usize,
    message: Range<usize>,
    /// The product of its prior and its factors, with 1 as the greatest, and the least of them that is not zero.
    weights: Vec<f64>,
    least: f64,
    /// The turn of each child, and where each entry finds that child's message.
    children: Vec<(usize, Vec<u32>)>,
    /// Each entry's place in the joint table, in the one bucket that holds it.
    joint_places: Vec<u32>,
}

/// A plan with its tables multiplied out.
pub struct Compiled<'a> {
    plan: &'a Plan<'a>,
    buckets: Vec<Bucket>,
    log_scale: f64,
}

/// One thread's tables.
#[derive(Default)]
pub struct Workspace {
    /// The evidence on the way up, and the marginals on the way down.
    states: Vec<Lanes>,
    cliques: Vec<Lanes>,
    /// The messages on the way up, and the separators' distributions on the way down.
    messages: Vec<Lanes>,
    /// The least entry of each message that is not zero.
    least: Vec<Lanes>,
    joint: Vec<Lanes>,
}

#[inline(always)]
fn times(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] * b[lane])
}

#[inline(always)]
fn plus(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] + b[lane])
}

#[inline(always)]
fn total(values: &[Lanes]) -> Lanes {
    values.iter().fold([0.0; LANES], |sum, &value| plus(sum, value))
}

/// Zero divided by zero is zero.
#[inline(always)]
fn over(a: Lanes, b: Lanes) -> Lanes {
    from_fn(|lane| a[lane] / if b[lane] > 0.0 { b[lane] } else { 1.0 })
}

/// Scales each lane to a sum of 1. Returns the sums, and the least entries that are not zero.
#[inline(always)]
fn normalise(values: &mut [Lanes]) -> (Lanes, Lanes) {
    let (sums, mut least) = (total(values), [1.0; LANES]);
    let scale = over([1.0; LANES], sums);
    for value in values {
        let scaled = times(*value, scale);
        least =
            from_fn(|lane| if value[lane] > 0.0 && scaled[lane] < least[lane] { scaled[lane] } else { least[lane] });
        *value = scaled;
    }
    (sums, least)
}

impl<'a> Compiled<'a> {
    /// The bytes that each thread's [`Workspace`] takes for a plan. The compiled tables take less than one more.
    pub fn workspace_bytes(plan: &Plan) -> u64 {
        ((plan.order.work + plan.order.kept) * size_of::<Lanes>() as f64) as u64
    }

    /// Compiles a plan for marginals or log Z, if it is small enough. The plan's problem must have no evidence.
    pub fn new(plan: &'a Plan<'a>) -> Result<Option<Self>> {
        if plan.task == Task::Map || plan.order.work > MOST_ENTRIES {
            return Ok(None);
        }
        let (graph, order, states) = (&*plan.graph, &plan.order, &plan.states);
        let (tables, mut log_scale) = plan.known.buckets(graph, &order.variables)?;
        let (joint_scope, joint_places) = plan.known.cut(graph, plan.joint, &plan.turns);
        if joint_scope.is_empty() && !plan.joint.is_empty() {
            return Ok(None);
        }
        let (mut buckets, mut senders) = (Vec::<Bucket>::new(), vec![Vec::new(); tables.len()]);
        for (turn, (&variable, separator)) in order.variables.iter().zip(&order.separators).enumerate() {
            let places_in = |scope: &[u32]| {
                let axes = separator.iter().chain([&variable]);
                offsets(axes.map(|&axis| (states[axis as usize] as usize, stride_in(scope, axis, states))))
            };
            let mut logs = vec![0.0; places_in(&[]).len()];
            for table in &tables[turn] {
                logs.iter_mut().zip(places_in(&table.scope)).for_each(|(log, at)| *log += table.logs[at as usize]);
            }
            let most = greatest(&logs);
            if most == f64::NEG_INFINITY {
                return Err(Error::Impossible(Some(variable)));
            }
            log_scale += most;
            let (start, sent) =
                buckets.last().map_or((0, 0), |last| (last.start + last.weights.len(), last.message.end));
            buckets.push(Bucket {
                states: graph.state_range(variable as usize),
                start,
                message: sent..sent + logs.len() / states[variable as usize] as usize,
                weights: logs.iter().map(|log| weight_of(log - most)).collect(),
                least: weight_of(logs.iter().filter(|log| log.is_finite()).fold(most, |a, &b| a.min(b)) - most),
                children: senders[turn]
                    .iter()
                    .map(|&child: &usize| (child, places_in(&order.separators[child])))
                    .collect(),
                joint_places: match joint_scope.first() == Some(&variable) {
                    true => places_in(&joint_scope).into_iter().map(|at| joint_places[at as usize]).collect(),
                    false => Vec::new(),
                },
            });
            separator.first().into_iter().for_each(|&first| senders[plan.turns[first as usize] as usize].push(turn));
        }
        Ok(Some(Self { plan, buckets, log_scale }))
    }

    /// Answers up to [`LANES`] cases. A case's answer does not depend on the others.
    pub fn solve(&self, cases: &[Evidence], space: &mut Workspace) -> Vec<Result<Solution>> {
        let mut log_values = self.enter(cases, space);
        let (logs, least) = vectorised(
            #[inline(always)]
            || self.collect(space),
        );
        log_values = plus(log_values, logs);
        if self.plan.task == Task::Marginals {
            vectorised(
                #[inline(always)]
                || self.distribute(space),
            );
        }
        let answer = |(lane, evidence): (usize, &Evidence)| {
            if least[lane] < LEAST_PRODUCT {
                return self.plan.solve_given(evidence, &Worker::alone());
            } else if log_values[lane] == f64::NEG_INFINITY {
                return Err(Error::Impossible(None));
            }
            let mut solution = Solution { log_value: log_values[lane], ..Solution::settled(Origin::Elimination) };
            if self.plan.task == Task::Marginals {
                solution.marginals = space.states.iter().map(|shares| shares[lane]).collect();
                solution.joint = space.joint.iter().map(|shares| shares[lane]).collect();
            }
            Ok(solution)
        };
        cases.iter().enumerate().map(answer).collect()
    }

    /// Puts the evidence in the lanes. Returns the logarithm of all that lies outside the buckets.
    fn enter(&self, cases: &[Evidence], space: &mut Workspace) -> Lanes {
        let (graph, order) = (&*self.plan.graph, &self.plan.order);
        if space.states.is_empty() {
            space.cliques = vec![[0.0; LANES]; order.work as usize];
            space.messages = vec![[0.0; LANES]; order.kept as usize];
            space.least = vec![[0.0; LANES]; self.buckets.len()];
            space.joint = vec![[0.0; LANES]; graph.empty_joint(self.plan.joint).len()];
        }
        space.states.clear();
        space.states.resize(graph.log_priors.len(), [1.0; LANES]);
        for (lane, evidence) in cases.iter().enumerate() {
            for (variable, finding) in evidence {
                let weights = space.states[graph.state_range(*variable as usize)].iter_mut().enumerate();
                weights.for_each(|(state, weights)| weights[lane] *= finding.weight(state));
            }
        }
        let mut logs = [self.log_scale; LANES];
        for (variable, fixed) in self.plan.known.fixed.iter().enumerate() {
            if let Some(state) = *fixed {
                let weights = &mut space.states[graph.state_range(variable)];
                logs = plus(logs, weights[state as usize].map(log_of));
                weights.fill([0.0; LANES]);
                weights[state as usize] = [1.0; LANES];
            }
        }
        logs
    }

    /// The way up. Returns the logarithm of the buckets' part of Z, and a bound on the smallest product that was not zero.
    #[inline(always)]
    fn collect(&self, space: &mut Workspace) -> (Lanes, Lanes) {
        let (mut logs, mut least_of_all) = ([0.0; LANES], [1.0f64; LANES]);
        for (turn, bucket) in self.buckets.iter().enumerate() {
            let evidence = &mut space.states[bucket.states.clone()];
            let (evidence_sums, evidence_least) = normalise(evidence);
            let mut least = times(evidence_least, [bucket.least; LANES]);
            let clique = &mut space.cliques[bucket.start..][..bucket.weights.len()];
            for (entries, weights) in
                clique.chunks_exact_mut(evidence.len()).zip(bucket.weights.chunks_exact(evidence.len()))
            {
                for ((entry, &weight), &found) in entries.iter_mut().zip(weights).zip(&*evidence) {
                    *entry = times([weight; LANES], found);
                }
            }
            for (child, places) in &bucket.children {
                let message = &space.messages[self.buckets[*child].message.clone()];
                clique.iter_mut().zip(places).for_each(|(entry, &at)| *entry = times(*entry, message[at as usize]));
                least = times(least, space.least[*child]);
            }
            let message = &mut space.messages[bucket.message.clone()];
            message
                .iter_mut()
                .zip(clique.chunks_exact(evidence.len()))
                .for_each(|(sum, entries)| *sum = total(entries));
            let (sums, message_least) = normalise(message);
            space.least[turn] = message_least;
            for lane in 0..LANES {
                logs[lane] += log_of(sums[lane]) + log_of(evidence_sums[lane]);
                least_of_all[lane] = least_of_all[lane].min(least[lane]);
            }
        }
        (logs, least_of_all)
    }

    /// The way down. A root's message is already its separator's distribution: one entry of 1.
    #[inline(always)]
    fn distribute(&self, space: &mut Workspace) {
        space.joint.fill([0.0; LANES]);
        for bucket in self.buckets.iter().rev() {
            let marginal = &mut space.states[bucket.states.clone()];
            marginal.fill([0.0; LANES]);
            let clique = &mut space.cliques[bucket.start..][..bucket.weights.len()];
            for (entries, &share) in
                clique.chunks_exact_mut(marginal.len()).zip(&space.messages[bucket.message.clone()])
            {
                let scale = over(share, total(entries));
                for (entry, sum) in entries.iter_mut().zip(&mut *marginal) {
                    *entry = times(*entry, scale);
                    *sum = plus(*sum, *entry);
                }
            }
            // Dividing, unlike scaling, gives an observed state exactly 1.
            let sums = total(marginal);
            marginal.iter_mut().for_each(|share| *share = over(*share, sums));
            for (child, places) in &bucket.children {
                let shares = &mut space.messages[self.buckets[*child].message.clone()];
                shares.fill([0.0; LANES]);
                scatter(clique, places, shares);
            }
            scatter(clique, &bucket.joint_places, &mut space.joint);
        }
    }
}

#[inline(always)]
fn scatter(entries: &[Lanes], places: &[u32], sums: &mut [Lanes]) {
    for (&entry, &place) in entries.iter().zip(places) {
        sums[place as usize] = plus(sums[place as usize], entry);
    }
}
