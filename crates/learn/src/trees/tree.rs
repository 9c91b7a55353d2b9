//! A tree while it grows, in terms of bins. Saved trees are [`crate::ensemble::Tree`]s, in terms of values.

use bytemuck::{Pod, Zeroable};
use paceline_runtime::random::Stream;

use super::Interaction;
use super::fixed::{GradientSums, Scale};
use crate::binning::Bins;
use crate::ensemble::{self, Kind, Test};

/// A node's place in its [`Tree`]. It depends on the order of growth, so nothing in a model may depend on it.
pub type NodeId = u32;

/// The first node.
pub const ROOT: NodeId = 0;

/// Marks a [`Step`] that has no set, and a node that lies above the leaves.
pub const NONE: u32 = u32::MAX;

/// Which of a feature's bins go left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rule {
    /// The bins from `first` to `last`. `first` is 0 if missing values go left, and 1 if not.
    Range {
        /// The first bin that goes left.
        first: u16,
        /// The last one.
        last: u16,
    },
    /// The bins whose bits are set, in whole groups of 256. Bin 0 never is, so whatever is unknown goes right.
    Set(Vec<u32>),
}

impl Rule {
    /// Whether a row in this bin goes left.
    #[inline(always)]
    pub fn goes_left(&self, bin: u16) -> bool {
        match self {
            Self::Range { first, last } => bin.wrapping_sub(*first) <= last - first,
            Self::Set(words) => words[usize::from(bin) / 32] >> (bin % 32) & 1 == 1,
        }
    }

    fn by_values(&self, bins: &Bins) -> Test {
        match (self, bins) {
            (Self::Range { first, last }, Bins::Number(cuts)) => {
                let threshold = cuts.get(usize::from(*last) - 1).copied().unwrap_or(f64::INFINITY);
                Test::AtMost { threshold, missing_left: *first == 0 }
            }
            _ => Test::Among(
                (1..bins.count() as u32).filter(|&bin| self.goes_left(bin as u16)).map(|bin| bin - 1).collect(),
            ),
        }
    }
}

/// A way to split a node.
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// The feature that it asks about.
    pub feature: u32,
    /// The bins that go left.
    pub rule: Rule,
    /// Twice the fall in the second-order loss.
    pub gain: f64,
}

impl Split {
    /// Appends it to a message for other ranks, with the gradient sums of the rows that go left.
    pub(super) fn encode(&self, left: GradientSums, message: &mut Vec<i64>) {
        message.extend([self.feature.into(), self.gain.to_bits() as i64, left.gradient, left.hessian, left.rows]);
        match &self.rule {
            Rule::Range { first, last } => message.extend([0, i64::from(*first), i64::from(*last)]),
            Rule::Set(words) => message.extend([words.len() as i64].into_iter().chain(words.iter().map(|&w| w.into()))),
        }
    }

    /// Reads what [`Split::encode`] wrote.
    pub(super) fn decode(mut next: impl FnMut() -> i64) -> (Self, GradientSums) {
        let (feature, gain) = (next() as u32, f64::from_bits(next() as u64));
        let left = GradientSums { gradient: next(), hessian: next(), rows: next() };
        let rule = match next() {
            0 => Rule::Range { first: next() as u16, last: next() as u16 },
            words => Rule::Set((0..words).map(|_| next() as u32).collect()),
        };
        (Self { feature, rule, gain }, left)
    }
}

/// A node's statistics: what the split search needs beside its histogram.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NodeStats {
    /// The sums over its sampled rows, on all ranks.
    pub sums: GradientSums,
    /// The least and greatest value that a leaf beneath it may take.
    pub bounds: (f64, f64),
    /// Its random numbers, which follow from its path from the root.
    pub stream: Stream,
    /// Splits above it.
    pub depth: u32,
    /// What those splits let it ask about, under interaction constraints.
    pub path: Interaction,
}

/// A node as kernels read it.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    /// The left child, which the right one follows; 0 if it has none.
    pub left: NodeId,
    /// The feature that it asks about.
    pub feature: u32,
    /// A range's first bin.
    pub first: u16,
    /// A range's last bin, less its first.
    pub span: u16,
    /// Where its set begins in [`Tree::sets`], or [`NONE`] for a range.
    pub set: u32,
}

/// A tree over bins. Every array has an entry for each node.
#[derive(Debug, Clone)]
pub struct Tree {
    /// Each node's statistics.
    pub stats: Vec<NodeStats>,
    /// How each node is split, if it is.
    pub splits: Vec<Option<Split>>,
    /// The same, for kernels.
    pub steps: Vec<Step>,
    /// The words of all the steps' sets.
    pub sets: Vec<u32>,
    /// Once growth has ended, the leaf that each node is or lies beneath, or [`NONE`]. Nodes lie beneath a leaf where
    /// best-first growth tried a split and then did without it.
    pub leaf_of: Vec<u32>,
    /// The node of each leaf.
    pub leaves: Vec<NodeId>,
    /// What each leaf adds to its rows' scores.
    pub values: Vec<f64>,
}

