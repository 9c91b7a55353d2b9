//! The methods between exact and loopy.

use paceline_belief::bounded::{Budget, Candidates, solve};
use paceline_belief::exact::Conditioning;
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Error, Problem, Reduced, Task};
use paceline_runtime::{Worker, with_threads};

use crate::brute::{Entries, Plain, distance};
use crate::methods::exactly;

#[test]
fn conditioning_matches_brute_force_within_its_memory() {
    let test = || {
        for (seed, task) in (0..200).zip([Task::Marginals, Task::Map].into_iter().cycle()) {
            let plain = Plain::random(seed, None, if seed % 3 == 0 { Entries::Mild } else { Entries::Harsh }, 8);
            let (graph, truth) = (plain.graph(), plain.truth());
            let found = Reduced::new(&Problem { task, ..Problem::new(&graph, &plain.evidence) }).and_then(|reduced| {
                let conditioning = Conditioning::find(&reduced, 300, 1e9).unwrap();
                assert!(conditioning.bytes() <= 300);
                conditioning.solve(&Worker::alone())
            });
            match found {
                Err(Error::Impossible(_)) => assert_eq!(truth.z, 0.0),
                found if task == Task::Map => {
                    assert!((plain.weight(&found.unwrap().assignment) / truth.best - 1.0).abs() < 1e-9);
                }
                found => assert!(distance(&found.unwrap().marginals, &truth.marginals) < 1e-9),
            }
        }
    };
    with_threads(2, test).unwrap();
}

#[test]
fn particles_are_close_bounded_and_the_same_on_any_threads() {
    let recipe = Recipe { coupling: 1.0, own_matrices: true, ..Recipe::new(Family::Grid, 81) };
    let (graph, evidence) = (recipe.build().unwrap(), Vec::new());
    for task in [Task::Marginals, Task::Map] {
        let joint: &[u32] = if task == Task::Map { &[] } else { &[80, 3] };
        let problem = Problem { task, joint, ..Problem::new(&graph, &evidence) };
        let budget = Budget { bytes: 20_000, work: 3e8 };
        let run = || solve(&Reduced::new(&problem).unwrap(), budget, Candidates::Particles, &Worker::alone());
        let [found, other] = [1, 3].map(|threads| with_threads(threads, run).unwrap().unwrap().unwrap());
        let exact = with_threads(1, || exactly(&problem)).unwrap().unwrap();
        assert!(found.marginals == other.marginals && found.assignment == exact.assignment);
        assert!(distance(&found.marginals, &exact.marginals) < 0.03 && distance(&found.joint, &exact.joint) < 0.03);
        assert!((found.log_value - exact.log_value).abs() < 0.05);
        assert!(task == Task::Map || found.bounds.is_some_and(|[low, high]| (low..high).contains(&exact.log_value)));
    }
}
