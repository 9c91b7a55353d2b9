//! Timing a descent step, and the memory bandwidth that bounds it.

use std::time::{Duration, Instant};

use paceline_learn::Result;
use paceline_learn::linear::{LinearDevice, Loss, Matrix};

use crate::Gpu;

/// How long one step took.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StepTime {
    /// The median, from handing over the coefficients to having the updated ones on the host.
    pub seconds: f64,
    /// The bytes of the rows and their targets, which a step must read once.
    pub bytes: u64,
}

/// Times steps of plain gradient descent on seeded rows of 64-bit floats. Call it on a job's threads.
pub fn time_descent_step(device: &dyn LinearDevice, rows: usize, dimensions: usize, loss: Loss) -> Result<StepTime> {
    let matrix = Matrix::random(rows, dimensions, 0, 0);
    let (mut loaded, mut coefficients) = (device.hold(&matrix)?, vec![0.01; 1 + dimensions]);
    // Short enough not to diverge when the columns outnumber the rows.
    let step = 0.1 / (rows + dimensions) as f64;
    let seconds = median_seconds(|| {
        let sums = loaded.pass(0..rows, loss, &coefficients)?;
        coefficients.iter_mut().zip(sums.gradient()).for_each(|(coefficient, slope)| *coefficient -= step * slope);
        Ok(())
    })?;
    Ok(StepTime { seconds, bytes: 8 * rows as u64 * (dimensions as u64 + 1) })
}

/// The bytes read plus the bytes written, each second, in a copy within the card of up to 2 GiB.
pub fn copy_bandwidth(gpu: &Gpu) -> Result<f64> {
    let len = (gpu.free_memory()? / 4).min(2 << 30) as usize / 8;
    let (from, to) = (gpu.alloc::<f64>(len)?, gpu.alloc::<f64>(len)?);
    from.fill(0..len, std::f64::consts::PI)?;
    let seconds = median_seconds(|| Ok(to.copy_from(0, &from, 0..len).and_then(|()| gpu.synchronize())?))?;
    Ok(16.0 * len as f64 / seconds)
}

/// Runs `work` once to warm up, and then at least five times and for at least a tenth of a second.
fn median_seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || started.elapsed() < Duration::from_millis(100) {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}
