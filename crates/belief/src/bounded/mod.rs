//! Inference in bounded memory, where exact elimination and conditioning both cost too much.
//!
//! Mini-buckets give an upper bound on log Z, and guide particles whose weights are exact. The particles' only error is noise,
//! which independent runs measure. Propagation has no noise, but an error that it cannot know. So the particles judge it: its
//! answer stands if it lies within their noise, and otherwise theirs is taken.

mod estimate;
mod generation;
mod join_graph;
mod particles;
mod partition;

use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Progress, Worker};
use rayon::prelude::*;

use self::estimate::{Estimate, mean_square};
use self::join_graph::{JoinGraph, Rule};
use self::particles::Sampler;
use crate::exact::{Plan, cost_of, order};
use crate::mixture::Mixture;
use crate::schedule::{Course, Tally};
use crate::{Finding, Origin, Problem, Reduced, Result, Solution, Task};

/// The most entries of all mini-buckets. Larger ones would take time that the particles use better.
const MOST_ENTRIES: f64 = 5e6;
/// The entries that all passes of one rule may visit, with a cluster's setting up counted as some more.
const PASSES_WORK: f64 = 4e7;
const SETUP_WORK: f64 = 400.0;
/// Near enough to zero that the mini-buckets maximise.
const COLD: f64 = 0.05;

/// The operations that the particles may take: some seconds of two threads.
pub const SAMPLING_WORK: f64 = 1.1e10;
/// The particles of a run. Its history takes about 12 bytes for each of them and each variable, so large models get fewer.
const PARTICLES: usize = 4096;
const MOST_HISTORY: usize = 1 << 21;
/// The runs go in this many waves, after each of which the noise is measured.
const WAVES: usize = 8;
/// A standard error at which sampling stops early, and the distance within which two propagations confirm each other.
const CLOSE: f64 = 5e-4;

/// What the methods here may spend.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// On tables.
    pub bytes: u64,
    /// On particles.
    pub work: f64,
}

/// Which answers may be given.
pub enum Candidates {
    /// That of join-graph propagation.
    JoinGraph,
    /// That of the particles.
    Particles,
    /// The best of both, and of the whole problem's answer by belief propagation if there is one.
    All(Option<Box<Solution>>),
}

/// The answer, with bounds on log Z. There is none if the smallest mini-buckets do not fit, or no candidate gives one.
pub fn solve(reduced: &Reduced, budget: Budget, candidates: Candidates, worker: &Worker) -> Result<Option<Solution>> {
    let Problem { task, joint, .. } = reduced.problem;
    let rule = Rule::Bound { temperature: if task == Task::Map { COLD } else { 1.0 } };
    let Some(mut graph) = tightest_graph(reduced, budget.bytes, rule, worker)? else { return Ok(None) };
    let mut rivals = Vec::new();
    if task != Task::Map && joint.is_empty() && !matches!(candidates, Candidates::Particles) {
        rivals.extend(propagate(&mut graph, reduced, worker)?.map(|found| reduced.restore(found)));
    }
    let is_judged = matches!(candidates, Candidates::All(_));
    let is_sampled = !matches!(candidates, Candidates::JoinGraph);
    if let Candidates::All(Some(loopy)) = candidates {
        // A join graph settles on one fixed point, so where there are several their mixture goes first.
        let is_first = loopy.fixed_points > 1 || rivals.iter().all(|rival| !rival.course.converged);
        rivals.insert(if is_first { 0 } else { rivals.len() }, *loopy);
    }
    let passes = passes(&graph).min(20);
    let upper = tighten(&mut graph, rule, passes, worker)?;
    let (sampler, split) = (Sampler::new(reduced, &graph), graph.split_variables());

    if task == Task::Map {
        let particles = ((budget.work / 8.0 / sampler.particle_work()) as usize).clamp(16, Sampler::MOST_PARTICLES);
        let particles = particles.min(4 * MOST_HISTORY / graph.sequence.len().max(1)).max(4);
        let cost = Cost::of((particles as f64 * sampler.particle_work()) as u64, 1, 4);
        let found =
            worker.superstep("search", cost, || Result::<_>::Ok(sampler.run(particles, Stream::new(0, 0, "beam"))))?;
        drop(graph);
        let improved = found.as_ref().map(|found| solve_rest(reduced, &split, &found.assignment, budget, worker));
        let found = found.into_iter().chain(improved.transpose()?.flatten());
        let found = found.map(|found| reduced.restore(Solution { origin: Origin::MiniBucket, ..found }));
        return Ok(Mixture::of(task, found.chain(rivals)));
    }

    // Without sampling, one run still finds the assignment for the lower bound.
    let work = if is_sampled { budget.work } else { 0.0 };
    let estimate = sample(&sampler, reduced, work, &rivals, worker)?;
    drop(graph);
    let mut lower = f64::NEG_INFINITY;
    if let Some(assignment) = estimate.as_ref().map(|estimate| &estimate.assignment) {
        let rest = solve_rest(reduced, &split, assignment, budget, worker)?;
        lower = rest.map_or_else(|| reduced.factors().log_weight(assignment), |rest| rest.log_value);
    }
    let chosen = match estimate.filter(|_| is_sampled) {
        Some(estimate) => {
            let standing = rivals.into_iter().find(|rival| is_judged && estimate.allows(rival));
            // An answer that stands is confirmed no more closely than the particles' own error.
            let standard_error = estimate.solution.standard_error;
            Some(Solution { standard_error, ..standing.unwrap_or(estimate.solution) })
        }
        None => rivals.into_iter().next(),
    };
    // Rounding can put the bounds of a nearly exact answer the wrong way round.
    let lower = lower.min(upper);
    Ok(chosen.map(|chosen| Solution {
        log_value: chosen.log_value.clamp(lower, upper),
        bounds: Some([lower, upper]),
        ..chosen
    }))
}

