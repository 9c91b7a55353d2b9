//! Which cards this machine has.

use std::fmt;

use crate::Result;
use crate::driver::{cuda, hip};

/// A vendor's software stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Backend {
    /// NVIDIA's.
    Cuda,
    /// AMD's.
    Rocm,
}

impl fmt::Display for Backend {
    /// The name that the option `device` takes.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
        })
    }
}

/// A card, as seen without opening it.
#[derive(Debug, Clone)]
pub struct Card {
    /// Its number within its back end.
    pub index: usize,
    /// Its maker's name for it.
    pub name: String,
    /// All its memory, in bytes.
    pub memory: u64,
    /// What kernels are compiled for, such as `sm_90` or `gfx90a`.
    pub architecture: String,
    /// The driver's version, such as `CUDA 13.0`.
    pub driver: String,
    /// The compiler's version, such as `NVRTC 13.0`, or why there is none for this card, which is then unusable.
    pub compiler: Result<String>,
}

/// What one back end offers.
#[derive(Debug, Clone)]
pub struct BackendCards {
    /// The back end.
    pub backend: Backend,
    /// Its cards, at least one, or why there are none and how to mend that.
    pub cards: Result<Vec<Card>>,
}

impl BackendCards {
    /// Asks one back end.
    pub fn of(backend: Backend) -> Self {
        let cards = match backend {
            Backend::Cuda => cuda::cards(),
            Backend::Rocm => hip::cards(),
        };
        Self { backend, cards }
    }
}

/// Asks every back end.
pub fn find_cards() -> Vec<BackendCards> {
    [Backend::Cuda, Backend::Rocm].map(BackendCards::of).into()
}
