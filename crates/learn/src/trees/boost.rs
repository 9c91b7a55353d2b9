//! Gradient boosting.

use paceline_message::{message, option};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cost, Worker};

use super::device::{Objective, Problem, Roles, Sampling, Scored, Subset, TreeBackend};
use super::fixed::{Hessians, Packing, Scale};
use super::grow::Grower;
use super::measurer::{Measurer, Reading};
use super::quantile::{Quantiles, restore_monotony};
use super::rounds::{Learner, Predicted, State};
use super::sketch::{self, Source};
use super::start::{base_scores, spreads};
use super::tree::Tree;
use super::{LeafValues, TreeParams};
use crate::binning::Binned;
use crate::loss::Loss;
use crate::ranking::Queries;
use crate::{Error, Result, ensemble};

/// Newton's step for a leaf whose rows are confidently wrong is about one over their probability. Without a penalty to damp it,
/// each such step would make other rows more wrong still.
const LARGEST_LOGIT_STEP: f64 = 3.0;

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
    /// The share of the rows that each tree draws; for ranking, of the queries.
    pub row_sample: f64,
    /// The rounds for which each such sample is kept.
    pub row_sample_rounds: u64,
    /// Where every random choice comes from.
    pub seed: u64,
    /// Whether several outputs share their trees. Vector leaves take no monotone constraint.
    pub leaf_values: LeafValues,
    /// Below 1, splits are chosen on at most about this share of the rows, drawn by the size of their gradients, and
    /// leaves take their values from all rows. It applies only where `row_sample` is 1.
    pub gradient_sample: f64,
}

impl Settings<'_> {
    /// Scalar leaves and every row, at the rate 0.1.
    pub fn new(loss: Loss, params: TreeParams) -> Self {
        let (leaf_values, gradient_sample) = (LeafValues::Scalar, 1.0);
        Self {
            loss,
            custom: None,
            params,
            learning_rate: 0.1,
            row_sample: 1.0,
            row_sample_rounds: 1,
            seed: 0,
            leaf_values,
            gradient_sample,
        }
    }

    /// Whether one tree serves several outputs.
    pub fn has_vector_leaves(&self) -> bool {
        self.leaf_values == LeafValues::Vector && self.loss.can_share_trees()
    }

    /// Whether rows are sampled by gradient.
    pub fn samples_by_gradient(&self) -> bool {
        self.gradient_sample < 1.0 && self.row_sample >= 1.0
    }

    fn sample_stream(&self, round: u64, purpose: &str) -> Stream {
        Stream::new(self.seed, round / self.row_sample_rounds, purpose)
    }

    /// Whether the trees grow on a sketch of the gradients.
    pub fn is_sketched(&self) -> bool {
        self.has_vector_leaves() || self.samples_by_gradient()
    }
}

