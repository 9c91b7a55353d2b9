//! The operations and bytes of each phase. The trace records them, and [`crate::estimate`] predicts from them.

use paceline_runtime::Cost;

use crate::trees::device::GATHERED_HEAD;
use crate::trees::fixed::{GradientSums, Hessians};

pub fn cuts(rows: u64, features: usize) -> Cost {
    Cost::of(rows, features, 8 * features)
}

pub fn bin(rows: u64, features: usize) -> Cost {
    Cost::of(rows, features, 9 * features + 16)
}

pub fn load(rows: u64, features: usize) -> Cost {
    Cost::of(rows, features, 2 * features + 16)
}

pub fn gradients(scores: u64, hessians: Hessians) -> Cost {
    Cost::of(scores, 1, if hessians == Hessians::Unit { 20 } else { 24 })
}

pub fn histograms(rows: u64, features: usize) -> Cost {
    Cost::of(rows, features, features + 8)
}

pub fn splits(bins: u64) -> Cost {
    Cost::of(bins, 1, size_of::<GradientSums>())
}

pub fn partition(rows: u64) -> Cost {
    Cost::of(rows, 1, 2)
}

pub fn subtrees(rows: u64, features: usize) -> Cost {
    Cost::of(rows, features, 4 * (GATHERED_HEAD + features))
}

pub fn scores(rows: u64) -> Cost {
    Cost::of(rows, 1, 16)
}

pub fn metric(rows: u64, outputs: usize) -> Cost {
    Cost::of(rows, outputs, 8 * (outputs + 1))
}

pub fn load_matrix(rows: u64, columns: usize) -> Cost {
    Cost::of(rows, columns, 16 * columns)
}

pub fn standardise(rows: u64, columns: usize) -> Cost {
    Cost::of(rows, 4 * columns, 32 * columns)
}

/// The `extras` are the target, and the weight and offset if there are any.
pub fn linear_gradient(rows: u64, numbers: usize, categories: usize, extras: usize) -> Cost {
    Cost::of(rows, 2 * (numbers + categories + 1), 8 * (numbers + extras) + 4 * categories)
}

/// The intercept and the target are columns too.
pub fn gram(rows: u64, features: usize) -> Cost {
    Cost::of(rows, (features + 2) * (features + 3) / 2, 8 * (features + 2))
}
