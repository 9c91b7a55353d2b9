//! The values of one parameter, numbered from 0. Reals are a fine grid, so that every setting is a list of integers.

use paceline_runtime::math::{exp, ln};
use serde_json::Value;

/// The steps into which a range of reals is divided.
const REAL_STEPS: u64 = 10_000;

#[derive(Debug, Clone)]
pub enum Domain {
    /// `low`, `low + step` and so on. They are integers if `is_whole`.
    Steps {
        low: f64,
        step: f64,
        count: u64,
        is_log: bool,
        is_whole: bool,
    },
    Reals {
        low: f64,
        high: f64,
        is_log: bool,
    },
    Choices {
        values: Vec<Value>,
        is_ordered: bool,
    },
}

impl Domain {
    /// Numbers are sorted and ordered, unless `is_ordered` says otherwise.
    pub fn choices(mut values: Vec<Value>, is_ordered: Option<bool>) -> Self {
        let are_numbers = values.iter().all(Value::is_number);
        if are_numbers {
            values.sort_by(|a, b| a.as_f64().partial_cmp(&b.as_f64()).expect("JSON has no NaN"));
        }
        Self::Choices { values, is_ordered: is_ordered.unwrap_or(are_numbers) }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Steps { count, .. } => *count,
            Self::Reals { .. } => REAL_STEPS + 1,
            Self::Choices { values, .. } => values.len() as u64,
        }
    }

    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Choices { is_ordered: false, .. })
    }

    pub fn value(&self, level: u64) -> Value {
        match *self {
            Self::Choices { ref values, .. } => values[level as usize].clone(),
            Self::Steps { low, step, is_whole: true, .. } => ((low + step * level as f64) as i64).into(),
            Self::Steps { low, step, .. } => rounded(low + step * level as f64, step * 1e-6).into(),
            Self::Reals { low, .. } if level == 0 => low.into(),
            Self::Reals { high, .. } if level == REAL_STEPS => high.into(),
            Self::Reals { low, high, is_log } => {
                let at = |level: u64| along(low, high, is_log, level as f64 / REAL_STEPS as f64);
                rounded(at(level), at(level + 1) - at(level)).clamp(low, high).into()
            }
        }
    }

    /// Where a level lies, from 0 to 1.
    pub fn place(&self, level: u64) -> f64 {
        match *self {
            _ if self.count() == 1 => 0.5,
            Self::Steps { low, step, count, is_log: true, .. } => {
                share(low, low + step * (count - 1) as f64, true, low + step * level as f64)
            }
            _ => level as f64 / (self.count() - 1) as f64,
        }
    }

    /// The level at a place. Each end gets as wide a stretch as its neighbour.
    pub fn level_at(&self, place: f64) -> u64 {
        let level = match *self {
            Self::Steps { low, step, count, is_log: true, .. } => {
                let (from, to) = ((low - step / 2.0).max(low / 2.0), low + step * (count as f64 - 0.5));
                ((along(from, to, true, place.clamp(0.0, 1.0)) - low) / step).round()
            }
            _ => place * self.count() as f64,
        };
        (level as u64).min(self.count() - 1)
    }

    /// The level that has this value; for reals, the nearest within the range.
    pub fn level_of(&self, value: &Value) -> Option<u64> {
        let level = match *self {
            Self::Choices { ref values, .. } => {
                return values.iter().position(|choice| same(choice, value)).map(|at| at as u64);
            }
            Self::Steps { low, step, .. } => {
                Some((value.as_f64()? - low) / step).filter(|at| (at - at.round()).abs() < 1e-4)?
            }
            Self::Reals { low, high, is_log } => share(low, high, is_log, value.as_f64()?) * REAL_STEPS as f64,
        };
        (0.0..self.count() as f64).contains(&level.round()).then_some(level.round() as u64)
    }

    /// A number for a value from any job, which keeps numbers' order and tells this parameter's words apart.
    pub fn code(&self, value: &Value) -> f64 {
        match self {
            Self::Choices { values, is_ordered } if !is_ordered || !values.iter().all(Value::is_number) => {
                self.level_of(value).map_or(f64::NAN, |level| level as f64)
            }
            _ => value.as_f64().unwrap_or(f64::NAN),
        }
    }
}

/// Whether two values are equal, as 2 and 2.0 are.
pub fn same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() != b.is_f64() && a.as_f64().is_some_and(|a| Some(a) == b.as_f64()))
}

fn along(low: f64, high: f64, is_log: bool, place: f64) -> f64 {
    if is_log { exp(ln(low) + place * (ln(high) - ln(low))) } else { low + place * (high - low) }
}

fn share(low: f64, high: f64, is_log: bool, value: f64) -> f64 {
    match is_log {
        true if value <= 0.0 => -1.0,
        true => (ln(value) - ln(low)) / (ln(high) - ln(low)),
        false => (value - low) / (high - low),
    }
}

/// With few digits, but well within `spacing` of the value.
fn rounded(value: f64, spacing: f64) -> f64 {
    let decimals = (0..300).find(|&decimals| 10f64.powi(-decimals) <= spacing / 2.0).unwrap_or(300);
    format!("{value:.*}", decimals as usize).parse::<f64>().map_or(value, |value| value + 0.0)
}
