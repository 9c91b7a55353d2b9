//! Answers weighed by their shares of Z.

use crate::factors::{log_of, weight_of};
use crate::{Solution, Task};

/// Answers to parts of a problem, put together. Rounding depends on the order in which they are added.
#[derive(Clone)]
pub struct Mixture {
    task: Task,
    whole: Option<Solution>,
}

impl Mixture {
    pub fn new(task: Task) -> Self {
        Self { task, whole: None }
    }

    pub fn of(task: Task, parts: impl IntoIterator<Item = Solution>) -> Option<Solution> {
        let mut mixture = Self::new(task);
        parts.into_iter().for_each(|part| mixture.add(part));
        mixture.whole
    }

    /// Adds up the parts' Z and averages their distributions. Of assignments, the first of the best is kept.
    pub fn add(&mut self, part: Solution) {
        let Some(whole) = &mut self.whole else {
            self.whole = Some(part);
            return;
        };
        if self.task == Task::Map {
            if part.log_value > whole.log_value {
                *whole = part;
            }
            return;
        }
        let most = whole.log_value.max(part.log_value);
        let [old, new] = [whole.log_value, part.log_value].map(|log| weight_of(log - most));
        whole.log_value = most + log_of(old + new);
        let pairs = whole.marginals.iter_mut().zip(&part.marginals).chain(whole.joint.iter_mut().zip(&part.joint));
        pairs.for_each(|(mean, share)| *mean = (old * *mean + new * share) / (old + new));
    }

    /// Nothing, if no part was added.
    pub fn whole(self) -> Option<Solution> {
        self.whole
    }
}
