//! What variables and states are called, and finding them by name.

use std::borrow::Cow;
use std::sync::OnceLock;

use foldhash::HashMap;

use crate::error::quoted;
use crate::{Model, Result};

/// What a model's variables are called.
#[derive(Debug, Clone)]
pub enum VariableNames {
    /// Consecutive numbers from this one.
    From(u32),
    /// These numbers, ascending.
    Numbers(Vec<u32>),
    /// These words.
    Words(Vec<String>),
}

/// What a model's states are called.
#[derive(Debug, Clone)]
pub enum StateNames {
    /// Numbers from 0.
    Numbers,
    /// The same words for every variable.
    Shared(Vec<String>),
    /// Each variable's own.
    Each(Vec<Vec<String>>),
}

/// The names in a model.
#[derive(Debug, Clone)]
pub struct Names {
    /// The variables'.
    pub variables: VariableNames,
    /// The states'.
    pub states: StateNames,
    /// The variables under each name in lower case.
    index: OnceLock<HashMap<String, Vec<u32>>>,
}

impl Default for Names {
    fn default() -> Self {
        Self::new(VariableNames::From(0), StateNames::Numbers)
    }
}

impl Names {
    /// These names.
    pub fn new(variables: VariableNames, states: StateNames) -> Self {
        Self { variables, states, index: OnceLock::new() }
    }

    /// A variable's name, if it is a number.
    pub fn number(&self, variable: usize) -> Option<u32> {
        match &self.variables {
            VariableNames::From(first) => Some(first + variable as u32),
            VariableNames::Numbers(numbers) => Some(numbers[variable]),
            VariableNames::Words(_) => None,
        }
    }

    /// A variable's name.
    pub fn variable(&self, variable: usize) -> Cow<'_, str> {
        match &self.variables {
            VariableNames::Words(words) => words[variable].as_str().into(),
            _ => self.number(variable).unwrap_or(0).to_string().into(),
        }
    }

    /// The names of a variable's states, if they are words.
    pub fn words(&self, variable: usize) -> Option<&[String]> {
        match &self.states {
            StateNames::Numbers => None,
            StateNames::Shared(words) => Some(words),
            StateNames::Each(lists) => Some(&lists[variable]),
        }
    }

    /// The name of one of a variable's states.
    pub fn state(&self, variable: usize, state: usize) -> Cow<'_, str> {
        self.words(variable).map_or_else(|| state.to_string().into(), |words| words[state].as_str().into())
    }
}

/// The position of `name`: as it is spelled or, if only one word fits, in another letter case.
pub(crate) fn position_of<'a>(name: &str, words: impl Iterator<Item = &'a String> + Clone) -> Option<usize> {
    words.clone().position(|word| word == name).or_else(|| {
        let lowered = name.to_lowercase();
        let mut fitting = words.enumerate().filter(|(_, word)| word.to_lowercase() == lowered);
        fitting.next().filter(|_| fitting.next().is_none()).map(|(position, _)| position)
    })
}

/// The first few of `count` names, for a message.
pub(crate) fn some_of<T: std::fmt::Display>(count: usize, name: impl Fn(usize) -> T) -> String {
    let shown: Vec<String> = (0..count.min(8)).map(|index| quoted(name(index))).collect();
    shown.join(", ") + if count > 8 { " and more" } else { "" }
}

impl Model {
    /// The variable of this name.
    pub fn find_variable(&self, name: &str) -> Result<u32, String> {
        let (name, count) = (name.trim(), self.graph.variables());
        let number = name.parse::<u32>().ok();
        let found = match &self.names.variables {
            VariableNames::From(first) => number.and_then(|number| number.checked_sub(*first)),
            VariableNames::Numbers(numbers) => {
                number.and_then(|id| numbers.binary_search(&id).ok()).map(|at| at as u32)
            }
            VariableNames::Words(words) => {
                let index = self.names.index.get_or_init(|| {
                    let mut index = HashMap::<String, Vec<u32>>::default();
                    words.iter().zip(0..).for_each(|(word, at)| index.entry(word.to_lowercase()).or_default().push(at));
                    index
                });
                let alike = index.get(&name.to_lowercase()).map_or(&[][..], Vec::as_slice);
                position_of(name, alike.iter().map(|&at| &words[at as usize])).map(|at| alike[at])
            }
        };
        found.filter(|&variable| (variable as usize) < count).ok_or_else(|| {
            format!(
                "there is no variable {}; the model has {}",
                quoted(name),
                some_of(count, |at| self.names.variable(at))
            )
        })
    }

    /// A variable's state of this name.
    pub fn find_state(&self, variable: u32, name: &str) -> Result<u32, String> {
        let (variable, name) = (variable as usize, name.trim());
        let count = self.graph.state_range(variable).len();
        let found = self.names.words(variable).map_or(name.parse().ok(), |words| position_of(name, words.iter()));
        found.filter(|&state| state < count).map(|state| state as u32).ok_or_else(|| {
            let (shown, known) =
                (quoted(self.names.variable(variable)), some_of(count, |at| self.names.state(variable, at)));
            format!("the variable {shown} has no state {}; its states are {known}", quoted(name))
        })
    }
}
