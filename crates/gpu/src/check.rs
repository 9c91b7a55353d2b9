//! Comparing a card with the CPU, by training and predicting on both. Call these on a job's threads.

use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::ensemble::predict::{Flat, Predictor};
use paceline_learn::loss::{Levels, Loss};
use paceline_learn::metric::Metric;
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_learn::trees::LeafValues;
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::device::{Roles, TreeBackend};
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, Learner, State, Stopping};
use paceline_learn::trees::{Direction, Interaction, TreeParams};
use paceline_learn::{Error, Result};
use paceline_runtime::Worker;
use paceline_runtime::random::Stream;

use crate::{Gpu, GpuPredictor};

/// Fails unless a small boosted model comes out exactly as on the CPU.
pub fn quick(gpu: &Gpu) -> Result<()> {
    match Case::new(Some(Loss::Logistic)).agrees(gpu)? {
        true => Ok(()),
        false => Err(Error::Device("its results differ from the CPU's; `paceline devices --check` shows where".into())),
    }
}

/// Fails unless belief propagation on a small graph comes out as on the CPU.
pub fn quick_beliefs(gpu: &Gpu) -> paceline_belief::Result<()> {
    crate::belief::check_quickly(gpu)
}

/// Runs every kernel. Gives each check's name, and whether the card agreed: exactly, but for linear models' sums.
pub fn thorough(gpu: &Gpu) -> Result<Vec<(&'static str, bool)>> {
    let plain = |loss| Case::new(Some(loss));
    let (squared, forest) = (plain(Loss::Squared), Case::new(None));
    let judged = |loss, metric| Case { metric: Some(metric), depth: 2, ..Case::new(loss) };
    let busy = BUSY_ROWS * u64::from(gpu.properties().multiprocessors);
    let cases = [
        ("many blocks", Case { rows: busy, depth: 3, ..squared }),
        ("squared loss", Case { weighted: false, row_sample: 1.0, ..squared }),
        ("absolute loss", Case { weighted: false, ..plain(Loss::Absolute) }),
        ("Huber loss", plain(Loss::Huber(0.5))),
        ("quantile loss", plain(Loss::Quantile(0.8))),
        ("Poisson loss", plain(Loss::Poisson)),
        ("gamma loss", plain(Loss::Gamma)),
        ("Tweedie loss", plain(Loss::Tweedie(1.3))),
        ("logistic loss", plain(Loss::Logistic)),
        ("softmax loss", plain(Loss::Softmax(3))),
        (
            "several quantiles",
            Case { weighted: false, ..plain(Levels::new(&[0.2, 0.7]).map_or(Loss::Absolute, Loss::Quantiles)) },
        ),
        ("several targets", Case { metric: Some(Metric::R2), ..plain(Loss::Targets(2)) }),
        ("several targets in one tree", Case { leaf_values: LeafValues::Vector, ..plain(Loss::Targets(2)) }),
        ("ranking", plain(Loss::Rank(None))),
        ("ranking with a cutoff", Case { weighted: false, ..plain(Loss::Rank(Some(5))) }),
        ("given gradients", Case { custom: true, ..squared }),
        ("wide gradients", Case { sentinel: true, weighted: false, ..squared }),
        ("best-first growth", Case { leaves: Some(20), depth: u32::MAX, ..squared }),
        ("many levels and panels", Case { levels: 9000, numbers: 40, depth: 3, ..squared }),
        ("vector leaves", Case { leaf_values: LeafValues::Vector, ..plain(Loss::Softmax(3)) }),
        ("sampling by gradient", Case { gradient_sample: 0.4, row_sample: 1.0, ..squared }),
        (
            "vector leaves on a sample",
            Case { leaf_values: LeafValues::Vector, gradient_sample: 0.4, row_sample: 1.0, ..plain(Loss::Softmax(3)) },
        ),
        ("constraints and penalties", Case { constrained: true, depth: 5, ..squared }),
        ("constrained subtrees", Case { constrained: true, depth: 12, row_sample: 1.0, ..plain(Loss::Logistic) }),
        ("R²", judged(Some(Loss::Squared), Metric::R2)),
        ("MAPE", judged(Some(Loss::Gamma), Metric::Mape)),
        ("RMSLE", judged(None, Metric::Rmsle)),
        ("accuracy", judged(Some(Loss::Logistic), Metric::Accuracy)),
        ("F1", judged(Some(Loss::Logistic), Metric::F1)),
        ("F1 of many classes", Case { leaf_values: LeafValues::Vector, ..judged(Some(Loss::Softmax(20)), Metric::F1) }),
        ("AUC", Case { depth: 6, ..judged(Some(Loss::Logistic), Metric::Auc) }),
        ("average precision", Case { weighted: false, ..judged(Some(Loss::Softmax(3)), Metric::AveragePrecision) }),
        ("forest of two classes", Case { classes: Some(2), ..judged(None, Metric::Auc) }),
        ("forest of three classes", Case { classes: Some(3), ..judged(None, Metric::LogLoss) }),
        ("forest", Case { depth: 14, row_sample: 1.0, ..forest }),
        ("forest without a bootstrap", Case { weighted: false, ..forest }),
    ];
    let mut checks = Vec::new();
    for (name, case) in cases {
        checks.push((name, case.agrees(gpu)?));
    }
    let linear = crate::linear::check(&crate::linear::GpuLinear::new(gpu))?;
    checks.extend(linear.into_iter().map(|check| (check.name, check.passed)));
    checks.extend(crate::belief::check(gpu).map_err(|error| Error::Device(error.to_string().into()))?);
    Ok(checks)
}

