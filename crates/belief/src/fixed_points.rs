//! Belief propagation from several starts, with the fixed points that it finds weighed against each other.

use paceline_runtime::Worker;
use paceline_runtime::random::Stream;

use crate::factors::likeliest;
use crate::mixture::Mixture;
use crate::schedule::{Limits, Schedule};
use crate::{Messages, Problem, Result, Solution, Task, general};

/// The most starts that lean to one state everywhere, the starts at random, and the most that oppose a fixed point.
const UNIFORM_STARTS: usize = 16;
const RANDOM_STARTS: u64 = 4;
const OPPOSITE_STARTS: usize = 4;
/// How long each of those has to settle.
const RESTART_ITERATIONS: u64 = 100;
/// Two fixed points are different ones if some probability differs by more.
const APART: f64 = 0.1;
/// A fixed point whose log Z lies further below the greatest carries no weight to speak of.
const NEGLIGIBLE: f64 = 7.0;

impl Problem<'_> {
    /// Runs three schedules, and then one of them from other starts. Each fixed point stands for one mode of the model, so
    /// they are averaged by their Bethe estimates of Z; of assignments the best is kept. If no run settles, the marginals are
    /// the three schedules' mean over their later iterations.
    pub fn weigh_fixed_points(&self, worker: &Worker) -> Result<Solution> {
        // Fixed points are told apart by their marginals.
        let problem = Problem { task: if self.task == Task::Map { Task::Map } else { Task::Marginals }, ..*self };
        let run = |problem: &Problem, schedule: Schedule| {
            general::solve(problem, self.rules(schedule), general::Unsettled::Mean, worker).map(|run| self.scored(run))
        };
        let limits = Limits { iterations: self.limits.iterations.min(RESTART_ITERATIONS), ..self.limits };
        let restart = |favoured: &dyn Fn(usize) -> usize| {
            run(&Problem { start: Some(&self.leaning_start(favoured)), limits, ..problem }, Schedule::Node)
        };
        let schedules = [Schedule::Node, Schedule::Residual, Schedule::Edge];
        let mut runs = schedules.into_iter().map(|schedule| run(&problem, schedule)).collect::<Result<Vec<_>>>()?;
        let states = |variable: usize| self.graph.state_range(variable);
        let most_states = (0..self.graph.variables()).map(|variable| states(variable).len()).max().unwrap_or(0);
        for state in 0..most_states.min(UNIFORM_STARTS) {
            runs.push(restart(&|_| state)?);
        }
        for stream in (0..RANDOM_STARTS).map(|start| Stream::new(0, start, "restart")) {
            runs.push(restart(&|variable| stream.below(variable as u64, states(variable).len() as u64) as usize)?);
        }
        let noise = 1e-6 + self.limits.tolerance;
        if self.task == Task::Map {
            let better =
                |best: Solution, run: Solution| if run.log_value > best.log_value + noise { run } else { best };
            return Ok(runs.into_iter().reduce(better).unwrap_or_default());
        }
        // A symmetric model has the mirror image of each fixed point too, which no start above need have found.
        for point in distinct(&runs, noise).into_iter().take(OPPOSITE_STARTS) {
            let against: Vec<f64> = point.marginals.iter().map(|share| -share).collect();
            runs.push(restart(&|variable| likeliest(&against[states(variable)]))?);
        }
        let points = distinct(&runs, noise);
        let fixed_points = points.len();
        let mut whole = Mixture::of(Task::Marginals, points).unwrap_or_else(|| mean_of(&runs[..schedules.len()]));
        if self.task == Task::LogZ {
            whole.marginals.clear();
        }
        Ok(Solution { fixed_points, ..whole })
    }

    /// Messages that lean towards a state of each variable.
    fn leaning_start(&self, favoured: &dyn Fn(usize) -> usize) -> Messages {
        let graph = self.graph.as_factors();
        let message = |&variable: &u32| {
            let states = graph.states(variable as usize);
            let favoured = favoured(variable as usize).min(states - 1);
            (0..states).map(move |state| if state == favoured { 1.0 } else { 0.1 })
        };
        Messages(graph.scopes.iter().flat_map(message).collect())
    }
}

/// The different fixed points that carry weight, the heaviest first. The Bethe estimate means little away from one.
fn distinct(runs: &[Solution], noise: f64) -> Vec<Solution> {
    let mut points: Vec<Solution> = Vec::new();
    for run in runs.iter().filter(|run| run.course.converged) {
        let is_apart =
            |point: &Solution| point.marginals.iter().zip(&run.marginals).any(|(a, b)| (a - b).abs() > APART);
        if points.iter().all(is_apart) {
            let place = points.iter().position(|point| run.log_value > point.log_value + noise);
            points.insert(place.unwrap_or(points.len()), run.clone());
        }
    }
    let greatest = points.first().map_or(0.0, |point| point.log_value);
    points.retain(|point| point.log_value >= greatest - NEGLIGIBLE);
    points
}

fn mean_of(runs: &[Solution]) -> Solution {
    let mean = |at: usize| runs.iter().map(|run| run.marginals[at]).sum::<f64>() / runs.len() as f64;
    Solution { marginals: (0..runs[0].marginals.len()).map(mean).collect(), ..runs[0].clone() }
}
