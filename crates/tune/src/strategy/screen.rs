//! Forests that classify settings by how high they will rank, from this search's trials or from other jobs'.
//!
//! Ranks carry over between jobs where values do not. Each other job has a forest of its own, over the parameters that
//! it shares with this one, and counts for more the better it has foretold this search's trials.

use paceline_learn::binning::{BinParams, Binned, choose_bins};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::metric::Metric;
use paceline_learn::rows::{Batch, FeatureKind, InMemory};
use paceline_learn::trees::LeafValues;
use paceline_learn::trees::TreeParams;
use paceline_learn::trees::cpu::Cpu;
use paceline_learn::trees::device::Roles;
use paceline_learn::trees::forest::{self, Forester};
use paceline_learn::trees::rounds::{self, State, Stopping};
use paceline_message::Message;
use paceline_runtime::math::exp;
use paceline_runtime::{Worker, with_threads};

use super::{History, ranked};
use crate::random::Random;
use crate::space::INACTIVE;
use crate::{Goal, Result, Space, Trial};

const TREES: usize = 16;
/// The ranks at which the classes end. What matters is told apart finely: the very best from the good.
const CLASS_ENDS: [f64; 4] = [0.03, 0.1, 0.25, 0.5];
/// How many of the search's best trials judge the other jobs.
const MOST_JUDGING: usize = 60;

/// Another job's trials.
#[derive(Debug, Clone)]
pub struct Experience {
    /// Its file, for messages.
    pub name: String,
    /// What it sought.
    pub goal: Goal,
    /// What it tried.
    pub trials: Vec<Trial>,
}

pub struct Screen(Ensemble);

#[derive(Default)]
pub struct Prior(Vec<Screen>);

/// A setting as the forests see it.
pub fn codes(space: &Space, setting: &[u64]) -> Vec<f64> {
    let code = |(parameter, &level): (&crate::space::Parameter, &u64)| match level {
        INACTIVE => f64::NAN,
        level => parameter.domain.code(&parameter.domain.value(level)),
    };
    space.parameters.iter().zip(setting).map(code).collect()
}

impl Screen {
    pub fn of_this_search(history: &History<'_>, random: &mut Random) -> Result<Self> {
        let rows: Vec<_> =
            history.ranked.iter().map(|(setting, rank)| (codes(history.space, setting), *rank)).collect();
        Self::grow(history.space, &rows, random.below(usize::MAX) as u64)
    }

    fn grow(space: &Space, rows: &[(Vec<f64>, f64)], seed: u64) -> Result<Self> {
        let kind = |parameter: &crate::space::Parameter| match parameter.domain.is_ordered() {
            true => FeatureKind::Number,
            false => FeatureKind::Category { levels: parameter.domain.count() as usize },
        };
        let features =
            (0..space.parameters.len()).map(|index| rows.iter().map(|(codes, _)| codes[index]).collect()).collect();
        let targets = rows.iter().map(|(_, rank)| CLASS_ENDS.iter().filter(|end| rank < end).count() as f64).collect();
        let source = InMemory {
            kinds: space.parameters.iter().map(kind).collect(),
            batches: vec![Batch { features, targets, ..Batch::default() }],
        };
        let params = TreeParams {
            depth: 10,
            min_leaf_rows: 1 + rows.len() as u64 / 1000,
            column_sample: 0.7,
            ..TreeParams::default()
        };
        let settings = forest::Settings {
            classes: Some(CLASS_ENDS.len() + 1),
            params,
            row_sample: None,
            seed,
            leaf_values: LeafValues::Scalar,
        };
        let grown = with_threads(1, || {
            let (worker, mut state) = (&Worker::alone(), State::default());
            let binned = Binned::read(&source, None, choose_bins(&source, BinParams::new(64), worker)?, None, worker)?;
            let roles = Roles::all_training(&binned, rows.len() as u64);
            let mut forester = Forester::new(&Cpu, (&binned, &roles), &settings, &mut state, worker)?;
            let stopping = Stopping::new(TREES, None, Metric::Accuracy);
            rounds::run(&mut forester, (&binned, 0.0), stopping, &mut state, &mut |_| Ok(()), worker)?;
            forest::average(&mut state.ensemble);
            Ok::<_, paceline_learn::Error>(state.ensemble)
        });
        Ok(Self(grown.map_err(paceline_learn::Error::from)??))
    }

