//! The variables that an answer is about.

use paceline_belief::Model;
use paceline_job::{Error, Result, message, option};

use crate::Settings;

/// The most entries of a joint table.
const MOST_JOINT_ENTRIES: usize = 1 << 20;

/// Variables by number, in the order in which they were named.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Empty for all.
    pub variables: Vec<u32>,
    is_joint: bool,
}

impl Query {
    pub(crate) fn new(settings: &Settings, model: &Model) -> Result<Self> {
        let fault = |problem: String| Error::usage(message!(option("query"), ": {problem}"));
        let (mut variables, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for name in &settings.query {
            let variable = model.find_variable(name).map_err(fault)?;
            if !seen.insert(variable) {
                return Err(fault(format!("`{name:.60}` is named twice")));
            }
            variables.push(variable);
        }
        let query = Self { variables, is_joint: settings.joint };
        if query.joint_entries(model) > MOST_JOINT_ENTRIES {
            return Err(fault(format!(
                "the joint table would have more than {MOST_JOINT_ENTRIES} entries; name fewer variables"
            )));
        }
        Ok(query)
    }

    /// The variables of the joint table, if one is wanted.
    pub fn joint(&self) -> &[u32] {
        if self.is_joint { &self.variables } else { &[] }
    }

    pub(crate) fn joint_entries(&self, model: &Model) -> usize {
        let sizes = self.joint().iter().map(|&variable| model.graph.state_range(variable as usize).len());
        sizes.reduce(usize::saturating_mul).unwrap_or(0)
    }

    /// How many variables it is about.
    pub fn count(&self, model: &Model) -> usize {
        if self.variables.is_empty() { model.graph.variables() } else { self.variables.len() }
    }

    /// The variable at a position.
    pub fn variable(&self, position: usize) -> usize {
        self.variables.get(position).map_or(position, |&variable| variable as usize)
    }

    /// The names of the states at an entry of the joint table, in which the last variable varies fastest.
    pub fn joint_states(&self, model: &Model, mut entry: usize) -> Vec<String> {
        let mut states = Vec::new();
        for &variable in self.joint().iter().rev() {
            let count = model.graph.state_range(variable as usize).len();
            states.insert(0, model.names.state(variable as usize, entry % count).into_owned());
            entry /= count;
        }
        states
    }

    /// The same as `a=x,b=y`.
    pub fn joint_label(&self, model: &Model, entry: usize) -> String {
        let named = self.joint().iter().zip(self.joint_states(model, entry));
        named
            .map(|(&variable, state)| format!("{}={state}", model.names.variable(variable as usize)))
            .collect::<Vec<_>>()
            .join(",")
    }
}
