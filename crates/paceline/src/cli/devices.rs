//! `paceline devices`.

use clap::Args;
use paceline_gpu::{Gpu, LaunchShapes, Size, survey};
use paceline_jobs::Context;
use paceline_jobs::devices::DeviceChoice;
use paceline_jobs::trial::{self, Trial};
use paceline_runtime::{available_threads, has_avx2};
use serde_json::{Value, json};

use super::answer::{Answer, counted, object};
use crate::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Devices {
    /// Compare every kernel on the card with the CPU
    #[arg(long, conflicts_with = "bench")]
    check: bool,
    /// Time a learner on this many synthetic, taxi-shaped rows
    #[arg(long, value_name = "ROWS")]
    bench: Option<u64>,
    /// What to time: squared, logistic or forest
    #[arg(long, value_name = "JOB", default_value = "squared", requires = "bench")]
    job: String,
    /// The device to check or time [default: the first usable card to check, and the CPU to time]
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Launch shapes to try on the one card that --device names, such as routing_threads=128
    #[arg(long, value_name = "NAME=N,...", requires = "device")]
    shapes: Option<LaunchShapes>,
    #[command(flatten)]
    _seed: super::apply::Seed,
}

impl Devices {
    pub fn run(self, context: Context<'_>) -> Result<Answer> {
        let named = match (self.device.as_deref().map(str::parse).transpose()?, self.shapes) {
            (named, None) => named,
            (Some(DeviceChoice::Cards(backend, cards)), Some(shapes)) if cards.len() <= 1 => {
                Some(DeviceChoice::Opened(Gpu::open(backend, cards.first().copied().unwrap_or(0))?.with_shapes(shapes)))
            }
            _ => return Err(Error::new(ErrorKind::Usage, "--shapes needs --device to name one card")),
        };
        match self.bench {
            Some(rows) => {
                bench(self.job.parse()?, rows, &Context { device: named.unwrap_or(DeviceChoice::Cpu), ..context })
            }
            None if self.check => check(&Context { device: named.unwrap_or_default(), ..context }),
            None => Ok(list()),
        }
    }
}

fn list() -> Answer {
    let (mut answer, threads) = (Answer::default(), available_threads());
    let vectors = if has_avx2() { "AVX2" } else { "portable code" };
    answer.line("cpu", format_args!("{}, {vectors}", counted(threads as u64, "thread")));
    let mut devices = vec![json!({"device": "cpu", "usable": true, "threads": threads, "vectors": vectors})];
    for survey in survey() {
        let cards = survey.cards.unwrap_or_else(|error| {
            answer.line(survey.backend, format_args!("unusable: {error}"));
            devices.push(json!({"device": survey.backend.to_string(), "usable": false, "reason": error.to_string()}));
            Vec::new()
        });
        for card in cards {
            let device = format!("{}:{}", survey.backend, card.index);
            let compiler = card.compiler.clone().unwrap_or_else(|error| format!("unusable: {error}"));
            answer.line(
                &device,
                format_args!(
                    "{}, {}, {}, {}, {compiler}",
                    card.name,
                    Size(card.memory),
                    card.architecture,
                    card.driver
                ),
            );
            devices.push(json!({
                "device": device,
                "usable": card.compiler.is_ok(),
                "name": card.name,
                "memory_bytes": card.memory,
                "architecture": card.architecture,
                "driver": card.driver,
                "compiler": card.compiler.as_ref().ok(),
                "reason": card.compiler.as_ref().err().map(ToString::to_string),
            }));
        }
    }
    answer.field("devices", devices);
    answer
}

fn check(context: &Context<'_>) -> Result<Answer> {
    let (checks, mut answer) = (trial::check(context)?, Answer::default());
    let verdict = |passed| if passed { "agrees with the CPU" } else { "DIFFERS from the CPU" }.to_owned();
    answer.list("checks", &checks.iter().map(|&(name, passed)| (name, verdict(passed))).collect::<Vec<_>>());
    answer.field(
        "checks",
        Value::Object(checks.iter().map(|&(name, passed)| (name.to_owned(), passed.into())).collect()),
    );
    if checks.iter().any(|(_, passed)| !passed) {
        answer.failure =
            Some(Error::new(ErrorKind::Device, "the card gives wrong results; use --device cpu, and please report it"));
    }
    Ok(answer)
}

fn bench(job: Trial, rows: u64, context: &Context<'_>) -> Result<Answer> {
    let (timed, mut answer) = (trial::time(job, rows, context)?, Answer::default());
    answer.line("job", format_args!("{job}, on {}", counted(rows, "row")));
    answer.line(
        "rounds",
        format_args!("{:.3} s, after {:.3} s to load the bins", timed.rounds_seconds, timed.load_seconds),
    );
    answer.line("model hash", format_args!("{:016x}", timed.hash));
    answer.field("rows", rows);
    answer.field("trial_seconds", object([("load", timed.load_seconds), ("rounds", timed.rounds_seconds)]));
    answer.field("hash", format!("{:016x}", timed.hash));
    answer.timing(&timed.run.trace);
    Ok(answer)
}
