//! Prediction with no branch to mispredict.
//!
//! Values become integer keys once for each row. A step down a tree is then a comparison and an add, leaves step to
//! themselves, and eight rows walk together so that their loads overlap. Many rows go through small trees sooner as
//! [`BitVectorTrees`], to the same bits.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::bit_vector::{self, BitVectorTrees};
use super::{Ensemble, Kind, Test};
use crate::Result;

/// The seam through which a device predicts.
pub trait Predictor: Send + Sync {
    /// Adds every tree's value, in the trees' order, to each output's `scores` for the rows of these feature columns.
    fn add_scores(&self, features: &[Vec<f64>], scores: &mut [Vec<f64>]) -> Result<()>;
}

/// How a feature's values become keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Keying {
    /// In the numbers' order, with missing values first.
    MissingFirst = 0,
    /// In the numbers' order, with missing values last.
    MissingLast = 1,
    /// The category's code, and for missing values one beyond every set.
    Code = 2,
}

/// A node as kernels read it.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FlatNode {
    /// Greater keys go right. For a set: its first word in [`Flat::sets`], and from bit 32 its last bit, which is clear.
    pub key: i64,
    /// The index in [`Flat::slots`] of the keys that it reads, plus [`SET`] for a set.
    pub slot: u32,
    /// The left child; a leaf's is itself.
    pub left: u32,
}

/// Marks the slot of a [`FlatNode`] that tests a set.
pub const SET: u32 = 1 << 31;

/// One tree of a [`Flat`].
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FlatTree {
    /// Its first node.
    pub root: u32,
    /// The most steps to a leaf.
    pub depth: u32,
    /// 1 if any of its nodes tests a set.
    pub has_sets: u32,
}

/// An ensemble's trees laid out for prediction.
#[derive(Debug, Clone, Default)]
pub struct Flat {
    /// The trees, round after round.
    trees: Vec<FlatTree>,
    /// The runs of trees that differ only in their leaves, and so need one walk.
    shared: Vec<Range<usize>>,
    nodes: Vec<FlatNode>,
    /// For each node that is a leaf, its value.
    values: Vec<f64>,
    sets: Vec<u32>,
    /// The feature and keying of each column of keys.
    slots: Vec<(usize, Keying)>,
    /// Rough cycles for one row's walk.
    cycles: usize,
    bit_vectors: Option<BitVectorTrees>,
}

/// The arrays of a [`Flat`], for a device to copy.
pub struct Arrays<'a> {
    /// The trees, round after round.
    pub trees: &'a [FlatTree],
    /// Every tree's nodes.
    pub nodes: &'a [FlatNode],
    /// For each node that is a leaf, its value.
    pub values: &'a [f64],
    /// The sets' bits.
    pub sets: &'a [u32],
    /// The feature and keying of each column of keys.
    pub slots: &'a [(usize, Keying)],
}

/// Rows whose keys stay in cache while every tree goes by.
const ROWS: usize = 128;
const LANES: usize = 8;

impl Keying {
    #[inline(always)]
    fn key(self, value: f64) -> i64 {
        let bits = (value + 0.0).to_bits() as i64;
        match self {
            Self::MissingFirst if value.is_nan() => i64::MIN,
            _ if value.is_nan() => i64::MAX,
            Self::Code => (value as u32).into(),
            _ => bits ^ ((bits >> 63) & i64::MAX),
        }
    }
}

impl Flat {
    /// Lays out the trees.
    ///
    /// # Panics
    /// If a tree is empty, or a child does not come after its parent within its tree.
    pub fn new(ensemble: &Ensemble) -> Self {
        let mut flat = Self { sets: vec![0], ..Self::default() };
        let mut slots = HashMap::new();
        for tree in &ensemble.trees {
            let root = flat.nodes.len() as u32;
            assert!(!tree.nodes.is_empty() && flat.nodes.len() + tree.nodes.len() < SET as usize);
            for (index, node) in tree.nodes.iter().enumerate() {
                let Kind::Split { feature, test, left, .. } = &node.kind else {
                    flat.nodes.push(FlatNode { key: i64::MAX, slot: 0, left: root + index as u32 });
                    continue;
                };
                assert!(index < *left as usize && (*left as usize) < tree.nodes.len() - 1, "a child outside its tree");
                let (keying, key, flag) = match test {
                    Test::AtMost { threshold, missing_left } => {
                        let keying = if *missing_left { Keying::MissingFirst } else { Keying::MissingLast };
                        (keying, keying.key(*threshold), 0)
                    }
                    Test::Among(codes) => (Keying::Code, flat.add_set(codes), SET),
                };
                let slot = *slots.entry((*feature, keying)).or_insert_with(|| {
                    flat.slots.push((*feature as usize, keying));
                    flat.slots.len() as u32 - 1
                });
                flat.nodes.push(FlatNode { key, slot: slot | flag, left: root + left });
            }
            flat.values
                .extend(tree.nodes.iter().map(|node| if let Kind::Leaf(value) = node.kind { value } else { 0.0 }));
            let has_sets = flat.nodes[root as usize..].iter().any(|flat_node| flat_node.slot >= SET);
            flat.trees.push(FlatTree { root, depth: tree.depth(), has_sets: has_sets.into() });
        }
        let run = |end: &mut usize, copies: &[_]| Some(std::mem::replace(end, *end + copies.len())..*end);
        flat.shared = ensemble.shared().scan(0, run).collect();
        let steps = flat.shared.iter().map(|run| {
            let FlatTree { depth, has_sets, .. } = flat.trees[run.start];
            (depth as usize + 1) * (2 + 2 * has_sets as usize) + run.len() - 1
        });
        Self { cycles: steps.sum::<usize>() + 2 * flat.slots.len(), bit_vectors: BitVectorTrees::new(ensemble), ..flat }
    }

