//! A machine's profile: what computing and exchanging cost on it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use paceline_runtime::available_threads;
use serde::{Deserialize, Serialize};

use crate::{Communication, Exchange, Peaks, Rates, Regression, Step};

/// The share of the work that is taken to be serial, where only one number of threads was measured.
const USUAL_SERIAL_SHARE: f64 = 0.1;

/// What tells one kind of machine from another. The nodes of a cluster are alike in it, and can share a profile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The processor's name.
    pub processor: String,
    /// The CPUs that a process may use.
    pub cpus: usize,
}

/// What `calibrate` measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Where.
    pub machine: Machine,
    /// The standard deviation of the logarithm of one job's repeated times.
    pub noise: f64,
    /// The CPU's, by rising threads, and then each card's.
    pub rates: Vec<Rates>,
    /// The times of all-reduces.
    pub communication: Option<Communication>,
    /// What MPI takes to start.
    pub launch_seconds: f64,
    /// The memory that a job may take there, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
}

impl Machine {
    /// The one that this runs on.
    pub fn this() -> Self {
        // The kernel writes this file a CPU at a time, which takes long on a large machine, so only its start is read.
        let described = File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
        let name = |line: String| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned());
        let processor = described.map_while(Result::ok).find_map(name);
        Self { processor: processor.unwrap_or_else(|| std::env::consts::ARCH.into()), cpus: available_threads() }
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:.80} with {} CPU{}", self.processor, self.cpus, if self.cpus == 1 { "" } else { "s" })
    }
}

impl Profile {
    /// Round figures for a server's core, for a machine that has not been calibrated.
    pub fn assumed() -> Self {
        let general =
            Regression { seconds_per_call: 2e-5, seconds_per_operation: 1e-9, seconds_per_byte: 3e-10, power: 1.0 };
        let (device, phases) = ("cpu".into(), BTreeMap::new());
        let rates =
            Rates { device, threads: 1, peaks: Peaks::default(), general, phases, transfer: None, start_seconds: 0.0 };
        Self {
            machine: Machine::this(),
            noise: 0.1,
            rates: vec![rates],
            communication: None,
            launch_seconds: 0.0,
            memory_bytes: None,
        }
    }

    /// What is wrong with a profile that was read, if anything.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_sound = |rates: &Rates| {
            let peaks = [rates.peaks.operations_per_second, rates.peaks.bytes_per_second];
            rates.phases.values().chain(&rates.transfer).chain([&rates.general]).all(Regression::is_sound)
                && peaks.into_iter().flatten().all(|peak| peak > 0.0)
                && (1..=1 << 20).contains(&rates.threads)
                && (0.0..1e6).contains(&rates.start_seconds)
        };
        let are_sound = (0.0..10.0).contains(&self.noise) && (0.0..1e6).contains(&self.launch_seconds);
        match self.of("cpu").map(|rates| rates.threads).collect::<Vec<_>>() {
            threads if threads.is_empty() || !threads.is_sorted_by(|a, b| a < b) => {
                Some("it needs the CPU's rates, by rising threads")
            }
            _ if !(are_sound && (1..=1 << 20).contains(&self.machine.cpus) && self.rates.iter().all(is_sound)) => {
                Some("a cost is negative or absurd")
            }
            _ => None,
        }
    }

    /// The rates of a device such as `cuda:1`.
    pub fn of<'a>(&'a self, device: &'a str) -> impl Iterator<Item = &'a Rates> {
        self.rates.iter().filter(move |rates| Some(&*rates.device) == device.split(':').next())
    }

    /// The seconds of computing one rank's steps, or `None` if the device was not measured.
    ///
    /// Between and beyond the numbers of threads that were measured, each step follows Amdahl's law through the nearest two.
    pub fn seconds(&self, steps: &[Step], device: &str, threads: usize) -> Option<f64> {
        let measured: Vec<&Rates> = self.of(device).collect();
        let above =
            measured.partition_point(|rates| rates.threads < threads).max(1).min(measured.len().checked_sub(1)?);
        let (few, many) = (measured[above.saturating_sub(1)], measured[above]);
        let [at_few, at_many, here] = [few.threads, many.threads, threads].map(|threads| 1.0 / threads as f64);
        let of_step = |step: &Step| {
            let (slow, fast) = (few.seconds(step), many.seconds(step));
            let amdahl = |at: f64| USUAL_SERIAL_SHARE + (1.0 - USUAL_SERIAL_SHARE) * at;
            match at_few > at_many {
                _ if many.transfer.is_some() => fast,
                false => fast * amdahl(here) / amdahl(at_many),
                // More threads than were measured are neither slower nor better than ideal.
                true if here < at_many => {
                    (fast - (slow - fast) * (at_many - here) / (at_few - at_many)).clamp(fast * here / at_many, fast)
                }
                true => (slow + (fast - slow) * (at_few - here) / (at_few - at_many)).max(fast.min(slow)),
            }
        };
        Some(many.start_seconds + steps.iter().map(of_step).sum::<f64>())
    }

    /// The seconds of one rank's exchanges. Without measurements, those of a network of 10 Gbit/s and 30 µs.
    pub fn exchanging(&self, steps: &[Step], ranks: usize) -> f64 {
        let usual = [(8, 3e-5), (1 << 20, 9e-4)].map(|(bytes, seconds)| Exchange { ranks: 2, bytes, seconds });
        let assumed = self.communication.is_none().then(|| Communication::fit(&usual).ok()).flatten();
        let Some(model) = self.communication.as_ref().or(assumed.as_ref()) else { return 0.0 };
        let of_step = |step: &Step| step.exchanges as f64 * model.seconds(ranks, step.bytes_exchanged / step.exchanges);
        steps.iter().filter(|step| step.exchanges > 0).map(of_step).sum()
    }

    /// The roofs over one rank with these threads.
    pub fn peaks(&self, device: &str, threads: usize) -> Peaks {
        let nearest = self.of(device).min_by_key(|rates| rates.threads.abs_diff(threads));
        nearest
            .filter(|rates| rates.threads == threads || rates.transfer.is_some())
            .map(|rates| rates.peaks)
            .unwrap_or_default()
    }
}
