//! Boosted trees and forests: one growth loop and one split search, over the kernels of a [`device::TreeDevice`].

pub mod boost;
mod bound;
pub mod cpu;
pub mod device;
mod exchange;
mod finish;
pub mod fixed;
pub mod forest;
mod frontier;
mod grow;
pub mod histograms;
pub mod layout;
mod quantile;
pub mod rounds;
pub mod shards;
mod siblings;
pub mod sketch;
mod spin;
pub mod split;
mod start;
mod subtree;
pub mod tree;
pub mod words;

/// The limits and penalties under which a tree grows.
#[derive(Debug, Clone, PartialEq)]
pub struct TreeParams {
    /// The most splits above a leaf.
    pub depth: u32,
    /// With a limit on leaves, growth is best-first. Without, every node is split that can be.
    pub leaves: Option<usize>,
    /// The fewest sampled rows in a leaf, whatever their weights.
    pub min_leaf_rows: u64,
    /// For each feature, the fewest rows that a level needs in a node to be told apart from the unknown ones; 1 if absent.
    pub min_level_rows: Vec<u64>,
    /// A leaf's hessians must sum to more than this.
    pub min_leaf_hessian: f64,
    /// The largest value of a leaf, before the learning rate.
    pub max_step: f64,
    /// The penalty on a leaf's absolute value.
    pub l1: f64,
    /// The penalty on half its square.
    pub l2: f64,
    /// The share of the features that each node draws.
    pub column_sample: f64,
    /// For each feature, the way in which the prediction must follow it. Empty if there are no constraints.
    pub monotone: Vec<Option<Direction>>,
}

impl Default for TreeParams {
    /// No limit and no penalty.
    fn default() -> Self {
        Self {
            depth: u32::MAX,
            leaves: None,
            min_leaf_rows: 1,
            min_level_rows: Vec::new(),
            min_leaf_hessian: 0.0,
            max_step: f64::INFINITY,
            l1: 0.0,
            l2: 0.0,
            column_sample: 1.0,
            monotone: Vec::new(),
        }
    }
}

impl TreeParams {
    fn direction(&self, feature: u32) -> Option<Direction> {
        self.monotone.get(feature as usize).copied().flatten()
    }

    fn features_per_node(&self, features: usize) -> usize {
        ((features as f64 * self.column_sample + 0.5) as usize).max(1).min(features)
    }
}

/// What a leaf holds where there are several outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeafValues {
    /// One value: each output has a tree of its own in every round.
    Scalar,
    /// A value for each output: a round has one tree.
    Vector,
}

/// A monotone constraint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// The prediction never falls as the feature rises.
    Rising,
    /// It never rises.
    Falling,
}

impl std::fmt::Display for Direction {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(if *self == Self::Rising { "+" } else { "-" })
    }
}

impl Direction {
    fn sign(self) -> f64 {
        if self == Self::Rising { 1.0 } else { -1.0 }
    }

    /// The bounds of a node's left and right children, which meet at `middle`.
    fn child_bounds(self, (least, greatest): (f64, f64), middle: f64) -> [(f64, f64); 2] {
        let (low, high) = ((least, middle), (middle, greatest));
        if self == Self::Rising { [low, high] } else { [high, low] }
    }
}
