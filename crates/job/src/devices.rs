//! Choosing and opening the processor that a job computes on.

use std::fmt;
use std::str::FromStr;

use paceline_gpu::{Backend, BackendCards, Gpu};
use paceline_learn::ensemble::Ensemble;
use paceline_learn::ensemble::predict::{Flat, Predictor};
use paceline_learn::linear::{self, LinearDevice};
use paceline_learn::trees::cpu;
use paceline_learn::trees::device::TreeBackend;

use crate::stored::shapes::with_kept_shapes;
use crate::{Error, Message, Result, message, option};

/// What `--device` names.
#[derive(Debug, Clone, Default)]
pub enum DeviceChoice {
    /// A GPU if there is one, it passes a self-check and the work is large enough to gain; else the CPU.
    #[default]
    Auto,
    /// The job's threads.
    Cpu,
    /// These cards of one back end, or all if none is listed. The ranks of a host take them in turn.
    Cards(Backend, Vec<usize>),
    /// A card that is open already, with its own launch shapes.
    Opened(Gpu),
}

/// How much a job could gain from a GPU.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    /// Roughly what one CPU thread would spend on the part that a GPU takes over.
    pub thread_seconds: f64,
    /// The most that it would need on a card.
    pub bytes: u64,
}

/// Starting a driver, loading kernels and checking them take about a second, so shorter work stays on the CPU.
const LEAST_GPU_SECONDS: f64 = 3.0;

impl Workload {
    /// Enough work that `auto` takes any card that it can.
    pub const ENDLESS: Self = Self { thread_seconds: f64::INFINITY, bytes: 0 };

    /// Work that no card can do, so that `auto` takes the CPU.
    pub const CPU_ONLY: Self = Self { thread_seconds: 0.0, bytes: u64::MAX };

    /// With the rule of thumb replaced by the `seconds` of each device, if a card's are known.
    pub(crate) fn judged(self, seconds: impl Fn(&str) -> Option<f64>) -> Self {
        match (["cuda", "rocm"].into_iter().filter_map(&seconds).reduce(f64::min), seconds("cpu")) {
            (Some(card), Some(cpu)) if self.bytes < Self::CPU_ONLY.bytes => {
                Self { thread_seconds: if card < cpu { f64::INFINITY } else { 0.0 }, ..self }
            }
            _ => self,
        }
    }
}

/// An open processor.
pub enum Device {
    /// The job's threads.
    Cpu,
    /// A card.
    Gpu {
        /// Its driver.
        gpu: Gpu,
        /// Such as `cuda:0`.
        name: String,
    },
}

impl DeviceChoice {
    /// How many cards it names.
    pub fn cards(&self) -> usize {
        if let Self::Cards(_, cards) = self { cards.len().max(1) } else { 0 }
    }

