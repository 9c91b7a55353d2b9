//! A graph with the names of its variables and states.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::quoted;
use crate::{Error, FactorGraph, Names, PairGraph};

/// A product of tables over discrete variables, in either form.
#[derive(Debug, Clone)]
pub enum Graph {
    /// Any tables.
    Factors(FactorGraph),
    /// Matrices on edges.
    Pairs(PairGraph),
}

/// What a file describes.
#[derive(Debug, Clone)]
pub struct Model {
    /// The numbers.
    pub graph: Graph,
    /// The words.
    pub names: Names,
}

impl From<FactorGraph> for Graph {
    /// Takes the smaller, pairwise form where the graph has it.
    fn from(graph: FactorGraph) -> Self {
        PairGraph::from_factors(&graph).map_or(Self::Factors(graph), Self::Pairs)
    }
}

impl Graph {
    /// How many variables it has.
    pub fn variables(&self) -> usize {
        match self {
            Self::Factors(graph) => graph.variables(),
            Self::Pairs(graph) => graph.nodes,
        }
    }

    /// Where a variable's states lie among those of all variables.
    #[inline]
    pub fn state_range(&self, variable: usize) -> Range<usize> {
        match self {
            Self::Factors(graph) => graph.state_range(variable),
            Self::Pairs(graph) => variable * graph.states..(variable + 1) * graph.states,
        }
    }

    /// Whether it has no loops, so that belief propagation is exact on it.
    pub fn is_forest(&self) -> bool {
        let scopes: Box<dyn Iterator<Item = &[u32]>> = match self {
            Self::Factors(graph) => Box::new((0..graph.factors()).map(|factor| graph.scope(factor))),
            Self::Pairs(graph) if graph.edges.len() >= graph.nodes.max(1) => return false,
            Self::Pairs(graph) => Box::new(graph.edges.iter().map(|ends| &ends[..])),
        };
        let mut leaders: Vec<u32> = (0..self.variables() as u32).collect();
        scopes.flat_map(|scope| scope.windows(2)).all(|pair| {
            let [a, b] = [pair[0], pair[1]].map(|mut member| {
                while leaders[member as usize] != member {
                    leaders[member as usize] = leaders[leaders[member as usize] as usize];
                    member = leaders[member as usize];
                }
                member
            });
            leaders[a as usize] = b;
            a != b
        })
    }

    pub(crate) fn as_factors(&self) -> Cow<'_, FactorGraph> {
        match self {
            Self::Factors(graph) => Cow::Borrowed(graph),
            Self::Pairs(graph) => Cow::Owned(graph.to_factors()),
        }
    }

    pub(crate) fn log_weight(&self, assignment: &[u32]) -> f64 {
        match self {
            Self::Factors(graph) => graph.log_weight(assignment),
            Self::Pairs(graph) => graph.log_weight(assignment),
        }
    }
}

impl Model {
    /// Puts names to an [`Error::Impossible`]. Other errors stay as they are.
    pub fn explain(&self, error: Error, has_evidence: bool) -> Error {
        let Error::Impossible(variable) = error else { return error };
        let place = variable.map_or_else(String::new, |variable| {
            format!(": it leaves no state for the variable {}", quoted(self.names.variable(variable as usize)))
        });
        Error::Model(match has_evidence {
            true => format!("the evidence is impossible in this model{place}; check the observations"),
            false => format!("the model is impossible, with zero weight everywhere{place}; check its zeros"),
        })
    }
}
