//! Random forests. Each leaf is its rows' mean: of the target, or of whether a row is of the tree's class.
//!
//! A row's score is the sum of the trees that did not draw it, which gives the out-of-bag metrics.

use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use super::device::{Objective, Problem, Roles, Sampling, Scored, Subset, TreeBackend};
use super::fixed::Hessians;
use super::grow::Grower;
use super::measurer::{Measurer, Reading};
use super::rounds::{Learner, Predicted, State};
use super::start::means;
use super::{LeafValues, TreeParams, sketch};
use crate::Result;
use crate::binning::Binned;
use crate::ensemble::{Ensemble, Tree};
use crate::loss::Link;
use crate::rows::Batch;

/// How to grow a forest.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The number of classes, if the target is one.
    pub classes: Option<usize>,
    /// How each tree grows.
    pub params: TreeParams,
    /// The share of the rows that each tree draws without replacement; a bootstrap if absent.
    pub row_sample: Option<f64>,
    /// Where every random choice comes from.
    pub seed: u64,
    /// Whether more than two classes share their trees.
    pub leaf_values: LeafValues,
}

impl Settings {
    /// Trees in a round: one, or one for each of more than two classes.
    pub fn outputs(&self) -> usize {
        self.classes.filter(|&classes| classes > 2).unwrap_or(1)
    }

    /// Whether one tree serves several classes.
    pub fn has_vector_leaves(&self) -> bool {
        self.leaf_values == LeafValues::Vector && self.outputs() > 1
    }

    /// How the mean of the trees becomes a prediction.
    pub fn link(&self) -> Link {
        if self.classes.is_some() { Link::Shares } else { Link::Identity }
    }

    fn sampling(&self, round: u64) -> Sampling {
        let stream = Stream::new(self.seed, round, "rows");
        self.row_sample.map_or(Sampling::bootstrap(stream), |fraction| Sampling::fraction(stream, fraction))
    }

    /// The scores that a batch's rows have after the rounds of `grown`. `trains` says which of them train.
    pub fn scores_after(&self, grown: &Ensemble, batch: &Batch, trains: impl Fn(usize) -> bool) -> Vec<Vec<f64>> {
        let mut scores = vec![vec![0.0; batch.rows()]; self.outputs()];
        for (round, trees) in (0..).zip(grown.trees.chunks(self.outputs())) {
            let sampling = self.sampling(round);
            for row in (0..batch.rows()).filter(|&row| !(trains(row) && sampling.takes(batch.first_row + row as u64))) {
                scores
                    .iter_mut()
                    .zip(trees)
                    .for_each(|(column, tree)| column[row] += tree.value(|f| batch.value(f, row)));
            }
        }
        scores
    }
}

/// Turns the trees of a finished forest, each a whole prediction, into terms of their mean.
pub fn average(forest: &mut Ensemble) {
    let share = 1.0 / forest.rounds() as f64;
    forest.trees.iter_mut().for_each(|tree| tree.scale(share));
}

/// A forest's rows on their device.
pub struct Forester<'a> {
    grower: Grower<'a>,
    settings: &'a Settings,
    /// What the trees' values are relative to, which keeps a target far from zero from taking the gradients' bits.
    centre: f64,
    rounds: u64,
    /// Whether no evaluation row of any rank trains.
    is_validated: bool,
    /// For each evaluation row, the rounds counted so far and how many of them did not draw it.
    unseen: (u64, Vec<u32>),
}

impl<'a> Forester<'a> {
    /// Loads the rows, whose starts are their scores under `state`, and sets its base.
    pub fn new(
        backend: &'a dyn TreeBackend,
        (rows, roles): (&'a Binned, &'a Roles),
        settings: &'a Settings,
        state: &mut State,
        worker: &Worker,
    ) -> Result<Self> {
        let problem = Problem { rows, roles, outputs: settings.outputs(), hessians: Hessians::Varying };
        let grower = Grower::new(backend, problem, &settings.params, worker)?;
        let centre = if settings.classes.is_some() { 0.0 } else { means(problem, |target, _| [target], worker)?[0] };
        state.ensemble.base = vec![centre; settings.outputs()];
        let trains = roles.evaluation.iter().any(|&row| roles.trains(row as usize));
        Ok(Self {
            is_validated: !worker.all_gather(&[u8::from(trains)])?.concat().contains(&1),
            grower,
            settings,
            centre,
            rounds: state.curve.len() as u64,
            unseen: (0, vec![0; roles.evaluation.len()]),
        })
    }

