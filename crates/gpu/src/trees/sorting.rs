//! Room on a card for sorting keys, each with a number.

use bytemuck::{Pod, Zeroable};

use crate::{Arg, Buffer, Gpu, Kernel, Launch, Module, Result};

/// The threads that share a query, as in `ranking.cu`, and the most such blocks for each multiprocessor.
const QUERY_THREADS: u32 = 128;
const QUERY_BLOCKS: u32 = 16;

/// As in `sort.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelSorting {
    keys: u64,
    numbers: u64,
    half: u64,
}

/// Twice the room of what it sorts.
pub struct Sorting {
    pub keys: Buffer<u64>,
    pub numbers: Buffer<u32>,
    described: KernelSorting,
    merge_runs: Kernel,
}

impl Sorting {
    pub fn new(gpu: &Gpu, module: &Module, count: usize) -> Result<Self> {
        let (keys, numbers) = (gpu.alloc(2 * count)?, gpu.alloc(2 * count)?);
        let described = KernelSorting { keys: keys.address(0), numbers: numbers.address(0), half: count as u64 };
        Ok(Self { keys, numbers, described, merge_runs: module.kernel("merge_runs")? })
    }

    pub fn arg(&self) -> Arg<'_> {
        Arg::value(&self.described)
    }

    /// Queues the sorting of the first half. Returns where the sorted keys will begin.
    pub fn sort(&self, gpu: &Gpu) -> Result<usize> {
        let (count, mut from) = (self.described.half as u32, 0);
        for run in (0..30).map(|power| 1u32 << power).take_while(|&run| run < count) {
            let arguments = [self.arg(), Arg::value(&from), Arg::value(&count), Arg::value(&run)];
            self.merge_runs.launch(gpu.elementwise(count as usize), &arguments)?;
            from = self.described.half - from;
        }
        Ok(from as usize)
    }
}

/// The shape for a kernel whose blocks stride over `queries` of this many `rows` in all.
pub fn query_shape(gpu: &Gpu, queries: usize, rows: usize) -> Launch {
    let threads = (rows / queries.max(1)).next_multiple_of(32).clamp(32, QUERY_THREADS as usize);
    Launch::new(queries.min((QUERY_BLOCKS * gpu.properties().multiprocessors) as usize) as u32, threads as u32)
}