const UNSPLIT: Step = Step { left: 0, feature: 0, first: 0, span: 0, set: NONE };

impl Tree {
    /// A root alone.
    pub fn new(root: NodeStats) -> Self {
        let (sets, leaf_of, leaves, values) = Default::default();
        Self { stats: vec![root], splits: vec![None], steps: vec![UNSPLIT], sets, leaf_of, leaves, values }
    }

    /// A finished tree of one leaf.
    pub fn constant(value: f64) -> Self {
        let stats = NodeStats {
            sums: GradientSums::default(),
            bounds: (value, value),
            stream: Stream::new(0, 0, ""),
            depth: 0,
            path: Interaction::ROOT,
        };
        let mut tree = Self::new(stats);
        tree.settle(|_| false, |_| value);
        tree
    }

    /// One node's statistics.
    pub fn stats(&self, node: NodeId) -> &NodeStats {
        &self.stats[node as usize]
    }

    /// A split node's children, the one with fewer rows first.
    pub fn children_by_rows(&self, node: NodeId) -> [NodeId; 2] {
        let left = self.steps[node as usize].left;
        if self.stats(left + 1).sums.rows > self.stats(left).sums.rows { [left, left + 1] } else { [left + 1, left] }
    }

    /// Splits `node`, and returns its left child.
    pub fn split(&mut self, node: NodeId, split: Split, children: [NodeStats; 2]) -> NodeId {
        let left = self.stats.len() as NodeId;
        let step = Step { left, feature: split.feature, ..UNSPLIT };
        self.steps[node as usize] = match &split.rule {
            Rule::Range { first, last } => Step { first: *first, span: last - first, ..step },
            Rule::Set(words) => {
                self.sets.extend(words);
                Step { set: (self.sets.len() - words.len()) as u32, ..step }
            }
        };
        self.splits[node as usize] = Some(split);
        self.stats.extend(children);
        self.splits.extend([None, None]);
        self.steps.extend([UNSPLIT; 2]);
        left
    }

    /// The child of a split node for a row in this bin of its feature.
    #[inline(always)]
    pub fn child(&self, step: &Step, bin: u16) -> NodeId {
        let left = match step.set {
            NONE => bin.wrapping_sub(step.first) <= step.span,
            set => self.sets[set as usize + usize::from(bin) / 32] >> (bin % 32) & 1 == 1,
        };
        step.left + u32::from(!left)
    }

    /// Ends growth. The leaves are the highest nodes that are unsplit, or whose split is not `kept`.
    pub fn settle(&mut self, kept: impl Fn(NodeId) -> bool, value: impl Fn(&NodeStats) -> f64) {
        self.leaf_of = vec![NONE; self.stats.len()];
        for node in 0..self.stats.len() {
            let left = self.steps[node].left as usize;
            if self.leaf_of[node] == NONE && (left == 0 || !kept(node as NodeId)) {
                self.leaf_of[node] = self.leaves.len() as u32;
                self.leaves.push(node as NodeId);
                self.values.push(value(&self.stats[node]));
            }
            if left != 0 {
                let leaf = self.leaf_of[node];
                self.leaf_of[left..left + 2].fill(leaf);
            }
        }
    }

    /// The settled tree as a model keeps it: numbered level by level, whatever the order of growth, and asking about
    /// values in place of bins. There is a copy for each output's `values`, and the copies share each split's gain.
    pub fn by_values(&self, bins: &[Bins], scale: Scale, values: &[Vec<f64>]) -> Vec<ensemble::Tree> {
        let storable = |x: f64| (x as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
        let (mut order, mut nodes) = (vec![ROOT], Vec::with_capacity(2 * self.leaves.len()));
        while let Some(node) = order.get(nodes.len()).map(|&node| node as usize) {
            let kind = match (&self.splits[node], self.leaf_of[node]) {
                (Some(split), NONE) => {
                    let left = order.len() as u32;
                    order.extend([self.steps[node].left, self.steps[node].left + 1]);
                    let test = split.rule.by_values(&bins[split.feature as usize]);
                    Kind::Split { feature: split.feature, test, left, gain: storable(split.gain / values.len() as f64) }
                }
                _ => Kind::Leaf(0.0),
            };
            nodes.push(ensemble::Node { cover: storable(self.stats[node].sums.hessian as f64 / scale.hessian), kind });
        }
        let leaves = order.iter().map(|&node| self.leaf_of[node as usize]).filter(|&leaf| leaf != NONE);
        let copies = std::iter::repeat_n(ensemble::Tree { nodes }, values.len()).zip(values);
        copies.map(|(tree, values)| tree.with_leaves(leaves.clone().map(|leaf| values[leaf as usize]))).collect()
    }
}
