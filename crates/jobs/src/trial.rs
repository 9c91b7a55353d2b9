//! Checking and timing a device, on data that is made up on the spot so that it needs no file.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Instant;

use paceline_learn::binning::{Binned, survey};
use paceline_learn::ensemble::Kind;
use paceline_learn::loss::Loss;
use paceline_learn::metric::Metric;
use paceline_learn::rows::{Batch, FeatureKind, RowSource};
use paceline_learn::trees::Growth;
use paceline_learn::trees::boost::{self, Booster};
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, Learner, State, Stopping};
use paceline_runtime::math::exp;
use paceline_runtime::random::{Stream, mix};

use crate::devices::{Device, Workload};
use crate::{Context, Error, ErrorKind, Result, Run};

/// Enough work that `auto` takes any card that it can.
pub(crate) const ANY_CARD: Workload = Workload { thread_seconds: f64::INFINITY, bytes: 0 };

/// Each check's name, and whether the card agreed with the CPU.
pub fn check(context: &Context<'_>) -> Result<Vec<(&'static str, bool)>> {
    context.alone().run(|rank| {
        let mut reasons = Vec::new();
        match rank.device(ANY_CARD, &mut reasons)? {
            Device::Gpu { gpu, .. } => Ok(paceline_gpu::check::thorough(&gpu)?),
            Device::Cpu => Err(Error::new(
                ErrorKind::Device,
                reasons.pop().unwrap_or("there is no card to check; `paceline devices` says why".into()),
            )),
        }
    })
}

/// A job to time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trial {
    /// Boosting the fare.
    Squared,
    /// Boosting whether it is above 20.
    Logistic,
    /// A forest of the fare.
    Forest,
}

impl FromStr for Trial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "squared" => Ok(Self::Squared),
            "logistic" => Ok(Self::Logistic),
            "forest" => Ok(Self::Forest),
            _ => Err(Error::usage(format!("--job takes squared, logistic or forest, not `{text}`"))),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Squared => "100 boosted trees of depth 8, squared loss",
            Self::Logistic => "100 boosted trees of depth 8, logistic loss",
            Self::Forest => "a forest of 20 trees of depth 16",
        })
    }
}

/// How long a trial took.
#[derive(Debug, Clone)]
pub struct Timed {
    /// From bins on the host to a device that is ready for the first round.
    pub load_seconds: f64,
    /// All the rounds.
    pub rounds_seconds: f64,
    /// A hash of the leaves, which every device must give alike.
    pub hash: u64,
    /// The job's record.
    pub run: Run,
}

/// Times a trial on `rows` rows.
pub fn time(trial: Trial, rows: u64, context: &Context<'_>) -> Result<Timed> {
    time_rounds(trial, rows, if trial == Trial::Forest { 20 } else { 100 }, context)
}

pub(crate) fn time_rounds(trial: Trial, rows: u64, rounds: usize, context: &Context<'_>) -> Result<Timed> {
    context.run(|rank| {
        let (worker, mut warnings) = (&rank.worker, Vec::new());
        let share = |rank: usize| (u128::from(rows) * rank as u128 / worker.ranks() as u128) as u64;
        let trips = Trips { rows: share(worker.rank())..share(worker.rank() + 1), trial };
        let device = rank.device(ANY_CARD, &mut warnings)?;
        let mut binned = Binned::read(&trips, None, survey(&trips, 256, worker)?, None, worker)?;
        device.trees().arrange(&mut binned, worker)?;
        let roles = Roles::all_training(&binned, rows);

        let loss = if trial == Trial::Logistic { Loss::Logistic } else { Loss::Squared };
        let growth = Growth { depth: 8, l2: 1.0, ..Growth::default() };
        let boosting = boost::Settings { loss, custom: None, growth, learning_rate: 0.1, row_sample: 1.0, seed: 0 };
        let growth = Growth { depth: 16, min_leaf_rows: 5, column_sample: 1.0 / 3.0, ..Growth::default() };
        let forest = forest::Settings { classes: None, growth, row_sample: None, seed: 0 };
        let (started, mut state) = (Instant::now(), State::default());
        let mut learner: Box<dyn Learner> = match trial {
            Trial::Forest => Box::new(Forester::new(device.trees(), (&binned, &roles), &forest, &mut state, worker)?),
            _ => Box::new(Booster::new(device.trees(), (&binned, &roles), &boosting, &mut state, worker)?),
        };
        let load_seconds = started.elapsed().as_secs_f64();
        let metric = if trial == Trial::Logistic { Metric::LogLoss } else { Metric::Rmse };
        rounds::run(
            &mut *learner,
            (&binned, 0.0),
            Stopping { rounds, patience: None, metric },
            &mut state,
            &mut |_| Ok(()),
            worker,
        )?;
        let rounds_seconds = started.elapsed().as_secs_f64() - load_seconds;

        let nodes = state.ensemble.trees.iter().flat_map(|tree| &tree.nodes);
        let hash =
            nodes.fold(0, |hash, node| mix(hash ^ if let Kind::Leaf(value) = node.kind { value.to_bits() } else { 1 }));
        Ok(Timed {
            load_seconds,
            rounds_seconds,
            hash,
            run: rank.finish("trial", &device, (rows, FEATURES), warnings)?,
        })
    })
}

