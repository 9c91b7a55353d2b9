//! Belief propagation on any factor graph, in double precision. A zero stays exactly zero, and nothing else becomes one.

mod readout;
mod residual;
mod state;
mod sweep;

use paceline_runtime::{Cost, Worker};

use self::residual::Residual;
use self::state::{State, Wiring};
use self::sweep::Sweep;
use crate::schedule::{Kernel, Rules, Schedule, Tally, propagate};
use crate::{Problem, Result, Shape, Solution, Task};

/// Which marginals a run gives if it does not converge.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unsettled {
    Last,
    /// The mean over the second half of the iterations.
    Mean,
}

/// A kernel whose beliefs can be watched.
trait General: Kernel {
    fn beliefs(&self) -> &[f64];

    /// The whole graph's messages, on every rank.
    fn finish(self: Box<Self>, worker: &Worker) -> Result<State>;
}

/// Adds up a kernel's beliefs after the first `skipped` iterations.
struct Averaging<'a> {
    kernel: Box<dyn General + 'a>,
    skipped: u64,
    sums: Vec<f64>,
}

impl Kernel for Averaging<'_> {
    fn stages(&self) -> usize {
        self.kernel.stages()
    }

    fn update(&mut self, stage: usize, damping: f64) -> Result<()> {
        self.kernel.update(stage, damping)
    }

    fn export(&mut self, stage: usize) -> Result<Vec<Vec<u8>>> {
        self.kernel.export(stage)
    }

    fn import(&mut self, stage: usize, messages: &[Vec<u8>]) -> Result<()> {
        self.kernel.import(stage, messages)
    }

    fn tally(&mut self) -> Result<Tally> {
        if self.skipped == 0 {
            self.sums.resize(self.kernel.beliefs().len(), 0.0);
            self.sums.iter_mut().zip(self.kernel.beliefs()).for_each(|(sum, belief)| *sum += belief);
        }
        self.skipped = self.skipped.saturating_sub(1);
        self.kernel.tally()
    }
}

pub(crate) fn solve(problem: &Problem, rules: Rules, unsettled: Unsettled, worker: &Worker) -> Result<Solution> {
    let (shape, schedule) = (Shape { is_compact: false, ..Shape::of(problem.graph) }, rules.schedule);
    let graph = worker.superstep("layout", shape.layout_cost(), || Result::<_>::Ok(problem.graph.as_factors()))?;
    let wiring =
        worker.superstep("layout", Cost::default(), || Wiring::new(&graph, problem.evidence, rules.maximise))?;
    let kernel = worker.superstep("layout", Cost::default(), || -> Result<Box<dyn General>> {
        let state = State::new(&wiring, problem.start)?;
        Ok(match schedule {
            Schedule::Residual => Box::new(Residual::new(&wiring, state, rules.tolerance)),
            _ => Box::new(Sweep::new(&wiring, state, rules, worker)),
        })
    })?;
    let skipped = if unsettled == Unsettled::Mean { problem.limits.iterations / 2 } else { u64::MAX };
    let mut watched = Averaging { kernel, skipped, sums: Vec::new() };
    let course = propagate(&mut watched, schedule, problem.limits, |updates| shape.update_cost(updates), worker)?;
    worker.superstep("beliefs", shape.iteration_cost(), || {
        let Averaging { kernel, mut sums, .. } = watched;
        let mut state = kernel.finish(worker)?;
        let messages = problem.keep_messages.then(|| readout::messages(&wiring, &state));
        let mut solution = Solution { schedule: Some(schedule), messages, ..Solution::default() };
        if problem.task == Task::Map {
            solution.assignment = readout::decode(&wiring, &mut state);
        } else {
            solution.log_value = readout::bethe(&wiring, &state);
        }
        if problem.task == Task::Marginals && !course.converged && !sums.is_empty() {
            if schedule != Schedule::Residual {
                sweep::gather(&mut sums, |variable| graph.state_starts[variable], &wiring, worker)?;
            }
            (0..graph.variables()).for_each(|variable| _ = state::normalise(&mut sums[graph.state_range(variable)]));
            solution.marginals = sums;
        } else if problem.task == Task::Marginals {
            solution.marginals = state.beliefs;
        }
        Ok(Solution { course, ..solution })
    })
}
