//! What is known about some variables.

use crate::error::{check_weights, quoted};
use crate::factors::log_of;
use crate::{FactorGraph, Model, Result};

/// What is known about one variable.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    /// Hard evidence: it has this state.
    State(u32),
    /// Soft evidence: a likelihood for each state, which multiplies the model.
    Weights(Box<[f64]>),
}

/// Variables and their findings. Several about one variable multiply.
pub type Evidence = Vec<(u32, Finding)>;

impl Finding {
    pub(crate) fn weight(&self, state: usize) -> f64 {
        match self {
            Self::State(known) => f64::from(*known as usize == state),
            Self::Weights(weights) => weights[state],
        }
    }
}

impl FactorGraph {
    /// The logarithms of the priors times the evidence.
    pub(crate) fn log_priors_given(&self, evidence: &Evidence) -> Vec<f64> {
        let mut logs = self.log_priors.clone();
        for (variable, finding) in evidence {
            let variable_logs = &mut logs[self.state_range(*variable as usize)];
            variable_logs.iter_mut().enumerate().for_each(|(state, log)| *log += log_of(finding.weight(state)));
        }
        logs
    }
}

impl Model {
    /// Soft evidence with a weight for each of a variable's states.
    pub fn soft_finding(&self, variable: u32, weights: &[f64]) -> Result<Finding, String> {
        let (name, states) = (self.names.variable(variable as usize), self.graph.state_range(variable as usize).len());
        check_weights(weights).map_err(|problem| format!("the evidence for {}: {problem}", quoted(&name)))?;
        match weights.len() == states {
            true => Ok(Finding::Weights(weights.into())),
            false => Err(format!("the variable {} has {states} states, but {} weights", quoted(name), weights.len())),
        }
    }

    /// Reads `yes`, `0.8,0.2` or `yes:0.8,no:0.2`. In the last form a state that is left out has the weight 0.
    pub fn finding(&self, variable: u32, text: &str) -> Result<Finding, String> {
        let text = unquoted(text);
        let unknown = match self.find_state(variable, text) {
            Ok(state) => return Ok(Finding::State(state)),
            Err(unknown) => unknown,
        };
        let inner = text.trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
        let separator: &[char] = if inner.contains(';') { &[';'] } else { &[','] };
        let number = |text: &str| text.trim().replace(',', ".").parse::<f64>().ok();
        let named = inner
            .split(separator)
            .map(|part| part.rsplit_once(':').and_then(|(name, value)| Some((name, number(value)?))));
        if let Some(named) = named.collect::<Option<Vec<_>>>() {
            let mut weights = vec![0.0; self.graph.state_range(variable as usize).len()];
            for (name, weight) in named {
                weights[self.find_state(variable, name)? as usize] = weight;
            }
            return self.soft_finding(variable, &weights);
        }
        match inner.split(separator).flat_map(str::split_whitespace).map(number).collect::<Option<Vec<_>>>() {
            Some(weights) if weights.len() > 1 => self.soft_finding(variable, &weights),
            _ => Err(unknown),
        }
    }

    /// Reads `Smoker=yes`, or several such with commas between them.
    pub fn observations(&self, text: &str) -> Result<Evidence, String> {
        let one = |text: &str| {
            // A name may hold the sign too, as the state `>=7.5` does.
            let mut readings = text.match_indices('=').map(|(at, _)| {
                let variable = self.find_variable(unquoted(&text[..at]))?;
                Ok((variable, self.finding(variable, &text[at + 1..])?))
            });
            let first =
                readings.next().unwrap_or_else(|| Err(format!("{} is not of the form VARIABLE=STATE", quoted(text))));
            first.or_else(|problem| readings.take(8).find(Result::is_ok).unwrap_or(Err(problem)))
        };
        match one(text) {
            Err(_) if text.split([',', ';']).all(|part| part.contains('=')) => {
                text.split([',', ';']).map(one).collect()
            }
            whole => whole.map(|found| vec![found]),
        }
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}
