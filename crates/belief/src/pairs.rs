//! Pairwise graphs whose nodes all have the same states.

use paceline_message::{Message, message, option};

use crate::FactorGraph;
use crate::error::check_weights;
use crate::factors::{MOST_ITEMS, greatest, log_of, rescale, weight_of};

/// The most states. A matrix then takes 128 MB.
pub(crate) const MOST_STATES: usize = 4096;

/// Nodes with priors, and edges with a matrix each or one for all.
#[derive(Debug, Clone)]
pub struct PairGraph {
    pub(crate) nodes: usize,
    pub(crate) states: usize,
    /// A row for each node, or nothing if all are flat. Each row and each matrix is divided by its greatest entry.
    pub(crate) priors: Vec<f64>,
    pub(crate) edges: Vec<[u32; 2]>,
    /// A matrix has a row for each state of its edge's first node.
    pub(crate) matrices: Vec<f64>,
    /// The logarithm of all that was divided out.
    pub(crate) log_scale: f64,
}

impl PairGraph {
    /// `priors` is empty or holds a row for each node. `matrices` holds one for all edges, or one for each.
    pub fn new(
        (nodes, states): (usize, usize),
        mut priors: Vec<f64>,
        edges: Vec<[u32; 2]>,
        mut matrices: Vec<f64>,
    ) -> Result<Self, String> {
        if !(1..=MOST_STATES).contains(&states) {
            return Err(format!("a graph's nodes may have from 1 to {MOST_STATES} states, not {states}"));
        } else if nodes.saturating_mul(states) > MOST_ITEMS || edges.len() > MOST_ITEMS / 2 {
            return Err(format!("a graph may have {MOST_ITEMS} states in all and half as many edges"));
        }
        let size = states * states;
        if !priors.is_empty() && priors.len() != nodes * states {
            return Err(format!("there are {} priors for {nodes} nodes of {states} states", priors.len()));
        } else if matrices.len() != size && matrices.len() != size * edges.len() {
            let (found, edges) = (matrices.len(), edges.len());
            return Err(format!(
                "the coupling has {found} entries; give {states}×{states} once, or for each of {edges} edges"
            ));
        } else if let Some(index) = edges.iter().position(|&[a, b]| a == b || a.max(b) as usize >= nodes) {
            let [a, b] = edges[index];
            return Err(format!("edge {index} joins {a} and {b}; it needs two different nodes below {nodes}"));
        }
        let mut log_scale = 0.0;
        let uses = if matrices.len() == size { edges.len() as f64 } else { 1.0 };
        for (what, values, width, uses) in [("prior", &mut priors, states, 1.0), ("matrix", &mut matrices, size, uses)]
        {
            for (index, part) in values.chunks_exact_mut(width).enumerate() {
                check_weights(part).map_err(|problem| format!("{what} {index}: {problem}"))?;
                if greatest(part) == 0.0 {
                    return Err(format!("every entry of {what} {index} is zero, so nothing is possible"));
                }
                log_scale += uses * rescale(part);
            }
        }
        if matrices.len() > size && matrices[size..] == matrices[..matrices.len() - size] {
            matrices = matrices[..size].to_vec();
        }
        Ok(Self { nodes, states, priors, edges, matrices, log_scale })
    }

    /// The Potts matrix: e to the power `strength` where the two states are equal, and 1 elsewhere.
    pub fn potts(states: usize, strength: f64) -> Result<Vec<f64>, Message> {
        if strength.abs() >= 700.0 || strength.is_nan() {
            return Err(message!(option("coupling"), " must lie between -700 and 700, not {strength}"));
        } else if states > MOST_STATES {
            return Err(message!("a graph's nodes may have at most {MOST_STATES} states, not {states}"));
        }
        Ok((0..states * states).map(|at| if at / states == at % states { weight_of(strength) } else { 1.0 }).collect())
    }

    pub(crate) fn shares_matrix(&self) -> bool {
        self.matrices.len() == self.states * self.states
    }

    #[inline]
    pub(crate) fn matrix(&self, edge: usize) -> &[f64] {
        let size = self.states * self.states;
        &self.matrices[if self.shares_matrix() { 0 } else { edge * size }..][..size]
    }

    pub(crate) fn degrees(&self) -> Vec<u32> {
        let mut degrees = vec![0; self.nodes];
        self.edges.as_flattened().iter().for_each(|&node| degrees[node as usize] += 1);
        degrees
    }

    /// The same model, with the same order of links.
    pub(crate) fn to_factors(&self) -> FactorGraph {
        let size = self.states * self.states;
        let step = if self.shares_matrix() { 0 } else { size };
        let log_prior = |at: usize| self.priors.get(at).map_or(0.0, |&weight| log_of(weight));
        FactorGraph {
            state_starts: (0..=self.nodes).map(|node| node * self.states).collect(),
            log_priors: (0..self.nodes * self.states).map(log_prior).collect(),
            scope_starts: (0..=self.edges.len() as u32).map(|edge| 2 * edge).collect(),
            scopes: self.edges.as_flattened().to_vec(),
            spans: (0..self.edges.len()).map(|edge| edge * step..edge * step + size).collect(),
            tables: self.matrices.clone(),
            log_scale: self.log_scale,
        }
    }

    /// The same model, if it has this form and its priors survive leaving logarithms.
    pub(crate) fn from_factors(graph: &FactorGraph) -> Option<Self> {
        let (nodes, states) = (graph.variables(), *graph.state_starts.get(1)?);
        if graph.factors() == 0
            || graph.scopes.len() != 2 * graph.factors()
            || (0..nodes).any(|at| graph.states(at) != states)
        {
            return None;
        }
        let (mut priors, mut log_scale) = (graph.log_priors.clone(), graph.log_scale);
        for row in priors.chunks_exact_mut(states) {
            let most = greatest(row);
            if !most.is_finite() || row.iter().any(|&log| log.is_finite() && log - most <= -700.0) {
                return None;
            }
            row.iter_mut().for_each(|entry| *entry = weight_of(*entry - most));
            log_scale += most;
        }
        let distinct = if graph.tables.len() == states * states { 1 } else { graph.factors() };
        let matrices = (0..distinct).flat_map(|factor| graph.table(factor)).copied().collect();
        Some(Self { nodes, states, priors, edges: graph.scopes.as_chunks().0.to_vec(), matrices, log_scale })
    }

    /// The logarithm of the product of all priors and matrices at an assignment.
    pub(crate) fn log_weight(&self, assignment: &[u32]) -> f64 {
        let state = |node: u32| assignment[node as usize] as usize;
        let priors = self.priors.chunks_exact(self.states).zip(assignment).map(|(row, &state)| row[state as usize]);
        let entries =
            self.edges.iter().enumerate().map(|(edge, &[a, b])| self.matrix(edge)[state(a) * self.states + state(b)]);
        self.log_scale + priors.chain(entries).map(log_of).sum::<f64>()
    }
}

pub(crate) fn is_symmetric(matrix: &[f64], states: usize) -> bool {
    (0..states).all(|row| (0..row).all(|column| matrix[row * states + column] == matrix[column * states + row]))
}
