//! The size of a problem and what it costs, and the traits from which a method is chosen.

use paceline_runtime::Cost;

use crate::factors::{greatest, log_of};
use crate::pairwise::{self, Layout};
use crate::schedule::Schedule;
use crate::{Graph, Problem};

/// Below this many multiplications an iteration, double precision costs nothing that anyone would notice.
const SMALL_WORK: u64 = 40_000;

/// The size of a model.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Shape {
    /// The variables, or nodes.
    pub variables: u64,
    /// The factors of two or more variables, or edges.
    pub factors: u64,
    /// The updates in one sweep: the sum of the factors' numbers of variables.
    pub messages: u64,
    /// The states of all variables together.
    pub states: u64,
    /// The table entries that are stored. A shared matrix counts once.
    pub entries: u64,
    /// The table entries that one sweep reads.
    pub work: u64,
    /// Whether the CPU takes it with the compact kernels.
    pub is_compact: bool,
}

impl Shape {
    /// That of a graph.
    pub fn of(graph: &Graph) -> Self {
        match graph {
            Graph::Pairs(graph) => {
                let shape = Self::of_pairs(
                    graph.nodes as u64,
                    graph.edges.len() as u64,
                    graph.states as u64,
                    graph.shares_matrix(),
                );
                Self { is_compact: shape.is_compact && pairwise::suits(graph), ..shape }
            }
            Graph::Factors(graph) => Self {
                variables: graph.variables() as u64,
                factors: graph.factors() as u64,
                messages: graph.scopes.len() as u64,
                states: graph.log_priors.len() as u64,
                entries: graph.tables.len() as u64,
                work: (0..graph.factors())
                    .map(|factor| (graph.scope(factor).len() * graph.table(factor).len()) as u64)
                    .sum(),
                is_compact: false,
            },
        }
    }

    /// That of a pairwise graph whose matrices have no zeros.
    pub fn of_pairs(nodes: u64, edges: u64, states: u64, shares_matrix: bool) -> Self {
        let (size, messages) = (states.saturating_mul(states), edges.saturating_mul(2));
        let (entries, work) =
            (size.saturating_mul(if shares_matrix { 1 } else { edges }), size.saturating_mul(messages));
        Self {
            variables: nodes,
            factors: edges,
            messages,
            states: nodes.saturating_mul(states),
            entries,
            work,
            is_compact: work >= SMALL_WORK,
        }
    }

    /// The states of a variable, on average.
    pub fn mean_states(&self) -> f64 {
        self.states as f64 / self.variables.max(1) as f64
    }

    /// The bytes of one message as the kernel keeps it.
    pub fn message_bytes(&self) -> f64 {
        if self.is_compact {
            4.0 * Layout::width_for(self.mean_states() as usize) as f64
        } else {
            8.0 * self.mean_states()
        }
    }

    /// The bytes of tables that a sweep reads beyond a shared one.
    fn table_bytes(&self) -> f64 {
        match (self.entries <= self.work / self.messages.max(1), self.is_compact) {
            (true, _) => 0.0,
            (false, true) => 4.0 * self.work as f64,
            (false, false) => 8.0 * self.work as f64,
        }
    }

    /// The work in some updates: a multiplication and an addition for each table entry, and six operations for each state.
    /// A message is read by its receiver, and read and written by its sender.
    pub fn update_cost(&self, updates: u64) -> Cost {
        let (updates, messages) = (updates as f64, self.messages.max(1) as f64);
        let operations = 2.0 * self.work as f64 / messages + 6.0 * self.mean_states();
        let of_nodes = (8.0 * self.states as f64 + 4.0 * self.variables as f64) / messages;
        let bytes = 3.0 * self.message_bytes()
            + if self.is_compact { 4.0 } else { 32.0 }
            + of_nodes
            + self.table_bytes() / messages;
        Cost { operations: (updates * operations) as u64, bytes: (updates * bytes) as u64 }
    }

    /// The work in a full iteration. One with a queue does less.
    pub fn iteration_cost(&self) -> Cost {
        self.update_cost(self.messages)
    }

    /// The work of reading this many bytes of text.
    pub fn reading_cost(bytes: u64) -> Cost {
        Cost::of(bytes, 12, 3)
    }

    /// The work of arranging the graph for a kernel.
    pub fn layout_cost(&self) -> Cost {
        let bytes =
            self.messages as f64 * (32.0 + self.message_bytes()) + 24.0 * self.states as f64 + self.table_bytes();
        Cost { operations: 8 * self.messages + 2 * self.states + self.entries, bytes: bytes as u64 }
    }

