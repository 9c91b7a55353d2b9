//! A prediction interval as files hold it.

use paceline_learn::ensemble::Ensemble;
use paceline_learn::rows::FeatureKind;
use serde::{Deserialize, Serialize};

use super::tree::StoredTree;
use super::{Flaw, ensure};
use crate::Interval;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredInterval {
    level: f64,
    /// With the trees, the logarithm of the half-width.
    base: f64,
    trees: Vec<StoredTree>,
}

impl StoredInterval {
    pub fn of(Interval { level, spread }: &Interval) -> Self {
        Self { level: *level, base: spread.base[0], trees: spread.shared().map(StoredTree::of).collect() }
    }

    pub fn restore(self, kinds: &[FeatureKind]) -> Result<Interval, Flaw> {
        ensure(0.0 < self.level && self.level < 1.0, "its interval's level is not between 0 and 1")?;
        let trees: Vec<_> = self.trees.into_iter().map(|tree| tree.restore(kinds, 1)).collect::<Result<_, _>>()?;
        Ok(Interval { level: self.level, spread: Ensemble { base: vec![self.base], trees: trees.concat() } })
    }
}