/// A boosted model's rows and scores on their device.
pub struct Booster<'a> {
    grower: Grower<'a>,
    settings: &'a Settings<'a>,
    quantiles: Quantiles,
    queries: Option<Queries>,
    /// Each target's standard deviation, if there are several.
    spreads: Option<Vec<f64>>,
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
        let hessians = if unit && !settings.is_sketched() { Hessians::Unit } else { Hessians::Varying };
        let problem = Problem { rows, roles, outputs: settings.loss.outputs(), hessians };
        let mut grower = Grower::new(backend, problem, &settings.params, worker)?;
        let queries = matches!(settings.loss, Loss::Rank(_))
            .then(|| Queries::new(problem, grower.device.ranker(), worker))
            .transpose()?;
        let spreads = matches!(settings.loss, Loss::Targets(_)).then(|| spreads(problem, worker)).transpose()?;
        let mut booster = Self { quantiles: Quantiles::new(&grower), grower, settings, queries, spreads };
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
            if let Some(level) =
                loss.of_output(output).leaf_quantile().or(matches!(loss, Loss::Huber(_)).then_some(0.5))
            {
                self.quantiles.refit(&mut self.grower, &mut tree, level, worker)?;
                *base = tree.values[0];
            }
            self.grower.device.add_scores(&tree, Scored::All)?;
        }
        Ok(base)
    }

    fn scales(&mut self, round: u64, worker: &Worker) -> Result<Vec<Scale>> {
        if let Some(queries) = &self.queries {
            let sampling = Sampling::fraction(self.settings.sample_stream(round, "queries"), self.settings.row_sample);
            let (device, Problem { rows, hessians, .. }) = (&mut self.grower.device, self.grower.problem);
            let cost = crate::cost::gradients(rows.rows() as u64, hessians);
            worker.superstep("gradients", cost, || queries.derive(device.ranker(), sampling, worker))?;
            return self.grower.gradients(Objective::Ranked, worker);
        }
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

    /// Grows one tree for these outputs and adds it to their scores. Returns it once for each, with that output's values.
    fn add_tree(&mut self, round: u64, outputs: &[(usize, Scale)], worker: &Worker) -> Result<Vec<ensemble::Tree>> {
        let (settings, rows, (output, mut scale)) = (self.settings, self.grower.problem.rows, outputs[0]);
        let stream = |purpose| Stream::new(settings.seed, round, purpose).branch(output as u64);
        let sample = |grower: &mut Grower<'_>, fraction: f64| {
            let sampling = Sampling::fraction(settings.sample_stream(round, "rows").branch(output as u64), fraction);
            worker.superstep("sample", Cost::of(rows.rows() as u64, 1, 0), || grower.device.sample(sampling))
        };
        let mut source = Source::Output(output);
        if settings.has_vector_leaves() {
            let direction = match &self.spreads {
                Some(spreads) => sketch::direction_among(spreads, stream("direction")),
                None => sketch::direction(outputs.len(), stream("direction")),
            };
            (source, scale) = (Source::Sketch, self.grower.project(&direction, worker)?);
        }
        // Ranking has drawn whole queries already.
        if settings.row_sample < 1.0 && !matches!(settings.loss, Loss::Rank(_)) {
            sample(&mut self.grower, settings.row_sample)?;
        } else if settings.samples_by_gradient() {
            scale =
                self.grower.sample_by_gradient((source, scale), settings.gradient_sample, stream("rows"), worker)?;
        }
        let mut tree = self.grower.grow(output, scale, stream("nodes"), worker)?;
        if settings.samples_by_gradient() {
            sample(&mut self.grower, 1.0)?;
        }

        let level = settings.loss.of_output(output).leaf_quantile().filter(|_| settings.custom.is_none());
        let is_fitted = settings.is_sketched() && level.is_none();
        if let Some(level) = level {
            self.quantiles.refit(&mut self.grower, &mut tree, level, worker)?;
            restore_monotony(&mut tree, &settings.params);
        }
        let mut values =
            if is_fitted { self.grower.fit_leaves(&tree, outputs, worker)? } else { vec![tree.values.clone()] };
        values.iter_mut().try_for_each(|values| self.shrink(values))?;
        worker.superstep("scores", crate::cost::scores((rows.rows() * outputs.len()) as u64), || {
            if is_fitted {
                return self.grower.add_leaves(outputs, &values, Scored::All);
            }
            tree.values.clone_from(&values[0]);
            self.grower.device.add_scores(&tree, Scored::All)
        })?;
        Ok(tree.by_values(&rows.bins, scale, &values))
    }

    /// Applies the learning rate to one output's leaves.
    fn shrink(&self, values: &mut [f64]) -> Result<()> {
        // A shared leaf may hold one row of a class and next to no hessian for it, which no limit on splits has seen. So no
        // class steps further than it would in a pure leaf of the first tree, where all are equally common.
        let furthest = match self.settings.loss {
            Loss::Softmax(classes) if self.settings.has_vector_leaves() => classes as f64,
            _ => f64::INFINITY,
        };
        let most = if matches!(self.settings.loss, Loss::Logistic | Loss::Softmax(_)) {
            LARGEST_LOGIT_STEP
        } else {
            f64::INFINITY
        };
        let step = |value: f64| (value.clamp(-furthest, furthest) * self.settings.learning_rate).clamp(-most, most);
        values.iter_mut().for_each(|value| *value = step(*value));
        if values.iter().all(|value| value.is_finite()) {
            return Ok(());
        }
        Err(Error::Diverged(message!(
            "a leaf is no longer finite: lower ",
            option("learning-rate"),
            " or raise ",
            option("l2")
        )))
    }
}

impl Learner for Booster<'_> {
    fn stage(&self) -> &'static str {
        "boosting"
    }

    fn round(&mut self, round: u64, worker: &Worker) -> Result<Vec<ensemble::Tree>> {
        let scales: Vec<(usize, Scale)> = self.scales(round, worker)?.into_iter().enumerate().collect();
        let together = if self.settings.has_vector_leaves() { scales.len() } else { 1 };
        let mut trees = Vec::new();
        for outputs in scales.chunks(together) {
            trees.extend(self.add_tree(round, outputs, worker)?);
        }
        Ok(trees)
    }

    fn evaluation(&mut self) -> Result<Predicted> {
        let (rows, link) = (Some(self.grower.problem.roles.evaluation.clone()), self.settings.loss.link());
        Ok(Predicted { rows, scores: self.grower.device.scores(Subset::Evaluation)?, link })
    }

    fn measurer(&mut self) -> Option<(&mut dyn Measurer, Reading)> {
        Some((self.grower.device.measurer()?, Reading { link: self.settings.loss.link(), forest: None }))
    }

    fn trained(&mut self) -> Result<Predicted> {
        Ok(Predicted { rows: None, scores: self.grower.device.scores(Subset::All)?, link: self.settings.loss.link() })
    }
}
