//! What a scan hands to its caller.

use std::sync::Arc;

use crate::SparseRows;
use crate::values::Values;

/// The code of a missing category.
pub const MISSING_CODE: u32 = u32::MAX;

/// A few thousand consecutive rows. Every column holds `rows` values, which may be none.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The rows that passed the filter and have a target.
    pub rows: usize,
    /// In the recipe's order; empty when counting.
    pub features: Vec<Column>,
    /// The entries of a scan's [sparse features](crate::Scan::sparse_features), whose columns above are then empty.
    pub sparse: Option<SparseRows>,
    /// Finite and never missing; absent when predicting.
    pub target: Option<Column>,
    /// The same for each target after the first. They are numbers.
    pub other_targets: Vec<Vec<f64>>,
    /// Finite and not negative; absent when predicting.
    pub weights: Option<Vec<f64>>,
    /// Finite; absent when counting.
    pub offsets: Option<Vec<f64>>,
    /// Input rows that the filter left out.
    pub filtered_out: usize,
    /// Input rows that passed the filter but have no target.
    pub without_target: usize,
    /// Each row's position among the batch's input rows, which are those three kinds together.
    pub positions: Vec<u32>,
    /// The columns to copy to the output.
    pub kept: Kept,
}

/// One feature, or the target.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    /// NaN is missing.
    Numbers(Vec<f64>),
    /// Text, through a local dictionary.
    Categories {
        /// Positions in `values`, or [`MISSING_CODE`].
        codes: Vec<u32>,
        /// Distinct, in no order, and possibly including values that no row uses. While the dictionary of a column that
        /// is read from the input stays the same, consecutive batches of a part share one allocation.
        values: Arc<[String]>,
    },
}

impl Column {
    /// Whether some value is not missing.
    pub fn has_values(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.iter().any(|number| !number.is_nan()),
            Self::Categories { codes, .. } => codes.iter().any(|&code| code != MISSING_CODE),
        }
    }
}

/// Input columns on their way to an [`Encoder`](crate::Encoder).
#[derive(Clone, Debug, Default)]
pub struct Kept(pub(crate) Vec<Values>);