    /// Does `work`, while another thread opens the card that is named, if the job has one rank, and loads the kernels for trees. A
    /// fault shows when the job asks for the card.
    pub(crate) fn warming_up<T>(&self, is_alone: bool, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            if let Self::Cards(backend, cards) = self
                && is_alone
            {
                let index = cards.first().copied().unwrap_or(0);
                scope.spawn(move || Gpu::open(*backend, index)?.module(&paceline_gpu::sources::TREES).map(drop));
            }
            work()
        })
    }

    pub(crate) fn open(&self, rank: usize, workload: Workload, warnings: &mut Vec<Message>) -> Result<Device> {
        match self {
            Self::Cpu => Ok(Device::Cpu),
            Self::Cards(backend, cards) if cards.is_empty() => {
                let present =
                    if rank == 0 { 1 } else { BackendCards::of(*backend).cards.map_or(1, |cards| cards.len()) };
                Device::card(*backend, rank % present.max(1))
            }
            Self::Cards(backend, cards) => Device::card(*backend, cards[rank % cards.len()]),
            Self::Opened(gpu) => Ok(Device::Gpu { gpu: gpu.clone(), name: self.to_string() }),
            Self::Auto if workload.thread_seconds < LEAST_GPU_SECONDS * rayon::current_num_threads() as f64 => {
                Ok(Device::Cpu)
            }
            Self::Auto => {
                let found = [Backend::Cuda, Backend::Rocm].into_iter().map(BackendCards::of);
                for (backend, cards) in found.filter_map(|found| Some((found.backend, found.cards.ok()?))) {
                    let card = Device::card(backend, cards[rank % cards.len()].index);
                    match card.and_then(|card| card.checked(workload.bytes)) {
                        Ok(card) => return Ok(card),
                        Err(error) => warnings.push(message!("the {backend} card is not used: ", error.message())),
                    }
                }
                Ok(Device::Cpu)
            }
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            Error::usage(message!(
                option("device"),
                " takes auto, cpu, cuda or rocm, or cards as in cuda:0,1, not `{text}`"
            ))
        };
        let lowered = text.trim().to_lowercase();
        let (backend, cards) =
            match lowered.split_once(':').map_or((&*lowered, None), |(name, cards)| (name, Some(cards))) {
                _ if lowered == "auto" => return Ok(Self::Auto),
                _ if lowered == "cpu" => return Ok(Self::Cpu),
                ("cuda", cards) => (Backend::Cuda, cards),
                ("rocm", cards) => (Backend::Rocm, cards),
                _ => return Err(wrong()),
            };
        Ok(Self::Cards(
            backend,
            cards
                .iter()
                .flat_map(|cards| cards.split(','))
                .map(|card| card.trim().parse().map_err(|_| wrong()))
                .collect::<Result<_>>()?,
        ))
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Cpu => out.write_str("cpu"),
            Self::Cards(backend, cards) if cards.is_empty() => write!(out, "{backend}"),
            Self::Cards(backend, cards) => {
                write!(out, "{backend}:{}", cards.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
            }
            Self::Opened(gpu) => out.write_str(&gpu.properties().name),
        }
    }
}

impl Device {
    fn card(backend: Backend, index: usize) -> Result<Self> {
        let gpu = with_kept_shapes(Gpu::open(backend, index)?, paceline_gpu::user_cache().as_deref())?;
        Ok(Self::Gpu { gpu, name: format!("{backend}:{index}") })
    }

    fn checked(self, bytes: u64) -> Result<Self> {
        if let Self::Gpu { gpu, .. } = &self {
            gpu.require(bytes, "this job")?;
            paceline_gpu::check::quick(gpu)?;
        }
        Ok(self)
    }

    /// Its kernels for growing trees.
    pub fn trees(&self) -> &dyn TreeBackend {
        match self {
            Self::Cpu => &cpu::Cpu,
            Self::Gpu { gpu, .. } => gpu,
        }
    }

    /// Its kernels for linear models.
    pub fn linear(&self) -> Result<Box<dyn LinearDevice + Send>> {
        Ok(match self {
            Self::Cpu => Box::new(linear::Cpu),
            Self::Gpu { gpu, .. } => Box::new(paceline_gpu::linear::GpuLinear::new(gpu)),
        })
    }

    /// The trees, laid out on it for prediction.
    pub fn predictor(&self, ensemble: &Ensemble) -> Result<Box<dyn Predictor>> {
        let flat = Flat::new(ensemble);
        Ok(match self {
            Self::Cpu => Box::new(flat),
            Self::Gpu { gpu, .. } => Box::new(paceline_gpu::GpuPredictor::new(gpu, &flat)?),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cpu => "cpu",
            Self::Gpu { name, .. } => name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_with_a_card_overrules_the_rule_of_thumb() {
        let takes_card = |guess: f64, card: Option<f64>| {
            let seconds = |device: &str| if device == "cpu" { Some(2.0) } else { card.filter(|_| device == "rocm") };
            Workload { thread_seconds: guess, bytes: 0 }.judged(seconds).thread_seconds >= LEAST_GPU_SECONDS
        };
        assert!(takes_card(0.1, Some(1.0)) && !takes_card(100.0, Some(3.0)));
        assert!(takes_card(100.0, None) && !takes_card(0.1, None));
    }
}
