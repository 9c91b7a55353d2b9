//! Gradient boosting.

use paceline_message::{message, option};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};
use rayon::prelude::*;

use super::TreeParams;
use super::device::{Objective, Problem, Roles, Sampling, Scored, Subset, TreeBackend};
use super::fixed::{Hessians, Packing, Scale};
use super::grow::Grower;
use super::quantile::{Quantiles, restore_monotony};
use super::rounds::{Learner, Predicted, State, Stopping, measure};
use super::start::base_scores;
use super::tree::Tree;
use crate::binning::Binned;
use crate::loss::Loss;
use crate::metric::Metric;
use crate::{Error, Result, ensemble};

/// The caller's own loss: from each output's scores, each output's gradients and hessians.
pub type CustomLoss<'a> = &'a (dyn Fn(Vec<Vec<f64>>) -> Result<[Vec<Vec<f64>>; 2]> + Sync);

/// How to boost.
#[derive(Clone)]
pub struct Settings<'a> {
    /// What to minimise.
    pub loss: Loss,
    /// Stands in for the loss's derivatives. The loss still gives the start and the link.
    pub custom: Option<CustomLoss<'a>>,
    /// How each tree grows.
    pub params: TreeParams,
    /// What each tree's values are multiplied by.
    pub learning_rate: f64,
    /// The share of the rows that each tree draws.
    pub row_sample: f64,
    /// Where every random choice comes from.
    pub seed: u64,
}

/// A boosted model's rows and scores on their device.
pub struct Booster<'a> {
    grower: Grower<'a>,
    settings: &'a Settings<'a>,
    quantiles: Quantiles,
}

impl<'a> Booster<'a> {
    /// Loads the rows, whose starts are their scores under `state`, and gives a new model its base.
    pub fn new(
        backend: &'a dyn TreeBackend,
        (rows, roles): (&'a Binned, &'a Roles),
        settings: &'a Settings<'a>,
        state: &mut State,
        worker: &Worker,
    ) -> Result<Self> {
        let unit = settings.loss.has_unit_hessian() && settings.custom.is_none() && rows.weights.is_none();
        let hessians = if unit { Hessians::Unit } else { Hessians::Varying };
        let problem = Problem { rows, roles, outputs: settings.loss.outputs(), hessians };
        let grower = Grower::new(backend, problem, &settings.params, worker)?;
        let mut booster = Self { quantiles: Quantiles::new(&grower), grower, settings };
        if state.ensemble.base.is_empty() {
            state.ensemble.base = booster.start(worker)?;
        }
        Ok(booster)
    }

    /// Finds the base of a new model, and adds it to the scores.
    fn start(&mut self, worker: &Worker) -> Result<Vec<f64>> {
        let (loss, problem) = (self.settings.loss, self.grower.problem);
        let cost = Cost::of(problem.rows.rows() as u64, 1, 8);
        let mut base = worker.superstep("start", cost, || base_scores(loss, problem, worker))?;
        for (output, base) in base.iter_mut().enumerate() {
            let mut tree = Tree::constant(*base);
            self.grower.device.begin_tree(output, Scale { gradient: 1.0, hessian: 1.0, packing: Packing::Wide })?;
            if let Some(level) = loss.leaf_quantile().or(matches!(loss, Loss::Huber(_)).then_some(0.5)) {
                self.quantiles.refit(&mut self.grower, &mut tree, level, worker)?;
                *base = tree.values[0];
            }
            self.grower.device.add_scores(&tree, Scored::All)?;
        }
        Ok(base)
    }

    fn scales(&mut self, worker: &Worker) -> Result<Vec<Scale>> {
        let Some(custom) = self.settings.custom else {
            return self.grower.gradients(Objective::Loss(self.settings.loss), worker);
        };
        let Problem { rows, outputs, .. } = self.grower.problem;
        let [gradients, hessians] = custom(self.grower.device.scores(Subset::All)?)?;
        if [&gradients, &hessians]
            .iter()
            .any(|all| all.len() != outputs || all.iter().any(|column| column.len() != rows.rows()))
        {
            return Err(Error::Data("a custom loss must give a gradient and a hessian for each score".into()));
        }
        self.grower.gradients(Objective::Given { gradients: &gradients, hessians: &hessians }, worker)
    }
}

