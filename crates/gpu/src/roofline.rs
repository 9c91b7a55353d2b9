//! The plain loops and transfers from which a card's profile is fitted.

use crate::{Arg, Buffer, Gpu, Kernel, Result, sources};

/// Values on a card, and a loop over them.
pub struct Loop<'a> {
    gpu: &'a Gpu,
    values: Buffer<f64>,
    kernel: Kernel,
}

impl<'a> Loop<'a> {
    /// With this many zeros.
    pub fn new(gpu: &'a Gpu, len: usize) -> Result<Self> {
        Ok(Self { gpu, values: gpu.zeros(len)?, kernel: gpu.module(&sources::INTENSITY)?.kernel("intensity")? })
    }

    /// Halves each of the first `count` values and adds one, `steps` times over, and waits for the card.
    pub fn run(&self, count: usize, steps: u32) -> Result<()> {
        let count = count.min(self.values.len());
        self.kernel.launch(
            self.gpu.elementwise(count),
            &[Arg::value(&(count as u64)), Arg::value(&steps), self.values.arg()],
        )?;
        self.gpu.synchronize()
    }

    /// Replaces the first values with the host's, and waits for the card.
    pub fn send(&self, values: &[f64]) -> Result<()> {
        self.values.upload(0, values).and_then(|()| self.gpu.synchronize())
    }

    /// All the values.
    pub fn values(&self) -> Result<Vec<f64>> {
        self.values.to_vec()
    }
}
