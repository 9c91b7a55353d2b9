//! Keeping each measure in one unit: the first in which it was printed.

use std::collections::BTreeMap;

use paceline_message::Message;
use paceline_process::Quantity;

use crate::{Error, Goal, Outcome, Result};

/// The unit of each measure that has been seen.
#[derive(Default)]
pub struct Units(BTreeMap<String, String>);

impl Units {
    /// Takes the units of a recorded outcome.
    pub fn recall(&mut self, outcome: &Outcome) {
        for (name, unit) in &outcome.units {
            self.0.entry(name.clone()).or_insert_with(|| unit.clone());
        }
    }

    /// Converts an outcome. It is an error if a measure cannot be compared with its earlier values, or with its limit.
    pub fn convert(&mut self, outcome: &mut Outcome, goal: &Goal, warnings: &mut Vec<Message>) -> Result<()> {
        for (name, printed) in outcome.units.clone() {
            let is_objective = name == goal.objective;
            let value = if is_objective { outcome.value } else { outcome.measures.get(&name).and_then(|v| v.as_f64()) };
            // A bare zero says nothing of the unit.
            let Some(value) = value.filter(|value| *value != 0.0 || !printed.is_empty()) else {
                outcome.units.remove(&name);
                continue;
            };
            let (read, unit) =
                (Quantity { value, unit: printed.clone() }, self.0.entry(name.clone()).or_insert(printed));
            let convert = |unit: &str, other: &str| {
                read.expressed_in(unit).ok_or_else(|| {
                    let [now, then] = [&read.unit, unit].map(spelled);
                    Error::Target(format!("`{name}` was printed {now}, but {other} {then}; print it in one unit"))
                })
            };
            let converted = convert(unit, "earlier")?;
            for limit in goal.limits.iter().filter(|limit| limit.measure == name) {
                if !limit.unit.is_empty() {
                    convert(&limit.unit, "its limit is")?;
                } else if converted != value {
                    let warning =
                        format!("`{name}` comes in several units, and its limit is read in {unit}; give it one");
                    let warning = Message::from(warning);
                    warnings.extend((!warnings.contains(&warning)).then_some(warning));
                }
            }
            outcome.value = if is_objective { Some(converted) } else { outcome.value };
            outcome.measures.get_mut(&name).into_iter().for_each(|measure| *measure = converted.into());
            outcome.units.insert(name, unit.clone());
        }
        Ok(())
    }
}

fn spelled(unit: &str) -> String {
    if unit.is_empty() { "without a unit".into() } else { format!("in `{unit}`") }
}
