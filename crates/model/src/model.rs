//! A trained model, and scoring with it.

use paceline_data::Encoding;
use paceline_job::devices::{Device, Workload};
use paceline_job::{Error, Result, choices, message, option};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::ensemble::predict::Predictor;
use paceline_learn::linear::{self, LinearDevice, LinearModel};
use paceline_learn::loss::{Link, Loss};
use paceline_learn::rows::Batch;
use paceline_runtime::Worker;

use crate::{Interval, LossName};

choices! {
    /// A kind of model.
    Learner {
        /// Gradient-boosted trees.
        Boost "boost",
        /// A random forest.
        Forest "forest",
        /// A linear model with L1 and L2 penalties.
        ElasticNet "elastic-net",
        /// A linear model fitted by gradient descent.
        Descent "descent",
    }
}

/// Everything that turns raw data into predictions, and nothing about the run that made it.
#[derive(Debug, Clone)]
pub struct Model {
    /// How it reads data.
    pub encoding: Encoding,
    /// What kind it is.
    pub learner: Learner,
    /// What it was trained to minimise.
    pub loss: Loss,
    /// The direction in which training let the prediction move with each feature; empty if none was constrained.
    pub monotone: Vec<Option<paceline_learn::trees::Direction>>,
    /// What it learned.
    pub body: Body,
    /// For ranking, the column that names each row's query. Only measuring the model needs it.
    pub group: Option<String>,
    /// How far from its prediction a row's target may lie.
    pub interval: Option<Interval>,
}

/// What a model learned.
#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    /// Boosted trees, or a forest.
    Trees(Ensemble),
    /// A term for each feature.
    Linear(LinearModel),
}

impl Model {
    /// Equal models have equal hashes.
    pub fn hash(&self) -> u64 {
        self.to_bytes().iter().fold(0, |hash, &byte| paceline_runtime::random::Stream::new(hash, byte.into(), "").key())
    }

    /// Fails unless every rank has read the same model.
    pub fn check_same_on_ranks(&self, worker: &Worker) -> Result<()> {
        if worker.ranks() == 1 {
            return Ok(());
        }
        let hashes = worker.all_gather(&[self.hash()])?.concat();
        match hashes.iter().position(|hash| *hash != hashes[0]) {
            Some(rank) => {
                Err(Error::data(format!("rank {rank} has read another model than rank 0; give all the same file")))
            }
            None => Ok(()),
        }
    }

    /// The name of its loss.
    pub fn loss_name(&self) -> LossName {
        self.loss.into()
    }

    /// How its scores become predictions.
    pub fn link(&self) -> Link {
        if self.learner == Learner::Forest && self.encoding.labels.is_some() { Link::Shares } else { self.loss.link() }
    }

    /// Each output's score for a typical row.
    pub(crate) fn base(&self) -> Vec<f64> {
        match &self.body {
            Body::Trees(ensemble) => ensemble.base.clone(),
            Body::Linear(model) => vec![model.expected_score()],
        }
    }

    pub(crate) fn workload(&self, rows: u64) -> Workload {
        let Body::Trees(ensemble) = &self.body else { return Workload { thread_seconds: 0.0, bytes: 0 } };
        let nodes: usize = ensemble.trees.iter().map(|tree| tree.nodes.len()).sum();
        Workload {
            thread_seconds: 3e-9 * rows as f64 * ensemble.trees.len() as f64,
            bytes: 24 * nodes as u64 + (256 << 20),
        }
    }

    /// The model, loaded on a device.
    pub fn scorer(&self, device: &Device) -> Result<Scorer<'_>> {
        let engine = match &self.body {
            Body::Trees(ensemble) => Engine::Trees(ensemble, device.predictor(ensemble)?),
            Body::Linear(model) => Engine::Linear(model, device.linear()?),
        };
        let spread = self.interval.as_ref().map(|interval| device.predictor(&interval.spread)).transpose()?;
        Ok(Scorer { model: self, engine, spread })
    }
}

/// A model on a device.
pub struct Scorer<'a> {
    model: &'a Model,
    engine: Engine<'a>,
    spread: Option<Box<dyn Predictor>>,
}