    /// Adds to each row's count those of these rounds that did not draw it.
    fn count_unseen(&self, rounds: std::ops::Range<u64>, rows: &[u32], counts: &mut [u32]) {
        let Problem { rows: binned, roles, .. } = self.grower.problem;
        let samplings: Vec<Sampling> = rounds.map(|round| self.settings.sampling(round)).collect();
        counts.par_iter_mut().zip(rows).with_min_len(1 << 14).for_each(|(count, &row)| {
            let seen = samplings.iter().filter(|sampling| sampling.takes(binned.numbers.at(row as usize))).count();
            *count += (samplings.len() - if roles.trains(row as usize) { seen } else { 0 }) as u32;
        });
    }

    /// The predictions for those of the rows that some tree has not seen. `at` finds a row's sums from its place.
    fn predicted(&self, rows: &[u32], counts: &[u32], sums: &[Vec<f64>], at: impl Fn(usize) -> usize) -> Predicted {
        let places = || (0..rows.len()).filter(|&place| counts[place] > 0);
        let mean =
            |sums: &Vec<f64>| places().map(|place| self.centre + sums[at(place)] / f64::from(counts[place])).collect();
        let (scores, link) = (sums.iter().map(mean).collect(), self.settings.link());
        Predicted { rows: Some(places().map(|place| rows[place]).collect()), scores, link }
    }
}

impl Learner for Forester<'_> {
    fn stage(&self) -> &'static str {
        "growing"
    }

    fn round(&mut self, round: u64, worker: &Worker) -> Result<Vec<Tree>> {
        let (rows, sampling) = (self.grower.problem.rows, self.settings.sampling(round));
        worker.superstep("sample", Cost::of(rows.rows() as u64, 1, 0), || self.grower.device.sample(sampling))?;
        let bootstrap = self.settings.row_sample.is_none().then_some(sampling.stream);
        let scales = self.grower.gradients(Objective::Mean { centre: self.centre, bootstrap }, worker)?;
        let scales: Vec<_> = scales.into_iter().enumerate().collect();
        let (is_shared, mut trees) = (self.settings.has_vector_leaves(), Vec::new());
        for outputs in scales.chunks(if is_shared { scales.len() } else { 1 }) {
            let (output, mut scale) = outputs[0];
            let stream = |purpose| Stream::new(self.settings.seed, round, purpose).branch(output as u64);
            if is_shared {
                scale = self.grower.project(&sketch::direction(outputs.len(), stream("direction")), worker)?;
            }
            let tree = self.grower.grow(output, scale, stream("nodes"), worker)?;
            let values =
                if is_shared { self.grower.fit_leaves(&tree, outputs, worker)? } else { vec![tree.values.clone()] };
            worker.superstep(
                "scores",
                crate::cost::scores((rows.rows() * outputs.len()) as u64),
                || match is_shared {
                    true => self.grower.add_leaves(outputs, &values, Scored::Unsampled),
                    false => self.grower.device.add_scores(&tree, Scored::Unsampled),
                },
            )?;
            trees.extend(tree.by_values(&rows.bins, scale, &values));
        }
        self.rounds = round + 1;
        Ok(trees)
    }

    fn evaluation(&mut self) -> Result<Predicted> {
        let (rows, sums) = (&self.grower.problem.roles.evaluation, self.grower.device.scores(Subset::Evaluation)?);
        let (counted, mut counts) = std::mem::take(&mut self.unseen);
        self.count_unseen(counted..self.rounds, rows, &mut counts);
        let predicted = self.predicted(rows, &counts, &sums, |place| place);
        self.unseen = (self.rounds, counts);
        Ok(predicted)
    }

    /// Rows out of the bag each have trees of their own, and are a sample of a few thousand, so those are left to the host.
    fn measurer(&mut self) -> Option<(&mut dyn Measurer, Reading)> {
        let reading = Reading { link: self.settings.link(), forest: Some((self.rounds, self.centre)) };
        Some((self.grower.device.measurer().filter(|_| self.is_validated)?, reading))
    }

    fn trained(&mut self) -> Result<Predicted> {
        let (problem, sums) = (self.grower.problem, self.grower.device.scores(Subset::All)?);
        let rows: Vec<u32> =
            (0..problem.rows.training as u32).filter(|&row| problem.roles.trains(row as usize)).collect();
        let mut counts = vec![0; rows.len()];
        self.count_unseen(0..self.rounds, &rows, &mut counts);
        Ok(self.predicted(&rows, &counts, &sums, |place| rows[place] as usize))
    }
}
