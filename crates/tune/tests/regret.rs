//! How near each strategy comes to the best of real Storm topologies. `bench/tuning.py` gives the full figures.

use std::path::Path;

use paceline_table::Sheet;
use paceline_tune::targets::Replay;
use paceline_tune::{Experience, Goal, Search, Strategy, Target, Tuner};

const TABLES: [&str; 6] = ["sol-6d-c2", "wc-3d-c4", "wc-6d-c1", "wc-c1-3d-c1", "wc_rs-3d-c4", "wc_wc-3d-c4"];

type Task = (&'static str, Goal, Replay);

fn tasks() -> Option<Vec<Task>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/tuning/storm");
    if !folder.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is absent", folder.display());
        eprintln!("skipped: {} is absent", folder.display());
        return None;
    }
    let of_table = |name| {
        let sheet = Sheet::read(&folder.join(format!("{name}.csv"))).unwrap();
        [(Goal::new("throughput", true), "latency"), (Goal::new("latency", false), "throughput")]
            .map(|(goal, other)| (name, goal.clone(), Replay::new(&sheet, &goal, &[other.into()]).unwrap()))
    };
    Some(TABLES.into_iter().flat_map(of_table).collect())
}

/// The mean over the tasks of the median over the seeds, after each of `budgets`.
fn regret<const N: usize>(
    tasks: &[Task],
    strategy: Strategy,
    others: &[Experience],
    seeds: u64,
    budgets: [usize; N],
) -> [f64; N] {
    let mut means = [0.0; N];
    for (name, goal, replay) in tasks {
        let others: Vec<_> =
            others.iter().filter(|other| other.name != *name && other.goal == *goal).cloned().collect();
        let run = |seed| {
            let (mut tuner, mut least, optimum) =
                (Tuner::new(&replay.space, goal, strategy, seed), f64::MAX, replay.optimum(goal).unwrap());
            tuner.learn(&others).unwrap();
            let mut after_each = Vec::new();
            while after_each.len() < budgets[N - 1] && least > 0.0 {
                let parameters = tuner.ask().unwrap().unwrap();
                let outcome = { replay }.measure(&parameters, None).unwrap();
                tuner.tell(&parameters, &outcome);
                least = least.min((outcome.value.unwrap() / optimum - 1.0).abs());
                after_each.push(least);
            }
            budgets.map(|budget| after_each.get(budget - 1).copied().unwrap_or(0.0))
        };
        let mut runs: Vec<[f64; N]> = (0..seeds).map(run).collect();
        for (index, mean) in means.iter_mut().enumerate() {
            runs.sort_by(|a, b| a[index].total_cmp(&b[index]));
            *mean += runs[runs.len() / 2][index] / tasks.len() as f64;
        }
    }
    means
}

#[test]
fn the_default_is_within_6_percent_after_20_trials_and_all_but_there_after_50() {
    let Some(tasks) = tasks() else { return };
    let found = regret(&tasks, Strategy::default(), &[], 15, [20, 50]);
    assert!(found[0] <= 0.06 && found[1] <= 0.003, "{found:?}");
}

#[test]
fn breeding_beats_chance_and_other_jobs_halve_its_regret() {
    let Some(tasks) = tasks() else { return };
    let journal = |(name, goal, replay): &Task| {
        let search = Search { budget: 100, strategy: Strategy::Genetic, ..Search::default() };
        Experience {
            name: (*name).into(),
            goal: goal.clone(),
            trials: search.run(&replay.space, goal, &mut { replay }).unwrap().trials,
        }
    };
    let [random, plain] =
        [Strategy::Random, Strategy::Genetic].map(|strategy| regret(&tasks, strategy, &[], 15, [20, 50]));
    let guided = regret(&tasks, Strategy::Guided, &tasks.iter().map(journal).collect::<Vec<_>>(), 5, [20]);
    assert!(plain[1] < random[1] / 3.0 && guided[0] < plain[0] / 2.0, "{random:?} {plain:?} {guided:?}");
}
