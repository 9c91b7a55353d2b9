//! What is sought, what a measurement gives, and what measures.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use paceline_process::Quantity;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Parameters, Result};

/// What makes one trial better than another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    /// The objective's name.
    pub objective: String,
    /// Whether more is better.
    pub maximize: bool,
    /// Bounds on other measures. A trial beyond one cannot be the best.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
}

/// A bound on a measure, such as `latency<=20`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// The measure's name.
    pub measure: String,
    /// The bound.
    pub bound: f64,
    /// Whether the measure must stay at or below it.
    pub is_upper: bool,
    /// The bound's unit. Without one it is in the measure's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
}

/// How a trial ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It has a value, within the limits.
    Ok,
    /// It has a value, but broke a limit.
    OverLimit,
    /// It was stopped for being far slower than the best.
    Abandoned,
    /// It reached the time limit.
    Timeout,
    /// It ended well, but gave no number.
    Silent,
    /// It crashed or raised an error.
    Failed,
}

/// One measurement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The objective; finite.
    pub value: Option<f64>,
    /// How it ended.
    pub status: Status,
    /// Other numbers that it gave, by name.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub measures: Parameters,
    /// The unit of the objective and of each measure that was printed, which may be empty.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub units: BTreeMap<String, String>,
    /// Why it has no value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

/// A setting and its measurement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Each active parameter's value.
    pub parameters: Parameters,
    /// What it gave.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Measures a setting as [`Target::measure`] does, in a numbered slot that no other running measurement has.
pub type Concurrent<'a> = dyn Fn(&Parameters, Option<f64>, usize) -> Result<Outcome> + Sync + 'a;

/// Something to tune.
pub trait Target {
    /// What tells it from other targets, so that a journal is not resumed on the wrong one.
    fn identity(&self) -> Value;

    /// The setting to beat, which is measured first. It need not be in the space.
    fn baseline(&self) -> Option<Parameters> {
        None
    }

    /// Whether measuring again can give another value.
    fn is_noisy(&self) -> bool {
        true
    }

    /// A way to measure on several threads at once, if it has one.
    fn concurrently(&self) -> Option<Box<Concurrent<'_>>> {
        None
    }

    /// Measures one setting. Given the `best` value so far, it may abandon a hopeless run. An error ends the search.
    fn measure(&mut self, parameters: &Parameters, best: Option<f64>) -> Result<Outcome>;
}

impl Outcome {
    /// A value, if it is finite.
    pub fn of(value: f64) -> Self {
        match value.is_finite() {
            true => Self { value: Some(value), ..Self::without(Status::Ok, "") },
            false => Self::without(Status::Failed, format!("the objective was {value}")),
        }
    }

    /// No value, and why.
    pub fn without(status: Status, note: impl fmt::Display) -> Self {
        let note = format!("{:.400}", note.to_string().replace(char::is_control, " "));
        Self { value: None, status, measures: Parameters::new(), units: BTreeMap::new(), note }
    }

    /// The value, unless a limit was broken.
    pub fn valid(&self) -> Option<f64> {
        self.value.filter(|_| self.status == Status::Ok)
    }
}

impl Goal {
    /// One with no limits.
    pub fn new(objective: impl Into<String>, maximize: bool) -> Self {
        Self { objective: objective.into(), maximize, limits: Vec::new() }
    }

    /// Refuses a limit with a unit, for a target whose measures are bare numbers.
    pub(crate) fn check_bare(&self) -> Result<()> {
        self.limits.iter().find(|limit| !limit.unit.is_empty()).map_or(Ok(()), |Limit { measure, unit, .. }| {
            Err(crate::Error::usage(format!("`{measure}` is a bare number here, so write its limit without `{unit}`")))
        })
    }

    /// The value, turned so that less is better.
    pub fn cost(&self, value: f64) -> f64 {
        if self.maximize { -value } else { value }
    }

    /// Marks an outcome that breaks a limit, or lacks the measure that one is on.
    pub(crate) fn judge(&self, outcome: Outcome) -> Outcome {
        let lacking = self.limits.iter().find(|limit| limit.excess(&outcome).is_none());
        match lacking {
            _ if outcome.status != Status::Ok => outcome,
            Some(limit) => Outcome::without(Status::Silent, format!("it gave no `{}`", limit.measure)),
            None if self.excess(&outcome) > 0.0 => Outcome { status: Status::OverLimit, ..outcome },
            None => outcome,
        }
    }

    /// A key by which better outcomes sort first: valid ones, then the nearest to the limits, then the rest.
    pub(crate) fn standing(&self, outcome: &Outcome) -> (u8, f64) {
        match (outcome.valid(), outcome.status) {
            (Some(value), _) => (0, self.cost(value)),
            (None, Status::OverLimit) => (1, self.excess(outcome)),
            (None, Status::Abandoned) => (2, 0.0),
            (None, _) => (3, 0.0),
        }
    }

    fn excess(&self, outcome: &Outcome) -> f64 {
        self.limits.iter().filter_map(|limit| limit.excess(outcome)).sum()
    }
}

impl Limit {
    /// How far beyond the bound the outcome is, as a share of it.
    fn excess(&self, outcome: &Outcome) -> Option<f64> {
        let value = outcome.measures.get(&self.measure)?.as_f64()?;
        let above = match outcome.units.get(&self.measure).filter(|_| !self.unit.is_empty()) {
            Some(unit) => Quantity { value, unit: unit.clone() }.expressed_in(&self.unit)? - self.bound,
            None => value - self.bound,
        };
        Some(if self.is_upper { above } else { -above }.max(0.0) / self.bound.abs().max(1e-12))
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (measure, bound) = text.split_once(['<', '>'])?;
            let read = Quantity::alone(bound.trim_start_matches('='))?.ok();
            let Quantity { value: bound, unit } = read.filter(|bound| bound.value.is_finite())?;
            let measure = Some(measure.trim().to_owned()).filter(|name| !name.is_empty())?;
            Some(Self { measure, bound, is_upper: text.contains('<'), unit })
        };
        read().ok_or_else(|| format!("`{text:.80}` is not a limit such as 'latency<=20' or 'accuracy>=0.9'"))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Ok => "ok",
            Self::OverLimit => "over the limit",
            Self::Abandoned => "abandoned",
            Self::Timeout => "timed out",
            Self::Silent => "silent",
            Self::Failed => "failed",
        })
    }
}
