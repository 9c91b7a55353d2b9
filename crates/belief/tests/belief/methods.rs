//! Right answers.

use paceline_belief::exact::Plan;
use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Error, Finding, Graph, PairGraph, Problem, Result, Solution, Task};
use paceline_runtime::{Worker, with_threads};

use crate::brute::{Entries, Plain, distance};

pub fn exactly(problem: &Problem) -> Result<Solution> {
    Plan::find(problem, 1 << 30, f64::INFINITY)?.unwrap().solve(&Worker::alone())
}

fn check(plain: &Plain, within: f64, label: &str, solve: impl Fn(Problem) -> Result<Solution>) {
    let (graph, truth) = (plain.graph(), plain.truth());
    let limits = Limits { tolerance: 0.03 * within, ..Limits::default() };
    for task in [Task::Marginals, Task::Map, Task::LogZ] {
        let found = match solve(Problem { task, limits, ..Problem::new(&graph, &plain.evidence) }) {
            Err(Error::Impossible(_)) if truth.z == 0.0 => continue,
            found => found.unwrap(),
        };
        let expected = if task == Task::Map { truth.best } else { truth.z }.ln();
        let label = format!("{label}, {task:?}: {found:?} for {plain:?}");
        assert!(found.course.converged && (found.log_value - expected).abs() < within, "{expected}: {label}");
        match task {
            Task::Marginals => assert!(distance(&found.marginals, &truth.marginals) < within, "{label}"),
            Task::Map => assert!((plain.weight(&found.assignment) / truth.best - 1.0).abs() < within, "{label}"),
            _ => {}
        }
    }
}

fn on_threads(test: impl FnOnce(&Worker) + Send) {
    with_threads(1, || test(&Worker::alone())).unwrap();
}

#[test]
fn every_schedule_is_exact_on_trees() {
    on_threads(|worker| {
        for seed in 0..240 {
            let plain = Plain::random(seed, None, [Entries::Mild, Entries::Tied, Entries::Harsh][seed as usize % 3], 0);
            check(&plain, 1e-9, "loopy", |problem| problem.weigh_fixed_points(worker));
            for (schedule, damping) in
                Schedule::ALL.into_iter().flat_map(|method| [0.0, 0.3].map(|damping| (method, damping)))
            {
                check(&plain, 1e-9, &format!("{schedule:?}, {damping}"), |problem| {
                    Problem { limits: Limits { damping: Some(damping), ..problem.limits }, ..problem }
                        .propagate(schedule, None, worker)
                });
            }
        }
    });
}

#[test]
fn the_compact_kernels_are_exact_on_trees_at_every_width() {
    on_threads(|worker| {
        for (seed, states) in (0..120).zip([2, 2, 2, 3, 4, 5, 8, 9, 16, 19].into_iter().cycle()) {
            let mut plain =
                Plain::random(seed, Some(states), if seed % 3 == 0 { Entries::Tied } else { Entries::Mild }, 0);
            if seed % 4 == 1 {
                let shared = plain.factors.last().unwrap().1.clone();
                plain
                    .factors
                    .iter_mut()
                    .filter(|(scope, _)| scope.len() == 2)
                    .for_each(|(_, table)| table.clone_from(&shared));
            }
            for &schedule in &Schedule::ALL[..4] {
                check(&plain, 2e-5, &format!("{schedule:?}"), |problem| {
                    assert!(problem.compact().is_some());
                    let limits = Limits { damping: Some(if seed % 7 == 0 { 0.4 } else { 0.0 }), ..problem.limits };
                    Problem { limits, ..problem }.propagate(schedule, Some(&Cpu), worker)
                });
            }
        }
    });
}

#[test]
fn elimination_is_exact_with_loops() {
    on_threads(|_| {
        for seed in 0..300 {
            let entries = [Entries::Mild, Entries::Tied, Entries::Harsh][seed as usize % 3];
            let pairwise = (seed % 10 == 0).then_some(5);
            check(&Plain::random(seed, pairwise, entries, seed as usize % 17), 1e-11, "exact", |problem| {
                exactly(&problem)
            });
        }
    });
}

#[test]
fn elimination_keeps_to_its_memory() {
    let (graph, evidence) = (Recipe::new(Family::Grid, 144).build().unwrap(), Vec::new());
    let problem = Problem::new(&graph, &evidence);
    assert!(Plan::find(&problem, 20_000, f64::INFINITY).unwrap().is_none());
    assert!(Plan::find(&problem, 3_000_000, f64::INFINITY).unwrap().unwrap().bytes() <= 3_000_000);
}

