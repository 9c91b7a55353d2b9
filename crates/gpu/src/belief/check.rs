//! Comparing a card's belief propagation with the CPU's.

use paceline_belief::pairwise::{Backend, Cpu};
use paceline_belief::schedule::{Limits, Schedule};
use paceline_belief::synthetic::{Family, Recipe};
use paceline_belief::{Error, Finding, Problem, Result, Task};
use paceline_runtime::Worker;

use crate::Gpu;

/// Whether a few iterations give exactly the CPU's tallies and answers. The graph has hubs, and evidence on one of them.
fn agrees(
    gpu: &Gpu,
    schedule: Schedule,
    (states, own_matrices, damping, task): (usize, bool, f64, Task),
) -> Result<bool> {
    let graph = Recipe { states, own_matrices, informed: 0.3, ..Recipe::new(Family::Hubs, 170) }.build()?;
    let evidence = vec![(0, Finding::State(1)), (99, Finding::State(0))];
    let limits = Limits { damping: Some(damping), tolerance: 3e-3, iterations: 4 };
    let problem = Problem { task, limits, ..Problem::new(&graph, &evidence) };
    let run = |backend: &dyn Backend| {
        problem
            .propagate(schedule, Some(backend), &Worker::alone())
            .map(|found| (found.course.iterations, found.marginals, found.assignment))
    };
    Ok(run(gpu)? == run(&Cpu)?)
}

pub fn check_quickly(gpu: &Gpu) -> Result<()> {
    match agrees(gpu, Schedule::NodeQueue, (2, false, 0.0, Task::Marginals))?
        && agrees(gpu, Schedule::EdgeQueue, (3, false, 0.0, Task::Marginals))?
    {
        true => Ok(()),
        false => Err(Error::Device("its results differ from the CPU's; `paceline devices --check` shows where".into())),
    }
}

/// Each schedule's name, and whether it agreed for every width of message.
pub fn check(gpu: &Gpu) -> Result<Vec<(&'static str, bool)>> {
    let schedules = [
        ("beliefs by node", Schedule::Node, (5, false, 0.0, Task::Marginals)),
        ("beliefs by edge", Schedule::Edge, (17, false, 0.0, Task::Marginals)),
        ("beliefs by node, queued", Schedule::NodeQueue, (3, true, 0.3, Task::Map)),
        ("beliefs by edge, queued", Schedule::EdgeQueue, (4, false, 0.3, Task::Marginals)),
    ];
    let each = schedules.into_iter().map(|(name, schedule, usual)| {
        let cases = [usual, (2, false, 0.0, Task::Marginals), (2, true, 0.3, Task::Map)];
        Ok((
            name,
            cases
                .into_iter()
                .try_fold(true, |so_far, case| agrees(gpu, schedule, case).map(|agreed| agreed && so_far))?,
        ))
    });
    each.collect()
}