    /// About the most memory that one of `ranks` takes. Each holds the whole model.
    pub fn peak_bytes(&self, schedule: Schedule, ranks: usize) -> u64 {
        let [variables, messages, states, entries] =
            [self.variables, self.messages, self.states, self.entries].map(|count| count as f64);
        let working = if self.is_compact && schedule != Schedule::Residual {
            let slot = 2.0 * self.message_bytes() + if schedule.has_queue() { 8.0 } else { 4.0 };
            (messages * slot + variables * (8.0 + 2.0 * self.message_bytes()) + self.table_bytes()) / ranks as f64
                + 8.0 * states
        } else {
            let copies = if schedule == Schedule::Residual { 3.0 } else { 2.0 };
            messages * (8.0 * copies * self.mean_states() + 32.0) + 32.0 * states + 32.0 * variables + 8.0 * entries
        };
        self.model_bytes().saturating_add(working as u64)
    }

    /// The part of that which the model itself takes.
    pub fn model_bytes(&self) -> u64 {
        (4.0 * self.messages as f64 + 8.0 * self.states as f64 + 8.0 * self.entries as f64) as u64
    }
}

/// The names of what [`traits`] gives.
pub const TRAITS: [&str; 13] = [
    "log_messages",
    "states",
    "arity",
    "compact",
    "own_tables",
    "mean_degree",
    "degree_skew",
    "log_greatest_degree",
    "locality",
    "coupling",
    "gain",
    "informed",
    "prior_strength",
];

/// What decides which schedule is fastest, from one pass over the scopes and a sample of the tables.
pub fn traits(problem: &Problem) -> [f64; TRAITS.len()] {
    let (shape, graph) = (Shape::of(problem.graph), problem.graph);
    let (scopes, tables) = match graph {
        Graph::Factors(graph) => (&graph.scopes[..], graph.factors()),
        Graph::Pairs(graph) => (graph.edges.as_flattened(), graph.edges.len()),
    };
    let mut degrees = vec![0u32; graph.variables()];
    scopes.iter().for_each(|&variable| degrees[variable as usize] += 1);
    let (variables, messages) = (shape.variables.max(1) as f64, shape.messages.max(1) as f64);
    let squares = degrees.iter().map(|&degree| f64::from(degree) * f64::from(degree)).sum::<f64>();
    let mean = |count: usize, of: &dyn Fn(usize) -> f64| {
        let taken = count.min(1000);
        let stream = paceline_runtime::random::Stream::new(0, 0, "traits");
        (0..taken).map(|index| of(stream.below(index as u64, count as u64) as usize)).sum::<f64>() / taken.max(1) as f64
    };
    let factor = |index: usize| match graph {
        Graph::Factors(graph) => (graph.scope(index), graph.table(index)),
        Graph::Pairs(graph) => (&graph.edges[index][..], graph.matrix(index)),
    };
    // For a Potts matrix, this is the share of a small disturbance that crosses the edge.
    let coupling = mean(tables, &|index| {
        let (scope, table) = factor(index);
        let row = &table[..graph.state_range(scope[scope.len() - 1] as usize).len()];
        (greatest(row) - row.iter().fold(1.0, |least: f64, &entry| least.min(entry)))
            / row.iter().sum::<f64>().max(1e-300)
    });
    let locality = mean(tables, &|index| log_of(f64::from(factor(index).0[0].abs_diff(factor(index).0[1]))));
    let strength = |variable: usize| match graph {
        Graph::Factors(inner) => {
            let logs = &inner.log_priors[inner.state_range(variable)];
            logs.iter().map(|log| greatest(logs) - log).fold(0.0, f64::max).min(8.0)
        }
        Graph::Pairs(inner) => inner
            .priors
            .get(graph.state_range(variable))
            .map_or(0.0, |row| row.iter().map(|&entry| -log_of(entry)).fold(0.0, f64::max).min(8.0)),
    };
    let observed = (problem.evidence.len() as f64 / variables).min(1.0);
    [
        log_of(messages),
        shape.mean_states(),
        messages / tables.max(1) as f64,
        f64::from(shape.is_compact),
        f64::from(shape.table_bytes() > 0.0),
        messages / variables,
        squares * variables / (messages * messages),
        log_of(f64::from(degrees.iter().copied().max().unwrap_or(0).max(1))),
        locality / log_of(variables + 1.0),
        coupling,
        coupling * (squares / messages - 1.0),
        (observed + mean(graph.variables(), &|variable| f64::from(strength(variable) > 0.0))).min(1.0),
        8.0 * observed + mean(graph.variables(), &strength),
    ]
}