/// The first half of the leaves pull one way and the rest the other, so any running product would lose a state.
#[test]
fn a_hub_of_100000_neighbours_does_not_underflow() {
    on_threads(|worker| {
        for states in [2, 3] {
            let leaves = 100_001;
            let edges = (1..=leaves).map(|leaf| [0, leaf]).collect();
            let graph = PairGraph::new(
                (leaves as usize + 1, states),
                Vec::new(),
                edges,
                PairGraph::potts(states, 3f64.ln()).unwrap(),
            );
            let (graph, evidence) = (
                Graph::Pairs(graph.unwrap()),
                (1..=leaves).map(|leaf| (leaf, Finding::State((leaf > 50_001).into()))).collect(),
            );
            let problem = Problem::new(&graph, &evidence);
            let log_z = 50_000.0 * 3f64.ln() + 4f64.ln();
            let kernels: [(Option<&dyn Backend>, f64); 2] = [(None, 1e-6), (Some(&Cpu), 5e-3)];
            let loopy = Schedule::ALL.into_iter().flat_map(|method| {
                kernels.map(|(backend, within)| (problem.propagate(method, backend, worker), within))
            });
            for (found, within) in loopy.chain([(exactly(&problem), 1e-6)]) {
                let found = found.unwrap();
                assert!(
                    found.course.converged
                        && distance(&found.marginals[..states], &[0.75, 0.25, 0.0][..states]) < within
                );
                assert!((found.log_value - log_z).abs() < 10.0 * within, "{} for {log_z}", found.log_value);
            }
        }
    });
}

#[test]
fn hundreds_of_states_and_loops_give_the_same_fixed_point_in_both_kernels() {
    on_threads(|worker| {
        for (family, nodes, states) in [(Family::Grid, 4, 300), (Family::Preferential, 300, 2), (Family::Hubs, 300, 6)]
        {
            let recipe = Recipe { states, coupling: 0.2, own_matrices: true, ..Recipe::new(family, nodes) };
            let (graph, evidence) = (recipe.build().unwrap(), vec![(3, Finding::State(1))]);
            let problem = Problem::new(&graph, &evidence);
            let limits = Limits { tolerance: 1e-10, ..Limits::default() };
            let expected = Problem { limits, ..problem }.propagate(Schedule::Residual, None, worker).unwrap();
            for &schedule in &Schedule::ALL[..4] {
                let found = problem.propagate(schedule, Some(&Cpu), worker).unwrap();
                let apart = distance(&found.marginals, &expected.marginals);
                assert!(found.course.converged && apart < 1e-4, "{family:?}, {schedule:?}: {apart}");
                assert!((found.log_value - expected.log_value).abs() < 1e-3, "{family:?}");
            }
        }
    });
}

#[test]
fn old_messages_save_work_and_do_not_outlive_their_evidence() {
    on_threads(|worker| {
        let graph = Recipe { states: 3, ..Recipe::new(Family::Grid, 900) }.build().unwrap();
        let (before, after) = (vec![(450, Finding::State(0))], vec![(450, Finding::State(2))]);
        let kernels: [Option<&dyn Backend>; 2] = [None, Some(&Cpu)];
        for (first, second) in kernels.into_iter().flat_map(|first| kernels.map(|second| (first, second))) {
            let old = Problem { keep_messages: true, ..Problem::new(&graph, &before) }
                .propagate(Schedule::Edge, first, worker)
                .unwrap();
            let [cold, warm] = [None, old.messages.as_ref()].map(|start| {
                Problem { start, ..Problem::new(&graph, &after) }
                    .propagate(Schedule::NodeQueue, second, worker)
                    .unwrap()
            });
            assert!(
                distance(&cold.marginals, &warm.marginals) < 1e-5 && 2 * warm.course.updates() < cold.course.updates()
            );
        }
        // Equal neighbours make messages with zeros, which the new evidence contradicts.
        let graph =
            Graph::Pairs(PairGraph::new((3, 2), Vec::new(), vec![[0, 1], [1, 2]], vec![1.0, 0.0, 0.0, 1.0]).unwrap());
        let (before, after) = (vec![(0, Finding::State(0))], vec![(2, Finding::State(1))]);
        for schedule in Schedule::ALL {
            let old = Problem { keep_messages: true, ..Problem::new(&graph, &before) }
                .propagate(schedule, None, worker)
                .unwrap();
            let new = Problem { start: old.messages.as_ref(), ..Problem::new(&graph, &after) }
                .propagate(schedule, None, worker);
            assert_eq!(new.unwrap().marginals, [0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
        }
    });
}
