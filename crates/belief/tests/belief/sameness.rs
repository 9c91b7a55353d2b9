//! Threads and ranks change nothing.

use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Problem, Solution, Task};
use paceline_runtime::{Cancel, Worker, run_ranks, with_threads};

use crate::brute::{Entries, Plain, distance};
use crate::methods::exactly;

/// The first rank's solution, and the bytes that it sent in its first iteration.
fn run(
    problem: &Problem,
    schedule: Schedule,
    backend: Option<&dyn Backend>,
    ranks: usize,
    threads: usize,
) -> (Solution, u64) {
    let all = run_ranks(ranks, |collective| {
        let worker = Worker::new(collective, Cancel::default());
        let solution = with_threads(threads, || problem.propagate(schedule, backend, &worker)).unwrap();
        solution.map(|solved| {
            (solved, worker.trace().iter().find(|step| step.phase == "messages").unwrap().bytes_exchanged)
        })
    });
    all.unwrap().swap_remove(0)
}

#[test]
fn threads_and_ranks_give_the_same_bits() {
    for (family, states, damping, nodes) in
        [(Family::Hubs, 2, 0.0, 20_000), (Family::Kronecker, 3, 0.5, 3_000), (Family::Grid, 17, 0.0, 400)]
    {
        let recipe = Recipe { states, informed: 0.05, own_matrices: states == 3, ..Recipe::new(family, nodes) };
        let (graph, evidence) = (recipe.build().unwrap(), Vec::new());
        let limits = Limits { damping: Some(damping), tolerance: 1e-4, iterations: 6 };
        let problem = Problem { limits, ..Problem::new(&graph, &evidence) };
        for (&schedule, backend) in
            Schedule::ALL[..4].iter().flat_map(|method| [(method, None), (method, Some(&Cpu as &dyn Backend))])
        {
            let [one, threaded, divided] =
                [(1, 1), (1, 3), (3, 1)].map(|(ranks, threads)| run(&problem, schedule, backend, ranks, threads).0);
            let label = format!("{family:?}, {schedule:?}, compact {}", backend.is_some());
            assert!(one.marginals == threaded.marginals && one.log_value == threaded.log_value, "{label}");
            assert_eq!(one.course.iterations, threaded.course.iterations, "{label}");
            assert!(distance(&one.marginals, &divided.marginals) < 1e-6, "{label}");
            assert!((one.log_value - divided.log_value).abs() < 1e-6, "{label}");
        }
    }
}

#[test]
fn factor_graphs_divide_among_more_ranks_than_they_have_variables() {
    for (seed, schedule) in (0..20).zip(Schedule::ALL.into_iter().cycle()) {
        let plain = Plain::random(seed, (seed % 3 == 0).then_some(2), Entries::Mild, 4);
        let graph = plain.graph();
        let problem = Problem {
            task: if seed % 4 == 0 { Task::Map } else { Task::Marginals },
            ..Problem::new(&graph, &plain.evidence)
        };
        let [one, divided] = [1, 8].map(|ranks| run(&problem, schedule, Some(&Cpu), ranks, 1).0);
        assert!(one.marginals == divided.marginals && one.assignment == divided.assignment, "{seed}");
    }
}

#[test]
fn only_the_boundary_is_exchanged() {
    let (graph, evidence) = (Recipe::new(Family::Grid, 100 * 100).build().unwrap(), Vec::new());
    for &schedule in &Schedule::ALL[..4] {
        // A hundred edges cross the middle, and the tally takes 16 bytes.
        assert_eq!(run(&Problem::new(&graph, &evidence), schedule, Some(&Cpu), 2, 1).1, 100 * 4 + 16);
    }
}

#[test]
fn elimination_gives_the_same_bits_on_any_threads() {
    let (graph, evidence) = (Recipe::new(Family::Grid, 15 * 15).build().unwrap(), Vec::new());
    let [one, three] =
        [1, 3].map(|threads| with_threads(threads, || exactly(&Problem::new(&graph, &evidence))).unwrap().unwrap());
    assert!(one.marginals == three.marginals && one.log_value == three.log_value);
}
