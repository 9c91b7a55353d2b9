//! The gradients of the losses that no device derives by itself: of several quantiles, of several targets, and of ranking.
//! They are handed over as a custom loss's are, so every device can grow their trees.

use paceline_runtime::Worker;
use rayon::prelude::*;

use super::device::{Objective, Problem, Sampling};
use crate::loss::Loss;
use crate::ranking::Queries;
use crate::{Error, Result};

/// Each output's derivatives for each row, kept between rounds for the sake of their memory.
pub struct HostGradients<'a> {
    loss: Loss,
    problem: Problem<'a>,
    queries: Option<Queries>,
    gradients: Vec<Vec<f64>>,
    hessians: Vec<Vec<f64>>,
}

impl<'a> HostGradients<'a> {
    pub fn new(loss: Loss, problem: Problem<'a>, worker: &Worker) -> Result<Self> {
        let queries = matches!(loss, Loss::Rank(_)).then(|| Queries::new(problem, worker)).transpose()?;
        if let Some(queries) = &queries
            && !queries.have_order(worker)?
        {
            return Err(Error::Data("no query has rows of unequal relevance, so there is no order to learn".into()));
        }
        let ones = vec![vec![1.0; problem.rows.rows()]; problem.outputs];
        Ok(Self { loss, problem, queries, gradients: ones.clone(), hessians: ones })
    }

    /// The derivatives at these scores. Ranking leaves out the queries that `sampling` does not take.
    pub fn at(&mut self, mut scores: Vec<Vec<f64>>, sampling: Sampling, worker: &Worker) -> Result<Objective<'_>> {
        if let Some(queries) = &mut self.queries {
            queries.derive(scores.remove(0), sampling, [&mut self.gradients[0], &mut self.hessians[0]], worker)?;
        } else {
            for (output, (gradients, scores)) in self.gradients.iter_mut().zip(&scores).enumerate() {
                let rows = gradients.par_iter_mut().zip(scores).zip(self.problem.rows.targets_of(output));
                let (rows, loss) = (rows.with_min_len(1 << 14), self.loss.of_output(output));
                rows.for_each(|((gradient, &score), &target)| *gradient = loss.derivatives(score, target).0);
            }
        }
        Ok(Objective::Given { gradients: &self.gradients, hessians: &self.hessians })
    }
}
