//! Belief propagation on cards that share a graph. `check::thorough` covers one card at every width of message.

use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Graph, PairGraph, Problem};
use paceline_gpu::{Emulation, check};
use paceline_runtime::{Cancel, Worker, run_ranks, with_threads};

#[test]
fn ranks_on_cards_give_the_cpus_bits() {
    // Two nodes have no edge, and the matrix is not symmetric.
    let edges = (0..58).flat_map(|node| [[node, (node + 1) % 58], [(node * 7 + 3) % 58, node]]).filter(|[a, b]| a != b);
    let priors = (0..120).map(|at| 1.0 + f64::from(at * at % 7)).collect();
    let skewed = Graph::Pairs(PairGraph::new((60, 2), priors, edges.collect(), vec![3.0, 1.0, 2.0, 4.0]).unwrap());
    let graphs = [skewed, Recipe { states: 3, informed: 0.1, ..Recipe::new(Family::Grid, 64) }.build().unwrap()];
    for (seed, &schedule) in (0..).zip(&Schedule::ALL[..4]) {
        let Some(gpu) = crate::emulated(Emulation { seed, ..Emulation::default() }) else { return };
        for graph in &graphs {
            let (evidence, limits) = (Vec::new(), Limits { tolerance: 1e-3, iterations: 6, ..Limits::default() });
            let problem = Problem { limits, ..Problem::new(graph, &evidence) };
            let run = |backend: &dyn Backend, ranks: usize| {
                let all = run_ranks(ranks, |collective| {
                    let worker = Worker::new(collective, Cancel::default());
                    with_threads(1, || problem.propagate(schedule, Some(backend), &worker)).unwrap()
                });
                all.map(|mut all| all.swap_remove(0)).map(|found| (found.course.iterations, found.marginals)).unwrap()
            };
            assert_eq!(run(&gpu, 3), run(&Cpu, 1), "{schedule:?}");
        }
    }
}

#[test]
fn the_quick_check_passes() {
    for gpu in crate::gpus() {
        with_threads(1, || check::quick_beliefs(&gpu)).unwrap().unwrap();
    }
}