const FEATURES: usize = 18;
const PART_ROWS: u64 = 4096;

/// For each feature but distance and duration: its number of values, how strongly they crowd towards the first, and
/// whether incomplete records lack it. These follow New York's taxi records.
const DISCRETE: [(f64, i32, bool); FEATURES - 2] = [
    (7.0, 24, true),    // rate
    (250.0, 5, false),  // pickup zone
    (260.0, 2, false),  // drop-off zone
    (24.0, 1, false),   // hour
    (120.0, 60, false), // tolls
    (2.0, 4, false),    // vendor
    (2.0, 200, true),   // stored and forwarded
    (10.0, 12, true),   // passengers
    (20.0, 8, false),   // extras
    (7.0, 20, false),   // tax
    (5.0, 60, false),   // surcharge
    (5.0, 5, true),     // payment
    (2.0, 15, true),    // trip type
    (5.0, 5, true),     // congestion charge
    (7.0, 1, false),    // weekday
    (11.0, 1, false),   // month
];

struct Trips {
    rows: Range<u64>,
    trial: Trial,
}

impl RowSource for Trips {
    fn kinds(&self) -> &[FeatureKind] {
        &[FeatureKind::Number; FEATURES]
    }

    fn is_weighted(&self) -> bool {
        false
    }

    fn parts(&self) -> Vec<Range<u64>> {
        self.rows.clone().step_by(PART_ROWS as usize).map(|start| start..self.rows.end.min(start + PART_ROWS)).collect()
    }

    fn read(
        &self,
        part: usize,
        sink: &mut dyn FnMut(&Batch) -> paceline_learn::Result<()>,
    ) -> paceline_learn::Result<()> {
        let first_row = self.rows.start + PART_ROWS * part as u64;
        let (rows, stream) = (first_row..self.rows.end.min(first_row + PART_ROWS), Stream::new(0, 0, "trips"));
        let [gaps, miles, traffic, meter] = [100, 101, 102, 103].map(|index| stream.branch(index));
        let discrete = (0..).zip(DISCRETE).map(|(index, (values, crowding, gappy))| {
            let (own, power) = (stream.branch(index), |u: f64| {
                (0..8).rev().fold(1.0, |p, bit| p * p * if crowding >> bit & 1 == 1 { u } else { 1.0 })
            });
            rows.clone()
                .map(|row| {
                    if gappy && gaps.uniform(row) < 0.04 {
                        f64::NAN
                    } else {
                        (values * power(own.uniform(row))).floor()
                    }
                })
                .collect()
        });
        let mut features: Vec<Vec<f64>> = discrete.collect();
        let miles: Vec<f64> = rows.clone().map(|row| exp(0.6 + 0.85 * miles.bell(row))).collect();
        let seconds: Vec<f64> = rows
            .clone()
            .zip(&miles)
            .map(|(row, miles)| 60.0 + 520.0 * miles.sqrt() * exp(0.35 * traffic.bell(row)))
            .collect();
        let targets = rows.enumerate().map(|(at, row)| {
            let [rate, from, to, hour] = [0, 1, 2, 3].map(|feature| features[feature][at]);
            let metered = 3.0 + (2.5 + 0.02 * hour) * miles[at] + 0.007 * seconds[at] + (from + 2.0 * to) % 7.0 / 4.0;
            // Negotiated fares are few and wild, which makes trees as lopsided as real ones.
            let fare = if rate >= 4.0 {
                metered * exp(0.8 * meter.bell(row))
            } else if rate == 1.0 {
                70.0
            } else {
                metered + meter.bell(row)
            };
            if self.trial == Trial::Logistic { f64::from(fare > 20.0) } else { fare }
        });
        let targets = targets.collect();
        features.extend([miles, seconds]);
        sink(&Batch { first_row, features, targets, weights: None, offsets: None })
    }
}
