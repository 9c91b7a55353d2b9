//! The time of a collective, from its message size and rank count.
//!
//! Libraries change algorithm with the message size, so one latency and one bandwidth fit badly. Each measured size has
//! its own regression on the logarithm of the rank count instead, and other sizes are interpolated.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::regression::{Fit, median};
use crate::{Error, MOST_RECORDED, Result};

/// One measurement of a collective.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// The ranks that took part.
    pub ranks: usize,
    /// What each handed to it.
    pub bytes: u64,
    /// How long one call took.
    pub seconds: f64,
}

/// A fitted model. It is stored as its measurements, one for each size and rank count, and fitted again when read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Exchange>", into = "Vec<Exchange>")]
pub struct Communication {
    /// Ascending, and never empty.
    sizes: Vec<Size>,
}

#[derive(Debug, Clone, PartialEq)]
struct Size {
    bytes: u64,
    /// Ranks and seconds, ascending and never empty.
    measured: Vec<(usize, f64)>,
    /// Seconds as a rising line in log2(ranks), if there are several rank counts.
    line: Option<(f64, f64)>,
}

impl Communication {
    /// Fits the samples, taking the median of repeats. Those of one rank or no bytes exchange nothing, and are left out.
    pub fn fit(samples: &[Exchange]) -> Result<Self> {
        let mut grouped: BTreeMap<u64, BTreeMap<usize, Vec<f64>>> = BTreeMap::new();
        for &Exchange { ranks, bytes, seconds } in samples.iter().filter(|one| one.ranks > 1 && one.bytes > 0) {
            if !(seconds > 0.0 && seconds < 1e12) {
                return Err(Error::data(format!(
                    "{bytes} bytes on {ranks} ranks took {seconds} s, but a time must be positive; measure it again"
                )));
            } else if ranks > MOST_RECORDED {
                return Err(Error::data(format!(
                    "{ranks} ranks are over the limit of {MOST_RECORDED}; correct that timing"
                )));
            }
            grouped.entry(bytes).or_default().entry(ranks).or_default().push(seconds);
        }
        if grouped.is_empty() {
            return Err(Error::data("no timing has a message of some bytes between at least 2 ranks"));
        }
        let size = |(bytes, by_ranks): (u64, BTreeMap<usize, Vec<f64>>)| {
            let measured: Vec<_> = by_ranks.into_iter().map(|(ranks, repeats)| (ranks, median(repeats))).collect();
            let mean = measured.iter().map(|(_, seconds)| seconds).sum::<f64>() / measured.len() as f64;
            let line = Fit::line(measured.iter().map(|&(ranks, seconds)| (log2(ranks), seconds)));
            Size { bytes, measured, line: line.map(|line| if line.1 < 0.0 { (mean, 0.0) } else { line }) }
        };
        Ok(Self { sizes: grouped.into_iter().map(size).collect() })
    }

    /// The seconds of one call in which each of `ranks` hands over `bytes`. One rank takes none.
    pub fn seconds(&self, ranks: usize, bytes: u64) -> f64 {
        if ranks < 2 {
            return 0.0;
        }
        let at = |size: &Size| (size.bytes as f64, size.seconds(ranks, self.sizes[0].measured[0].1));
        let above = self.sizes.partition_point(|size| size.bytes < bytes);
        match (above.checked_sub(1).map(|below| &self.sizes[below]), self.sizes.get(above)) {
            (Some(below), Some(above)) => between(at(below), at(above), bytes as f64),
            // Beyond the largest message, all but the latency grows with the size.
            (Some(largest), None) => {
                let ((size, seconds), (_, latency)) = (at(largest), at(&self.sizes[0]));
                let latency = latency.min(seconds / 2.0);
                latency + (seconds - latency) * bytes as f64 / size
            }
            (None, _) => at(&self.sizes[0]).1,
        }
    }

    /// The most ranks that were measured. Times for more are extrapolated.
    pub fn most_ranks(&self) -> usize {
        self.sizes.iter().flat_map(|size| &size.measured).map(|(ranks, _)| *ranks).max().unwrap_or(2)
    }
}

impl Size {
    fn seconds(&self, ranks: usize, latency: f64) -> f64 {
        let place = |&(ranks, seconds): &(usize, f64)| (log2(ranks), seconds);
        let above = self.measured.partition_point(|(measured, _)| *measured < ranks);
        match (above.checked_sub(1).map(|below| &self.measured[below]), self.measured.get(above), self.line) {
            (Some(below), Some(above), _) => between(place(below), place(above), log2(ranks)),
            // The last measurement's own deviation from the line fades over one doubling.
            (Some(last), None, Some((intercept, slope))) => {
                let next = log2(last.0) + 1.0;
                let on_line = |x: f64| (x, intercept + slope * x);
                if log2(ranks) < next {
                    between(place(last), on_line(next), log2(ranks))
                } else {
                    on_line(log2(ranks)).1
                }
            }
            // With no trend to follow, the textbook all-reduce: log2(p) latencies, and (1 - 1/p) of the bytes.
            (nearest, ..) => {
                let (from, seconds) = *nearest.unwrap_or(&self.measured[0]);
                let (latency, moved) = (latency.min(seconds), |ranks: usize| 1.0 - 1.0 / ranks as f64);
                latency * log2(ranks) / log2(from) + (seconds - latency) * moved(ranks) / moved(from)
            }
        }
    }
}

fn log2(ranks: usize) -> f64 {
    (ranks as f64).log2()
}

fn between((x0, y0): (f64, f64), (x1, y1): (f64, f64), x: f64) -> f64 {
    if x1 > x0 { y0 + (y1 - y0) * (x - x0) / (x1 - x0) } else { y1 }
}

impl TryFrom<Vec<Exchange>> for Communication {
    type Error = Error;

    fn try_from(samples: Vec<Exchange>) -> Result<Self> {
        Self::fit(&samples)
    }
}

impl From<Communication> for Vec<Exchange> {
    fn from(model: Communication) -> Self {
        let samples = |Size { bytes, measured, .. }| {
            Vec::into_iter(measured).map(move |(ranks, seconds)| Exchange { ranks, bytes, seconds })
        };
        model.sizes.into_iter().flat_map(samples).collect()
    }
}