    /// The expected class, from 0 for the worse half to 1 for the very best.
    pub fn promise(&self, codes: &[f64]) -> f64 {
        let classes = (0..=CLASS_ENDS.len()).cycle();
        let votes = self.0.trees.iter().zip(classes).filter(|(_, class)| *class > 0);
        votes.map(|(tree, class)| class as f64 * tree.value(|feature| codes[feature])).sum::<f64>()
            / CLASS_ENDS.len() as f64
    }
}

impl Prior {
    pub fn new(space: &Space, goal: &Goal, others: &[Experience], warnings: &mut Vec<Message>) -> Result<Self> {
        let is_alike = |other: &Experience| other.goal.objective.eq_ignore_ascii_case(&goal.objective);
        let (has_alike, mut screens) = (others.iter().any(is_alike), Vec::new());
        for other in others {
            let Experience { name, goal: theirs, trials } = other;
            let row = |(index, rank): (usize, f64)| {
                let value =
                    |name: &str| trials[index].parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                let codes = space.parameters.iter().map(|parameter| {
                    value(&parameter.name).map_or(f64::NAN, |(_, value)| parameter.domain.code(value))
                });
                (codes.collect::<Vec<_>>(), rank)
            };
            let standings: Vec<_> = trials.iter().map(|trial| theirs.standing(&trial.outcome)).collect();
            let rows: Vec<_> = ranked(&standings).into_iter().map(row).collect();
            let objective = &theirs.objective;
            if standings.iter().filter(|(class, _)| *class == 0).count() < 4 {
                warnings.push(format!("{name} has too few successful trials to learn from").into());
            } else if rows.iter().all(|(codes, _)| codes.iter().all(|code| code.is_nan())) {
                warnings
                    .push(format!("{name} shares no parameter with this space, so nothing is learned from it").into());
            } else if has_alike && !is_alike(other) {
                warnings.push(
                    format!(
                        "{name} tuned `{objective}`, so it is passed over for the jobs that tuned `{}`",
                        goal.objective
                    )
                    .into(),
                );
            } else {
                warnings.extend((!has_alike).then(|| {
                    format!("{name} tuned `{objective}`, not `{}`, so it may mislead", goal.objective).into()
                }));
                screens.push(Screen::grow(space, &rows, 0)?);
            }
        }
        Ok(Self(screens))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each job's weight, by the share of pairs of this search's trials that its forest puts in the right order.
    pub fn trust(&self, history: &History<'_>) -> Vec<f64> {
        let judging = &history.ranked[..history.ranked.len().min(if self.is_empty() { 0 } else { MOST_JUDGING })];
        let rows: Vec<Vec<f64>> = judging.iter().map(|(setting, _)| codes(history.space, setting)).collect();
        let weight = |screen: &Screen| {
            let promises: Vec<f64> = rows.iter().map(|codes| screen.promise(codes)).collect();
            let pairs =
                (0..rows.len()).flat_map(|a| (0..a).map(move |b| (a, b))).filter(|&(a, b)| judging[a].1 > judging[b].1);
            let agreement: f64 = pairs
                .map(|(worse, better)| {
                    f64::from(promises[better] > promises[worse]) - f64::from(promises[better] < promises[worse])
                })
                .sum();
            exp(agreement / (rows.len() as f64 + 1.0))
        };
        let weights: Vec<f64> = self.0.iter().map(weight).collect();
        weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
    }

    /// What the other jobs expect of a setting, from 0 to 1.
    pub fn promise(&self, space: &Space, setting: &[u64], trust: &[f64]) -> f64 {
        let codes = codes(space, setting);
        self.0
            .iter()
            .zip(trust)
            .filter(|(_, weight)| **weight > 0.01)
            .map(|(screen, weight)| weight * screen.promise(&codes))
            .sum()
    }
}