    /// Its arrays.
    pub fn arrays(&self) -> Arrays<'_> {
        Arrays { trees: &self.trees, nodes: &self.nodes, values: &self.values, sets: &self.sets, slots: &self.slots }
    }

    fn add_set(&mut self, codes: &[u32]) -> i64 {
        let (start, last) = (self.sets.len(), codes.iter().max().map_or(0, |&code| code as usize + 1));
        self.sets.resize(start + last / 32 + 1, 0);
        codes.iter().for_each(|&code| self.sets[start + code as usize / 32] |= 1 << (code % 32));
        (last << 32 | start) as i64
    }

    /// The leaves of `N` rows, whose first key in each slot is at `keys[stride * slot]`.
    #[inline(always)]
    fn walk<const N: usize, const SETS: bool>(&self, flat_tree: &FlatTree, keys: &[i64], stride: usize) -> [u32; N] {
        assert!(keys.len() >= stride * self.slots.len().saturating_sub(1) + N);
        let step = |at: u32, lane: usize| {
            // SAFETY: `new` keeps every root and child among the nodes, and a leaf's key is never exceeded. It keeps
            // every slot among the slots, or 0, for which the assertion above vouches; `SETS` is `flat_tree.has_sets`.
            let (flat_node, key) = unsafe {
                let flat_node = self.nodes.get_unchecked(at as usize);
                let slot = if SETS { flat_node.slot & !SET } else { flat_node.slot };
                (flat_node, *keys.get_unchecked(stride * slot as usize + lane))
            };
            let mut right = key > flat_node.key;
            if SETS {
                let is_set = flat_node.slot >= SET;
                let place = 32 * i64::from(flat_node.key as u32) + key.min(flat_node.key >> 32).max(0);
                let place = std::hint::select_unpredictable(is_set, place, 0) as usize;
                right = std::hint::select_unpredictable(is_set, self.sets[place / 32] >> (place % 32) & 1 == 0, right);
            }
            flat_node.left + u32::from(right)
        };
        let mut at = [flat_tree.root; N];
        for level in 0..flat_tree.depth {
            // Few rows reach the bottom of a deep tree.
            if level >= 8 && level % 2 == 0 && at.iter().all(|&node| self.nodes[node as usize].left == node) {
                break;
            }
            for (lane, at) in at.iter_mut().enumerate() {
                *at = step(*at, lane);
            }
        }
        at
    }

    /// Adds a run of trees that share their splits to `N` rows of the outputs' `scores`, from `row`.
    #[inline(always)]
    fn add_trees<const N: usize>(
        &self,
        run: &[FlatTree],
        (keys, stride): (&[i64], usize),
        scores: &mut [Vec<f64>],
        row: usize,
    ) {
        let leaves: [u32; N] = if run[0].has_sets == 1 {
            self.walk::<N, true>(&run[0], keys, stride)
        } else {
            self.walk::<N, false>(&run[0], keys, stride)
        };
        for (copy, scores) in run.iter().zip(scores) {
            let values = &self.values[(copy.root - run[0].root) as usize..];
            scores[row..][..N].iter_mut().zip(leaves).for_each(|(score, leaf)| *score += values[leaf as usize]);
        }
    }

    fn add_by_walking(&self, features: &[Vec<f64>], all: Range<usize>, scores: &mut [Vec<f64>]) {
        let (rows, outputs) = (all.len(), scores.len());
        // A tree too large for the cache is fetched once for many rows.
        let stride = rows.min(if self.nodes.len() > 2048 * self.trees.len() { 16 * ROWS } else { ROWS }).max(1);
        let mut keys = vec![0; stride * self.slots.len().max(1)];
        for start in all.clone().step_by(stride) {
            let block = start..all.end.min(start + stride);
            for (keys, &(feature, keying)) in keys.chunks_exact_mut(stride).zip(&self.slots) {
                keys.iter_mut()
                    .zip(&features[feature][block.clone()])
                    .for_each(|(key, &value)| *key = keying.key(value));
            }
            for run in &self.shared {
                let (trees, scores) = (&self.trees[run.clone()], &mut scores[run.start % outputs..]);
                let whole = block.len() / LANES * LANES;
                for row in (0..whole).step_by(LANES) {
                    match stride {
                        ROWS => self.add_trees::<LANES>(trees, (&keys[row..], ROWS), scores, start + row),
                        _ => self.add_trees::<LANES>(trees, (&keys[row..], stride), scores, start + row),
                    }
                }
                (whole..block.len())
                    .for_each(|row| self.add_trees::<1>(trees, (&keys[row..], stride), scores, start + row));
            }
        }
    }
}

impl Predictor for Flat {
    fn add_scores(&self, features: &[Vec<f64>], scores: &mut [Vec<f64>]) -> Result<()> {
        let (mut rest, mut masks) = (0..scores[0].len(), None);
        while let (Some(bit_vectors), rows) = (&self.bit_vectors, rest.len().min(bit_vector::ROWS))
            && bit_vectors.cycles(rows) < rows * self.cycles
        {
            let masks = masks.get_or_insert_with(|| bit_vectors.masks());
            bit_vectors.add_scores(features, rest.start..rest.start + rows, scores, masks);
            rest.start += rows;
        }
        self.add_by_walking(features, rest, scores);
        Ok(())
    }
}
