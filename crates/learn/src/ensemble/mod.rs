//! Finished trees, which ask about raw values: what a model keeps, predicts with and explains.

mod bit_vector;
pub mod predict;
pub mod shap;

/// A sum of trees for each output.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ensemble {
    /// Each output's score before any tree.
    pub base: Vec<f64>,
    /// Round after round, a tree for each output. A tree with vector leaves is a round of trees that differ only in
    /// their leaves: [`Ensemble::shared`] finds them, so that they are stored and walked once.
    pub trees: Vec<Tree>,
}

/// One tree. The root comes first, and children come after their parent.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    /// Its nodes.
    pub nodes: Vec<Node>,
}

/// One node.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    /// The sum of its training rows' hessians, above zero.
    pub cover: f32,
    /// What it does.
    pub kind: Kind,
}

/// What a node does.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// Adds this to the score.
    Leaf(f64),
    /// Sends the row on.
    Split {
        /// The feature that it asks about.
        feature: u32,
        /// Which values go left.
        test: Test,
        /// The left child, which the right one follows.
        left: u32,
        /// What the split gained in training.
        gain: f32,
    },
}

/// Which values go left.
#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    /// Numbers up to a threshold.
    AtMost {
        /// The greatest that goes left; infinite where only missing values go right.
        threshold: f64,
        /// Whether missing values go left.
        missing_left: bool,
    },
    /// These category codes, ascending. Missing and unknown values go right.
    Among(Box<[u32]>),
}

impl Test {
    /// Whether this value goes left.
    #[inline]
    pub fn holds(&self, value: f64) -> bool {
        match self {
            Self::AtMost { threshold, missing_left } => value <= *threshold || (value.is_nan() && *missing_left),
            Self::Among(codes) => !value.is_nan() && codes.binary_search(&(value as u32)).is_ok(),
        }
    }
}

impl Tree {
    /// The leaf value for one row, found the plain way. [`predict::Flat`] is the fast way.
    pub fn value(&self, row: impl Fn(usize) -> f64) -> f64 {
        let mut node = 0;
        loop {
            match &self.nodes[node].kind {
                Kind::Leaf(value) => return *value,
                Kind::Split { feature, test, left, .. } => {
                    node = *left as usize + usize::from(!test.holds(row(*feature as usize)))
                }
            }
        }
    }

    /// The most splits above a leaf.
    pub fn depth(&self) -> u32 {
        let mut depths = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Kind::Split { left, .. } = node.kind {
                let below = depths[index] + 1;
                depths[left as usize..][..2].fill(below);
            }
        }
        depths.into_iter().max().unwrap_or(0)
    }

    /// Its leaves' values, in the nodes' order.
    pub fn leaves(&self) -> impl Iterator<Item = f64> {
        self.nodes.iter().filter_map(|node| if let Kind::Leaf(value) = node.kind { Some(value) } else { None })
    }

    /// The same splits with these values in its leaves, in the nodes' order.
    pub fn with_leaves(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        let leaves = self.nodes.iter_mut().filter(|node| matches!(node.kind, Kind::Leaf(_)));
        leaves.zip(values).for_each(|(leaf, value)| leaf.kind = Kind::Leaf(value));
        self
    }

    fn differs_only_in_leaves(&self, other: &Self) -> bool {
        let alike = |(a, b): (&Node, &Node)| match (&a.kind, &b.kind) {
            (Kind::Leaf(_), Kind::Leaf(_)) => a.cover == b.cover,
            _ => a == b,
        };
        self.nodes.len() == other.nodes.len() && self.nodes.iter().zip(&other.nodes).all(alike)
    }

    /// Multiplies every leaf.
    pub fn scale(&mut self, factor: f64) {
        for node in &mut self.nodes {
            if let Kind::Leaf(value) = &mut node.kind {
                *value *= factor;
            }
        }
    }
}

impl Ensemble {
    /// The number of trees for each output.
    pub fn rounds(&self) -> usize {
        self.trees.len().checked_div(self.base.len()).unwrap_or(0)
    }

    /// The trees in order: a whole round at a time where it is one tree with vector leaves, and otherwise one by one.
    pub fn shared(&self) -> impl Iterator<Item = &[Tree]> {
        self.trees.chunks(self.base.len().max(1)).flat_map(|round| {
            let is_shared = round[1..].iter().all(|tree| tree.differs_only_in_leaves(&round[0]));
            round.chunks(if is_shared { round.len() } else { 1 })
        })
    }

    /// Drops all but the first `rounds` rounds.
    pub fn truncate(&mut self, rounds: usize) {
        self.trees.truncate(rounds * self.base.len());
    }

    /// The features that any tree asks about, ascending.
    pub fn features(&self) -> Vec<usize> {
        let nodes = self.trees.iter().flat_map(|tree| &tree.nodes);
        let asked = nodes
            .filter_map(|node| if let Kind::Split { feature, .. } = node.kind { Some(feature as usize) } else { None });
        asked.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// The total gain of the splits on each feature.
    pub fn gains(&self, features: usize) -> Vec<f64> {
        let mut gains = vec![0.0; features];
        for node in self.trees.iter().flat_map(|tree| &tree.nodes) {
            if let Kind::Split { feature, gain, .. } = node.kind {
                gains[feature as usize] += f64::from(gain);
            }
        }
        gains
    }

    /// Gives every category the code that `recode` makes of its feature and its present code. It must keep their order.
    pub fn recode(&mut self, recode: impl Fn(usize, u32) -> u32) {
        for node in self.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            if let Kind::Split { feature, test: Test::Among(codes), .. } = &mut node.kind {
                codes.iter_mut().for_each(|code| *code = recode(*feature as usize, *code));
            }
        }
    }
}
