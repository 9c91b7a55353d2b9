//! The linear learners' kernels on a card.

mod check;
mod descent;
mod gram;
mod score;
mod timing;

use std::sync::Mutex;

use bytemuck::Pod;
use paceline_learn::linear::{LinearDevice, LinearModel, LoadedMatrix, Matrix, RowBlock};

pub use self::check::{Check, check};
pub use self::timing::{StepTime, copy_bandwidth, time_descent_step};
use crate::gpu::lock;
use crate::{Buffer, Gpu, Result};

/// A card as a [`LinearDevice`]. Each kernel is compiled when it is first needed.
pub struct GpuLinear {
    gpu: Gpu,
    /// Kept between calls, since allocating on a card is slow. The lock also gives the job's threads turns.
    scratch: Mutex<Scratch>,
}

#[derive(Default)]
struct Scratch {
    input: Option<Buffer<f64>>,
    output: Option<Buffer<f64>>,
}

impl GpuLinear {
    /// The kernels on `gpu`, with its launch shapes.
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), scratch: Mutex::default() }
    }

    /// Lends `work` an input and an output buffer of at least these lengths. It must not use the job's threads: one
    /// that waited for them could pick up another call of this, and wait for itself.
    fn with_scratch<T>(
        &self,
        lens: [usize; 2],
        work: impl FnOnce(&Buffer<f64>, &Buffer<f64>) -> Result<T>,
    ) -> Result<T> {
        let Scratch { input, output } = &mut *lock(&self.scratch);
        work(grown(&self.gpu, input, lens[0])?, grown(&self.gpu, output, lens[1])?)
    }
}

fn grown<'a, T: Pod>(gpu: &Gpu, slot: &'a mut Option<Buffer<T>>, len: usize) -> Result<&'a Buffer<T>> {
    let kept = slot.take().filter(|buffer| buffer.len() >= len);
    Ok(slot.insert(kept.map_or_else(|| gpu.alloc(len), Ok)?))
}

/// The most values in one copy made under the scratch lock. Larger ones would be staged by the job's threads.
const UNSTAGED: usize = crate::memory::STAGING_BYTES / 8;

impl LinearDevice for GpuLinear {
    fn gram_rows(&self, width: usize) -> usize {
        // Enough values to outweigh a launch, and enough rows to outweigh fetching the matrix.
        ((1 << 18) / width).max(2048)
    }

    fn add_gram(&self, block: &RowBlock, gram: &mut [f64]) -> paceline_learn::Result<()> {
        Ok(gram::add(self, block, gram)?)
    }

    fn hold<'a>(&'a self, matrix: &'a Matrix) -> paceline_learn::Result<Box<dyn LoadedMatrix + 'a>> {
        Ok(Box::new(descent::Slabs::upload(&self.gpu, matrix)?))
    }

    fn score(&self, model: &LinearModel, columns: &[Vec<f64>], scores: &mut [f64]) -> paceline_learn::Result<()> {
        Ok(score::run(self, model, columns, scores)?)
    }
}
