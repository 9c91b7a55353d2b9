//! Scoring rows with a linear model.

use bytemuck::{Pod, Zeroable};
use paceline_learn::linear::{LinearModel, Term};

use super::{GpuLinear, UNSTAGED};
use crate::{Arg, Result, sources};

/// As `Term` in `linear_score.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Packed {
    slope: f64,
    missing: f64,
    first_level: u64,
    levels: u32,
    is_category: u32,
}

pub fn run(device: &GpuLinear, model: &LinearModel, columns: &[Vec<f64>], scores: &mut [f64]) -> Result<()> {
    let (gpu, mut all_levels) = (&device.gpu, Vec::new());
    let pack = |term: &Term| match term {
        &Term::Number { slope, mean } => Packed { slope, missing: mean, ..Packed::zeroed() },
        Term::Category { levels, missing, .. } => {
            let first_level = all_levels.len() as u64;
            all_levels.extend(levels);
            Packed { slope: 0.0, missing: *missing, first_level, levels: levels.len() as u32, is_category: 1 }
        }
    };
    let terms: Vec<Packed> = model.terms.iter().map(pack).collect();
    // The model travels in the same buffer as the rows, after which there is nothing to allocate.
    let tables = [bytemuck::cast_slice(&terms), all_levels.as_slice()].concat();
    let (kernel, count) = (gpu.module(&sources::LINEAR_SCORE)?.kernel("linear_score")?, terms.len() as u32);
    let each = (8 * UNSTAGED / columns.len().max(8)).clamp(1, scores.len().max(1));
    device.with_scratch([tables.len() + each * columns.len(), each], |input, output| {
        (0..).step_by(UNSTAGED).zip(tables.chunks(UNSTAGED)).try_for_each(|(at, piece)| input.upload(at, piece))?;
        for (first, scores) in (0..).step_by(each).zip(scores.chunks_mut(each)) {
            let rows = scores.len();
            for (feature, column) in columns.iter().enumerate() {
                input.upload(tables.len() + feature * rows, &column[first..][..rows])?;
            }
            let (values, levels) = (input.at(tables.len()), input.at(tables.len() - all_levels.len()));
            let intercept = Arg::value(&model.intercept);
            let arguments =
                [values, Arg::value(&rows), input.arg(), Arg::value(&count), levels, intercept, output.arg()];
            kernel.launch(gpu.elementwise(rows), &arguments)?;
            output.download(0, scores)?;
        }
        Ok(())
    })
}
