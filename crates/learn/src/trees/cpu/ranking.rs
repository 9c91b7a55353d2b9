//! The gradients of ranking on the CPU, a query to a thread.

use rayon::prelude::*;

use super::Device;
use crate::Result;
use crate::ranking::{Lambdas, Lists, Query, Ranker};
use crate::trees::device::{Objective, Sampling, Subset, TreeDevice};
use crate::trees::fixed::Magnitudes;

/// A rank's queries and their derivatives, kept between rounds for the sake of their memory.
#[derive(Default)]
pub struct Ranking {
    lists: Lists,
    by_slot: Vec<[f32; 2]>,
    /// The gradients and the hessians.
    by_row: [Vec<f64>; 2],
    /// The rank's own rows' scores in this round, and then the borrowed ones.
    scores: Vec<f64>,
}

impl Device<'_> {
    pub(super) fn ranked_gradients(&mut self) -> Result<Vec<Magnitudes>> {
        let Ranking { lists, by_slot, by_row, .. } = &mut self.ranking;
        let [mut gradients, mut hessians] = std::mem::take(by_row);
        let rows = gradients.par_iter_mut().zip(&mut hessians).zip(&lists.slots).with_min_len(1 << 14);
        rows.for_each(|((gradient, hessian), &slot)| [*gradient, *hessian] = by_slot[slot as usize].map(f64::from));
        let given = [gradients, hessians];
        let magnitudes = self.gradients(Objective::Given { gradients: &given[..1], hessians: &given[1..] });
        self.ranking.by_row = given;
        magnitudes
    }
}

impl Ranker for Device<'_> {
    fn prepare(&mut self, lists: Lists) -> Result<()> {
        let by_row = [(); 2].map(|()| vec![0.0; self.problem.rows.rows()]);
        self.ranking = Ranking { by_slot: vec![[0.0; 2]; lists.slot_count()], lists, by_row, scores: Vec::new() };
        Ok(())
    }

    fn begin_round(&mut self) -> Result<Vec<f64>> {
        self.ranking.scores = self.scores(Subset::All)?.remove(0);
        Ok(self.ranking.lists.lent.iter().map(|&row| self.ranking.scores[row as usize]).collect())
    }

    fn derive(&mut self, borrowed: &[f64], sampling: Sampling) -> Result<Vec<[f32; 2]>> {
        let Ranking { lists, by_slot, scores, .. } = &mut self.ranking;
        let own = scores.len();
        scores.extend(borrowed);
        let mut rest = by_slot.as_mut_slice();
        let outputs: Vec<_> = lists.spans.iter().filter_map(|span| rest.split_off_mut(..span.rows as usize)).collect();
        let queries = lists.spans.par_iter().zip(outputs).with_min_len(16);
        queries.for_each_init(<(Lambdas, Vec<f64>)>::default, |(lambdas, gathered), (span, out)| {
            if !sampling.takes(span.key) {
                return out.fill([0.0; 2]);
            }
            gathered.clear();
            gathered.extend(lists.members[span.members()].iter().map(|&index| scores[index as usize]));
            let query = Query { scores: gathered, gains: &lists.gains[span.members()], ideal: span.ideal };
            lambdas.derive(&query, &lists.discounts, out);
        });
        Ok(lists.slots[own..].iter().map(|&slot| by_slot[slot as usize]).collect())
    }

    fn accept(&mut self, answers: &[[f32; 2]]) -> Result<()> {
        self.ranking.by_slot[self.ranking.lists.members.len()..][..answers.len()].copy_from_slice(answers);
        Ok(())
    }
}
