//! The strategies, behind one ask-and-tell interface.
//!
//! They go by how the trials rank, and by distances from the best that level off. A latency of 1 ms among others of
//! minutes, a negative throughput, a crash and a broken limit then all need no special care.

mod bayes;
mod genetic;
mod process;
mod screen;

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use paceline_message::{Message, message, option};

pub use self::screen::Experience;
use self::screen::Prior;
use crate::random::Random;
use crate::space::Setting;
use crate::{Error, Goal, Outcome, Parameters, Result, Space};

/// A gain of less than this share of the lead is only polish.
const FAIR_GAIN: f64 = 0.05;

/// A way to choose the next setting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Bayesian optimisation with a Gaussian process.
    #[default]
    Bayes,
    /// A steady-state genetic algorithm.
    Genetic,
    /// The same, with a forest that screens the offspring.
    Guided,
    /// Random search.
    Random,
}

/// Proposes settings, and hears how they did.
pub struct Tuner {
    space: Space,
    goal: Goal,
    strategy: Strategy,
    seed: u64,
    prior: Prior,
    told: Vec<(Setting, (u8, f64))>,
    /// Those that are being measured.
    pending: Vec<Setting>,
    /// Both.
    tried: HashSet<Setting>,
}

/// What a strategy is given.
struct History<'a> {
    space: &'a Space,
    /// The trials from the best, each with the share of trials that beat it (half of those that tie).
    ranked: Vec<(&'a Setting, f64)>,
    /// The costs of the valid trials, which come first.
    costs: Vec<f64>,
    pending: &'a [Setting],
    /// The trials that have begun since the best one last gained much.
    stalled: usize,
    tried: &'a HashSet<Setting>,
    prior: &'a Prior,
}

impl Tuner {
    /// One that has heard nothing.
    pub fn new(space: &Space, goal: &Goal, strategy: Strategy, seed: u64) -> Self {
        let (space, goal, prior) = (space.clone(), goal.clone(), Prior::default());
        Self { space, goal, strategy, seed, prior, told: Vec::new(), pending: Vec::new(), tried: HashSet::new() }
    }

    /// Learns from other jobs, and returns warnings about those that it cannot use.
    pub fn learn(&mut self, others: &[Experience]) -> Result<Vec<Message>> {
        if !others.is_empty() && !matches!(self.strategy, Strategy::Bayes | Strategy::Guided) {
            return Err(Error::Usage(message!(
                option("strategy").with(self.strategy),
                " does not learn; ",
                option("learn-from"),
                " needs guided or bayes"
            )));
        }
        let mut warnings = Vec::new();
        self.prior = Prior::new(&self.space, &self.goal, others, &mut warnings)?;
        Ok(warnings)
    }

    /// The setting to try next, which is never one that it was told of or has reserved. `None` if there is no other.
    pub fn ask(&self) -> Result<Option<Parameters>> {
        let standings: Vec<(u8, f64)> = self.told.iter().map(|(_, standing)| *standing).collect();
        let order = ranked(&standings);
        let history = History {
            space: &self.space,
            ranked: order.iter().map(|&(index, rank)| (&self.told[index].0, rank)).collect(),
            costs: order
                .iter()
                .map(|&(index, _)| standings[index])
                .take_while(|standing| standing.0 == 0)
                .map(|standing| standing.1)
                .collect(),
            pending: &self.pending,
            stalled: stalled(&standings) + self.pending.len(),
            tried: &self.tried,
            prior: &self.prior,
        };
        let random = &mut Random::new(self.seed, self.told.len() + self.pending.len(), "proposal");
        let proposed = match self.strategy {
            Strategy::Bayes => bayes::propose(&history, random),
            Strategy::Genetic => genetic::plain(&history, random),
            Strategy::Guided => genetic::guided(&history, random)?,
            Strategy::Random => None,
        };
        Ok(proposed.or_else(|| self.space.untried(&self.tried, random)).map(|setting| self.space.values(&setting)))
    }

