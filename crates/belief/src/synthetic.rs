//! Seeded pairwise graphs of several families, for measuring and testing.

use paceline_runtime::math::exp;
use paceline_runtime::random::Stream;

use crate::{Error, Graph, PairGraph, Result};

/// A way of joining nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// A square lattice with four neighbours.
    Grid,
    /// A cubic lattice with six.
    Cube,
    /// Each node hangs from a random earlier one.
    Tree,
    /// Edges between nodes drawn evenly.
    Random,
    /// Each node joins earlier ones in proportion to their degrees.
    Preferential,
    /// A ring of near neighbours, with a tenth of the edges rewired.
    SmallWorld,
    /// Groups of 50 that hold nine edges in ten.
    Communities,
    /// Nine tenths of the nodes on one side, as users are to items.
    Bipartite,
    /// Edges drawn by recursively favouring one corner of the adjacency matrix.
    Kronecker,
    /// A chain in which each node also joins one of a few hubs.
    Hubs,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 10] = [
        Self::Grid,
        Self::Cube,
        Self::Tree,
        Self::Random,
        Self::Preferential,
        Self::SmallWorld,
        Self::Communities,
        Self::Bipartite,
        Self::Kronecker,
        Self::Hubs,
    ];
}

/// A graph to make.
#[derive(Debug, Clone, Copy)]
pub struct Recipe {
    /// How its nodes are joined.
    pub family: Family,
    /// How many it has.
    pub nodes: usize,
    /// The edges for each node, in the families that leave it open.
    pub edges_per_node: usize,
    /// The states of a node.
    pub states: usize,
    /// The Potts strength.
    pub coupling: f64,
    /// Whether each edge has its own matrix, with noise on every entry.
    pub own_matrices: bool,
    /// The share of the nodes that have a prior.
    pub informed: f64,
    /// The standard deviation of a prior's logarithms.
    pub field: f64,
    /// The seed.
    pub seed: u64,
}

impl Recipe {
    /// Two states, four edges for each node, a shared coupling of 0.5, and a prior on every node.
    pub fn new(family: Family, nodes: usize) -> Self {
        Self {
            family,
            nodes,
            edges_per_node: 4,
            states: 2,
            coupling: 0.5,
            own_matrices: false,
            informed: 1.0,
            field: 1.0,
            seed: 0,
        }
    }

    /// Makes it.
    pub fn build(&self) -> Result<Graph> {
        let (edges, states, stream) = (self.edges(), self.states, Stream::new(self.seed, 0, "weights"));
        let [informed, fields, noise] = [0, 1, 2].map(|part| stream.branch(part));
        let prior = |at: usize| {
            if informed.uniform((at / states) as u64) < self.informed {
                exp(self.field * fields.bell(at as u64))
            } else {
                1.0
            }
        };
        let mut matrices = PairGraph::potts(states, self.coupling).map_err(Error::Usage)?;
        if self.own_matrices {
            let entries = matrices.iter().cycle().take(edges.len() * matrices.len());
            matrices = entries.zip(0..).map(|(entry, at)| entry * exp(0.3 * self.coupling * noise.bell(at))).collect();
        }
        let priors = (0..self.nodes * states).map(prior).collect();
        PairGraph::new((self.nodes, states), priors, edges, matrices).map(Graph::Pairs).map_err(Error::usage)
    }

    fn edges(&self) -> Vec<[u32; 2]> {
        let (nodes, each, stream) = (self.nodes as u64, self.edges_per_node as u64, Stream::new(self.seed, 0, "edges"));
        let mut draws = 0;
        let mut below = |bound: u64| {
            draws += 1;
            stream.below(draws, bound.max(1))
        };
        let mut edges: Vec<[u32; 2]> = Vec::new();
        let (side, cube_side) = (nodes.isqrt().max(1), (1..).find(|side| side * side * side >= nodes).unwrap_or(1));
        for node in 0..nodes {
            let turns = match self.family {
                Family::Tree => 1,
                Family::Grid | Family::Hubs => 2,
                Family::Cube => 3,
                _ => each,
            };
            for turn in 0..turns {
                let along = |side: u64| {
                    node + if (node / side.pow(turn as u32)) % side + 1 < side { side.pow(turn as u32) } else { 0 }
                };
                let [a, b] = match self.family {
                    Family::Grid if turn == 1 => [node, node + side],
                    Family::Grid => [node, along(side)],
                    Family::Cube => [node, along(cube_side)],
                    Family::Tree => [below(node), node],
                    Family::Random => [below(nodes), below(nodes)],
                    Family::Preferential => [
                        node,
                        edges.as_flattened().get(below(2 * edges.len() as u64) as usize).map_or(0, |&end| end.into()),
                    ],
                    Family::SmallWorld | Family::Communities if below(10) == 0 => [node, below(nodes)],
                    Family::SmallWorld => [node, (node + turn + 1) % nodes],
                    Family::Communities => [node, node / 50 * 50 + below(50)],
                    Family::Bipartite => [below(nodes / 10), node.max(nodes / 10)],
                    Family::Kronecker => (0..nodes.next_power_of_two().ilog2()).fold([0, 0], |[a, b], _| {
                        let corner = below(100);
                        [2 * a + u64::from(corner >= 76), 2 * b + u64::from((57..76).contains(&corner) || corner >= 95)]
                    }),
                    Family::Hubs => [node, if turn == 0 { node + 1 } else { below(8) }],
                };
                if a != b && a.max(b) < nodes {
                    edges.push([a.min(b) as u32, a.max(b) as u32]);
                }
            }
        }
        edges.sort_unstable();
        edges.dedup();
        edges
    }
}
