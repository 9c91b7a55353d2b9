//! Bayesian optimisation: the setting with the highest expected improvement under a Gaussian process.

use paceline_runtime::math::{exp, ln};

use super::process::{Input, Process};
use super::{History, highest};
use crate::Space;
use crate::random::Random;
use crate::space::{Domain, INACTIVE, Setting};

/// The most trials that the process sees, since its cost grows with their cube.
const MOST_OBSERVED: usize = 120;
const RANDOM_CANDIDATES: usize = 800;
/// How many deviations better other jobs' favourite is expected to be than what they think poor.
const LEAN: f64 = 3.0;

/// A trial that explores trusts the process no further than some length scale, and must promise some gain.
#[derive(Clone, Copy)]
struct Doubt {
    /// Among three inputs.
    reach: f64,
    /// In deviations of the trials' scores.
    margin: f64,
    /// The most that any input may differ from the best trial's.
    radius: f64,
}

/// The first looks for another basin, and the second for a slope close to the best that a smooth fit has missed.
const FAR: Doubt = Doubt { reach: 0.5, margin: 0.1, radius: f64::INFINITY };
const NEAR: Doubt = Doubt { reach: 0.15, margin: 0.0, radius: 0.06 };

/// How a kind of space is searched.
struct Manner {
    /// The share of the ranks in what is fitted.
    rank_share: f64,
    /// Where costs level off, in multiples of the median's distance from the best.
    level_from: f64,
    /// Whether what the process takes for noise may be gained. On a grid it is how neighbours really differ.
    hopes_for_luck: bool,
    /// From this many trials on, and after so many without a fair gain, one trial in `every` explores.
    explores_from: usize,
    patience: usize,
    every: usize,
    /// They take turns.
    doubts: &'static [Doubt],
}

/// On a grid of few values each trial is a real step, and neighbours may differ by any amount.
const COARSE: Manner = Manner {
    rank_share: 0.2,
    level_from: 1.0,
    hopes_for_luck: true,
    explores_from: 24,
    patience: 12,
    every: 3,
    doubts: &[FAR],
};
/// Along a fine range there is always an untried value next to the best, so a search could polish it for ever. Ranks would
/// make those near twins look far apart.
const FINE: Manner = Manner {
    rank_share: 0.0,
    level_from: 3.0,
    hopes_for_luck: false,
    explores_from: 0,
    patience: 3,
    every: 2,
    doubts: &[FAR, NEAR],
};

impl Manner {
    /// `None` unless this trial explores.
    fn doubt(&self, history: &History<'_>) -> Option<Doubt> {
        let since =
            history.stalled.checked_sub(self.patience).filter(|_| history.ranked.len() >= self.explores_from)?;
        (since % self.every == 0).then(|| self.doubts[since / self.every % self.doubts.len()])
    }
}

fn is_fine(domain: &Domain) -> bool {
    domain.is_ordered() && domain.count() > 40
}

