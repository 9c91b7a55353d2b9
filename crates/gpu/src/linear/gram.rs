//! The Gram matrix of a block of rows.

use paceline_learn::linear::{PANEL, RowBlock};

use super::{GpuLinear, UNSTAGED};
use crate::{Arg, Launch, Result, sources};

/// As in `gram.cu`.
const SIDE: usize = 16;

pub fn add(device: &GpuLinear, block: &RowBlock, gram: &mut [f64]) -> Result<()> {
    let (gpu, panels, rows) = (&device.gpu, block.panels(), block.rows());
    let module = gpu.module(&sources::GRAM)?;
    let (squares, count) = (triangle(panels.div_ceil(SIDE)), triangle(panels) * PANEL * PANEL);
    let blocks = (gpu.properties().multiprocessors * gpu.shapes().gram_blocks) as usize;
    let slices = blocks.div_ceil(squares).min(rows.div_ceil(4 * SIDE)).max(1) as u32;
    let values: Vec<f64> = (0..panels).map(|panel| block.panel(panel).as_flattened()).collect::<Vec<_>>().concat();
    let mut sums = vec![0.0; count];
    device.with_scratch([values.len(), slices as usize * count], |input, partials| {
        (0..).step_by(UNSTAGED).zip(values.chunks(UNSTAGED)).try_for_each(|(at, piece)| input.upload(at, piece))?;
        let shape = Launch { grid: (squares as u32, slices), block: (SIDE * SIDE) as u32, shared_bytes: 0 };
        let sizes = [panels as u32, rows as u32];
        module
            .kernel("gram")?
            .launch(shape, &[input.arg(), Arg::value(&sizes[0]), Arg::value(&sizes[1]), partials.arg()])?;
        let arguments = [partials.arg(), Arg::value(&slices), Arg::value(&count)];
        module.kernel("add_slices")?.launch(gpu.elementwise(count), &arguments)?;
        (0..).step_by(UNSTAGED).zip(sums.chunks_mut(UNSTAGED)).try_for_each(|(at, piece)| partials.download(at, piece))
    })?;
    let pairs = (0..panels).flat_map(|left| (0..=left).map(move |right| (left, right)));
    for ((left, right), square) in pairs.zip(sums.chunks_exact(PANEL * PANEL)) {
        for (at, sum) in square.iter().enumerate() {
            gram[(left * PANEL + at / PANEL) * panels * PANEL + right * PANEL + at % PANEL] += sum;
        }
    }
    Ok(())
}

fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}
