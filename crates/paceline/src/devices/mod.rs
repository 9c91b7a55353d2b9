//! Listing, checking, timing and tuning the devices, as `paceline devices` does.

mod bench;
mod shapes;
#[cfg(test)]
mod tests;
mod trips;

use paceline_gpu::{Gpu, Size, find_cards};
use paceline_job::devices::{Device, DeviceChoice, Workload};
use paceline_job::{Context, counted, message, option};
use paceline_runtime::{available_threads, has_avx2};
use serde_json::{Map, json};

pub use self::bench::BenchJob;
pub(crate) use self::shapes::tune_shapes;
use crate::{Answer, Error, ErrorKind, NamedValues, Result, Runner};

impl Runner {
    /// The CPU and every card, with the reason why any cannot be used.
    pub fn devices(&self) -> Answer {
        list()
    }

    /// Compares every kernel on the runner's card with the CPU. If one differs, the answer has a
    /// [`failure`](Answer::failure). `shapes` are launch shapes to try, such as `routing_threads=128`.
    pub fn check_device(&self, shapes: Option<&str>) -> Result<Answer> {
        let checks = self.within(|context| check(&with_shapes(context, shapes)?))?;
        let verdict = |passed| if passed { "agrees with the CPU" } else { "DIFFERS from the CPU" }.to_owned();
        let mut answer = Answer::default();
        answer.list("checks", &checks.iter().map(|&(name, passed)| (name, verdict(passed))).collect::<Vec<_>>());
        answer.field("checks", Map::from_iter(checks.iter().map(|&(name, passed)| (name.to_owned(), passed.into()))));
        if checks.iter().any(|(_, passed)| !passed) {
            let advice =
                message!("the card gives wrong results; use ", option("device").with("cpu"), ", and please report it");
            answer.fail(Error::new(ErrorKind::Device, advice));
        }
        Ok(answer)
    }

    /// Times the runner's device on `rows` synthetic rows, for the job's usual `rounds` unless they are given. `shapes`
    /// is as for [`Self::check_device`].
    pub fn bench_device(
        &self,
        job: BenchJob,
        rows: u64,
        rounds: Option<usize>,
        shapes: Option<&str>,
    ) -> Result<Answer> {
        let ((usual, description), mut answer) = (job.described(), Answer::default());
        let rounds = rounds.unwrap_or(usual);
        let description = format!("{description}, {}", counted(rounds as u64, "round"));
        let timed = self.within(|context| bench::time(job, rows, rounds, &with_shapes(context, shapes)?))?;
        let (load, rounds, hash) = (timed.load_seconds, timed.rounds_seconds, format!("{:016x}", timed.hash));
        answer.line("job", format_args!("{description}, on {}", counted(rows, "row")));
        answer.line("rounds", format_args!("{rounds:.3} s, after {load:.3} s to load the bins"));
        answer.line("model hash", &hash);
        answer.field("rows", rows);
        answer.field("trial_seconds", NamedValues::from_iter([("load", load), ("rounds", rounds)]));
        answer.field("hash", hash);
        answer.timing(&timed.run.trace);
        Ok(answer)
    }
}

fn with_shapes<'a>(context: &Context<'a>, shapes: Option<&str>) -> Result<Context<'a>> {
    let device = match (&context.device, shapes) {
        (device, None) => device.clone(),
        (DeviceChoice::Cards(backend, cards), Some(text)) if cards.len() <= 1 => {
            let shapes = text.parse().map_err(|problem| Error::usage(message!(option("shapes"), ": {problem}")))?;
            DeviceChoice::Opened(Gpu::open(*backend, cards.first().copied().unwrap_or(0))?.with_shapes(shapes))
        }
        _ => return Err(Error::usage(message!(option("shapes"), " needs ", option("device"), " to name one card"))),
    };
    Ok(Context { device, ..context.clone() })
}

/// Each check's name, and whether the card agreed with the CPU.
fn check(context: &Context<'_>) -> Result<Vec<(&'static str, bool)>> {
    context.alone().run(|rank| {
        let mut reasons = Vec::new();
        match rank.device(Workload::ENDLESS, &mut reasons)? {
            Device::Gpu { gpu, .. } => Ok(paceline_gpu::check::thorough(&gpu)?),
            Device::Cpu => Err(Error::new(
                ErrorKind::Device,
                reasons.pop().unwrap_or("there is no card to check; `paceline devices` says why".into()),
            )),
        }
    })
}

fn list() -> Answer {
    let (mut answer, threads) = (Answer::default(), available_threads());
    let vectors = if has_avx2() { "AVX2" } else { "portable code" };
    answer.line("cpu", format_args!("{}, {vectors}", counted(threads as u64, "thread")));
    let mut devices = vec![json!({"device": "cpu", "usable": true, "threads": threads, "vectors": vectors})];
    for found in find_cards() {
        let cards = found.cards.unwrap_or_else(|error| {
            answer.line(found.backend, format_args!("unusable: {error}"));
            devices.push(json!({"device": found.backend.to_string(), "usable": false, "reason": error.to_string()}));
            Vec::new()
        });
        for card in cards {
            let device = format!("{}:{}", found.backend, card.index);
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