enum Engine<'a> {
    Trees(&'a Ensemble, Box<dyn Predictor>),
    Linear(&'a LinearModel, Box<dyn LinearDevice + Send>),
}

impl Scorer<'_> {
    /// Each output's scores. A tree model adds offset, base and trees in the order that training did, to the same bits.
    pub fn scores(&self, batch: &Batch) -> Result<Vec<Vec<f64>>> {
        match &self.engine {
            Engine::Trees(ensemble, predictor) => tree_scores(ensemble, &**predictor, batch),
            Engine::Linear(..) if batch.sparse.is_some() => {
                let all: Vec<usize> = (0..batch.features.len()).collect();
                in_dense_pieces(batch, &all, 1, |piece| self.scores(piece))
            }
            Engine::Linear(linear, device) => {
                let mut scores = vec![0.0; batch.rows()];
                linear
                    .score_on(&**device, &batch.features, &mut scores)
                    .map_err(|error| linear_error(error, &self.model.encoding))?;
                scores.iter_mut().zip(offsets(batch)).for_each(|(score, offset)| *score += offset);
                Ok(vec![scores])
            }
        }
    }

    /// The columns that [`Model::prediction_columns`] names.
    pub fn predictions(&self, batch: &Batch) -> Result<Vec<Vec<f64>>> {
        self.model.predictions(self.scores(batch)?, batch, self.spread.as_deref())
    }
}

impl Model {
    /// From a batch's scores to its predictions. `spread` holds the trees of the interval, if there is one.
    pub(crate) fn predictions(
        &self,
        scores: Vec<Vec<f64>>,
        batch: &Batch,
        spread: Option<&dyn Predictor>,
    ) -> Result<Vec<Vec<f64>>> {
        let mut columns = self.link().apply(scores);
        if let Some((interval, spread)) = self.interval.as_ref().zip(spread) {
            let ends = interval.ends(spread, batch, (&columns[0], self.link()))?;
            columns.extend(ends);
        }
        Ok(columns)
    }
}

/// Each output's scores from trees that `predictor` holds.
pub(crate) fn tree_scores(ensemble: &Ensemble, predictor: &dyn Predictor, batch: &Batch) -> Result<Vec<Vec<f64>>> {
    add_trees(ensemble, predictor, batch, |batch| starting_scores(&ensemble.base, batch))
}

/// The same without the rows' offsets.
pub fn tree_sums(ensemble: &Ensemble, predictor: &dyn Predictor, batch: &Batch) -> Result<Vec<Vec<f64>>> {
    add_trees(ensemble, predictor, batch, |batch| ensemble.base.iter().map(|&base| vec![base; batch.rows()]).collect())
}

fn add_trees(
    ensemble: &Ensemble,
    predictor: &dyn Predictor,
    batch: &Batch,
    start: impl Fn(&Batch) -> Vec<Vec<f64>>,
) -> Result<Vec<Vec<f64>>> {
    let of_dense = |batch: &Batch| {
        let mut scores = start(batch);
        predictor.add_scores(&batch.features, &mut scores)?;
        Ok(scores)
    };
    match batch.sparse {
        None => of_dense(batch),
        Some(_) => in_dense_pieces(batch, &ensemble.features(), ensemble.base.len(), of_dense),
    }
}

/// The scores of a sparse batch, a few rows at a time, with only the `used` features made dense.
fn in_dense_pieces(
    batch: &Batch,
    used: &[usize],
    outputs: usize,
    scores_of: impl Fn(&Batch) -> Result<Vec<Vec<f64>>>,
) -> Result<Vec<Vec<f64>>> {
    const MOST_VALUES: usize = 1 << 20;
    let (mut all, mut piece) = (vec![Vec::new(); outputs], Batch::default());
    piece.features.resize(batch.features.len(), Vec::new());
    let step = (MOST_VALUES / used.len().max(1)).clamp(8, 512);
    for start in (0..batch.rows()).step_by(step) {
        let rows = start..batch.rows().min(start + step);
        batch.densify(used, rows.clone(), &mut piece.features);
        piece.offsets = batch.offsets.as_ref().map(|offsets| offsets[rows.clone()].to_vec());
        piece.targets = batch.targets[rows].to_vec();
        all.iter_mut().zip(scores_of(&piece)?).for_each(|(all, scores)| all.extend(scores));
    }
    Ok(all)
}

fn offsets(batch: &Batch) -> impl Iterator<Item = f64> {
    (0..batch.rows()).map(|row| batch.offsets.as_ref().map_or(0.0, |offsets| offsets[row]))
}

/// Each output's scores before any tree.
pub fn starting_scores(base: &[f64], batch: &Batch) -> Vec<Vec<f64>> {
    base.iter().map(|base| offsets(batch).map(|offset| offset + base).collect()).collect()
}

/// A linear model's error, with its feature's name.
pub fn linear_error(error: linear::Error, encoding: &Encoding) -> Error {
    let name = |feature: usize| &encoding.recipe.features()[feature].name;
    match error {
        linear::Error::Infinite { feature, .. } => Error::data(format!(
            "`{}` has an infinite value, and a linear model needs finite ones; correct it, or leave such rows out",
            name(feature)
        )),
        linear::Error::TooLarge { feature } => {
            let name = name(feature);
            Error::data(message!(
                "the values of `{name}` are too large for a linear model; rescale them with ",
                option("derive")
            ))
        }
        linear::Error::Learn(error) => error.into(),
    }
}
