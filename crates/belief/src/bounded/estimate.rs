//! What independent runs of particles say together, and how far it can be trusted.

use crate::factors::log_of;
use crate::mixture::Mixture;
use crate::{Reduced, Solution, Task};

/// The runs are dealt into this many groups, whose disagreement measures the noise.
const GROUPS: usize = 16;
/// Another answer is refuted once its squared distance is this many times the noise's. Up to 2 it is the better of the two,
/// and the rest allows for the error in measuring the noise.
const REFUTED: f64 = 3.0;

/// The runs so far.
#[derive(Default)]
pub struct Groups {
    groups: [Option<Solution>; GROUPS],
    /// With those in which every particle died, whose estimate of Z is zero.
    runs: usize,
    /// The run of the greatest weight: its log Z, and its assignment.
    heaviest: Option<(f64, Vec<u32>)>,
}

/// The runs' answer.
pub struct Estimate {
    /// To the whole problem.
    pub solution: Solution,
    /// A likely assignment of the reduced problem.
    pub assignment: Vec<u32>,
    /// The variance of what was asked for: that of log Z, or the mean one of the probabilities.
    variance: f64,
    task: Task,
}

/// The mean squared difference of two lists of probabilities, or infinity if there are none.
pub fn mean_square(a: &[f64], b: &[f64]) -> f64 {
    if a.is_empty() {
        f64::INFINITY
    } else {
        a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>() / a.len() as f64
    }
}

fn squared_distance(task: Task, a: &Solution, b: &Solution) -> f64 {
    match task {
        Task::LogZ => (a.log_value - b.log_value) * (a.log_value - b.log_value),
        _ if a.joint.is_empty() => mean_square(&a.marginals, &b.marginals),
        _ => mean_square(&a.joint, &b.joint),
    }
}

impl Groups {
    pub fn add(&mut self, run: Option<Solution>) {
        if let Some(run) = run.as_ref().filter(|run| self.heaviest.as_ref().is_none_or(|best| run.log_value > best.0)) {
            self.heaviest = Some((run.log_value, run.assignment.clone()));
        }
        let group = &mut self.groups[self.runs % GROUPS];
        *group = Mixture::of(Task::Marginals, group.take().into_iter().chain(run));
        self.runs += 1;
    }

    /// The answer of all groups but one, or of all.
    fn without(&self, left_out: Option<usize>, reduced: &Reduced) -> Option<Solution> {
        let kept = (0..GROUPS).filter(|&group| Some(group) != left_out);
        let mut whole = Mixture::of(Task::Marginals, kept.filter_map(|group| self.groups[group].clone()))?;
        whole.log_value -= log_of((0..self.runs).filter(|run| Some(run % GROUPS) != left_out).count() as f64);
        Some(reduced.restore(whole))
    }

    /// The variance is the jackknife's, which stays large where one run outweighs all others.
    pub fn estimate(&self, reduced: &Reduced) -> Option<Estimate> {
        let (mut solution, task, groups) = (self.without(None, reduced)?, reduced.problem.task, self.runs.min(GROUPS));
        let moved =
            |group| self.without(Some(group), reduced).map_or(1.0, |rest| squared_distance(task, &solution, &rest));
        let variance = (0..groups).map(moved).sum::<f64>() * (1.0 - 1.0 / groups as f64);
        solution.standard_error = Some(variance.sqrt());
        Some(Estimate { solution, assignment: self.heaviest.clone()?.1, variance, task })
    }
}

impl Estimate {
    pub fn is_within(&self, standard_error: f64) -> bool {
        self.variance <= standard_error * standard_error
    }

    /// Whether another answer lies within the noise.
    pub fn allows(&self, rival: &Solution) -> bool {
        squared_distance(self.task, &self.solution, rival) <= REFUTED * self.variance
    }
}
