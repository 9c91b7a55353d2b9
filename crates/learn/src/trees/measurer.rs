//! The seam for a device that measures its evaluation rows by itself, so that their scores need not come to the host.

use super::rounds::Predicted;
use crate::Result;
use crate::loss::Link;
use crate::metric::{Metric, Tally};

/// A device's own metrics, which must be exactly those of [`Tally`].
pub trait Measurer {
    /// The evaluation rows' tally, unless the metric is one that it cannot make.
    fn tally(&mut self, reading: Reading, wanted: Wanted) -> Result<Option<Tally>>;

    /// Sets those rows' present scores aside.
    fn hold(&mut self, reading: Reading) -> Result<()>;

    /// The scores that were last set aside.
    fn held(&mut self, link: Link) -> Result<Predicted>;
}

/// How a device's scores become predictions.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    /// The last step.
    pub link: Link,
    /// In a forest they are first divided by the number of trees, and added to its centre.
    pub forest: Option<(u64, f64)>,
}

/// What is to be measured.
#[derive(Debug, Clone, Copy)]
pub struct Wanted {
    /// The metric.
    pub metric: Metric,
    /// As for [`Tally::new`].
    pub centre: f64,
    /// Whether the device has all the rows that count, with no other rank or fold. Only then can it put them in order.
    pub is_whole: bool,
}