    /// Notes that a setting is being measured, so that the next ones keep away from it.
    pub fn reserve(&mut self, parameters: &Parameters) {
        if let Some(setting) = self.space.setting_of(parameters) {
            self.tried.insert(setting.clone());
            self.pending.push(setting);
        }
    }

    /// Records a measurement. One of a setting outside the space is ignored.
    pub fn tell(&mut self, parameters: &Parameters, outcome: &Outcome) {
        if let Some(setting) = self.space.setting_of(parameters) {
            self.tried.insert(setting.clone());
            self.pending.retain(|other| *other != setting);
            self.told.push((setting, self.goal.standing(outcome)));
        }
    }
}

impl History<'_> {
    fn is_new(&self, setting: &Setting) -> bool {
        !self.tried.contains(setting) && self.space.allows(setting)
    }

    /// Every untried setting if there are at most `count`, and else up to as many at random.
    fn sample(&self, count: usize, random: &mut Random) -> Vec<Setting> {
        let drawn: Vec<Setting> = match self.space.listed() {
            Some(listed) if listed.len() <= count + self.tried.len() => listed.to_vec(),
            Some(listed) if listed.len() < 20 * count => {
                (0..count).map(|_| listed[random.below(listed.len())].clone()).collect()
            }
            _ => (0..4 * count)
                .map(|_| self.space.draw(random))
                .filter(|setting| self.is_new(setting))
                .take(count)
                .collect(),
        };
        self.only_new(drawn)
    }

    /// The allowed and untried ones, each once.
    fn only_new(&self, mut settings: Vec<Setting>) -> Vec<Setting> {
        let mut seen = HashSet::new();
        settings.retain(|setting| self.is_new(setting) && seen.insert(setting.clone()));
        settings
    }
}

/// The trials since the best last gained a fair share of its lead over the median.
fn stalled(standings: &[(u8, f64)]) -> usize {
    let costs = || standings.iter().enumerate().filter(|(_, standing)| standing.0 == 0).map(|(at, cost)| (at, cost.1));
    let Some(median) = crate::verdict::median(&Vec::from_iter(costs().map(|(_, cost)| cost))) else { return 0 };
    let mark =
        costs().reduce(|mark, next| if mark.1 - next.1 > FAIR_GAIN * (median - next.1).abs() { next } else { mark });
    mark.map_or(0, |(at, _)| standings.len() - 1 - at)
}

/// Indices from the best standing, each with its mid-rank between 0 and 1.
pub(crate) fn ranked(standings: &[(u8, f64)]) -> Vec<(usize, f64)> {
    let mut order: Vec<usize> = (0..standings.len()).collect();
    order.sort_by(|&a, &b| standings[a].0.cmp(&standings[b].0).then(standings[a].1.total_cmp(&standings[b].1)));
    let mut ranked = Vec::new();
    for tied in order.chunk_by(|&a, &b| standings[a] == standings[b]) {
        let rank = (ranked.len() as f64 + tied.len() as f64 / 2.0) / order.len() as f64;
        ranked.extend(tied.iter().map(|&index| (index, rank)));
    }
    ranked
}

/// The first of the settings with the highest score.
fn highest(scored: impl IntoIterator<Item = (Setting, f64)>) -> Option<Setting> {
    scored.into_iter().reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(setting, _)| setting)
}

impl FromStr for Strategy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "auto" | "bayes" => Ok(Self::Bayes),
            "genetic" => Ok(Self::Genetic),
            "guided" => Ok(Self::Guided),
            "random" => Ok(Self::Random),
            _ => Err(format!("the strategies are auto, bayes, genetic, guided and random, not `{text:.40}`")),
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Bayes => "bayes",
            Self::Genetic => "genetic",
            Self::Guided => "guided",
            Self::Random => "random",
        })
    }
}
