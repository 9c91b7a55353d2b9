//! The seam for a device that searches for splits by itself, so that its histograms need not come to the host.

use super::TreeParams;
use super::device::Candidate;
use super::split::Search;
pub use super::subtree::SubtreeSplit;
use super::tree::{NodeId, Tree};
use crate::Result;

/// A device's own split search, which must find exactly what [`Search`] does. It serves a job of one rank, since the
/// histograms of several have to meet on their hosts.
pub trait Searcher {
    /// Gets ready for trees of these parameters. It is called once, before the others.
    fn prepare(&mut self, params: &TreeParams) -> Result<Limits>;

    /// The best split of each child of `parents` that has one. Without parents it is the root's, whose sums are then set too.
    fn best_splits(&mut self, search: &Search, tree: &mut Tree, parents: Option<&[NodeId]>) -> Result<Vec<Candidate>>;

    /// Lets go of these nodes' histograms. Those of the last tree go when the next begins.
    fn forget(&mut self, nodes: &[NodeId]);

    /// Grows each of these small nodes to its leaves, and gives the splits of each, parents first.
    fn subtrees(&mut self, search: &Search, tree: &Tree, nodes: &[NodeId]) -> Result<Vec<Vec<SubtreeSplit>>>;
}

/// What a [`Searcher`] can take.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most nodes to split at once.
    pub batch: usize,
    /// The most rows in a small node.
    pub small_rows: usize,
}