pub fn propose(history: &History<'_>, random: &mut Random) -> Option<Setting> {
    let (space, ranked) = (history.space, &history.ranked);
    let opening = if history.prior.is_empty() { (space.parameters.len() + 2).clamp(4, 10) } else { 3 };
    if ranked.len() < opening || ranked[0].1 == ranked[ranked.len() - 1].1 {
        return spread(history, random);
    }
    // Of too many trials: the best, and an even share of the others.
    let kept = MOST_OBSERVED * 2 / 3;
    let place = |at: usize| match ranked.len() > MOST_OBSERVED && at >= kept {
        true => kept + (at - kept) * (ranked.len() - kept) / (MOST_OBSERVED - kept),
        false => at,
    };
    let observed: Vec<usize> = (0..ranked.len().min(MOST_OBSERVED)).map(place).collect();
    let is_fine = space.parameters.iter().any(|parameter| is_fine(&parameter.domain));
    let manner = if is_fine { &FINE } else { &COARSE };
    let scores = scores(history, manner);
    let targets: Vec<f64> = observed.iter().map(|&at| scores[at]).collect();

    let trust = history.prior.trust(history);
    let inputs_of = |setting: &Setting| {
        let mut inputs = inputs(space, setting);
        inputs.extend((!history.prior.is_empty()).then(|| (history.prior.promise(space, setting, &trust), false)));
        inputs
    };
    let points: Vec<Vec<(f64, bool)>> = observed.iter().map(|&at| inputs_of(ranked[at].0)).collect();
    let input = |index: usize| Input {
        values: points.iter().map(|point| point[index].0).collect(),
        is_nominal: points[0][index].1,
    };
    // Other jobs' opinion is also the process's mean, so that it steers from the first trial.
    let centre = points.iter().map(|point| point[point.len() - 1].0).sum::<f64>() / points.len() as f64;
    let lean =
        |point: &[(f64, bool)]| if history.prior.is_empty() { 0.0 } else { LEAN * (centre - point[point.len() - 1].0) };
    let mut residuals: Vec<f64> = targets.iter().zip(&points).map(|(target, point)| target - lean(point)).collect();
    let mut process = Process::fit((0..points[0].len()).map(input).collect(), &residuals);
    let doubt = manner.doubt(history);
    if let Some(Doubt { reach, .. }) = doubt {
        process.shorten(reach * (points[0].len() as f64 / 3.0).sqrt(), &residuals);
    }
    let places = |point: &[(f64, bool)]| Vec::from_iter(point.iter().map(|(value, _)| *value));
    // A running trial is taken to give what is expected of it, but no more than the best, so that little is hoped for near it.
    let running: Vec<_> = history.pending.iter().rev().take(MOST_OBSERVED).map(inputs_of).collect();
    if !running.is_empty() {
        residuals.extend(running.iter().map(|point| process.predict(&places(point)).0.max(targets[0] - lean(point))));
        process.extend(&Vec::from_iter(running.iter().map(|point| places(point))), &residuals);
    }
    let (margin, radius) = doubt.map_or((0.0, f64::INFINITY), |doubt| (doubt.margin, doubt.radius));
    let noise = if doubt.is_some() || !running.is_empty() || !manner.hopes_for_luck { process.noise() } else { 0.0 };
    let score = |setting: Setting| {
        let point = inputs_of(&setting);
        if point.iter().zip(&points[0]).any(|(input, best)| (input.0 - best.0).abs() > radius) {
            return (setting, f64::MIN);
        }
        let (mean, deviation) = process.predict(&places(&point));
        let deviation = (deviation * deviation - noise).max(1e-12).sqrt();
        (setting, improvement(targets[0] - margin - mean - lean(&point), deviation))
    };

    let mut candidates = history.sample(RANDOM_CANDIDATES, random);
    candidates.extend(
        (0..400).map(|index| {
            space.mutate(ranked[if index % 2 == 0 { 0 } else { index / 2 % ranked.len().min(5) }].0, random)
        }),
    );
    let mut scored: Vec<(Setting, f64)> = history.only_new(candidates).into_iter().map(score).collect();
    for _ in 0..3 {
        scored.sort_by(|a, b| b.1.total_cmp(&a.1));
        scored.dedup_by(|a, b| a.0 == b.0);
        scored.truncate(4);
        let nearby = scored.iter().cycle().take(100).map(|(setting, _)| space.mutate(setting, random)).collect();
        scored.extend(history.only_new(nearby).into_iter().map(score));
    }
    highest(scored)
}

/// An opening move: far from the trials so far, or else well thought of by other jobs.
fn spread(history: &History<'_>, random: &mut Random) -> Option<Setting> {
    let begun = history.pending.iter().chain(history.ranked.iter().map(|(setting, _)| *setting));
    let tried: Vec<_> = begun.take(MOST_OBSERVED).map(|setting| inputs(history.space, setting)).collect();
    let trust = history.prior.trust(history);
    let score = |setting: Setting| {
        let point = inputs(history.space, &setting);
        let apart = |(a, b): (&(f64, bool), &(f64, bool))| if a.1 { f64::from(a.0 != b.0) } else { (a.0 - b.0).abs() };
        let nearest = tried
            .iter()
            .map(|other| point.iter().zip(other).map(apart).sum::<f64>() / point.len() as f64)
            .fold(1.0, f64::min);
        let promise =
            if history.prior.is_empty() { 0.0 } else { history.prior.promise(history.space, &setting, &trust) };
        (setting, nearest + 2.0 * promise)
    };
    let count = if history.prior.is_empty() { 10 } else { 400 };
    let mut candidates = history.sample(count, random);
    // A small space comes in its own order, which would make every seed open alike.
    let turn = random.below(candidates.len());
    candidates.rotate_left(turn);
    highest(candidates.into_iter().map(score))
}