/// The mini-buckets along the best order or along a sweep, whichever bound more tightly. Only one is held at a time.
fn tightest_graph(reduced: &Reduced, bytes: u64, rule: Rule, worker: &Worker) -> Result<Option<JoinGraph>> {
    let (factors, known) = (reduced.factors(), &reduced.known);
    let states = factors.state_counts();
    if states.iter().any(|&count| count > Sampler::MOST_STATES) {
        return Ok(None);
    }
    let sweep = order::sweep(&states, &known.free(), &known.scopes(factors, &[]));
    let build = |sequence: &[u32]| {
        worker.superstep("order", Cost::default(), || JoinGraph::new(reduced, sequence, bytes, MOST_ENTRIES))
    };
    let Some(best) = reduced.order.as_ref().map(|order| &order.variables).filter(|best| **best != sweep) else {
        return build(&sweep);
    };
    let bound = |sequence| build(sequence)?.map_or(Ok(f64::INFINITY), |mut graph| tighten(&mut graph, rule, 2, worker));
    build(if bound(&sweep)? < bound(best)? { &sweep } else { best })
}

/// The passes that one rule can afford.
fn passes(graph: &JoinGraph) -> u64 {
    ((PASSES_WORK / (graph.work + SETUP_WORK * graph.clusters.len() as f64)) as u64).max(3)
}

/// Lowers the mini-buckets' bound, and returns the least that it reached. It ends on a pass up.
fn tighten(graph: &mut JoinGraph, rule: Rule, passes: u64, worker: &Worker) -> Result<f64> {
    graph.start(rule);
    let (mut least, mut last, mut step) = (f64::INFINITY, f64::INFINITY, 1.0);
    for pass in 0..passes {
        let bound = worker.superstep("bound", cost_of(2.0 * graph.work), || {
            if pass > 0 {
                graph.distribute();
            }
            graph.collect(step)
        })?;
        if bound > last {
            step *= 0.5;
        }
        (least, last) = (least.min(bound), bound);
    }
    Ok(least)
}