/// A small table with gaps, skew and categories, and a model to train on it.
#[derive(Clone, Copy)]
struct Case {
    /// A forest has none.
    loss: Option<Loss>,
    /// A forest's classes.
    classes: Option<usize>,
    /// What is watched, if not the loss.
    metric: Option<Metric>,
    custom: bool,
    /// With weights, some of them zero, and a holdout.
    weighted: bool,
    sentinel: bool,
    /// With every limit, penalty and random draw of the split search.
    constrained: bool,
    rows: u64,
    row_sample: f64,
    gradient_sample: f64,
    leaf_values: LeafValues,
    depth: u32,
    leaves: Option<usize>,
    numbers: usize,
    levels: usize,
}

/// The rows for each multiprocessor in the check that keeps them all busy with several blocks.
const BUSY_ROWS: u64 = 8192;

fn constraints() -> TreeParams {
    let sets = [0b01, 0b11, 0b01, 0b10, 0b11, 0b00, 0b11];
    TreeParams {
        min_leaf_rows: 3,
        min_level_rows: vec![12; 2],
        min_leaf_hessian: 0.1,
        min_gain: 1e-3,
        max_step: 1.5,
        l1: 0.05,
        tree_column_sample: 0.9,
        column_sample: 0.5,
        thresholds: Some(9),
        monotone: vec![None, None, Some(Direction::Rising), None, Some(Direction::Falling)],
        interactions: (0..).zip(sets).map(|(feature, sets)| Interaction { sets, feature }).collect(),
        ..TreeParams::default()
    }
}

impl Case {
    fn new(loss: Option<Loss>) -> Self {
        Self {
            loss,
            classes: None,
            metric: None,
            custom: false,
            weighted: true,
            sentinel: false,
            constrained: false,
            rows: 2500,
            row_sample: 0.8,
            gradient_sample: 1.0,
            leaf_values: LeafValues::Scalar,
            depth: 4,
            leaves: None,
            numbers: 5,
            levels: 300,
        }
    }

