//! Timing a device on a job of trees.

use std::time::Instant;

use paceline_job::devices::Workload;
use paceline_job::{Context, Run, choices};
use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::ensemble::Kind;
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;
use paceline_learn::rows::FeatureKind;
use paceline_learn::trees::LeafValues;
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, Learner, State, Stopping};
use paceline_runtime::random::mix;

use super::trips::{FEATURES, Trips};
use crate::Result;

choices! {
    /// A job to time a device on, with synthetic taxi trips.
    BenchJob {
        /// Boosting the fare.
        Squared "squared",
        /// Boosting whether it is above 20.
        Logistic "logistic",
        /// A forest of the fare.
        Forest "forest",
        /// Boosting the fare, with a tenth of the rows held out and measured after each round.
        Validated "validated",
        /// Boosting the fare from 500 features.
        Wide "wide",
    }
}

impl BenchJob {
    /// Its usual rounds, and what it then is.
    pub(super) fn described(self) -> (usize, &'static str) {
        match self {
            Self::Squared => (100, "boosted trees of depth 8, squared loss"),
            Self::Logistic => (100, "boosted trees of depth 8, logistic loss"),
            Self::Forest => (20, "a forest's trees of depth 16"),
            Self::Validated => (100, "validated boosted trees of depth 8, squared loss"),
            Self::Wide => (100, "boosted trees of depth 8 on 500 features, squared loss"),
        }
    }
}

/// How long a job took.
#[derive(Debug, Clone)]
pub struct Timed {
    /// From the finished bins to a device that is ready for the first round.
    pub load_seconds: f64,
    /// All the rounds.
    pub rounds_seconds: f64,
    /// A hash of the leaves and of each round's metric, which every device must give alike.
    pub hash: u64,
    /// The job's record.
    pub run: Run,
}

pub fn time(job: BenchJob, rows: u64, rounds: usize, context: &Context<'_>) -> Result<Timed> {
    context.run(|rank| {
        let (worker, mut warnings) = (&rank.worker, Vec::new());
        let share = |rank: usize| (u128::from(rows) * rank as u128 / worker.ranks() as u128) as u64;
        let features = if job == BenchJob::Wide { 500 } else { FEATURES };
        let trips = Trips {
            rows: share(worker.rank())..share(worker.rank() + 1),
            classifies: job == BenchJob::Logistic,
            kinds: vec![FeatureKind::Number; features],
        };
        let device = rank.device(Workload::ENDLESS, &mut warnings)?;
        let (bins, stage) =
            (choose_bins(&trips, BinParams::new(256), worker)?, |columns: &[_]| device.trees().stage(columns));
        let mut binned = Binned::read_staged((&trips, None), bins, None, &stage, worker)?;
        device.trees().arrange(&mut binned, worker)?;
        let roles = match job {
            BenchJob::Validated => Roles::new(&binned, |row| row % 10 == 9),
            _ => Roles::all_training(&binned, rows),
        };

        let loss = if job == BenchJob::Logistic { Loss::Logistic } else { Loss::Squared };
        let params = TreeParams { depth: 8, l2: 1.0, ..TreeParams::default() };
        let boosting = boost::Settings::new(loss, params);
        let params = TreeParams { depth: 16, min_leaf_rows: 5, column_sample: 1.0 / 3.0, ..TreeParams::default() };
        let forest =
            forest::Settings { classes: None, params, row_sample: None, seed: 0, leaf_values: LeafValues::Scalar };
        let (started, mut state) = (Instant::now(), State::default());
        let mut learner: Box<dyn Learner> = match job {
            BenchJob::Forest => {
                Box::new(Forester::new(device.trees(), (&binned, &roles), &forest, &mut state, worker)?)
            }
            _ => Box::new(Booster::new(device.trees(), (&binned, &roles), &boosting, &mut state, worker)?),
        };
        let load_seconds = started.elapsed().as_secs_f64();
        let metric = if job == BenchJob::Logistic { Metric::LogLoss } else { Metric::Rmse };
        rounds::run(
            &mut *learner,
            (&binned, 0.0),
            Stopping::new(rounds, None, metric),
            &mut state,
            &mut |_| Ok(()),
            worker,
        )?;
        let rounds_seconds = started.elapsed().as_secs_f64() - load_seconds;

        let nodes = state.ensemble.trees.iter().flat_map(|tree| &tree.nodes);
        let hash =
            nodes.fold(0, |hash, node| mix(hash ^ if let Kind::Leaf(value) = node.kind { value.to_bits() } else { 1 }));
        let hash = state.curve.iter().fold(hash, |hash, value| mix(hash ^ value.to_bits()));
        Ok(Timed {
            load_seconds,
            rounds_seconds,
            hash,
            run: rank.finish("bench", &device, (rows, features), warnings)?,
        })
    })
}
