//! What the trials show: whether the winner really is better, and what each parameter does.

use serde::Serialize;

use crate::space::{INACTIVE, Setting};
use crate::strategy::ranked;
use crate::{Goal, Parameters, Space, Trial, spelled};

/// A range is summarised in this many parts.
const PARTS: u64 = 6;

/// A setting that was measured again.
#[derive(Debug, Clone, Serialize)]
pub struct Contender {
    /// Its trial's number, from 1.
    pub trial: usize,
    /// The setting.
    pub parameters: Parameters,
    /// The median of `values`; for a setting that was not repeated, its trial's value.
    pub value: f64,
    /// The repeats alone, since the trial was picked for being lucky as well as good.
    pub values: Vec<f64>,
    /// Whether Welch's test finds it worse than the winner, if there are repeats enough to ask.
    pub worse: Option<bool>,
}

/// What one parameter does.
#[derive(Debug, Clone, Serialize)]
pub struct Effect {
    /// Its name.
    pub parameter: String,
    /// Its share of what the parameters explain of the trials' ranks.
    pub importance: f64,
    /// Its values, or parts of its range, that were tried.
    pub levels: Vec<Level>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Level {
    pub values: String,
    pub trials: usize,
    pub best: Option<f64>,
    pub median: Option<f64>,
}

pub(crate) fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// How sure a test must be.
#[derive(Clone, Copy)]
pub(crate) enum Confidence {
    /// Chance passes it 2.5% of the time.
    OnePair,
    /// Chance passes it 1% of the time, and so about as often as that when the best of three is tested.
    BestOfSeveral,
}

/// Whether the mean of `a` is above that of `b`, by Welch's test.
pub(crate) fn exceeds(a: &[f64], b: &[f64], confidence: Confidence) -> Option<bool> {
    let summary = |values: &[f64]| {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count;
        (values.len() > 1).then_some((mean, variance, count - 1.0))
    };
    let ((a, a_variance, a_freedom), (b, b_variance, b_freedom)) = (summary(a)?, summary(b)?);
    let variance = a_variance + b_variance;
    if variance == 0.0 {
        return Some(a > b);
    }
    let freedom = variance.powi(2) / (a_variance.powi(2) / a_freedom + b_variance.powi(2) / b_freedom);
    // Student's t as a series in the inverse of the freedom, within 2% from 1 degree on.
    let series = match confidence {
        Confidence::OnePair => [1.96, 2.37, 2.82, 2.56, 0.0, 3.0],
        Confidence::BestOfSeveral => [2.326, 3.73, 5.72, 6.72, 5.63, 7.7],
    };
    Some(a - b > series.iter().rfold(0.0, |sum, term| sum / freedom + term) * variance.sqrt())
}

/// An additive model of the trials' ranks, fitted by backfitting. A search tries good values of all parameters
/// together, so looking at each alone would credit it with the others' effects.
pub(crate) fn effects(space: &Space, goal: &Goal, trials: &[Trial]) -> Vec<Effect> {
    let known: Vec<(Setting, &Trial)> =
        trials.iter().filter_map(|trial| Some((space.setting_of(&trial.parameters)?, trial))).collect();
    let mut residuals = vec![0.0; known.len()];
    let standings: Vec<_> = known.iter().map(|(_, trial)| goal.standing(&trial.outcome)).collect();
    ranked(&standings).into_iter().for_each(|(index, rank)| residuals[index] = rank - 0.5);

    let groups_of = |index: usize| {
        let domain = &space.parameters[index].domain;
        let part = |row: &usize| match known[*row].0[index] {
            level if level == INACTIVE || !domain.is_ordered() || domain.count() <= 2 * PARTS => level,
            level => ((domain.place(level) * PARTS as f64) as u64).min(PARTS - 1),
        };
        let mut rows: Vec<usize> = (0..known.len()).collect();
        rows.sort_by_key(|&row| known[row].0[index]);
        rows.chunk_by(|a, b| part(a) == part(b)).map(|rows| (rows.to_vec(), 0.0)).collect()
    };
    let mut groups: Vec<Vec<(Vec<usize>, f64)>> = (0..space.parameters.len()).map(groups_of).collect();
    for _ in 0..30 {
        for (rows, effect) in groups.iter_mut().flatten() {
            // Two imagined trials with no effect keep a single lucky one from looking important.
            let updated = rows.iter().map(|&row| residuals[row] + *effect).sum::<f64>() / (rows.len() + 2) as f64;
            rows.iter().for_each(|&row| residuals[row] += *effect - updated);
            *effect = updated;
        }
    }
    let explained = |by_level: &[(Vec<usize>, f64)]| {
        by_level.iter().map(|(rows, effect)| rows.len() as f64 * effect * effect).sum::<f64>()
    };
    let total = groups.iter().map(|by_level| explained(by_level)).sum::<f64>().max(1e-12);
    let effect = |(name, by_level): (&str, &Vec<(Vec<usize>, f64)>)| {
        let level = |(rows, _): &(Vec<usize>, f64)| {
            let [from, to] = [rows[0], rows[rows.len() - 1]]
                .map(|row| known[row].1.parameters.get(name).map_or("inactive".into(), spelled));
            let values: Vec<f64> = rows.iter().filter_map(|&row| known[row].1.outcome.valid()).collect();
            let best = values.iter().copied().min_by(|a, b| goal.cost(*a).total_cmp(&goal.cost(*b)));
            Level {
                values: if from == to { from } else { format!("{from} to {to}") },
                trials: rows.len(),
                best,
                median: median(&values),
            }
        };
        Effect {
            parameter: name.into(),
            importance: explained(by_level) / total,
            levels: by_level.iter().map(level).collect(),
        }
    };
    space.names().zip(&groups).map(effect).collect()
}
