//! `paceline devices`.

use clap::Args;

use super::flags::Seed;
use crate::{Answer, BenchJob, Result, Runner};

#[derive(Args)]
pub struct Devices {
    /// Compare every kernel on the card with the CPU
    #[arg(long, conflicts_with = "bench")]
    check: bool,
    /// Time a learner on this many synthetic, taxi-shaped rows
    #[arg(long, value_name = "ROWS")]
    bench: Option<u64>,
    /// What to time: squared, logistic, validated, wide or forest
    #[arg(long, value_name = "JOB", default_value = "squared", requires = "bench")]
    job: BenchJob,
    /// Its rounds [default: 100, or 20 for the forest]
    #[arg(long, value_name = "N", requires = "bench")]
    rounds: Option<usize>,
    /// The device to check or time [default: the first usable card to check, and the CPU to time]
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Launch shapes to try on the one card that --device names, such as routing_threads=128
    #[arg(long, value_name = "NAME=N,...", requires = "device")]
    shapes: Option<String>,
    #[command(flatten)]
    _seed: Seed,
}

impl Devices {
    pub fn run(self, runner: Runner) -> Result<Answer> {
        let (device, shapes) = (self.device.as_deref(), self.shapes.as_deref());
        match self.bench {
            Some(rows) => runner.device(device.unwrap_or("cpu")).bench_device(self.job, rows, self.rounds, shapes),
            None if self.check => runner.device(device.unwrap_or("auto")).check_device(shapes),
            None => Ok(runner.devices()),
        }
    }
}
