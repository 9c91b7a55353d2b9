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
mod histograms;
pub mod layout;
pub mod measurer;
mod quantile;
pub mod rounds;
pub mod searcher;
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
    /// A split must gain more than this, which is measured as [`tree::Split::gain`] is.
    pub min_gain: f64,
    /// The largest value of a leaf, before the learning rate.
    pub max_step: f64,
    /// The penalty on a leaf's absolute value.
    pub l1: f64,
    /// The penalty on half its square.
    pub l2: f64,
    /// The features that no tree may ask about.
    pub barred: Vec<u32>,
    /// The share of the others that each tree draws.
    pub tree_column_sample: f64,
    /// For each feature, what it may share a path with. Empty if all may meet.
    pub interactions: Vec<Interaction>,
    /// The share of its tree's features that each node draws.
    pub column_sample: f64,
    /// The most thresholds that a node tries for a number. It draws them, so that trees differ and their sum is smoother.
    pub thresholds: Option<usize>,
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
            min_gain: 0.0,
            barred: Vec::new(),
            tree_column_sample: 1.0,
            interactions: Vec::new(),
            max_step: f64::INFINITY,
            l1: 0.0,
            l2: 0.0,
            column_sample: 1.0,
            thresholds: None,
            monotone: Vec::new(),
        }
    }
}

impl TreeParams {
    /// The way in which the prediction must follow a feature, if it is constrained.
    pub fn direction(&self, feature: u32) -> Option<Direction> {
        self.monotone.get(feature as usize).copied().flatten()
    }

    fn features_per_node(&self, features: usize) -> usize {
        share_of(features, self.column_sample)
    }
}

/// How many of some features make up this share: at least one, if there are any.
fn share_of(features: usize, share: f64) -> usize {
    ((features as f64 * share + 0.5) as usize).max(1).min(features)
}

/// A feature's place in the interaction constraints, or that of all the features on a path.
///
/// A path may ask about several features only if one set holds them all. With the sets {a, b} and {b, c}, a path that has asked
/// about `b` is still in both. Once it has asked about `a` too, only the first is left, and `c` is barred.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interaction {
    /// A bit for each set that it is in.
    pub sets: u64,
    /// The user's feature that it stands for, or that a path asked about last. That one may always be asked about again.
    pub feature: u32,
}

impl Interaction {
    /// That of the root, which has asked about nothing.
    pub const ROOT: Self = Self { sets: u64::MAX, feature: u32::MAX };

    fn allows(self, next: Self) -> bool {
        self == Self::ROOT || self.sets & next.sets != 0 || self.feature == next.feature
    }

    fn followed_by(self, next: Self) -> Self {
        Self { sets: self.sets & next.sets, ..next }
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
    /// 1 or -1.
    pub fn sign(self) -> f64 {
        if self == Self::Rising { 1.0 } else { -1.0 }
    }

    /// The bounds of a node's left and right children, which meet at `middle`.
    fn child_bounds(self, (least, greatest): (f64, f64), middle: f64) -> [(f64, f64); 2] {
        let (low, high) = ((least, middle), (middle, greatest));
        if self == Self::Rising { [low, high] } else { [high, low] }
    }
}