    fn table(&self) -> InMemory {
        let categories = [6, self.levels].map(|levels| (FeatureKind::Category { levels }, levels));
        let numbers =
            [1000, 2, 7, 11, 90].into_iter().cycle().take(self.numbers).map(|values| (FeatureKind::Number, values));
        let (kinds, sizes): (Vec<_>, Vec<_>) = categories.into_iter().chain(numbers).unzip();
        let column = |(index, &size): (usize, &usize)| {
            let stream = Stream::new(0, index as u64, "check");
            (0..self.rows)
                .map(|row| {
                    if stream.bits(row).is_multiple_of(9) {
                        f64::NAN
                    } else {
                        (stream.uniform(row).powi(2) * size as f64).floor()
                    }
                })
                .collect()
        };
        let features: Vec<Vec<f64>> = sizes.iter().enumerate().map(column).collect();
        let targets = (0..self.rows as usize).map(|row| {
            let amount = 0.5
                + features
                    .iter()
                    .zip(&sizes)
                    .take(7)
                    .map(|(column, &size)| (column[row] / size as f64).max(0.1))
                    .sum::<f64>();
            match self.loss.or(self.classes.map(Loss::Softmax)) {
                Some(Loss::Logistic) => f64::from(amount > 2.5),
                Some(Loss::Softmax(classes)) => (classes as f64 * amount).floor() % classes as f64,
                Some(Loss::Rank(_)) => (2.0 * amount).floor() % 3.0,
                _ if self.sentinel && row < 2 => [1e9, -1e9][row],
                _ => amount,
            }
        });
        let weights = self.weighted.then(|| (0..self.rows).map(|row| (row % 7) as f64 / 3.0).collect());
        let all = Batch { first_row: 1 << 33, targets: targets.collect(), features, weights, ..Batch::default() };
        // The numbers have a gap, as they do where a rank holds partitions that are not neighbours.
        let later = Batch { first_row: 1 << 34, ..all.slice(self.rows as usize / 3..all.rows()) };
        InMemory { kinds, batches: vec![all.slice(0..self.rows as usize / 3), later] }
    }

    fn agrees(&self, gpu: &Gpu) -> Result<bool> {
        let (table, worker) = (self.table(), Worker::alone());
        let mut binned = Binned::read(&table, None, choose_bins(&table, BinParams::new(256), &worker)?, None, &worker)?;
        if matches!(self.loss, Some(Loss::Rank(_))) {
            // They have from one row to some hundreds.
            binned.queries = (0..self.rows).map(|row| (row + 1).pow(4).ilog2().into()).collect();
        } else if matches!(self.loss, Some(Loss::Targets(_))) {
            binned.other_targets = vec![binned.targets.iter().map(|target| 1.0 / target).collect()];
        }
        let (on_card, expected) = (self.train(gpu, &binned, &worker)?, self.train(&Cpu, &binned, &worker)?);
        let flat = Flat::new(&expected.0.ensemble);
        let predict = |predictor: &dyn Predictor| {
            let mut scores = vec![vec![0.25; table.batches[0].rows()]; expected.0.ensemble.base.len()];
            predictor.add_scores(&table.batches[0].features, &mut scores).map(|()| scores)
        };
        Ok(on_card == expected && predict(&GpuPredictor::new(gpu, &flat)?)? == predict(&flat)?)
    }

    /// The model, and the predictions that the device holds at the end.
    fn train(&self, backend: &dyn TreeBackend, binned: &Binned, worker: &Worker) -> Result<(State, Vec<Vec<f64>>)> {
        let roles = if self.weighted {
            Roles::new(binned, |row| row % 10 == 0)
        } else {
            Roles::all_training(binned, self.rows)
        };
        let usual = if self.constrained { constraints() } else { TreeParams::default() };
        let params = TreeParams { depth: self.depth, leaves: self.leaves, ..usual };
        let given = |scores: Vec<Vec<f64>>| {
            Ok([vec![scores[0].iter().zip(&binned.targets).map(|(s, y)| s - y).collect()], scores])
        };
        let boosting = self.loss.map(|loss| boost::Settings {
            custom: if self.custom { Some(&given) } else { None },
            learning_rate: 0.3,
            row_sample: self.row_sample,
            gradient_sample: self.gradient_sample,
            leaf_values: self.leaf_values,
            ..boost::Settings::new(loss, TreeParams { l2: 1.0, ..params.clone() })
        });
        let forest = forest::Settings {
            classes: self.classes,
            params,
            row_sample: Some(self.row_sample).filter(|&share| share < 1.0),
            seed: 0,
            leaf_values: LeafValues::Scalar,
        };
        let mut state = State::default();
        let mut learner: Box<dyn Learner> = match &boosting {
            Some(boosting) => Box::new(Booster::new(backend, (binned, &roles), boosting, &mut state, worker)?),
            None => Box::new(Forester::new(backend, (binned, &roles), &forest, &mut state, worker)?),
        };
        let stopping = Stopping::new(2, None, self.metric.or(self.loss.map(Loss::metric)).unwrap_or(Metric::Rmse));
        rounds::run(&mut *learner, (binned, 1.5), stopping, &mut state, &mut |_| Ok(()), worker)?;
        Ok((state, [learner.evaluation()?.scores, learner.trained()?.scores].concat()))
    }
}
