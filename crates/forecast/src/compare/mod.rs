//! Devices side by side: whole runs by their traces, and kernels by tables of every setting's time.

mod kernels;
mod runs;

use serde::Serialize;

pub use self::kernels::{Card, Kernel, KernelOptions, Portable, kernels};
pub use self::runs::{Phase, Side, runs};
use crate::Peaks;

/// How near some work comes to what its device can do.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Roofline {
    /// The least time that the peaks allow, over the time taken.
    pub share: f64,
    /// `operations` or `memory`.
    pub bound: &'static str,
}

impl Roofline {
    fn of(peaks: Peaks, operations: f64, bytes: f64, seconds: f64) -> Option<Self> {
        let (floor, bound) = peaks.floor(operations, bytes).filter(|_| seconds > 0.0)?;
        Some(Self { share: floor / seconds, bound })
    }
}
