//! Seeded tables, and one way to train on them.

use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::ensemble::predict::{Flat, Predictor};
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;
use paceline_learn::rows::{Batch, FeatureKind, InMemory, SparseRows};
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::device::{Roles, TreeBackend};
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, Learner, State, Stopping, measure};
use paceline_learn::{Error, Result};
use paceline_runtime::random::Stream;
use paceline_runtime::{Cancel, Worker, run_ranks, with_threads};

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a case has only one")]
pub enum Plan {
    Boost(boost::Settings<'static>),
    Forest(forest::Settings),
}

#[derive(Clone)]
pub struct Case {
    pub kinds: Vec<FeatureKind>,
    pub rows: Batch,
    pub plan: Plan,
    pub rounds: usize,
    pub bins: usize,
    /// Every row whose number is a multiple of this is held out.
    pub held_every: Option<u64>,
    /// Whether like rows are first put together.
    pub arranged: bool,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub ensemble: Ensemble,
    /// Bits, so that NaN equals itself.
    pub curve: Vec<u64>,
    /// On the training rows for boosting, and out of bag for a forest.
    pub error: f64,
}

pub fn boosting(loss: Loss, params: TreeParams) -> boost::Settings<'static> {
    boost::Settings { learning_rate: 0.3, ..boost::Settings::new(loss, params) }
}

/// Continuous, skewed, discrete, constant and categorical features, most with missing values, and a target from -4 to 8.
pub fn mixed(seed: u64, rows: u64) -> (Vec<FeatureKind>, Batch) {
    let column = |name: &str, missing: f64, value: &dyn Fn(f64) -> f64| -> Vec<f64> {
        let stream = Stream::new(seed, 0, name);
        (0..rows)
            .map(|row| if stream.branch(0).uniform(row) < missing { f64::NAN } else { value(stream.uniform(row)) })
            .collect()
    };
    let features = vec![
        column("even", 0.0, &|u| u),
        column("skewed", 0.1, &|u| u.powi(6) * 100.0),
        column("flag", 0.0, &|u| f64::from(u < 0.02)),
        column("count", 0.3, &|u| (u * 7.0).floor()),
        column("constant", 0.0, &|_| 3.0),
        column("colour", 0.05, &|u| (u * 9.0).floor()),
        column("zone", 0.02, &|u| (u * u * 600.0).floor()),
        column("absent", 1.0, &|u| u),
    ];
    let noise = column("noise", 0.0, &|u| u - 0.5);
    let known = |feature: usize, row: usize| Some(features[feature][row]).filter(|x| !x.is_nan()).unwrap_or(1.5);
    let target = |row| {
        4.0 * known(0, row) * (known(3, row) - 2.0).signum()
            + known(1, row).min(1.0)
            + known(2, row)
            + known(5, row) % 2.0
            + known(6, row) % 3.0 / 2.0
            + noise[row]
    };
    let targets = (0..rows as usize).map(target).collect();
    let mut kinds = vec![FeatureKind::Number; 8];
    (kinds[5], kinds[6]) = (FeatureKind::Category { levels: 9 }, FeatureKind::Category { levels: 600 });
    (kinds, Batch { features, targets, ..Batch::default() })
}

/// Counts that are mostly one value, of every density, then two one-hot groups, and a target that follows a few of each.
pub fn mostly_alike(seed: u64, rows: u64, counts: u64) -> (Vec<FeatureKind>, Batch) {
    let stream = Stream::new(seed, 0, "alike");
    let count = |feature: u64, row: u64| {
        let (draws, usual) = (stream.branch(feature), [0.0, 0.0, 7.0, f64::NAN][feature as usize % 4]);
        let is_set = draws.uniform(row) < [0.2, 0.3, 0.05, 0.01, 0.001][feature as usize % 5];
        if is_set { draws.branch(0).below(row, [2, 20, 400][feature as usize % 3]) as f64 - 1.0 } else { usual }
    };
    let mut features: Vec<Vec<f64>> = (0..counts).map(|f| (0..rows).map(|row| count(f, row)).collect()).collect();
    for levels in [30, 70] {
        let level = |row: u64| stream.branch(counts + levels).below(row, levels);
        features.extend((0..levels).map(|one| (0..rows).map(|row| f64::from(level(row) == one)).collect()));
    }
    let effect = |column: &Vec<f64>, row: usize| if column[row] > 0.0 { 2.0 } else { 0.0 };
    let target =
        |row| features.iter().step_by(7).map(|column| effect(column, row)).sum::<f64>() + stream.bell(row as u64);
    let targets = (0..rows as usize).map(target).collect();
    (vec![FeatureKind::Number; features.len()], Batch { features, targets, ..Batch::default() })
}

