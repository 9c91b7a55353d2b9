//! Features as small integers. Bin 0 of every feature holds its missing values.

mod column;
mod cuts;
mod sample;
mod table;

pub use column::{Column, SparseColumn};
pub use cuts::Bins;
pub use sample::{BinParams, choose_bins, sample_rows};
pub use table::{Binned, Stage, Staged, Starts};

/// The most bins that a feature can have, the one for missing values included.
pub const MOST_BINS: usize = 1 << 16;