/// Iterative join-graph propagation, until no marginal changes by more than the tolerance.
fn propagate(graph: &mut JoinGraph, reduced: &Reduced, worker: &Worker) -> Result<Option<Solution>> {
    let (factors, limits) = (reduced.factors(), reduced.problem.limits);
    let mut found =
        Solution { marginals: reduced.known.marginals(factors), origin: Origin::JoinGraph, ..Solution::default() };
    let (mut course, most) = (Course::default(), limits.iterations.min(2 * passes(graph)));
    graph.start(Rule::Propagate);
    for iteration in 1..=most {
        course.damping = limits.damping.unwrap_or(if iteration > 12 { 0.3 } else { 0.0 });
        let marginals = worker.superstep("messages", cost_of(2.0 * graph.work), || {
            found.log_value = graph.collect(1.0 - course.damping)?;
            Result::<_>::Ok(graph.distribute())
        })?;
        let mut residual = 0.0f64;
        for (&variable, fresh) in graph.sequence.iter().zip(marginals) {
            for (share, fresh) in found.marginals[factors.state_range(variable as usize)].iter_mut().zip(fresh) {
                residual = residual.max((fresh - std::mem::replace(share, fresh)).abs());
            }
        }
        course.iterations.push(Tally { updates: 2 * graph.clusters.len() as u64, residual });
        course.converged = residual <= limits.tolerance;
        worker.report(Progress {
            stage: "join-graph",
            done: iteration,
            total: most,
            metric: Some(("residual", residual)),
        });
        if course.converged {
            break;
        }
    }
    Ok(found.marginals.iter().all(|share| share.is_finite()).then_some(Solution { course, ..found }))
}

/// Runs particles until the work is spent or the noise is small. It is soon done if two `rivals` agree, and the runs with them.
fn sample(
    sampler: &Sampler,
    reduced: &Reduced,
    work: f64,
    rivals: &[Solution],
    worker: &Worker,
) -> Result<Option<Estimate>> {
    let affordable = (work / sampler.particle_work().max(1.0)) as usize;
    let particles =
        PARTICLES.min(MOST_HISTORY / reduced.graph.variables().max(1)).min(affordable / (WAVES * 4)).max(64);
    let runs = (affordable / particles / WAVES).clamp(4, 256).next_multiple_of(2);
    let is_confirmed = matches!(rivals, [a, b] if mean_square(&a.marginals, &b.marginals).sqrt() < 4.0 * CLOSE);
    let (mut groups, mut estimate) = (estimate::Groups::default(), None);
    for wave in 0..if work > 0.0 { WAVES } else { 1 } {
        let cost = Cost::of(((runs * particles) as f64 * sampler.particle_work()) as u64, 1, 4);
        worker.superstep("sample", cost, || -> Result<()> {
            let numbers: Vec<usize> = (wave * runs..(wave + 1) * runs).collect();
            for some in numbers.chunks(8 * rayon::current_num_threads()) {
                worker.check_cancelled()?;
                let run = |&number: &usize| sampler.run(particles, Stream::new(0, number as u64, "particles"));
                some.par_iter().map(run).collect::<Vec<_>>().into_iter().for_each(|run| groups.add(run));
            }
            Ok(())
        })?;
        worker.report(Progress { stage: "sample", done: wave as u64 + 1, total: WAVES as u64, metric: None });
        estimate = groups.estimate(reduced);
        let is_done = |estimate: &Estimate| estimate.is_within(CLOSE) || (is_confirmed && estimate.allows(&rivals[0]));
        if wave > 0 && estimate.as_ref().is_some_and(is_done) {
            break;
        }
    }
    Ok(estimate)
}

/// Eliminates exactly, with the `split` variables as in `assignment`. That gives a part of Z, and so a lower bound; or an
/// assignment that is at least as good.
fn solve_rest(
    reduced: &Reduced,
    split: &[u32],
    assignment: &[u32],
    budget: Budget,
    worker: &Worker,
) -> Result<Option<Solution>> {
    let evidence = split.iter().map(|&variable| (variable, Finding::State(assignment[variable as usize]))).collect();
    let task = if reduced.problem.task == Task::Map { Task::Map } else { Task::LogZ };
    let problem = Problem { task, ..Problem::new(&reduced.graph, &evidence) };
    let plan = worker.superstep("order", Cost::default(), || Plan::find(&problem, budget.bytes, 4.0 * MOST_ENTRIES))?;
    plan.map(|plan| plan.solve(worker)).transpose()
}