/// The same rows, with all but every ninth feature as entries where they are not 0.
pub fn as_sparse(rows: &Batch) -> Batch {
    let mut sparse = SparseRows { starts: vec![0], ..SparseRows::default() };
    for row in 0..rows.rows() {
        for (feature, column) in
            (0..).zip(&rows.features).filter(|(feature, column)| feature % 9 > 0 && column[row] != 0.0)
        {
            sparse.features.push(feature);
            sparse.values.push(column[row]);
        }
        sparse.starts.push(sparse.values.len());
    }
    let features =
        rows.features.iter().enumerate().map(|(f, column)| if f % 9 > 0 { Vec::new() } else { column.clone() });
    Batch { features: features.collect(), sparse: Some(sparse), ..rows.clone() }
}

impl Case {
    pub fn new((kinds, rows): (Vec<FeatureKind>, Batch), plan: Plan, rounds: usize) -> Self {
        Self { kinds, rows, plan, rounds, bins: 256, held_every: None, arranged: false }
    }

    pub fn numeric(features: Vec<Vec<f64>>, targets: Vec<f64>, plan: Plan, rounds: usize) -> Self {
        Self::new(
            (vec![FeatureKind::Number; features.len()], Batch { features, targets, ..Batch::default() }),
            plan,
            rounds,
        )
    }

    pub fn train(&self) -> Outcome {
        self.train_on(&Cpu, 2, &[self.rows.rows()])
    }

    /// Trains with a rank for each of `ends`, which holds the rows up to there.
    pub fn train_on(&self, backend: &dyn TreeBackend, threads: usize, ends: &[usize]) -> Outcome {
        let mut outcomes = run_ranks(ends.len(), |collective| {
            let rank = collective.rank();
            let (start, end) = (rank.checked_sub(1).map_or(0, |before| ends[before]), ends[rank]);
            let step = 700 + 300 * threads;
            let batches = (start..end).step_by(step).map(|from| self.rows.slice(from..end.min(from + step))).collect();
            let source = InMemory { kinds: self.kinds.clone(), batches };
            with_threads(threads, || self.train_rank(backend, &source, &Worker::new(collective, Cancel::default())))?
        })
        .unwrap_or_else(|error: Error| panic!("{error}"));
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "the ranks disagree");
        outcomes.remove(0)
    }

    fn train_rank(&self, backend: &dyn TreeBackend, source: &InMemory, worker: &Worker) -> Result<Outcome> {
        let mut binned =
            Binned::read(source, None, choose_bins(source, BinParams::new(self.bins), worker)?, None, worker)?;
        if self.arranged {
            Cpu.arrange(&mut binned, worker)?;
        }
        let roles = match self.held_every {
            Some(every) => Roles::new(&binned, |row| row % every == 0),
            None => Roles::all_training(&binned, self.rows.rows() as u64),
        };
        let mut state = State::default();
        let (mut learner, metric): (Box<dyn Learner>, _) = match &self.plan {
            Plan::Boost(settings) => {
                let booster = Booster::new(backend, (&binned, &roles), settings, &mut state, worker)?;
                (Box::new(booster), settings.loss.metric())
            }
            Plan::Forest(settings) => {
                let forester = Forester::new(backend, (&binned, &roles), settings, &mut state, worker)?;
                (Box::new(forester), if settings.classes.is_some() { Metric::Accuracy } else { Metric::Rmse })
            }
        };
        let stopping = Stopping::new(self.rounds, None, metric);
        rounds::run(&mut *learner, (&binned, 0.0), stopping, &mut state, &mut |_| Ok(()), worker)?;
        let error = measure(&[learner.trained()?], &binned, &[metric], 0.0, worker)?[0].1;
        Ok(Outcome { ensemble: state.ensemble, curve: state.curve.iter().map(|x| x.to_bits()).collect(), error })
    }
}

/// Each output's scores.
pub fn predict(ensemble: &Ensemble, features: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut scores: Vec<_> = ensemble.base.iter().map(|&base| vec![base; features[0].len()]).collect();
    Flat::new(ensemble).add_scores(features, &mut scores).unwrap();
    scores
}
