//! Which rows validate.

use paceline_runtime::random::{Stream, threshold};

/// A random share of the rows.
#[derive(Debug, Clone, Copy)]
pub struct Holdout {
    stream: Stream,
    below: u64,
}

impl Holdout {
    /// About this fraction of them.
    pub fn new(seed: u64, fraction: f64) -> Self {
        Self { stream: Stream::new(seed, 0, "holdout"), below: threshold(fraction) }
    }

    /// The fraction.
    pub fn share(self) -> f64 {
        self.below as f64 / u64::MAX as f64
    }

    /// Whether it has the row with this number.
    pub fn holds(self, row: u64) -> bool {
        self.stream.bits(row) < self.below
    }
}
