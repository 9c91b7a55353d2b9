//! Plain loops over a range of operations per byte, and transfers to a card.

use std::time::Instant;

use paceline_forecast::Step;
use paceline_gpu::Gpu;
use paceline_gpu::roofline::Loop;
use paceline_runtime::vectorised;
use rayon::prelude::*;

use crate::Result;

/// How often a value is halved and raised by one while it is in a register: from 1/8 to 32 operations for each byte.
const STEPS: [u32; 6] = [1, 4, 8, 16, 64, 256];

/// The quickest of three runs of a step, after one that brings in its pages and code.
fn timed(step: Step, mut run: impl FnMut() -> Result<()>) -> Result<Step> {
    let mut seconds = f64::INFINITY;
    for nth in 0..4 {
        let started = Instant::now();
        run()?;
        seconds = if nth == 0 { seconds } else { seconds.min(started.elapsed().as_secs_f64()) };
    }
    Ok(Step { seconds, ..step })
}

/// Loops that are bound by memory go over all `len` values, and the others over fewer. One is tiny, for the cost of a call.
fn loops(len: usize, mut run: impl FnMut(usize, u32) -> Result<()>) -> Result<Vec<Step>> {
    let sizes = STEPS.into_iter().map(|steps| (len / (steps as usize / 16).max(1), steps)).chain([(len.min(64), 1)]);
    let step = |count: f64, steps: u32| Step::stated("loop", 1.0, [2.0 * count * f64::from(steps), 16.0 * count], 0.0);
    sizes.map(|(count, steps)| timed(step(count as f64, steps), || run(count, steps))).collect()
}

/// On the job's threads. The values should be far more than the caches hold.
pub fn on_cpu(len: usize) -> Result<Vec<Step>> {
    let mut values = vec![0.0f64; len];
    loops(len, |count, steps| {
        values[..count].par_chunks_mut(1 << 15).for_each(|chunk| {
            vectorised(
                #[inline(always)]
                || {
                    // Enough independent values to fill the vector units' pipelines.
                    for lanes in chunk.as_chunks_mut::<48>().0 {
                        let mut registers = *lanes;
                        (0..steps).for_each(|_| registers.iter_mut().for_each(|value| *value = *value * 0.5 + 1.0));
                        *lanes = registers;
                    }
                },
            );
        });
        std::hint::black_box(&mut values);
        Ok(())
    })
}

/// The loops on a card, and transfers to it of a range of sizes.
pub fn on_card(gpu: &Gpu, len: usize) -> Result<(Vec<Step>, Vec<Step>)> {
    let len = len.min(gpu.free_memory()? as usize / 32);
    let (card, values) = (Loop::new(gpu, len)?, vec![1.0; len.min(1 << 24)]);
    let sizes = std::iter::successors(Some(values.len()), |&count| (count > 8).then_some(count / 8));
    let send = |count: usize| {
        timed(Step::stated("transfer", 1.0, [0.0, 8.0 * count as f64], 0.0), || Ok(card.send(&values[..count])?))
    };
    Ok((loops(len, |count, steps| Ok(card.run(count, steps)?))?, sizes.map(send).collect::<Result<_>>()?))
}