impl Learner for Booster<'_> {
    fn stage(&self) -> &'static str {
        "boosting"
    }

    fn round(&mut self, round: u64, worker: &Worker) -> Result<Vec<ensemble::Tree>> {
        let Settings { loss, params, learning_rate, row_sample, seed, custom } = self.settings;
        let rows = self.grower.problem.rows;
        let mut trees = Vec::new();
        for (output, scale) in self.scales(worker)?.into_iter().enumerate() {
            let stream = |purpose| Stream::new(*seed, round, purpose).branch(output as u64);
            if *row_sample < 1.0 {
                let sampling = Sampling::fraction(stream("rows"), *row_sample);
                worker
                    .superstep("sample", Cost::of(rows.rows() as u64, 1, 0), || self.grower.device.sample(sampling))?;
            }
            let mut tree = self.grower.grow(output, scale, stream("nodes"), worker)?;
            if let (Some(level), None) = (loss.leaf_quantile(), custom) {
                self.quantiles.refit(&mut self.grower, &mut tree, level, worker)?;
                restore_monotony(&mut tree, params);
            }
            tree.values.iter_mut().for_each(|value| *value *= learning_rate);
            if tree.values.iter().any(|value| !value.is_finite()) {
                return Err(Error::Diverged(message!(
                    "a leaf is no longer finite: lower ",
                    option("learning-rate"),
                    " or raise ",
                    option("l2")
                )));
            }
            worker.superstep("scores", crate::cost::scores(rows.rows() as u64), || {
                self.grower.device.add_scores(&tree, Scored::All)
            })?;
            trees.push(tree.by_values(&rows.bins, scale));
        }
        Ok(trees)
    }

    fn evaluation(&mut self) -> Result<Predicted> {
        let (rows, link) = (Some(self.grower.problem.roles.evaluation.clone()), self.settings.loss.link());
        Ok(Predicted { rows, scores: self.grower.device.scores(Subset::Evaluation)?, link })
    }

    fn trained(&mut self) -> Result<Predicted> {
        Ok(Predicted { rows: None, scores: self.grower.device.scores(Subset::All)?, link: self.settings.loss.link() })
    }
}

/// What cross-validation found.
#[derive(Debug, Clone, PartialEq)]
pub struct CrossValidation {
    /// The metric after each round, over all rows, each predicted by the model that did not train on it.
    pub curve: Vec<f64>,
    /// The number of rounds for a model of all the rows.
    pub rounds: usize,
    /// The metrics that were asked for, after the folds' best round.
    pub metrics: Vec<(Metric, f64)>,
}

/// What to cross-validate.
pub struct Folds<'a> {
    /// How many.
    pub count: u64,
    /// The model that each fold's continues, which may be empty.
    pub from: &'a State,
    /// When to stop.
    pub stopping: Stopping,
    /// The metrics to report for the best round.
    pub metrics: &'a [Metric],
    /// As for [`crate::metric::Tally::new`].
    pub centre: f64,
}

/// Boosts a model for each fold, round by round, until their pooled metric stops improving.
pub fn cross_validate(
    backend: &dyn TreeBackend,
    rows: &Binned,
    settings: &Settings<'_>,
    folds: &Folds<'_>,
    worker: &Worker,
) -> Result<CrossValidation> {
    // Each run of `count` rows is dealt round the folds from a random start, so no fold is empty or large.
    let stream = Stream::new(settings.seed, 0, "folds");
    let fold_of = |row: u64| (row + stream.below(row / folds.count, folds.count)) % folds.count;
    let roles: Vec<Roles> = (0..folds.count).map(|fold| Roles::new(rows, |row| fold_of(row) == fold)).collect();
    let load = |roles| Booster::new(backend, (rows, roles), settings, &mut folds.from.clone(), worker);
    let mut boosters: Vec<Booster<'_>> = roles.iter().map(load).collect::<Result<_>>()?;
    let (stopping, mut curve, mut best) = (folds.stopping, Vec::new(), Vec::new());
    while !stopping.is_reached(&curve) {
        let round = curve.len() as u64;
        worker.begin_round(round);
        let advance = |booster: &mut Booster<'_>, worker: &Worker| {
            booster.round(round, worker).and_then(|_| booster.evaluation())
        };
        // A small table's trees cannot keep threads busy, but its folds can. Ranks must exchange in one order.
        let predicted: Vec<Predicted> = if worker.ranks() == 1 {
            let cost = Cost::of(rows.rows() as u64 * (folds.count - 1), rows.bins.len(), rows.bins.len());
            worker.superstep("folds", cost, || {
                boosters.par_iter_mut().map(|b| advance(b, &Worker::alone())).collect::<Result<_>>()
            })?
        } else {
            boosters.iter_mut().map(|booster| advance(booster, worker)).collect::<Result<_>>()?
        };
        let cost = Cost::of(rows.rows() as u64, 1, 16);
        curve.push(
            worker.superstep("metric", cost, || measure(&predicted, rows, &[stopping.metric], folds.centre, worker))?
                [0]
            .1,
        );
        if stopping.kept(&curve) == curve.len() {
            best = predicted;
        }
        stopping.report("cross-validating", &curve, worker);
    }
    let metrics = measure(&best, rows, folds.metrics, folds.centre, worker)?;
    // The final model trains on more rows than a fold's does, and so can use more rounds before it fits noise.
    let rounds = (stopping.kept(&curve) * folds.count as usize / (folds.count as usize - 1)).min(stopping.rounds);
    Ok(CrossValidation { rounds, curve, metrics })
}
