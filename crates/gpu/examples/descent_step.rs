//! Times one step of gradient descent, for `bench/descent.py`. It prints one JSON object for each size.
//!
//! ```text
//! descent_step cpu|cuda|rocm [--threads N] [--logistic] [--shape THREADS,BLOCKS,DEPTH] ROWSxDIMENSIONS...
//! ```

use std::error::Error;
use std::process::ExitCode;

use paceline_gpu::linear::{GpuLinear, check, copy_bandwidth, time_descent_step};
use paceline_gpu::{Backend, Gpu, LaunchShapes};
use paceline_learn::linear::{Cpu, LinearDevice, Loss};
use paceline_runtime::{available_threads, with_threads};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn numbers<const N: usize>(text: Option<String>, separator: char) -> Result<[usize; N]> {
    let text = text.unwrap_or_default();
    let numbers: Option<Vec<usize>> = text.split(separator).map(|part| part.parse().ok()).collect();
    Ok(numbers.and_then(|numbers| numbers.try_into().ok()).ok_or(format!("expected {N} number(s), not `{text}`"))?)
}

fn run() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let backend = match arguments.next().as_deref() {
        Some("cpu") => None,
        Some("cuda") => Some(Backend::Cuda),
        Some("rocm") => Some(Backend::Rocm),
        _ => return Err("the first argument is cpu, cuda or rocm".into()),
    };
    let (mut threads, mut loss, mut shapes, mut sizes) =
        (available_threads(), Loss::Squared, LaunchShapes::default(), Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--threads" => [threads] = numbers(arguments.next(), ',')?,
            "--logistic" => loss = Loss::Logistic,
            "--shape" => {
                [shapes.descent_threads, shapes.descent_blocks, shapes.descent_depth] =
                    numbers(arguments.next(), ',')?.map(|n| n as u32);
            }
            _ => sizes.push(numbers(Some(argument), 'x')?),
        }
    }
    let gpu = backend.map(|backend| Gpu::open(backend, 0)).transpose()?.map(|gpu| gpu.with_shapes(shapes));
    let kernels = gpu.as_ref().map(GpuLinear::new);
    let device: &dyn LinearDevice = kernels.as_ref().map_or(&Cpu, |kernels| kernels);
    let name = gpu.as_ref().map_or("cpu", |gpu| &gpu.properties().name);
    with_threads(threads, || {
        if let Some(failed) = check(device)?.iter().find(|check| !check.passed) {
            return Err(format!("{name} disagrees with the CPU: {failed:?}").into());
        }
        let bandwidth = gpu.as_ref().map(copy_bandwidth).transpose()?.map_or("null".into(), |rate| rate.to_string());
        for [rows, dimensions] in sizes {
            let time = time_descent_step(device, rows, dimensions, loss)?;
            println!(
                r#"{{"device": "{name}", "seconds": {}, "bytes": {}, "copy_bandwidth": {bandwidth}}}"#,
                time.seconds, time.bytes
            );
        }
        Ok(())
    })?
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
