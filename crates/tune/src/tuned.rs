//! A search's result as users see it.

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::{Found, Parameters};

/// What a search found. It serialises to the keys of `paceline tune --json`.
#[derive(Debug, Clone)]
pub struct Tuned(#[doc(hidden)] pub Found);

impl Tuned {
    /// The best setting and its value, unless every trial failed.
    pub fn best(&self) -> Option<(&Parameters, f64)> {
        self.0.best().map(|best| (&best.parameters, best.value))
    }

    /// Each setting in the order run, with its value unless it failed or broke a limit.
    pub fn trials(&self) -> impl ExactSizeIterator<Item = (&Parameters, Option<f64>)> {
        self.0.trials.iter().map(|trial| (&trial.parameters, trial.outcome.valid()))
    }
}

impl Serialize for Tuned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(found) = self;
        let best =
            found.best().map(|best| json!({"parameters": best.parameters, "value": best.value, "trial": best.trial}));
        let fields = json!({
            "best": best,
            "baseline": found.baseline(),
            "beats_baseline": found.beats_baseline(),
            "unit": found.unit(),
            "objective": found.goal.objective,
            "maximize": found.goal.maximize,
            "strategy": found.strategy.to_string(),
            "trials": found.trials,
            "finalists": found.contenders,
            "effects": found.effects,
            "resumed": found.resumed,
            "exhausted": found.exhausted,
        });
        fields.serialize(serializer)
    }
}