/// Each parameter's place, and whether that is only a name.
fn inputs(space: &Space, setting: &[u64]) -> Vec<(f64, bool)> {
    let mut inputs = Vec::with_capacity(setting.len() + 2);
    for (parameter, &level) in space.parameters.iter().zip(setting) {
        let domain = &parameter.domain;
        let place = if level == INACTIVE { 0.5 } else { domain.place(level) };
        inputs.push(if domain.is_ordered() { (place, false) } else { (level as f64, true) });
        if is_aligned(domain) {
            let value = if level == INACTIVE { 1 } else { domain.value(level).as_u64().unwrap_or(1) };
            inputs.push((f64::from(value.is_power_of_two()), true));
        }
    }
    inputs
}

/// Whether the values are sizes in multiples of 8, among which hardware tends to favour the powers of two.
fn is_aligned(domain: &Domain) -> bool {
    let value = |level: u64| domain.value(level).as_u64().filter(|value| value % 8 == 0);
    (4..=256).contains(&domain.count())
        && [0, 1, 2, 3].map(value).iter().all(Option::is_some)
        && [1, 2, 3].map(value).iter().flatten().any(|value| !value.is_power_of_two())
}

/// What the process is fitted to, from the best trial: lower is better, and the spread is 1.
///
/// It is mostly the distance from the best, which levels off beyond the median trial's so that terrible trials are all
/// alike. On a grid, a share of the ranks' normal scores keeps the best few apart, and the failures in order.
fn scores(history: &History<'_>, manner: &Manner) -> Vec<f64> {
    let standard = |mut values: Vec<f64>| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let spread = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt();
        values.iter_mut().for_each(|value| *value = (*value - mean) / spread.max(1e-12));
        values
    };
    // Tukey's lambda distribution at 0.14 is all but normal.
    let normal = |rank: f64| exp(0.14 * ln(rank)) - exp(0.14 * ln(1.0 - rank));
    let (by_rank, costs) = (standard(history.ranked.iter().map(|(_, rank)| normal(*rank)).collect()), &history.costs);
    let gap =
        costs.get(costs.len() / 2).map(|median| median - costs[0]).filter(|gap| gap.is_normal() && costs.len() > 2);
    let Some(gap) = gap else { return by_rank };
    let gap = gap * manner.level_from;
    let distance = |at: usize| costs.get(at).map_or(1.0, |cost| 1.0 - gap / (cost - costs[0] + gap));
    let share = manner.rank_share;
    let by_value = standard((0..by_rank.len()).map(distance).collect());
    standard(by_rank.iter().zip(by_value).map(|(rank, value)| share * rank + (1.0 - share) * value).collect())
}

/// The logarithm of the expected improvement, for a normal gain. Far below zero it follows the tail's expansion.
fn improvement(gain: f64, deviation: f64) -> f64 {
    let z = gain / deviation;
    let log_density = -z * z / 2.0 - 0.918_938_533;
    if z < -4.0 {
        return ln(deviation) + log_density - ln(z * z + 2.6);
    }
    // The tail over the density, by Zelen and Severo's polynomial.
    let t = 1.0 / (1.0 + 0.231_641_9 * z.abs());
    let ratio = [1.330_274_429, -1.821_255_978, 1.781_477_937, -0.356_563_782, 0.319_381_53]
        .iter()
        .fold(0.0, |sum, coefficient| (sum + coefficient) * t);
    ln(deviation) + ln(z.max(0.0) + exp(log_density) * (1.0 - z.abs() * ratio).max(0.0))
}

#[cfg(test)]
#[test]
fn expected_improvement_matches_the_normal_loss_table() {
    for (z, published) in [(0.0, 0.398_942), (1.0, 1.083_315), (-1.0, 0.083_315), (-3.0, 3.8215e-4), (-5.0, 5.346e-8)] {
        assert!((improvement(2.0 * z, 2.0).exp() / (2.0 * published) - 1.0).abs() < 0.01, "{z}");
    }
}
