//! LightGBM's trees. A number goes left on `<=` in doubles, and so do listed categories.

use std::collections::BTreeSet;

use paceline_learn::ensemble::{Test, Tree};

use super::document::Fields;
use crate::import::tree::{ForeignNode, rebuild};
use crate::import::{Read, damaged, unsupported};

/// LightGBM takes any number of at most this size for zero.
pub const ZERO: f64 = 1e-35_f32 as f64;

/// The bits of `decision_type`. Those above them say which values are missing.
const CATEGORICAL: u8 = 1;
const DEFAULT_LEFT: u8 = 2;
const ZERO_IS_MISSING: u8 = 1;
const NAN_IS_MISSING: u8 = 2;

/// What the splits on one feature show of it.
#[derive(Clone, Default)]
pub struct Usage {
    /// The codes in its sets.
    pub codes: BTreeSet<i64>,
    /// Some split sends zero with the missing values, against its threshold.
    pub moves_zero: bool,
    /// Some split sends zero one way and NaN the other.
    pub parts_zero_from_nan: bool,
}

pub fn translate(tree: &Fields<'_>, usage: &mut [Usage]) -> Read<Tree> {
    if tree.get("is_linear").is_some_and(|flag| flag != "0") {
        return Err(unsupported("it has linear models in its leaves, from `linear_tree`"));
    }
    let leaves: usize = tree.one("num_leaves")?;
    let values: Vec<f64> = tree.list("leaf_value", leaves)?;
    let splits = leaves.checked_sub(1).ok_or(damaged("a tree has no leaves"))?;
    if splits == 0 {
        return rebuild(1, |_| Ok((ForeignNode::Leaf(values[0]), 1.0)));
    }
    // LightGBM's own SHAP values weigh the nodes by their rows.
    let covers: Vec<f64> = [tree.list("internal_count", splits)?, tree.list("leaf_count", leaves)?].concat();
    let (features, decisions): (Vec<usize>, Vec<u8>) =
        (tree.list("split_feature", splits)?, tree.list("decision_type", splits)?);
    let (thresholds, gains): (Vec<f64>, Vec<f64>) = (tree.list("threshold", splits)?, tree.list("split_gain", splits)?);
    let children: [Vec<i32>; 2] = [tree.list("left_child", splits)?, tree.list("right_child", splits)?];
    let sets = sets(tree)?;
    let mut is_set_used = vec![false; sets.len()];
    // A negative child is the complement of a leaf's number. Here the leaves follow the splits.
    let node_of = |child: i32| match usize::try_from(child) {
        Ok(split) if split < splits => split,
        Ok(_) => usize::MAX,
        Err(_) => splits + !child as usize,
    };
    rebuild(splits + leaves, |node| {
        if node >= splits {
            return Ok((ForeignNode::Leaf(values[node - splits]), covers[node]));
        }
        let (feature, threshold) = (features[node], thresholds[node]);
        let usage = usage.get_mut(feature).ok_or(damaged("a tree asks about a feature that the model lacks"))?;
        let test = if decisions[node] & CATEGORICAL == 0 {
            at_most(threshold, decisions[node], usage)
        } else {
            let set = threshold as usize;
            if is_set_used.get_mut(set).is_none_or(|is_used| std::mem::replace(is_used, true)) {
                return Err(damaged("a split lacks categories of its own"));
            }
            usage.codes.extend(sets[set].iter().map(|&code| i64::from(code)));
            Test::Among(sets[set].clone())
        };
        let children = children.each_ref().map(|side| node_of(side[node]));
        Ok((ForeignNode::Split { feature, test, children, gain: gains[node] }, covers[node]))
    })
}

fn at_most(threshold: f64, decision: u8, usage: &mut Usage) -> Test {
    let (missing, zero_left) = (decision >> 2 & 3, 0.0 <= threshold);
    // Where nothing counts as missing, NaN is zero.
    let missing_left =
        if matches!(missing, ZERO_IS_MISSING | NAN_IS_MISSING) { decision & DEFAULT_LEFT != 0 } else { zero_left };
    usage.moves_zero |= missing == ZERO_IS_MISSING && missing_left != zero_left;
    usage.parts_zero_from_nan |= missing == NAN_IS_MISSING && missing_left != zero_left;
    // The numbers that count as zero stay together. A model file cannot hold a threshold of minus infinity.
    let threshold = match threshold {
        _ if threshold.abs() <= ZERO => {
            if zero_left {
                ZERO
            } else {
                (-ZERO).next_down()
            }
        }
        f64::NEG_INFINITY => f64::MIN,
        _ => threshold,
    };
    Test::AtMost { threshold, missing_left }
}

/// Each set's codes, from its words of 32 bits.
fn sets(tree: &Fields<'_>) -> Read<Vec<Box<[u32]>>> {
    let count: usize = tree.one("num_cat")?;
    if count == 0 {
        return Ok(Vec::new());
    }
    let ends: Vec<usize> = tree.list("cat_boundaries", count.saturating_add(1))?;
    let words: Vec<u32> = tree.list("cat_threshold", ends[count])?;
    let codes = |ends: &[usize]| {
        let words = words.get(ends[0]..ends[1]).filter(|words| words.len() <= 1 << 26)?;
        let codes_of =
            |(at, &word): (u32, &u32)| (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 32 * at + bit);
        Some((0..).zip(words).filter(|(_, word)| **word != 0).flat_map(codes_of).collect())
    };
    let sets: Option<Vec<Box<[u32]>>> = ends.windows(2).map(codes).collect();
    sets.ok_or(damaged("a tree's categories are out of order"))
}
